//! Judges the health of members from their reports. No I/O.

use super::{Identity, ProbeResult};
use crate::api::etcdadm_cluster::majority;
use crate::etcd::keys::FORMATION_KEY;
use crate::etcd::member::{FormationMark, Report};

/// etcd itself stops taking writes when it has this many entries to apply.
const MAX_LAG: u64 = 5000;
/// Members are sampled a moment apart, so under load even one that keeps up seems a little behind.
const CAUGHT_UP_LAG: u64 = 1000;

pub(super) const MIB: u64 = 1024 * 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Good { caught_up: bool },
    Bad(HealthProblem),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum HealthProblem {
    #[error("it belongs to another etcd cluster")]
    OtherCluster,
    #[error("it has no leader")]
    NoLeader,
    #[error("it is more than {MAX_LAG} entries behind")]
    Behind,
    #[error("key {FORMATION_KEY} is missing, so its data may not be this cluster's")]
    Unmarked,
}

/// Sets the health of each member. That needs all reports, because a member cannot tell by itself that it is behind.
pub(super) fn judge(results: &mut [ProbeResult], identity: Option<&Identity>, floor: Option<i64>) {
    let identity = identity
        .cloned()
        .or_else(|| majority_identity(results, floor));
    let identity = identity.as_ref();
    let committed = reports(results)
        .filter(|report| !is_stranger(report, identity, floor))
        .map(|report| report.committed)
        .max()
        .unwrap_or_default();
    for result in results {
        let ProbeResult::Member(report, health) = result else {
            continue;
        };
        let lag = committed.saturating_sub(report.applied);
        *health = if is_stranger(report, identity, floor) {
            Health::Bad(HealthProblem::OtherCluster)
        } else if report.leader == 0 {
            Health::Bad(HealthProblem::NoLeader)
        } else if lag > MAX_LAG {
            Health::Bad(HealthProblem::Behind)
        } else if identity.is_some() && report.formation == FormationMark::Missing {
            Health::Bad(HealthProblem::Unmarked)
        } else {
            Health::Good {
                caught_up: !report.learner || lag <= CAUGHT_UP_LAG,
            }
        };
    }
}

fn reports(results: &[ProbeResult]) -> impl Iterator<Item = &Report> {
    results.iter().filter_map(|result| match result {
        ProbeResult::Member(report, _) => Some(report),
        _ => None,
    })
}

fn has_restored_data(report: &Report, floor: Option<i64>) -> bool {
    floor.is_some_and(|floor| report.revision >= floor)
}

/// Returns whether a member belongs to another cluster, or to another history of this one.
fn is_stranger(report: &Report, identity: Option<&Identity>, floor: Option<i64>) -> bool {
    if has_restored_data(report, floor) {
        return true;
    }
    let Some(identity) = identity else {
        return false;
    };
    report.cluster_id != identity.cluster_id
        || matches!(&report.formation, FormationMark::Holds(id) if *id != identity.formation_id)
}

/// Returns the cluster that most members say they belong to. Without a record, one stranger could otherwise speak for all.
fn majority_identity(results: &[ProbeResult], floor: Option<i64>) -> Option<Identity> {
    let reports: Vec<_> = reports(results)
        .filter(|report| !has_restored_data(report, floor))
        .collect();
    for report in &reports {
        let FormationMark::Holds(id) = &report.formation else {
            continue;
        };
        let agreeing = reports.iter().filter(|other| {
            other.cluster_id == report.cluster_id && other.formation == report.formation
        });
        if agreeing.count() >= majority(reports.len()) {
            return Some(Identity {
                cluster_id: report.cluster_id,
                formation_id: id.clone(),
            });
        }
    }
    None
}

/// Returns a database's size in MiB, rounded up to two digits, so that its steady growth rarely changes status.
pub fn coarse_mebibytes(bytes: u64) -> u64 {
    let exact = bytes.div_ceil(MIB).max(1);
    exact.next_multiple_of(10_u64.pow(exact.ilog10().saturating_sub(1)))
}

/// Returns the results without what changes in a busy cluster that is otherwise stable.
pub(super) fn coarse(results: &[ProbeResult]) -> Vec<ProbeResult> {
    let mut results = results.to_vec();
    for result in &mut results {
        match result {
            ProbeResult::Member(report, _) => coarsen(report),
            ProbeResult::Mailbox { index, .. } => *index = 0,
            ProbeResult::None | ProbeResult::Unreachable(_) => {}
        }
    }
    results
}

fn coarsen(report: &mut Report) {
    report.address = [0; 4].into();
    report.term = 0;
    report.committed = 0;
    report.applied = 0;
    report.database_bytes = coarse_mebibytes(report.database_bytes);
    report.free_bytes = (report.free_bytes / MIB + 1).ilog2().into();
    // Without a leader the revision stands still, and tells which member has the most data.
    if report.leader != 0 {
        report.revision = 0;
    }
}
