//! `make bench FILTER=backup`: snapshots and restores against their targets. `docs/performance.md`
//! has the method.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../figures/mod.rs"]
mod figures;
mod objects;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::fs;
use std::process::ExitCode;
use std::time::Instant;

use etcd_client::{GetOptions, Txn, TxnOp};
use figures::{BOOT_DELAY, credentials, etcd_client, judge, median, memory, pid, provision};
use serde_json::{Value, json};
use support::{EtcdSetup, RUNTIME, TestNamespace, run, try_etcdctl_at, wait_until};

const ROUNDS: usize = 3;
const MIB: f64 = (1 << 20) as f64;

fn main() -> ExitCode {
    let mebibytes = std::env::var("DATABASE_MIB")
        .map_or(1024, |text| text.parse().expect("DATABASE_MIB is a number"));
    let undelayed = create(&TestNamespace::new("undelayed"), 0);
    let namespace = TestNamespace::exclusive("backup");
    let creation = create(&namespace, BOOT_DELAY);
    let store = namespace.s3_store();
    let keys = fill(&namespace, mebibytes);

    let plain = path(&namespace, "plain.db");
    let mut theirs = Vec::new();
    let mut ours = Vec::new();
    let mut growth = 0.0_f64;
    for round in 1..=ROUNDS {
        let (seconds, more, status) = back_up(&namespace, &format!("round-{round}"), &store);
        let member = namespace
            .etcd_members()
            .into_iter()
            .find(|member| member["machine"] == status["machine"])
            .unwrap();
        fs::remove_file(&plain).ok();
        theirs.push(save(
            &namespace,
            member["clientURL"].as_str().unwrap(),
            &plain,
        ));
        let [bytes, stored] =
            ["bytes", "storedBytes"].map(|field| status[field].as_f64().unwrap() / MIB);
        let baseline = theirs[round - 1];
        println!(
            "round {round}: etcdctl {baseline:.2} s, Quorate {seconds:.2} s, {bytes:.0} MiB to {stored:.0}, {more:.1} MiB"
        );
        ours.push(seconds);
        growth = growth.max(more);
    }
    let theirs = median(theirs);
    let ours = median(ours);
    let identity = path(&namespace, "identity");
    let mut encrypted = store.clone();
    run("age-keygen", &["-o", &identity]);
    encrypted["unencrypted"] = json!(false);
    encrypted["encryption"] = json!({"recipients": [run("age-keygen", &["-y", &identity])]});
    let (seconds, encrypted_growth, _) = back_up(&namespace, "encrypted", &encrypted);
    println!(
        "encrypted: {seconds:.2} s, {:.2} times etcdctl",
        seconds / theirs
    );

    let copy = path(&namespace, "copy.db");
    let data = path(&namespace, "data");
    let copying = timed(|| run("cp", &["--reflink=never", &plain, &copy]));
    let unpacking = timed(|| {
        run(
            "etcdutl",
            &["snapshot", "restore", &copy, "--data-dir", &data],
        )
    });
    run("rm", &["-r", &plain, &copy, &data]);
    println!(
        "creation {creation:.1} s, or {undelayed:.1} s with no delay; cp {copying:.1} s; etcdutl {unpacking:.1} s"
    );
    let baseline = creation + copying + unpacking;
    let restoring = restore(&namespace, "delayed", keys);
    namespace.patch(
        "labmachinetemplate/demo-etcd",
        json!({"spec": {"template": {"spec": {"bootDelaySeconds": 0}}}}),
    );
    let quick_baseline = undelayed + copying + unpacking;
    let quick = restore(&namespace, "undelayed", keys);
    println!(
        "restore with no delay: {quick:.1} s, {:.2} times its baseline of {quick_baseline:.1} s",
        quick / quick_baseline
    );

    judge(&[
        (
            format!("backup over etcdctl ({ours:.2} s / {theirs:.2} s)"),
            ours / theirs,
            1.5,
        ),
        ("more memory for it, MiB".into(), growth, 32.0),
        ("the same with encryption".into(), encrypted_growth, 32.0),
        (
            format!("restore over its baseline ({restoring:.1} s / {baseline:.1} s)"),
            restoring / baseline,
            2.0,
        ),
    ])
}

/// Returns the seconds that `work` takes. What earlier work left to be written to disk is not
/// counted.
fn timed<T>(work: impl FnOnce() -> T) -> f64 {
    run("sync", &[]);
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn path(namespace: &TestNamespace, name: &str) -> String {
    namespace.folder.path().join(name).to_str().unwrap().into()
}

fn create(namespace: &TestNamespace, delay: u64) -> f64 {
    let setup = EtcdSetup::with_replicas(3)
        .hosts(json!({"bootDelaySeconds": delay}))
        .config(json!({"quota": "8Gi"}));
    let [cluster, lab, template, etcd] = setup.objects();
    provision(namespace, &[cluster, lab, template]);
    timed(|| {
        namespace.apply(&[etcd]);
        namespace.wait_for_etcd()
    })
}

/// Writes Kubernetes objects until the database has this size, and returns their number.
fn fill(namespace: &TestNamespace, mebibytes: i64) -> i64 {
    let mut client = etcd_client(namespace);
    let mut count = 0;
    RUNTIME.block_on(async {
        while client.status().await.unwrap().db_size() < mebibytes << 20 {
            let puts = (count..count + 100)
                .map(objects::numbered)
                .map(|(key, value)| TxnOp::put(key, value, None));
            // A put can be repeated, and one times out now and then on a busy machine.
            if client
                .txn(Txn::new().and_then(puts.collect::<Vec<_>>()))
                .await
                .is_ok()
            {
                count += 100;
            }
        }
    });
    namespace.wait_for_etcd();
    println!("{count} objects");
    count
}

/// Takes a snapshot. Returns the seconds, the MiB by which a new manager's peak exceeds its memory
/// at rest, and the snapshot's status.
fn back_up(namespace: &TestNamespace, name: &str, store: &Value) -> (f64, f64, Value) {
    run("quorate-lab", &["restart-manager"]);
    std::thread::sleep(std::time::Duration::from_secs(5));
    // This write resets the peak of resident memory.
    fs::write(format!("/proc/{}/clear_refs", pid("quorate")), "5").unwrap();
    let before = memory("quorate", "VmRSS:");
    let seconds = timed(|| namespace.take_snapshot(name, store));
    (
        seconds,
        memory("quorate", "VmHWM:") - before,
        namespace.wait_for_snapshot(name),
    )
}

fn save(namespace: &TestNamespace, member: &str, file: &str) -> f64 {
    let [ca, certificate, key] = credentials(namespace);
    let ca = namespace.file("ca", &ca);
    let certificate = namespace.file("crt", &certificate);
    let key = namespace.file("key", &key);
    let files = [ca.as_str(), &certificate, &key];
    timed(|| try_etcdctl_at(member, files, &["snapshot", "save", file], "").unwrap())
}

/// Returns the seconds from applying an EtcdRestore to its Ready condition. Checks that every
/// object is back, and no later write.
fn restore(namespace: &TestNamespace, name: &str, objects: i64) -> f64 {
    RUNTIME
        .block_on(etcd_client(namespace).put("/registry/later", "", None))
        .unwrap();
    let spec = json!({"clusterName": "demo", "source": {"snapshot": {"name": "round-1"}}});
    let version = "etcdcluster.cluster.x-k8s.io/v1beta1";
    let seconds = timed(|| {
        namespace.apply(&[json!({"apiVersion": version, "kind": "EtcdRestore", "metadata": {"name": name}, "spec": spec})]);
        let start = Instant::now();
        let mut stage = String::new();
        wait_until("the restore is done", || {
            let ready = namespace.condition_of(&namespace.get("EtcdRestore", name), "Ready");
            if let Some(reason) = ready["reason"].as_str().filter(|reason| *reason != stage) {
                println!(
                    "{name}: {reason} after {:.1} s",
                    start.elapsed().as_secs_f64()
                );
                stage = reason.into();
            }
            ready["status"] == "True"
        });
    });
    namespace.wait_for_etcd();
    let all = GetOptions::new().with_prefix().with_count_only();
    assert_eq!(
        RUNTIME
            .block_on(etcd_client(namespace).get("/registry/", Some(all)))
            .unwrap()
            .count(),
        objects
    );
    seconds
}
