//! QuorateControlPlane. An absent field and an empty one mean the same, unless the field is an
//! `Option`.

pub mod addons;
pub mod etcd;
pub mod joining;
pub mod kubeadm;
pub mod kubeadm_etcd;
pub mod settings;
pub mod spellings;
pub mod status;
pub mod v1beta1;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::backup::Backup;
use super::capi::ContractRef;
use super::etcdadm_config::integer_or_string;
use super::policy::{
    Deletion, FetchCommands, KubernetesAuthorities, MachineTaint, Metadata, ReadinessGate,
};
use status::QuorateControlPlaneStatus;

/// The desired state of the QuorateControlPlane.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "controlplane.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "QuorateControlPlane",
    namespaced
)]
#[kube(
    status = "QuorateControlPlaneStatus",
    shortname = "qcp",
    category = "cluster-api"
)]
#[kube(
    doc = "A Kubernetes control plane that runs on Machines.",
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
        name = "Available",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Available')].status"
    ),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Current", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(
        name = "Up-to-date",
        type_ = "integer",
        json_path = ".status.upToDateReplicas"
    ),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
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
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message",
        priority = "1"
    )
)]
#[serde(default, rename_all = "camelCase")]
pub struct QuorateControlPlaneSpec {
    /// The number of control-plane Machines, from 1 to 9. With stacked etcd the number must be odd.
    #[schemars(range(min = 1, max = 9))]
    pub replicas: Option<i32>,
    /// The Kubernetes version, v1.31 or later. A change is rolled out, and may raise the
    /// minor version by at most one.
    #[schemars(length(max = 256), extend("x-kubernetes-validations" = [{
        "rule": r"self.matches('^\\s*v?1[.](3[1-9]|[4-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?\\s*$')",
        "message": "spec.version must be a Kubernetes version from v1.31 on, such as v1.34.3"
    }]))]
    pub version: String,
    /// The template for the control-plane Machines.
    pub machine_template: MachineTemplate,
    /// How new Machines are named.
    pub machine_naming: MachineNaming,
    /// The etcd topology: at most one of stacked, dedicated, clusterRef and external. The default
    /// is stacked. Only stacked and dedicated can be changed, each to the other, which moves the
    /// members while the API serves.
    pub etcd: etcd::Etcd,
    /// The bootstrap configuration of each host. A change is rolled out.
    pub kubeadm_config_spec: kubeadm::KubeadmConfigSpec,
    /// Settings for CoreDNS and kube-proxy. A change replaces no Machine.
    pub addons: addons::Addons,
    /// Settings for rolling out new Machines.
    pub rollout: Rollout,
    /// Settings for rotating the cluster's CA, the front proxy's CA and the service-account key.
    #[serde(skip_serializing_if = "KubernetesAuthorities::is_empty")]
    pub certificates: KubernetesAuthorities,
    /// The timeouts after which a failed Machine is replaced. No MachineHealthCheck is required.
    pub remediation: Remediation,
    /// Backup settings for stacked or dedicated etcd. A change replaces no Machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<Backup>,
}

/// The template for the control-plane Machines.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MachineTemplate {
    /// Labels and annotations for each Machine and its infrastructure machine. Changes are applied
    /// in place.
    pub metadata: Metadata,
    /// Fields for each Machine's spec. A change to infrastructureRef replaces the Machines, and all
    /// other changes are applied in place.
    pub spec: MachineTemplateSpec,
}

/// Fields for each Machine's spec.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineTemplateSpec {
    /// A reference to the infrastructure provider's machine template, in this namespace.
    pub infrastructure_ref: ContractRef,
    /// Timeouts for the steps that Cluster API takes to delete a Machine.
    pub deletion: Deletion,
    /// Additional conditions that count towards a Machine's Ready condition.
    #[schemars(length(max = 28), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["conditionType"]))]
    pub readiness_gates: Vec<ReadinessGate>,
    /// Taints for the Nodes. This field requires Cluster API's feature gate
    /// MachineTaintPropagation.
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["key", "effect"]))]
    pub taints: Vec<MachineTaint>,
}

/// How new Machines are named.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MachineNaming {
    /// A Go template for the name of a Machine and of its infrastructure machine. It must have
    /// {{ .random }}, and may have {{ .cluster.name }} and {{ .kubeadmControlPlane.name }}. The
    /// default is the control plane's name, a hyphen and five random characters.
    #[schemars(length(max = 256))]
    pub template: Option<String>,
}

/// Settings for rolling out new Machines.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Rollout {
    /// A time that triggers a rollout. Once it has passed, Machines that were created before it are
    /// replaced.
    pub after: Option<Time>,
    /// Triggers that replace a Machine ahead of a deadline.
    pub before: RolloutBefore,
    /// The number of Machines that may exist above spec.replicas during a rollout. These Machines
    /// boot in parallel. The default is 1.
    #[schemars(range(min = 0, max = 9))]
    pub max_surge: Option<i32>,
    /// The strategy, as a KubeadmControlPlane has it.
    pub strategy: RolloutStrategy,
}

/// The strategy of a rollout.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStrategy {
    /// RollingUpdate, the default, replaces the Machines. InPlace changes versions, the components' and
    /// the kubelet's settings, files and certificates on the same Machines, and replaces them for
    /// anything else. It applies to dedicated etcd too, unless that has a strategy of its own.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["RollingUpdate", "InPlace"]))]
    pub kind: Option<String>,
    /// Settings for RollingUpdate.
    pub rolling_update: RollingUpdate,
    /// Settings for InPlace.
    pub in_place: InPlace,
}

impl RolloutStrategy {
    pub fn is_in_place(&self) -> bool {
        self.kind.as_deref() == Some(super::policy::IN_PLACE)
    }
}

/// Settings for updates in place.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InPlace {
    /// Where hosts download kubeadm, the kubelet and kubectl, as URL/VERSION/bin/linux/ARCH/PROGRAM
    /// with the checksum in PROGRAM.sha256. The default is https://dl.k8s.io/release.
    #[serde(
        rename = "kubernetesReleaseURL",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(
        length(max = 2048),
        regex(pattern = r#"^\s*(https?://[^\s"\\]+)?\s*$"#)
    )]
    pub kubernetes_release_url: Option<String>,
    #[serde(flatten)]
    pub commands: FetchCommands,
}

/// Settings for replacing Machines.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    /// The same as spec.rollout.maxSurge.
    #[schemars(schema_with = "integer_or_string", extend("minimum" = 0, "maximum" = 9))]
    pub max_surge: Option<IntOrString>,
}

/// Triggers that replace a Machine ahead of a deadline.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutBefore {
    /// The number of days before its certificates expire at which a Machine is replaced. The
    /// default is a third of the certificates' lifetime, and the value is capped at two thirds.
    #[schemars(range(min = 1))]
    pub certificates_expiry_days: Option<i32>,
}

/// The timeouts after which a failed Machine is replaced.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Remediation {
    /// The number of seconds that a host may be unresponsive, or its stacked etcd member unhealthy,
    /// before the Machine is replaced. The default is 300, and 0 disables the timeout.
    #[schemars(range(min = 0))]
    pub unhealthy_timeout_seconds: Option<i32>,
    /// The number of seconds that a new Machine's host may take to appear before the Machine is
    /// replaced. The default is 1200, and 0 disables the timeout.
    #[schemars(range(min = 0))]
    pub startup_timeout_seconds: Option<i32>,
    /// How often in a row the replacement of a failed Machine is itself replaced for failing. After
    /// that, the next attempt waits for minHealthyPeriodSeconds. By default there is no limit.
    pub max_retry: Option<i32>,
    /// The least number of seconds between a remediation and its retry. The default is 0.
    #[schemars(range(min = 0))]
    pub retry_period_seconds: Option<i32>,
    /// The number of seconds after a remediation from which the next one does not count as a retry.
    /// The default is 3600.
    #[schemars(range(min = 0))]
    pub min_healthy_period_seconds: Option<i32>,
}

/// A JSON object that Quorate passes on, and that another program validates.
pub type Document = serde_json::Map<String, serde_json::Value>;

/// Returns the schema of a `Document`.
pub(super) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}
