//! Judges what is done, and said, about hosts that only the manager cannot reach (rule 11).

use k8s_openapi::api::core::v1::Pod;
use quorate::api::restore::EtcdRestore;

use super::{Verdict, committed_cluster, is_quorum, judge, pods, require};
use crate::model::World;
use crate::model::capi::is_deleted;
use crate::model::desired::Subject;
use crate::model::hosts::Host;
use crate::model::pods::pod_name;

/// Returns whether the host runs a member of our cluster, and the manager has had no route to it since before this pass.
fn is_unreachable(world: &World, host: &Host) -> bool {
    let is_ours = host.is_in(world.checker.committed);
    let runs = host.can_run() && world.member_of(host).is_some();
    is_ours && runs && !host.record.reachable.held_since(world.checker.pass_start)
}

fn are_old_hosts_said_to_be_off(world: &World) -> bool {
    world
        .api
        .all::<EtcdRestore>()
        .any(|restore| restore.spec.old_hosts_are_off == Some(true))
}

/// Judges the deletion of an old Machine before a restore's switch.
pub(super) fn fencing(world: &World, host: &Host) -> Verdict {
    require!(
        are_old_hosts_said_to_be_off(world) || !is_unreachable(world, host),
        "rule 11",
        "{} was fenced for its silence alone",
        host.name
    );
    Ok(())
}

/// Returns whether so many pods that the manager cannot reach are ready that they must have a quorum.
fn has_hidden_quorum_of_pods(world: &World) -> bool {
    // A pod that is being deleted is about to stop, however ready it is.
    let stays = |host: &Host| {
        let pod = world.api.get::<Pod>(&pod_name(&host.name));
        pod.is_some_and(|pod| !is_deleted(pod))
    };
    let is_hidden =
        |host: &&Host| is_unreachable(world, host) && pods::was_ready(world, host) && stays(host);
    let hidden = world.hosts.iter().filter(is_hidden).count();
    let on_record = world
        .pods
        .entries
        .iter()
        .filter(|entry| entry.has_served())
        .count();
    committed_cluster(world)
        .is_some_and(|etcd| is_quorum(hidden, etcd.voters().count().max(on_record)))
}

/// Judges the beginning of a fence that stops every old pod.
pub(super) fn stopping_pods(world: &World) -> Verdict {
    require!(
        are_old_hosts_said_to_be_off(world) || !has_hidden_quorum_of_pods(world),
        "rule 11",
        "the old pods were stopped for their silence alone"
    );
    Ok(())
}

/// Judges a status that says that the quorum is lost, and so advises a restore.
pub fn quorum_lost(world: &mut World) {
    judge(world, |world| {
        let managed: Vec<_> = world
            .hosts
            .iter()
            .filter(|host| host.subject != Subject::External && world.is_managed(&host.name))
            .collect();
        let all_hidden = managed
            .iter()
            .all(|host| !host.record.reachable.held_since(world.checker.pass_start));
        let serves = committed_cluster(world).is_some_and(|etcd| etcd.leader != 0);
        let is_wrong = match world.etcd_subject() {
            Subject::Pods => has_hidden_quorum_of_pods(world),
            _ => all_hidden && serves && managed.iter().any(|host| is_unreachable(world, host)),
        };
        require!(
            !is_wrong,
            "rule 11",
            "status says that the quorum is lost, and only the route is"
        );
        Ok(())
    });
}
