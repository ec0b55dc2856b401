//! Updates in place. Every host that is due first prepares its update. Once all have, the planner has them apply it, one
//! at a time. No I/O.

mod progress;
mod tasks;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::link::{Link, Task};
use super::{MachineGroup, MachineState, bootstrap, mailbox};
use crate::api::{names, reading};
use crate::engine::action::BackoffScope;
use crate::engine::membership::{ControlPlaneHealth, Host, ReplaceReason, Restart, Update};
use crate::engine::{Action, HostOperation, Operation, Stage};
use crate::etcd::link::{Outcome, Verb};
use crate::etcd::member::NOSPACE;
use crate::fingerprint::fingerprint;
use crate::objects::Handle;
pub use progress::forecast;
pub(super) use progress::{explain_wait, remaining_wait};
pub use tasks::{Draft, member_update};
pub(super) use tasks::{apply, prepare};

const FORMAT: u32 = 1;
/// The pause before a host prepares again after a failure that changed nothing, such as a download's.
const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(30);
/// How long a host may take to apply an update and to go back, before its member's silence counts against it.
const APPLY_TIME: SignedDuration = SignedDuration::from_mins(10);

/// The update that a host is due for.
#[derive(Clone)]
pub struct DueUpdate {
    /// The fingerprint of all that the host is to have.
    pub target: String,
    /// Whether the host gets new certificates, and the present CAs.
    pub renews: bool,
}

/// An update that a host has gone back from. It stops the rollout for as long as that update is wanted.
#[derive(Serialize, Deserialize)]
struct Rollback {
    /// The version of this stored form.
    format: u32,
    target: String,
    error: String,
}

impl MachineState {
    fn task(&self) -> Option<&Task> {
        self.link.as_ref()?.task()
    }

    /// Returns the task, if it is for the update that is due.
    fn current_task(&self) -> Option<&Task> {
        let due = self.due_update.as_ref()?;
        self.task().filter(|task| task.update.target == due.target)
    }

    /// Whether the host has been told to apply an update, and the result has yet to be recorded.
    pub fn is_updating(&self) -> bool {
        let task = self.task();
        task.is_some_and(|task| task.verb == Verb::Apply && task.outcome != Some(Outcome::Failed))
    }

    fn is_prepared(&self) -> bool {
        self.current_task()
            .is_some_and(|task| task.outcome == Some(Outcome::Done) || self.is_updating())
    }

    /// Returns the host's error, if it has gone back from the update that is due.
    fn rollback(&self) -> Option<String> {
        let annotations = self.parts.machine.annotations();
        let stored: Rollback =
            reading::from_str(annotations.get(names::ROLLBACK_ANNOTATION)?).ok()?;
        let is_current =
            stored.format == FORMAT && stored.target == self.due_update.as_ref()?.target;
        is_current.then_some(stored.error)
    }
}

impl MachineGroup {
    /// Whether a host has gone back from the update that is still wanted.
    pub fn has_stopped_updates(&self) -> bool {
        self.machines.iter().any(|state| state.rollback().is_some())
    }
}

/// Turns each replacement into an update in place, if the strategy and the host allow that. `wanted` is the fingerprint of
/// the spec and of the credentials that hosts are to have, if the spec can be used. `is_held` is whether an upgrade waits.
pub fn assess(group: &mut MachineGroup, wanted: Option<String>, is_held: bool, now: Timestamp) {
    if let Some(wanted) = wanted.filter(|_| group.policy.in_place.is_some()) {
        for index in 0..group.machines.len() {
            choose(group, index, &wanted);
        }
        replace_if_renewal_is_late(group, is_held, now);
    }

    group.etcd.defers_defragmentation |= remaining_wait(group).is_some();
    let mut due = group.machines.iter().filter(|one| one.due_update.is_some());
    let may_apply =
        due.all(MachineState::is_prepared) && !group.has_stopped_updates() && can_send_tasks(group);
    for (state, host) in group.machines.iter().zip(&mut group.etcd.membership.hosts) {
        if let Some(task) = state.task().filter(|_| state.is_updating()) {
            let end = task.at + APPLY_TIME;
            host.in_place.is_about_to_stop = true;
            host.in_place.healing_waits_until = Some(end);
            host.in_place.restart = if now < end {
                Restart::UnderWay
            } else {
                Restart::Overdue
            };
            if host.serves() {
                host.control_plane = ControlPlaneHealth::Unknown("it is being updated".into());
            }
        } else if state.due_update.is_some() && may_apply {
            // The planner tells the kinds apart only for a member that is down, and the link needs the member.
            host.in_place.update = Some(Update::Settings);
        }
    }
}

fn can_send_tasks(group: &MachineGroup) -> bool {
    group.link_keys.is_some() && group.etcd.membership.can_create_hosts()
}

fn choose(group: &mut MachineGroup, index: usize, wanted: &str) {
    let host = &group.etcd.membership.hosts[index];
    let reasons = &host.replace_reasons;
    let wants_new_host = [ReplaceReason::Remediation, ReplaceReason::RolloutAfter];
    if !host.stays() || reasons.is_empty() || wants_new_host.iter().any(|one| reasons.contains(one))
    {
        return;
    }
    let renews = reasons.iter().any(|reason| *reason != ReplaceReason::Spec);
    let obstacle = obstacle(group, &group.machines[index], host);
    let state = &mut group.machines[index];
    state.needs_new_host = state.needs_new_host.take().or(obstacle.map(String::from));
    let host = &mut group.etcd.membership.hosts[index];
    // Rule 12. The planner neither deletes such a host nor has it updated, and says so.
    if state.needs_new_host.is_some() || host.protection.is_some_and(|one| one.forbids_updates()) {
        return;
    }
    host.in_place.reason = host.replace_reasons.drain(..).next();
    state.due_update = Some(DueUpdate {
        target: fingerprint(&json!([wanted, renews])),
        renews,
    });
}

/// Returns why a host cannot be sent an update, however long the wait.
fn obstacle(group: &MachineGroup, state: &MachineState, host: &Host) -> Option<&'static str> {
    let etcd = &group.etcd;
    let is_about_to_link = group.has_links
        && bootstrap::is_up(group, host)
        && mailbox::secret_of(&etcd.secrets, &state.parts.machine).is_some();
    if state.link.is_none() && !is_about_to_link {
        return Some("its host has no link");
    }
    let mut alarms = etcd.alarms().into_iter().flatten();
    let quota = state
        .settings
        .as_ref()
        .map(|settings| settings.quota_bytes());
    if alarms.any(|alarm| alarm.name == NOSPACE) && quota < group.wanted_quota {
        return Some("etcd is too full to take a task");
    }
    None
}

/// A renewal in place gets the first half of its time. An update that is held, fails or stalls must not let certificates expire.
fn replace_if_renewal_is_late(group: &mut MachineGroup, is_held: bool, now: Timestamp) {
    let has_stalled = |state: &MachineState| {
        let task = state.current_task();
        task.is_some_and(|task| !task.error.is_empty() || task.at + APPLY_TIME <= now)
    };
    let is_stuck = group.has_stopped_updates() || is_held || group.machines.iter().any(has_stalled);
    for (state, host) in (group.machines.iter_mut()).zip(&mut group.etcd.membership.hosts) {
        let is_late = last_moment_to_renew(state, &group.policy).is_some_and(|last| last <= now);
        if is_stuck && is_late && state.due_update.is_some() {
            // The update stays due, so that its failure goes on holding up the other hosts.
            state.needs_new_host = Some("its renewal in place has not succeeded in time".into());
            host.replace_reasons.push(ReplaceReason::Certificate);
        }
    }
}

fn last_moment_to_renew(state: &MachineState, policy: &super::Policy) -> Option<Timestamp> {
    Some(state.renewal(policy)? + policy.renew_before / 2)
}

/// Returns the next action for each host, other than telling it to apply its update.
pub(super) fn actions(group: &MachineGroup, now: Timestamp) -> Vec<(Stage, Action)> {
    let mut actions = Vec::new();
    for (state, host) in group.hosts().filter(|(state, _)| !state.is_guest) {
        let Some(link) = &state.link else {
            continue;
        };
        let staged = [
            (Stage::Observations, conclude(state, link)),
            (Stage::Preparation, begin(group, state, link, now)),
            (Stage::Housekeeping, forget(group, state, link, host)),
        ];
        for (stage, action) in staged {
            actions.extend(action.map(|one| (stage, one.with_backoff(BackoffScope::Description))));
        }
    }
    actions
}

fn begin(
    group: &MachineGroup,
    state: &MachineState,
    link: &Link,
    now: Timestamp,
) -> Option<Action> {
    state.due_update.as_ref()?;
    let is_tried = state
        .current_task()
        .is_some_and(|task| task.outcome != Some(Outcome::Failed) || now < task.at + RETRY_AFTER);
    let is_busy = link.awaits_report() || state.is_updating();
    if is_tried || is_busy || group.has_stopped_updates() || !can_send_tasks(group) {
        return None;
    }
    let name = state.name();
    let description = format!("Have {name} fetch and check its update");
    let operation = Operation::Host(HostOperation::PrepareUpdate(name));
    Some(Action::new("PrepareUpdate", description, operation).notable())
}

/// Records how a host has fared with applying its update. The task is forgotten last, so a crash repeats the rest.
fn conclude(state: &MachineState, link: &Link) -> Option<Action> {
    let task = link.task().filter(|_| state.is_updating())?;
    let name = state.name();
    let machine = Handle::of(&state.parts.machine);
    let mut operations = Vec::new();
    let (reason, description) = if task.outcome? == Outcome::Done {
        let update = task.update.clone();
        let bootstrap = state.parts.bootstrap_handle();
        operations.extend(bootstrap.map(|one| Operation::Patch(one, update.bootstrap_patch)));
        operations.push(Operation::Patch(machine, update.machine_patch));
        (
            "UpdatedInPlace",
            format!("Record that {name} has been updated"),
        )
    } else {
        let rollback = Rollback {
            format: FORMAT,
            target: task.update.target.clone(),
            error: task.error.clone(),
        };
        let annotations = json!({names::ROLLBACK_ANNOTATION: json!(rollback).to_string()});
        let patch = json!({"metadata": {"annotations": annotations}});
        operations.push(Operation::Patch(machine, patch));
        (
            "RolledBack",
            format!("Record that {name} has gone back to what it had"),
        )
    };
    operations.push(link.forget_task());
    Some(Action::of_all(reason, description, Ok(operations)).notable())
}

/// Drops a rollback or a prepared update that the spec has moved on from.
fn forget(group: &MachineGroup, state: &MachineState, link: &Link, host: &Host) -> Option<Action> {
    if group.template.is_err() || !host.stays() || !host.replace_reasons.is_empty() {
        return None;
    }
    let machine = &state.parts.machine;
    if machine
        .annotations()
        .contains_key(names::ROLLBACK_ANNOTATION)
        && state.rollback().is_none()
    {
        let patch = json!({"metadata": {"annotations": {names::ROLLBACK_ANNOTATION: null}}});
        let description = format!("Forget the rollback of {}", host.name);
        return Some(Action::patch(
            "Forget",
            Handle::of(machine),
            patch,
            description,
        ));
    }
    link.task()?.outcome?;
    let description = format!("Forget the update of {}", host.name);
    (state.due_update.is_none() && !state.is_updating())
        .then(|| Action::new("Forget", description, link.forget_task()))
}

pub(super) fn deadlines(group: &MachineGroup) -> Vec<Timestamp> {
    let mut deadlines = Vec::new();
    for state in &group.machines {
        if let Some(task) = state.task() {
            deadlines.extend([task.at + RETRY_AFTER, task.at + APPLY_TIME]);
        }
        if state.due_update.is_some() {
            deadlines.extend(last_moment_to_renew(state, &group.policy));
        }
    }
    deadlines
}
