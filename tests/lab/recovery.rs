//! Reboots, wiped disks and lost Secrets.

use serde_json::json;

use crate::support::{ETCD, EtcdSetup, TestNamespace, run, try_run, wait_for, wait_until};

#[test]
fn wiped_hosts_never_form_an_empty_cluster() {
    let namespace = TestNamespace::new("wiped");
    let machines = namespace.start_etcd(EtcdSetup::with_replicas(3));
    for (machine, wiped) in machines.iter().zip([
        "/var/lib/etcd",
        "/var/lib/etcd/*",
        "/var/lib/etcd/member/wal/*",
    ]) {
        namespace.exec(machine, &format!("systemctl stop etcd; rm -r {wiped}"));
    }
    for machine in &machines {
        namespace.control_host("reboot", machine);
    }
    for machine in &machines {
        wait_for("etcd refuses to start", || {
            namespace
                .try_exec(
                    machine,
                    "journalctl -b -u etcd | grep 'has run etcd and .* is lost'",
                )
                .ok()
        });
        namespace.exec(machine, "test -z \"$(pgrep -x etcd)\"");
    }
    namespace.wait_for_etcd_reason("Ready", "EtcdUnreachable", "nothing listens on");

    // Someone overrides the guard. The empty cluster has the old cluster's id, and is still not
    // taken for it.
    for machine in &machines {
        namespace.exec(
            machine,
            "rm -rf /var/lib/quorate/etcd-* /var/lib/etcd; systemctl restart --no-block etcd",
        );
    }
    namespace.wait_for_etcd_reason(
        "Ready",
        "FormationKeyMissing",
        "put proposal.id from Secret demo-etcd-record",
    );
    assert_eq!(namespace.etcd_status()["replicas"].take(), json!(0));
    assert_eq!(namespace.names("Machine"), machines);

    let record: serde_json::Value =
        serde_json::from_str(&namespace.secret("demo-etcd-record", "record")).unwrap();
    wait_for("the key is put back", || {
        namespace
            .try_etcdctl(
                &["put", "/quorate/formation"],
                record["proposal"]["id"].as_str().unwrap(),
            )
            .ok()
    });
    namespace.wait_for_etcd();
}

#[test]
fn lost_secrets_come_back_except_the_ca() {
    let namespace = TestNamespace::new("secrets");
    let machines = namespace.start_etcd(EtcdSetup::with_replicas(1));
    let id = namespace.etcdctl(&["get", "/quorate/formation", "--print-value-only"]);
    namespace.wait_for_links(1);
    let names = namespace.names("Secret");
    namespace.kubectl(&[
        "delete",
        "secret",
        "demo-etcd-record",
        "demo-etcd-init",
        "demo-etcd",
        "demo-apiserver-etcd-client",
    ]);
    wait_until("the Secrets are back", || {
        namespace.names("Secret") == names
    });
    assert_eq!(namespace.wait_for_etcd(), machines);
    assert_eq!(namespace.etcdctl(&["put", "key", "value"]), "OK");
    assert!(namespace.secret("demo-etcd-record", "record").contains(&id));

    let mut ca = namespace.get("Secret", "demo-managed-etcd");
    namespace.kubectl(&["delete", "secret", "demo-managed-etcd"]);
    namespace.scale(3);
    namespace.wait_for_etcd_reason(
        "Ready",
        "CAUnavailable",
        "Secret demo-managed-etcd is missing",
    );
    assert_eq!(namespace.etcd_status()["replicas"].take(), json!(1));
    assert_eq!(namespace.names("Machine"), machines);
    assert!(namespace.get("Secret", "demo-managed-etcd").is_null());

    namespace.scale(1);
    ca["metadata"] = json!({"name": "demo-managed-etcd"});
    ca["apiVersion"] = json!("v1");
    ca["kind"] = json!("Secret");
    namespace.apply(&[ca]);
    namespace.wait_for_etcd();
}

mod slow {
    use super::*;

    #[test]
    fn an_orphaned_cluster_keeps_running_and_is_taken_back() {
        let namespace = TestNamespace::new("orphan");
        let machines = namespace.start_etcd(EtcdSetup::with_replicas(1));
        namespace.etcdctl(&["put", "key", "value"]);
        namespace.kubectl(&["delete", "etcdadmcluster", ETCD, "--cascade=orphan"]);
        assert_eq!(namespace.start_etcd(EtcdSetup::with_replicas(1)), machines);
        assert_eq!(
            namespace.etcdctl(&["get", "key", "--print-value-only"]),
            "value"
        );

        namespace.kubectl(&["delete", "etcdadmcluster", ETCD, "--cascade=foreground"]);
        wait_until("nothing is left", || {
            namespace.names("Machine").is_empty() && namespace.names("Secret").is_empty()
        });
    }

    #[test]
    fn a_machine_that_is_forced_out_loses_its_member() {
        let namespace = TestNamespace::new("forced");
        let machine = namespace.start_etcd(EtcdSetup::with_replicas(3)).remove(0);
        namespace.kubectl(&[
            "annotate",
            "etcdadmcluster",
            ETCD,
            "cluster.x-k8s.io/paused=",
        ]);
        wait_until("the EtcdadmCluster is paused", || {
            namespace.etcd_condition("Paused")["status"] == "True"
        });
        namespace.kubectl(&[
            "annotate",
            "machine",
            &machine,
            "pre-terminate.delete.hook.machine.cluster.x-k8s.io/quorate-etcd-",
        ]);
        namespace.kubectl(&["delete", "machine", &machine]);
        namespace.kubectl(&[
            "annotate",
            "etcdadmcluster",
            ETCD,
            "cluster.x-k8s.io/paused-",
        ]);
        wait_until("the EtcdadmCluster is resumed", || {
            namespace.etcd_condition("Paused")["status"] == "False"
        });
        assert_eq!(namespace.wait_for_etcd().len(), 3);
        assert_eq!(namespace.etcdctl(&["member", "list"]).lines().count(), 3);
    }

    /// Stops a host's enrolment as soon as a file exists there, and reboots the host.
    fn reboot_when_file_appears(host: &str, file: &str) {
        let watch = format!(
            "until [ -e {file} ]; do sleep 0.005; done; systemctl kill --signal=STOP quorate-enrol etcd || true"
        );
        let arguments = ["exec", host, "--", "timeout", "60", "sh", "-c", &watch];
        wait_for(file, || try_run("quorate-lab", &arguments, "").ok());
        run("quorate-lab", &["reboot", host]);
    }

    #[test]
    fn hosts_may_reboot_at_every_stage_of_enrolment() {
        let namespace = TestNamespace::new("stages");
        namespace.apply(&EtcdSetup::with_replicas(3).objects());
        let name = namespace.name.as_str();
        let machines = namespace.wait_for_machines(3);
        let stages = [
            "/var/lib/quorate/host.key",
            "/etc/etcd/pki/ca.crt",
            "/var/lib/quorate/etcd-starting",
        ];
        std::thread::scope(|scope| {
            for (machine, file) in machines.iter().zip(stages) {
                scope.spawn(move || {
                    reboot_when_file_appears(&format!("{name}/{machine}"), file);
                });
            }
        });
        assert_eq!(namespace.wait_for_etcd(), machines);
    }

    #[test]
    fn a_reboot_in_the_middle_of_cloud_init_is_harmless() {
        let namespace = TestNamespace::new("reboot");
        let config = json!({
            "preEtcdadmCommands": ["echo pre >>/log", "[ $(wc -l </log) -gt 1 ] || sleep 600"],
            "postEtcdadmCommands": ["echo post >>/log"],
        });
        namespace.apply(&EtcdSetup::with_replicas(1).config(config).objects());
        let machine = namespace.wait_for_machines(1).remove(0);
        wait_for("the pre commands run", || {
            namespace.try_exec(&machine, "cat /log").ok()
        });
        namespace.control_host("reboot", &machine);
        namespace.wait_for_etcd();
        wait_for("the host is done", || {
            namespace
                .try_exec(&machine, "test -e /var/lib/quorate/post-commands.done")
                .ok()
        });

        namespace.etcdctl(&["put", "key", "value"]);
        namespace.control_host("reboot", &machine);
        wait_for("etcd is back", || {
            namespace
                .try_etcdctl(&["get", "key"], "")
                .ok()
                .filter(|found| found == "key\nvalue")
        });
        assert_eq!(namespace.exec(&machine, "cat /log"), "pre\npre\npost");
    }
}
