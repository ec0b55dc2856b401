//! The members' objects, and their updates in place.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::json;

use super::world::{NOTHING, NOW, World};
use crate::api::reason::Reason;
use crate::engine::membership::ReplaceReason;
use crate::engine::record::Start;
use crate::etcd::member::{Alarm, NOSPACE};
use crate::members::pods::objects::{MemberObjects, SigningCas};

#[test]
fn a_member_that_has_run_will_not_start_on_an_empty_volume() {
    let world = World::new();
    let data = world
        .live_objects
        .get::<ConfigMap>("b")
        .unwrap()
        .data
        .clone()
        .unwrap();
    assert_eq!(
        [
            &data["ETCD_INITIAL_CLUSTER_STATE"],
            &data["ETCD_INITIAL_CLUSTER"]
        ],
        ["existing", "b=https://10.0.0.2:2380"]
    );
}

#[test]
fn a_new_spec_restarts_one_member_at_a_time_and_the_leader_last() {
    let mut world = World::new();
    world.spec = json!({"quota": "4Gi"});
    for member in ["b", "c", "a"] {
        let mut passes = std::iter::repeat_with(|| world.pass().events).take(3);
        assert_eq!(
            passes.find(|said| !said.is_empty()).unwrap(),
            ["UpdateInPlace", &format!("Update StatefulSet {member}")]
        );
        world.clear_status(member);
        assert_eq!(
            world.settle(),
            NOTHING,
            "the next went before {member} had stopped"
        );
        world.stop(member);
        assert_eq!(
            world.settle(),
            NOTHING,
            "the next went before {member} was back"
        );
        world.run(member);
    }
    assert_eq!(world.settle(), NOTHING);
}

#[test]
fn nospace_is_disarmed_only_once_every_member_runs_with_the_larger_quota() {
    let mut world = World::new();
    world.database_bytes = 3 << 30;
    world.alarms.insert(Alarm {
        member_id: 1,
        name: NOSPACE.into(),
    });
    world.spec = json!({"quota": "8Gi"});
    for member in ["b", "c", "a"] {
        let mut events = Vec::new();
        for _ in 0..5 {
            events.extend(world.pass().events);
        }
        assert!(!events.contains(&"DisarmAlarm".into()), "{events:?}");
        assert!(
            events.contains(&format!("Update StatefulSet {member}")),
            "{events:?}"
        );
        world.run(member);
    }
    world.settle();
    assert_eq!(world.pass().events, ["DisarmAlarm"]);
}

/// Returns a world in which b and c have been upgraded to 3.7.4, and a has been told to.
fn at_the_end_of_an_upgrade() -> World {
    let mut world = World::new();
    world.spec = json!({"version": "3.7.4"});
    for member in ["b", "c"] {
        world.settle();
        world.run(member);
    }
    assert_eq!(world.settle(), ["UpdateInPlace", "Update StatefulSet a"]);
    world
}

#[test]
fn a_silent_member_counts_with_the_version_that_it_last_ran() {
    let mut world = at_the_end_of_an_upgrade();
    world.fail(&["b"]);
    world.run("a");
    world.settle();
    assert_eq!(world.record().unwrap().etcd_version, "3.7.4");
}

#[test]
fn a_founder_that_has_never_answered_counts_with_no_version() {
    let mut world = World::new();
    let mut record = world.record().unwrap();
    // The spec had this version for a moment, between the founders' start and the commit.
    record.etcd_version = "3.5.21".into();
    record.pods[2].initial_cluster.as_mut().unwrap().start = Start::Found("c=…".into());
    world.store_record(&record);
    world.fail(&["c"]);
    world.spec = json!({"version": "3.6.17"});
    assert!(world.observe().spec.is_ok());
}

#[test]
fn the_last_member_of_an_upgrade_is_not_taken_back_while_it_starts() {
    let mut world = at_the_end_of_an_upgrade();
    world.stop("a");
    world.spec = json!({"version": "3.6.17"});
    assert_eq!(world.settle(), NOTHING);
}

#[test]
fn a_refused_version_does_not_hide_that_a_volume_is_outdated() {
    let mut world = World::new();
    world.spec = json!({"version": "3.5.37", "storage": {"size": "20Gi"}});
    let group = world.observe();
    assert!(group.spec.is_err());
    for host in group.etcd.hosts() {
        assert_eq!(host.host.replace_reasons, [ReplaceReason::Spec]);
    }
}

#[test]
fn no_member_leaves_while_another_is_about_to_restart() {
    let mut world = World::new();
    world.spec = json!({"quota": "4Gi"});
    assert_eq!(world.settle(), ["UpdateInPlace", "Update StatefulSet b"]);
    // With one replica, no new member takes the place of the one that has to go.
    world.spec["replicas"] = json!(1);
    world.verdict.agreeing = [1, 2].into();
    world.verdict.differing = [3].into();
    assert_eq!(world.settle(), ["NoteWrongData", "ReplaceFailedMember"]);
    assert_eq!(world.pass().events, NOTHING);
    world.run("b");
    world.settle();
    assert_eq!(world.pass().events, ["RemoveMember"]);
}

#[test]
fn only_a_member_that_the_kubelet_also_finds_down_is_restarted_out_of_turn() {
    let mut world = World::new();
    world.spec = json!({"quota": "4Gi"});
    world.silent = ["a", "b", "c"].into();
    assert_eq!(world.settle(), NOTHING);
    world.silent.clear();
    world.stop("c");
    assert_eq!(world.settle(), ["UpdateInPlace", "Update StatefulSet c"]);
}

#[test]
fn a_lost_claim_is_not_made_again_and_its_member_is_replaced_only_with_a_quorum() {
    let mut world = World::new();
    world
        .live_objects
        .claims
        .retain(|claim| claim.name_any() != "c");
    world.stop("c");
    world.silent.insert("b");
    assert_eq!(
        (world.settle(), world.live_objects.claims.len()),
        (Vec::new(), 2)
    );
    world.silent.clear();
    assert!(world.settle().contains(&"ReplaceFailedMember".into()));
}

#[test]
fn the_budget_counts_a_member_whose_pod_is_gone() {
    let mut world = World::new();
    world.stop("c");
    world.settle();
    assert_eq!(
        json!(world.live_objects.budgets)[0]["spec"]["minAvailable"],
        2
    );
}

#[test]
fn before_the_snapshot_no_member_is_replaced_or_upgraded_and_one_that_is_down_gets_the_rest() {
    let mut world = World::new();
    world.awaits_snapshot = true;
    world.spec = json!({"version": "3.7.4", "storage": {"size": "16Gi"}});
    assert_eq!(world.settle(), NOTHING);
    world.stop("c");
    assert_eq!(world.settle(), NOTHING);
    world.spec = json!({"quota": "4Gi"});
    assert_eq!(world.settle(), ["UpdateInPlace", "Update StatefulSet c"]);
}

#[test]
fn a_majority_on_one_node_is_warned_of() {
    let mut world = World::new();
    for (nodes, warned) in [(["x", "y", "z"], false), (["x", "y", "x"], true)] {
        for (pod, node) in world.live_objects.pods.iter_mut().zip(nodes) {
            pod.spec.get_or_insert_default().node_name = Some(node.into());
        }
        assert_eq!(world.observe().shared_node().is_some(), warned, "{nodes:?}");
    }
}

#[test]
fn a_new_volume_fits_the_quota_and_a_small_one_is_warned_of_but_not_replaced() {
    let mut world = World::new();
    assert_eq!(world.observe().small_volume(), None);
    world.spec = json!({"quota": "8Gi"});
    let pods = world.observe();
    assert!(
        pods.small_volume()
            .unwrap()
            .1
            .contains("storage.size to 17Gi")
    );
    assert!(
        pods.etcd
            .hosts()
            .all(|host| host.host.replace_reasons.is_empty())
    );
    assert_eq!(
        pods.spec.unwrap().new_entry(&pods.context.names, NOW).size,
        "17Gi"
    );

    world.spec = json!({"storage": {"size": "3Gi"}});
    assert!(
        world
            .observe()
            .small_volume()
            .unwrap()
            .1
            .starts_with("A volume of 3Gi")
    );
}

#[test]
fn a_member_gets_the_default_settings_and_is_not_restarted_for_them() {
    let mut world = World::new();
    let checks = |world: &World| {
        json!(world.live_objects.get::<StatefulSet>("b"))
            .to_string()
            .contains("InitialCorruptCheck=true")
    };
    assert!(checks(&world));

    // The first release made its StatefulSets so.
    let group = world.observe();
    let entry = &group.entries[1];
    let member = MemberObjects {
        entry,
        context: &group.context,
    };
    let cas = SigningCas::of(&group.etcd.secrets, &group.etcd.cas, NOW).unwrap();
    let mut desired = group.context.desired_objects(NOW);
    desired.want(member.stateful_set(
        entry.address.unwrap(),
        "00",
        group.spec.as_ref().unwrap(),
        &cas,
    ));
    desired.writes.remove(0).pretend(&mut world.live_objects);
    world.run("b");
    assert_eq!((world.settle().len(), checks(&world)), (0, false));

    world.spec = json!({"quota": "3Gi"});
    assert_eq!(
        (world.settle(), checks(&world)),
        (
            vec!["UpdateInPlace".into(), "Update StatefulSet b".into()],
            true
        )
    );
}

#[test]
fn ready_pods_that_the_manager_cannot_reach_have_not_lost_their_quorum() {
    let mut world = World::new();
    world.silent = ["a", "b", "c"].into();
    world.fail(&["a"]);
    let cause = world.progress();
    assert!(
        cause.reason == Reason::EtcdUnreachable
            && !cause.message.to_lowercase().contains("restore"),
        "{}",
        cause.message
    );
    world.fail(&["b"]);
    assert_eq!(world.progress().reason, Reason::QuorumLost);
}
