//! `spec.kubeadmConfigSpec`, under KubeadmControlPlane's names. Most of it reaches kubeadm as it stands.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Document, any_object};
use crate::api::host::{DiskSetup, File, Ntp, User};

/// How each host is set up. Jinja is expanded in all text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeadmConfigSpec {
    /// The components' settings. Networks and the endpoint come from the Cluster.
    pub cluster_configuration: ClusterConfiguration,
    /// Each host's own settings. Every host uses these, not only the first.
    pub init_configuration: InitConfiguration,
    /// Unused: no host runs kubeadm join.
    #[schemars(schema_with = "any_object")]
    #[serde(skip_serializing_if = "Document::is_empty")]
    pub join_configuration: Document,
    /// Fields of a KubeletConfiguration, for these hosts and for workers that join from now on.
    #[schemars(schema_with = "any_object")]
    pub kubelet_configuration: Document,
    /// The format of the bootstrap data. Only cloud-config is supported.
    #[schemars(extend("enum" = ["cloud-config"]))]
    pub format: Option<String>,
    /// Files to write on the host, such as static pods and kubeadm's patches.
    pub files: Vec<File>,
    /// Users to create on the host.
    pub users: Vec<User>,
    /// Time synchronization.
    pub ntp: Option<Ntp>,
    /// Partitions and file systems to make.
    pub disk_setup: DiskSetup,
    /// What to mount, each as the fields of an fstab line.
    pub mounts: Vec<Vec<String>>,
    /// Shell commands that run early in every boot.
    pub boot_commands: Vec<String>,
    /// Shell commands that run, as one script, before etcd and kubeadm.
    pub pre_kubeadm_commands: Vec<String>,
    /// Shell commands that run, as one script, once the host is a Node.
    pub post_kubeadm_commands: Vec<String>,
}

/// The components' settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterConfiguration {
    /// The API server's.
    pub api_server: ApiServer,
    /// The controller manager's.
    pub controller_manager: Component,
    /// The scheduler's.
    pub scheduler: Component,
    /// Where the images are. The default is registry.k8s.io.
    pub image_repository: Option<String>,
    /// kubeadm's own feature gates. A component's go in its extraArgs.
    pub feature_gates: BTreeMap<String, bool>,
    /// How long a host's certificates last. The default is 365.
    #[schemars(range(min = 1, max = 1095))]
    pub certificate_validity_period_days: Option<i32>,
    /// The kind of key for a host's certificates. The default is RSA-2048.
    #[schemars(extend("enum" = ["ECDSA-P256", "ECDSA-P384", "RSA-2048", "RSA-3072", "RSA-4096"]))]
    pub encryption_algorithm: Option<String>,
}

/// The API server's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ApiServer {
    #[serde(flatten)]
    pub component: Component,
    /// More names and addresses for its certificate.
    #[serde(rename = "certSANs")]
    pub cert_sans: Vec<String>,
}

/// A component's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Component {
    /// More flags, or other values for kubeadm's.
    pub extra_args: Vec<NamedValue>,
    /// Files and folders of the host for its pod.
    pub extra_volumes: Vec<Volume>,
    /// More environment variables.
    pub extra_envs: Vec<NamedValue>,
}

/// A flag or a variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamedValue {
    /// Its name.
    pub name: String,
    /// Its value.
    #[serde(default)]
    pub value: String,
}

/// A file or folder of the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    /// A name for it in the pod.
    pub name: String,
    /// Where it is on the host.
    pub host_path: String,
    /// Where it is in the pod.
    pub mount_path: String,
    /// The default is false.
    pub read_only: Option<bool>,
    /// What must be there, such as File or DirectoryOrCreate.
    pub path_type: Option<String>,
}

/// Each host's own settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InitConfiguration {
    /// How the host becomes a Node.
    pub node_registration: NodeRegistration,
    /// Where the host's API server listens.
    #[serde(rename = "localAPIEndpoint")]
    pub local_api_endpoint: LocalEndpoint,
    /// Patches for the static pods and the kubelet's configuration.
    pub patches: Patches,
    /// Any of preflight, addon, addon/coredns and addon/kube-proxy.
    pub skip_phases: Vec<Phase>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[serde(rename = "preflight")]
    Preflight,
    #[serde(rename = "addon")]
    Addons,
    #[serde(rename = "addon/coredns")]
    CoreDns,
    #[serde(rename = "addon/kube-proxy")]
    KubeProxy,
}

/// How a host becomes a Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeRegistration {
    /// The Node's name. The default is the host's.
    pub name: Option<String>,
    /// The container runtime's socket, if kubeadm cannot tell.
    pub cri_socket: Option<String>,
    /// In place of the control plane's usual taint. An empty list gives none.
    pub taints: Option<Vec<Taint>>,
    /// More flags for the kubelet.
    pub kubelet_extra_args: Vec<NamedValue>,
    /// Checks of kubeadm's that may fail.
    pub ignore_preflight_errors: Vec<String>,
    /// Always, IfNotPresent or Never.
    #[schemars(extend("enum" = ["Always", "IfNotPresent", "Never"]))]
    pub image_pull_policy: Option<String>,
    /// Pull one image at a time. The default is true.
    pub image_pull_serial: Option<bool>,
}

/// A Node's taint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    /// Its key.
    pub key: String,
    /// Its value.
    pub value: Option<String>,
    /// NoSchedule, PreferNoSchedule or NoExecute.
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: String,
}

/// Where a host's API server listens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalEndpoint {
    /// The default is the address of the default route.
    pub advertise_address: Option<String>,
    /// The default is the Cluster's clusterNetwork.apiServerPort, or else 6443.
    #[schemars(range(min = 1, max = 65535))]
    pub bind_port: Option<i32>,
}

/// kubeadm's patches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Patches {
    /// The folder on the host that holds them. Put them there with files.
    pub directory: Option<String>,
}
