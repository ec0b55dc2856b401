//! The real vSphere provider, with its feature gate NodeAntiAffinity on, against vcsim.

use serde_json::{Value, json};

use super::{SSH_KEY, generate, items, text};
use crate::routes::BlockedRoute;
use crate::support::{TestNamespace, lab_path, run, wait_until};

fn objects(namespace: &TestNamespace, variables: &[&str]) -> Vec<Value> {
    let certificate = lab_path("QUORATE_LAB_STATE").join("pki/tls.crt");
    let digest = ["x509", "-noout", "-fingerprint", "-sha256", "-in"];
    let digest = run(
        "openssl",
        &[&digest[..], &[certificate.to_str().unwrap()]].concat(),
    );
    let thumbprint = format!(
        "VSPHERE_TLS_THUMBPRINT={}",
        digest.split_once('=').unwrap().1
    );
    let key = format!("VSPHERE_SSH_AUTHORIZED_KEY={SSH_KEY}");
    let common = [
        "VSPHERE_SERVER=127.0.0.1:16460",
        "VSPHERE_USERNAME=lab",
        "VSPHERE_PASSWORD=only-for-the-lab",
        "VSPHERE_DATACENTER=DC0",
        "VSPHERE_DATASTORE=LocalDS_0",
        "VSPHERE_RESOURCE_POOL=/DC0/host/DC0_C0/Resources",
        "VSPHERE_FOLDER=/DC0/vm",
        "VSPHERE_NETWORK=VM Network",
        "VSPHERE_TEMPLATE=DC0_C0_RP0_VM0",
        "KUBE_VIP_IMAGE=lab.invalid/virtual-ip:lab",
        &thumbprint,
        &key,
    ];
    generate(namespace, "vsphere", &[&common, variables].concat())
}

/// Does what vSphere's cloud controller does for a new Node: it sets the addresses and the provider ID, and takes the
/// kubelet's taint off. A write that fails is repeated by the next call.
fn initialize_nodes(namespace: &TestNamespace) {
    if namespace.get("Secret", "demo-kubeconfig").is_null() {
        return;
    }
    for machine in namespace.list("Machine") {
        let id = &machine["spec"]["providerID"];
        let addresses = items(&machine["status"]["addresses"]).iter();
        let mut ips = addresses.map(|entry| text(&entry["address"]));
        let Some(ip) = ips.find(|address| address.starts_with("10.")) else {
            continue;
        };
        let is_etcd = machine["metadata"]["labels"]["cluster.x-k8s.io/etcd-cluster"].is_string();
        if id.is_null() || is_etcd || machine["status"]["nodeRef"].is_object() {
            continue;
        }
        let name = text(&machine["metadata"]["name"]);
        let status = json!({"status": {"addresses": [{"type": "InternalIP", "address": ip}]}});
        let spec = json!({"spec": {"providerID": id}});
        let kubectl = |words: String| {
            namespace.try_workload_kubectl(&format!("--request-timeout=5s {words}"))
        };
        if kubectl(format!(
            "patch node {name} --subresource=status --type=merge -p {status}"
        ))
        .is_ok()
        {
            kubectl(format!(
                "taint node {name} node.cloudprovider.kubernetes.io/uninitialized-"
            ))
            .ok();
            kubectl(format!("patch node {name} --type=merge -p {spec}")).ok();
        }
    }
}

fn delete_cluster(namespace: &TestNamespace) {
    let machine = namespace.names("Machine").remove(0);
    namespace.delete_cluster();
    assert!(namespace.provider_objects("vspherevms").is_empty());
    wait_until("the VM's host is gone", || {
        namespace.try_exec(&machine, "true").is_err()
    });
}

#[test]
fn the_template_gives_a_control_plane_that_is_rolled_and_deleted() {
    let namespace = TestNamespace::exclusive("vsphere");
    // The endpoint must be enough, although it is a virtual IP that waits for an API server.
    let _cut = BlockedRoute::make("vsphere", "ip daddr 10.77.0.0/16 tcp dport { 2378, 2379 }");
    let variables = [
        "CONTROL_PLANE_ENDPOINT_IP=10.77.203.1",
        "CONTROL_PLANE_MACHINE_COUNT=3",
    ];
    namespace.apply(&objects(&namespace, &variables));
    let cloud_controller = || initialize_nodes(&namespace);
    let first = namespace.wait_for_nodes(&[], &cloud_controller);
    assert_eq!((first.len(), namespace.names("Machine").len()), (3, 4));
    namespace.assert_login_works();

    namespace.roll_control_plane(&first, &cloud_controller);
    assert_eq!(namespace.provider_objects("vspherevms").len(), 4);
    delete_cluster(&namespace);
}

#[test]
fn dedicated_etcd_gets_a_vm_and_counts_as_a_worker_that_is_not_ready() {
    let namespace = TestNamespace::new("vsphere-etcd");
    let variables = [
        "CONTROL_PLANE_ENDPOINT_IP=10.77.203.2",
        "ETCD_PLACEMENT=dedicated",
    ];
    namespace.apply(&objects(&namespace, &variables));
    namespace.wait_for_nodes(&[], &|| initialize_nodes(&namespace));
    namespace.kubectl(&[
        "wait",
        "--for=condition=Available",
        "--timeout=600s",
        "cluster/demo",
    ]);

    let [etcd] = namespace
        .machines_labelled("etcd-cluster")
        .try_into()
        .unwrap();
    let workers = namespace.condition_of(&namespace.get("Cluster", "demo"), "WorkerMachinesReady");
    assert!(
        workers["status"] != "True" && text(&workers["message"]).contains(&etcd),
        "{workers}"
    );
    delete_cluster(&namespace);
}

#[test]
fn a_vm_that_cannot_be_cloned_says_why() {
    let namespace = TestNamespace::new("vsphere-clone");
    let variables = [
        "CONTROL_PLANE_ENDPOINT_IP=10.77.203.3",
        "VSPHERE_TEMPLATE=withdrawn-image",
    ];
    namespace.apply(&objects(&namespace, &variables));
    namespace.assert_passed_on("vspheremachines", "withdrawn-image");
    namespace.delete_cluster();
}
