//! The templates for real providers, as far as they concern Quorate. Their own kinds are not in the
//! lab.

use serde_json::json;

use crate::install::{Dist, by_name};
use crate::steps::{ALL_ZONES, secret};
use crate::support::{TestNamespace, control_plane_objects};

/// The flavors, in the order of their Machines' names.
const FLAVORS: [&str; 8] = [
    "aws",
    "azure",
    "docker",
    "hetzner",
    "metal3",
    "openstack",
    "proxmox",
    "vsphere",
];

/// Values for the variables that the providers' CRDs check the form of.
const VALUES: [&str; 12] = [
    "CONTROL_PLANE_ENDPOINT_IP=192.0.2.2",
    "DNS_SERVERS=[192.0.2.53]",
    "GATEWAY=192.0.2.1",
    "HCLOUD_CONTROL_PLANE_MACHINE_TYPE=cpx32",
    "HCLOUD_REGION=fsn1",
    "HCLOUD_WORKER_MACHINE_TYPE=cpx32",
    "IP_PREFIX=24",
    "NODE_IP_RANGES=[192.0.2.10-192.0.2.50]",
    "OPENSTACK_CLOUD_YAML_B64=e30K",
    "OPENSTACK_DNS_NAMESERVERS=192.0.2.53",
    "OPENSTACK_EXTERNAL_NETWORK_ID=00000000-0000-4000-8000-000000000000",
    "TEMPLATE_VMID=100",
];

impl Dist {
    /// Returns a flavor's manifest, with some value for each variable that has no default.
    pub fn cluster_with_any_values(&self, namespace: &TestNamespace, flavor: &str) -> String {
        let template = format!("cluster-template-{flavor}.yaml");
        let text = std::fs::read_to_string(self.file(&template)).unwrap();
        let required = text
            .split("${")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once('}')?.0));
        let is_own = |name: &&str| {
            !name.contains(':')
                && !name.ends_with("_COUNT")
                && !["CLUSTER_NAME", "KUBERNETES_VERSION"].contains(name)
        };
        let variables: Vec<_> = required
            .filter(is_own)
            .map(|name| format!("{name}=value"))
            .collect();
        let variables: Vec<_> = variables.iter().map(String::as_str).chain(VALUES).collect();
        self.cluster(namespace, &template, &variables)
    }
}

#[test]
fn each_flavors_control_plane_is_accepted_and_gets_bootstrap_data() {
    let namespace = TestNamespace::new("flavors");
    let dist = Dist::new();
    // The Azure provider makes this Secret.
    let cloud_config = json!({"control-plane-azure.json": "{}"});
    namespace.apply(&[secret("azure-control-plane-azure-json", cloud_config)]);
    for flavor in FLAVORS {
        let mut objects = by_name(&dist.cluster_with_any_values(&namespace, flavor));

        let mut spec = objects.remove("QuorateControlPlane/demo").unwrap()["spec"].take();
        spec["machineTemplate"] = json!({});
        if flavor == "hetzner" {
            // A server's default route is its public one.
            let private = &objects["HetznerCluster/demo"]["spec"]["hcloudNetwork"]["cidrBlock"];
            assert_eq!(
                spec["etcd"]["stacked"]["advertiseNetworks"],
                json!([private])
            );
        }
        let mut in_lab = control_plane_objects(spec);
        in_lab[1]["spec"]["downFailureDomains"] = json!(ALL_ZONES);
        let all = json!(
            [
                in_lab.as_slice(),
                &[objects
                    .remove("KubeadmConfigTemplate/demo-workers")
                    .unwrap()]
            ]
            .concat()
        );
        namespace.apply(
            &serde_json::from_str::<Vec<_>>(
                &all.to_string().replace("\"demo", &format!("\"{flavor}")),
            )
            .unwrap(),
        );
    }

    for (flavor, machine) in FLAVORS
        .into_iter()
        .zip(namespace.wait_for_machines(FLAVORS.len()))
    {
        let secret =
            namespace.get("Machine", &machine)["spec"]["bootstrap"]["dataSecretName"].take();
        let data = namespace.secret(secret.as_str().unwrap(), "value");
        // The Docker provider expands no Jinja, OpenStack takes 65,535 bytes of base64, and Hetzner 32 KiB.
        assert_eq!(
            data.starts_with("## template: jinja\n"),
            flavor != "docker",
            "{flavor}"
        );
        assert!(data.len() < 65535 / 4 * 3, "{flavor}: {}", data.len());
        assert!(
            flavor != "hetzner" || data.len() <= 32 * 1024,
            "{}",
            data.len()
        );
    }
    namespace.kubectl(&[
        "wait",
        "--for=condition=SpecSupported",
        "--timeout=600s",
        "qcp",
        "--all",
    ]);
}
