//! New CAs for a running etcd, under each kind of control plane.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::steps::{are_all_new, secret};
use crate::support::{
    ETCD, EtcdSetup, TestNamespace, control_plane_objects, run, try_etcdctl_at, wait_until,
};

const CONDITION: &str = "EtcdCAUpToDate";
const DEDICATED: EtcdOwner = EtcdOwner {
    kind: "EtcdadmCluster",
    name: ETCD,
    ca_secret: "demo-managed-etcd",
    ca_file: "/etc/kubernetes/pki/etcd/ca.crt",
};
const STACKED: EtcdOwner = EtcdOwner {
    kind: "QuorateControlPlane",
    name: "demo",
    ca_secret: "demo-etcd",
    ca_file: "/etc/etcd/pki/ca.crt",
};
/// The most changes of the list of Machines in one phase: twice what four Machines need.
const MAX_CHANGES: usize = 16;

/// The object that reports on a rotation, and where its etcd's CA is kept.
struct EtcdOwner {
    kind: &'static str,
    name: &'static str,
    ca_secret: &'static str,
    /// The path of the CA's certificate on a control-plane host.
    ca_file: &'static str,
}

fn rotation_request() -> Value {
    json!({"certificates": {"rotateCAAfter": format!("{:.0}", Timestamp::now())}})
}

/// Whether the rotation is in this phase. An empty `phase` stands for the rotation's end.
fn is_in_phase(namespace: &TestNamespace, owner: &EtcdOwner, phase: &str) -> bool {
    let condition = namespace.condition_of(&namespace.get(owner.kind, owner.name), CONDITION);
    match condition["message"].as_str() {
        Some(message) => !phase.is_empty() && message.starts_with(phase),
        None => phase.is_empty() && condition["status"] == "True",
    }
}

/// Waits for a phase. A phase replaces every Machine, which on a busy lab outlasts one wait. So
/// each Machine that comes or goes starts another wait.
fn wait_for_phase(
    namespace: &TestNamespace,
    owner: &EtcdOwner,
    phase: &str,
    meanwhile: &mut impl FnMut(),
) {
    for _ in 0..MAX_CHANGES {
        let machines = namespace.names("Machine");
        let mut reached = false;
        wait_until(&format!("the rotation is at {phase:?}"), || {
            meanwhile();
            reached = is_in_phase(namespace, owner, phase);
            reached || namespace.names("Machine") != machines
        });
        if reached {
            return;
        }
    }
    panic!("Machines come and go, and the rotation does not get to {phase:?}");
}

/// Waits through the three phases, and calls `meanwhile` before each check.
fn wait_for_rotation(namespace: &TestNamespace, owner: &EtcdOwner, mut meanwhile: impl FnMut()) {
    let start = Instant::now();
    for phase in ["Phase 1", "Phase 2", "Phase 3", ""] {
        wait_for_phase(namespace, owner, phase, &mut meanwhile);
    }
    println!("the rotation took {:.0?}", start.elapsed());
}

/// Has `ask` start a rotation while the API is written to, and checks that every control-plane host
/// ends up with the new CA.
fn rotate_under_writes(namespace: &TestNamespace, owner: &EtcdOwner, ask: impl FnOnce()) {
    let machines = namespace.wait_for_control_plane();
    let old = namespace.secret(owner.ca_secret, "tls.crt");
    let writes = namespace.while_writing_to_api(|| {
        ask();
        wait_for_rotation(namespace, owner, || ());
        assert!(are_all_new(&namespace.wait_for_control_plane(), &machines));
    });
    println!("{writes:?}");
    // An API server that could not reach etcd would last until its host is replaced.
    assert!(
        writes.acknowledged > 100
            && writes.lost == 0
            && writes.failures.len() * 50 < writes.acknowledged
    );
    let new = namespace.secret(owner.ca_secret, "tls.crt");
    assert!(new != old && new.matches("BEGIN").count() == 1);
    for machine in &namespace.wait_for_control_plane() {
        assert_eq!(
            namespace.exec(machine, &format!("cat {}", owner.ca_file)),
            new.trim()
        );
    }
}

/// Writes a value of the published client Secret to a file, and returns the path.
fn save_client_file(namespace: &TestNamespace, file: &str, key: &str) -> String {
    namespace.file(file, &namespace.secret("demo-apiserver-etcd-client", key))
}

/// Returns the certificates of the client CA and of the peer CA.
fn ca_certificates(namespace: &TestNamespace) -> [String; 2] {
    ["demo-managed-etcd", "demo-managed-etcd-peer"].map(|name| namespace.secret(name, "tls.crt"))
}

#[test]
fn the_old_cas_open_nothing_afterwards_though_the_manager_keeps_dying() {
    let namespace = TestNamespace::exclusive("rotate");
    namespace.start_etcd(EtcdSetup::with_replicas(3));
    namespace.etcdctl(&["put", "key", "value"]);
    let certificate = save_client_file(&namespace, "old.crt", "tls.crt");
    let key = save_client_file(&namespace, "old.key", "tls.key");
    let old = ca_certificates(&namespace);

    namespace.patch_etcd_spec(rotation_request());
    let mut killed = Instant::now();
    wait_for_rotation(&namespace, &DEDICATED, || {
        if killed.elapsed() > Duration::from_secs(4) {
            run("quorate-lab", &["restart-manager"]);
            killed = Instant::now();
        }
    });
    let machines = namespace.wait_for_etcd();
    let new = ca_certificates(&namespace);
    assert!(new[0] != old[0] && new[1] != old[1]);
    for machine in &machines {
        assert_eq!(
            namespace.exec(machine, "cat /etc/etcd/pki/{ca,peer-ca}.crt"),
            new.concat().trim()
        );
    }
    let data = namespace.get("Secret", "demo-managed-etcd")["data"].take();
    assert_eq!(
        data.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["tls.crt", "tls.key"]
    );
    assert_eq!(
        namespace.etcdctl(&["get", "key", "--print-value-only"]),
        "value"
    );

    let [ca, new_certificate, new_key] = namespace.client_files();
    let member = namespace.etcd_members().remove(0);
    let get = |certificate: &str, key: &str| {
        let url = member["clientURL"].as_str().unwrap();
        try_etcdctl_at(url, [&ca, certificate, key], &["get", "key"], "")
    };
    assert!(get(&new_certificate, &new_key).is_ok() && get(&certificate, &key).is_err());
    assert_eq!(namespace.wait_for_etcd(), machines);
}

/// Puts the `old` data back in the CAs' Secrets with these indices, and waits for their repair.
fn put_back(namespace: &TestNamespace, names: [&str; 2], old: &[Value; 2], which: &[usize]) {
    wait_until("the copy is current", || {
        let copy = namespace.get("Secret", "demo-etcd-ca-copy")["data"].take();
        let present = namespace.get("Secret", names[0])["data"].take();
        ["tls.crt", "tls.key"]
            .iter()
            .all(|key| copy[format!("client.{key}")] == present[key])
    });
    for &at in which {
        let patch = json!([{"op": "replace", "path": "/data", "value": old[at]}]).to_string();
        namespace.kubectl(&[
            "patch",
            "secret",
            names[at],
            "--type=json",
            "--patch",
            &patch,
        ]);
    }
    wait_until("the CAs are repaired", || {
        which
            .iter()
            .all(|&at| namespace.get("Secret", names[at])["data"] != old[at])
    });
}

#[test]
fn cas_that_are_put_back_from_before_are_repaired_in_every_phase_and_afterwards() {
    let namespace = TestNamespace::new("rotate-put-back");
    namespace.start_etcd(EtcdSetup::with_replicas(1));
    namespace.etcdctl(&["put", "key", "value"]);
    let names = ["demo-managed-etcd", "demo-managed-etcd-peer"];
    let old = names.map(|name| namespace.get("Secret", name)["data"].take());

    namespace.patch_etcd_spec(rotation_request());
    for (phase, which) in [
        ("Phase 1", &[1][..]),
        ("Phase 2", &[0]),
        ("Phase 3", &[0, 1]),
    ] {
        namespace.wait_for_etcd_reason(CONDITION, "RotatingCA", phase);
        put_back(&namespace, names, &old, which);
    }
    wait_until("the rotation is over", || {
        namespace.etcd_condition(CONDITION)["status"] == "True"
    });
    let machines = namespace.wait_for_etcd();
    let new = names.map(|name| namespace.secret(name, "tls.crt"));
    put_back(&namespace, names, &old, &[1]);
    assert_eq!(namespace.wait_for_etcd(), machines);
    assert_eq!(names.map(|name| namespace.secret(name, "tls.crt")), new);
    assert_eq!(
        namespace.exec(&machines[0], "cat /etc/etcd/pki/{ca,peer-ca}.crt"),
        new.concat().trim()
    );
    assert_eq!(
        namespace.etcdctl(&["get", "key", "--print-value-only"]),
        "value"
    );
}

#[test]
fn stacked_etcd_is_rotated_under_its_api() {
    let namespace = TestNamespace::new("rotate-stacked");
    namespace.apply(&control_plane_objects(json!({"replicas": 1})));
    rotate_under_writes(&namespace, &STACKED, || {
        namespace.patch(
            "qcp/demo",
            json!({"spec": {"etcd": {"stacked": rotation_request()}}}),
        );
    });
}

#[test]
fn a_quorate_control_plane_follows_its_dedicated_etcd() {
    let namespace = TestNamespace::new("rotate-dedicated");
    namespace.apply(&control_plane_objects(
        json!({"replicas": 1, "etcd": {"dedicated": {"replicas": 3}}}),
    ));
    rotate_under_writes(&namespace, &DEDICATED, || {
        namespace.patch(
            "qcp/demo",
            json!({"spec": {"etcd": {"dedicated": rotation_request()}}}),
        );
    });
}

#[test]
fn a_kubeadm_control_plane_follows_too() {
    let namespace = TestNamespace::new("rotate-kubeadm");
    namespace.apply(
        &EtcdSetup::with_replicas(3)
            .spec(json!({"rollout": {"maxSurge": 3}}))
            .with_kubeadm(1),
    );
    rotate_under_writes(&namespace, &DEDICATED, || {
        namespace.patch_etcd_spec(rotation_request())
    });
}

#[test]
fn the_users_own_ca_is_left_alone() {
    let namespace = TestNamespace::new("rotate-own");
    let key = run("openssl", &["genrsa", "2048"]);
    let signer = rcgen::KeyPair::from_pem(&key).unwrap();
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let certificate = params.self_signed(&signer).unwrap().pem();
    namespace.apply(&[secret(
        "demo-managed-etcd",
        json!({"tls.crt": certificate, "tls.key": key}),
    )]);
    let machines = namespace.start_etcd(EtcdSetup::with_replicas(1));
    namespace.patch_etcd_spec(rotation_request());
    namespace.wait_for_etcd_reason(
        CONDITION,
        "CannotRotateCA",
        "Secret demo-managed-etcd lacks Quorate's labels",
    );
    assert_eq!(namespace.wait_for_etcd(), machines);
    assert_eq!(
        namespace.secret("demo-managed-etcd", "tls.crt"),
        certificate
    );
}
