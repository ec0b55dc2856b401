//! Dedicated etcd, with no control plane.

use serde_json::json;

use crate::in_place::{now, strategy};
use crate::support::{EtcdSetup, TestNamespace, run, try_etcdctl_at, wait_until};

#[test]
fn an_upgrade_and_a_rotation_outlast_a_reboot_and_a_killed_manager() {
    let namespace = TestNamespace::exclusive("upgrade");
    let setup = EtcdSetup::with_replicas(3).spec(json!({"rollout": strategy()}));
    let machines =
        namespace.start_etcd(setup.config(json!({"cloudInitConfig": {"version": "3.5.37"}})));
    namespace.etcdctl(&["put", "key", "value"]);
    let leader = namespace.wait_for_leader();

    namespace
        .patch_etcd_spec(json!({"etcdadmConfigSpec": {"cloudInitConfig": {"version": "3.6.17"}}}));
    let is_applying = "test -e /var/lib/quorate/update/etcd-stopped";
    let mut first = None;
    wait_until("a host applies its update", || {
        first = (machines.iter()).find(|machine| namespace.try_exec(machine, is_applying).is_ok());
        first.is_some()
    });
    assert_ne!(first, Some(&leader));
    namespace.control_host("reboot", first.unwrap());
    run("quorate-lab", &["restart-manager"]);
    assert_eq!(namespace.wait_for_etcd(), machines);
    let members = namespace.etcd_members();
    assert!(
        members.iter().all(|member| member["version"] == "3.6.17"),
        "{members:?}"
    );

    let [_, certificate, key] = namespace
        .client_files()
        .map(|file| std::fs::read_to_string(file).unwrap());
    let old = [
        namespace.file("old.crt", &certificate),
        namespace.file("old.key", &key),
    ];
    let member_key = || namespace.exec(&machines[0], "cat /etc/etcd/pki/server.key");
    let old_member_key = member_key();
    namespace.patch_etcd_spec(json!({"certificates": {"rotateCAAfter": now()}}));
    namespace.wait_for_etcd_reason("EtcdCAUpToDate", "RotatingCA", "Phase 2");
    run("quorate-lab", &["restart-manager"]);
    assert_eq!(namespace.wait_for_updated_etcd(), machines);
    assert_ne!(member_key(), old_member_key);
    assert_eq!(
        namespace.etcdctl(&["get", "key", "--print-value-only"]),
        "value"
    );
    let [ca, ..] = namespace.client_files();
    for member in namespace.etcd_members() {
        let url = member["clientURL"].as_str().unwrap();
        assert!(try_etcdctl_at(url, [&ca, &old[0], &old[1]], &["get", "key"], "").is_err());
    }

    namespace.patch_etcd_spec(json!({"etcdadmConfigSpec": {"preEtcdadmCommands": ["true"]}}));
    namespace.wait_for_machines(4);
}
