//! Labels, annotations and object names. Stored objects and other controllers depend on every one.

pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const ETCD_CLUSTER_LABEL: &str = "cluster.x-k8s.io/etcd-cluster";
/// Set on a Machine when its member is first seen healthy, and never removed.
pub const ETCD_READY_LABEL: &str = "cluster.x-k8s.io/etcd-ready";
pub const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";
pub const CONTROL_PLANE_NAME_LABEL: &str = "cluster.x-k8s.io/control-plane-name";
/// The name of the QuorateControlPlane that created an object. Cluster API's own label could also
/// mean a control plane of another kind with the same name.
pub const QUORATE_LABEL: &str = "controlplane.cluster.x-k8s.io/quorate";
/// The name of the QuorateControlPlane that created a bootstrap data Secret.
pub const QUORATE_DATA_LABEL: &str = "controlplane.cluster.x-k8s.io/quorate-bootstrap";
/// The name of the QuorateHostedControlPlane that created an object.
pub const HOSTED_LABEL: &str = "controlplane.cluster.x-k8s.io/quorate-hosted";
/// The name of the hosted component that an object or a pod belongs to.
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
pub const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";

pub const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";
pub const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const DELETE_MACHINE_ANNOTATION: &str = "cluster.x-k8s.io/delete-machine";
pub const REMEDIATE_ANNOTATION: &str = "cluster.x-k8s.io/remediate-machine";
/// Quorate sets this on dedicated etcd Machines to exempt them from MachineHealthChecks, which
/// would fail them for having no Node.
pub const SKIP_REMEDIATION_ANNOTATION: &str = "cluster.x-k8s.io/skip-remediation";
pub const SKIP_DRAIN_ANNOTATIONS: [&str; 2] = [
    "machine.cluster.x-k8s.io/exclude-node-draining",
    "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach",
];
pub const SKIP_COREDNS_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/skip-coredns";
pub const SKIP_KUBE_PROXY_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/skip-kube-proxy";
pub const PRE_TERMINATE_HOOK_PREFIX: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/";
pub const CERTIFICATES_EXPIRY_ANNOTATION: &str = "machine.cluster.x-k8s.io/certificates-expiry";
pub const CLONED_FROM_NAME_ANNOTATION: &str = "cluster.x-k8s.io/cloned-from-name";
pub const CLONED_FROM_KIND_ANNOTATION: &str = "cluster.x-k8s.io/cloned-from-groupkind";

/// Keeps a deleted Machine's host running until its member has left etcd.
pub const MEMBER_HOOK_ANNOTATION: &str =
    "pre-terminate.delete.hook.machine.cluster.x-k8s.io/quorate-etcd";
/// On a Machine: Quorate does not replace the Machine for failing. Cluster API's annotation cannot
/// say that, since dedicated etcd Machines always have it.
pub const ETCD_SKIP_REMEDIATION_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/skip-remediation";
/// On a Machine: the key and the address that its host enrolled with.
pub const ENROLMENT_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/enrolment";
/// On a Machine: the time since which its host has been failing.
pub const UNHEALTHY_SINCE_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/unhealthy-since";
/// On a Machine and the objects that it refers to: the keys that came from
/// `spec.machineTemplate.metadata`, so that they can be removed when they leave the template.
pub const INHERITED_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/inherited";
/// On a control-plane Machine: what its host knows about etcd's members.
pub const CLIENT_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/client";
/// On a Machine: what its host last reported of a bootstrap that has failed or is slow.
pub const REPORT_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/bootstrap-report";
/// On a Machine: when its member was last told to defragment.
pub const DEFRAGMENTED_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/defragmented";
/// On a Machine: when its member's data was found to differ from that of the majority.
pub const DATA_DIFFERS_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/data-differs";
/// On a Machine: the update that its host has gone back from. Removing this has it tried again.
pub const ROLLBACK_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/rolled-back";
/// On a Machine: the fingerprint of etcd's CAs as its host last got them in place.
pub const ETCD_CAS_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/etcd-cas";
/// On a control plane's Machine or pod: the step of a rotation of the Kubernetes CAs that it has taken.
pub const CA_PHASE_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-ca-step";
/// On a worker's Machine: its MachineDeployment.
pub const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";
/// On a QuorateControlPlane's Machine: the EtcdadmCluster needs the Machine replaced or updated, for a CA
/// rotation.
pub const OLD_CA_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/old-ca";
/// On a QuorateControlPlane's adopted Machine: the EtcdadmCluster needs the Machine replaced, since its API
/// server lists members that are to leave, or its client certificate is due.
pub const OUTDATED_CLIENT_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/outdated-client";
/// On the EtcdadmCluster of a control plane: its own members are to leave. The value is the number of
/// stacked members.
pub const MOVE_TO_STACKED_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/move-to-stacked";
/// On the EtcdadmCluster of a control plane: `spec.version` applies to new Machines, and does not
/// make existing Machines outdated.
pub const VERSION_FOLLOWS_ANNOTATION: &str =
    "etcdcluster.cluster.x-k8s.io/version-follows-control-plane";
/// On the EtcdadmCluster of a control plane: the version that the Cluster's topology has yet to
/// pass on. A rollout waits for that version.
pub const ANNOUNCED_VERSION_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/announced-version";
/// The host in a KubeadmControlPlane's etcd endpoint that asks for the members' addresses.
pub const PLACEHOLDER: &str = "placeholder";
/// On a KubeadmControlPlane: the etcd endpoints that we last gave it.
pub const ENDPOINTS_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/endpoints";
/// On an EtcdadmConfig: the etcd version to install when its spec names none.
pub const ETCD_VERSION_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/etcd-version";
/// On an EtcdadmConfig or bootstrap data Secret from which no host has booted yet: the `Kind.group`
/// of its infrastructure machine. That is enough to clean up after a crash in the middle of
/// creating a Machine.
pub const AWAITING_MACHINE_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/awaiting-machine";

/// On a QuorateControlPlane: the state that must outlive its status.
pub const CONTROL_PLANE_RECORD_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-record";
/// On a QuorateControlPlane's Machine: the name of the Node, once one has been seen.
pub const NODE_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-node";
/// On a QuorateControlPlane's Machine: the etcd that the Machine was created for.
pub const STORE_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-etcd";
/// On a QuorateControlPlane's Machine, while etcd moves: since when its member has been failing.
pub const MEMBER_UNHEALTHY_SINCE_ANNOTATION: &str =
    "etcdcluster.cluster.x-k8s.io/member-unhealthy-since";
/// The value of `STORE_ANNOTATION` for stacked etcd.
pub const STACKED: &str = "stacked";
/// On a QuorateControlPlane's Machine, while etcd moves: how the control plane on its host is doing.
pub const HEALTH_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-health";
/// On a Machine with stacked etcd: its host runs `bootstrap/api-server.sh`. Those of the first release do not.
pub const API_SERVER_UNIT_ANNOTATION: &str =
    "controlplane.cluster.x-k8s.io/quorate-api-server-unit";

/// On an EtcdadmCluster or a control plane: the user confirms that its deletion may destroy the
/// data of a Cluster that still exists.
pub const FORCE_DELETE_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/force-delete";
/// On a control plane: the id of an etcd that the user accepts, although it is not the etcd that
/// held the cluster's data.
pub const ACCEPT_ETCD_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-accept-etcd";

/// On a Cluster: the URL of the proxy or bastion through which its hosts are reached.
pub const PROXY_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/proxy";
/// On a Cluster: the Secret with the login for that.
pub const PROXY_SECRET_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/proxy-secret";

/// On an EtcdadmCluster: after how many failed checks, 30 s apart, aws/etcdadm-controller replaces
/// a member.
pub const HEALTHCHECK_RETRIES_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/healthcheck-retries";
/// EKS Anywhere sets this with a change of an EtcdadmCluster, and keeps the old endpoints until it
/// is gone.
pub const UPGRADING_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/upgrading";
/// EKS Anywhere's control plane sets this once it uses the new endpoints.
pub const UPGRADE_COMPLETE_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/upgrade-complete";

/// Returns whether a label or annotation controls Quorate or Cluster API, so that a template may
/// not set it on every Machine.
pub fn is_reserved(key: &str) -> bool {
    let ours = [
        CLUSTER_NAME_LABEL,
        ETCD_CLUSTER_LABEL,
        ETCD_READY_LABEL,
        CONTROL_PLANE_LABEL,
        CONTROL_PLANE_NAME_LABEL,
        WATCH_FILTER_LABEL,
        REMEDIATE_ANNOTATION,
        CERTIFICATES_EXPIRY_ANNOTATION,
        CLONED_FROM_NAME_ANNOTATION,
        CLONED_FROM_KIND_ANNOTATION,
        MEMBER_HOOK_ANNOTATION,
    ];
    let has_our_prefix =
        key.starts_with("etcdcluster.cluster.x-k8s.io/") || key.starts_with(QUORATE_LABEL);
    ours.contains(&key) || (has_our_prefix && key != ETCD_SKIP_REMEDIATION_ANNOTATION)
}

pub const FINALIZER: &str = "etcdcluster.cluster.x-k8s.io";
pub const CONTROL_PLANE_FINALIZER: &str = "controlplane.cluster.x-k8s.io/quorate";
pub const KUBEADM_FINALIZER: &str = "kubeadm.controlplane.cluster.x-k8s.io";
pub const SECRET_TYPE: &str = "cluster.x-k8s.io/secret";

/// The Secrets of a Cluster's etcd and control plane. They are named after the Cluster, so a
/// Cluster has one etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterSecret {
    /// The CA of client and server certificates.
    Ca,
    /// The CA of peer certificates.
    PeerCa,
    /// A copy of both etcd CAs, which exists from their first rotation on.
    CaCopy,
    /// The certificate of `Ca` without its key, for the control plane.
    CaCertificate,
    ApiServerClient,
    /// The Secret that holds etcd's client URLs.
    Init,
    /// The script that makes a control-plane host track etcd's members.
    Follower,
    /// The state that must outlive the owner's status.
    Record,
    KubernetesCa,
    FrontProxyCa,
    ServiceAccountKeys,
    Kubeconfig,
    /// The KubeadmControlPlane that was adopted, for as long as any of its Machines is left.
    Adoption,
}

impl ClusterSecret {
    pub fn name(self, cluster: &str) -> String {
        let suffix = match self {
            Self::Ca => "managed-etcd",
            Self::PeerCa => "managed-etcd-peer",
            Self::CaCopy => "etcd-ca-copy",
            Self::CaCertificate => "etcd",
            Self::ApiServerClient => "apiserver-etcd-client",
            Self::Init => "etcd-init",
            Self::Follower => "etcd-follower",
            Self::Record => "etcd-record",
            Self::KubernetesCa => "ca",
            Self::FrontProxyCa => "proxy",
            Self::ServiceAccountKeys => "sa",
            Self::Kubeconfig => "kubeconfig",
            Self::Adoption => "kubeadm-control-plane",
        };
        format!("{cluster}-{suffix}")
    }
}

/// Returns the name of the Secret with the one-time credentials of a Machine's mailbox.
pub fn mailbox_secret(bootstrap_name: &str) -> String {
    format!("{bootstrap_name}-mailbox")
}

/// Returns the name of the Secret with the keys and the last task of a Machine's link.
pub fn link_secret(bootstrap_name: &str) -> String {
    format!("{bootstrap_name}-link")
}
