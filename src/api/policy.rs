//! When Machines are replaced, and what changes on them in place.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The type of the strategy that updates Machines in place.
pub const IN_PLACE: &str = "InPlace";

/// Settings for rolling out new Machines.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// A time that triggers a rollout. Once it has passed, Machines that were created before it are
    /// replaced.
    pub after: Option<Time>,
    /// The number of Machines that may exist above spec.replicas during a rollout. These Machines
    /// boot in parallel and join etcd one at a time. The default is 1.
    #[schemars(range(min = 0, max = 9))]
    pub max_surge: Option<i32>,
    /// How a change reaches the Machines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,
}

/// How a change reaches the Machines.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    /// RollingUpdate, the default, replaces the Machines. InPlace changes etcd's version, quota and
    /// flags, files and certificates on the same Machines, and replaces them for anything else.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["RollingUpdate", "InPlace"]))]
    pub kind: Option<String>,
    /// Settings for InPlace.
    pub in_place: FetchCommands,
}

/// Settings for updates in place.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FetchCommands {
    /// Commands that a host runs when it lacks a version, before any host restarts. They leave
    /// programs in the folder $DESTINATION, for $KUBERNETES_VERSION and $ETCD_VERSION, and may import
    /// images. They must not change what runs. A program that they do not provide is downloaded.
    #[schemars(length(max = 100))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fetch_commands: Vec<String>,
}

/// How hosts get programs under the strategy InPlace.
#[derive(Clone, Serialize)]
pub struct Fetching {
    pub kubernetes_url: String,
    commands: Vec<String>,
}

impl Fetching {
    /// Returns the settings, if the strategy of this `kind` is InPlace.
    pub fn of(kind: &Option<String>, commands: &FetchCommands, url: Option<&str>) -> Option<Self> {
        (kind.as_deref() == Some(IN_PLACE)).then(|| Self {
            kubernetes_url: url
                .unwrap_or("https://dl.k8s.io/release")
                .trim_end_matches('/')
                .into(),
            commands: commands.fetch_commands.clone(),
        })
    }

    pub fn script(&self) -> String {
        let line = |command: &String| command.replace("\r\n", "\n") + "\n";
        self.commands.iter().map(line).collect()
    }
}

/// Settings for rotating the cluster's CA, the front proxy's CA and the service-account key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct KubernetesAuthorities {
    /// A time that triggers a rotation. Once it has passed, the cluster's CA, the front proxy's CA and
    /// the service-account key are replaced if the first was created before it. The control plane is
    /// rolled out four times for that, and each MachineDeployment twice.
    #[serde(
        rename = "rotateCAAfter",
        deserialize_with = "super::reading::field",
        skip_serializing_if = "Option::is_none"
    )]
    pub rotate_ca_after: Option<Time>,
    /// Whether a rotation waits before its last phase, while old and new credentials both work.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hold_rotation: bool,
}

impl KubernetesAuthorities {
    pub fn rotate_after(&self) -> Option<Timestamp> {
        self.rotate_ca_after.as_ref().map(|time| time.0)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The timeouts after which a failed Machine is replaced.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Remediation {
    /// The number of seconds that a member may be unhealthy, or a new member may take to catch up,
    /// before its Machine is replaced. The default is 300, and 0 disables the timeout.
    #[schemars(range(min = 0))]
    pub unhealthy_timeout_seconds: Option<i32>,
    /// The number of seconds that a new Machine's host may take to appear before the Machine is
    /// replaced. The default is 1200, and 0 disables the timeout.
    #[schemars(range(min = 0))]
    pub startup_timeout_seconds: Option<i32>,
}

/// Settings for the lifetime of new certificates and for rotating the CAs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Certificates {
    /// The lifetime of a member's certificates, in seconds. A Machine is replaced when a third of
    /// the lifetime is left. The default is one year.
    #[schemars(range(min = 60))]
    pub member_validity_seconds: Option<i32>,
    /// The lifetime of the API server's etcd client certificate, in seconds. The certificate's
    /// Secret is renewed when two thirds of the lifetime are left, and a control-plane Machine is
    /// replaced when one third is left. The default is one year.
    #[schemars(range(min = 60))]
    pub client_validity_seconds: Option<i32>,
    #[serde(flatten)]
    pub authorities: Authorities,
}

/// Settings for rotating etcd's CAs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Authorities {
    /// A time that triggers a CA rotation. Once it has passed, etcd's CAs are replaced if they were
    /// created before it. A rotation rolls every etcd and control-plane Machine out three times.
    #[serde(
        rename = "rotateCAAfter",
        default,
        deserialize_with = "super::reading::field"
    )]
    pub rotate_ca_after: Option<Time>,
}

impl Authorities {
    pub fn rotate_after(&self) -> Option<Timestamp> {
        self.rotate_ca_after.as_ref().map(|time| time.0)
    }
}

/// Fields that every Machine gets. Changes are applied in place.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MachineTemplate {
    /// Labels and annotations for each Machine, its infrastructure machine and its EtcdadmConfig.
    pub metadata: Option<Metadata>,
    /// Fields for each Machine's spec.
    pub spec: Option<MachineTemplateSpec>,
}

/// Labels and annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metadata {
    /// Labels to add. Labels that Quorate or Cluster API manage are rejected.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Annotations to add. Annotations that Quorate or Cluster API manage are rejected.
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

/// The part of a Machine's spec that can change in place.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MachineTemplateSpec {
    /// Timeouts for the steps that Cluster API takes to delete a Machine. They matter only if you
    /// register the etcd host as a Node.
    pub deletion: Option<Deletion>,
}

/// Timeouts for the steps that Cluster API takes to delete a Machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    /// The number of seconds to spend draining the Node. 0 means no limit.
    #[schemars(range(min = 0))]
    pub node_drain_timeout_seconds: Option<i32>,
    /// The number of seconds to wait for the Node's volumes to be detached. 0 means no limit.
    #[schemars(range(min = 0))]
    pub node_volume_detach_timeout_seconds: Option<i32>,
    /// The number of seconds to keep trying to delete the Node. The default is 10, and 0 means no
    /// limit.
    #[schemars(range(min = 0))]
    pub node_deletion_timeout_seconds: Option<i32>,
}

impl Deletion {
    /// Applies the defaults that Cluster API's webhook applies to a Machine.
    pub fn defaulted(self) -> Self {
        Self {
            node_deletion_timeout_seconds: self.node_deletion_timeout_seconds.or(Some(10)),
            ..self
        }
    }
}

/// A condition that counts towards a Machine's Ready condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadinessGate {
    /// The condition's type.
    pub condition_type: String,
    /// The polarity of the condition: Positive if it is normally true, and Negative if it is
    /// normally false. The default is Positive.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["Positive", "Negative"]))]
    pub polarity: Option<String>,
}

/// A taint that Cluster API puts on a Machine's Node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MachineTaint {
    /// The key of the taint.
    pub key: String,
    /// The value of the taint.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// The effect of the taint: NoSchedule, PreferNoSchedule or NoExecute.
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: String,
    /// When the taint is applied: Always keeps it on the Node, and OnInitialization sets it once.
    #[schemars(extend("enum" = ["Always", "OnInitialization"]))]
    pub propagation: String,
}
