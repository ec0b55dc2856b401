//! The few fields of Cluster API's v1beta2 kinds that we read. Objects of these types are changed
//! only by patches, so the fields left out here survive.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::{CustomResource, Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kubeadm::KubeadmConfig;
use super::names;
use super::network::Addresses;
use super::policy::{Deletion, MachineTaint, ReadinessGate};

pub const GROUP: &str = "cluster.x-k8s.io";

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(
    group = "cluster.x-k8s.io",
    version = "v1beta2",
    kind = "Cluster",
    namespaced
)]
#[kube(status = "ClusterStatus", schema = "disabled")]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    pub paused: bool,
    pub control_plane_ref: Option<ContractRef>,
    pub control_plane_endpoint: ApiEndpoint,
    pub cluster_network: ClusterNetwork,
    pub topology: Option<serde_json::Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApiEndpoint {
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterNetwork {
    pub api_server_port: Option<u16>,
    pub services: NetworkRanges,
    pub pods: NetworkRanges,
    pub service_domain: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkRanges {
    pub cidr_blocks: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterStatus {
    pub initialization: ClusterInitialization,
    pub control_plane: ReplicaCounts,
    pub workers: WorkerCounts,
    pub failure_domains: Vec<FailureDomain>,
    pub conditions: Vec<MachineCondition>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterInitialization {
    pub infrastructure_provisioned: bool,
    pub control_plane_initialized: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicaCounts {
    pub desired_replicas: Option<i32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerCounts {
    /// The number of worker Machines, including those of MachinePools.
    pub replicas: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FailureDomain {
    /// The name of the failure domain.
    pub name: String,
    /// Whether control-plane Machines may be placed in the failure domain.
    pub control_plane: bool,
}

impl Cluster {
    /// Returns whether `spec.controlPlaneRef` names this object. `kind` is `&()` for a typed object.
    pub fn has_control_plane<K: Resource>(&self, object: &K, kind: &K::DynamicType) -> bool {
        self.spec
            .control_plane_ref
            .as_ref()
            .is_some_and(|reference| {
                reference.api_group == K::group(kind)
                    && reference.kind == K::kind(kind)
                    && reference.name == object.name_any()
            })
    }

    pub fn infrastructure_provisioned(&self) -> bool {
        self.status
            .as_ref()
            .is_some_and(|status| status.initialization.infrastructure_provisioned)
    }

    /// Returns whether the Cluster's deletion has passed the hooks of its ClusterClass, which may
    /// use the workload cluster.
    pub fn is_past_hooks(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| &status.conditions);
        self.spec.topology.is_none()
            || conditions.any(|condition| {
                condition.kind == "Deleting"
                    && condition.status == "True"
                    && condition.reason != "WaitingForBeforeDeleteHook"
            })
    }

    /// Returns the failure domains that the provider allows for a control plane, and so for its
    /// etcd.
    pub fn failure_domains(&self) -> Vec<String> {
        let domains = self
            .status
            .iter()
            .flat_map(|status| &status.failure_domains);
        domains
            .filter(|domain| domain.control_plane)
            .map(|domain| domain.name.clone())
            .collect()
    }
}

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(
    group = "cluster.x-k8s.io",
    version = "v1beta2",
    kind = "Machine",
    namespaced
)]
#[kube(status = "MachineStatus", schema = "disabled")]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    pub cluster_name: String,
    pub bootstrap: Bootstrap,
    pub infrastructure_ref: ContractRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_domain: Option<String>,
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    pub deletion: Deletion,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub readiness_gates: Vec<ReadinessGate>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<MachineTaint>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bootstrap {
    pub config_ref: Option<ContractRef>,
    pub data_secret_name: Option<String>,
}

/// A reference to an object in the same namespace. The API version comes from the contract label on
/// the object's CRD.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["apiGroup", "kind", "name"]))]
pub struct ContractRef {
    /// The API group of the referenced object, without a version.
    pub api_group: String,
    /// The kind of the referenced object.
    pub kind: String,
    /// The name of the referenced object.
    pub name: String,
}

impl ContractRef {
    /// Returns whether the reference is to an object of kind `K`.
    pub fn is<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.kind == K::kind(&()) && self.api_group == K::group(&())
    }

    /// Returns whether `text` is safe as a field of a reference, each of which becomes part of a
    /// URL.
    pub fn is_plain(text: &str) -> bool {
        text.starts_with(|c| c != '.')
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
    }

    /// Returns `Kind.group`, as Cluster API's annotations write it.
    pub fn group_kind(&self) -> String {
        format!("{}.{}", self.kind, self.api_group)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    pub addresses: Vec<MachineAddress>,
    pub node_ref: Option<NodeRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates_expiry_date: Option<String>,
    pub conditions: Vec<MachineCondition>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeRef {
    pub name: String,
}

/// A condition of a Machine or a Cluster. Every field is kept, since the list is shared with other
/// controllers and written back whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineCondition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Time>,
    pub observed_generation: Option<i64>,
}

impl MachineCondition {
    pub fn new(kind: &str, status: &str, reason: &str, message: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MachineAddress {
    /// The type of the address, such as Hostname or InternalIP.
    #[serde(rename = "type")]
    pub kind: String,
    /// The host name or IP address.
    pub address: String,
}

impl Machine {
    /// Whether Cluster API deletes the Machine without asking anything of its Node.
    pub fn skips_drain(&self) -> bool {
        let mut keys = names::SKIP_DRAIN_ANNOTATIONS.iter();
        keys.all(|key| self.annotations().contains_key(*key))
    }

    /// Returns the name of the Machine's bootstrap config or, if it has none, of its bootstrap data
    /// Secret.
    pub fn bootstrap_name(&self) -> Option<&str> {
        let bootstrap = &self.spec.bootstrap;
        bootstrap
            .config_ref
            .as_ref()
            .map(|config| config.name.as_str())
            .or(bootstrap.data_secret_name.as_deref())
    }

    /// Whether the kubeadm bootstrap provider set the host up.
    pub fn is_kubeadms(&self) -> bool {
        let config = self.spec.bootstrap.config_ref.as_ref();
        config.is_some_and(ContractRef::is::<KubeadmConfig>)
    }

    /// Whether this is a QuorateControlPlane's Machine whose host runs a member.
    pub fn has_stacked_etcd(&self) -> bool {
        let topology = self.annotations().get(names::STORE_ANNOTATION);
        topology.is_some_and(|topology| topology == names::STACKED)
    }

    /// Returns the addresses that Cluster API has copied from the infrastructure machine.
    pub fn addresses(&self) -> Addresses {
        Addresses::of(self.status.as_ref().map_or(&[], |status| &status.addresses))
    }

    pub fn conditions(&self) -> &[MachineCondition] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.conditions)
    }

    /// Returns the condition of type `kind`, if it has this status.
    pub fn condition(&self, kind: &str, status: &str) -> Option<&MachineCondition> {
        self.conditions()
            .iter()
            .find(|condition| condition.kind == kind && condition.status == status)
    }

    pub fn node_name(&self) -> Option<&str> {
        Some(&self.status.as_ref()?.node_ref.as_ref()?.name)
    }
}

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(
    group = "cluster.x-k8s.io",
    version = "v1beta2",
    kind = "MachineDeployment",
    namespaced,
    schema = "disabled"
)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineDeploymentSpec {
    pub rollout: super::kubeadm::KubeadmRollout,
    pub cluster_name: String,
    pub replicas: Option<i32>,
    pub paused: bool,
    pub template: MachineTemplate,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineTemplate {
    pub spec: MachineSpec,
}

/// Returns the name of the object's owner of the given Cluster API kind.
pub fn owner<'a>(object: &'a impl ResourceExt, kind: &str) -> Option<&'a str> {
    let in_group = |api_version: &str| api_version.split('/').next() == Some(GROUP);
    let mut owners = object.owner_references().iter();
    owners
        .find(|owner| owner.kind == kind && in_group(&owner.api_version))
        .map(|owner| owner.name.as_str())
}

/// Returns the name of the Cluster that owns the object or, failing that, the Cluster that its
/// label names.
pub fn cluster_name(object: &impl ResourceExt) -> Option<&str> {
    let label = || {
        object
            .labels()
            .get(names::CLUSTER_NAME_LABEL)
            .map(String::as_str)
    };
    owner(object, "Cluster")
        .or_else(label)
        .filter(|name| !name.is_empty())
}

/// Returns whether the object or its Cluster is paused.
pub fn is_paused(object: &impl ResourceExt, cluster: Option<&Cluster>) -> bool {
    object.annotations().contains_key(names::PAUSED_ANNOTATION)
        || cluster.is_some_and(|cluster| cluster.spec.paused)
}

pub fn is_deleting(object: &impl ResourceExt) -> bool {
    object.meta().deletion_timestamp.is_some()
}

/// Returns the object's creation time.
pub fn created(object: &impl ResourceExt) -> Timestamp {
    object
        .creation_timestamp()
        .map(|time| time.0)
        .unwrap_or_default()
}
