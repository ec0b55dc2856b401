//! What goes wrong in a history, when, and when it is put right.

mod deletions;
mod edits;
mod outages;
mod pods;
mod restores;
pub mod triggers;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate::api::capi::{Cluster, Machine};
use quorate::etcd::member::Alarm;

use crate::checker;
use crate::model::capi::CLUSTER;
use crate::model::desired::Desired;
use crate::model::hosts::Defect;
use crate::model::{MINUTE, SECOND, Time, World, trace};
pub use edits::Edit;
pub use outages::Outage;
pub use restores::Recovery;
use triggers::Trigger;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Edit(Edit),
    Outage(Outage),
    Recovery(Recovery),
    Trigger(&'static Trigger),
    /// Only time passes.
    Nothing,
}

/// A fault strikes when so much time has passed since the one before or, sooner, after so many requests of the manager's.
/// Counting requests puts faults in the middle of passes, where the clock would hardly ever find them.
#[derive(Clone, Copy, Debug)]
pub struct ScheduledFault {
    pub time: Time,
    pub requests: Option<u64>,
    pub fault: Fault,
}

impl ScheduledFault {
    pub fn after(time: Time, fault: Fault) -> Self {
        Self {
            time,
            requests: None,
            fault,
        }
    }
}

/// The end of an outage.
#[derive(Clone, Debug)]
enum Repair {
    PowerOn(String),
    Rejoin(String),
    StartKubelet(String),
    RestoreRoute(String),
    /// A Machine loses this annotation.
    Unmark(String, &'static str),
    RestoreAllRoutes,
    DeliverEvents,
    WakeClient(String),
    RestoreSecret(Box<Secret>),
    Resume,
    ExternalEtcdUp,
    Unfence(usize),
    /// The hosted control plane is applied again, once it has gone.
    ApplyAgain,
}

#[derive(Clone, Default)]
pub struct Script {
    /// The faults to come, the next one last.
    faults: Vec<ScheduledFault>,
    /// The time and the number of requests at the last fault.
    last: (Time, u64),
    repairs: Vec<(Time, Repair)>,
    /// The defects that the next hosts will have.
    pub defects: Vec<Defect>,
    /// The manager has no route to any host, not even a new one.
    pub all_unreachable: bool,
    /// Since when someone else has had etcd fenced.
    pub fenced_since: Option<Time>,
    /// How many restores have been asked for.
    pub restores: u32,
    /// The spec that a revert goes back to.
    pub earlier: Option<Desired>,
    pub was_adopted: bool,
    pub cluster_deleted_at: Option<Time>,
}

impl Script {
    fn has_restores(&self) -> bool {
        self.restores > 0
            || self
                .faults
                .iter()
                .any(|scheduled| matches!(scheduled.fault, Fault::Recovery(_)))
    }

    /// Returns whether anything has yet to be put right.
    pub fn has_outage(&self) -> bool {
        !self.repairs.is_empty()
    }

    pub fn is_over(&self) -> bool {
        self.faults.is_empty() && self.repairs.is_empty()
    }
}

impl World {
    /// Returns when the next fault strikes, or the next is put right.
    pub fn fault_due(&self) -> Time {
        let Script {
            faults,
            last,
            repairs,
            ..
        } = &self.script;
        let scheduled = match faults.last() {
            Some(ScheduledFault {
                fault: Fault::Trigger(trigger),
                ..
            }) if !(trigger.when)(self) => Time::MAX,
            Some(scheduled)
                if scheduled
                    .requests
                    .is_some_and(|count| last.1 + count <= self.link.requests) =>
            {
                self.now
            }
            Some(scheduled) => last.0 + scheduled.time,
            None => Time::MAX,
        };
        repairs
            .iter()
            .map(|repair| repair.0)
            .fold(scheduled, Time::min)
    }

    pub fn play(&mut self, mut faults: Vec<ScheduledFault>) {
        self.desired.moves |= faults
            .iter()
            .any(|one| matches!(one.fault, Fault::Edit(Edit::MoveEtcd)));
        faults.reverse();
        self.script.faults = faults;
        self.script.last = (self.now, self.link.requests);
    }

    pub fn follow_script(&mut self) {
        if let Some(at) = self
            .script
            .repairs
            .iter()
            .position(|repair| repair.0 <= self.now)
        {
            let (_, repair) = self.script.repairs.remove(at);
            return self.repair(repair);
        }
        self.script.last = (self.now, self.link.requests);
        let Some(scheduled) = self.script.faults.pop() else {
            return;
        };
        if let Some(name) = self.inject(scheduled.fault) {
            trace!(self, "! {name}");
            checker::disturb(self);
            self.count(&name);
        }
    }

    /// Returns the name under which the fault is counted, or `None` if it had no effect.
    fn inject(&mut self, fault: Fault) -> Option<String> {
        match fault {
            // Nobody edits a Cluster that they have deleted.
            Fault::Edit(_) | Fault::Recovery(_) if self.is_cluster_deleted() => None,
            Fault::Edit(edit) => self.edit(edit).map(|()| format!("edit: {edit:?}")),
            Fault::Outage(outage) => self
                .start_outage(outage)
                .map(|()| format!("fault: {outage:?}")),
            Fault::Recovery(step) => self.recover(step).map(|()| format!("recovery: {step:?}")),
            Fault::Trigger(trigger) => {
                (trigger.then)(self).expect("a trigger finds the hosts and objects that it needs");
                Some("trigger".into())
            }
            Fault::Nothing => None,
        }
    }

    /// Schedules the end of an outage. Some end in seconds, some within the controller's timeouts, and some after those.
    fn repair_later(&mut self, repair: Repair) {
        let limit = self
            .random
            .of([3 * SECOND, MINUTE, 4 * MINUTE, 12 * MINUTE]);
        let due = self.now + self.random.within(limit / 10..limit);
        self.script.repairs.push((due, repair));
    }

    fn repair(&mut self, repair: Repair) {
        trace!(self, "! {:.60}", format!("{repair:?}"));
        match repair {
            Repair::PowerOn(name) => self.edit_host(&name, |host| host.off = false),
            Repair::StartKubelet(name) => {
                self.edit_host(&name, |host| host.pod.is_kubelet_down = false)
            }
            Repair::Rejoin(name) => self.edit_host(&name, |host| host.partition = 0),
            Repair::RestoreRoute(name) => self.edit_host(&name, |host| host.unreachable = false),
            Repair::Unmark(name, key) => {
                self.api.edit(&name, |machine: &mut Machine| {
                    machine.annotations_mut().remove(key);
                });
                self.edit_host(&name, |host| host.record.marked_since = None);
            }
            Repair::RestoreAllRoutes => {
                self.script.all_unreachable = false;
                for host in &mut self.hosts {
                    host.unreachable = false;
                }
            }
            Repair::ExternalEtcdUp => self.kubernetes.external_etcd_down = false,
            Repair::Unfence(at) => {
                self.script.fenced_since = None;
                self.clusters[at].alarms.remove(&Alarm::fence());
            }
            Repair::ApplyAgain => self.apply_again_if_gone(),
            Repair::DeliverEvents => self.api.drops_events = false,
            Repair::WakeClient(name) => {
                let mut clients = self.clients.iter_mut();
                if let Some(client) = clients.find(|client| client.name == name) {
                    client.silent = false;
                }
            }
            // Before the cluster has formed, the controller may have made another.
            Repair::RestoreSecret(secret) => {
                if self.api.get::<Secret>(&secret.name_any()).is_none() {
                    self.api.create(*secret, self.now);
                }
            }
            Repair::Resume => {
                self.api
                    .edit(CLUSTER, |cluster: &mut Cluster| cluster.spec.paused = false);
                // Nothing else wakes a paused cluster. A watch that has missed an event lists again when it reconnects.
                self.api.event = true;
            }
        }
    }
}
