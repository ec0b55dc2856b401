//! The drain of a Node around an update in place. It follows Cluster API's MachineDrainRules. No I/O.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::execute::Operation;
use super::in_place::version_of;
use super::observe::Observed;
use crate::api::condition::{Cause, Severity};
use crate::api::drain_rule::{Behavior, MachineDrainRule, Treatment};
use crate::api::names;
use crate::api::reason::Reason;
use crate::engine::action::BackoffScope;
use crate::engine::membership::{self, Step};
use crate::engine::{Action, PlanBuilder, Stage};
use crate::members::machines::MachineState;
use crate::workload::node_list::{DrainedPod, Node};
use crate::workload::survey::ObjectId;

/// How often a drain that waits looks at the rules, which are not watched.
const POLL_PERIOD: SignedDuration = SignedDuration::from_secs(20);

/// Whether the host's kubelet is due for another minor, under which pods must not go on running.
fn needs_drain(observed: &Observed, state: &MachineState) -> bool {
    let minors = version_of(state).zip(observed.validated.as_ref().ok());
    let annotations = state.parts.machine.annotations();
    state.due_update.is_some()
        && minors.is_some_and(|(present, spec)| present.minor != spec.version.minor)
        && !annotations.contains_key(names::SKIP_DRAIN_ANNOTATIONS[0])
}

/// Returns when a Node's drain is no longer waited for.
fn drain_limit(state: &MachineState, node: &Node) -> Option<Timestamp> {
    let seconds = state.parts.machine.spec.deletion.node_drain_timeout_seconds;
    let timeout = SignedDuration::from_secs(seconds.filter(|seconds| *seconds > 0)?.into());
    Some(node.drain.as_ref()?.since + timeout)
}

/// Drains the Node of the host that the planner has chosen, before that applies its update, and ends each drain that is over.
pub fn drain_first(observed: &Observed, plan: &mut PlanBuilder<Operation>, now: Timestamp) {
    let chosen = match plan.membership() {
        membership::Plan::Step(Step::UpdateInPlace { host }) => Some(host.clone()),
        _ => None,
    };
    for ((state, host), node) in observed.group.hosts().zip(&observed.nodes) {
        let Some(node) = node else {
            continue;
        };
        let name = &node.name;
        let is_wanted = needs_drain(observed, state) && !observed.group.has_stopped_updates();
        let is_chosen = chosen.as_ref().map(|chosen| *chosen == host.name);
        if is_wanted && is_chosen == Some(true) {
            let limit = drain_limit(state, node);
            plan.wake_at(limit);
            // Nothing could be evicted from a Node that does not report.
            if limit.is_none_or(|limit| limit > now) && node.reports() {
                plan.wake_at([now + POLL_PERIOD]);
                advance(observed, state, node, plan);
            }
        } else if node.drain.is_some()
            && host.stays()
            && !state.is_updating()
            && (!is_wanted || is_chosen == Some(false))
        {
            let description = format!("Uncordon Node {name}");
            let action = Action::new(
                "UncordonNode",
                description,
                Operation::Uncordon(name.clone()),
            );
            let action = action.with_backoff(BackoffScope::Description).notable();
            plan.add(Stage::Observations, [action]);
        }
    }
}

/// Cordons the Node, or evicts the pods whose turn it is. The update is held until no pod is left to wait for.
fn advance(
    observed: &Observed,
    state: &MachineState,
    node: &Node,
    plan: &mut PlanBuilder<Operation>,
) {
    let name = &node.name;
    let rules = match &observed.drain_rules {
        Ok(rules) => rules.iter(),
        Err(error) => {
            let message = format!("Node {name} cannot be drained: {error}.");
            let reason = Reason::UpdatingInPlace;
            return plan.hold_step(Cause::new(Severity::Warning, reason, message));
        }
    };
    let (machine, cluster) = (
        state.parts.machine.labels(),
        observed.group.cluster.labels(),
    );
    let rules = rules.filter(|rule| rule.spec.applies_to_machine(machine, cluster));
    let pods = node.drain.as_ref().map_or(&[][..], |drain| &drain.pods);
    let Turn { awaited, to_evict } = Turn::of(pods, rules.collect());
    let wait = match awaited.first() {
        None if node.drain.is_some() => return,
        None => String::new(),
        Some((pod, Behavior::WaitCompleted)) => format!(
            " Waiting for pod {pod} to complete, since its label or a MachineDrainRule keeps it from being evicted."
        ),
        Some((pod, _)) => format!(" Waiting for its pods to end, such as {pod}."),
    };
    let message = format!("Draining Node {name}.{wait}");
    plan.hold_step(Cause::new(Severity::Info, Reason::UpdatingInPlace, message));
    let description = match to_evict.first() {
        Some(example) => format!("Evict pods from Node {name}, such as {example}"),
        None if node.drain.as_ref().is_some_and(|drain| drain.is_cordoned) => return,
        None => format!("Cordon Node {name}, whose kubelet is to change its minor"),
    };
    let operation = Operation::Drain(name.clone(), to_evict);
    let action = Action::new("DrainNode", description, operation);
    plan.add(Stage::Membership, [action.notable()]);
}

/// The pods of the lowest order that are still on a Node.
struct Turn {
    awaited: Vec<(ObjectId, Behavior)>,
    to_evict: Vec<ObjectId>,
}

impl Turn {
    /// A pod's label comes first, and then the first of the Machine's rules, by name, that selects the pod.
    fn of(pods: &[DrainedPod], mut rules: Vec<&MachineDrainRule>) -> Self {
        rules.sort_by_key(|rule| rule.name_any());
        let treatment = |pod: &DrainedPod| {
            let mut specs = rules.iter().map(|rule| &rule.spec);
            let spec = specs.find(|spec| spec.applies_to_pod(&pod.labels, &pod.namespace_labels));
            let given = Treatment::of_label(&pod.labels).or(spec.map(|spec| spec.drain));
            given.unwrap_or_default()
        };
        let mut pods: Vec<_> = pods.iter().map(|pod| (pod, treatment(pod))).collect();
        pods.retain(|(_, treatment)| treatment.behavior != Behavior::Skip);
        let lowest = pods.iter().map(|(_, treatment)| treatment.order).min();
        pods.retain(|(_, treatment)| Some(treatment.order) == lowest);
        let awaited = (pods.iter())
            .map(|(pod, treatment)| (pod.id.clone(), treatment.behavior))
            .collect();
        pods.retain(|(pod, treatment)| treatment.behavior == Behavior::Drain && !pod.is_ending);
        let to_evict = pods.iter().map(|(pod, _)| pod.id.clone()).collect();
        Self { awaited, to_evict }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// The pod has the label `app` with its name, and its namespace the label `team` with that one's.
    fn pod(namespace: &str, name: &str) -> DrainedPod {
        DrainedPod {
            id: ObjectId {
                namespace: namespace.into(),
                name: name.into(),
            },
            labels: [("app".into(), name.into())].into(),
            namespace_labels: [("team".into(), namespace.into())].into(),
            is_ending: false,
        }
    }

    fn rule(name: &str, drain: Value, pods: Value) -> MachineDrainRule {
        let spec = json!({"drain": drain, "pods": pods});
        MachineDrainRule::new(name, from_value(spec).unwrap())
    }

    fn app(name: &str) -> Value {
        json!([{"selector": {"matchLabels": {"app": name}}}])
    }

    /// Returns the pods that are awaited, and those that are evicted.
    fn turn(pods: &[DrainedPod], rules: &[MachineDrainRule]) -> [String; 2] {
        let Turn { awaited, to_evict } = Turn::of(pods, rules.iter().collect());
        let awaited = awaited.into_iter().map(|(id, _)| id).collect();
        [awaited, to_evict].map(|ids| {
            let names: Vec<_> = ids.iter().map(ToString::to_string).collect();
            names.join(" ")
        })
    }

    #[test]
    fn pods_go_in_their_order_and_each_order_ends_before_the_next_begins() {
        let rules = [
            rule(
                "disks",
                json!({"behavior": "Drain", "order": 100}),
                app("disk"),
            ),
            rule("jobs", json!({"behavior": "WaitCompleted"}), app("job")),
            rule(
                "webs",
                json!({"behavior": "Drain", "order": -1}),
                app("web"),
            ),
        ];
        let mut pods = ["disk", "job", "other", "web"].map(|name| pod("a", name));
        assert_eq!(turn(&pods, &rules), ["a/web", "a/web"]);
        pods[3].is_ending = true;
        assert_eq!(turn(&pods, &rules), ["a/web", ""]);
        assert_eq!(turn(&pods[..3], &rules), ["a/job a/other", "a/other"]);
        assert_eq!(turn(&pods[..2], &rules), ["a/job", ""]);
        assert_eq!(turn(&pods[..1], &rules), ["a/disk", "a/disk"]);
    }

    #[test]
    fn a_label_comes_before_the_rules_and_those_count_in_the_order_of_their_names() {
        let in_b = json!([{"namespaceSelector": {"matchLabels": {"team": "b"}}}]);
        let rules = [
            rule("second", json!({"behavior": "Skip"}), json!([])),
            rule("first", json!({"behavior": "Drain"}), in_b),
        ];
        let mut pods = [pod("a", "web"), pod("b", "web")];
        assert_eq!(turn(&pods, &rules), ["b/web", "b/web"]);
        for (value, expected) in [
            ("Skip", ["", ""]),
            ("wait-completed", ["b/web", ""]),
            ("unknown", ["b/web", "b/web"]),
        ] {
            (pods[1].labels).insert("cluster.x-k8s.io/drain".into(), value.into());
            assert_eq!(turn(&pods, &rules), expected, "{value}");
        }
    }
}
