//! The snapshot that a restore takes of the data that it is about to overwrite.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::{Progress, RestoreRequest, old_cluster};
use crate::api::backup::{EtcdSnapshot, Manifest, RESTORE_LABEL, Trigger};
use crate::api::reason::Reason;
use crate::engine::record::{Fence, RestoreState};
use crate::engine::{Action, EtcdState, Operation};
use crate::objects::Handle;

/// The EtcdSnapshots that a cluster's restores have asked for. They are read only while a restore
/// is under way.
#[derive(Default)]
pub struct OldDataSnapshots {
    /// Whether the cluster has a `spec.backup`.
    pub has_store: bool,
    pub objects: Vec<EtcdSnapshot>,
}

impl OldDataSnapshots {
    fn requested_for(&self, restore: &RestoreState) -> Option<&EtcdSnapshot> {
        self.objects
            .iter()
            .find(|snapshot| snapshot.labels().get(RESTORE_LABEL) == Some(&restore.id))
    }

    /// Returns the manifest of the restore's snapshot, once that has been verified.
    pub fn taken_for(&self, restore: &RestoreState) -> Option<Manifest> {
        Some(self.requested_for(restore)?.record()?.manifest)
    }

    /// Deletes a snapshot that is no longer waited for. Taken after the switch, it would hold the
    /// new data under a false name.
    pub fn drop_untaken(&self) -> Option<Action> {
        let untaken = self
            .objects
            .iter()
            .find(|snapshot| snapshot.record().is_none())?;
        let description = format!(
            "Delete EtcdSnapshot {}, which the restore no longer waits for",
            untaken.name_any()
        );
        Some(Action::delete(
            "DropSnapshot",
            Handle::of(untaken),
            description,
        ))
    }
}

/// Whether a snapshot of the old data is wanted, and the old cluster is fit to give one. A preview
/// may know of the store and the quorum only from the spec and the status, so those are passed in.
pub(super) fn should_save_old_data(
    etcd: &EtcdState,
    restore: &RestoreState,
    request: Option<&RestoreRequest>,
    has_store: bool,
    has_quorum: bool,
) -> bool {
    let is_declined =
        request.is_some_and(|request| request.object.spec.skip_snapshot == Some(true));
    let is_possible = etcd.is_committed()
        && has_quorum
        && !etcd.has_corruption_alarm()
        && !restore.alarmed
        && restore.fence == Fence::Open;
    has_store && !is_declined && is_possible
}

/// Takes a snapshot of an old cluster that is fit to be copied. Returns nothing once the fence may
/// follow.
pub fn save_old_data(
    etcd: &EtcdState,
    restore: &RestoreState,
    request: Option<&RestoreRequest>,
    now: Timestamp,
) -> Option<Progress> {
    let snapshots = &etcd.restores.snapshots;
    let has_quorum = old_cluster::has_quorum(etcd);
    if !should_save_old_data(etcd, restore, request, snapshots.has_store, has_quorum)
        || snapshots.taken_for(restore).is_some()
    {
        return None;
    }

    let Some(snapshot) = snapshots.requested_for(restore) else {
        let message = "Taking a snapshot of the data that is to be overwritten.";
        let progress = Progress::info(Reason::WaitingForSnapshot, message);
        return Some(progress.then(request_snapshot(etcd, restore, now)));
    };
    let waiting = format!(
        "Waiting for EtcdSnapshot {}, of the data that is to be overwritten.",
        snapshot.name_any()
    );
    let Some((_, problem)) = snapshot.failure() else {
        return Some(Progress::info(Reason::WaitingForSnapshot, waiting));
    };
    let advice =
        "To keep the data on an old member instead, set spec.skipSnapshot on the EtcdRestore.";
    Some(Progress::warning(
        Reason::WaitingForSnapshot,
        format!("{waiting} {problem} {advice}"),
    ))
}

fn request_snapshot(etcd: &EtcdState, restore: &RestoreState, now: Timestamp) -> Action {
    let mut labels = etcd.owner.labels.clone();
    labels.insert(RESTORE_LABEL.into(), restore.id.clone());
    let snapshot = EtcdSnapshot::triggered(Trigger::Restore, labels, &etcd.owner.reference, now);
    let description = "Ask for a snapshot of the data that the restore overwrites";
    Action::new(
        "RequestSnapshot",
        description,
        Operation::CreateSnapshot(Box::new(snapshot)),
    )
    .notable()
}
