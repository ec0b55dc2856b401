//! Private hosts that the manager reaches through an SSH bastion.

use serde_json::{Value, json};

use crate::restore::{restore_object, survivor_source};
use crate::routes::private_control_plane;
use crate::steps::{are_all_new, secret};
use crate::support::{EtcdSetup, TestNamespace, manager_log, run, wait_for, wait_until};

/// A host of another Cluster that runs sshd, for a user who may forward connections and has no shell.
struct Bastion {
    namespace: TestNamespace,
    machine: String,
    address: String,
    /// The data of the Secret that opens it.
    login: Value,
}

impl Bastion {
    fn name_with_another_host_key(&self, namespace: &TestNamespace) {
        let mut login = self.login.clone();
        login["known_hosts"] = json!(
            "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
        );
        namespace.apply(&[secret("another", login)]);
        namespace.annotate_cluster("proxy-secret", "another");
    }

    fn start(test: &TestNamespace, name: &str) -> Self {
        let namespace = test.neighbour(name);
        let key = namespace.folder.path().join("id").display().to_string();
        run("ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-f", &key]);
        let read = |path: &str| std::fs::read_to_string(path).unwrap();
        let public = format!("restrict,port-forwarding {}", read(&format!("{key}.pub")));
        let user =
            json!({"name": "jump", "shell": "/usr/sbin/nologin", "sshAuthorizedKeys": [public]});
        let config = json!({"users": [user], "preEtcdadmCommands": ["systemctl start ssh"]});
        let machine = namespace
            .start_etcd(EtcdSetup::with_replicas(1).config(config))
            .remove(0);
        let url = namespace.etcd_member(&machine)["clientURL"].take();
        let address = quorate::api::network::host_of(url.as_str().unwrap()).to_string();
        let known_hosts = run("ssh-keyscan", &[&address]);
        Self {
            login: json!({"ssh-privatekey": read(&key), "known_hosts": known_hosts}),
            namespace,
            machine,
            address,
        }
    }

    fn name_in(&self, namespace: &TestNamespace) {
        namespace.apply(&[secret("bastion", self.login.clone())]);
        namespace.annotate_cluster("proxy-secret", "bastion");
        namespace.annotate_cluster("proxy", &format!("ssh://jump@{}", self.address));
    }
}

#[test]
fn dedicated_etcd_forms_and_recovers_from_a_lost_quorum() {
    let namespace = TestNamespace::new("bastion");
    let bastion = Bastion::start(&namespace, "jump");
    let mut objects = EtcdSetup::with_replicas(3).objects();
    objects[1]["spec"]["privateHosts"] = json!(true);
    namespace.apply(&objects);
    let wait_for_problem =
        |text| namespace.wait_for_etcd_reason("EtcdMachinesReady", "MachinesNotReady", text);
    wait_for_problem("no answer from");

    namespace.annotate_cluster("proxy", &format!("ssh://jump@{}", bastion.address));
    namespace.wait_for_etcd_reason("Ready", "InvalidProxy", "the bastion's login and host key");
    bastion.name_with_another_host_key(&namespace);
    wait_for_problem("known_hosts does not list");
    bastion.name_in(&namespace);
    let old = namespace.wait_for_etcd();
    namespace.exec(&old[2], "/opt/bin/etcdctl.sh put key value");
    let (store, _) = namespace.folder_store();
    namespace.take_snapshot("it", &store);

    bastion
        .namespace
        .exec(&bastion.machine, "systemctl stop ssh; pkill -KILL sshd");
    namespace.wait_for_etcd_reason("Ready", "EtcdUnreachable", "cannot be reached");
    bastion
        .namespace
        .exec(&bastion.machine, "systemctl start ssh");
    assert_eq!(namespace.wait_for_etcd(), old);

    namespace.lose_host(&old[0]);
    namespace.lose_host(&old[1]);
    namespace.wait_for_etcd_reason("Ready", "QuorumLost", &format!("survivor {}", old[2]));
    namespace.apply(&[restore_object("it", survivor_source())]);
    namespace.confirm_old_hosts_are_off("it");
    namespace.wait_for_restore("it");
    let new = wait_for("the old Machines are gone", || {
        Some(namespace.wait_for_etcd()).filter(|new| are_all_new(new, &old))
    });
    let value = namespace.exec(&new[0], "/opt/bin/etcdctl.sh get key --print-value-only");
    assert_eq!(value, "value");
    assert!(!manager_log().contains("PRIVATE KEY"));
}

#[test]
fn a_control_plane_that_has_lost_its_quorum_waits_for_a_bastion_and_then_recovers() {
    let namespace = TestNamespace::exclusive("late-bastion");
    let bastion = Bastion::start(&namespace, "late-jump");
    namespace.apply(&private_control_plane(
        json!({"remediation": {"unhealthyTimeoutSeconds": 60}}),
    ));
    let old = namespace.wait_for_control_plane();
    namespace.wait_for_control_plane_reason("RecoveryRouteAvailable", "NoRouteToHosts", "bastion");
    namespace.workload_kubectl("create configmap kept");

    namespace.lose_host(&old[0]);
    namespace.lose_host(&old[1]);
    run("quorate-lab", &["restart-manager"]);
    namespace.wait_for_control_plane_reason(
        "Ready",
        "EtcdUnreachable",
        "no member says that it has none",
    );
    assert_eq!(namespace.machines_labelled("control-plane"), old);

    bastion.name_in(&namespace);
    namespace.wait_for_control_plane_reason("Ready", "QuorumLost", &format!("survivor {}", old[2]));
    namespace.apply(&[restore_object("it", survivor_source())]);
    namespace.confirm_old_hosts_are_off("it");
    namespace.wait_for_restore("it");
    wait_until("the old Machines are gone", || {
        are_all_new(&namespace.wait_for_control_plane(), &old)
    });
    namespace.workload_kubectl("get configmap kept");
    let route = namespace.condition_of(&namespace.control_plane(), "RecoveryRouteAvailable");
    assert_eq!(route["status"], "True");

    // The Secret is not watched, and with the relay nothing else is wrong.
    bastion.name_with_another_host_key(&namespace);
    namespace.wait_for_control_plane_reason(
        "RecoveryRouteAvailable",
        "NoRouteToHosts",
        "known_hosts",
    );
    namespace.apply(&[secret("another", bastion.login.clone())]);
    namespace.kubectl(&[
        "wait",
        "--for=condition=RecoveryRouteAvailable",
        "--timeout=120s",
        "qcp/demo",
    ]);
}
