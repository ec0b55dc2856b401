//! Judges updates in place, and the rotation of the Kubernetes CAs.

use k8s_openapi::api::core::v1::Secret;

use super::{Verdict, committed_cluster, judge, members, require};
use crate::model::World;
use crate::model::capi::is_deleted;
use crate::model::certificates::ClusterKeys;
use crate::model::desired::Subject;
use crate::model::hosts::Host;

/// Checks a task that tells a host to apply its update.
pub(super) fn application(world: &World, name: &str) -> Verdict {
    let Some(host) = world.host(name).filter(|host| !host.link.is_applying()) else {
        return Ok(());
    };
    let is_peer = |other: &&Host| {
        let machine = world.api.get::<quorate::api::capi::Machine>(&other.name);
        other.subject == host.subject && machine.is_some_and(|machine| !is_deleted(machine))
    };
    let busy = world
        .hosts
        .iter()
        .filter(is_peer)
        .find(|other| other.link.is_applying());
    require!(
        busy.is_none(),
        "rule 1",
        "{name} was told to update while {:?} does",
        busy.map(|other| &other.name)
    );
    Ok(())
}

/// Checks a task at the moment that it is stored, which is when the controller decides on it.
pub(super) fn decision(world: &World, name: &str) -> Verdict {
    let (Some(etcd), Some(host)) = (committed_cluster(world), world.host(name)) else {
        return Ok(());
    };
    let Some(member) = world.member_of(host) else {
        return Ok(());
    };
    members::can_restart(world, etcd, member.id, name)
}

/// Checks that a host which has just taken new files can work with the others.
pub fn swapped(world: &mut World, name: &str) {
    judge(world, |world| {
        let Some(host) = world.host(name) else {
            return Ok(());
        };
        let (Some(config), Some(etcd)) = (host.join_config(), committed_cluster(world)) else {
            return Ok(());
        };
        if !host.is_in(world.checker.committed) {
            return Ok(());
        }
        let version = host.host_spec.version;
        require!(
            etcd.admits(version),
            "skew",
            "{name} was updated to etcd {version}"
        );
        let peers = world.hosts.iter().filter(|other| {
            other.is_in(world.checker.committed)
                && world.member_of(other).is_some()
                && !other.destroyed
        });
        for (peer, theirs) in peers.filter_map(|peer| Some((peer, peer.join_config()?))) {
            require!(
                config.peer_ca.can_connect(&theirs.peer_ca),
                "rotation",
                "{name} and {} do not trust each other",
                peer.name
            );
        }
        Ok(())
    });
}

/// Checks that whatever one API server or the kubeconfig signs with, all others accept.
pub(super) fn keys_agree(world: &World) -> Verdict {
    if !world.checker.rotates_cluster_keys {
        return Ok(());
    }
    let servers: Vec<_> = world
        .hosts
        .iter()
        .filter(|host| world.has_api(host))
        .collect();
    for (index, one) in servers.iter().enumerate() {
        for other in &servers[..index] {
            require!(
                one.kube.keys.works_with(&other.kube.keys),
                "rotation",
                "{} and {} do not accept each other's keys",
                one.name,
                other.name
            );
        }
    }
    Ok(())
}

/// Whether the Kubernetes CAs are being rotated, for which any control-plane host may be replaced.
pub(super) fn is_rotating(world: &World) -> bool {
    world.secret_text("c-ca", "rotation").is_some()
}

/// Checks that a rotation has left no old key on any host.
pub(super) fn outcome(world: &World, subject: Subject) -> Verdict {
    let secret = |name| world.api.get::<Secret>(name);
    if !world.checker.rotates_cluster_keys || secret("c-ca").is_none() {
        return Ok(());
    }
    require!(
        !is_rotating(world),
        "convergence",
        "the rotation has not ended"
    );
    let wanted = ClusterKeys::of(|file| match file {
        "ca.crt" => world.secret_text("c-ca", "tls.crt"),
        "sa.pub" => world.secret_text("c-sa", "tls.crt"),
        "sa.key" => world.secret_text("c-sa", "tls.key"),
        _ => None,
    });
    for host in world
        .hosts
        .iter()
        .filter(|host| host.subject == subject && world.is_managed(&host.name))
    {
        require!(
            Some(&host.kube.keys) == wanted.as_ref() && host.kube.keys.has_only_its_own(),
            "rotation",
            "{} has old keys",
            host.name
        );
    }
    Ok(())
}
