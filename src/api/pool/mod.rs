//! The kinds of the infrastructure provider, which makes Machines of hosts that are already running.

mod autoscaler;
mod cluster;
mod host;
mod machine;

use std::collections::BTreeMap;

pub use autoscaler::*;
pub use cluster::*;
pub use host::*;
pub use machine::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Condition;

/// On a PoolMachine, on a PoolHost, and on the Secret of a host that is claimed.
pub const FINALIZER: &str = "infrastructure.cluster.x-k8s.io/quorate-pool";
/// On a PoolMachine: the id of its claim. Unlike a UID, it is the same after `clusterctl move`.
pub const CLAIM_ANNOTATION: &str = "infrastructure.cluster.x-k8s.io/quorate-claim";

/// Whether Cluster API may go on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Initialization {
    /// It never turns false again.
    pub provisioned: bool,
}

/// For the objects that are made from a template.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Their labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// Their annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

pub fn condition<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.kind == kind)
}
