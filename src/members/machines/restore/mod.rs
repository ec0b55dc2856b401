//! The Machines' part in a restore: delivering the data, the fence, and the end of the old Machines.

pub(super) mod delivery;
pub(super) mod fence;
pub(super) mod preview;

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::{MachineGroup, protection};
use crate::api::capi::{self, Machine};
use crate::api::names;
use crate::engine::membership::{HostProblem, Protection, Wait};
use crate::engine::record::{OldData, Record, RestoreState, Restored};
use crate::engine::restore::{is_going_ahead, old_cluster};
use crate::engine::{Action, Operation, Stage};
use crate::machines::{self, MachineObjects};
use crate::objects::Handle;

/// The Machines of the clusters that restores have replaced.
#[derive(Default)]
pub struct Retired {
    pub to_delete: Vec<MachineObjects>,
    pub left_to_user: Vec<MachineObjects>,
}

impl Retired {
    /// Takes the retired Machines out of all the owner's.
    pub fn extract(all: &mut Vec<MachineObjects>, record: Option<&Record>) -> Self {
        let mut retired = Self::default();
        let Some(restored) = record.and_then(|record| record.restored.as_ref()) else {
            return retired;
        };
        for old in all.extract_if(.., |parts| {
            restored.retired.contains(&parts.machine.name_any())
        }) {
            let is_left_to_user = restored.left_to_user.contains(&old.machine.name_any());
            if is_left_to_user && !capi::is_deleting(&old.machine) {
                retired.left_to_user.push(old);
            } else {
                retired.to_delete.push(old);
            }
        }
        retired
    }
}

pub(super) fn names(machines: &[MachineObjects]) -> Vec<String> {
    machines
        .iter()
        .map(|parts| parts.machine.name_any())
        .collect()
}

pub(super) fn own_actions(group: &MachineGroup, now: Timestamp) -> Vec<(Stage, Option<Action>)> {
    let mut staged = Vec::new();
    if let Some(restore) = group.etcd.restore()
        && is_going_ahead(&group.etcd)
    {
        staged.push((Stage::Restore, delivery::note_silence(group, restore, now)));
        staged.push((
            Stage::Restore,
            fence::note_leader(&group.etcd, restore, now),
        ));
        staged.push((Stage::Hosts, release_deleted(group, restore)));
    }
    if let Some(restored) = group
        .etcd
        .record
        .as_ref()
        .and_then(|record| record.restored.as_ref())
    {
        staged.push((Stage::Housekeeping, delete_retired(group, restored)));
        staged.push((Stage::Housekeeping, forget_retired(group, restored)));
    }
    staged
}

/// Deletes Machines with no wait for their members or their Nodes. Those cannot be drained: the API
/// is down, or knows nothing of them. A paused Machine is passed over (rule 12).
pub fn delete_without_drain<'a>(machines: impl IntoIterator<Item = &'a Machine>) -> Option<Action> {
    let mut annotations = BTreeMap::from(names::SKIP_DRAIN_ANNOTATIONS.map(|key| (key, Some(""))));
    annotations.insert(names::MEMBER_HOOK_ANNOTATION, None);

    let mut deleted = Vec::new();
    let mut operations = Vec::new();
    for machine in machines {
        if is_free_to_go(machine) || protection::is_paused(machine) {
            continue;
        }
        deleted.push(machine.name_any());
        let patch = json!({"metadata": {"annotations": annotations}});
        operations.push(Operation::Patch(Handle::of(machine), patch));
        operations.push(Operation::Delete(Handle::of(machine)));
    }
    if deleted.is_empty() {
        return None;
    }
    let description = format!("Delete {} without a drain", deleted.join(", "));
    Some(Action::of_all("DismissMachines", description, Ok(operations)).notable())
}

fn is_free_to_go(machine: &Machine) -> bool {
    capi::is_deleting(machine)
        && machine.skips_drain()
        && !machines::has_pre_terminate_hook(machine)
}

/// Lets old Machines go that the user has deleted, which makes room for new ones, unless the old
/// cluster or the restore needs them.
fn release_deleted(group: &MachineGroup, restore: &RestoreState) -> Option<Action> {
    let has_quorum = old_cluster::has_quorum(&group.etcd);
    let mut spare = Vec::new();
    for (machine, host) in group.hosts() {
        let is_needed = restore.survivor() == Some(&host.name)
            || (has_quorum && group.etcd.membership.is_healthy_voter(host));
        if restore.is_old(&host.name) && !host.stays() && !is_needed {
            spare.push(&machine.parts.machine);
        }
    }
    delete_without_drain(spare)
}

/// Lists the old Machines in the record of the switch.
pub(super) fn retire(group: &MachineGroup, restore: &RestoreState, restored: &mut Restored) {
    let names = group.machines.iter().map(|machine| machine.name());
    restored
        .retired
        .extend(names.filter(|name| restore.is_old(name)));
    restored.kept.extend(restore.kept.clone());
    if restore.old_data == Some(OldData::Member) {
        restored.left_to_user.extend(restore.kept.clone());
    }
}

/// Deletes the retired Machines, and the one that is kept only once the new cluster is whole.
fn delete_retired(group: &MachineGroup, restored: &Restored) -> Option<Action> {
    let is_whole = group.etcd.membership.is_whole();
    let machines = group.retired.iter().map(|parts| &parts.machine);
    delete_without_drain(machines.filter(|machine| {
        is_whole || capi::is_deleting(*machine) || !restored.kept.contains(&machine.name_any())
    }))
}

/// Takes the Machines that are gone out of the record, once the last that Quorate deletes has.
fn forget_retired(group: &MachineGroup, restored: &Restored) -> Option<Action> {
    let present = names(&group.left_to_user);
    if !group.retired.is_empty() || restored.retired.iter().all(|name| present.contains(name)) {
        return None;
    }
    let mut restored = restored.clone();
    for list in [
        &mut restored.retired,
        &mut restored.kept,
        &mut restored.left_to_user,
    ] {
        list.retain(|name| present.contains(name));
    }
    let operation = group
        .etcd
        .amend_record(|record| record.restored = Some(restored));
    Some(Action::attempt(
        "RecordRestore",
        "Record that the old Machines are gone",
        operation,
    ))
}

/// Returns the wait for retired Machines that are still there.
pub(super) fn wait_for_retired(group: &MachineGroup) -> Option<Wait> {
    if let Some(paused) = group
        .retired
        .iter()
        .find(|parts| protection::is_paused(&parts.machine))
    {
        let problem = HostProblem {
            host: paused.machine.name_any(),
            problem: "a restore has replaced it".into(),
        };
        return Some(Wait::Protected(vec![(problem, Protection::Paused)]));
    }
    (!group.retired.is_empty()).then(|| Wait::Deletion(names(&group.retired)))
}
