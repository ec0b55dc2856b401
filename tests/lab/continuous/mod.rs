//! Continuous backups, restores to a moment, and recovery from a store alone.

mod slow {
    mod elsewhere;
    mod faults;
}

use std::fs;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::{quorate_in, quorate_with};
use crate::restore::restore_object;
use crate::steps::secret;
use crate::support::*;

impl TestNamespace {
    /// Returns the store with encryption, and the path of the private key. The key is also in a Secret.
    pub fn encrypted(&self, mut store: Value) -> (Value, String) {
        let key = run("age-keygen", &[]);
        self.apply(&[secret("snapshot-key", json!({"key.txt": key}))]);
        let encryption = json!({"secretName": "snapshot-key"});
        json_patch::merge(
            &mut store,
            &json!({"unencrypted": null, "encryption": encryption}),
        );
        (store, self.file("key.txt", &key))
    }

    /// Waits until the status of Cluster `demo`'s etcd lists so many ranges.
    #[track_caller]
    pub fn wait_for_ranges(&self, kind: &str, count: usize) -> Value {
        wait_for("status says what can be restored", || {
            let backup = self.list(kind).pop()?["status"]["backup"].take();
            let is_listed = backup["restorable"].as_array()?.len() == count;
            (is_listed && backup["reason"].is_null()).then_some(backup)
        })
    }

    /// Waits until the store has a change of a key that begins with this, and returns the listing. `flags` open the store.
    #[track_caller]
    pub fn wait_for_change(&self, prefix: &str, flags: &str) -> String {
        let words = format!("snapshot changes demo --since 1 --prefix {prefix} {flags}");
        wait_for("the change is in the store", || {
            let listing = quorate_in(self, words.trim(), "").ok()?;
            listing.contains(prefix).then_some(listing)
        })
    }
}

fn restore_at(name: &str, at: Value) -> Value {
    restore_object(name, json!({"snapshot": {"latestOf": "demo", "at": at}}))
}

#[test]
fn a_mistake_is_found_and_undone_and_a_damaged_chain_changes_nothing() {
    let namespace = TestNamespace::new("continuous");
    let (store, folder) = namespace.folder_store();
    let (store, key) = namespace.encrypted(store);
    let backup = json!({"store": store, "continuous": {"maxLagSeconds": 2}});
    let old = namespace.start_etcd(EtcdSetup::with_replicas(1).spec(json!({"backup": backup})));
    namespace.wait_for_ranges("EtcdadmCluster", 1);
    let from = format!("--from {} -i {key}", folder.display());

    namespace.etcdctl(&["put", "/app/treasure", "gold-and-silver"]);
    let lease = namespace.etcdctl(&["lease", "grant", "20"]);
    let lease = lease.split(' ').nth(1).unwrap();
    namespace.etcdctl(&["put", "/app/leased", "brief", "--lease", lease]);
    namespace.wait_for_change("/app/leased", &from);
    let before = Timestamp::now();
    namespace.etcdctl(&["del", "--prefix", "/app/"]);
    namespace.etcdctl(&["put", "/later", "value"]);
    namespace.wait_for_change("/later", &from);
    let listing = namespace.wait_for_change("/app/", &from);
    let changes: Vec<Vec<_>> = (listing.lines().skip(1))
        .map(|line| line.split_whitespace().collect())
        .collect();
    let verbs: Vec<_> = changes.iter().map(|words| words[2]).collect();
    assert_eq!(verbs, ["create", "create", "delete", "delete"], "{listing}");
    assert!(!listing.contains("gold"));
    assert!(try_run("grep", &["-r", "/app/", folder.to_str().unwrap()], "").is_err());

    namespace.wait_for_links(1);
    let segments = || {
        let changes = folder.join("demo/changes");
        let mut files: Vec<_> = run("find", &[changes.to_str().unwrap(), "-type", "f"])
            .lines()
            .map(String::from)
            .collect();
        files.sort_by_key(|file| fs::metadata(file).unwrap().modified().unwrap());
        files
    };
    std::thread::sleep(std::time::Duration::from_secs(2));
    let activity = || (segments(), audited_writes_in(&namespace.name).len());
    let idle = activity();
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert_eq!(activity(), idle);
    for words in [
        "snapshot list",
        &format!("snapshot list --from {}", folder.display()),
    ] {
        let table = quorate_in(&namespace, words, "").unwrap();
        assert!(table.contains("RESTORABLE FROM"), "{table}");
    }

    let last = segments().pop().unwrap();
    let whole = fs::read(&last).unwrap();
    fs::write(&last, &whole[1..]).unwrap();
    namespace.apply(&[restore_at("damaged", Value::Null)]);
    let name = last.rsplit('/').next().unwrap();
    let message = namespace.wait_for_restore_reason("damaged", "ChangesMissing", name);
    assert!(message.contains("can be had is revision"), "{message}");
    assert_eq!(namespace.names("Machine"), old);
    namespace.kubectl(&["delete", "etcdrestore", "damaged"]);
    fs::write(&last, whole).unwrap();

    let restore = [restore_at("undo", json!(before))];
    let forecast = quorate_with(&namespace, "explain -f -", &restore).unwrap();
    assert!(forecast.contains("would be lost"), "{forecast}");
    namespace.apply(&restore);
    let status = namespace.wait_for_restore("undo");
    let mistake: i64 = changes[2][1].parse().unwrap();
    assert_eq!(status["revision"], mistake - 1);
    let keys = || {
        namespace
            .etcdctl(&["get", "--prefix", "--keys-only", "/"])
            .replace("\n\n", " ")
    };
    assert!(
        keys().starts_with("/app/leased /app/treasure /quorate/"),
        "{}",
        keys()
    );
    wait_until("the lease expires", || !keys().contains("leased"));

    // The history that the restore has replaced can still be had, and the new one is backed up.
    namespace.wait_for_snapshot_after_restore();
    let file = namespace.file("old.db", "");
    let words = format!(
        "snapshot download demo {file} --force --at {} {from}",
        mistake + 1
    );
    quorate_in(&namespace, &words, "").unwrap();
    let status = run("etcdutl", &["snapshot", "status", &file]);
    assert_eq!(status.split(", ").nth(1), Some(&*(mistake + 1).to_string()));
    namespace.etcdctl(&["put", "/anew", "value"]);
    namespace.wait_for_change("/anew", &from);
}

#[test]
fn a_new_key_alone_opens_the_latest_moment() {
    let namespace = TestNamespace::new("continuous-keys");
    let (store, folder) = namespace.folder_store();
    let (store, _) = namespace.encrypted(store);
    let backup = json!({"store": store, "continuous": {"maxLagSeconds": 2}});
    namespace.start_etcd(EtcdSetup::with_replicas(1).spec(json!({"backup": backup})));
    namespace.wait_for_ranges("EtcdadmCluster", 1);

    let (store, key) = namespace.encrypted(store);
    // Any snapshot has the store looked at, which would otherwise take ten minutes.
    namespace.take_snapshot("any", &store);
    wait_until("a new chain has begun", || {
        let snapshots = namespace.list("EtcdSnapshot");
        let taken = snapshots
            .iter()
            .filter(|one| one["status"]["revision"].is_i64());
        taken.count() == 3
    });
    let written = namespace.etcdctl(&["put", "/later", "value", "--write-out=json"]);
    let revision = &serde_json::from_str::<Value>(&written).unwrap()["header"]["revision"];
    let file = namespace.file("later.db", "");
    let from = folder.display();
    let words =
        format!("snapshot download demo {file} --force --at {revision} --from {from} -i {key}");
    wait_until("the new key opens the write", || {
        quorate_in(&namespace, &words, "").is_ok()
    });
}

impl TestNamespace {
    fn wait_for_snapshot_after_restore(&self) {
        wait_until("the restored etcd has a snapshot", || {
            let snapshots = self.list("EtcdSnapshot");
            (snapshots.iter()).any(|one| one["status"]["revision"].as_i64() > Some(1 << 50))
        });
    }
}
