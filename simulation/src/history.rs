//! One history: faults, then none until the controller has converged, then a while in which it must write nothing.

use quorate::api::reason::Reason;

use crate::checker::{self, outcome, status};
use crate::controller::RESYNC;
use crate::faults::{Edit, Fault, Outage, Recovery, ScheduledFault};
use crate::initial_state::{InitialState, Stage};
use crate::manager::Manager;
use crate::model::desired::{HostSpec, SHORT_CERTIFICATE_LIFETIME, Subject};
use crate::model::{HOUR, MINUTE, SECOND, Time, World, trace, with};
use crate::random::Random;
use crate::user;

/// The time to converge. It is far more than any history needs, even with the longest back-off between replacements.
const CONVERGENCE_TIMEOUT: Time = 24 * HOUR;
const MAX_REQUESTS: u64 = 100_000;

/// Returns the world at the start of the history with this seed.
pub fn draw(seed: u64, traced: bool) -> World {
    let mut random = Random(Random(seed).next());
    let initial_state = InitialState::draw(&mut random);
    let mut world = initial_state.world();
    world.trace = traced.then(Vec::new);
    trace!(world, "{initial_state:?}");
    world.desired.moves = initial_state.can_move() && random.one_in(3);
    let surge = random.of([0, 1, 1, 2, 3]);
    if initial_state.subject != Subject::Pods {
        world.edit_spec(|desired| desired.surge = surge);
    }
    if initial_state.subject == Subject::Stacked && seed % 5 < 2 && !world.desired.moves {
        trace!(world, "the hosts are private");
        world.network.is_private = true;
    }
    world.status_via_json = random.one_in(16);
    world.link.flakiness = random.of([0, 0, 0, 30]);

    let mut faults = draw_faults(seed, initial_state, &mut random);
    if world.desired.moves {
        add_moves(&mut faults, &mut random);
    }
    if seed % 3 == 1 && initial_state.subject != Subject::Pods {
        faults.insert(0, ScheduledFault::after(0, Fault::Edit(Edit::Strategy)));
    }
    world.random = random;
    world.play(faults);
    world
}

fn draw_faults(seed: u64, initial_state: InitialState, random: &mut Random) -> Vec<ScheduledFault> {
    let subject = initial_state.subject;
    let mut faults = Vec::new();
    if initial_state.stage == Stage::ShortLived {
        faults.push(ScheduledFault::after(
            random.within(0..SHORT_CERTIFICATE_LIFETIME),
            Fault::Nothing,
        ));
    } else if initial_state.stage != Stage::New && !random.one_in(3) {
        let fault = Fault::Edit(random.weighted(Edit::openings(subject)));
        faults.push(ScheduledFault::after(random.within(0..3 * SECOND), fault));
    }
    for _ in 0..random.within(1..5) {
        faults.push(draw_fault(subject, random));
    }
    if seed % 6 == 5 {
        Recovery::insert_sequence(&mut faults, random);
    }
    faults.push(ScheduledFault::after(
        random.of([0, MINUTE, 30 * MINUTE]),
        Fault::Nothing,
    ));
    faults
}

/// Begins a history with a move of etcd, and turns that around up to twice among the other faults.
fn add_moves(faults: &mut Vec<ScheduledFault>, random: &mut Random) {
    let change = |time| ScheduledFault::after(time, Fault::Edit(Edit::MoveEtcd));
    for _ in 0..random.within(0..3) {
        let max_time = random.of([SECOND, MINUTE, 10 * MINUTE]);
        let at = random.within(0..faults.len() as i64) as usize;
        faults.insert(at, change(random.within(0..max_time)));
    }
    faults.insert(0, change(0));
}

fn draw_fault(subject: Subject, random: &mut Random) -> ScheduledFault {
    let fault = if random.one_in(3) {
        Fault::Edit(random.weighted(Edit::weights(subject)))
    } else {
        Fault::Outage(Outage::draw(subject, random))
    };
    let max_time = random.of([SECOND, 20 * SECOND, 7 * MINUTE]);
    let max_requests = random.of([10, 100, 400, 1000]);
    let requests = if random.one_in(4) {
        None
    } else {
        Some(random.within(0..max_requests) as u64)
    };
    ScheduledFault {
        time: random.within(0..max_time),
        requests,
        fault,
    }
}

/// Plays a world's script to the end. The verdict is in the checker's state.
pub fn run(world: World) -> World {
    drive(world, |manager| {
        while !with(|world| world.script.is_over() || has_failed(world)) {
            manager.turn(Time::MAX);
        }
        with(end_faults);
        converge(manager);
        if !with(has_failed) {
            check_quiet(manager);
        }
    })
}

pub fn settle(world: World) -> World {
    drive(world, converge)
}

/// Lets a manager that has just started run for some turns, whatever the checker says.
pub fn run_briefly(world: World, turns: usize) -> World {
    drive(world, |manager| {
        for _ in 0..turns {
            manager.turn(with(|world| world.now + MINUTE));
        }
    })
}

fn drive(world: World, run: impl FnOnce(&mut Manager)) -> World {
    let mut manager = Manager::new(world.desired, world.now);
    with(|slot| *slot = world);
    with(World::react);
    run(&mut manager);
    with(std::mem::take)
}

fn has_failed(world: &mut World) -> bool {
    if world.link.requests > MAX_REQUESTS {
        checker::fail(
            world,
            "convergence",
            "the controller never stops making requests".into(),
        );
    }
    world.checker.violation.is_some()
}

/// Faults stop, and the user mends the spec. Hosts that are lost stay lost.
fn end_faults(world: &mut World) {
    trace!(world, "! the faults stop");
    world.api.event |= std::mem::take(&mut world.link.flakiness) != 0;
    let full = world.clusters.iter().any(|etcd| etcd.bytes > 2 << 30);
    let mend = |host_spec: &mut HostSpec| {
        host_spec.typo = false;
        host_spec.bad_flag = false;
        host_spec.no_network = false;
    };
    let before = world.desired;
    world.edit_spec(|desired| {
        mend(&mut desired.host_spec);
        if let Some(control_plane) = &mut desired.control_plane {
            mend(&mut control_plane.host_spec);
        }
        desired.short_lived = false;
        desired.host_spec.large_quota |= full;
    });
    if world.desired != before {
        checker::disturb(world);
    }
    world.react();
}

/// Runs until the controller is idle and the outcome is right, or else fails the history.
fn converge(manager: &mut Manager) {
    let limit = with(|world| world.now) + CONVERGENCE_TIMEOUT;
    while manager.turn(limit) {
        let is_over = with(|world| {
            if is_users_turn(world, manager) {
                user::follow_advice(world);
            }
            has_failed(world) || has_converged(world, manager)
        });
        if is_over {
            return;
        }
    }
    with(|world| {
        let (rule, text) = outcome::check(world)
            .err()
            .unwrap_or(("convergence", "the controller is never idle".into()));
        checker::fail(world, rule, text);
    });
}

/// Returns whether nothing more will happen unless the user acts.
fn is_users_turn(world: &World, manager: &Manager) -> bool {
    let is_failing = status::is_unready_for(world, world.etcd_subject(), Reason::StepFailed);
    world.is_still() && (is_failing || manager.idle_for(world).is_some())
}

fn has_converged(world: &World, manager: &Manager) -> bool {
    let Some(idle_for) = manager.idle_for(world) else {
        return false;
    };
    // Without a quorum, the controller may poll for what it cannot watch. A minute of that counts as idle.
    let only_polls =
        manager.busy_at + MINUTE < world.checker.pass_start && outcome::is_beyond_repair(world);
    let awaits_rollout = world
        .desired
        .after
        .is_some_and(|after| after > world.checker.pass_start);
    world.is_still()
        && (idle_for > MINUTE || only_polls)
        && !awaits_rollout
        && outcome::check(world).is_ok()
}

/// Fails the history if the controller writes within one resync after it has converged.
fn check_quiet(manager: &mut Manager) {
    with(|world| {
        world.count(if world.is_cluster_deleted() {
            "end: Cluster deleted"
        } else if outcome::is_beyond_repair(world) {
            "end: quorum lost for good"
        } else {
            "end: converged"
        });
        trace!(world, "! converged");
    });
    let start = with(|world| world.now);
    let before = with(|world| world.link.clone());
    let excused_until = with(|world| status_excused_until(world, manager));
    let mut excused_writes = 0;
    while with(|world| world.checker.violation.is_none())
        && manager.turn(start + RESYNC + 2 * MINUTE)
    {
        with(|world| {
            if world.now <= excused_until {
                excused_writes = world.link.status_writes - before.status_writes;
            }
            let wrote = world.link.writes > before.writes + excused_writes;
            // Without a quorum, certificates can still run out, and status says so.
            if wrote && !(outcome::is_beyond_repair(world) && world.last_moved > start) {
                checker::fail(
                    world,
                    "quiet",
                    "the controller wrote after it had converged".into(),
                );
            }
        });
    }
}

/// Returns until when the controller may still write its status. Without a quorum a host's time can run out, and status
/// says so when the controller wakes for that.
fn status_excused_until(world: &World, manager: &Manager) -> Time {
    match manager.idle_for(world) {
        Some(delay) if outcome::is_beyond_repair(world) && MINUTE < delay && delay < RESYNC => {
            world.now + delay + 2 * MINUTE
        }
        _ => 0,
    }
}
