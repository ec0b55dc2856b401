//! What the user does about an EtcdRestore whose status leaves something to a person.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate::api::capi::Machine;
use quorate::api::reason::Reason;
use quorate::api::restore::EtcdRestore;

use crate::checker::{outcome, status};
use crate::model::World;
use crate::model::capi::is_deleted;
use crate::model::desired::Subject;
use crate::model::etcd::Member;
use crate::model::hosts::Host;
use crate::model::pods::{Restorer, RestorerState};

fn open_restores(world: &World) -> impl Iterator<Item = &EtcdRestore> {
    world
        .api
        .all::<EtcdRestore>()
        .filter(|restore| restore.outcome().is_none())
}

pub(super) fn is_any_open(world: &World) -> bool {
    open_restores(world).next().is_some()
}

pub(super) fn waits_for_route(world: &World) -> bool {
    let statuses = open_restores(world).filter_map(|restore| restore.status.as_ref());
    let mut conditions = statuses.flat_map(|status| &status.conditions);
    conditions.any(|condition| condition.has_reason(Reason::NoRouteToHosts))
}

pub(super) fn follow_advice(world: &mut World) -> Option<()> {
    let restores: Vec<_> = open_restores(world).cloned().collect();
    restores.iter().find_map(|restore| respond(world, restore))
}

fn respond(world: &mut World, restore: &EtcdRestore) -> Option<()> {
    let name = restore.name_any();
    let ready = restore.status.as_ref()?.conditions.first()?;
    let message = ready.message.as_deref()?;
    let asks_for_confirmation = message.contains("oldHostsAreOff") && !is_confirmed(restore);
    let offers_another_source = message.contains("choose another source");
    let is_hopeless = match status::reason(ready)? {
        Reason::WaitingForConfirmation if asks_for_confirmation && !has_visible_quorum(world) => {
            return switch_old_hosts_off(world, &name);
        }
        Reason::Fencing if asks_for_confirmation && has_pod_on_dead_node(world) => {
            confirm(world, &name);
            return Some(());
        }
        Reason::ClusterInDoubt => return switch_doubted_hosts_off(world, message),
        Reason::NoSurvivor if message.contains("Name one") && named_survivor(restore).is_none() => {
            return name_survivor(world, &name, message);
        }
        Reason::RestoreFailed if offers_another_source => {
            return delete_failed_restorer(world, &name);
        }
        Reason::RestoreFailed if message.contains("Delete its Machine") => {
            return delete_lost_target(world);
        }
        Reason::WaitingForEtcd => return start_over(world),
        Reason::Restoring => offers_another_source && has_lost_survivor(world),
        Reason::NoSurvivor => !has_survivor(world, restore),
        Reason::SnapshotNotFound => world.snapshot.is_none(),
        Reason::VersionMismatch => has_newer_data(world, restore, message),
        Reason::RestoreConflict => open_restores(world).count() > 1,
        _ => false,
    };
    if !is_hopeless {
        return None;
    }
    world.api.remove::<EtcdRestore>(&name).map(drop)
}

/// Deletes the Machines of a formation that can never finish, as the cluster's own status advises.
fn start_over(world: &mut World) -> Option<()> {
    if !super::says(world, "delete their Machines to start over")
        || !outcome::is_beyond_repair(world)
    {
        return None;
    }
    let is_founder = |machine: &&Machine| {
        let host = world.host(&machine.name_any());
        !is_deleted(*machine) && host.is_some_and(|host| host.member_ref.is_some())
    };
    let name = world.machines().find(is_founder)?.name_any();
    world.api.delete::<Machine>(&name, world.now);
    Some(())
}

/// Deletes the Machine of a target that will never answer at its address again.
fn delete_lost_target(world: &mut World) -> Option<()> {
    let target = world.host(world.checker.restores.target.as_ref()?)?;
    let is_moved = world
        .member_of(target)
        .is_some_and(|member| target.address != Some(member.address));
    let name = target.name.clone();
    if !(target.destroyed || is_moved) || is_deleted(world.api.get::<Machine>(&name)?) {
        return None;
    }
    world.api.delete::<Machine>(&name, world.now);
    Some(())
}

fn is_confirmed(restore: &EtcdRestore) -> bool {
    restore.spec.old_hosts_are_off == Some(true)
}

fn confirm(world: &mut World, restore: &str) {
    world.api.edit(restore, |restore: &mut EtcdRestore| {
        restore.spec.old_hosts_are_off = Some(true)
    });
}

fn named_survivor(restore: &EtcdRestore) -> Option<&String> {
    restore.spec.source.survivor.as_ref()?.machine.as_ref()
}

/// Returns the old cluster's member on a host that the controller knows of.
fn old_member<'a>(world: &'a World, host: &Host) -> Option<&'a Member> {
    if !host.is_in(world.checker.committed) || !world.is_managed(&host.name) {
        return None;
    }
    world.member_of(host)
}

/// Returns whether the old cluster has a quorum through a host that the manager can ask, so that an alarm could fence it.
fn has_visible_quorum(world: &World) -> bool {
    let Some(etcd) = world.checker.committed.map(|at| &world.clusters[at]) else {
        return false;
    };
    let confirms =
        |host: &Host| old_member(world, host).is_some_and(|member| etcd.read(member.id).is_ok());
    world
        .hosts
        .iter()
        .any(|host| confirms(host) && !world.is_unreachable(host))
}

/// Returns whether nothing speaks against a member's data.
fn is_sound(world: &World, host: &Host) -> bool {
    let Some((member, cluster)) = old_member(world, host).zip(world.checker.committed) else {
        return false;
    };
    let is_accused = world.clusters[cluster]
        .alarms
        .iter()
        .any(|alarm| alarm.name == "CORRUPT" && alarm.member_id == member.id);
    let is_condemned = world
        .pods
        .entry(&host.name)
        .is_some_and(|entry| entry.remediate);
    member.diverged.is_none() && !is_accused && !is_condemned
}

/// Returns whether a sound member tells its revision, or its host offers its data.
fn tells_revision(world: &World, at: usize) -> bool {
    let host = &world.hosts[at];
    let answers = world.member_of(host).is_some_and(|member| member.serving);
    let stays = match host.subject {
        Subject::Pods => world.keeps_its_volume(host),
        _ => world
            .api
            .get::<Machine>(&host.name)
            .is_some_and(|machine| !is_deleted(machine)),
    };
    is_sound(world, host) && stays && (answers || world.offer(at).is_some())
}

/// Returns whether a recovery could read a pod's volume.
fn has_usable_volume(world: &World, host: &Host) -> bool {
    let is_on_record = world
        .pods
        .entry(&host.name)
        .is_some_and(|entry| entry.has_served());
    is_on_record && !world.checker.record_lost && is_sound(world, host) && world.can_mount(host)
}

/// Returns whether there is a member that the restore could start from, or go on with.
fn has_survivor(world: &World, restore: &EtcdRestore) -> bool {
    let restores = &world.checker.restores;
    let required = if restores.open {
        restores.survivor.as_ref()
    } else {
        named_survivor(restore)
    };
    world.hosts.iter().enumerate().any(|(at, host)| {
        required.is_none_or(|name| *name == host.name)
            && (tells_revision(world, at) || has_usable_volume(world, host))
    })
}

/// Returns whether the message names the version of a possible source, and the spec has an earlier minor version.
fn has_newer_data(world: &World, restore: &EtcdRestore, message: &str) -> bool {
    let mut versions: Vec<_> = world
        .hosts
        .iter()
        .map(|host| host.host_spec.version)
        .collect();
    if restore.spec.source.survivor.is_none() {
        versions = world
            .snapshot
            .iter()
            .map(|snapshot| snapshot.version)
            .collect();
    }
    let wanted = world.desired.host_spec.version;
    versions
        .iter()
        .any(|version| version.0 > wanted.0 && message.contains(&format!("3.{}.", version.0)))
}

/// Switches the old cluster's hosts off, and says so in the EtcdRestore. A survivor stays on, unless it has a quorum alone.
fn switch_old_hosts_off(world: &mut World, restore: &str) -> Option<()> {
    let ours = world.checker.committed;
    let has_one_voter = ours.is_some_and(|cluster| world.clusters[cluster].voters().count() == 1);
    let survivor = world.checker.restores.survivor.as_ref();
    let goes = |at: &usize| {
        let host = &world.hosts[*at];
        host.is_in(ours) && (has_one_voter || survivor != Some(&host.name))
    };
    world.destroy((0..world.hosts.len()).filter(goes).collect());
    confirm(world, restore);
    Some(())
}

/// Switches off the hosts of the etcd that the message names by one of its hosts.
fn switch_doubted_hosts_off(world: &mut World, message: &str) -> Option<()> {
    let named = world
        .hosts
        .iter()
        .find(|host| message.contains(&host.name) && host.can_run())?;
    let (cluster, _) = named.member_ref?;
    // The cluster itself is rightly doubted only if most of its hosts or its voters are missing.
    let with_member = world
        .hosts
        .iter()
        .filter(|host| world.is_managed(&host.name) && host.member_ref.is_some());
    let (own, others): (Vec<_>, Vec<_>) = with_member.partition(|host| host.is_in(Some(cluster)));
    let has_most = own.len() > others.len() && 2 * own.len() > world.desired.replicas;
    if !world.checker.record_lost || (Some(cluster) == world.checker.committed && has_most) {
        return None;
    }
    let hosts = (0..world.hosts.len()).filter(|at| world.hosts[*at].is_in(Some(cluster)));
    world.destroy(hosts.collect());
    Some(())
}

fn has_pod_on_dead_node(world: &World) -> bool {
    world
        .hosts
        .iter()
        .any(|host| host.destroyed && host.pod.reported.has_node())
}

/// Asks again, for one of the listed members whose Node is alive. Without one, the user gives the recovery up.
fn name_survivor(world: &mut World, restore: &str, message: &str) -> Option<()> {
    if (0..world.hosts.len()).any(|at| tells_revision(world, at)) {
        return None;
    }
    world.api.remove::<EtcdRestore>(restore);
    let listed = world
        .hosts
        .iter()
        .find(|host| message.contains(&host.name) && has_usable_volume(world, host));
    if let Some(name) = listed.map(|host| host.name.clone()) {
        world.count("edit: survivor named");
        world.recover_survivor(Some(&name));
    }
    Some(())
}

/// Returns whether a restore's pod waits for the volume of a survivor whose Node is dead, or that has been deleted.
fn has_lost_survivor(world: &World) -> bool {
    let waiting = has_restorer_in(world, RestorerState::Unschedulable);
    let survivor = waiting.and_then(|(_, restorer)| restorer.survivor.as_ref());
    survivor.is_some_and(|name| world.host(name).is_none_or(|host| !world.can_mount(host)))
}

fn has_restorer_in(world: &World, state: RestorerState) -> Option<(&Host, &Restorer)> {
    world.hosts.iter().find_map(|host| {
        let restorer = host.pod.restorer.as_ref()?;
        (restorer.state == state).then_some((host, restorer))
    })
}

/// Has a restore's pod try again, unless it has failed on a survivor's volume, which is empty then.
fn delete_failed_restorer(world: &mut World, restore: &str) -> Option<()> {
    let (host, restorer) = has_restorer_in(world, RestorerState::Failed)?;
    if restorer.survivor.is_some() {
        return world.api.remove::<EtcdRestore>(restore).map(drop);
    }
    let pod = Restorer::pod_name(&host.name);
    world.api.delete::<Pod>(&pod, world.now);
    Some(())
}
