//! Runs many histories on all cores, and counts what they covered.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Instant;

use crate::checker::Violation;
use crate::faults::{Edit, Outage, Recovery};
use crate::model::{self, World};
use crate::{checker, history};

/// A run stops after this many failures, which are enough to look at.
const MAX_FAILURES: u64 = 20;
/// From so many histories on, everything in `EXPECTED` must have happened.
const FULL_COVERAGE: u64 = 10_000;

/// What must be counted, beside every edit, outage and recovery.
const EXPECTED: &[&str] = &[
    "edit: hosted control plane applied again",
    "edit: survivor named",
    "edit: wrong data restored over",
    "end: Cluster deleted",
    "edit: MoveEtcd",
    "passes that overlap",
    "step: DeleteEtcd",
    "step: EndAdoption",
    "step: HandOverEtcd",
    "step: MoveEtcd",
    "step: CreateEtcd",
    "step: UpdateEtcd",
    "step: UpdateInPlace",
    "step: DrainNode",
    "step: RotateKubernetesCA",
    "host: preparation failed",
    "host: rolled back",
    "host: updated in place",
    "step: StartRestored",
    "step: ReplaceFailedMember",
    "edit: kept Machine deleted",
    "fault: foreground deletion",
    "wait: EtcdUnreachable",
    "wait: MachinesLeftAlone",
    "step: CallOffRestore",
    "step: DismissMachines",
    "step: FenceCluster",
    "step: SwitchCluster",
    "wait: NoSurvivor",
    "wait: QuorumPresent",
    "wait: RestoreConflict",
    "wait: WaitingForConfirmation",
    "wait: WaitingForSurvivors",
    "edit: refused Kubernetes version corrected",
    "etcd: formation reopened",
    "host: condemned",
    "step: KubeProxy",
    "step: SkipDrain",
    "step: WriteKubeconfig",
    "wait: WaitingForComponents",
    "edit: refused version corrected",
    "end: converged",
    "end: quorum lost for good",
    "etcd: version raised",
    "fault: crash after a write",
    "fault: failed request",
    "fault: lost reply",
    "fault: outdated status",
    "fault: reused address",
    "host: member stopped",
    "step: AddLearner",
    "step: AdoptCluster",
    "step: AdoptMachine",
    "step: CommitCluster",
    "step: Compact",
    "step: CondemnMachine",
    "step: Defragment",
    "step: CreateCA",
    "step: DeleteMachine",
    "step: DisarmAlarm",
    "step: DrainMember",
    "step: MoveLeader",
    "step: PromoteLearner",
    "step: RecoverRecord",
    "step: ReleaseMachine",
    "step: RemoveMember",
    "step: RenewControlPlane",
    "step: ReplaceFailedMachine",
    "step: RotateCA",
    "step: SetEndpoints",
    "step: WithdrawProposal",
    "wait: RemovalWouldLoseQuorum",
    "wait: WaitingForControlPlane",
    "wait: WaitingForFollower",
    "wait: CAUnavailable",
    "wait: QuorumLost",
];

#[derive(Default)]
pub struct Totals {
    pub counts: BTreeMap<String, u64>,
    pub failures: BTreeMap<u64, Violation>,
}

impl Totals {
    fn add_counts(&mut self, counts: BTreeMap<String, u64>) {
        for (what, count) in counts {
            *self.counts.entry(what).or_default() += count;
        }
    }
}

/// Runs a history to its end. A panic in the product is a failure like any other.
pub fn finish(world: World) -> World {
    catch_unwind(AssertUnwindSafe(|| history::run(world))).unwrap_or_else(|_| {
        let mut world = model::with(std::mem::take);
        checker::fail(&mut world, "no panic", "see the message above".into());
        world
    })
}

/// Runs `work` once on each of so many threads, by default one for each core.
fn on_threads<T: Send>(threads: Option<usize>, work: impl Fn() -> T + Sync) -> Vec<T> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads.unwrap_or(cores).max(1))
            .map(|_| scope.spawn(&work))
            .collect();
        workers
            .into_iter()
            .map(|worker| worker.join().expect("histories catch their panics"))
            .collect()
    })
}

/// Calls `work` for each item on all cores, and returns the results in the order of the items.
pub fn parallel_map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let by_thread = on_threads(None, || {
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else {
                return results;
            };
            results.push((index, work(item)));
        }
    });
    let by_index: BTreeMap<_, _> = by_thread.into_iter().flatten().collect();
    by_index.into_values().collect()
}

/// Finishes the world that `make` gives for each number, until `max_failures` have failed. `noun` names the numbers.
pub fn run_many(
    numbers: Range<u64>,
    threads: Option<usize>,
    max_failures: u64,
    noun: &str,
    make: impl Fn(u64) -> World + Sync,
) -> Totals {
    let next = AtomicU64::new(numbers.start);
    let failed = AtomicU64::new(0);
    let by_thread = on_threads(threads, || {
        let mut totals = Totals::default();
        while failed.load(Ordering::Relaxed) < max_failures {
            let number = next.fetch_add(1, Ordering::Relaxed);
            if number >= numbers.end {
                break;
            }
            if number > numbers.start && (number - numbers.start).is_multiple_of(100_000) {
                eprintln!("at {noun} {number}");
            }
            let world = finish(make(number));
            totals.add_counts(world.counts);
            if let Some(violation) = world.checker.violation {
                println!("{noun} {number}: {}: {}", violation.rule, violation.text);
                failed.fetch_add(1, Ordering::Relaxed);
                totals.failures.insert(number, violation);
            }
        }
        totals
    });
    let mut total = Totals::default();
    for totals in by_thread {
        total.add_counts(totals.counts);
        total.failures.extend(totals.failures);
    }
    total
}

pub fn run(seeds: Range<u64>, threads: Option<usize>) -> Result<(), String> {
    let start = Instant::now();
    let histories = seeds.end - seeds.start;
    let Totals { counts, failures } =
        run_many(seeds.clone(), threads, MAX_FAILURES, "seed", |seed| {
            history::draw(seed, false)
        });
    let seconds = start.elapsed().as_secs_f64();
    for (what, count) in &counts {
        println!("{count:>12}  {what}");
    }
    if let Some(seed) = failures.keys().next() {
        return Err(format!(
            "{} histories failed; see one with: cargo simulation replay {seed}",
            failures.len()
        ));
    }

    let missing: Vec<_> = expected_counts()
        .into_iter()
        .filter(|what| !counts.contains_key(what))
        .collect();
    if histories >= FULL_COVERAGE && !missing.is_empty() {
        return Err(format!("no history came to these: {}", missing.join(", ")));
    }
    // A seed is of no use unless it brings the same history back.
    for seed in seeds.take(20) {
        let first = run_traced(seed).trace;
        if run_traced(seed).trace != first {
            return Err(format!("seed {seed} gave two different histories"));
        }
    }
    println!(
        "{histories} histories passed in {seconds:.1} s, {:.0} a second",
        histories as f64 / seconds
    );
    Ok(())
}

/// Returns everything that must have happened in `FULL_COVERAGE` histories.
fn expected_counts() -> Vec<String> {
    let mut expected = EXPECTED.iter().map(ToString::to_string).collect::<Vec<_>>();
    expected.extend(Edit::WEIGHTS.map(|(edit, _)| format!("edit: {edit:?}")));
    expected.extend(Edit::WEIGHTS_FOR_PODS.map(|(edit, _)| format!("edit: {edit:?}")));
    expected.extend(Outage::WEIGHTS.map(|(outage, _)| format!("fault: {outage:?}")));
    expected.extend(Recovery::ALL.map(|recovery| format!("recovery: {recovery:?}")));
    expected
}

fn run_traced(seed: u64) -> World {
    finish(history::draw(seed, true))
}

pub fn replay(seed: u64) -> Result<(), String> {
    print_trace(run_traced(seed))
}

/// Prints the history of a fixed scenario.
pub fn explain(name: &str, make: impl FnOnce() -> World) -> Result<(), String> {
    let mut world = make();
    world.trace = Some(Vec::new());
    print_trace(finish(world)).map_err(|error| format!("\"{name}\": {error}"))
}

/// Prints a finished history, and fails if it broke a rule.
fn print_trace(world: World) -> Result<(), String> {
    for line in world.trace.iter().flatten() {
        println!("{line}");
    }
    match world.checker.violation {
        Some(Violation { rule, text }) => Err(format!("{rule}: {text}")),
        None => Ok(()),
    }
}
