//! Judges maintenance: defragmenting, disarming, and who trusts whom.

use quorate::etcd::member::{Alarm, Change};

use super::{Verdict, committed_cluster, judge, require};
use crate::model::World;
use crate::model::certificates::{Ca, Trust};
use crate::model::desired::Subject;
use crate::model::etcd::{Etcd, Member};
use crate::model::hosts::{Host, JoinConfig};

/// Judges a request for maintenance. `via` is the member that is asked.
pub fn request(world: &mut World, cluster: usize, via: u64, change: &Change) {
    judge(world, |world| {
        let etcd = &world.clusters[cluster];
        let checker = &world.checker;
        let is_fenced = world
            .script
            .fenced_since
            .is_some_and(|since| since < checker.pass_start);
        let is_maintenance = matches!(
            change,
            Change::Defragment | Change::Compact(_) | Change::Disarm(_)
        );
        require!(
            !(is_fenced && is_maintenance),
            "fence",
            "{change:x?} was asked for behind a fence"
        );
        if checker.restores.open {
            return Ok(());
        }
        match change {
            Change::Defragment => defragmentation(world, etcd, via),
            Change::Promote(id) => promotion(etcd, *id),
            Change::Compact(_) => compaction(etcd),
            Change::Disarm(Alarm { name, .. }) if name == "CORRUPT" => {
                corruption_disarmed(world, etcd)
            }
            _ => Ok(()),
        }
    });
}

fn promotion(etcd: &Etcd, id: u64) -> Verdict {
    let has_wrong_copy = etcd
        .member(id)
        .is_some_and(|member| member.learner && member.diverged.is_some());
    // Under an alarm, the damage may have struck at any moment of the learner's joining.
    require!(
        !has_wrong_copy || etcd.has_alarm("CORRUPT"),
        "wrong data",
        "{id:x} was promoted with a wrong copy"
    );
    Ok(())
}

fn compaction(etcd: &Etcd) -> Verdict {
    require!(
        etcd.has_alarm("NOSPACE"),
        "upkeep",
        "history was dropped, though etcd takes writes"
    );
    Ok(())
}

fn corruption_disarmed(world: &World, etcd: &Etcd) -> Verdict {
    let checker = &world.checker;
    for member in &etcd.members {
        let was_wrong = member
            .diverged
            .is_some_and(|since| since < checker.pass_start);
        require!(
            !(was_wrong && checker.was_healthy(member)),
            "upkeep",
            "CORRUPT was disarmed while a member serves wrong data"
        );
    }
    Ok(())
}

pub fn has_wrong_data(etcd: &Etcd) -> bool {
    etcd.members.iter().any(|member| member.diverged.is_some())
}

fn defragmentation(world: &World, etcd: &Etcd, via: u64) -> Verdict {
    for member in &etcd.members {
        // A stacked learner waits for its Node, which takes writes.
        let awaits_writes = member.learner && member.id != via && etcd.has_alarm("NOSPACE");
        if (world.desired.subject == Subject::Stacked || world.desired.moves) && awaits_writes {
            continue;
        }
        let is_serving =
            !member.learner && world.checker.was_healthy(member) && !member.defragmenting;
        require!(
            is_serving,
            "upkeep",
            "{via:x} was to defragment while {} is not serving",
            member.name
        );
    }
    let staying: Vec<_> = world
        .checker
        .staying(world.etcd_subject())
        .filter_map(|name| world.host(name))
        // A paused Machine can outlast the restore that has retired it, and is no part of a rollout.
        .filter(|host| host.member_ref.is_none() || host.is_in(world.checker.committed))
        .collect();
    let settled = world.checker.desired_in_pass.iter().any(|desired| {
        // A spec whose version is refused starts no rollout.
        let is_refused =
            |member: &Member| !member.version.may_be_joined_by(desired.host_spec.version);
        let is_up_to_date = |host: &&Host| host.host_spec == desired.host_spec;
        etcd.members.iter().all(is_refused) || staying.iter().all(is_up_to_date)
    });
    // Nor does a rollout go on without its CAs.
    require!(
        settled || world.is_secret_missing() || etcd.has_alarm("NOSPACE"),
        "upkeep",
        "{via:x} was to defragment in a rollout"
    );
    Ok(())
}

/// Returns the hosts that run a member of the committed cluster, or are about to.
fn enrolled_hosts(world: &World) -> impl Iterator<Item = (&Host, &JoinConfig)> {
    world
        .hosts
        .iter()
        .filter(|host| is_listed(world, host))
        .filter_map(|host| Some((host, host.join_config()?)))
}

/// Returns whether a host is managed, and the committed cluster lists a member at its address.
fn is_listed(world: &World, host: &Host) -> bool {
    let Some(etcd) = committed_cluster(world) else {
        return false;
    };
    etcd.members
        .iter()
        .any(|member| Some(member.address) == host.address)
        && world.is_managed(&host.name)
}

/// Checks that a client, or the manager, can connect to every member with these certificates.
pub fn client(world: &World, name: &str, trust: &Trust) -> Verdict {
    for (host, join_config) in enrolled_hosts(world) {
        require!(
            trust.can_connect(&join_config.ca),
            "trust",
            "{name} and {} cannot verify each other",
            host.name
        );
    }
    Ok(())
}

pub fn new_client(world: &mut World, name: &str, trust: &Trust) {
    judge(world, |world| client(world, name, trust));
}

pub fn new_member(world: &World, join_config: &JoinConfig) -> Verdict {
    peer(world, &join_config.name, &join_config.peer_ca)?;
    for client in &world.clients {
        require!(
            client.trust.can_connect(&join_config.ca),
            "trust",
            "{} and {} cannot verify each other",
            client.name,
            join_config.name
        );
    }
    Ok(())
}

pub fn peer(world: &World, name: &str, trust: &Trust) -> Verdict {
    for (host, join_config) in enrolled_hosts(world) {
        require!(
            trust.can_connect(&join_config.peer_ca),
            "trust",
            "{name} and its peer {} cannot verify each other",
            host.name
        );
    }
    Ok(())
}

/// Returns whether a host has other CAs than a new one would get.
pub fn is_superseded(world: &World, host: &Host) -> bool {
    host.join_config()
        .zip(world.checker.trust.as_ref())
        .is_some_and(|(join_config, trust)| join_config.ca != *trust)
}

pub fn outcome(world: &World) -> Verdict {
    let Some(etcd) = committed_cluster(world) else {
        return Ok(());
    };
    for member in &etcd.members {
        require!(
            member.diverged.is_none(),
            "wrong data",
            "{} has wrong data",
            member.name
        );
        let wasteful = member.free_bytes > 1 << 28
            && 2 * member.free_bytes > etcd.file_bytes(member)
            && etcd.members.len() > 1;
        require!(
            !wasteful,
            "convergence",
            "{} was not defragmented",
            member.name
        );
    }
    let name = if world.etcd_subject() == Subject::Etcd {
        "c-managed-etcd"
    } else {
        "c-etcd"
    };
    let mut expected_trust = Vec::new();
    for name in [name, "c-managed-etcd-peer"] {
        let text = |key| world.secret_text(name, key).unwrap_or_default().as_bytes();
        let ca = Ca::load(
            text("tls.crt"),
            text("tls.key"),
            crate::model::timestamp(world.now),
        );
        let ca = ca.map_err(|error| ("convergence", format!("{name}: {error}")))?;
        let is_new_enough = world
            .desired
            .rotate
            .is_none_or(|after| after / 1000 <= ca.created().as_second());
        let is_finished = text("rotation").is_empty() && text("next.key").is_empty();
        require!(
            is_new_enough && is_finished,
            "convergence",
            "{name} has not been rotated"
        );
        expected_trust.push(Trust::only(&ca.id));
    }
    for (host, join_config) in enrolled_hosts(world) {
        require!(
            [&join_config.ca, &join_config.peer_ca] == [&expected_trust[0], &expected_trust[1]],
            "convergence",
            "{} has an old CA",
            host.name
        );
    }
    for client in &world.clients {
        require!(
            client.trust == expected_trust[0],
            "convergence",
            "{} has an old CA",
            client.name
        );
    }
    Ok(())
}
