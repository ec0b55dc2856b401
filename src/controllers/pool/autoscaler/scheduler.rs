//! Where pods would fit, by the rules that kube-scheduler filters Nodes with. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{
    ContainerPort, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Taint, Toleration,
    TopologySpreadConstraint,
};

use super::pod::{Pod, PodTerm, Role};
use super::resources::Resources;
use super::workloads::{Node, Volume, Workloads};

/// Nodes with pods on them. It starts as the cluster is, and is then changed to see what would
/// happen.
#[derive(Clone)]
pub struct Layout<'a> {
    workloads: &'a Workloads,
    nodes: Vec<NodeWithPods<'a>>,
}

#[derive(Clone)]
struct NodeWithPods<'a> {
    node: &'a Node,
    pods: Vec<&'a Pod>,
    requested: Resources,
}

/// What other pods and its volumes ask of a pod's Node. It is worked out once for all Nodes.
struct Constraints<'a> {
    volumes: Vec<&'a Volume>,
    /// The Node must have none of these labels.
    forbidden: BTreeSet<(&'a str, &'a str)>,
    /// For each key, the Node's label must have one of the values.
    required: Vec<(&'a str, BTreeSet<&'a str>)>,
}

impl<'a> NodeWithPods<'a> {
    fn new(node: &'a Node, pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        let mut entry = Self {
            node,
            pods: Vec::new(),
            requested: Resources::default(),
        };
        for pod in pods {
            entry.add(pod);
        }
        entry
    }

    fn add(&mut self, pod: &'a Pod) {
        self.requested.add(&pod.requests);
        self.pods.push(pod);
    }

    fn domain(&self, key: &str) -> Option<&'a str> {
        self.node.labels.get(key).map(String::as_str)
    }

    fn has_taken_a_port_of(&self, pod: &Pod) -> bool {
        let mut taken_ports = self.pods.iter().flat_map(|other| &other.host_ports);
        taken_ports.any(|taken| {
            pod.host_ports
                .iter()
                .any(|wanted| ports_clash(taken, wanted))
        })
    }

    fn is_in_forbidden_domain(&self, constraints: &Constraints) -> bool {
        let mut forbidden = constraints.forbidden.iter();
        forbidden.any(|(key, value)| self.domain(key) == Some(value))
    }

    fn is_in_required_domains(&self, constraints: &Constraints) -> bool {
        let mut required = constraints.required.iter();
        required.all(|(key, values)| self.domain(key).is_some_and(|value| values.contains(value)))
    }

    /// Returns why the pod cannot run on this Node.
    fn reason_to_reject(&self, pod: &Pod, constraints: &Constraints) -> Option<String> {
        let node = self.node;
        let cause = if !node.is_ready || node.is_cordoned {
            "not ready or cordoned"
        } else if !tolerates(pod, node) {
            "a taint"
        } else if !is_selected(pod, node) {
            "node selector or affinity"
        } else if !constraints
            .volumes
            .iter()
            .all(|volume| admits(volume.node_affinity.as_ref(), node))
        {
            "a volume's node affinity"
        } else if self.has_taken_a_port_of(pod) {
            "a host port is taken"
        } else if self.is_in_forbidden_domain(constraints) {
            "pod anti-affinity"
        } else if !self.is_in_required_domains(constraints) {
            "pod affinity or topology spread"
        } else {
            let resource = pod
                .requests
                .first_lacking(&self.requested, &node.allocatable)?;
            return Some(format!("insufficient {resource}"));
        };
        Some(cause.to_owned())
    }
}

impl<'a> Layout<'a> {
    pub fn of(workloads: &'a Workloads) -> Self {
        let mut nodes = Vec::new();
        for node in &workloads.nodes {
            let pods = workloads
                .pods_on(node)
                .filter(|pod| pod.role != Role::Finished);
            nodes.push(NodeWithPods::new(node, pods));
        }
        Self { workloads, nodes }
    }

    pub fn without(&self, node: &Node) -> Self {
        let mut layout = self.clone();
        layout.nodes.retain(|entry| entry.node.name != node.name);
        layout
    }

    /// Adds a Node that runs the same DaemonSets as `sibling`.
    pub fn with(&self, node: &'a Node, sibling: &Node) -> Self {
        let daemons = self
            .workloads
            .pods_on(sibling)
            .filter(|pod| pod.role == Role::PerNode);
        let mut layout = self.clone();
        layout.nodes.push(NodeWithPods::new(node, daemons));
        layout
    }

    pub fn has_room_for(&self, pod: &'a Pod) -> bool {
        self.find_node(pod).is_ok()
    }

    /// Puts the pod on the first Node that takes it. The error has the Nodes' reasons for refusing.
    pub fn place(&mut self, pod: &'a Pod) -> Result<(), BTreeSet<String>> {
        let index = self.find_node(pod)?;
        self.nodes[index].add(pod);
        Ok(())
    }

    fn find_node(&self, pod: &'a Pod) -> Result<usize, BTreeSet<String>> {
        let constraints = self.constraints(pod);
        let mut causes = BTreeSet::new();
        for (index, entry) in self.nodes.iter().enumerate() {
            match entry.reason_to_reject(pod, &constraints) {
                Some(cause) => causes.insert(cause),
                None => return Ok(index),
            };
        }
        Err(causes)
    }

    fn constraints(&self, pod: &'a Pod) -> Constraints<'a> {
        let mut required = Vec::new();
        for term in &pod.affinity {
            required.push((
                term.topology_key.as_str(),
                self.attracting_domains(pod, term),
            ));
        }
        for (constraint, term) in &pod.spread {
            required.push((
                term.topology_key.as_str(),
                self.domains_within_skew(pod, constraint, term),
            ));
        }
        Constraints {
            volumes: self.workloads.volumes_of(pod),
            forbidden: self.repelling_domains(pod),
            required,
        }
    }

    /// Anti-affinity works both ways: the pod's own terms count, and those of the pods that are
    /// there.
    fn repelling_domains(&self, pod: &'a Pod) -> BTreeSet<(&'a str, &'a str)> {
        let mut domains = BTreeSet::new();
        for entry in &self.nodes {
            for &other in &entry.pods {
                let own = pod.anti_affinity.iter().filter(|term| term.matches(other));
                let theirs = other.anti_affinity.iter().filter(|term| term.matches(pod));
                for term in own.chain(theirs) {
                    let key = term.topology_key.as_str();
                    domains.extend(entry.domain(key).map(|value| (key, value)));
                }
            }
        }
        domains
    }

    /// The domains of one of the pod's affinity terms that have a pod which matches all of them.
    fn attracting_domains(&self, pod: &Pod, term: &PodTerm) -> BTreeSet<&'a str> {
        let mut hosts: Vec<_> = self
            .nodes
            .iter()
            .filter(|entry| entry.pods.iter().any(|other| attracts(other, pod)))
            .collect();
        // The first of a group of pods that attract each other may go anywhere.
        if hosts.is_empty() && attracts(pod, pod) {
            hosts.extend(&self.nodes);
        }
        hosts
            .iter()
            .filter_map(|entry| entry.domain(&term.topology_key))
            .collect()
    }

    fn domains_within_skew(
        &self,
        pod: &Pod,
        constraint: &TopologySpreadConstraint,
        term: &PodTerm,
    ) -> BTreeSet<&'a str> {
        let ignores_affinity = constraint.node_affinity_policy.as_deref() == Some("Ignore");
        let ignores_taints = constraint.node_taints_policy.as_deref() != Some("Honor");
        let mut counts = BTreeMap::<&str, usize>::new();
        for entry in &self.nodes {
            let is_eligible = (ignores_affinity || is_selected(pod, entry.node))
                && (ignores_taints || tolerates(pod, entry.node))
                && pod
                    .spread
                    .iter()
                    .all(|(_, term)| entry.domain(&term.topology_key).is_some());
            if is_eligible && let Some(domain) = entry.domain(&term.topology_key) {
                let matching = entry
                    .pods
                    .iter()
                    .filter(|other| other.role != Role::Terminating && term.matches(other));
                *counts.entry(domain).or_default() += matching.count();
            }
        }
        let min_domains = usize::try_from(constraint.min_domains.unwrap_or(1)).unwrap_or(1);
        let fewest = if counts.len() < min_domains {
            0
        } else {
            counts.values().copied().min().unwrap_or(0)
        };
        let most = fewest.saturating_add(usize::try_from(constraint.max_skew).unwrap_or(0));
        counts.retain(|_, count| *count + usize::from(term.matches(pod)) <= most);
        counts.into_keys().collect()
    }
}

/// Whether `other` matches all the affinity terms of `pod`.
fn attracts(other: &Pod, pod: &Pod) -> bool {
    pod.affinity.iter().all(|term| term.matches(other))
}

fn is_selected(pod: &Pod, node: &Node) -> bool {
    pod.node_selector
        .iter()
        .all(|(key, value)| node.labels.get(key) == Some(value))
        && admits(pod.node_affinity.as_ref(), node)
}

/// Whether the Node meets a node affinity. Every Node meets one that is absent.
pub fn admits(affinity: Option<&NodeSelector>, node: &Node) -> bool {
    affinity.is_none_or(|affinity| {
        affinity
            .node_selector_terms
            .iter()
            .any(|term| meets_term(term, node))
    })
}

fn meets_term(term: &NodeSelectorTerm, node: &Node) -> bool {
    let labels = term.match_expressions.as_deref().unwrap_or_default();
    // The only field that can be selected is the name.
    let fields = term.match_fields.as_deref().unwrap_or_default();
    !(labels.is_empty() && fields.is_empty())
        && labels
            .iter()
            .all(|requirement| meets(requirement, node.labels.get(&requirement.key)))
        && fields
            .iter()
            .all(|requirement| meets(requirement, Some(&node.name)))
}

fn meets(requirement: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let listed = requirement.values.as_deref().unwrap_or_default();
    let numbers = number(value).zip(number(listed.first()));
    match requirement.operator.as_str() {
        "In" => value.is_some_and(|value| listed.contains(value)),
        "NotIn" => value.is_none_or(|value| !listed.contains(value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

fn number(text: Option<&String>) -> Option<i64> {
    text?.parse().ok()
}

fn tolerates(pod: &Pod, node: &Node) -> bool {
    let mut binding = node
        .taints
        .iter()
        .filter(|taint| taint.effect != "PreferNoSchedule");
    binding.all(|taint| {
        pod.tolerations
            .iter()
            .any(|toleration| covers(toleration, taint))
    })
}

fn covers(toleration: &Toleration, taint: &Taint) -> bool {
    let value_matches = match toleration.operator.as_deref().unwrap_or_default() {
        "Exists" => true,
        "" | "Equal" => {
            toleration.value.as_deref().unwrap_or_default()
                == taint.value.as_deref().unwrap_or_default()
        }
        _ => false,
    };
    is_any_or(&toleration.key, &taint.key)
        && is_any_or(&toleration.effect, &taint.effect)
        && value_matches
}

/// Whether a toleration's field is empty, which matches anything, or has the wanted value.
fn is_any_or(field: &Option<String>, wanted: &str) -> bool {
    field
        .as_deref()
        .is_none_or(|value| value.is_empty() || value == wanted)
}

/// Whether the port is bound on all the host's addresses.
fn is_wildcard(port: &ContainerPort) -> bool {
    matches!(port.host_ip.as_deref(), None | Some("" | "0.0.0.0"))
}

fn ports_clash(one: &ContainerPort, other: &ContainerPort) -> bool {
    one.host_port == other.host_port
        && one.protocol == other.protocol
        && (is_wildcard(one) || is_wildcard(other) || one.host_ip == other.host_ip)
}
