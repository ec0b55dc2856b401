//! Labels, annotations and object names. Stored objects and other controllers depend on every one.

pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const ETCD_CLUSTER_LABEL: &str = "cluster.x-k8s.io/etcd-cluster";
/// Set on a Machine when its member is first seen healthy, and never removed.
pub const ETCD_READY_LABEL: &str = "cluster.x-k8s.io/etcd-ready";
pub const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";

pub const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";
pub const DELETE_MACHINE_ANNOTATION: &str = "cluster.x-k8s.io/delete-machine";
pub const CLONED_FROM_NAME_ANNOTATION: &str = "cluster.x-k8s.io/cloned-from-name";
pub const CLONED_FROM_KIND_ANNOTATION: &str = "cluster.x-k8s.io/cloned-from-groupkind";

/// Keeps a deleted Machine's host running until its member has left etcd.
pub const MEMBER_HOOK_ANNOTATION: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/quorate-etcd";
/// On a Machine: the one key and the address that its host enrolled with.
pub const ENROLMENT_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/enrolment";
/// On an EtcdadmConfig: the etcd version to install when its spec names none.
pub const ETCD_VERSION_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/etcd-version";
/// On an EtcdadmConfig from which no host has booted yet: the `Kind.group` of its infrastructure machine.
/// It is all that is needed to clear up after a crash in the middle of making a Machine.
pub const AWAITING_MACHINE_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/awaiting-machine";

pub const FINALIZER: &str = "etcdcluster.cluster.x-k8s.io";
pub const SECRET_TYPE: &str = "cluster.x-k8s.io/secret";

/// The Secrets of a Cluster's etcd. They are named after the Cluster, so a Cluster has one etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterSecret {
    /// The CA of client and server certificates.
    Ca,
    /// The CA of peer certificates.
    PeerCa,
    /// The first CA's certificate without its key, for the control plane.
    CaCertificate,
    ApiServerClient,
    /// The client URLs.
    Init,
    /// What must outlive status: see the controller's `Record`.
    Record,
}

impl ClusterSecret {
    pub fn name(self, cluster: &str) -> String {
        let suffix = match self {
            Self::Ca => "managed-etcd",
            Self::PeerCa => "managed-etcd-peer",
            Self::CaCertificate => "etcd",
            Self::ApiServerClient => "apiserver-etcd-client",
            Self::Init => "etcd-init",
            Self::Record => "etcd-record",
        };
        format!("{cluster}-{suffix}")
    }
}

/// The Secret with the one-time credentials of an EtcdadmConfig's mailbox.
pub fn mailbox_secret(config: &str) -> String {
    format!("{config}-mailbox")
}
