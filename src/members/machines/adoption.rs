//! Takes over an etcd that has formed and has no record: kubeadm's, aws/etcdadm-controller's, or our own. No I/O.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

use super::{MachineGroup, enrolment};
use crate::api::condition::{Cause, Severity};
use crate::api::names::ClusterSecret;
use crate::api::reason::Reason;
use crate::engine::Action;
use crate::engine::membership::{Host, HostProblem, Lifecycle};
use crate::engine::record::Proposal;
use crate::engine::recovery;
use crate::engine::rotation::Rotation;
use crate::engine::status::in_progress;
use crate::etcd::member::Change;
use crate::machines;

/// The step towards a record, if there is one, and what to say meanwhile.
pub fn take_over(group: &MachineGroup, now: Timestamp) -> (Option<Action>, Cause) {
    match next(group, now) {
        Ok(step) => {
            let cause = in_progress(&step.description);
            (Some(step), cause)
        }
        Err(why) => {
            let message = format!(
                "This running etcd cannot be taken over yet, and nothing is changed: {why}."
            );
            (
                None,
                Cause::new(Severity::Error, Reason::CannotAdopt, message),
            )
        }
    }
}

/// Whether a host that Quorate has enrolled has been a member. A restore that is called off leaves hosts that have not.
pub fn has_had_own_members(group: &MachineGroup) -> bool {
    let mut states = group.machines.iter();
    states.any(|state| state.enrolled().is_some() && !state.is_adopted() && state.has_been_ready())
}

/// Whether another controller set up some hosts, and none of ours has been a member.
pub fn has_only_foreign_members(group: &MachineGroup) -> bool {
    let mut states = group.machines.iter();
    states.any(|state| state.is_foreign() || state.is_adopted()) && !has_had_own_members(group)
}

fn next(group: &MachineGroup, now: Timestamp) -> Result<Action, String> {
    let membership = &group.etcd.membership;
    group
        .etcd
        .cas
        .client
        .as_ref()
        .map_err(ToString::to_string)?;
    // One that the user has deleted, and that we hold already, cannot go before there is a record.
    let cluster_id = |host: &Host| {
        if host.lifecycle == Lifecycle::Leaving {
            return None;
        }
        Some(group.etcd.host(&host.name)?.report()?.cluster_id)
    };
    // Once we hold the Machines, the user could not delete one before there is a record.
    let any_is_unheld = group
        .machines
        .iter()
        .any(|state| !machines::has_pre_terminate_hook(&state.parts.machine));
    if any_is_unheld
        && membership
            .hosts
            .iter()
            .filter_map(cluster_id)
            .collect::<BTreeSet<_>>()
            .len()
            > 1
    {
        return Err(
            "its Machines run more than one etcd cluster; delete those whose data you do not want"
                .into(),
        );
    }
    let left: Vec<_> = membership
        .hosts
        .iter()
        .filter(|host| host.lifecycle != Lifecycle::Released)
        .map(|host| membership.problem_of(host))
        .collect();
    if left.is_empty() {
        return Err(
            "none of its Machines is left; an EtcdRestore can recover from a snapshot".into(),
        );
    }
    if membership.members.is_none() {
        return Err(format!(
            "no quorum can be seen among {}",
            HostProblem::list(&left)
        ));
    }
    if !recovery::member_list_covers_most_hosts(&group.etcd) {
        return Err(
            "the etcd that answers is not that of most Machines; delete those whose data you do not want".into()
        );
    }
    if let Some(step) = enrolment::adopt(group, now) {
        return Ok(step);
    }
    // The member would be removed for having no Machine, which may only be one that we cannot reach.
    if let Some(member) = membership
        .voters()
        .find(|member| member.reachable_by_peers && membership.host_of(member).is_none())
    {
        return Err(format!(
            "member {:x} at {} is running, and no Machine answers for it. Restore \
             the manager's route to its host, or switch that host off if it has no Machine",
            member.id, member.peer_url
        ));
    }
    if let Some(step) = share_ca(group).or_else(|| recovery::rebuild_record(group)) {
        return Ok(step);
    }
    if group.etcd.has_corruption_alarm() {
        return Err(
            "it refuses writes under a CORRUPT alarm. Remove the member whose data is wrong \
                    and run etcdctl alarm disarm, or apply an EtcdRestore"
                .into(),
        );
    }
    if group.etcd.has_alarms() {
        return Err(
            "it refuses writes. If NOSPACE lasts, delete keys, compact and defragment with \
                    etcdctl, and then run etcdctl alarm disarm"
                .into(),
        );
    }
    Ok(give_formation_id(group))
}

/// The other controllers have one CA for clients and peers. One that is being rotated has had a peer CA of its own.
pub fn share_ca(group: &MachineGroup) -> Option<Action> {
    let theirs = !group.etcd.is_committed()
        && group.etcd.cas.client.is_ok()
        && Rotation::of(&group.etcd).is_none();
    let secrets = &group.etcd.secrets;
    if !theirs || secrets.get(ClusterSecret::PeerCa).is_some() {
        return None;
    }
    let ca = secrets.pair(group.etcd.cas.client_secret)?;
    let operation = group.etcd.write_secret(
        ClusterSecret::PeerCa,
        &[("tls.crt", &ca.certificate), ("tls.key", &ca.key)],
    );
    Some(
        Action::new(
            "CreateCA",
            "Use the CA for peers too, as the running members do",
            operation,
        )
        .notable(),
    )
}

fn give_formation_id(group: &MachineGroup) -> Action {
    let operation = group
        .etcd
        .request(Change::Mark(Proposal::new(Vec::new()).id));
    Action::attempt(
        "AdoptCluster",
        "Give the running cluster a formation id",
        operation,
    )
    .notable()
}
