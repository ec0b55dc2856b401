//! Values at the ends of what the CRDs admit, and specs far larger than usual.

use std::fs::{File, read_to_string};
use std::process::Command;

use serde_json::{Value, json};

use crate::client::Process;
use crate::steps::{hostless, secret};
use crate::support::{
    ETCD, EtcdSetup, TestNamespace, control_plane_objects, lab_path, manager_log, run, wait_for,
    wait_until,
};

// `values` expects this beside itself.
use quorate::api::control_plane;

#[allow(dead_code)]
#[path = "../../src/api/extremes.rs"]
mod values;

const NEVER: &str = "9999-12-31T23:59:59Z";

fn manager_has_panicked() -> bool {
    manager_log().contains("panic place=")
}

/// Checks that the API server refuses an EtcdadmCluster's spec, and names the field.
fn assert_refused(namespace: &TestNamespace, spec: Value, field: &str) {
    let error = namespace
        .try_apply(&EtcdSetup::with_replicas(1).spec(spec).objects()[3..])
        .unwrap_err();
    assert!(error.contains(field), "{error:.300}");
}

#[test]
fn the_crds_refuse_what_is_over_a_limit() {
    let namespace = TestNamespace::new("limits");
    assert_refused(
        &namespace,
        json!({"remediation": {"startupTimeoutSeconds": 1_i64 << 32}}),
        "spec.remediation.startupTimeoutSeconds",
    );
    assert_refused(
        &namespace,
        json!({"rollout": {"after": "2026-01-01T00:00:00+99:00"}}),
        "spec.rollout.after",
    );
    assert_refused(
        &namespace,
        json!({"etcdadmConfigSpec": {"preEtcdadmCommands": vec!["true"; 1001]}}),
        "preEtcdadmCommands: Too many",
    );
    assert_refused(
        &namespace,
        json!({"etcdadmConfigSpec": {"cipherSuites": "a".repeat(16385)}}),
        "cipherSuites: Too long",
    );
}

/// Waits until a control plane's Ready condition has this reason. It asks kubectl, which can read
/// an object of any depth.
fn wait_for_ready_reason(namespace: &TestNamespace, name: &str, wanted: &str) {
    let path = r#"jsonpath={.status.conditions[?(@.type=="Ready")].reason}"#;
    wait_until(wanted, || {
        namespace.kubectl(&["get", "qcp", name, "-o", path]) == wanted
    });
}

#[test]
fn an_object_that_cannot_be_read_says_so_and_stops_no_other() {
    let namespace = TestNamespace::new("unreadable");
    let [cluster, .., mut control_plane] = control_plane_objects(json!({"replicas": 1}));
    namespace.apply(&[cluster]);
    // The object is deeper than serde_json reads. Its managed fields, which watches carry, are as
    // deep.
    let deep = (0..150).fold(json!(1), |inner, _| json!({"a": inner}));
    control_plane["spec"]["kubeadmConfigSpec"] = json!({"kubeletConfiguration": deep});
    namespace
        .try_kubectl(&["create", "-f", "-"], &control_plane.to_string())
        .unwrap();
    wait_for_ready_reason(&namespace, "demo", "Unreadable");

    let [.., mut other] = control_plane_objects(json!({"replicas": 1}));
    other["metadata"]["name"] = json!("other");
    namespace.apply(&[other]);
    wait_for_ready_reason(&namespace, "other", "WaitingForCluster");

    namespace.patch("qcp/demo", json!({"spec": {"kubeadmConfigSpec": null}}));
    wait_until("the control plane can be read", || {
        let reason = namespace.kubectl(&[
            "get",
            "qcp",
            "demo",
            "-o",
            r#"jsonpath={.status.conditions[*].reason}"#,
        ]);
        !reason.is_empty() && !reason.contains("Unreadable")
    });
}

mod slow {
    use super::*;

    #[test]
    fn times_at_the_end_of_the_calendar_stop_nothing() {
        let namespace = TestNamespace::new("never");
        let spec = json!({
            "rollout": {"after": NEVER},
            "certificates": {"rotateCAAfter": NEVER},
            "remediation": {"startupTimeoutSeconds": i32::MAX, "unhealthyTimeoutSeconds": i32::MAX},
        });
        let machines = namespace.start_etcd(EtcdSetup::with_replicas(1).spec(spec));
        let key = "etcdcluster.cluster.x-k8s.io/unhealthy-since";
        let annotations = json!({
            key: "9999-12-30T22:00:00Z",
            "etcdcluster.cluster.x-k8s.io/inherited": r#"{"labels":["cluster.x-k8s.io/etcd-cluster"]}"#,
        });
        namespace.patch(
            &format!("machine/{}", machines[0]),
            json!({"metadata": {"annotations": annotations}}),
        );
        wait_until("both annotations are taken off", || {
            let machine = namespace.get("Machine", &machines[0]);
            let mut keys = annotations.as_object().unwrap().keys();
            keys.all(|key| machine["metadata"]["annotations"][key].is_null())
        });
        assert_eq!(namespace.wait_for_etcd(), machines);
        assert!(!manager_has_panicked());
    }

    /// The simulation tries the extreme numbers of the kinds that have Machines.
    #[test]
    fn the_extreme_numbers_of_a_hosted_control_plane_fail_no_pass() {
        let namespace = TestNamespace::new("extreme-numbers");
        let crd = run(
            "kubectl",
            &[
                "get",
                "crd",
                "quoratehostedcontrolplanes.controlplane.cluster.x-k8s.io",
                "-o",
                "json",
            ],
        );
        let (kind, schema) = values::kinds(&[crd.parse().unwrap()]).remove(0);
        let mut fields = values::fields(&schema, "spec");
        // A Karmada would be downloaded, a backup and an endpoint need more than a number, and API
        // servers have no count of their own.
        let left_out = [
            "spec.karmada",
            "spec.backup",
            "spec.controlPlaneEndpoint",
            "spec.apiServer.replicas",
        ];
        fields.retain(|field| {
            field.schema["type"] == "integer"
                && !left_out
                    .iter()
                    .any(|prefix| field.to_string().starts_with(prefix))
        });
        for (name, pick) in [
            ("least", <[Value]>::first as fn(&[Value]) -> Option<&Value>),
            ("most", <[Value]>::last),
        ] {
            let nowhere = json!({"placement": {"nodeSelector": {"test/nowhere": "yes"}}});
            let [cluster, mut control_plane] = crate::hosted::minimal_sample(name, nowhere);
            for field in &fields {
                field.set(&mut control_plane, pick(&field.extremes()).unwrap().clone());
            }
            namespace.apply(&[cluster, control_plane]);
            let reason = wait_for("the control plane has been reconciled", || {
                let ready = namespace.condition_of(&namespace.get(&kind, name), "Ready");
                ready["reason"]
                    .as_str()
                    .filter(|reason| *reason != "WaitingForCluster")
                    .map(String::from)
            });
            assert!(
                !["Panicked", "Unreadable"].contains(&reason.as_str()),
                "{name}: {reason}"
            );
        }
        assert!(!manager_has_panicked());
    }

    /// Returns text that gzip cannot shrink by much.
    fn noise(bytes: usize, seed: usize) -> String {
        let mut state = seed as u64;
        let mut text = String::with_capacity(bytes);
        for _ in 0..bytes {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            text.push(char::from(b'a' + (state >> 33) as u8 % 26));
        }
        text
    }

    /// Returns a cluster with so many times the usual spec, which has ten files of 2 KiB, twenty
    /// commands, two users and ten labels.
    fn setup_of_size(times: usize) -> EtcdSetup {
        let file = |at| json!({"path": format!("/etc/test/{at}"), "content": noise(2048, at)});
        let user = |at| json!({"name": format!("user{at}"), "sshAuthorizedKeys": [noise(400, at)]});
        let labels: Value = (0..10 * times)
            .map(|at| (format!("test/{at}"), "yes"))
            .collect();
        let config = json!({
            "files": Value::from_iter((0..10 * times).map(file)),
            "preEtcdadmCommands": Value::from_iter((0..20 * times).map(|at| format!("true {}", noise(100, at)))),
            "users": Value::from_iter((0..2 * times).map(user)),
        });
        hostless(9)
            .config(config)
            .spec(json!({"machineTemplate": {"metadata": {"labels": labels}}}))
    }

    /// Waits for a state and prints the manager's peak memory. Fails if the manager ends first.
    fn wait_while_alive(manager: &mut Process, what: &str, is_reached: &dyn Fn() -> bool) {
        wait_until(what, || {
            assert!(
                manager.0.try_wait().unwrap().is_none(),
                "the manager has ended before {what}"
            );
            is_reached()
        });
        let status = read_to_string(format!("/proc/{}/status", manager.0.id())).unwrap();
        println!(
            "{what}: {}",
            status
                .lines()
                .find(|line| line.starts_with("VmHWM"))
                .unwrap()
        );
    }

    /// Counts the EtcdadmConfigs for which `holds` is true.
    fn count_configs(namespace: &TestNamespace, holds: &dyn Fn(&Value) -> bool) -> usize {
        namespace
            .list("EtcdadmConfig")
            .into_iter()
            .filter(holds)
            .count()
    }

    fn spec_valid_mentions(namespace: &TestNamespace, text: &str) -> bool {
        namespace.etcd_condition("SpecValid")["message"]
            .as_str()
            .is_some_and(|message| message.contains(text))
    }

    #[test]
    fn specs_of_ten_times_the_usual_size_fit_under_a_memory_cap() {
        const CAP_MIB: u64 = 128;
        let namespace = TestNamespace::exclusive("large");
        run("quorate-lab", &["stop-manager"]);
        let mut command = Command::new("prlimit");
        // This limit counts all writable private memory, whether it has been touched or not.
        command.arg(format!("--data={}", CAP_MIB << 20)).args([
            "quorate",
            "manager",
            "--leader-elect=false",
        ]);
        command.args([
            "--health-addr=0",
            "--diagnostics-address=0",
            "--ui-address=0",
            "--namespace",
            &namespace.name,
        ]);
        command
            .arg("--kubeconfig")
            .arg(lab_path("QUORATE_LAB_STATE").join("pki/quorate.kubeconfig"));
        let mut manager = Process(
            command
                .stderr(File::create(namespace.file("manager.log", "")).unwrap())
                .spawn()
                .unwrap(),
        );

        for object in setup_of_size(10).objects() {
            namespace
                .try_kubectl(&["create", "-f", "-"], &object.to_string())
                .unwrap();
        }
        wait_while_alive(&mut manager, "nine Machines have bootstrap data", &|| {
            count_configs(&namespace, &|config| config["status"]["ready"] == true) == 9
        });
        println!(
            "the EtcdadmCluster has {} bytes",
            namespace.get("EtcdadmCluster", ETCD).to_string().len()
        );

        // As many files as the CRD admits, each a whole Secret: a gigabyte, if all were rendered.
        namespace
            .try_kubectl(
                &["create", "-f", "-"],
                &secret("large", json!({"a": noise(1_000_000, 0)})).to_string(),
            )
            .unwrap();
        let file = |at| json!({"path": format!("/{at}"), "contentFrom": {"secret": {"name": "large", "key": "a"}}});
        let patch = json!({"spec": {"etcdadmConfigSpec": {"files": Value::from_iter((0..1000).map(file))}}});
        let patch = format!(
            "--patch-file={}",
            namespace.file("patch.json", &patch.to_string())
        );
        namespace.kubectl(&["patch", "etcdadmcluster", ETCD, "--type=merge", &patch]);
        namespace.kubectl(&[
            "delete",
            "machine",
            "--wait=false",
            &namespace.names("Machine")[0],
        ]);
        let refusal = "take more than 8388608 bytes from Secrets";
        wait_while_alive(
            &mut manager,
            "a thousand files of a megabyte are refused",
            &|| {
                spec_valid_mentions(&namespace, refusal)
                    || count_configs(&namespace, &|config| {
                        config["status"].to_string().contains(refusal)
                    }) > 0
            },
        );
    }
}
