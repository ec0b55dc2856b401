//! The rotation of the Kubernetes CAs and of the service-account key.

use serde_json::{Value, json};

use crate::in_place::{now, strategy};
use crate::restore::{restore_object, snapshot_source};
use crate::support::{TestNamespace, control_plane_objects, try_run, wait_for, wait_until};

pub const CONDITION: &str = "KubernetesCAUpToDate";
const TRUSTED: &str = "-n kube-system get configmap extension-apiserver-authentication -o jsonpath={.data.client-ca-file}";

/// A kubeconfig and a token, as a user would have copied them.
pub struct Credentials {
    kubeconfig: String,
    token: String,
}

impl TestNamespace {
    pub fn copy_credentials(&self, name: &str) -> Credentials {
        let token = wait_for("there is a token", || {
            self.try_workload_kubectl("create token default").ok()
        });
        Credentials {
            kubeconfig: self.file(name, &self.secret("demo-kubeconfig", "value")),
            token,
        }
    }

    /// Returns whether the certificate and the token are accepted, whichever CA the API server's own is from.
    pub fn accepts(&self, credentials: &Credentials) -> [bool; 2] {
        let text = std::fs::read_to_string(&credentials.kubeconfig).unwrap();
        let mut config: Value = serde_saphyr::from_str(&text).unwrap();
        let cluster = &mut config["clusters"][0]["cluster"];
        *cluster = json!({"server": cluster["server"], "insecure-skip-tls-verify": true});
        let users = [
            config["users"][0]["user"].take(),
            json!({"token": credentials.token}),
        ];
        users.map(|user| {
            config["users"][0]["user"] = user;
            let file = self.file("tried", &config.to_string());
            match try_run(
                "kubectl",
                &["--kubeconfig", &file, "get", "--raw", "/api"],
                "",
            ) {
                Ok(_) => true,
                Err(error) if error.contains("must be logged in") => false,
                Err(error) => panic!("{error}"),
            }
        })
    }

    fn wait_for_rotation(&self) {
        wait_until("the rotation is over", || {
            let object = self.control_plane();
            let status = |kind| self.condition_of(&object, kind)["status"].take();
            // Only a control plane with stacked etcd has the second condition.
            object["status"]["observedGeneration"] == object["metadata"]["generation"]
                && status(CONDITION) == "True"
                && status("EtcdCAUpToDate") != "False"
        });
    }
}

#[test]
fn in_place_with_a_worker_and_a_hold() {
    let namespace = TestNamespace::new("rotation");
    let sample = include_str!("../../../../config/samples/control-plane.yaml");
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(sample).unwrap();
    objects[3]["spec"]["rollout"] = strategy();
    namespace.apply(&objects);
    let machines = namespace.wait_for_control_plane();
    let available = [
        "wait",
        "--for=condition=Available",
        "--timeout=300s",
        "md/demo-workers",
    ];
    namespace.kubectl(&available);
    let old_worker = namespace.machines_labelled("deployment-name");
    let legacy = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token",
        "metadata": {"name": "legacy", "annotations": {"kubernetes.io/service-account.name": "default"}},
    });
    namespace.workload_kubectl(&format!(
        "apply -f {}",
        namespace.file("legacy", &legacy.to_string())
    ));
    let old = namespace.copy_credentials("old");
    namespace.exec(
        &machines[0],
        "kubeadm token create abcdef.0123456789abcdef --ttl 0",
    );

    let after = now();
    let writes = namespace.while_writing_to_api(|| {
        namespace.patch_control_plane_spec(json!({
            "certificates": {"rotateCAAfter": after, "holdRotation": true},
            "etcd": {"stacked": {"certificates": {"rotateCAAfter": after}}},
        }));
        namespace.wait_for_control_plane_reason(CONDITION, "RotationHeld", "Phase 2");
        assert_eq!(namespace.wait_for_control_plane(), machines);
    });
    println!("until the hold: {writes:?}");
    assert_eq!(writes.lost, 0);
    let worker = namespace.machines_labelled("deployment-name");
    assert_ne!(worker, old_worker);
    let mut new = namespace.copy_credentials("new");
    new.token =
        namespace.workload_kubectl("get secret legacy -o go-template={{.data.token|base64decode}}");
    for credentials in [&old, &new] {
        assert_eq!(namespace.accepts(credentials), [true; 2]);
        try_run(
            "kubectl",
            &["--kubeconfig", &credentials.kubeconfig, "get", "nodes"],
            "",
        )
        .unwrap();
    }

    let writes = namespace.while_writing_to_api(|| {
        namespace.patch_control_plane_spec(json!({"certificates": {"holdRotation": false}}));
        namespace.wait_for_rotation();
    });
    println!("after the hold: {writes:?}");
    assert_eq!(writes.lost, 0);
    assert_eq!(namespace.wait_for_control_plane(), machines);
    assert_eq!(
        [&old, &new].map(|one| namespace.accepts(one)),
        [[false; 2], [true; 2]]
    );
    let secrets = namespace.workload_kubectl("-n kube-system get secrets -o name");
    assert!(!secrets.contains("bootstrap-token-abcdef"), "{secrets}");
    let ca = namespace.secret("demo-ca", "tls.crt");
    assert_eq!(
        namespace.workload_kubectl(TRUSTED).matches("BEGIN").count(),
        1
    );
    for machine in namespace.names("Machine") {
        let on_host = namespace.exec(&machine, "cat /etc/kubernetes/pki/ca.crt");
        assert_eq!(
            on_host.split_whitespace().collect::<String>(),
            ca.split_whitespace().collect::<String>()
        );
    }
    namespace.workload_kubectl("run probe --image=busybox:lab --command -- sleep 1d");
    let lookup = "exec probe -- nslookup kubernetes.default.svc.cluster.local";
    wait_for("a name resolves", || {
        namespace.try_workload_kubectl(lookup).ok()
    });
    let logs = wait_for("the old worker's pods are gone", || {
        let logs = "-n kube-system logs -l k8s-app --tail 100";
        namespace.try_workload_kubectl(logs).ok()
    });
    assert!(
        !logs.contains("x509") && !logs.contains("Unauthorized"),
        "{logs}"
    );
}

#[test]
fn in_place_with_dedicated_etcd_and_then_a_restore() {
    let namespace = TestNamespace::new("dedicated");
    let spec =
        json!({"replicas": 1, "rollout": strategy(), "etcd": {"dedicated": {"replicas": 1}}});
    namespace.apply(&control_plane_objects(spec));
    namespace.wait_for_control_plane();
    let machines = namespace.names("Machine");
    let old = namespace.copy_credentials("old");
    let etcd_ca = || namespace.secret("demo-etcd", "tls.crt");
    let old_etcd_ca = etcd_ca();
    namespace.take_snapshot("before", &namespace.folder_store().0);
    namespace.workload_kubectl("create configmap after");

    let certificates = json!({"certificates": {"rotateCAAfter": now()}});
    let mut spec = certificates.clone();
    spec["etcd"] = json!({"dedicated": certificates});
    namespace.patch_control_plane_spec(spec);
    wait_until("etcd's rotation has begun", || etcd_ca() != old_etcd_ca);
    namespace.wait_for_updated_etcd();
    namespace.wait_for_rotation();
    namespace.wait_for_control_plane();
    assert_eq!(namespace.names("Machine"), machines);
    assert!(!etcd_ca().contains(&old_etcd_ca));
    let new = namespace.copy_credentials("new");
    assert_eq!(
        [&old, &new].map(|one| namespace.accepts(one)),
        [[false; 2], [true; 2]]
    );

    namespace.apply(&[restore_object("back", snapshot_source("before"))]);
    namespace.wait_for_restore("back");
    namespace.wait_for_control_plane();
    let names = namespace.workload_kubectl("get configmaps -o name");
    assert!(!names.contains("after"), "{names}");
    assert_eq!(namespace.accepts(&old), [false; 2]);
    let ca = namespace.secret("demo-ca", "tls.crt");
    wait_until("aggregated API servers trust only the new CA", || {
        namespace.workload_kubectl(TRUSTED).trim() == ca.trim()
    });
}

#[test]
fn by_replacement() {
    let namespace = TestNamespace::new("replacement");
    namespace.apply(&control_plane_objects(json!({"replicas": 1})));
    namespace.wait_for_control_plane();
    let old = namespace.copy_credentials("old");
    namespace.patch_control_plane_spec(json!({"certificates": {"rotateCAAfter": now()}}));
    for text in ["Phase 2", "the old CAs and key are dropped"] {
        namespace.wait_for_control_plane_reason(CONDITION, "RotatingCA", text);
    }
    namespace.wait_for_rotation();
    namespace.wait_for_control_plane();
    let new = namespace.copy_credentials("new");
    assert_eq!(
        [&old, &new].map(|one| namespace.accepts(one)),
        [[false; 2], [true; 2]]
    );
}
