//! Hosts that the manager cannot reach directly. `proxy` has the HTTP and SOCKS5 proxies.

mod slow {
    mod bastion;
    mod endpoint;
}

use serde_json::{Value, json};

use crate::support::{EtcdSetup, TestNamespace, control_plane_objects, try_run};

/// The user as whom tests run proxies.
pub const NOBODY: u32 = 65534;

/// A firewall rule that drops some of what root, and so the manager, sends.
pub struct BlockedRoute(&'static str);

impl BlockedRoute {
    /// `packets` is a match of nftables. The name tells the rules of different tests apart.
    pub fn make(name: &'static str, packets: &str) -> Self {
        let chain = format!("type filter hook output priority 0\n meta skuid 0 {packets} drop");
        let table = format!("table ip blocked-{name} {{\n chain out {{\n {chain}\n }}\n}}\n");
        try_run("nft", &["-f", "-"], &table).unwrap();
        Self(name)
    }
}

impl Drop for BlockedRoute {
    fn drop(&mut self) {
        try_run(
            "nft",
            &["delete", "table", "ip", &format!("blocked-{}", self.0)],
            "",
        )
        .ok();
    }
}

impl TestNamespace {
    /// Sets one of Quorate's annotations on the Cluster.
    pub fn annotate_cluster(&self, key: &str, value: &str) {
        let key = format!("etcdcluster.cluster.x-k8s.io/{key}");
        self.patch(
            "cluster/demo",
            json!({"metadata": {"annotations": {key: value}}}),
        );
    }
}

/// Returns a control plane whose hosts the management cluster cannot reach.
pub fn private_control_plane(spec: Value) -> [Value; 4] {
    let mut objects = control_plane_objects(spec);
    objects[1]["spec"]["privateHosts"] = json!(true);
    objects
}

#[test]
fn hosts_behind_nat_form_a_cluster_on_their_own_addresses_and_are_backed_up() {
    let namespace = TestNamespace::new("nat");
    let setup = EtcdSetup::with_replicas(3).hosts(json!({"reportTranslatedAddress": true}));
    let old = namespace.start_etcd(setup);
    let endpoints = namespace.etcd_status()["endpoints"].to_string();
    assert_eq!(
        endpoints.matches("https://10.77.").count(),
        3,
        "{endpoints}"
    );

    // As on a cloud, only the translated addresses lead the manager to the hosts.
    let own = own_addresses(&namespace).join(", ");
    let _cut = BlockedRoute::make("nat", &format!("ct original ip daddr {{ {own} }}"));
    let (store, _) = namespace.folder_store();
    namespace.take_snapshot("it", &store);
    namespace.kubectl(&["delete", "machine", &old[0], "--wait=false"]);
    assert_eq!(namespace.wait_for_replacement(&old[0]).len(), 3);
}

fn own_addresses(namespace: &TestNamespace) -> Vec<String> {
    let members = namespace.etcd_members();
    let urls = members
        .iter()
        .map(|member| member["clientURL"].as_str().unwrap());
    urls.map(|url| quorate::api::network::host_of(url).into())
        .collect()
}
