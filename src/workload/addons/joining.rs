//! What `kubeadm join` reads, and the rights that a joining host and the control plane need.

use serde_json::json;

use super::{AddonObject, EditableDocument, SYSTEM, binding, config_map, role};
use crate::kubeadm::{self, Config, yaml};

const PUBLIC: Option<&str> = Some("kube-public");

pub fn objects(config: &Config, ca: &str) -> Result<Vec<AddonObject>, yaml::Error> {
    let subject = |kind, name| [json!({"kind": kind, "name": name})];
    let joiners = subject("Group", "system:bootstrappers:kubeadm:default-node-token");
    let nodes = subject("Group", "system:nodes");
    let both = [joiners.clone(), nodes.clone()].concat();
    let cluster_info = json!({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": kubeadm::server(&config.network, ca)}]});

    let mut objects = Vec::new();
    let kubelet = EditableDocument {
        key: "kubelet",
        defaults: config.kubelet_defaults(),
        spec: json!(config.kubelet),
    };
    let cluster = yaml::to_text(&config.published_cluster_configuration())?;
    let config_maps = [
        (
            config_map(PUBLIC, "cluster-info")
                .kept(json!({"data": {"kubeconfig": yaml::to_text(&cluster_info)?}})),
            "kubeadm:bootstrap-signer-clusterinfo",
        ),
        (
            config_map(SYSTEM, "kubeadm-config")
                .kept(json!({"data": {"ClusterConfiguration": cluster}})),
            "kubeadm:nodes-kubeadm-config",
        ),
        (
            config_map(SYSTEM, "kubelet-config").with_editable(kubelet)?,
            "kubeadm:kubelet-config",
        ),
    ];
    for (config_map, reader) in config_maps {
        let (namespace, name) = (config_map.namespace, config_map.name);
        let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": ["get"]});
        let readers = if namespace == PUBLIC {
            &subject("User", "system:anonymous")[..]
        } else {
            &both
        };
        objects.extend([
            config_map,
            role(namespace, reader, json!([rule])),
            binding(namespace, reader, reader, readers),
        ]);
    }

    objects.push(role(
        None,
        "kubeadm:get-nodes",
        json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]),
    ));
    let approval = |kind| format!("system:certificates.k8s.io:certificatesigningrequests:{kind}");
    objects.extend([
        binding(None, "kubeadm:get-nodes", "kubeadm:get-nodes", &joiners),
        binding(
            None,
            "kubeadm:kubelet-bootstrap",
            "system:node-bootstrapper",
            &joiners,
        ),
        binding(
            None,
            "kubeadm:node-autoapprove-bootstrap",
            &approval("nodeclient"),
            &joiners,
        ),
        binding(
            None,
            "kubeadm:node-autoapprove-certificate-rotation",
            &approval("selfnodeclient"),
            &nodes,
        ),
        binding(
            None,
            "kubeadm:cluster-admins",
            "cluster-admin",
            &subject("Group", "kubeadm:cluster-admins"),
        ),
        // Later releases of kubeadm take this certificate out of the administrators' group, so it is there ahead of them.
        binding(
            None,
            "kubeadm:apiserver-kubelet-client",
            "system:kubelet-api-admin",
            &subject("User", "kube-apiserver-kubelet-client"),
        ),
    ]);
    Ok(objects)
}
