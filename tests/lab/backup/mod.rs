//! Snapshots, schedules and `quorate snapshot`. The quick ones use a folder, and the slow ones the
//! lab's S3 server.

mod leaks;
mod slow;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::steps::{hostless, secret};
use crate::support::*;

const QUORATE: &str = env!("CARGO_BIN_EXE_quorate");

impl TestNamespace {
    /// Runs `quorate snapshot` in this namespace. The words are split at spaces.
    fn try_snapshot_command(&self, words: &str) -> Result<String, String> {
        try_run(
            QUORATE,
            &[
                &["-n", &self.name, "snapshot"],
                &words.split(' ').collect::<Vec<_>>()[..],
            ]
            .concat(),
            "",
        )
    }

    /// Returns the path of a file in the test's folder.
    fn file_path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }

    /// Calls `wait_for_reason` for an EtcdSnapshot's Ready condition.
    #[track_caller]
    fn wait_for_snapshot_reason(&self, name: &str, reason: &str, text: &str) {
        self.wait_for_reason("EtcdSnapshot", name, "Ready", reason, text);
    }

    /// Waits until the EtcdadmCluster's `status.backup` has this reason, and returns that status.
    #[track_caller]
    fn wait_for_backup_reason(&self, reason: Value) -> Value {
        wait_for(&format!("status.backup says {reason}"), || {
            let backup = self.etcd_status()["backup"].take();
            (backup.is_object() && backup["reason"] == reason).then_some(backup)
        })
    }

    /// Returns the EtcdSnapshots that Quorate made for this trigger.
    fn snapshots_triggered_by(&self, trigger: &str) -> Vec<Value> {
        let mut all = self.list("EtcdSnapshot");
        all.retain(|snapshot| {
            snapshot["metadata"]["labels"]["etcdcluster.cluster.x-k8s.io/trigger"] == trigger
        });
        all
    }

    /// Restores a plain snapshot with etcdutl, which checks its hash, and returns whether the
    /// database contains this text.
    #[track_caller]
    fn snapshot_contains(&self, file: &str, text: &str) -> bool {
        let data = format!("{file}.etcd");
        run(
            "etcdutl",
            &["snapshot", "restore", file, "--data-dir", &data],
        );
        try_run(
            "grep",
            &[
                "--quiet",
                "--fixed-strings",
                text,
                &format!("{data}/member/snap/db"),
            ],
            "",
        )
        .is_ok()
    }
}

/// Returns the sorted names of the files in a folder. A missing folder has none.
fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// Checks that a command failed with an error that contains `text`.
#[track_caller]
fn assert_refused(result: Result<String, String>, text: &str) {
    assert!(
        result.as_ref().is_err_and(|error| error.contains(text)),
        "expected {text:?}, and got {result:?}"
    );
}

/// Runs `quorate snapshot` on a folder, with no management cluster.
fn run_without_cluster(
    namespace: &TestNamespace,
    folder: &Path,
    words: &str,
) -> Result<String, String> {
    namespace.try_snapshot_command(&format!(
        "{words} --kubeconfig /none --from {}",
        folder.display()
    ))
}

#[test]
fn snapshots_are_taken_expired_and_opened_with_stock_tools_and_outlive_their_cluster() {
    let namespace = TestNamespace::new("backup");
    let (store, folder) = namespace.folder_store();
    namespace.apply(&[snapshot_object("early", &store)]);
    namespace.wait_for_snapshot_reason("early", "ClusterNotFound", "demo");
    let machines = namespace.start_etcd(EtcdSetup::with_replicas(1));
    assert_refused(
        namespace.try_snapshot_command("save --name homeless"),
        "spec.backup on EtcdadmCluster demo-etcd",
    );
    assert_eq!(namespace.names("EtcdSnapshot"), ["early"]);
    let early = namespace.wait_for_snapshot("early");

    let identity = namespace.file_path("identity");
    run("age-keygen", &["-o", &identity]);
    namespace.apply(&[secret(
        "key",
        json!({"key.txt": fs::read_to_string(&identity).unwrap()}),
    )]);
    namespace.patch_etcd_spec(
        json!({"backup": {"store": {"folder": {}, "encryption": {"secretName": "key"}}}}),
    );
    namespace.etcdctl(&["put", "treasure", "gold-and-silver"]);
    assert!(
        namespace
            .try_snapshot_command("save demo --name wanted")
            .unwrap()
            .contains("EtcdSnapshot wanted is verified")
    );
    let wanted = namespace.wait_for_snapshot("wanted");
    assert!(
        wanted["revision"].as_i64() > early["revision"].as_i64()
            && wanted["machine"] == machines[0],
        "{wanted}"
    );

    let stored = folder.join(wanted["key"].as_str().unwrap());
    let plain = namespace.file_path("stock.db");
    let stored = stored.to_str().unwrap();
    assert!(run("sha256sum", &[stored]).starts_with(wanted["sha256"].as_str().unwrap()));
    run(
        "sh",
        &[
            "-c",
            r#"age --decrypt -i "$0" "$1" | zstd --decompress >"$2""#,
            &identity,
            stored,
            &plain,
        ],
    );
    assert!(namespace.snapshot_contains(&plain, "gold-and-silver"));

    namespace
        .patch_etcd_spec(json!({"backup": {"schedule": "* * * * * *", "retention": {"count": 2}}}));
    let first = wait_for("a snapshot is scheduled", || {
        namespace
            .snapshots_triggered_by("schedule")
            .first()
            .cloned()
    });
    let first = first["metadata"]["name"].as_str().unwrap();
    wait_until("the first has expired", || {
        namespace.get("EtcdSnapshot", first).is_null()
    });
    namespace.patch_etcd_spec(json!({"backup": {"schedule": null}}));
    wait_for(
        "two scheduled ones are left, beside the two that were asked for",
        || {
            let status = namespace.etcd_status()["backup"].take();
            let objects = namespace.snapshots_triggered_by("schedule");
            let reported = status["nextSnapshotTime"].is_null()
                && status["lastSnapshot"] == objects.last()?["metadata"]["name"];
            let mut files = file_names(&folder.join("demo"));
            let has_recovery = files.pop()? == "recovery";
            (reported && objects.len() == 2 && files.len() == 2 * 4 && has_recovery).then_some(())
        },
    );
    assert_eq!(namespace.wait_for_etcd(), machines);

    namespace.kubectl(&["delete", "cluster", "demo"]);
    assert_eq!(
        namespace
            .try_snapshot_command("list demo")
            .unwrap()
            .lines()
            .count(),
        1 + 4
    );
    let root = folder.parent().unwrap().display();
    let ours = namespace.file_path("ours.db");
    assert_refused(
        namespace.try_snapshot_command(&format!("download wanted {ours}")),
        "--snapshot-root",
    );
    namespace
        .try_snapshot_command(&format!("download wanted {ours} --snapshot-root {root}"))
        .unwrap();
    assert_eq!(fs::read(&ours).unwrap(), fs::read(&plain).unwrap());

    namespace.kubectl(&["delete", "etcdsnapshots", "--all"]);
    let listed: Value = run_without_cluster(&namespace, &folder, "list -o json")
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(listed.as_array().unwrap().len(), 4);
    assert_eq!(&listed[1]["key"], &wanted["key"]);
    assert_refused(
        run_without_cluster(
            &namespace,
            &folder,
            &format!("download wanted {ours} -i {identity}"),
        ),
        "exists",
    );
    assert_refused(
        run_without_cluster(
            &namespace,
            &folder,
            &format!("download wanted {ours} --force"),
        ),
        "no private key",
    );
    run_without_cluster(
        &namespace,
        &folder,
        &format!("download wanted {ours} --force -i {identity}"),
    )
    .unwrap();

    let whole = fs::read(stored).unwrap();
    fs::write(stored, &whole[..whole.len() - 9]).unwrap();
    let key = wanted["key"].as_str().unwrap();
    assert_refused(
        run_without_cluster(
            &namespace,
            &folder,
            &format!("download {key} {ours} --force -i {identity}"),
        ),
        "damaged",
    );
    assert_eq!(fs::read(&ours).unwrap(), fs::read(&plain).unwrap());
    assert!(
        !file_names(namespace.folder.path())
            .iter()
            .any(|name| name.ends_with(".part"))
    );
}

/// Returns a cluster whose hosts never boot, with this `spec.backup`.
fn cluster_with_backup(backup: Value) -> [Value; 4] {
    hostless(1).spec(json!({"backup": backup})).objects()
}

#[test]
fn a_backup_that_cannot_work_is_refused_or_reported() {
    let namespace = TestNamespace::new("bad-backup");
    let both = json!({"folder": {}, "s3": {"bucket": "b", "secretName": "s"}});
    for store in [json!({}), both] {
        assert_refused(
            namespace.try_apply(&[snapshot_object("a", &store)]),
            "exactly one of s3 and folder",
        );
    }
    let clear = namespace.folder_store().0;
    assert_refused(
        namespace.try_apply(&cluster_with_backup(
            json!({"store": clear, "retention": {"count": 0}}),
        )),
        "count",
    );
    let [.., control_plane] = control_plane_objects(
        json!({"etcd": {"clusterRef": {"name": "a"}}, "backup": {"store": clear}}),
    );
    assert_refused(
        namespace.try_apply(&[control_plane]),
        "set it on the EtcdadmCluster",
    );

    namespace.apply(&[secret("half", json!({"AWS_ACCESS_KEY_ID": "a"}))]);
    let s3 = |name| json!({"s3": {"endpoint": "http://127.0.0.1:1", "bucket": "b", "secretName": name}, "unencrypted": true});
    for (store, schedule, text) in [
        (
            clear.clone(),
            "daily",
            "spec.backup.schedule: must be a cron expression",
        ),
        (
            json!({"folder": {"path": "../other"}, "unencrypted": true}),
            "",
            "folder.path must be",
        ),
        (
            json!({"folder": {}, "encryption": {"recipients": ["ssh-rsa AAAA"]}}),
            "",
            "encryption.recipients[0]",
        ),
        (
            json!({"folder": {}, "encryption": {"secretName": "half"}}),
            "",
            "Secret half must hold keys",
        ),
        (
            s3("none"),
            "",
            "Secret none, the store's login, does not exist",
        ),
        (
            s3("half"),
            "",
            "Secret half must have AWS_SECRET_ACCESS_KEY",
        ),
    ] {
        namespace.apply(&cluster_with_backup(
            json!({"store": store, "schedule": schedule}),
        ));
        wait_for(text, || {
            namespace.etcd_status()["backup"]["message"]
                .as_str()?
                .contains(text)
                .then_some(())
        });
    }
    namespace.patch_etcd_spec(json!({"backup": null}));
    wait_until("status.backup is gone", || {
        namespace.etcd_status()["backup"].is_null()
    });
}
