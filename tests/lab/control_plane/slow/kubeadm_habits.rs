//! What people are used to doing with a cluster that kubeadm made.

use serde_json::{Value, json};

use crate::support::{TestNamespace, control_plane_objects, run, wait_for, wait_until};

/// The name of a ConfigMap in `kube-system`, and the key of its document.
type Document = (&'static str, &'static str);

const KUBELET: Document = ("kubelet-config", "kubelet");
const KUBE_PROXY: Document = ("kube-proxy", "config.conf");

fn read(namespace: &TestNamespace, (name, key): Document) -> Value {
    let text = wait_for("the ConfigMap exists", || {
        namespace
            .try_workload_kubectl(&format!("-n kube-system get configmap {name} -o json"))
            .ok()
    });
    let config_map: Value = serde_json::from_str(&text).unwrap();
    serde_saphyr::from_str(config_map["data"][key].as_str().unwrap()).unwrap()
}

fn edit(namespace: &TestNamespace, document: Document, change: Value) {
    let (name, key) = document;
    let mut settings = read(namespace, document);
    json_patch::merge(&mut settings, &change);
    let patch = json!({"data": {key: serde_saphyr::to_string(&settings).unwrap()}});
    let file = namespace.file("patch", &patch.to_string());
    namespace.workload_kubectl(&format!(
        "-n kube-system patch configmap {name} --patch-file {file}"
    ));
}

#[test]
fn a_host_needs_no_image_of_an_addon_and_edits_of_the_config_maps_stay() {
    let namespace = TestNamespace::exclusive("kubeadm-edits");
    let commands = [
        "ctr -n k8s.io images ls -q | grep -E 'coredns|kube-proxy' | xargs ctr -n k8s.io images rm",
        "mkdir -p /run/kubeadm/; echo 'kind: KubeProxyConfiguration' >>/run/kubeadm/kubeadm.yaml",
    ];
    let proxy = |settings| json!({"kubeProxy": {"configuration": settings}});
    let mut addons = proxy(json!({"ipvs": {"scheduler": "lc"}}));
    addons["coreDNS"] = json!({"enabled": false});
    namespace.apply(&control_plane_objects(json!({
        "replicas": 1,
        "kubeadmConfigSpec": {"preKubeadmCommands": commands, "kubeletConfiguration": {"maxPods": 42}},
        "addons": addons,
    })));
    namespace.wait_for_control_plane_reason(
        "SpecSupported",
        "NoKubeadmFolder",
        "in spec.addons.kubeProxy.configuration",
    );
    let machine = namespace.wait_for_control_plane().remove(0);
    let images = namespace.exec(&machine, "ctr -n k8s.io images ls -q");
    assert!(images.contains("kube-apiserver") && !images.contains("coredns"));

    edit(&namespace, KUBE_PROXY, json!({"ipvs": {"strictARP": true}}));
    namespace.patch_control_plane_spec(
        json!({"addons": proxy(json!({"ipvs": null, "oomScoreAdj": -9}))}),
    );
    wait_until("the new setting has arrived", || {
        read(&namespace, KUBE_PROXY)["oomScoreAdj"] == -9
    });
    assert_eq!(
        read(&namespace, KUBE_PROXY)["ipvs"],
        json!({"strictARP": true})
    );

    edit(
        &namespace,
        KUBELET,
        json!({"serverTLSBootstrap": true, "maxPods": 7}),
    );
    // A manager that has just started checks every object.
    run("quorate-lab", &["restart-manager"]);
    wait_until("the spec's setting is back", || {
        read(&namespace, KUBELET)["maxPods"] == 42
    });
    assert_eq!(read(&namespace, KUBELET)["serverTLSBootstrap"], true);
}

/// On v1.33, kubeadm reads the runtime's socket from an annotation of the Node.
#[test]
fn the_commands_of_kubeadm_work_on_a_host() {
    let namespace = TestNamespace::new("kubeadm-commands");
    namespace.apply(&control_plane_objects(
        json!({"replicas": 1, "version": "v1.33.4"}),
    ));
    let machine = namespace.wait_for_control_plane().remove(0);
    wait_until("the Node names its socket", || {
        namespace
            .workload_kubectl("get nodes -o jsonpath={..annotations}")
            .contains("unix:///var/run/containerd/containerd.sock")
    });
    for (command, expected) in [
        ("certs check-expiration", "apiserver-kubelet-client"),
        ("certs renew admin.conf", "renewed"),
        ("token create --print-join-command", "kubeadm join 10.77."),
    ] {
        let output = namespace.exec(&machine, &format!("kubeadm {command} 2>&1"));
        assert!(
            output.contains(expected) && !output.contains("Error reading"),
            "{output}"
        );
    }
}
