//! Ends a stacked host's API server before its member leaves, since it has no other member to turn to. No I/O.
//! `bootstrap/api-server.sh` is the other side.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::json;

use super::MachineGroup;
use crate::api::capi::{self, Machine};
use crate::api::names;
use crate::engine::membership::{self, ControlPlaneHealth, Lifecycle};
use crate::engine::{Action, Operation, PlanBuilder, Stage};
use crate::etcd::member::Change;
use crate::objects::Handle;

const KEY: &str = "/quorate/api-server";
/// How long a host has to answer. It gives its API server's shutdown delay 90 s.
const ANSWER_TIMEOUT: SignedDuration = SignedDuration::from_secs(100);
/// How long a request counts. After that, the host will soon start its API server again.
const REQUEST_LIFETIME: SignedDuration = SignedDuration::from_secs(130);

/// A request that a member's host stop its API server.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Request {
    member: u64,
    asked: Timestamp,
    /// Whether the host has answered that the API server has ended.
    done: bool,
}

impl Request {
    fn parse(value: &str) -> Option<Self> {
        let [verb, member, asked] = value.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            member: u64::from_str_radix(member, 16).ok()?,
            asked: Timestamp::from_millisecond(asked.parse().ok()?).ok()?,
            done: verb == "stopped",
        })
    }

    fn age(self, now: Timestamp) -> SignedDuration {
        now.duration_since(self.asked).abs()
    }

    /// The last request, if it is recent and its member has not left yet.
    fn in_force(group: &MachineGroup) -> Option<Self> {
        let (_, value) = group
            .etcd
            .probe
            .member_list
            .as_ref()?
            .keys
            .iter()
            .find(|(key, _)| key == KEY)?;
        let request = Self::parse(value)?;
        let votes = group
            .etcd
            .membership
            .voters()
            .any(|voter| voter.id == request.member);
        (votes && request.age(group.etcd.observed_at) < REQUEST_LIFETIME).then_some(request)
    }
}

/// What stands between the planner and a voter's departure.
#[derive(Debug, PartialEq)]
enum ShutdownPhase {
    Ask,
    Wait,
    Leave,
}

fn phase(request: Option<Request>, member: u64, now: Timestamp) -> ShutdownPhase {
    match request {
        None => ShutdownPhase::Ask,
        Some(request)
            if request.member == member && (request.done || request.age(now) >= ANSWER_TIMEOUT) =>
        {
            ShutdownPhase::Leave
        }
        // A request to another host must not be overwritten either, or we would take that host to be serving.
        Some(_) => ShutdownPhase::Wait,
    }
}

/// The write that asks a member's host to stop its API server.
fn request(member: u64, now: Timestamp) -> Change {
    Change::Put {
        key: KEY.into(),
        value: format!("stop {member:x} {}", now.as_millisecond()),
    }
}

/// A host that has been asked no longer serves, though its Node goes on saying so for a while.
pub(super) fn note_request(group: &mut MachineGroup) {
    let Some(request) = Request::in_force(group) else {
        return;
    };
    let membership = &group.etcd.membership;
    let is_asked = |host| {
        membership
            .voter_of(host)
            .is_some_and(|voter| voter.id == request.member)
    };
    if let Some(at) = membership.hosts.iter().position(is_asked) {
        group.etcd.membership.hosts[at].control_plane = ControlPlaneHealth::Stopping;
    }
}

/// A stacked member outlasts its Node's drain and every other hook, since the kubelet talks to the API server beside it.
pub fn is_draining_node(machine: &Machine) -> bool {
    let waits = machine
        .condition("Deleting", "True")
        .is_some_and(|condition| condition.reason == "WaitingForPreTerminateHook");
    let other = |key: &String| {
        key.starts_with(names::PRE_TERMINATE_HOOK_PREFIX) && key != names::MEMBER_HOOK_ANNOTATION
    };
    capi::is_deleting(machine) && (!waits || machine.annotations().keys().any(other))
}

/// Holds back a step of the planner that would take a member from under its API server.
pub fn stop_api_server_first<Op: From<Operation>>(
    group: &MachineGroup,
    plan: &mut PlanBuilder<Op>,
    now: Timestamp,
) {
    if let membership::Plan::Step(step) = plan.membership()
        && let Departure::Waits(action) = before(step, group, now)
    {
        plan.clear(Stage::Membership);
        plan.add(Stage::Membership, action);
    }
}

/// Whether a step of the planner may be taken.
enum Departure {
    GoesAhead,
    /// The step would take a member from under its API server. The action, if any, comes first.
    Waits(Option<Action>),
}

/// Says whether the planner's step has to wait for an API server to stop.
fn before(step: &membership::Step, group: &MachineGroup, now: Timestamp) -> Departure {
    use membership::Step::{RemoveMember, StopMember};
    let (StopMember { host: name, id }
    | RemoveMember {
        host: Some(name),
        id,
    }) = step
    else {
        return Departure::GoesAhead;
    };
    let can_be_asked = group.hosts().any(|(machine, host)| {
        let listens = host.stops_on_request
            && group.etcd.membership.is_healthy_voter(host)
            && machine
                .parts
                .machine
                .annotations()
                .contains_key(names::API_SERVER_UNIT_ANNOTATION);
        host.name == *name && host.lifecycle == Lifecycle::Leaving && listens
    });
    if !can_be_asked {
        return match end_drain(group, name) {
            Some(action) => Departure::Waits(Some(action)),
            None => Departure::GoesAhead,
        };
    }
    match phase(Request::in_force(group), *id, now) {
        ShutdownPhase::Ask => {
            let description = format!("Stop the API server on {name} before its member leaves");
            let operation = group.etcd.request(request(*id, now));
            Departure::Waits(Some(
                Action::attempt("StopAPIServer", description, operation).notable(),
            ))
        }
        ShutdownPhase::Wait => Departure::Waits(None),
        ShutdownPhase::Leave => Departure::GoesAhead,
    }
}

/// An API server that cannot be stopped hangs without its member, until its host is gone. Older releases
/// of Cluster API check the finished drain again before they delete the host, perhaps at that very server.
fn end_drain(group: &MachineGroup, name: &str) -> Option<Action> {
    let machine = &group.machine(name)?.parts.machine;
    let is_drained = capi::is_deleting(machine) && !is_draining_node(machine);
    let note = format!("Note that the drain of {name} is over");
    (machine.is_kubeadms() && is_drained && !machine.skips_drain())
        .then(|| skip_drain(machine, note))
}

pub fn skip_drain(machine: &Machine, description: String) -> Action {
    let annotations = BTreeMap::from(names::SKIP_DRAIN_ANNOTATIONS.map(|key| (key, "")));
    let patch = json!({"metadata": {"annotations": annotations}});
    Action::patch("SkipDrain", Handle::of(machine), patch, description)
}

/// The moments at which the request in force is no longer waited for, and no longer counts.
pub(super) fn deadlines(group: &MachineGroup) -> Vec<Timestamp> {
    let Some(request) = Request::in_force(group) else {
        return Vec::new();
    };
    [ANSWER_TIMEOUT, REQUEST_LIFETIME]
        .into_iter()
        .filter_map(|time| request.asked.checked_add(time).ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hosts keep the scripts that they booted with, so every later release must write and read these.
    #[test]
    fn the_request_and_its_answer_keep_their_form() {
        let asked = Timestamp::from_millisecond(1500).unwrap();
        assert!(
            matches!(request(0xff, asked), Change::Put { value, .. } if value == "stop ff 1500")
        );
        assert_eq!(
            Request::parse("stop ff 1500"),
            Some(Request {
                member: 0xff,
                asked,
                done: false
            })
        );
        assert_eq!(
            Request::parse("stopped ff 1500"),
            Some(Request {
                member: 0xff,
                asked,
                done: true
            })
        );
        assert_eq!(Request::parse("stop ff 9223372036854775807"), None);
    }

    #[test]
    fn a_member_leaves_once_its_host_has_answered_or_has_had_its_time() {
        let at = |seconds| Timestamp::from_second(seconds).unwrap();
        let asked = |member, done| {
            Some(Request {
                member,
                asked: at(0),
                done,
            })
        };
        assert_eq!(phase(None, 1, at(0)), ShutdownPhase::Ask);
        assert_eq!(phase(asked(1, false), 1, at(99)), ShutdownPhase::Wait);
        assert_eq!(phase(asked(1, false), 1, at(100)), ShutdownPhase::Leave);
        assert_eq!(phase(asked(1, true), 1, at(1)), ShutdownPhase::Leave);
        assert_eq!(phase(asked(2, true), 1, at(100)), ShutdownPhase::Wait);
    }
}
