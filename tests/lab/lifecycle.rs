//! Creating, resizing, watching and deleting.

use serde_json::json;

use crate::client::{ApiServer, while_writing};
use crate::support::{ETCD, EtcdSetup, TestNamespace, audited_writes_in, wait_until};

fn zones(namespace: &TestNamespace) -> Vec<String> {
    let mut zones: Vec<_> = namespace
        .list("Machine")
        .iter()
        .map(|machine| machine["spec"]["failureDomain"].to_string())
        .collect();
    zones.sort();
    zones
        .iter()
        .map(|zone| zone.trim_matches('"').replace("zone-", ""))
        .collect()
}

fn assert_nothing_left(namespace: &TestNamespace) {
    let kinds = [
        "EtcdadmCluster",
        "Machine",
        "LabMachine",
        "EtcdadmConfig",
        "Secret",
    ];
    wait_until("nothing is left", || {
        kinds.iter().all(|kind| namespace.list(kind).is_empty())
    });
}

#[test]
fn the_sample_becomes_a_cluster_that_status_describes() {
    let namespace = TestNamespace::new("sample");
    namespace.kubectl(&[
        "apply",
        "-f",
        concat!(env!("CARGO_MANIFEST_DIR"), "/config/samples/etcd.yaml"),
    ]);
    let machines = namespace.wait_for_etcd();
    assert_eq!(zones(&namespace), ["a", "b", "c"]);
    wait_until("each Machine says that its member is healthy", || {
        let path = "jsonpath={..conditions[?(@.type=='EtcdMemberHealthy')].status}";
        namespace.kubectl(&["get", "machines", "-o", path]) == "True True True"
    });

    let status = namespace.etcd_status();
    let members = namespace.etcd_members();
    let mut urls: Vec<_> = members
        .iter()
        .map(|member| member["clientURL"].as_str().unwrap())
        .collect();
    urls.sort_unstable();
    let expected = json!({
        "replicas": 3, "ready": true, "initialized": true, "creationComplete": true, "etcdVersion": "3.6.17",
        "initMachineAddress": "demo-etcd-init", "endpoints": urls.join(","), "endpoint": urls.join(","),
        "selector": "cluster.x-k8s.io/cluster-name=demo,cluster.x-k8s.io/etcd-cluster=demo-etcd",
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&status[field], value, "{field}");
    }
    assert_eq!(
        namespace.secret("demo-etcd-init", "clientUrls"),
        urls.join(",")
    );
    assert_eq!(
        namespace.get("Secret", ETCD)["data"]
            .as_object()
            .unwrap()
            .keys()
            .collect::<Vec<_>>(),
        ["tls.crt"]
    );
    assert_eq!(
        namespace
            .kubectl(&[
                "get",
                "machines",
                "-l",
                "cluster.x-k8s.io/etcd-ready=true",
                "-o",
                "name"
            ])
            .lines()
            .count(),
        3
    );

    let listed = namespace.etcdctl(&["member", "list"]);
    for (member, machine) in members.iter().zip(&machines) {
        let text = |field: &str| member[field].as_str().unwrap();
        let line = format!(
            "{}, started, {machine}, {}, {}, false",
            text("id"),
            text("peerURL"),
            text("clientURL")
        );
        assert!(listed.contains(&line), "{listed}");
        let expiry = "date -u +%FT%TZ -d \"$(openssl x509 -in /etc/etcd/pki/server.crt -noout -enddate | cut -d= -f2)\"";
        assert_eq!(
            (text("certificateExpiry"), text("databaseSize")),
            (namespace.exec(machine, expiry).as_str(), "1Mi")
        );
    }
    let row = namespace.kubectl(&["get", "eac", "--no-headers"]);
    assert_eq!(
        row.split_whitespace().take(7).collect::<Vec<_>>(),
        [
            ETCD,
            "demo",
            "True",
            "3",
            "3",
            "3.6.17",
            &namespace.wait_for_leader()
        ]
    );

    // Writes to etcd are no reason to write to the API server.
    namespace.wait_for_links(3);
    let writes = || audited_writes_in(&namespace.name).len();
    let before = writes();
    let leader = namespace.wait_for_leader();
    while_writing(&namespace, || {
        std::thread::sleep(std::time::Duration::from_secs(6))
    });
    assert_eq!(writes(), before);
    assert_eq!(namespace.wait_for_leader(), leader);

    namespace.kubectl(&["delete", "etcdadmcluster", ETCD]);
    assert_nothing_left(&namespace);
}

/// Scales the cluster, and checks the number of Machines and of members.
fn resize(namespace: &TestNamespace, replicas: usize) {
    namespace.scale(replicas);
    assert_eq!(namespace.wait_for_etcd().len(), replicas);
    assert_eq!(
        namespace.etcdctl(&["member", "list"]).lines().count(),
        replicas
    );
}

#[test]
fn resizing_under_writes_loses_none_and_then_serves_kubernetes() {
    let namespace = TestNamespace::new("resize");
    namespace.start_etcd(EtcdSetup::with_replicas(3));
    while_writing(&namespace, || {
        resize(&namespace, 5);
        assert_eq!(zones(&namespace), ["a", "a", "b", "b", "c"]);
        resize(&namespace, 3);
        assert_eq!(zones(&namespace), ["a", "b", "c"]);

        let leader = namespace.wait_for_leader();
        namespace.kubectl(&[
            "annotate",
            "machine",
            &leader,
            "cluster.x-k8s.io/delete-machine=yes",
        ]);
        resize(&namespace, 1);
        assert!(!namespace.names("Machine").contains(&leader));
        assert!(
            namespace
                .etcd_events("MoveLeader")
                .iter()
                .any(|note| note.contains(&format!("from {leader}")))
        );
        resize(&namespace, 3);
    });
    assert_eq!(namespace.etcd_events("AddLearner").len(), 4);
    assert_eq!(namespace.etcd_events("PromoteLearner").len(), 4);

    let server = ApiServer::start(&namespace);
    server
        .kubectl(&["create", "namespace", "kept-in-etcd"])
        .unwrap();
    let key = "/registry/namespaces/kept-in-etcd";
    assert_eq!(namespace.etcdctl(&["get", "--keys-only", key]), key);
}

#[test]
fn the_only_machine_is_replaced_with_its_data_and_the_cluster_deletes() {
    let namespace = TestNamespace::new("single");
    let old = namespace.start_etcd(EtcdSetup::with_replicas(1)).remove(0);
    namespace.etcdctl(&["put", "key", "value"]);
    namespace.kubectl(&["delete", "machine", &old, "--wait=false"]);
    assert_eq!(namespace.wait_for_replacement(&old).len(), 1);
    assert_eq!(
        namespace.etcdctl(&["get", "key", "--print-value-only"]),
        "value"
    );
    assert_eq!(namespace.etcdctl(&["member", "list"]).lines().count(), 1);

    namespace.kubectl(&["delete", "cluster", "demo", "--timeout=180s"]);
    assert_nothing_left(&namespace);
}

mod slow {
    use super::*;

    #[test]
    fn five_members_form_at_once() {
        let namespace = TestNamespace::new("five");
        namespace.start_etcd(EtcdSetup::with_replicas(5));
        assert_eq!(zones(&namespace), ["a", "a", "b", "b", "c"]);
        assert!(namespace.etcd_events("AddLearner").is_empty());
    }

    /// Waits until status names a member's problem, and checks the counts.
    fn assert_shown_unhealthy(namespace: &TestNamespace, machine: &str, problem: &str) {
        let address = namespace.etcd_member(machine)["clientURL"]
            .as_str()
            .unwrap()
            .replace("https://", "");
        namespace.wait_for_etcd_reason(
            "Ready",
            "MembersUnhealthy",
            &format!("{machine} ({problem} {address})"),
        );
        let status = namespace.etcd_status();
        assert_eq!(
            [
                &status["replicas"],
                &status["ready"],
                &namespace.etcd_member(machine)["healthy"]
            ],
            [&json!(2), &json!(false), &json!(false)]
        );
    }

    #[test]
    fn a_stopped_or_cut_off_member_shows_and_a_dead_one_can_be_replaced() {
        let namespace = TestNamespace::new("health");
        let machines = namespace.start_etcd(EtcdSetup::with_replicas(3));

        namespace.exec(&machines[0], "systemctl stop etcd");
        assert_shown_unhealthy(&namespace, &machines[0], "nothing listens on");
        namespace.control_host("reboot", &machines[0]);
        namespace.wait_for_etcd();

        let leader = namespace.wait_for_leader();
        namespace.control_host("isolate", &leader);
        assert_shown_unhealthy(&namespace, &leader, "no answer from");
        assert_ne!(namespace.wait_for_leader(), leader);

        // With a second member gone there is no quorum, and a deleted Machine is held.
        let other = machines.iter().find(|machine| **machine != leader).unwrap();
        namespace.control_host("kill", other);
        namespace.kubectl(&["delete", "machine", other, "--wait=false"]);
        namespace.wait_for_etcd_reason("Ready", "QuorumLost", other);
        assert_eq!(namespace.names("Machine"), machines);
        assert_eq!(namespace.etcd_members().len(), 3);

        namespace.control_host("rejoin", &leader);
        assert_eq!(namespace.wait_for_replacement(other).len(), 3);
        assert_eq!(namespace.etcdctl(&["member", "list"]).lines().count(), 3);
    }
}
