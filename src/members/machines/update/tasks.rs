//! Makes the tasks of an update in place.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::names;
use crate::api::settings::Settings;
use crate::cloudinit::SecretValues;
use crate::cloudinit::update::Payload;
use crate::controllers::Error;
use crate::engine::action::required;
use crate::engine::{Operation, rotation, status};
use crate::etcd::defaults::with_defaults;
use crate::etcd::enrolment::{self, Enrolment, MemberConfig};
use crate::etcd::link::{Files, Verb};
use crate::members::machines::link::PreparedUpdate;
use crate::members::machines::{MachineGroup, MachineState};
use crate::pki::{self, RequestedKey};
use crate::scrub;

/// An update that the Machine's owner is putting together.
pub struct Draft {
    pub payload: Payload,
    /// Whether the host gets new certificates.
    pub renews: bool,
    /// The merge patches that record the update on the Machine, and on its bootstrap data or config.
    pub machine_patch: Value,
    pub bootstrap_patch: Value,
    secrets: Vec<String>,
}

impl Draft {
    /// `values` are what the spec takes from Secrets.
    pub fn new(
        group: &MachineGroup,
        state: &MachineState,
        values: &SecretValues,
    ) -> Result<Self, Error> {
        let due = required(state.due_update.as_ref(), "an update that is due")?;
        let fetching = required(group.policy.in_place.as_ref(), "the strategy InPlace")?;
        let texts = values.values().map(|value| String::from_utf8_lossy(value));
        Ok(Self {
            payload: Payload::to_prepare(&due.target, fetching),
            renews: due.renews,
            machine_patch: json!({}),
            bootstrap_patch: json!({}),
            secrets: texts
                .flat_map(|text| scrub::secrets_of_file(&text))
                .collect(),
        })
    }

    pub fn annotate(&mut self, key: &str, value: Option<String>) {
        self.machine_patch["metadata"]["annotations"][key] = json!(value);
    }

    pub fn note_expiry(&mut self, expiry: Timestamp) {
        let expiry = status::time(expiry).0.to_string();
        self.annotate(names::CERTIFICATES_EXPIRY_ANNOTATION, Some(expiry));
    }
}

/// Adds to an update what changes for the host's member. `repository` has etcd's image.
pub fn member_update(
    draft: &mut Draft,
    (group, state): (&MachineGroup, &MachineState),
    (wanted, repository): (&Settings, &str),
    now: Timestamp,
) -> Result<(), Error> {
    let name = &state.name();
    let present = required(state.settings.as_ref(), "the settings of a host")?;
    let enrolment = required(state.enrolled(), "a host's enrolment")?;
    let with_present_files = Settings {
        extras: present.extras.clone(),
        ..wanted.clone()
    };
    if with_present_files != *present {
        let config = MemberConfig {
            name,
            address: enrolment.address,
            flags: &with_defaults(&wanted.flags, &wanted.version),
            environment: &wanted.environment,
            data_dir: &wanted.data_dir,
        };
        let environment = config.environment(Vec::new());
        let payload = &mut draft.payload;
        payload.add_etcd([present, wanted], repository, environment)?;
    }
    if !draft.renews {
        return Ok(());
    }

    let request = state.link.as_ref().and_then(|link| link.signing_request());
    let key = RequestedKey::from_request(required(request, "a host's signing request")?)?;
    let [ca, peer_ca] = required(group.etcd.cas.both().ok(), "the CAs")?;
    let addresses = state.addresses.clone().with(enrolment.address);
    let subject = (name.as_str(), &addresses, &enrolment.cert_sans);
    let signed = enrolment::certificates(subject, &key, [ca, peer_ca], group.policy.validity, now)?;
    let expiries = signed.iter().filter_map(|(_, pem)| pki::first_expiry(pem));
    draft.note_expiry(required(expiries.min(), "the expiry of a certificate")?);
    let trusted = [("ca.crt", ca.bundle()), ("peer-ca.crt", peer_ca.bundle())];
    for (name, pem) in trusted.into_iter().chain(signed) {
        draft.payload.add_member_certificate(name, pem);
    }
    let mut enrolment: Enrolment = enrolment.clone();
    enrolment.key_sha256 = key.fingerprint();
    draft.annotate(names::ENROLMENT_ANNOTATION, Some(enrolment.to_json()));
    draft.annotate(names::ETCD_CAS_ANNOTATION, rotation::stamp(&group.etcd.cas));
    Ok(())
}

/// Returns the operations that have a host prepare an update.
pub fn prepare(
    group: &MachineGroup,
    state: &MachineState,
    draft: Draft,
    now: Timestamp,
) -> Result<[Operation; 2], Error> {
    let due = required(state.due_update.as_ref(), "an update that is due")?;
    let files = draft.payload.finish();
    let mut secrets = draft.secrets;
    for (name, content) in &files {
        if !name.ends_with(".sh") {
            secrets.extend(scrub::named_secrets(&String::from_utf8_lossy(content)));
        }
    }
    let update = PreparedUpdate {
        target: due.target.clone(),
        machine_patch: draft.machine_patch,
        bootstrap_patch: draft.bootstrap_patch,
        secrets,
    };
    send(group, state, (Verb::Prepare, &files), update, now)
}

/// Returns the operations that have a host apply the update that it has prepared.
pub fn apply(
    group: &MachineGroup,
    state: &MachineState,
    now: Timestamp,
) -> Result<[Operation; 2], Error> {
    let update = &required(state.current_task(), "a prepared update")?.update;
    let files = Payload::to_apply(&update.target);
    send(group, state, (Verb::Apply, &files), update.clone(), now)
}

fn send(
    group: &MachineGroup,
    state: &MachineState,
    task: (Verb, &Files),
    update: PreparedUpdate,
    now: Timestamp,
) -> Result<[Operation; 2], Error> {
    let link = required(state.link.as_ref(), "a link")?;
    let keys = required(group.link_keys.as_ref(), "a healthy voter")?;
    let name = state.name();
    let (store, text) = link.begin_task(&name, task, update, now)?;
    Ok([store, keys.send(&name, text)])
}
