//! Judges restores. Rules 3 to 6 yield to them, and rule 9 does not.

use quorate::api::capi::Machine;
use quorate::api::restore::EtcdRestore;
use quorate::engine::record::{Fence, RestoreState};
use quorate::etcd::member::{Alarm, Change};

use super::{
    LastTrue, Verdict, committed_cluster, judge, machines, reachability, replacement, require,
};
use crate::model::capi::is_deleted;
use crate::model::desired::{Desired, Subject};
use crate::model::etcd::{Etcd, Member};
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
    fenced: LastTrue,
    /// The hosts that there were when the restore began.
    old: Vec<String>,
    /// The host that the restore takes its data from.
    pub survivor: Option<String>,
    /// The revision at which that host was chosen, if it told one.
    revision: Option<i64>,
    /// The host that gets the data.
    pub target: Option<String>,
    /// The survivor of the last restore that has switched.
    last_survivor: Option<String>,
    /// The old hosts of the restores that have switched.
    pub retired: Vec<String>,
    /// The clusters that those restores left behind.
    pub(super) past: Vec<usize>,
    /// Whether, since the last switch, the new cluster has had as many voters as were wanted.
    is_whole: bool,
}

impl Restores {
    /// Returns whether a host was there when the last restore began.
    pub fn is_old(&self, name: &str) -> bool {
        self.old.iter().any(|old| old == name)
    }
}

/// Returns whether the record has said, during this pass, that a restore stops the old cluster's writes.
pub(super) fn was_fenced(world: &World) -> bool {
    world
        .checker
        .restores
        .fenced
        .held_since(world.checker.pass_start)
}

/// Judges the state of a restore in a record.
pub fn record(world: &mut World, restore: Option<&RestoreState>) {
    let restores = &mut world.checker.restores;
    let was_open = std::mem::replace(&mut restores.open, restore.is_some());
    let was_fenced = restores.fenced.held_since(Time::MAX);
    let is_fenced = restore.is_some_and(|restore| restore.fence != Fence::Open || restore.alarmed);
    restores.fenced.set(is_fenced, world.now);
    let Some(restore) = restore else {
        return;
    };
    restores.old = restore.old.iter().map(|old| old.host.clone()).collect();
    restores.survivor = restore.survivor().cloned();
    restores.revision = restore.revision;
    restores.target = restore.target_host().map(|target| target.host.clone());
    if !was_open {
        restores.began = world.checker.pass_start;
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
            later_writes(world, restore.revision)?;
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
    let is_noted_as_wrong = chosen
        .record
        .noted_as_wrong_since
        .is_some_and(|noted| noted < since)
        && !checker.has_replaced_a_record
        && !checker.record_lost;
    require!(
        !is_noted_as_wrong,
        "restore",
        "survivor {} is known to have wrong data",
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
    let answers =
        |member: &Member| member.serving && !member.defragmenting && member.diverged.is_none();
    if !is_ours(world, host)
        || world.is_unreachable(host)
        || host.is_foreign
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
        let restores = &world.checker.restores;
        let (host, revision) = new.recovered_from.clone().unzip();
        require!(
            host == restores.survivor,
            "durability",
            "the restored data is from {host:?}, and not from the source"
        );
        require!(
            host.is_none() || revision >= restores.revision,
            "durability",
            "the restored data lacks writes that the survivor had"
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
    checker
        .restores
        .retired
        .extend(checker.restores.old.clone());
    checker.restores.last_survivor = checker.restores.survivor.take();
    checker.restores.is_whole = false;
    checker.acknowledged = 0;
}

pub fn state(world: &mut World) {
    let voters = committed_cluster(world).map_or(0, |etcd| etcd.voters().count());
    world.checker.restores.is_whole |= world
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
    if matches!(change, Change::Fence) && world.network.is_private {
        return Some(Err((
            "route",
            "the fence cut the manager's only way to the hosts".into(),
        )));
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
    }
    require!(
        !has_only_copy(world, host),
        "restore",
        "no old member is kept"
    );
    let is_source = restores.open && restores.survivor.as_ref() == Some(name);
    let is_last_source = !restores.is_whole && restores.last_survivor.as_ref() == Some(name);
    require!(
        !is_source && !is_last_source,
        "restore",
        "survivor {name} went too soon"
    );
    Ok(())
}

/// Returns whether a host is the last that has the data which a snapshot overwrites. Only the user may delete that one.
fn has_only_copy(world: &World, host: &Host) -> bool {
    let checker = &world.checker;
    let restores = &checker.restores;
    let survivor = if restores.open {
        &restores.survivor
    } else {
        &restores.last_survivor
    };
    // The user may have deleted the host that was kept.
    if survivor.is_some()
        || !restores.is_old(&host.name)
        || checker.disturbed.held_since(restores.began)
    {
        return false;
    }
    let has_data = !host.destroyed
        && world
            .member_of(host)
            .is_some_and(|member| !member.learner && member.diverged.is_none());
    let is_kept = |other: &String| {
        *other != host.name
            && world
                .api
                .get::<Machine>(other)
                .is_some_and(|machine| !is_deleted(machine))
    };
    let is_of_old_cluster = host
        .member_ref
        .is_some_and(|(at, _)| is_ours(world, host) || restores.past.last() == Some(&at));
    has_data && is_of_old_cluster && !restores.old.iter().any(is_kept)
}

/// Returns whether a recovery has a reason to start again or to end: another member has more data, or the quorum is back.
fn is_recovery_overtaken(world: &World) -> bool {
    let restores = &world.checker.restores;
    let has_more = |host: &Host| {
        let revision = world
            .member_of(host)
            .zip(committed_cluster(world))
            .map(|(member, etcd)| etcd.revision(member));
        is_ours(world, host) && revision > restores.revision
    };
    let has_ended = world
        .api
        .all::<EtcdRestore>()
        .all(|restore| restore.outcome().is_some());
    restores.survivor.is_some() && (has_ended || world.hosts.iter().any(has_more))
}

/// Checks that a restore gives up a host of its own only if something has happened to the host, the spec or the restore.
fn new_host_deletion(world: &World, host: &Host) -> Verdict {
    let checker = &world.checker;
    let may_start_again =
        checker.restores.target.as_ref() == Some(&host.name) && is_recovery_overtaken(world);
    let is_of_no_use = host.defect.is_some() || world.is_unreachable(host);
    if checker.disturbed.held_since(host.created) || is_of_no_use || may_start_again {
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
