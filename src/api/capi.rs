//! The few fields of Cluster API's v1beta2 kinds that we read. Objects of these types are changed only by
//! patches, so the fields left out here survive.

use kube::{CustomResource, ResourceExt};
use serde::{Deserialize, Serialize};

use super::names;

pub const GROUP: &str = "cluster.x-k8s.io";

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(group = "cluster.x-k8s.io", version = "v1beta2", kind = "Cluster", namespaced)]
#[kube(status = "ClusterStatus", schema = "disabled")]
pub struct ClusterSpec {
    #[serde(default)]
    pub paused: bool,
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
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bootstrap {
    pub config_ref: Option<ContractRef>,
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
    /// `Kind.group`, as Cluster API's annotations write it.
    pub fn group_kind(&self) -> String {
        format!("{}.{}", self.kind, self.api_group)
    }
}

/// The same shape serves for the status of any provider's infrastructure machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MachineStatus {
    #[serde(default)]
    pub addresses: Vec<MachineAddress>,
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
