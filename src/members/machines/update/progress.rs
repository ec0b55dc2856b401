//! What status and `quorate explain` say of updates in place.

use super::MachineGroup;
use crate::api::condition::{Cause, Severity};
use crate::api::names;
use crate::api::reason::Reason;
use crate::engine::membership::{
    self, Contact, ControlPlaneHealth, Host, InPlace, Restart, Update, Wait,
};
use crate::members::machines::MachineState;

fn names_where(group: &MachineGroup, holds: impl Fn(&MachineState) -> bool) -> Vec<String> {
    let machines = group.machines.iter().filter(|state| holds(state));
    machines.map(MachineState::name).collect()
}

/// Returns the wait for hosts that are due, and that the planner cannot have updated yet.
pub fn remaining_wait(group: &MachineGroup) -> Option<Wait> {
    let due = names_where(group, |state| state.due_update.is_some());
    (!due.is_empty()).then_some(Wait::Restarting(due))
}

/// Explains a wait that is for updates in place, or that a rollback stands in front of.
pub fn explain_wait(group: &MachineGroup, wait: &Wait) -> Option<Cause> {
    let warning = |reason, message| Some(Cause::new(Severity::Warning, reason, message));
    let info = |message| Some(Cause::new(Severity::Info, Reason::UpdatingInPlace, message));
    if !matches!(wait, Wait::Restarting(_) | Wait::Components(_)) {
        return None;
    }
    for state in &group.machines {
        let name = state.name();
        if let Some(error) = state.rollback() {
            let message = format!(
                "The rollout has stopped, since {name} did not come back healthy and has gone back to what it had: {error}. \
                 Correct the spec. To try the same again, remove the Machine's annotation {}.",
                names::ROLLBACK_ANNOTATION
            );
            return warning(Reason::UpdateRolledBack, message);
        }
        if let Some(task) = state.current_task().filter(|task| !task.error.is_empty())
            && !state.is_updating()
        {
            let error = &task.error;
            let message =
                format!("{name} could not prepare its update, and keeps trying: {error}.");
            return warning(Reason::CannotPrepareUpdate, message);
        }
    }
    if !matches!(wait, Wait::Restarting(_)) {
        return None;
    }
    let mut hosts = group.hosts().map(|(_, host)| host);
    if let Some(host) = hosts.find(|host| host.in_place.restart == Restart::Overdue) {
        let message = format!(
            "{} has not said how its update went. Look at quorate-link.service on the host, or delete the Machine.",
            host.name
        );
        return warning(Reason::UpdatingInPlace, message);
    }
    if let [name, ..] = &names_where(group, MachineState::is_updating)[..] {
        return info(format!("Waiting for {name} to apply its update."));
    }
    if let Some(obstacle) = group.etcd.membership.creation_obstacle() {
        let message = format!("No host can be updated: {}.", obstacle.text());
        return warning(Reason::CannotPrepareUpdate, message);
    }
    if group.link_keys.is_none() {
        return info("Waiting for an etcd that takes the hosts' tasks.".into());
    }
    let unprepared = names_where(group, |state| {
        state.due_update.is_some() && !state.is_prepared()
    });
    let unprepared = unprepared.join(", ");
    info(format!(
        "Waiting for these hosts to fetch and check their update: {unprepared}."
    ))
}

/// Changes the planner's input to what it will be once all hosts have prepared, and says what becomes of each host.
pub fn forecast(group: &MachineGroup, input: &mut membership::Observed) -> Vec<String> {
    let mut remarks = Vec::new();
    let members = input.hosts.iter().map(|host| input.member_of(host));
    let ids: Vec<_> = members.map(|member| member.map(|one| one.id)).collect();
    for ((state, host), id) in group.machines.iter().zip(&mut input.hosts).zip(ids) {
        let name = host.name.clone();
        if state.is_updating() && host.in_place.restart == Restart::UnderWay {
            remarks.push(format!(
                "{name} is applying an update. The steps below take it that the host comes back."
            ));
            come_back(host, id);
        }
        if let Some(why) = state.needs_new_host.as_ref().filter(|_| host.stays()) {
            remarks.push(format!("{name} has to be replaced: {why}."));
        } else if let Some(error) = state.rollback() {
            remarks.push(format!(
                "{name} has gone back from this very update, which stops the rollout: {error}."
            ));
        } else if state.due_update.is_some() && !group.has_stopped_updates() {
            host.in_place = InPlace {
                update: Some(Update::Settings),
                ..InPlace::default()
            };
        }
    }
    remarks
}

fn come_back(host: &mut Host, member_id: Option<u64>) {
    host.in_place = InPlace::default();
    if let Some(id) = member_id.filter(|_| !host.leads()) {
        host.contact = Contact::Healthy {
            id,
            leader: false,
            caught_up: true,
        };
    }
    if host.control_plane != ControlPlaneHealth::None {
        host.control_plane = ControlPlaneHealth::Serving;
    }
}
