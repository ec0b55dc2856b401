//! The Secrets that a restored cluster needs and that etcd does not hold. They are stored only if
//! they can be encrypted.

use std::io::Read;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use super::{Archive, SnapshotError};
use crate::api::names::{self, ClusterSecret};
use crate::objects::Namespace;

/// The largest file of Secrets, which holds three Secrets of at most 1 MiB each, in base64.
const MAX_BYTES: u64 = 8 << 20;

/// Returns the key of the file with a snapshot's Secrets. Only an encrypted snapshot can have one.
pub(super) fn secrets_key(snapshot_key: &str) -> Option<String> {
    let stem = snapshot_key.trim().strip_suffix(".db.zst.age")?;
    Some(format!("{stem}.secrets.json.age"))
}

/// Reads those of a Cluster's CAs and service-account keys that exist.
pub async fn cluster_secrets(
    namespace: &Namespace,
    cluster: &str,
) -> Result<Vec<Secret>, SnapshotError> {
    let mut secrets = Vec::new();
    for which in [
        ClusterSecret::KubernetesCa,
        ClusterSecret::ServiceAccountKeys,
        ClusterSecret::FrontProxyCa,
    ] {
        secrets.extend(
            namespace
                .objects::<Secret>()
                .get(&which.name(cluster))
                .await?,
        );
    }
    // A Secret without Cluster API's label only happens to have such a name.
    secrets.retain(|secret| {
        secret
            .labels()
            .get(names::CLUSTER_NAME_LABEL)
            .is_some_and(|label| label == cluster)
    });
    Ok(secrets)
}

/// Returns a manifest that applies in any namespace. Owner references are left out, or the garbage
/// collector would delete the Secrets there.
fn portable(secrets: &[Secret]) -> String {
    let item = |secret: &Secret| {
        let metadata = json!({"name": secret.name_any(), "labels": secret.labels()});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": secret.type_, "data": secret.data})
    };
    let items: Vec<_> = secrets.iter().map(item).collect();
    format!(
        "{:#}\n",
        json!({"apiVersion": "v1", "kind": "List", "items": items})
    )
}

impl Archive {
    pub(super) async fn save_secrets(
        &self,
        snapshot_key: &str,
        secrets: &[Secret],
    ) -> Result<(), SnapshotError> {
        let Some(key) = secrets_key(snapshot_key) else {
            return Ok(());
        };
        if secrets.is_empty() {
            return Ok(());
        }
        let encrypted = self.keys.seal(portable(secrets).as_bytes())?;
        self.put_verified(&key, encrypted).await
    }

    /// Returns the Secrets that were stored with a snapshot, as a manifest for kubectl.
    pub async fn read_secrets(&self, snapshot_key: &str) -> Result<Vec<u8>, SnapshotError> {
        let stored = match secrets_key(snapshot_key) {
            Some(key) => self.small_file(&key, MAX_BYTES).await?,
            None => None,
        };
        let Some(stored) = stored else {
            return Err(SnapshotError::Missing(format!(
                "file of Secrets beside {}: only an encrypted snapshot of a Cluster with a control plane has one",
                snapshot_key.trim()
            )));
        };
        let mut text = Vec::new();
        self.keys.decrypt(&stored[..])?.read_to_end(&mut text)?;
        Ok(text)
    }
}
