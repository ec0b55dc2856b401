//! Makes sure that the old cluster will never take another write (rule 9).
//!
//! An old cluster that has a quorum gets a CORRUPT alarm, which refuses all writes. One that has
//! none loses so many Machines that it can never get one.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::delete_without_drain;
use crate::api::names;
use crate::api::pool::PoolMachine;
use crate::api::reason::Reason;
use crate::engine::membership::{Host, HostProblem, Protection};
use crate::engine::record::{Fence, OldData, RestoreState};
use crate::engine::restore::{Progress, RestoreRequest, old_cluster, snapshot, survivor};
use crate::engine::{Action, EtcdState};
use crate::etcd::member::Change;
use crate::etcd::routes::RouteState;
use crate::members::machines::{MachineGroup, MachineState, reach};

/// An alarm can be undone and a deletion cannot, so an election is waited out for this long.
const ELECTION: SignedDuration = SignedDuration::from_secs(15);
/// How long before the fence a snapshot may have been taken, and still stand for the old data.
const FRESH_SNAPSHOT: SignedDuration = SignedDuration::from_mins(10);

/// Whether the fence holds. A closed one opens again if someone disarms the alarm, or if hosts that
/// were said to be off come back.
pub fn holds(etcd: &EtcdState, restore: &RestoreState) -> bool {
    restore.fence == Fence::Closed
        && (etcd.has_unnamed_corruption_alarm() || !old_cluster::has_quorum(etcd))
}

/// Holds a restore back while old hosts are reached only through their own API, which the fence would stop.
pub fn wait_for_route(etcd: &EtcdState) -> Option<Progress> {
    let has_old_cluster = etcd.is_committed() || etcd.has_held_data;
    if !has_old_cluster || !matches!(etcd.probe.route, RouteState::Relayed(_)) {
        return None;
    }
    let message = format!(
        "The manager reaches the hosts only through the Kubernetes API, which a restore stops. \
         Nothing is changed. {}",
        reach::ADD_A_ROUTE
    );
    Some(Progress::warning(Reason::NoRouteToHosts, message))
}

/// Stores since when the old cluster has had no leader.
pub(super) fn note_leader(
    etcd: &EtcdState,
    restore: &RestoreState,
    now: Timestamp,
) -> Option<Action> {
    let is_leaderless = !old_cluster::has_leader(etcd);
    if restore.fence != Fence::Open || is_leaderless == restore.leaderless_since.is_some() {
        return None;
    }
    Some(etcd.amend_restore(|restore| restore.leaderless_since = is_leaderless.then_some(now)))
}

pub fn next(
    group: &MachineGroup,
    restore: &RestoreState,
    request: Option<&RestoreRequest>,
    now: Timestamp,
) -> Progress {
    let etcd = &group.etcd;
    // Under an alarm the API has stopped already, and the connections that are left are the only way on.
    if !etcd.has_unnamed_corruption_alarm()
        && let Some(progress) = wait_for_route(etcd)
    {
        return progress;
    }
    let fencing = Fencing {
        group,
        etcd,
        restore,
        kept: pick_host_to_keep(etcd, restore),
        now,
    };
    if old_cluster::has_quorum(etcd) {
        return snapshot::save_old_data(etcd, restore, request, now)
            .unwrap_or_else(|| fencing.raise_alarm());
    }

    let election_over = restore.leaderless_since.map(|since| since + ELECTION);
    let may_be_electing =
        restore.fence == Fence::Open && election_over.is_none_or(|time| now < time);
    if may_be_electing || old_cluster::has_leader(etcd) {
        return old_cluster::wait_for_certainty(etcd, Reason::Fencing).until(election_over);
    }
    if group.api_answers {
        let message = "The Kubernetes API still works, so the old cluster has a quorum that the \
                       manager cannot reach. Nothing is fenced or deleted. Mend the route to its \
                       hosts, or switch them off.";
        return Progress::warning(Reason::EtcdUnreachable, message);
    }
    if request.is_some_and(RestoreRequest::says_old_hosts_are_off) {
        let progress = Progress::info(Reason::Fencing, "The old hosts are said to be off.");
        return progress.then(fencing.advance(Fence::Closed));
    }
    fencing.delete_old_machines()
}

fn is_staying_old_host(restore: &RestoreState, host: &Host) -> bool {
    restore.is_old(&host.name) && host.stays()
}

/// Returns the staying old host that has the most data, as far as any tells.
fn best_staying_host(etcd: &EtcdState, restore: &RestoreState) -> Option<String> {
    let staying = etcd
        .hosts()
        .filter(|host| is_staying_old_host(restore, host.host));
    let (host, _) = survivor::best(staying)?;
    Some(host.name().into())
}

/// Picks the old host that the fence spares, so that the old data outlasts a restore that fails.
pub fn pick_host_to_keep(etcd: &EtcdState, restore: &RestoreState) -> Option<String> {
    if let Some(name) = &restore.kept
        && let Some(host) = etcd.membership.host(name)
        && (is_staying_old_host(restore, host) || restore.survivor() == Some(name))
    {
        return Some(name.clone());
    }
    if let Some(name) = best_staying_host(etcd, restore) {
        return Some(name);
    }
    // A host that is up may yet offer its data.
    let voters = restore.voters.iter().filter_map(|name| etcd.host(name));
    let voter = voters
        .filter(|voter| is_staying_old_host(restore, voter.host))
        .min_by_key(|voter| !voter.probed.is_of_a_live_host())?;
    Some(voter.name().into())
}

/// What one reconcile knows while it fences the old Machines.
struct Fencing<'a> {
    group: &'a MachineGroup,
    etcd: &'a EtcdState,
    restore: &'a RestoreState,
    /// The old host that the fence spares.
    kept: Option<String>,
    now: Timestamp,
}

impl Fencing<'_> {
    fn old_machines(&self) -> impl Iterator<Item = (&MachineState, &Host)> {
        self.group
            .hosts()
            .filter(|(_, host)| self.restore.is_old(&host.name))
    }

    /// Returns the action that records the fence's next state, and where the old data is then.
    fn advance(&self, fence: Fence) -> Action {
        if let Some(action) = self.etcd.restores.snapshots.drop_untaken() {
            return action;
        }
        self.etcd.amend_restore(|restore| {
            restore.fence = fence;
            restore.kept = self.kept.clone();
            restore.old_data = self.old_data();
        })
    }

    /// Returns where the old cluster's data will be if the fence advances now.
    fn old_data(&self) -> Option<OldData> {
        if self.restore.old_data == Some(OldData::Member) {
            return Some(OldData::Member);
        }
        let kept = self.kept.as_ref().and_then(|name| self.etcd.host(name));
        let saved = self.etcd.restores.snapshots.taken_for(self.restore);
        if let Some(saved) = &saved {
            let is_fresh = self.now.duration_since(saved.taken_at) <= FRESH_SNAPSHOT;
            let has_all = kept
                .and_then(survivor::revision)
                .is_some_and(|revision| revision <= saved.revision);
            if is_fresh || has_all {
                return Some(OldData::Snapshot(saved.name.clone()));
            }
        }
        // A survivor's data is what the new cluster starts from, unless the old one has gone on.
        let is_overwritten =
            self.restore.survivor().is_none() || old_cluster::has_quorum(self.etcd);
        // A host that is off still has its disk, and the fence may have asked for it to be off.
        if is_overwritten && kept.is_some() {
            return Some(OldData::Member);
        }
        saved.map(|saved| OldData::Snapshot(saved.name))
    }

    /// Fences a cluster that has a quorum. The alarm is on record before it is raised, so that
    /// calling the restore off disarms it.
    fn raise_alarm(&self) -> Progress {
        let action = if self.etcd.has_unnamed_corruption_alarm() {
            self.advance(Fence::Closed)
        } else if self.restore.alarmed {
            let operation = self.etcd.request(Change::Fence);
            Action::attempt(
                "FenceCluster",
                "Stop all writes to the old cluster",
                operation,
            )
            .notable()
        } else {
            self.etcd.amend_restore(|restore| restore.alarmed = true)
        };
        Progress::info(Reason::Fencing, "Stopping all writes to the old cluster.").then(action)
    }

    /// Fences a cluster that has no quorum, by deleting all its Machines but the one that is kept.
    fn delete_old_machines(&self) -> Progress {
        if let Some(why) = self.why_deletion_cannot_fence() {
            return self.ask_for_confirmation(format!(
                "Deleting Machines cannot fence the old cluster, since {why}. Make sure that those \
                 hosts are off and stay off, then set spec.oldHostsAreOff on the EtcdRestore."
            ));
        }
        let (machines, hosts): (Vec<_>, Vec<_>) = self
            .old_machines()
            .filter(|(_, host)| Some(&host.name) != self.kept.as_ref())
            .unzip();
        if hosts.is_empty() {
            let progress =
                Progress::info(Reason::Fencing, "Too few old hosts are left for a quorum.");
            return progress.then(self.advance(Fence::Closed));
        }

        // Rule 11.
        let silent: Vec<_> = reach::may_be_serving(self.group)
            .into_iter()
            .filter(|host| Some(&host.name) != self.kept.as_ref())
            .map(|host| self.etcd.membership.problem_of(host))
            .collect();
        if !silent.is_empty() {
            return self.ask_for_confirmation(format!(
                "These old hosts do not answer the manager, and may be taking writes all the same: \
                 {}. None is deleted. Mend the route to them; or make sure that they are off and \
                 stay off, then set spec.oldHostsAreOff on the EtcdRestore.",
                HostProblem::list(&silent)
            ));
        }
        // Rule 12.
        if let Some(paused) = hosts
            .iter()
            .find(|host| host.protection == Some(Protection::Paused))
        {
            return self.ask_for_confirmation(format!(
                "Fencing the old cluster takes the deletion of {}, which is paused. Take that \
                 annotation off; or make sure that the old hosts are off and stay off, then set \
                 spec.oldHostsAreOff on the EtcdRestore.",
                paused.name
            ));
        }

        let names: Vec<_> = hosts.iter().map(|host| host.name.as_str()).collect();
        let message = format!(
            "The old cluster has no quorum. So that it never gets one, waiting for the deletion of \
             {}. If that cannot finish, make sure that their hosts stay off, and set \
             spec.oldHostsAreOff on the EtcdRestore.",
            names.join(", ")
        );
        let progress = Progress::info(Reason::Fencing, message);
        if self.restore.fence == Fence::Open {
            return progress.then(self.advance(Fence::Closing));
        }
        progress.then(delete_without_drain(
            machines.iter().map(|machine| &machine.parts.machine),
        ))
    }

    fn why_deletion_cannot_fence(&self) -> Option<String> {
        let is_pooled = self.old_machines().any(|(machine, _)| {
            machine
                .parts
                .machine
                .spec
                .infrastructure_ref
                .is::<PoolMachine>()
        });
        if is_pooled {
            return Some(
                "a pool's host that cannot be wiped keeps its data, and may come back".into(),
            );
        }
        // The members that remain are no quorum if at least as many voters have gone.
        let going = self
            .restore
            .voters
            .iter()
            .filter(|name| Some(*name) != self.kept.as_ref());
        let remaining = self
            .restore
            .unaccounted
            .saturating_add(self.kept.is_some().into());
        if going.count() >= remaining {
            return None;
        }
        Some(match (&self.kept, self.restore.unaccounted) {
            (Some(name), 0) => format!("{name}, which is kept, could be a quorum by itself"),
            (_, count) => {
                format!(
                    "the old cluster may have members on hosts without a Machine: up to {count}"
                )
            }
        })
    }

    /// Waits for the user to switch hosts off. It first records which host to keep, since nothing
    /// tells which has the most data once they are off.
    fn ask_for_confirmation(&self, message: String) -> Progress {
        let progress = Progress::warning(Reason::WaitingForConfirmation, message);
        if self.restore.kept.is_some() || best_staying_host(self.etcd, self.restore).is_none() {
            return progress;
        }
        progress.then(
            self.etcd
                .amend_restore(|restore| restore.kept = self.kept.clone()),
        )
    }
}

/// Leaves a stacked member that is kept without a quorum. A fenced etcd still answers reads, so one
/// that is a quorum by itself would have its API server serve old data for as long as it stays.
pub fn stop_reads(etcd: &EtcdState, restore: &RestoreState) -> Option<Progress> {
    let is_stacked = etcd.owner.label == names::QUORATE_LABEL;
    let is_own_quorum = old_cluster::has_quorum(etcd) && etcd.membership.voters().count() == 1;
    if restore.old_data != Some(OldData::Member) || !is_stacked || !is_own_quorum {
        return None;
    }
    let description = "Stop the old cluster from answering reads";
    let action = Action::attempt(
        "BreakOldQuorum",
        description,
        etcd.request(Change::BreakQuorum),
    );
    let message = "Stopping the old cluster from answering reads.";
    Some(Progress::info(Reason::Restoring, message).then(action.notable()))
}
