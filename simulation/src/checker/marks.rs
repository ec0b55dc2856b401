//! Judges marks on hosts: those with which the user protects a Machine (rule 12), and those that the controller writes.

use kube::ResourceExt;
use quorate::api::capi::Machine;
use quorate::api::names;

use super::{Verdict, committed_cluster, judge, require, restore};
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

/// Judges the annotations that a controller adds to a Machine. Each lets the Machine be replaced though it is healthy.
pub fn annotations(world: &mut World, old: &Machine, new: &Machine) {
    let is_added =
        |key: &str| new.annotations().contains_key(key) && !old.annotations().contains_key(key);
    let name = new.name_any();
    if is_added(names::REMEDIATE_ANNOTATION) {
        judge(world, |world| remediation(world, &name));
    }
    if is_added(names::DATA_DIFFERS_ANNOTATION) {
        wrong_data(world, &name);
    }
    if is_added(names::OLD_CA_ANNOTATION) {
        judge(world, |world| {
            let rotates = world.secret_text("c-managed-etcd", "rotation").is_some()
                || world.is_secret_missing();
            require!(
                rotates,
                "rule 8",
                "{name} is to be replaced for a rotation, and there is none"
            );
            Ok(())
        });
    }
}

/// Checks that the controller asks for a member's replacement only under a CORRUPT alarm that names the member.
pub(super) fn remediation(world: &World, name: &str) -> Verdict {
    let (Some(etcd), Some(host)) = (committed_cluster(world), world.host(name)) else {
        return Ok(());
    };
    let is_named = etcd.alarms.iter().any(|alarm| {
        let member = etcd.member(alarm.member_id);
        alarm.name == "CORRUPT"
            && member.is_some_and(|member| {
                host.member_ref.is_some_and(|(_, id)| id == member.id)
                    || member.name == name
                    || host.address == Some(member.address)
            })
    });
    require!(
        is_named,
        "rule 8",
        "{name} is to be replaced, and no alarm names it"
    );
    Ok(())
}

/// Checks that only wrong data is noted as wrong.
pub(super) fn wrong_data(world: &mut World, name: &str) {
    judge(world, |world| {
        let member = world.host(name).and_then(|host| world.member_of(host));
        require!(
            member.is_none_or(|member| member.diverged.is_some()),
            "wrong data",
            "the data on {name} is right"
        );
        Ok(())
    });
    let now = world.now;
    world.edit_host(name, |host| host.record.noted_as_wrong_since = Some(now));
}
