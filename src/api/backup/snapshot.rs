//! EtcdSnapshot, and the records of a snapshot that are kept on the object and in the store.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use k8s_openapi::jiff::Timestamp;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::api::condition::Condition;
use crate::api::names;
use crate::api::reading;

/// The annotation that holds the `SnapshotRecord` of a verified EtcdSnapshot.
pub const SNAPSHOT_RECORD_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/snapshot";
/// The label that says why Quorate created an EtcdSnapshot: `schedule`, `continuous`, `upgrade` or `restore`.
pub const TRIGGER_LABEL: &str = "etcdcluster.cluster.x-k8s.io/trigger";
/// The label on a pre-upgrade EtcdSnapshot that names the target versions, until the upgrade is
/// over.
pub const UPGRADE_LABEL: &str = "etcdcluster.cluster.x-k8s.io/upgrade";
/// The label on a pre-restore EtcdSnapshot that holds the restore's id.
pub const RESTORE_LABEL: &str = "etcdcluster.cluster.x-k8s.io/before-restore";

/// The desired state of the EtcdSnapshot.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "etcdcluster.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "EtcdSnapshot",
    namespaced
)]
#[kube(
    status = "EtcdSnapshotStatus",
    shortname = "etcds",
    category = "cluster-api"
)]
#[kube(
    doc = "A request for one snapshot of a Cluster's etcd. Deleting the object leaves the file in the store."
)]
// An EtcdSnapshot outlives its Cluster and so has no owner. The label makes clusterctl move it.
#[kube(label("clusterctl.cluster.x-k8s.io/move", ""))]
#[kube(
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(name = "Revision", type_ = "integer", json_path = ".status.revision"),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".status.storedBytes"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(name = "Taken", type_ = "date", json_path = ".status.takenAt"),
    printcolumn(
        name = "Key",
        type_ = "string",
        json_path = ".status.key",
        priority = "1"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct EtcdSnapshotSpec {
    /// The name of the Cluster whose etcd is backed up, in this namespace. The field is immutable.
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self == oldSelf",
        "message": "spec.clusterName cannot be changed"
    }]))]
    pub cluster_name: String,
    /// The store that the snapshot is written to. The default is the cluster's spec.backup.store. A
    /// change has no effect once the snapshot has been taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = super::rules::for_writing()))]
    pub store: Option<Store>,
}

/// The observed state of the EtcdSnapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EtcdSnapshotStatus {
    /// The name of the file in the store, relative to the store's prefix or path.
    pub key: Option<String>,
    /// The time of the snapshot. The snapshot holds every write that was acknowledged by this time.
    pub taken_at: Option<Time>,
    /// The etcd revision of the snapshot. The snapshot may also hold later revisions.
    pub revision: Option<i64>,
    /// The name of the Machine that the snapshot was read from.
    pub machine: Option<String>,
    /// The etcd version of the member that the snapshot was read from.
    pub etcd_version: Option<String>,
    /// The size of the snapshot in bytes, before compression and encryption.
    pub bytes: Option<i64>,
    /// The size of the file in the store, in bytes.
    pub stored_bytes: Option<i64>,
    /// The SHA-256 of the file in the store.
    pub sha256: Option<String>,
    /// The percentage of the snapshot that has been read from the member, while the snapshot is
    /// being taken.
    pub progress_percent: Option<i32>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The conditions of the snapshot. Ready is true once the file has been read back from the
    /// store and its checksum verified.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// Why a snapshot was taken.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trigger {
    Schedule,
    /// A continuous backup needs the snapshot to start from.
    Continuous,
    Upgrade,
    /// The snapshot holds the data that a restore was about to overwrite.
    Restore,
    #[serde(other)]
    Request,
}

impl Trigger {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Schedule => "schedule",
            Self::Continuous => "continuous",
            Self::Upgrade => "upgrade",
            Self::Restore => "restore",
            Self::Request => "request",
        }
    }
}

/// The description that is stored beside a snapshot. It is written last, so its presence shows that
/// the snapshot is complete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    /// The version of this stored form.
    pub format: u32,
    pub key: String,
    pub name: String,
    pub namespace: String,
    pub cluster: String,
    /// The id that distinguishes this etcd from an earlier or later one of the same name.
    pub formation: String,
    pub trigger: Trigger,
    #[serde(deserialize_with = "reading::field")]
    pub taken_at: Timestamp,
    /// The snapshot has every write from before `taken_at`, and none from after this time.
    #[serde(
        default,
        deserialize_with = "reading::field",
        skip_serializing_if = "Option::is_none"
    )]
    pub read_by: Option<Timestamp>,
    pub machine: String,
    pub etcd_version: String,
    pub revision: i64,
    pub bytes: u64,
    pub stored_bytes: u64,
    pub sha256: String,
    /// A fingerprint of the public keys that the snapshot is encrypted to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipients: Option<String>,
}

impl Manifest {
    pub const FORMAT: u32 = 1;

    /// Parses a manifest. Returns `None` if the text is malformed or of another format.
    pub fn from_json(text: &[u8]) -> Option<Self> {
        let manifest: Self = serde_json::from_slice(text).ok()?;
        if manifest.format != Self::FORMAT {
            return None;
        }
        Some(manifest)
    }

    /// Returns the newest of `all`, which is sorted oldest first, that was taken by the time `by`.
    /// Times are compared in whole seconds, as Kubernetes records them. Pre-restore snapshots are
    /// skipped, since they hold the data that the user wanted to discard.
    pub fn newest<'a>(
        mut all: impl DoubleEndedIterator<Item = &'a Self>,
        by: Timestamp,
    ) -> Option<&'a Self> {
        all.rfind(|manifest| {
            manifest.trigger != Trigger::Restore && manifest.taken_at.as_second() <= by.as_second()
        })
    }
}

/// A snapshot's manifest and store. The record is kept in metadata, so that the snapshot is not
/// taken again after `clusterctl move`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotRecord {
    pub store: Store,
    #[serde(flatten)]
    pub manifest: Manifest,
}

impl EtcdSnapshot {
    /// Builds an EtcdSnapshot that Quorate requests automatically. `labels` are the labels that the
    /// owner puts on everything it creates.
    pub fn triggered(
        trigger: Trigger,
        labels: BTreeMap<String, String>,
        owner: &OwnerReference,
        now: Timestamp,
    ) -> Self {
        let cluster_name = labels
            .get(names::CLUSTER_NAME_LABEL)
            .cloned()
            .unwrap_or_default();
        let infix = match trigger {
            Trigger::Continuous => "-continuous",
            Trigger::Upgrade => "-upgrade",
            Trigger::Restore => "-before-restore",
            Trigger::Schedule | Trigger::Request => "",
        };
        let name = format!("{cluster_name}{infix}-{}", now.strftime("%Y%m%d-%H%M%S"));
        let mut snapshot = Self::new(
            &name,
            EtcdSnapshotSpec {
                cluster_name,
                store: None,
            },
        );
        *snapshot.labels_mut() = labels;
        snapshot
            .labels_mut()
            .insert(TRIGGER_LABEL.into(), trigger.as_str().into());
        snapshot.owner_references_mut().push(owner.clone());
        snapshot
    }

    /// Returns the record, which exists once the snapshot has been verified.
    pub fn record(&self) -> Option<SnapshotRecord> {
        let record: SnapshotRecord =
            serde_json::from_str(self.annotations().get(SNAPSHOT_RECORD_ANNOTATION)?).ok()?;
        if record.manifest.format != Manifest::FORMAT {
            return None;
        }
        Some(record)
    }

    /// Returns the snapshot's store and key, once the snapshot has been verified.
    pub fn location(&self) -> Option<(Store, String)> {
        self.record()
            .map(|record| (record.store, record.manifest.key))
    }

    /// Returns why the snapshot was taken. Without a known trigger label, a user requested it.
    pub fn trigger(&self) -> Trigger {
        let label = self.labels().get(TRIGGER_LABEL);
        let named = |trigger: &Trigger| label.is_some_and(|label| label == trigger.as_str());
        [
            Trigger::Schedule,
            Trigger::Continuous,
            Trigger::Upgrade,
            Trigger::Restore,
        ]
        .into_iter()
        .find(named)
        .unwrap_or(Trigger::Request)
    }

    /// Returns the Ready condition, unless it is true.
    pub fn not_ready_condition(&self) -> Option<&Condition> {
        self.status
            .as_ref()?
            .conditions
            .iter()
            .find(|condition| condition.kind == "Ready" && !condition.is_true())
    }

    /// Returns the reason and message of a Ready condition that reports a failure, and not a wait.
    pub fn failure(&self) -> Option<(&str, &str)> {
        let ready = self.not_ready_condition()?;
        if ready.severity.as_deref() == Some("Info") {
            return None;
        }
        ready.reason.as_deref().zip(ready.message.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// A record that every later release must read. Without `store` it is a manifest.
    const FORMAT_1: &str = r#"{"store":{"s3":{"bucket":"b","secretName":"s"}},"format":1,"key":"demo/a.db.zst","name":"a",
        "namespace":"n","cluster":"demo","formation":"00ff","trigger":"schedule","takenAt":"2026-12-26T18:00:00Z",
        "machine":"m","etcdVersion":"3.6.17","revision":7,"bytes":20512,"storedBytes":600,"sha256":"ab"}"#;

    #[test]
    fn format_1_round_trips_and_a_later_format_is_ignored() {
        let with = |text: &str| {
            let mut snapshot = EtcdSnapshot::new("a", EtcdSnapshotSpec::default());
            snapshot
                .annotations_mut()
                .insert(SNAPSHOT_RECORD_ANNOTATION.into(), text.into());
            snapshot.record()
        };
        let record = with(FORMAT_1).unwrap();
        assert_eq!(
            json!(record),
            serde_json::from_str::<Value>(FORMAT_1).unwrap()
        );
        assert_eq!(
            Manifest::from_json(FORMAT_1.as_bytes()),
            Some(record.manifest)
        );

        let later = FORMAT_1.replace(r#""format":1"#, r#""format":2"#);
        assert_eq!(with(&later), None);
        assert_eq!(Manifest::from_json(later.as_bytes()), None);
    }
}
