//! QuorateHostedControlPlane. An absent field and an empty one mean the same, unless the field is
//! an `Option`.

pub mod component;
pub mod etcd;
pub mod karmada;
pub mod network;
pub mod status;

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backup::Backup;
use super::control_plane::addons::Addons;
use super::control_plane::{Document, any_object};
use component::{Component, Placement};
use status::QuorateHostedControlPlaneStatus;

/// The desired state of the QuorateHostedControlPlane.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "controlplane.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "QuorateHostedControlPlane",
    namespaced
)]
#[kube(
    status = "QuorateHostedControlPlaneStatus",
    shortname = "qhcp",
    category = "cluster-api"
)]
#[kube(
    doc = "A Kubernetes control plane that runs as pods in the management cluster.",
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
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(
        name = "Host",
        type_ = "string",
        json_path = ".spec.controlPlaneEndpoint.host"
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
pub struct QuorateHostedControlPlaneSpec {
    /// The number of API servers, from 1 to 9. It is also the default number of pods for the other
    /// components.
    #[schemars(range(min = 1, max = 9))]
    pub replicas: Option<i32>,
    /// The Kubernetes version, v1.31 or later. A change may raise the minor version by at most one.
    #[schemars(length(max = 256), extend("x-kubernetes-validations" = [{
        "rule": r"self.matches('^\\s*v?1[.](3[1-9]|[4-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?\\s*$')",
        "message": "spec.version must be a Kubernetes version from v1.31 on, such as v1.34.3"
    }]))]
    pub version: String,
    /// The endpoint at which clients reach the Kubernetes API. Set it to use your own DNS name. By
    /// default Quorate fills it in from the Service.
    pub control_plane_endpoint: Option<Endpoint>,
    /// Settings for the Service that exposes the API servers.
    pub expose: Expose,
    /// The registry that control-plane images are pulled from. The default is registry.k8s.io.
    pub image_repository: Option<String>,
    /// The names of the image pull Secrets for the control plane's pods in the management cluster.
    #[schemars(length(max = 16))]
    pub image_pull_secrets: Vec<String>,
    /// Scheduling constraints for all pods of the control plane. A component's own placement
    /// overrides them.
    pub placement: Placement,
    /// Settings for kube-apiserver.
    pub api_server: Component,
    /// Settings for kube-controller-manager.
    pub controller_manager: Component,
    /// Settings for kube-scheduler.
    pub scheduler: Component,
    /// The etcd topology: pods, an EtcdadmCluster or an external etcd. At most one field may be
    /// set, and the default is pods. The topology cannot be changed after creation.
    pub etcd: etcd::Etcd,
    /// Settings for Konnectivity, which tunnels to workers that the control plane's pods cannot
    /// reach. It runs only if this field is set. An empty object enables it with the defaults.
    pub konnectivity: Option<Konnectivity>,
    /// Settings for the NetworkPolicies that limit what the pods may connect to, and what may
    /// connect to etcd.
    pub network_policy: network::NetworkPolicySettings,
    /// Settings for CoreDNS and kube-proxy.
    pub addons: Addons,
    /// Fields of a KubeletConfiguration. They apply to workers that join after the change.
    #[schemars(schema_with = "any_object")]
    pub kubelet_configuration: Document,
    /// Settings for the lifetime of certificates, and for rotating the Kubernetes CAs.
    pub certificates: Lifetimes,
    /// Backup settings, for etcd that runs as pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<Backup>,
    /// Settings that make this a Karmada control plane. The field cannot be added or removed after
    /// creation.
    pub karmada: Option<karmada::Karmada>,
}

/// The endpoint at which clients reach the Kubernetes API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Endpoint {
    /// A DNS name or IP address that leads to the Service. Any proxy on the way must pass TLS
    /// through.
    #[schemars(length(max = 253))]
    pub host: String,
    /// The port of the endpoint. The default is the Service's port, or its node port.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
}

/// The Service of the API servers.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Expose {
    /// The type of the Service. The default is ClusterIP. The field is immutable, because the
    /// endpoint is derived from it.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["ClusterIP", "NodePort", "LoadBalancer"]))]
    pub type_: Option<String>,
    /// The port of the Service. The default is 6443. The field is immutable.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
    /// The node port of the Service. By default Kubernetes picks a free port. The field is
    /// immutable.
    #[schemars(range(min = 1, max = 65535))]
    pub node_port: Option<i32>,
    /// Annotations for the Service, such as those that configure a load balancer.
    #[schemars(extend("maxProperties" = 64))]
    pub annotations: BTreeMap<String, String>,
    /// The loadBalancerClass of the Service, which selects a load balancer implementation.
    pub load_balancer_class: Option<String>,
    /// The networks, in CIDR notation, that may connect through the load balancer. The default is
    /// all networks.
    #[schemars(length(max = 64))]
    pub load_balancer_source_ranges: Vec<String>,
    /// Additional DNS names and IP addresses for the API servers' certificate.
    #[serde(rename = "certSANs")]
    #[schemars(length(max = 64))]
    pub cert_sans: Vec<String>,
}

/// Settings for Konnectivity, which runs a server beside each API server and an agent on each
/// worker.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Konnectivity {
    /// The image of the Konnectivity server. The default is kas-network-proxy/proxy-server:v0.36.0
    /// in the image repository.
    pub server_image: Option<String>,
    /// The image of the Konnectivity agent. The default is kas-network-proxy/proxy-agent:v0.36.0 in
    /// the image repository.
    pub agent_image: Option<String>,
    /// The Service port for the agents, which connect to it at the endpoint's host. The default is
    /// 8132.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
    /// The node port for the agents. By default Kubernetes picks a free port.
    #[schemars(range(min = 1, max = 65535))]
    pub node_port: Option<i32>,
}

/// Settings for the lifetime of certificates, and for rotating the Kubernetes CAs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifetimes {
    /// The lifetime in seconds of all certificates except the CAs. Each certificate is renewed when
    /// a third of its lifetime is left. The default is one year.
    #[schemars(range(min = 60))]
    pub validity_seconds: Option<i32>,
    #[serde(flatten)]
    pub authorities: super::policy::KubernetesAuthorities,
}
