//! Judges certificates that expire. Renewal begins when a third of their lifetime is left, and that is enough.

use super::{committed_cluster, deletion::Owner, fail, maintenance};
use crate::model::World;
use crate::model::desired::SHORT_CERTIFICATE_LIFETIME;
use crate::model::hosts::Host;

/// Records whether anything is in the way of a renewal.
pub(super) fn state(world: &mut World) {
    let is_hindered = is_hindered(world);
    world.checker.renewal_hindered.set(is_hindered, world.now);
}

fn is_hindered(world: &World) -> bool {
    let Some(etcd) = committed_cluster(world) else {
        return true;
    };
    let host_spec = world.desired.host_spec;
    let is_broken = |host: &Host| host.destroyed || host.defect.is_some() || host.host_spec.typo;
    let has_no_host = |id| {
        world
            .host_of(world.checker.committed.unwrap_or_default(), id)
            .is_none_or(|host| !world.is_managed(&host.name))
    };
    host_spec.typo
        || world.hosts.iter().any(|host| {
            is_broken(host) || !host.host_spec.version.may_be_joined_by(host_spec.version)
        })
        || etcd
            .voters()
            .any(|voter| !voter.running || has_no_host(voter.id))
        || !etcd.alarms.is_empty()
        || maintenance::has_wrong_data(etcd)
        || world.checker.restores.open
        || world.checker.owner != Owner::Present
}

pub fn expiry(world: &mut World, host: &str) {
    world.count("host: certificates expired");
    let checker = &world.checker;
    let renewal_began = world.now - SHORT_CERTIFICATE_LIFETIME / 3;
    let is_excused = checker.disturbed.held_since(renewal_began)
        || checker.renewal_hindered.held_since(renewal_began);
    // A host that a restore has left behind is not renewed.
    let is_ours = world
        .host(host)
        .is_some_and(|host| host.is_in(checker.committed));
    if is_ours && !is_excused && !world.is_cluster_deleted() {
        fail(
            world,
            "renewal",
            format!("the certificates of {host} expired, though nothing stood in the way"),
        );
    }
}
