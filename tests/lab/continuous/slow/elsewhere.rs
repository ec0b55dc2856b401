//! Control planes that come back from the bucket alone.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::QUORATE;
use crate::continuous::restore_at;
use crate::hosted::minimal_sample;
use crate::moving::SecondClusterGuard;
use crate::steps::secret;
use crate::support::*;

/// Returns what runs `quorate recover` without a management cluster, also once the namespace is gone.
fn recover_command(
    namespace: &TestNamespace,
    store: &Value,
    key: &str,
) -> impl Fn() -> Result<String, String> + use<> {
    let login = namespace.secret("demo-s3", "AWS_SECRET_ACCESS_KEY");
    let endpoint = store["s3"]["endpoint"].as_str().unwrap();
    let words = format!(
        "recover demo --from s3://snapshots/{} --endpoint {endpoint} -i {key}",
        namespace.name
    );
    let script = r#"read -r AWS_SECRET_ACCESS_KEY; export AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID=lab KUBECONFIG=/none; "$0" $1"#;
    move || try_run("sh", &["-c", script, QUORATE, &words], &login)
}

#[test]
fn stacked_etcd_comes_back_from_the_bucket_alone() {
    comes_back_on_the_second_cluster(quorate_sample(json!({})), "QuorateControlPlane");
}

#[test]
fn dedicated_etcd_comes_back_from_the_bucket_alone() {
    let etcd = json!({"stacked": null, "dedicated": {"replicas": 1}});
    comes_back_on_the_second_cluster(quorate_sample(etcd), "EtcdadmCluster");
}

#[test]
fn a_kubeadm_control_plane_comes_back_from_the_bucket_alone() {
    let sample = include_str!("../../../../config/samples/kubeadm-with-etcd.yaml");
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(sample).unwrap();
    objects[3]["spec"]["replicas"] = json!(1);
    comes_back_on_the_second_cluster(objects, "EtcdadmCluster");
}

fn quorate_sample(etcd: Value) -> Vec<Value> {
    let sample = include_str!("../../../../config/samples/control-plane.yaml");
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(sample).unwrap();
    let spec = json!({"replicas": 1, "etcd": etcd, "kubeadmConfigSpec": {"files": []}});
    json_patch::merge(&mut objects[3]["spec"], &spec);
    objects[5]["spec"]["replicas"] = json!(0);
    objects
}

/// The fourth object gets the backup, and objects of `kind` have its status.
fn comes_back_on_the_second_cluster(mut objects: Vec<Value>, kind: &str) {
    let reference = objects[0]["spec"]["controlPlaneRef"].clone();
    let control_plane = reference["kind"].as_str().unwrap();
    let namespace = TestNamespace::exclusive(&format!("{control_plane}-{kind}").to_lowercase());
    let (mut store, key) = namespace.encrypted(namespace.s3_store());
    // The management cluster never has the private key.
    store["encryption"] = json!({"recipients": [run("age-keygen", &["-y", &key])]});
    namespace.kubectl(&["delete", "secret", "snapshot-key"]);
    let file =
        json!({"path": "/etc/note", "contentFrom": {"secret": {"name": "note", "key": "text"}}});
    objects[3]["spec"]["backup"] = json!({"store": store, "continuous": {}});
    let object = objects.iter_mut().find(|one| one["kind"] == control_plane);
    let files = object.unwrap().pointer_mut("/spec/kubeadmConfigSpec/files");
    files.unwrap().as_array_mut().unwrap().push(file);
    objects.push(secret("note", json!({"text": "first"})));
    namespace.apply(&objects);
    namespace.wait_for_control_plane();
    namespace.wait_for_ranges(kind, 1);

    let recover = recover_command(&namespace, &store, &key);
    namespace.apply(&[secret("note", json!({"text": "second"}))]);
    namespace.kubectl(&["annotate", kind, "--all", "wake=up"]);
    wait_until("the store has the new Secret", || {
        recover().is_ok_and(|text| text.contains("c2Vjb25k"))
    });
    let kubeconfig = namespace.file("old", &namespace.secret("demo-kubeconfig", "value"));
    let token = namespace.workload_kubectl("create token default --duration 1h");
    namespace.workload_kubectl("create configmap last-write");
    std::thread::sleep(std::time::Duration::from_secs(10));

    run("quorate-lab", &["stop-manager"]);
    for machine in namespace.names("Machine") {
        namespace.lose_host(&machine);
    }
    let manifests = recover().unwrap();
    run("quorate-lab", &["restart-manager"]);
    namespace.kubectl(&["delete", "namespace", &namespace.name, "--timeout=600s"]);
    run("quorate-lab", &["stop-manager"]);
    assert_eq!(recover().unwrap(), manifests);

    let _second = SecondClusterGuard;
    let second = run("quorate-lab", &["up-second"]);
    let kubectl = |words: &str, input: &str| {
        let flags = ["--kubeconfig", &second, "--namespace", &namespace.name];
        let words: Vec<_> = flags.into_iter().chain(words.split(' ')).collect();
        try_run("kubectl", &words, input).unwrap()
    };
    kubectl(&format!("create namespace {}", namespace.name), "");
    let applied = kubectl("apply -f -", &manifests);
    for object in &objects {
        let kind = object["kind"].as_str().unwrap().to_lowercase();
        assert!(applied.contains(&kind), "{kind} is not in {applied}");
    }
    assert!(!applied.contains("demo-etcd-follower"), "{applied}");
    let wait = |words: &str| kubectl(&format!("wait {words} --timeout=240s"), "");
    wait("etcdrestore/demo-recovery --for=condition=Ready");
    wait(match control_plane {
        "KubeadmControlPlane" => {
            "KubeadmControlPlane/demo --for=jsonpath={.status.readyReplicas}=1"
        }
        _ => "qcp/demo --for=condition=Ready",
    });

    let old = |words: &[&str]| run("kubectl", &[&["--kubeconfig", &kubeconfig], words].concat());
    old(&["get", "configmap", "last-write"]);
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
    let review = namespace.file("review", &review.to_string());
    let user = old(&[
        "create",
        "-f",
        &review,
        "-o",
        "jsonpath={.status.user.username}",
    ]);
    assert_eq!(user, "system:serviceaccount:default:default");
    let restorable = "--for=jsonpath={.status.backup.restorable[0].from} --timeout=120s";
    kubectl(&format!("wait {kind} --all {restorable}"), "");
    wait(&format!("{control_plane}/demo --for=condition=Available"));
    kubectl("delete cluster demo --timeout=300s", "");
}

#[test]
fn hosted_etcd_is_restored_to_a_moment_and_comes_back_from_the_bucket_alone() {
    let namespace = TestNamespace::new("hosted-moment");
    let (store, key) = namespace.encrypted(namespace.s3_store());
    let spec = json!({
        "expose": {"type": "ClusterIP"},
        "etcd": {"pods": {"replicas": 1}},
        "backup": {"store": store, "continuous": {}},
    });
    namespace.apply(&minimal_sample("demo", spec));
    namespace.wait_for_hosted("demo");
    namespace.wait_for_ranges("QuorateHostedControlPlane", 1);
    namespace.workload_kubectl("create configmap before");
    namespace.wait_for_change("/registry/configmaps/default/before", "");
    let moment = Timestamp::now();
    namespace.workload_kubectl("create configmap after");

    namespace.apply(&[restore_at("back", json!(moment))]);
    namespace.wait_for_restore("back");
    namespace.wait_for_hosted("demo");
    let names = namespace.workload_kubectl("get configmaps -o name");
    assert!(
        names.contains("before") && !names.contains("after"),
        "{names}"
    );

    namespace.workload_kubectl("create configmap last-write");
    namespace.wait_for_change("/registry/configmaps/default/last-write", "");
    let kubeconfig = namespace.file("old", &namespace.secret("demo-kubeconfig", "value"));
    let recover = recover_command(&namespace, &store, &key);
    namespace.kubectl(&["delete", "namespace", &namespace.name, "--timeout=240s"]);
    namespace.kubectl(&["create", "namespace", &namespace.name]);
    namespace.kubectl(&["apply", "-f", &namespace.file("all", &recover().unwrap())]);
    namespace.wait_for_restore("demo-recovery");
    namespace.wait_for_hosted("demo");
    let words = [
        "--kubeconfig",
        &kubeconfig,
        "get",
        "configmap",
        "last-write",
    ];
    run("kubectl", &words);
}
