//! A QuorateControlPlane's status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::backup::BackupStatus;
use crate::api::condition::Condition;
use crate::api::etcdadm_cluster::MemberStatus;

/// The control plane as last seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QuorateControlPlaneStatus {
    /// Milestones that Cluster API waits for.
    pub initialization: Initialization,
    /// The number of Machines, those that are being deleted included.
    pub replicas: Option<i32>,
    /// The number of Machines that are Ready.
    pub ready_replicas: Option<i32>,
    /// The number of Machines that are Available.
    pub available_replicas: Option<i32>,
    /// The number of Machines that are not due to be replaced.
    pub up_to_date_replicas: Option<i32>,
    /// The label selector of the Machines.
    pub selector: Option<String>,
    /// The lowest Kubernetes version that runs.
    pub version: Option<String>,
    /// The versions that run, oldest first.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["version"]))]
    pub versions: Option<Vec<VersionStatus>>,
    /// etcd, wherever it runs.
    pub etcd: EtcdStatus,
    /// How backups stand, if spec.backup is set and etcd is stacked.
    #[serde(skip_serializing_if = "BackupStatus::is_left_out")]
    pub backup: Option<BackupStatus>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Available says whether the API works, and Ready whether all is as wanted.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// Milestones that Cluster API waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Initialization {
    /// True once the API has answered and workers can join.
    pub control_plane_initialized: Option<bool>,
}

/// The Machines of one version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VersionStatus {
    /// A Kubernetes version.
    pub version: String,
    /// How many Machines run it.
    pub replicas: i32,
}

/// etcd, wherever it runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EtcdStatus {
    /// The client URLs.
    pub endpoints: Vec<String>,
    /// The members or, for an external etcd, what answers at each endpoint.
    pub members: Vec<MemberStatus>,
}
