//! Deleting a hosted control plane, and editing what cannot change. No pod runs.

use serde_json::{Value, json};

use super::{KIND, RECORD, minimal_sample};
use crate::support::{TestNamespace, run, wait_for, wait_until};

const PARTS: &str =
    "statefulsets,services,secrets,poddisruptionbudgets,networkpolicies,persistentvolumeclaims";

/// Returns a Cluster and a control plane whose pods fit no Node.
fn unschedulable_sample() -> [Value; 2] {
    minimal_sample(
        "demo",
        json!({"expose": {"type": null}, "placement": {"nodeSelector": {"test/nowhere": "yes"}}}),
    )
}

impl TestNamespace {
    /// Creates a namespace with a control plane that counts as having served, and a worker that
    /// never gets a host.
    fn with_a_worker(name: &str) -> Self {
        let namespace = Self::new(name);
        let infrastructure = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "LabMachine", "name": "none"});
        let worker = json!({
            "apiVersion": "cluster.x-k8s.io/v1beta2",
            "kind": "Machine",
            "metadata": {"name": "worker"},
            "spec": {"clusterName": "demo", "bootstrap": {"dataSecretName": "none"}, "infrastructureRef": infrastructure},
        });
        namespace.apply(&unschedulable_sample());
        namespace.apply(&[worker]);
        wait_for("etcd has its StatefulSet", || {
            namespace.names("StatefulSet").pop()
        });
        namespace.patch(
            "qhcp/demo",
            json!({"metadata": {"annotations": {RECORD: r#"{"format":1,"initialized":true}"#}}}),
        );
        namespace.wait_for_hosted_reason("Ready", "RecordMissing", "");
        namespace
    }

    /// Returns the UIDs of the objects that make up the control plane, separated by spaces.
    fn part_uids(&self) -> String {
        self.kubectl(&["get", PARTS, "-o", "jsonpath={.items[*].metadata.uid}"])
    }

    /// Checks that the objects with these UIDs still exist. More may have been created since.
    #[track_caller]
    fn assert_still_has(&self, part_ids: &str) {
        let present = self.part_uids();
        assert_eq!(part_ids.split(' ').find(|id| !present.contains(id)), None);
    }

    fn wait_until_hosted_is_gone(&self) {
        wait_until("the control plane is gone", || self.names(KIND).is_empty());
    }
}

/// Returns the kinds of a StatefulSet's owners.
fn owner_kinds(namespace: &TestNamespace, set: &str) -> String {
    namespace.kubectl(&[
        "get",
        "statefulset",
        set,
        "-o",
        "jsonpath={.metadata.ownerReferences[*].kind}",
    ])
}

#[test]
fn a_foreground_deletion_takes_nothing_until_the_workers_are_gone() {
    let namespace = TestNamespace::with_a_worker("hosted-foreground");
    // The first release made the control plane the owner.
    let set = namespace.names("StatefulSet").remove(0);
    let uid = namespace.get(KIND, "demo")["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "controlplane.cluster.x-k8s.io/v1beta1", "kind": KIND, "name": "demo", "uid": uid});
    namespace.patch(
        &format!("statefulset/{set}"),
        json!({"metadata": {"ownerReferences": [owner]}}),
    );
    wait_until("the Cluster owns the StatefulSet", || {
        owner_kinds(&namespace, &set) == "Cluster"
    });

    let before = namespace.part_uids();
    let claims = namespace.names("PersistentVolumeClaim");
    namespace.kubectl(&[
        "delete",
        "qhcp",
        "demo",
        "--cascade=foreground",
        "--wait=false",
    ]);
    namespace.wait_for_hosted_reason("Deleting", "Deleting", "such as worker");
    let finalizers = || namespace.get(KIND, "demo")["metadata"]["finalizers"].take();
    wait_for("the garbage collector is done", || {
        (finalizers().as_array()?.len() == 1).then_some(())
    });
    namespace.assert_still_has(&before);
    namespace.kubectl(&["delete", "networkpolicy", "demo-egress"]);
    wait_for("the NetworkPolicy is back", || {
        namespace
            .try_kubectl(&["get", "networkpolicy", "demo-egress"], "")
            .ok()
    });

    namespace.kubectl(&["delete", "machine", "worker"]);
    namespace.wait_until_hosted_is_gone();
    assert_eq!(
        [
            namespace.names("StatefulSet"),
            namespace.names("NetworkPolicy")
        ]
        .concat(),
        [""; 0]
    );
    assert_eq!(namespace.names("PersistentVolumeClaim"), claims);
    assert!(
        namespace
            .names("Secret")
            .contains(&"demo-etcd-record".into())
    );
}

#[test]
fn an_annotation_forces_it_and_orphaning_leaves_the_pods() {
    let namespace = TestNamespace::with_a_worker("hosted-forced");
    let before = namespace.part_uids();
    namespace.kubectl(&[
        "delete",
        "qhcp",
        "demo",
        "--cascade=orphan",
        "--timeout=300s",
    ]);
    namespace.assert_still_has(&before);

    namespace.apply(&unschedulable_sample()[1..]);
    wait_for("the control plane has its record back", || {
        namespace.get(KIND, "demo")["metadata"]["annotations"][RECORD]
            .as_str()?
            .contains(r#""initialized":true"#)
            .then_some(())
    });
    namespace.kubectl(&["delete", "qhcp", "demo", "--wait=false"]);
    namespace.wait_for_hosted_reason("Deleting", "Deleting", "force-delete");
    namespace.kubectl(&[
        "annotate",
        "qhcp",
        "demo",
        "etcdcluster.cluster.x-k8s.io/force-delete=",
    ]);
    namespace.wait_until_hosted_is_gone();
    assert!(
        namespace.names("StatefulSet").is_empty()
            && namespace.names("PersistentVolumeClaim").len() == 1
    );
}

#[test]
fn deleting_the_cluster_or_the_namespace_finishes() {
    for cascade in ["background", "foreground"] {
        let namespace = TestNamespace::with_a_worker(&format!("hosted-{cascade}-cluster"));
        namespace.kubectl(&["delete", "qhcp", "demo", "--wait=false"]);
        namespace.kubectl(&[
            "delete",
            "cluster",
            "demo",
            &format!("--cascade={cascade}"),
            "--timeout=300s",
        ]);
        namespace.wait_until_hosted_is_gone();
        wait_until("nothing is left", || namespace.part_uids().is_empty());
    }
    let namespace = TestNamespace::with_a_worker("hosted-namespace");
    // Kubernetes deletes nothing else in a namespace until its pods are gone. This lab runs no
    // StatefulSet controller, so the test brings a pod of its own.
    namespace.apply(&[json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "held", "finalizers": ["test/hold"]},
        "spec": {"containers": [{"name": "held", "image": "none"}]},
    })]);
    run(
        "kubectl",
        &["delete", "namespace", &namespace.name, "--wait=false"],
    );
    // The deletion of etcd's own pods would wake the controller.
    namespace.kubectl(&["annotate", "qhcp", "demo", "test/wake=now"]);
    namespace.wait_for_hosted_reason("Ready", "Deleting", "The namespace is being deleted");
    namespace.patch("pod/held", json!({"metadata": {"finalizers": null}}));
    run(
        "kubectl",
        &[
            "delete",
            "namespace",
            &namespace.name,
            "--ignore-not-found",
            "--timeout=300s",
        ],
    );
}

#[test]
fn what_cannot_change_is_remembered_even_by_a_control_plane_that_is_made_again() {
    let namespace = TestNamespace::with_a_worker("hosted-immutable");
    wait_for("the Service has a copy of the record", || {
        namespace.get("Service", "demo-apiserver")["metadata"]["annotations"][RECORD]
            .as_str()?
            .contains("services")
            .then_some(())
    });
    namespace.patch(
        "cluster/demo",
        json!({"spec": {"clusterNetwork": {"serviceDomain": "other.example"}}}),
    );
    namespace.wait_for_hosted_reason(
        "SpecValid",
        "CannotBeChanged",
        "from cluster.local to other.example",
    );
    namespace.patch("cluster/demo", json!({"spec": {"clusterNetwork": null}}));

    namespace.kubectl(&["delete", "machine", "worker"]);
    namespace.kubectl(&["delete", "qhcp", "demo", "--timeout=300s"]);
    let [_, mut control_plane] = unschedulable_sample();
    control_plane["spec"]["etcd"] = json!({"clusterRef": {"name": "other"}});
    namespace.apply(&[control_plane]);
    namespace.wait_for_hosted_reason(
        "Ready",
        "CannotBeChanged",
        "from pods to EtcdadmCluster/other",
    );
}
