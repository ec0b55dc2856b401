//! Whether the cluster that a restore replaces still has a quorum.
//!
//! Before the restore has begun, every host is an old one.

use super::Progress;
use crate::api::etcdadm_cluster::majority;
use crate::api::reason::Reason;
use crate::engine::{EtcdState, HostState, recovery};
use crate::etcd::probe::{Health, HealthProblem, ProbeResult};

pub(super) fn hosts(etcd: &EtcdState) -> impl Iterator<Item = HostState<'_>> {
    etcd.hosts().filter(|host| {
        etcd.restore()
            .is_none_or(|restore| restore.is_old(host.name()))
    })
}

/// Whether the host answers as the member whose word a quorum has just confirmed. Two hosts can
/// have one address, and then both do.
fn has_confirmed_quorum(etcd: &EtcdState, host: HostState) -> bool {
    let Some((_, report)) = etcd.preferred_voter() else {
        return false;
    };
    etcd.probe.member_list.is_some() && host.report() == Some(report)
}

/// Whether the quorum may be another cluster's. Without a record, one wiped or foreign host can
/// have a quorum of its own, and fencing that would stop nothing.
fn quorum_may_be_foreign(etcd: &EtcdState) -> bool {
    if etcd.is_committed() || etcd.membership.members.is_none() {
        return false;
    }
    !recovery::member_list_covers_most_hosts(etcd) || is_smaller_than_old_quorum(etcd)
}

/// Whether the etcd that answers has too few voters to be the cluster that the restore found. The
/// hosts cannot show that once the fence or the user has deleted most of them.
fn is_smaller_than_old_quorum(etcd: &EtcdState) -> bool {
    etcd.restore().is_some_and(|restore| {
        let old_voters = restore.voters.len().max(etcd.restores.reported_voters);
        etcd.membership.voters().count() < majority(old_voters)
    })
}

/// Whether the old cluster shows a quorum.
pub fn has_quorum(etcd: &EtcdState) -> bool {
    hosts(etcd).any(|host| has_confirmed_quorum(etcd, host)) && !quorum_may_be_foreign(etcd)
}

/// Whether any member of the old cluster says that it has a leader.
pub fn has_leader(etcd: &EtcdState) -> bool {
    hosts(etcd).any(|host| match host.probed {
        ProbeResult::Member(
            _,
            Health::Bad(HealthProblem::OtherCluster | HealthProblem::Unmarked),
        ) => false,
        ProbeResult::Member(report, _) => report.leader != 0,
        _ => false,
    })
}

/// Whether no survivor can be chosen yet. Without a record, a member that has a leader either has
/// a quorum or may belong to another cluster.
pub(super) fn is_in_doubt(etcd: &EtcdState) -> bool {
    !etcd.is_committed() && has_leader(etcd)
}

/// Waits for a leader to show a quorum, or to go. Only a person can tell another cluster's data
/// from this one's.
pub fn wait_for_certainty(etcd: &EtcdState, reason: Reason) -> Progress {
    if quorum_may_be_foreign(etcd)
        && let Some(host) = etcd.hosts().find(|host| has_confirmed_quorum(etcd, *host))
    {
        let noun = etcd.platform().noun();
        let mut message = format!(
            "There is no record of the old cluster, and the etcd on {} has a quorum without most \
             of the cluster's {noun}s. It may be another etcd, so it is left alone. To go on, \
             switch its hosts off.",
            host.name()
        );
        if etcd.restore().is_none() {
            message += &format!(" If it is the cluster, delete the {noun}s that are not in it.");
        }
        return Progress::warning(Reason::ClusterInDoubt, message);
    }
    Progress::info(
        reason,
        "Waiting to see whether the old cluster has a quorum.",
    )
}
