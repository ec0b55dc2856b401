//! PoolHost.

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::condition::Condition;
use crate::api::{capi, non_blank};

/// The desired state of the PoolHost: how to reach the host, and which PoolMachine has claimed it.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "PoolHost",
    namespaced
)]
#[kube(status = "PoolHostStatus", category = "cluster-api")]
#[kube(
    doc = "A running host that a PoolMachine in the same namespace may claim. PoolMachines select hosts by their labels."
)]
#[kube(label("clusterctl.cluster.x-k8s.io/move", ""))]
#[kube(
    printcolumn(name = "Address", type_ = "string", json_path = ".spec.address"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Holder", type_ = "string", json_path = ".spec.claim.machine"),
    printcolumn(name = "CPUs", type_ = "integer", json_path = ".status.facts.cpus"),
    printcolumn(name = "Memory", type_ = "string", json_path = ".status.facts.memory"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(
        name = "System",
        type_ = "string",
        json_path = ".status.facts.system",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct PoolHostSpec {
    /// The IP address or DNS name of the host.
    #[schemars(length(min = 1, max = 255))]
    pub address: String,
    /// The SSH port of the host. The default is 22.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
    /// The user to log in as: root, or a user who may run any command with sudo. The default is
    /// root.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub user: Option<String>,
    /// The name of a Secret in this namespace with the SSH credentials: either ssh-privatekey, with
    /// an optional passphrase, or password. The password for sudo is sudoPassword or, if that is
    /// absent, password.
    #[schemars(
        length(max = 253),
        regex(pattern = r"^\s*[a-z0-9]([-.a-z0-9]*[a-z0-9])?\s*$")
    )]
    pub secret_name: String,
    /// The SSH public keys of the host, one per line, as ssh-keyscan prints them. If the field is
    /// absent, Quorate fills it in at first contact.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 8192))]
    pub host_key: Option<String>,
    /// The failure domain of the host, such as a rack.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub failure_domain: Option<String>,
    /// The claim on the host. Quorate sets this field, and removes it once the host has been wiped.
    /// Leave it out of manifests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
}

/// A PoolMachine's claim on a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// The name of the PoolMachine that claimed the host.
    #[schemars(length(min = 1, max = 253))]
    pub machine: String,
    /// The unique ID of the claim, which is also recorded on the host.
    #[schemars(regex(pattern = r"^[0-9a-f]{1,64}$"))]
    pub id: String,
    /// Whether the claim has been released, so that the host is to be wiped.
    #[serde(default)]
    pub released: bool,
}

/// The observed state of the PoolHost, as of the last probe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolHostStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The phase of the host. Only a host in phase Free can be claimed.
    pub phase: Option<Phase>,
    /// Information that the host reported when it last answered.
    pub facts: Option<HostFacts>,
    /// The claim whose bootstrap data is on the host, as the host itself reports.
    pub occupant: Option<Claim>,
    /// The conditions of the host: Reachable, Ready, Paused and, while the host is claimed,
    /// Bootstrapped.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Free,
    Claimed,
    Wiping,
    SetAside,
    Unavailable,
}

/// Information that a host reports about itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HostFacts {
    /// The host name, which becomes the name of the Node.
    pub hostname: String,
    /// The number of processors.
    pub cpus: i64,
    /// The amount of memory, such as 7.8Gi.
    pub memory: String,
    /// The operating system and architecture.
    pub system: String,
    /// The IP addresses of the host, starting with the one at which Quorate reaches it. For a
    /// claimed host, these are the addresses from before the claim.
    pub addresses: Vec<String>,
}

impl PoolHost {
    /// Returns the status, if it describes the current generation of the spec.
    pub fn current(&self) -> Option<&PoolHostStatus> {
        self.status
            .as_ref()
            .filter(|status| status.observed_generation == self.metadata.generation)
    }

    pub fn phase(&self) -> Option<Phase> {
        self.current()?.phase
    }

    pub fn facts(&self) -> Option<&HostFacts> {
        self.status.as_ref()?.facts.as_ref()
    }

    /// Returns the Ready condition, unless it is true.
    pub fn not_ready_condition(&self) -> Option<&Condition> {
        super::condition(&self.status.as_ref()?.conditions, "Ready")
            .filter(|ready| !ready.is_true())
    }

    /// Returns whether a PoolMachine may claim the host.
    pub fn is_free(&self) -> bool {
        let is_excluded = capi::is_deleting(self) || capi::is_paused(self, None);
        self.spec.claim.is_none() && self.phase() == Some(Phase::Free) && !is_excluded
    }

    pub fn failure_domain(&self) -> Option<&str> {
        non_blank(&self.spec.failure_domain)
    }

    pub fn provider_id(&self) -> String {
        format!(
            "quorate://{}/{}",
            self.namespace().unwrap_or_default(),
            self.name_any()
        )
    }
}
