//! Judges the deletion of Machines that the user has marked to be left alone (rule 12).

use kube::ResourceExt;
use quorate::api::capi::Machine;

use super::{Verdict, require, restore};
use crate::model::World;
use crate::model::capi::is_deleted;

pub(super) fn deletion(world: &World, machine: &Machine) -> Verdict {
    let name = machine.name_any();
    let Some(host) = world.host(&name) else {
        return Ok(());
    };
    if is_deleted(machine)
        || host
            .record
            .marked_since
            .is_none_or(|since| since >= world.checker.pass_start)
    {
        return Ok(());
    }
    require!(
        !machine
            .annotations()
            .contains_key("cluster.x-k8s.io/paused"),
        "rule 12",
        "{name} is paused"
    );
    // The other marks hold back neither a rollout of a host that works nor a restore.
    let votes = host.is_in(world.checker.committed)
        && world.member_of(host).is_some_and(|member| !member.learner);
    let was_off = !host.record.powered.held_since(world.checker.pass_start);
    require!(
        !(votes && was_off) || restore::is_exempt(world, &name),
        "rule 12",
        "{name} is down for maintenance"
    );
    Ok(())
}
