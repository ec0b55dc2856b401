//! What the continuous backups of 100 clusters add to the manager. The clusters are copies of one, and all have its real members.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::copy::ClusterCopy;
use crate::figures::{cpu_seconds, memory_of};
use crate::load::Load;
use crate::management::{Management, kubectl, scrape};
use crate::original::Original;
use crate::support::{TestNamespace, wait_until};

const CLUSTERS: usize = 100;
/// The writes each second, and ten times that.
const RATES: [u32; 2] = [10, 100];
const WINDOW: Duration = Duration::from_secs(30);
const STORED_UNTIL: &str = "quorate_backup_restorable_until_timestamp_seconds";

struct Cost {
    mebibytes: f64,
    cores: f64,
}

/// Returns the MiB and the cores that the backups add at the lower rate.
pub fn measure(lab: &TestNamespace, original: Original, store: &Value, load: &Load) -> (f64, f64) {
    let management = Management::start();
    let login = lab.get("Secret", "demo-s3")["data"].take();
    for namespace in (0..CLUSTERS).map(namespace) {
        kubectl(&["create", "namespace", &namespace], "").unwrap();
        let metadata = json!({"name": "demo-s3", "namespace": namespace});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": login});
        management.store([secret]);
    }
    let [without, with] = [None, Some(store)].map(|store| {
        (0..CLUSTERS).for_each(|number| management.store(copy(&original, number, store)));
        management.catch_up();
        let costs = costs(&management, load, store.is_some());
        load.clear();
        costs
    });
    let more = |rate: usize| {
        let (with, without) = (&with[rate], &without[rate]);
        (
            with.mebibytes - without.mebibytes,
            with.cores - without.cores,
        )
    };
    let (mebibytes, cores) = more(1);
    println!("at ten times the changes: {mebibytes:.1} MiB and {cores:.3} cores more");
    more(0)
}

fn namespace(number: usize) -> String {
    format!("copy-{number}")
}

fn copy(original: &Original, number: usize, store: Option<&Value>) -> Vec<Value> {
    let mut objects = ClusterCopy::on_the_same_hosts(original, number, namespace(number)).objects();
    let etcd = objects
        .iter_mut()
        .find(|one| one["kind"] == "EtcdadmCluster");
    if let Some(store) = store {
        let mut backup = json!({"store": store, "continuous": {}});
        backup["store"]["s3"]["prefix"] = json!(namespace(number));
        etcd.unwrap()["spec"]["backup"] = backup;
    }
    objects
}

/// Returns what a new manager costs at each of the rates.
fn costs(management: &Management, load: &Load, has_backups: bool) -> [Cost; 2] {
    let manager = management.start_manager();
    let id = manager.0.id();
    std::thread::sleep(Duration::from_secs(10));
    let all_have = |name| metric(name).iter().filter(|value| **value > 0).count() == CLUSTERS;
    wait_until("the manager has taken up every cluster", || {
        all_have("quorate_etcd_quorum_margin") && (!has_backups || all_have(STORED_UNTIL))
    });
    load.write(RATES[0], Duration::from_secs(15));
    RATES.map(|rate| {
        // This write resets the peak of resident memory.
        std::fs::write(format!("/proc/{id}/clear_refs"), "5").unwrap();
        let (mut audit, cpu) = (management.audit(), cpu_seconds(id));
        load.write(rate, WINDOW);
        let cores = (cpu_seconds(id) - cpu) / WINDOW.as_secs_f64();
        let (mebibytes, writes) = (memory_of(id, "VmHWM:"), audit.requests().writes.len());
        println!(
            "{rate} writes a second: {mebibytes:.1} MiB, {cores:.3} cores, {writes} API writes"
        );
        if let Some(oldest) = metric(STORED_UNTIL).into_iter().min() {
            let lag = Timestamp::now().as_second() - oldest;
            println!("the slowest backup is {lag} s behind");
            assert!(lag <= 10 || rate != RATES[0], "the backups do not keep up");
        }
        Cost { mebibytes, cores }
    })
}

/// Returns a gauge's value for each cluster.
fn metric(name: &str) -> Vec<i64> {
    let page = scrape();
    let lines = page
        .lines()
        .filter(|line| line.starts_with(&format!("{name}{{")));
    lines
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect()
}
