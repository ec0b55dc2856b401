//! The infrastructure provider. Only a PoolHost's controller speaks to its host, so no two requests
//! to one host can cross. A PoolMachine's controller writes the claim, and reads the rest from the
//! host's status.

pub mod autoscaler;
pub mod cluster;
pub mod host;
pub mod machine;
#[cfg(test)]
mod tests;

use kube::ResourceExt;
use serde_json::{Value, json};

use crate::api::capi;
use crate::api::pool::FINALIZER;

/// Returns the patch that adds or removes the pool's finalizer, if one is needed and allowed.
fn finalizer_patch(object: &impl ResourceExt, wanted: bool) -> Option<Value> {
    let is_present = object.finalizers().iter().any(|name| name == FINALIZER);
    if is_present == wanted {
        return None;
    }
    // The API server accepts no new finalizer on an object that is being deleted.
    if wanted && capi::is_deleting(object) {
        return None;
    }
    let mut finalizers = object.finalizers().to_vec();
    finalizers.retain(|name| name != FINALIZER);
    if wanted {
        finalizers.push(FINALIZER.into());
    }
    Some(json!({"metadata": {"finalizers": finalizers}}))
}
