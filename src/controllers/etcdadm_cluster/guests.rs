//! The members on the hosts of the EtcdadmCluster's own control plane, while etcd moves between stacked and
//! dedicated. The EtcdadmCluster adds, promotes and removes these guests, and the control plane creates and
//! deletes their Machines. The EtcdadmCluster deletes one only to heal its member.

use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::control_plane::ControlPlane;
use super::observe::Observed;
use crate::api::capi::{self, Machine};
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::names::{self, ClusterSecret};
use crate::api::reading;
use crate::api::reason::Reason;
use crate::controllers::control_plane::member_settings;
use crate::engine::membership::ControlPlaneHealth;
use crate::engine::{Action, Secrets};
use crate::machines::{MachineObjects, Machines};
use crate::members::machines::handover::{self, Receiver};
use crate::members::machines::{MachineState, shutdown};
use crate::members::observe::StoredEtcd;
use crate::objects::{ApiError, Handle, Owner};

/// Returns the name of the control plane that has made the EtcdadmCluster.
pub fn control_plane_name(object: &EtcdadmCluster) -> Option<&String> {
    object.labels().get(names::QUORATE_LABEL)
}

/// Says so if the EtcdadmCluster's own control plane manages the members.
pub fn awaits_handover(object: &EtcdadmCluster, secrets: &Secrets) -> Option<Cause> {
    let name = control_plane_name(object)?;
    let record = secrets.get(ClusterSecret::Record)?;
    let message = format!("QuorateControlPlane {name} manages etcd's members.");
    (record.labels().get(names::QUORATE_LABEL) == Some(name))
        .then(|| Cause::new(Severity::Info, Reason::MovingEtcd, message))
}

/// Reads the guests' Machines, and adds the credentials of their mailboxes to the Secrets.
pub async fn read(
    object: &EtcdadmCluster,
    owner: &Owner,
    control_plane: &ControlPlane,
    stored: &mut StoredEtcd,
    machines: &Machines<'_>,
) -> Result<Vec<MachineObjects>, ApiError> {
    let has_been_handed_over = match &stored.record {
        Some(record) => record.identity().is_some(),
        None => stored.secrets.get(ClusterSecret::Ca).is_some(),
    };
    let any_is_stacked = control_plane.machines.iter().any(Machine::has_stacked_etcd);
    let Some(name) = control_plane_name(object).filter(|_| has_been_handed_over && any_is_stacked)
    else {
        return Ok(Vec::new());
    };
    let mut their_owner = owner.clone();
    their_owner.label = names::QUORATE_LABEL;
    their_owner.reference.name = name.clone();
    let mut guests = machines.list(&their_owner).await?.machines;
    // A restore makes its new cluster of dedicated hosts.
    let restore = stored.record.as_ref().and_then(|one| one.restore.as_ref());
    guests.retain(|parts| {
        parts.machine.has_stacked_etcd()
            && restore.is_none_or(|restore| restore.is_old(&parts.machine.name_any()))
    });
    let api = machines.namespace.objects::<Secret>();
    for data in guests.iter().filter_map(MachineObjects::data) {
        let mailbox = api.get(&names::mailbox_secret(&data.name_any())).await?;
        stored.secrets.ours.extend(mailbox);
    }
    Ok(guests)
}

pub fn machine_state(parts: MachineObjects) -> MachineState {
    let mut state = MachineState::new(parts);
    let unreported = "its control plane has not reported on it yet".to_string();
    state.control_plane = match health(&state.parts.machine) {
        Some(health) => health,
        None if state.has_been_ready() => ControlPlaneHealth::Unknown(unreported),
        None => ControlPlaneHealth::Absent(unreported),
    };
    state.settings = state.parts.data().and_then(member_settings);
    state.draining_node = shutdown::is_draining_node(&state.parts.machine);
    state.is_guest = true;
    state
}

fn health(machine: &Machine) -> Option<ControlPlaneHealth> {
    reading::from_str(machine.annotations().get(names::HEALTH_ANNOTATION)?).ok()
}

/// Whether an API server works on a host that runs no member.
pub fn serves_elsewhere(control_plane: &ControlPlane) -> bool {
    control_plane.machines.iter().any(|machine| {
        !machine.has_stacked_etcd()
            && !capi::is_deleting(machine)
            && health(machine) == Some(ControlPlaneHealth::Serving)
    })
}

/// Returns how many stacked members the control plane wants, once it has asked for the dedicated ones to leave.
pub fn stacked_replicas(object: &EtcdadmCluster) -> Option<usize> {
    let annotation = object
        .annotations()
        .get(names::MOVE_TO_STACKED_ANNOTATION)?;
    annotation.parse().ok().filter(|replicas| *replicas > 0)
}

/// Returns how many members there should be, of both kinds. `dedicated` is the number in the spec.
pub fn replicas(object: &EtcdadmCluster, dedicated: usize, states: &[MachineState]) -> usize {
    let is_staying_guest =
        |state: &&MachineState| state.is_guest && !capi::is_deleting(&state.parts.machine);
    let guests = states.iter().filter(is_staying_guest).count();
    match stacked_replicas(object) {
        Some(stacked) => stacked.max(guests),
        None => dedicated + guests,
    }
}

pub fn claim_secret(observed: &Observed) -> Option<Action> {
    let name = control_plane_name(&observed.object)?;
    observed.etcd().record.as_ref()?;
    handover::claim(observed.etcd(), names::QUORATE_LABEL, name)
}

/// Gives the members back to the control plane once they all run on its hosts.
pub fn hand_back(observed: &Observed) -> Option<Action> {
    stacked_replicas(&observed.object)?;
    let group = &observed.group;
    let control_plane = &observed.control_plane.machines;
    let receiver = Receiver {
        reference: (observed.object.owner_references().iter())
            .find(|owner| owner.kind == QuorateControlPlane::kind(&()))?
            .clone(),
        label: names::QUORATE_LABEL,
        ca: ClusterSecret::CaCertificate,
    };
    let owns_nothing = group.machines.iter().all(|state| state.is_guest)
        && group.leftovers.is_empty()
        && group.retired.is_empty()
        && group.left_to_user.is_empty();
    let is_ready = owns_nothing
        && !group.machines.is_empty()
        && control_plane.iter().all(Machine::has_stacked_etcd)
        && handover::obstacle(&group.etcd, receiver.ca).is_none();
    is_ready.then(|| handover::give(&group.etcd, &receiver))
}

/// Asks the control plane to replace the guests that a rotation of the CAs waits for.
pub fn mark_old_cas(observed: &Observed) -> Option<Action> {
    let mut hosts = observed.group.machines.iter().zip(observed.etcd().hosts());
    let (state, _) = hosts.find(|(state, host)| {
        let annotations = state.parts.machine.annotations();
        state.is_guest
            && host.details.has_old_cas
            && !annotations.contains_key(names::OLD_CA_ANNOTATION)
    })?;
    let patch = json!({"metadata": {"annotations": {names::OLD_CA_ANNOTATION: ""}}});
    let description = format!(
        "Have {} replaced, for the rotation of etcd's CAs",
        state.name()
    );
    let machine = Handle::of(&state.parts.machine);
    Some(Action::patch("RenewControlPlane", machine, patch, description).notable())
}
