//! Whether a voter may leave, and how it does (rules 1, 4 and 6).

use std::cmp::Reverse;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::quorum::{Votes, majority};
use super::{
    DataState, Host, HostProblem, Lifecycle, Member, Observed, Plan, Repair, Step, Wait, promotion,
};

/// How long a host has to stop its member before the member is removed anyway.
const STOP_TIMEOUT: SignedDuration = SignedDuration::from_secs(3);
/// When a request to stop no longer counts, because the host has started its member again.
/// `bootstrap/drain.sh` waits less than this.
const STOP_REQUEST_LIFETIME: SignedDuration = SignedDuration::from_secs(30);
/// For rule 6, a voter that has failed for less than this may only be restarting.
const DEAD_AFTER: SignedDuration = SignedDuration::from_secs(60);
/// How long a restore of the management cluster may take to bring the Machines back. It creates
/// them one by one, with new creation times.
const OBJECTS_RETURN_WITHIN: SignedDuration = SignedDuration::from_mins(2);

impl Observed {
    /// Whether the host is deleted, and stays only because an API server lists it.
    pub fn is_kept_for_clients(&self, host: &Host) -> bool {
        host.lifecycle == Lifecycle::Leaving
            && self
                .voter_of(host)
                .is_some_and(|voter| !static_clients_of(self, voter).is_empty())
    }

    /// Whether the member is healthy, and will not stop at Quorate's own request.
    pub(super) fn is_steady(&self, member: &Member, now: Timestamp) -> bool {
        self.is_healthy(member)
            && !is_about_to_restart(self, member)
            && stopping_voter(self, now).is_none_or(|stopping| stopping.voter.id != member.id)
    }
}

/// A voter that may stop at any moment. A request to stop cannot be taken back.
struct StoppingVoter<'a> {
    voter: &'a Member,
    asked_ago: SignedDuration,
}

fn stopping_voter(observed: &Observed, now: Timestamp) -> Option<StoppingVoter<'_>> {
    let request = observed.stop_request?;
    let asked_ago = now.duration_since(request.asked).abs();
    if asked_ago >= STOP_REQUEST_LIFETIME {
        return None;
    }
    let voter = observed.voters().find(|voter| voter.id == request.id)?;
    Some(StoppingVoter { voter, asked_ago })
}

fn is_about_to_restart(observed: &Observed, member: &Member) -> bool {
    observed
        .host_of(member)
        .is_some_and(|host| host.in_place.is_about_to_stop)
}

fn name_of(observed: &Observed, member: &Member) -> String {
    match observed.host_of(member) {
        Some(host) => host.name.clone(),
        None => format!("member {:x}", member.id),
    }
}

/// Returns the clients that list a voter and learn of no other. A dead voter is of no use to them.
fn static_clients_of(observed: &Observed, voter: &Member) -> Vec<String> {
    if !has_lasting_host(observed, voter) || !observed.is_alive(voter) {
        return Vec::new();
    }
    observed
        .clients
        .iter()
        .filter(|client| client.is_static && client.known_members.contains(&voter.id))
        .map(|client| client.name.clone())
        .collect()
}

/// Whether the member's host keeps running until the planner releases it.
pub(super) fn has_lasting_host(observed: &Observed, member: &Member) -> bool {
    observed
        .host_of(member)
        .is_some_and(|host| host.lifecycle != Lifecycle::Released)
}

/// Whether the member's host runs a working control plane, and will until the planner releases it.
pub(super) fn has_serving_host(observed: &Observed, member: &Member) -> bool {
    has_lasting_host(observed, member)
        && observed.is_healthy(member)
        && observed.host_of(member).is_some_and(Host::serves)
}

/// Whether a host's member must stay until another host's control plane works.
pub(super) fn is_needed_by_control_plane(observed: &Observed, host: &Host) -> bool {
    let own = observed.member_of(host);
    let another_serves = observed.serves_elsewhere
        || observed
            .voters()
            .any(|other| Some(other) != own && has_serving_host(observed, other));
    (host.serves() && !another_serves) || promotion::leaves_quorum_unproven(observed, host)
}

/// Returns why the voter has to stay, if it does.
pub(super) fn may_leave(observed: &Observed, voter: &Member, now: Timestamp) -> Result<(), Wait> {
    let name = name_of(observed, voter);
    if may_hold_last_sound_copy(observed, voter) {
        return Err(Wait::DataInDoubt(name));
    }

    // Deleting every host at once must not shrink the cluster to one copy of the data.
    let remaining = Votes::without(observed, voter, now);
    let leaves_too_few = observed.is_healthy(voter)
        && has_lasting_host(observed, voter)
        && remaining.voters < majority(observed.replicas);
    if remaining.voters == 0 || leaves_too_few {
        return Err(Wait::Replacement {
            host: name,
            pending: observed.problems(),
        });
    }

    // Rule 1.
    if !remaining.has_quorum() {
        if let Some(stopping) = stopping_voter(observed, now)
            && stopping.voter != voter
            && observed.is_healthy(stopping.voter)
        {
            return Err(Wait::Stopping(name_of(observed, stopping.voter)));
        }
        if let Some(other) = observed.voters().find(|other| {
            *other != voter && observed.is_healthy(other) && is_about_to_restart(observed, other)
        }) {
            return Err(Wait::Restarting(vec![name_of(observed, other)]));
        }
        return Err(Wait::WouldLoseQuorum {
            host: name,
            unhealthy: unhealthy_voters(observed),
        });
    }

    // Rule 6.
    let static_clients = static_clients_of(observed, voter);
    if !static_clients.is_empty() {
        return Err(Wait::Listed {
            host: name,
            by: static_clients,
        });
    }
    let stranded = clients_stranded_without(observed, voter, now);
    if !stranded.is_empty() {
        return Err(Wait::LastKnown {
            host: name,
            by: stranded,
        });
    }

    let Some(host) = observed.host_of(voter) else {
        let host_may_return = objects_return_by(observed).is_some_and(|time| now < time);
        if voter.reachable_by_peers && host_may_return {
            return Err(Wait::MemberWithoutHost(voter.id));
        }
        return Ok(());
    };
    if host.lifecycle == Lifecycle::Leaving && observed.is_alive(voter) {
        if host.draining_node {
            return Err(Wait::DrainingNode(name));
        }
        if is_needed_by_control_plane(observed, host) {
            return Err(Wait::LastServing(name));
        }
    }
    // Rule 4.
    if observed.runs_unseen(voter) && !observed.hosts.iter().any(Host::leads) {
        return Err(Wait::HiddenLeader(observed.problem_of(host)));
    }
    Ok(())
}

fn may_hold_last_sound_copy(observed: &Observed, voter: &Member) -> bool {
    let repair = match observed.data {
        DataState::Trusted => return false,
        DataState::AwaitsComparison => Repair::Automatic,
        DataState::MayDiffer { repair, .. } => repair,
    };
    let host = observed.host_of(voter);
    // Even a voter that is down may be the one to decide which data is right.
    if host.is_some_and(Host::stays) {
        return true;
    }
    if !observed.is_alive(voter) {
        return false;
    }
    match repair {
        Repair::Automatic => true,
        Repair::Manual => host.is_some_and(|host| may_be_planner_deletion(observed, host)),
    }
}

/// Whether a scale-down or a rollout may have deleted the host. That is no verdict on its data.
fn may_be_planner_deletion(observed: &Observed, host: &Host) -> bool {
    host.lifecycle == Lifecycle::Leaving
        && (observed.is_due(host) || observed.staying_voter_count() >= observed.replicas)
}

/// Returns the clients that would know no live voter without this one.
fn clients_stranded_without(observed: &Observed, voter: &Member, now: Timestamp) -> Vec<String> {
    let may_be_alive = match observed.host_of(voter) {
        Some(host) if host.lifecycle != Lifecycle::Released => host
            .unhealthy_since
            .is_none_or(|since| now < since + DEAD_AFTER),
        _ => observed.runs_unseen(voter),
    };
    if !may_be_alive {
        return Vec::new();
    }
    let lasting: Vec<_> = observed
        .voters()
        .filter(|other| other.id != voter.id)
        .filter(|other| observed.is_steady(other, now) && has_lasting_host(observed, other))
        .collect();
    let mut stranded = Vec::new();
    for client in &observed.clients {
        let known = &client.known_members;
        if known.contains(&voter.id) && !lasting.iter().any(|other| known.contains(&other.id)) {
            stranded.push(client.name.clone());
        }
    }
    stranded
}

/// Returns the next step of a member's departure (rule 4).
///
/// A leader hands over first. Then the host stops the member, if the rest keep a quorum meanwhile:
/// requests in flight fail on a member that is removed, and finish on one that is stopped.
pub(super) fn leave(observed: &Observed, member: &Member, now: Timestamp) -> Plan {
    let host = observed.host_of(member);
    let name = name_of(observed, member);
    let leads = match host {
        Some(host) => host.leads(),
        // A member without a host is not probed, so it is known to lead only in that no other does.
        None => member.reachable_by_peers && !observed.hosts.iter().any(Host::leads),
    };
    if leads && let Some((successor, id)) = next_leader(observed, member, now) {
        return Plan::Step(Step::MoveLeader {
            from: name,
            to: successor.name.clone(),
            id,
        });
    }

    let id = member.id;
    let Some(host) = host else {
        return Plan::Step(Step::RemoveMember { host: None, id });
    };
    let can_stop_first = !member.learner
        && observed.is_healthy(member)
        && host.stops_on_request
        && Votes::of(observed).can_spare_one();
    if !can_stop_first {
        return Plan::Step(Step::RemoveMember {
            host: Some(name),
            id,
        });
    }
    match stopping_voter(observed, now) {
        None => Plan::Step(Step::StopMember { host: name, id }),
        Some(stopping) if stopping.voter == member && stopping.asked_ago >= STOP_TIMEOUT => {
            Plan::Step(Step::RemoveMember {
                host: Some(name),
                id,
            })
        }
        // A second request would take the place of the first, which must not be forgotten.
        Some(stopping) => Plan::Wait(Wait::Stopping(name_of(observed, stopping.voter))),
    }
}

/// Picks the voter to take over, with its id. The best is one that will not be the next to go. Of
/// those it is the oldest, since etcd lets a leader change the membership only once it has known
/// its peers for some seconds.
fn next_leader<'a>(
    observed: &'a Observed,
    leader: &Member,
    now: Timestamp,
) -> Option<(&'a Host, u64)> {
    observed
        .voters()
        .filter(|voter| voter.id != leader.id && observed.is_steady(voter, now))
        .filter_map(|voter| Some((observed.host_of(voter)?, voter.id)))
        .max_by_key(|(host, _)| {
            (
                host.stays(),
                host.lifecycle != Lifecycle::Marked,
                host.protection.is_none(),
                !observed.is_due(host),
                Reverse(host.created),
            )
        })
}

/// Describes each voter that has a host and is not healthy.
pub(super) fn unhealthy_voters(observed: &Observed) -> Vec<HostProblem> {
    let mut problems = Vec::new();
    for voter in observed
        .voters()
        .filter(|voter| !observed.is_healthy(voter))
    {
        let Some(host) = observed.host_of(voter) else {
            continue;
        };
        let mut problem = observed.problem_of(host);
        if voter.reachable_by_peers {
            problem.problem += ", though its peers reach it";
        }
        problems.push(problem);
    }
    problems
}

fn objects_return_by(observed: &Observed) -> Option<Timestamp> {
    observed
        .hosts
        .iter()
        .map(|host| host.created + OBJECTS_RETURN_WITHIN)
        .min()
}

/// Returns the moments at which a departure may become possible.
pub(super) fn deadlines(observed: &Observed) -> Vec<Timestamp> {
    let unhealthy_since = observed
        .hosts
        .iter()
        .filter_map(|host| host.unhealthy_since);
    let mut deadlines: Vec<_> = unhealthy_since.map(|since| since + DEAD_AFTER).collect();
    if let Some(request) = observed.stop_request
        && observed.voters().any(|voter| voter.id == request.id)
    {
        deadlines.push(request.asked + STOP_TIMEOUT);
        deadlines.push(request.asked + STOP_REQUEST_LIFETIME);
    }
    if observed
        .voters()
        .any(|voter| observed.host_of(voter).is_none())
    {
        deadlines.extend(objects_return_by(observed));
    }
    deadlines
}
