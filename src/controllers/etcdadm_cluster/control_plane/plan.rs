//! The actions that Quorate takes on the control plane's objects. No I/O.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::json;

use super::client::{self, Client};
use super::knowledge::{has_placeholder, just_after_creation};
use crate::api::capi::{self, Machine};
use crate::api::names;
use crate::api::network::client_url;
use crate::controllers::etcdadm_cluster::observe::Observed;
use crate::controllers::etcdadm_cluster::publication;
use crate::engine::Action;
use crate::etcd::member::Change;
use crate::members::machines::{protection, restore};
use crate::objects::Handle;

/// How long after a restore's switch a Machine may still be made from the script of the old cluster.
const UNTIL_PUBLISHED: SignedDuration = SignedDuration::from_mins(10);

pub fn note_clients(observed: &Observed) -> Option<Action> {
    let client = observed
        .control_plane
        .clients
        .iter()
        .find(|client| !client.stored)?;
    let patch = json!({"metadata": {"annotations": {names::CLIENT_ANNOTATION: json!(client.knowledge).to_string()}}});
    let note = format!("Note which members {} knows", client.machine.name_any());
    Some(Action::patch(
        "NoteClient",
        Handle::of(&client.machine),
        patch,
        note,
    ))
}

/// Whether the KubeadmControlPlane waits for its first list.
pub fn lacks_endpoints(observed: &Observed) -> bool {
    observed
        .listing_kubeadm()
        .is_some_and(|kubeadm| has_placeholder(kubeadm.spec.kubeadm_config_spec.endpoints()))
}

/// A new list replaces every control-plane Machine, so it waits until the members are the final ones.
pub fn set_endpoints(observed: &Observed) -> Option<Action> {
    let kubeadm = observed.listing_kubeadm()?;
    let endpoints = kubeadm.spec.kubeadm_config_spec.endpoints();
    let listed = observed.members_at(endpoints);
    let voters = observed.etcd().serving_voters()?;
    let current =
        endpoints.len() == voters.len() && voters.iter().all(|(id, _)| listed.contains(id));
    // A live member without a Machine cannot leave while it is all that they know, and may keep others from joining.
    let membership = &observed.etcd().membership;
    let known: Vec<_> = membership
        .voters()
        .filter(|voter| listed.contains(&voter.id))
        .collect();
    let lacks_machines = known.iter().any(|voter| voter.reachable_by_peers)
        && known
            .iter()
            .all(|voter| membership.host_of(voter).is_none());
    let may_change = membership.is_whole() || lacks_machines || lacks_endpoints(observed);
    if current || !may_change {
        return None;
    }
    let urls: Vec<_> = voters
        .iter()
        .map(|(_, address)| client_url(*address))
        .collect();
    let config = json!({"clusterConfiguration": {"etcd": {"external": {"endpoints": urls}}}});
    let note = format!(
        "Set the control plane's etcd endpoints to {}",
        urls.join(",")
    );
    let metadata = json!({"annotations": {names::ENDPOINTS_ANNOTATION: urls.join(",")}});
    let patch = json!({"metadata": metadata, "spec": {"kubeadmConfigSpec": config}});
    Some(Action::patch("SetEndpoints", Handle::of(kubeadm), patch, note).notable())
}

/// A list that we have never had to change is ours to keep too, even once its members and the published endpoints are gone.
pub fn note_list(observed: &Observed) -> Option<Action> {
    let kubeadm = observed.listing_kubeadm()?;
    let is_noted = kubeadm
        .annotations()
        .contains_key(names::ENDPOINTS_ANNOTATION);
    if is_noted || observed.etcd().record.is_none() || lacks_endpoints(observed) {
        return None;
    }
    let list = kubeadm.spec.kubeadm_config_spec.endpoints().join(",");
    let patch = json!({"metadata": {"annotations": {names::ENDPOINTS_ANNOTATION: list}}});
    Some(Action::patch(
        "NoteEndpoints",
        Handle::of(kubeadm),
        patch,
        "Note the control plane's etcd endpoints",
    ))
}

pub fn repair(observed: &Observed, now: Timestamp) -> Option<Action> {
    replace_stranded(observed)
        .or_else(|| renew(observed, now))
        .or_else(|| replace_adopted(observed, now))
        .or_else(|| super::rotation::next(observed, now))
        .or_else(|| delete_stale_report(observed))
}

/// A replacement joins through an API server that works, so the last Machines are left to a person.
fn replace_stranded(observed: &Observed) -> Option<Action> {
    let has_working_api_server = observed.clients().any(|client| {
        let known = observed.known_to(client).unwrap_or_default();
        client.has_joined() && !known.is_empty()
    });
    if !has_working_api_server || observed.control_plane.changing {
        return None;
    }
    let client = observed.stranded().find(|client| {
        protection::of(&client.machine).is_none() && has_controller(&client.machine)
    })?;
    let note = format!(
        "Delete control-plane Machine {}, which knows no member",
        client.machine.name_any()
    );
    Some(
        Action::delete(
            "ReplaceControlPlaneMachine",
            Handle::of(&client.machine),
            note,
        )
        .notable(),
    )
}

fn has_controller(machine: &Machine) -> bool {
    let mut owners = machine.owner_references().iter();
    owners.any(|owner| owner.controller == Some(true))
}

/// A QuorateControlPlane needs no API server to start from, so all its Machines from before a restore go at once.
pub fn delete_stranded(observed: &Observed, now: Timestamp) -> Option<Action> {
    // Their successors start from the script that is published.
    if observed.etcd().membership.members.is_none() || publication::next(observed, now).is_some() {
        return None;
    }
    let mut earlier = Vec::new();
    for client in &observed.control_plane.clients {
        if goes_after_restore(observed, client) && observed.knows_no_member(client) {
            earlier.push(&client.machine);
        }
    }
    restore::delete_without_drain(earlier)
}

/// Whether a client is a QuorateControlPlane's Machine from before the last restore.
pub(super) fn goes_after_restore(observed: &Observed, client: &Client) -> bool {
    let record = observed.etcd().record.as_ref();
    let Some(restored) = record.and_then(|record| record.restored.as_ref()) else {
        return false;
    };
    client.machine.labels().contains_key(names::QUORATE_LABEL)
        && capi::created(&client.machine) < restored.at + UNTIL_PUBLISHED
}

/// Sets `rollout.after` to the earliest time that replaces all expiring Machines, so that no younger Machine is replaced.
fn renew(observed: &Observed, now: Timestamp) -> Option<Action> {
    let kubeadm = observed.control_plane.kubeadm.as_ref()?;
    let present = kubeadm.spec.rollout.after.as_ref().map(|time| time.0);
    let youngest = observed
        .expiring(now)
        .max_by_key(|client| capi::created(&client.machine))?;
    let after = just_after_creation(youngest);
    // A rollout that the user has set for later will do, if it leaves half the time that we would.
    let latest = observed
        .expiring(now)
        .filter_map(|client| client.knowledge.certificate_expiry)
        .min()?
        - observed.client_validity / 6;
    let is_scheduled =
        present.is_some_and(|present| after <= present && present <= latest.max(now));
    if now < after || is_scheduled {
        return None;
    }
    let note = format!(
        "Have {} and older Machines replaced before their etcd client certificates expire",
        youngest.machine.name_any()
    );
    let patch = json!({"spec": {"rollout": {"after": Time(after)}}});
    Some(Action::patch("RenewControlPlane", Handle::of(kubeadm), patch, note).notable())
}

/// Asks a QuorateControlPlane to replace a Machine that it has adopted, when a KubeadmControlPlane would
/// have got a new list or a rollout.
fn replace_adopted(observed: &Observed, now: Timestamp) -> Option<Action> {
    let membership = &observed.etcd().membership;
    let has_outdated_list = |client: &&Client| {
        let Some(known) = observed.known_to(client) else {
            return false;
        };
        let mut leaving = membership
            .deleted()
            .filter_map(|host| membership.voter_of(host));
        let is_outdated = known.len() < client.knowledge.endpoints.len()
            || leaving.any(|voter| known.contains(&voter.id));
        membership.is_whole() && client.knowledge.followed().is_none() && is_outdated
    };
    let due = observed.clients().filter(has_outdated_list);
    let machine = due
        .chain(observed.expiring(now))
        .map(|client| &client.machine)
        .find(|machine| {
            super::knowledge::is_adopted(machine)
                && !machine
                    .annotations()
                    .contains_key(names::OUTDATED_CLIENT_ANNOTATION)
        })?;
    let patch = json!({"metadata": {"annotations": {names::OUTDATED_CLIENT_ANNOTATION: ""}}});
    let note = format!(
        "Have {} replaced, since its etcd endpoints or its client certificate will not last",
        machine.name_any()
    );
    Some(Action::patch("RenewControlPlane", Handle::of(machine), patch, note).notable())
}

/// Deletes the report of a follower that is gone. A live host would only report again, and its report always names a member.
fn delete_stale_report(observed: &Observed) -> Option<Action> {
    let member_list = observed.etcd().probe.member_list.as_ref()?;
    if !observed.etcd().alarms()?.is_empty() {
        return None;
    }
    let mut reports = member_list.endpoint_followers().into_iter();
    let stale = reports.find(|report| {
        client::author(&observed.control_plane.clients, report).is_none()
            && member_list
                .members
                .iter()
                .all(|member| !report.members.contains(&member.id))
    })?;
    let key = stale.key();
    Some(Action::attempt(
        "Forget",
        format!("Delete key {key}"),
        observed.etcd().request(Change::Delete { key }),
    ))
}
