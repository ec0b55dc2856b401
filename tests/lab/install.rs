//! The release, and each way of installing it. The test in `pods` needs a lab of its own.

mod slow {
    mod class;
    mod pods;
    mod providers;
    mod upgrade;
}

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{TestNamespace, run, try_run, wait_until};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));
/// A version of the same series that is later than this one.
const NEWER: &str = concat!(
    "v",
    env!("CARGO_PKG_VERSION_MAJOR"),
    ".",
    env!("CARGO_PKG_VERSION_MINOR"),
    ".999"
);

/// A clusterctl repository in a temporary folder, as `make release` writes it.
pub struct Dist(TempDir);

impl Dist {
    pub fn new() -> Self {
        let dist = Self(TempDir::with_prefix("a dist ").unwrap());
        dist.release(&[]).unwrap();
        dist
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn release(&self, variables: &[&str]) -> Result<String, String> {
        let dist = format!("DIST={}", self.path());
        let make = [
            "-u",
            "MAKEFLAGS",
            "make",
            "-sC",
            ROOT,
            "release",
            &dist,
            "VERSION=",
            "REGISTRY=",
            "TAG=",
        ];
        try_run("env", &[&make, variables].concat(), "")
    }

    fn file(&self, name: &str) -> String {
        format!("{}/control-plane-quorate/{VERSION}/{name}", self.path())
    }

    /// Returns the objects that `clusterctl init` would apply. Each variable is `NAME=VALUE`.
    fn components(&self, variables: &[&str], flags: &[&str]) -> BTreeMap<String, Value> {
        let config = format!("--config={}/clusterctl.yaml", self.path());
        let generate = [
            "CLUSTERCTL_DISABLE_VERSIONCHECK=true",
            "clusterctl",
            "generate",
            "provider",
            &config,
        ];
        by_name(&run("env", &[variables, &generate, flags].concat()))
    }

    /// Returns the manifest of Cluster `demo`, with one control-plane Machine and one worker.
    pub fn cluster(&self, namespace: &TestNamespace, template: &str, variables: &[&str]) -> String {
        let from = format!("--from={}", self.file(template));
        let generate = [
            "clusterctl",
            "generate",
            "cluster",
            "demo",
            &from,
            "--target-namespace",
            &namespace.name,
        ];
        run(
            "env",
            &[
                variables,
                &generate,
                &["--kubernetes-version=v1.33.4", "--worker-machine-count=1"],
            ]
            .concat(),
        )
    }
}

/// Parses YAML documents, and returns the objects by `KIND/NAME`.
fn by_name(yaml: &str) -> BTreeMap<String, Value> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap();
    let name = |object: &Value| {
        format!(
            "{}/{}",
            object["kind"].as_str().unwrap(),
            object["metadata"]["name"].as_str().unwrap()
        )
    };
    objects
        .into_iter()
        .map(|object| (name(&object), object))
        .collect()
}

impl TestNamespace {
    /// Waits until Cluster API finds nothing amiss with Cluster `demo`, and returns all its
    /// Machines.
    #[track_caller]
    fn wait_for_cluster(&self) -> Vec<String> {
        self.wait_for_control_plane();
        for condition in [
            "Available",
            "WorkerMachinesUpToDate",
            "ControlPlaneMachinesReady",
        ] {
            self.kubectl(&[
                "wait",
                &format!("--for=condition={condition}"),
                "--timeout=600s",
                "cluster/demo",
            ]);
        }
        self.names("Machine")
    }
}

/// Returns the value without its status and its empty fields, which clusterctl adds to the objects
/// that it edits.
fn pruned(value: &Value) -> Value {
    let Value::Object(fields) = value else {
        return value.clone();
    };
    let fields = fields
        .iter()
        .map(|(key, field)| (key.clone(), pruned(field)));
    Value::Object(
        fields
            .filter(|(key, field)| key != "status" && !field.is_null() && *field != json!({}))
            .collect(),
    )
}

#[test]
fn with_no_variable_set_clusterctl_installs_what_kustomize_does() {
    let providers = [
        ("--control-plane=quorate", "default"),
        ("--infrastructure=quorate", "infrastructure"),
    ];
    let [control_planes, pool] = providers.map(|(provider, folder)| {
        let released = Dist::new().components(&[], &[provider]);
        let kustomized = run(
            "kubectl",
            &["kustomize", &format!("{ROOT}/config/{folder}")],
        );
        // clusterctl drops this from a schema.
        let kustomized = by_name(&kustomized.replace("required: []", ""));
        assert_eq!(
            Vec::from_iter(released.keys()),
            Vec::from_iter(kustomized.keys())
        );
        for (name, object) in &kustomized {
            assert!(pruned(&released[name]) == pruned(object), "{name} differs");
        }
        released
    });
    assert_eq!(
        control_planes.keys().find(|name| pool.contains_key(*name)),
        None,
        "the providers share an object"
    );
}

#[test]
fn the_image_the_namespace_and_the_variables_can_be_chosen() {
    let dist = Dist::new();
    dist.release(&[
        &format!("VERSION={}", &NEWER[1..]),
        "REGISTRY=images.example:5000/team/",
    ])
    .unwrap();
    let objects = dist.components(
        &["QUORATE_LOGGING_FORMAT=json"],
        &["--control-plane=quorate", "--target-namespace=elsewhere"],
    );
    let manager =
        &objects["Deployment/quorate-manager"]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        manager["image"],
        format!("images.example:5000/team/quorate:{NEWER}")
    );
    assert!(
        manager["args"]
            .as_array()
            .unwrap()
            .contains(&json!("--logging-format=json")),
        "{manager}"
    );

    let subject = |binding: &str| {
        &objects[&format!("ClusterRoleBinding/quorate-system-{binding}")]["subjects"][0]
    };
    assert_eq!(subject("manager")["namespace"], "elsewhere");
    assert!(
        subject("kubeadm-bootstrap")["name"]
            .as_str()
            .unwrap()
            .contains(":capi-kubeadm-bootstrap-system:")
    );
}

#[test]
fn the_manager_gets_what_a_provider_grants_to_kubeadm_control_plane_and_no_more() {
    let namespace = TestNamespace::new("aggregated");
    let may_create = |resource: &str| {
        let manager = "--as=system:serviceaccount:quorate-system:quorate-manager";
        namespace
            .try_kubectl(&["auth", "can-i", "create", resource, manager], "")
            .is_ok()
    };
    assert!(!may_create("podtemplates"));
    namespace.apply(&[json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": namespace.name, "labels": {"kubeadm.controlplane.cluster.x-k8s.io/aggregate-to-manager": "true"}},
        "rules": [{"apiGroups": [""], "resources": ["podtemplates"], "verbs": ["create"]}],
    })]);
    wait_until("the role is aggregated", || may_create("podtemplates"));
    // KubeadmControlPlane's own role has the same label, and allows this.
    assert!(!may_create("kubeadmconfigs.bootstrap.cluster.x-k8s.io"));
    namespace.kubectl(&["delete", "clusterrole", &namespace.name]);
}

#[test]
fn a_release_that_could_not_be_installed_is_refused() {
    let dist = Dist(TempDir::new().unwrap());
    for (variable, complaint) in [
        ("VERSION=../latest", "VERSION must be a version"),
        ("VERSION=v9.0.0", "metadata.yaml has no release series 9.0"),
        ("REGISTRY=https://images.example", "is not an image's name"),
        ("TAG=a|b", "is not an image's name"),
    ] {
        assert!(
            dist.release(&[variable]).unwrap_err().contains(complaint),
            "{variable}"
        );
    }
    assert_eq!(dist.0.path().read_dir().unwrap().count(), 0);
}
