//! Keeps the hosts' Secrets for as long as a wipe may need them, and has `clusterctl move` take
//! along those that are in use.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::plan::may_yet_be_wiped;
use crate::api::capi;
use crate::api::pool::{PoolHost, PoolMachine};
use crate::controllers::pool::finalizer_patch;
use crate::objects::{ApiError, Namespace};

/// The label on a Secret that a PoolHost names.
const LABEL: &str = "infrastructure.cluster.x-k8s.io/quorate-login";
const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";
const FIELD_MANAGER: &str = "quorate";

/// The names of the Secrets that a namespace's PoolHosts use.
#[derive(Default)]
pub struct SecretsInUse<'a> {
    /// The Secrets of all hosts that are staying.
    named: Vec<&'a str>,
    /// The Secrets of the hosts that may yet be wiped.
    needed: Vec<&'a str>,
}

impl<'a> SecretsInUse<'a> {
    pub fn among(hosts: &'a [PoolHost], holders: &[PoolMachine]) -> Self {
        let mut in_use = Self::default();
        for host in hosts {
            let secret = host.spec.secret_name.trim();
            if may_yet_be_wiped(host, holders) {
                in_use.needed.push(secret);
            }
            if may_yet_be_wiped(host, holders) || !capi::is_deleting(host) {
                in_use.named.push(secret);
            }
        }
        in_use
    }
}

/// Brings the labels and finalizers of all logins up to date, and returns the Secret of this name.
pub async fn reconcile(
    namespace: &Namespace,
    name: &str,
    in_use: &SecretsInUse<'_>,
) -> Result<Option<Secret>, ApiError> {
    let api = namespace.objects::<Secret>();
    let mut secrets = api.list(&[(LABEL, None)]).await?;
    if secrets.iter().all(|secret| secret.name_any() != name) {
        secrets.extend(api.get(name).await?);
    }
    for secret in &secrets {
        if let Some(patch) = patch_for(secret, in_use) {
            api.patch(secret, patch).await?;
        }
    }
    Ok(secrets.into_iter().find(|secret| secret.name_any() == name))
}

fn patch_for(secret: &Secret, in_use: &SecretsInUse) -> Option<Value> {
    let name = secret.name_any();
    let mut patch = finalizer_patch(secret, in_use.needed.contains(&name.as_str()));
    let is_named = in_use.named.contains(&name.as_str());
    if is_named != secret.labels().contains_key(LABEL) && !capi::is_deleting(secret) {
        let value = if is_named { json!("") } else { Value::Null };
        let labels = &mut patch.get_or_insert_default()["metadata"]["labels"];
        labels[LABEL] = value.clone();
        if !has_users_move_label(secret) {
            labels[MOVE_LABEL] = value;
        }
    }
    patch
}

/// Whether someone else has set the label too. It is then theirs to remove.
fn has_users_move_label(secret: &Secret) -> bool {
    let others = secret
        .managed_fields()
        .iter()
        .filter(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER));
    let mut fields = others.filter_map(|entry| entry.fields_v1.as_ref());
    fields.any(|fields| {
        fields.0["f:metadata"]["f:labels"]
            .get(format!("f:{MOVE_LABEL}"))
            .is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::pool::tests::{NOW, held_by, host, merged};

    /// The labels that Secret `s` is left with, after `manager` has set its move label.
    fn labels_left(manager: &str, hosts: &[PoolHost]) -> Vec<String> {
        let fields = json!({"f:metadata": {"f:labels": {format!("f:{MOVE_LABEL}"): {}}}});
        let managed = json!([{"manager": manager, "fieldsV1": fields}]);
        let object = json!({"metadata": {"name": "s", "labels": {LABEL: "", MOVE_LABEL: ""}, "managedFields": managed}});
        let patch = patch_for(
            &merged(object.clone(), json!({})),
            &SecretsInUse::among(hosts, &[]),
        );
        merged::<Secret>(object, patch.unwrap_or(json!({})))
            .labels()
            .keys()
            .cloned()
            .collect()
    }

    #[test]
    fn our_labels_go_with_the_last_host_that_names_the_secret() {
        let deleted = json!({"metadata": {"deletionTimestamp": NOW}});
        let being_wiped = merged(deleted.clone(), held_by("m", true, "Wiping"));
        for staying in [json!({}), being_wiped] {
            assert_eq!(
                labels_left(FIELD_MANAGER, &[host("a", staying)]),
                [MOVE_LABEL, LABEL]
            );
        }
        for gone in [deleted, json!({"spec": {"secretName": "other"}})] {
            let hosts = [host("a", gone)];
            assert_eq!(labels_left(FIELD_MANAGER, &hosts), [""; 0]);
            assert_eq!(labels_left("kubectl", &hosts), [MOVE_LABEL]);
        }
    }
}
