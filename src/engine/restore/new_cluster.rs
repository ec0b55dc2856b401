//! The new hosts of a restore, up to the switch. One of them, the target, gets the data and starts
//! as a cluster of one. The others join it after the switch.

use k8s_openapi::jiff::Timestamp;

use super::{Progress, RestoreRequest, survivor};
use crate::api::reason::Reason;
use crate::api::restore::Outcome;
use crate::engine::action::{Role, required};
use crate::engine::membership::{
    self, ControlPlaneHealth, Formation, HostProblem, Observed, Planner, Step, Wait,
};
use crate::engine::record::{Fence, Founder, Proposal, RestoreState, Restored};
use crate::engine::{
    Action, Backend, EtcdState, HostOperation, HostState, NotObserved, Operation, membership_action,
};
use crate::etcd::enrolment::Restoration;
use crate::etcd::member::{Change, FormationMark, Report};

/// Returns the target, unless it has been deleted.
fn target<'a>(etcd: &'a EtcdState, restore: &RestoreState) -> Option<HostState<'a>> {
    etcd.host(&restore.target_host()?.host)
        .filter(|target| target.host.stays())
}

/// Returns what the target's member says, once it leads itself on the restored data.
fn restored_report<'a>(etcd: &'a EtcdState, restore: &RestoreState) -> Option<&'a Report> {
    let report = target(etcd, restore)?.report()?;
    let is_restored =
        report.leader == report.member_id && report.revision >= restore.revision_floor;
    is_restored.then_some(report)
}

fn has_new_formation_id(report: &Report, restore: &RestoreState) -> bool {
    matches!(&report.formation, FormationMark::Holds(id) if Some(id) == restore.new_formation_id())
}

/// Whether the restore is past its point of no return. The target may have its formation id by then,
/// and an API server beside it takes writes. That stays true while the target is silent (rule 11).
pub(super) fn is_irreversible(etcd: &EtcdState, restore: &RestoreState) -> bool {
    let may_be_marked = is_marking_on_record(restore) && target(etcd, restore).is_some();
    may_be_marked || is_ready_to_switch(etcd, restore)
}

fn is_marking_on_record(restore: &RestoreState) -> bool {
    restore.marked.is_some() && restore.marked.as_ref() == restore.new_formation_id()
}

fn is_ready_to_switch(etcd: &EtcdState, restore: &RestoreState) -> bool {
    restore.fence == Fence::Closed
        && restored_report(etcd, restore)
            .is_some_and(|report| has_new_formation_id(report, restore))
}

pub(super) fn next(
    backend: &dyn Backend,
    planner: Planner,
    restore: &RestoreState,
    request: Option<&RestoreRequest>,
    now: Timestamp,
) -> Progress {
    let etcd = backend.etcd();
    if let Some(request) = request {
        if survivor::is_needless(etcd, restore) {
            let progress = Progress::info(Reason::QuorumPresent, "The quorum has come back.");
            return progress.then(request.close(Outcome::Needless));
        }
        if let Some(progress) = survivor::reconsider(backend, restore, request) {
            return progress;
        }
    }
    if is_ready_to_switch(etcd, restore) {
        return switch(backend, restore, now);
    }

    let hosts = new_hosts(backend, restore);
    let plan = planner(&hosts, now);
    let mut progress = match restore.target_host() {
        None => choose_target(etcd, restore, &hosts, &plan),
        Some(chosen) => advance_target(backend, restore, request, &chosen.host, now),
    };
    // Creating and replacing hosts comes first, so that they all boot at once.
    if let membership::Plan::Step(step) = &plan {
        progress
            .actions
            .splice(..0, action_for_new_hosts(backend, step, now));
    }
    progress.until(membership::deadline(&hosts, now))
}

/// Returns the planner's input for the new hosts alone, which are no cluster yet.
fn new_hosts(backend: &dyn Backend, restore: &RestoreState) -> Observed {
    let all = &backend.etcd().membership;
    let mut timeouts = all.timeouts;
    // Rule 11: a silent target may be taking writes from the API server beside it.
    let has_api_server = target(backend.etcd(), restore)
        .is_some_and(|target| target.host.control_plane != ControlPlaneHealth::None);
    if has_api_server && is_marking_on_record(restore) {
        timeouts.unhealthy = None;
    }
    Observed {
        max_surge: all.max_surge,
        formation: Formation::Restoring(restore.target_host().map(|target| target.host.clone())),
        hosts: all
            .hosts
            .iter()
            .filter(|host| !restore.is_old(&host.name))
            .cloned()
            .collect(),
        failure_domains: all.failure_domains.clone(),
        obstacle: all.obstacle.clone(),
        remediations: all.remediations.clone(),
        ..Observed::new(all.platform, backend.hosts_before_switch(), timeouts)
    }
}

fn action_for_new_hosts(backend: &dyn Backend, step: &Step, now: Timestamp) -> Option<Action> {
    if *step == Step::Withdraw {
        return Some(
            backend
                .etcd()
                .amend_restore(|restore| restore.target = None),
        );
    }
    // Only a commit can be refused, and the planner asks for none in a restore.
    membership_action::plan(backend, step, now).unwrap_or_default()
}

fn choose_target(
    etcd: &EtcdState,
    restore: &RestoreState,
    hosts: &Observed,
    plan: &membership::Plan,
) -> Progress {
    let ready = hosts
        .staying()
        .filter(|host| hosts.awaits_admission(host) && hosts.replace_reason(host).is_none())
        .filter_map(|host| {
            Some(Founder {
                host: host.name.clone(),
                peer_url: host.peer_url.clone()?,
            })
        });
    // A target at the address of an old member would need the fence sooner.
    if let Some(target) = ready.min_by_key(|target| restore.is_old_address(&target.peer_url)) {
        let progress = Progress::info(
            Reason::Restoring,
            format!("Restoring onto {}.", target.host),
        );
        let proposal = Proposal::new(vec![target]);
        return progress.then(etcd.amend_restore(|restore| restore.target = Some(proposal)));
    }
    if let membership::Plan::Wait(wait @ (Wait::CannotCreate(_) | Wait::NeverReached(_))) = plan {
        return Progress::warning(wait.reason(hosts.platform), wait.describe(hosts.platform));
    }
    let problems: Vec<_> = hosts.staying().map(|host| hosts.problem_of(host)).collect();
    let mut message = format!(
        "Waiting for a new host to restore onto. {}",
        HostProblem::list(&problems)
    );
    // The old cluster may have been reached only through an API that is now down.
    if !problems.is_empty() && hosts.staying().all(|host| host.is_unreached) {
        message += ". If that lasts, check that the manager has a route to the hosts.";
    }
    Progress::info(Reason::WaitingForHosts, message.trim_end())
}

/// Gets the data onto the target, fences the old cluster, and gives the target its formation id.
fn advance_target(
    backend: &dyn Backend,
    restore: &RestoreState,
    request: Option<&RestoreRequest>,
    name: &str,
    now: Timestamp,
) -> Progress {
    let etcd = backend.etcd();
    let target = target(etcd, restore);
    let report = restored_report(etcd, restore);

    if let (Some(target), Some(report)) = (target, report)
        && target
            .quota_bytes()
            .is_some_and(|quota| report.database_bytes >= quota)
    {
        let message = format!(
            "The restored database has {} MiB, which is over the quota. Raise {}.",
            report.database_bytes >> 20,
            etcd.quota_field
        );
        return Progress::warning(Reason::RestoreFailed, message);
    }
    // The fence comes as late as it can, so that the old cluster serves until the data is there.
    let needs_fence = report.is_some() || backend.fences_before_delivery(restore);
    if needs_fence && !backend.fence_holds(restore) {
        return backend.fence(restore, request, now);
    }
    match (target, report) {
        (Some(target), Some(report)) => mark_restored_data(etcd, restore, target, report),
        (Some(target), None) => backend.deliver(restore, target, now),
        (None, _) => Progress::info(
            Reason::Restoring,
            format!(
                "Restoring onto {name}: it is being deleted, and another host takes its place."
            ),
        ),
    }
}

/// Returns the operation that has the target start its member on the restored data.
pub fn admit_target(restore: &RestoreState) -> Result<Operation, NotObserved> {
    let proposal = required(restore.target.as_ref(), "the target of the restore")?;
    let restoration = Restoration {
        floor: restore.revision_floor,
        revision: restore.revision,
    };
    Ok(Operation::Host(HostOperation::Admit {
        hosts: proposal
            .founders
            .iter()
            .map(|founder| founder.host.clone())
            .collect(),
        admission: proposal.admission(Role::Restored(restoration)),
    }))
}

/// Disarms the alarms that came with the data, and then gives it the new formation id. The fence
/// must hold by now (rule 9).
fn mark_restored_data(
    etcd: &EtcdState,
    restore: &RestoreState,
    target: HostState,
    report: &Report,
) -> Progress {
    if !is_marking_on_record(restore) {
        let id = restore.new_formation_id().cloned();
        return switching().then(etcd.amend_restore(|restore| restore.marked = id));
    }
    let action = match report.alarms.first() {
        Some(alarm) => {
            let description = format!("Disarm the {} alarm that came with the data", alarm.name);
            Action::attempt(
                "DisarmAlarm",
                description,
                request(target, Change::Disarm(alarm.clone())),
            )
        }
        None => {
            let id = required(restore.new_formation_id(), "the target of the restore");
            let operation = id.and_then(|id| request(target, Change::Reform(id.clone())));
            Action::attempt(
                "MarkRestoredData",
                "Give the restored data a new formation id",
                operation,
            )
        }
    };
    switching().then(action.notable())
}

fn request(target: HostState, change: Change) -> Result<Operation, NotObserved> {
    Ok(Operation::Etcd(target.endpoint()?, change))
}

fn switching() -> Progress {
    Progress::info(Reason::Restoring, "Switching to the restored cluster.")
}

fn switch(backend: &dyn Backend, restore: &RestoreState, now: Timestamp) -> Progress {
    if let Some(progress) = backend.prepare_switch(restore) {
        return progress;
    }
    let operation = record_switch(backend, restore, now);
    switching().then(
        Action::attempt("SwitchCluster", "Switch to the restored cluster", operation).notable(),
    )
}

fn record_switch(
    backend: &dyn Backend,
    restore: &RestoreState,
    now: Timestamp,
) -> Result<Operation, NotObserved> {
    let etcd = backend.etcd();
    let report = required(restored_report(etcd, restore), "the restored member")?;
    etcd.amend_record(|record| {
        // The hosts that earlier restores have retired may still be there.
        let mut restored = match record.restored.take() {
            Some(earlier) => Restored {
                id: restore.id.clone(),
                at: now,
                ..earlier
            },
            None => Restored::new(restore.id.clone(), now),
        };
        backend.retire_old_hosts(restore, record, &mut restored);
        record.switch(report.cluster_id, restored);
    })
}
