//! `make bench`: QuorateControlPlane beside KubeadmControlPlane, on the same hosts.
//! `docs/performance.md` has the method.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
mod figures;
#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use figures::{KUBEADM, QUORATE, judge, memory, prepare_control_plane, ratio};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use support::{TestNamespace, run};

fn main() -> ExitCode {
    let namespace = TestNamespace::new("kubeadm");
    let their_creation = create(&namespace, KUBEADM);
    let their_rollout = roll_out(&namespace, "kubeadmcontrolplane/demo", json!({}));
    let theirs = ["kubeadm-control-plane", "kubeadm-bootstrap"]
        .map(|manager| memory(manager, "VmRSS:"))
        .iter()
        .sum::<f64>();
    drop(namespace);

    run("quorate-lab", &["restart-manager"]);
    let namespace = TestNamespace::new("quorate");
    let creation = create(&namespace, QUORATE);
    let fast = roll_out(&namespace, "qcp/demo", json!({"maxSurge": 3}));
    let ours = memory("quorate", "VmRSS:");

    judge(&[
        ratio(
            "three ready replicas",
            "s",
            creation,
            their_creation,
            1.0 / 3.0,
        ),
        ratio("rollout with maxSurge 3", "s", fast, their_rollout, 0.5),
        ratio("resident memory", "MiB", ours, theirs, 1.0 / 3.0),
    ])
}

/// Returns the seconds from applying a control plane to three ready replicas.
fn create(namespace: &TestNamespace, kind: (&str, &str)) -> f64 {
    let objects = prepare_control_plane(namespace, kind, json!({}));
    timed(&format!("{}: creation", kind.0), namespace, || {
        namespace.apply(&objects)
    })
}

/// Returns the seconds from asking for three new Machines until they are ready and the old ones
/// gone.
fn roll_out(namespace: &TestNamespace, object: &str, mut rollout: Value) -> f64 {
    std::thread::sleep(Duration::from_secs(10));
    let old = namespace.machines_labelled("control-plane");
    rollout["after"] = json!(format!("{:.0}", Timestamp::now()));
    timed(&format!("{object}: rollout"), namespace, || {
        namespace.patch(object, json!({"spec": {"rollout": rollout}}));
        support::wait_until("the old Machines are gone", || {
            figures::are_replaced(namespace, &old)
        });
    })
}

fn timed(what: &str, namespace: &TestNamespace, ask: impl FnOnce()) -> f64 {
    let start = Instant::now();
    ask();
    namespace.wait_for_control_plane();
    let seconds = start.elapsed().as_secs_f64();
    println!("{what} {seconds:.1} s");
    seconds
}
