//! Reports in an object's status that its passes panic, or cannot read what they need. Such a pass
//! writes no status itself, so the last status would go on saying that all is well.

use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use kube::api::{ApiResource, DynamicObject};
use kube::core::PartialObjectMetaExt;
use kube::runtime::events::EventType;
use serde_json::{Value, json};

use super::watch::Kind;
use crate::api::condition::{Cause, Condition, Conditions, Severity};
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::pool::PoolHost;
use crate::api::reading;
use crate::api::reason::Reason;
use crate::api::restore::EtcdRestore;
use crate::api::tenancy::VirtualCluster;
use crate::controllers::{Error, publish_event};
use crate::machines::provider::ProviderError;
use crate::objects::Namespace;
use crate::panics::Panicked;

const UNREADABLE: Reason = Reason::Unreadable;

/// Returns the cause to report if an object could not be parsed, which only an edit can end.
pub fn unreadable(error: &Error) -> Option<Cause> {
    match error {
        Error::Api(error) | Error::Provider(ProviderError::Api(error)) if error.is_unreadable() => {
            Some(Cause::new(
                Severity::Error,
                UNREADABLE,
                format!("Nothing is done, since Quorate {error}."),
            ))
        }
        _ => None,
    }
}

/// The part of a status in which a controller reports failures. No two controllers share a part, or
/// each would undo the other's report.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StatusField {
    /// The condition Ready, which the controller's next good pass writes anyway.
    Ready,
    /// The condition Reconciled, which has no other use. An EtcdRestore's Ready is
    /// written by the controller of its etcd.
    OwnCondition,
    /// `status.backup`, which the next good pass of the schedule writes anyway.
    Backup,
}

impl StatusField {
    /// Returns the part in which the main controller of a kind reports.
    pub fn of(kind: &str) -> Self {
        if is_kind::<EtcdRestore>(kind) {
            Self::OwnCondition
        } else {
            Self::Ready
        }
    }
}

fn is_kind<K: Resource<DynamicType = ()>>(kind: &str) -> bool {
    K::kind(&()) == kind
}

/// A change that has to be written to an object's status.
pub enum StatusUpdate {
    Failing(Cause),
    Recovered,
}

/// Writes the update to the object's status, unless the status has it already.
pub async fn report<K: Kind>(
    namespace: &Namespace,
    name: &str,
    field: StatusField,
    update: &StatusUpdate,
) -> Result<(), Error> {
    let api = namespace.dynamic(&ApiResource::erase::<K>(&()));
    let Some(object) = api.get_status(name).await? else {
        return Ok(());
    };
    let patch = match update {
        StatusUpdate::Failing(cause) => failure_patch(&K::kind(&()), &object, field, cause),
        // The conditions belong to the main controller, so there is nothing to take out.
        StatusUpdate::Recovered if field == StatusField::Backup => return Ok(()),
        StatusUpdate::Recovered => recovery_patch(&object),
    };
    let old = &object.data["status"];
    let mut new = if old.is_null() {
        json!({})
    } else {
        old.clone()
    };
    let before = new.clone();
    json_patch::merge(&mut new, &patch);
    if new == before {
        return Ok(());
    }
    api.patch_shared_status(&object, patch).await?;
    if let StatusUpdate::Failing(Cause {
        reason, message, ..
    }) = update
    {
        let object = object.metadata.into_response_partial::<K>();
        publish_event(
            namespace,
            &object,
            EventType::Warning,
            reason.as_str(),
            message.clone(),
        )
        .await;
    }
    Ok(())
}

/// Returns the object's conditions, without any that cannot be parsed.
fn conditions(object: &DynamicObject) -> Vec<Condition> {
    let listed = object.data["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    listed
        .filter_map(|condition| reading::from_value(condition.clone()).ok())
        .collect()
}

/// Returns the status patch for an object whose passes fail.
fn failure_patch(kind: &str, object: &DynamicObject, field: StatusField, cause: &Cause) -> Value {
    let condition = match field {
        StatusField::Backup => {
            return json!({"backup": {"reason": cause.reason.as_str(), "message": cause.message}});
        }
        StatusField::OwnCondition => "Reconciled",
        StatusField::Ready => "Ready",
    };
    let mut list = conditions(object);
    Conditions::new(&mut list, Timestamp::now()).set(condition, Some(cause.clone()));
    let mut patch = json!({"conditions": list});
    // A PoolHost keeps its old generation, because a current one would let it be claimed.
    if object.data["status"]["observedGeneration"].is_number() && !is_kind::<PoolHost>(kind) {
        patch["observedGeneration"] = json!(object.meta().generation);
    }
    if is_kind::<EtcdadmCluster>(kind) {
        patch["ready"] = json!(false);
    }
    if is_kind::<VirtualCluster>(kind) {
        json_patch::merge(
            &mut patch,
            &json!({"phase": "Error", "reason": cause.reason.as_str(), "message": cause.message}),
        );
    }
    patch
}

/// Returns the status patch that removes the conditions of `failure_patch`. A good pass usually
/// overwrites them, but the pass of a paused object does not.
fn recovery_patch(object: &DynamicObject) -> Value {
    let mut list = conditions(object);
    let count = list.len();
    list.retain(|condition| {
        !condition.has_reason(Panicked::REASON) && !condition.has_reason(UNREADABLE)
    });
    if list.len() < count {
        json!({"conditions": list})
    } else {
        json!({})
    }
}
