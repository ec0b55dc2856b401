//! A VirtualCluster's namespace, with just enough of Kubernetes to answer the plan.

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::old_version;
use crate::api::tenancy::{VirtualCluster, VirtualClusterStatus};
use crate::controllers::virtual_cluster::FINALIZER;
use crate::controllers::virtual_cluster::observe::{Observed, SystemNamespace};
use crate::controllers::virtual_cluster::plan::{Plan, Step, plan};
use crate::controllers::virtual_cluster::{namespace, record};
use crate::fingerprint::fingerprint;
use crate::hosted::{DesiredObjects, LiveObjects};

pub struct World {
    pub cluster: VirtualCluster,
    /// The ClusterVersion's spec, or `null` if there is none.
    pub version: Value,
    pub objects: Vec<Value>,
    pub nodes: Vec<&'static str>,
    pub now: Timestamp,
    /// What the tenant's API answers while it has a ready pod.
    pub kube_system: SystemNamespace,
    last_uid: u32,
}

impl World {
    pub fn new() -> Self {
        let metadata = json!({"namespace": "team", "name": "one", "uid": "abc"});
        let cluster = serde_json::from_value(
            json!({"metadata": metadata, "spec": {"clusterVersionName": "old"}}),
        );
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        Self {
            cluster: cluster.unwrap(),
            version: old_version(),
            objects: Vec::new(),
            nodes: vec!["192.0.2.1"],
            now,
            kube_system: SystemNamespace::Unseen,
            last_uid: 0,
        }
    }

    pub fn settled() -> Self {
        let mut world = Self::new();
        world.settle();
        world
    }

    /// Returns a settled cluster whose etcd has no volume, as under the first release.
    pub fn without_volume() -> Self {
        let mut world = Self::new();
        world.cluster.spec.etcd_storage =
            serde_json::from_value(json!({"enabled": false})).unwrap();
        world.settle();
        world
    }

    pub fn status(&self) -> VirtualClusterStatus {
        self.cluster.status.clone().unwrap()
    }

    /// The phase and the reason.
    pub fn state(&self) -> String {
        format!(
            "{} {}",
            self.status().phase.unwrap(),
            self.status().reason.unwrap()
        )
    }

    pub fn find(&mut self, kind: &str, name: &str) -> Option<&mut Value> {
        self.objects
            .iter_mut()
            .find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
    }

    pub fn remove(&mut self, kind: &str, name: &str) {
        self.objects
            .retain(|object| object["kind"] != kind || object["metadata"]["name"] != name);
    }

    pub fn all<K: Resource<DynamicType = ()> + DeserializeOwned>(&self) -> Vec<K> {
        self.objects
            .iter()
            .filter(|object| object["kind"] == *K::kind(&()))
            .map(|object| K::deserialize(object).unwrap())
            .collect()
    }

    /// Runs passes until one does nothing. Returns the writes.
    pub fn settle(&mut self) -> Vec<String> {
        let mut done = Vec::new();
        for _ in 0..50 {
            let observed = self.observe();
            let Plan { step, report, .. } = plan(&observed, self.now);
            self.cluster.status = Some(report.status(&self.cluster, self.now));
            let ownership = namespace::ownership(&self.cluster, observed.owned_namespace());
            let mut desired = DesiredObjects::new(&observed.live_objects, &ownership, self.now);
            match step {
                None => return done,
                Some(Step::AddFinalizer) => self.cluster.finalizers_mut().push(FINALIZER.into()),
                Some(Step::RemoveFinalizer) => self
                    .cluster
                    .finalizers_mut()
                    .retain(|name| name != FINALIZER),
                Some(Step::Record(new)) => {
                    self.cluster
                        .annotations_mut()
                        .insert(record::ANNOTATION.into(), json!(new).to_string());
                }
                Some(Step::CreateNamespace) => {
                    self.objects.push(json!(namespace::build(&self.cluster)))
                }
                Some(Step::DeleteNamespace) => self.objects.clear(),
                Some(Step::Generate(keys)) => {
                    for key in keys {
                        desired.want_once(key.generate(self.now).unwrap());
                    }
                }
                Some(Step::Write(writes)) => desired.writes = writes,
            }
            for write in desired.writes {
                write.apply_to(&mut self.objects);
                done.push(write.to_string());
            }
            self.react();
        }
        panic!("it never settles: {done:?}");
    }

    pub fn observe(&self) -> Observed {
        let node = |address| json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}});
        let mut live_objects = LiveObjects::default();
        live_objects.edit(|objects| objects.clone_from(&self.objects));
        Observed {
            cluster: self.cluster.clone(),
            version: serde_json::from_value(self.version.clone()).unwrap(),
            namespace: self.all().pop(),
            live_objects,
            management: Default::default(),
            kube_system: self.kube_system.clone(),
            nodes: self
                .nodes
                .iter()
                .map(|address| serde_json::from_value(node(address)).unwrap())
                .collect(),
        }
    }

    /// Gives Services their ports, and StatefulSets their pods and claims. Pods are ready at once, unless their image is `absent`.
    pub fn react(&mut self) {
        let mut pods = Vec::new();
        for object in &mut self.objects {
            if object["spec"]["type"] == "NodePort" {
                object["spec"]["ports"][0]["nodePort"] = json!(30443);
            } else if object["kind"] == "StatefulSet" {
                object["status"] = json!({"replicas": 1, "updateRevision": fingerprint(&object["spec"]["template"])});
                pods.extend(
                    (0..object["spec"]["replicas"].as_u64().unwrap())
                        .map(|ordinal| pod(object, ordinal)),
                );
            }
        }
        let volumes = pods
            .iter()
            .flat_map(|pod| pod["spec"]["volumes"].as_array().unwrap());
        let claim = |name: &str| json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}});
        let claims: Vec<_> = volumes
            .filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
            .map(claim)
            .collect();
        for mut object in pods.into_iter().chain(claims) {
            if self
                .find(
                    object["kind"].as_str().unwrap(),
                    object["metadata"]["name"].as_str().unwrap(),
                )
                .is_none()
            {
                self.last_uid += 1;
                object["metadata"]["uid"] = json!(self.last_uid.to_string());
                self.objects.push(object);
            }
        }
    }
}

fn pod(set: &Value, ordinal: u64) -> Value {
    let name = format!("{}-{ordinal}", set["metadata"]["name"].as_str().unwrap());
    let mut spec = set["spec"]["template"]["spec"].clone();
    if let Some(volume) = set["spec"]["volumeClaimTemplates"][0]["metadata"]["name"].as_str() {
        let claim = json!({"name": volume, "persistentVolumeClaim": {"claimName": format!("{volume}-{name}")}});
        spec["volumes"].as_array_mut().unwrap().push(claim);
    }
    spec["nodeName"] = json!("node");
    let program = &spec["containers"][0];
    let status = if program["image"] == "absent" {
        let state = json!({"waiting": {"reason": "ErrImagePull"}});
        json!({"phase": "Pending", "containerStatuses": [{"name": program["name"], "image": "absent", "state": state}]})
    } else {
        let container = json!({"name": program["name"], "ready": true, "state": {"running": {}}});
        json!({"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [container]})
    };
    let labels = json!({"controller-revision-hash": set["status"]["updateRevision"]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec, "status": status})
}
