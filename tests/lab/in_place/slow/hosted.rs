//! The rotation of a hosted control plane's Kubernetes CAs.

use serde_json::json;

use super::rotation::CONDITION;
use crate::hosted::{KIND, sample};
use crate::in_place::now;
use crate::support::TestNamespace;

#[test]
fn the_cas_are_rotated_with_a_worker_and_a_hold() {
    let namespace = TestNamespace::new("hosted-cas");
    let spec = json!({"replicas": 1, "etcd": {"pods": {"replicas": 1}}});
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
}
