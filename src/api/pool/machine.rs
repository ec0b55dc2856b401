//! PoolMachine and its template.

use std::collections::BTreeMap;

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CLAIM_ANNOTATION, Initialization, PoolHost, TemplateMetadata};
use crate::api::capi::MachineAddress;
use crate::api::condition::Condition;
use crate::api::non_blank;

/// The desired state of the PoolMachine.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "PoolMachine",
    namespaced
)]
#[kube(
    status = "PoolMachineStatus",
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1")
)]
#[kube(
    doc = "The infrastructure of a Machine. A PoolMachine claims a free PoolHost, and releases the host when the PoolMachine is deleted."
)]
#[kube(
    printcolumn(name = "Host", type_ = "string", json_path = ".status.host"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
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
    )
)]
#[serde(rename_all = "camelCase")]
pub struct PoolMachineSpec {
    /// The selector for the PoolHosts that may be claimed. The default is any host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_selector: Option<HostSelector>,
    /// Shell commands that run as one sh script when the host is wiped, to undo your own bootstrap
    /// commands. If the script fails, the host enters phase SetAside.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 100), inner(length(max = 10240)))]
    pub cleanup_commands: Option<Vec<String>>,
    /// The provider ID of the host. Quorate sets this field once the host has been bootstrapped.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub provider_id: Option<String>,
}

/// A label selector for PoolHosts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostSelector {
    /// The labels that a PoolHost must all have.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxProperties" = 32))]
    pub match_labels: Option<BTreeMap<String, String>>,
}

/// The observed state of the PoolMachine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolMachineStatus {
    /// The initialization milestones that Cluster API waits for. A PoolMachine is provisioned once
    /// its host has been bootstrapped.
    pub initialization: Initialization,
    /// The name of the claimed PoolHost.
    pub host: Option<String>,
    /// The host name and IP addresses of the claimed host.
    pub addresses: Option<Vec<MachineAddress>>,
    /// The failure domain of the claimed host.
    pub failure_domain: Option<String>,
    /// The conditions of the PoolMachine: Ready and Paused.
    pub conditions: Vec<Condition>,
}

/// The desired state of the PoolMachineTemplate.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "PoolMachineTemplate",
    namespaced
)]
#[kube(category = "cluster-api", label("cluster.x-k8s.io/v1beta2", "v1beta1"))]
#[kube(doc = "A template from which a control plane or a MachineDeployment creates PoolMachines.")]
pub struct PoolMachineTemplateSpec {
    /// The metadata and spec of the PoolMachines that are created from this template.
    pub template: PoolMachineTemplateResource,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PoolMachineTemplateResource {
    /// Labels and annotations for each PoolMachine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
    /// The spec of each PoolMachine.
    #[serde(default)]
    pub spec: PoolMachineSpec,
}

impl PoolMachineSpec {
    /// Returns the labels that the host must have.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let labels = self
            .host_selector
            .iter()
            .flat_map(|selector| selector.match_labels.iter().flatten());
        labels.map(|(key, value)| (key.trim(), value.trim()))
    }

    /// Returns whether `host` matches the selector and is in `domain`, the Machine's failure
    /// domain.
    pub fn fits(&self, domain: &Option<String>, host: &PoolHost) -> bool {
        non_blank(domain).is_none_or(|domain| host.failure_domain() == Some(domain))
            && self
                .labels()
                .all(|(key, value)| host.labels().get(key).is_some_and(|own| own == value))
    }
}

impl PoolMachine {
    pub fn claim_id(&self) -> Option<&String> {
        self.annotations().get(CLAIM_ANNOTATION)
    }

    /// Returns whether `host` carries this PoolMachine's claim.
    pub fn holds(&self, host: &PoolHost) -> bool {
        host.spec.claim.as_ref().is_some_and(|claim| {
            Some(&claim.id) == self.claim_id() && claim.machine == self.name_any()
        })
    }

    /// Returns the name of the PoolHost that has been bootstrapped for this PoolMachine.
    pub fn host_name(&self) -> Option<&str> {
        let (_, name) = self.spec.provider_id.as_ref()?.rsplit_once('/')?;
        if name.is_empty() { None } else { Some(name) }
    }
}
