//! Judges what is done to members that run as pods: their entries in the record, and their objects.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Service};
use kube::ResourceExt;
use quorate::engine::record::{PodEntry, Start};

use super::deletion::Owner;
use super::{
    Verdict, committed_cluster, judge, maintenance, marks, members, replacement, require, restore,
};
use crate::model::World;
use crate::model::capi::is_deleted;
use crate::model::desired::{HostSpec, Subject};
use crate::model::hosts::{Host, JoinConfig};
use crate::model::pods::CLIENT_SERVICE;

/// Judges a record's entries against the last ones. A change of an entry is what a write of a Machine is for Machines.
pub(super) fn entries(world: &World, new: &[PodEntry], switches: bool) -> Verdict {
    for old in &world.pods.entries {
        match new.iter().find(|entry| entry.name == old.name) {
            Some(entry) => change(world, old, entry)?,
            None if switches && restore::is_left_behind(world, &old.name) => {}
            None if world.checker.restores.open => restore::deletion(world, &old.name)?,
            None => replacement::release(world, &old.name)?,
        }
    }
    if new
        .iter()
        .any(|entry| world.pods.entry(&entry.name).is_none())
    {
        let count = new
            .iter()
            .filter(|entry| !restore::is_left_behind(world, &entry.name))
            .count();
        let fits = world
            .checker
            .desired(Subject::Pods)
            .any(|desired| count <= desired.replicas + 1);
        require!(fits, "limits", "there are {count} members on record");
    }
    Ok(())
}

fn change(world: &World, old: &PodEntry, new: &PodEntry) -> Verdict {
    let name = &new.name;
    if old.initial_cluster.is_none()
        && let Some((admitted, address)) = new.initial_cluster.as_ref().zip(new.address)
    {
        match admitted.start {
            Start::Found(_) => members::founder(world, name, &admitted.formation, false)?,
            Start::Refuse => members::founder(world, name, &admitted.formation, true)?,
            Start::Join(_) => {
                members::joiner(world, name, address)?;
            }
        }
    }
    if new.remediate && !old.remediate {
        marks::remediation(world, name)?;
    }
    if new.leaving && !old.leaving {
        deletion(world, new)?;
    }
    if new.stop_requested != old.stop_requested
        && let Some((cluster, id)) = world.host(name).and_then(|host| host.member_ref)
    {
        members::stop(world, cluster, id)?;
    }
    Ok(())
}

fn deletion(world: &World, entry: &PodEntry) -> Verdict {
    let name = &entry.name;
    if restore::is_exempt(world, name) {
        return restore::deletion(world, name);
    }
    if world.checker.committed.is_none() {
        return Ok(());
    }
    require!(
        world.checker.had_quorum(),
        "rule 5",
        "{name} was deleted without a quorum"
    );
    let Some(host) = world.host(name) else {
        return Ok(());
    };
    // A record that is rebuilt lets no member start on an empty volume, not even a learner that has yet to join.
    let has_missed_its_start =
        world.checker.has_replaced_a_record && entry.has_served() && host.member_ref.is_none();
    let claim = world.api.get::<PersistentVolumeClaim>(name);
    let loses_its_data = host.pod.is_wiped
        || has_missed_its_start
        || claim.is_none_or(|claim| is_deleted(claim) || claim.uid() != entry.volume);
    replacement::check(world, host, |desired| {
        entry.remediate || loses_its_data || replacement::differs(host, desired)
    })
}

/// Judges a StatefulSet that is created, or whose change restarts its member.
pub fn set_written(world: &mut World, old: Option<&StatefulSet>, new: &StatefulSet) {
    let name = new.name_any();
    judge(world, |world| {
        let (Some(host), Some(etcd)) = (world.host(&name), committed_cluster(world)) else {
            return Ok(());
        };
        let wanted = HostSpec::of_stateful_set(new, 0).expect("a StatefulSet runs etcd");
        // The new members of a restore never meet the old ones.
        if !world.checker.restores.open || restore::is_left_behind(world, &name) {
            members::version(etcd, wanted.version)?;
        }
        let Some(old) = old else {
            return Ok(());
        };
        require!(
            HostSpec::of_stateful_set(old, 0) != Some(wanted)
                || host.record.ca_writes_at_restart < world.checker.ca_writes,
            "rule 8",
            "{name} was restarted, though neither its settings nor its CAs have changed"
        );
        restart(world, host)
    });
    note_restart(world, &name);
}

/// Checks that the others keep the quorum while a healthy voter restarts, if there are enough of them to.
fn restart(world: &World, host: &Host) -> Verdict {
    let (Some(etcd), Some(member)) = (committed_cluster(world), world.member_of(host)) else {
        return Ok(());
    };
    // A member whose pod is on its way out or not ready may be restarted by then anyway.
    if !world.checker.stayed_healthy(&host.record) || !was_ready(world, host) {
        return Ok(());
    }
    members::can_restart(world, etcd, member.id, &host.name)
}

/// Returns whether the kubelet has called the member's pod ready since before this pass.
pub(super) fn was_ready(world: &World, host: &Host) -> bool {
    host.pod.reported == crate::model::pods::PodState::Ready
        && host.pod.reported_since < world.checker.pass_start
}

fn note_restart(world: &mut World, name: &str) {
    let ca_writes = world.checker.ca_writes_before_pass;
    world.edit_host(name, |host| {
        host.record.is_restarting = host.record.healthy_since.is_some();
        host.record.ca_writes_at_restart = ca_writes;
    });
}

/// Checks that a member is stopped only once it has left, is about to, or has been fenced.
pub fn set_deleted(world: &mut World, set: &StatefulSet) {
    let name = set.name_any();
    judge(world, |world| {
        let Some(host) = world.host(&name) else {
            return Ok(());
        };
        let entry = world.pods.entry(&name);
        let was_asked = entry.is_some_and(|entry| entry.stop_requested.is_some());
        let is_fenced =
            restore::was_fenced(world) && (entry.is_none() || world.checker.restores.is_old(&name));
        if was_asked || is_fenced || world.checker.owner == Owner::Removed {
            return Ok(());
        }
        require!(
            entry.is_none(),
            "rule 4",
            "{name} was stopped while it is on record"
        );
        replacement::has_left(world, host)
    });
}

/// Checks that the API servers' Service leads to no other history than the committed one (rule 9).
pub fn service(world: &mut World, service: &Service) {
    if service.name_any() != CLIENT_SERVICE {
        return;
    }
    judge(world, |world| {
        let selected = World::selected_formation(service).map_or("", String::as_str);
        // The pass that records a switch has seen the record from before it.
        let mut allowed = world
            .checker
            .restores
            .past
            .iter()
            .chain(&world.checker.committed);
        require!(
            selected == "none" || allowed.any(|cluster| world.clusters[*cluster].token == selected),
            "rule 9",
            "the API servers' Service selects {selected}"
        );
        Ok(())
    });
}

/// Judges the certificates with which a member's container runs from now on.
pub fn certificates(world: &mut World, join_config: &JoinConfig) {
    judge(world, |world| {
        let is_leaving = world
            .pods
            .entry(&join_config.name)
            .is_none_or(|entry| entry.leaving);
        if is_leaving {
            Ok(())
        } else {
            maintenance::new_member(world, join_config)
        }
    });
}

/// Judges a founder that starts an empty cluster on a volume that has been wiped (rule 3).
pub fn empty_cluster(world: &mut World, name: &str) {
    judge(world, |world| {
        // The controller takes a pass or two to tell a founder that it has had data.
        require!(
            !world.checker.has_settled,
            "rule 3",
            "{name} has formed an empty cluster"
        );
        Ok(())
    });
}

/// Checks that no member writes to a survivor's volume while a restore reads it.
pub fn volume_read(world: &mut World, survivor: &str) {
    judge(world, |world| {
        let runs = world.host(survivor).is_some_and(Host::can_run);
        require!(
            !runs || !world.checker.restores.open,
            "restore",
            "the volume of {survivor} was read while its member ran"
        );
        Ok(())
    });
}

pub(super) fn outcome(world: &World) -> Verdict {
    let desired = world.desired;
    let counts = [
        committed_cluster(world).map_or(0, |etcd| etcd.members.len()),
        world.pods.entries.len(),
        world.api.all::<StatefulSet>().count(),
    ];
    require!(
        counts == [desired.replicas; 3],
        "convergence",
        "members, entries and StatefulSets number {counts:?}"
    );
    for entry in &world.pods.entries {
        let name = &entry.name;
        let is_as_wanted = |host: &Host| {
            host.record.healthy_since.is_some()
                && host.host_spec == desired.host_spec
                && world.has_lasting_pod(host)
        };
        require!(
            world.host(name).is_some_and(is_as_wanted),
            "convergence",
            "{name} is unhealthy or outdated"
        );
        let claim = world.api.get::<PersistentVolumeClaim>(name);
        require!(
            claim.is_some_and(|claim| !is_deleted(claim)),
            "convergence",
            "{name} is losing its volume"
        );
    }
    require!(
        world.api_server_ca().is_some(),
        "convergence",
        "no API server is ready"
    );
    Ok(())
}
