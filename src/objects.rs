//! Reads and writes of Kubernetes objects, with errors that say what was being done.
//!
//! Every read goes to the API server. Controllers keep no cache of content, so no step is planned from a stale one.

use std::collections::BTreeMap;
use std::fmt::Debug;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::{ByteString, NamespaceResourceScope};
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions,
};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::names;

const FIELD_MANAGER: &str = "quorate";

#[derive(Debug, thiserror::Error)]
#[error("could not {action}: {}", match .cause.as_ref() {
    kube::Error::Api(status) => status.message.clone(),
    other => other.to_string(),
})]
pub struct ApiError {
    action: String,
    cause: Box<kube::Error>,
}

impl ApiError {
    pub fn new(action: String, cause: kube::Error) -> Self {
        Self { action, cause: Box::new(cause) }
    }

    /// Someone else wrote first, so looking again is all it takes.
    pub fn is_race(&self) -> bool {
        matches!(self.cause.as_ref(), kube::Error::Api(status) if status.is_conflict() || status.is_already_exists())
    }
}

/// One namespace of the management cluster.
#[derive(Clone)]
pub struct Namespace {
    pub client: Client,
    pub name: String,
}

impl Namespace {
    pub fn objects<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Objects<K> {
        Objects { api: Api::namespaced(self.client.clone(), &self.name), kind: K::kind(&()).into() }
    }

    pub fn dynamic(&self, resource: &ApiResource) -> Objects<DynamicObject> {
        Objects { api: Api::namespaced_with(self.client.clone(), &self.name, resource), kind: resource.kind.clone() }
    }
}

/// The objects of one kind in one namespace.
pub struct Objects<K> {
    api: Api<K>,
    kind: String,
}

impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned> Objects<K> {
    fn failed(&self, verb: &str, name: &str) -> impl FnOnce(kube::Error) -> ApiError + use<K> {
        let action = format!("{verb} {} {name}", self.kind);
        |cause| ApiError::new(action, cause)
    }

    pub async fn get(&self, name: &str) -> Result<Option<K>, ApiError> {
        self.api.get_opt(name).await.map_err(self.failed("read", name))
    }

    /// Those that belong to an EtcdadmCluster, by name.
    pub async fn of_etcd_cluster(&self, name: &str) -> Result<Vec<K>, ApiError> {
        let selector = format!("{}={name}", names::ETCD_CLUSTER_LABEL);
        let list = self.api.list(&ListParams::default().labels(&selector)).await;
        let mut items = list.map_err(self.failed("list", &selector))?.items;
        items.sort_by_key(ResourceExt::name_any);
        Ok(items)
    }

    pub async fn create(&self, object: &K) -> Result<(), ApiError> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        self.api.create(&params, object).await.map(drop).map_err(self.failed("create", &object.name_any()))
    }

    /// A merge patch that holds only if the object is still as it was read.
    pub async fn patch(&self, object: &K, mut patch: Value) -> Result<(), ApiError> {
        patch["metadata"]["resourceVersion"] = json!(object.resource_version());
        let name = object.name_any();
        self.api
            .patch(&name, &patch_params(), &Patch::Merge(patch))
            .await
            .map(drop)
            .map_err(self.failed("update", &name))
    }

    /// Fields that serialize as `null` are removed.
    pub async fn patch_status(&self, object: &K, status: &impl Serialize) -> Result<(), ApiError> {
        let (name, patch) = (object.name_any(), json!({"metadata": {"uid": object.uid()}, "status": status}));
        match self.api.patch_status(&name, &patch_params(), &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            result => result.map(drop).map_err(self.failed("update the status of", &name)),
        }
    }

    /// Deletes this very object, and no later one of the same name.
    pub async fn delete(&self, object: &K) -> Result<(), ApiError> {
        let params = DeleteParams::default().preconditions(Preconditions { uid: object.uid(), resource_version: None });
        let name = object.name_any();
        self.api.delete_opt(&name, &params).await.map(drop).map_err(self.failed("delete", &name))
    }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

/// A reference to `owner`. A controller's also makes a foreground deletion of the owner wait.
pub fn reference<K: Resource<DynamicType = ()>>(owner: &K, controller: bool) -> OwnerReference {
    OwnerReference {
        api_version: K::api_version(&()).into(),
        kind: K::kind(&()).into(),
        name: owner.name_any(),
        uid: owner.uid().unwrap_or_default(),
        controller: controller.then_some(true),
        block_owner_deletion: controller.then_some(true),
    }
}

pub fn is_owned_by(object: &impl ResourceExt, owner: &impl ResourceExt) -> bool {
    object.owner_references().iter().any(|reference| Some(&reference.uid) == owner.meta().uid.as_ref())
}

/// The object's owners with `owner` among them, in place of any earlier object of that kind and name.
/// If another controller has taken the object over, it stays the controller.
pub fn owners_with(object: &impl ResourceExt, mut owner: OwnerReference) -> Vec<OwnerReference> {
    let mut owners = object.owner_references().to_vec();
    owners.retain(|old| (&old.kind, &old.name) != (&owner.kind, &owner.name));
    if owners.iter().any(|old| old.controller == Some(true)) {
        owner.controller = None;
    }
    owners.push(owner);
    owners
}

/// A Secret of Cluster API's type.
pub fn secret(name: String, labels: BTreeMap<String, String>, owner: OwnerReference, data: &[(&str, &str)]) -> Secret {
    Secret {
        metadata: ObjectMeta {
            name: Some(name),
            labels: Some(labels),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        },
        type_: Some(names::SECRET_TYPE.into()),
        data: Some(data.iter().map(|(key, value)| (key.to_string(), ByteString(value.as_bytes().into()))).collect()),
        ..Secret::default()
    }
}

pub fn bytes<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    Some(&secret.data.as_ref()?.get(key)?.0)
}

/// A Secret's value, or nothing if it has no such key.
pub fn text(secret: &Secret, key: &str) -> String {
    String::from_utf8_lossy(bytes(secret, key).unwrap_or_default()).into()
}
