//! Implements the product's I/O traits over the models. Every request goes through `request`, which injects faults.

pub mod api_server;
pub mod crypto;
pub mod etcd;
pub mod transfer;
pub mod user_data;
pub mod workload;

use std::future::poll_fn;
use std::task::Poll;

use crate::model::{self, Time, World, trace};

/// Replaces the product's cryptography and user data, for the whole process.
pub fn install_providers() {
    assert!(quorate::pki::install_provider(&crypto::FakeCrypto));
    assert!(quorate::cloudinit::renderer::install(
        &user_data::FakeRenderer
    ));
}

/// What can go wrong after a write has been applied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteFault {
    Crash,
    LostReply,
}

/// The manager's side of the network.
#[derive(Clone, Default)]
pub struct Link {
    pub requests: u64,
    /// The writes that were attempted, whether or not they were applied.
    pub writes: u64,
    /// The attempted writes that were to a status.
    pub status_writes: u64,
    pub applied: u64,
    /// A fault for the first write that is applied from this number on.
    pub armed: Option<(u64, WriteFault)>,
    /// One write in so many has a fault, and a tenth as many requests fail or stall. Zero means none.
    pub flakiness: u64,
    /// The manager has crashed, so the rest of its pass reaches nobody.
    pub crashed: bool,
    /// Whether this probe has already waited for a silent host. The real probe asks all hosts at once.
    pub waited: bool,
    /// Whether any host has accepted a connection since this probe began.
    pub has_connected: bool,
    /// The manager does nothing before this time.
    pub down_until: Time,
    /// When a request last failed, or its reply was lost.
    last_failure: Time,
    /// Whether two passes are under way, and take turns.
    pub has_overlapping_passes: bool,
}

impl Link {
    pub fn is_down(&self, now: Time) -> bool {
        self.crashed || now < self.down_until
    }

    pub fn has_failed_since(&self, time: Time) -> bool {
        self.last_failure >= time
    }
}

/// Lets an overlapping pass of another controller go on, before this pass makes a request.
async fn let_other_pass_run() {
    let mut must_wait = model::with(|world| world.link.has_overlapping_passes);
    poll_fn(|context| {
        if std::mem::take(&mut must_wait) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    })
    .await;
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Read,
    Write,
}

/// Serves one request. The world moves on before it arrives, so whatever the pass has read so far may be out of date.
fn request<T, E>(
    verb: Verb,
    lost: impl Fn() -> E,
    serve: impl FnOnce(&mut World) -> Result<T, E>,
) -> Result<T, E> {
    model::with(|world| {
        if !deliver_request(world, verb) {
            return Err(lost());
        }
        let answer = serve(world)?;
        if verb == Verb::Write && !deliver_reply_to_write(world) {
            return Err(lost());
        }
        Ok(answer)
    })
}

/// Lets the request's latency pass. Returns whether the request arrives.
fn deliver_request(world: &mut World, verb: Verb) -> bool {
    if world.link.crashed {
        return false;
    }
    world.link.requests += 1;
    world.link.writes += u64::from(verb == Verb::Write);
    let rarely = world.link.flakiness * 10;
    let latency = if world.random.one_in(rarely) {
        world.random.within(100..4000)
    } else {
        2
    };
    world.pass_time(latency);
    if world.random.one_in(rarely) {
        world.count("fault: failed request");
        world.link.last_failure = world.now;
        world.changed_since_probe = true;
        trace!(world, "! a request fails");
        return false;
    }
    true
}

/// Lets the world react to a write. Returns whether the manager hears that the write was applied.
fn deliver_reply_to_write(world: &mut World) -> bool {
    world.link.applied += 1;
    world.react();
    let applied = world.link.applied;
    let armed = world.link.armed.take_if(|(from, _)| *from <= applied);
    let random_fault = world.random.of([WriteFault::Crash, WriteFault::LostReply]);
    let is_unlucky = world.random.one_in(world.link.flakiness);
    let fault = match armed {
        Some((_, fault)) => fault,
        None if is_unlucky => random_fault,
        None => return true,
    };
    world.link.last_failure = world.now;
    world.link.crashed = fault == WriteFault::Crash;
    world.count(match fault {
        WriteFault::Crash => "fault: crash after a write",
        WriteFault::LostReply => "fault: lost reply",
    });
    trace!(world, "! {fault:?}");
    false
}
