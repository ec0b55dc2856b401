//! Judges what the controller asks of members, and what it tells hosts.

use std::net::IpAddr;

use crate::model::desired::Subject;
use crate::model::link;
use quorate::api::capi::Machine;
use quorate::api::etcdadm_cluster::EtcdadmCluster;
use quorate::etcd::link::{REPORTS, TASKS};
use quorate::etcd::member::Change;

use super::{
    Verdict, committed_cluster, is_quorum, judge, maintenance, new_hosts, require, restore,
};
use crate::model::World;
use crate::model::capi::{ETCD, has_hook, is_deleted};
use crate::model::etcd::{Etcd, Member, Version};
use crate::model::hosts::JoinConfig;
use crate::model::kubernetes::is_drained;

/// A learner that is further behind than this has not caught up.
const CAUGHT_UP: u64 = 1000;

/// A control plane keeps its links' keys in a dedicated etcd as any client would, and may not know of a restore.
fn is_a_clients_write(world: &World, change: &Change) -> bool {
    let (Change::Put { key, .. } | Change::Delete { key }) = change else {
        return false;
    };
    let name = key.strip_prefix(TASKS).or(key.strip_prefix(REPORTS));
    let host = name.and_then(|name| world.host(name));
    let is_moving = world.api.get::<EtcdadmCluster>(ETCD).is_some();
    host.is_some_and(|host| {
        host.subject == Subject::External || (host.subject == Subject::Stacked && is_moving)
    })
}

pub fn change(world: &mut World, cluster: usize, change: &Change) {
    judge(world, |world| {
        if let Some(verdict) = restore::change(world, cluster, change)
            && !is_a_clients_write(world, change)
        {
            return verdict;
        }
        let etcd = &world.clusters[cluster];
        let checker = &world.checker;
        let Some(ours) = checker.committed else {
            require!(
                matches!(change, Change::Mark(_)),
                "rule 3",
                "{change:x?} came before the commit"
            );
            return Ok(());
        };
        require!(
            cluster == ours,
            "rule 9",
            "{change:x?} went to another history"
        );
        require!(
            checker.had_quorum(),
            "rule 5",
            "{change:x?} was asked for without a quorum"
        );

        match change {
            Change::AddLearner { .. } => learner_added(world, etcd),
            Change::Promote(id) => promotion(world, cluster, *id),
            Change::Remove(id) => removal(world, cluster, *id),
            Change::Put { key, value } if key == "/quorate/drain" => {
                // The request begins with the member's id.
                let id = value
                    .split(' ')
                    .next()
                    .and_then(|id| u64::from_str_radix(id, 16).ok());
                id.map_or(Ok(()), |id| stop(world, cluster, id))
            }
            Change::Put { key, value } if link::verb_of(value) == Some("apply") => {
                super::updates::application(world, key.trim_start_matches(TASKS))
            }
            _ => Ok(()),
        }
    });
}

/// Counts the voters, other than `excluded`, that have been healthy during this pass and are not being restarted.
pub(super) fn healthy_voters(world: &World, etcd: &Etcd, excluded: Option<u64>) -> usize {
    let is_restarting = |id| {
        let host = world
            .checker
            .committed
            .and_then(|cluster| world.host_of(cluster, id));
        host.is_some_and(|host| host.record.is_restarting && !world.has_lasting_pod(host))
    };
    etcd.voters()
        .filter(|member| {
            Some(member.id) != excluded
                && world.checker.was_healthy(member)
                && !is_restarting(member.id)
        })
        .count()
}

/// Checks that the other voters keep the quorum while this member restarts, if there are any.
pub(super) fn can_restart(world: &World, etcd: &Etcd, member: u64, host: &str) -> Verdict {
    let voters = etcd.voters().count();
    let healthy = healthy_voters(world, etcd, Some(member));
    require!(
        voters == 1 || is_quorum(healthy, voters),
        "rule 1",
        "restarting {host} leaves {healthy} healthy"
    );
    Ok(())
}

fn learner_added(world: &World, etcd: &Etcd) -> Verdict {
    require!(
        etcd.members.iter().all(|member| !member.learner),
        "rule 2",
        "a second learner was added"
    );
    // A learner has no vote, so the only voter's restart costs as much with it as without.
    let healthy = match etcd.voters().collect::<Vec<_>>()[..] {
        [only] => usize::from(world.checker.was_healthy(only)),
        _ => healthy_voters(world, etcd, None),
    };
    require!(
        is_quorum(healthy, etcd.voters().count()),
        "rule 1",
        "a learner was added with too few healthy voters"
    );
    Ok(())
}

fn promotion(world: &World, cluster: usize, id: u64) -> Verdict {
    let etcd = &world.clusters[cluster];
    let Some(member) = etcd.member(id) else {
        return Ok(());
    };
    require!(
        member.lag <= CAUGHT_UP,
        "rule 2",
        "{} was promoted {} entries behind",
        member.name,
        member.lag
    );
    let healthy =
        healthy_voters(world, etcd, Some(id)) + usize::from(world.checker.was_healthy(member));
    require!(
        is_quorum(healthy, etcd.voters().count() + 1),
        "rule 1",
        "promoting {} leaves {healthy} healthy",
        member.name
    );
    new_hosts::promotion(world, cluster, member)
}

fn removal(world: &World, cluster: usize, id: u64) -> Verdict {
    let etcd = &world.clusters[cluster];
    let Some(member) = etcd.member(id).filter(|member| !member.learner) else {
        return Ok(());
    };
    let healthy = healthy_voters(world, etcd, Some(id));
    require!(
        is_quorum(healthy, etcd.voters().count() - 1),
        "rule 1",
        "removing {} leaves {healthy} healthy",
        member.name
    );
    // Only a learner's first start depends on the member list.
    let was_healthy = world
        .host_of(cluster, id)
        .is_some_and(|host| world.checker.stayed_healthy(&host.record));
    let learner = etcd.members.iter().find(|member| member.learner);
    let is_joining = learner.is_some_and(|learner| !learner.published || was_healthy);
    require!(
        !is_joining,
        "rule 2",
        "{} was removed while a learner was joining",
        member.name
    );
    departure(world, cluster, etcd, member)
}

/// Judges a request to stop a member that is about to be removed.
pub(super) fn stop(world: &World, cluster: usize, id: u64) -> Verdict {
    let etcd = &world.clusters[cluster];
    let Some(member) = etcd.member(id) else {
        return Ok(());
    };
    let healthy = healthy_voters(world, etcd, Some(member.id));
    require!(
        is_quorum(healthy, etcd.voters().count()),
        "rule 1",
        "stopping {} leaves {healthy} healthy",
        member.name
    );
    departure(world, cluster, etcd, member)
}

/// Checks rules 4 and 6 for a voter that is about to be stopped or removed.
fn departure(world: &World, cluster: usize, etcd: &Etcd, member: &Member) -> Verdict {
    let checker = &world.checker;
    let name = &member.name;
    let Some(host) = world
        .host_of(cluster, member.id)
        .filter(|host| checker.stayed_healthy(&host.record))
    else {
        return Ok(());
    };
    let leads = etcd.leader == member.id && checker.elected < checker.pass_start;
    require!(!leads, "rule 4", "{name} had to go while it was the leader");

    // A host that the user has taken from us is as good as dead.
    let machine = world.api.get::<Machine>(&host.name);
    if machine.is_some_and(|machine| is_deleted(machine) && !has_hook(machine)) {
        return Ok(());
    }
    let needed =
        machine.is_some_and(|machine| machine.node_name().is_some() && !is_drained(machine));
    require!(
        !needed,
        "rule 4",
        "{name} had to go before its Node was drained"
    );
    for client in &world.clients {
        let is_known = if client.follows() {
            client.knows.iter().any(|(id, _)| *id == member.id)
        } else {
            client.knows_address(member.address)
        };
        if !is_known {
            continue;
        }
        let left = etcd.voters().any(|other| {
            other.id != member.id
                && checker.was_healthy(other)
                && client.knows_address(other.address)
        });
        require!(
            left,
            "rule 6",
            "{name} was the last live voter that {} knows",
            client.name
        );
        require!(
            client.follows() || machine.is_none(),
            "limits",
            "{name} had to go while {} lists it",
            client.name
        );
    }
    Ok(())
}

/// Judges the reply in a host's mailbox.
pub fn reply(world: &mut World, host: usize, join_config: &JoinConfig) {
    judge(world, |world| {
        maintenance::new_member(world, join_config)?;
        let name = &join_config.name;
        if let Some(token) = &join_config.token {
            return founder(world, name, token, join_config.floor.is_some());
        }
        let etcd = joiner(world, name, join_config.address)?;
        version(etcd, world.hosts[host].host_spec.version)
    });
}

/// Judges a host that is told to found a cluster, which may be on restored data.
pub(super) fn founder(world: &World, name: &str, token: &String, is_restored: bool) -> Verdict {
    require!(
        world.checker.recorded_tokens.contains(token),
        "rule 3",
        "{name} heard of a proposal that was never recorded"
    );
    let is_late_founder =
        |etcd: &Etcd| etcd.token == *token && etcd.members.iter().any(|member| member.name == name);
    require!(
        (is_restored && world.checker.restores.open)
            || committed_cluster(world).is_none_or(is_late_founder),
        "rule 3",
        "{name} was told to form a second cluster"
    );
    Ok(())
}

/// Judges a host that is told to join, and returns the cluster that has it as a learner.
pub(super) fn joiner<'a>(
    world: &'a World,
    name: &str,
    address: IpAddr,
) -> Result<&'a Etcd, (&'static str, String)> {
    let has_learner = |etcd: &&Etcd| {
        etcd.members
            .iter()
            .any(|member| member.learner && member.address == address)
    };
    committed_cluster(world).filter(has_learner).ok_or_else(|| {
        (
            "rule 2",
            format!("{name} was told to join, and is no learner"),
        )
    })
}

pub(super) fn version(etcd: &Etcd, version: Version) -> Verdict {
    require!(
        etcd.admits(version),
        "limits",
        "etcd {version} was told to run in a cluster of 3.{}",
        etcd.minor
    );
    Ok(())
}
