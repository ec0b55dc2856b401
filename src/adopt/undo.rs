//! The steps from Quorate back to KubeadmControlPlane. No I/O.

use kube::ResourceExt;
use serde_json::{Map, Value, json};

use super::AdoptError;
use super::state::{self, State};
use super::step::{Side, Step};
use super::take_over::{KEYS, KUBEADM_HOOK_ANNOTATION};
use crate::api::capi::{self, Machine};
use crate::api::names::{self, ClusterSecret};
use crate::controllers::control_plane::adoption::is_control_planes;
use crate::objects::Handle;

pub fn steps(state: &State) -> Result<Vec<Step>, AdoptError> {
    let (kubeadm, quorate) = (Side::kubeadm(state), Side::quorate(state));
    let Some(saved) = state.secret(ClusterSecret::Adoption) else {
        return Ok(Vec::new());
    };
    let mut steps = Vec::new();
    if quorate.object.is_some() {
        steps.extend(quorate.tie_to_cluster(state));
        steps.extend(quorate.pause());
    }
    // An adoption that was killed may have left it half deleted.
    if kubeadm.object.is_some_and(capi::is_deleting) {
        steps.extend(kubeadm.delete());
    }
    let mut manifest = state.untracked_kubeadm_manifest()?;
    // KubeadmControlPlane refuses an even number with stacked etcd.
    let is_stacked = state.machines.iter().any(Machine::has_stacked_etcd);
    manifest["spec"]["replicas"] = json!(state.machines.len() | usize::from(is_stacked));
    steps.extend(kubeadm.create(manifest));
    steps.extend(kubeadm.tie_to_cluster(state));
    if state.any_machine_is_ours() {
        steps.extend(kubeadm.pause());
    }
    steps.extend(kubeadm.copy_status(&quorate));
    for machine in state.machines.iter().filter(|one| state::is_ours(*one)) {
        let description = format!("Give Machine {} back", machine.name_any());
        let patch = machine_patch(machine, &kubeadm, &quorate);
        steps.push(Step::patch(description, Handle::of(machine), patch));
    }
    for secret in KEYS.into_iter().filter_map(|which| state.secret(which)) {
        if state::is_ours(secret) {
            let patch = json!({"metadata": {
                "labels": {names::QUORATE_LABEL: null},
                "ownerReferences": kubeadm.as_controller_of(secret, &quorate),
            }});
            let description = format!("Give Secret {} back", secret.name_any());
            steps.push(Step::patch(description, Handle::of(secret), patch));
        }
    }
    steps.extend(kubeadm.become_the_clusters(state));
    steps.extend(quorate.delete());
    let delete = |secret| {
        let description = format!("Delete Secret {}", ResourceExt::name_any(secret));
        Step::delete(description, Handle::of(secret))
    };
    // The peer CA is only a copy of kubeadm's one CA.
    for which in [ClusterSecret::Record, ClusterSecret::PeerCa] {
        steps.extend(
            state
                .secret(which)
                .filter(|one| state::is_ours(*one))
                .map(delete),
        );
    }
    steps.extend(kubeadm.resume("Available"));
    steps.push(delete(saved));
    Ok(steps)
}

fn machine_patch(machine: &Machine, kubeadm: &Side, quorate: &Side) -> Value {
    let removal = |keys: Vec<&String>| -> Map<String, Value> {
        let ours = keys.into_iter().filter(|key| is_control_planes(key));
        ours.map(|key| (key.clone(), Value::Null)).collect()
    };
    let mut annotations = removal(machine.annotations().keys().collect());
    annotations.insert(KUBEADM_HOOK_ANNOTATION.into(), json!(""));
    json!({"metadata": {
        "labels": removal(machine.labels().keys().collect()),
        "annotations": annotations,
        "ownerReferences": kubeadm.as_controller_of(machine, quorate),
    }})
}
