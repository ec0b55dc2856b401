//! What the benchmarks share.

use std::net::TcpStream;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use etcd_client::{Certificate, Client, ConnectOptions, Identity, TlsOptions};
use serde_json::{Value, json};

use crate::support::{ETCD, RUNTIME, TestNamespace, control_plane_objects, lab_path, wait_until};

/// The seconds that a host takes to boot in the benchmarks.
pub const BOOT_DELAY: u64 = 30;

/// The addresses of the hosts of a baseline.
pub const ADDRESSES: [&str; 3] = ["10.77.200.1", "10.77.200.2", "10.77.200.3"];

/// The kinds of the control planes that are compared, with their API versions.
pub const KUBEADM: (&str, &str) = ("KubeadmControlPlane", "v1beta2");
pub const QUORATE: (&str, &str) = ("QuorateControlPlane", "v1beta1");

/// Returns a figure for `judge` that compares two measurements.
pub fn ratio(what: &str, unit: &str, ours: f64, theirs: f64, target: f64) -> (String, f64, f64) {
    (
        format!("{what} ({ours:.1} {unit} / {theirs:.1} {unit})"),
        ours / theirs,
        target,
    )
}

/// Prints each figure beside its target, which is the most that it may be.
pub fn judge(figures: &[(String, f64, f64)]) -> ExitCode {
    println!();
    for (name, value, target) in figures {
        println!(
            "{name:60} {value:7.3}   target {target:6.3}   {}",
            if value <= target { "met" } else { "MISSED" }
        );
    }
    if figures.iter().all(|(_, value, target)| value <= target) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

pub fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

/// Applies the objects, and waits until the Cluster is provisioned, so that neither contestant is
/// timed on that.
pub fn provision(namespace: &TestNamespace, objects: &[Value]) {
    namespace.apply(objects);
    wait_until("the Cluster is provisioned", || {
        let status = namespace.get("Cluster", "demo")["status"].take();
        status["initialization"]["infrastructureProvisioned"] == true
    });
}

/// Provisions a Cluster whose LabCluster has this spec. Returns the objects that give it a control
/// plane of three.
pub fn prepare_control_plane(
    namespace: &TestNamespace,
    (kind, version): (&str, &str),
    infrastructure: Value,
) -> [Value; 2] {
    let [mut cluster, mut lab, mut template, mut control_plane] =
        control_plane_objects(json!({"version": "v1.34.3"}));
    cluster["spec"]["controlPlaneRef"]["kind"] = json!(kind);
    json_patch::merge(&mut lab, &json!({"spec": infrastructure}));
    template["spec"]["template"]["spec"] = json!({"bootDelaySeconds": BOOT_DELAY});
    control_plane["kind"] = json!(kind);
    control_plane["apiVersion"] = json!(format!("controlplane.cluster.x-k8s.io/{version}"));
    // Cluster API would wait half a minute before it looked for a missing control plane again.
    let reference = cluster["spec"]
        .as_object_mut()
        .unwrap()
        .remove("controlPlaneRef");
    provision(namespace, &[cluster.clone(), lab, template]);
    cluster["spec"]["controlPlaneRef"] = json!(reference);
    [control_plane, cluster]
}

/// Returns the seconds from applying a control plane until its three hosts serve, and until their Machines are Ready.
pub fn time_creation(namespace: &TestNamespace, objects: &[Value]) -> [f64; 2] {
    let start = Instant::now();
    namespace.apply(objects);
    wait_until("there is a kubeconfig", || {
        !namespace.get("Secret", "demo-kubeconfig").is_null()
    });
    wait_for_static_pods(|words| namespace.try_workload_kubectl(words));
    let serving = start.elapsed();
    namespace.wait_for_control_plane();
    [serving, start.elapsed()].map(|time| time.as_secs_f64())
}

/// Waits for an API server, a controller manager and a scheduler on each of three hosts.
pub fn wait_for_static_pods(kubectl: impl Fn(&str) -> Result<String, String>) {
    let list = "--request-timeout 2s -n kube-system get pods -l tier=control-plane,component!=etcd --no-headers";
    wait_until("three hosts serve", || {
        kubectl(list).is_ok_and(|table| table.matches(" 1/1 ").count() == 9)
    });
}

/// Connecting is far cheaper than running a client, whose polling would take processor time from the booting hosts.
pub fn wait_for_port(address: &str, port: u16) {
    let socket = format!("{address}:{port}").parse().unwrap();
    wait_until("a host listens", || {
        TcpStream::connect_timeout(&socket, Duration::from_millis(100)).is_ok()
    });
}

/// Returns the bootstrap Secret, the LabMachine and the Machine of a host that boots from this cloud-config.
pub fn preconfigured_host(address: &str, boot_delay: u64, config: Value) -> [Value; 3] {
    let name = format!("host-{}", address.replace('.', "-"));
    let group = "infrastructure.cluster.x-k8s.io";
    let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": "demo"}});
    let infrastructure = json!({"apiGroup": group, "kind": "LabMachine", "name": name});
    let machine = json!({"clusterName": "demo", "bootstrap": {"dataSecretName": name}, "infrastructureRef": infrastructure});
    let host = json!({"address": address, "bootDelaySeconds": boot_delay});
    [
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"value": format!("#cloud-config\n{config}")}}),
        json!({"apiVersion": format!("{group}/v1beta1"), "kind": "LabMachine", "metadata": metadata, "spec": host}),
        json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine", "metadata": metadata, "spec": machine}),
    ]
}

/// Returns the id of one of the lab's processes.
pub fn pid(daemon: &str) -> u32 {
    let file =
        std::fs::read_to_string(lab_path("QUORATE_LAB_STATE").join(format!("pids/{daemon}.pid")))
            .unwrap();
    file.split_whitespace().next().unwrap().parse().unwrap()
}

/// Returns a line of a manager's `/proc` status, in MiB.
pub fn memory(manager: &str, field: &str) -> f64 {
    memory_of(pid(manager), field)
}

/// Returns a line of a process's `/proc` status, in MiB.
pub fn memory_of(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix(field))
        .unwrap()
        .trim()
        .trim_end_matches(" kB");
    kibibytes.parse::<f64>().unwrap() / 1024.0
}

/// Returns the CPU time of all of a process's threads, in user and kernel mode.
pub fn cpu_seconds(pid: u32) -> f64 {
    // The unit of `/proc/PID/stat`, on every Linux.
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat.split(' ').skip(13).take(2);
    ticks
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum::<f64>()
        / TICKS_PER_SECOND
}

/// Returns the published CA, client certificate and client key.
pub fn credentials(namespace: &TestNamespace) -> [String; 3] {
    let client = "demo-apiserver-etcd-client";
    [(ETCD, "tls.crt"), (client, "tls.crt"), (client, "tls.key")]
        .map(|(secret, key)| namespace.secret(secret, key))
}

pub fn etcd_client(namespace: &TestNamespace) -> Client {
    member_clients(namespace).remove(0)
}

pub fn member_clients(namespace: &TestNamespace) -> Vec<Client> {
    let [ca, certificate, key] = credentials(namespace);
    let endpoints = namespace.etcd_status()["endpoints"].take();
    let tls = TlsOptions::new()
        .ca_certificate(Certificate::from_pem(ca))
        .identity(Identity::from_pem(certificate, key));
    let options = Some(ConnectOptions::new().with_tls(tls));
    let connect = |endpoint| RUNTIME.block_on(Client::connect([endpoint], options.clone()));
    let clients = endpoints.as_str().unwrap().split(',').map(connect);
    clients.map(Result::unwrap).collect()
}

/// Whether all of these control-plane Machines are gone.
pub fn are_replaced(namespace: &TestNamespace, old: &[String]) -> bool {
    let machines = namespace.machines_labelled("control-plane");
    machines.iter().all(|machine| !old.contains(machine))
}
