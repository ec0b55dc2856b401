//! One cluster, from KubeadmControlPlane to dedicated etcd and back to stacked, under writes.

use std::time::Instant;

use serde_json::{Value, json};

use crate::steps::are_all_new;
use crate::support::{TestNamespace, run, wait_for, wait_until};
use crate::switching::kubeadm_objects;

/// Runs the command again and again. Each time, it and the manager are killed as it begins its second step.
fn adopt_with_kills(namespace: &TestNamespace, flags: &[&str]) -> usize {
    for kills in 0..60 {
        if namespace.adopt_until(flags, |number, _| number == 2) {
            return kills;
        }
        run("quorate-lab", &["restart-manager"]);
        assert_one_controller(namespace);
    }
    panic!("the command makes no progress");
}

/// Checks that no Machine is open to both controllers, or to an unpaused one that does not own it.
fn assert_one_controller(namespace: &TestNamespace) {
    let is_active = |kind: &&str| {
        let object = namespace.get(kind, "demo");
        let pause = &object["metadata"]["annotations"]["cluster.x-k8s.io/paused"];
        !object.is_null() && pause.is_null()
    };
    let kinds = ["KubeadmControlPlane", "QuorateControlPlane"];
    let active: Vec<_> = kinds.into_iter().filter(is_active).collect();
    for name in namespace.machines_labelled("control-plane") {
        let metadata = namespace.get("Machine", &name)["metadata"].take();
        let owners = metadata["ownerReferences"].as_array().unwrap().iter();
        let controllers: Vec<_> = owners
            .filter(|owner| owner["controller"] == true)
            .map(|owner| owner["kind"].as_str().unwrap())
            .collect();
        let annotations = metadata["annotations"].as_object().unwrap().keys();
        let hooks = annotations.filter(|key| key.starts_with("pre-terminate."));
        assert_eq!((controllers.len(), hooks.count()), (1, 1), "{metadata}");
        assert!(
            active.is_empty() || active == controllers,
            "{active:?} and {metadata}"
        );
    }
}

/// Changes `spec.etcd`, and kills the manager after each step that either controller reports.
fn move_with_kills(namespace: &TestNamespace, etcd: Value) -> usize {
    let steps = || {
        let events = namespace.list("Event").into_iter();
        let ours = events.filter(|event| {
            let kind = &event["involvedObject"]["kind"];
            event["type"] == "Normal" && (kind == "QuorateControlPlane" || kind == "EtcdadmCluster")
        });
        ours.count()
    };
    let mut seen = steps();
    namespace.patch_control_plane_spec(json!({"etcd": etcd}));
    namespace.wait_for_control_plane_reason("MovingEtcd", "MovingEtcd", "");
    let is_over =
        || namespace.condition_of(&namespace.control_plane(), "MovingEtcd")["status"] == "False";
    let mut kills = 0;
    while !is_over() {
        seen = wait_for("the move takes another step", || {
            Some(steps()).filter(|count| *count != seen || is_over())
        });
        run("quorate-lab", &["restart-manager"]);
        kills += 1;
    }
    kills
}

/// Runs one stage under writes, of which none may be lost. Returns how many failed.
fn stage(namespace: &TestNamespace, name: &str, work: impl FnOnce()) -> usize {
    let start = Instant::now();
    let writes = namespace.while_writing_to_api(work);
    println!("{name}: {:.0?}, {writes:?}", start.elapsed());
    assert!(writes.acknowledged > 0 && writes.lost == 0);
    // The writer's list of them all would grow slow. One request may not have the time for all.
    wait_until("the written objects are deleted", || {
        let words = "delete --raw /api/v1/namespaces/default/configmaps";
        namespace.try_workload_kubectl(words).is_ok()
    });
    writes.failures.len()
}

#[test]
fn a_cluster_is_adopted_handed_back_upgraded_and_its_etcd_moved_both_ways() {
    let namespace = TestNamespace::exclusive("journey");
    let sample = include_str!("../../../../config/samples/control-plane.yaml");
    let sample: Vec<Value> = serde_saphyr::from_multiple(sample).unwrap();
    namespace.apply(&kubeadm_objects(json!({})));
    namespace.apply(&sample[4..]);
    let original = namespace.wait_for_control_plane();
    let worker = namespace.machines_labelled("deployment-name").remove(0);
    let wait_for_worker = || {
        wait_until("the worker is Ready", || {
            namespace.condition_of(&namespace.get("Machine", &worker), "Ready")["status"] == "True"
        })
    };
    wait_for_worker();
    let kubeconfig = namespace.file("first", &namespace.secret("demo-kubeconfig", "value"));
    namespace.workload_kubectl("create serviceaccount robot");
    let token = namespace.workload_kubectl("create token robot --duration=3h");
    let processes = namespace.processes(&original);
    let add_ons =
        || namespace.workload_kubectl("-n kube-system get deploy,ds -o jsonpath={..generation}");
    let generations = add_ons();

    let manifest = namespace.adopt("--dry-run");
    assert!(manifest.contains("kind: QuorateControlPlane"), "{manifest}");
    assert!(namespace.control_plane().is_null());
    let mut failures = stage(&namespace, "adopt", || drop(namespace.adopt("")));
    assert_eq!(namespace.voters(), original);
    failures += stage(&namespace, "undo with kills", || {
        assert!(adopt_with_kills(&namespace, &["--undo"]) >= 8);
        assert_eq!(namespace.wait_for_control_plane(), original);
    });
    assert!(namespace.control_plane().is_null());
    namespace.adopt("--dry-run");
    failures += stage(&namespace, "adopt with kills", || {
        assert!(adopt_with_kills(&namespace, &[]) >= 8);
        assert_eq!(namespace.wait_for_control_plane(), original);
    });
    assert_eq!(namespace.names("KubeadmControlPlane"), [""; 0]);
    assert_eq!((failures, add_ons()), (0, generations));
    assert_eq!(namespace.processes(&original), processes);
    let (store, _) = namespace.folder_store();
    namespace.take_snapshot("adopted", &store);

    stage(&namespace, "upgrade", || {
        namespace.patch_control_plane_spec(json!({"version": "v1.34.3"}));
        for machine in &original {
            wait_until("an adopted Machine is gone", || {
                namespace.get("Machine", machine).is_null()
            });
        }
        assert!(are_all_new(&namespace.wait_for_control_plane(), &original));
    });
    assert!(
        namespace
            .get("Secret", "demo-kubeadm-control-plane")
            .is_null()
    );
    stage(&namespace, "to dedicated", || {
        println!(
            "kills: {}",
            move_with_kills(&namespace, json!({"dedicated": {}}))
        );
        namespace.wait_for_control_plane();
    });
    wait_until("only etcd's Machines have members", || {
        namespace.voters() == namespace.machines_labelled("etcd-cluster")
    });
    assert_eq!(namespace.voters().len(), 3);
    stage(&namespace, "to stacked", || {
        println!("kills: {}", move_with_kills(&namespace, json!(null)));
        assert_eq!(namespace.wait_for_control_plane(), namespace.voters());
    });
    assert_eq!(namespace.names("EtcdadmCluster"), [""; 0]);

    wait_for_worker();
    run(
        "kubectl",
        &["--kubeconfig", &kubeconfig, "get", "node", &worker],
    );
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token.trim()}});
    let review = namespace.file("review", &review.to_string());
    let words = format!("create -f {review} -o jsonpath={{.status.authenticated}}");
    assert_eq!(namespace.workload_kubectl(&words), "true");
    namespace.delete_cluster();
}
