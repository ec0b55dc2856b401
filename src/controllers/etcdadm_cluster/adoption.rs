//! Taking over a cluster that has formed and has no record: aws/etcdadm-controller's, or our own. No I/O.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::observe::Observed;
use crate::api::condition::{Cause, Severity};
use crate::api::names::{self, ClusterSecret};
use crate::api::reason::Reason;
use crate::engine::Action;
use crate::engine::membership::{Host, HostProblem, Lifecycle};
use crate::engine::record::Proposal;
use crate::engine::recovery;
use crate::engine::rotation::Rotation;
use crate::engine::status::in_progress;
use crate::etcd::member::Change;
use crate::machines;
use crate::members::machines::{MachineState, enrolment};
use crate::objects::{self, Handle};

/// The step towards a record, if there is one, and what to say meanwhile.
pub fn take_over(observed: &Observed, now: Timestamp) -> (Option<Action>, Cause) {
    match next(observed, now) {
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

/// Whether the other controller set up some hosts or published the endpoints, and none of ours has been a member.
/// A restore that is called off leaves hosts that we have enrolled.
pub fn was_made_by_etcdadm(observed: &Observed) -> bool {
    let states = &observed.group.machines;
    let secrets = &observed.etcd().secrets;
    let ours = states
        .iter()
        .any(|state| state.enrolled().is_some() && !state.is_adopted() && state.has_been_ready());
    let published =
        secrets.get(ClusterSecret::Init).is_some() && !secrets.is_ours(ClusterSecret::Init);
    !ours
        && (published
            || states
                .iter()
                .any(|state| state.is_foreign() || state.is_adopted()))
}

fn next(observed: &Observed, now: Timestamp) -> Result<Action, String> {
    let membership = &observed.etcd().membership;
    observed
        .etcd()
        .cas
        .client
        .as_ref()
        .map_err(ToString::to_string)?;
    // One that the user has deleted, and that we hold already, cannot go before there is a record.
    let cluster_id = |host: &Host| {
        if host.lifecycle == Lifecycle::Leaving {
            return None;
        }
        Some(observed.etcd().host(&host.name)?.report()?.cluster_id)
    };
    // Once we hold the Machines, the user could not delete one before there is a record.
    let any_is_unheld = observed
        .group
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
    if !recovery::member_list_covers_most_hosts(observed.etcd()) {
        return Err(
            "the etcd that answers is not that of most Machines; delete those whose data you do not want".into()
        );
    }
    if let Some(step) = enrolment::adopt(&observed.group, now) {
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
    if let Some(step) = share_ca(observed).or_else(|| recovery::rebuild_record(&observed.group)) {
        return Ok(step);
    }
    if observed.etcd().has_corruption_alarm() {
        return Err(
            "it refuses writes under a CORRUPT alarm. Remove the member whose data is wrong \
                    and run etcdctl alarm disarm, or apply an EtcdRestore"
                .into(),
        );
    }
    if observed.etcd().has_alarms() {
        return Err(
            "it refuses writes. If NOSPACE lasts, delete keys, compact and defragment with \
                    etcdctl, and then run etcdctl alarm disarm"
                .into(),
        );
    }
    Ok(give_formation_id(observed))
}

/// The other controller has one CA for clients and peers. One that is being rotated has had a peer CA of its own.
pub fn share_ca(observed: &Observed) -> Option<Action> {
    let theirs = was_made_by_etcdadm(observed)
        && !observed.etcd().is_committed()
        && observed.etcd().cas.client.is_ok()
        && Rotation::of(observed.etcd()).is_none();
    let secrets = &observed.etcd().secrets;
    if !theirs || secrets.get(ClusterSecret::PeerCa).is_some() {
        return None;
    }
    let ca = secrets.pair(ClusterSecret::Ca)?;
    let operation = observed.etcd().write_secret(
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

fn give_formation_id(observed: &Observed) -> Action {
    let operation = observed
        .etcd()
        .request(Change::Mark(Proposal::new(Vec::new()).id));
    Action::attempt(
        "AdoptCluster",
        "Give the running cluster a formation id",
        operation,
    )
    .notable()
}

pub fn label_secret(observed: &Observed) -> Option<Action> {
    let secret = observed
        .etcd()
        .secrets
        .others
        .iter()
        .find(|secret| comes_with_adoption(observed, secret))?;
    let patch =
        json!({"metadata": {"labels": {names::ETCD_CLUSTER_LABEL: observed.object.name_any()}}});
    Some(Action::patch(
        "Own",
        Handle::of(secret),
        patch,
        format!("Own Secret {}", secret.name_any()),
    ))
}

/// The other controller's Secrets lack our label. A CA that it did not own is the user's.
fn comes_with_adoption(observed: &Observed, secret: &Secret) -> bool {
    let is_ca = [ClusterSecret::Ca, ClusterSecret::PeerCa]
        .iter()
        .any(|which| observed.etcd().secrets.name(*which) == secret.name_any());
    objects::is_owned_by(secret, &observed.object)
        || (!is_ca
            && observed.foreign_secret.is_none()
            && observed.group.machines.iter().any(MachineState::is_adopted))
}
