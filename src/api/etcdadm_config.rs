//! EtcdadmConfig: how one etcd host is set up.
//!
//! Absent fields serialize as `null`, which the API server drops: the CRDs mark no field as
//! nullable.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::condition::Condition;
use super::host::{BottlerocketConfig, CertBundle, File, Ntp, Proxy, RegistryMirror, User};

const VERSION_RULE: &str =
    r"self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')";

/// The bootstrap configuration of an etcd host.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "bootstrap.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "EtcdadmConfig",
    namespaced
)]
#[kube(
    status = "EtcdadmConfigStatus",
    shortname = "etcdcfg",
    category = "cluster-api"
)]
#[kube(
    doc = "The bootstrap configuration of one etcd Machine. An EtcdadmCluster creates one for each of its Machines."
)]
#[kube(label("cluster.x-k8s.io/v1alpha3", "v1alpha3"))]
#[kube(
    label("cluster.x-k8s.io/v1beta1", "v1alpha3_v1beta1"),
    label("cluster.x-k8s.io/v1beta2", "v1beta1")
)]
#[kube(
    printcolumn(
        name = "Cluster",
        type_ = "string",
        json_path = r".metadata.labels.cluster\.x-k8s\.io/cluster-name"
    ),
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
pub struct EtcdadmConfigSpec {
    /// The format of the bootstrap data. Only cloud-config, the default, is supported.
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self in ['', 'cloud-config']",
        "message": "format must be cloud-config; bottlerocket is not supported"
    }]))]
    pub format: Option<String>,

    /// The etcd version. It applies only if cloudInitConfig.version is not set.
    #[schemars(length(max = 128), extend("x-kubernetes-validations" = [{
        "rule": VERSION_RULE,
        "message": "version must be an etcd version from 3.4 on, such as 3.6.17 or v3.5.16-eks-1-31-7"
    }]))]
    pub version: Option<String>,

    /// The etcd release to install, its download source and its install directory.
    pub cloud_init_config: Option<CloudInitConfig>,

    /// The database size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such as
    /// 8Gi. The default is etcd's own, 2Gi.
    #[serde(default)]
    #[schemars(schema_with = "integer_or_string")]
    pub quota: Option<Quota>,

    /// Additional etcd flags, by name, such as heartbeat-interval. Flags that Quorate manages are
    /// rejected.
    #[schemars(extend("maxProperties" = 100))]
    pub extra_args: Option<BTreeMap<String, String>>,

    /// Networks in CIDR notation, in order of preference. A member advertises its first address in
    /// one of these networks. By default it advertises the address of its default route.
    #[schemars(length(max = 16))]
    pub advertise_networks: Option<Vec<String>>,

    /// The TLS 1.2 cipher suites that etcd accepts, as a comma-separated list of their Go names.
    pub cipher_suites: Option<String>,

    /// Shell commands that run, as one script, before etcd is installed. Jinja is expanded.
    pub pre_etcdadm_commands: Option<Vec<String>>,

    /// Shell commands that run, as one script, once etcd is up. Jinja is expanded.
    pub post_etcdadm_commands: Option<Vec<String>>,

    /// Files to write on the host.
    pub files: Option<Vec<File>>,

    /// Users to create on the host.
    pub users: Option<Vec<User>>,

    /// NTP settings for the host.
    pub ntp: Option<Ntp>,

    /// The HTTP proxy that the host uses to download etcd, and that containerd uses.
    pub proxy: Option<Proxy>,

    /// A registry mirror that containerd uses for public.ecr.aws.
    pub registry_mirror: Option<RegistryMirror>,

    /// CA certificates to add to the host's trust store.
    pub cert_bundles: Option<Vec<CertBundle>>,

    /// Ignored, because Quorate does not run etcdadm.
    pub etcdadm_builtin: Option<bool>,

    /// Ignored, because Quorate does not run etcdadm.
    pub etcdadm_install_commands: Option<Vec<String>>,

    /// Ignored, because Bottlerocket is not supported.
    pub bottlerocket_config: Option<BottlerocketConfig>,
}

/// The etcd release to install, its download source and its install directory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CloudInitConfig {
    /// The etcd version. If no version is set, a new cluster gets kubeadm's version where that is
    /// safe and otherwise Quorate's default, and keeps it.
    #[schemars(length(max = 128), extend("x-kubernetes-validations" = [{
        "rule": VERSION_RULE,
        "message": "version must be an etcd version from 3.4 on, such as 3.6.17 or v3.5.16-eks-1-31-7"
    }]))]
    pub version: Option<String>,

    /// The URL that etcd is downloaded from if the machine image lacks it: either a base URL that
    /// is laid out like etcd's releases, or the URL of an archive. By default etcd comes from its
    /// container image, or else from its releases on GitHub.
    #[serde(rename = "etcdReleaseURL")]
    pub release_url: Option<String>,

    /// The SHA-256 of the archive, in hexadecimal. By default a download is verified against the
    /// SHA256SUMS file beside the archive.
    #[serde(rename = "etcdReleaseSHA256")]
    #[schemars(length(max = 128), extend("x-kubernetes-validations" = [{
        "rule": r"self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')",
        "message": "etcdReleaseSHA256 must be 64 hexadecimal digits"
    }]))]
    pub release_sha256: Option<String>,

    /// The repository from which etcd's container image is pulled, if the host has no etcd and no
    /// archive is named. The default is the control plane's imageRepository, or registry.k8s.io. A
    /// change replaces no Machine.
    #[schemars(length(max = 512))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_repository: Option<String>,

    /// The directory that etcd's binaries are installed in. The default is /opt/bin.
    pub install_dir: Option<String>,
}

/// A number of bytes, or a Kubernetes quantity such as `8Gi`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Quota {
    Bytes(i64),
    Quantity(String),
}

pub(super) fn integer_or_string(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "x-kubernetes-int-or-string": true })
}

/// The observed state of the EtcdadmConfig.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EtcdadmConfigStatus {
    /// Whether the bootstrap data exists. The data does not change once it exists.
    pub ready: Option<bool>,
    /// The same information as ready, in the form of Cluster API's v1beta2 contract.
    pub initialization: Option<Initialization>,
    /// The name of the Secret that holds the bootstrap data.
    pub data_secret_name: Option<String>,
    /// The conditions of the EtcdadmConfig. Ready summarizes the others.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// Milestones that Cluster API waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Initialization {
    /// Whether the Secret with the bootstrap data has been created.
    pub data_secret_created: Option<bool>,
}
