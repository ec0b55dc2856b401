//! What keeps a restore from destroying data that the user still wants.

use serde_json::{Value, json};

use crate::cli::{forecast_steps, quorate_with};
use crate::restore::{restore_object, snapshot_source, survivor_source};
use crate::steps::are_all_new;
use crate::support::*;

#[test]
fn what_a_restore_overwrites_is_saved_and_a_repeat_waits_for_confirmation() {
    let namespace = TestNamespace::new("overwritten");
    let store = namespace.folder_store().0;
    let old = namespace.start_etcd(
        EtcdSetup::with_replicas(1)
            .spec(json!({"backup": {"store": store, "retention": {"count": 1}}})),
    );
    namespace.put("key", "saved");
    namespace.take_snapshot("saved", &Value::Null);
    namespace.put("key", "overwritten");
    let explain =
        |source| quorate_with(&namespace, "explain -f -", &[restore_object("it", source)]);
    let steps = forecast_steps(&explain(snapshot_source("saved")).unwrap());
    assert!(steps[0].starts_with("Read the snapshot "), "{steps:?}");
    assert_eq!(
        steps[1..],
        [
            "Create a Machine, and send the data to it".to_string(),
            "Take a snapshot of the data that is to be overwritten".to_string(),
            format!("Fence {} with an alarm that stops all writes", old[0]),
            "Switch to the restored cluster, whose size is to be 1".to_string(),
            format!("Delete {} once all new members vote", old[0]),
        ]
    );
    for (source, reason) in [
        (snapshot_source("absent"), "SnapshotNotFound"),
        (survivor_source(), "QuorumPresent"),
    ] {
        let refusal = explain(source).unwrap_err();
        assert!(refusal.contains(reason), "{refusal}");
    }
    assert!(namespace.names("EtcdRestore").is_empty());
    namespace.apply(&[restore_object("it", snapshot_source("saved"))]);
    let before = namespace.wait_for_restore("it")["oldDataSnapshot"]
        .as_str()
        .unwrap()
        .to_string();
    for reason in ["CheckingSnapshot", "Fencing", "Restored"] {
        wait_until("the EtcdRestore has an event for each step", || {
            !namespace.events_of("EtcdRestore", reason).is_empty()
        });
    }
    let second = namespace.wait_for_replacement(&old[0]);
    assert_eq!(namespace.etcd_value("key"), "saved");

    namespace.put("key", "newer");
    namespace.kubectl(&["delete", "etcdrestore", "it"]);
    namespace.apply(&[restore_object("it", snapshot_source("saved"))]);
    let message = namespace.wait_for_restore_reason("it", "AlreadyRestored", "spec.repeat");
    assert_eq!(namespace.wait_for_etcd(), second);
    assert_eq!(namespace.etcd_value("key"), "newer");

    // A restore that waits for confirmation does not block another restore.
    namespace.apply(&[restore_object("undo", snapshot_source(&before))]);
    namespace.wait_for_restore("undo");
    assert_eq!(namespace.etcd_value("key"), "overwritten");

    namespace.patch(
        "etcdrestore/it",
        json!({"spec": {"repeat": message.split('"').nth(1), "skipSnapshot": true}}),
    );
    namespace.discard_old_data("it");
    assert_eq!(namespace.etcd_value("key"), "saved");
}

#[test]
fn a_cluster_that_only_the_manager_cannot_reach_loses_no_machine() {
    let namespace = TestNamespace::new("cut-off");
    let old = namespace.start_etcd(EtcdSetup::with_replicas(3));
    namespace.put("key", "saved");
    namespace.take_snapshot("saved", &namespace.folder_store().0);
    let on_each = |script: &str| {
        for machine in &old {
            namespace.exec(machine, script);
        }
    };
    on_each("ip rule add priority 7 to 10.77.0.1 ipproto tcp sport 2378-2379 blackhole");
    let message = namespace.wait_for_etcd_reason("Ready", "EtcdUnreachable", "no answer");
    assert!(!message.to_lowercase().contains("restore"), "{message}");

    namespace.apply(&[restore_object("it", snapshot_source("saved"))]);
    namespace.wait_for_restore_reason("it", "WaitingForConfirmation", "may be taking writes");
    for machine in &old {
        assert!(namespace.get("Machine", machine)["metadata"]["deletionTimestamp"].is_null());
    }
    namespace.exec(&old[0], "/opt/bin/etcdctl.sh put key later");

    namespace.kubectl(&["delete", "etcdrestore", "it"]);
    on_each("ip rule delete priority 7");
    wait_until("only the old Machines are left", || {
        namespace.names("Machine") == old
    });
    assert_eq!(namespace.wait_for_etcd(), old);
    assert_eq!(namespace.etcd_value("key"), "later");
}

#[test]
fn a_cluster_whose_hosts_have_all_lost_their_addresses_is_recovered() {
    let namespace = TestNamespace::new("readdressed");
    let old = namespace.start_etcd(EtcdSetup::with_replicas(3));
    namespace.put("key", "last");
    wait_until("all members have applied the write", || {
        let has_write = |machine: &&String| {
            namespace
                .exec(machine, "/opt/bin/etcdctl.sh get key --consistency s")
                .ends_with("last")
        };
        old.iter().filter(has_write).count() == 3
    });
    namespace.pause();
    for machine in &old {
        namespace.control_host("readdress", machine);
    }
    namespace.apply(&[restore_object("it", survivor_source())]);
    namespace.resume();
    namespace.wait_for_restore("it");
    wait_until("the old Machines are gone", || {
        are_all_new(&namespace.wait_for_etcd(), &old)
    });
    assert_eq!(namespace.etcd_value("key"), "last");
}
