//! `etcd gateway` on the control-plane Nodes, which forwards TCP to one host. TLS stays from end to end.

use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

use super::{AddonObject, SYSTEM};
use crate::api::network::{CLIENT_PORT, TRANSFER_PORT};
use crate::kubeadm::node::LABELS;

#[derive(Clone, PartialEq)]
pub struct Gateway {
    /// The image of kubeadm's etcd, which every such Node has.
    pub image: String,
    pub target: IpAddr,
}

impl Gateway {
    pub const NAME: &str = "quorate-gateway";
    /// The annotation on a pod that names its target.
    pub const TARGET_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-target";
    /// Each port of the target, and the port on the Node's loopback that leads there.
    pub const PORTS: [(u16, u16); 2] = [(CLIENT_PORT, 2374), (TRANSFER_PORT, 2375)];

    fn container(&self, (remote, local): (u16, u16)) -> Value {
        json!({
            "name": format!("port-{remote}"),
            "image": self.image,
            "command": [
                "etcd", "gateway", "start", "--retry-delay=1s",
                format!("--listen-addr=127.0.0.1:{local}"),
                format!("--endpoints={}", SocketAddr::new(self.target, remote)),
            ],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        })
    }
}

pub fn objects(gateway: Option<&Gateway>) -> Vec<AddonObject> {
    let daemon_set = AddonObject::new("apps/v1", "DaemonSet", SYSTEM, Gateway::NAME);
    let Some(gateway) = gateway else {
        return vec![daemon_set.unwanted()];
    };
    let labels = json!({"component": Gateway::NAME, "tier": "control-plane"});
    let pod = json!({
        "metadata": {"labels": labels, "annotations": {Gateway::TARGET_ANNOTATION: gateway.target}},
        "spec": {
            "hostNetwork": true,
            "automountServiceAccountToken": false,
            "terminationGracePeriodSeconds": 1,
            "nodeSelector": {LABELS[0]: ""},
            "tolerations": [{"operator": "Exists"}],
            "containers": Gateway::PORTS.map(|ports| gateway.container(ports)),
        },
    });
    let spec = json!({
        "selector": {"matchLabels": labels},
        "updateStrategy": {"rollingUpdate": {"maxUnavailable": "100%"}},
        "template": pod,
    });
    vec![daemon_set.kept(json!({"spec": spec}))]
}
