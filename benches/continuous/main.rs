//! `make bench FILTER=continuous`: a continuous backup against its targets. `docs/performance.md` has the method.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../fleet/copy.rs"]
mod copy;
#[allow(dead_code)]
#[path = "../figures/mod.rs"]
mod figures;
mod fleet;
mod load;
#[allow(dead_code)]
#[path = "../fleet/management.rs"]
mod management;
#[path = "../backup/objects.rs"]
mod objects;
#[allow(dead_code)]
#[path = "../fleet/original.rs"]
mod original;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/support/mod.rs"]
mod support;
#[allow(dead_code)]
#[path = "../fleet/wire.rs"]
mod wire;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use figures::{judge, median, ratio};
use k8s_openapi::jiff::Timestamp;
use load::Load;
use object_store::ObjectStore;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use serde_json::{Value, json};
use support::{EtcdSetup, RUNTIME, TestNamespace, run, wait_until};

const RATE: u32 = 500;
const ROUNDS: usize = 4;
const ROUND: Duration = Duration::from_secs(15);

fn main() -> ExitCode {
    rustls::crypto::aws_lc_rs::default_provider()
        .install_default()
        .unwrap();
    let namespace = TestNamespace::exclusive("continuous");
    let mut store = namespace.s3_store();
    let key = namespace.file("key.txt", &run("age-keygen", &[]));
    let recipients = json!({"recipients": [run("age-keygen", &["-y", &key])]});
    json_patch::merge(
        &mut store,
        &json!({"unencrypted": null, "encryption": recipients}),
    );
    let setup = EtcdSetup::with_replicas(3).config(json!({"quota": "8Gi"}));
    namespace.apply(&setup.objects());
    namespace.wait_for_etcd();
    namespace.wait_for_links(3);
    let original = original::Original::of(&namespace);
    let load = Load::new(&namespace);
    let bucket = bucket(&namespace, &store);

    let [mut without, mut with] = [Vec::new(), Vec::new()];
    let (mut lag, mut replay) = (0.0_f64, Vec::new());
    for round in 0..ROUNDS {
        namespace.patch_etcd_spec(json!({"backup": null}));
        wait_until("the backup has ended", || {
            namespace.etcd_status()["backup"].is_null()
        });
        without.push(load::mean_latency(&load.write(RATE, ROUND)));

        let prefix = format!("{}/{round}", namespace.name);
        store["s3"]["prefix"] = json!(prefix);
        namespace.patch_etcd_spec(json!({"backup": {"store": store, "continuous": {}}}));
        wait_until("the backup has begun", || {
            namespace.etcd_status()["backup"]["restorable"][0].is_object()
        });
        let writes = load.write(RATE, ROUND);
        with.push(load::mean_latency(&writes));
        lag = lag.max(longest_lag(&bucket, &prefix, &writes));

        let last = writes.iter().map(|write| write.revision).max().unwrap();
        let words = format!(
            "snapshot download demo {} --force --at {last} -i {key} -n {}",
            namespace.file("db", ""),
            namespace.name
        );
        let start = Instant::now();
        run("quorate", &words.split(' ').collect::<Vec<_>>());
        replay.push(start.elapsed().as_secs_f64());
        load.clear();
        println!(
            "round {round}: {:.3} ms without, {:.3} ms with, lag {lag:.1} s, replay {:.2} s",
            without[round], with[round], replay[round]
        );
    }
    namespace.patch_etcd_spec(json!({"backup": null}));
    run("quorate-lab", &["stop-manager"]);

    let (mebibytes, cores) = fleet::measure(&namespace, original, &store, &load);
    judge(&[
        ("seconds that the store is behind".into(), lag, 10.0),
        ratio("write latency", "ms", median(with), median(without), 1.05),
        ratio(
            "replay over writing",
            "s",
            median(replay),
            ROUND.as_secs_f64(),
            0.1,
        ),
        ("more memory for 100 clusters, MiB".into(), mebibytes, 64.0),
        ("more cores for them".into(), cores, 0.2),
    ])
}

fn bucket(namespace: &TestNamespace, store: &Value) -> AmazonS3 {
    AmazonS3Builder::new()
        .with_endpoint(store["s3"]["endpoint"].as_str().unwrap())
        .with_allow_http(true)
        .with_region("us-east-1")
        .with_bucket_name(store["s3"]["bucket"].as_str().unwrap())
        .with_access_key_id(namespace.secret("demo-s3", "AWS_ACCESS_KEY_ID"))
        .with_secret_access_key(namespace.secret("demo-s3", "AWS_SECRET_ACCESS_KEY"))
        .build()
        .unwrap()
}

/// Returns the most seconds from a write's acknowledgement until its segment was in the bucket, by the bucket's own times.
fn longest_lag(bucket: &AmazonS3, prefix: &str, writes: &[load::Write]) -> f64 {
    let folder = format!("{prefix}/demo/changes").into();
    let lags = support::wait_for("all writes are stored", || {
        let files: Vec<_> = RUNTIME
            .block_on(futures::TryStreamExt::try_collect(
                bucket.list(Some(&folder)),
            ))
            .unwrap();
        let lag = |write: &load::Write| {
            let file = files.iter().find(|file: &&object_store::ObjectMeta| {
                let mut numbers = file.location.filename().unwrap().split('-');
                let [first, last] = [(); 2].map(|()| numbers.next().unwrap().parse().unwrap());
                (first..=last).contains(&write.revision)
            })?;
            // The bucket's times are whole seconds.
            let stored = Timestamp::from_second(file.last_modified.timestamp() + 1).unwrap();
            Some(stored.duration_since(write.acknowledged).as_secs_f64())
        };
        writes.iter().map(lag).collect::<Option<Vec<_>>>()
    });
    lags.into_iter().fold(0.0, f64::max)
}
