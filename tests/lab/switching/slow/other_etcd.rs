//! KubeadmControlPlanes whose etcd is not stacked.

use serde_json::json;

use crate::steps::{are_all_new, kubeadm_listing_endpoints};
use crate::support::{EtcdSetup, TestNamespace, wait_until};

/// Adopts the cluster, hands it back and adopts it again, none of which may touch its host.
fn adopt_twice(namespace: &TestNamespace) -> Vec<String> {
    let original = namespace.wait_for_control_plane();
    let processes = namespace.processes(&original);
    let writes = namespace.while_writing_to_api(|| {
        for flags in ["", "--undo", ""] {
            namespace.adopt(flags);
            assert_eq!(namespace.wait_for_control_plane(), original);
        }
    });
    assert_eq!((writes.lost, writes.failures), (0, Vec::new()));
    assert_eq!(namespace.processes(&original), processes);
    original
}

#[test]
fn a_host_that_lists_the_members_of_an_etcdadm_cluster_is_replaced_before_they_leave() {
    let namespace = TestNamespace::new("adopt-listing");
    namespace.apply(&kubeadm_listing_endpoints(1));
    let original = adopt_twice(&namespace);
    let members = namespace.wait_for_etcd();
    namespace.workload_kubectl("create configmap kept");
    namespace.request_rollout();
    wait_until("the old member is gone", || {
        namespace.get("Machine", &members[0]).is_null()
    });
    assert!(are_all_new(&namespace.wait_for_control_plane(), &original));
    namespace.workload_kubectl("get configmap kept");
    namespace.delete_cluster();
}

#[test]
fn a_host_that_follows_an_etcdadm_cluster_is_adopted_and_rolled() {
    let namespace = TestNamespace::new("adopt-following");
    namespace.apply(&EtcdSetup::with_replicas(1).with_kubeadm(1));
    let original = adopt_twice(&namespace);
    // The user's first apply owns the spec, as if the user had created the object.
    let object = namespace.control_plane();
    let mut spec = object["spec"].clone();
    let config = spec["kubeadmConfigSpec"].as_object_mut().unwrap();
    // Quorate's own hosts follow the members without being told to.
    config.retain(|field, _| field != "files" && field != "preKubeadmCommands");
    let manifest = json!({
        "apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": {"name": "demo"},
        "spec": spec,
    });
    let file = namespace.file("applied", &manifest.to_string());
    namespace.kubectl(&["apply", "--server-side", "-f", &file]);
    assert!(!object["spec"]["kubeadmConfigSpec"]["files"].is_null());
    assert!(namespace.control_plane()["spec"]["kubeadmConfigSpec"]["files"].is_null());
    assert!(are_all_new(&namespace.wait_for_control_plane(), &original));
}

#[test]
fn a_host_on_the_users_own_etcd_is_adopted_and_rolled() {
    // To this namespace, the etcd of another is the user's own.
    let theirs = TestNamespace::new("own-etcd");
    theirs.start_etcd(EtcdSetup::with_replicas(1));
    let endpoint = theirs.etcd_status()["endpoints"].take();
    let namespace = theirs.neighbour("adopt-external");
    for name in ["demo-etcd", "demo-apiserver-etcd-client"] {
        let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": "demo"}});
        let data = theirs.get("Secret", name)["data"].take();
        namespace.apply(&[
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}),
        ]);
    }
    let external = json!({
        "endpoints": [endpoint],
        "caFile": "/etc/kubernetes/pki/etcd/ca.crt",
        "certFile": "/etc/kubernetes/pki/apiserver-etcd-client.crt",
        "keyFile": "/etc/kubernetes/pki/apiserver-etcd-client.key",
    });
    let config = json!({"clusterConfiguration": {"etcd": {"external": external}}});
    namespace.apply(&crate::switching::kubeadm_objects(
        json!({"replicas": 1, "kubeadmConfigSpec": config}),
    ));
    let original = adopt_twice(&namespace);
    namespace
        .patch_control_plane_spec(json!({"kubeadmConfigSpec": {"postKubeadmCommands": ["true"]}}));
    assert!(are_all_new(&namespace.wait_for_control_plane(), &original));
}
