//! The parts of a bootstrap configuration that are about the host and not about etcd.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A file to write on the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct File {
    /// Its full path.
    pub path: String,
    /// Its owner, such as root:root. It may be one of the users created here.
    pub owner: Option<String>,
    /// Its mode in octal, such as "0640".
    pub permissions: Option<String>,
    /// How the content is encoded. Encoded content is never taken for Jinja.
    pub encoding: Option<Encoding>,
    /// Add to the file if it exists.
    pub append: Option<bool>,
    /// The content. Jinja is expanded.
    pub content: Option<String>,
    /// The content, from a Secret. It is written byte for byte.
    pub content_from: Option<SecretSource>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Encoding {
    #[serde(rename = "base64")]
    Base64,
    #[serde(rename = "gzip")]
    Gzip,
    #[serde(rename = "gzip+base64")]
    GzipBase64,
}

/// A value kept in a Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretSource {
    /// A Secret in the same namespace.
    pub secret: SecretKey,
}

/// One key of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The Secret's name.
    pub name: String,
    /// The key in its data.
    pub key: String,
}

/// A user to create on the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct User {
    /// The login name.
    pub name: String,
    /// The full name or comment.
    pub gecos: Option<String>,
    /// Further groups, joined by commas.
    pub groups: Option<String>,
    /// The home folder.
    pub home_dir: Option<String>,
    /// The login shell.
    pub shell: Option<String>,
    /// The password's hash.
    pub passwd: Option<String>,
    /// The password's hash, from a Secret.
    pub passwd_from: Option<SecretSource>,
    /// The primary group.
    pub primary_group: Option<String>,
    /// A sudoers rule, such as ALL=(ALL) NOPASSWD:ALL.
    pub sudo: Option<String>,
    /// Create the account expired, so that nobody can log in to it.
    pub inactive: Option<bool>,
    /// Refuse logins by password. The default is true.
    pub lock_password: Option<bool>,
    /// Public keys that may log in.
    pub ssh_authorized_keys: Option<Vec<String>>,
}

/// Time synchronization.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ntp {
    /// Set up an NTP client. The default is true.
    pub enabled: Option<bool>,
    /// The servers to ask.
    pub servers: Option<Vec<String>>,
}

/// Partitions and file systems to make.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DiskSetup {
    /// Partition tables.
    pub partitions: Vec<Partition>,
    /// File systems.
    pub filesystems: Vec<Filesystem>,
}

/// A disk's partition table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    /// The disk.
    pub device: String,
    /// True for one partition over the whole disk, and false for none.
    pub layout: bool,
    /// Replace a table or file system that is there already.
    pub overwrite: Option<bool>,
    /// mbr, the default, or gpt.
    #[schemars(extend("enum" = ["mbr", "gpt"]))]
    pub table_type: Option<String>,
}

/// A file system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Filesystem {
    /// The disk.
    pub device: String,
    /// Its type, such as ext4.
    pub filesystem: String,
    /// Its label.
    pub label: Option<String>,
    /// A partition's number, or auto, any or none.
    pub partition: Option<String>,
    /// Replace a file system that is there already.
    pub overwrite: Option<bool>,
    /// Replace only a file system of this type.
    #[serde(rename = "replaceFS")]
    pub replace_fs: Option<String>,
    /// More arguments for mkfs.
    pub extra_opts: Option<Vec<String>>,
}

/// An HTTP proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    /// The proxy for http URLs.
    pub http_proxy: Option<String>,
    /// The proxy for https URLs.
    pub https_proxy: Option<String>,
    /// Hosts, domains and networks to reach directly.
    pub no_proxy: Option<Vec<String>>,
}

/// A registry mirror.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegistryMirror {
    /// The mirror's host and port, and optionally a path.
    pub endpoint: Option<String>,
    /// The mirror's CA, in PEM. Without one, its certificate is verified against the host's own CAs.
    pub ca_cert: Option<String>,
    /// Do not verify the mirror's certificate. It excludes caCert.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub insecure_skip_verify: Option<bool>,
}

/// CAs to trust.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CertBundle {
    /// A name for the bundle.
    pub name: String,
    /// The certificates, in PEM.
    pub data: String,
}

// Declared so that manifests which carry it beside `format: cloud-config` still apply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BottlerocketConfig {
    etcd_image: Option<String>,
    bootstrap_image: Option<String>,
    admin_image: Option<String>,
    control_image: Option<String>,
    pause_image: Option<String>,
    custom_host_containers: Option<Vec<BottlerocketContainer>>,
    custom_bootstrap_containers: Option<Vec<BottlerocketContainer>>,
    kernel: Option<BottlerocketKernel>,
    boot: Option<BottlerocketBoot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct BottlerocketContainer {
    name: Option<String>,
    image: Option<String>,
    mode: Option<String>,
    essential: Option<bool>,
    superpowered: Option<bool>,
    user_data: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct BottlerocketKernel {
    sysctl_settings: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct BottlerocketBoot {
    boot_kernel_parameters: Option<BTreeMap<String, Vec<String>>>,
}
