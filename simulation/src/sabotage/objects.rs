//! The sabotages that change the objects which the controller reads.

use std::any::Any;

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use quorate::api::capi::Machine;
use quorate::api::names;
use quorate::controllers::cluster_keys::rotation::Rotation;
use serde_json::{Value, json};

use super::Sabotage;
use crate::model::World;

/// Changes an object that the controller lists.
pub fn falsify(world: &World, object: &mut dyn Any) -> Option<()> {
    match world.sabotage? {
        Sabotage::MisreadVersions => {
            let version = object.downcast_mut::<Machine>()?.spec.version.as_mut()?;
            *version = format!("v1.{}.0", world.desired.host_spec.minor);
        }
        Sabotage::ForgetWrongData if world.script.restores > 0 => {
            object
                .downcast_mut::<Machine>()?
                .annotations_mut()
                .remove(names::DATA_DIFFERS_ANNOTATION);
        }
        Sabotage::HideReadyPods if world.script.restores > 0 => {
            object.downcast_mut::<Pod>()?.status.as_mut()?.conditions = None;
        }
        Sabotage::HurryARotation => {
            replace(object.downcast_mut()?, "rotation", "/members", json!([]))?
        }
        Sabotage::HurryTheClusterKeys => {
            let rotation = Rotation::stored(world.api.get("c-ca")?).ok()??;
            let annotations = object.downcast_mut::<Machine>()?.annotations_mut();
            annotations.insert(names::CA_PHASE_ANNOTATION.into(), rotation.stamp());
        }
        Sabotage::ForgetTheKeptMachine => {
            let pointer = "/restored/leftToUser";
            replace(object.downcast_mut()?, "record", pointer, json!([]))?
        }
        Sabotage::StartOver if world.is_secret_missing() => {
            let pointer = "/restore/seed";
            replace(object.downcast_mut()?, "record", pointer, Value::Null)?
        }
        _ => {}
    }
    Some(())
}

/// Changes an object that the controller gets by its name.
pub fn falsify_metadata(world: &World, metadata: &mut ObjectMeta) {
    match world.sabotage {
        Some(Sabotage::ForceDeletion) => {
            let annotations = metadata.annotations.get_or_insert_default();
            annotations.insert(names::FORCE_DELETE_ANNOTATION.into(), String::new());
        }
        Some(Sabotage::OverlookDeletion) if world.is_cluster_deleted() => {
            metadata.deletion_timestamp = None;
        }
        _ => {}
    }
}

/// Replaces a part of the JSON that a Secret has under `key`.
fn replace(secret: &mut Secret, key: &str, pointer: &str, new: Value) -> Option<()> {
    let stored = secret.data.as_mut()?.get_mut(key)?;
    let mut value: Value = serde_json::from_slice(&stored.0).ok()?;
    *value.pointer_mut(pointer)? = new;
    stored.0 = value.to_string().into_bytes();
    Some(())
}
