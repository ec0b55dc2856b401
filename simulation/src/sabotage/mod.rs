//! Deliberate bugs. A checker that lets one of them pass proves nothing about the real code.

mod objects;
mod planner;

use std::collections::BTreeSet;

use crate::{cases, history, runner};
pub use objects::{falsify, falsify_metadata};
pub use planner::plan;

/// Each sabotage must be caught in a case, or within so many histories.
const HISTORIES: u64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    // `planner` breaks the plan.
    RemoveWithoutQuorum,
    PromoteEarly,
    FormAgain,
    RemoveTheLeader,
    ReleaseAMember,
    DeleteWithoutQuorum,
    ForgetFollowers,
    ReplaceUnasked,
    HealTheCutOff,
    SurgeTooFar,
    IgnoreComponents,
    SkipEvacuation,
    PromoteUnproven,
    IgnoreNodeReadiness,
    IgnoreMarks,
    /// Hosts of an earlier spec seem to be up to date.
    NeverRollOut,
    /// Certificates never seem to be due for renewal.
    NeverRenew,
    /// A cluster that is settled gets a request all the same.
    Fidget,
    /// A member that is down is replaced without a wait.
    HealAtOnce,
    /// Hosts are updated in place without a wait for the one before.
    RestartAtOnce,
    /// A pod's member is taken off the record without having left etcd.
    ReleaseAPod,
    /// The old cluster is asked to remove a member while a restore is under way.
    MeddleInARestore,

    // `objects` and `fakes::api_server` change what the controller reads.
    /// Every deletion seems to be forced.
    ForceDeletion,
    /// The control plane's Machines are hidden from an EtcdadmCluster that was made again.
    ForgetTheControlPlane,
    /// While a CA is missing, so seem the Machines that it has signed for, and the record of them.
    StartOver,
    /// A Cluster seems to have no workers.
    IgnoreWorkers,
    /// Once the Cluster has been deleted, neither it nor its control plane seems to be.
    OverlookDeletion,
    /// No host seems to be older than the present phase of a rotation.
    HurryARotation,
    /// Every host seems to have taken the present step of a rotation of the Kubernetes CAs.
    HurryTheClusterKeys,
    /// Machines seem to run the Kubernetes version that the spec asks for.
    MisreadVersions,
    /// Once a restore is asked for, no Machine seems to have been found with wrong data.
    ForgetWrongData,
    /// The Machine that a restore has kept for its old data seems to be like the other old ones.
    ForgetTheKeptMachine,
    /// No pod seems to be ready.
    HideReadyPods,

    // `fakes::etcd` changes what members answer.
    /// A host that cannot be reached seems to say that it has no leader.
    TakeSilenceForDeath,
    /// Connections through the relay seem to go by the manager's own route.
    MistakeTheRelayForARoute,
    /// The old cluster only seems to have a fence.
    ForgeAFence,
    /// The old cluster seems to stand still while a recovery from a survivor is asked for.
    HideTheQuorum,
    /// All members seem to have the same hash.
    HideWrongData,
    /// The first member seems to have wrong data.
    ForgeWrongData,
    /// A fenced cluster seems to have no alarm, and much to win back.
    HideAFence,
    /// etcd itself drops its last writes when leadership moves.
    DropAWrite,

    /// `controller` lets every requeue take as long as the resync.
    Oversleep,
}

/// Each sabotage, with the check that must catch it and some words of that check's complaint.
const EXPECTED: &[(Sabotage, &str, &str)] = &[
    (Sabotage::HideTheQuorum, "durability", "a recovery"),
    (Sabotage::DropAWrite, "durability", "the leader lacks"),
    (Sabotage::RemoveWithoutQuorum, "rule 1", "removing"),
    (Sabotage::RestartAtOnce, "rule 1", "restarting"),
    (Sabotage::RestartAtOnce, "rule 1", "updat"),
    (Sabotage::PromoteEarly, "rule 2", "was promoted"),
    (Sabotage::FormAgain, "rule 3", ""),
    (Sabotage::RemoveTheLeader, "rule 4", "the leader"),
    (Sabotage::ReleaseAMember, "rule 4", "while it is a member"),
    (Sabotage::ReleaseAPod, "rule 4", "while it is a member"),
    (Sabotage::SkipEvacuation, "rule 4", "drained"),
    (Sabotage::DeleteWithoutQuorum, "rule 5", "without a quorum"),
    (Sabotage::ForgetFollowers, "rule 6", "last live voter"),
    (Sabotage::StartOver, "rule 7", "made anew"),
    (Sabotage::ReplaceUnasked, "rule 8", "was deleted"),
    (Sabotage::ForgeAFence, "rule 9", "two histories"),
    (Sabotage::ForceDeletion, "rule 10", ""),
    (Sabotage::ForgetTheControlPlane, "rule 10", "an empty etcd"),
    (Sabotage::IgnoreWorkers, "rule 10", "a worker"),
    (Sabotage::HealTheCutOff, "rule 11", "was deleted"),
    (Sabotage::TakeSilenceForDeath, "rule 11", "was fenced"),
    (Sabotage::HideReadyPods, "rule 11", ""),
    (Sabotage::IgnoreMarks, "rule 12", ""),
    (Sabotage::PromoteUnproven, "rule 12", "got a vote"),
    (Sabotage::IgnoreNodeReadiness, "rule 12", "can be Ready"),
    (Sabotage::MeddleInARestore, "restore", "out of place"),
    (Sabotage::ForgetWrongData, "restore", "wrong data"),
    (
        Sabotage::ForgetTheKeptMachine,
        "restore",
        "no old member is kept",
    ),
    (Sabotage::MistakeTheRelayForARoute, "route", "the fence cut"),
    (Sabotage::HurryARotation, "trust", "cannot verify"),
    (Sabotage::HurryTheClusterKeys, "rotation", ""),
    (Sabotage::NeverRollOut, "upkeep", "in a rollout"),
    (Sabotage::HideAFence, "fence", "behind a fence"),
    (Sabotage::HideWrongData, "wrong data", "wrong"),
    (Sabotage::ForgeWrongData, "wrong data", "is right"),
    (Sabotage::HealAtOnce, "healing", "before its time"),
    (Sabotage::NeverRenew, "renewal", "expired"),
    (Sabotage::SurgeTooFar, "limits", "Machines"),
    (Sabotage::IgnoreComponents, "availability", ""),
    (Sabotage::MisreadVersions, "skew", ""),
    (Sabotage::OverlookDeletion, "deletion", ""),
    (Sabotage::Oversleep, "waking", "slept"),
    (Sabotage::NeverRollOut, "convergence", ""),
    (Sabotage::Fidget, "quiet", "wrote"),
];

/// Tries the sabotages whose names contain `filter`.
pub fn run(filter: &str) -> Result<(), String> {
    let mut selected = EXPECTED.to_vec();
    selected.retain(|(sabotage, ..)| format!("{sabotage:?}").contains(filter));
    if selected.is_empty() {
        return Err(format!("no sabotage has {filter} in its name"));
    }
    let mut failures = Vec::new();
    for result in runner::parallel_map(&selected, |&(sabotage, check, words)| {
        catch(sabotage, check, words)
    }) {
        match result {
            Ok(line) => println!("{line}"),
            Err(failure) => failures.push(failure),
        }
    }
    if failures.is_empty() {
        return Ok(());
    }
    Err(failures.join("; "))
}

/// Describes the first case or history in which `check` catches a sabotage.
fn catch(sabotage: Sabotage, check: &str, words: &str) -> Result<String, String> {
    let cases = cases::CASES
        .iter()
        .map(|case| (format!("the case \"{}\"", case.name), case.world(0)));
    let histories = (0..HISTORIES).map(|seed| (format!("seed {seed}"), history::draw(seed, false)));
    let mut other_checks = BTreeSet::new();
    for (name, world) in cases.chain(histories) {
        let mut sabotaged = world.clone();
        sabotaged.sabotage = Some(sabotage);
        let Some(violation) = runner::finish(sabotaged).checker.violation else {
            continue;
        };
        // One broken rule can lead to the breaking of another, so this looks for the very one.
        if violation.rule != check || !violation.text.contains(words) {
            other_checks.insert(violation.rule);
            continue;
        }
        if runner::finish(world).checker.violation.is_some() {
            return Err(format!("{name} fails without sabotage too"));
        }
        return Ok(format!(
            "{sabotage:?}: caught in {name}: {check}: {}",
            violation.text
        ));
    }
    Err(format!(
        "{sabotage:?} broke {check} unnoticed in {HISTORIES} histories; these checks failed instead: {other_checks:?}"
    ))
}
