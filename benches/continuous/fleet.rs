//! What the continuous backups of 100 clusters add to the manager. The clusters are copies of one, and all have its real members.

use std::time::Duration;

use serde_json::{Value, json};

use crate::copy::{ClusterCopy, NAMESPACES, namespace};
use crate::figures::{cpu_seconds, memory_of};
use crate::load::Load;
use crate::management::Management;
use crate::original::Original;
use crate::support::{TestNamespace, run, wait_until};

const CLUSTERS: usize = 100;
/// The writes each second, and ten times that.
const RATES: [u32; 2] = [10, 100];
const WINDOW: Duration = Duration::from_secs(30);

/// Returns the MiB and the cores that the backups add at the lower rate.
pub fn measure(lab: &TestNamespace, original: Original, store: &Value, load: &Load) -> (f64, f64) {
    let management = Management::start();
    let login = lab.get("Secret", "demo-s3")["data"].take();
    management.store((0..NAMESPACES).map(|number| {
        let metadata = json!({"name": "demo-s3", "namespace": namespace(number)});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": login})
    }));
    let [without, with] = [Value::Null, json!({"store": store, "continuous": {}})].map(|backup| {
        for number in 0..CLUSTERS {
            let mut objects = ClusterCopy::on_the_same_hosts(&original, number).objects();
            for etcd in objects.iter_mut().filter(|one| one["kind"] == "EtcdadmCluster") {
                json_patch::merge(etcd, &json!({"spec": {"backup": backup}}));
            }
            management.store(objects);
        }
        management.catch_up();
        let manager = management.start_manager();
        let id = manager.0.id();
        let address = format!("http://{}/metrics", crate::management::METRICS);
        let metric = match backup {
            Value::Null => "quorate_etcd_quorum_margin{",
            _ => "quorate_backup_restorable_from_timestamp_seconds{",
        };
        std::thread::sleep(Duration::from_secs(10));
        wait_until("the manager has taken up every cluster", || {
            let page = run("curl", &["--silent", "--noproxy", "*", &address]);
            page.matches(metric).count() == CLUSTERS
        });
        load.write(RATES[0], Duration::from_secs(15));
        let costs = RATES.map(|rate| {
            // This write resets the peak of resident memory.
            std::fs::write(format!("/proc/{id}/clear_refs"), "5").unwrap();
            let (mut audit, cpu) = (management.audit(), cpu_seconds(id));
            load.write(rate, WINDOW);
            let cores = (cpu_seconds(id) - cpu) / WINDOW.as_secs_f64();
            let (peak, writes) = (memory_of(id, "VmHWM:"), audit.requests().writes.len());
            println!("{rate} writes a second, backup {}: {peak:.1} MiB, {cores:.3} cores, {writes} API writes", !backup.is_null());
            (peak, cores)
        });
        drop(manager);
        load.clear();
        costs
    });
    let more = |index: usize| {
        (
            with[index].0 - without[index].0,
            with[index].1 - without[index].1,
        )
    };
    println!(
        "at ten times the changes: {:.1} MiB and {:.3} cores more",
        more(1).0,
        more(1).1
    );
    more(0)
}
