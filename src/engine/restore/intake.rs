//! From a request to a restore that has begun. Nothing else changes until the source is known to be
//! good.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::repeat::Run;
use super::{Progress, RETRY, RestoreRequest, old_cluster, request, survivor};
use crate::api::backup::Store;
use crate::api::condition::Cause;
use crate::api::reason::Reason;
use crate::api::restore::Outcome;
use crate::api::version::EtcdVersion;
use crate::engine::membership::Formation;
use crate::engine::record::{Fence, Founder, RestoreSource, RestoreState};
use crate::engine::{Action, Backend, EtcdState, Operation};
use crate::transfer::job::{SnapshotSelector, TransferJob};

/// The first release whose etcdutl can raise the revision.
const OLDEST: &str = "3.5.10";
/// Far more writes than a cluster takes while it is being restored.
pub const REVISION_MARGIN: i64 = 1_000_000_000;

/// A source that is known to be good.
pub(super) struct CheckedSource {
    pub source: RestoreSource,
    pub revision: Option<i64>,
    pub version: Option<EtcdVersion>,
}

/// Returns how the request stands that has yet to begin, if there is one.
pub(super) fn next(backend: &dyn Backend, now: Timestamp) -> Option<Progress> {
    let pending = request::pending(backend.etcd());
    match pending[..] {
        [] => None,
        [request] => Some(match check(backend, request, now) {
            Ok(source) => begin(backend, request, source, now),
            Err(progress) => progress,
        }),
        _ => Some(conflict(&pending)),
    }
}

/// Refuses requests that are pending together.
pub(super) fn conflict(pending: &[&RestoreRequest]) -> Progress {
    let names: Vec<_> = pending
        .iter()
        .map(|request| request.object.name_any())
        .collect();
    let message = format!(
        "EtcdRestores {} are all for this cluster. Nothing is changed until only one is left.",
        names.join(", ")
    );
    Progress::warning(Reason::RestoreConflict, message)
}

/// Returns the request's source. The error is what the request waits for, or how it ends.
fn check(
    backend: &dyn Backend,
    request: &RestoreRequest,
    now: Timestamp,
) -> Result<CheckedSource, Progress> {
    let etcd = backend.etcd();
    check_cluster(etcd, request, old_cluster::has_quorum(etcd))?;
    if let Some(obstacle) = backend.restore_obstacle(request) {
        return Err(obstacle);
    }
    check_source(etcd, request, now)
}

/// Checks that the cluster is in a state to be restored as the request asks.
pub(super) fn check_cluster(
    etcd: &EtcdState,
    request: &RestoreRequest,
    has_quorum: bool,
) -> Result<(), Progress> {
    // The founders may have been told to go ahead, so once formed they are an old cluster too.
    if matches!(etcd.membership.formation, Formation::Proposed(_)) && !etcd.has_held_data {
        let message = "Waiting for the cluster to finish forming.";
        return Err(Progress::info(Reason::WaitingForEtcd, message));
    }
    if request.snapshot.is_none() && has_quorum {
        let progress = Progress::info(Reason::QuorumPresent, "The cluster has a quorum.");
        return Err(progress.then(request.close(Outcome::Needless)));
    }
    Ok(())
}

pub(super) fn check_source(
    etcd: &EtcdState,
    request: &RestoreRequest,
    now: Timestamp,
) -> Result<CheckedSource, Progress> {
    let source = match &request.snapshot {
        Some(Ok((store, selector))) => check_snapshot(etcd, request, store, selector, now)?,
        // No watch tells of an EtcdSnapshot that belongs to another Cluster.
        Some(Err(cause)) => return Err(Progress::new(cause.clone()).until(Some(now + RETRY / 2))),
        None if old_cluster::is_in_doubt(etcd) => {
            return Err(old_cluster::wait_for_certainty(
                etcd,
                Reason::WaitingForEtcd,
            ));
        }
        None => survivor::choose(etcd, request, now)?,
    };
    check_version(etcd, source.version.as_ref()).map_err(|progress| match &source.version {
        Some(version) if may_take_version(etcd, version) => take_version(etcd, version),
        _ => progress,
    })?;
    Ok(source)
}

/// Whether the cluster is new, and has a version that is too low only by default.
fn may_take_version(etcd: &EtcdState, source: &EtcdVersion) -> bool {
    let is_new = etcd.membership.hosts.is_empty() && !etcd.is_committed();
    let default = etcd.default_version.as_ref();
    is_new && default.is_some_and(|default| default.minor() < source.minor())
}

fn take_version(etcd: &EtcdState, source: &EtcdVersion) -> Progress {
    let description = format!("Record etcd version {source}, which the data is from");
    let operation = etcd.amend_record(|record| record.etcd_version = source.to_string());
    let progress = Progress::info(Reason::CheckingSnapshot, "The snapshot needs a later etcd.");
    progress.then(Action::attempt("Record", description, operation))
}

/// Checks that the wanted version can restore data of the `source` version, as far as that is known.
pub(super) fn check_version(
    etcd: &EtcdState,
    source: Option<&EtcdVersion>,
) -> Result<(), Progress> {
    match mismatch(etcd.wanted_version.as_ref(), source) {
        Some(problem) => Err(Progress::warning(
            Reason::VersionMismatch,
            format!("{problem} Nothing is changed."),
        )),
        None => Ok(()),
    }
}

fn check_snapshot(
    etcd: &EtcdState,
    request: &RestoreRequest,
    store: &Store,
    selector: &SnapshotSelector,
    now: Timestamp,
) -> Result<CheckedSource, Progress> {
    let store = Box::new(store.clone());
    let id = format!("{} {selector:?}", request.id);
    let progress = match etcd.restores.result_of(&id).cloned() {
        Some(Ok(found)) => {
            return Ok(CheckedSource {
                source: RestoreSource::Snapshot {
                    store,
                    key: found.key,
                    replay: found.replay,
                },
                revision: found.revision,
                version: found.etcd_version.and_then(|version| version.parse().ok()),
            });
        }
        Some(Err(cause)) => {
            let message = format!("{} Nothing is changed.", cause.message);
            Progress::new(Cause { message, ..cause })
        }
        None => Progress::info(
            Reason::CheckingSnapshot,
            "Reading all of the snapshot, before anything is changed.",
        ),
    };
    let operation = Operation::Transfer(id.clone(), TransferJob::Check(store, selector.clone()));
    let start = Action::new("CheckSnapshot", "Check the snapshot", operation);
    Err(progress.transfer(etcd, &id, start, now))
}

/// Says why the wanted version cannot restore the source. A spec that cannot be read is reported
/// later, as an obstacle to new hosts.
fn mismatch(wanted: Option<&EtcdVersion>, source: Option<&EtcdVersion>) -> Option<String> {
    let wanted = wanted?;
    if OLDEST
        .parse()
        .is_ok_and(|oldest: EtcdVersion| *wanted < oldest)
    {
        return Some(format!(
            "The cluster's spec asks for etcd {wanted}, and a restore needs {OLDEST} or later."
        ));
    }
    let source = source?;
    if source.minor() <= wanted.minor() {
        return None;
    }
    Some(format!(
        "The data is from etcd {source}, which {wanted} cannot open. Raise the version in the \
         cluster's spec."
    ))
}

fn begin(
    backend: &dyn Backend,
    request: &RestoreRequest,
    source: CheckedSource,
    now: Timestamp,
) -> Progress {
    let etcd = backend.etcd();
    let name = source.source.name().clone();
    let progress = Progress::info(Reason::Restoring, format!("Restoring from {name}."));
    if let Some(earlier) = request::switched_to(etcd) {
        return progress.then(earlier.close(Outcome::Restored));
    }
    if request.object.stamp().is_none() {
        return progress.then(request.take_up());
    }
    let operation = etcd.amend_record(|record| {
        backend.list_hosts_in(record);
        record.restore = Some(initial_state(etcd, request, source, now));
    });
    let description = format!("Begin to restore from {name}");
    progress.then(Action::attempt("BeginRestore", description, operation).notable())
}

pub(super) fn initial_state(
    etcd: &EtcdState,
    request: &RestoreRequest,
    source: CheckedSource,
    now: Timestamp,
) -> RestoreState {
    let mut restore = RestoreState {
        id: request.id.clone(),
        source: source.source,
        revision: source.revision,
        revision_floor: revision_floor(etcd, now),
        old: Vec::new(),
        voters: Vec::new(),
        unaccounted: 0,
        kept: None,
        leaderless_since: None,
        target: None,
        marked: None,
        fence: Fence::Closed,
        // This restore takes over the fence of one that could not be called off.
        alarmed: etcd.restore().is_some_and(|called_off| called_off.alarmed),
        run: Some(Run::of(&request.object)),
        old_data: None,
    };
    restore.kept = restore.survivor().cloned();
    // Before the first proposal there is no old cluster, and any host will do for the new one.
    if etcd.is_committed() || etcd.has_held_data {
        note_old_cluster(etcd, &mut restore);
    }
    restore
}

fn note_old_cluster(etcd: &EtcdState, restore: &mut RestoreState) {
    let membership = &etcd.membership;
    restore.fence = Fence::Open;
    restore.unaccounted = membership.replicas.max(etcd.restores.reported_voters);
    for host in etcd.hosts() {
        let peer_url = host.host.peer_url.clone().unwrap_or_default();
        restore.old.push(Founder {
            host: host.name().into(),
            peer_url,
        });
        if host.details.has_served {
            restore.unaccounted = restore.unaccounted.saturating_sub(1);
            if host.host.stays() {
                restore.voters.push(host.name().into());
            }
        }
    }
    let without_host = membership
        .all_members()
        .filter(|member| membership.host_of(member).is_none())
        .map(|member| &member.peer_url);
    let followed = &etcd.clients.followed_members;
    let removed = etcd
        .record
        .iter()
        .flat_map(|record| record.former_peer_urls(followed));
    for peer_url in without_host.chain(removed) {
        restore.old.push(Founder {
            host: String::new(),
            peer_url: peer_url.clone(),
        });
    }
}

/// Returns a revision past any that the old cluster has reached. No cluster takes a write each
/// microsecond, so the time is past the revision even of one that cannot be asked.
fn revision_floor(etcd: &EtcdState, now: Timestamp) -> i64 {
    let reported = etcd
        .hosts()
        .filter_map(|host| Some(host.report()?.revision));
    let offered = etcd.hosts().filter_map(|host| Some(host.offer?.revision));
    let highest = reported.chain(offered).max().unwrap_or_default();
    now.as_microsecond()
        .max(highest.saturating_add(REVISION_MARGIN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_opens_on_its_own_minor_version_or_a_later_one() {
        let fits = |wanted: &str, source: &str| {
            mismatch(wanted.parse().ok().as_ref(), source.parse().ok().as_ref()).is_none()
        };
        assert!(fits("3.6.1", "3.6.17") && fits("3.7.1", "3.5.21") && fits("3.5.10", "unknown"));
        assert!(!fits("3.6.17", "3.7.1") && !fits("3.5.9", "3.5.9"));
    }
}
