//! Replaces a cluster's data: a new cluster on new hosts, a fence around the old one, and then the
//! switch.
//!
//! `intake` checks the source and begins the restore. `new_cluster` takes it to the switch, which
//! is one write of the record, and `call_off` undoes it before that. The back end delivers the data
//! and builds the fence, since those two depend on what the hosts are.

mod call_off;
mod intake;
mod new_cluster;
pub mod old_cluster;
pub mod preview;
mod progress;
pub mod repeat;
mod request;
pub mod snapshot;
pub mod survivor;

use k8s_openapi::jiff::Timestamp;

use super::membership::Planner;
use super::{Action, Backend, EtcdState};
use crate::api::restore::Outcome;
pub use intake::REVISION_MARGIN;
pub use new_cluster::admit_target;
pub use progress::{Progress, RETRY};
pub use request::{RestoreRequest, Restores, statuses, step_event};

/// Returns how the restore stands that is under way, being called off or asked for.
pub(super) fn next(backend: &dyn Backend, planner: Planner, now: Timestamp) -> Option<Progress> {
    let etcd = backend.etcd();
    let Some(restore) = etcd.restore() else {
        return intake::next(backend, now);
    };
    if !is_going_ahead(etcd) {
        return Some(call_off::next(backend, restore, now));
    }
    let request = request::active(etcd);
    let mut progress = new_cluster::next(backend, planner, restore, request, now);
    // A second request must not wait for this one's end, and then take the data back again.
    if let Some(late) = request::pending(etcd).first() {
        progress.actions.insert(0, late.close(Outcome::Overlapped));
    }
    Some(progress)
}

/// Returns the actions that end a restore after its switch.
pub(super) fn finish(etcd: &EtcdState) -> Vec<Action> {
    let mut actions = Vec::new();
    if let Some(request) = request::switched_to(etcd)
        && etcd.membership.is_whole()
        && etcd.clients.have_switched
    {
        actions.push(request.close(Outcome::Restored));
    }
    let objects = etcd.restores.requests.iter().map(|request| &request.object);
    if let Some(record) = etcd
        .record
        .as_ref()
        .and_then(|record| repeat::complete(record, objects))
    {
        let description = "Record a restore that has finished";
        actions.push(Action::new(
            "RecordRestore",
            description,
            etcd.write_record(&record),
        ));
    }
    actions
}

/// Whether a restore is under way, and is not being called off.
pub fn is_going_ahead(etcd: &EtcdState) -> bool {
    etcd.restore().is_some_and(|restore| {
        request::active(etcd).is_some() || new_cluster::is_irreversible(etcd, restore)
    })
}
