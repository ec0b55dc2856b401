//! What in a workload cluster may still have the credentials from before a rotation's step, and how that is renewed.

use std::fmt;

use k8s_openapi::jiff::Timestamp;

pub struct SurveyQuery {
    /// What was created before this is old. Without it, only `Survey::has_root_ca` is found out.
    pub since: Option<Timestamp>,
    /// The control plane's Nodes, which are not replaced for this. Pods on any other go with their Node.
    pub own_nodes: Vec<String>,
    /// Whether the old keys have been dropped. If so, bootstrap tokens are looked for, and otherwise pods and token Secrets.
    pub has_dropped: bool,
}

#[derive(Default)]
pub struct Survey {
    /// Whether every namespace's `kube-root-ca.crt` has the present CAs.
    pub has_root_ca: bool,
    pub nodes: Vec<String>,
    /// The pods with a service-account token. Clients read the CAs beside it only when they start.
    pub pods: Vec<Pod>,
    /// The Secrets of the type `kubernetes.io/service-account-token`.
    pub token_secrets: Vec<ObjectId>,
    /// The Secrets of bootstrap tokens, with which anyone could get a kubelet's certificate from the new CA.
    pub bootstrap_tokens: Vec<ObjectId>,
}

/// A pod that is to be evicted.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub id: ObjectId,
    pub has_controller: bool,
    /// Whether it has been deleted.
    pub is_ending: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ObjectId {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

pub enum Renewal {
    /// Empty these Secrets' tokens, which the controller manager then signs anew, and mark them with this time.
    Tokens(Vec<ObjectId>, Timestamp),
    DeleteSecrets(Vec<ObjectId>),
    Evict(ObjectId),
}
