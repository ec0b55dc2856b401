//! Control planes as pods. Only the tests under `slow` run any, so they need a lab that was brought
//! up with `--full`.

mod api;
mod deletion;
mod slow {
    mod class;
    mod corruption;
    mod elsewhere;
    mod etcd;
    mod neighbours;
    mod repairs;
    mod rotation;
    mod virtual_cluster;
    mod workers;
}

use serde_json::{Value, json};

use crate::support::{TestNamespace, wait_for, wait_until};

pub const KIND: &str = "QuorateHostedControlPlane";
const RECORD: &str = "controlplane.cluster.x-k8s.io/quorate-record";

/// Returns the objects of `config/samples/hosted.yaml`, with `spec` merged into the control
/// plane's.
pub fn sample(spec: Value) -> [Value; 6] {
    let mut sample: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../../../config/samples/hosted.yaml")).unwrap();
    json_patch::merge(&mut sample[1]["spec"], &spec);
    sample.try_into().unwrap()
}

/// Returns the sample's Cluster and control plane, under another name and with no infrastructure.
/// There is one pod of each kind unless `spec` asks for more.
pub fn minimal_sample(name: &str, spec: Value) -> [Value; 2] {
    let [mut cluster, mut control_plane, ..] =
        sample(json!({"replicas": 1, "etcd": {"pods": {"replicas": 1}}}));
    json_patch::merge(&mut control_plane["spec"], &spec);
    for pointer in ["/metadata/name", "/spec/controlPlaneRef/name"] {
        *cluster.pointer_mut(pointer).unwrap() = json!(name);
    }
    json_patch::merge(&mut cluster, &json!({"spec": {"infrastructureRef": null}}));
    control_plane["metadata"]["name"] = json!(name);
    [cluster, control_plane]
}

impl TestNamespace {
    /// Waits until a hosted control plane is Ready, and returns it.
    #[track_caller]
    pub fn wait_for_hosted(&self, name: &str) -> Value {
        wait_for("the hosted control plane is ready", || {
            let object = self.get(KIND, name);
            (self.condition_of(&object, "Ready")["status"] == "True").then_some(object)
        })
    }

    /// Merges `spec` into the hosted control plane's spec.
    #[track_caller]
    pub fn patch_hosted_spec(&self, spec: Value) {
        self.patch("qhcp/demo", json!({"spec": spec}));
    }

    /// Calls `wait_for_reason` for the hosted control plane.
    #[track_caller]
    fn wait_for_hosted_reason(&self, condition_type: &str, reason: &str, text: &str) -> String {
        self.wait_for_reason(KIND, "demo", condition_type, reason, text)
    }

    /// Waits until the hosted control plane is Ready, and returns the names of its etcd members.
    /// The leader is first.
    #[track_caller]
    fn wait_for_pod_members(&self) -> Vec<String> {
        let mut members = self.wait_for_hosted("demo")["status"]["etcd"]["members"]
            .as_array()
            .cloned()
            .unwrap();
        members.sort_by_key(|member| member["leader"] != true);
        members
            .iter()
            .map(|member| member["machine"].as_str().unwrap().into())
            .collect()
    }

    /// Returns the path of a member's data folder on the host `management`.
    #[track_caller]
    fn data_folder(&self, member: &str) -> String {
        let volume = self.get("PersistentVolumeClaim", member)["spec"]["volumeName"].take();
        format!("/var/lib/volumes/{}/data", volume.as_str().unwrap())
    }

    /// Waits until the control plane is Ready with three members, and `member` is not among them.
    #[track_caller]
    fn wait_for_member_replacement(&self, member: &str) {
        wait_until("the member is replaced", || {
            let members = self.wait_for_pod_members();
            members.len() == 3 && members.iter().all(|other| other != member)
        });
    }

    /// Returns the UIDs of the pods whose names start with `prefix`.
    fn pod_uids(&self, prefix: &str) -> Vec<String> {
        let pods = self.list("Pod").into_iter().filter(|pod| {
            pod["metadata"]["name"]
                .as_str()
                .unwrap()
                .starts_with(prefix)
        });
        pods.map(|pod| pod["metadata"]["uid"].as_str().unwrap().into())
            .collect()
    }

    /// Waits until there are pods whose names start with `prefix`, and none has one of the `old`
    /// UIDs.
    #[track_caller]
    fn wait_for_new_pods(&self, prefix: &str, old: &[String]) {
        assert!(!old.is_empty());
        wait_until("the pods are replaced", || {
            let now = self.pod_uids(prefix);
            !now.is_empty() && now.iter().all(|id| !old.contains(id))
        });
    }
}
