//! What `quorate explain` says that a restore would do.

use serde_json::json;

use super::world::{NOW, World};
use crate::api::backup::Store;
use crate::api::reason::Reason;
use crate::engine::membership::Formation;
use crate::engine::restore::preview::{Evidence, Preview, preview};
use crate::members::pods::PodGroup;
use crate::transfer::job::SnapshotSelector;

fn preview_of(world: &World, evidence: Evidence) -> Preview {
    let group = world.observe();
    preview(
        &group,
        &group.etcd.restores.requests[0],
        evidence,
        true,
        NOW,
    )
}

#[test]
fn a_recovery_is_outlined_until_it_has_begun() {
    let mut world = World::new();
    world.ask_for_survivor(json!({}));
    world.fail(&["a", "b"]);
    let steps = [
        "Take the data of c at revision 1, which may lack the last writes",
        "Fence a, b, c by stopping their pods",
        "Create a member, and send the data to it",
        "Switch to the restored cluster, whose size is to be 3",
        "Keep the volumes of a, b, c until you delete them",
    ];
    assert_eq!(
        preview_of(&world, Evidence::Probe),
        Preview::Steps(steps.map(String::from).into())
    );

    world.settle();
    assert_eq!(preview_of(&world, Evidence::Probe), Preview::UnderWay);
}

#[test]
fn a_recovery_of_a_cluster_with_a_quorum_is_refused_even_without_a_route() {
    let is_needless = |preview| matches!(preview, Preview::Refused(cause) if cause.reason == Reason::QuorumPresent);
    let mut world = World::new();
    world.ask_for_survivor(json!({}));
    assert!(is_needless(preview_of(&world, Evidence::Probe)));

    world.silent.extend(["a", "b", "c"]);
    assert!(is_needless(preview_of(
        &world,
        Evidence::Status { has_quorum: true }
    )));
}

/// Whether the preview of a restore from a snapshot says that the old data would be saved first.
fn promises_a_snapshot(mut group: PodGroup) -> bool {
    let store = Store::default();
    group.etcd.restores.requests[0].snapshot = Some(Ok((store, SnapshotSelector::Key("k".into()))));
    let request = &group.etcd.restores.requests[0];
    let evidence = Evidence::Status { has_quorum: true };
    match preview(&group, request, evidence, true, NOW) {
        Preview::Steps(steps) => steps.iter().any(|step| step.starts_with("Take a snapshot")),
        other => panic!("the restore would not begin: {other:?}"),
    }
}

#[test]
fn no_snapshot_is_promised_of_a_cluster_that_is_not_on_record() {
    let mut world = World::new();
    world.ask_for_survivor(json!({}));
    assert!(promises_a_snapshot(world.observe()));

    let mut unrecorded = world.observe();
    unrecorded.etcd.membership.formation = Formation::None;
    assert!(!promises_a_snapshot(unrecorded));
}
