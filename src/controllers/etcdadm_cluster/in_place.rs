//! What an update in place changes on an EtcdadmCluster's host. No I/O.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::observe::Observed;
use super::validation::ValidatedSpec;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::names;
use crate::cloudinit::{SecretValues, changes};
use crate::controllers::Error;
use crate::controllers::control_plane::dedicated::replacing;
use crate::engine::action::required;
use crate::engine::rotation;
use crate::fingerprint::fingerprint;
use crate::members::machines::update::{Draft, member_update};
use crate::members::machines::{MachineGroup, MachineState};

/// Returns why a Machine cannot get the spec's settings in place, if it cannot.
pub fn needs_new_host(
    machine: &MachineState,
    spec: &ValidatedSpec,
    values: &SecretValues,
) -> Option<String> {
    if has_other_image(machine, spec) {
        return Some("its machine template or its Kubernetes version differs".into());
    }
    let Some(present) = &machine.settings else {
        return Some("its EtcdadmConfig is missing or invalid".into());
    };
    changes::check_etcd(present, &spec.settings, values).err()
}

/// Whether the provider would give a Machine of the present spec another host.
pub fn has_other_image(machine: &MachineState, spec: &ValidatedSpec) -> bool {
    let version = &machine.parts.machine.spec.version;
    // etcdadm-controller never set the version, and some providers need it for the next Machine.
    let was_never_set = version.is_none() && machine.is_adopted();
    (*version != spec.kubernetes_version && spec.version_is_binding && !was_never_set)
        || machine.parts.differs_from(&spec.template)
}

/// Returns the fingerprint of what hosts are to have.
pub fn wanted(object: &EtcdadmCluster, spec: &ValidatedSpec, group: &MachineGroup) -> String {
    fingerprint(&json!([
        object.spec.etcdadm_config_spec,
        spec.settings.version.to_string(),
        group.policy.in_place,
        rotation::stamp(&group.etcd.cas),
    ]))
}

pub fn draft(observed: &Observed, state: &MachineState, now: Timestamp) -> Result<Draft, Error> {
    let wanted = &required(observed.validated.as_ref().ok(), "a valid spec")?.settings;
    let present = required(state.settings.as_ref(), "the settings of a host")?;
    let config = required(state.parts.config(), "an EtcdadmConfig")?;
    let group = &observed.group;
    let mut draft = Draft::new(group, state, &observed.values)?;
    let extras = [&present.extras, &wanted.extras];
    draft
        .payload
        .add_files(extras, &observed.values, "", false)?;
    let etcd = (wanted, wanted.image_repository());
    member_update(&mut draft, (group, state), etcd, now)?;

    let spec = observed.object.spec.etcdadm_config_spec.clone();
    draft.bootstrap_patch = json!({
        "metadata": {"annotations": {names::ETCD_VERSION_ANNOTATION: wanted.version.to_string()}},
        "spec": replacing(&json!(config.spec), json!(spec.unwrap_or_default())),
    });
    Ok(draft)
}
