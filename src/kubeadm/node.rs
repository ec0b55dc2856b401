//! What kubeadm puts on a control-plane Node: its static pods, labels and taints.

use serde_json::{Value, json};

use super::without_nulls;
use crate::api::control_plane::kubeadm::{NodeRegistration, Taint};

pub const COMPONENTS: [&str; 3] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];
/// The labels of a control-plane Node. The first identifies such a Node.
pub const LABELS: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node.kubernetes.io/exclude-from-external-load-balancers",
];

/// Returns the taints that the spec asks for, or the standard control-plane taint.
pub fn taints(registration: &NodeRegistration) -> Vec<Taint> {
    match &registration.taints {
        Some(taints) => taints.clone(),
        None => vec![Taint {
            key: LABELS[0].into(),
            value: None,
            effect: "NoSchedule".into(),
            time_added: None,
        }],
    }
}

/// Returns a list of taints with more added. A Node may have only one of each key and effect.
pub fn with_taints(present: &Value, more: &[Taint]) -> Value {
    let mut taints = present.as_array().cloned().unwrap_or_default();
    for taint in more {
        if !taints
            .iter()
            .any(|other| other["key"] == taint.key && other["effect"] == taint.effect)
        {
            taints.push(without_nulls(json!(taint)));
        }
    }
    taints.into()
}
