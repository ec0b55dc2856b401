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
use serde_json::Value;

use crate::api::capi;
use crate::api::pool::FINALIZER;
use crate::objects;

/// Returns the patch that adds or removes the pool's finalizer, if one is needed and allowed.
fn finalizer_patch(object: &impl ResourceExt, wanted: bool) -> Option<Value> {
    if objects::has_finalizer(object, FINALIZER) == wanted {
        return None;
    }
    if !wanted {
        return Some(objects::remove_finalizer_patch(object, FINALIZER));
    }
    // The API server accepts no new finalizer on an object that is being deleted.
    if capi::is_deleting(object) {
        return None;
    }
    Some(objects::add_finalizer_patch(object, FINALIZER))
}
