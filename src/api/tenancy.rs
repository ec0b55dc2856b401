//! ClusterVersion and VirtualCluster, in the shape that cluster-api-provider-nested gave them.

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::condition::Condition;
use super::etcdadm_config::{Quota, integer_or_string};
use super::hosted::network::NetworkPolicySettings;

/// The label on a VirtualCluster's namespace and on everything in it, whose value is the
/// namespace's name. The pod syncer's project uses the same label.
pub const CLUSTER_LABEL: &str = "tenancy.x-k8s.io/cluster";

/// The desired state of the ClusterVersion: the manifests of the control plane's components.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tenancy.x-k8s.io",
    version = "v1alpha1",
    kind = "ClusterVersion",
    shortname = "cv"
)]
#[kube(
    doc = "A cluster-scoped set of StatefulSets and Services from which VirtualClusters are created."
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterVersionSpec {
    /// The manifests of etcd. The StatefulSet must be named etcd, and a Service is required.
    pub etcd: Bundle,
    /// The manifests of the API server. The StatefulSet must be named apiserver, and a Service is
    /// required.
    pub api_server: Bundle,
    /// The manifests of the controller manager. The StatefulSet must be named controller-manager.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller_manager: Option<Bundle>,
    /// Settings for the NetworkPolicies that limit what the pods may connect to, and what may
    /// connect to etcd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPolicySettings>,
}

/// The manifests of one component. They are stored as they were written, including any mistakes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Bundle {
    /// The complete manifest of the component's StatefulSet.
    #[serde(skip_serializing_if = "Value::is_null")]
    #[schemars(schema_with = "manifest_schema")]
    pub statefulset: Value,
    /// The complete manifest of the component's Service.
    #[serde(skip_serializing_if = "Value::is_null")]
    #[schemars(schema_with = "manifest_schema")]
    pub service: Value,
}

fn manifest_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// The desired state of the VirtualCluster.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tenancy.x-k8s.io",
    version = "v1alpha1",
    kind = "VirtualCluster",
    namespaced
)]
#[kube(status = "VirtualClusterStatus", shortname = "vc")]
#[kube(
    doc = "A Kubernetes API without Nodes, which is created from a ClusterVersion and runs in a namespace of its own."
)]
#[kube(
    printcolumn(
        name = "ClusterVersion",
        type_ = "string",
        json_path = ".spec.clusterVersionName"
    ),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Endpoint", type_ = "string", json_path = ".status.endpoint"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Cluster-Namespace",
        type_ = "string",
        json_path = ".status.clusterNamespace",
        priority = "1"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct VirtualClusterSpec {
    /// The name of the ClusterVersion, which need not exist yet. Later changes to the
    /// ClusterVersion are applied to this cluster.
    #[schemars(
        length(max = 253),
        regex(pattern = r"^\s*[a-z0-9]([-.a-z0-9]*[a-z0-9])?\s*$")
    )]
    pub cluster_version_name: String,
    /// The DNS domain of the cluster. The API server's certificate names kubernetes.default.svc in
    /// this domain. The default is cluster.local.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 200))]
    pub cluster_domain: Option<String>,
    /// The lifetime in days of all certificates except the CA. The default is 365, which 0 also
    /// selects.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 3650))]
    pub pki_expire_days: Option<i64>,
    /// The CIDR range of the tenant's Services, or two ranges separated by a comma. It overrides
    /// the range in the ClusterVersion.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 100))]
    pub service_cidr: Option<String>,
    /// The PersistentVolumeClaim that each etcd member gets if the ClusterVersion gives etcd no
    /// persistent volume. The field takes effect only when etcd is created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub etcd_storage: Option<EtcdStorage>,
    /// Ignored by Quorate. The pod syncer, which is a separate program, reads this field.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub transparent_meta_prefixes: Vec<String>,
    /// Ignored by Quorate. The pod syncer, which is a separate program, reads this field.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub opaque_meta_prefixes: Vec<String>,
}

/// The PersistentVolumeClaim that Quorate adds for an etcd member.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct EtcdStorage {
    /// Whether Quorate adds the claim. If false, any restart may lose the cluster's data. The
    /// default is true.
    pub enabled: Option<bool>,
    /// The size of the claim, as a quantity. The default is 5Gi.
    #[schemars(schema_with = "integer_or_string")]
    pub size: Option<Quota>,
    /// The StorageClass of the claim. The default is the management cluster's default class.
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
}

/// The observed state of the VirtualCluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct VirtualClusterStatus {
    /// The phase of the cluster: Pending, Running, Updating or Error. The cluster leaves phase
    /// Error once the cause is gone.
    pub phase: Option<String>,
    /// The reason for the phase, as one CamelCase word for programs to match.
    pub reason: Option<String>,
    /// A human-readable explanation of the phase.
    pub message: Option<String>,
    /// The namespace that holds the cluster's pods and Secrets.
    pub cluster_namespace: Option<String>,
    /// The URL of the Kubernetes API, as given in the Secret admin-kubeconfig.
    pub endpoint: Option<String>,
    /// The changes that Quorate made to the ClusterVersion's manifests, and the problems that it
    /// found in them. Each note is also reported once as an event.
    pub notes: Vec<String>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The conditions of the cluster. Ready is true in phase Running.
    #[serde(deserialize_with = "readable_conditions")]
    pub conditions: Vec<Condition>,
}

/// Deserializes conditions, and skips those of cluster-api-provider-nested's manager, which have no
/// type.
fn readable_conditions<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Condition>, D::Error> {
    Ok(Vec::<Value>::deserialize(from)?
        .into_iter()
        .filter_map(|condition| serde_json::from_value(condition).ok())
        .collect())
}
