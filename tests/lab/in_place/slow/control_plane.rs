//! A control plane with stacked etcd.

use std::time::Instant;

use serde_json::{Value, json};

use crate::in_place::strategy;
use crate::support::{TestNamespace, control_plane_objects, wait_until};

const POLICY: &str = "/etc/kubernetes/audit/policy.yaml";
const OWN_MANIFEST: &str = "/etc/kubernetes/manifests/own.yaml";
const OWN_POD: &str = "apiVersion: v1
kind: Pod
metadata: {name: own, namespace: kube-system}
spec:
  containers: [{name: own, image: 'busybox:lab', command: [sleep, 1d]}]
";

fn api_server_flag(name: &str, value: &str) -> Value {
    let flags = json!([{"name": name, "value": value}]);
    json!({"kubeadmConfigSpec": {"clusterConfiguration": {"apiServer": {"extraArgs": flags}}}})
}

/// Starts two pods on a Machine's Node. A MachineDrainRule skips `kept`, and the one for `evicted` is for another Cluster.
fn start_pods_with_drain_rule(namespace: &TestNamespace, machine: &str) {
    let node = namespace.get("Machine", machine)["status"]["nodeRef"]["name"].take();
    let overrides = json!({"spec": {"nodeName": node, "terminationGracePeriodSeconds": 1}});
    for name in ["kept", "evicted"] {
        namespace.workload_kubectl(&format!(
            "run {name} --image=busybox:lab --overrides={overrides} --command -- sleep 1d"
        ));
    }
    let labels = |key: &str, value: &str| json!({"matchLabels": {key: value}});
    let rule = |name: &str, cluster: &str| {
        let pods = json!({
            "selector": labels("run", name),
            "namespaceSelector": labels("kubernetes.io/metadata.name", "default"),
        });
        let machines = json!({"selector": labels("cluster.x-k8s.io/cluster-name", cluster)});
        json!({
            "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachineDrainRule", "metadata": {"name": name},
            "spec": {"drain": {"behavior": "Skip"}, "machines": [machines], "pods": [pods]},
        })
    };
    namespace.apply(&[rule("kept", "demo"), rule("evicted", "another")]);
}

#[test]
fn flags_files_and_a_minor_change_on_the_same_machines_and_bad_changes_are_rolled_back() {
    let namespace = TestNamespace::new("in-place");
    let edit = "echo '# edited' >>/etc/kubernetes/manifests/kube-scheduler.yaml";
    let config = json!({
        "initConfiguration": {"nodeRegistration": {"name": "{{ ds.meta_data.hostname }}"}},
        "postKubeadmCommands": [edit],
    });
    namespace.apply(&control_plane_objects(
        json!({"rollout": strategy(), "kubeadmConfigSpec": config}),
    ));
    let machines = namespace.wait_for_control_plane();
    namespace.wait_for_links(3);
    let change = |what: &str, spec: Value| {
        let start = Instant::now();
        let writes = namespace.while_writing_to_api(|| {
            namespace.patch_control_plane_spec(spec);
            assert_eq!(namespace.wait_for_control_plane(), machines);
        });
        println!("{what}: {:?}, {writes:?}", start.elapsed());
        assert!(writes.acknowledged > 100 && writes.lost == 0);
    };
    let on_all = |script: &str| {
        for machine in &machines {
            namespace.exec(machine, script);
        }
    };

    let scheduler = || {
        namespace.exec(
            &machines[0],
            "cat /etc/kubernetes/manifests/kube-scheduler.yaml",
        )
    };
    let before = scheduler();
    change("a flag", api_server_flag("max-requests-inflight", "401"));
    on_all("pgrep -f [m]ax-requests-inflight=401");
    assert_eq!(scheduler(), before);
    on_all("grep -A1 advertiseAddress /var/lib/quorate/kubeadm.yaml | grep -q '10[.]77[.]'");

    namespace.patch_control_plane_spec(api_server_flag("no-such-flag", "1"));
    namespace.wait_for_control_plane_reason(
        "Ready",
        "UpdateRolledBack",
        "unknown flag: --no-such-flag",
    );
    on_all("pgrep -f [m]ax-requests-inflight=401");

    let file = |path: &str, content: &str| json!({"files": [{"path": path, "content": content}]});
    let bad_runtime = "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = 7\n";
    let bad_kubelet = json!({"kubeletConfiguration": {"kubeReserved": {"cpu": "1000"}}});
    for (bad, error) in [
        (
            file(OWN_MANIFEST, &OWN_POD.replace("1d", "never")),
            "a static pod of yours",
        ),
        (
            file("/etc/containerd/config.toml", bad_runtime),
            "containerd",
        ),
        (bad_kubelet, "kubelet does not start"),
    ] {
        let mut spec = api_server_flag("max-requests-inflight", "402");
        spec["kubeadmConfigSpec"]["files"] = Value::Null;
        json_patch::merge(&mut spec["kubeadmConfigSpec"], &bad);
        namespace.patch_control_plane_spec(spec);
        namespace.wait_for_control_plane_reason("Ready", "UpdateRolledBack", error);
        on_all("pgrep -f [m]ax-requests-inflight=401");
    }

    let mut spec = api_server_flag("audit-policy-file", POLICY);
    let policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n";
    let volume = json!({"name": "audit", "hostPath": POLICY, "mountPath": POLICY});
    json_patch::merge(
        &mut spec,
        &json!({
            "version": "v1.34.3",
            "etcd": {"stacked": {"quota": "3Gi"}},
            "kubeadmConfigSpec": {
                "clusterConfiguration": {"apiServer": {"extraVolumes": [volume], "certSANs": ["api.example"]}},
                "kubeletConfiguration": {"maxPods": 50},
                "files": [{"path": POLICY, "content": policy}, {"path": OWN_MANIFEST, "content": OWN_POD}],
            },
        }),
    );
    spec["kubeadmConfigSpec"]["kubeletConfiguration"]["kubeReserved"] = Value::Null;
    start_pods_with_drain_rule(&namespace, &machines[0]);
    change("a minor and more", spec);
    assert_eq!(namespace.workload_kubectl("get pods -o name"), "pod/kept");
    let nodes = "get nodes -o jsonpath={range.items[*]}{..kubeletVersion},{.status.capacity.pods},{.spec.unschedulable};{end}";
    assert_eq!(namespace.workload_kubectl(nodes), "v1.34.3,50,;".repeat(3));
    assert_eq!(namespace.control_plane()["status"]["version"], "v1.34.3");
    assert!(
        namespace
            .list("Machine")
            .iter()
            .all(|machine| machine["spec"]["version"] == "v1.34.3")
    );
    assert!(
        !namespace
            .events_of("QuorateControlPlane", "DrainNode")
            .is_empty()
    );
    assert!(scheduler().contains("# edited"));
    on_all(
        "openssl x509 -in /etc/kubernetes/pki/apiserver.crt -noout -checkhost api.example | grep 'does match'",
    );
    wait_until("kube-proxy follows", || {
        let image = "-n kube-system get daemonset kube-proxy -o jsonpath={..image}";
        namespace.workload_kubectl(image).ends_with(":v1.34.3")
    });
}
