//! Hosted clusters that have workers.

use serde_json::json;

use crate::hosted::{KIND, minimal_sample, sample};
use crate::restore::{restore_object, snapshot_source};
use crate::support::{TestNamespace, wait_for, wait_until};

impl TestNamespace {
    /// Runs a pod, and checks that its logs and `exec` work.
    #[track_caller]
    pub fn assert_pod_runs(&self, name: &str) {
        wait_for("a pod can be made", || {
            self.try_workload_kubectl(&format!(
                "run {name} --image=busybox:lab --command -- sh -c hostname;sleep${{IFS}}9999"
            ))
            .ok()
        });
        wait_for("the pod's log is read", || {
            self.try_workload_kubectl(&format!("logs {name}"))
                .ok()
                .filter(|log| log == name)
        });
        wait_for("exec works", || {
            self.try_workload_kubectl(&format!("exec {name} -- hostname"))
                .ok()
                .filter(|message| message == name)
        });
    }
}

#[test]
fn the_sample_runs_a_pod_and_survives_an_upgrade_a_lost_member_and_a_restore() {
    let namespace = TestNamespace::new("hosted");
    namespace.kubectl(&[
        "label",
        "namespace",
        &namespace.name,
        "pod-security.kubernetes.io/enforce=restricted",
    ]);
    namespace.kubectl(&[
        "apply",
        "-f",
        concat!(env!("CARGO_MANIFEST_DIR"), "/config/samples/hosted.yaml"),
    ]);
    namespace.wait_for_hosted("demo");
    namespace.assert_pod_runs("first");
    // CoreDNS is ready only once it has reached the API through the Service `kubernetes`.
    namespace.workload_kubectl(
        "wait --for=condition=Available --timeout=600s --namespace=kube-system deployment/coredns",
    );
    namespace.kubectl(&[
        "wait",
        "--for=condition=Available",
        "--timeout=600s",
        "cluster/demo",
    ]);

    namespace.patch_hosted_spec(
        json!({"version": "v1.35.0", "backup": {"store": namespace.folder_store().0}}),
    );
    namespace.wait_for_hosted_reason("Ready", "InvalidSpec", "first finish an upgrade to v1.34");
    let writes = namespace.while_writing_to_api(|| {
        namespace.patch_hosted_spec(json!({"version": "1.34.3"}));
        wait_until("the control plane is upgraded", || {
            namespace.wait_for_hosted("demo")["status"]["version"] == "v1.34.3"
        });
    });
    println!("upgrade: {writes:?}");
    assert!(
        writes.acknowledged > 50 && writes.lost == 0 && writes.failures.len() <= 2,
        "{writes:?}"
    );
    assert!(
        namespace
            .workload_kubectl("version")
            .contains("Server Version: v1.34.3")
    );
    assert!(
        namespace
            .names("EtcdSnapshot")
            .iter()
            .any(|name| name.starts_with("demo-upgrade-"))
    );
    let proxy = "get daemonset kube-proxy --namespace=kube-system -o jsonpath={..image}";
    wait_for("kube-proxy follows", || {
        namespace
            .try_workload_kubectl(proxy)
            .ok()
            .filter(|image| image.ends_with(":v1.34.3"))
    });

    let members = namespace.wait_for_pod_members();
    let writes = namespace.while_writing_to_api(|| {
        let pod = format!("{}-0", members[0]);
        let old = namespace.pod_uids(&pod);
        namespace.kubectl(&["delete", "pod", &pod, "--grace-period=1"]);
        namespace.wait_for_new_pods(&pod, &old);
        namespace.kubectl(&[
            "wait",
            "--for=condition=Ready",
            "--timeout=600s",
            "pod",
            &pod,
        ]);
        assert!(
            namespace.wait_for_pod_members().contains(&members[0]),
            "a member that only restarted was replaced"
        );
    });
    println!("the leader's pod deleted: {writes:?}");
    assert!(writes.acknowledged > 20 && writes.lost == 0, "{writes:?}");

    namespace.workload_kubectl("create configmap before");
    namespace.take_snapshot("kept", &json!(null));
    namespace.workload_kubectl("create configmap after");
    let api_servers = namespace.pod_uids("demo-apiserver");
    namespace.apply(&[restore_object("back", snapshot_source("kept"))]);
    namespace.wait_for_restore("back");
    let overwritten = namespace.get("EtcdRestore", "back")["status"]["oldDataSnapshot"].take();
    let revision = |name: &str| {
        namespace.get("EtcdSnapshot", name)["status"]["revision"]
            .as_i64()
            .unwrap()
    };
    assert!(revision(overwritten.as_str().unwrap()) > revision("kept"));
    namespace.wait_for_new_pods("demo-apiserver", &api_servers);
    assert!(
        namespace
            .wait_for_pod_members()
            .iter()
            .all(|member| !members.contains(member))
    );
    namespace.workload_kubectl("get configmap before");
    assert!(
        namespace
            .try_workload_kubectl("get configmap after")
            .unwrap_err()
            .contains("NotFound")
    );
    assert_eq!(namespace.names("PersistentVolumeClaim").len(), 6);
    namespace.assert_pod_runs("second");

    namespace.kubectl(&["delete", "cluster", "demo", "--timeout=600s"]);
    let left = || {
        [
            KIND,
            "Machine",
            "Pod",
            "Secret",
            "Service",
            "PersistentVolumeClaim",
        ]
        .map(|kind| namespace.names(kind))
        .concat()
    };
    wait_until("nothing is left", || left().is_empty());
}

#[test]
fn konnectivity_reaches_a_worker_that_the_pods_cannot() {
    let namespace = TestNamespace::new("konnectivity");
    let [.., template, config, workers] = sample(json!({}));
    namespace.apply(&minimal_sample(
        "demo",
        json!({"expose": {"type": "NodePort"}, "addons": {"coreDNS": {"enabled": false}}}),
    ));
    namespace.apply(&[template, config, workers]);
    namespace.wait_for_hosted("demo");
    namespace.assert_pod_runs("first");

    let hide =
        "nft 'add table ip hide; add chain ip hide in { type filter hook input priority 0; };
                     add rule ip hide in iifname eth0 tcp dport 10250 drop'";
    namespace.exec(&namespace.names("Machine")[0], hide);
    assert!(
        namespace
            .try_workload_kubectl("logs first --request-timeout=5s")
            .is_err()
    );
    namespace.patch_hosted_spec(json!({"konnectivity": {}}));
    namespace.wait_for_hosted("demo");
    namespace.assert_pod_runs("second");
}
