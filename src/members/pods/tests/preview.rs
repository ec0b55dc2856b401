//! What `quorate explain` says that a restore would do.

use serde_json::json;

use super::world::{NOW, World};
use crate::api::reason::Reason;
use crate::engine::restore::preview::{Evidence, Preview, preview};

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
