//! The control plane's part in a rotation of the CAs. Its Machines follow the members through each phase. No I/O.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::json;

use crate::api::capi::{self, Machine};
use crate::api::names;
use crate::controllers::etcdadm_cluster::observe::Observed;
use crate::controllers::etcdadm_cluster::publication;
use crate::engine::Action;
use crate::engine::membership::Host;
use crate::engine::rotation::{self, Rotation};
use crate::members::machines::MachineState;
use crate::objects::Handle;

pub fn next(observed: &Observed, now: Timestamp) -> Option<Action> {
    let rotation = Rotation::of(observed.etcd())?;
    let machines = &observed.control_plane.machines;
    let stamp = rotation::client_stamp(&observed.etcd().secrets);
    let old = machines
        .iter()
        .filter(|machine| !MachineState::has_etcd_cas(machine, &stamp));
    let present: Vec<_> = old.map(ResourceExt::name_any).collect();
    let Some(listed) = &rotation.control_plane else {
        // A host has booted since the phase began, or all have been updated, which is time enough for whoever had just read the old Secrets to have
        // made a Machine from them.
        let new = |host: &Host| {
            !rotation.members.contains(&host.name)
                && observed.etcd().membership.is_healthy_voter(host)
        };
        let published =
            observed.etcd().cas.client.is_ok() && publication::next(observed, now).is_none();
        let has_waited = observed.etcd().membership.hosts.iter().any(new)
            || rotation::hosts_with_old_cas(observed.etcd()).is_empty();
        if !published || !has_waited {
            return None;
        }
        return note_machines(observed, rotation, present);
    };
    if listed.is_empty() {
        return None;
    }
    let left: Vec<_> = listed
        .iter()
        .filter(|name| present.contains(name))
        .cloned()
        .collect();
    if left.is_empty() {
        return note_machines(observed, rotation.clone(), left);
    }
    // A control plane that lists the members is replaced along with them, and need not be twice.
    if !rotation::hosts_with_old_cas(observed.etcd()).is_empty() {
        return None;
    }
    replace(
        observed,
        machines
            .iter()
            .filter(|machine| left.contains(&machine.name_any()) && !capi::is_deleting(*machine)),
        now,
    )
}

fn note_machines(
    observed: &Observed,
    mut rotation: Rotation,
    machines: Vec<String>,
) -> Option<Action> {
    rotation.control_plane = Some(machines);
    let patch = json!({"data": {rotation::KEY: rotation.to_data()}});
    let note = "Note which control-plane Machines the rotation waits for";
    Some(Action::patch(
        "NoteRotation",
        Handle::of(
            observed
                .etcd()
                .secrets
                .get(observed.etcd().cas.client_secret)?,
        ),
        patch,
        note,
    ))
}

/// A control plane of any other kind is left to a person.
fn replace<'a>(
    observed: &Observed,
    mut old: impl Iterator<Item = &'a Machine>,
    now: Timestamp,
) -> Option<Action> {
    let (subject, patch, whom) = match &observed.control_plane.kubeadm {
        Some(kubeadm) => {
            let youngest = old.max_by_key(|machine| capi::created(*machine))?;
            let after = capi::created(youngest) + SignedDuration::from_secs(1);
            let present = kubeadm.spec.rollout.after.as_ref().map(|time| time.0);
            let is_scheduled = present.is_some_and(|present| (after..=now).contains(&present));
            if now < after || is_scheduled {
                return None;
            }
            let patch = json!({"spec": {"rollout": {"after": Time(after)}}});
            (
                Handle::of(kubeadm),
                patch,
                format!("{} and older Machines", youngest.name_any()),
            )
        }
        None => {
            let is_unmarked = |machine: &&Machine| {
                machine.labels().contains_key(names::QUORATE_LABEL)
                    && !machine.annotations().contains_key(names::OLD_CA_ANNOTATION)
            };
            let machine = old.find(is_unmarked)?;
            let patch = json!({"metadata": {"annotations": {names::OLD_CA_ANNOTATION: ""}}});
            (Handle::of(machine), patch, machine.name_any())
        }
    };
    let note = format!("Have {whom} rolled out, for the rotation of etcd's CAs");
    Some(Action::patch("RenewControlPlane", subject, patch, note).notable())
}
