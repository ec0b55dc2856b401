//! Reads control-plane Nodes and their static pods, and says how such a Node is labelled and tainted. No I/O.

use serde_json::{Value, json};

use super::node_list::Node;
use crate::api::control_plane::kubeadm::Taint;
use crate::api::reading;
use crate::kubeadm::node::{COMPONENTS, LABELS, with_taints};

/// `bootstrap/api-server.sh` puts this on the API server's static pod while that uses the other hosts' members.
const TRIAL_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-trial";
/// How much of a Node's own words reaches our status, in characters.
const MAX_MESSAGE: usize = 200;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .find(|condition| condition["type"] == kind && condition["status"] == status)
}

/// Describes a Node, given the list of the control plane's mirror pods.
pub fn describe(object: &Value, mirror_pods: &Value) -> Node {
    let time = |value: &Value| reading::time(value.as_str()?);
    let mut node = Node {
        name: text(&object["metadata"]["name"]).unwrap_or_default(),
        created: time(&object["metadata"]["creationTimestamp"]).unwrap_or_default(),
        provider_id: text(&object["spec"]["providerID"]),
        addresses: items(&object["status"]["addresses"])
            .filter_map(|entry| text(&entry["address"]))
            .collect(),
        silent: condition(object, "Ready", "Unknown")
            .and_then(|ready| time(&ready["lastTransitionTime"])),
        not_ready: why_not_ready(object),
        unmarked: !is_marked(object),
        ..Node::default()
    };
    let etcd_pod = format!("etcd-{}", node.name);
    node.etcd_image = items(&mirror_pods["items"])
        .find(|pod| pod["metadata"]["name"] == etcd_pod)
        .and_then(|pod| text(&pod["spec"]["containers"][0]["image"]));
    for component in COMPONENTS {
        if !read_pod(&mut node, component, mirror_pods) {
            node.unmirrored.push(component.into());
        }
    }
    node
}

/// Fills in the components that have no mirror pod, from the list of pods that the Node's kubelet gives.
pub fn complete(node: &mut Node, kubelet_pods: &Value) {
    for component in std::mem::take(&mut node.unmirrored) {
        if read_pod(node, &component, kubelet_pods) {
            node.unmirrored.push(component);
        }
    }
}

/// Notes how a component's static pod is doing. Returns whether the list has it.
fn read_pod(node: &mut Node, component: &str, pods: &Value) -> bool {
    let name = format!("{component}-{}", node.name);
    let is_ours = |pod: &&Value| {
        pod["metadata"]["name"] == name && pod["metadata"]["namespace"] == "kube-system"
    };
    let Some(pod) = items(&pods["items"]).find(is_ours) else {
        return false;
    };
    let waiting = pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"].as_str();
    let problem = match condition(pod, "Ready", "True") {
        Some(_) => None,
        None => Some(waiting.unwrap_or("not ready").into()),
    };
    node.pods.insert(component.into(), problem);
    node.on_trial |= pod["metadata"]["annotations"][TRIAL_ANNOTATION].is_string();
    true
}

fn why_not_ready(node: &Value) -> Option<String> {
    let cause = if condition(node, "Ready", "True").is_some() {
        Some(condition(node, "NetworkUnavailable", "True")?)
    } else {
        condition(node, "Ready", "False")
    };
    let message = cause
        .and_then(|cause| cause["message"].as_str())
        .unwrap_or("it gives no reason");
    Some(message.chars().take(MAX_MESSAGE).collect())
}

fn is_marked(node: &Value) -> bool {
    node["metadata"]["labels"][LABELS[0]].is_string()
}

/// Returns the merge patch that labels and taints a Node, if it lacks the control plane's label.
pub fn label_and_taint_patch(node: &Value, taints: &[Taint]) -> Option<Value> {
    if is_marked(node) {
        return None;
    }
    let labels: Value = LABELS.into_iter().map(|label| (label, "")).collect();
    let metadata =
        json!({"resourceVersion": node["metadata"]["resourceVersion"], "labels": labels});
    Some(
        json!({"metadata": metadata, "spec": {"taints": with_taints(&node["spec"]["taints"], taints)}}),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubeadm::node::taints;
    use crate::kubeadm::overlay;

    fn node(conditions: Value) -> Value {
        json!({"metadata": {"name": "a", "resourceVersion": "7"}, "status": {"conditions": conditions}})
    }

    fn pods(components: &[&str]) -> Value {
        let pod = |component| {
            let metadata = json!({"name": format!("{component}-a"), "namespace": "kube-system"});
            json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": "True"}]}})
        };
        json!({"items": components.iter().map(pod).collect::<Vec<_>>()})
    }

    #[test]
    fn the_kubelet_tells_a_missing_mirror_pod_from_a_missing_pod() {
        let mut node = describe(&node(json!([])), &pods(&["kube-apiserver"]));
        assert_eq!(
            COMPONENTS.map(|name| node.is_hidden(name)),
            [false, true, true]
        );

        complete(
            &mut node,
            &pods(&["kube-apiserver", "kube-controller-manager"]),
        );
        assert_eq!(node.unmirrored, ["kube-controller-manager"]);
        assert_eq!(
            COMPONENTS.map(|name| node.pods.get(name)),
            [Some(&None), Some(&None), None]
        );
        assert!(!node.is_hidden("kube-scheduler"));
    }

    #[test]
    fn a_node_without_a_network_is_not_ready_whatever_its_kubelet_says() {
        let why = |conditions| describe(&node(conditions), &pods(&[])).not_ready;
        let ready = |status| json!({"type": "Ready", "status": status, "message": "no plugin"});
        let unrouted =
            json!({"type": "NetworkUnavailable", "status": "True", "message": "no route"});
        assert_eq!(why(json!([ready("True")])), None);
        assert_eq!(why(json!([ready("False")])).as_deref(), Some("no plugin"));
        assert_eq!(
            why(json!([ready("True"), unrouted])).as_deref(),
            Some("no route")
        );
        assert!(why(json!([])).is_some());
    }

    #[test]
    fn only_a_node_without_the_label_is_marked_and_it_keeps_its_other_taints() {
        let usual = taints(&Default::default());
        let theirs = json!({"key": "theirs", "effect": "NoExecute"});
        let ours = json!({"key": LABELS[0], "effect": "NoSchedule"});
        let mut returned = node(json!([]));
        for present in [json!([theirs]), json!([theirs, ours])] {
            returned["spec"] = json!({"taints": present});
            let patch = label_and_taint_patch(&returned, &usual).unwrap();
            assert_eq!(patch["spec"]["taints"], json!([theirs, ours]));
            assert_eq!(patch["metadata"]["resourceVersion"], "7");
        }
        let untainted = overlay(
            node(json!([])),
            label_and_taint_patch(&node(json!([])), &[]).unwrap(),
        );
        assert_eq!(label_and_taint_patch(&untainted, &usual), None);
    }
}
