//! `spec.kubeadmConfigSpec`, with KubeadmControlPlane's field names. Most of it reaches kubeadm
//! unchanged.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kubeadm_etcd::KubeadmEtcd;
use super::{Document, any_object};
use crate::api::host::{DiskSetup, File, Ntp, User};

/// The bootstrap configuration of each host. Jinja is expanded in all text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeadmConfigSpec {
    /// Settings for the control-plane components. The networks and the endpoint come from the
    /// Cluster.
    pub cluster_configuration: ClusterConfiguration,
    /// Host-level kubeadm settings. They apply to every host, not only the first.
    pub init_configuration: InitConfiguration,
    /// Unused, because no host runs kubeadm join. The condition SpecSupported names the settings
    /// that differ from initConfiguration.
    #[schemars(schema_with = "any_object")]
    #[serde(skip_serializing_if = "Document::is_empty")]
    pub join_configuration: Document,
    /// Fields of a KubeletConfiguration. They apply to the control-plane hosts, and to workers that
    /// join after the change.
    #[schemars(schema_with = "any_object")]
    pub kubelet_configuration: Document,
    /// The format of the bootstrap data. Only cloud-config is supported.
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self == 'cloud-config'",
        "message": "format must be cloud-config; Ignition is not supported"
    }]))]
    pub format: Option<String>,
    /// Files to write on the host, such as static pods and kubeadm's patches.
    pub files: Vec<File>,
    /// Users to create on the host.
    pub users: Vec<User>,
    /// NTP settings for the host.
    pub ntp: Option<Ntp>,
    /// Partition tables and file systems to create on the host.
    pub disk_setup: DiskSetup,
    /// Mount points to set up, each as the list of fields of an fstab line.
    pub mounts: Vec<Vec<String>>,
    /// Shell commands that run early in every boot.
    pub boot_commands: Vec<String>,
    /// Shell commands that run, as one script, before etcd and kubeadm start.
    pub pre_kubeadm_commands: Vec<String>,
    /// Shell commands that run, as one script, once the host has become a Node.
    pub post_kubeadm_commands: Vec<String>,
    /// The level of kubeadm's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verbosity: Option<i32>,
}

/// Settings for the control-plane components.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterConfiguration {
    /// Settings for kube-apiserver.
    pub api_server: ApiServer,
    /// Settings for kube-controller-manager.
    pub controller_manager: Component,
    /// Settings for kube-scheduler.
    pub scheduler: Component,
    /// The registry that control-plane images are pulled from. The default is registry.k8s.io.
    pub image_repository: Option<String>,
    /// The feature gates of kubeadm itself. Set a component's feature gates in its extraArgs.
    pub feature_gates: BTreeMap<String, bool>,
    /// The lifetime of a host's certificates, in days. The default is 365.
    #[schemars(range(min = 1, max = 1095))]
    pub certificate_validity_period_days: Option<i32>,
    /// The key algorithm for a host's certificates. The default is RSA-2048.
    #[schemars(extend("enum" = ["ECDSA-P256", "ECDSA-P384", "RSA-2048", "RSA-3072", "RSA-4096"]))]
    pub encryption_algorithm: Option<String>,
    /// The lifetime of the CAs that the control plane creates, in days. The default is 3650. A
    /// change replaces no Machine and no CA.
    #[schemars(range(min = 1, max = 36500))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_certificate_validity_period_days: Option<i32>,
    /// The directory of the components' certificates and keys. The default is /etc/kubernetes/pki.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates_dir: Option<String>,
    /// The host, with a port if needed, at which the cluster's own hosts and workers reach the API.
    /// The default is the Cluster's endpoint, which the management cluster uses in any case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane_endpoint: Option<String>,
    /// CoreDNS's image, as in spec.addons.coreDNS. A change replaces no Machine.
    #[serde(skip_serializing_if = "is_default")]
    pub dns: Dns,
    /// etcd's settings, as a KubeadmControlPlane has them. What spec.etcd says too must agree.
    #[serde(skip_serializing_if = "is_default")]
    pub etcd: KubeadmEtcd,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// CoreDNS's image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Dns {
    /// The same as spec.addons.coreDNS.imageRepository.
    pub image_repository: Option<String>,
    /// The same as spec.addons.coreDNS.imageTag.
    pub image_tag: Option<String>,
}

/// The API server's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ApiServer {
    #[serde(flatten)]
    pub component: Component,
    /// Additional DNS names and IP addresses for the API server's certificate.
    #[serde(rename = "certSANs")]
    pub cert_sans: Vec<String>,
}

/// A component's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Component {
    /// Additional flags for the component. A flag listed here overrides kubeadm's value.
    pub extra_args: Vec<NamedValue>,
    /// Additional host files and directories to mount in the component's pod.
    pub extra_volumes: Vec<Volume>,
    /// Additional environment variables for the component.
    pub extra_envs: Vec<EnvVar>,
}

/// An environment variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvVar {
    /// The name of the variable.
    pub name: String,
    /// The value of the variable.
    #[serde(default)]
    pub value: String,
    /// The source of the value, as in a container's env.
    #[schemars(schema_with = "any_object")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_from: Option<Document>,
}

/// A command-line flag.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamedValue {
    /// The name of the flag.
    pub name: String,
    /// The value of the flag.
    #[serde(default)]
    pub value: String,
}

/// A host file or directory to mount in a pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    /// The name of the volume in the pod.
    pub name: String,
    /// The path on the host.
    pub host_path: String,
    /// The path in the container.
    pub mount_path: String,
    /// Whether the volume is mounted read-only. The default is false.
    pub read_only: Option<bool>,
    /// The type of the hostPath volume, such as File or DirectoryOrCreate.
    pub path_type: Option<String>,
}

/// Host-level kubeadm settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InitConfiguration {
    /// Settings for registering the host as a Node.
    pub node_registration: NodeRegistration,
    /// The address and port of the API server on the host.
    #[serde(rename = "localAPIEndpoint")]
    pub local_api_endpoint: LocalEndpoint,
    /// Patches that kubeadm applies to the static pods and to the kubelet's configuration.
    pub patches: Patches,
    /// The kubeadm phases to skip. Quorate never runs show-join-command, upload-certs and
    /// wait-control-plane.
    pub skip_phases: Vec<Phase>,
    /// Bootstrap tokens to create in a new cluster. Cluster API creates those that workers join with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bootstrap_tokens: Vec<BootstrapToken>,
    /// kubeadm's timeouts.
    #[serde(skip_serializing_if = "is_default")]
    pub timeouts: Timeouts,
}

/// A bootstrap token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BootstrapToken {
    /// The token: six and sixteen lower-case letters or digits, joined by a full stop.
    pub token: String,
    /// What the token is for.
    pub description: Option<String>,
    /// The token's lifetime in seconds. The default is a day, and 0 means for ever.
    #[schemars(range(min = 0))]
    pub ttl_seconds: Option<i32>,
    /// When the token expires, instead of ttlSeconds.
    pub expires: Option<Time>,
    /// The ways in which the token may be used. The default is signing and authentication.
    pub usages: Option<Vec<String>>,
    /// Additional groups that the token authenticates as.
    pub groups: Option<Vec<String>>,
}

/// kubeadm's timeouts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Timeouts {
    /// The number of seconds that a component may take to start before the kubelet restarts it. The
    /// default is 240.
    #[schemars(range(min = 0))]
    pub control_plane_component_health_check_seconds: Option<i32>,
    /// The number of seconds that kubeadm waits for a healthy kubelet.
    #[schemars(range(min = 0))]
    pub kubelet_health_check_seconds: Option<i32>,
    /// The number of seconds that kubeadm retries a request to the Kubernetes API.
    #[serde(rename = "kubernetesAPICallSeconds")]
    #[schemars(range(min = 0))]
    pub kubernetes_api_call_seconds: Option<i32>,
    /// The number of seconds that kubeadm retries a request to etcd.
    #[serde(rename = "etcdAPICallSeconds")]
    #[schemars(range(min = 0))]
    pub etcd_api_call_seconds: Option<i32>,
    /// A timeout of kubeadm join, which no host runs.
    #[schemars(range(min = 0))]
    pub tls_bootstrap_seconds: Option<i32>,
    /// A timeout of kubeadm join, which no host runs.
    #[schemars(range(min = 0))]
    pub discovery_seconds: Option<i32>,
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
    #[serde(rename = "show-join-command")]
    ShowJoinCommand,
    #[serde(rename = "upload-certs")]
    UploadCerts,
    #[serde(rename = "wait-control-plane")]
    WaitControlPlane,
}

/// Settings for registering a host as a Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeRegistration {
    /// The name of the Node. The default is the host name.
    pub name: Option<String>,
    /// The socket of the container runtime. By default kubeadm detects it.
    pub cri_socket: Option<String>,
    /// The taints of the Node. The default is the standard control-plane taint, and an empty list
    /// means no taints.
    pub taints: Option<Vec<Taint>>,
    /// Additional flags for the kubelet.
    pub kubelet_extra_args: Vec<NamedValue>,
    /// The names of kubeadm preflight checks whose failures are ignored.
    pub ignore_preflight_errors: Vec<String>,
    /// The pull policy for control-plane images: Always, IfNotPresent or Never.
    #[schemars(extend("enum" = ["Always", "IfNotPresent", "Never"]))]
    pub image_pull_policy: Option<String>,
    /// Whether images are pulled one at a time. The default is true.
    pub image_pull_serial: Option<bool>,
}

/// A Node's taint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    /// The key of the taint.
    pub key: String,
    /// The value of the taint.
    pub value: Option<String>,
    /// The effect of the taint: NoSchedule, PreferNoSchedule or NoExecute.
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: String,
    /// When the taint was added.
    #[serde(rename = "timeAdded", default, skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
}

/// The address and port of the API server on a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalEndpoint {
    /// The IP address that the API server advertises. The default is the address of the host's
    /// default route.
    pub advertise_address: Option<String>,
    /// The port that the API server listens on. The default is the Cluster's
    /// clusterNetwork.apiServerPort or, if that is not set, 6443.
    #[schemars(range(min = 1, max = 65535))]
    pub bind_port: Option<i32>,
}

/// The location of kubeadm's patches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Patches {
    /// The directory on the host that holds the patches. Use the files field to write them there.
    pub directory: Option<String>,
}
