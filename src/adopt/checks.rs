//! What the management cluster's objects alone say against an adoption, or against undoing one. No I/O.

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::state::{self, State};
use super::step::{OUR_PAUSE, Side};
use crate::api::capi;
use crate::api::control_plane::QuorateControlPlane;
use crate::api::names::{self, ClusterSecret};
use crate::engine::record::Record;
use crate::engine::rotation;
use crate::objects;

/// The conditions of a KubeadmControlPlane that are true while it changes its Machines.
const ACTIVITIES: [&str; 4] = ["RollingOut", "ScalingUp", "ScalingDown", "Remediating"];

/// These hold until the first Machine has changed hands. From then on, finishing is the safest course.
pub fn take_over(state: &State) -> Vec<String> {
    let mut found = cluster(state);
    if state.kubeadm.is_none() && !state.machines.iter().all(state::is_ours) {
        found.push("its KubeadmControlPlane is missing. Run --undo, which puts that back".into());
    }
    let Some(kubeadm) = state
        .kubeadm
        .as_ref()
        .filter(|_| !state.any_machine_is_ours())
    else {
        return found;
    };
    let title = Side::kubeadm(state).title();
    if state.cluster.spec.topology.is_some() {
        return vec![
            "it has a topology. Cluster API refuses to move a Cluster to a ClusterClass with another kind of \
             control plane, and would make the KubeadmControlPlane again"
                .into(),
        ];
    }
    if capi::is_deleting(kubeadm) {
        found.push(format!("{title} is being deleted"));
    }
    if state.quorate.as_ref().is_some_and(capi::is_deleting) {
        found.push("an undo is under way. Finish it with --undo first".into());
    }
    for side in [Side::kubeadm(state), Side::quorate(state)] {
        if side.object.is_some_and(is_paused_by_a_person) {
            found.push(format!("{} is paused", side.title()));
        }
    }
    if state
        .saved()
        .is_some_and(|saved| saved["spec"] != kubeadm.data["spec"])
    {
        found.push(format!(
            "{title} has changed since an adoption began. Call that off with --undo first"
        ));
    }
    if let Some(why) = activity(state, kubeadm) {
        found.push(format!("wait until {title} has settled: {why}"));
    }
    for machine in &state.machines {
        let name = machine.name_any();
        if !Side::kubeadm(state).controls(machine) || !machine.is_kubeadms() {
            found.push(format!("control-plane Machine {name} is not of {title}"));
        }
    }
    found
}

fn cluster(state: &State) -> Vec<String> {
    let mut found = Vec::new();
    if state.cluster.spec.paused {
        found.push("the Cluster is paused".into());
    }
    if capi::is_deleting(&state.cluster) {
        found.push("the Cluster is being deleted".into());
    }
    found
}

fn is_paused_by_a_person(object: &DynamicObject) -> bool {
    let pause = object.annotations().get(names::PAUSED_ANNOTATION);
    pause.is_some_and(|by| by != OUR_PAUSE)
}

fn activity(state: &State, kubeadm: &DynamicObject) -> Option<String> {
    // A paused controller does not report, and an undo ends with a new object.
    let is_reporting = !capi::is_paused(kubeadm, None);
    if is_reporting && !state::is_observed(kubeadm) {
        return Some("its controller has not reconciled its spec yet".into());
    }
    if let Some(kind) = ACTIVITIES.iter().find(|kind| state::is_true(kubeadm, kind)) {
        return Some(format!("its condition {kind} is true"));
    }
    let wanted = kubeadm.data["spec"]["replicas"].as_u64().unwrap_or(1);
    if wanted != state.machines.len() as u64 {
        let count = state.machines.len();
        return Some(format!("it wants {wanted} Machines, and has {count}"));
    }
    state.machines.iter().find_map(|machine| {
        let name = machine.name_any();
        if capi::is_deleting(machine) {
            Some(format!("Machine {name} is being deleted"))
        } else if machine.node_name().is_none() {
            Some(format!("Machine {name} has no Node yet"))
        } else {
            let is_outdated = machine.condition("UpToDate", "False").is_some();
            is_outdated.then(|| format!("Machine {name} is not up to date"))
        }
    })
}

/// Checks a QuorateControlPlane that is there already. The look at its hosts finds any other difference.
pub fn same_control_plane(
    existing: &QuorateControlPlane,
    converted: &QuorateControlPlane,
) -> Vec<String> {
    let [existing_count, count] = [existing, converted].map(|one| one.spec.replicas.unwrap_or(1));
    let etcd = &existing.spec.etcd;
    let difference = if existing_count != count {
        "spec.replicas"
    } else if etcd.dedicated.is_some() {
        "spec.etcd"
    } else {
        return Vec::new();
    };
    vec![format!(
        "QuorateControlPlane {} exists, and its {difference} is not the KubeadmControlPlane's. Change that after the adoption",
        existing.name_any()
    )]
}

pub fn undo(state: &State) -> Vec<String> {
    let mut found = cluster(state);
    if state.machines.is_empty() {
        found.push("it has no control-plane Machine".into());
    }
    if !state.any_machine_is_ours() {
        return found;
    }
    if state.quorate.is_none() {
        found.push("its QuorateControlPlane is missing. Apply that again first".into());
    }
    let own = state.machines.iter().find(|machine| !machine.is_kubeadms());
    if own.is_some() || state.saved().is_none() {
        let why = match own {
            Some(machine) => format!("Quorate has made Machine {}", machine.name_any()),
            None => "no KubeadmControlPlane is saved".into(),
        };
        return vec![format!(
            "{why}. The way back is now a new cluster under KubeadmControlPlane: see docs/switching.md"
        )];
    }
    if state.quorate.as_ref().is_some_and(capi::is_deleting) {
        found.push("the QuorateControlPlane is being deleted".into());
    }
    for machine in state.machines.iter().filter(|one| capi::is_deleting(*one)) {
        found.push(format!("Machine {} is being deleted", machine.name_any()));
    }
    if state.machines.iter().any(|one| one.has_stacked_etcd()) {
        found.extend(stacked_etcd_activity(state));
    }
    found
}

fn stacked_etcd_activity(state: &State) -> Option<String> {
    let is_moving =
        (state.quorate.iter()).any(|ours| !ours.data["spec"]["etcd"]["dedicated"].is_null());
    let secret = state.secret(ClusterSecret::Record);
    if is_moving || secret.is_some_and(|secret| !state::is_ours(secret)) {
        return Some("etcd is moving to dedicated hosts. Revert that first".into());
    }
    let record = secret.and_then(|secret| Record::from_secret(secret).ok());
    if record.is_some_and(|record| record.restore.is_some()) {
        return Some("etcd is being restored".into());
    }
    let ca = state.secret(ClusterSecret::CaCertificate)?;
    objects::bytes(ca, rotation::KEY).map(|_| "etcd's CAs are being rotated".into())
}
