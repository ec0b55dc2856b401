//! A QuorateHostedControlPlane's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::backup::BackupStatus;
use crate::api::condition::Condition;
use crate::api::control_plane::status::{EtcdStatus, Initialization};

/// The control plane as last seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QuorateHostedControlPlaneStatus {
    /// Milestones that Cluster API waits for.
    pub initialization: Initialization,
    /// Always true. It tells Cluster API that the control plane has no Nodes.
    pub external_managed_control_plane: Option<bool>,
    /// The number of API servers' pods.
    pub replicas: Option<i32>,
    /// The number of those that are ready.
    pub ready_replicas: Option<i32>,
    /// The number of those that are available.
    pub available_replicas: Option<i32>,
    /// The number of those that are as the spec asks.
    pub up_to_date_replicas: Option<i32>,
    /// The label selector of those pods.
    pub selector: Option<String>,
    /// The lowest Kubernetes version that runs.
    pub version: Option<String>,
    /// etcd, wherever it runs. Its endpoints are all that any API server has, and a pod's member has its name under machine.
    pub etcd: EtcdStatus,
    /// When the first certificate expires that Quorate renews.
    pub certificate_expiry: Option<Time>,
    /// How backups stand, if spec.backup is set.
    #[serde(skip_serializing_if = "BackupStatus::is_left_out")]
    pub backup: Option<BackupStatus>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Available says whether the API works, and Ready whether all is as wanted.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
