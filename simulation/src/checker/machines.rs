//! Judges the creation and deletion of Machines.

use kube::ResourceExt;
use quorate::api::capi::Machine;
use quorate::api::names;
use quorate::api::network::host_of;

use super::{
    availability, committed_cluster, control_plane, judge, maintenance, marks, new_hosts,
    replacement, require, restore,
};
use crate::model::capi::{has_hook, is_deleted};
use crate::model::desired::{Desired, SHORT_CERTIFICATE_LIFETIME, Subject};
use crate::model::hosts::Host;
use crate::model::{HOUR, World};

/// Returns whether a deleted Machine has to stay for API servers that list its address.
pub fn is_held(world: &World, machine: &Machine) -> bool {
    let lists = world
        .clients
        .iter()
        .flat_map(|client| &client.endpoints)
        .chain(world.listed_endpoints());
    let listed = |host: &Host| {
        lists.clone().any(|url| {
            host_of(url).parse().ok() == host.join_config().map(|join_config| join_config.address)
        })
    };
    is_deleted(machine) && has_hook(machine) && world.host(&machine.name_any()).is_some_and(listed)
}

pub fn creation(world: &mut World, machine: &Machine) {
    judge(world, |world| {
        super::deletion::creation(world)?;
        let checker = &world.checker;
        let subject = world.subject_of(machine).unwrap_or_default();
        let counts = |other: &&Machine| {
            let name = other.name_any();
            !is_held(world, other)
                && !checker.held.contains(&name)
                && !restore::is_left_behind(world, &name)
        };
        let is_of_same_owner = |other: &&Machine| {
            world
                .subject_of(other)
                .is_some_and(|group| group.has_same_owner(subject))
        };
        let count = world
            .machines()
            .filter(is_of_same_owner)
            .filter(counts)
            .count()
            + 1;
        // A single member cannot go before its replacement has come.
        let room = |desired: Desired| {
            desired.replicas + desired.surge.max(usize::from(desired.replicas == 1))
        };
        require!(
            checker
                .desired(subject)
                .any(|desired| count <= room(desired)),
            "limits",
            "there are {count} Machines"
        );
        if subject == Subject::Etcd {
            return Ok(());
        }
        control_plane::creation(world, machine)
    });
}

pub fn deletion(world: &mut World, machine: &Machine) {
    judge(world, |world| {
        marks::deletion(world, machine)?;
        let checker = &world.checker;
        let name = machine.name_any();
        if is_deleted(machine) || is_stranded(world, &name) {
            return Ok(());
        }
        let has_member = world.subject_of(machine) != Some(Subject::External);
        if has_member && restore::is_exempt(world, &name) {
            return restore::deletion(world, &name);
        }
        if has_member && checker.committed.is_none() {
            return Ok(());
        }
        require!(
            !has_member || checker.had_quorum(),
            "rule 5",
            "{name} was deleted without a quorum"
        );
        let Some(host) = world.host(&name) else {
            return Ok(());
        };
        availability::deletion(world, machine, host)?;
        new_hosts::deletion(world, host)?;
        if !has_hook(machine) {
            replacement::has_left(world, host)?;
        }
        replacement::check(world, host, |desired| {
            is_outdated(world, machine, host, desired)
                || is_marked(machine)
                || (host.subject == Subject::Etcd && checker.dedicated_may_leave)
        })
    });
}

/// Returns whether a Machine of a control plane over dedicated etcd knows no member. It is of no use then.
fn is_stranded(world: &World, name: &str) -> bool {
    let (Some(client), Some(etcd)) = (world.client(name), committed_cluster(world)) else {
        return false;
    };
    world.host(name).is_some() && client.is_stranded(etcd)
}

/// Returns whether the user, a MachineHealthCheck or the controller of a dedicated etcd has asked for a replacement.
fn is_marked(machine: &Machine) -> bool {
    let has = |key: &str| machine.annotations().contains_key(key);
    has("cluster.x-k8s.io/remediate-machine")
        || has(names::OLD_CA_ANNOTATION)
        || machine.condition("OwnerRemediated", "False").is_some()
}

pub(super) fn is_outdated(
    world: &World,
    machine: &Machine,
    host: &Host,
    desired: &Desired,
) -> bool {
    let created = machine
        .creation_timestamp()
        .map_or(0, |time| time.0.as_millisecond());
    let lifetime = if desired.short_lived {
        SHORT_CERTIFICATE_LIFETIME
    } else {
        365 * 24 * HOUR
    };
    replacement::differs(host, desired)
        || host.host_spec.bad_flag
        || maintenance::is_superseded(world, host)
        || desired
            .after
            .is_some_and(|after| created < after && after - 1000 <= world.now)
        || host
            .expiry()
            .is_some_and(|expiry| expiry - lifetime / 3 <= world.now)
}

pub fn release(world: &mut World, machine: &Machine) {
    judge(world, |world| {
        let name = machine.name_any();
        // A restore takes the hook off just before it deletes a Machine, so both are judged alike.
        if restore::is_exempt(world, &name) {
            return if is_deleted(machine) {
                Ok(())
            } else {
                restore::deletion(world, &name)
            };
        }
        super::deletion::release(machine)?;
        replacement::release(world, &name)
    });
}

/// Judges a host that the provider is about to destroy.
pub fn termination(world: &mut World, name: &str) {
    judge(world, |world| {
        let Some(etcd) = committed_cluster(world) else {
            return Ok(());
        };
        let Some(host) = world.host(name) else {
            return Ok(());
        };
        let ours = host.is_in(world.checker.committed);
        // One that is still a member goes by the user's hand, or else `release` has objected.
        let copied = world.member_of(host).is_some()
            || etcd
                .members
                .iter()
                .any(|member| member.stored >= world.checker.acknowledged);
        require!(
            !ours || copied,
            "rule 4",
            "{name} had the last copy of the data"
        );
        Ok(())
    });
}
