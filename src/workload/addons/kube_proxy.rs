//! kube-proxy.

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;

use super::{AddonObject, EditableDocument, SYSTEM, account, config_map};
use crate::api::control_plane::Document;
use crate::kubeadm::{Config, yaml};

const NAME: &str = "kube-proxy";
const FOLDER: &str = "/var/lib/kube-proxy";
const TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// An annotation on the pods, so that a new configuration replaces them.
const CHECKSUM: &str = "controlplane.cluster.x-k8s.io/quorate-configuration";

pub fn objects(config: &Config, user: &Document) -> Result<Vec<AddonObject>, yaml::Error> {
    let defaults = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": format!("{FOLDER}/kubeconfig.conf")},
        "clusterCIDR": config.network.pod_subnets(),
        "mode": config.version.kubeadm().kube_proxy_mode,
    });
    // The Service of the API server works only once kube-proxy does.
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": NAME, "cluster": {"server": config.network.url(), "certificate-authority": format!("{TOKEN}/ca.crt")}}],
        "users": [{"name": NAME, "user": {"tokenFile": format!("{TOKEN}/token")}}],
        "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
        "current-context": NAME,
    });
    let document = EditableDocument {
        key: "config.conf",
        defaults,
        spec: json!(user),
    };
    let configuration = document.unedited();
    let checksum = hex::encode(digest(
        &SHA256,
        format!("{configuration}{kubeconfig}").as_bytes(),
    ));
    let data = json!({"kubeconfig.conf": yaml::to_text(&kubeconfig)?});

    let labels = json!({"k8s-app": NAME});
    let image = format!(
        "{}/{NAME}:{}",
        config.image_repository(),
        config.version.to_string().replace('+', "_")
    );
    let container = json!({
        "name": NAME,
        "image": image,
        "command": ["/usr/local/bin/kube-proxy", format!("--config={FOLDER}/config.conf"), "--hostname-override=$(NODE_NAME)"],
        "env": [{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "securityContext": {"privileged": true},
        "volumeMounts": [
            {"name": NAME, "mountPath": FOLDER},
            {"name": "xtables-lock", "mountPath": "/run/xtables.lock"},
            {"name": "lib-modules", "mountPath": "/lib/modules", "readOnly": true},
        ],
    });
    let pod = json!({
        "containers": [container],
        "volumes": [
            {"name": NAME, "configMap": {"name": NAME}},
            {"name": "xtables-lock", "hostPath": {"path": "/run/xtables.lock", "type": "FileOrCreate"}},
            {"name": "lib-modules", "hostPath": {"path": "/lib/modules"}},
        ],
        "hostNetwork": true,
        "serviceAccountName": NAME,
        "priorityClassName": "system-node-critical",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"operator": "Exists"}],
    });
    let metadata = json!({"labels": labels, "annotations": {CHECKSUM: checksum}});
    let template = |pod| json!({"metadata": metadata, "spec": pod});
    let initial = json!({"metadata": {"labels": labels}, "spec": {"selector": {"matchLabels": labels}, "template": template(pod)}});

    let mut objects = Vec::from(account(NAME, "kubeadm:node-proxier", "system:node-proxier"));
    objects.extend([
        config_map(SYSTEM, NAME).kept(json!({"metadata": {"labels": {"app": NAME}}, "data": data})).with_editable(document)?,
        AddonObject::new("apps/v1", "DaemonSet", SYSTEM, NAME)
            .kept(json!({"spec": {"template": template(json!({"containers": [{"name": NAME, "image": image}]}))}}))
            .initially(initial),
    ]);
    Ok(objects)
}
