//! The first half of rule 12: no step makes the cluster depend on a host that is worse than the one it replaces.

use kube::ResourceExt;
use quorate::api::capi::Machine;

use super::{Verdict, is_quorum, require};
use crate::model::World;
use crate::model::desired::{Desired, Subject};
use crate::model::etcd::Member;
use crate::model::hosts::Host;

/// Returns whether a host has served since before this pass, and the controller has seen it as a Node.
fn is_known_to_serve(world: &World, host: &Host) -> bool {
    let machine = world.api.get::<Machine>(&host.name);
    let seen = machine.is_some_and(|machine| {
        machine
            .annotations()
            .contains_key("controlplane.cluster.x-k8s.io/quorate-node")
    });
    seen && host
        .record
        .served_since
        .is_some_and(|since| since < world.checker.pass_start)
}

/// Checks that a promotion which raises the quorum, beside a host that serves, is of a host that works as well.
pub fn promotion(world: &World, cluster: usize, learner: &Member) -> Verdict {
    let host = world.host_of(cluster, learner.id);
    let Some(host) = host.filter(|host| host.subject != Subject::Etcd) else {
        return Ok(());
    };
    let etcd = &world.clusters[cluster];
    let voters = etcd.voters().count();
    let smallest_quorum = voters / 2 + 1;
    if is_quorum(smallest_quorum, voters + 1) {
        return Ok(());
    }
    let hosts = etcd
        .voters()
        .filter_map(|voter| world.host_of(cluster, voter.id));
    for old in hosts.filter(|old| is_known_to_serve(world, old)) {
        let worked = host.record.working.held_since(world.checker.pass_start);
        require!(
            worked,
            "rule 12",
            "{} got a vote before its control plane worked",
            host.name
        );
        let matches = !host.host_spec.no_network || old.host_spec.no_network;
        require!(
            matches,
            "rule 12",
            "{} got a vote though it is not Ready, and {} is",
            host.name,
            old.name
        );
    }
    Ok(())
}

/// Checks that a Ready host that serves is not deleted on the strength of hosts that have no pod network.
pub fn deletion(world: &World, host: &Host) -> Verdict {
    let checker = &world.checker;
    let all_unreachable = checker.all_unreachable.held_since(checker.pass_start);
    if host.host_spec.no_network
        || all_unreachable
        || !checker.stayed_healthy(&host.record)
        || !is_known_to_serve(world, host)
    {
        return Ok(());
    }
    // A host that has vanished during the pass may have been Ready when the controller looked.
    let may_be_ready = |name: &&String| {
        world
            .host(name)
            .is_none_or(|other| !other.host_spec.no_network)
    };
    let ready = checker
        .staying(host.subject)
        .filter(|name| **name != host.name)
        .filter(may_be_ready)
        .count();
    let enough = |desired: Desired| {
        ready + usize::from(desired.surge == 0 && desired.replicas >= 3) >= desired.replicas
    };
    require!(
        checker.desired(host.subject).any(enough),
        "rule 12",
        "only {ready} hosts can be Ready without {}",
        host.name
    );
    Ok(())
}
