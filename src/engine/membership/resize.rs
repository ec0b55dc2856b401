//! Joining and leaving a cluster that has formed.

use k8s_openapi::jiff::Timestamp;

use super::departure::{
    has_lasting_host, has_serving_host, is_needed_by_control_plane, leave, may_leave,
    unhealthy_voters,
};
use super::quorum::{Votes, majority};
use super::{
    Contact, ControlPlaneHealth, Host, Lifecycle, Member, Observed, Plan, Step, Wait, names,
    placement, promotion, remediation, surplus,
};

pub(super) fn plan(observed: &Observed, founders: &[String], now: Timestamp) -> Plan {
    // Rule 5.
    if !Votes::of(observed).has_quorum() {
        return Plan::Wait(wait_for_quorum(observed));
    }
    if let Some(step) = step_that_changes_no_member(observed, founders, now) {
        return Plan::Step(step);
    }

    let learner = observed.all_members().find(|member| member.learner);
    let mut departing: Vec<_> = observed
        .all_members()
        .filter(|member| !observed.host_of(member).is_some_and(Host::stays))
        .collect();
    let is_idle = learner.is_none()
        && departing
            .iter()
            .all(|member| waits_for_others(observed, member));

    let mut first_wait = match surplus::pick_host(observed, is_idle, now) {
        Ok(Some(host)) => return Plan::Step(Step::delete(observed, host)),
        Ok(None) => None,
        Err(wait) => Some(wait),
    };

    // Rule 2. A learner also refuses to start if the member list has changed since it got one.
    if let Some(learner) = learner {
        return plan_beside_learner(observed, learner, &departing, now);
    }

    departing.sort_by_key(|member| departure_order(observed, member));
    for member in departing {
        match may_leave(observed, member, now) {
            Ok(()) => return leave(observed, member, now),
            Err(wait) => first_wait = first_wait.or(Some(wait)),
        }
    }
    if let Some(host) = pick_learner(observed, is_idle, now) {
        return Plan::Step(Step::AddLearner {
            host: host.name.clone(),
        });
    }

    // Old members wait for the API servers, and those wait for the new members. The last is the
    // wait that a user can act on.
    let is_indirect =
        matches!(first_wait, Some(Wait::Listed { .. })) && !observed.problems().is_empty();
    let wait = if is_indirect {
        unfinished_work(observed).or(first_wait)
    } else {
        first_wait.or_else(|| unfinished_work(observed))
    };
    wait.map_or(Plan::Settled, Plan::Wait)
}

fn wait_for_quorum(observed: &Observed) -> Wait {
    if observed.members.is_none() && observed.hosts.iter().any(|host| observed.answers(host)) {
        return Wait::Unconfirmed;
    }
    let silent = observed.hosts.iter().filter(|host| {
        host.peer_url.is_some() && !observed.answers(host) && !observed.awaits_admission(host)
    });
    Wait::NoQuorum(silent.map(|host| observed.problem_of(host)).collect())
}

/// Returns a step that leaves the member list as it is, and so need wait for no other.
fn step_that_changes_no_member(
    observed: &Observed,
    founders: &[String],
    now: Timestamp,
) -> Option<Step> {
    // Rule 4: a host goes only when it has no member.
    for host in &observed.hosts {
        if host.lifecycle == Lifecycle::Leaving && observed.member_of(host).is_none() {
            return Some(Step::Release {
                host: host.name.clone(),
            });
        }
    }
    for host in observed.staying() {
        let is_late_founder = founders.contains(&host.name) && observed.voter_of(host).is_some();
        if is_late_founder && observed.awaits_admission(host) {
            return Some(Step::AdmitFounders {
                hosts: vec![host.name.clone()],
            });
        }
    }
    // A host that another change overtakes before it votes would only have to be replaced again.
    if observed.can_create_hosts() {
        for host in observed.staying() {
            if observed.is_replaceable(host) && observed.voter_of(host).is_none() {
                return Some(Step::delete(observed, host));
            }
        }
    }
    remediation::remediate_failed_host(observed, now)
}

/// Whether a departing member waits for API servers, a drain or a new control plane. That can take
/// long, so other changes do not wait for it.
fn waits_for_others(observed: &Observed, member: &Member) -> bool {
    let Some(host) = observed.host_of(member) else {
        return false;
    };
    if observed.is_kept_for_clients(host) {
        return true;
    }
    observed.is_healthy_voter(host)
        && (host.draining_node || is_needed_by_control_plane(observed, host))
}

/// Ranks departing members; the lowest goes first. That is a dead one, and then one that has been
/// asked to stop, whose vote cannot be counted on. Next is one whose API server has been asked to
/// stop, since no other may be asked meanwhile. The leader is the last.
fn departure_order(observed: &Observed, member: &Member) -> impl Ord + use<> {
    let was_asked_to_stop = observed
        .stop_request
        .is_some_and(|request| request.id == member.id);
    let host = observed.host_of(member);
    (
        observed.is_healthy(member),
        !was_asked_to_stop,
        !host.is_some_and(|host| host.control_plane == ControlPlaneHealth::Stopping),
        has_lasting_host(observed, member),
        host.is_some_and(Host::leads),
    )
}

fn plan_beside_learner(
    observed: &Observed,
    learner: &Member,
    departing: &[&Member],
    now: Timestamp,
) -> Plan {
    let plan = advance_learner(observed, learner, now);
    // The learner has started, and its host may take long to prove itself. A dead voter does not
    // wait for that.
    if matches!(plan, Plan::Wait(Wait::Components(_))) {
        for member in departing {
            if !observed.is_alive(member) && may_leave(observed, member, now).is_ok() {
                return leave(observed, member, now);
            }
        }
    }
    plan
}

fn advance_learner(observed: &Observed, learner: &Member, now: Timestamp) -> Plan {
    let Some(host) = observed.host_of(learner).filter(|host| host.stays()) else {
        return leave(observed, learner, now);
    };
    if observed.awaits_admission(host) {
        return Plan::Step(Step::AdmitLearner {
            host: host.name.clone(),
        });
    }
    let has_caught_up = matches!(
        host.contact,
        Contact::Healthy {
            caught_up: true,
            ..
        }
    );
    if !observed.is_healthy(learner) || !has_caught_up {
        return Plan::Wait(Wait::Learner(observed.problem_of(host)));
    }
    // Rule 1: the larger quorum must not need the vote of a member that is about to restart.
    let restarting = names(
        observed
            .hosts
            .iter()
            .filter(|host| host.in_place.is_about_to_stop),
    );
    if !restarting.is_empty() && !Votes::steady(observed, now).with_one_more().has_quorum() {
        return Plan::Wait(Wait::Restarting(restarting));
    }
    match promotion::missing_proof(observed, host) {
        Some(problem) => Plan::Wait(Wait::Components(vec![problem])),
        None => Plan::Step(Step::Promote {
            host: host.name.clone(),
            id: learner.id,
        }),
    }
}

/// Picks the next learner: for a voter that is missing or, one at a time, for one that is due.
fn pick_learner(observed: &Observed, is_idle: bool, now: Timestamp) -> Option<&Host> {
    if !Votes::steady(observed, now).allows_adding() {
        return None;
    }
    let lacks_a_voter = observed.staying_voter_count() < observed.replicas;
    let may_roll = is_idle && may_join_for_rollout(observed);
    let candidates = observed.staying().filter(|host| {
        // A guest is never surplus, so another host will make room for it.
        let is_wanted =
            lacks_a_voter || (may_roll && !observed.is_due(host)) || (is_idle && host.is_guest());
        is_ready_to_join(observed, host) && is_wanted
    });
    placement::pick_host_to_join(observed, candidates)
}

fn may_join_for_rollout(observed: &Observed) -> bool {
    let a_voter_is_due = observed
        .staying()
        .any(|host| observed.is_replaceable(host) && observed.voter_of(host).is_some());
    // A new voter's API server takes a while to move to its member. So more hosts may join before
    // an old one has gone, as long as those that are known to work are a quorum by themselves.
    let serving = observed
        .voters()
        .filter(|voter| has_serving_host(observed, voter))
        .count();
    let has_room = observed.staying_voter_count() == observed.replicas
        || serving >= majority(observed.voters().count() + 1);
    a_voter_is_due && has_room && unhealthy_voters(observed).is_empty()
}

fn is_ready_to_join(observed: &Observed, host: &Host) -> bool {
    // A new host can be given the address of a dead one whose member has not left yet.
    let address_is_taken = observed
        .all_members()
        .any(|member| Some(&member.peer_url) == host.peer_url.as_ref());
    observed.awaits_admission(host) && observed.member_of(host).is_none() && !address_is_taken
}

/// Returns what is left to wait for when there is no step to take.
fn unfinished_work(observed: &Observed) -> Option<Wait> {
    let unhealthy = unhealthy_voters(observed);
    if !unhealthy.is_empty() {
        let deadlines = observed
            .staying()
            .filter_map(|host| remediation::deadline(observed, host));
        return Some(Wait::Unhealthy {
            members: unhealthy,
            until: deadlines.min(),
        });
    }
    let joining = observed.problems();
    if !joining.is_empty() {
        return Some(Wait::Joiners(joining));
    }
    let not_serving = observed.control_plane_problems();
    if !not_serving.is_empty() {
        return Some(Wait::Components(not_serving));
    }
    let deleted = names(observed.deleted());
    (!deleted.is_empty()).then_some(Wait::Deletion(deleted))
}
