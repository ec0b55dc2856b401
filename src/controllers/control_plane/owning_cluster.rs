//! Whether a control plane, on Machines or hosted, has a Cluster to work for. No I/O.

use kube::Resource;

use crate::api::capi::{self, Cluster};
use crate::api::condition::{Cause, Severity};
use crate::api::reason::Reason;

/// Returns the control plane's Cluster, or says what keeps it from having one. `cluster` is the
/// Cluster that the control plane's owner or label names, if that exists.
///
/// After a rename in Git, the Cluster names a successor that cannot take anything over. So a control
/// plane whose deletion `is_blocked` keeps a Cluster that names another.
pub fn select<K: Resource<DynamicType = ()>>(
    object: &K,
    cluster: Option<Cluster>,
    is_blocked: bool,
) -> Result<Cluster, Cause> {
    let message = match (cluster, capi::cluster_name(object)) {
        (Some(cluster), _) if is_blocked || cluster.has_control_plane(object, &()) => {
            return Ok(cluster);
        }
        (Some(cluster), name) => {
            let named = match &cluster.spec.control_plane_ref {
                Some(other) => format!("{} {}", other.group_kind(), other.name),
                None => "no control plane".into(),
            };
            format!(
                "The spec.controlPlaneRef of Cluster {} names {named}. Waiting for it to name this control plane.",
                name.unwrap_or_default()
            )
        }
        (None, Some(name)) => format!(
            "Cluster {name} does not exist in this namespace. Create it, and name this control plane in its spec.controlPlaneRef."
        ),
        (None, None) => {
            "No Cluster owns this control plane yet. If that lasts, check that a Cluster in this \
                         namespace names it in spec.controlPlaneRef, and is not paused."
                .into()
        }
    };
    Err(Cause::new(
        Severity::Info,
        Reason::WaitingForCluster,
        message,
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::api::hosted::QuorateHostedControlPlane;
    use crate::api::names::CLUSTER_NAME_LABEL;

    fn control_plane(labels: Value) -> QuorateHostedControlPlane {
        from_value(json!({"metadata": {"name": "a", "labels": labels}, "spec": {}})).unwrap()
    }

    fn cluster_naming(name: &str) -> Option<Cluster> {
        let reference = json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": "QuorateHostedControlPlane", "name": name});
        let spec = from_value(json!({"controlPlaneRef": reference})).unwrap();
        Some(Cluster::new("demo", spec))
    }

    #[test]
    fn the_message_says_which_link_to_the_cluster_is_missing() {
        let unowned = select(&control_plane(json!({})), None, false).unwrap_err();
        assert!(unowned.message.starts_with("No Cluster owns"));

        let labelled = control_plane(json!({CLUSTER_NAME_LABEL: "demo"}));
        let absent = select(&labelled, None, false).unwrap_err();
        assert!(absent.message.starts_with("Cluster demo does not exist"));

        let replaced = select(&labelled, cluster_naming("b"), false).unwrap_err();
        assert!(replaced.message.contains("cluster.x-k8s.io b."));
    }

    #[test]
    fn a_cluster_that_names_another_control_plane_counts_only_while_a_deletion_is_blocked() {
        let labelled = control_plane(json!({CLUSTER_NAME_LABEL: "demo"}));
        assert!(select(&labelled, cluster_naming("a"), false).is_ok());
        assert!(select(&labelled, cluster_naming("b"), true).is_ok());
        assert!(select(&labelled, None, true).is_err());
    }
}
