//! Keeps the hosts' Secrets for as long as a wipe may need them, and has `clusterctl move` take them along.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use crate::api::capi;
use crate::api::pool::PoolHost;
use crate::objects::{ApiError, Namespace};
use crate::pool::finalizer_patch;

/// On a Secret that a PoolHost has named.
const LABEL: &str = "infrastructure.cluster.x-k8s.io/quorate-login";
const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";

/// `claimed` are the hosts that may yet be wiped. Returns the Secret of this name.
pub async fn tend(namespace: &Namespace, name: &str, claimed: &[&PoolHost]) -> Result<Option<Secret>, ApiError> {
    let api = namespace.objects::<Secret>();
    let mut secrets = api.list(&[(LABEL, None)]).await?;
    if secrets.iter().all(|secret| secret.name_any() != name) {
        secrets.extend(api.get(name).await?);
    }
    for secret in &secrets {
        let mut patch =
            finalizer_patch(secret, claimed.iter().any(|host| host.spec.secret_name.trim() == secret.name_any()));
        if !secret.labels().contains_key(LABEL) && !capi::is_deleting(secret) {
            patch.get_or_insert_default()["metadata"]["labels"] = json!({LABEL: "", MOVE_LABEL: ""});
        }
        if let Some(patch) = patch {
            api.patch(secret, patch).await?;
        }
    }
    Ok(secrets.into_iter().find(|secret| secret.name_any() == name))
}
