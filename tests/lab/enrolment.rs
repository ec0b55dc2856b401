//! Enrolment's guards, formation, and whose CA signs.

use serde_json::{Value, json};

use crate::steps::secret;
use crate::support::{EtcdSetup, TestNamespace, run, try_run, wait_for, wait_until};

const ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/enrolment";

fn enrolment(namespace: &TestNamespace, machine: &str) -> Option<Value> {
    serde_json::from_str(
        namespace.get("Machine", machine)["metadata"]["annotations"][ANNOTATION].as_str()?,
    )
    .ok()
}

/// Whether an etcd's port accepts a client certificate and key. Any failure other than a refusal in
/// TLS fails the test.
fn accepts_client(url: &str, client: Option<[&str; 2]>) -> bool {
    let identity = match client {
        Some([certificate, key]) => vec!["--cert", certificate, "--key", key],
        None => Vec::new(),
    };
    // In TLS 1.2 the refusal is part of the handshake, and cannot be lost in a reset.
    let options = [
        "-sS",
        "--insecure",
        "--http1.1",
        "--tls-max",
        "1.2",
        "--noproxy",
        "*",
        "--max-time",
        "20",
    ];
    match try_run(
        "curl",
        &[&options[..], &identity, &[&format!("{url}/version")]].concat(),
        "",
    ) {
        Ok(answer) => answer.contains("etcdserver"),
        Err(error) if error.contains("alert") => false,
        Err(error) => panic!("{url}: {error}"),
    }
}

/// Copies a file of a host's mailbox to the test's folder, and returns its path.
fn copy_mailbox_file(namespace: &TestNamespace, machine: &str, name: &str) -> String {
    namespace.file(
        name,
        &namespace.exec(machine, &format!("cat /var/lib/quorate/mailbox/{name}")),
    )
}

/// Writes the client certificate and key for a Machine's mailbox to files, and returns the paths.
fn mailbox_client_files(namespace: &TestNamespace, machine: &str) -> [String; 2] {
    ["client.crt", "client.key"].map(|key| {
        namespace.file(
            &format!("{machine}-{key}"),
            &namespace.secret(&format!("{machine}-mailbox"), key),
        )
    })
}

#[test]
fn a_mailbox_opens_to_the_controller_alone_and_two_of_three_hosts_form() {
    let namespace = TestNamespace::new("mailbox");
    namespace.apply(
        &EtcdSetup {
            down: &["zone-b", "zone-c"],
            ..EtcdSetup::with_replicas(3)
        }
        .objects(),
    );
    namespace.wait_for_machines(3);
    let first = namespace.machine_in("zone-a");
    let accepted = wait_for("the key is accepted", || enrolment(&namespace, &first));
    let url = format!("https://{}:2379", accepted["address"].as_str().unwrap());

    // The one key in the user data opens nothing, and nor does another Machine's client
    // certificate.
    let own = mailbox_client_files(&namespace, &first);
    let other = mailbox_client_files(&namespace, &namespace.machine_in("zone-b"));
    assert!(accepts_client(&url, Some([&own[0], &own[1]])));
    assert!(!accepts_client(
        &url,
        Some([
            &copy_mailbox_file(&namespace, &first, "tls.crt"),
            &copy_mailbox_file(&namespace, &first, "tls.key")
        ])
    ));
    assert!(!accepts_client(&url, Some([&other[0], &other[1]])));
    assert!(!accepts_client(&url, None));
    assert_eq!(
        namespace.exec(
            &first,
            "ls /var/lib/quorate/mailbox; stat -c %a /run/quorate-mailbox"
        ),
        "ca.crt\ntls.crt\ntls.key\n700"
    );
    assert_eq!(
        namespace.exec(&first, "ss -Hltn | awk '{ print $4 }' | sort"),
        "*:2378\n*:2379"
    );

    // A host that comes back with another key is not signed. With its first key it carries on.
    namespace.exec(&first, "mv /var/lib/quorate/host.key /root/");
    namespace.control_host("reboot", &first);
    namespace.wait_for_etcd_reason("Ready", "EnrolmentRefused", "it asks for a second key");
    namespace.exec(&first, "mv /root/host.key /var/lib/quorate/");
    namespace.control_host("reboot", &first);
    namespace.wait_for_etcd_reason("Ready", "WaitingForHosts", "");
    assert_eq!(enrolment(&namespace, &first), Some(accepted));
    assert!(
        namespace.etcd_status()["endpoints"].is_null()
            && namespace
                .get("Secret", "demo-apiserver-etcd-client")
                .is_null()
    );

    namespace.set_zones_down(&["zone-c"]);
    namespace.wait_for_etcd_reason(
        "Ready",
        "WaitingForHosts",
        &format!(
            "to join: {} (no IP address yet; its LabMachine reports FailureDomainDown)",
            namespace.machine_in("zone-c")
        ),
    );
    let unmade = namespace.machine_in("zone-c");
    let logs = run("quorate", &["-n", &namespace.name, "logs", &unmade]);
    assert!(
        logs.contains("its LabMachine reports FailureDomainDown"),
        "{logs}"
    );
    wait_until("the client Secret is published", || {
        !namespace
            .get("Secret", "demo-apiserver-etcd-client")
            .is_null()
    });
    assert_eq!(namespace.etcd_status()["replicas"].take(), json!(2));
    assert_eq!(namespace.etcdctl(&["put", "key", "value"]), "OK");
    namespace.set_zones_down(&[]);
    namespace.wait_for_etcd();

    // A client certificate opens the client port and not the peer port.
    let [_, certificate, key] = namespace.client_files();
    let peer = url.replace("2379", "2380");
    let from_host = ["crt", "key"].map(|kind| {
        namespace.file(
            &format!("peer.{kind}"),
            &namespace.exec(&first, &format!("cat /etc/etcd/pki/peer.{kind}")),
        )
    });
    assert!(accepts_client(&url, Some([&certificate, &key])) && !accepts_client(&url, None));
    assert!(!accepts_client(&peer, Some([&certificate, &key])));
    assert!(!accepts_client(&url, Some([&from_host[0], &from_host[1]])));
    namespace.exec(
        &first,
        &format!(
            "cd /etc/etcd/pki; curl -fsS --http1.1 --cacert peer-ca.crt --cert peer.crt --key peer.key {peer}/version"
        ),
    );
}

#[test]
fn a_host_outside_advertise_networks_is_not_signed() {
    let namespace = TestNamespace::new("address");
    let config = json!({"advertiseNetworks": ["192.0.2.0/24"]});
    namespace.apply(&EtcdSetup::with_replicas(1).config(config).objects());
    namespace.wait_for_etcd_reason("Ready", "EnrolmentRefused", "is in advertiseNetworks");
    let machine = namespace.wait_for_machines(1).remove(0);
    assert_eq!(enrolment(&namespace, &machine), None);
    assert_eq!(namespace.exec(&machine, "ls /etc/etcd/pki"), "");
}

#[test]
fn a_users_own_ca_is_used_as_it_is_and_outlives_the_cluster() {
    assert_users_ca_is_used("own-ca", &["genrsa", "-traditional", "2048"]);
}

/// Runs a cluster with a CA whose key openssl makes with these arguments, and checks that the CA's
/// Secret is never changed.
fn assert_users_ca_is_used(name: &str, generate: &[&str]) {
    let namespace = TestNamespace::new(name);
    let key = run("openssl", generate);
    let certificate = run(
        "openssl",
        &[
            "req",
            "-x509",
            "-key",
            &namespace.file("own.key", &key),
            "-subj",
            "/DC=example/DC=corp/CN=etcd",
        ],
    );
    namespace.apply(&[secret(
        "demo-managed-etcd",
        json!({"tls.crt": certificate.replace('\n', "\r\n"), "tls.key": key + "\n\n"}),
    )]);
    let stored = namespace.get("Secret", "demo-managed-etcd");

    namespace.start_etcd(EtcdSetup::with_replicas(1));
    assert_eq!(namespace.secret("demo-etcd", "tls.crt").trim(), certificate);
    assert_eq!(namespace.etcdctl(&["put", "key", "value"]), "OK");
    namespace.kubectl(&["delete", "etcdadmcluster", "demo-etcd"]);
    wait_until("only the user's Secret is left", || {
        namespace.list("Secret") == [stored.clone()]
    });
}

mod slow {
    use super::*;

    #[test]
    fn a_users_ca_may_be_in_the_other_forms_too() {
        assert_users_ca_is_used("pkcs8-rsa", &["genpkey", "-algorithm", "RSA"]);
        assert_users_ca_is_used(
            "pkcs8-ec",
            &[
                "genpkey",
                "-algorithm",
                "EC",
                "-pkeyopt",
                "ec_paramgen_curve:P-384",
            ],
        );
        assert_users_ca_is_used("sec1", &["ecparam", "-genkey", "-name", "prime256v1"]);
    }

    #[test]
    fn a_setting_that_etcd_does_not_know_is_named() {
        let namespace = TestNamespace::new("flags");
        let flags = json!({"heartbeat-intervall": "200", "enable-pprof": "false", "snapshot-count": "5000"});
        namespace.apply(
            &EtcdSetup::with_replicas(1)
                .config(json!({"extraArgs": flags}))
                .objects(),
        );
        namespace.wait_for_etcd_reason(
            "Ready",
            "EnrolmentRefused",
            "does not know these extraArgs: heartbeat-intervall)",
        );
    }

    #[test]
    fn a_proposal_that_cannot_form_is_abandoned_by_deleting_its_machines() {
        let namespace = TestNamespace::new("abandon");
        let broken = json!({"files": [{"path": "/etc/systemd/system/etcd.service.d/broken.conf", "content": "[Service]\nExecStartPre=false\n"}]});
        namespace.apply(&EtcdSetup::with_replicas(3).config(broken).objects());
        namespace.wait_for_etcd_reason(
            "Ready",
            "WaitingForFirstQuorum",
            "delete their Machines to start over",
        );
        assert!(namespace.etcd_status()["endpoints"].is_null());

        let founders = namespace.wait_for_machines(3);
        namespace.apply(&EtcdSetup::with_replicas(3).objects());
        namespace.kubectl(&[
            "delete",
            "machine",
            &founders[0],
            &founders[1],
            "--wait=false",
        ]);
        assert!(
            namespace
                .wait_for_replacement(&founders[2])
                .iter()
                .all(|machine| !founders.contains(machine))
        );
    }
}
