//! `spec.addons`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Document, any_object};

/// What runs in the cluster beside the control plane. One that is turned off is left as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Addons {
    /// The cluster's DNS. Once it is there, only its image and its role are kept in step.
    #[serde(rename = "coreDNS")]
    pub core_dns: CoreDns,
    /// The Service proxy. Its image follows the control plane's version.
    pub kube_proxy: KubeProxy,
}

/// The cluster's DNS.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CoreDns {
    /// The default is true.
    pub enabled: Option<bool>,
    /// Where the image called coredns is. The default is that of the other images.
    pub image_repository: Option<String>,
    /// The default is the one that kubeadm has for the control plane's version.
    pub image_tag: Option<String>,
}

/// The Service proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KubeProxy {
    /// The default is true.
    pub enabled: Option<bool>,
    /// Fields of a KubeProxyConfiguration, such as mode.
    #[schemars(schema_with = "any_object")]
    pub configuration: Document,
}
