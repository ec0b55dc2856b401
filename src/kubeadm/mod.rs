//! The documents that kubeadm and kubectl read, on hosts and in the workload cluster. No I/O.

mod network;
pub mod node;
pub mod yaml;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::api::capi::ApiEndpoint;
use crate::api::control_plane::Document;
use crate::api::control_plane::kubeadm::{ClusterConfiguration, InitConfiguration};
use crate::api::network::host_of;
use crate::api::version::KubernetesVersion;
use crate::pki::Pair;
pub use network::{Network, NetworkError};

pub const PKI: &str = "/etc/kubernetes/pki";

/// Whether a path is that of a certificate or a key which kubeadm makes for etcd or for its clients.
pub fn is_kubeadms_etcd_file(path: &str) -> bool {
    let file = path
        .strip_prefix(PKI)
        .and_then(|file| file.rsplit_once('.'));
    matches!(
        file,
        Some((
            "/etcd/ca"
                | "/etcd/server"
                | "/etcd/peer"
                | "/etcd/healthcheck-client"
                | "/apiserver-etcd-client",
            "crt" | "key"
        ))
    )
}
const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";

/// The kubeadm configuration that all hosts of a control plane share.
#[derive(Clone, PartialEq)]
pub struct Config {
    pub network: Network,
    pub version: KubernetesVersion,
    pub cluster: ClusterConfiguration,
    pub kubelet: Document,
    pub etcd_endpoints: Vec<String>,
}

impl Config {
    /// Has hosts use another endpoint than the Cluster's, which stays in the API servers' certificates.
    pub fn use_endpoint(
        &mut self,
        endpoint: &ApiEndpoint,
        api_port: u16,
    ) -> Result<(), NetworkError> {
        let endpoint = Network::endpoint(&ApiEndpoint {
            host: endpoint.host.clone(),
            port: if endpoint.port == 0 {
                api_port
            } else {
                endpoint.port
            },
        })?;
        let clusters = std::mem::replace(&mut self.network.endpoint, endpoint);
        self.cluster
            .api_server
            .cert_sans
            .push(host_of(&clusters).into());
        Ok(())
    }

    pub fn image_repository(&self) -> &str {
        self.cluster
            .image_repository
            .as_deref()
            .unwrap_or("registry.k8s.io")
    }

    /// Returns a host's ClusterConfiguration. Quorate installs the add-ons, so kubeadm's preflight must not insist on
    /// the images that kubeadm would have chosen for them.
    pub fn cluster_configuration(&self) -> Value {
        let no_addons = json!({"dns": {"disabled": true}, "proxy": {"disabled": true}});
        overlay(self.published_cluster_configuration(), no_addons)
    }

    /// Returns the ClusterConfiguration in `kubeadm-config`. To kubeadm every etcd is external, even a stacked one.
    pub fn published_cluster_configuration(&self) -> Value {
        let network = &self.network;
        let mut user = self.cluster.clone();
        let days = user.certificate_validity_period_days.take();
        // No kubelet may talk to an older API server, so each uses the one on its own host. From
        // v1.33 that is the default.
        if self.version.minor < 33 {
            user.feature_gates
                .entry("ControlPlaneKubeletLocalMode".into())
                .or_insert(true);
        }
        let ours = json!({
            "apiVersion": API_VERSION,
            "kind": "ClusterConfiguration",
            "clusterName": network.cluster,
            "kubernetesVersion": self.version.to_string(),
            "controlPlaneEndpoint": network.endpoint,
            "certificateValidityPeriod": days.map(|days| format!("{}h", i64::from(days) * 24)),
            "networking": {
                "dnsDomain": network.domain,
                "serviceSubnet": network.service_subnets(),
                "podSubnet": network.pod_subnets(),
            },
            "etcd": {"external": {
                "endpoints": self.etcd_endpoints,
                "caFile": format!("{PKI}/etcd/ca.crt"),
                "certFile": format!("{PKI}/apiserver-etcd-client.crt"),
                "keyFile": format!("{PKI}/apiserver-etcd-client.key"),
            }},
        });
        overlay(json!(user), ours)
    }

    /// Returns the InitConfiguration. `patches` is the directory of kubeadm's patches.
    pub fn init_configuration(&self, init: &InitConfiguration, patches: &str) -> Value {
        let ours = json!({
            "apiVersion": API_VERSION,
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"bindPort": init.local_api_endpoint.bind_port.unwrap_or(self.network.port.into())},
            "patches": {"directory": patches},
        });
        let mut document = json!(init);
        if let Some(timeouts) = document.get_mut("timeouts") {
            *timeouts = with_durations(timeouts);
        }
        if let Some(Value::Array(tokens)) = document.get_mut("bootstrapTokens") {
            *tokens = tokens.iter().map(with_durations).collect();
        }
        overlay(document, ours)
    }

    /// Returns the KubeletConfiguration. kubeadm adds its other defaults on each host.
    pub fn kubelet_configuration(&self) -> Value {
        overlay(self.kubelet_defaults(), json!(self.kubelet))
    }

    /// Returns the KubeletConfiguration of a spec that sets nothing.
    pub fn kubelet_defaults(&self) -> Value {
        json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": format!("{PKI}/ca.crt")}},
            "cgroupDriver": "systemd",
            "clusterDNS": [self.network.dns],
            "clusterDomain": self.network.domain,
            "rotateCertificates": true,
            "staticPodPath": "/etc/kubernetes/manifests",
        })
    }
}

/// Returns an object with each field `NAMESeconds` as kubeadm's duration `NAME`, and without null fields.
fn with_durations(object: &Value) -> Value {
    let fields = object.as_object().into_iter().flatten();
    let given = fields.filter(|(_, value)| !value.is_null());
    given
        .map(|(key, value)| match key.strip_suffix("Seconds") {
            Some(name) => (name, json!(format!("{value}s"))),
            None => (key.as_str(), value.clone()),
        })
        .collect()
}

/// Returns an administrator's kubeconfig, with the names that KubeadmControlPlane uses.
pub fn kubeconfig(network: &Network, ca: &str, admin: &Pair) -> Value {
    let cluster = &network.cluster;
    let user = format!("{cluster}-admin");
    let context = format!("{cluster}-admin@{cluster}");
    let encode = |text: &str| BASE64_STANDARD.encode(text);
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster, "cluster": server(network, ca)}],
        "users": [{
            "name": user,
            "user": {"client-certificate-data": encode(&admin.certificate), "client-key-data": encode(&admin.key)},
        }],
        "contexts": [{"name": context, "context": {"cluster": cluster, "user": user}}],
        "current-context": context,
    })
}

pub fn read_kubeconfig(text: &str) -> Option<Value> {
    serde_saphyr::from_str(text).ok()
}

/// Returns the `cluster` entry of a kubeconfig.
pub fn server(network: &Network, ca: &str) -> Value {
    json!({"server": network.url(), "certificate-authority-data": BASE64_STANDARD.encode(ca)})
}

/// Removes the null fields of an object and of the objects nested in it.
pub fn without_nulls(object: Value) -> Value {
    overlay(object, json!({}))
}

/// Merges `top` over `base`, object by object, and drops the null fields of both.
pub fn overlay(base: Value, top: Value) -> Value {
    let mut merged = json!({});
    json_patch::merge(&mut merged, &base);
    json_patch::merge(&mut merged, &top);
    merged
}
