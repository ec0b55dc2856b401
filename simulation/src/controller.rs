//! Wakes one controller as `src/manager` does: for a watch event, for a probe that differs, or for a requeue.

use std::time::Duration;

use futures::executor::block_on;
use quorate::controllers::{
    Error, Next, backoff, control_plane, etcdadm_cluster, hosted_control_plane,
};
use quorate::etcd::client::Dialler;
use quorate::hosted::ManagementReader;
use quorate::machines::Machines;
use quorate::machines::provider::Providers;
use quorate::objects::Namespace;
use quorate::transfer::TransferTask;
use quorate::workload::Workload;

use crate::fakes::etcd::FakeEtcdClient;
use crate::fakes::transfer::FakeTransfers;
use crate::fakes::workload::FakeWorkload;
use crate::model::capi::{CONTROL_PLANE, ETCD};
use crate::model::desired::Subject;
use crate::model::{self, MINUTE, SECOND, Time, World, trace, with};
use crate::sabotage::Sabotage;
use crate::{checker, sabotage};

/// A controller's longest requeue delay.
pub const RESYNC: Time = 10 * MINUTE;

pub struct Controller {
    subject: Subject,
    memory: Memory,
    next: Next,
    failures: u32,
    pub pass_due: Time,
    probe_due: Time,
    /// Whether an event or a probe has asked for the next pass.
    pub is_woken: bool,
    /// Whether an object has changed since the last pass, and no watch has told of that.
    pub has_unseen_change: bool,
    /// The requeue delay of the last pass, unless that pass wrote.
    idle_for: Option<Time>,
    /// The number of passes in a row that have changed nothing.
    idle_passes: u32,
}

/// What the product keeps between the passes of one object.
enum Memory {
    Etcd(etcdadm_cluster::Memory),
    ControlPlane(Box<control_plane::Memory>),
    Hosted(Box<hosted_control_plane::Memory>, ManagementReader),
}

pub struct Pass {
    pub start: Time,
    /// Nothing but the resync has caused this pass, so it should find no work.
    pub is_resync: bool,
    pub writes: Writes,
}

#[derive(Clone, Copy, Default)]
pub struct Writes {
    pub attempted: u64,
    applied: u64,
}

impl Writes {
    pub fn so_far(world: &World) -> Self {
        Self {
            attempted: world.link.writes,
            applied: world.link.applied,
        }
    }

    pub fn add_since(&mut self, before: Self) {
        let now = with(|world| Self::so_far(world));
        self.attempted += now.attempted - before.attempted;
        self.applied += now.applied - before.applied;
    }
}

fn dialler() -> Dialler {
    Dialler::new(Box::new(FakeEtcdClient))
}

fn workload() -> Workload {
    Workload::new(Box::new(FakeWorkload))
}

impl Memory {
    fn new(subject: Subject) -> Self {
        let transfers = TransferTask::new(Box::new(FakeTransfers::default()));
        match subject {
            Subject::Etcd => Self::Etcd(etcdadm_cluster::Memory::new(dialler(), transfers)),
            Subject::Stacked | Subject::External => Self::ControlPlane(Box::new(
                control_plane::Memory::new(dialler(), workload(), transfers),
            )),
            Subject::Pods => {
                let memory = hosted_control_plane::Memory::new(dialler(), workload(), transfers);
                Self::Hosted(Box::new(memory), ManagementReader::default())
            }
        }
    }
}

impl Controller {
    pub fn new(subject: Subject, started: Time) -> Self {
        Self {
            subject,
            memory: Memory::new(subject),
            next: Next::default(),
            failures: 0,
            pass_due: started,
            probe_due: Time::MAX,
            is_woken: true,
            has_unseen_change: false,
            idle_for: None,
            idle_passes: 0,
        }
    }

    /// Returns how long the controller means to be idle, if it has seen every change.
    pub fn idle_for(&self) -> Option<Time> {
        if self.is_woken || self.has_unseen_change || self.probe_due != Time::MAX {
            return None;
        }
        self.idle_for
    }

    /// Returns when the next pass or probe is due.
    pub fn due(&self) -> Time {
        self.pass_due.min(self.probe_due)
    }

    pub fn wake(&mut self, time: Time) {
        self.pass_due = self.pass_due.min(time);
        self.is_woken = true;
    }

    /// Plans a probe after a change. The real prober asks all the time, which gives the same answers.
    pub fn plan_probe(&mut self, world: &mut World) {
        if self.next.probe.is_some() || self.next.node_probe.is_some() {
            let period = if self.next.eager { SECOND } else { 2 * SECOND };
            self.probe_due = self
                .probe_due
                .min(world.now + world.random.within(1..period));
        }
    }

    pub fn probe_differs(&mut self) -> bool {
        self.probe_due = Time::MAX;
        with(|world| world.count("probes"));
        // The fake clients keep no state, so new ones do as well as the controller's.
        let next = &mut self.next;
        next.probe
            .take_if(|probe| block_on(probe.differs(&dialler())))
            .is_some()
            || next
                .node_probe
                .take_if(|probe| block_on(probe.differs(&workload())))
                .is_some()
    }

    pub fn begin_pass(&mut self, world: &mut World, is_alone: bool) -> Pass {
        world.count("passes");
        // Nothing tells of wrong data but a comparison, and that waits for the resync.
        let has_wrong_data = world
            .checker
            .committed
            .is_some_and(|at| checker::maintenance::has_wrong_data(&world.clusters[at]));
        let is_resync = self.idle_for() == Some(RESYNC) && is_alone && !has_wrong_data;
        self.is_woken = false;
        self.has_unseen_change = false;
        Pass {
            start: world.now,
            is_resync,
            writes: Writes::default(),
        }
    }

    pub async fn reconcile(
        &mut self,
        namespace: &Namespace,
        providers: &Providers,
        now: Time,
    ) -> Result<Next, Error> {
        let now = model::timestamp(now);
        let machines = Machines {
            namespace,
            providers,
        };
        let planner = sabotage::plan;
        match &mut self.memory {
            Memory::Etcd(memory) => {
                let pass = etcdadm_cluster::Pass {
                    machines,
                    memory,
                    planner,
                    now,
                };
                pass.reconcile(ETCD).await
            }
            Memory::ControlPlane(memory) => {
                let pass = control_plane::Pass {
                    machines,
                    memory,
                    planner,
                    now,
                };
                pass.reconcile(CONTROL_PLANE).await
            }
            Memory::Hosted(memory, management) => {
                let own_image = Some("quorate");
                let pass = hosted_control_plane::Pass {
                    namespace,
                    memory,
                    management,
                    own_image,
                    planner,
                    now,
                };
                pass.reconcile(CONTROL_PLANE).await
            }
        }
    }

    pub fn end_pass(&mut self, world: &mut World, pass: Pass, result: Result<Next, Error>) {
        let wrote = pass.writes.attempted > 0;
        if wrote && pass.is_resync && world.last_moved < pass.start && world.link.flakiness == 0 {
            checker::fail(
                world,
                "waking",
                "the controller had work to do, and slept until its resync".into(),
            );
        }
        match result {
            Ok(next) => {
                self.next = next;
                self.failures = 0;
            }
            Err(error) => {
                trace!(world, "the pass failed: {error}");
                self.next = Next {
                    after: Some(backoff(self.failures)),
                    ..Next::default()
                };
                self.failures += 1;
            }
        }
        // A pass may go by a probe of the Nodes that failed before the pass began.
        if let Some(probe) = &self.next.node_probe
            && probe.seen.is_err()
        {
            world.changed_since_probe |=
                world.api_server().is_some() && !world.script.all_unreachable;
        }
        let has_looked = self.next.probe.is_some() || self.next.node_probe.is_some();
        if has_looked && !self.next.eager && !wrote {
            checker::settled(world, self.subject);
        }
        if pass.writes.applied > 0 {
            self.idle_passes = 0;
        } else {
            self.idle_passes += 1;
        }
        let mut delay = self.next.after.map(milliseconds);
        if world.sabotage == Some(Sabotage::Oversleep) && delay > Some(0) {
            delay = Some(RESYNC);
        }
        // A controller whose object has gone, with the Cluster or with a move of etcd, asks for no pass. More of them show that it stays idle.
        if world.is_cluster_deleted() || world.desired.moves {
            delay = delay.or(Some(RESYNC));
        }
        self.pass_due = delay.map_or(Time::MAX, |delay| self.requeue_time(world, &pass, delay));
        self.probe_due = Time::MAX;
        self.idle_for = if wrote { None } else { delay };
    }

    fn requeue_time(&self, world: &mut World, pass: &Pass, delay: Time) -> Time {
        // A timer may be late. One that polls in vain is ever later, which saves most of a history's passes.
        let max_lateness = if delay == 0 {
            2
        } else {
            500 << self.idle_passes.min(7)
        };
        let lateness = world.random.within(0..max_lateness);
        // A late resync could pass a deadline that lay just beyond it, and seem to have slept through that deadline.
        if delay == RESYNC {
            return pass.start + RESYNC;
        }
        world.now + delay + lateness
    }
}

fn milliseconds(duration: Duration) -> Time {
    duration.as_micros().div_ceil(1000) as Time
}
