//! Judges the giving up of a host, whether that is a Machine or a pod.

use super::{Verdict, committed_cluster, maintenance, require};
use crate::model::World;
use crate::model::desired::{Desired, Subject, UNHEALTHY_TIMEOUT};
use crate::model::etcd::Member;
use crate::model::hosts::Host;

/// How early a member may be replaced. The controller dates a failure by the start of the pass that sees it, and requests can be slow.
const CLOCK_SLACK: i64 = 30_000;

/// Checks that a host is given up only if it is not wanted, or has failed for long enough.
///
/// `is_unwanted` tells the reasons that are particular to the kind of host.
pub(super) fn check(world: &World, host: &Host, is_unwanted: impl Fn(&Desired) -> bool) -> Verdict {
    let name = &host.name;
    let has_reason = |desired: Desired| {
        is_unwanted(&desired) || count_up_to_date(world, &desired) > desired.replicas
    };
    let is_rotated = host.subject != Subject::Etcd && super::updates::is_rotating(world);
    if is_rotated
        || may_have_wrong_data(world, host)
        || world.checker.desired(host.subject).any(has_reason)
    {
        return Ok(());
    }
    if world.checker.stayed_healthy(&host.record) {
        let rule = if world.is_unreachable(host) {
            "rule 11"
        } else {
            "rule 8"
        };
        return Err((
            rule,
            format!("{name} was deleted, though it is healthy and as the user wants it"),
        ));
    }
    let has_failed = host
        .record
        .suspect_since
        .is_some_and(|since| since + UNHEALTHY_TIMEOUT <= world.now + CLOCK_SLACK);
    require!(has_failed, "healing", "{name} was given up before its time");
    Ok(())
}

/// Returns whether a host has to be replaced for what it was made from. A pod takes all but another volume in place.
pub(super) fn differs(host: &Host, desired: &Desired) -> bool {
    match host.subject {
        Subject::Pods => host.host_spec.template != desired.host_spec.template,
        _ => desired.is_unwanted || host.host_spec != desired.host_spec,
    }
}

/// Returns whether a host has wrong data, or may be the one that is copying some.
fn may_have_wrong_data(world: &World, host: &Host) -> bool {
    if world
        .member_of(host)
        .is_some_and(|member| member.diverged.is_some())
    {
        return true;
    }
    let Some(etcd) = committed_cluster(world) else {
        return false;
    };
    // Another cluster's etcd may have taken the place of a member that was found to be wrong.
    let is_at_its_address = |member: &&Member| host.address == Some(member.address);
    let mut members = etcd.members.iter().filter(is_at_its_address);
    if members.any(|member| member.diverged.is_some()) {
        return true;
    }
    // A joining host need not run the learner, nor still have the learner's address.
    let is_voter = etcd
        .voters()
        .any(|member| host.member_ref == world.checker.committed.zip(Some(member.id)));
    let may_be_joining = host.subject != Subject::External
        && !is_voter
        && etcd.members.iter().any(|member| member.learner);
    may_be_joining && (etcd.has_alarm("CORRUPT") || maintenance::has_wrong_data(etcd))
}

/// Counts the hosts that the controller may have taken for up to date in this pass.
fn count_up_to_date(world: &World, desired: &Desired) -> usize {
    // One that was force-deleted during the pass may have been seen without the parts that tell what it was made from.
    let may_be_up_to_date = |name: &&String| {
        // One that can be updated in place is as good as a new one.
        let is_good = |host: &Host| {
            !differs(host, desired)
                || (desired.in_place && host.host_spec.template == desired.host_spec.template)
        };
        !world.is_managed(name) || world.host(name).is_none_or(is_good)
    };
    world
        .checker
        .staying(desired.subject)
        .filter(may_be_up_to_date)
        .count()
}

/// Checks that a host is neither a member nor awaited as one.
pub(super) fn has_left(world: &World, host: &Host) -> Verdict {
    let Some(etcd) = committed_cluster(world) else {
        return Ok(());
    };
    // If its address changed before it was adopted, its member is dead and nothing ties the two together.
    if host.is_foreign && host.address != host.join_config().map(|join_config| join_config.address)
    {
        return Ok(());
    }
    let runs = host
        .member_ref
        .is_some_and(|(at, id)| Some(at) == world.checker.committed && etcd.member(id).is_some());
    let awaited = etcd.members.iter().any(|member| member.name == host.name);
    require!(
        !runs && !awaited,
        "rule 4",
        "the host of {} may go while it is a member",
        host.name
    );
    Ok(())
}

/// Checks that a host is let go only with a quorum, and once its member has left.
pub(super) fn release(world: &World, name: &str) -> Verdict {
    require!(
        world.checker.committed.is_none() || world.checker.had_quorum(),
        "rule 5",
        "{name} was let go without a quorum"
    );
    world
        .host(name)
        .map_or(Ok(()), |host| has_left(world, host))
}
