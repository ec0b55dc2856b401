//! Stores the queued segments, in order, however long the store takes.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Instant;

use super::{Loop, Shared};
use crate::snapshots::changes::Segment;
use crate::snapshots::{Archive, SnapshotError};

/// How soon a changed Secret of the store takes effect, unless the store refuses the old one.
const REOPEN_AFTER: Duration = Duration::from_secs(300);
/// After so many bytes of changes, it is worth asking whether a snapshot is due.
const UPKEEP_BYTES: u64 = 8 << 20;

/// An entry's share of the queue, which is given back when it is dropped.
pub(super) type Room = OwnedSemaphorePermit;

#[allow(dead_code, reason = "a `Room` is only held")]
pub(super) enum Queued {
    Segment(Segment, Room),
    /// Every write that was acknowledged by this time has been queued.
    Complete(Timestamp, Room),
    /// The reader has skipped revisions.
    Gap,
}

pub(super) async fn run(shared: &Shared, mut queue: UnboundedReceiver<Queued>) {
    let mut archive = None;
    let mut bytes = 0;
    while let Some(queued) = queue.recv().await {
        match &queued {
            Queued::Segment(segment, _) => {
                let mut failures = 0;
                while let Err(error) = save(shared, &mut archive, segment).await {
                    archive = None;
                    let cause = error.into();
                    shared.back_off(Loop::Writer, &mut failures, cause).await;
                }
                shared.set_problem(Loop::Writer, None);
                bytes += segment.span.bytes;
                if bytes >= UPKEEP_BYTES || failures > 0 {
                    bytes = 0;
                    shared.store_has_changed.notify_one();
                }
            }
            Queued::Complete(time, _) => {
                let state = &shared.state;
                if state.borrow().stored_until.is_none() {
                    (shared.wake)();
                }
                state.send_modify(|state| state.stored_until = Some(*time));
            }
            Queued::Gap => shared.store_has_changed.notify_one(),
        }
    }
}

async fn save(
    shared: &Shared,
    kept: &mut Option<(Archive, Instant)>,
    segment: &Segment,
) -> Result<(), SnapshotError> {
    let snapshot_requested = shared.state.borrow().snapshot_requested;
    let (archive, _) = match kept {
        Some(open) if open.1.elapsed() < REOPEN_AFTER && Some(open.1) > snapshot_requested => open,
        _ => kept.insert((shared.open_archive().await?, Instant::now())),
    };
    archive.save_segment(shared.id(), segment).await
}
