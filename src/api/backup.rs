//! `spec.backup`, the stores that snapshots go to, and EtcdSnapshot.

pub mod schedule;
mod snapshot;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use snapshot::*;

/// Where snapshots go, when they are taken, and how many are kept. A change replaces no Machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Backup {
    /// Where snapshots go. With a store, one is also taken before each upgrade.
    pub store: Store,
    /// When to take one: a cron expression in UTC, such as "0 */6 * * *" or "@daily".
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub schedule: Option<String>,
    /// How many of those that Quorate took by itself are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
}

/// Scheduled snapshots and those before upgrades are counted apart, and the newest of each always stays.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retention {
    /// How many to keep. The default is 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub count: Option<i32>,
    /// Also delete those that are this much older than the newest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 36500))]
    pub max_age_days: Option<i32>,
}

/// A bucket or a folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.s3) != has(self.folder)",
    "message": "a store has exactly one of s3 and folder"
}]))]
pub struct Store {
    /// A bucket of S3, or of a server that speaks its protocol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
    /// A folder on a volume that the manager has mounted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<Folder>,
    /// Encrypts snapshots with age.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
}

/// A bucket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3 {
    /// Its name. It must exist.
    #[schemars(length(min = 1, max = 255))]
    pub bucket: String,
    /// What every key starts with, such as etcd/production.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub prefix: Option<String>,
    /// The server's URL, such as https://s3.example:9000. The default is AWS.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub endpoint: Option<String>,
    /// The bucket's region. The default is us-east-1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub region: Option<String>,
    /// A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. It may also have AWS_SESSION_TOKEN, and under ca.crt the
    /// CAs to trust in place of the system's.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
}

/// A folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Folder {
    /// Its path under ROOT/NAMESPACE, where ROOT is the manager's --snapshot-root. The default is that folder itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub path: Option<String>,
}

/// Whose keys open a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub struct Encryption {
    /// Public keys, which start with age1. They are enough to take snapshots.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub recipients: Vec<String>,
    /// A Secret with files of age-keygen, under any keys. A restore needs it. Snapshots are encrypted to its keys too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub secret_name: Option<String>,
}

/// How the cluster's backups stand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupStatus {
    /// The newest EtcdSnapshot that was verified.
    pub last_snapshot: Option<String>,
    /// When that one was taken.
    pub last_snapshot_time: Option<Time>,
    /// When the schedule asks for the next. It is in the past while that one is outstanding.
    pub next_snapshot_time: Option<Time>,
    /// What is wrong with backups, in one CamelCase word. Absent while all is well.
    pub reason: Option<String>,
    /// The same for people.
    pub message: Option<String>,
}

impl Store {
    /// For a store as it was when a snapshot was taken: if `present` is the same place, its Secrets are the ones that still exist.
    pub fn with_secrets_of(mut self, present: Option<&Self>) -> Self {
        let place =
            |store: &Self| (store.s3.clone().map(|s3| S3 { secret_name: String::new(), ..s3 }), store.folder.clone());
        if let Some(present) = present.filter(|present| place(present) == place(&self)) {
            self.s3.clone_from(&present.s3);
            if let Some((then, now)) = self.encryption.as_mut().zip(present.encryption.as_ref()) {
                then.secret_name = then.secret_name.take().or_else(|| now.secret_name.clone());
            }
        }
        self
    }
}

impl BackupStatus {
    /// It has a controller of its own. The one that writes the rest of a status must not put back what it read earlier.
    pub fn is_left_out(_: &Option<Self>) -> bool {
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
            from_value(json!({"s3": {"bucket": bucket, "secretName": login}, "encryption": encryption})).unwrap()
        };
        let (then, now) = (store("a", "old", None), store("a", "new", Some("keys")));
        assert_eq!(then.clone().with_secrets_of(Some(&now)), now);
        assert_eq!(then.clone().with_secrets_of(Some(&store("b", "new", Some("keys")))), then);
        assert_eq!(store("a", "old", Some("own")).with_secrets_of(Some(&now)), store("a", "new", Some("own")));
    }
}
