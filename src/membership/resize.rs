//! Joining and leaving a cluster that has formed.

use super::quorum::{Votes, majority};
use super::{Contact, Fate, Host, Member, Observed, Plan, Step, Trouble, Wait, names, placement};

pub fn plan(observed: &Observed, founders: &[String]) -> Plan {
    let Some(members) = observed.members.as_ref().filter(|_| Votes::of(observed).has_quorum()) else {
        // Rule 5.
        if observed.members.is_none()
            && observed.hosts.iter().any(|host| matches!(host.contact, Contact::Healthy { .. }))
        {
            return Plan::Wait(Wait::Unconfirmed);
        }
        let silent = observed.hosts.iter().filter(|host| host.peer_url.is_some() && is_down(host));
        return Plan::Wait(Wait::NoQuorum(silent.map(Trouble::of).collect()));
    };

    // Rule 4: a host goes only when it has no member.
    if let Some(host) =
        observed.hosts.iter().find(|host| host.fate == Fate::Leaving && observed.member_of(host).is_none())
    {
        return Plan::Step(Step::Release { host: host.name.clone() });
    }
    let late = |host: &&Host| host.offers() && founders.contains(&host.name) && votes(observed, host);
    if let Some(host) = observed.staying().find(late) {
        return Plan::Step(Step::Found { hosts: vec![host.name.clone()] });
    }

    let learner = members.iter().find(|member| member.learner);
    let mut departing: Vec<_> = members.iter().filter(|m| !observed.host_of(m).is_some_and(Host::stays)).collect();
    if let Some(host) = surplus(observed, learner.is_none() && departing.is_empty()) {
        return Plan::Step(Step::Delete { host: host.name.clone() });
    }
    // Rule 2. A joiner also refuses to start if the member list has changed since it was given one.
    if let Some(learner) = learner {
        return advance(observed, learner);
    }

    departing.sort_by_key(|member| {
        let host = observed.host_of(member);
        (observed.is_healthy(member), is_held(observed, member), host.is_some_and(Host::leads))
    });
    let mut blocked = None;
    for member in departing {
        match may_leave(observed, member) {
            Ok(()) => return Plan::Step(remove(observed, member)),
            Err(wait) => blocked = blocked.or(Some(wait)),
        }
    }

    let short = observed.staying().filter(|host| votes(observed, host)).count() < observed.replicas;
    let joiner = observed.staying().find(|host| host.offers() && observed.member_of(host).is_none());
    if let Some(host) = joiner.filter(|_| short && Votes::of(observed).may_add()) {
        return Plan::Step(Step::AddLearner { host: host.name.clone() });
    }
    blocked.or_else(|| unfinished(observed)).map_or(Plan::Settled, Plan::Wait)
}

fn is_down(host: &Host) -> bool {
    matches!(host.contact, Contact::Unavailable(_))
}

fn votes(observed: &Observed, host: &Host) -> bool {
    observed.member_of(host).is_some_and(|member| !member.learner)
}

/// Whether the member's host keeps running for as long as we want it to.
fn is_held(observed: &Observed, member: &Member) -> bool {
    observed.host_of(member).is_some_and(|host| host.fate != Fate::Released)
}

/// The next host to delete in a scale-down. Deleting cannot be undone, so a voter is chosen only if it could leave now.
fn surplus(observed: &Observed, quiet: bool) -> Option<&Host> {
    let excess = observed.staying().count() > observed.replicas;
    let free = |host: &Host| match observed.member_of(host) {
        Some(member) if !member.learner => quiet && may_leave(observed, member).is_ok(),
        _ => true,
    };
    placement::victim(observed, observed.staying().filter(|host| excess && free(host)))
}

fn advance(observed: &Observed, learner: &Member) -> Plan {
    let Some(host) = observed.host_of(learner).filter(|host| host.stays()) else {
        return Plan::Step(remove(observed, learner));
    };
    match host.contact {
        Contact::Offering { .. } => Plan::Step(Step::Join { host: host.name.clone() }),
        Contact::Healthy { id, caught_up: true, .. } if id == learner.id => {
            Plan::Step(Step::Promote { host: host.name.clone(), id })
        }
        _ => Plan::Wait(Wait::Learner(Trouble::of(host))),
    }
}

fn may_leave(observed: &Observed, voter: &Member) -> Result<(), Wait> {
    let host = observed.host_of(voter).map_or_else(|| format!("member {:x}", voter.id), |host| host.name.clone());
    let left = Votes::without(observed, voter);
    // Deleting every Machine at once must not shrink the cluster to one copy of the data.
    let too_few = observed.is_healthy(voter) && is_held(observed, voter) && left.voters < majority(observed.replicas);
    if left.voters == 0 || too_few {
        Err(Wait::Replacement { host, pending: observed.troubles() })
    } else if !left.has_quorum() {
        Err(Wait::WouldLoseQuorum { host, unhealthy: unhealthy_voters(observed) })
    } else {
        Ok(())
    }
}

/// Rule 4: a leader hands over first, if it can to a host that will not be the next to go.
fn remove(observed: &Observed, member: &Member) -> Step {
    let host = observed.host_of(member);
    let heirs = observed.members.iter().flatten().filter(|m| m.id != member.id && !m.learner && observed.is_healthy(m));
    let heirs = heirs.filter_map(|heir| Some((observed.host_of(heir)?, heir.id)));
    let heir = heirs.max_by_key(|(host, _)| (host.stays(), host.fate != Fate::Marked, !host.outdated, host.created));
    match (host, heir) {
        (Some(from), Some((to, id))) if from.leads() => {
            Step::MoveLeader { from: from.name.clone(), to: to.name.clone(), id }
        }
        _ => Step::RemoveMember { host: host.map(|host| host.name.clone()), id: member.id },
    }
}

fn unhealthy_voters(observed: &Observed) -> Vec<Trouble> {
    let unhealthy = observed.members.iter().flatten().filter(|member| !member.learner && !observed.is_healthy(member));
    unhealthy.filter_map(|member| observed.host_of(member)).map(Trouble::of).collect()
}

/// What is left when there is no step to take.
fn unfinished(observed: &Observed) -> Option<Wait> {
    let (unhealthy, pending) = (unhealthy_voters(observed), observed.troubles());
    if !unhealthy.is_empty() {
        Some(Wait::Unhealthy(unhealthy))
    } else if !pending.is_empty() {
        Some(Wait::Joiners(pending))
    } else {
        let going = names(observed.hosts.iter().filter(|host| !host.stays()));
        (!going.is_empty()).then_some(Wait::Deletion(going))
    }
}
