//! What a control plane's Machines and Nodes say of its hosts. No I/O.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::external_etcd::EtcdTopology;
use super::kubeadm_hosts::origin_of;
use super::validation::ValidatedSpec;
use super::{in_place, nodes};
use crate::api::capi::Cluster;
use crate::api::control_plane::QuorateControlPlane;
use crate::api::names::{self, ClusterSecret};
use crate::api::version::KubernetesVersion;
use crate::cloudinit::SecretValues;
use crate::controllers::cluster_keys::rotation::Rotation;
use crate::engine::Secrets;
use crate::machines::MachineObjects;
use crate::members::machines::{MachineState, Policy, shutdown};
use crate::members::observe::StoredEtcd;
use crate::workload::NodeProbe;
use crate::workload::node_list::{Node, NodeQuery};

/// The longest that a Node may go without reporting and still be believed, while a host is failing.
const LAPSE: SignedDuration = SignedDuration::from_secs(60);

/// Whether anything but the record says that the API has answered.
pub fn has_signs_of_initialization(
    object: &QuorateControlPlane,
    cluster: &Cluster,
    secrets: &Secrets,
    machines: &[MachineState],
) -> bool {
    let own = object.status.as_ref().map(|status| &status.initialization);
    own.is_some_and(|own| own.control_plane_initialized == Some(true))
        || cluster
            .status
            .as_ref()
            .is_some_and(|status| status.initialization.control_plane_initialized)
        || secrets.is_ours(ClusterSecret::Kubeconfig)
        || machines
            .iter()
            .any(|machine| nodes::known_name(&machine.parts.machine).is_some())
}

/// Whether any host has got so far that its API server may be running.
pub fn may_have_started(
    topology: &EtcdTopology,
    stored: &StoredEtcd,
    machines: &[MachineState],
) -> bool {
    if *topology == EtcdTopology::Stacked {
        return stored
            .record
            .as_ref()
            .is_some_and(|record| record.cluster_id.is_some());
    }
    machines.iter().any(|machine| {
        !machine.addresses.ips.is_empty() || machine.parts.machine.spec.provider_id.is_some()
    })
}

/// Returns what to ask the API about.
pub fn node_query(machines: &[MachineState], policy: &Policy) -> NodeQuery {
    let known = machines
        .iter()
        .filter_map(|machine| nodes::known_name(&machine.parts.machine));
    // When the API comes back, the Nodes of dead hosts still say that all is well. Kubelets renew
    // their leases every 10 s, so those tell sooner.
    let any_is_failing = machines
        .iter()
        .any(|machine| machine.time(names::UNHEALTHY_SINCE_ANNOTATION).is_some());
    let lapse = policy
        .timeouts
        .unhealthy
        .unwrap_or(LAPSE)
        .clamp(LAPSE / 3, LAPSE);
    NodeQuery {
        names: known.map(String::from).collect(),
        lapse: any_is_failing.then_some(lapse),
    }
}

/// Finds each Machine's Node, and notes on the Machine's state how its control plane is doing.
/// Returns the Nodes, and the moments at which hosts are given up for theirs.
pub fn assess_nodes(
    machines: &mut [MachineState],
    probe: Option<&NodeProbe>,
    policy: &Policy,
    now: Timestamp,
) -> (Vec<Option<Node>>, Vec<Timestamp>) {
    let seen = probe.map(|probe| &probe.seen);
    let listed = seen.and_then(|seen| seen.as_deref().ok());
    let found = nodes::assign(machines, listed.unwrap_or_default());
    let mut deadlines = Vec::new();
    for (machine, node) in machines.iter_mut().zip(&found) {
        machine.control_plane = nodes::health(machine, node.as_ref(), seen);
        // Only an API that answers can tell that a Node is missing.
        if listed.is_some()
            && let Some(deadline) = nodes::deadline(machine, node.as_ref(), policy.timeouts)
        {
            machine.needs_remediation |= deadline <= now;
            deadlines.push(deadline);
        }
    }
    (found, deadlines)
}

pub fn machine_state(
    parts: MachineObjects,
    secrets: &Secrets,
    spec: Option<&ValidatedSpec>,
    values: &SecretValues,
) -> MachineState {
    let mut state = MachineState::new(parts);
    let machine = &state.parts.machine;
    let build = origin_of(&state.parts, secrets).and_then(|origin| origin.build().ok());
    state.outdated = spec.is_some_and(|spec| {
        build.as_ref().is_some_and(|build| *build != spec.build)
            || machine.spec.version != Some(spec.version.to_string())
            || state.parts.differs_from(&spec.template)
            || machine
                .annotations()
                .contains_key(names::OUTDATED_CLIENT_ANNOTATION)
            || machine.has_stacked_etcd() != spec.build.etcd.is_some()
    });
    if let Some(spec) = spec.filter(|spec| spec.is_in_place) {
        state.needs_new_host = in_place::needs_new_host(&state, build.as_ref(), spec, values).err();
    }
    let step = machine.annotations().get(names::CA_PHASE_ANNOTATION);
    state.has_old_kubernetes_cas =
        Rotation::of(secrets).is_some_and(|one| step != Some(&one.stamp()));
    state.needs_remediation |= nodes::needs_remediation(machine);
    state.draining_node = shutdown::is_draining_node(machine);
    state.settings = build.and_then(|build| build.etcd);
    state
}

/// Returns the versions of the Machines that are Nodes, or have been.
pub fn running_versions(
    machines: &[MachineState],
    nodes: &[Option<Node>],
) -> impl Iterator<Item = KubernetesVersion> {
    machines
        .iter()
        .map(|state| &state.parts.machine)
        .zip(nodes)
        .filter(|(machine, node)| node.is_some() || nodes::known_name(machine).is_some())
        .filter_map(|(machine, _)| KubernetesVersion::parse(machine.spec.version.as_ref()?))
}
