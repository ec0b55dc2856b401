//! The lab's own kinds, which follow Cluster API's v1beta2 contract.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use kube::{CustomResource, CustomResourceExt, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::legacy::{LegacyLabCluster, LegacyLabMachine, LegacyLabMachineTemplate};
use crate::cache::Distribution;
use crate::error::Result;
use crate::host::IpFamily;

/// The network of one Cluster: three failure domains and a balanced API endpoint.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "LabCluster",
    namespaced
)]
#[kube(status = "LabClusterStatus", category = "cluster-api")]
#[kube(
    printcolumn = r#"{"name":"Endpoint","type":"string","jsonPath":".spec.controlPlaneEndpoint.host"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct LabClusterSpec {
    /// The API endpoint. The lab fills it in, unless it is given.
    pub control_plane_endpoint: Option<Endpoint>,
    /// The control plane brings the endpoint, so the lab makes none.
    pub no_endpoint: Option<bool>,
    /// New hosts in these failure domains wait, unbooted and with no address, until the name is taken out.
    pub down_failure_domains: Option<Vec<String>>,
    /// The management cluster reaches new hosts only through the API endpoint.
    pub private_hosts: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Endpoint {
    pub host: String,
    pub port: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabClusterStatus {
    pub initialization: Option<Initialization>,
    pub failure_domains: Option<Vec<FailureDomain>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Initialization {
    pub provisioned: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailureDomain {
    pub name: String,
    pub control_plane: bool,
}

/// One host. Its distribution, its network and its delay are fixed once the host has been created.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "LabMachine",
    namespaced
)]
#[kube(status = "LabMachineStatus", category = "cluster-api")]
#[kube(
    printcolumn = r#"{"name":"Address","type":"string","jsonPath":".status.addresses[1].address"}"#
)]
#[kube(
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.conditions[0].reason"}"#
)]
#[x_kube(validation = Rule::new(
    "self.ipFamily != 'IPv6' || \
     !(has(self.address) || has(self.reportTranslatedAddress) && self.reportTranslatedAddress)"
).message("address and reportTranslatedAddress need IPv4"))]
#[serde(rename_all = "camelCase")]
pub struct LabMachineSpec {
    /// The provider ID, which the lab fills in.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// Delays the boot and the address, as a cloud does.
    #[schemars(range(max = 86400))]
    pub boot_delay_seconds: Option<u32>,
    /// The operating system.
    #[serde(default)]
    pub distribution: Distribution,
    /// The addresses of the primary interface.
    #[serde(default)]
    pub ip_family: IpFamily,
    /// Adds an interface on 10.78.0.0/16.
    pub second_network: Option<bool>,
    /// A fixed primary address, from 10.77.200.0/24.
    #[schemars(regex(pattern = r"^10\.77\.200\.(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])$"))]
    pub address: Option<Ipv4Addr>,
    /// Boots the host and lists its addresses here, but never reports it as provisioned. The Metal3 provider, and the
    /// Docker provider before v1.14, do that until the host is a Node.
    pub never_provisioned: Option<bool>,
    /// Reports nothing until cloud-init has finished and the success file is there, as the Docker provider does before
    /// v1.14.
    pub addresses_after_bootstrap: Option<bool>,
    /// Reports an `InternalDNS` name that does not resolve in place of the `Hostname`, and every address as
    /// `ExternalIP`, as the vSphere provider does.
    pub report_unresolvable_name: Option<bool>,
    /// Reports only an address that reaches the host through NAT.
    pub report_translated_address: Option<bool>,
    /// Takes the host out of the control-plane endpoint as soon as its Machine is being deleted, as the AWS provider
    /// does.
    pub leave_endpoint_when_deleted: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabMachineStatus {
    pub initialization: Option<Initialization>,
    pub addresses: Option<Vec<Address>>,
    pub failure_domain: Option<String>,
    pub conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    pub r#type: String,
    pub address: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

/// A template for LabMachines.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "LabMachineTemplate",
    namespaced
)]
#[kube(category = "cluster-api")]
pub struct LabMachineTemplateSpec {
    pub template: Template<LabMachineSpec>,
}

/// A template for LabClusters, for a ClusterClass.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "LabClusterTemplate",
    namespaced
)]
#[kube(category = "cluster-api")]
pub struct LabClusterTemplateSpec {
    pub template: Template<LabClusterSpec>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Template<S> {
    pub metadata: Option<TemplateMetadata>,
    pub spec: S,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    pub labels: Option<BTreeMap<String, String>>,
    pub annotations: Option<BTreeMap<String, String>>,
}

pub fn crds() -> Result<Vec<Value>> {
    let current = [
        LabCluster::crd(),
        LabClusterTemplate::crd(),
        LabMachine::crd(),
        LabMachineTemplate::crd(),
    ];
    let legacy = [
        LegacyLabCluster::crd(),
        LegacyLabMachine::crd(),
        LegacyLabMachineTemplate::crd(),
    ];
    let mut crds = Vec::new();
    for definition in current {
        crds.push(finish_crd(definition, "v1beta2")?);
    }
    for definition in legacy {
        crds.push(finish_crd(definition, "v1beta1")?);
    }
    Ok(crds)
}

/// Labels the CRD with its Cluster API contract and for clusterctl, and makes its `spec` optional.
fn finish_crd(definition: impl Serialize, contract: &str) -> Result<Value> {
    let mut crd = serde_json::to_value(definition)?;
    let contract_label = format!("cluster.x-k8s.io/{contract}");
    crd["metadata"]["labels"] =
        json!({contract_label: "v1beta1", "clusterctl.cluster.x-k8s.io": ""});
    default_to_empty(&mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    Ok(crd)
}

/// Makes the API server fill in an absent `spec`, down to the one inside a template.
fn default_to_empty(schema: &mut Value) {
    for field in ["spec", "template"] {
        if let Some(inner) = schema.pointer_mut(&format!("/properties/{field}")) {
            inner["default"] = json!({});
            default_to_empty(inner);
            schema["required"] = json!([]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_names_its_contract_and_needs_no_spec() {
        for crd in crds().unwrap() {
            let legacy = crd["spec"]["names"]["kind"]
                .as_str()
                .unwrap()
                .starts_with("Legacy");
            let contract = if legacy {
                "cluster.x-k8s.io/v1beta1"
            } else {
                "cluster.x-k8s.io/v1beta2"
            };
            assert_eq!(
                crd["metadata"]["labels"][contract],
                crd["spec"]["versions"][0]["name"]
            );
            let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
            assert_eq!(schema["required"], json!([]));
            assert_eq!(schema["properties"]["spec"]["default"], json!({}));
        }
    }
}
