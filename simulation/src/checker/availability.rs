//! Judges the deletion of a control-plane host by what becomes of the Kubernetes API.

use kube::ResourceExt;
use quorate::api::capi::Machine;

use super::{Verdict, require};
use crate::model::World;
use crate::model::capi::has_hook;
use crate::model::desired::Desired;
use crate::model::hosts::Host;

pub(super) fn deletion(world: &World, machine: &Machine, host: &Host) -> Verdict {
    // A host that has only just come up may be taken for one that never will.
    if !machine
        .annotations()
        .contains_key("controlplane.cluster.x-k8s.io/quorate-node")
    {
        return Ok(());
    }
    keeps_an_api_server(world, host)?;
    let checker = &world.checker;
    let has_served = host
        .record
        .served_since
        .is_some_and(|since| since < checker.pass_start);
    if !has_served || !checker.stayed_healthy(&host.record) {
        return Ok(());
    }
    // With no route to the API, hosts that serve look like dead ones.
    if checker.all_unreachable.held_since(checker.pass_start) {
        let another_serves = others(world, host).any(|other| world.serves(other));
        require!(
            another_serves,
            "availability",
            "{} was the last host to serve",
            host.name
        );
        return Ok(());
    }
    enough_others_serve(world, host)
}

fn others<'a>(world: &'a World, host: &Host) -> impl Iterator<Item = &'a Host> {
    world.hosts.iter().filter(|other| other.name != host.name)
}

fn was_staying(world: &World, host: &Host) -> bool {
    world
        .checker
        .staying(host.subject)
        .any(|name| *name == host.name)
}

/// Counts the hosts that were there at the start of the pass, and are gone. They may have served.
fn count_vanished(world: &World, host: &Host) -> usize {
    world
        .checker
        .staying(host.subject)
        .filter(|name| world.host(name).is_none())
        .count()
}

/// Checks that a host with a broken component stays while it has the last API server.
fn keeps_an_api_server(world: &World, host: &Host) -> Verdict {
    if !host.kube.broken || !world.has_api(host) || !host.kube.seems_to_answer() {
        return Ok(());
    }
    let another_answers = others(world, host).any(|other| {
        let lasts = was_staying(world, other) || world.api.get(&other.name).is_some_and(has_hook);
        lasts && other.record.answering.held_since(world.checker.pass_start)
    });
    require!(
        another_answers || count_vanished(world, host) > 0,
        "availability",
        "{} had the last API server",
        host.name
    );
    Ok(())
}

fn enough_others_serve(world: &World, host: &Host) -> Verdict {
    let serving = others(world, host)
        .filter(|other| {
            was_staying(world, other) && other.record.serving.held_since(world.checker.pass_start)
        })
        .count();
    let may_serve = serving + count_vanished(world, host);
    let is_enough = |desired: Desired| {
        may_serve + usize::from(desired.surge == 0 && desired.replicas >= 3) >= desired.replicas
    };
    require!(
        world.checker.desired(host.subject).any(is_enough),
        "availability",
        "only {serving} serve without {}",
        host.name
    );
    Ok(())
}
