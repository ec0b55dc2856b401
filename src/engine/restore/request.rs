//! The EtcdRestores of a Cluster, and their status.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::repeat;
use super::snapshot::OldDataSnapshots;
use crate::api::backup::Store;
use crate::api::condition::{Cause, Condition, Conditions, Severity};
use crate::api::reason::Reason;
use crate::api::restore::{
    EtcdRestore, EtcdRestoreStatus, Outcome, RestoreRecord, STAMP_ANNOTATION,
};
use crate::engine::record::{OldData, RestoreSource};
use crate::engine::{Action, EtcdState, status};
use crate::objects::Handle;
use crate::transfer::job::{Findings, SnapshotSelector, TransferStatus};

/// What a pass has seen of a cluster's restores, beside the record.
#[derive(Default)]
pub struct Restores {
    pub requests: Vec<RestoreRequest>,
    pub transfer: TransferStatus,
    pub snapshots: OldDataSnapshots,
    /// How many voters status last listed.
    pub reported_voters: usize,
}

/// An EtcdRestore that has not been deleted.
pub struct RestoreRequest {
    pub object: EtcdRestore,
    pub id: String,
    /// Where its snapshot is, if its source is a snapshot and it has not ended.
    pub snapshot: Option<Result<(Store, SnapshotSelector), Cause>>,
}

impl Restores {
    /// Returns what came of the last attempt at a transfer.
    pub fn result_of(&self, transfer_id: &str) -> Option<&Result<Findings, Cause>> {
        if self.transfer.id != transfer_id {
            return None;
        }
        let (result, _) = self.transfer.last.as_ref()?;
        Some(result)
    }
}

impl EtcdState {
    /// Whether any EtcdRestore may still need the background transfer.
    pub fn needs_transfer(&self) -> bool {
        active(self).is_some() || !pending(self).is_empty()
    }
}

impl RestoreRequest {
    /// Whether the user vouches that the old hosts are off, and stay off.
    pub fn says_old_hosts_are_off(&self) -> bool {
        self.object.spec.old_hosts_are_off == Some(true)
    }

    /// Returns the action that stores the request's id on it, so that the id outlasts a move.
    pub(super) fn take_up(&self) -> Action {
        self.stamp(None, "Take up")
    }

    /// Returns the action that ends the request for good.
    pub(super) fn close(&self, outcome: Outcome) -> Action {
        self.stamp(Some(outcome), "Close")
    }

    fn stamp(&self, outcome: Option<Outcome>, verb: &str) -> Action {
        let stamp = json!(RestoreRecord::new(self.id.clone(), outcome)).to_string();
        let patch = json!({"metadata": {"annotations": {STAMP_ANNOTATION: stamp}}});
        let description = format!("{verb} EtcdRestore {}", self.object.name_any());
        Action::patch("StampRestore", Handle::of(&self.object), patch, description)
    }
}

fn open(etcd: &EtcdState) -> impl Iterator<Item = &RestoreRequest> {
    etcd.restores
        .requests
        .iter()
        .filter(|request| request.object.outcome().is_none())
}

pub(super) fn is_active(etcd: &EtcdState, request: &RestoreRequest) -> bool {
    etcd.restore()
        .is_some_and(|restore| restore.id == request.id)
}

pub(super) fn has_switched(etcd: &EtcdState, request: &RestoreRequest) -> bool {
    let restored = etcd
        .record
        .as_ref()
        .and_then(|record| record.restored.as_ref());
    restored.is_some_and(|restored| restored.id == request.id)
}

pub(super) fn refusal(etcd: &EtcdState, request: &RestoreRequest) -> Option<Cause> {
    repeat::refusal(etcd.record.as_ref(), &request.object)
}

/// Returns the request that the restore under way is for, unless it has been deleted or closed.
pub(super) fn active(etcd: &EtcdState) -> Option<&RestoreRequest> {
    open(etcd).find(|request| is_active(etcd, request))
}

/// Returns the request whose data the cluster has switched to, until it is closed.
pub(super) fn switched_to(etcd: &EtcdState) -> Option<&RestoreRequest> {
    open(etcd).find(|request| has_switched(etcd, request))
}

/// Returns the requests that have yet to begin, and may.
pub(super) fn pending(etcd: &EtcdState) -> Vec<&RestoreRequest> {
    open(etcd)
        .filter(|request| !is_active(etcd, request) && !has_switched(etcd, request))
        .filter(|request| refusal(etcd, request).is_none())
        .collect()
}

/// Returns each EtcdRestore with the status that it should have. `progress` is the plan's.
pub fn statuses<'a>(
    etcd: &'a EtcdState,
    progress: Option<&Cause>,
    now: Timestamp,
) -> Vec<(&'a EtcdRestore, EtcdRestoreStatus)> {
    let mut statuses = Vec::new();
    for request in &etcd.restores.requests {
        let mut status = request.object.status.clone().unwrap_or_default();
        status.observed_generation = request.object.metadata.generation;
        if let Some(restore) = etcd.restore()
            && restore.id == request.id
        {
            status.source = Some(restore.source.name().clone());
            status.revision = restore.revision;
            if let RestoreSource::Snapshot { replay, .. } = &restore.source {
                status.time = replay.map(|replay| status::time(replay.time));
            }
            status.old_data_snapshot = None;
            status.old_data_machine = None;
            match &restore.old_data {
                Some(OldData::Snapshot(name)) => status.old_data_snapshot = Some(name.clone()),
                Some(OldData::Member) => status.old_data_machine = restore.kept.clone(),
                None => {}
            }
        }
        let cause = why_not_ready(etcd, request, progress);
        Conditions::new(&mut status.conditions, now).set("Ready", cause);
        statuses.push((&request.object, status));
    }
    statuses
}

/// Returns the reason and the note of an EtcdRestore's event, if its new conditions tell of another
/// step than the old ones. A problem is no step, and is published as a warning.
pub fn step_event<'a>(old: &[Condition], new: &'a [Condition]) -> Option<(&'a str, &'a str)> {
    let old = old.iter().find(|condition| condition.kind == "Ready");
    let new = new.iter().find(|condition| condition.kind == "Ready")?;
    if new.is_true() {
        // `clusterctl move` drops the status of a finished restore, which does not finish again.
        if old?.is_true() {
            return None;
        }
        return Some(("Restored", "The restored cluster has all its members."));
    }
    if new.severity.as_deref() != Some("Info") || old.is_some_and(|old| old.reason == new.reason) {
        return None;
    }
    Some((new.reason.as_deref()?, new.message.as_deref()?))
}

fn why_not_ready(
    etcd: &EtcdState,
    request: &RestoreRequest,
    progress: Option<&Cause>,
) -> Option<Cause> {
    if let Some(outcome) = request.object.outcome() {
        return why_it_ended(outcome);
    }
    if has_switched(etcd, request) {
        return Some(completing(etcd));
    }
    if let Some(cause) = refusal(etcd, request) {
        return Some(cause);
    }
    if active(etcd).is_some_and(|active| active.id != request.id) {
        return why_it_ended(Outcome::Overlapped);
    }
    progress.cloned()
}

pub(super) fn why_it_ended(outcome: Outcome) -> Option<Cause> {
    let (reason, why) = match outcome {
        Outcome::Restored => return None,
        Outcome::Overlapped => (
            Reason::RestoreConflict,
            "Another restore of this cluster was under way.".into(),
        ),
        Outcome::Needless => (
            Reason::QuorumPresent,
            "The cluster has a quorum, so it needs no recovery.".into(),
        ),
        Outcome::Unknown => (
            Reason::RecordUnreadable,
            format!("Annotation {STAMP_ANNOTATION} cannot be read."),
        ),
    };
    let message = format!("{why} It will not run: delete it, and make another if need be.");
    Some(Cause::new(Severity::Error, reason, message))
}

fn completing(etcd: &EtcdState) -> Cause {
    let membership = &etcd.membership;
    let detail = if membership.members.is_none() {
        ", and shows no quorum. If that lasts, see its own conditions".into()
    } else if membership.is_whole() && !etcd.clients.have_switched {
        ". Waiting for new API servers".into()
    } else {
        let voters = membership
            .staying()
            .filter(|host| membership.is_healthy_voter(host))
            .count();
        format!(". Members: {voters} of {}", membership.replicas)
    };
    let message = format!("The restored cluster is the one in use{detail}.");
    Cause::new(Severity::Info, Reason::Completing, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ready(cause: Option<Cause>) -> Vec<Condition> {
        let mut conditions = Vec::new();
        Conditions::new(&mut conditions, Timestamp::UNIX_EPOCH).set("Ready", cause);
        conditions
    }

    #[test]
    fn each_step_and_the_end_have_one_event() {
        let fencing = ready(Some(Cause::new(
            Severity::Info,
            Reason::Fencing,
            "Stopping.",
        )));
        let stuck = ready(Some(Cause::new(
            Severity::Warning,
            Reason::RestoreFailed,
            "No.",
        )));
        let done = ready(None);
        assert_eq!(step_event(&[], &fencing), Some(("Fencing", "Stopping.")));
        assert_eq!(step_event(&fencing, &fencing), None);
        assert_eq!(step_event(&fencing, &stuck), None);
        assert_eq!(step_event(&fencing, &done).unwrap().0, "Restored");
        assert_eq!(step_event(&done, &done), None);
        assert_eq!(step_event(&[], &done), None);
    }
}
