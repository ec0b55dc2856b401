//! EtcdRestore.

mod slow {
    mod etcd;
    mod kubernetes;
    mod safeguards;
}

use std::fs;

use serde_json::{Value, json};

use crate::steps::{are_all_new, secret};
use crate::support::*;

/// Returns an EtcdRestore of Cluster `demo`.
pub fn restore_object(name: &str, source: Value) -> Value {
    json!({
        "apiVersion": "etcdcluster.cluster.x-k8s.io/v1beta1", "kind": "EtcdRestore", "metadata": {"name": name},
        "spec": {"clusterName": "demo", "source": source},
    })
}

/// Returns the source of a restore from an EtcdSnapshot.
pub fn snapshot_source(name: &str) -> Value {
    json!({"snapshot": {"name": name}})
}

/// Returns the source of a recovery from a surviving member.
pub fn survivor_source() -> Value {
    json!({"survivor": {}})
}

impl TestNamespace {
    /// Calls `wait_for_reason` for an EtcdRestore's Ready condition.
    #[track_caller]
    pub fn wait_for_restore_reason(&self, name: &str, reason: &str, text: &str) -> String {
        self.wait_for_reason("EtcdRestore", name, "Ready", reason, text)
    }

    /// Waits until an EtcdRestore is over, and returns its status.
    #[track_caller]
    pub fn wait_for_restore(&self, name: &str) -> Value {
        wait_for("the restore is over", || {
            let mut object = self.get("EtcdRestore", name);
            (self.condition_of(&object, "Ready")["status"] == "True")
                .then(|| object["status"].take())
        })
    }

    /// Waits until a restore asks whether the old hosts are off, and says that they are.
    #[track_caller]
    pub fn confirm_old_hosts_are_off(&self, name: &str) {
        self.wait_for_restore_reason(name, "WaitingForConfirmation", "oldHostsAreOff");
        self.patch(
            &format!("etcdrestore/{name}"),
            json!({"spec": {"oldHostsAreOff": true}}),
        );
    }

    /// Waits for an EtcdRestore of a cluster that gave no snapshot, and deletes the old Machine
    /// that it has kept.
    #[track_caller]
    pub fn discard_old_data(&self, name: &str) {
        let kept = self.wait_for_restore(name)["oldDataMachine"]
            .as_str()
            .expect("no old Machine was kept")
            .to_string();
        self.kubectl(&["delete", "machine", &kept]);
    }

    /// Kills a host and cuts it off. A host that the lab has only killed still refuses connections,
    /// as one does whose etcd is about to start.
    #[track_caller]
    pub fn lose_host(&self, machine: &str) {
        self.control_host("kill", machine);
        self.control_host("isolate", machine);
    }

    /// Returns the value of a key in etcd.
    #[track_caller]
    fn etcd_value(&self, key: &str) -> String {
        self.etcdctl(&["get", "--print-value-only", key])
    }

    /// Writes a key to etcd, and returns the new revision.
    #[track_caller]
    fn put(&self, key: &str, value: &str) -> i64 {
        let answer: Value = self
            .etcdctl(&["put", key, value, "-w", "json"])
            .parse()
            .unwrap();
        answer["header"]["revision"].as_i64().unwrap()
    }
}

#[test]
fn a_bad_source_changes_nothing_and_a_file_of_etcdctl_replaces_the_data() {
    let namespace = TestNamespace::new("restore");
    let (store, folder) = namespace.folder_store();
    let old = namespace.start_etcd(EtcdSetup::with_replicas(1));
    namespace.put("key", "saved");
    fs::create_dir_all(&folder).unwrap();
    namespace.etcdctl(&[
        "snapshot",
        "save",
        folder.join("plain.db").to_str().unwrap(),
    ]);
    run("chmod", &["a+r", folder.join("plain.db").to_str().unwrap()]);
    let revision = namespace.put("key", "later");
    let formation = namespace.etcd_value("/quorate/formation");

    let mut bytes = fs::read(folder.join("plain.db")).unwrap();
    fs::write(folder.join("short.db"), &bytes[..bytes.len() - 100]).unwrap();
    bytes[5000] ^= 1;
    fs::write(folder.join("flipped.db"), &bytes).unwrap();
    let seal = r#"age-keygen | age-keygen -y | age -R - -o "$0/sealed.db" "$0/plain.db""#;
    run("sh", &["-c", seal, folder.to_str().unwrap()]);
    namespace.apply(&[secret("other", json!({"key.txt": run("age-keygen", &[])}))]);
    let file = |key: &str| json!({"snapshot": {"key": key, "store": store}});
    let sealed = json!({"snapshot": {"key": "sealed.db", "store": {"folder": {}, "encryption": {"secretName": "other"}}}});
    let cases = [
        (file("short.db"), "SnapshotCorrupt", "truncated"),
        (
            file("flipped.db"),
            "SnapshotCorrupt",
            "checksum does not match",
        ),
        (file("absent.db"), "SnapshotNotFound", "absent.db"),
        (sealed, "WrongKey", "Nothing is changed"),
        (
            snapshot_source("absent"),
            "SnapshotNotFound",
            "EtcdSnapshot absent",
        ),
        (
            json!({"snapshot": {"latestOf": "demo"}}),
            "NoStore",
            "spec.backup",
        ),
        (survivor_source(), "QuorumPresent", "It will not run"),
    ];
    for (source, reason, text) in cases {
        namespace.apply(&[restore_object("bad", source)]);
        namespace.wait_for_restore_reason("bad", reason, text);
        namespace.kubectl(&["delete", "etcdrestore", "bad"]);
    }
    namespace.apply(&[
        restore_object("bad", file("absent.db")),
        restore_object("good", file(" plain.db\n")),
    ]);
    namespace.wait_for_restore_reason("good", "RestoreConflict", "bad, good");
    assert_eq!(namespace.wait_for_etcd(), old);
    assert_eq!(namespace.names("Machine"), old);
    assert_eq!(namespace.etcd_value("key"), "later");
    let edited = namespace.try_apply(&[restore_object("good", file("short.db"))]);
    assert!(
        edited
            .unwrap_err()
            .contains("spec.source cannot be changed")
    );

    namespace.kubectl(&["delete", "etcdrestore", "bad"]);
    assert_eq!(namespace.wait_for_restore("good")["source"], "plain.db");
    namespace.wait_for_etcd();
    assert!(
        namespace.etcd_condition("KeepingOldData")["message"]
            .as_str()
            .unwrap()
            .contains(&old[0])
    );
    assert_eq!(
        namespace.exec(&old[0], "/opt/bin/etcdctl.sh get key --print-value-only"),
        "later"
    );
    namespace.discard_old_data("good");
    assert!(are_all_new(&namespace.wait_for_replacement(&old[0]), &old));
    assert_eq!(namespace.etcd_value("key"), "saved");
    assert_ne!(namespace.etcd_value("/quorate/formation"), formation);
    assert!(namespace.put("key", "restored") > revision + 1_000_000_000);
    let watch = namespace.try_etcdctl(&["watch", "key", "--rev", &revision.to_string()], "");
    assert!(
        watch.unwrap_err().contains("compacted"),
        "an old watcher was not told to list again"
    );
    assert_eq!(namespace.etcd_events("FenceCluster").len(), 1);
}
