//! The few fields of Cluster API's v1beta2 kinds that we read. Objects of these types are changed only by
//! patches, so the fields left out here survive.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::{CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize};

use super::names;
use super::policy::Deletion;

pub const GROUP: &str = "cluster.x-k8s.io";

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(group = "cluster.x-k8s.io", version = "v1beta2", kind = "Cluster", namespaced)]
#[kube(status = "ClusterStatus", schema = "disabled")]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    pub paused: bool,
    pub control_plane_ref: Option<ContractRef>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterStatus {
    pub initialization: ClusterInitialization,
    pub failure_domains: Vec<FailureDomain>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterInitialization {
    pub infrastructure_provisioned: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FailureDomain {
    pub name: String,
    pub control_plane: bool,
}

impl Cluster {
    pub fn infrastructure_provisioned(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.initialization.infrastructure_provisioned)
    }

    /// The failure domains that the provider deems fit for a control plane, and so for its etcd.
    pub fn failure_domains(&self) -> Vec<String> {
        let domains = self.status.iter().flat_map(|status| &status.failure_domains);
        domains.filter(|domain| domain.control_plane).map(|domain| domain.name.clone()).collect()
    }
}

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(group = "cluster.x-k8s.io", version = "v1beta2", kind = "Machine", namespaced)]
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
    pub deletion: Deletion,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bootstrap {
    pub config_ref: Option<ContractRef>,
    pub data_secret_name: Option<String>,
}

/// An object in the same namespace. Its API version comes from its CRD's contract label.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContractRef {
    pub api_group: String,
    pub kind: String,
    pub name: String,
}

impl ContractRef {
    pub fn is<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.kind == K::kind(&()) && self.api_group == K::group(&())
    }

    /// `Kind.group`, as Cluster API's annotations write it.
    pub fn group_kind(&self) -> String {
        format!("{}.{}", self.kind, self.api_group)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    pub addresses: Vec<MachineAddress>,
    pub node_ref: Option<NodeRef>,
    pub conditions: Vec<MachineCondition>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeRef {
    pub name: String,
}

/// Whole, since the list is shared with other controllers and written back as one.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineAddress {
    #[serde(rename = "type")]
    pub kind: String,
    pub address: String,
}

impl Machine {
    pub fn config_name(&self) -> Option<&str> {
        self.spec.bootstrap.config_ref.as_ref().map(|config| config.name.as_str())
    }
}

/// The name of the object's owner of the given Cluster API kind.
pub fn owner<'a>(object: &'a impl ResourceExt, kind: &str) -> Option<&'a str> {
    let in_group = |api_version: &str| api_version.split('/').next() == Some(GROUP);
    let mut owners = object.owner_references().iter();
    owners.find(|owner| owner.kind == kind && in_group(&owner.api_version)).map(|owner| owner.name.as_str())
}

/// The name of the Cluster that the object belongs to: its owner, else the one its label names.
pub fn cluster_name(object: &impl ResourceExt) -> Option<&str> {
    let label = || object.labels().get(names::CLUSTER_NAME_LABEL).map(String::as_str);
    owner(object, "Cluster").or_else(label).filter(|name| !name.is_empty())
}

pub fn is_paused(object: &impl ResourceExt, cluster: Option<&Cluster>) -> bool {
    object.annotations().contains_key(names::PAUSED_ANNOTATION) || cluster.is_some_and(|cluster| cluster.spec.paused)
}

pub fn is_deleting(object: &impl ResourceExt) -> bool {
    object.meta().deletion_timestamp.is_some()
}

pub fn created(object: &impl ResourceExt) -> Timestamp {
    object.creation_timestamp().map(|time| time.0).unwrap_or_default()
}
