//! `make bench`: updates in place and by replacement, beside a rollout of KubeadmControlPlane.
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
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use support::{TestNamespace, Writes, wait_until};

fn main() -> ExitCode {
    let flags = json!([{"name": "max-requests-inflight", "value": "401"}]);
    let new_flag =
        json!({"kubeadmConfigSpec": {"clusterConfiguration": {"apiServer": {"extraArgs": flags}}}});

    let [theirs, replacement] = [(KUBEADM, "kcp"), (QUORATE, "qcp")].map(|(kind, name)| {
        let namespace = create(kind, json!({}));
        let old = namespace.machines_labelled("control-plane");
        let (seconds, _) = measure(&namespace, name, new_flag.clone(), || {
            figures::are_replaced(&namespace, &old)
        });
        seconds
    });

    let namespace = create(
        QUORATE,
        json!({
            "version": "v1.33.4",
            "rollout": {"strategy": {"type": "InPlace"}},
            "etcd": {"stacked": {"version": "3.5.37"}},
        }),
    );
    namespace.wait_for_links(3);
    let machines = namespace.names("Machine");
    let change = |spec| measure(&namespace, "qcp", spec, || has_present_cas(&namespace));
    let (flag, flag_writes) = change(new_flag);
    let (minor, minor_writes) = change(json!({"version": "v1.34.3"}));
    let (_, etcd_writes) = change(json!({"etcd": {"stacked": {"version": "3.6.17"}}}));
    let rotate = json!({"rotateCAAfter": format!("{:.0}", Timestamp::now())});
    let mut spec = json!({"certificates": rotate, "etcd": {"stacked": {"certificates": rotate}}});
    // The writing client fetches the new kubeconfig during the hold.
    spec["certificates"]["holdRotation"] = json!(true);
    let (until_hold, writes_before) = measure(&namespace, "qcp", spec, || {
        let object = namespace.get(QUORATE.0, "demo");
        namespace.condition_of(&object, "KubernetesCAUpToDate")["reason"] == "RotationHeld"
    });
    let (after_hold, writes_after) = change(json!({"certificates": {"holdRotation": false}}));
    let rotation = until_hold + after_hold;
    let lost = writes_before.lost + writes_after.lost;
    assert_eq!(namespace.names("Machine"), machines);

    let none = |what: &str, count: usize| (what.to_string(), count as f64, 0.0);
    judge(&[
        ratio("a changed flag", "s", flag, theirs, 0.2),
        none("requests failed meanwhile", flag_writes.failures.len()),
        ratio("a minor upgrade", "s", minor, theirs, 1.0 / 3.0),
        none("requests failed meanwhile", minor_writes.failures.len()),
        (
            "longest pause in an upgrade of etcd, seconds".into(),
            etcd_writes.pause.as_secs_f64(),
            1.0,
        ),
        ratio("rotating all credentials", "s", rotation, theirs, 1.0),
        none("writes lost meanwhile", lost),
        ratio("replacement, maxSurge 1", "s", replacement, theirs, 0.8),
    ])
}

fn create(kind: (&str, &str), spec: Value) -> TestNamespace {
    let namespace = TestNamespace::new("in-place");
    let mut objects = prepare_control_plane(&namespace, kind, json!({}));
    json_patch::merge(&mut objects[0]["spec"], &spec);
    namespace.apply(&objects);
    namespace.wait_for_control_plane();
    namespace
}

fn has_present_cas(namespace: &TestNamespace) -> bool {
    let object = namespace.get(QUORATE.0, "demo");
    let is_true = |kind| namespace.condition_of(&object, kind)["status"] == "True";
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
        && is_true("KubernetesCAUpToDate")
        && is_true("EtcdCAUpToDate")
}

/// Returns the seconds from changing the spec until `is_done` and all Machines are ready, and how a client's writes fared.
fn measure(
    namespace: &TestNamespace,
    kind: &str,
    spec: Value,
    is_done: impl Fn() -> bool,
) -> (f64, Writes) {
    let mut seconds = 0.0;
    let writes = namespace.while_writing_to_api(|| {
        let start = Instant::now();
        namespace.patch(&format!("{kind}/demo"), json!({"spec": spec}));
        wait_until("the change is over", is_done);
        namespace.wait_for_control_plane();
        seconds = start.elapsed().as_secs_f64();
    });
    println!("{kind} {spec}: {seconds:.1} s, {writes:?}");
    (seconds, writes)
}
