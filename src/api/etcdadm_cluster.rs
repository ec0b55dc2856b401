//! EtcdadmCluster: the union of the 2021 CRD's fields, aws/etcdadm-controller's and our own.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backup::{Backup, BackupStatus};
use super::condition::Condition;
use super::etcdadm_config::EtcdadmConfigSpec;
use super::policy::{Certificates, MachineTemplate, Remediation, Rollout};

pub const MAX_REPLICAS: i32 = 9;

/// Returns how many of this many voters make a quorum.
pub fn majority(voters: usize) -> usize {
    voters / 2 + 1
}

/// The desired state of the EtcdadmCluster.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "etcdcluster.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "EtcdadmCluster",
    namespaced
)]
#[kube(
    status = "EtcdadmClusterStatus",
    shortname = "etcdc",
    shortname = "eac",
    category = "cluster-api"
)]
#[kube(doc = "An etcd cluster that runs on dedicated Machines.")]
#[kube(
    label("cluster.x-k8s.io/v1alpha3", "v1alpha3"),
    label("cluster.x-k8s.io/v1alpha4", "v1alpha3")
)]
#[kube(
    label("cluster.x-k8s.io/v1beta1", "v1alpha3_v1beta1"),
    label("cluster.x-k8s.io/v1beta2", "v1beta1")
)]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.selector"
))]
#[kube(
    printcolumn(
        name = "Cluster",
        type_ = "string",
        json_path = r".metadata.labels.cluster\.x-k8s\.io/cluster-name"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Healthy", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(
        name = "Up-to-date",
        type_ = "integer",
        json_path = ".status.upToDateReplicas",
        priority = "1"
    ),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.etcdVersion"),
    printcolumn(
        name = "Leader",
        type_ = "string",
        json_path = ".status.members[?(@.leader==true)].machine"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Snapshot",
        type_ = "date",
        json_path = ".status.backup.lastSnapshotTime",
        priority = "1"
    ),
    printcolumn(
        name = "Endpoints",
        type_ = "string",
        json_path = ".status.endpoints",
        priority = "1"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct EtcdadmClusterSpec {
    /// The number of members: 1, 3, 5, 7 or 9.
    #[serde(default = "one")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": format!("self >= 1 && self <= {MAX_REPLICAS} && self % 2 == 1"),
        "message": "spec.replicas must be 1, 3, 5, 7 or 9"
    }]))]
    pub replicas: i32,

    /// The Kubernetes version of each Machine, which some providers use to pick an image. Set the
    /// etcd version in etcdadmConfigSpec.cloudInitConfig.version, not here.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), extend("x-kubernetes-validations" = [
        {
            "rule": r"!self.matches('^\\s*v?3[.]')",
            "message": "spec.version is the Kubernetes version of the Machines; \
                        put etcd's version in spec.etcdadmConfigSpec.cloudInitConfig.version"
        },
        {
            "rule": r"self.matches('^\\s*(v?3[.].*|v?1[.][0-9]+[.][0-9]+([-+][0-9A-Za-z.+-]+)?)?\\s*$')",
            "message": "spec.version must be a Kubernetes version such as v1.34.3"
        }
    ]))]
    pub version: Option<String>,

    /// A reference to the infrastructure provider's machine template, in this namespace. A change
    /// replaces the Machines.
    pub infrastructure_template: TemplateReference,

    /// The bootstrap configuration of each host. A change replaces the Machines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub etcdadm_config_spec: Option<EtcdadmConfigSpec>,

    /// Labels, annotations and deletion timeouts for the Machines. Changes are applied in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_template: Option<MachineTemplate>,

    /// Settings for rolling out new Machines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,

    /// The timeouts after which a failed Machine is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remediation: Option<Remediation>,

    /// Settings for the lifetime of new certificates and for rotating the CAs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates: Option<Certificates>,

    /// Backup settings: where snapshots are stored, when they are taken and how many are kept. A
    /// change replaces no Machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<Backup>,
}

fn one() -> i32 {
    1
}

/// A reference to a machine template.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateReference {
    /// The API group and version of the template. Quorate uses the version that the template's CRD
    /// names for the Cluster API contract, whichever version is given here.
    pub api_version: Option<String>,
    /// The template's kind, which ends in Template.
    pub kind: Option<String>,
    /// The template's name.
    pub name: Option<String>,
    /// The namespace of the template. If set, it must be the namespace of the EtcdadmCluster.
    pub namespace: Option<String>,
    /// Ignored. Accepted for compatibility with ObjectReference.
    pub field_path: Option<String>,
    /// Ignored. Accepted for compatibility with ObjectReference.
    pub resource_version: Option<String>,
    /// Ignored. Accepted for compatibility with ObjectReference.
    pub uid: Option<String>,
}

/// The observed state of the EtcdadmCluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EtcdadmClusterStatus {
    /// The number of healthy voting members.
    pub replicas: Option<i32>,
    /// The number of healthy voting members that are not due to be replaced.
    pub up_to_date_replicas: Option<i32>,
    /// Whether spec.replicas up-to-date members are healthy and published as endpoints. Any further
    /// members must only be kept for API servers that still list them.
    pub ready: Option<bool>,
    /// Whether the etcd cluster has formed.
    pub initialized: Option<bool>,
    /// Whether the etcd cluster has ever been ready.
    pub creation_complete: Option<bool>,
    /// The name of the Secret that holds the client URLs.
    pub init_machine_address: Option<String>,
    /// The client URLs of the voting members, sorted and joined by commas.
    pub endpoints: Option<String>,
    /// A copy of endpoints, under the name that the 2021 CRD used.
    pub endpoint: Option<String>,
    /// The label selector of the cluster's Machines.
    pub selector: Option<String>,
    /// The lowest etcd version among the members.
    pub etcd_version: Option<String>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The members of etcd, sorted by the name of their Machine.
    #[serde(default)]
    pub members: Vec<MemberStatus>,
    /// The expiry times of the CAs and of the API server's client certificate. The expiry of each
    /// member's certificate is in members.
    pub certificates: Option<CertificateStatus>,
    /// The control-plane Machines that use this etcd, sorted by name.
    #[serde(default)]
    pub control_plane: Vec<ClientStatus>,
    /// The time at which the cluster last switched to restored data.
    pub restored_at: Option<Time>,
    /// The observed state of backups, if spec.backup is set.
    #[serde(default, skip_serializing_if = "BackupStatus::always_skip")]
    pub backup: Option<BackupStatus>,
    /// The conditions of the etcd cluster. Ready summarizes the others.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// One etcd member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberStatus {
    /// The name of the Machine that the member runs on. It is absent if the member has no Machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// The member id, in hexadecimal as etcdctl prints it.
    pub id: String,
    /// The URL at which clients reach the member.
    #[serde(rename = "clientURL", skip_serializing_if = "Option::is_none")]
    pub client_url: Option<String>,
    /// The URL at which the other members reach the member.
    #[serde(rename = "peerURL")]
    pub peer_url: String,
    /// Whether the member is the leader.
    pub leader: bool,
    /// Whether the member is a learner, which is catching up and has no vote.
    pub learner: bool,
    /// Whether the member answers, has a leader and is up to date.
    pub healthy: bool,
    /// The reason why the member is not healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The time from which the member's failure counts towards its replacement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unhealthy_since: Option<Time>,
    /// The etcd version of the member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The size of the member's database file in MiB, rounded up to two significant digits, such as
    /// 120Mi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database_size: Option<String>,
    /// The alarms that the member has raised: NOSPACE or CORRUPT.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alarms: Vec<String>,
    /// The time at which the member's serving certificate expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expiry: Option<Time>,
}

impl MemberStatus {
    /// Returns the member's Raft role.
    pub fn role(&self) -> &'static str {
        if self.leader {
            "leader"
        } else if self.learner {
            "learner"
        } else {
            "follower"
        }
    }

    /// Returns how many more voters can fail before the quorum is lost. The number is negative once
    /// the quorum is lost, and `None` if there are no voters.
    pub fn quorum_margin(members: &[Self]) -> Option<i64> {
        let voters = || members.iter().filter(|member| !member.learner);
        let total = voters().count();
        if total == 0 {
            return None;
        }
        let healthy = voters().filter(|voter| voter.healthy).count() as i64;
        Some(healthy - majority(total) as i64)
    }
}

/// The expiry times of the cluster-wide certificates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateStatus {
    /// The time at which the first of etcd's two CAs expires.
    pub ca_expiry: Option<Time>,
    /// The time at which the client certificate in the API server's Secret expires.
    pub client_expiry: Option<Time>,
}

/// A control-plane Machine that is a client of this etcd.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientStatus {
    /// The name of the Machine.
    pub machine: String,
    /// Whether the host tracks etcd's membership by itself. If false, its API server has a fixed
    /// list of member addresses.
    pub following: bool,
    /// The IDs of the current members that the host is known to have in its list.
    pub members: Vec<String>,
    /// The time at which the host's etcd client certificate expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expiry: Option<Time>,
}
