//! `make bench`: QuorateHostedControlPlane against its targets, in a full lab.
//! `docs/performance.md` has the method.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
mod figures;
#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::net::TcpStream;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use figures::{judge, median, memory};
use serde_json::{Value, json};
use support::{TestNamespace, audited_writes, run, try_run, wait_for, wait_until};

const ROUNDS: usize = 5;
const FLEET: usize = 100;
const MEMBERS: usize = 3;
/// The time for which the manager must have written nothing before a fleet counts as created.
const QUIET: Duration = Duration::from_secs(10);
const IDLE: Duration = Duration::from_secs(60);
/// The kinds that a control plane is made of. Each kind comes after those that it needs.
const PARTS: &str = "secrets,configmaps,services,persistentvolumeclaims,statefulsets,deployments,poddisruptionbudgets";

fn main() -> ExitCode {
    let mut baselines = Vec::new();
    let mut ours = Vec::new();
    for round in 1..=ROUNDS {
        let (seconds, parts) = create();
        ours.push(seconds);
        baselines.push(baseline(&parts));
        println!(
            "round {round}: baseline {:.1} s, Quorate {seconds:.1} s",
            baselines[round - 1]
        );
    }
    let baseline = median(baselines);
    let ours = median(ours);
    let (peak, writes) = measure_fleet();
    judge(&[
        (
            format!("time to a ready API over the baseline ({ours:.1} s / {baseline:.1} s)"),
            ours / baseline,
            1.5,
        ),
        (
            format!("peak resident memory with {FLEET} control planes, MiB"),
            peak,
            64.0,
        ),
        (
            format!("API writes in {} idle seconds", IDLE.as_secs()),
            writes as f64,
            0.0,
        ),
    ])
}

/// Returns the sample's control plane and its Cluster, in this order: Cluster API looks for a
/// missing control plane only twice a minute.
fn sample(name: &str) -> [Value; 2] {
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../config/samples/hosted.yaml")).unwrap();
    let [mut control_plane, mut cluster] = ["QuorateHostedControlPlane", "Cluster"].map(|kind| {
        objects
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()
            .clone()
    });
    control_plane["metadata"]["name"] = json!(name);
    cluster["metadata"]["name"] = json!(name);
    cluster["spec"]["controlPlaneRef"]["name"] = json!(name);
    [control_plane, cluster]
}

/// Returns the seconds from applying a control plane to a ready API, and copies of all that Quorate
/// has made for it.
fn create() -> (f64, Vec<Value>) {
    let namespace = TestNamespace::new("hosted");
    let start = Instant::now();
    let seconds = time_to_ready_api(&namespace, &sample("demo"));
    namespace
        .try_kubectl(
            &[
                "wait",
                "--for=condition=Ready",
                "--timeout=600s",
                "qhcp/demo",
            ],
            "",
        )
        .unwrap();
    println!(
        "all of it is Ready after {:.1} s",
        start.elapsed().as_secs_f64()
    );
    (seconds, as_manifests(get(&namespace, PARTS)))
}

/// Returns the seconds from applying the copies to a ready API. The namespace has the same name,
/// and the Services the same addresses, as the certificates say.
fn baseline(parts: &[Value]) -> f64 {
    time_to_ready_api(&TestNamespace::new("hosted"), parts)
}

/// Creates the objects, and returns the seconds until `/readyz` passes at the address in the
/// administrator's kubeconfig.
fn time_to_ready_api(namespace: &TestNamespace, objects: &[Value]) -> f64 {
    let start = Instant::now();
    create_all(namespace, objects);
    wait_until("there is a kubeconfig", || {
        namespace.get("Secret", "demo-kubeconfig").is_object()
    });
    let kubeconfig = namespace.secret("demo-kubeconfig", "value");
    let server =
        serde_saphyr::from_str::<Value>(&kubeconfig).unwrap()["clusters"][0]["cluster"]["server"]
            .take();
    let socket = server
        .as_str()
        .unwrap()
        .trim_start_matches("https://")
        .parse()
        .unwrap();
    // Connecting is far cheaper than kubectl, whose polling would take processor time from the
    // pods.
    wait_for("the API listens", || {
        TcpStream::connect_timeout(&socket, Duration::from_millis(100)).ok()
    });
    let ready = [
        "--kubeconfig",
        &namespace.file("kubeconfig", &kubeconfig),
        "get",
        "--raw=/readyz",
    ];
    wait_for("the API is ready", || try_run("kubectl", &ready, "").ok());
    start.elapsed().as_secs_f64()
}

/// Whether an object is the Service of an etcd member.
fn is_member_service(service: &Value) -> bool {
    service["spec"]["ports"]
        .as_array()
        .is_some_and(|ports| ports.iter().any(|port| port["name"] == "peer"))
}

/// Returns a member's entry in `ETCD_INITIAL_CLUSTER`, from its Service.
fn initial_cluster_entry(service: &Value) -> String {
    let [name, address] = [&service["metadata"]["name"], &service["spec"]["clusterIP"]]
        .map(|field| field.as_str().unwrap());
    format!("{name}=https://{address}:2380")
}

/// Returns the objects as a manifest would have them, with no owner and no volume, and with etcd's
/// members told to found a cluster.
fn as_manifests(mut objects: Vec<Value>) -> Vec<Value> {
    objects.retain(|object| object["metadata"]["name"] != "kube-root-ca.crt");
    let peers: Vec<_> = objects
        .iter()
        .filter(|object| is_member_service(object))
        .map(initial_cluster_entry)
        .collect();
    assert_eq!(peers.len(), MEMBERS);
    for object in &mut objects {
        object["metadata"] =
            json!({"name": object["metadata"]["name"], "labels": object["metadata"]["labels"]});
        object.as_object_mut().unwrap().remove("status");
        if object["kind"] == "PersistentVolumeClaim" {
            object["spec"]["volumeName"].take();
        }
        if object["data"]["ETCD_INITIAL_CLUSTER"].is_string() {
            object["data"]["ETCD_INITIAL_CLUSTER"] = json!(peers.join(","));
            object["data"]["ETCD_INITIAL_CLUSTER_STATE"] = json!("new");
        }
    }
    objects
}

/// Returns a numbered control plane whose pods fit no Node, and its Cluster.
fn unschedulable_sample(number: usize) -> [Value; 2] {
    let [mut control_plane, cluster] = sample(&format!("demo-{number}"));
    control_plane["spec"]["placement"] =
        json!({"nodeSelector": {"kubernetes.io/hostname": "none"}});
    [control_plane, cluster]
}

/// Returns the peak memory of a new manager that creates a fleet whose pods fit no Node, and the
/// number of its writes afterwards.
fn measure_fleet() -> (f64, usize) {
    let namespace = TestNamespace::new("many");
    run("quorate-lab", &["restart-manager"]);
    create_all(
        &namespace,
        &(0..FLEET)
            .flat_map(unschedulable_sample)
            .collect::<Vec<_>>(),
    );
    wait_until("the fleet is made", || {
        // Pods cannot be counted: a member that was made late is no founder, and has none before
        // there is a quorum.
        if writes_during(QUIET) != 0 {
            return false;
        }
        let table = namespace
            .try_kubectl(&["get", "qhcp", "--no-headers"], "")
            .unwrap();
        table.matches("WaitingForFirstQuorum").count() == FLEET
    });
    let writes = writes_during(IDLE);
    let resident = memory("quorate", "VmRSS:");
    let peak = memory("quorate", "VmHWM:");
    println!(
        "the fleet has {} objects and pods; {resident:.1} MiB resident",
        get(&namespace, &format!("{PARTS},pods")).len()
    );
    (peak, writes)
}

fn writes_during(time: Duration) -> usize {
    let before = audited_writes().len();
    std::thread::sleep(time);
    audited_writes().len() - before
}

/// Creates the objects with one command. `kubectl apply` would read each object first.
fn create_all(namespace: &TestNamespace, objects: &[Value]) {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    namespace
        .try_kubectl(
            &["create", "--validate=false", "-f", "-"],
            &list.to_string(),
        )
        .unwrap();
}

fn get(namespace: &TestNamespace, kinds: &str) -> Vec<Value> {
    let list = namespace
        .try_kubectl(&["get", kinds, "-o", "json"], "")
        .unwrap();
    serde_json::from_value(serde_json::from_str::<Value>(&list).unwrap()["items"].take()).unwrap()
}
