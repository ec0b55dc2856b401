//! `make bench`: creating a control plane of which the management cluster reaches only the endpoint.
//! `docs/performance.md` has the method.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
mod figures;
#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::Instant;

use figures::{KUBEADM, QUORATE, judge, prepare_control_plane, ratio};
use serde_json::json;
use support::{TestNamespace, wait_until};

/// An API server, a controller manager and a scheduler on each of three hosts.
const STATIC_PODS: usize = 9;

fn main() -> ExitCode {
    let [theirs, private, routed] = [(KUBEADM, true), (QUORATE, true), (QUORATE, false)]
        .map(|(kind, is_private)| create(kind, is_private));
    judge(&[
        ratio("three private hosts serve", "s", private, theirs, 0.5),
        ratio("three hosts with a route serve", "s", routed, theirs, 0.5),
    ])
}

/// Returns the seconds from applying a control plane until its three hosts serve.
fn create(kind: (&str, &str), is_private: bool) -> f64 {
    let namespace = TestNamespace::new("private");
    let objects = prepare_control_plane(&namespace, kind, json!({"privateHosts": is_private}));
    let start = Instant::now();
    namespace.apply(&objects);
    wait_until("there is a kubeconfig", || {
        !namespace.get("Secret", "demo-kubeconfig").is_null()
    });
    wait_until("three hosts serve", || {
        ready_static_pods(&namespace) == STATIC_PODS
    });
    let serving = start.elapsed().as_secs_f64();
    namespace.wait_for_control_plane();
    let ready = start.elapsed().as_secs_f64();
    println!(
        "{}, privateHosts {is_private}: serving {serving:.1} s, Machines Ready {ready:.1} s",
        kind.0
    );
    let deletion = ["delete", "cluster", "demo", "--timeout=300s"];
    namespace.try_kubectl(&deletion, "").unwrap();
    serving
}

fn ready_static_pods(namespace: &TestNamespace) -> usize {
    let list = "--request-timeout 2s -n kube-system get pods -l tier=control-plane,component!=etcd --no-headers";
    let table = namespace.try_workload_kubectl(list).unwrap_or_default();
    table.matches(" 1/1 ").count()
}
