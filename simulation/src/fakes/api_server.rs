//! The API server's requests, served from `model::api`. The model has one namespace.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DynamicObject, ObjectMeta};
use kube::core::Status;
use kube::runtime::events::{Event, EventType};
use kube::{Client, Error, ResourceExt};
use quorate::api::capi::Machine;
use quorate::objects::Namespace;
use quorate::objects::server::{
    AnyObject, ApiServer, Body, Collection, LabelRequirement, Precondition,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Verb, let_other_pass_run, request};
use crate::checker::deletion::Owner;
use crate::model::api::{Kind, Stored, with_kind};
use crate::model::capi::WORKER;
use crate::model::kinds::Invalid;
use crate::model::{self, World, trace};
use crate::sabotage::{Sabotage, falsify, falsify_metadata};

pub fn namespace() -> Namespace {
    Namespace::with_server(Arc::new(FakeApiServer), "default".into())
}

struct FakeApiServer;

#[async_trait]
impl ApiServer for FakeApiServer {
    async fn get(&self, collection: &Collection, name: &str) -> Result<AnyObject, Error> {
        let_other_pass_run().await;
        request(Verb::Read, timeout, |world| {
            with_kind!(collection, get(world, collection, name))
        })
    }

    async fn get_status(
        &self,
        collection: &Collection,
        name: &str,
    ) -> Result<DynamicObject, Error> {
        let_other_pass_run().await;
        request(Verb::Read, timeout, |world| {
            with_kind!(collection, get_status(world, name))
        })
    }

    async fn list(
        &self,
        collection: &Collection,
        labels: &[LabelRequirement<'_>],
        limit: Option<u32>,
    ) -> Result<Vec<AnyObject>, Error> {
        let_other_pass_run().await;
        request(Verb::Read, timeout, |world| {
            with_kind!(collection, list(world, collection, labels, limit))
        })
    }

    async fn create(&self, collection: &Collection, object: &dyn Body) -> Result<(), Error> {
        let_other_pass_run().await;
        request(Verb::Write, timeout, |world| {
            with_kind!(collection, create(world, object))
        })
    }

    async fn replace(
        &self,
        collection: &Collection,
        _: &str,
        object: &dyn Body,
    ) -> Result<(), Error> {
        let_other_pass_run().await;
        request(Verb::Write, timeout, |world| {
            with_kind!(collection, replace(world, object))
        })
    }

    async fn patch(
        &self,
        collection: &Collection,
        read: &ObjectMeta,
        patch: Value,
    ) -> Result<(), Error> {
        let_other_pass_run().await;
        request(Verb::Write, timeout, |world| {
            with_kind!(collection, merge_patch(world, read, &patch))
        })
    }

    async fn patch_status(
        &self,
        collection: &Collection,
        read: &ObjectMeta,
        precondition: Precondition,
        status: &dyn Body,
    ) -> Result<(), Error> {
        if precondition == Precondition::SameVersion {
            return self
                .patch(collection, read, json!({"status": to_value(status)?}))
                .await;
        }
        let_other_pass_run().await;
        apply_if_found(|world| with_kind!(collection, patch_own_status(world, read, status)))
    }

    async fn delete(&self, collection: &Collection, read: &ObjectMeta) -> Result<(), Error> {
        let_other_pass_run().await;
        apply_if_found(|world| with_kind!(collection, delete(world, read)))
    }

    /// The product caches the labels by the real clock, so this request must not move the world on.
    async fn crd_labels(&self, _: &str) -> Result<BTreeMap<String, String>, Error> {
        Ok([("cluster.x-k8s.io/v1beta2".into(), "v1beta2".into())].into())
    }

    async fn publish(&self, event: &Event, _: &ObjectReference) -> Result<(), Error> {
        if event.type_ == EventType::Normal {
            model::with(|world| {
                world.count(&["step: ", &event.reason].concat());
                trace!(world, "step: {}", event.note.as_deref().unwrap_or_default());
            });
        }
        Ok(())
    }

    fn client(&self) -> Client {
        panic!("a controller must make its requests through `Namespace` and `Objects`")
    }
}

/// Serves a write that the product takes for done if its object is gone. The reply to that can be lost too.
fn apply_if_found(write: impl FnOnce(&mut World) -> Result<(), Error>) -> Result<(), Error> {
    request(Verb::Write, timeout, |world| match write(world) {
        Err(Error::Api(status)) if status.is_not_found() => Ok(Err(Error::Api(status))),
        result => result.map(Ok),
    })?
}

fn get<K: Kind>(world: &World, collection: &Collection, name: &str) -> Result<AnyObject, Error> {
    let mut object = world.api.get::<K>(name).ok_or_else(not_found)?.clone();
    falsify_metadata(world, object.meta_mut());
    to_callers_type(object, collection)
}

fn get_status<K: Kind>(world: &World, name: &str) -> Result<DynamicObject, Error> {
    let object = world.api.get::<K>(name).ok_or_else(not_found)?;
    Ok(DynamicObject {
        types: None,
        metadata: object.meta().clone(),
        data: json!({"status": json!(object)["status"]}),
    })
}

fn list<K: Kind>(
    world: &World,
    collection: &Collection,
    labels: &[LabelRequirement],
    limit: Option<u32>,
) -> Result<Vec<AnyObject>, Error> {
    let hides_machines = match world.sabotage {
        Some(Sabotage::StartOver) => world.is_secret_missing(),
        Some(Sabotage::ForgetTheControlPlane) => world.checker.owner == Owner::MadeAgain,
        _ => false,
    };
    if hides_machines && K::NAME == Machine::NAME {
        return Ok(Vec::new());
    }
    world
        .api
        .all::<K>()
        .filter(|object| has_labels(object.labels(), labels))
        .filter(|object| {
            world.sabotage != Some(Sabotage::IgnoreWorkers) || object.name_any() != WORKER
        })
        .take(limit.map_or(usize::MAX, |limit| limit as usize))
        .map(|object| {
            let mut object = object.clone();
            falsify(world, &mut object);
            to_callers_type(object, collection)
        })
        .collect()
}

fn has_labels(labels: &BTreeMap<String, String>, required: &[LabelRequirement]) -> bool {
    required.iter().all(|(key, value)| match labels.get(*key) {
        Some(present) => value.is_none_or(|value| value == present),
        None => false,
    })
}

fn create<K: Kind>(world: &mut World, body: &dyn Body) -> Result<(), Error> {
    let mut object: K = to_stored_type(body)?;
    if world.api.get::<K>(&object.name_any()).is_some() {
        return Err(failure(409, "AlreadyExists"));
    }
    admit(world, None, &mut object)?;
    trace!(world, "create {} {}", K::NAME, object.name_any());
    K::written(world, None, &object);
    world.api.create(object, world.now);
    Ok(())
}

fn replace<K: Kind>(world: &mut World, body: &dyn Body) -> Result<(), Error> {
    let mut new: K = to_stored_type(body)?;
    let old = find::<K>(world, new.meta(), Precondition::SameVersion)?;
    admit(world, Some(old.as_ref()), &mut new)?;
    trace!(world, "replace {} {}", K::NAME, old.name_any());
    update(world, old.as_ref(), new);
    Ok(())
}

fn merge_patch<K: Kind>(world: &mut World, read: &ObjectMeta, patch: &Value) -> Result<(), Error> {
    let old = find::<K>(world, read, Precondition::SameVersion)?;
    trace!(
        world,
        "patch {} {} {:.200}",
        K::NAME,
        old.name_any(),
        patch.to_string()
    );
    let mut new = merge_into_object(old.as_ref(), patch);
    admit(world, Some(old.as_ref()), &mut new)?;
    update(world, old.as_ref(), new);
    Ok(())
}

fn patch_own_status<K: Kind>(
    world: &mut World,
    read: &ObjectMeta,
    status: &dyn Body,
) -> Result<(), Error> {
    world.link.status_writes += 1;
    let old = find::<K>(world, read, Precondition::SameUid)?;
    let mut new = K::clone(&old);
    if world.status_via_json || !new.set_status(status) {
        new = merge(&new, &json!({"status": to_value(status)?}));
    }
    update(world, old.as_ref(), new);
    Ok(())
}

fn delete<K: Kind>(world: &mut World, read: &ObjectMeta) -> Result<(), Error> {
    let old = find::<K>(world, read, Precondition::SameUid)?;
    trace!(world, "delete {} {}", K::NAME, old.name_any());
    K::deleted(world, &old);
    world.api.delete::<K>(&old.name_any(), world.now);
    Ok(())
}

fn admit<K: Kind>(world: &mut World, old: Option<&K>, new: &mut K) -> Result<(), Error> {
    K::admit(world, old, new).map_err(|Invalid| failure(422, "Invalid"))
}

fn update<K: Kind>(world: &mut World, old: &K, new: K) {
    K::written(world, Some(old), &new);
    world.api.put(new);
}

/// Returns the stored object that a write is meant for, if the precondition holds.
fn find<K: Kind>(
    world: &World,
    read: &ObjectMeta,
    precondition: Precondition,
) -> Result<Rc<K>, Error> {
    let name = read.name.as_deref().unwrap_or_default();
    let stored = world.api.shared::<K>(name).ok_or_else(not_found)?;
    let holds = match precondition {
        Precondition::SameVersion => stored.meta().resource_version == read.resource_version,
        Precondition::SameUid => stored.meta().uid == read.uid,
    };
    if !holds {
        return Err(failure(409, "Conflict"));
    }
    Ok(stored)
}

/// Converts through JSON only if the caller reads another Rust type than the model stores.
fn to_callers_type<K: Kind>(object: K, collection: &Collection) -> Result<AnyObject, Error> {
    if collection.object_type == TypeId::of::<K>() {
        return Ok(Box::new(object));
    }
    (collection.parse_object)(&json!(object).to_string()).map_err(Error::SerdeError)
}

/// Converts through JSON only if the caller writes another Rust type than the model stores.
fn to_stored_type<K: Kind>(body: &dyn Body) -> Result<K, Error> {
    match (body as &dyn Any).downcast_ref::<K>() {
        Some(object) => Ok(object.clone()),
        None => serde_json::from_value(to_value(body)?).map_err(Error::SerdeError),
    }
}

fn to_value(body: &dyn Body) -> Result<Value, Error> {
    if let Some(value) = (body as &dyn Any).downcast_ref::<Value>() {
        return Ok(value.clone());
    }
    let bytes = body.to_json().map_err(Error::SerdeError)?;
    serde_json::from_slice(&bytes).map_err(Error::SerdeError)
}

/// Applies a merge patch. Most touch either the metadata or the rest, and the other part is slow to turn into JSON.
fn merge_into_object<K: Kind>(old: &K, patch: &Value) -> K {
    let mut new = old.clone();
    match patch.get("metadata") {
        Some(metadata) if patch.as_object().is_some_and(|patch| patch.len() == 1) => {
            *new.meta_mut() = merge(old.meta(), metadata);
        }
        Some(_) => new = merge(old, patch),
        None => {
            let metadata = std::mem::take(new.meta_mut());
            new = merge(&new, patch);
            *new.meta_mut() = metadata;
        }
    }
    new
}

fn merge<T: Serialize + DeserializeOwned>(object: &T, patch: &Value) -> T {
    let mut value = json!(object);
    json_patch::merge(&mut value, patch);
    serde_json::from_value(value).expect("the product's patches keep an object readable")
}

fn failure(code: u16, reason: &str) -> Error {
    Error::Api(Status::failure(reason, reason).with_code(code).boxed())
}

fn timeout() -> Error {
    failure(504, "Timeout")
}

fn not_found() -> Error {
    failure(404, "NotFound")
}
