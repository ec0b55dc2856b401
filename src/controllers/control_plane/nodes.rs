//! Which Node is which Machine's, and how its control plane is doing. No I/O.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::validation::COMPONENTS;
use crate::api::capi::Machine;
use crate::api::names;
use crate::api::version::KubernetesVersion;
use crate::engine::membership::{ControlPlaneHealth, Timeouts};
use crate::members::machines::metadata::MEMBER_CONDITION;
use crate::members::machines::{MachineGroup, MachineState};
use crate::workload::node_list::{Node, NodeList, WorkloadError};

/// The annotation on a Machine with stacked etcd that says since when its Node has been missing or
/// silent, with no mark on the Machine.
pub const NODE_GONE_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-node-gone-since";

/// The Node that a Machine is known to have had.
pub fn known_name(machine: &Machine) -> Option<&str> {
    machine.node_name().or_else(|| {
        machine
            .annotations()
            .get(names::NODE_ANNOTATION)
            .map(String::as_str)
    })
}

/// The lowest version of any Machine. Its API server may answer before it is a Node, and after a restore has left it behind.
pub fn lowest_version(group: &MachineGroup) -> Option<KubernetesVersion> {
    let all = group
        .machines
        .iter()
        .map(|state| &state.parts)
        .chain(&group.retired);
    all.filter_map(|parts| KubernetesVersion::parse(parts.machine.spec.version.as_ref()?))
        .min()
}

/// Returns each Machine's Node. Cluster API matches them only once a cloud controller runs, and that needs a control plane first.
pub fn assign(states: &[MachineState], listed: &[Node]) -> Vec<Option<Node>> {
    let mut found = vec![None; states.len()];
    let mut free = listed.to_vec();
    for matches in [matches_provider_id, matches_name, matches_address] {
        for (state, slot) in states.iter().zip(&mut found) {
            if slot.is_some() {
                continue;
            }
            let fits = |node: &mut Node| {
                matches(state, node) && provider_ids_agree(state, node) != Some(false)
            };
            *slot = free.extract_if(.., fits).next();
        }
    }
    found
}

/// Compares the provider IDs, if the Machine and the Node both have one.
fn provider_ids_agree(state: &MachineState, node: &Node) -> Option<bool> {
    Some(state.parts.machine.spec.provider_id.as_ref()? == node.provider_id.as_ref()?)
}

fn matches_provider_id(state: &MachineState, node: &Node) -> bool {
    provider_ids_agree(state, node) == Some(true)
}

fn matches_name(state: &MachineState, node: &Node) -> bool {
    known_name(&state.parts.machine) == Some(&node.name)
}

/// An address can pass to a new host while the old one's Node is still there. And until a cloud
/// controller has seen it, a Node may have nothing but a name.
fn matches_address(state: &MachineState, node: &Node) -> bool {
    let shared = state
        .addresses
        .ips
        .iter()
        .any(|ip| node.addresses.contains(&ip.to_string()));
    (shared || state.addresses.name(&state.name(), &node.name))
        && node.silent.is_none()
        && known_name(&state.parts.machine).is_none()
}

/// Returns what is wrong with a component of a Node that reports.
pub fn problem<'a>(node: &'a Node, component: &str) -> Option<&'a str> {
    if node.is_hidden(component) {
        return Some("no mirror pod yet; if that lasts, admission may be refusing it");
    }
    node.pods
        .get(component)
        .map_or(Some("no pod"), Option::as_deref)
}

/// Whether a Node reports, and none of its components is known to fail.
pub fn may_serve(node: &Node) -> bool {
    node.reports()
        && COMPONENTS
            .iter()
            .all(|(name, _)| node.is_hidden(name) || problem(node, name).is_none())
}

/// Whether kubeadm has got as far as labelling the Node. It does so through the endpoint, so the host reaches that.
pub fn has_been_marked(state: &MachineState, node: &Node) -> bool {
    !node.unmarked
        || state
            .parts
            .machine
            .annotations()
            .contains_key(names::NODE_ANNOTATION)
}

/// Returns how a Machine's control plane is doing. `listed` is absent while the API is not asked.
pub fn health(
    state: &MachineState,
    node: Option<&Node>,
    listed: Option<&Result<NodeList, WorkloadError>>,
) -> ControlPlaneHealth {
    if let Some(node) = node {
        let all = listed
            .and_then(|seen| seen.as_deref().ok())
            .unwrap_or_default();
        return health_of_node(node, has_been_marked(state, node), ready_node(all));
    }
    match health_without_node(state, listed) {
        ControlPlaneHealth::Absent(problem) if starts_only_as_a_voter(state) => {
            ControlPlaneHealth::AwaitsVote(problem)
        }
        health => health,
    }
}

fn starts_only_as_a_voter(state: &MachineState) -> bool {
    let machine = &state.parts.machine;
    machine.has_stacked_etcd()
        && !machine
            .annotations()
            .contains_key(names::API_SERVER_UNIT_ANNOTATION)
        && !machine.is_kubeadms()
        && !state.has_been_ready()
}

/// Returns a Node that shows that the cluster has a pod network. Its Lease may have lapsed, as all have after an outage of the API.
fn ready_node(all: &[Node]) -> Option<&Node> {
    all.iter()
        .find(|node| node.silent.is_none() && node.not_ready.is_none())
}

/// `ready` is a control-plane Node that is Ready, if there is one. Until then the cluster has no pod network, and no host is
/// worse than another for lacking it (rule 12).
fn health_of_node(node: &Node, marked: bool, ready: Option<&Node>) -> ControlPlaneHealth {
    if node.silent.is_some() {
        return ControlPlaneHealth::Dead("its Node has stopped reporting".into());
    }
    if node.lapsed {
        return ControlPlaneHealth::Unknown("its Node has not reported for a while".into());
    }
    let mut problems = Vec::new();
    for (name, _) in COMPONENTS {
        problems.extend(problem(node, name).map(|problem| format!("{name}: {problem}")));
    }
    if !marked {
        problems.push(
            "kubeadm has yet to label its Node through the endpoint; see quorate logs".into(),
        );
    }
    if let (Some(why), Some(ready)) = (&node.not_ready, ready) {
        problems.push(format!(
            "its Node is not Ready, though {} is: {why}",
            ready.name
        ));
    }
    if !problems.is_empty() {
        ControlPlaneHealth::Failing(problems.join("; "))
    } else if node.on_trial {
        ControlPlaneHealth::OnTrial
    } else {
        ControlPlaneHealth::Serving
    }
}

fn health_without_node(
    state: &MachineState,
    listed: Option<&Result<NodeList, WorkloadError>>,
) -> ControlPlaneHealth {
    let known = known_name(&state.parts.machine).is_some();
    let absent = |problem| ControlPlaneHealth::Absent(state.parts.with_provider_problem(problem));
    match listed {
        Some(Ok(_)) if known => ControlPlaneHealth::Dead("its Node is gone".into()),
        Some(Err(error)) if known => ControlPlaneHealth::Unknown(error.to_string()),
        None if known => ControlPlaneHealth::Unknown("the API cannot be asked".into()),
        _ if state.addresses.ips.is_empty() => absent(state.why_no_address()),
        Some(Err(error)) => absent(while_starting(error)),
        _ => absent("it is not a Node yet; see quorate logs".into()),
    }
}

/// Describes the error of an API that may not have started. The relay that stands in for it has a certificate of its own.
pub fn while_starting(error: &WorkloadError) -> String {
    match error {
        WorkloadError::Tls(url, _) => format!("no API server of this cluster answers at {url} yet"),
        _ => error.to_string(),
    }
}

/// Returns when a stacked host is replaced for its Node alone, though its member may be well. The API must answer for that.
pub fn deadline(
    state: &MachineState,
    node: Option<&Node>,
    timeouts: Timeouts,
) -> Option<Timestamp> {
    // Until its member votes, the planner keeps the time.
    let voted = state
        .parts
        .machine
        .condition(MEMBER_CONDITION, "True")?
        .last_transition_time
        .as_ref()?
        .0;
    match (&state.control_plane, node) {
        (ControlPlaneHealth::Absent(_), _) => voted.checked_add(timeouts.startup?).ok(),
        (_, Some(node)) if node.silent.is_none() => None,
        _ => state
            .time(NODE_GONE_ANNOTATION)?
            .max(voted)
            .checked_add(timeouts.unhealthy?)
            .ok(),
    }
}

/// Whether a MachineHealthCheck has found the Machine broken, and the check's limits allow a remedy.
pub fn needs_remediation(machine: &Machine) -> bool {
    ["HealthCheckSucceeded", "OwnerRemediated"]
        .iter()
        .all(|kind| machine.condition(kind, "False").is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(name: &str) -> Node {
        Node {
            name: name.into(),
            pods: COMPONENTS.map(|(name, _)| (name.into(), None)).into(),
            ..Node::default()
        }
    }

    #[test]
    fn a_node_must_be_ready_only_if_another_is() {
        let new = Node {
            not_ready: Some("no network plugin".into()),
            ..node("new")
        };
        assert_eq!(
            health_of_node(&new, true, None),
            ControlPlaneHealth::Serving
        );
        let problem = "its Node is not Ready, though old is: no network plugin";
        assert_eq!(
            health_of_node(&new, true, Some(&node("old"))),
            ControlPlaneHealth::Failing(problem.into())
        );
    }

    #[test]
    fn a_node_whose_lease_has_lapsed_still_shows_that_there_is_a_pod_network() {
        let lapsed = [Node {
            lapsed: true,
            ..node("old")
        }];
        assert_eq!(ready_node(&lapsed), Some(&lapsed[0]));
    }

    #[test]
    fn a_trial_counts_only_once_all_else_works() {
        let new = Node {
            on_trial: true,
            ..node("new")
        };
        assert_eq!(
            health_of_node(&new, true, None),
            ControlPlaneHealth::OnTrial
        );
        assert!(
            matches!(health_of_node(&new, false, None), ControlPlaneHealth::Failing(problem) if problem.contains("the endpoint"))
        );
    }

    #[test]
    fn a_component_that_cannot_be_seen_is_not_taken_for_a_failed_one() {
        let mut host = node("a");
        host.pods.remove("kube-scheduler");
        assert!(!may_serve(&host));
        host.unmirrored.push("kube-scheduler".into());
        assert!(may_serve(&host));
        assert!(
            matches!(health_of_node(&host, true, None), ControlPlaneHealth::Failing(problem) if problem.contains("no mirror pod"))
        );
    }
}
