//! The steps from KubeadmControlPlane to Quorate. No I/O.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::Adoption;
use super::state::{self, MANIFEST_KEY, State};
use super::step::{Side, Step};
use crate::api::capi::Machine;
use crate::api::names::{self, ClusterSecret};
use crate::controllers::control_plane::adoption::{ORIGIN_KEY, initial_record};
use crate::kubeadm::overlay;
use crate::objects::{self, Handle};

/// KubeadmControlPlane's hook, which nobody would remove once that is gone.
pub const KUBEADM_HOOK_ANNOTATION: &str =
    "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup";

/// The Secrets that a control plane keeps, the last only if its etcd is stacked.
pub const KEYS: [ClusterSecret; 5] = [
    ClusterSecret::KubernetesCa,
    ClusterSecret::FrontProxyCa,
    ClusterSecret::ServiceAccountKeys,
    ClusterSecret::Kubeconfig,
    ClusterSecret::CaCertificate,
];

pub fn steps(state: &State, adoption: &Adoption) -> Vec<Step> {
    let (kubeadm, quorate) = (Side::kubeadm(state), Side::quorate(state));
    let mut steps = Vec::new();
    if kubeadm.object.is_some() {
        steps.extend(save(state, adoption));
        steps.extend(quorate.create(adoption.converted.clone()));
        steps.extend(quorate.tie_to_cluster(state));
        steps.extend(note_data(&quorate));
        steps.extend(quorate.pause());
        steps.extend(turn_addons_off(&quorate, adoption));
        steps.extend(quorate.copy_status(&kubeadm));
        steps.extend(kubeadm.tie_to_cluster(state));
        steps.extend(kubeadm.pause());
        for machine in state.machines.iter().filter(|one| !state::is_ours(*one)) {
            let description = format!("Give Machine {} to Quorate", machine.name_any());
            let patch = machine_patch(state, machine, &adoption.topology);
            steps.push(Step::patch(description, Handle::of(machine), patch));
        }
        steps.extend(take_secrets(state, adoption));
        steps.extend(quorate.become_the_clusters(state));
    }
    steps.extend(kubeadm.delete());
    steps.extend(quorate.resume("Ready"));
    steps
}

/// With this record, the control plane never forms a new etcd.
fn note_data(quorate: &Side) -> Option<Step> {
    let key = names::CONTROL_PLANE_RECORD_ANNOTATION;
    let is_noted = (quorate.object).is_some_and(|object| object.annotations().contains_key(key));
    let patch = json!({"metadata": {"annotations": {key: initial_record()}}});
    let description = format!("Note on {} that the cluster has data", quorate.title());
    (!is_noted).then(|| Step::patch(description, quorate.handle(), patch))
}

/// Quorate must not install what the cluster does without. As a write of its own, this outlasts the user's next apply.
fn turn_addons_off(quorate: &Side, adoption: &Adoption) -> Option<Step> {
    let object = quorate.object.map(|object| &object.data);
    let present = &object.unwrap_or(&adoption.converted)["spec"]["addons"];
    let mut absent = adoption.absent_addons.iter();
    let addon = absent.find(|addon| present[addon]["enabled"] != false)?;
    let description = format!("Turn {addon} off in {}", quorate.title());
    Some(Step::patch(description, quorate.handle(), addon_off(addon)))
}

pub fn addon_off(addon: &str) -> Value {
    json!({"spec": {"addons": {addon: {"enabled": false}}}})
}

/// Only the Cluster owns this Secret, since it has to outlast each control plane.
fn save(state: &State, adoption: &Adoption) -> Option<Step> {
    if state.secret(ClusterSecret::Adoption).is_some() {
        return None;
    }
    let cluster = state.cluster.name_any();
    let name = ClusterSecret::Adoption.name(&cluster);
    let description = format!("Save KubeadmControlPlane {} in Secret {name}", state.name);
    let labels = [
        (names::CLUSTER_NAME_LABEL.into(), cluster),
        (names::QUORATE_LABEL.into(), state.name.clone()),
    ];
    let manifest = state.kubeadm_manifest().ok()?.to_string();
    let data = [
        (MANIFEST_KEY, manifest.as_str()),
        (ORIGIN_KEY, &adoption.origin),
    ];
    let owner = objects::reference(&state.cluster, false);
    let secret = objects::secret(name, labels.into(), owner, &data);
    Some(Step::create(
        description,
        state::resource::<Secret>(),
        json!(secret),
    ))
}

/// One write changes a Machine's controller and its hook, so it never has both controllers or neither.
fn machine_patch(state: &State, machine: &Machine, topology: &str) -> Value {
    let mut annotations = json!({names::STORE_ANNOTATION: topology, KUBEADM_HOOK_ANNOTATION: null});
    if topology == names::STACKED {
        annotations[names::MEMBER_HOOK_ANNOTATION] = json!("");
    }
    let status = machine.status.as_ref();
    if let Some(expiry) = status.and_then(|status| status.certificates_expiry_date.as_ref()) {
        annotations[names::CERTIFICATES_EXPIRY_ANNOTATION] = json!(expiry);
    }
    let owners = Side::quorate(state).as_controller_of(machine, &Side::kubeadm(state));
    json!({"metadata": {
        "labels": {names::QUORATE_LABEL: state.name},
        "annotations": annotations,
        "ownerReferences": owners,
    }})
}

/// Returns the Machines as they will be once they are Quorate's.
pub fn machines_afterwards(
    state: &State,
    adoption: &Adoption,
) -> Result<Vec<Machine>, serde_json::Error> {
    let patched = |machine| {
        let patch = machine_patch(state, machine, &adoption.topology);
        serde_json::from_value(overlay(json!(machine), patch))
    };
    state.machines.iter().map(patched).collect()
}

/// Secrets that KubeadmControlPlane did not control are the user's, and stay that.
fn take_secrets(state: &State, adoption: &Adoption) -> Vec<Step> {
    let (kubeadm, quorate) = (Side::kubeadm(state), Side::quorate(state));
    let mut steps = Vec::new();
    for which in KEYS {
        let is_kept = which != ClusterSecret::CaCertificate || adoption.topology == names::STACKED;
        if let Some(secret) = state.secret(which)
            && is_kept
            && kubeadm.controls(secret)
        {
            let patch = json!({"metadata": {
                "labels": {names::QUORATE_LABEL: state.name},
                "ownerReferences": quorate.as_controller_of(secret, &kubeadm),
            }});
            let description = format!("Give Secret {} to Quorate", secret.name_any());
            steps.push(Step::patch(description, Handle::of(secret), patch));
        }
    }
    steps
}
