//! Which member of a cluster without a quorum has the most sound data.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::intake::CheckedSource;
use super::{Progress, RestoreRequest, old_cluster};
use crate::api::reason::Reason;
use crate::api::{capi, non_blank};
use crate::engine::membership::{HostData, Lifecycle, Platform};
use crate::engine::record::{Fence, RestoreSource, RestoreState};
use crate::engine::{Backend, EtcdState, HostState, SurvivorData};
use crate::etcd::probe::{Health, HealthProblem, ProbeResult};

/// How long a host has to offer its data. `bootstrap/rescue.sh` waits two minutes, and then copies
/// the database.
const OFFER_TIMEOUT: SignedDuration = SignedDuration::from_mins(3);

/// Whether anything speaks against the host's data: a comparison, an alarm, or another history.
fn is_unsound(host: HostState) -> bool {
    if host.host.data != HostData::Intact {
        return true;
    }
    match host.probed {
        ProbeResult::Member(
            _,
            Health::Bad(HealthProblem::OtherCluster | HealthProblem::Unmarked),
        ) => true,
        ProbeResult::Member(report, _) => report
            .alarms
            .iter()
            .any(|alarm| alarm.is_corruption() && alarm.member_id == report.member_id),
        _ => false,
    }
}

/// Returns the revision of the sound data that a host's member reports, or that the host offers.
pub fn revision(host: HostState) -> Option<i64> {
    if is_unsound(host) {
        return None;
    }
    let reported = host.report().map(|report| report.revision);
    reported.or(host.offer.map(|offer| offer.revision))
}

/// Returns the host with the highest revision, and that revision.
pub fn best<'a>(hosts: impl Iterator<Item = HostState<'a>>) -> Option<(HostState<'a>, i64)> {
    hosts
        .filter(|host| host.host.lifecycle != Lifecycle::Released)
        .filter_map(|host| Some((host, revision(host)?)))
        .max_by_key(|(host, revision)| (*revision, host.host.stays()))
}

/// Says what a person can do if the hosts of a lost quorum will not come back.
pub(in crate::engine) fn advice(etcd: &EtcdState) -> String {
    let advice = "If they are lost for good, an EtcdRestore can recover from a snapshot";
    // A member that has a leader may be taking writes through members that the manager cannot see,
    // and a message with its revision would change on every pass.
    match best(etcd.hosts()) {
        Some((host, revision)) if host.report().is_none_or(|report| report.leader == 0) => format!(
            "{advice}, or from survivor {} at revision {revision}, which may lack the last writes.",
            host.name()
        ),
        _ => format!("{advice}."),
    }
}

pub(super) fn named_by(request: &RestoreRequest) -> Option<&str> {
    non_blank(&request.object.spec.source.survivor.as_ref()?.machine)
}

/// Picks the survivor. The error is what the request waits for.
pub(super) fn choose(
    etcd: &EtcdState,
    request: &RestoreRequest,
    now: Timestamp,
) -> Result<CheckedSource, Progress> {
    let named = named_by(request);
    let candidates: Vec<_> = etcd
        .hosts()
        .filter(|host| named.is_none_or(|name| name == host.name()))
        .collect();

    let until = capi::created(&request.object) + OFFER_TIMEOUT;
    let awaited = names(candidates.iter().filter(|host| may_yet_offer(**host)));
    if !awaited.is_empty() && now < until {
        let hint = if named.is_none() {
            " To go on at once, name a survivor."
        } else {
            ""
        };
        let message = format!(
            "Waiting until {until:.0} for {awaited} to offer data on port 2378, as a host does two \
             minutes after a restart without a quorum.{hint}"
        );
        return Err(Progress::info(Reason::WaitingForSurvivors, message).until(Some(until)));
    }

    // A volume tells no revision, so it is taken only if there is no choice between volumes.
    let readable: Vec<_> = candidates
        .iter()
        .filter(|host| has_readable_volume(**host))
        .collect();
    let (host, revision) = match (best(candidates.iter().copied()), &readable[..]) {
        (Some((host, revision)), _) => (host, Some(revision)),
        (None, [only]) => (**only, None),
        (None, _) => return Err(no_survivor(etcd, named)),
    };
    Ok(CheckedSource {
        source: RestoreSource::Survivor {
            host: host.name().into(),
        },
        revision,
        version: host.details.version.clone(),
    })
}

fn names<'a>(hosts: impl Iterator<Item = &'a HostState<'a>>) -> String {
    hosts.map(|host| host.name()).collect::<Vec<_>>().join(", ")
}

fn may_yet_offer(host: HostState) -> bool {
    let may_be_up = host.probed.is_of_a_live_host() || !host.target.moved.is_empty();
    host.details.survivor_data == SurvivorData::Offer
        && may_be_up
        && host.host.data == HostData::Intact
        && revision(host).is_none()
}

fn has_readable_volume(host: HostState) -> bool {
    host.details.survivor_data == SurvivorData::Volume
        && !is_unsound(host)
        && !host.details.is_noted_for_remediation
}

fn no_survivor(etcd: &EtcdState, named: Option<&str>) -> Progress {
    let readable: Vec<_> = etcd
        .hosts()
        .filter(|host| has_readable_volume(*host))
        .collect();
    let message = match (etcd.platform(), named) {
        (Platform::Pods, _) if readable.is_empty() => {
            "There is no survivor to go by. No member has a volume with sound data. Restore a \
             snapshot."
                .into()
        }
        (Platform::Pods, _) => format!(
            "There is no survivor to go by. These members have usable volumes: {}. Name one in \
             spec.source.survivor.machine.",
            names(readable.iter())
        ),
        (Platform::Machines, _) => format!(
            "No member{} answers on port 2379 or offers its data on port 2378. Bring a host back, \
             or restore from a snapshot.",
            named
                .map(|name| format!(" on a Machine {name}"))
                .unwrap_or_default()
        ),
    };
    Progress::warning(Reason::NoSurvivor, format!("{message} Nothing is changed."))
}

/// Whether the old cluster is going on by itself. A survivor's data is worth restoring only while
/// the old cluster stands still.
pub(super) fn is_needless(etcd: &EtcdState, restore: &RestoreState) -> bool {
    let Some(survivor) = restore.survivor() else {
        return false;
    };
    if restore.fence != Fence::Open {
        return false;
    }
    let present = etcd.host(survivor).and_then(revision);
    let has_moved_on = restore.revision.is_some() && present > restore.revision;
    has_moved_on || old_cluster::has_quorum(etcd)
}

/// Starts again from a member that has come back with more data, which the fence would cut off.
pub(super) fn reconsider(
    backend: &dyn Backend,
    restore: &RestoreState,
    request: &RestoreRequest,
) -> Option<Progress> {
    let etcd = backend.etcd();
    let may_change = restore.survivor().is_some()
        && restore.fence == Fence::Open
        && named_by(request).is_none()
        && !old_cluster::is_in_doubt(etcd);
    if !may_change {
        return None;
    }
    let (host, revision) = best(old_cluster::hosts(etcd))?;
    if Some(revision) <= restore.revision {
        return None;
    }

    let name = host.name();
    let message = format!("Starting again from {name}, which is at revision {revision}.");
    let progress = Progress::info(Reason::Restoring, message);
    // The target may have the other survivor's data by now.
    if let Some(target) = restore.target_host()
        && etcd.host(&target.host).is_some()
    {
        return Some(progress.then(backend.discard(&target.host)));
    }
    Some(progress.then(etcd.amend_restore(|restore| {
        restore.source = RestoreSource::Survivor { host: name.into() };
        restore.revision = Some(revision);
        restore.kept = Some(name.into());
        restore.target = None;
    })))
}
