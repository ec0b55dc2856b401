//! Keeps the labels, annotations and conditions of Machines true.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Map, Value, json};

use super::{MachineGroup, MachineState};
use crate::api::capi::{Machine, MachineCondition};
use crate::api::names;
use crate::engine::membership::{Contact, Host, Lifecycle, Observed};
use crate::engine::{Action, EtcdState, HostState, Operation};
use crate::machines::MachineObjects;
use crate::machines::inheritance::{self, PropagatedFields};
use crate::objects::Handle;

pub const MEMBER_CONDITION: &str = "EtcdMemberHealthy";

/// Stores what the planner must still know after a restart, and sets the label that users of
/// etcdadm-controller look for.
pub(super) fn note_health(group: &MachineGroup, now: Timestamp) -> Option<Action> {
    group
        .host_states()
        .filter(|(_, host)| host.host.lifecycle != Lifecycle::Released)
        .find_map(|(machine, host)| note_health_of(&group.etcd, machine, host, now))
}

fn note_health_of(
    etcd: &EtcdState,
    machine: &MachineState,
    host: HostState,
    now: Timestamp,
) -> Option<Action> {
    let mut labels = Map::new();
    let mut annotations = Map::new();
    let unhealthy_since = etcd.membership.unhealthy_since(host.host, now);
    if unhealthy_since != host.host.unhealthy_since {
        annotations.insert(
            machine.unhealthy_since_annotation().into(),
            json!(unhealthy_since),
        );
    }
    if etcd.is_committed() && etcd.membership.is_healthy_voter(host.host) {
        let is_first_time = !machine.has_been_ready();
        if is_first_time {
            labels.insert(names::ETCD_READY_LABEL.into(), json!("true"));
        }
        // A connection that was made before a renewal in place still tells of the old certificate.
        let expiry = host.report().and_then(|report| report.certificate_expiry);
        let noted = machine.time(names::CERTIFICATES_EXPIRY_ANNOTATION);
        if expiry.is_some() && expiry != noted && (expiry > noted || is_first_time) {
            annotations.insert(names::CERTIFICATES_EXPIRY_ANNOTATION.into(), json!(expiry));
        }
    }
    if labels.is_empty() && annotations.is_empty() {
        return None;
    }
    Some(health_action(
        machine,
        json!({"labels": labels, "annotations": annotations}),
    ))
}

/// Returns the action that stores a Machine's health in its `metadata`.
pub(super) fn health_action(machine: &MachineState, metadata: Value) -> Action {
    Action::patch(
        "NoteHealth",
        Handle::of(&machine.parts.machine),
        json!({"metadata": metadata}),
        format!("Note the health of {}", machine.name()),
    )
}

/// Applies `spec.machineTemplate` to the first Machine that lacks any of it.
pub fn propagate(group: &MachineGroup, fields: &PropagatedFields) -> Option<Action> {
    for (machine, host) in group.hosts().filter(|(machine, _)| !machine.is_guest) {
        if let Some((object, patch)) = propagation_patch(&machine.parts, host, fields) {
            let description = format!("Apply spec.machineTemplate to {}", host.name);
            return Some(Action::patch("Inherit", object, patch, description));
        }
    }
    None
}

fn propagation_patch(
    parts: &MachineObjects,
    host: &Host,
    fields: &PropagatedFields,
) -> Option<(Handle, Value)> {
    // Timeouts also reach a Machine that is being deleted, since they may be what it waits for.
    if let Some(patch) = fields.spec_patch(&parts.machine.spec) {
        return Some((Handle::of(&parts.machine), patch));
    }
    if !host.stays() {
        return None;
    }
    if let Some(patch) = inheritance::patch(&parts.machine, &fields.metadata) {
        return Some((Handle::of(&parts.machine), patch));
    }
    if let Some(config) = parts.config()
        && let Some(patch) = inheritance::patch(config, &fields.metadata)
    {
        return Some((Handle::of(config), patch));
    }
    let infrastructure = parts.infrastructure.as_ref().ok()?;
    Some((
        infrastructure.handle(),
        inheritance::patch(&infrastructure.object, &fields.metadata)?,
    ))
}

/// Returns a Machine's `UpToDate` condition, which Cluster API leaves to the Machine's owner.
pub fn up_to_date(membership: &Observed, host: &Host) -> MachineCondition {
    match membership.outdated_reason(host) {
        Some(reason) => {
            let how = match membership.replace_reason(host) {
                Some(_) => "replaced",
                None => "updated in place",
            };
            let message = format!("It is to be {how}, since {}.", reason.describe(host));
            MachineCondition::new("UpToDate", "False", "NotUpToDate", message)
        }
        None => MachineCondition::new("UpToDate", "True", "UpToDate", ""),
    }
}

/// Returns the condition that tells of a Machine's member.
///
/// An election leaves the member list unconfirmed for a moment, and says nothing for or against a
/// member. Nor does a member's silence while it defragments. The Machine's condition stays as it is
/// then, since each change costs a write and resets `lastTransitionTime`.
pub fn member_condition(machine: &Machine, membership: &Observed, host: &Host) -> MachineCondition {
    let is_unconfirmed = membership.members.is_none();
    let mut conditions = machine.conditions().iter();
    if let Some(old) = conditions.find(|condition| condition.kind == MEMBER_CONDITION)
        && !membership.is_healthy_voter(host)
        && (host.is_defragmenting || (is_unconfirmed && old.status == "False"))
    {
        return old.clone();
    }

    let answers = matches!(host.contact, Contact::Healthy { .. });
    if membership.is_healthy_voter(host) || (is_unconfirmed && answers) {
        return MachineCondition::new(MEMBER_CONDITION, "True", "Healthy", "");
    }
    let problem = membership.problem_of(host).problem;
    if is_unconfirmed {
        MachineCondition::new(MEMBER_CONDITION, "Unknown", "NotSeen", problem)
    } else {
        MachineCondition::new(MEMBER_CONDITION, "False", "NotHealthy", problem)
    }
}

/// Sets conditions of a Machine and drops the `stale` ones, in a list that other controllers share.
pub fn set_conditions(
    machine: &Machine,
    wanted: Vec<MachineCondition>,
    stale: &[&str],
    now: Timestamp,
) -> Option<Action> {
    let mut conditions = machine.conditions().to_vec();
    conditions.retain(|old| !stale.contains(&old.kind.as_str()));
    for mut new in wanted {
        let old = machine.condition(&new.kind, &new.status);
        if old.is_some_and(|old| old.reason == new.reason && old.message == new.message) {
            continue;
        }
        let since = old.and_then(|old| old.last_transition_time.clone());
        new.last_transition_time = since.or(Some(Time(now)));
        new.observed_generation = machine.metadata.generation;
        conditions.retain(|old| old.kind != new.kind);
        conditions.push(new);
    }
    if conditions == machine.conditions() {
        return None;
    }
    let operation = Operation::PatchStatus(Handle::of(machine), json!({"conditions": conditions}));
    let description = format!("Set the conditions of {}", machine.name_any());
    Some(Action::new("ReportMachine", description, operation))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::membership::{DataState, HostData, Member, Platform, Repair, Timeouts};

    const PEER_URL: &str = "https://10.0.0.1:2380";
    const HEALTHY: Contact = Contact::Healthy {
        id: 1,
        leader: false,
        caught_up: true,
    };

    fn silent() -> Contact {
        Contact::Unavailable("it does not answer".into())
    }

    /// Returns a cluster whose confirmed member list has one voter, on host a.
    fn cluster(contact: Contact) -> Observed {
        let mut host = Host::new("a".into(), Timestamp::UNIX_EPOCH, contact);
        host.peer_url = Some(PEER_URL.into());
        let mut membership = Observed::new(Platform::Machines, 1, Timeouts::new(None, None));
        membership.hosts.push(host);
        membership.members = Some(vec![Member {
            id: 1,
            name: "a".into(),
            peer_url: PEER_URL.into(),
            learner: false,
            reachable_by_peers: false,
        }]);
        membership
    }

    /// Returns the status of host a's condition, given the status that its Machine has.
    fn status_after(old: &str, membership: &Observed) -> String {
        let mut machine = Machine::new("a", Default::default());
        let condition = MachineCondition::new(MEMBER_CONDITION, old, "Earlier", "");
        machine.status.get_or_insert_default().conditions = vec![condition];
        member_condition(&machine, membership, &membership.hosts[0]).status
    }

    #[test]
    fn a_dead_member_stays_unhealthy_while_the_member_list_is_unconfirmed() {
        let mut membership = cluster(silent());
        assert_eq!(status_after("True", &membership), "False");
        membership.members = None;
        assert_eq!(status_after("False", &membership), "False");
        assert_eq!(status_after("True", &membership), "Unknown");
    }

    #[test]
    fn an_excluded_member_stays_unhealthy_while_the_member_list_is_unconfirmed() {
        let mut membership = cluster(HEALTHY);
        assert_eq!(status_after("False", &membership), "True");
        membership.hosts[0].data = HostData::Wrong;
        membership.data = DataState::MayDiffer {
            repair: Repair::Automatic,
            majority_agrees: true,
        };
        assert_eq!(status_after("True", &membership), "False");
        membership.members = None;
        assert_eq!(status_after("False", &membership), "False");
    }

    #[test]
    fn a_member_that_defragments_keeps_its_condition() {
        let mut membership = cluster(silent());
        membership.hosts[0].is_defragmenting = true;
        assert_eq!(status_after("True", &membership), "True");
        membership.members = None;
        assert_eq!(status_after("True", &membership), "True");
    }
}
