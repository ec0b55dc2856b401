//! The rotation of a hosted control plane's Kubernetes CAs.

use serde_json::{Value, json};

use super::rotation::CONDITION;
use crate::cli::quorate_in;
use crate::hosted::{KIND, sample};
use crate::in_place::now;
use crate::support::{TestNamespace, wait_until};

#[test]
fn the_cas_are_rotated_with_a_worker_and_a_hold() {
    let namespace = TestNamespace::new("hosted-cas");
    let (store, folder) = namespace.folder_store();
    let (store, key) = namespace.encrypted(store);
    let backup = json!({"store": store, "continuous": {}});
    let spec = json!({"replicas": 1, "etcd": {"pods": {"replicas": 1}}, "backup": backup});
    namespace.apply(&sample(spec));
    namespace.wait_for_hosted("demo");
    namespace.assert_pod_runs("before");
    let old = namespace.copy_credentials("old");
    let old_workers = namespace.names("Machine");

    let certificates = json!({"rotateCAAfter": now(), "holdRotation": true});
    namespace.patch_hosted_spec(json!({"certificates": certificates}));
    namespace.wait_for_reason(KIND, "demo", CONDITION, "RotationHeld", "Phase 2");
    assert_ne!(namespace.names("Machine"), old_workers);
    let new = namespace.copy_credentials("new");
    let accepted = || [&old, &new].map(|one| namespace.accepts(one));
    assert_eq!(accepted(), [[true; 2]; 2]);

    namespace.patch_hosted_spec(json!({"certificates": {"holdRotation": false}}));
    let condition = format!("--for=condition={CONDITION}");
    namespace.kubectl(&["wait", &condition, "--timeout=900s", "qhcp/demo"]);
    namespace.wait_for_hosted("demo");
    assert_eq!(accepted(), [[false; 2], [true; 2]]);
    namespace.assert_pod_runs("after");

    let recover = format!("recover demo --from {} -i {key}", folder.display());
    wait_until("a recovery would bring the new keys", || {
        let manifests = quorate_in(&namespace, &recover, "").unwrap();
        let objects: Vec<Value> = serde_saphyr::from_multiple(&manifests).unwrap();
        ["demo-ca", "demo-proxy", "demo-sa"].iter().all(|name| {
            let stored = objects.iter().find(|one| one["metadata"]["name"] == *name);
            stored.unwrap()["data"] == namespace.get("Secret", name)["data"]
        })
    });
    namespace.wait_for_ranges(KIND, 1);
}
