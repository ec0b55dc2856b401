//! The chain under killed managers and members, an outage of the store, and compaction.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use etcd_client::{Client, DeleteOptions, PutOptions, Txn, TxnOp};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use crate::cli::{quorate_in, quorate_with};
use crate::client::{Process, connect_options, free_address};
use crate::continuous::restore_at;
use crate::support::*;

fn random(seed: u8) -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32])
}

/// Makes one random change. It may fail, or take effect unacknowledged, since etcd's own history is what counts.
async fn change(client: &mut Client, random: &mut TestRng) -> Result<(), etcd_client::Error> {
    let mut key = || format!("/random/{}", random.random_range(0..300));
    let [one, other] = [key(), key()];
    let mut value = vec![0; [20, 700, 9000][random.random_range(0..3)]];
    random.fill(&mut value[..]);
    match random.random_range(0..20) {
        0..10 => client.put(one, value, None).await.map(drop),
        10..12 => client.delete(one, None).await.map(drop),
        12 => (client
            .delete(one, Some(DeleteOptions::new().with_prefix()))
            .await)
            .map(drop),
        13..17 => {
            let third = TxnOp::put(format!("{other}/third"), "", None);
            let operations = [
                TxnOp::put(one, value, None),
                TxnOp::delete(other, None),
                third,
            ];
            client.txn(Txn::new().and_then(operations)).await.map(drop)
        }
        kind => {
            let lease = client.lease_grant(random.random_range(2..20), None).await?;
            for key in [one, other] {
                let leased = PutOptions::new().with_lease(lease.id());
                client.put(key, value.clone(), Some(leased)).await?;
            }
            match kind {
                17 => client.lease_revoke(lease.id()).await.map(drop),
                _ => Ok(()),
            }
        }
    }
}

fn while_changing(namespace: &TestNamespace, faults: impl FnOnce()) {
    let options = connect_options(&namespace.client_files());
    let stop = AtomicBool::new(false);
    let name = namespace.name.as_str();
    let write = || {
        let mut random = random(1);
        while !stop.load(Ordering::Relaxed) {
            let query = [
                "get",
                "-n",
                name,
                "etcdadmclusters",
                "-o",
                "jsonpath={..status.endpoints}",
            ];
            let endpoints = run("kubectl", &query);
            let endpoints: Vec<_> = endpoints.split(',').collect();
            let endpoint = [endpoints[random.random_range(0..endpoints.len())]];
            RUNTIME.block_on(async {
                let mut client = Client::connect(endpoint, Some(options.clone()))
                    .await
                    .unwrap();
                while !stop.load(Ordering::Relaxed)
                    && change(&mut client, &mut random).await.is_ok()
                {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            });
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(write);
        let _guard = StopOnDrop(&stop);
        faults();
    });
}

/// Returns all keys at a revision with their values, revisions, versions and leases, and the hash of the history up to it.
fn contents(etcdctl: impl Fn(&[&str]) -> String, revision: i64) -> [Value; 2] {
    let at = format!("--rev={revision}");
    let json = |words: &[&str]| {
        etcdctl(&[words, &[&at, "-w=json"]].concat())
            .parse::<Value>()
            .unwrap()
    };
    [
        json(&["get", "--prefix", ""])["kvs"].take(),
        json(&["endpoint", "hashkv"])[0]["HashKV"]["hash"].take(),
    ]
}

/// Runs an etcd on a downloaded revision, and returns its `contents`. The etcd must also compact and defragment that.
fn restored_contents(namespace: &TestNamespace, revision: i64) -> [Value; 2] {
    let folder = tempfile::tempdir().unwrap();
    let [file, data] = ["db", "data"].map(|name| format!("{}/{name}", folder.path().display()));
    quorate_in(
        namespace,
        &format!("snapshot download demo {file} --at {revision}"),
        "",
    )
    .unwrap();
    let status = run("etcdutl", &["snapshot", "status", &file]);
    assert_eq!(status.split(", ").nth(1), Some(&*revision.to_string()));
    run(
        "etcdutl",
        &["snapshot", "restore", &file, "--data-dir", &data],
    );
    let [url, peer] = [(); 2].map(|()| format!("http://{}", free_address()));
    let mut etcd = Command::new("etcd");
    etcd.args([
        "--data-dir",
        &data,
        "--listen-peer-urls",
        &peer,
        "--unsafe-no-fsync",
    ])
    .args([
        "--listen-client-urls",
        &url,
        "--advertise-client-urls",
        &url,
    ])
    .args(["--heartbeat-interval=10", "--election-timeout=50"]);
    let _etcd = Process::start(&mut etcd);
    let etcdctl = |words: &[&str]| run("etcdctl", &[&["--endpoints", &url], words].concat());
    let found = contents(etcdctl, revision);
    for key in found[0]
        .as_array()
        .unwrap()
        .iter()
        .filter(|key| key["lease"].is_i64())
    {
        let lease = format!("{:x}", key["lease"].as_i64().unwrap());
        let left = etcdctl(&["lease", "timetolive", &lease]);
        let is_known = left.contains("granted with")
            || !etcdctl(&["get", "--prefix", "", "-w=json"]).contains(&key["lease"].to_string());
        assert!(is_known, "{left}");
    }
    etcdctl(&["compact", "--physical", &revision.to_string()]);
    etcdctl(&["defrag"]);
    assert_eq!(contents(etcdctl, revision)[0], found[0]);
    found
}

fn revision(namespace: &TestNamespace) -> i64 {
    let answer: Value = namespace
        .etcdctl(&["put", "/mark", "", "-w=json"])
        .parse()
        .unwrap();
    answer["header"]["revision"].as_i64().unwrap()
}

fn start(namespace: &TestNamespace) -> Vec<String> {
    let (store, _) = namespace.encrypted(namespace.s3_store());
    let spec = json!({"backup": {"store": store, "continuous": {}}});
    let machines = namespace.start_etcd(EtcdSetup::with_replicas(3).spec(spec));
    namespace.wait_for_ranges("EtcdadmCluster", 1);
    machines
}

#[test]
fn twenty_random_revisions_come_back_exactly_after_killed_managers_and_members_and_a_rollout() {
    let namespace = TestNamespace::exclusive("random");
    let machines = start(&namespace);
    let first = revision(&namespace);
    let mut random = random(2);
    while_changing(&namespace, || {
        for machine in machines.iter().chain(&machines[..1]) {
            sleep(Duration::from_millis(random.random_range(2000..6000)));
            namespace.control_host("reboot", machine);
            sleep(Duration::from_millis(random.random_range(5000..9000)));
            run("quorate-lab", &["restart-manager"]);
            namespace.wait_for_etcd();
        }
        let leader = namespace.wait_for_leader();
        namespace.control_host("isolate", &leader);
        namespace.take_snapshot("halfway", &Value::Null);
        namespace.control_host("rejoin", &leader);
        namespace.request_rollout();
        namespace.wait_for_rollout();
    });
    let last = revision(&namespace);
    namespace.etcdctl(&["put", "/end", ""]);
    namespace.wait_for_change("/end", "");
    namespace.wait_for_ranges("EtcdadmCluster", 1);
    assert!(last > first + 1000, "only {last} revisions");

    for _ in 0..20 {
        let revision = random.random_range(first..=last);
        let expected = contents(|words| namespace.etcdctl(words), revision);
        assert!(expected[0].is_array() && expected[1].is_u64());
        assert!(
            restored_contents(&namespace, revision) == expected,
            "revision {revision} differs"
        );
    }

    let revision = random.random_range(first..=last);
    let restore = [restore_at("back", json!(revision))];
    let forecast = quorate_with(&namespace, "explain -f -", &restore).unwrap();
    assert!(
        forecast.contains("earlier values") && forecast.contains(" in /random/"),
        "{forecast}"
    );
    let without_lease = |keys: &Value| {
        let keys = keys.as_array().unwrap().iter();
        let own = keys.filter(|key| {
            key["lease"].is_null() && key["key"].as_str().unwrap().starts_with("L3JhbmRvbS")
        });
        own.cloned().collect::<Vec<_>>()
    };
    let [expected, _] = contents(|words| namespace.etcdctl(words), revision);
    namespace.apply(&restore);
    assert_eq!(namespace.wait_for_restore("back")["revision"], revision);
    let [restored, _] = contents(|words| namespace.etcdctl(words), 0);
    assert!(without_lease(&restored) == without_lease(&expected));
}

#[test]
fn an_outage_of_the_store_leaves_no_gap_and_compaction_leaves_one_that_is_reported() {
    let namespace = TestNamespace::exclusive("outage");
    start(&namespace);
    let login = namespace.get("Secret", "demo-s3")["data"].take();
    let set_login = |data: &Value| {
        namespace.patch("secret/demo-s3", json!({"data": data}));
        run("quorate-lab", &["restart-manager"]);
    };
    let store = std::fs::read_to_string(lab_path("QUORATE_LAB_STATE").join("pids/s3.pid")).unwrap();
    let store = store.split_whitespace().next().unwrap();
    let signal = |name: &str| run("sh", &["-c", &format!("kill {name} {store}")]);

    // More is written than the manager queues, so the rest waits in etcd.
    let during = std::cell::Cell::new(0);
    while_changing(&namespace, || {
        signal("-STOP");
        sleep(Duration::from_secs(20));
        during.set(revision(&namespace));
        signal("-CONT");
    });
    namespace.etcdctl(&["put", "/after-outage", ""]);
    namespace.wait_for_change("/after-outage", "");
    let expected = contents(|words| namespace.etcdctl(words), during.get());
    assert!(restored_contents(&namespace, during.get()) == expected);

    set_login(&json!({"AWS_SECRET_ACCESS_KEY": "d3Jvbmc="}));
    wait_until("status names the fault", || {
        namespace.etcd_status()["backup"]["reason"] == "StoreRefused"
    });
    let [lost, _, compacted] = [(); 3].map(|()| revision(&namespace));
    namespace.etcdctl(&["compact", &compacted.to_string()]);
    set_login(&login);
    let backup = namespace.wait_for_ranges("EtcdadmCluster", 2);
    assert!(
        backup["warning"].as_str().unwrap().contains("has a gap"),
        "{backup}"
    );
    wait_until("an event tells of it", || {
        !namespace.etcd_events("BackupGap").is_empty()
    });
    let download = format!(
        "snapshot download demo {} --force --at",
        namespace.file("db", "")
    );
    let error = quorate_in(&namespace, &format!("{download} {lost}"), "").unwrap_err();
    assert!(error.contains("lacks the segments of revisions"), "{error}");
    namespace.etcdctl(&["put", "/after-gap", ""]);
    namespace.wait_for_change("/after-gap", "");
    quorate_in(&namespace, &format!("{download} latest"), "").unwrap();
}

#[test]
fn an_etcd_that_is_behind_the_store_ends_the_chain_for_good() {
    let namespace = TestNamespace::exclusive("rewound");
    let (store, folder) = namespace.folder_store();
    let backup = json!({"store": store, "continuous": {"maxLagSeconds": 2}});
    namespace.start_etcd(EtcdSetup::with_replicas(1).spec(json!({"backup": backup})));
    namespace.wait_for_ranges("EtcdadmCluster", 1);
    namespace.etcdctl(&["put", "/first", ""]);
    namespace.wait_for_change("/first", &format!("--from {}", folder.display()));
    let mut formations = std::fs::read_dir(folder.join("demo/changes")).unwrap();
    let changes = formations.next().unwrap().unwrap().path();
    let files = || std::fs::read_dir(&changes).unwrap().count();
    let is_refused = || {
        let backup = namespace.etcd_status()["backup"].take();
        backup["reason"] == "InvalidStore" && backup.to_string().contains("an earlier revision")
    };

    let ahead = revision(&namespace) + 10;
    let segment = changes.join(format!("{ahead}-{ahead}-1-1-1-00.segment.zst"));
    std::fs::write(segment, "").unwrap();
    run("quorate-lab", &["restart-manager"]);
    wait_until("status names the fault", is_refused);

    while revision(&namespace) <= ahead {}
    let before = files();
    run("quorate-lab", &["restart-manager"]);
    sleep(Duration::from_secs(15));
    assert!(is_refused() && files() == before);
}
