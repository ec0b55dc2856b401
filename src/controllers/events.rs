//! Kubernetes events, each of which is also a line of the log.

use kube::runtime::events::{Event, EventType};
use kube::{Resource, ResourceExt};

use crate::api::condition::Condition;
use crate::objects::Namespace;

const MAX_NOTE_BYTES: usize = 1024;
const MAX_ACTION_BYTES: usize = 128;

/// Logs an event and publishes it. An event that cannot be published, as in a namespace that is
/// being deleted, fails nothing.
pub async fn publish_event<K: Resource<DynamicType = ()>>(
    namespace: &Namespace,
    object: &K,
    type_: EventType,
    reason: &str,
    mut note: String,
) {
    let name = format!(
        "{} {}/{}",
        K::kind(&()),
        object.namespace().unwrap_or_default(),
        object.name_any()
    );
    match type_ {
        EventType::Normal => tracing::info!(object = name, reason, "{note}"),
        EventType::Warning => tracing::warn!(object = name, reason, "{note}"),
    }
    note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
    // The recorder folds events with the same action into one series, and keeps only the first note.
    let action = note[..note.floor_char_boundary(MAX_ACTION_BYTES)].into();
    let event = Event {
        type_,
        reason: reason.into(),
        note: Some(note),
        action,
        secondary: None,
    };
    if let Err(error) = namespace.publish(&event, &object.object_ref(&())).await {
        tracing::debug!(object = name, %error, "could not publish an event");
    }
}

/// Publishes a warning for each of the named conditions that has just gone wrong, or wrong in
/// another way.
pub(super) async fn publish_warnings<K: Resource<DynamicType = ()>>(
    namespace: &Namespace,
    object: &K,
    kinds: &[&str],
    old: &[Condition],
    new: &[Condition],
) {
    for condition in new
        .iter()
        .filter(|condition| kinds.contains(&condition.kind.as_str()))
    {
        let is_warning = condition
            .severity
            .as_deref()
            .is_some_and(|severity| severity != "Info");
        let is_known = old.iter().any(|old| {
            old.kind == condition.kind
                && old.reason == condition.reason
                && old.severity == condition.severity
        });
        if is_warning
            && !is_known
            && let (Some(reason), Some(message)) = (&condition.reason, &condition.message)
        {
            publish_event(
                namespace,
                object,
                EventType::Warning,
                reason,
                message.clone(),
            )
            .await;
        }
    }
}
