//! Keeps the objects from which a Cluster can be made again in its encrypted store.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ApiResource, DynamicObject};
use kube::{Resource, ResourceExt};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, timeout};

use crate::api::backup::Store;
use crate::api::capi::{self, Cluster, ContractRef, MachineDeployment};
use crate::api::condition::{Cause, Severity};
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::names::{self, ClusterSecret, PLACEHOLDER};
use crate::api::network::is_host_name;
use crate::controllers::immutable::{FirstValues, KEYS};
use crate::machines::provider::Providers;
use crate::objects::{ApiError, Namespace};
use crate::snapshots::{Archive, Recovery, SnapshotError};

/// The least time between two looks at the objects. A rollout brings many passes.
const PAUSE: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(15);
/// After this time the store is listed again, since a bucket's lifecycle rule may have deleted the file.
const TRUST_STORE_FOR: Duration = Duration::from_secs(3600);
/// The most objects that are stored for one Cluster.
const MAX_OBJECTS: usize = 1000;
/// Cluster API's label on what it has made from a ClusterClass, and will make again.
const TOPOLOGY_LABEL: &str = "topology.cluster.x-k8s.io/owned";
const DROPPED_ANNOTATIONS: [&str; 4] = [
    names::LAST_APPLIED_ANNOTATION,
    names::PAUSED_ANNOTATION,
    names::FORCE_DELETE_ANNOTATION,
    names::ACCEPT_ETCD_ANNOTATION,
];
/// What a recovered control plane keeps of its record: the settings that cannot change, and a hosted one's addresses. The rest
/// tells of an etcd and of hosts that are gone, which a restore would try to fence.
const KEPT_OF_RECORD: [&str; 5] = [
    "format",
    "firstValues",
    "clusterIP",
    "nodePort",
    "nodeAddress",
];

#[derive(Default)]
pub(super) struct Memory {
    /// The formation and the fingerprint of what the store was last seen to have, and when that was.
    stored: Option<(String, Instant)>,
    last_attempt: Option<Instant>,
    pub problem: Option<Cause>,
}

impl Memory {
    /// Stores the Cluster's objects, unless the store has them as they are. Returns how soon to call this again, if it must be.
    pub async fn update(
        &mut self,
        namespace: &Namespace,
        id: (&str, &str),
        store: &Store,
        providers: &Providers,
    ) -> Option<Duration> {
        if store.encryption.is_none() {
            *self = Self::default();
            return None;
        }
        let since = self.last_attempt.map(|last| last.elapsed());
        if let Some(rest) = since.and_then(|since| PAUSE.checked_sub(since)) {
            return Some(rest);
        }
        let result = timeout(TIMEOUT, self.store(namespace, id, store, providers)).await;
        self.last_attempt = Some(Instant::now());
        let too_slow = || SnapshotError::TooSlow("it had taken 15 s".into());
        self.problem = (result.unwrap_or_else(|_| Err(too_slow())).err()).map(|error| {
            let message = format!("The Cluster's objects are not stored: {error}.");
            Cause::new(Severity::Warning, error.reason(), message)
        });
        self.problem.as_ref().map(|_| PAUSE)
    }

    async fn store(
        &mut self,
        namespace: &Namespace,
        (cluster, formation): (&str, &str),
        store: &Store,
        providers: &Providers,
    ) -> Result<(), SnapshotError> {
        let archive = Archive::open(namespace, store).await?;
        let recovery = collect(namespace, cluster, store, providers).await?;
        let fingerprint = format!("{formation} {}", archive.fingerprint_of(&recovery));
        let is_stored = (self.stored.as_ref()).is_some_and(|(stored, seen)| {
            *stored == fingerprint && seen.elapsed() < TRUST_STORE_FOR
        });
        if !is_stored {
            archive
                .save_recovery((cluster, formation), &recovery)
                .await?;
            self.stored = Some((fingerprint, Instant::now()));
        }
        Ok(())
    }
}

async fn collect(
    namespace: &Namespace,
    cluster: &str,
    store: &Store,
    providers: &Providers,
) -> Result<Recovery, SnapshotError> {
    let mut found = roots(namespace, cluster).await?;
    let mut known: BTreeSet<_> = found.iter().map(Reference::to).collect();
    // A KubeadmControlPlane names this Secret, which leads to the members of the time. Quorate makes it again.
    let follower = json!(ClusterSecret::Follower.name(cluster));
    known.insert(Reference::new(&Value::Null, &json!("Secret"), &follower));
    let mut recovery = Recovery::new(store.clone());
    while let Some(object) = found.pop() {
        for reference in references(&object, &namespace.name) {
            if !known.insert(reference.clone()) {
                continue;
            }
            if known.len() > MAX_OBJECTS {
                let problem = format!("the Cluster has more than {MAX_OBJECTS} objects to store");
                return Err(SnapshotError::Invalid(problem));
            }
            match reference.read(namespace, providers).await? {
                Some(object) => found.push(object),
                None => (recovery.missing).push(format!("{} {}", reference.kind, reference.name)),
            }
        }
        if object["kind"] == "Cluster" || object["metadata"]["labels"][TOPOLOGY_LABEL].is_null() {
            recovery.objects.push(portable(object));
        }
    }
    recovery.objects.sort_by_key(Reference::to);
    Ok(recovery)
}

/// Returns the Cluster, and those of its objects that a user writes and nothing refers to.
async fn roots(namespace: &Namespace, cluster: &str) -> Result<Vec<Value>, ApiError> {
    let clusters = ApiResource::erase::<Cluster>(&());
    let mut roots = Vec::from_iter(namespace.dynamic(&clusters).get(cluster).await?);
    let health_checks = ApiResource {
        kind: "MachineHealthCheck".into(),
        plural: "machinehealthchecks".into(),
        ..clusters
    };
    let deployments = ApiResource::erase::<MachineDeployment>(&());
    let selector = [(names::CLUSTER_NAME_LABEL, Some(cluster))];
    let with_type = |mut object: DynamicObject, resource: &ApiResource| {
        object.types = DynamicObject::new("", resource).types;
        object
    };
    for resource in [deployments, health_checks] {
        let listed = namespace.dynamic(&resource).list(&selector).await?;
        roots.extend(listed.into_iter().map(|one| with_type(one, &resource)));
    }
    let resource = ApiResource::erase::<EtcdadmCluster>(&());
    for etcd in namespace.dynamic(&resource).list(&[]).await? {
        // A control plane makes its dedicated etcd again.
        let mut owners = etcd.owner_references().iter();
        let is_users = owners.all(|owner| owner.kind == Cluster::kind(&()));
        if is_users && capi::cluster_name(&etcd) == Some(cluster) {
            let mut etcd = with_type(etcd, &resource);
            let label = names::CLUSTER_NAME_LABEL.into();
            etcd.labels_mut().insert(label, cluster.into());
            roots.push(etcd);
        }
    }
    Ok(roots.iter().map(|object| json!(object)).collect())
}

/// Secrets and ConfigMaps sort first, as they are to be applied.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Reference {
    group: String,
    kind: String,
    name: String,
}

impl Reference {
    fn new(api_version: &Value, kind: &Value, name: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().trim().to_string();
        let version = text(api_version);
        let group = version.split_once('/').map_or("", |(group, _)| group);
        Self {
            group: group.into(),
            kind: text(kind),
            name: text(name),
        }
    }

    fn to(object: &Value) -> Self {
        let name = &object["metadata"]["name"];
        Self::new(&object["apiVersion"], &object["kind"], name)
    }

    /// Returns nothing if the object is not in the namespace, or is of a kind that the manager may not read.
    async fn read(
        &self,
        namespace: &Namespace,
        providers: &Providers,
    ) -> Result<Option<Value>, ApiError> {
        let resource = match (self.group.as_str(), self.kind.as_str()) {
            ("", "Secret") => ApiResource::erase::<Secret>(&()),
            ("", "ConfigMap") => ApiResource::erase::<ConfigMap>(&()),
            _ => {
                let reference = ContractRef {
                    api_group: self.group.clone(),
                    kind: self.kind.clone(),
                    name: self.name.clone(),
                };
                let found = providers.look_up(namespace, &reference).await?;
                return Ok(found.ok().map(|found| json!(found.object)));
            }
        };
        let found = namespace.dynamic(&resource).get(&self.name).await?;
        Ok(found.map(|object| json!(object)))
    }
}

/// Returns the objects of the same namespace that an object names. Providers' fields are told by their usual names.
fn references(object: &Value, namespace: &str) -> Vec<Reference> {
    let mut found = Vec::new();
    find_references("spec", &object["spec"], namespace, &mut found);
    let proxy = &object["metadata"]["annotations"][names::PROXY_SECRET_ANNOTATION];
    find_references("secretName", proxy, namespace, &mut found);
    if object["kind"] == "Cluster" && object["spec"]["controlPlaneRef"].is_object() {
        let cluster = object["metadata"]["name"].as_str().unwrap_or_default();
        let names = KEYS.map(|keys| keys.name(cluster));
        find_references("secretName", &json!(names), namespace, &mut found);
    }
    let is_name = |text: &str| text.is_empty() || is_host_name(text);
    found.retain(|one| {
        is_host_name(&one.name) && is_name(&one.group) && is_name(&one.kind.to_lowercase())
    });
    found
}

fn find_references(field: &str, value: &Value, namespace: &str, found: &mut Vec<Reference>) {
    if value["namespace"]
        .as_str()
        .is_some_and(|other| other != namespace && !other.is_empty())
    {
        return;
    }
    let lowercase = field.to_ascii_lowercase();
    for kind in ["Secret", "ConfigMap"] {
        let name = match lowercase.rsplit_once(&kind.to_ascii_lowercase()) {
            Some((_, "name")) => value,
            Some((_, "" | "s" | "ref" | "keyref")) => &value["name"],
            _ => continue,
        };
        found.push(Reference::new(&Value::Null, &json!(kind), name));
    }
    if value["kind"].is_string() {
        let mut reference = Reference::new(&value["apiVersion"], &value["kind"], &value["name"]);
        if let Some(group) = value["apiGroup"].as_str() {
            reference.group = group.into();
        }
        found.push(reference);
    }
    for item in value.as_array().into_iter().flatten() {
        find_references(field, item, namespace, found);
    }
    for (field, value) in value.as_object().into_iter().flatten() {
        find_references(field, value, namespace, found);
    }
}

/// Returns an object as it can be applied in any namespace of any management cluster.
fn portable(mut object: Value) -> Value {
    let mut old = object["metadata"].take();
    if let Some(annotations) = old["annotations"].as_object_mut() {
        annotations.retain(|key, _| !DROPPED_ANNOTATIONS.contains(&key.as_str()));
        if let Some(record) = annotations.get_mut(names::CONTROL_PLANE_RECORD_ANNOTATION) {
            *record = json!(portable_record(record));
        }
    }
    let metadata =
        json!({"name": old["name"], "labels": old["labels"], "annotations": old["annotations"]});
    let mut patch = json!({"metadata": metadata, "status": null});
    if object["kind"] == "Cluster" {
        patch["spec"] = json!({"paused": null});
        if object["spec"]["topology"].is_object() {
            patch["spec"]["controlPlaneRef"] = Value::Null;
            patch["spec"]["infrastructureRef"] = Value::Null;
        }
    }
    // A KubeadmControlPlane that lists the members must wait for the new ones.
    if old["annotations"][names::ENDPOINTS_ANNOTATION].is_string() {
        let etcd = json!({"external": {"endpoints": [format!("https://{PLACEHOLDER}:2379")]}});
        patch["spec"] = json!({"kubeadmConfigSpec": {"clusterConfiguration": {"etcd": etcd}}});
        patch["metadata"]["annotations"][names::ENDPOINTS_ANNOTATION] = Value::Null;
    }
    json_patch::merge(&mut object, &patch);
    object
}

fn portable_record(annotation: &Value) -> Option<String> {
    let mut record: Map<String, Value> = serde_json::from_str(annotation.as_str()?).ok()?;
    record.retain(|field, _| KEPT_OF_RECORD.contains(&field.as_str()));
    if let Some(stored) = record.get_mut("firstValues") {
        let mut values: FirstValues = serde_json::from_value(stored.take()).ok()?;
        // The restore gives etcd new CAs.
        values.forget_key(ClusterSecret::CaCertificate);
        values.forget_key(ClusterSecret::PeerCa);
        *stored = json!(values);
    }
    Some(json!(record).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_objects_that_a_spec_names_are_found_in_its_own_namespace_only() {
        let spec = json!({
            "files": [{"contentFrom": {"secret": {"name": "file", "key": "k"}}}],
            "backup": {"store": {"s3": {"secretName": "login\n"}}},
            "imagePullSecrets": [{"name": "pull"}],
            "volumes": [{"configMap": {"name": "policy"}}],
            "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "variable"}}}],
            "identityRef": {"kind": "Secret", "name": "theirs", "namespace": "other"},
            "infrastructureRef": {"apiGroup": "a.example", "kind": "ATemplate", "name": "hosts"},
            "old": {"apiVersion": "b.example/v1", "kind": "BTemplate", "name": "old", "namespace": "own"},
            "secretName": "../../escape",
        });
        let mut found = references(&json!({"spec": spec}), "own");
        found.sort();
        let found: Vec<_> = (found.iter())
            .map(|one| format!("{} {} {}", one.group, one.kind, one.name))
            .collect();
        let expected = [
            " ConfigMap policy",
            " Secret file",
            " Secret login",
            " Secret pull",
            " Secret variable",
            "a.example ATemplate hosts",
            "b.example BTemplate old",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn nothing_of_the_old_management_cluster_is_stored() {
        let metadata = json!({
            "name": "demo", "namespace": "old", "uid": "1", "finalizers": ["a"], "ownerReferences": [{}],
            "annotations": {"own": "", DROPPED_ANNOTATIONS[1]: ""},
        });
        let spec = json!({"paused": true, "topology": {}, "controlPlaneRef": {}});
        let stored = json!({"kind": "Cluster", "metadata": metadata, "spec": spec, "status": {}});
        let metadata = json!({"name": "demo", "annotations": {"own": ""}});
        let expected = json!({"kind": "Cluster", "metadata": metadata, "spec": {"topology": {}}});
        assert_eq!(portable(stored), expected);
    }

    #[test]
    fn a_recovered_control_plane_keeps_its_settings_and_has_never_served() {
        let key = names::CONTROL_PLANE_RECORD_ANNOTATION;
        let first = json!({"domain": "own.local", "secret-ca": "sha256:01"});
        let kept = json!({"format": 1, "nodePort": 30443, "firstValues": first});
        let etcd_keys =
            json!({"secret-etcd": "sha256:02", "secret-managed-etcd-peer": "sha256:03"});
        let mut record = json!({"initialized": true, "version": "v1.34.3", "etcd": "old", "firstValues": etcd_keys});
        json_patch::merge(&mut record, &kept);
        let stored = portable(json!({"metadata": {"annotations": {key: record.to_string()}}}));
        let text = stored["metadata"]["annotations"][key].as_str().unwrap();
        assert_eq!(serde_json::from_str::<Value>(text).unwrap(), kept);
    }
}
