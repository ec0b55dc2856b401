//! EtcdRestore.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backup::{Store, TimeOrRevision};
use super::condition::Condition;

/// The annotation that holds the `RestoreRecord` of an EtcdRestore that a controller has accepted.
pub const STAMP_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/restore";

/// The desired state of the EtcdRestore.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "etcdcluster.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "EtcdRestore",
    namespaced
)]
#[kube(
    status = "EtcdRestoreStatus",
    shortname = "etcdr",
    category = "cluster-api"
)]
#[kube(
    doc = "A request to replace the data of a Cluster's etcd, once. Deleting the object before the switch to the restored data cancels the restore."
)]
#[kube(
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(name = "Source", type_ = "string", json_path = ".status.source"),
    printcolumn(name = "Revision", type_ = "integer", json_path = ".status.revision"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct EtcdRestoreSpec {
    /// The name of the Cluster to restore, in this namespace. The Cluster need not exist yet. The
    /// field is immutable.
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self == oldSelf",
        "message": "spec.clusterName cannot be changed"
    }]))]
    pub cluster_name: String,
    /// The source of the data. The field is immutable.
    pub source: Source,
    /// Your confirmation that too few of the old hosts will ever run again to form a quorum. Set it
    /// only when the status asks for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_hosts_are_off: Option<bool>,
    /// Whether to skip the snapshot of the data that the restore overwrites. An old Machine, or the
    /// volumes of the old pods, then keep that data until you delete them. The default is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_snapshot: Option<bool>,
    /// A token that confirms that a restore with this name and source is to run again. The status
    /// gives the token, which is valid for one run.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub repeat: Option<String>,
}

/// The source of a restore: a snapshot or a surviving member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.snapshot) != has(self.survivor)", "message": "a source has exactly one of snapshot and survivor"},
    {"rule": "self == oldSelf", "message": "spec.source cannot be changed; delete the EtcdRestore and make another"}
]))]
pub struct Source {
    /// A snapshot to restore: one that Quorate took, or a file from etcdctl snapshot save.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<SnapshotSource>,
    /// A surviving member of a cluster that has lost its quorum. The member may lack the most
    /// recent writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub survivor: Option<SurvivorSource>,
}

/// A reference to a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.name), has(self.key), has(self.latestOf)].filter(given, given).size() == 1",
    "message": "a snapshot has exactly one of name, key and latestOf"
}, {
    "rule": "!(has(self.name) && has(self.at))",
    "message": "at goes with latestOf or key, and not with name"
}]))]
pub struct SnapshotSource {
    /// The name of an EtcdSnapshot in this namespace, which may belong to any Cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,
    /// The name of a file in the store, relative to the store's prefix or path.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub key: Option<String>,
    /// The name of a Cluster. The restore uses that Cluster's newest complete snapshot in the store
    /// from before this EtcdRestore was created, and all changes that a continuous backup has stored since.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub latest_of: Option<String>,
    /// The moment to restore: a time such as 2027-01-02T15:04:05Z, a revision, or latest, which is the
    /// default with latestOf. With key, the moment is one of the etcd that the snapshot is from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<TimeOrRevision>,
    /// The store that holds the snapshot. The default is the EtcdSnapshot's store or, failing that,
    /// the cluster's spec.backup.store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<Store>,
}

/// A surviving member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SurvivorSource {
    /// The name of the survivor's Machine. The default is the member with the highest revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub machine: Option<String>,
}

/// The observed state of the EtcdRestore.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EtcdRestoreStatus {
    /// The key of the snapshot, or the name of the survivor's Machine.
    pub source: Option<String>,
    /// The etcd revision of the source. It is absent for a file that Quorate did not store.
    pub revision: Option<i64>,
    /// The time of that revision, if changes from a continuous backup are restored.
    pub time: Option<Time>,
    /// The name of the EtcdSnapshot that holds the overwritten data. Retention never deletes this
    /// snapshot.
    pub old_data_snapshot: Option<String>,
    /// The name of the old Machine that holds the overwritten data, if no snapshot holds it. The
    /// Machine stays until you delete it.
    pub old_data_machine: Option<String>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The conditions of the restore. Ready is true once the restored etcd has all its members.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The record that a restore was accepted, and of how it ended. It is kept in metadata, so that
/// `clusterctl move` neither cancels a restore nor repeats it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestoreRecord {
    /// The version of this stored form.
    format: u32,
    /// The UID that the EtcdRestore had when it was accepted.
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// How a restore has ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Restored,
    /// Another restore was in progress.
    Overlapped,
    /// The restore asked for a survivor of a cluster that has a quorum.
    Needless,
    #[serde(other)]
    Unknown,
}

impl Source {
    /// Returns the source without its store, which identifies the data wherever it is stored.
    pub fn without_store(&self) -> Self {
        let snapshot = self.snapshot.clone().map(|snapshot| SnapshotSource {
            store: None,
            ..snapshot
        });
        Self {
            snapshot,
            survivor: self.survivor.clone(),
        }
    }
}

impl RestoreRecord {
    const FORMAT: u32 = 1;

    pub fn new(id: String, outcome: Option<Outcome>) -> Self {
        Self {
            format: Self::FORMAT,
            id,
            outcome,
        }
    }
}

impl EtcdRestore {
    /// Returns the stamp. An unreadable stamp gives `Outcome::Unknown` and not `None`, because the
    /// restore may have been carried out.
    pub fn stamp(&self) -> Option<RestoreRecord> {
        let text = self.annotations().get(STAMP_ANNOTATION)?;
        match serde_json::from_str::<RestoreRecord>(text) {
            Ok(stamp) if stamp.format == RestoreRecord::FORMAT => Some(stamp),
            _ => Some(RestoreRecord::new(String::new(), Some(Outcome::Unknown))),
        }
    }

    /// Returns the restore's id: the one in its stamp or, until it has a stamp, its UID.
    pub fn id(&self) -> String {
        self.stamp()
            .map(|stamp| stamp.id)
            .or_else(|| self.uid())
            .unwrap_or_default()
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.stamp()?.outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every later release must read format 1.
    #[test]
    fn format_1_round_trips_and_an_unreadable_stamp_prevents_a_rerun() {
        let with = |text: &str| {
            let mut restore = EtcdRestore::new("a", EtcdRestoreSpec::default());
            restore
                .annotations_mut()
                .insert(STAMP_ANNOTATION.into(), text.into());
            restore
        };
        let stored = r#"{"format":1,"id":"0f","outcome":"restored"}"#;
        assert_eq!(
            serde_json::to_string(&with(stored).stamp()).unwrap(),
            stored
        );
        assert_eq!(with(r#"{"format":1,"id":"0f"}"#).outcome(), None);
        for text in [
            "",
            r#"{"format":2,"id":"0f"}"#,
            r#"{"format":1,"id":"0f","outcome":"later"}"#,
        ] {
            assert_eq!(with(text).outcome(), Some(Outcome::Unknown), "{text}");
        }
    }
}
