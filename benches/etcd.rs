//! `make bench`: EtcdadmCluster against its targets, in the lab. `docs/performance.md` has the
//! method.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
mod figures;
#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use figures::{
    ADDRESSES, BOOT_DELAY, judge, median, memory, preconfigured_host, provision, wait_for_port,
};
use serde_json::{Value, json};
use support::{
    EtcdSetup, TestNamespace, Writes, audited_writes, run, try_etcdctl_at, wait_for, wait_until,
};

const ROUNDS: usize = 3;
const IDLE: Duration = Duration::from_secs(60);

fn main() -> ExitCode {
    let mut baselines = Vec::new();
    let mut ours = Vec::new();
    for round in 1..=ROUNDS {
        baselines.push(baseline());
        ours.push(create(&TestNamespace::new("quorate")));
        println!(
            "round {round}: baseline {:.1} s, Quorate {:.1} s",
            baselines[round - 1],
            ours[round - 1]
        );
    }
    let baseline = median(baselines);
    let ours = median(ours);

    // A manager that has seen only this one cluster, from its creation on.
    let namespace = TestNamespace::exclusive("idle");
    run("quorate-lab", &["restart-manager"]);
    namespace.apply(&EtcdSetup::with_replicas(3).objects());
    namespace.wait_for_etcd();
    namespace.wait_for_links(3);
    std::thread::sleep(Duration::from_secs(2));
    let before = audited_writes().len();
    std::thread::sleep(IDLE);
    let writes = audited_writes().len() - before;
    let resident = memory("quorate", "VmRSS:");
    let peak = memory("quorate", "VmHWM:");

    let stopped = time_to_notice(&namespace, "kill", "reboot");
    let cut_off = time_to_notice(&namespace, "isolate", "rejoin");

    drop(namespace);
    let (replacing, writes_meanwhile) = replace();
    println!("{writes_meanwhile:?}");

    let figures = [
        (
            format!("time to ready over the baseline ({ours:.1} s / {baseline:.1} s)"),
            ours / baseline,
            1.25,
        ),
        (
            "resident memory with one cluster, MiB".into(),
            resident,
            30.0,
        ),
        ("peak resident memory, MiB".into(), peak, 30.0),
        (
            format!("API writes in {} idle seconds", IDLE.as_secs()),
            writes as f64,
            0.0,
        ),
        (
            "seconds until status shows a killed leader".into(),
            stopped,
            10.0,
        ),
        (
            "seconds until status shows a cut-off leader".into(),
            cut_off,
            10.0,
        ),
        (
            format!("replacement over creation ({replacing:.1} s / {ours:.1} s)"),
            replacing / ours,
            2.0,
        ),
        (
            format!(
                "writes lost meanwhile, of {}",
                writes_meanwhile.acknowledged
            ),
            writes_meanwhile.lost as f64,
            0.0,
        ),
        (
            "requests failed meanwhile".into(),
            writes_meanwhile.failures.len() as f64,
            0.0,
        ),
        (
            "longest pause meanwhile, seconds".into(),
            writes_meanwhile.pause.as_secs_f64(),
            1.0,
        ),
    ];
    judge(&figures)
}

/// Returns the seconds from applying an EtcdadmCluster to its Ready condition.
fn create(namespace: &TestNamespace) -> f64 {
    let [cluster, lab, template, etcd] = EtcdSetup::with_replicas(3)
        .hosts(json!({"bootDelaySeconds": BOOT_DELAY}))
        .config(json!({"version": "3.6.17"}))
        .objects();
    provision(namespace, &[cluster, lab, template]);
    let start = Instant::now();
    namespace.apply(&[etcd]);
    namespace.wait_for_etcd();
    start.elapsed().as_secs_f64()
}

/// Returns the median seconds from asking for three new members to the Ready condition, and how an
/// API server's writes fared in all rounds.
fn replace() -> (f64, Writes) {
    let namespace = TestNamespace::new("replace");
    let setup = EtcdSetup::with_replicas(3)
        .hosts(json!({"bootDelaySeconds": BOOT_DELAY}))
        .spec(json!({"rollout": {"maxSurge": 3}}));
    namespace.apply(&setup.with_kubeadm(1));
    namespace.wait_for_etcd();
    namespace.wait_for_control_plane();
    let mut seconds = Vec::new();
    let writes = namespace.while_writing_to_api(|| {
        for round in 1..=ROUNDS {
            let start = Instant::now();
            namespace.request_rollout();
            namespace.wait_for_etcd();
            seconds.push(start.elapsed().as_secs_f64());
            println!("round {round}: replacement {:.1} s", seconds[round - 1]);
        }
    });
    (median(seconds), writes)
}

/// Returns the seconds from applying three Machines, with addresses, certificates and member list
/// all settled beforehand, to three healthy members.
fn baseline() -> f64 {
    let namespace = TestNamespace::new("baseline");
    let [cluster, lab, ..] = EtcdSetup::with_replicas(3).objects();
    provision(&namespace, &[cluster, lab]);

    let key = run("openssl", &["genrsa", "2048"]);
    let key_file = namespace.file("tls.key", &key);
    let names = format!("subjectAltName=IP:{}", ADDRESSES.join(",IP:"));
    let certificate = run(
        "openssl",
        &[
            "req", "-x509", "-key", &key_file, "-subj", "/CN=etcd", "-addext", &names,
        ],
    );
    let certificate_file = namespace.file("tls.crt", &certificate);
    let objects: Vec<_> = ADDRESSES
        .iter()
        .flat_map(|address| static_host(address, &certificate, &key))
        .collect();

    let start = Instant::now();
    namespace.apply(&objects);
    for address in ADDRESSES {
        wait_for_port(address, 2379);
    }
    let endpoints = ADDRESSES
        .map(|address| format!("https://{address}:2379"))
        .join(",");
    let files = [certificate_file.as_str(), &certificate_file, &key_file];
    wait_for("etcd is healthy", || {
        try_etcdctl_at(&endpoints, files, &["endpoint", "health"], "").ok()
    });
    start.elapsed().as_secs_f64()
}

fn static_host(address: &str, certificate: &str, key: &str) -> [Value; 3] {
    let members: Vec<_> = ADDRESSES
        .iter()
        .map(|address| format!("{address}=https://{address}:2380"))
        .collect();
    let tls = |prefix| {
        format!(
            "--{prefix}client-cert-auth --{prefix}trusted-ca-file /tls.crt --{prefix}cert-file /tls.crt --{prefix}key-file /tls.key"
        )
    };
    let etcd = format!(
        "systemd-run /opt/etcd --name {address} --data-dir /var/lib/etcd --initial-cluster {} {} {} \
         --listen-peer-urls https://{address}:2380 --initial-advertise-peer-urls https://{address}:2380 \
         --listen-client-urls https://{address}:2379 --advertise-client-urls https://{address}:2379",
        members.join(","),
        tls(""),
        tls("peer-"),
    );
    let config = json!({
        "write_files": [{"path": "/tls.crt", "content": certificate}, {"path": "/tls.key", "content": key}],
        "runcmd": ["tar -xzf /var/cache/etcdadm/etcd/v3.6.17/*.tar.gz -C /opt --strip-components=1", etcd],
    });
    preconfigured_host(address, BOOT_DELAY, config)
}

/// Returns the longest time from a fault of the leader to its showing in status, with the fault at
/// different points of the prober's cycle.
fn time_to_notice(namespace: &TestNamespace, fault: &str, repair: &str) -> f64 {
    let mut longest: f64 = 0.0;
    for round in 0..ROUNDS {
        std::thread::sleep(Duration::from_millis(100 + 700 * round as u64));
        let machine = namespace.wait_for_leader();
        let machine = machine.as_str();
        let start = Instant::now();
        namespace.control_host(fault, machine);
        wait_until("the fault shows", || {
            namespace
                .etcd_members()
                .iter()
                .any(|member| member["machine"] == machine && member["healthy"] == false)
        });
        let seconds = start.elapsed().as_secs_f64();
        namespace.control_host(repair, machine);
        namespace.wait_for_etcd();
        longest = longest.max(seconds);
    }
    longest
}
