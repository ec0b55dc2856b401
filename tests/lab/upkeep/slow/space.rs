//! Free pages, and the quota.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::client::while_writing;
use crate::support::{EtcdSetup, TestNamespace, wait_for, wait_until};

const MIB: u64 = 1 << 20;

fn put_mebibyte(namespace: &TestNamespace, key: &str) -> Result<String, String> {
    namespace.try_etcdctl(&["put", key], &"x".repeat(MIB as usize))
}

fn database_size(namespace: &TestNamespace, machine: &str) -> u64 {
    namespace.member_status(machine)["dbSize"].as_u64().unwrap()
}

#[test]
fn members_are_defragmented_in_turn_under_writes_but_not_while_one_is_down() {
    let namespace = TestNamespace::new("defragment");
    let machines =
        namespace.start_etcd(EtcdSetup::with_replicas(3).config(json!({"quota": "128Mi"})));
    let leader = namespace.wait_for_leader();
    let down = machines.iter().find(|machine| **machine != leader).unwrap();
    // A file grows by more than is written, and not on every member alike. What it gains in free
    // pages can be worth a defragmentation already, so Quorate is kept out until the member is
    // down.
    namespace.pause();
    while machines
        .iter()
        .any(|machine| database_size(&namespace, machine) < 104 * MIB)
    {
        for _ in 0..4 {
            put_mebibyte(&namespace, "big").unwrap();
        }
    }
    namespace.exec(down, "systemctl stop etcd");
    namespace.resume();
    namespace.wait_for_etcd_reason("EtcdHasRoom", "QuotaNearlyFull", "its quota is 128Mi");
    namespace.wait_for_etcd_reason("Ready", "MembersUnhealthy", down);
    while_writing(&namespace, || {
        let revision = || {
            namespace.member_status(&leader)["header"]["revision"]
                .as_i64()
                .unwrap()
        };
        let first = revision();
        namespace.etcdctl_on(&leader, &format!("compact --physical {first}"));
        wait_for("pages are free", || {
            (namespace.member_status(&leader)["dbSizeInUse"].as_u64()? < 9 * MIB).then_some(())
        });
        std::thread::sleep(Duration::from_secs(6));
        assert!(
            namespace.etcd_events("Defragment").is_empty()
                && database_size(&namespace, &leader) >= 104 * MIB
        );

        namespace.exec(down, "systemctl start etcd");
        wait_until("all databases have shrunk", || {
            machines
                .iter()
                .all(|machine| database_size(&namespace, machine) < 9 * MIB)
        });
        wait_until("writes have gone on", || revision() > first + 200);
    });
    let events = wait_for("each defragmentation has an event", || {
        let events = namespace.etcd_events("Defragment");
        (events.len() >= 3).then_some(events)
    });
    assert!(
        events.len() == 3 && events[2].ends_with(&leader),
        "{events:?}"
    );
    wait_until("the warning ends", || {
        namespace.etcd_condition("EtcdHasRoom")["status"] == "True"
    });
    assert_eq!(namespace.wait_for_etcd(), machines);
}

/// Returns a write's error if it was refused for lack of space.
fn nospace_error(result: Result<String, String>) -> Option<String> {
    result
        .err()
        .filter(|error| error.contains("space exceeded"))
}

#[test]
fn nospace_is_cleared_while_there_is_space_to_win_back() {
    for (version, replicas) in [("3.5.37", 3), ("3.6.17", 1), ("3.7.4", 3)] {
        let namespace = TestNamespace::new("nospace");
        let machines = namespace.start_etcd(
            EtcdSetup::with_replicas(replicas).config(json!({"version": version, "quota": "16Mi"})),
        );
        wait_for("history fills the quota", || {
            nospace_error(put_mebibyte(&namespace, "big"))
        });
        let start = Instant::now();
        wait_for("writes are back", || {
            namespace.try_etcdctl(&["put", "kept", "value"], "").ok()
        });
        println!(
            "{version} with {replicas}: writes were back after {:.1?}",
            start.elapsed()
        );
        // Only the files that were over nine tenths of the quota have had their turn.
        let sizes: Vec<_> = machines
            .iter()
            .map(|machine| database_size(&namespace, machine))
            .collect();
        assert!(
            sizes.iter().all(|size| *size < 15 * MIB) && sizes.iter().any(|size| *size < 8 * MIB),
            "{sizes:?}"
        );

        let mut keys = (0..).map(|number| format!("live/{number}"));
        wait_for("keys fill the quota, with no history left", || {
            nospace_error(put_mebibyte(&namespace, &keys.next()?))?;
            let message = namespace.etcd_condition("Ready")["message"]
                .as_str()?
                .to_string();
            message
                .contains("nothing to win back. Raise etcdadmConfigSpec.quota")
                .then_some(())
        });
        let tries = namespace.etcd_events("Defragment").len();
        std::thread::sleep(Duration::from_secs(12));
        assert_eq!(namespace.etcd_events("Defragment").len(), tries);
        assert!(nospace_error(put_mebibyte(&namespace, "big")).is_some());

        namespace.etcdctl(&["del", "--prefix", "live/"]);
        wait_for("writes are back", || put_mebibyte(&namespace, "big").ok());
        assert_eq!(namespace.wait_for_etcd(), machines);
        assert_eq!(
            namespace.etcdctl(&["get", "kept", "--print-value-only"]),
            "value"
        );
    }
}

#[test]
fn a_defragmentation_that_runs_out_of_disk_is_cleaned_up_reported_and_tried_on_no_other_member() {
    let namespace = TestNamespace::new("small-disk");
    let disk = "mkdir -p /var/lib/etcd && mount -t tmpfs -o size=512m,mode=700 disk /var/lib/etcd";
    let machines = namespace.start_etcd(
        EtcdSetup::with_replicas(3).config(json!({"quota": "128Mi", "preEtcdadmCommands": [disk]})),
    );
    let leader = namespace.wait_for_leader();
    namespace.pause();
    for number in 0..12 {
        put_mebibyte(&namespace, &format!("live/{number}")).unwrap();
    }
    while machines
        .iter()
        .any(|machine| database_size(&namespace, machine) < 104 * MIB)
    {
        put_mebibyte(&namespace, "big").unwrap();
    }
    namespace.etcdctl_on(
        &leader,
        &format!(
            "compact --physical {}",
            namespace.member_status(&leader)["header"]["revision"]
        ),
    );
    for machine in &machines {
        wait_for("pages are free", || {
            namespace.etcdctl(&["put", "small", "value"]);
            (namespace.member_status(machine)["dbSizeInUse"].as_u64()? < 20 * MIB).then_some(())
        });
        let fill = "fallocate -l $(($(df --output=avail /var/lib/etcd | tail -n 1) - 4096))K /var/lib/etcd/ballast";
        namespace.exec(machine, fill);
    }
    namespace.resume();

    let first = machines.iter().find(|machine| {
        namespace
            .wait_for_etcd_reason("Ready", "DefragmentationFailed", "")
            .contains(*machine)
    });
    let first = first.unwrap();
    assert!(
        !namespace
            .wait_for_etcd_reason("EtcdHasRoom", "DefragmentationFailed", "Free or add space")
            .contains("quota")
    );
    let left = "journalctl -u quorate-tidy | grep -q deleting; ! compgen -G '/var/lib/etcd/member/snap/db.tmp.*'";
    wait_for("the copy is deleted", || {
        namespace.try_exec(first, left).ok()
    });

    // A pause makes the controller forget all that a restart would.
    namespace.pause();
    namespace.resume();
    wait_until("the EtcdadmCluster is resumed", || {
        namespace.etcd_condition("Paused")["status"] == "False"
    });
    namespace.wait_for_etcd_reason("Ready", "DefragmentationFailed", first);
    assert!(
        namespace
            .etcd_events("Defragment")
            .iter()
            .all(|event| event.ends_with(first))
    );
    assert!(
        machines
            .iter()
            .all(|machine| database_size(&namespace, machine) >= 104 * MIB)
    );

    for machine in &machines {
        namespace.exec(machine, "rm /var/lib/etcd/ballast");
    }
    namespace.kubectl(&[
        "annotate",
        "machine",
        first,
        "etcdcluster.cluster.x-k8s.io/defragmented-",
    ]);
    wait_until("all databases have shrunk", || {
        machines
            .iter()
            .all(|machine| database_size(&namespace, machine) < 20 * MIB)
    });
    assert_eq!(namespace.wait_for_etcd(), machines);
}
