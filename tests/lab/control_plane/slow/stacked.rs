//! The default: a member on each host.

use serde_json::json;

use crate::steps::are_all_new;
use crate::support::{
    TestNamespace, audited_writes, control_plane_objects, run, wait_for, wait_until,
};

fn kube_proxy_image(namespace: &TestNamespace) -> String {
    namespace.workload_kubectl("-n kube-system get daemonset kube-proxy -o jsonpath={..image}")
}

#[test]
fn the_sample_runs_a_pod_and_is_upgraded_under_writes() {
    let namespace = TestNamespace::new("sample");
    namespace.kubectl(&[
        "apply",
        "-f",
        concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/config/samples/control-plane.yaml"
        ),
    ]);
    let old = namespace.wait_for_control_plane();
    namespace.kubectl(&[
        "wait",
        "--for=condition=Available",
        "--timeout=300s",
        "machinedeployment/demo-workers",
        "cluster/demo",
    ]);
    assert_eq!(
        namespace
            .workload_kubectl("get nodes --no-headers")
            .matches(" Ready ")
            .count(),
        4
    );
    let etcd = namespace.control_plane()["status"]["etcd"].take();
    assert!(
        (0..3)
            .all(|at| etcd["members"][at]["healthy"] == true && etcd["endpoints"][at].is_string()),
        "{etcd}"
    );

    let pod = "run probe --image=busybox:lab --command -- tail -f /etc/resolv.conf";
    wait_for("the pod can be made", || {
        namespace.try_workload_kubectl(pod).ok()
    });
    namespace.workload_kubectl("wait --for=condition=Ready --timeout=120s pod/probe");
    assert!(
        namespace
            .workload_kubectl("logs probe")
            .contains("nameserver 10.96.0.10")
    );
    let lookup = "exec probe -- nslookup kubernetes.default.svc.cluster.local";
    let answer = wait_for("a name resolves", || {
        namespace.try_workload_kubectl(lookup).ok()
    });
    assert!(answer.ends_with("Address: 10.96.0.1"));

    namespace.patch_control_plane_spec(json!({"version": "v1.35.0"}));
    namespace.wait_for_control_plane_reason(
        "Ready",
        "InvalidSpec",
        "first finish an upgrade to v1.34",
    );
    assert_eq!(namespace.machines_labelled("control-plane"), old);

    let writes = namespace.while_writing_to_api(|| {
        namespace
            .patch_control_plane_spec(json!({"version": "1.34.3", "rollout": {"maxSurge": 2}}));
        wait_until("two versions run", || {
            namespace.control_plane()["status"]["versions"][1].is_object()
        });
        assert!(kube_proxy_image(&namespace,).ends_with(":v1.33.4"));
        assert!(are_all_new(&namespace.wait_for_control_plane(), &old));
    });
    println!("{writes:?}");
    assert!(writes.acknowledged > 100 && writes.lost == 0);
    wait_until("kube-proxy follows", || {
        kube_proxy_image(&namespace).ends_with(":v1.34.3")
    });
    assert!(
        namespace
            .workload_kubectl("-n kube-system get configmap kubeadm-config -o yaml")
            .contains("kubernetesVersion: v1.34.3")
    );

    namespace.patch_control_plane_spec(json!({"version": "v1.33.4"}));
    namespace.wait_for_control_plane_reason("Ready", "InvalidSpec", "minors cannot go back");
    namespace.patch_control_plane_spec(json!({"version": "v1.34.3"}));
    namespace.kubectl(&["scale", "qcp", "demo", "--replicas=1"]);
    assert_eq!(namespace.wait_for_control_plane().len(), 1);
    namespace.delete_cluster();
}

#[test]
fn a_dead_first_machine_a_bad_flag_and_a_manager_that_keeps_dying_all_pass() {
    let namespace = TestNamespace::exclusive("rough");
    let flags = |flags| json!({"clusterConfiguration": {"apiServer": {"extraArgs": flags}}});
    let config = flags(json!([{"name": "no-such-flag", "value": "1"}]));
    namespace.apply(&control_plane_objects(
        json!({"replicas": 1, "kubeadmConfigSpec": config, "remediation": {"unhealthyTimeoutSeconds": 15}}),
    ));
    let first = namespace.wait_for_machines(1).remove(0);
    namespace.wait_for_control_plane_reason(
        "Ready",
        "BootstrapFailed",
        "unknown flag: --no-such-flag",
    );
    namespace.control_host("kill", &first);
    wait_until("the first Machine is gone", || {
        namespace.get("Machine", &first).is_null()
    });
    namespace.wait_for_control_plane_reason(
        "Ready",
        "BootstrapFailed",
        "unknown flag: --no-such-flag",
    );

    namespace.patch_control_plane_spec(json!({"kubeadmConfigSpec": flags(json!([]))}));
    let mut kills = 0;
    wait_until("the control plane is ready", || {
        kills += 1;
        run("quorate-lab", &["restart-manager"]);
        std::thread::sleep(std::time::Duration::from_millis(300 + 700 * (kills % 4)));
        namespace.condition_of(&namespace.control_plane(), "Ready")["status"] == "True"
    });
    let machine = namespace.wait_for_control_plane().remove(0);
    namespace.workload_kubectl("create configmap kept");

    // A restarted manager finds nothing to do.
    wait_until("Cluster API is done too", || {
        namespace.control_plane()["status"]["availableReplicas"] == 1
    });
    namespace.wait_for_links(1);
    let before = audited_writes().len();
    run("quorate-lab", &["restart-manager"]);
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert_eq!(audited_writes().get(before), None);

    namespace.block_etcd(&machine);
    namespace.wait_for_control_plane_reason(
        "RecoveryRouteAvailable",
        "NoRouteToHosts",
        "no answer",
    );
    namespace.exec(
        &machine,
        "systemctl stop quorate-relay.socket 'quorate-relay@*'",
    );
    let address = namespace.control_plane()["status"]["etcd"]["endpoints"][0]
        .as_str()
        .unwrap()
        .replace("https://", "");
    namespace.wait_for_control_plane_reason("EtcdClusterHealthy", "EtcdUnreachable", &address);
    assert_eq!(
        namespace.condition_of(&namespace.control_plane(), "Available")["status"],
        "True"
    );
    namespace.exec(&machine, "ip rule delete priority 7");

    namespace.control_host("reboot", &machine);
    wait_for("the API is back", || {
        namespace.try_workload_kubectl("get configmap kept").ok()
    });
    assert_eq!(namespace.wait_for_control_plane(), [machine]);
}
