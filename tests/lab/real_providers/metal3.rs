//! The real Metal3 provider and its IP address manager, with the lab as the bare-metal operator.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::{SSH_KEY, generate, text};
use crate::support::TestNamespace;

/// Applies a flavor, and a LabCluster that is the user's load balancer on `endpoint`.
fn apply(namespace: &TestNamespace, flavor: &str, endpoint: &str, variables: &[&str]) {
    let host = format!("CLUSTER_APIENDPOINT_HOST={endpoint}");
    let key = format!("METAL3_SSH_AUTHORIZED_KEY={SSH_KEY}");
    let common = [
        "IMAGE_URL=http://images.invalid/node.raw",
        "IMAGE_CHECKSUM=http://images.invalid/node.raw.sha256",
        &host,
        &key,
    ];
    namespace.apply(&generate(namespace, flavor, &[&common, variables].concat()));
    let uid = &namespace.get("Cluster", "demo")["metadata"]["uid"];
    let owner = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": "demo", "uid": uid});
    namespace.apply(&[json!({
        "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1",
        "kind": "LabCluster",
        "metadata": {"name": "load-balancer", "ownerReferences": [owner]},
        "spec": {"controlPlaneEndpoint": {"host": endpoint, "port": 6443}},
    })]);
}

/// Registers servers. Inspection finds server N at 10.77.200.N.
fn add_servers(namespace: &TestNamespace, numbers: RangeInclusive<u8>) {
    let server = |number| {
        json!({
            "apiVersion": "metal3.io/v1alpha1",
            "kind": "BareMetalHost",
            "metadata": {"name": format!("server-{number}")},
            "spec": {"online": false, "bootMACAddress": format!("02:00:00:00:00:{number:02x}")},
        })
    };
    namespace.apply(&numbers.map(server).collect::<Vec<_>>());
}

fn servers_in_use(namespace: &TestNamespace) -> usize {
    let servers = namespace.provider_objects("baremetalhosts");
    let is_used = |server: &&Value| server["status"]["provisioning"]["state"] != "available";
    servers.iter().filter(is_used).count()
}

#[test]
fn hosts_with_addresses_from_an_ip_pool_form_and_are_rolled_through_one_spare_server() {
    let namespace = TestNamespace::new("metal3");
    let variables = [
        "CONTROL_PLANE_MACHINE_COUNT=3",
        "HOST_INTERFACE=eth0",
        "IP_POOL_START=10.77.202.1",
        "IP_POOL_END=10.77.202.20",
        "IP_PREFIX=16",
        "GATEWAY=10.77.0.1",
        "DNS_SERVER=10.77.0.1",
    ];
    apply(&namespace, "metal3-ippool", "10.77.254.1", &variables);
    namespace.assert_passed_on("metal3machines", "available host");

    add_servers(&namespace, 1..=5);
    let first = namespace.wait_for_nodes(&[], &|| ());
    assert_eq!((first.len(), servers_in_use(&namespace)), (3, 4));
    for name in &first {
        let machine = namespace.get("Machine", name);
        let reported = machine["status"]["addresses"].to_string();
        let enrolment =
            &machine["metadata"]["annotations"]["etcdcluster.cluster.x-k8s.io/enrolment"];
        assert!(!reported.contains("10.77.202."), "{reported}");
        assert!(text(enrolment).contains("10.77.202."), "{enrolment}");
    }
    namespace.assert_login_works();

    // Two of the new hosts are servers that old Machines had, and so take the names of their Nodes.
    namespace.roll_control_plane(&first, &|| ());
    assert_eq!(servers_in_use(&namespace), 4);
    namespace.delete_cluster();
    assert_eq!(servers_in_use(&namespace), 0);
}

#[test]
fn dedicated_etcd_serves_from_a_reserved_address_with_the_templates_timeouts() {
    let namespace = TestNamespace::new("metal3-etcd");
    add_servers(&namespace, 11..=13);
    apply(
        &namespace,
        "metal3",
        "10.77.254.2",
        &["ETCD_PLACEMENT=dedicated"],
    );
    namespace.wait_for_nodes(&[], &|| ());

    let [etcd] = namespace.list("EtcdadmCluster").try_into().unwrap();
    let timeouts = json!({"startupTimeoutSeconds": 3600, "unhealthyTimeoutSeconds": 1800});
    assert_eq!(etcd["spec"]["remediation"], timeouts);
    assert!(text(&etcd["status"]["endpoints"]).starts_with("https://10.77.200.1"));
    let [machine] = namespace
        .machines_labelled("etcd-cluster")
        .try_into()
        .unwrap();
    assert_eq!(
        namespace.get("Machine", &machine)["status"]["phase"],
        "Provisioning"
    );
    namespace.delete_cluster();
    assert_eq!(servers_in_use(&namespace), 0);
}
