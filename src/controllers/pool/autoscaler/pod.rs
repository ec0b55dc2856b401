//! What the autoscaler needs to know of a pod. A cluster has thousands, so the rest is dropped as
//! they are read.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    self as core, Container, ContainerPort, NodeSelector, PodAffinityTerm, PodSpec, PodStatus,
    Toleration, TopologySpreadConstraint,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::core::{Expression, Selector, SelectorExt};

use super::resources::Resources;
use crate::api::capi;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const MIRROR: &str = "kubernetes.io/config.mirror";
/// A pod with a lower priority than this only fills spare room, and is worth no Node. The cluster
/// autoscaler has the same rule.
const LOWEST_PRIORITY_FOR_GROWTH: i32 = -10;

pub type Labels = BTreeMap<String, String>;

/// What a drain does to a pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// The pod is evicted, and needs room on another Node.
    Movable,
    /// The pod is static or a DaemonSet's, and goes with its Node.
    PerNode,
    /// The pod is being deleted already, and still takes up room.
    Terminating,
    /// The pod has ended, and takes up no room.
    Finished,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub labels: Labels,
    pub node: Option<String>,
    pub role: Role,
    pub has_controller: bool,
    /// The value of the cluster autoscaler's annotation.
    pub safe_to_evict: Option<bool>,
    /// The name of a hostPath or emptyDir volume whose data the pod's annotations do not give up.
    pub local_volume: Option<String>,
    /// The names of the pod's PersistentVolumeClaims.
    pub claims: Vec<String>,
    /// Whether the scheduler has found no Node for the pod, and the pod is worth a new one.
    pub is_unschedulable: bool,
    /// Why Quorate cannot tell where the scheduler would put the pod.
    pub unpredictable: Option<&'static str>,
    pub requests: Resources,
    pub host_ports: Vec<ContainerPort>,
    pub node_selector: Labels,
    pub node_affinity: Option<NodeSelector>,
    pub tolerations: Vec<Toleration>,
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    /// The topology spread constraints that forbid scheduling, each with the pods that it counts.
    pub spread: Vec<(TopologySpreadConstraint, PodTerm)>,
}

/// A set of pods, and the label that divides the Nodes into domains for them.
#[derive(Clone, Debug)]
pub struct PodTerm {
    /// The pods' labels. `None` selects no pod.
    selector: Option<Selector>,
    /// The pods' namespaces. `None` stands for all namespaces.
    namespaces: Option<Vec<String>>,
    pub topology_key: String,
}

impl PodTerm {
    /// Namespaces' labels are not read. `if_unsure` is whether a selector for them is taken to
    /// match all, or none.
    fn of_affinity(term: PodAffinityTerm, own_namespace: &str, if_unsure: bool) -> Self {
        let listed = term.namespaces.unwrap_or_default();
        let namespaces = match term.namespace_selector {
            None if listed.is_empty() => Some(vec![own_namespace.to_owned()]),
            Some(selector) if if_unsure || selector == LabelSelector::default() => None,
            _ => Some(listed),
        };
        Self {
            selector: selector(term.label_selector),
            namespaces,
            topology_key: term.topology_key,
        }
    }

    fn of_spread(constraint: &TopologySpreadConstraint, namespace: &str, labels: &Labels) -> Self {
        let mut selector = selector(constraint.label_selector.clone());
        for key in constraint.match_label_keys.iter().flatten() {
            if let (Some(selector), Some(value)) = (&mut selector, labels.get(key)) {
                selector.extend([Expression::Equal(key.clone(), value.clone())]);
            }
        }
        Self {
            selector,
            namespaces: Some(vec![namespace.to_owned()]),
            topology_key: constraint.topology_key.clone(),
        }
    }

    pub fn matches(&self, pod: &Pod) -> bool {
        self.namespaces
            .as_ref()
            .is_none_or(|namespaces| namespaces.contains(&pod.namespace))
            && self
                .selector
                .as_ref()
                .is_some_and(|selector| selector.matches(&pod.labels))
    }
}

/// Converts a label selector. The API server has validated it, so only an absent one gives `None`.
pub fn selector(given: Option<LabelSelector>) -> Option<Selector> {
    given?.try_into().ok()
}

impl std::fmt::Display for Pod {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "pod {}/{}", self.namespace, self.name)
    }
}

impl From<core::Pod> for Pod {
    fn from(mut pod: core::Pod) -> Self {
        let spec = pod.spec.take().unwrap_or_default();
        let status = pod.status.take().unwrap_or_default();
        let namespace = pod.namespace().unwrap_or_default();
        let name = pod.name_any();

        let affinity = spec.affinity.clone().unwrap_or_default();
        let attracting = affinity
            .pod_affinity
            .and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution);
        let repelling = affinity
            .pod_anti_affinity
            .and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution);
        let terms = |terms: Option<Vec<PodAffinityTerm>>, if_unsure| {
            terms
                .into_iter()
                .flatten()
                .map(|term| PodTerm::of_affinity(term, &namespace, if_unsure))
                .collect()
        };
        let mut spread = Vec::new();
        for constraint in spec.topology_spread_constraints.iter().flatten() {
            if constraint.when_unsatisfiable != "ScheduleAnyway" {
                spread.push((
                    constraint.clone(),
                    PodTerm::of_spread(constraint, &namespace, pod.labels()),
                ));
            }
        }
        let ports = all_containers(&spec).flat_map(|container| container.ports.iter().flatten());

        Self {
            role: role(&pod, &status),
            has_controller: pod
                .owner_references()
                .iter()
                .any(|owner| owner.controller == Some(true)),
            safe_to_evict: pod
                .annotations()
                .get(SAFE_TO_EVICT)
                .map(|value| is_true(value)),
            local_volume: local_volume(&spec, pod.annotations()),
            claims: claims(&name, &spec),
            is_unschedulable: is_unschedulable(&spec, &status),
            unpredictable: unpredictable(&spec),
            requests: requests(&spec, &status),
            host_ports: ports
                .filter(|port| port.host_port.is_some_and(|number| number > 0))
                .cloned()
                .collect(),
            node_affinity: affinity
                .node_affinity
                .and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution),
            affinity: terms(attracting, false),
            anti_affinity: terms(repelling, true),
            spread,
            node: spec.node_name,
            node_selector: spec.node_selector.unwrap_or_default(),
            tolerations: spec.tolerations.unwrap_or_default(),
            labels: pod.metadata.labels.unwrap_or_default(),
            namespace,
            name,
        }
    }
}

pub fn is_true(annotation: &str) -> bool {
    annotation.trim().eq_ignore_ascii_case("true")
}

fn all_containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers
        .iter()
        .chain(spec.init_containers.iter().flatten())
}

fn role(pod: &core::Pod, status: &PodStatus) -> Role {
    let of_daemon_set = pod
        .owner_references()
        .iter()
        .any(|owner| owner.kind == "DaemonSet");
    if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
        Role::Finished
    } else if capi::is_deleting(pod) {
        Role::Terminating
    } else if of_daemon_set || pod.annotations().contains_key(MIRROR) {
        Role::PerNode
    } else {
        Role::Movable
    }
}

/// An emptyDir in memory does not count, since it is not meant to outlast a reboot either.
fn local_volume(spec: &PodSpec, annotations: &Labels) -> Option<String> {
    let given_up: Vec<_> = annotations
        .get(SAFE_VOLUMES)
        .iter()
        .flat_map(|names| names.split(','))
        .map(str::trim)
        .collect();
    for volume in spec.volumes.iter().flatten() {
        let on_disk = volume
            .empty_dir
            .as_ref()
            .is_some_and(|empty_dir| empty_dir.medium.as_deref().is_none_or(str::is_empty));
        if (on_disk || volume.host_path.is_some()) && !given_up.contains(&volume.name.as_str()) {
            return Some(volume.name.clone());
        }
    }
    None
}

fn claims(pod_name: &str, spec: &PodSpec) -> Vec<String> {
    let mut claims = Vec::new();
    for volume in spec.volumes.iter().flatten() {
        if let Some(source) = &volume.persistent_volume_claim {
            claims.push(source.claim_name.clone());
        } else if volume.ephemeral.is_some() {
            claims.push(format!("{pod_name}-{}", volume.name));
        }
    }
    claims
}

/// A pod with a nominated Node is about to get the room of those that it preempts.
fn is_unschedulable(spec: &PodSpec, status: &PodStatus) -> bool {
    let mut conditions = status.conditions.iter().flatten();
    conditions.any(|condition| {
        condition.type_ == "PodScheduled" && condition.reason.as_deref() == Some("Unschedulable")
    }) && spec.node_name.is_none()
        && status.nominated_node_name.is_none()
        && spec.priority.unwrap_or_default() >= LOWEST_PRIORITY_FOR_GROWTH
}

fn unpredictable(spec: &PodSpec) -> Option<&'static str> {
    if spec
        .scheduler_name
        .as_deref()
        .is_some_and(|name| name != "default-scheduler")
    {
        Some("has a scheduler of its own")
    } else if spec
        .resource_claims
        .as_ref()
        .is_some_and(|claims| !claims.is_empty())
    {
        Some("has ResourceClaims")
    } else {
        None
    }
}

/// The most that the pod needs at any time of its life, as the scheduler counts it.
fn requests(spec: &PodSpec, status: &PodStatus) -> Resources {
    let of_container = |container: &Container| {
        let mut requests = Resources::of(
            container
                .resources
                .as_ref()
                .and_then(|resources| resources.requests.as_ref()),
        );
        // While a container is being made smaller in place, it still holds what it had.
        let state = status
            .container_statuses
            .iter()
            .flatten()
            .find(|state| state.name == container.name);
        requests.raise_to(&Resources::of(
            state.and_then(|state| state.allocated_resources.as_ref()),
        ));
        requests
    };
    let mut running = Resources::default();
    let mut peak = Resources::default();
    // Init containers run one by one, each beside the sidecars that were started before it.
    for container in spec.init_containers.iter().flatten() {
        let mut with_container = running.clone();
        with_container.add(&of_container(container));
        peak.raise_to(&with_container);
        if container.restart_policy.as_deref() == Some("Always") {
            running = with_container;
        }
    }
    for container in &spec.containers {
        running.add(&of_container(container));
    }
    peak.raise_to(&running);
    peak.raise_to(&Resources::of(
        spec.resources
            .as_ref()
            .and_then(|resources| resources.requests.as_ref()),
    ));
    peak.add(&Resources::of(spec.overhead.as_ref()));
    peak.set("pods", 1.0);
    peak
}
