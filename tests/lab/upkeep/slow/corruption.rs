//! CORRUPT alarms.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Setup, Space, until};

fn value_on(space: &Space, machine: &str) -> String {
    space.etcdctl_on(machine, "get key --consistency=s --print-value-only")
}

/// Changes a value in a member's file, behind etcd's back.
fn damage(space: &Space, machine: &str) {
    let edit = "LC_ALL=C sed -i s/as-it-was-written/as-the-disk-broke/g /var/lib/etcd/member/snap/db";
    space.exec(machine, &format!("systemctl stop etcd; {edit}; systemctl start etcd"));
}

/// Waits until a Machine is replaced, and checks that no other is and that every member has the right value.
fn mended(space: &Space, old: &[String], gone: &[&String]) {
    let start = Instant::now();
    until("writes are back", || space.try_etcdctl(&["put", "later", "value"], "").ok());
    println!("writes were back after {:.1?}", start.elapsed());
    gone.iter().for_each(|machine| drop(space.replaced(machine)));
    let new = space.ready();
    assert!(old.iter().all(|machine| new.contains(machine) != gone.contains(&machine)), "{old:?} became {new:?}");
    assert!(new.iter().all(|machine| value_on(space, machine) == "as-it-was-written"));
}

#[test]
fn a_member_that_etcd_finds_damaged_is_replaced() {
    let compacting = json!({"experimental-compact-hash-check-enabled": "true", "compact-hash-check-time": "3s"});
    let periodic = json!({"corrupt-check-time": "3s"});
    for (version, check) in [("3.6.17", compacting), ("3.7.4", periodic)] {
        let space = Space::new("corrupt");
        let old = space.start(Setup::of(3).config(json!({"version": version, "extraArgs": check})));
        space.etcdctl(&["put", "key", "as-it-was-written"]);
        let leader = space.leader();
        let follower = old.iter().find(|machine| **machine != leader).unwrap();
        damage(&space, follower);
        // The first check needs a compaction, and the second sees nothing between one and the next write.
        if version == "3.6.17" {
            space.etcdctl(&["compact", &space.member_status(&leader)["header"]["revision"].to_string()]);
        }
        until("etcd has noticed", || {
            space.events("ReplaceFailedMachine").pop().filter(|it| it.contains("data differs"))
        });
        mended(&space, &old, &[follower]);
    }
}

#[test]
fn a_damaged_leader_is_not_copied_when_a_follower_is_blamed() {
    let space = Space::new("blamed");
    let old = space.start(Setup::of(3));
    space.etcdctl(&["put", "key", "as-it-was-written"]);
    let (wrong, blamed) = (&old[0], &old[1]);
    damage(&space, wrong);
    until("it leads", || {
        space.try_etcdctl(&["move-leader", &format!("{:x}", space.member_id(wrong))], "").ok();
        (space.leader() == *wrong).then_some(())
    });
    assert_eq!(value_on(&space, wrong), "as-the-disk-broke");
    space.raise("CORRUPT", space.member_id(blamed));
    mended(&space, &old, &[wrong, blamed]);
}

#[test]
fn etcd_3_5_names_no_member_and_the_advice_works() {
    let space = Space::new("unnamed");
    let old = space.start(Setup::of(3).config(json!({"version": "3.5.37", "extraArgs": {"corrupt-check-time": "3s"}})));
    space.etcdctl(&["put", "key", "as-it-was-written"]);
    let leader = space.leader();
    let follower = old.iter().find(|machine| **machine != leader).unwrap();
    damage(&space, follower);
    space.reports("Ready", "AlarmRaised", "delete the Machine that differs");
    let hash = |machine: &String| space.etcdctl_on(machine, "endpoint hashkv").split(", ").nth(1).unwrap().to_string();
    assert!(old.iter().all(|machine| (hash(machine) == hash(&leader)) == (machine != follower)));

    space.kubectl(&["delete", "machine", follower]);
    space.etcdctl_on(&leader, "alarm disarm");
    mended(&space, &old, &[follower]);
}

#[test]
fn nothing_is_disarmed_or_replaced_behind_a_fence() {
    let space = Space::new("fence");
    let machines = space.start(Setup::of(1).config(json!({"version": "3.5.37"})));
    space.raise("CORRUPT", 0);
    ["NOSPACE", "CORRUPT"].into_iter().for_each(|alarm| space.raise(alarm, space.member_id(&machines[0])));
    space.reports("Ready", "AlarmRaised", "a restore's fence");
    std::thread::sleep(Duration::from_secs(8));
    assert_eq!(space.etcdctl_on(&machines[0], "alarm list").lines().count(), 3);
    assert!(space.try_etcdctl(&["put", "key", "value"], "").is_err());
    assert_eq!(space.names("Machine"), machines);
}
