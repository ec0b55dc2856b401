//! What becomes of adopted hosts.

use serde_json::json;

use crate::cli::quorate_in;
use crate::restore::{restore_object, snapshot_source};
use crate::steps::are_all_new;
use crate::support::{TestNamespace, wait_until};
use crate::switching::kubeadm_objects;

#[test]
fn private_hosts_are_adopted_backed_up_and_replaced_as_their_certificates_near_expiry() {
    let namespace = TestNamespace::new("adopt-private");
    let local = json!({"dataDir": "/var/lib/etcddisk/etcd", "extraArgs": [{"name": "heartbeat-interval", "value": "120"}], "serverCertSANs": ["etcd.example"]});
    let mut objects = kubeadm_objects(json!({
        "replicas": 1,
        "machineNaming": {"template": "{{ .cluster.name }}-boss-{{ .random }}"},
        "kubeadmConfigSpec": {"clusterConfiguration": {"etcd": {"local": local}}},
    }));
    objects[1]["spec"]["privateHosts"] = json!(true);
    namespace.apply(&objects);
    let original = namespace.wait_for_control_plane();
    // A GitOps tool prunes the KubeadmControlPlane while it still owns the keys.
    let key = namespace.secret("demo-sa", "tls.key");
    namespace.adopt_until(&[], |_, step| step.starts_with("Give Secret"));
    namespace.kubectl(&["delete", "kubeadmcontrolplane", "demo", "--wait=false"]);
    namespace.adopt("");
    assert_eq!(namespace.secret("demo-sa", "tls.key"), key);
    assert_eq!(namespace.voters(), original);
    namespace.take_snapshot("adopted", &namespace.folder_store().0);

    namespace.patch_control_plane_spec(json!({"etcd": {"dedicated": {}}, "kubeadmConfigSpec": {"clusterConfiguration": {"etcd": null}}}));
    namespace.wait_for_control_plane_reason("Ready", "MovingEtcd", "needs a route");
    namespace.patch_control_plane_spec(
        json!({"etcd": null, "kubeadmConfigSpec": objects[3]["spec"]["kubeadmConfigSpec"]}),
    );
    assert_eq!(namespace.wait_for_control_plane(), original);

    let soon =
        k8s_openapi::jiff::Timestamp::now() + k8s_openapi::jiff::SignedDuration::from_hours(240);
    let expiry = json!({"machine.cluster.x-k8s.io/certificates-expiry": format!("{soon:.0}")});
    // The manager believes the member's own certificate over an annotation that is earlier.
    let shorten = "cd /etc/kubernetes/pki/etcd && openssl x509 -in server.crt -CA ca.crt -CAkey ca.key -days 10 \
                   -out new.crt && mv new.crt server.crt";
    namespace.exec(&original[0], shorten);
    crate::support::run("quorate-lab", &["restart-manager"]);
    namespace.patch(
        &format!("machine/{}", original[0]),
        json!({"metadata": {"annotations": expiry}}),
    );
    wait_until("the adopted Machine is gone", || {
        namespace.get("Machine", &original[0]).is_null()
    });
    let new = namespace.wait_for_control_plane().remove(0);
    assert!(new.starts_with("demo-boss-"), "{new}");
    namespace.exec(&new, "test -s /var/lib/etcddisk/etcd/member/snap/db && grep -q 'HEARTBEAT_INTERVAL=.*120' /etc/etcd/etcd.env");
    namespace.exec(
        &new,
        "openssl x509 -in /etc/etcd/pki/server.crt -noout -text | grep -q etcd.example",
    );
    assert!(
        namespace
            .try_workload_kubectl("-n kube-system get daemonset quorate-gateway")
            .is_err()
    );
    let refusal = quorate_in(&namespace, "adopt demo --undo", "").unwrap_err();
    assert!(refusal.contains("The way back is now"), "{refusal}");
}

#[test]
fn adopted_hosts_are_defragmented_healed_and_restored() {
    let namespace = TestNamespace::exclusive("adopt-upkeep");
    namespace.apply(&kubeadm_objects(json!({"version": "v1.34.3"})));
    let original = namespace.wait_for_control_plane();
    namespace.adopt("--dry-run");

    let manifest = "/etc/kubernetes/manifests/etcd.yaml";
    namespace.exec(&original[2], &format!("mv {manifest} /root/"));
    wait_until("the member is down", || {
        namespace.try_exec(&original[2], "pgrep -x etcd").is_err()
    });
    wait_until("the adoption is refused for etcd", || {
        let refusal = quorate_in(&namespace, "adopt demo", "").unwrap_err();
        refusal.contains("etcd is not healthy") && refusal.contains(&original[2])
    });
    namespace.exec(&original[2], &format!("mv /root/etcd.yaml {manifest}"));
    wait_until("the cluster is adopted", || {
        quorate_in(&namespace, "adopt demo", "").is_ok()
    });
    namespace.workload_kubectl("create configmap saved");
    namespace.take_snapshot("saved", &namespace.folder_store().0);

    let file = |name| {
        namespace.file(
            name,
            &namespace.exec(
                &original[0],
                &format!("cat /etc/kubernetes/pki/etcd/{name}"),
            ),
        )
    };
    let [ca, certificate, key] =
        ["ca.crt", "healthcheck-client.crt", "healthcheck-client.key"].map(file);
    let endpoint = namespace.control_plane()["status"]["etcd"]["endpoints"][0].take();
    let etcdctl = |words: &[&str], input: &str| {
        let files = [ca.as_str(), &certificate, &key];
        crate::support::try_etcdctl_at(endpoint.as_str().unwrap(), files, words, input).unwrap()
    };
    let ballast = "x".repeat(1 << 20);
    for _ in 0..130 {
        etcdctl(&["put", "/ballast"], &ballast);
    }
    let deletion: serde_json::Value =
        serde_json::from_str(&etcdctl(&["del", "/ballast", "-w", "json"], "")).unwrap();
    etcdctl(
        &[
            "compact",
            "--physical",
            &deletion["header"]["revision"].to_string(),
        ],
        "",
    );
    wait_until("a member is defragmented", || {
        !namespace
            .events_of("QuorateControlPlane", "Defragment")
            .is_empty()
    });
    namespace.wait_for_control_plane();

    namespace.patch_control_plane_spec(json!({"remediation": {"unhealthyTimeoutSeconds": 45}}));
    namespace.lose_host(&original[0]);
    wait_until("the dead Machine is gone", || {
        namespace.get("Machine", &original[0]).is_null()
    });
    let healed = namespace.wait_for_control_plane();
    assert!(original[1..].iter().all(|machine| healed.contains(machine)));

    namespace.workload_kubectl("delete configmap saved");
    namespace.patch_control_plane_spec(
        json!({"remediation": null, "backup": {"store": namespace.folder_store().0}}),
    );
    namespace.apply(&[restore_object("it", snapshot_source("saved"))]);
    namespace.wait_for_restore("it");
    assert!(are_all_new(&namespace.wait_for_control_plane(), &healed));
    namespace.workload_kubectl("get configmap saved");
}
