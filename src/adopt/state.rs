//! The objects that an adoption changes, as they are now.

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::AdoptError;
use crate::api::capi::{Cluster, Machine};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::kubeadm::KubeadmControlPlane;
use crate::api::names::{self, ClusterSecret};
use crate::objects::{self, Namespace};

/// The key under which the KubeadmControlPlane is saved.
pub const MANIFEST_KEY: &str = "manifest";

/// Labels and annotations with which GitOps tools track an object. They would prune a copy that has them.
const TRACKING_KEYS: [&str; 3] = [
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "app.kubernetes.io/instance",
];

const SECRETS: [ClusterSecret; 8] = [
    ClusterSecret::KubernetesCa,
    ClusterSecret::FrontProxyCa,
    ClusterSecret::ServiceAccountKeys,
    ClusterSecret::Kubeconfig,
    ClusterSecret::CaCertificate,
    ClusterSecret::PeerCa,
    ClusterSecret::Record,
    ClusterSecret::Adoption,
];

pub struct State {
    pub cluster: Cluster,
    /// The name of both control planes.
    pub name: String,
    pub kubeadm: Option<DynamicObject>,
    pub quorate: Option<DynamicObject>,
    /// The Cluster's control-plane Machines, whoever's they are.
    pub machines: Vec<Machine>,
    secrets: Vec<(ClusterSecret, Secret)>,
}

pub fn resource<K: Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

impl State {
    pub async fn read(cluster: &str, namespace: &Namespace) -> Result<Self, AdoptError> {
        let no_cluster = || AdoptError::NoCluster(cluster.into(), namespace.name.clone());
        if !crate::api::network::is_host_name(cluster) {
            return Err(no_cluster());
        }
        let found: Option<Cluster> = namespace.objects().get(cluster).await?;
        let found = found.ok_or_else(no_cluster)?;
        let reference = found.spec.control_plane_ref.as_ref();
        let name = reference
            .filter(|to| to.is::<KubeadmControlPlane>() || to.is::<QuorateControlPlane>())
            .ok_or_else(|| AdoptError::NoKubeadmControlPlane(cluster.into()))?
            .name
            .clone();
        // The control planes come first. Once they say that they are paused, the rest stands still.
        let [kubeadm, quorate] = [
            resource::<KubeadmControlPlane>(),
            resource::<QuorateControlPlane>(),
        ]
        .map(|kind| namespace.dynamic(&kind));
        let (kubeadm, quorate) = futures::try_join!(kubeadm.get(&name), quorate.get(&name))?;
        let selector = [
            (names::CLUSTER_NAME_LABEL, Some(cluster)),
            (names::CONTROL_PLANE_LABEL, None),
        ];
        let machines = namespace.objects().list(&selector).await?;
        let mut secrets = Vec::new();
        for which in SECRETS {
            let secret = namespace.objects().get(&which.name(cluster)).await?;
            secrets.extend(secret.map(|secret| (which, secret)));
        }
        Ok(Self {
            cluster: found,
            name,
            kubeadm,
            quorate,
            machines,
            secrets,
        })
    }

    pub fn secret(&self, which: ClusterSecret) -> Option<&Secret> {
        let (_, secret) = self.secrets.iter().find(|(other, _)| *other == which)?;
        Some(secret)
    }

    pub fn any_machine_is_ours(&self) -> bool {
        self.machines.iter().any(is_ours)
    }

    /// Returns the KubeadmControlPlane as it was when the adoption began.
    pub fn saved(&self) -> Option<Value> {
        let text = objects::text(self.secret(ClusterSecret::Adoption)?, MANIFEST_KEY);
        serde_json::from_str(&text).ok()
    }

    /// Returns the KubeadmControlPlane as it could be created again.
    pub fn kubeadm_manifest(&self) -> Result<Value, AdoptError> {
        let live = self.kubeadm.as_ref().map(manifest);
        self.saved()
            .or(live)
            .ok_or_else(|| AdoptError::NoKubeadmControlPlane(self.cluster.name_any()))
    }

    /// Returns the same without what ties it to a GitOps tool.
    pub fn untracked_kubeadm_manifest(&self) -> Result<Value, AdoptError> {
        let mut manifest = self.kubeadm_manifest()?;
        for list in ["labels", "annotations"] {
            if let Some(keys) = manifest["metadata"][list].as_object_mut() {
                keys.retain(|key, _| !TRACKING_KEYS.contains(&key.as_str()));
            }
        }
        Ok(manifest)
    }
}

fn manifest(object: &DynamicObject) -> Value {
    let mut annotations = object.annotations().clone();
    annotations.remove(names::PAUSED_ANNOTATION);
    annotations.remove(names::LAST_APPLIED_ANNOTATION);
    json!({
        "apiVersion": KubeadmControlPlane::api_version(&()),
        "kind": KubeadmControlPlane::kind(&()),
        "metadata": {
            "name": object.name_any(),
            "namespace": object.namespace(),
            "labels": object.labels(),
            "annotations": annotations,
        },
        "spec": object.data["spec"],
    })
}

pub fn is_ours(object: &impl ResourceExt) -> bool {
    object.labels().contains_key(names::QUORATE_LABEL)
}

/// Returns the condition of this type in a control plane's status.
pub fn condition<'a>(object: &'a DynamicObject, kind: &str) -> Option<&'a Value> {
    let conditions = object.data["status"]["conditions"].as_array()?;
    conditions
        .iter()
        .find(|condition| condition["type"] == kind)
}

/// Whether a control plane's status is about its present spec.
pub fn is_observed(object: &DynamicObject) -> bool {
    object.data["status"]["observedGeneration"].as_i64() == object.metadata.generation
}

pub fn is_true(object: &DynamicObject, kind: &str) -> bool {
    condition(object, kind).is_some_and(|condition| condition["status"] == "True")
}
