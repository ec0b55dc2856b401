//! Judges restores. Rules 3 to 6 yield to them, and rule 9 does not.

use quorate::api::capi::Machine;
use quorate::api::restore::EtcdRestore;
use quorate::etcd::member::{Alarm, Change};
use serde_json::Value;

use super::{Verdict, committed_cluster, judge, machines, reachability, replacement, require};
use crate::model::capi::is_deleted;
use crate::model::desired::{Desired, Subject};
use crate::model::etcd::Etcd;
use crate::model::hosts::Host;
use crate::model::{Time, World};

/// What the checker remembers of restores.
#[derive(Clone, Default)]
pub struct Restores {
    /// Whether the user has ever asked for a restore that can work.
    pub asked: bool,
    /// Whether the record says that a restore is under way.
    pub open: bool,
    /// When the pass began that opened the restore.
    began: Time,
    /// Whether the record says that the restore has begun to stop the old cluster's writes.
    pub(super) is_fenced: bool,
    /// The hosts that there were when the restore began.
    old: Vec<String>,
    /// The host that the restore takes its data from.
    pub survivor: Option<String>,
    /// The host that gets the data.
    target: Option<String>,
    /// The survivor of the last restore that has switched.
    last_survivor: Option<String>,
    /// The old hosts of the restores that have switched.
    pub retired: Vec<String>,
    /// The clusters that those restores left behind.
    pub(super) past: Vec<usize>,
    /// Whether, since the last switch, the new cluster has had as many voters as were wanted.
    whole: bool,
}

/// Judges the state of a restore in a record.
pub fn record(world: &mut World, restore: &Value) {
    let checker = &mut world.checker;
    let restores = &mut checker.restores;
    checker
        .recorded_tokens
        .extend(restore["seed"]["id"].as_str().map(String::from));
    let was_open = std::mem::replace(&mut restores.open, restore.is_object());
    let is_fenced = restores.open && (restore["fence"] != "open" || restore["alarmed"] == true);
    let was_fenced = std::mem::replace(&mut restores.is_fenced, is_fenced);
    let Some(old) = restore["old"].as_array() else {
        return;
    };
    restores.old = old
        .iter()
        .filter_map(|entry| Some(entry["machine"].as_str()?.into()))
        .collect();
    restores.survivor = restore["origin"]["survivor"]["machine"]
        .as_str()
        .map(String::from);
    restores.target = restore["seed"]["founders"][0]["machine"]
        .as_str()
        .map(String::from);
    if !was_open {
        restores.began = checker.pass_start;
    }
    judge(world, |world| {
        require!(
            world.checker.restores.asked,
            "restore",
            "it began without a good source"
        );
        // One lost probe can hide the best survivor for a pass, so the choice must be right only by the time of the fence.
        if !was_open && !world.link.has_failed_since(world.checker.pass_start) {
            survivor(world, world.checker.pass_start)?;
        }
        if was_open && is_fenced && !was_fenced {
            survivor(world, world.checker.restores.began)?;
            later_writes(world, restore["revision"].as_i64())?;
            if world.desired.subject == Subject::Pods {
                reachability::stopping_pods(world)?;
            }
        }
        Ok(())
    });
}

/// Checks that the survivor is of the old cluster, and that no member which has answered since `since` has more data.
fn survivor(world: &World, since: Time) -> Verdict {
    let checker = &world.checker;
    let Some(chosen) = checker
        .restores
        .survivor
        .as_ref()
        .and_then(|name| world.host(name))
    else {
        return Ok(());
    };
    // A host can become a stranger after it has been chosen.
    let is_stranger = !is_ours(world, chosen)
        && world
            .member_of(chosen)
            .is_some_and(|member| member.connected_at < since);
    require!(
        !is_stranger,
        "restore",
        "{} is no member of the old cluster",
        chosen.name
    );
    let is_named = world.api.all::<EtcdRestore>().any(|restore| {
        let named = restore
            .spec
            .source
            .survivor
            .as_ref()
            .and_then(|survivor| survivor.machine.as_ref());
        named == Some(&chosen.name)
    });
    // With a quorum, the members go on while the controller compares them.
    if is_named || checker.had_quorum() || !is_ours(world, chosen) {
        return Ok(());
    }
    let applied = |host: &Host| world.member_of(host).map(|member| member.applied());
    let is_better =
        |host: &Host| has_answered_since(host, since) && applied(host) > applied(chosen);
    require!(
        !world.hosts.iter().any(is_better),
        "restore",
        "{} is not the most advanced survivor",
        chosen.name
    );
    Ok(())
}

/// Checks that a recovery does not cut off writes that the old cluster has acknowledged in plain sight of the manager.
fn later_writes(world: &World, recovered: Option<i64>) -> Verdict {
    let checker = &world.checker;
    let (Some(etcd), Some(recovered), Some(_)) = (
        committed_cluster(world),
        recovered,
        &checker.restores.survivor,
    ) else {
        return Ok(());
    };
    let was_seen = |host: &Host| {
        has_answered_since(host, checker.pass_start) && checker.stayed_healthy(&host.record)
    };
    let is_in_sight =
        world.hosts.iter().any(was_seen) && !world.link.has_failed_since(checker.pass_start);
    let acknowledged = etcd.revision_bump + checker.acknowledged as i64;
    require!(
        !is_in_sight || acknowledged <= recovered,
        "durability",
        "a recovery from revision {recovered} stops a cluster that has acknowledged {acknowledged}"
    );
    Ok(())
}

fn is_ours(world: &World, host: &Host) -> bool {
    host.is_in(world.checker.committed)
}

fn has_answered_since(host: &Host, time: Time) -> bool {
    host.record.answers_since.is_some_and(|since| since < time)
}

/// Returns whether a host runs a sound member of the old cluster that the controller can ask.
pub fn is_reachable_survivor(world: &World, host: &Host) -> bool {
    let answers = |member: &crate::model::etcd::Member| {
        member.serving && !member.defragmenting && member.diverged.is_none()
    };
    if !is_ours(world, host)
        || host.unreachable
        || host.from_etcdadm
        || !world.member_of(host).is_some_and(answers)
    {
        return false;
    }
    let stays = match host.subject {
        Subject::Pods => world.keeps_its_volume(host),
        _ => world
            .api
            .get::<Machine>(&host.name)
            .is_some_and(|machine| !is_deleted(machine)),
    };
    let has_cas = !world.is_secret_missing();
    stays && has_cas && committed_cluster(world).is_some_and(|etcd| !etcd.has_alarm("CORRUPT"))
}

/// Judges a record that names a restored cluster in place of the last.
pub fn switch(world: &mut World, at: usize) {
    judge(world, |world| {
        let old = committed_cluster(world);
        let new = &world.clusters[at];
        let reached = old.map_or(0, |old| old.revision_bump + old.index as i64);
        require!(
            new.revision_bump > reached,
            "restore",
            "the revision went back from {reached} to {}",
            new.revision_bump
        );
        require!(
            new.keys.len() == 1,
            "restore",
            "keys of the old cluster are left under /quorate/"
        );
        Ok(())
    });
    let checker = &mut world.checker;
    checker.restores.past.extend(checker.committed.replace(at));
    checker.restores.retired.append(&mut checker.restores.old);
    checker.restores.last_survivor = checker.restores.survivor.take();
    checker.restores.whole = false;
    checker.acknowledged = 0;
}

pub fn state(world: &mut World) {
    let voters = committed_cluster(world).map_or(0, |etcd| etcd.voters().count());
    world.checker.restores.whole |= world
        .checker
        .desired_in_pass
        .iter()
        .any(|desired| voters >= desired.replicas);
    judge(world, |world| {
        let checker = &world.checker;
        let has_clients = |at: usize, etcd: &Etcd| {
            let marked =
                etcd.revision_bump > 0 && etcd.keys.get("/quorate/formation") == Some(&etcd.token);
            marked || Some(at) == checker.committed || checker.restores.past.contains(&at)
        };
        let all = world
            .clusters
            .iter()
            .enumerate()
            .filter(|(at, etcd)| has_clients(*at, etcd));
        let writable = all
            .filter(|(_, etcd)| etcd.leader != 0 && !etcd.has_alarm("CORRUPT"))
            .count();
        require!(writable <= 1, "rule 9", "two histories take writes");
        Ok(())
    });
}

/// Judges a change that belongs to a restore. Returns `None` if the ordinary rules apply.
pub fn change(world: &World, cluster: usize, change: &Change) -> Option<Verdict> {
    let fits = match change {
        Change::Fence => Some(cluster) == world.checker.committed,
        Change::BreakQuorum => world.clusters[cluster].alarms.contains(&Alarm::fence()),
        Change::Disarm(alarm) if Some(cluster) == world.checker.committed => {
            *alarm == Alarm::fence()
        }
        Change::Disarm(_) | Change::Reform(_) => world.clusters[cluster].revision_bump > 0,
        _ => false,
    };
    let is_open = world.checker.restores.open;
    let needs_restore = matches!(
        change,
        Change::Fence | Change::Reform(_) | Change::BreakQuorum
    );
    if !is_open && !needs_restore {
        return None;
    }
    if is_open && fits {
        return Some(Ok(()));
    }
    Some(Err(("restore", format!("{change:x?} is out of place"))))
}

/// Returns whether a host is of a cluster that a restore replaces, and so is outside the limits on their number.
pub fn is_left_behind(world: &World, name: &str) -> bool {
    let restores = &world.checker.restores;
    let has = |hosts: &[String]| hosts.iter().any(|host| host == name);
    has(&restores.retired) || (restores.open && has(&restores.old))
}

/// Returns whether the deletion of a host is judged by the rules of restores.
pub fn is_exempt(world: &World, name: &str) -> bool {
    world.checker.restores.open || is_left_behind(world, name)
}

pub fn deletion(world: &World, name: &str) -> Verdict {
    let Some(host) = world.host(name) else {
        return Ok(());
    };
    if is_left_behind(world, name) {
        old_host_deletion(world, host)
    } else {
        new_host_deletion(world, host)
    }
}

fn old_host_deletion(world: &World, host: &Host) -> Verdict {
    let checker = &world.checker;
    let restores = &checker.restores;
    let name = &host.name;
    if restores.open && !restores.retired.contains(name) {
        reachability::fencing(world, host)?;
        let is_serving =
            has_answered_since(host, checker.pass_start) && checker.stayed_healthy(&host.record);
        require!(
            !is_serving,
            "restore",
            "{name} was deleted, and an alarm would have done"
        );
        let is_kept = |other: &String| other != name && world.is_managed(other);
        let has_data = has_answered_since(host, checker.pass_start);
        require!(
            !has_data || restores.old.iter().any(is_kept),
            "restore",
            "no old member is kept"
        );
    }
    let is_source = restores.open && restores.survivor.as_ref() == Some(name);
    let is_last_source = !restores.whole && restores.last_survivor.as_ref() == Some(name);
    require!(
        !is_source && !is_last_source,
        "restore",
        "survivor {name} went too soon"
    );
    Ok(())
}

/// Checks that a restore gives up a host of its own only if something has happened to the host, the spec or the restore.
fn new_host_deletion(world: &World, host: &Host) -> Verdict {
    let checker = &world.checker;
    // A better survivor may offer its data at any time, and a quorum may come back.
    let may_start_again =
        checker.restores.survivor.is_some() && checker.restores.target.as_ref() == Some(&host.name);
    if checker.disturbed.held_since(host.created) || host.defect.is_some() || may_start_again {
        return Ok(());
    }
    let is_new = |name: &&String| !is_left_behind(world, name);
    let count = checker.staying(host.subject).filter(is_new).count();
    let is_unwanted = |desired: Desired| {
        let machine = world.api.get::<Machine>(&host.name);
        count > desired.replicas
            || host.host_spec.typo
            || replacement::differs(host, &desired)
            || machine.is_some_and(|machine| machines::is_outdated(world, machine, host, &desired))
    };
    require!(
        checker.desired(host.subject).any(is_unwanted),
        "restore",
        "{} was given up, though nothing has gone wrong since it was made",
        host.name
    );
    Ok(())
}
