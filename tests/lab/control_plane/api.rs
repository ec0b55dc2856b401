//! What the API server accepts, and what becomes of it before any host boots.

use serde_json::{Value, json};

use crate::steps::{ALL_ZONES, secret};
use crate::support::{TestNamespace, control_plane_objects, wait_until};

/// Returns a control plane's objects, with every failure domain down so that no host boots.
fn hostless(spec: Value) -> [Value; 4] {
    let mut objects = control_plane_objects(spec);
    objects[1]["spec"]["downFailureDomains"] = json!(ALL_ZONES);
    objects
}

#[test]
fn what_can_never_work_is_refused_with_its_field() {
    let namespace = TestNamespace::new("plane-refusals");
    let external = json!({"external": {"endpoints": ["https://etcd.example:2379"]}});
    let cases = [
        (
            json!({"replicas": 2}),
            "spec.replicas must be odd with stacked etcd",
        ),
        (
            json!({"version": "v1.30.9"}),
            "spec.version must be a Kubernetes version from v1.31 on",
        ),
        (
            json!({"replicas": 1, "rollout": {"maxSurge": 0}}),
            "maxSurge can be 0 only from three replicas",
        ),
        (
            json!({"etcd": {"stacked": {}, "dedicated": {}}}),
            "spec.etcd: Too many",
        ),
        (
            json!({"rollout": {"maxSurge": 2, "strategy": {"rollingUpdate": {"maxSurge": 1}}}}),
            "rollingUpdate.maxSurge disagrees with spec.rollout.maxSurge",
        ),
        (
            json!({"etcd": {"dedicated": {}}, "kubeadmConfigSpec": {"clusterConfiguration": {"etcd": external}}}),
            "etcd.external disagrees with spec.etcd.dedicated",
        ),
        (
            json!({"kubeadmConfigSpec": {"format": "ignition"}}),
            "Ignition is not supported",
        ),
        (
            json!({"kubeadmConfigSpec": {"ignition": {}}}),
            "Ignition is not supported",
        ),
        (
            json!({"rolloutStrategy": {"type": "RollingUpdate"}}),
            "run quorate convert",
        ),
        (
            json!({"machineTemplate": {"infrastructureRef": {"name": "a"}, "spec": null}}),
            "run quorate convert",
        ),
    ];
    for (spec, message) in cases {
        let error = namespace
            .try_apply(&control_plane_objects(spec)[3..])
            .unwrap_err();
        assert!(error.contains(message), "{error}");
    }
    // An old kubectl would find the wrong type by itself.
    let flags = json!({"clusterConfiguration": {"scheduler": {"extraArgs": {"v": "2"}}}});
    let [.., old] = control_plane_objects(json!({"kubeadmConfigSpec": flags}));
    let error = namespace
        .try_kubectl(&["apply", "--validate=false", "-f", "-"], &old.to_string())
        .unwrap_err();
    assert!(error.contains("run quorate convert"), "{error}");

    namespace.apply(&control_plane_objects(json!({"version": "1.34.3"}))[3..]);
    let error = namespace
        .try_apply(&control_plane_objects(json!({"etcd": external}))[3..])
        .unwrap_err();
    assert!(error.contains("spec.etcd cannot be changed"), "{error}");
    namespace.wait_for_control_plane_reason("Ready", "WaitingForCluster", "controlPlaneRef");
}

fn has_label_and_gate(machine: &Value) -> bool {
    machine["metadata"]["labels"]["team"] == "a"
        && machine["spec"]["readinessGates"][4]["conditionType"] == "Mine"
}

#[test]
fn what_is_missing_is_named_and_machines_are_spread_and_changed_in_place() {
    let namespace = TestNamespace::new("plane-missing");
    let from = json!({"secret": {"name": "motd", "key": "text"}});
    let flag = |name| json!({"apiServer": {"extraArgs": [{"name": name, "value": "1"}]}});
    let config = json!({"files": [{"path": "/etc/motd", "contentFrom": from}], "clusterConfiguration": flag("etcd-servers")});
    namespace.apply(&hostless(json!({"kubeadmConfigSpec": config})));
    namespace.wait_for_control_plane_reason(
        "Ready",
        "InvalidSpec",
        "apiServer.extraArgs[0].name: is managed by Quorate",
    );
    namespace.patch_control_plane_spec(json!({"kubeadmConfigSpec": {"clusterConfiguration": flag("v"), "joinConfiguration": {"a": 1}}}));
    namespace.wait_for_control_plane_reason(
        "Ready",
        "CannotCreateMachines",
        "Secret motd does not exist",
    );
    namespace.wait_for_control_plane_reason("SpecSupported", "UnusedFields", "joinConfiguration");
    namespace.apply(&[secret("motd", json!({"text": "hello"}))]);
    let machines = namespace.wait_for_machines(3);
    assert!(
        ALL_ZONES
            .iter()
            .all(|zone| machines.contains(&namespace.machine_in(zone)))
    );

    let template = json!({"metadata": {"labels": {"team": "a"}}, "spec": {"readinessGates": [{"conditionType": "Mine"}]}});
    namespace.patch_control_plane_spec(
        json!({"machineTemplate": template, "addons": {"coreDNS": {"enabled": false}}}),
    );
    wait_until("the Machines have changed", || {
        namespace.list("Machine").iter().all(has_label_and_gate)
    });
    assert_eq!(namespace.names("Machine"), machines);

    // A CA that goes missing is reported, and never made anew (safety rule 7).
    namespace.kubectl(&["delete", "secret", "demo-ca"]);
    namespace.wait_for_control_plane_reason("Ready", "CAUnavailable", "Secret demo-ca is missing");
    namespace.kubectl(&["delete", "secret", "motd"]);
    namespace.delete_cluster();
}

/// Applies a template, and returns the reference that a ClusterClass has to it.
fn apply_template(
    namespace: &TestNamespace,
    group: &str,
    kind: &str,
    name: &str,
    spec: Value,
) -> Value {
    let reference = json!({"apiVersion": format!("{group}.cluster.x-k8s.io/v1beta1"), "kind": kind, "name": name});
    let object = json!({
        "apiVersion": reference["apiVersion"], "kind": kind, "metadata": {"name": name}, "spec": {"template": {"spec": spec}},
    });
    namespace.apply(&[object]);
    json!({"templateRef": reference})
}

#[test]
fn a_cluster_class_gets_machines_or_an_etcd_of_its_own() {
    let namespace = TestNamespace::new("class");
    let lab = apply_template(
        &namespace,
        "infrastructure",
        "LabClusterTemplate",
        "lab",
        json!({"downFailureDomains": ALL_ZONES}),
    );
    let hosts = apply_template(
        &namespace,
        "infrastructure",
        "LabMachineTemplate",
        "hosts",
        json!({}),
    );
    for (name, etcd) in [
        ("stacked", json!({})),
        ("dedicated", json!({"dedicated": {"replicas": 1}})),
    ] {
        let mut control_plane = apply_template(
            &namespace,
            "controlplane",
            "QuorateControlPlaneTemplate",
            name,
            json!({"etcd": etcd}),
        );
        control_plane["machineInfrastructure"] = hosts.clone();
        let object = |kind, spec| json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let topology = json!({"classRef": {"name": name}, "version": "v1.34.3", "controlPlane": {"replicas": 1}});
        namespace.apply(&[object(
            "ClusterClass",
            json!({"infrastructure": lab, "controlPlane": control_plane}),
        )]);
        namespace.apply(&[object("Cluster", json!({"topology": topology}))]);
    }
    namespace.wait_for_machines(2);
    assert_eq!(
        [
            namespace.machines_labelled("control-plane").len(),
            namespace.machines_labelled("etcd-cluster").len()
        ],
        [1, 1]
    );
    let etcd = namespace.list("EtcdadmCluster").remove(0);
    assert_eq!(
        json!([etcd["spec"]["version"], etcd["metadata"]["generation"]]),
        json!(["v1.34.3", 1])
    );
    namespace.kubectl(&["delete", "clusters", "--all", "--timeout=300s"]);
    assert!(namespace.names("EtcdadmCluster").is_empty() && namespace.names("Machine").is_empty());
}

#[test]
fn no_machine_is_created_for_an_etcd_that_its_kubeadm_would_refuse() {
    let namespace = TestNamespace::new("old-etcd");
    let etcd = |version| json!({"version": "v1.34.3", "etcd": {"stacked": {"version": version}}});
    namespace.apply(&hostless(etcd("3.5.23")));
    namespace.wait_for_control_plane_reason(
        "SpecValid",
        "InvalidSpec",
        "spec.etcd.stacked.version: kubeadm v1.34.3 needs etcd 3.5.24 or later",
    );
    assert!(namespace.names("Machine").is_empty());
    namespace.patch_control_plane_spec(etcd("3.5.24"));
    namespace.wait_for_machines(3);
}
