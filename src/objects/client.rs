//! Every request to the API server, but for watches.
//!
//! Every read is fresh. Controllers keep no cache of content, so no step is planned from a stale one.

use std::collections::BTreeMap;
use std::fmt::Debug;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::events::{Event, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::ApiError;

const FIELD_MANAGER: &str = "quorate";

/// One namespace of the management cluster.
#[derive(Clone)]
pub struct Namespace {
    pub client: Client,
    pub recorder: Recorder,
    pub name: String,
}

impl Namespace {
    pub fn objects<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Objects<K> {
        Objects { api: Api::namespaced(self.client.clone(), &self.name), kind: K::kind(&()).into() }
    }

    /// Those of a kind that is in no namespace.
    pub fn global<K: Resource<DynamicType = (), Scope = ClusterResourceScope>>(&self) -> Objects<K> {
        Objects { api: Api::all(self.client.clone()), kind: K::kind(&()).into() }
    }

    pub fn dynamic(&self, resource: &ApiResource) -> Objects<DynamicObject> {
        Objects { api: Api::namespaced_with(self.client.clone(), &self.name, resource), kind: resource.kind.clone() }
    }

    /// The labels of a CRD, if it is installed.
    pub async fn crd_labels(&self, name: &str) -> Result<Option<BTreeMap<String, String>>, ApiError> {
        let crd = Api::<CustomResourceDefinition>::all(self.client.clone()).get_metadata_opt(name).await;
        Ok(crd.map_err(|cause| ApiError::new(format!("read CRD {name}"), cause))?.map(|crd| crd.labels().clone()))
    }

    pub async fn publish(&self, event: &Event, about: &ObjectReference) -> Result<(), ApiError> {
        self.recorder.publish(event, about).await.map_err(|cause| ApiError::new("publish an event".into(), cause))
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

    /// Those that have all these labels, by name. A label without a value may have any.
    pub async fn list(&self, labels: &[(&str, Option<&str>)]) -> Result<Vec<K>, ApiError> {
        let term =
            |(key, value): &(&str, Option<&str>)| value.map_or(key.to_string(), |value| format!("{key}={value}"));
        let selector = labels.iter().map(term).collect::<Vec<_>>().join(",");
        let list = self.api.list(&ListParams::default().labels(&selector)).await;
        let mut items = list.map_err(self.failed("list", &selector))?.items;
        items.sort_by_key(ResourceExt::name_any);
        Ok(items)
    }

    /// At most this many, by name.
    pub async fn first(&self, count: u32) -> Result<Vec<K>, ApiError> {
        Ok(self.api.list(&ListParams::default().limit(count)).await.map_err(self.failed("list", "objects"))?.items)
    }

    pub async fn create(&self, object: &K) -> Result<(), ApiError> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        self.api.create(&params, object).await.map(drop).map_err(self.failed("create", &object.name_any()))
    }

    /// It holds only if the object is still at the version that it names.
    pub async fn replace(&self, object: &K) -> Result<(), ApiError> {
        let (name, params) =
            (object.name_any(), PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() });
        self.api.replace(&name, &params, object).await.map(drop).map_err(self.failed("update", &name))
    }

    /// A merge patch that holds only if the object is still as it was read.
    pub async fn patch(&self, object: &K, mut patch: Value) -> Result<(), ApiError> {
        patch["metadata"]["resourceVersion"] = json!(object.resource_version());
        let name = object.name_any();
        // A field that an older CRD would drop in silence would be patched for ever.
        self.api
            .patch(&name, &patch_params().validation_strict(), &Patch::Merge(patch))
            .await
            .map(drop)
            .map_err(self.failed("update", &name))
    }

    /// The same for its status. Fields that serialize as `null` are removed.
    pub async fn patch_shared_status(&self, object: &K, status: Value) -> Result<(), ApiError> {
        self.send_status(object, json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status}))
            .await
    }

    /// For a status that only we write, so that it holds whatever else has changed.
    pub async fn patch_status(&self, object: &K, status: &impl Serialize) -> Result<(), ApiError> {
        self.send_status(object, json!({"metadata": {"uid": object.uid()}, "status": status})).await
    }

    async fn send_status(&self, object: &K, patch: Value) -> Result<(), ApiError> {
        let name = object.name_any();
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
