//! What the user does about an EtcdRestore whose status leaves something to a person.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate::api::restore::EtcdRestore;

use crate::checker::restore::is_reachable_survivor;
use crate::model::World;
use crate::model::desired::Subject;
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

pub(super) fn follow_advice(world: &mut World) -> Option<()> {
    let restores: Vec<_> = open_restores(world).cloned().collect();
    restores.iter().find_map(|restore| respond(world, restore))
}

fn respond(world: &mut World, restore: &EtcdRestore) -> Option<()> {
    let name = restore.name_any();
    let ready = restore.status.as_ref()?.conditions.first()?;
    let message = ready.message.as_deref()?;
    let is_pods = world.desired.subject == Subject::Pods;
    let is_hopeless = match ready.reason.as_deref()? {
        "WaitingForConfirmation" if !is_confirmed(restore) && !has_visible_quorum(world) => {
            return switch_old_hosts_off(world, &name);
        }
        "Fencing" if is_pods && !is_confirmed(restore) && has_pod_on_dead_node(world) => {
            confirm(world, &name);
            return Some(());
        }
        "ClusterInDoubt" if world.checker.record_lost => {
            return switch_doubted_hosts_off(world, message);
        }
        "NoSurvivor" if message.contains("Name one") && !names_a_survivor(restore) => {
            return name_survivor(world, &name);
        }
        "RestoreFailed" if is_pods => return delete_failed_restorer(world, &name),
        "Restoring" if is_pods && has_lost_survivor(world) => true,
        "NoSurvivor" => !has_survivor(world),
        "SnapshotNotFound" => world.snapshot.is_none(),
        "VersionMismatch" => has_newer_data(world),
        "RestoreConflict" => open_restores(world).count() > 1,
        _ => false,
    };
    if !is_hopeless {
        return None;
    }
    world.api.remove::<EtcdRestore>(&name).map(drop)
}

fn is_confirmed(restore: &EtcdRestore) -> bool {
    restore.spec.old_hosts_are_off == Some(true)
}

fn confirm(world: &mut World, restore: &str) {
    world.api.edit(restore, |restore: &mut EtcdRestore| {
        restore.spec.old_hosts_are_off = Some(true)
    });
}

fn names_a_survivor(restore: &EtcdRestore) -> bool {
    restore
        .spec
        .source
        .survivor
        .as_ref()
        .is_some_and(|survivor| survivor.machine.is_some())
}

/// Returns whether the old cluster has a quorum through a host that the manager can ask, so that an alarm could fence it.
fn has_visible_quorum(world: &World) -> bool {
    world.hosts.iter().any(|host| {
        let has_quorum = host
            .member_ref
            .is_some_and(|(cluster, id)| world.clusters[cluster].read(id).is_ok());
        has_quorum && is_reachable_survivor(world, host)
    })
}

/// Returns whether a member answers that the restore could start from, or go on with.
fn has_survivor(world: &World) -> bool {
    let restores = &world.checker.restores;
    let fits = |host: &Host| !restores.open || restores.survivor.as_ref() == Some(&host.name);
    world
        .hosts
        .iter()
        .any(|host| fits(host) && is_reachable_survivor(world, host))
}

/// Returns whether the snapshot or any member has a later minor version than the spec.
fn has_newer_data(world: &World) -> bool {
    let of_hosts = world.hosts.iter().map(|host| host.host_spec.version);
    let of_snapshot = world.snapshot.iter().map(|snapshot| snapshot.version);
    of_hosts
        .chain(of_snapshot)
        .any(|version| version.0 > world.desired.host_spec.version.0)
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

/// Asks again, for a member whose Node is alive. Without one, the user gives the recovery up.
fn name_survivor(world: &mut World, restore: &str) -> Option<()> {
    if has_survivor(world) {
        return None;
    }
    world.api.remove::<EtcdRestore>(restore);
    let is_usable = |host: &&Host| {
        let is_sound = world
            .member_of(host)
            .is_some_and(|member| !member.learner && member.diverged.is_none());
        is_sound && host.is_in(world.checker.committed) && world.keeps_its_volume(host)
    };
    if let Some(name) = world
        .hosts
        .iter()
        .find(is_usable)
        .map(|host| host.name.clone())
    {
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
