//! Members with wrong data, with a CORRUPT alarm and without.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{EtcdSetup, TestNamespace, snapshot_object, wait_for, wait_until};

fn value_on(namespace: &TestNamespace, machine: &str) -> String {
    namespace.etcdctl_on(machine, "get key --consistency=s --print-value-only")
}

const EDIT: &str =
    "LC_ALL=C sed -i s/as-it-was-written/as-the-disk-broke/g /var/lib/etcd/member/snap/db";

/// Changes a value in a member's file and starts it again, without the initial check, as on a host
/// of an earlier release.
fn damage(namespace: &TestNamespace, machine: &str) {
    let unchecked = r"sed -i -E 's/(InitialCorruptCheck|INITIAL_CORRUPT_CHECK)=true/\1=false/' /etc/etcd/etcd.env";
    namespace.exec(
        machine,
        &format!("systemctl stop etcd; {EDIT}; {unchecked}; systemctl start etcd"),
    );
}

/// Changes a value to one of the same length, in the file of a member that goes on running.
fn overwrite(namespace: &TestNamespace, machine: &str, old: &str, new: &str) {
    // etcd stands still meanwhile, or it might reuse a free page between the search and the write.
    let script = format!(
        "db=/var/lib/etcd/member/snap/db
        systemctl kill --signal STOP etcd
        for offset in $(grep -boa {old} $db | cut -d : -f 1); do
            printf {new} | dd of=$db bs=1 seek=$offset conv=notrunc status=none
        done
        systemctl kill --signal CONT etcd"
    );
    wait_until("the member serves the other value", || {
        // Until the next write, etcd may answer from its buffer and not from the file.
        namespace.etcdctl_on(machine, "put other value");
        namespace.exec(machine, &script);
        value_on(namespace, machine) == new
    });
}

/// Moves leadership to a member. This asks etcd, so it works while Quorate is paused.
fn make_leader(namespace: &TestNamespace, machine: &str) {
    wait_until("the member leads", || {
        namespace
            .try_etcdctl(
                &[
                    "move-leader",
                    &format!("{:x}", namespace.member_id(machine)),
                ],
                "",
            )
            .ok();
        namespace.member_status(machine)["leader"] == namespace.member_id(machine)
    });
}

fn wait_for_corrupt_alarm(namespace: &TestNamespace, machine: &str) {
    wait_until("etcd has noticed", || {
        namespace
            .etcdctl_on(machine, "alarm list")
            .contains("CORRUPT")
    });
}

/// Waits until the Machines in `gone` are replaced, and checks that no other is and that every
/// member has the right value.
fn assert_repaired(namespace: &TestNamespace, old: &[String], gone: &[&String]) {
    let start = Instant::now();
    wait_for("writes are back", || {
        namespace.try_etcdctl(&["put", "later", "value"], "").ok()
    });
    println!("writes were back after {:.1?}", start.elapsed());
    for machine in gone {
        namespace.wait_for_replacement(machine);
    }
    let new = namespace.wait_for_etcd();
    assert!(
        old.iter()
            .all(|machine| new.contains(machine) != gone.contains(&machine)),
        "{old:?} became {new:?}"
    );
    assert!(
        new.iter()
            .all(|machine| value_on(namespace, machine) == "as-it-was-written")
    );
}

fn wrong_data_with_no_alarm_is_replaced_and_never_copied(version: &str) {
    let namespace = TestNamespace::new(&format!("differs-{}", version.replace('.', "-")));
    let old = namespace.start_etcd(EtcdSetup::with_replicas(3).config(json!({"version": version})));
    namespace.etcdctl(&["put", "key", "as-it-was-written"]);

    // This is the member that a snapshot would come from.
    let leader = namespace.wait_for_leader();
    let follower = old.iter().find(|machine| **machine != leader).unwrap();
    overwrite(
        &namespace,
        follower,
        "as-it-was-written",
        "as-the-disk-broke",
    );
    assert_ne!(
        namespace.take_snapshot("first", &namespace.folder_store().0)["machine"],
        **follower
    );
    assert_repaired(&namespace, &old, &[follower]);

    // A restart is reason enough to compare, and a leader would be copied by its own replacement.
    let old = namespace.wait_for_etcd();
    namespace.pause();
    damage(&namespace, &old[0]);
    make_leader(&namespace, &old[0]);
    assert_eq!(value_on(&namespace, &old[0]), "as-the-disk-broke");
    namespace.resume();
    assert_repaired(&namespace, &old, &[&old[0]]);
    assert_eq!(namespace.etcdctl(&["alarm", "list"]), "");
}

#[test]
fn wrong_data_with_no_alarm_on_3_5() {
    wrong_data_with_no_alarm_is_replaced_and_never_copied("3.5.37");
}

#[test]
fn wrong_data_with_no_alarm_on_3_6() {
    wrong_data_with_no_alarm_is_replaced_and_never_copied("3.6.17");
}

#[test]
fn the_initial_check_stops_a_damaged_member_and_no_sound_one() {
    for version in ["3.5.37", "3.6.17", "3.7.4"] {
        let namespace = TestNamespace::new("initial-check");
        // Before its first raft snapshot, a starting member of 3.5 knows no peer to compare with.
        let old = namespace.start_etcd(
            EtcdSetup::with_replicas(3)
                .config(json!({"version": version, "extraArgs": {"snapshot-count": "2"}})),
        );
        namespace.etcdctl(&["put", "key", "as-it-was-written"]);
        wait_until("all members have the value", || {
            old.iter()
                .all(|machine| value_on(&namespace, machine) == "as-it-was-written")
        });

        // The first member starts with no peer to compare with, and no quorum.
        for machine in &old {
            namespace.exec(machine, "systemctl stop etcd");
        }
        namespace.exec(&old[0], "systemctl start --no-block etcd");
        namespace.exec(&old[1], "systemctl start etcd");
        wait_for("writes are back", || {
            namespace
                .try_exec(&old[0], "/opt/bin/etcdctl.sh put later value")
                .ok()
        });

        namespace.exec(&old[2], &format!("{EDIT}; systemctl start --no-block etcd"));
        let refusal = "journalctl -u etcd | grep -c 'found data inconsistency with peers'";
        wait_for("the damaged member refuses to start", || {
            namespace.try_exec(&old[2], refusal).ok()
        });
        namespace.patch_etcd_spec(json!({"remediation": {"unhealthyTimeoutSeconds": 10}}));
        wait_for("the Machine is given up", || {
            namespace.etcd_events("ReplaceFailedMachine").pop()
        });
        namespace.patch_etcd_spec(json!({"remediation": null}));
        assert_repaired(&namespace, &old, &[&old[2]]);
    }
}

#[test]
fn with_no_majority_nothing_is_replaced_and_no_snapshot_is_taken() {
    let namespace = TestNamespace::new("no-majority");
    let old = namespace.start_etcd(EtcdSetup::with_replicas(3));
    namespace.etcdctl(&["put", "key", "as-it-was-written"]);
    namespace.pause();
    overwrite(
        &namespace,
        &old[0],
        "as-it-was-written",
        "as-the-disk-broke",
    );
    overwrite(
        &namespace,
        &old[1],
        "as-it-was-written",
        "as-the-wire-broke",
    );
    namespace.resume();
    namespace.wait_for_etcd_reason("Ready", "DataDiffers", "No majority");
    namespace.apply(&[snapshot_object("doubtful", &namespace.folder_store().0)]);
    namespace.wait_for_reason(
        "EtcdSnapshot",
        "doubtful",
        "Ready",
        "DataDiffers",
        "no majority of the 3 voters",
    );
    assert_eq!(namespace.names("Machine"), old);

    // With one of the two damaged members mended, the other is outvoted.
    overwrite(
        &namespace,
        &old[1],
        "as-the-wire-broke",
        "as-it-was-written",
    );
    assert_ne!(namespace.wait_for_snapshot("doubtful")["machine"], old[0]);
    assert_repaired(&namespace, &old, &[&old[0]]);
}

#[test]
fn a_member_that_etcd_finds_damaged_is_replaced() {
    let compacting = json!({"compact-hash-check-time": "3s"});
    let periodic = json!({"corrupt-check-time": "3s"});
    for (version, check) in [("3.6.17", compacting), ("3.7.4", periodic)] {
        let namespace = TestNamespace::new("corrupt");
        let old = namespace.start_etcd(
            EtcdSetup::with_replicas(3).config(json!({"version": version, "extraArgs": check})),
        );
        namespace.etcdctl(&["put", "key", "as-it-was-written"]);
        let leader = namespace.wait_for_leader();
        let follower = old.iter().find(|machine| **machine != leader).unwrap();
        // Without the pause, Quorate would find the damage before etcd does.
        namespace.pause();
        damage(&namespace, follower);
        // The first check needs a compaction, and the second sees nothing between one and the next
        // write.
        if version == "3.6.17" {
            namespace.etcdctl(&[
                "compact",
                &namespace.member_status(&leader)["header"]["revision"].to_string(),
            ]);
        }
        wait_for_corrupt_alarm(&namespace, &leader);
        namespace.resume();
        wait_for("the Machine is given up", || {
            namespace
                .etcd_events("ReplaceFailedMachine")
                .pop()
                .filter(|note| note.contains("data differs"))
        });
        assert_repaired(&namespace, &old, &[follower]);
    }
}

#[test]
fn a_damaged_leader_is_not_copied_when_a_follower_is_blamed() {
    let namespace = TestNamespace::new("blamed");
    let old = namespace.start_etcd(EtcdSetup::with_replicas(3));
    namespace.etcdctl(&["put", "key", "as-it-was-written"]);
    let wrong = &old[0];
    let blamed = &old[1];
    namespace.pause();
    damage(&namespace, wrong);
    make_leader(&namespace, wrong);
    assert_eq!(value_on(&namespace, wrong), "as-the-disk-broke");
    namespace.raise_alarm("CORRUPT", namespace.member_id(blamed));
    namespace.resume();
    assert_repaired(&namespace, &old, &[wrong, blamed]);
}

#[test]
fn etcd_3_5_names_no_member_and_the_advice_works() {
    let namespace = TestNamespace::new("unnamed");
    let old = namespace.start_etcd(
        EtcdSetup::with_replicas(3)
            .config(json!({"version": "3.5.37", "extraArgs": {"corrupt-check-time": "3s"}})),
    );
    namespace.etcdctl(&["put", "key", "as-it-was-written"]);
    let leader = namespace.wait_for_leader();
    let follower = old.iter().find(|machine| **machine != leader).unwrap();
    namespace.pause();
    damage(&namespace, follower);
    wait_for_corrupt_alarm(&namespace, &leader);
    namespace.resume();
    namespace.wait_for_etcd_reason("Ready", "AlarmRaised", "delete the Machine that differs");
    let hash = |machine: &String| {
        namespace
            .etcdctl_on(machine, "endpoint hashkv")
            .split(", ")
            .nth(1)
            .unwrap()
            .to_string()
    };
    assert!(
        old.iter()
            .all(|machine| (hash(machine) == hash(&leader)) == (machine != follower))
    );

    namespace.kubectl(&["delete", "machine", follower]);
    namespace.etcdctl_on(&leader, "alarm disarm");
    assert_repaired(&namespace, &old, &[follower]);
}

#[test]
fn nothing_is_disarmed_or_replaced_behind_a_fence() {
    let namespace = TestNamespace::new("fence");
    let machines =
        namespace.start_etcd(EtcdSetup::with_replicas(1).config(json!({"version": "3.5.37"})));
    namespace.raise_alarm("CORRUPT", 0);
    for alarm in ["NOSPACE", "CORRUPT"] {
        namespace.raise_alarm(alarm, namespace.member_id(&machines[0]));
    }
    namespace.wait_for_etcd_reason("Ready", "AlarmRaised", "a restore's fence");
    std::thread::sleep(Duration::from_secs(8));
    assert_eq!(
        namespace
            .etcdctl_on(&machines[0], "alarm list")
            .lines()
            .count(),
        3
    );
    assert!(namespace.try_etcdctl(&["put", "key", "value"], "").is_err());
    assert_eq!(namespace.names("Machine"), machines);
}
