//! Restarting a member on its own host and data, with new settings (rule 1).

use k8s_openapi::jiff::Timestamp;

use super::departure::unhealthy_voters;
use super::{Formation, Host, Observed, Plan, ReplaceReason, Rollout, Step, Wait, names};

/// How a host stands with updates in place. The default is that of a host that takes none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct InPlace {
    /// Why a Machine is to be updated, whether or not it could be now.
    pub reason: Option<ReplaceReason>,
    /// Until then a host that fails may be going back to what it had, and is not given up.
    pub healing_waits_until: Option<Timestamp>,
    /// The update that the host needs, and could take now.
    pub update: Option<Update>,
    pub restart: Restart,
    /// Whether the member has been told to restart, and may still serve. No step relies on its vote.
    pub is_about_to_stop: bool,
    /// Whether the host itself says that its member does not serve. The manager's probe is not
    /// enough for that, since the fault may be in the manager's route.
    pub is_down: bool,
}

/// What an update changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Update {
    Settings,
    /// The version of etcd changes, so the update waits with the rest of an upgrade.
    Version,
}

/// Whether a member runs with the settings that its host was last given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Restart {
    #[default]
    Finished,
    /// The member is about to stop or has just been started, and nothing is known to be wrong.
    UnderWay,
    /// The member should be ready by now, and is not.
    Overdue,
}

/// Updates a member that serves nobody, which can cost no vote.
pub(super) fn update_idle_member(observed: &Observed) -> Option<Step> {
    for host in observed.staying() {
        let is_allowed = match host.in_place.update {
            None => false,
            Some(Update::Settings) => true,
            Some(Update::Version) => observed.rollout == Rollout::Allowed,
        };
        if is_allowed && is_idle(observed, host) {
            return Some(Step::UpdateInPlace {
                host: host.name.clone(),
            });
        }
    }
    None
}

fn is_idle(observed: &Observed, host: &Host) -> bool {
    if matches!(observed.formation, Formation::Restoring(_)) {
        return true;
    }
    // The member may come up at any moment on its last update. If it is the last to be upgraded,
    // the whole cluster then moves to the new version, and the old one can no longer start.
    if host.in_place.update == Some(Update::Version) && host.in_place.restart == Restart::UnderWay {
        return false;
    }
    let runs_unseen = observed
        .member_of(host)
        .is_some_and(|member| observed.runs_unseen(member));
    host.in_place.is_down && !runs_unseen
}

/// Updates the hosts of an otherwise settled cluster one at a time, and the leader last. While a control
/// plane fails on any, only those are updated, since a corrected spec may be what they need.
pub(super) fn roll(observed: &Observed, plan: Plan) -> Plan {
    let is_restarting = |name: &str| {
        observed
            .host(name)
            .is_some_and(|host| host.in_place.restart == Restart::UnderWay)
    };
    match &plan {
        Plan::Settled => {}
        Plan::Wait(Wait::Unhealthy { members, .. } | Wait::Components(members))
            if members.iter().all(|member| is_restarting(&member.host)) =>
        {
            return Plan::Wait(Wait::Restarting(unfinished_hosts(observed)));
        }
        Plan::Wait(Wait::Components(_)) if is_only_wait(observed) => {}
        _ => return plan,
    }
    if observed
        .staying()
        .any(|host| host.in_place.restart != Restart::Finished)
    {
        return Plan::Wait(Wait::Restarting(unfinished_hosts(observed)));
    }
    // While members' data differs, etcd's initial check keeps even a sound one from starting.
    if observed.rollout == Rollout::Held || observed.is_data_undecided() {
        return plan;
    }
    let outdated = observed
        .staying()
        .filter(|host| host.in_place.update.is_some())
        .filter(|host| plan == Plan::Settled || !host.serves());
    match outdated.min_by_key(|host| (host.leads(), host.control_plane.rank())) {
        Some(host) => Plan::Step(Step::UpdateInPlace {
            host: host.name.clone(),
        }),
        None => plan,
    }
}

/// Whether nothing but control planes keeps the cluster from being settled.
fn is_only_wait(observed: &Observed) -> bool {
    let has_no_learner = observed.all_members().all(|member| !member.learner);
    has_no_learner && unhealthy_voters(observed).is_empty() && observed.deleted().next().is_none()
}

fn unfinished_hosts(observed: &Observed) -> Vec<String> {
    names(observed.staying().filter(|host| {
        host.in_place.update.is_some() || host.in_place.restart != Restart::Finished
    }))
}
