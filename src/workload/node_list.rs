//! The control-plane Nodes of a workload cluster, and how to ask for them.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::survey::ObjectId;
use crate::api::drain_rule::Labels;
use crate::kubeadm::Network;
use crate::pki::Authority;

/// How to reach a cluster. A certificate is made for each client and never stored, so a kubeconfig that a user has put in its
/// place is never run.
#[derive(Clone)]
pub struct Access {
    pub network: Network,
    pub ca: Arc<Authority>,
    /// Whether the API is reached by a Service of the management cluster, which no proxy could do.
    pub is_local: bool,
}

/// What a listing includes, beyond the Nodes that have the control plane's label.
#[derive(Clone, Default)]
pub struct NodeQuery {
    /// Nodes that count even without the label, which kubeadm sets last.
    pub names: Vec<String>,
    /// The age at which a kubelet's Lease has lapsed, if Leases are to be read.
    pub lapse: Option<SignedDuration>,
}

/// The control plane's Nodes, by name.
pub type NodeList = Vec<Node>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub created: Timestamp,
    pub provider_id: Option<String>,
    pub addresses: Vec<String>,
    /// When the cluster gave up hearing from the Node's kubelet.
    pub silent: Option<Timestamp>,
    /// Whether the kubelet's Lease is older than the `NodeQuery` allows.
    pub lapsed: bool,
    /// The Node's static pods by component, each with what is wrong with it.
    pub pods: BTreeMap<String, Option<String>>,
    /// The components whose mirror pods are missing. The kubelet was asked for those, and has them or did not answer.
    pub unmirrored: Vec<String>,
    /// Whether the Node's API server uses the other hosts' etcd members.
    pub on_trial: bool,
    /// The image of the static pod in which kubeadm runs etcd.
    pub etcd_image: Option<String>,
    /// Why the Node is not Ready, or has no pod network.
    pub not_ready: Option<String>,
    /// Whether the Node lacks the control plane's label.
    pub unmarked: bool,
    /// Quorate's drain of the Node, for an update in place.
    pub drain: Option<Drain>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Drain {
    pub since: Timestamp,
    pub is_cordoned: bool,
    /// The pods that still run on the Node, other than static ones and those of DaemonSets.
    pub pods: Vec<DrainedPod>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DrainedPod {
    pub id: ObjectId,
    pub labels: Labels,
    pub namespace_labels: Labels,
    pub is_ending: bool,
}

impl Node {
    /// Whether what the Node says of itself is current.
    pub fn reports(&self) -> bool {
        self.silent.is_none() && !self.lapsed
    }

    /// Whether neither a mirror pod nor the kubelet tells how a component is doing.
    pub fn is_hidden(&self, component: &str) -> bool {
        !self.pods.contains_key(component) && self.unmirrored.iter().any(|name| name == component)
    }
}

/// A failed request to a workload cluster. Its text is stable while the cause is, so it can stand in status.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum WorkloadError {
    #[error("no answer from {0}")]
    Silent(String),
    #[error("{0} answers with errors, as it does while it starts or lacks etcd")]
    Unready(String),
    #[error("TLS with {0} failed: {1}")]
    Tls(String, String),
    #[error("{0} answered: {1}")]
    Refused(String, String),
}

impl WorkloadError {
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Silent(_) | Self::Unready(_))
    }
}
