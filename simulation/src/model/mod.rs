//! Everything outside the controllers. It does as it is told and as its own rules say; `checker` is the judge.

pub mod api;
pub mod capi;
pub mod certificates;
pub mod clients;
mod cluster_deletion;
pub mod desired;
pub mod etcd;
pub mod hosts;
pub mod kinds;
pub mod kubeadm;
pub mod kubernetes;
pub mod link;
pub mod pods;
mod requests;
pub mod restore;
pub mod routes;
mod tasks;

use std::cell::RefCell;
use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use crate::checker::{self, CheckerState};
use crate::fakes::Link;
use crate::faults::Script;
use crate::random::Random;
use crate::sabotage::Sabotage;
use tasks::Task;

/// Milliseconds since 1970.
pub type Time = i64;
pub const SECOND: Time = 1000;
pub const MINUTE: Time = 60 * SECOND;
pub const HOUR: Time = 60 * MINUTE;
pub const EPOCH: Time = 1_800_000_000 * SECOND;

pub fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_millisecond(time).expect("histories last days at most")
}

#[derive(Clone, Default)]
pub struct World {
    pub now: Time,
    pub random: Random,
    pub api: api::Api,
    pub desired: desired::Desired,
    pub hosts: Vec<hosts::Host>,
    /// Every etcd cluster that there has been: proposals that came to nothing, the real one, and strangers.
    pub clusters: Vec<etcd::Etcd>,
    /// The API servers that use an etcd on other hosts than their own.
    pub clients: Vec<clients::Client>,
    pub kubeadm: kubeadm::Kubeadm,
    pub pods: pods::Pods,
    pub network: routes::Network,
    pub kubernetes: kubernetes::Kubernetes,
    /// The snapshot in the backup store.
    pub snapshot: Option<restore::SnapshotData>,
    pub link: Link,
    pub script: Script,
    pub checker: CheckerState,
    pub sabotage: Option<Sabotage>,
    /// Whether status goes through JSON, which rounds times, as it does on its way to a real API server. That is slow.
    pub status_via_json: bool,
    /// Whether anything has happened that a prober might see.
    pub changed_since_probe: bool,
    /// When the world last did anything by itself.
    pub last_moved: Time,
    pub counts: BTreeMap<String, u64>,
    pub trace: Option<Vec<String>>,
    /// The tasks that are possible now, each with the time at which it will be done.
    schedule: Vec<(Time, Task)>,
}

thread_local! {
    /// The product's traits need `Send` and its cryptography is process-wide, so the fakes find their world here.
    static WORLD: RefCell<World> = RefCell::default();
}

pub fn with<T>(action: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(action)
}

/// Adds a line to the trace. Without a trace, the arguments are not evaluated.
macro_rules! trace {
    ($world:expr, $($text:tt)*) => {
        if $world.trace.is_some() {
            let line = format!("{:9.3} {}", ($world.now - $crate::model::EPOCH) as f64 / 1000.0, format_args!($($text)*));
            $world.trace.get_or_insert_default().push(line);
        }
    };
}
pub(crate) use trace;

impl World {
    pub fn count(&mut self, what: &str) {
        match self.counts.get_mut(what) {
            Some(count) => *count += 1,
            None => {
                self.counts.insert(what.into(), 1);
            }
        }
    }

    /// Returns whether nothing but the controller has anything left to do.
    pub fn is_still(&self) -> bool {
        self.schedule
            .iter()
            .all(|(_, task)| matches!(task, Task::Expire(..)))
            && self.script.is_over()
    }

    /// Does the next thing that is due by `limit`, or else moves the clock there and returns false.
    pub fn step(&mut self, limit: Time) -> bool {
        let task = (0..self.schedule.len()).min_by_key(|at| self.schedule[*at].0);
        let task_due = task.map_or(Time::MAX, |at| self.schedule[at].0);
        let fault_due = self.fault_due();
        self.now = self.now.max(limit.min(task_due).min(fault_due));
        match task {
            _ if fault_due <= self.now => self.follow_script(),
            Some(at) if task_due <= self.now => {
                let (_, task) = self.schedule.remove(at);
                trace!(self, "  {task:x?}");
                self.perform(task);
            }
            _ => return false,
        }
        self.changed_since_probe = true;
        self.last_moved = self.now;
        self.react();
        true
    }

    pub fn pass_time(&mut self, duration: Time) {
        let limit = self.now + duration;
        while self.step(limit) {}
    }

    /// Runs after every change. It draws its consequences, has them judged, and plans what the world does next by itself.
    pub fn react(&mut self) {
        self.follow_services();
        self.run_processes();
        for etcd in &mut self.clusters {
            etcd.replicate();
        }
        checker::state(self);
        let tasks = self.tasks();
        self.schedule.retain(|(_, planned)| tasks.contains(planned));
        for task in tasks {
            if self.schedule.iter().all(|(_, planned)| *planned != task) {
                let delay = self.delay(&task);
                self.schedule.push((self.now + delay, task));
            }
        }
    }
}
