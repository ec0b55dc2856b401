//! The parts of a bootstrap configuration that are about the host and not about etcd.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A file to write on the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct File {
    /// The absolute path of the file.
    pub path: String,
    /// The owner of the file, such as root:root. The owner may be a user from the users field.
    pub owner: Option<String>,
    /// The mode of the file in octal, such as "0640". The default is "0644".
    pub permissions: Option<String>,
    /// The encoding of the content. Jinja is never expanded in encoded content.
    pub encoding: Option<Encoding>,
    /// Whether to append to the file if it exists. The default is false.
    pub append: Option<bool>,
    /// The content of the file. Jinja is expanded.
    pub content: Option<String>,
    /// A Secret key that holds the content of the file, instead of content. The value is written
    /// byte for byte.
    pub content_from: Option<SecretSource>,
    /// Template makes the content of a control plane's file a Go template, which may have
    /// {{ .controlPlane.version }} and quoted text. The default is Raw.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_format: Option<ContentFormat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ContentFormat {
    Raw,
    Template,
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
    /// The Secret, in the same namespace, and the key that holds the value.
    pub secret: SecretKey,
}

/// One key of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The Secret's name.
    pub name: String,
    /// The key in the Secret's data.
    pub key: String,
}

/// A user to create on the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct User {
    /// The login name of the user.
    pub name: String,
    /// The full name of the user, or a comment.
    pub gecos: Option<String>,
    /// The supplementary groups of the user, as a comma-separated list.
    pub groups: Option<String>,
    /// The home directory of the user.
    pub home_dir: Option<String>,
    /// The login shell of the user.
    pub shell: Option<String>,
    /// The hash of the user's password.
    pub passwd: Option<String>,
    /// A Secret key that holds the hash of the user's password, instead of passwd.
    pub passwd_from: Option<SecretSource>,
    /// The primary group of the user.
    pub primary_group: Option<String>,
    /// A sudoers rule for the user, such as ALL=(ALL) NOPASSWD:ALL.
    pub sudo: Option<String>,
    /// Whether the account is created as expired, so that nobody can log in to it. The default is
    /// false.
    pub inactive: Option<bool>,
    /// Whether password logins are disabled. The default is true.
    pub lock_password: Option<bool>,
    /// The SSH public keys that may log in as the user.
    pub ssh_authorized_keys: Option<Vec<String>>,
}

/// NTP settings for a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ntp {
    /// Whether to set up an NTP client. The default is true.
    pub enabled: Option<bool>,
    /// The NTP servers to use.
    pub servers: Option<Vec<String>>,
}

/// Partition tables and file systems to create.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DiskSetup {
    /// The partition tables to create.
    pub partitions: Vec<Partition>,
    /// The file systems to create.
    pub filesystems: Vec<Filesystem>,
}

/// A disk's partition table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    /// The device path of the disk.
    pub device: String,
    /// Whether to create one partition that spans the disk. If false, no partition is created.
    #[serde(default)]
    pub layout: bool,
    /// The partitions to create, instead of layout.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disk_layout: Vec<PartitionSize>,
    /// Whether to overwrite an existing partition table or file system.
    pub overwrite: Option<bool>,
    /// The type of the partition table: mbr or gpt. The default is mbr.
    #[schemars(extend("enum" = ["mbr", "gpt"]))]
    pub table_type: Option<String>,
}

/// One partition of a disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PartitionSize {
    /// The partition's share of the disk.
    #[schemars(range(min = 1, max = 100))]
    pub percentage: i32,
    /// The type of the partition: Linux, LinuxSwap, LinuxRAID, LVM, Fat32, NTFS, LinuxExtended or a
    /// GUID. The default is Linux.
    pub partition_type: Option<String>,
}

/// A file system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Filesystem {
    /// The device path of the disk.
    pub device: String,
    /// The type of the file system, such as ext4.
    pub filesystem: String,
    /// The label of the file system.
    pub label: Option<String>,
    /// The partition to format: a partition number, auto, any or none.
    pub partition: Option<String>,
    /// Whether to overwrite an existing file system.
    pub overwrite: Option<bool>,
    /// The type of file system that may be overwritten. A file system of any other type is kept.
    #[serde(rename = "replaceFS")]
    pub replace_fs: Option<String>,
    /// Additional arguments for mkfs.
    pub extra_opts: Option<Vec<String>>,
}

/// An HTTP proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    /// The URL of the proxy for HTTP requests.
    pub http_proxy: Option<String>,
    /// The URL of the proxy for HTTPS requests.
    pub https_proxy: Option<String>,
    /// Hosts, domains and networks that are reached without the proxy.
    pub no_proxy: Option<Vec<String>>,
}

/// A registry mirror.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegistryMirror {
    /// The host and port of the mirror, optionally followed by a path.
    pub endpoint: Option<String>,
    /// The CA certificate of the mirror, in PEM. By default the mirror's certificate is verified
    /// against the host's trust store.
    pub ca_cert: Option<String>,
    /// Whether to skip verification of the mirror's certificate. The default is false. It cannot be
    /// combined with caCert.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub insecure_skip_verify: Option<bool>,
}

/// A bundle of CA certificates to trust.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CertBundle {
    /// The name of the bundle.
    pub name: String,
    /// The CA certificates, in PEM.
    pub data: String,
}

// This type exists so that manifests which set it beside `format: cloud-config` still apply.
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
