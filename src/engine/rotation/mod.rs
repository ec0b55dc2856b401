//! Replaces etcd's two CAs.
//!
//! etcd reads its trusted CAs only when it starts. So each of three phases changes the Secrets, and
//! then waits until no member and no client has the CAs from before that change. Machines are
//! replaced or updated in place for that, and pods are restarted. What a phase signs, the hosts of the phase before
//! trust; and what a phase trusts includes what those hosts were signed by.

pub(super) mod ca_copy;

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::action::{NewCa, required};
use super::membership::{DataState, Plan, Platform};
use super::record::{self, RecordError};
use super::{Action, EtcdCas, EtcdState, NotObserved, Operation, Secrets};
use crate::api::condition::{Cause, Severity};
use crate::api::names::ClusterSecret;
use crate::api::reason::Reason;
use crate::fingerprint::fingerprint;
use crate::objects::{self, Handle};
use crate::pki::Authority;
pub use ca_copy::is_reverted;

/// The key of a CA's Secret that holds the [`Rotation`].
pub const KEY: &str = "rotation";
/// The key of a CA's Secret that holds the new CA's private key, until that signs.
pub const NEXT_KEY: &str = "next.key";
const FORMAT: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Both CAs are trusted, and the old one signs.
    Trust,
    /// Both CAs are trusted, and the new one signs.
    Sign,
    /// Only the new CA is left.
    Drop,
}

/// A rotation that is under way. It is stored in the CA's own Secret, so one write changes both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rotation {
    /// The version of this stored form.
    format: u64,
    pub phase: Phase,
    /// The hosts that there were when the phase began.
    pub members: Vec<String>,
    /// For dedicated etcd, the control-plane Machines that may be from an earlier phase and are
    /// still there. They are unknown until this phase's Secrets have been published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_plane: Option<Vec<String>>,
}

impl Rotation {
    pub fn new(phase: Phase, members: Vec<String>) -> Self {
        Self {
            format: FORMAT,
            phase,
            members,
            control_plane: None,
        }
    }

    fn stored(secret: &Secret) -> Result<Option<Self>, RecordError> {
        if objects::bytes(secret, KEY).is_none() {
            return Ok(None);
        }
        Self::parse(&objects::text(secret, KEY)).map(Some)
    }

    fn parse(text: &str) -> Result<Self, RecordError> {
        record::read(text, FORMAT)
    }

    /// Returns the rotation that a CA's Secret tells of.
    pub fn in_secret(secrets: &Secrets, ca: ClusterSecret) -> Option<Self> {
        Self::stored(secrets.get(ca)?).ok()?
    }

    /// Returns the rotation that is under way.
    pub fn of(etcd: &EtcdState) -> Option<Self> {
        if !etcd.has_members() {
            return None;
        }
        Self::in_secret(&etcd.secrets, etcd.cas.client_secret)
    }

    /// Returns the value for key [`KEY`] in a patch of a Secret's data.
    pub fn to_data(&self) -> Value {
        secret_value(json!(self).to_string())
    }
}

/// Encodes text as a value of a Secret's data.
pub fn secret_value(text: String) -> Value {
    json!(ByteString(text.into_bytes()))
}

impl Phase {
    /// Returns the phase that follows. `None` stands for no rotation, before and after.
    fn after(phase: Option<Self>) -> Option<Self> {
        match phase {
            None => Some(Self::Trust),
            Some(Self::Trust) => Some(Self::Sign),
            Some(Self::Sign) => Some(Self::Drop),
            Some(Self::Drop) => None,
        }
    }
}

/// Returns the fingerprint of what a member gets from the CAs, which differs in each phase.
pub fn stamp(cas: &EtcdCas) -> Option<String> {
    let texts = cas.both().ok()?.map(|ca| ca.signer_first());
    Some(fingerprint(&json!(texts)))
}

/// The same for a control-plane host, which gets what dedicated etcd has published.
pub fn client_stamp(secrets: &Secrets) -> Option<String> {
    let published = [ClusterSecret::CaCertificate, ClusterSecret::ApiServerClient];
    let [ca, client] = published.map(|which| secrets.pair(which));
    Some(fingerprint(&json!([ca?.certificate, client?.certificate])))
}

/// Returns the hosts that the present phase waits for.
pub fn hosts_with_old_cas(etcd: &EtcdState) -> Vec<String> {
    etcd.hosts()
        .filter(|host| host.details.has_old_cas)
        .map(|host| host.name().into())
        .collect()
}

/// Whether a CA is older than the spec allows. A certificate has whole seconds.
fn is_requested(etcd: &EtcdState, now: Timestamp) -> bool {
    let Some(after) = etcd.rotate_cas_after else {
        return false;
    };
    let mut cas = [&etcd.cas.client, &etcd.cas.peer].into_iter().flatten();
    etcd.is_committed() && after <= now && cas.any(|ca| ca.made().as_second() < after.as_second())
}

/// Whether a rotation is asked for or has begun. One that has begun is seen through, whatever
/// becomes of the request.
fn is_wanted(etcd: &EtcdState, now: Timestamp) -> bool {
    let mut secrets = etcd
        .cas
        .secrets()
        .into_iter()
        .filter_map(|which| etcd.secrets.get(which));
    let has_begun = secrets.any(|secret| objects::bytes(secret, KEY).is_some())
        || ca_copy::reverted_ca(etcd).is_some();
    etcd.has_members() && (has_begun || is_requested(etcd, now))
}

/// Returns why the CAs cannot go into their next phase, however long the wait.
fn obstacle(etcd: &EtcdState) -> Option<String> {
    let secrets = &etcd.secrets;
    let copy = secrets.name(ClusterSecret::CaCopy);
    if let Err(error) = etcd.cas.both() {
        return Some(error.to_string());
    }
    if let Some(reverted) = ca_copy::reverted_ca(etcd) {
        return Some(format!(
            "Secret {} has been put back to an earlier state. Once it has the labels {}, it is \
             repaired from Secret {copy}",
            secrets.name(reverted.which),
            list_labels(&etcd.owner.labels)
        ));
    }

    let mut rewritten = etcd.cas.secrets().to_vec();
    // Dedicated etcd publishes these two for its control plane.
    if etcd.cas.client_secret == ClusterSecret::Ca {
        rewritten.extend([ClusterSecret::CaCertificate, ClusterSecret::ApiServerClient]);
    }
    for which in rewritten {
        if secrets.get(which).is_some() && !secrets.is_ours(which) {
            return Some(is_the_users(&secrets.name(which), &etcd.owner.labels));
        }
    }

    match etcd.cas.secrets().map(|which| stored_phase(secrets, which)) {
        [Err(problem), _] | [_, Err(problem)] => Some(problem),
        [Ok(client), Ok(peer)] if peer == client || peer == Phase::after(client) => None,
        _ => Some(phases_differ(etcd)),
    }
}

/// Says that a Secret is not rotated, and how to change that. `labels` make a Secret Quorate's own.
pub fn is_the_users(secret: &str, labels: &BTreeMap<String, String>) -> String {
    format!(
        "Secret {secret} lacks Quorate's labels, so it is taken to be yours and is not changed. To let Quorate rotate it, and \
         delete it with the cluster, give it the labels {}",
        list_labels(labels)
    )
}

fn list_labels(labels: &BTreeMap<String, String>) -> String {
    let labels: Vec<_> = labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    labels.join(" and ")
}

fn stored_phase(secrets: &Secrets, ca: ClusterSecret) -> Result<Option<Phase>, String> {
    let Some(secret) = secrets.get(ca) else {
        return Ok(None);
    };
    match Rotation::stored(secret) {
        Ok(rotation) => Ok(rotation.map(|rotation| rotation.phase)),
        Err(error) => Err(format!("key {KEY} of Secret {} {error}", secrets.name(ca))),
    }
}

fn phases_differ(etcd: &EtcdState) -> String {
    format!(
        "Secrets {} are in different phases, so one of them has been put back from before. Put \
         back its newest version. If that is lost and phase 3 has not begun, set its tls.crt to \
         the bundle that the newest member has in /etc/etcd/pki (ca.crt, or peer-ca.crt for the \
         peer CA), delete Secret {} if it exists, and remove the keys {KEY} and {NEXT_KEY} from \
         both Secrets: the rotation then starts again. In phase 3, restore a snapshot instead",
        etcd.cas
            .secrets()
            .map(|which| etcd.secrets.name(which))
            .join(" and "),
        etcd.secrets.name(ClusterSecret::CaCopy)
    )
}

/// Returns the action that begins the next phase, once the present one has reached everybody.
pub(super) fn next(etcd: &EtcdState, plan: &Plan, now: Timestamp) -> Option<Action> {
    let is_calm = *plan == Plan::Settled && etcd.membership.data == DataState::Trusted;
    if !is_calm || !is_wanted(etcd, now) || obstacle(etcd).is_some() {
        return None;
    }
    let present = Rotation::of(etcd).map(|rotation| rotation.phase);
    let clients_are_done = etcd
        .clients
        .with_old_cas
        .as_ref()
        .is_some_and(Vec::is_empty);
    if present.is_some() && !(clients_are_done && hosts_with_old_cas(etcd).is_empty()) {
        return None;
    }
    let phase = Phase::after(present);
    let is_deferred = etcd.defers_dropping_cas_until.is_some_and(|end| now < end);
    if phase == Some(Phase::Drop) && is_deferred {
        return None;
    }
    let description = match phase {
        Some(Phase::Trust) => "Create new CAs for etcd, and trust them beside the old",
        Some(Phase::Sign) => "Sign with etcd's new CAs",
        Some(Phase::Drop) => "Stop trusting etcd's old CAs",
        None => "End the rotation of etcd's CAs",
    };
    Some(Action::of_all("RotateCA", description, enter_phase(etcd, phase)).notable())
}

/// Takes both CAs into a phase. The peer CA goes first. The client CA's Secret lists the hosts that
/// are to be replaced, so a host that is not listed is given both CAs as the new phase has them.
fn enter_phase(etcd: &EtcdState, phase: Option<Phase>) -> Result<Vec<Operation>, NotObserved> {
    let [client, peer] = required(etcd.cas.both().ok(), "the CAs")?;
    let hosts = etcd.hosts().map(|host| host.name().into()).collect();
    let mut operations = Vec::new();
    for (which, ca, members) in [
        (ClusterSecret::PeerCa, peer, Vec::new()),
        (etcd.cas.client_secret, client, hosts),
    ] {
        if required(stored_phase(&etcd.secrets, which).ok(), "the rotation")? != phase {
            let rotation = phase.map(|phase| Rotation::new(phase, members));
            operations.push(update_ca(etcd, which, ca, rotation)?);
        }
    }
    Ok(operations)
}

fn update_ca(
    etcd: &EtcdState,
    which: ClusterSecret,
    ca: &Authority,
    rotation: Option<Rotation>,
) -> Result<Operation, NotObserved> {
    let secret = required(etcd.secrets.get(which), "the Secret of a CA")?;
    let Some(rotation) = rotation else {
        return Ok(Operation::Patch(
            Handle::of(secret),
            json!({"data": {KEY: null}}),
        ));
    };
    let data = match rotation.phase {
        Phase::Trust => {
            return Ok(Operation::AddCa(Box::new(NewCa {
                // A new client CA is named for etcd, whichever Secret has it.
                like: match which {
                    ClusterSecret::PeerCa => which,
                    _ => ClusterSecret::CaCertificate,
                },
                secret: Handle::of(secret),
                bundle: ca.bundle(),
                rotation: rotation.to_data(),
            })));
        }
        Phase::Sign => {
            let key = objects::text(secret, NEXT_KEY);
            let new = Authority::load(ca.bundle().as_bytes(), key.as_bytes(), etcd.observed_at);
            required(
                new.ok(),
                "a key under next.key that fits a certificate in tls.crt",
            )?;
            json!({KEY: rotation.to_data(), "tls.key": secret_value(key), NEXT_KEY: null})
        }
        Phase::Drop => json!({KEY: rotation.to_data(), "tls.crt": secret_value(ca.signer())}),
    };
    Ok(Operation::Patch(Handle::of(secret), json!({"data": data})))
}

/// Returns why the CAs are not yet as the spec wants them.
pub(super) fn condition(etcd: &EtcdState, now: Timestamp) -> Option<Cause> {
    if !is_wanted(etcd, now) {
        return None;
    }
    if let Some(problem) = obstacle(etcd) {
        let message = format!("The CAs cannot be rotated: {problem}.");
        return Some(Cause::new(
            Severity::Warning,
            Reason::CannotRotateCA,
            message,
        ));
    }
    let Some(rotation) = Rotation::of(etcd) else {
        let noun = etcd.platform().noun();
        let message = format!("The rotation begins once all {noun}s are settled.");
        return Some(Cause::new(Severity::Info, Reason::RotatingCA, message));
    };

    let mut message = String::from(match rotation.phase {
        Phase::Trust => "Phase 1 of 3: hosts learn to trust the new CAs.",
        Phase::Sign => "Phase 2 of 3: hosts get certificates from the new CAs.",
        Phase::Drop => "Phase 3 of 3: hosts stop trusting the old CAs.",
    });
    let mut awaited = hosts_with_old_cas(etcd);
    awaited.extend(etcd.clients.with_old_cas.iter().flatten().cloned());
    if !awaited.is_empty() {
        let lead = match etcd.platform() {
            Platform::Machines => "These Machines are yet to be replaced or updated",
            Platform::Pods => "These are yet to restart",
        };
        message += &format!(" {lead}: {}.", awaited.join(", "));
    }
    Some(Cause::new(Severity::Info, Reason::RotatingCA, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every later release must read this.
    #[test]
    fn format_1_opens_whole_and_a_later_one_is_not_taken_for_none() {
        let stored = r#"{"format":1,"phase":"sign","members":["a"],"controlPlane":["b"]}"#;
        let read = |text: &str| {
            Rotation::stored(&objects::secret(
                "a".into(),
                [].into(),
                <_>::default(),
                &[(KEY, text)],
            ))
        };
        let expected = Rotation {
            control_plane: Some(vec!["b".into()]),
            ..Rotation::new(Phase::Sign, vec!["a".into()])
        };
        assert_eq!(read(stored).unwrap(), Some(expected));
        assert!(read(&stored.replace('1', "2")).is_err() && read("").is_err());
    }
}
