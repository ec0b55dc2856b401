//! Moves of etcd that are reverted, or that have to wait.

use serde_json::json;

use crate::cli::{forecast_steps, quorate_with};
use crate::support::{TestNamespace, control_plane_objects, wait_until};

#[test]
fn a_move_is_forecast_and_can_be_reverted_halfway_in_both_directions() {
    let namespace = TestNamespace::new("revert");
    let (store, _) = namespace.folder_store();
    let config = json!({
        "verbosity": 3,
        "clusterConfiguration": {"certificatesDir": "/srv/pki"},
        "initConfiguration": {"bootstrapTokens": [{"token": "abcdef.0123456789abcdef"}]},
    });
    let objects = control_plane_objects(json!({"replicas": 1, "kubeadmConfigSpec": config}));
    namespace.apply(&objects);
    let first = namespace.wait_for_control_plane();
    wait_until("the token exists", || {
        let words = "-n kube-system get secret bootstrap-token-abcdef";
        namespace.try_workload_kubectl(words).is_ok()
    });
    namespace.exec(&first[0], "test -s /srv/pki/apiserver.crt");
    let ca = namespace.secret("demo-etcd", "tls.key");
    let dedicated = json!({"dedicated": {"replicas": 1}});
    let mut moved = objects[3].clone();
    moved["spec"]["etcd"] = dedicated.clone();
    let forecast = quorate_with(&namespace, "explain -f -", &[moved]).unwrap();
    let steps = forecast_steps(&forecast);
    assert!(
        steps.len() == 4 && steps[3].contains(&first[0]),
        "{forecast}"
    );

    let set_etcd = |etcd| namespace.patch_control_plane_spec(json!({"etcd": etcd}));
    let wait_for_both_kinds =
        || wait_until("both kinds of host vote", || namespace.voters().len() == 2);
    let writes = namespace.while_writing_to_api(|| {
        // A paused Machine is not replaced, which holds each move halfway.
        let pause = |machine: &str, value| {
            let annotations = json!({"cluster.x-k8s.io/paused": value});
            namespace.patch(
                &format!("machine/{machine}"),
                json!({"metadata": {"annotations": annotations}}),
            );
        };
        pause(&first[0], json!(""));
        set_etcd(dedicated.clone());
        wait_for_both_kinds();
        assert_eq!(namespace.secret("demo-managed-etcd", "tls.key"), ca);
        namespace.take_snapshot("halfway", &store);
        set_etcd(json!(null));
        pause(&first[0], json!(null));
        assert_eq!(namespace.wait_for_control_plane(), first);
        assert_eq!(
            (namespace.voters(), namespace.names("Machine")),
            (first.clone(), first.clone())
        );
        assert_eq!(namespace.secret("demo-etcd", "tls.key"), ca);

        set_etcd(dedicated.clone());
        let second = namespace.wait_for_control_plane();
        assert!(namespace.get("Secret", "demo-etcd")["data"]["tls.key"].is_null());
        let member = namespace.machines_labelled("etcd-cluster");
        set_etcd(json!(null));
        wait_until("a stacked Machine is made", || {
            namespace.machines_labelled("control-plane").len() == 2
        });
        pause(&second[0], json!(""));
        wait_for_both_kinds();
        set_etcd(dedicated.clone());
        pause(&second[0], json!(null));
        assert_eq!(namespace.wait_for_control_plane(), second);
        wait_until("only the dedicated member is left", || {
            namespace.voters() == member
        });
    });
    println!("{writes:?}");
    assert!(writes.acknowledged > 100 && writes.lost == 0);
    namespace.delete_cluster();
}
