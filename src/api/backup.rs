//! `spec.backup`, the stores that snapshots go to, and EtcdSnapshot.

pub mod lineage;
mod moment;
pub mod rules;
pub mod schedule;
mod snapshot;

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use lineage::Lineage;
pub use moment::{Moment, MomentError, TimeOrRevision};
pub use snapshot::*;

/// How often `status.backup` follows a continuous backup that is going well.
pub const STATUS_PERIOD: Duration = Duration::from_secs(300);

/// Backup settings: where snapshots are stored, when they are taken and how many are kept. A change
/// replaces no Machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Backup {
    /// The store that snapshots are written to. Once a store is set, Quorate also takes a snapshot
    /// before each upgrade.
    #[schemars(extend("x-kubernetes-validations" = rules::for_writing()))]
    pub store: Store,
    /// The schedule for snapshots, as a cron expression in UTC, such as "0 */6 * * *" or "@daily".
    /// By default no snapshots are scheduled.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub schedule: Option<String>,
    /// How many of the snapshots that Quorate takes automatically are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
    /// If set, even to {}, every change is also stored between snapshots, so that any moment can be
    /// restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continuous: Option<Continuous>,
}

/// The settings of a continuous backup.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Continuous {
    /// How many seconds of acknowledged writes may be missing from the store. A larger value means
    /// fewer requests to the store. The default is 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 2, max = 600))]
    pub max_lag_seconds: Option<i32>,
    /// For how many hours back every moment can be restored. The default is 24.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 8784))]
    pub retention_hours: Option<i32>,
}

impl Continuous {
    pub fn max_lag(&self) -> Duration {
        Duration::from_secs(
            self.max_lag_seconds
                .unwrap_or(10)
                .max(2)
                .unsigned_abs()
                .into(),
        )
    }

    /// Returns the time between segments. The rest of the lag is for the store, and for finding another member.
    pub fn period(&self) -> Duration {
        self.max_lag() * 2 / 5
    }

    pub fn retention(&self) -> SignedDuration {
        SignedDuration::from_hours(self.retention_hours.unwrap_or(24).max(1).into())
    }
}

/// The retention policy. Scheduled snapshots and pre-upgrade snapshots are counted separately, and
/// the newest of each kind is always kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retention {
    /// The number of snapshots to keep. The default is 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub count: Option<i32>,
    /// The maximum age of a snapshot in days, measured from the newest snapshot. Older snapshots
    /// are deleted, whatever the count. By default there is no age limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 36500))]
    pub max_age_days: Option<i32>,
}

/// A location for snapshots: an S3 bucket or a folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules::for_reading()))]
#[serde(rename_all = "camelCase")]
pub struct Store {
    /// A bucket in Amazon S3 or in an S3-compatible server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
    /// A folder on a volume that is mounted in the manager's pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<Folder>,
    /// The age keys that snapshots are encrypted with. A store that snapshots are written to must
    /// set either this field or unencrypted: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
    /// Whether to store snapshots without encryption. Anyone who can read the store can then read
    /// the cluster's Secrets. The default is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unencrypted: Option<bool>,
    /// Set by Quorate on a store that an earlier release accepted with neither encryption nor
    /// unencrypted, so that the object can still be moved. Quorate removes this field once the
    /// store sets one of the two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub legacy_unencrypted: Option<bool>,
}

/// An S3 bucket, and how to log in to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3 {
    /// The name of the bucket, which must already exist.
    #[schemars(length(min = 1, max = 255))]
    pub bucket: String,
    /// The prefix of every object key, such as etcd/production. The default is no prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub prefix: Option<String>,
    /// The URL of the server, such as https://s3.example:9000. The default is Amazon S3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub endpoint: Option<String>,
    /// The region of the bucket. The default is us-east-1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub region: Option<String>,
    /// The name of a Secret in this namespace with the keys AWS_ACCESS_KEY_ID and
    /// AWS_SECRET_ACCESS_KEY. The Secret may also have AWS_SESSION_TOKEN, and ca.crt with the CAs
    /// to trust instead of the system's CAs.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
    /// Whether the bucket is named in the host name instead of the path, which some servers
    /// require. The default is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub virtual_hosted_style: Option<bool>,
    /// Whether uploads carry a SHA-256 checksum. Buckets with Object Lock require a checksum, and
    /// some servers reject one. By default Quorate sends checksums to AWS, and to any other server
    /// only after it has rejected an upload without one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksums: Option<bool>,
    /// The server-side encryption to request, for buckets whose policy requires it: AES256, aws:kms
    /// or aws:kms:dsse. It is no substitute for the store's encryption field, because anyone who
    /// may read the bucket still gets the decrypted file.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["AES256", "aws:kms", "aws:kms:dsse"]))]
    pub server_side_encryption: Option<String>,
    /// The ID, alias or ARN of the KMS key for server-side encryption. If it is set,
    /// serverSideEncryption defaults to aws:kms.
    #[serde(rename = "kmsKeyID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub kms_key_id: Option<String>,
}

/// A folder on the manager's snapshot volume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Folder {
    /// The path of the folder, relative to ROOT/NAMESPACE, where ROOT is the manager's
    /// --snapshot-root. The default is ROOT/NAMESPACE itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub path: Option<String>,
}

/// The age keys that encrypt and decrypt snapshots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub struct Encryption {
    /// The age public keys, each starting with age1, that snapshots are encrypted to. Taking
    /// snapshots needs no private key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub recipients: Vec<String>,
    /// The name of a Secret in this namespace that holds private key files from age-keygen, under
    /// any data keys. A restore requires this Secret. Snapshots are encrypted to its keys as well
    /// as to the recipients.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub secret_name: Option<String>,
}

/// The observed state of the cluster's backups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupStatus {
    /// The name of the newest verified EtcdSnapshot.
    pub last_snapshot: Option<String>,
    /// The time at which the newest verified snapshot was taken.
    pub last_snapshot_time: Option<Time>,
    /// The time at which the next scheduled snapshot is due. The time is in the past until that
    /// snapshot has been taken.
    pub next_snapshot_time: Option<Time>,
    /// The stretches of time, any moment of which the continuous backup can restore, oldest first.
    /// There are several only after a gap. The end of the last is brought up to date every five
    /// minutes.
    pub restorable: Option<Vec<RestorableRange>>,
    /// The reason why backups are failing, as one CamelCase word. It is absent while backups work.
    pub reason: Option<String>,
    /// A human-readable explanation of the reason.
    pub message: Option<String>,
    /// A problem that does not stop backups, such as a store that is unencrypted without setting
    /// unencrypted: true.
    pub warning: Option<String>,
}

/// A stretch of time without a gap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestorableRange {
    /// The first moment that can be restored.
    pub from: Time,
    /// The time by which every write is stored. If etcd was idle then, restore latest or the time
    /// of its last write.
    pub until: Time,
}

impl Store {
    /// Returns whether snapshots are stored unencrypted although the user has not asked for that.
    pub fn lacks_choice_of_encryption(&self) -> bool {
        self.encryption.is_none() && self.unencrypted != Some(true)
    }

    /// Returns whether both stores name the same files, whatever their credentials and keys.
    pub fn is_same_place(&self, other: &Self) -> bool {
        let same_bucket = match (&self.s3, &other.s3) {
            (Some(ours), Some(theirs)) => {
                ours.bucket == theirs.bucket
                    && ours.prefix == theirs.prefix
                    && ours.endpoint == theirs.endpoint
                    && ours.region == theirs.region
            }
            (None, None) => true,
            _ => false,
        };
        same_bucket && self.folder == other.folder
    }

    /// Updates a store that was recorded with a snapshot to use the Secrets of the `current` store,
    /// if both are the same location. The recorded Secrets may no longer exist.
    pub fn with_secrets_of(mut self, current: Option<&Self>) -> Self {
        let Some(current) = current else {
            return self;
        };
        if !current.is_same_place(&self) {
            return self;
        }
        self.s3.clone_from(&current.s3);
        if let Some(encryption) = &mut self.encryption
            && let Some(current_encryption) = &current.encryption
            && encryption.secret_name.is_none()
        {
            encryption
                .secret_name
                .clone_from(&current_encryption.secret_name);
        }
        self
    }
}

impl BackupStatus {
    /// Tells serde to skip `status.backup` always. The backup controller owns that field, so the
    /// controller that writes the rest of the status must not write back a stale copy.
    pub fn always_skip(_: &Option<Self>) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_old_snapshot_is_read_with_the_present_secrets_of_its_place_and_of_no_other() {
        let store = |bucket: &str, login: &str, keys: Option<&str>| -> Store {
            let encryption = json!({"recipients": ["age1"], "secretName": keys});
            from_value(
                json!({"s3": {"bucket": bucket, "secretName": login}, "encryption": encryption}),
            )
            .unwrap()
        };
        let then = store("a", "old", None);
        let now = store("a", "new", Some("keys"));
        assert_eq!(then.clone().with_secrets_of(Some(&now)), now);
        assert_eq!(
            then.clone()
                .with_secrets_of(Some(&store("b", "new", Some("keys")))),
            then
        );
        assert_eq!(
            store("a", "old", Some("own")).with_secrets_of(Some(&now)),
            store("a", "new", Some("own"))
        );
    }
}
