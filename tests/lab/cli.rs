//! The commands for people, as the real binary runs them.

mod slow;

use serde_json::{Value, json};

use crate::support::*;

pub const QUORATE: &str = env!("CARGO_BIN_EXE_quorate");

/// Runs the binary with these words in the test's namespace.
pub fn quorate_in(namespace: &TestNamespace, words: &str, input: &str) -> Result<String, String> {
    let arguments: Vec<_> = ["-n", &namespace.name]
        .into_iter()
        .chain(words.split(' '))
        .collect();
    try_run(QUORATE, &arguments, input)
}

/// Runs the binary with these words, and with the objects as YAML on its standard input.
pub fn quorate_with(
    namespace: &TestNamespace,
    words: &str,
    objects: &[Value],
) -> Result<String, String> {
    quorate_in(namespace, words, &yaml(objects))
}

fn yaml(objects: &[Value]) -> String {
    serde_saphyr::to_string_multiple(objects).unwrap()
}

/// Returns a copy of the object with `spec` merged into its spec.
fn with_spec(object: &Value, spec: Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object["spec"], &spec);
    object
}

/// Returns the numbered steps of a forecast, without their numbers.
pub fn forecast_steps(forecast: &str) -> Vec<String> {
    let numbered = forecast
        .lines()
        .filter_map(|line| line.trim().split_once(". "));
    numbered
        .filter(|(number, _)| number.parse::<u32>().is_ok())
        .map(|(_, step)| step.into())
        .collect()
}

#[track_caller]
fn assert_contains(output: &str, part: &str) {
    assert!(output.contains(part), "{part:?} is not in:\n{output}");
}

/// Writes a changed copy of the lab's kubeconfig, and returns its path.
fn write_kubeconfig(
    namespace: &TestNamespace,
    name: &str,
    change: impl FnOnce(&mut Value),
) -> String {
    let text = run(
        "kubectl",
        &[
            "config",
            "view",
            "--raw",
            "--minify",
            "--flatten",
            "-o",
            "json",
        ],
    );
    let mut config = serde_json::from_str(&text).unwrap();
    change(&mut config);
    namespace.file(name, &config.to_string())
}

/// Creates a user who has these verbs on Cluster API's objects in the namespace, and can read
/// neither Secrets nor CRDs. Returns the `--kubeconfig` flag for that user.
fn create_user(namespace: &TestNamespace, name: &str, verbs: &[&str]) -> String {
    let groups = [
        "",
        "etcdcluster.",
        "controlplane.",
        "bootstrap.",
        "infrastructure.",
    ];
    let rule = json!({"apiGroups": groups.map(|prefix| format!("{prefix}cluster.x-k8s.io")), "resources": ["*"], "verbs": verbs});
    let version = "rbac.authorization.k8s.io/v1";
    let metadata = json!({"name": name});
    namespace.apply(&[
        json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": [rule]}),
        json!({
            "apiVersion": version, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": name}],
        }),
    ]);
    format!(
        "--kubeconfig={}",
        write_kubeconfig(namespace, name, |config| config["users"][0]["user"]["as"] =
            json!(name))
    )
}

#[test]
fn status_and_explain_tell_of_a_cluster() {
    let namespace = TestNamespace::new("cli");
    let objects = EtcdSetup::with_replicas(1).objects();
    assert_eq!(
        forecast_steps(&quorate_with(&namespace, "explain -f -", &objects).unwrap())
            .last()
            .unwrap(),
        "Commit the formation"
    );
    assert!(namespace.names("Cluster").is_empty());
    namespace.apply(&objects);
    let editor = create_user(&namespace, "editor", &["get", "list", "patch"]);
    let machine = namespace.wait_for_etcd().remove(0);
    let etcd = &objects[3];

    let status: Value =
        serde_json::from_str(&quorate_with(&namespace, "status demo -o json", &[]).unwrap())
            .unwrap();
    let item = &status["items"][0];
    assert_eq!(
        json!([
            item["name"],
            item["ready"],
            item["leader"],
            item["quorumMargin"]
        ]),
        json!([ETCD, true, machine, 0])
    );
    assert_contains(
        &quorate_with(&namespace, "status -A eac/demo-etcd", &[]).unwrap(),
        &machine,
    );
    assert_contains(
        &quorate_with(&namespace, "status nothing", &[]).unwrap_err(),
        "there is no EtcdadmCluster or QuorateControlPlane",
    );
    assert_eq!(
        quorate_with(&namespace, "explain demo", &[]).unwrap(),
        "EtcdadmCluster demo-etcd\n  Nothing to do: all is as the spec asks."
    );

    let quota = [with_spec(
        etcd,
        json!({"etcdadmConfigSpec": {"quota": "3Gi"}}),
    )];
    let seen = quorate_with(&namespace, "explain -f -", &quota).unwrap();
    let reported = quorate_with(&namespace, &format!("explain {editor} -f -"), &quota).unwrap();
    assert_contains(
        &seen,
        &format!("Delete {machine}, since it came from an earlier spec"),
    );
    assert_contains(&reported, "since you may not read Secrets");
    assert_eq!(forecast_steps(&reported), forecast_steps(&seen));
    assert_contains(
        &quorate_with(&namespace, "explain -f -", &objects).unwrap(),
        "No Machine would be created, replaced or deleted.",
    );
    assert_contains(
        &quorate_with(
            &namespace,
            "explain -f -",
            &[with_spec(etcd, json!({"replicas": 2}))],
        )
        .unwrap_err(),
        "must be 1, 3, 5, 7 or 9",
    );
    let file = json!({"path": "/a", "contentFrom": {"secret": {"name": "typo", "key": "a"}}});
    let files = [with_spec(
        etcd,
        json!({"etcdadmConfigSpec": {"files": [file]}}),
    )];
    assert_contains(
        &quorate_with(&namespace, "explain -f -", &files).unwrap(),
        "No host can be made or updated while Secret typo does not exist",
    );
    let older = [with_spec(
        etcd,
        json!({"etcdadmConfigSpec": {"version": "3.5.37"}}),
    )];
    assert_contains(
        &quorate_with(&namespace, "explain -f -", &older).unwrap_err(),
        "Quorate would refuse the spec",
    );
    assert_eq!(
        namespace.get("EtcdadmCluster", ETCD)["metadata"]["generation"],
        1
    );
}
