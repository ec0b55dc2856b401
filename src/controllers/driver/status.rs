//! Writes a status, and publishes the events that go with its change.

use kube::runtime::events::EventType;
use serde_json::json;

use super::Reconciled;
use crate::controllers::Error;
use crate::controllers::events::{publish_event, publish_warnings};
use crate::objects::Namespace;
use crate::objects::server::Precondition;

/// An event about a change of status that no condition's warning covers.
pub struct StatusEvent {
    pub type_: EventType,
    pub reason: String,
    pub note: String,
}

/// Writes the status of an object other than the one that the pass is about.
pub async fn write_status<K: Reconciled>(
    namespace: &Namespace,
    object: &K,
    status: &K::Status,
) -> Result<(), Error> {
    write(namespace, object, status, Precondition::SameUid, Vec::new()).await
}

/// Writes an object's status if that has changed, and then publishes `events` and the new warnings.
pub(super) async fn write<K: Reconciled>(
    namespace: &Namespace,
    object: &K,
    status: &K::Status,
    precondition: Precondition,
    events: Vec<StatusEvent>,
) -> Result<(), Error> {
    if object.status() == Some(status) {
        return Ok(());
    }
    let api = namespace.objects();
    match precondition {
        Precondition::SameUid => api.patch_status(object, status).await?,
        Precondition::SameVersion => api.patch_shared_status(object, json!(status)).await?,
    }
    for event in events {
        publish_event(namespace, object, event.type_, &event.reason, event.note).await;
    }
    let old = object.status().map_or(&[][..], K::conditions);
    let new = K::conditions(status);
    publish_warnings(namespace, object, K::WARNINGS_AS_EVENTS, old, new).await;
    Ok(())
}
