//! Which connections the policies allow. The management cluster has its pods in 10.244.0.0/16.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, from_value, json};

use super::*;
use crate::hosted::network::evaluator::{End, Evaluator};
use crate::hosted::{DesiredObjects, Ownership};

struct World {
    spec: Value,
    pod_range: &'static str,
    workers: Workers,
    etcd_urls: Vec<&'static str>,
    management: ManagementCluster,
    live_objects: LiveObjects,
}

impl World {
    fn new() -> Self {
        let management = ManagementCluster {
            node_addresses: ["10.0.0.1", "203.0.113.1"]
                .map(|text| text.parse().unwrap())
                .into(),
            pod_ranges: ["10.244.0.0/24", "2001:db8:1::/64"]
                .map(|text| text.parse().unwrap())
                .into(),
            manager_namespace: Some("quorate-system".into()),
        };
        let workers = Workers {
            addresses: vec!["10.0.5.5".parse().unwrap()],
            ..Workers::default()
        };
        let live_objects = LiveObjects::default();
        Self {
            spec: json!({}),
            pod_range: "192.168.0.0/16",
            workers,
            etcd_urls: Vec::new(),
            management,
            live_objects,
        }
    }

    /// Makes a pass, and returns the policies that exist then.
    fn apply(&mut self) -> Evaluator {
        let object = QuorateHostedControlPlane::new("demo", from_value(self.spec.clone()).unwrap());
        let cluster = json!({"clusterNetwork": {"pods": {"cidrBlocks": [self.pod_range]}}});
        let traffic = Traffic {
            object: &object,
            cluster: &Cluster::new("demo", from_value(cluster).unwrap()),
            workers: &self.workers,
            etcd_urls: self.etcd_urls.iter().map(ToString::to_string).collect(),
            management: &self.management,
            live_objects: &self.live_objects,
        };
        let ownership = Ownership {
            mark: (HOSTED_LABEL, "demo".into()),
            labels: Default::default(),
            owner: None,
        };
        let mut desired =
            DesiredObjects::new(&self.live_objects, &ownership, Timestamp::UNIX_EPOCH);
        traffic.policies().want(
            &object.spec.network_policy,
            |name| format!("demo-{name}"),
            &mut desired,
        );
        for write in desired.writes {
            write.pretend(&mut self.live_objects);
        }
        Evaluator {
            namespace: "team".into(),
            policies: self.live_objects.network_policies.clone(),
        }
    }

    fn api_server_reaches(&mut self, to: &End, port: i32) -> bool {
        self.apply().allows(&own(API_SERVER), to, port)
    }
}

fn own(role: &str) -> End {
    End::pod(
        "team",
        "10.244.0.2",
        &[(HOSTED_LABEL, "demo"), (COMPONENT_LABEL, role)],
    )
}

fn neighbours(role: &str) -> End {
    End::pod(
        "team",
        "10.244.0.3",
        &[(HOSTED_LABEL, "other"), (COMPONENT_LABEL, role)],
    )
}

fn pod_in(namespace: &str) -> End {
    End::pod(namespace, "10.244.0.4", &[])
}

#[test]
fn no_component_reaches_the_management_cluster() {
    let closed = [
        (neighbours("etcd"), 2381),
        (neighbours("etcd"), 2379),
        (neighbours(API_SERVER), 6443),
        (own("etcd"), 2381),
        (pod_in("team"), 80),
        (pod_in("kube-system"), 443),
        (pod_in("kube-system"), 10250),
        (End::pod("kube-system", "2001:db8:1::4", &[]), 443),
        // A plugin that ignores the Nodes' ranges has put this one here.
        (End::pod("kube-system", "172.20.0.4", &[]), 8080),
        (End::host("10.0.0.1"), 6443),
        (End::host("10.0.0.1"), 10250),
        (End::host("203.0.113.1"), 6443),
        (End::host("169.254.0.1"), 443),
    ];
    for spec in [json!({}), json!({"karmada": {"version": "v1.18.2"}})] {
        let policies = World {
            spec,
            ..World::new()
        }
        .apply();
        for role in [
            API_SERVER,
            "controller-manager",
            Component::Aggregated.program(),
            Component::ControllerManager.program(),
        ] {
            for (to, port) in &closed {
                assert!(
                    !policies.allows(&own(role), to, *port),
                    "{role} reaches {to:?} on {port}"
                );
            }
        }
    }
}

#[test]
fn what_a_cluster_needs_stays_open() {
    let policies = World::new().apply();
    let open = [
        (own(API_SERVER), own("etcd"), 2379),
        (own(API_SERVER), pod_in("kube-system"), 53),
        (own(API_SERVER), End::host("10.0.5.5"), 10250),
        (own(API_SERVER), End::host("192.168.3.4"), 9443),
        (own(API_SERVER), End::host("198.51.100.7"), 443),
        (own(API_SERVER), End::host("2001:db8:2::7"), 8443),
        (own("scheduler"), own(API_SERVER), 6443),
        (own("etcd"), own("etcd"), 2380),
        (End::host("10.0.5.5"), own(API_SERVER), 6443),
        (End::host("10.0.5.5"), own(API_SERVER), 8132),
        (pod_in("quorate-system"), own("etcd"), 2379),
        (pod_in("quorate-system"), own(etcd::RESTORER), 2378),
        (pod_in("monitoring"), own("etcd"), 2381),
        (pod_in("monitoring"), own("scheduler"), 10259),
    ];
    for (from, to, port) in open {
        assert!(
            policies.allows(&from, &to, port),
            "{from:?} does not reach {to:?} on {port}"
        );
    }
}

#[test]
fn etcd_admits_no_stranger() {
    let mut world = World::new();
    let policies = world.apply();
    for from in [
        neighbours(API_SERVER),
        neighbours("etcd"),
        own("scheduler"),
        End::host("10.0.5.5"),
    ] {
        for port in 2378..=2381 {
            assert!(
                !policies.allows(&from, &own("etcd"), port),
                "{from:?} on {port}"
            );
        }
    }
    assert!(!policies.allows(&pod_in("monitoring"), &own("etcd"), 2379));

    world.management.manager_namespace = None;
    let outside = End::host("10.9.9.9");
    assert_eq!(
        [2379, 2380].map(|port| world.apply().allows(&outside, &own("etcd"), port)),
        [true, false]
    );
}

#[test]
fn neither_a_machines_address_nor_a_pod_range_opens_the_management_cluster() {
    let mut world = World {
        pod_range: "10.244.0.0/16",
        ..World::new()
    };
    world.workers.addresses.extend(
        ["10.0.0.1", "10.244.0.4", "169.254.0.1"].map(|text| text.parse::<IpAddr>().unwrap()),
    );
    assert!(!world.api_server_reaches(&End::host("10.0.0.1"), 10250));
    assert!(!world.api_server_reaches(&End::host("169.254.0.1"), 80));
    assert!(!world.api_server_reaches(&pod_in("kube-system"), 80));

    // Only our own pod shows that the management cluster uses this range.
    world.pod_range = "192.168.0.0/16";
    world
        .live_objects
        .pods
        .push(from_value(json!({"status": {"podIPs": [{"ip": "192.168.7.7"}]}})).unwrap());
    assert!(!world.api_server_reaches(&End::pod("kube-system", "192.168.3.4", &[]), 80));
}

#[test]
fn the_kubelets_of_a_machine_pool_are_reached() {
    let mut world = World::new();
    assert!(!world.api_server_reaches(&End::host("10.0.6.6"), 10250));
    world.workers.some_lack_machines = true;
    assert!(world.api_server_reaches(&End::host("10.0.6.6"), 10250));
    assert!(!world.api_server_reaches(&End::host("10.0.0.1"), 10250));
}

#[test]
fn an_etcd_elsewhere_is_reached_on_its_port_alone() {
    let dedicated = json!({"etcd": {"clusterRef": {"name": "a"}}});
    let external = json!({"etcd": {"external": {"endpoints": []}}});
    let cases = [
        (
            &dedicated,
            "https://10.0.7.7:2379",
            End::host("10.0.7.7"),
            2379,
        ),
        (
            &dedicated,
            "https://[fd00::7]:2379",
            End::host("fd00::7"),
            2379,
        ),
        (
            &external,
            "https://etcd.example:4001",
            End::host("10.0.7.7"),
            4001,
        ),
        (
            &external,
            "https://etcd-0.etcd.storage.svc.cluster.local:4001",
            pod_in("storage"),
            4001,
        ),
        (&external, "https://10.96.0.7:2379", pod_in("storage"), 2379),
    ];
    for (spec, url, member, port) in cases {
        let mut world = World {
            spec: spec.clone(),
            etcd_urls: vec![url],
            ..World::new()
        };
        assert!(
            world.api_server_reaches(&member, port) && !world.api_server_reaches(&member, 2381),
            "{url}"
        );
    }
}

#[test]
fn a_karmada_reaches_its_servers_its_estimators_and_its_members() {
    let policies = World {
        spec: json!({"karmada": {"version": "v1.18.2"}}),
        ..World::new()
    }
    .apply();
    let aggregated = own(Component::Aggregated.program());
    assert!(policies.allows(&own(API_SERVER), &aggregated, 8443));
    assert!(policies.allows(&own(API_SERVER), &own(Component::Webhook.program()), 8443));
    assert!(policies.allows(&aggregated, &own("etcd"), 2379));
    assert!(policies.allows(&aggregated, &End::host("10.0.8.8"), 6443));
    assert!(policies.allows(&own(Component::Scheduler.program()), &pod_in("team"), 10352));
}

#[test]
fn the_users_rules_are_added_outlast_a_typo_and_can_turn_all_off() {
    let mut world = World::new();
    let login = End::host("10.0.9.9");
    let other = End::host("10.0.9.10");
    assert!(!world.api_server_reaches(&login, 443));
    for key in ["to", "too"] {
        world.spec = json!({"networkPolicy": {"extraEgress": [{key: [{"ipBlock": {"cidr": "10.0.9.9/32"}}]}]}});
        assert!(
            world.api_server_reaches(&login, 443) && !world.api_server_reaches(&other, 443),
            "{key}"
        );
    }
    world.spec = json!({"networkPolicy": {"extraEtcdIngress": [{"from": [{"ipBlock": {"cidr": "10.0.9.9/32"}}]}]}});
    let policies = world.apply();
    assert!(policies.allows(&login, &own("etcd"), 2381));
    let names: BTreeSet<_> = policies
        .policies
        .iter()
        .map(ResourceExt::name_any)
        .collect();
    assert_eq!(
        json!(names),
        json!([
            "demo-egress",
            "demo-etcd-ingress",
            "demo-etcd-ingress-extra"
        ])
    );

    world.spec = json!({"networkPolicy": {"enabled": false}});
    assert!(world.apply().policies.is_empty());
}
