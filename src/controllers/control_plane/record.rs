//! What must outlive a QuorateControlPlane's status. It is JSON in an annotation.

use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::retries::Attempt;
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::names::CONTROL_PLANE_RECORD_ANNOTATION as ANNOTATION;
use crate::api::reason::Reason;
use crate::controllers::immutable::FirstValues;
use crate::engine::Action;
use crate::engine::record::{self, Remediation};
use crate::objects::Handle;

const FORMAT: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ControlPlaneRecord {
    /// The version of this stored form.
    format: u64,
    /// The API has answered, so the cluster may hold data.
    #[serde(default)]
    pub initialized: bool,
    /// The lowest Kubernetes version that ran when there last were Nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The last Machines that were given up, unless etcd's own record has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub healed: Vec<Remediation>,
    /// The last remediations, if the spec limits their retries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remediations: Vec<Attempt>,
    /// Which etcd holds the cluster's data, unless that is stacked: see `lineage`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub etcd: Option<String>,
    /// The settings that cannot change, from when the API first answered.
    #[serde(
        default,
        rename = "firstValues",
        skip_serializing_if = "FirstValues::is_empty"
    )]
    pub first_values: FirstValues,
}

impl ControlPlaneRecord {
    pub fn of(object: &QuorateControlPlane) -> Result<Self, Cause> {
        let Some(text) = object.annotations().get(ANNOTATION) else {
            return Ok(Self {
                format: FORMAT,
                ..Self::default()
            });
        };
        let unreadable = |error| {
            Cause::new(
                Severity::Error,
                Reason::RecordUnreadable,
                format!("Annotation {ANNOTATION} {error}."),
            )
        };
        record::read(text, FORMAT).map_err(unreadable)
    }

    pub fn of_running_cluster() -> Self {
        Self {
            format: FORMAT,
            initialized: true,
            ..Self::default()
        }
    }

    pub fn store(&self, object: &QuorateControlPlane, note: impl Into<String>) -> Action {
        let patch = json!({"metadata": {"annotations": {ANNOTATION: json!(self).to_string()}}});
        Action::patch("Record", Handle::of(object), patch, note)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every later release must read this.
    #[test]
    fn format_1_opens_whole_and_a_later_one_is_refused() {
        let read = |text: &str| {
            let object = json!({"metadata": {"annotations": {ANNOTATION: text}}, "spec": {}});
            ControlPlaneRecord::of(&serde_json::from_value(object).unwrap())
        };
        let stored = r#"{"format":1,"initialized":true,"version":"v1.33.4","healed":[{"machine":"a","at":"2026-12-25T10:00:00Z"}]}"#;
        assert_eq!(
            serde_json::to_string(&read(stored).unwrap()).unwrap(),
            stored
        );
        assert!(
            read(r#"{"format":2}"#)
                .unwrap_err()
                .message
                .contains("a later Quorate")
        );
    }
}
