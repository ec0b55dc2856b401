//! The manager's process: it runs the passes and the probes of its controllers, and can crash.

use std::task::{Context, Poll, Waker};

use futures::FutureExt;
use futures::channel::mpsc;
use quorate::controllers::{Error, Next};
use quorate::machines::provider::Providers;
use quorate::objects::Namespace;

use crate::checker;
use crate::controller::{Controller, Pass, Writes};
use crate::fakes::api_server;
use crate::model::desired::Desired;
use crate::model::{MINUTE, SECOND, Time, World, trace, with};

/// The longest that a watch event takes to start a pass.
const EVENT_DELAY: Time = 200;

pub struct Manager {
    namespace: Namespace,
    providers: Providers,
    /// One controller, or those of a dedicated etcd and of its control plane.
    controllers: Vec<Controller>,
    /// When a controller last started, wrote or was woken.
    pub busy_at: Time,
}

impl Manager {
    pub fn new(desired: Desired, started: Time) -> Self {
        let desired = if desired.moves {
            desired.as_dedicated()
        } else {
            desired
        };
        let mut controllers = vec![Controller::new(desired.subject, started)];
        if desired.control_plane.is_some() {
            controllers.extend(
                desired
                    .control_plane_subject()
                    .map(|subject| Controller::new(subject, started)),
            );
        }
        Self {
            namespace: api_server::namespace(),
            providers: Providers::new(mpsc::unbounded().0),
            controllers,
            busy_at: started,
        }
    }

    /// Returns how long the controllers mean to be idle, if they have seen every change.
    pub fn idle_for(&self, world: &World) -> Option<Time> {
        if world.api.event
            || world.api.has_unseen_change
            || world.changed_since_probe
            || world.link.crashed
        {
            return None;
        }
        // `None` is the smallest.
        self.controllers.iter().map(Controller::idle_for).min()?
    }

    /// Lets the world, a prober or the controllers do one thing. Returns false if none has anything to do by `limit`.
    pub fn turn(&mut self, limit: Time) -> bool {
        let world_moved = with(|world| {
            self.take_events(world);
            let due = self
                .controllers
                .iter()
                .map(Controller::due)
                .fold(limit, Time::min);
            world.step(due)
        });
        if world_moved {
            return true;
        }
        let now = with(|world| world.now);
        if self
            .controllers
            .iter()
            .any(|controller| controller.pass_due <= now)
        {
            self.run_passes(now);
        } else if let Some(controller) = self
            .controllers
            .iter_mut()
            .find(|controller| controller.due() <= now)
        {
            if controller.probe_differs() {
                self.busy_at = with(|world| world.now);
                controller.wake(self.busy_at);
            }
        } else {
            return false;
        }
        true
    }

    fn take_events(&mut self, world: &mut World) {
        if std::mem::take(&mut world.link.crashed) {
            let outage = world.random.of([SECOND, SECOND, 20 * SECOND, 8 * MINUTE]);
            world.link.down_until = world.now + world.random.within(0..outage);
            *self = Self::new(world.desired, world.link.down_until);
            trace!(world, "! the manager is down");
            checker::disturb(world);
        }
        let has_event = std::mem::take(&mut world.api.event);
        let has_unseen_change = std::mem::take(&mut world.api.has_unseen_change);
        let has_changed = std::mem::take(&mut world.changed_since_probe);
        for controller in &mut self.controllers {
            if has_event {
                self.busy_at = world
                    .link
                    .down_until
                    .max(world.now + world.random.within(1..EVENT_DELAY));
                controller.wake(self.busy_at);
            }
            controller.has_unseen_change |= has_unseen_change;
            if has_changed {
                controller.plan_probe(world);
            }
        }
    }

    /// Runs the pass that is due. If another controller has been woken too, the two passes overlap.
    fn run_passes(&mut self, now: Time) {
        let is_due = |controller: &&mut Controller| {
            controller.pass_due <= now
                || (controller.is_woken && controller.pass_due <= now + EVENT_DELAY)
        };
        let mut due: Vec<_> = self.controllers.iter_mut().filter(is_due).collect();
        let is_alone = due.len() == 1;
        let passes: Vec<_> = with(|world| {
            checker::begin_pass(world);
            world.link.has_overlapping_passes = !is_alone;
            if !is_alone {
                world.count("passes that overlap");
            }
            due.iter_mut()
                .map(|controller| controller.begin_pass(world, is_alone))
                .collect()
        });
        let futures = due.iter_mut().map(|controller| {
            controller
                .reconcile(&self.namespace, &self.providers, now)
                .boxed_local()
        });
        let results = interleave(futures.collect());
        with(|world| {
            world.link.has_overlapping_passes = false;
            for ((controller, pass), (result, writes)) in due.into_iter().zip(passes).zip(results) {
                if writes.attempted > 0 {
                    self.busy_at = world.now;
                }
                controller.end_pass(world, Pass { writes, ..pass }, result);
            }
        });
    }
}

type Reconcile<'a> = futures::future::LocalBoxFuture<'a, Result<Next, Error>>;

/// Runs passes to their ends, and picks at random which of them makes its next request.
fn interleave(passes: Vec<Reconcile>) -> Vec<(Result<Next, Error>, Writes)> {
    let mut context = Context::from_waker(Waker::noop());
    let mut running: Vec<_> = passes.into_iter().enumerate().collect();
    let mut writes = vec![Writes::default(); running.len()];
    let mut results = Vec::new();
    while !running.is_empty() {
        let (at, before) = with(|world| {
            (
                world.random.within(0..running.len() as i64) as usize,
                Writes::so_far(world),
            )
        });
        let (index, pass) = &mut running[at];
        let poll = pass.poll_unpin(&mut context);
        writes[*index].add_since(before);
        if let Poll::Ready(result) = poll {
            results.push((*index, result));
            drop(running.remove(at));
        }
    }
    results.sort_by_key(|(index, _)| *index);
    results
        .into_iter()
        .map(|(_, result)| result)
        .zip(writes)
        .collect()
}
