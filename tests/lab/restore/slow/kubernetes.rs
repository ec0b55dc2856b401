//! The Kubernetes API comes back with its objects.

use serde_json::{Value, json};

use crate::restore::{restore_object, snapshot_source, survivor_source};
use crate::steps::{are_all_new, kubeadm_listing_endpoints};
use crate::support::*;

impl TestNamespace {
    /// Waits until the control plane is wholly new, and has no Nodes but its own. Returns its
    /// Machines.
    #[track_caller]
    fn wait_for_new_nodes(&self, old: &[String]) -> Vec<String> {
        let new = wait_for("the control plane is new", || {
            let new = self.wait_for_control_plane();
            are_all_new(&new, old).then_some(new)
        });
        wait_for("the old Nodes are gone", || {
            self.try_workload_kubectl("get nodes -o name")
                .ok()
                .filter(|nodes| nodes.lines().count() == new.len())
        });
        new
    }

    /// Returns the names of the ConfigMaps that the test has written, separated by spaces.
    #[track_caller]
    fn written_config_maps(&self) -> String {
        let names = self.workload_kubectl("get configmaps -o jsonpath={..metadata.name}");
        names
            .split(' ')
            .filter(|name| *name != "kube-root-ca.crt")
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn with_backup(namespace: &TestNamespace, mut spec: Value) -> [Value; 4] {
    spec["backup"] = json!({"store": namespace.s3_store()});
    control_plane_objects(spec)
}

#[test]
fn stacked_etcd_comes_back_from_a_survivor_and_from_s3() {
    let namespace = TestNamespace::new("stacked-restore");
    namespace.apply(&with_backup(&namespace, json!({"replicas": 3})));
    let first = namespace.wait_for_control_plane();
    namespace.workload_kubectl("create configmap a-saved");
    namespace.take_snapshot("saved", &Value::Null);
    namespace.workload_kubectl("create configmap b-later");

    for machine in &first[..2] {
        namespace.lose_host(machine);
    }
    namespace.wait_for_reason(
        "QuorateControlPlane",
        "demo",
        "Ready",
        "QuorumLost",
        &format!("survivor {}", first[2]),
    );
    namespace.apply(&[restore_object("survivor", survivor_source())]);
    namespace.confirm_old_hosts_are_off("survivor");
    assert_eq!(namespace.wait_for_restore("survivor")["source"], first[2]);
    let second = namespace.wait_for_new_nodes(&first);
    assert_eq!(namespace.written_config_maps(), "a-saved b-later");

    for machine in &second {
        namespace.lose_host(machine);
    }
    namespace.apply(&[restore_object("s3", snapshot_source("saved"))]);
    namespace.confirm_old_hosts_are_off("s3");
    namespace.discard_old_data("s3");
    namespace.wait_for_new_nodes(&second);
    assert_eq!(namespace.written_config_maps(), "a-saved");
    namespace.workload_kubectl("create configmap c-new");
}

#[test]
fn dedicated_etcd_comes_back_from_a_survivor_and_from_s3_with_a_new_control_plane() {
    let namespace = TestNamespace::new("dedicated-restore");
    namespace.apply(&with_backup(
        &namespace,
        json!({"replicas": 1, "etcd": {"dedicated": {"replicas": 3}}}),
    ));
    let control_plane = namespace.wait_for_control_plane();
    let members = namespace.wait_for_etcd();
    namespace.workload_kubectl("create configmap a-saved");
    namespace.take_snapshot("saved", &Value::Null);
    namespace.workload_kubectl("create configmap b-later");

    for machine in &members[..2] {
        namespace.lose_host(machine);
    }
    namespace.wait_for_etcd_reason("Ready", "QuorumLost", &format!("survivor {}", members[2]));
    namespace.apply(&[restore_object("survivor", survivor_source())]);
    namespace.confirm_old_hosts_are_off("survivor");
    namespace.wait_for_restore("survivor");
    let control_plane = namespace.wait_for_new_nodes(&control_plane);
    assert_eq!(namespace.written_config_maps(), "a-saved b-later");

    for machine in &namespace.wait_for_etcd() {
        namespace.lose_host(machine);
    }
    namespace.apply(&[restore_object(
        "s3",
        json!({"snapshot": {"latestOf": "demo"}}),
    )]);
    namespace.confirm_old_hosts_are_off("s3");
    namespace.discard_old_data("s3");
    namespace.wait_for_new_nodes(&control_plane);
    assert_eq!(namespace.written_config_maps(), "a-saved");
    namespace.workload_kubectl("create configmap c-new");
}

#[test]
fn a_new_cluster_starts_from_the_store_and_three_secrets() {
    let namespace = TestNamespace::new("reborn");
    let objects = with_backup(&namespace, json!({"replicas": 1}));
    namespace.apply(&objects);
    let old = namespace.wait_for_control_plane();
    namespace.workload_kubectl("create configmap a-saved");
    namespace.workload_kubectl("create serviceaccount saved");
    let token = namespace.workload_kubectl("create token saved");
    namespace.take_snapshot("saved", &Value::Null);
    let copy_secret = |name| {
        let secret = namespace.get("Secret", name);
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": secret["type"], "data": secret["data"]})
    };
    let kept = ["demo-ca", "demo-sa", "demo-proxy", "demo-s3"].map(copy_secret);
    namespace.kubectl(&["delete", "etcdsnapshot/saved", "secret/demo-s3"]);
    namespace.delete_cluster();

    namespace.apply(&[restore_object(
        "it",
        json!({"snapshot": {"latestOf": "demo"}}),
    )]);
    namespace.wait_for_restore_reason("it", "ClusterNotFound", "demo");
    namespace.apply(&[&kept[..], &objects].concat());
    namespace.wait_for_restore("it");
    namespace.wait_for_new_nodes(&old);
    assert_eq!(namespace.written_config_maps(), "a-saved");
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
    let review = namespace.file("review.json", &review.to_string());
    assert_eq!(
        namespace.workload_kubectl(&format!(
            "create -f {review} -o jsonpath={{.status.authenticated}}"
        )),
        "true"
    );
}

/// With no store the old host stays, and with it an API server that the endpoint would go on using.
#[test]
fn a_stacked_host_that_is_kept_for_its_data_stops_serving() {
    let namespace = TestNamespace::new("stacked-kept");
    namespace.apply(&control_plane_objects(json!({"replicas": 1})));
    let old = namespace.wait_for_control_plane().remove(0);
    namespace.workload_kubectl("create configmap a-saved");
    namespace.take_snapshot("saved", &namespace.folder_store().0);
    namespace.workload_kubectl("create configmap b-later");

    namespace.apply(&[restore_object("it", snapshot_source("saved"))]);
    assert_eq!(namespace.wait_for_restore("it")["oldDataMachine"], old);
    wait_for("the old API server has ended", || {
        namespace
            .try_exec(&old, "! pgrep --exact kube-apiserver")
            .ok()
    });
    wait_for("the API takes writes", || {
        namespace
            .try_workload_kubectl("create configmap c-new")
            .ok()
    });
    for _ in 0..6 {
        assert_eq!(namespace.written_config_maps(), "a-saved c-new");
    }
    let keys = namespace.exec(
        &old,
        "sh /opt/quorate/etcdctl.sh get --consistency s --keys-only --prefix /registry/configmaps",
    );
    assert!(keys.contains("b-later"), "{keys}");
    namespace.discard_old_data("it");
    namespace.wait_for_new_nodes(&[old]);
}

/// The Cluster says that its control plane has served, and has no etcd CAs of Quorate's.
#[test]
fn a_cluster_comes_from_kubeadm_control_plane_by_snapshot() {
    let namespace = TestNamespace::new("from-kubeadm");
    let [cluster, lab, template, control_plane] = control_plane_objects(json!({"replicas": 1}));
    let [.., mut kubeadm] = EtcdSetup::with_replicas(1).with_kubeadm(1);
    kubeadm["spec"]["kubeadmConfigSpec"] = json!({"preKubeadmCommands": ["true"]});
    kubeadm["spec"]["machineTemplate"]["spec"]["infrastructureRef"]["name"] =
        template["metadata"]["name"].clone();
    let mut theirs = cluster.clone();
    theirs["spec"]["controlPlaneRef"]["kind"] = json!("KubeadmControlPlane");
    theirs["spec"]["controlPlaneRef"]["name"] = kubeadm["metadata"]["name"].clone();
    namespace.apply(&[theirs, lab, template, kubeadm]);
    let old = namespace.wait_for_control_plane();
    namespace.workload_kubectl("create configmap a-saved");

    let (store, folder) = namespace.folder_store();
    let address = namespace.get("Machine", &old[0])["status"]["addresses"]
        .as_array()
        .unwrap()
        .clone();
    let address = address
        .iter()
        .find(|address| address["type"] == "InternalIP")
        .unwrap()["address"]
        .as_str()
        .unwrap();
    let [ca, certificate, key] = ["ca.crt", "healthcheck-client.crt", "healthcheck-client.key"]
        .map(|name| {
            namespace.file(
                name,
                &namespace.exec(&old[0], &format!("cat /etc/kubernetes/pki/etcd/{name}")),
            )
        });
    std::fs::create_dir_all(&folder).unwrap();
    let endpoint = format!("https://{address}:2379");
    let file = folder.join("kubeadm.db").to_str().unwrap().to_string();
    let files = [ca.as_str(), &certificate, &key];
    try_etcdctl_at(&endpoint, files, &["snapshot", "save", &file], "").unwrap();
    run("chmod", &["a+r", &file]);
    for name in ["demo-ca", "demo-sa", "demo-proxy"] {
        namespace.patch("cluster/demo", json!({"spec": {"paused": true}}));
        namespace.patch(
            &format!("secret/{name}"),
            json!({"metadata": {"ownerReferences": null}}),
        );
    }
    namespace.kubectl(&["delete", "kubeadmcontrolplane", "--all", "--wait=false"]);
    namespace.resume();
    wait_until("the old Machine and its Secrets are gone", || {
        namespace.names("Machine").is_empty() && namespace.get("Secret", "demo-etcd").is_null()
    });

    namespace.apply(&[cluster, control_plane]);
    namespace.wait_for_reason(
        "QuorateControlPlane",
        "demo",
        "Ready",
        "RecordMissing",
        "No empty one is formed",
    );
    namespace.apply(&[restore_object(
        "it",
        json!({"snapshot": {"key": "kubeadm.db", "store": store}}),
    )]);
    namespace.confirm_old_hosts_are_off("it");
    namespace.wait_for_restore("it");
    namespace.wait_for_new_nodes(&old);
    assert_eq!(namespace.written_config_maps(), "a-saved");
}

/// Takes a one-member etcd back to between two writes. Returns the control plane's Machines, which
/// know only the old member.
#[track_caller]
fn restore_under_kubeadm(namespace: &TestNamespace) -> Vec<String> {
    let control_plane = namespace.wait_for_control_plane();
    let members = namespace.wait_for_etcd();
    namespace.workload_kubectl("create configmap a-saved");
    namespace.take_snapshot("saved", &namespace.folder_store().0);
    namespace.workload_kubectl("create configmap b-later");

    namespace.apply(&[restore_object("it", snapshot_source("saved"))]);
    namespace.discard_old_data("it");
    namespace.wait_for_replacement(&members[0]);
    control_plane
}

/// Follows the steps that the manual gives for a KubeadmControlPlane after a restore.
#[test]
fn a_kubeadm_control_plane_follows_the_restored_cluster_once_its_script_is_run_again() {
    let namespace = TestNamespace::new("kubeadm-restore");
    namespace.apply(&EtcdSetup::with_replicas(1).with_kubeadm(1));
    let control_plane = restore_under_kubeadm(&namespace);
    namespace.wait_for_etcd_reason("ControlPlaneConnected", "NoKnownMember", &control_plane[0]);
    let script = namespace.secret("demo-etcd-follower", "follow.sh");
    run_script(&namespace, &control_plane[0], &script);

    wait_for("the API takes writes", || {
        namespace
            .try_workload_kubectl("create configmap c-new")
            .ok()
    });
    assert_eq!(namespace.written_config_maps(), "a-saved c-new");
    wait_until("the Machine follows", || {
        namespace.etcd_condition("ControlPlaneConnected")["status"] == "True"
    });
    assert_eq!(namespace.wait_for_control_plane(), control_plane);
}

/// Follows the manual's steps for a KubeadmControlPlane that lists the members' addresses.
#[test]
fn a_kubeadm_control_plane_that_lists_members_is_replaced_once_its_manifest_names_the_new_ones() {
    let namespace = TestNamespace::new("listing-restore");
    namespace.apply(&kubeadm_listing_endpoints(1));
    let control_plane = restore_under_kubeadm(&namespace);
    let endpoints = namespace.etcd_status()["endpoints"]
        .as_str()
        .unwrap()
        .to_string();
    let manifest = "/etc/kubernetes/manifests/kube-apiserver.yaml";
    namespace.exec(
        &control_plane[0],
        &format!("sed -i 's|--etcd-servers=.*|--etcd-servers={endpoints}|' {manifest}"),
    );

    namespace.wait_for_new_nodes(&control_plane);
    namespace.workload_kubectl("create configmap c-new");
    assert_eq!(namespace.written_config_maps(), "a-saved c-new");
}

#[track_caller]
fn run_script(namespace: &TestNamespace, machine: &str, script: &str) {
    let command = "cat >/opt/quorate/follow.sh && bash /opt/quorate/follow.sh";
    try_run(
        "quorate-lab",
        &[
            "exec",
            &format!("{}/{machine}", namespace.name),
            "--",
            "sh",
            "-c",
            command,
        ],
        script,
    )
    .unwrap();
}
