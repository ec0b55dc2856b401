//! What an update in place changes on a control plane's host. No I/O.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::observe::Observed;
use super::origin::{self, Build, Origin};
use super::validation::ValidatedSpec;
use crate::api::names;
use crate::api::version::KubernetesVersion;
use crate::cloudinit::{SecretValues, changes};
use crate::controllers::Error;
use crate::engine::action::required;
use crate::engine::rotation::{self, secret_value};
use crate::fingerprint::fingerprint;
use crate::members::machines::MachineState;
use crate::members::machines::update::{Draft, member_update};

pub(super) fn version_of(state: &MachineState) -> Option<KubernetesVersion> {
    KubernetesVersion::parse(state.parts.machine.spec.version.as_ref()?)
}

/// Returns why a Machine cannot get the spec's settings in place, if it cannot. `build` is what it was made from.
pub fn needs_new_host(
    state: &MachineState,
    build: Option<&Build>,
    spec: &ValidatedSpec,
    values: &SecretValues,
) -> Result<(), String> {
    let build = build.ok_or("it is not known what it was made from")?;
    if state.parts.differs_from(&spec.template) {
        return Err("its machine template differs".into());
    }
    let is_upgrade = version_of(state).as_ref() != Some(&spec.version);
    changes::check_node(&build.node, &spec.build.node, is_upgrade, values)?;
    match (&build.etcd, &spec.build.etcd) {
        (Some(present), Some(wanted)) => changes::check_etcd(present, wanted, values),
        (None, None) if build.external == spec.build.external => Ok(()),
        _ => Err("it is to use another etcd".into()),
    }
}

/// Returns the fingerprint of what hosts are to have, unless etcd is moving. All Machines are replaced for that.
pub fn wanted(observed: &Observed) -> Option<String> {
    let spec = observed.validated.as_ref().ok()?;
    observed.group.policy.in_place.as_ref()?;
    let is_moving = observed.move_stage().is_some();
    (!is_moving).then(|| {
        fingerprint(&json!([
            spec.origin,
            spec.version.to_string(),
            observed.group.policy.in_place,
            etcd_stamp(observed),
            observed.rotation_stamp(),
        ]))
    })
}

fn etcd_stamp(observed: &Observed) -> Option<String> {
    let etcd = observed.etcd();
    if etcd.has_members() {
        rotation::stamp(&etcd.cas)
    } else {
        rotation::client_stamp(&etcd.secrets)
    }
}

pub fn draft(observed: &Observed, state: &MachineState, now: Timestamp) -> Result<Draft, Error> {
    let spec = required(observed.validated.as_ref().ok(), "a valid spec")?;
    let origin = state.parts.data().and_then(Origin::stored);
    let present = required(origin.and_then(|one| one.build().ok()), "a host's origin")?;
    let config = required(
        observed.config(spec.version.clone()),
        "the Cluster's endpoint",
    )?;
    let host = observed.host(&config)?;
    let group = &observed.group;
    let fetching = required(group.policy.in_place.as_ref(), "the strategy InPlace")?;

    let mut draft = Draft::new(group, state, &observed.values)?;
    let [old, new] = [&present.node, &spec.build.node];
    draft.renews |= old.cluster.api_server.cert_sans != new.cluster.api_server.cert_sans;
    let version = spec.version.to_string();
    let is_upgrade = version_of(state).as_ref() != Some(&spec.version);
    let extras = [&old.extras, &new.extras];
    let payload = &mut draft.payload;
    payload.add_files(extras, &observed.values, &version, is_upgrade)?;
    payload.add_control_plane(&host, fetching, draft.renews)?;
    if is_upgrade {
        payload.add_kubernetes_upgrade();
    }

    let mut data = json!({origin::KEY: secret_value(json!(spec.origin).to_string())});
    if draft.renews {
        draft.note_expiry(observed.new_expiry(now));
        draft.annotate(names::ETCD_CAS_ANNOTATION, etcd_stamp(observed));
        draft.annotate(names::OLD_CA_ANNOTATION, None);
        draft.annotate(names::CA_PHASE_ANNOTATION, observed.rotation_stamp());
        // These are the copies from which a Secret is put back that someone has overwritten.
        data["ca.crt"] = secret_value(host.ca.certificate.clone());
        for (name, pem) in host.keys() {
            data[name] = secret_value(pem);
        }
    }
    if let Some(wanted) = &spec.build.etcd {
        let etcd = (wanted, host.etcd_repository(wanted));
        member_update(&mut draft, (group, state), etcd, now)?;
    }
    draft.machine_patch["spec"] = json!({"version": version});
    draft.bootstrap_patch = json!({"data": data});
    Ok(draft)
}
