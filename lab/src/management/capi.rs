//! Cluster API's core and its two kubeadm providers.

use super::manager::Manager;

pub const MANAGERS: [Manager; 3] = [
    Manager {
        name: "cluster-api",
        namespace: "capi-system",
        account: "capi-manager",
        webhook_port: 16444,
        health_port: 16445,
        flags: &["--feature-gates=ClusterTopology=true"],
        environment: &[],
    },
    Manager {
        name: "kubeadm-bootstrap",
        namespace: "capi-kubeadm-bootstrap-system",
        account: "capi-kubeadm-bootstrap-manager",
        webhook_port: 16446,
        health_port: 16447,
        flags: &[],
        environment: &[],
    },
    Manager {
        name: "kubeadm-control-plane",
        namespace: "capi-kubeadm-control-plane-system",
        account: "capi-kubeadm-control-plane-manager",
        webhook_port: 16448,
        health_port: 16449,
        flags: &[],
        environment: &[],
    },
];

/// A manager's name, type and label as a provider of clusterctl.
pub struct Provider {
    pub name: &'static str,
    pub kind: &'static str,
    pub label: &'static str,
}

/// The providers, in the order of `MANAGERS`.
pub const PROVIDERS: [Provider; 3] = [
    Provider {
        name: "cluster-api",
        kind: "CoreProvider",
        label: "cluster-api",
    },
    Provider {
        name: "kubeadm",
        kind: "BootstrapProvider",
        label: "bootstrap-kubeadm",
    },
    Provider {
        name: "kubeadm",
        kind: "ControlPlaneProvider",
        label: "control-plane-kubeadm",
    },
];
