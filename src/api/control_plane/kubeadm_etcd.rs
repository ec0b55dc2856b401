//! `spec.kubeadmConfigSpec.clusterConfiguration.etcd`, which is where KubeadmControlPlane has etcd's settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kubeadm::{EnvVar, NamedValue};
use crate::api::network::{CertSans, is_host_name};
use crate::api::non_blank;
use crate::api::settings::{Settings, SpecError, plain_path, require};

/// etcd's settings, as a KubeadmControlPlane has them. What spec.etcd says too must agree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KubeadmEtcd {
    /// Settings for stacked etcd.
    pub local: LocalEtcd,
    /// An etcd on other hosts: the Cluster's EtcdadmCluster if it has one, and otherwise as in
    /// spec.etcd.external.
    pub external: Option<ExternalEtcd>,
}

/// Settings for stacked etcd.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalEtcd {
    /// The same as spec.etcd.stacked.imageRepository.
    pub image_repository: Option<String>,
    /// The tag of etcd's image, such as 3.5.24-0. It sets the etcd version.
    pub image_tag: Option<String>,
    /// The directory of etcd's data. The default is /var/lib/etcd.
    pub data_dir: Option<String>,
    /// The same as spec.etcd.stacked.extraArgs. It may also have quota-backend-bytes and
    /// cipher-suites.
    pub extra_args: Vec<NamedValue>,
    /// Additional environment variables for etcd, without valueFrom.
    pub extra_envs: Vec<EnvVar>,
    /// Additional DNS names and IP addresses for a member's server certificate.
    #[serde(rename = "serverCertSANs")]
    pub server_cert_sans: Vec<String>,
    /// Additional DNS names and IP addresses for a member's peer certificate.
    #[serde(rename = "peerCertSANs")]
    pub peer_cert_sans: Vec<String>,
}

/// An etcd on other hosts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ExternalEtcd {
    /// The client URLs of the members. They are ignored for an EtcdadmCluster.
    #[schemars(length(max = 50))]
    pub endpoints: Vec<String>,
    /// A path at which hosts get a copy of etcd's CA certificate.
    pub ca_file: Option<String>,
    /// A path at which hosts get a copy of the API server's client certificate.
    pub cert_file: Option<String>,
    /// A path at which hosts get a copy of that certificate's key.
    pub key_file: Option<String>,
}

impl LocalEtcd {
    /// Validates the fields that spec.etcd.stacked lacks, and adds them to a member's settings.
    pub fn complete(&self, settings: &mut Settings) -> Result<(), SpecError> {
        if let Some(path) = non_blank(&self.data_dir) {
            settings.data_dir = plain_path("dataDir", path)?;
        }
        if let Some(tag) = non_blank(&self.image_tag) {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-@:".contains(c);
            require(
                tag.chars().all(is_plain),
                "imageTag",
                "must be an image's tag",
            )?;
            settings.hints.image_tag = Some(tag.into());
        }
        settings.cert_sans = CertSans {
            server: subject_names("serverCertSANs", &self.server_cert_sans)?,
            peer: subject_names("peerCertSANs", &self.peer_cert_sans)?,
        };
        for (index, variable) in self.extra_envs.iter().enumerate() {
            let name = variable.name.trim();
            let is_name =
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            require(
                is_name
                    && variable.value_from.is_none()
                    && !variable.value.contains(char::is_control),
                format!("extraEnvs[{index}]"),
                "must be a variable's name and a value of one line, without valueFrom",
            )?;
            settings
                .environment
                .insert(name.into(), variable.value.clone());
        }
        Ok(())
    }
}

fn subject_names(field: &str, given: &[String]) -> Result<Vec<String>, SpecError> {
    let mut names = Vec::new();
    for (index, name) in given.iter().map(|name| name.trim()).enumerate() {
        let is_valid =
            is_host_name(name.trim_start_matches("*.")) || name.parse::<std::net::IpAddr>().is_ok();
        require(
            is_valid,
            format!("{field}[{index}]"),
            "must be a DNS name or an IP address",
        )?;
        names.push(name.into());
    }
    Ok(names)
}
