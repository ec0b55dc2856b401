//! The sabotages that change the objects which the controller lists.

use std::any::Any;

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use quorate::api::capi::Machine;
use quorate::api::names;
use serde_json::{Value, json};

use super::Sabotage;
use crate::model::World;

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
        Sabotage::HurryARotation => empty_list(object.downcast_mut()?, "rotation", "/members")?,
        Sabotage::ForgetTheKeptMachine => {
            empty_list(object.downcast_mut()?, "record", "/restored/leftToUser")?
        }
        _ => {}
    }
    Some(())
}

/// Empties a list in the JSON that a Secret has under `key`.
fn empty_list(secret: &mut Secret, key: &str, pointer: &str) -> Option<()> {
    let stored = secret.data.as_mut()?.get_mut(key)?;
    let mut value: Value = serde_json::from_slice(&stored.0).ok()?;
    *value.pointer_mut(pointer)? = json!([]);
    stored.0 = value.to_string().into_bytes();
    Some(())
}
