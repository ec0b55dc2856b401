//! Edits that keep a control plane's Machines true, and let them go. No I/O.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::json;

use super::execute::Operation;
use super::nodes;
use super::observe::Observed;
use super::validation::COMPONENTS;
use crate::api::capi::{self, Machine, MachineCondition};
use crate::api::names;
use crate::engine::Action;
use crate::engine::membership::{self, Host};
use crate::kubeadm::node::taints;
use crate::kubeadm::yaml::has_jinja;
use crate::members::machines::metadata::{member_condition, set_conditions, up_to_date};
use crate::members::machines::{mailbox, protection, shutdown};
use crate::objects::{self, Handle};
use crate::workload::node_list::Node;

/// The conditions of an adopted Machine that only KubeadmControlPlane keeps true.
const KUBEADM_CONDITIONS: [&str; 2] = ["EtcdPodHealthy", "NodeKubeadmLabelsAndTaintsSet"];
const REMEDIATED: &str = "OwnerRemediated";
/// How long a drain waits for the API if the control plane has no timeout for unhealthy hosts.
const DRAIN_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

/// Bootstrap data and a mailbox's credentials go with their Machine, which did not exist when they were made.
pub fn transfer_secret_ownership(observed: &Observed) -> Option<Action> {
    observed.group.machines.iter().find_map(|state| {
        let machine = &state.parts.machine;
        let mut secrets = mailbox::secret_of(&observed.etcd().secrets, machine)
            .into_iter()
            .chain(state.parts.data());
        let secret = secrets.find(|secret| !objects::is_owned_by(*secret, machine))?;
        let metadata = json!({
            "ownerReferences": [objects::reference(machine, false)],
            "annotations": {names::AWAITING_MACHINE_ANNOTATION: null},
        });
        let note = format!("Give Secret {} to its Machine", secret.name_any());
        Some(Action::patch(
            "HandOver",
            Handle::of(secret),
            json!({"metadata": metadata}),
            note,
        ))
    })
}

/// While the API is silent, only this tells a host that may be serving from one that never has.
pub fn note_node(observed: &Observed) -> Option<Action> {
    for (state, node) in observed.group.machines.iter().zip(&observed.nodes) {
        let Some(node) = node else {
            continue;
        };
        let machine = &state.parts.machine;
        let is_noted = machine.annotations().get(names::NODE_ANNOTATION) == Some(&node.name);
        if is_noted || !nodes::has_been_marked(state, node) {
            continue;
        }
        let patch = json!({"metadata": {"annotations": {names::NODE_ANNOTATION: node.name}}});
        let note = format!("Note the Node of {}", state.name());
        return Some(Action::patch("NoteNode", Handle::of(machine), patch, note));
    }
    None
}

/// Stores since when a stacked host's Node has been missing or silent, so that the time outlives the manager. With etcd elsewhere,
/// the planner keeps that time.
pub fn note_missing_node(observed: &Observed, now: Timestamp) -> Option<Action> {
    if !observed.etcd().has_members() || !observed.answers() {
        return None;
    }
    for ((state, host), node) in observed.group.hosts().zip(&observed.nodes) {
        let machine = &state.parts.machine;
        let is_away = match node {
            Some(node) => node.silent.is_some(),
            None => nodes::known_name(machine).is_some(),
        };
        let missing = is_away && host.protection.is_none();
        if !host.stays() || missing == state.time(nodes::NODE_GONE_ANNOTATION).is_some() {
            continue;
        }
        let since = missing.then_some(now);
        let patch = json!({"metadata": {"annotations": {nodes::NODE_GONE_ANNOTATION: since}}});
        let note = format!("Note whether the Node of {} reports", host.name);
        return Some(Action::patch("NoteNode", Handle::of(machine), patch, note));
    }
    None
}

/// kubeadm labels and taints a Node only once, and a kubelet may not give itself those labels when it registers anew. A Node
/// that has kept its label keeps whatever taints the user has left it.
pub fn mark_node(observed: &Observed) -> Option<Action<Operation>> {
    let node = observed
        .group
        .machines
        .iter()
        .zip(&observed.nodes)
        .find_map(|(state, node)| {
            let node = node.as_ref()?;
            (node.unmarked && nodes::has_been_marked(state, node)).then_some(node)
        })?;
    let mut taints = taints(
        &observed
            .object
            .spec
            .kubeadm_config_spec
            .init_configuration
            .node_registration,
    );
    // Only the host can expand Jinja, and its kubelet has registered with the result.
    taints.retain(|taint| !has_jinja(&taint.key) && !taint.value.as_deref().is_some_and(has_jinja));
    let description = format!(
        "Label and taint Node {} as a control-plane Node again",
        node.name
    );
    Some(
        Action::new(
            "MarkNode",
            description,
            Operation::MarkNode {
                name: node.name.clone(),
                taints,
            },
        )
        .notable(),
    )
}

/// Restored data has the Nodes of control-plane hosts that are long gone, and no Machine's deletion will take them away.
pub fn delete_stale_node(observed: &Observed) -> Option<Action<Operation>> {
    let restored = restored_at(observed)?;
    let listed = observed.node_probe.as_ref()?.seen.as_ref().ok()?;
    let claimed: Vec<_> = observed
        .nodes
        .iter()
        .map(|node| Some(&node.as_ref()?.name))
        .collect::<Option<_>>()?;
    let is_stale = |node: &&Node| {
        node.created < restored && node.silent.is_some() && !claimed.contains(&&node.name)
    };
    let name = &listed.iter().find(is_stale)?.name;
    let description = format!("Delete Node {name}, which came with the restored data");
    Some(
        Action::new(
            "DeleteNode",
            description,
            Operation::DeleteNode(name.clone()),
        )
        .notable(),
    )
}

/// Returns when the cluster's etcd, stacked or an EtcdadmCluster, was last restored.
fn restored_at(observed: &Observed) -> Option<Timestamp> {
    if let Some(time) = observed.etcd().restored_at() {
        return Some(time);
    }
    let status = observed.external_etcd.cluster.as_ref()?.status.as_ref()?;
    Some(status.restored_at.as_ref()?.0)
}

/// Returns the deleted Machines whose Nodes cannot be drained for want of an API, and how long that is waited for.
pub fn drain_limits(observed: &Observed) -> impl Iterator<Item = (&Machine, Timestamp)> {
    let timeout = observed
        .group
        .policy
        .timeouts
        .unhealthy
        .unwrap_or(DRAIN_TIMEOUT);
    // Without etcd, no other host could bring the API back either.
    let etcd_answers = observed.etcd().membership.members.is_some()
        || observed
            .external_etcd
            .status
            .members
            .iter()
            .any(|member| member.healthy);
    observed.group.hosts().filter_map(move |(state, host)| {
        let machine = &state.parts.machine;
        let waits =
            capi::is_deleting(machine) && machine.node_name().is_some() && !machine.skips_drain();
        if !waits || !etcd_answers {
            return None;
        }
        let outage = observed.outage?;
        let since = host
            .unhealthy_since
            .map_or(outage, |unhealthy| unhealthy.min(outage));
        Some((machine, since + timeout))
    })
}

/// The API may be unable to come back until such a Machine has made room.
pub fn skip_drain(observed: &Observed, now: Timestamp) -> Option<Action> {
    let (machine, _) = drain_limits(observed).find(|(_, limit)| *limit <= now)?;
    let note = format!(
        "Let {} go without a drain, since the API does not answer",
        machine.name_any()
    );
    Some(shutdown::skip_drain(machine, note).notable())
}

/// Returns the action that updates the first Machine whose conditions are out of date.
pub fn report_machines(
    observed: &Observed,
    plan: &membership::Plan,
    now: Timestamp,
) -> Option<Action> {
    let is_brief_outage = observed.brief_outage_end().is_some_and(|until| now < until);
    let membership = &observed.etcd().membership;
    for ((state, host), node) in observed.group.hosts().zip(&observed.nodes) {
        let machine = &state.parts.machine;
        // Until Cluster API has written its own conditions, it would only have to try again.
        if machine.conditions().is_empty() {
            continue;
        }
        let mut wanted = Vec::new();
        if nodes::needs_remediation(machine) {
            wanted.push(remediation_condition(host, plan));
        }
        if host.stays() {
            wanted.push(up_to_date(membership, host));
            if !is_brief_outage {
                for (component, kind) in COMPONENTS {
                    wanted.push(pod_condition(component, kind, host, node.as_ref()));
                }
            }
            if observed.etcd().has_members() {
                wanted.push(member_condition(machine, membership, host));
            }
        }
        // Cluster API clears neither condition, and a stale one would speak for the next failure.
        let recovered = host.stays() && machine.condition("HealthCheckSucceeded", "True").is_some();
        let mut stale = Vec::new();
        if recovered {
            stale.extend([REMEDIATED, protection::EXTERNALLY_REMEDIATED]);
        }
        let gates = &machine.spec.readiness_gates;
        stale.extend(
            KUBEADM_CONDITIONS
                .into_iter()
                .filter(|kind| gates.iter().all(|gate| gate.condition_type != *kind)),
        );
        if let Some(action) = set_conditions(machine, wanted, &stale, now) {
            return Some(action);
        }
    }
    None
}

fn remediation_condition(host: &Host, plan: &membership::Plan) -> MachineCondition {
    let (reason, message) = match plan {
        _ if !host.stays() => ("MachineDeleting", "It is being deleted.".into()),
        membership::Plan::Wait(wait) => (
            "RemediationDeferred",
            format!(
                "It goes as soon as that is safe. {}",
                wait.describe(membership::Platform::Machines)
            ),
        ),
        _ => (
            "RemediationDeferred",
            "It goes as soon as that is safe.".into(),
        ),
    };
    MachineCondition::new(REMEDIATED, "False", reason, message)
}

fn pod_condition(
    component: &str,
    kind: &str,
    host: &Host,
    node: Option<&Node>,
) -> MachineCondition {
    match node
        .filter(|node| node.reports() && !node.is_hidden(component))
        .map(|node| nodes::problem(node, component))
    {
        Some(None) => MachineCondition::new(kind, "True", "Running", ""),
        Some(Some(problem)) => MachineCondition::new(
            kind,
            "False",
            "NotRunning",
            format!("{component}: {problem}"),
        ),
        None => MachineCondition::new(
            kind,
            "Unknown",
            "NotSeen",
            host.control_plane.problem().unwrap_or_default(),
        ),
    }
}
