//! Reads and changes an object's finalizers. No I/O.
//!
//! A merge patch replaces the whole list, so each patch repeats the finalizers of others.

use kube::ResourceExt;
use serde_json::{Value, json};

pub fn has_finalizer(object: &impl ResourceExt, finalizer: &str) -> bool {
    object.finalizers().iter().any(|name| name == finalizer)
}

/// Returns the merge patch after which the object has the finalizer.
pub fn add_finalizer_patch(object: &impl ResourceExt, finalizer: &str) -> Value {
    let mut finalizers = object.finalizers().to_vec();
    if !has_finalizer(object, finalizer) {
        finalizers.push(finalizer.into());
    }
    patch(&finalizers)
}

/// Returns the merge patch after which the object lacks the finalizer.
pub fn remove_finalizer_patch(object: &impl ResourceExt, finalizer: &str) -> Value {
    let mut finalizers = object.finalizers().to_vec();
    finalizers.retain(|name| name != finalizer);
    patch(&finalizers)
}

fn patch(finalizers: &[String]) -> Value {
    json!({"metadata": {"finalizers": finalizers}})
}
