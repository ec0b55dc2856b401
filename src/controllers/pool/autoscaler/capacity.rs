//! Whether a cluster's pods can do without a Node, and whether they need another. No I/O.

use super::load::quantity;
use super::pod::{Pod, Role};
use super::scheduler::{Layout, admits};
use super::workloads::{Node, Workloads};
use crate::api::pool::HostFacts;

const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// No real Node can have this name, so no selector names it.
const NEW_NODE: &str = "(new)";
/// A host's memory is known only to a tenth of a GiB, and may have been rounded up.
const MEMORY_ROUNDING: f64 = 0.05 * (1 << 30) as f64;
/// The most pending pods that one pass considers. The others follow once these have Nodes.
const MAX_PENDING: usize = 200;

/// Returns why the Node must stay, if it must.
pub fn reason_to_keep(workloads: &Workloads, layout: &Layout, node: &Node) -> Option<String> {
    if node.scale_down_disabled {
        return Some("it has the annotation scale-down-disabled".into());
    }
    if let Some(volume) = local_data(workloads, node) {
        return Some(format!("PersistentVolume {volume} has its data there"));
    }
    let mut evicted: Vec<_> = workloads
        .pods_on(node)
        .filter(|pod| pod.role == Role::Movable)
        .collect();
    for pod in &evicted {
        if let Some(objection) = objection_to_evicting(workloads, pod) {
            return Some(format!("{pod} {objection}"));
        }
    }
    // Large pods are the hardest to place. Those with an affinity go last, after the pods that they
    // follow.
    let size = |pod: &Pod| {
        ["cpu", "memory"]
            .map(|resource| pod.requests.get(resource) / node.allocatable.get(resource))
            .iter()
            .sum::<f64>()
    };
    evicted.sort_by(|a, b| size(b).total_cmp(&size(a)));
    evicted.sort_by_key(|pod| !pod.affinity.is_empty());
    // A pod that is about to be scheduled needs its room too.
    let arriving = pending(workloads)
        .take(MAX_PENDING)
        .filter(|pod| layout.has_room_for(pod));

    let mut remaining = layout.without(node);
    for pod in evicted.into_iter().chain(arriving) {
        if let Err(causes) = remaining.place(pod) {
            return Some(format!(
                "{pod} fits no other Node ({})",
                Vec::from_iter(causes).join(", ")
            ));
        }
    }
    None
}

/// Returns the name of a PersistentVolume whose data would be out of reach without the Node, whether or not
/// a pod uses it now.
fn local_data<'a>(workloads: &'a Workloads, node: &Node) -> Option<&'a str> {
    for volume in workloads
        .volumes
        .iter()
        .filter(|volume| volume.claim.is_some())
    {
        let affinity = volume.node_affinity.as_ref();
        if affinity.is_some() && admits(affinity, node) {
            // This also finds the volumes of CSI drivers for local disks.
            let is_only_here = workloads
                .nodes
                .iter()
                .all(|other| other.name == node.name || !admits(affinity, other));
            if volume.is_local || is_only_here {
                return Some(&volume.name);
            }
        }
    }
    // A hostPath volume needs no affinity. Its data is then wherever its pod has run.
    let users = workloads
        .pods_on(node)
        .filter(|pod| pod.role != Role::PerNode && pod.safe_to_evict != Some(true));
    let mut used = users.flat_map(|pod| workloads.volumes_of(pod));
    used.find(|volume| volume.is_local)
        .map(|volume| volume.name.as_str())
}

fn objection_to_evicting(workloads: &Workloads, pod: &Pod) -> Option<String> {
    match pod.safe_to_evict {
        Some(true) => {}
        Some(false) => return Some("is annotated as not safe to evict".into()),
        None if !pod.has_controller => return Some("has no controller to make it again".into()),
        None => {
            if let Some(volume) = &pod.local_volume {
                return Some(format!("has the local volume {volume}"));
            }
        }
    }
    if let Some(budget) = workloads
        .budgets
        .iter()
        .find(|budget| budget.forbids_evicting(pod))
    {
        return Some(format!("is held by PodDisruptionBudget {}", budget.name));
    }
    let has_unknown_volume = workloads.volumes_of(pod).len() < pod.claims.len();
    let uncertainty = match pod.unpredictable {
        Some(uncertainty) => uncertainty,
        None if has_unknown_volume => "has a claim whose volume is not known",
        None => return None,
    };
    Some(format!("{uncertainty}, so it may fit nowhere else"))
}

fn pending(workloads: &Workloads) -> impl Iterator<Item = &Pod> {
    workloads
        .pods
        .iter()
        .filter(|pod| pod.node.is_none() && pod.role == Role::Movable)
}

/// Returns the pods that the scheduler has turned down, and that fit no present Node by our own count
/// either. A pod that does fit one is pending for a cause that another Node would not remove.
pub fn pods_without_room<'a>(workloads: &'a Workloads, layout: &Layout<'a>) -> Vec<&'a Pod> {
    let refused =
        pending(workloads).filter(|pod| pod.is_unschedulable && pod.unpredictable.is_none());
    refused
        .take(MAX_PENDING)
        .filter(|pod| !layout.has_room_for(pod))
        .collect()
}

/// Returns the pods that would fit a new Node like `sibling`, which is on `host` if that is known.
pub fn fitting_a_new_node<'a>(
    layout: &Layout,
    pods: &[&'a Pod],
    sibling: &Node,
    host: Option<&HostFacts>,
) -> Vec<&'a Pod> {
    let mut new = Node {
        name: NEW_NODE.into(),
        is_ready: true,
        is_cordoned: false,
        ..sibling.clone()
    };
    new.labels.insert(HOSTNAME_LABEL.into(), NEW_NODE.into());
    // These tell of the sibling's present state, such as a cordon or a full disk.
    new.taints
        .retain(|taint| !taint.key.starts_with("node.kubernetes.io/"));
    if let Some(host) = host {
        let memory = quantity(&host.memory).unwrap_or_default() - MEMORY_ROUNDING;
        for (resource, capacity) in [("cpu", host.cpus as f64), ("memory", memory)] {
            let reserved =
                (sibling.capacity.get(resource) - sibling.allocatable.get(resource)).max(0.0);
            new.allocatable.set(resource, capacity - reserved);
        }
    }
    let grown = layout.with(&new, sibling);
    pods.iter()
        .copied()
        .filter(|pod| grown.has_room_for(pod))
        .collect()
}
