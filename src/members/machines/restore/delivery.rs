//! Gets a restore's data onto the host of its target.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::api::condition::Cause;
use crate::api::names;
use crate::api::reason::Reason;
use crate::engine::action::required;
use crate::engine::membership::Contact;
use crate::engine::record::{RestoreSource, RestoreState};
use crate::engine::restore::{Progress, admit_target, survivor};
use crate::engine::{Action, EtcdState, HostState, NotObserved, Operation};
use crate::etcd::endpoint::Endpoint;
use crate::etcd::enrolment::Contents;
use crate::etcd::probe::ProbeResult;
use crate::members::machines::{MachineGroup, metadata};
use crate::transfer::job::{TransferJob, TransferSource};

/// How long a target may be silent, between its mailbox and its member, before that is reported.
const SILENCE: SignedDuration = SignedDuration::from_secs(30);

pub fn next(
    etcd: &EtcdState,
    restore: &RestoreState,
    target: HostState,
    now: Timestamp,
) -> Progress {
    if matches!(target.host.contact, Contact::AwaitingAdmission { .. }) {
        let description = "Enrol the host that is to be restored";
        let admit = Action::attempt("EnrolHost", description, admit_target(restore)).notable();
        return restoring(target, "enrolling").then(admit);
    }
    match target.probed {
        ProbeResult::Mailbox {
            contents: Contents::Receiving(complaint),
            ..
        } => send(etcd, restore, target, complaint.as_deref(), now),
        ProbeResult::Mailbox {
            contents: Contents::Restoring,
            ..
        } => restoring(target, "etcdutl is at work"),
        ProbeResult::Member(report, _) if report.revision < restore.revision_floor => {
            failed(target, "its etcd runs without the data")
        }
        ProbeResult::Member(..) => restoring(target, "starting etcd"),
        _ => {
            let overdue = target.host.unhealthy_since.map(|since| since + SILENCE);
            if overdue.is_some_and(|time| time <= now) {
                return failed(target, &etcd.membership.problem_of(target.host).problem);
            }
            restoring(target, "starting etcd").until(overdue)
        }
    }
}

fn restoring(target: HostState, stage: &str) -> Progress {
    Progress::info(
        Reason::Restoring,
        format!("Restoring onto {}: {stage}.", target.name()),
    )
}

fn failed(target: HostState, problem: &str) -> Progress {
    let message = format!(
        "Restoring onto {}: {problem}. See journalctl -u quorate-enrol -u etcd there. Delete its \
         Machine to try another host.",
        target.name()
    );
    Progress::warning(Reason::RestoreFailed, message)
}

/// Sends the data to a host that waits for it. `complaint` is the host's word on the last attempt.
fn send(
    etcd: &EtcdState,
    restore: &RestoreState,
    target: HostState,
    complaint: Option<&str>,
    now: Timestamp,
) -> Progress {
    // A host that is sending its database answers nothing else.
    if let Some(name) = restore.survivor()
        && etcd.host(name).and_then(survivor::revision).is_none()
        && !etcd.restores.transfer.running
    {
        let message = format!("{name} no longer offers its data. Bring its host back.");
        return Progress::warning(Reason::NoSurvivor, message);
    }

    let id = restore.new_formation_id().cloned().unwrap_or_default();
    let progress = match (etcd.restores.result_of(&id), complaint) {
        (Some(Err(cause)), _) => {
            let message = format!("Sending to {}: {}", target.name(), cause.message);
            Progress::new(Cause {
                message,
                ..cause.clone()
            })
        }
        (_, Some(complaint)) => failed(target, complaint),
        _ => restoring(target, "sending the data"),
    };
    let operation = job(etcd, restore, target).map(|job| Operation::Transfer(id.clone(), job));
    let start = Action::attempt("SendSnapshot", "Send the data to the new host", operation);
    progress.transfer(etcd, &id, start.notable(), now)
}

fn job(
    etcd: &EtcdState,
    restore: &RestoreState,
    target: HostState,
) -> Result<TransferJob, NotObserved> {
    let source = match &restore.source {
        RestoreSource::Snapshot { store, key, replay } => {
            TransferSource::Store(store.clone(), key.clone(), *replay)
        }
        RestoreSource::Survivor { host } => {
            let survivor = required(etcd.host(host), "the survivor")?;
            match survivor.report() {
                Some(_) => TransferSource::Member(survivor.endpoint()?),
                None => TransferSource::OfferedData(offering_endpoint(survivor)?),
            }
        }
    };
    Ok(TransferJob::Deliver(source, target.endpoint()?))
}

/// Returns where a host offers its data, which need not be the address that it enrolled with.
fn offering_endpoint(host: HostState) -> Result<Endpoint, NotObserved> {
    let offer = required(host.offer, "an offer")?;
    let mut endpoints = host.target.members.iter().chain(&host.target.moved);
    required(
        endpoints
            .find(|endpoint| endpoint.address == offer.address)
            .cloned(),
        "an enrolment",
    )
}

/// Stores since when a new host has been failing. A large restore takes as long as it takes, so only
/// a host that has fallen silent is given up.
pub(super) fn note_silence(
    group: &MachineGroup,
    restore: &RestoreState,
    now: Timestamp,
) -> Option<Action> {
    for (machine, host) in group.host_states() {
        if !host.host.stays() || restore.is_old(host.name()) {
            continue;
        }
        let is_failing = match host.probed {
            ProbeResult::Member(report, _) => report.revision < restore.revision_floor,
            ProbeResult::Mailbox { .. } => matches!(machine.enrolment_request, Some(Err(_))),
            ProbeResult::Unreachable(_) | ProbeResult::None => true,
        };
        let is_silent = is_failing && machine.enrolled().is_some();
        if is_silent != host.host.unhealthy_since.is_some() {
            let annotations = json!({names::UNHEALTHY_SINCE_ANNOTATION: is_silent.then_some(now)});
            return Some(metadata::health_action(
                machine,
                json!({"annotations": annotations}),
            ));
        }
    }
    None
}
