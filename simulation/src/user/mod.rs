//! What the user does about the advice in a status, once the faults have stopped.
//!
//! The user acts only if the advice is true of the models. A controller that gives up for a wrong reason is not helped
//! out, and fails the check of convergence.

mod restores;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use kube::ResourceExt;
use quorate::api::capi::Machine;
use quorate::api::names;

use crate::checker::{self, status};
use crate::initial_state::VERSIONS;
use crate::model::capi::{ETCD, is_deleted};
use crate::model::desired::Subject;
use crate::model::etcd::{Etcd, Member};
use crate::model::hosts::Host;
use crate::model::pods::pod_name;
use crate::model::restore::SnapshotData;
use crate::model::{World, trace};

/// One thing that the user can do. It returns `None` unless status asks for it, and with good reason.
type Response = fn(&mut World) -> Option<()>;

const RESPONSES: [(&str, Response); 17] = [
    ("bastion added", add_bastion),
    ("unreached Machine deleted", delete_unreached_machine),
    ("dead follower deleted", delete_dead_follower),
    ("kept Machine deleted", delete_kept_machine),
    ("advice of a restore followed", restores::follow_advice),
    (
        "refused Kubernetes version corrected",
        revert_kubernetes_version,
    ),
    ("refused version corrected", revert_etcd_version),
    ("upgrade put off for a move", put_off_upgrade),
    ("etcd upgraded for kubeadm", upgrade_etcd_for_kubeadm),
    ("CA handed over", hand_over_ca),
    ("wrong data restored over", restore_over_wrong_data),
    ("stranger deleted", delete_stranger),
    (
        "host without a Machine switched off",
        switch_off_unmanaged_member,
    ),
    ("space freed", free_space),
    ("claim on a dead Node deleted", delete_claim_on_dead_node),
    ("former member deleted", delete_former_member),
    ("pods started over", start_pods_over),
];

/// Does the first thing that status rightly asks for.
pub fn follow_advice(world: &mut World) {
    if world.is_cluster_deleted() {
        return;
    }
    for (name, respond) in RESPONSES {
        if respond(world).is_some() {
            trace!(world, "! {name}");
            world.count(&format!("edit: {name}"));
            checker::disturb(world);
            world.changed_since_probe = true;
            world.react();
            return;
        }
    }
}

/// Returns whether the condition Ready of etcd's owner has this text.
fn says(world: &World, text: &str) -> bool {
    status::message(world, world.etcd_subject(), "Ready").contains(text)
}

fn our_etcd(world: &World) -> Option<&Etcd> {
    Some(&world.clusters[world.checker.committed?])
}

fn host_of_ours<'a>(world: &'a World, member: &Member) -> Option<&'a Host> {
    world.host_of(world.checker.committed?, member.id)
}

/// Gives the manager a route of its own, once the API is gone or a restore waits for one.
fn add_bastion(world: &mut World) -> Option<()> {
    let is_asked_for =
        (world.is_all_unreachable() && says(world, "route")) || restores::waits_for_route(world);
    if !world.network.is_private || !is_asked_for {
        return None;
    }
    world.network.is_private = false;
    Some(())
}

/// Has a host replaced that Quorate has stopped replacing.
fn delete_unreached_machine(world: &mut World) -> Option<()> {
    if !says(world, "they are not replaced again") {
        return None;
    }
    let is_named = |host: &&Host| !host.has_booted() && says(world, &host.name);
    let name = world.hosts.iter().find(is_named)?.name.clone();
    world.api.delete::<Machine>(&name, world.now);
    Some(())
}

/// Deletes a dead control-plane Machine for which a member stays, and which has no room for its replacement.
fn delete_dead_follower(world: &mut World) -> Option<()> {
    if !world.desired.moves || !says(world, "must come back or be deleted") {
        return None;
    }
    let is_named = |host: &&Host| {
        let stays = (world.api.get::<Machine>(&host.name)).is_some_and(|one| !is_deleted(one));
        host.subject == Subject::External && host.destroyed && stays && says(world, &host.name)
    };
    let name = world.hosts.iter().find(is_named)?.name.clone();
    world.api.delete::<Machine>(&name, world.now);
    Some(())
}

/// Deletes a Machine that a restore has kept for its old data.
fn delete_kept_machine(world: &mut World) -> Option<()> {
    let message = status::message(world, world.etcd_subject(), "KeepingOldData");
    let name = world
        .machines()
        .filter(|machine| !is_deleted(*machine))
        .map(ResourceExt::name_any)
        .find(|name| message.contains(name) && world.checker.restores.retired.contains(name))?;
    world.api.delete::<Machine>(&name, world.now);
    Some(())
}

/// Goes back to the running version. The refusal names that one, and the one in the spec.
fn revert_kubernetes_version(world: &mut World) -> Option<()> {
    let subject = world.desired.control_plane_subject()?;
    let wanted = world.desired.of(subject).host_spec.minor;
    let (_, refusal) = status::message(world, subject, "SpecValid").split_once("spec.version: ")?;
    let running = refusal
        .split("v1.")
        .filter_map(|text| text.get(..2)?.parse().ok())
        .find(|minor| *minor != wanted)?;
    if (running..=running + 1).contains(&wanted) || !world.checker.minors_run.contains(&running) {
        return None;
    }
    world.edit_spec_of(subject, |desired| desired.host_spec.minor = running);
    Some(())
}

/// Goes back to the newest version that a voter runs.
fn revert_etcd_version(world: &mut World) -> Option<()> {
    let wanted = world.desired.host_spec.version;
    let versions: Vec<_> = our_etcd(world)?
        .voters()
        .map(|voter| voter.version)
        .collect();
    let oldest = versions.iter().min()?;
    let newest = *versions.iter().max()?;
    let can_run = oldest.may_be_joined_by(wanted)
        && (wanted.0 >= newest.0 || wanted.may_be_joined_by(newest));
    let refuses =
        |subject, kind| status::message(world, subject, kind).contains("cannot join members");
    let stops_move = world.desired.moves && refuses(Subject::Stacked, "MovingEtcd");
    if can_run || !(stops_move || refuses(world.etcd_subject(), "SpecValid")) {
        return None;
    }
    world.edit_spec(|desired| desired.host_spec.version = newest);
    Some(())
}

/// Goes back to the running Kubernetes, if the members that are to be moved are too old for the next.
fn put_off_upgrade(world: &mut World) -> Option<()> {
    let subject = world.desired.control_plane_subject()?;
    let is_too_old = world.desired.of(subject).host_spec.minor >= 35
        && (our_etcd(world)?.voters()).any(|voter| voter.version == VERSIONS[0]);
    let message = status::message(world, subject, "SpecValid");
    if !is_too_old || !message.contains("until etcd has moved") {
        return None;
    }
    let running = *world.checker.minors_run.iter().max()?;
    world.edit_spec_of(subject, |desired| desired.host_spec.minor = running);
    Some(())
}

/// Moves on from the oldest etcd, which kubeadm refuses from v1.35 on.
fn upgrade_etcd_for_kubeadm(world: &mut World) -> Option<()> {
    let subject = world.desired.control_plane_subject()?;
    let is_too_old = world.desired.of(subject).host_spec.minor >= 35
        && world.desired.host_spec.version == VERSIONS[0];
    if !is_too_old || !status::message(world, subject, "Ready").contains("needs etcd 3.5.24") {
        return None;
    }
    world.edit_spec(|desired| desired.host_spec.version = VERSIONS[1]);
    Some(())
}

/// Labels an adopted Secret that has lost its owner, and so passes for the user's.
fn hand_over_ca(world: &mut World) -> Option<()> {
    let message = status::message(world, world.etcd_subject(), "EtcdCAUpToDate");
    let (start, _) = message.split_once(" lacks Quorate's labels")?;
    let name = start.rsplit(' ').next()?.to_string();
    let is_labelled = world
        .api
        .get::<Secret>(&name)?
        .labels()
        .contains_key(names::ETCD_CLUSTER_LABEL);
    if is_labelled || !world.checker.disowned {
        return None;
    }
    world.api.edit(&name, |secret: &mut Secret| {
        secret
            .labels_mut()
            .insert(names::ETCD_CLUSTER_LABEL.into(), ETCD.into());
    });
    Some(())
}

/// Restores a snapshot from before the damage, if no majority of the members can show that its data is right.
fn restore_over_wrong_data(world: &mut World) -> Option<()> {
    let etcd = our_etcd(world)?;
    let can_vouch = |voter: &&Member| {
        let is_managed =
            host_of_ours(world, voter).is_some_and(|host| world.is_managed(&host.name));
        voter.diverged.is_none() && etcd.in_touch(voter) && is_managed
    };
    let has_majority = 2 * etcd.voters().filter(can_vouch).count() > etcd.voters().count();
    let is_damaged = checker::maintenance::has_wrong_data(etcd) || etcd.has_alarm("CORRUPT");
    // No member of a cluster that has not been taken over can be compared or replaced.
    let is_beyond_help = (says(world, "No majority of the members") && !has_majority)
        || (says(world, "under a CORRUPT alarm")
            && etcd.has_alarm("CORRUPT")
            && world.checker.record_lost);
    if !is_damaged || !is_beyond_help || restores::is_any_open(world) {
        return None;
    }
    world.snapshot = Some(SnapshotData::plain(world.desired.host_spec.version));
    world.restore_snapshot();
    Some(())
}

/// Deletes a Machine whose member is of another cluster.
fn delete_stranger(world: &mut World) -> Option<()> {
    if !says(world, "delete those whose data you do not want") {
        return None;
    }
    let is_stranger =
        |host: &&Host| host.member_ref.is_some() && !host.is_in(world.checker.committed);
    let stays = |host: &&Host| {
        world
            .api
            .get::<Machine>(&host.name)
            .is_some_and(|machine| !is_deleted(machine))
    };
    let name = world
        .hosts
        .iter()
        .filter(is_stranger)
        .find(stays)?
        .name
        .clone();
    world.api.delete::<Machine>(&name, world.now);
    Some(())
}

/// Removes a host that runs a member and has lost its Machine.
fn switch_off_unmanaged_member(world: &mut World) -> Option<()> {
    if !says(world, "no Machine answers for it") {
        return None;
    }
    let is_named =
        |member: &Member| member.running && says(world, &format!("member {:x} ", member.id));
    let is_unmanaged_member =
        |host: &Host| !world.is_managed(&host.name) && world.member_of(host).is_some_and(is_named);
    let at = world.hosts.iter().position(is_unmanaged_member)?;
    world.hosts.remove(at);
    Some(())
}

/// Deletes keys and disarms NOSPACE. A control plane cannot be replaced, nor a cluster be taken over, while etcd is full.
fn free_space(world: &mut World) -> Option<()> {
    if !says(world, "If NOSPACE lasts") || !our_etcd(world)?.has_alarm("NOSPACE") {
        return None;
    }
    let etcd = &mut world.clusters[world.checker.committed?];
    etcd.bytes = 1 << 20;
    etcd.old_revision_bytes = 0;
    for member in &mut etcd.members {
        member.free_bytes = 0;
    }
    etcd.alarms.retain(|alarm| alarm.name != "NOSPACE");
    Some(())
}

fn delete_claim_on_dead_node(world: &mut World) -> Option<()> {
    let is_named =
        |host: &&Host| host.destroyed && says(world, &host.name) && says(world, "delete its claim");
    let has_claim = |host: &&Host| {
        world
            .api
            .get::<PersistentVolumeClaim>(&host.name)
            .is_some_and(|claim| !is_deleted(claim))
    };
    let name = world
        .hosts
        .iter()
        .filter(is_named)
        .find(has_claim)?
        .name
        .clone();
    world.api.delete::<PersistentVolumeClaim>(&name, world.now);
    Some(())
}

/// Deletes the Machine or the StatefulSet of a member that has left, and that keeps a lost record from being rebuilt.
fn delete_former_member(world: &mut World) -> Option<()> {
    if !says(world, "If one has left the cluster for good") {
        return None;
    }
    let has_left = |host: &&Host| {
        says(world, &host.name)
            && !(host.is_in(world.checker.committed) && world.member_of(host).is_some())
    };
    let name = world.hosts.iter().find(has_left)?.name.clone();
    world.api.delete::<Machine>(&name, world.now);
    world.api.delete::<StatefulSet>(&name, world.now);
    Some(())
}

/// Deletes the members of an etcd that lost its record before it had formed.
fn start_pods_over(world: &mut World) -> Option<()> {
    if !says(world, "If the control plane has never served") || world.checker.published {
        return None;
    }
    let claims: Vec<_> = world
        .api
        .all::<PersistentVolumeClaim>()
        .map(ResourceExt::name_any)
        .collect();
    for name in &claims {
        world.api.remove::<StatefulSet>(name);
        // The user also deletes a pod by force that is on a dead Node.
        world.api.remove::<Pod>(&pod_name(name));
        world.api.remove::<PersistentVolumeClaim>(name);
    }
    world.hosts.clear();
    (!claims.is_empty()).then_some(())
}
