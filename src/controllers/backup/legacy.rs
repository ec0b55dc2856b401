//! Stores from before the API server demanded `encryption` or `unencrypted: true`.

use kube::ResourceExt;
use serde_json::{Value, json};

use crate::api::backup::Store;
use crate::controllers::driver::Reconciled;
use crate::objects::Namespace;

pub const WARNING: &str = "Snapshots are stored in the clear, with every Secret of the cluster. Give the store encryption, \
    or set unencrypted: true to accept that.";

/// Keeps a store's `legacyUnencrypted` in step, and returns whether it changed the object.
/// `in_spec` puts a patch of the store in its place in the spec.
///
/// The API server lets such a store be updated, but a move creates it anew, and its rules can see
/// only the spec.
pub async fn mark<K: Reconciled>(
    namespace: &Namespace,
    object: &K,
    store: &Store,
    in_spec: fn(Value) -> Value,
) -> bool {
    let wanted = store.lacks_choice_of_encryption().then_some(true);
    if store.legacy_unencrypted == wanted {
        return false;
    }
    let patch = json!({"spec": in_spec(json!({"legacyUnencrypted": wanted}))});
    let result = namespace.objects::<K>().patch(object, patch).await;
    // Snapshots are still taken if the field cannot be set.
    if let Err(error) = &result
        && !error.is_race()
    {
        tracing::warn!(
            namespace = namespace.name,
            name = object.name_any(),
            "{error}"
        );
    }
    result.is_ok()
}
