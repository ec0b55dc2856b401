//! What the record holds of a restore.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Founder, Proposal};
use crate::api::backup::Store;
use crate::engine::restore::repeat::Run;
use crate::transfer::job::Replay;

/// A restore from its beginning to the switch. The record's own proposal and cluster id are the old
/// cluster's meanwhile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RestoreState {
    /// The id of the EtcdRestore.
    pub id: String,
    #[serde(rename = "origin")]
    pub source: RestoreSource,
    /// The revision of the source, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,
    /// The least revision of the restored data. A member below it has not been restored.
    #[serde(rename = "floor")]
    pub revision_floor: i64,
    /// The hosts that there were at the beginning. All others are new.
    pub old: Vec<Founder>,
    /// The old hosts that certainly voted.
    pub voters: Vec<String>,
    /// How many more members may vote, on hosts that Quorate does not know.
    pub unaccounted: usize,
    /// The old host that stays until the new cluster is whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<String>,
    /// Since when no old member has been seen to have a leader.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaderless_since: Option<Timestamp>,
    /// The one host that gets the data, and the new formation id.
    #[serde(default, rename = "seed", skip_serializing_if = "Option::is_none")]
    pub target: Option<Proposal>,
    /// The formation id that a target may have been given. Its API server takes writes from then on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marked: Option<String>,
    pub fence: Fence,
    /// Whether the fence may have raised an alarm, which calling the restore off must disarm.
    pub alarmed: bool,
    /// What the record will remember of the EtcdRestore, which may be gone by the switch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    /// Where the old cluster's data outlives the restore. That is decided before the fence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_data: Option<OldData>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RestoreSource {
    Snapshot {
        store: Box<Store>,
        key: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replay: Option<Replay>,
    },
    Survivor {
        #[serde(rename = "machine")]
        host: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OldData {
    /// The EtcdSnapshot of this name has the data.
    Snapshot(String),
    /// The old host that is kept has the data, and stays until the user deletes it.
    Member,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fence {
    Open,
    /// Old hosts may have been deleted or stopped.
    Closing,
    /// The old cluster will take no write.
    Closed,
}

/// The last restore, from its switch on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restored {
    pub id: String,
    pub at: Timestamp,
    /// The hosts of earlier clusters that are not gone yet. Only their deletion heeds them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<String>,
    /// The retired hosts that stay until the new cluster is whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<String>,
    /// The retired hosts that have the only copy of what a restore overwrote. Only the user deletes
    /// these.
    #[serde(default, rename = "leftToUser", skip_serializing_if = "Vec::is_empty")]
    pub left_to_user: Vec<String>,
}

impl Restored {
    pub fn new(id: String, at: Timestamp) -> Self {
        Self {
            id,
            at,
            retired: Vec::new(),
            kept: Vec::new(),
            left_to_user: Vec::new(),
        }
    }
}

impl RestoreState {
    pub fn is_old(&self, host: &str) -> bool {
        self.old.iter().any(|old| old.host == host)
    }

    /// Returns the host that gets the data, once it is chosen.
    pub fn target_host(&self) -> Option<&Founder> {
        self.target.as_ref()?.founders.first()
    }

    /// Returns the formation id of the restored cluster, once its host is chosen.
    pub fn new_formation_id(&self) -> Option<&String> {
        Some(&self.target.as_ref()?.id)
    }

    /// Whether clients of the old cluster would come to a host with this peer URL.
    pub fn is_old_address(&self, peer_url: &str) -> bool {
        self.old.iter().any(|old| old.peer_url == peer_url)
    }

    /// Returns the host whose data is restored, unless the source is a snapshot.
    pub fn survivor(&self) -> Option<&String> {
        match &self.source {
            RestoreSource::Survivor { host } => Some(host),
            RestoreSource::Snapshot { .. } => None,
        }
    }
}

impl RestoreSource {
    /// Returns the snapshot's key or the survivor's name.
    pub fn name(&self) -> &String {
        let (Self::Snapshot { key: name, .. } | Self::Survivor { host: name }) = self;
        name
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::engine::record::Record;

    /// Every later release must read these.
    #[test]
    fn format_1_opens_whole() {
        for origin in [
            r#"{"survivor":{"machine":"a"}}"#,
            r#"{"snapshot":{"store":{"folder":{}},"key":"k"}}"#,
            r#"{"snapshot":{"store":{"folder":{}},"key":"k","replay":{"revision":7,"time":"2026-12-26T09:00:00Z"}}}"#,
        ] {
            let text = r#"{"format":1,"etcdVersion":"3.6.17",
                "restore":{"id":"0f","origin":ORIGIN,"revision":7,"floor":1800000000000000,
                    "old":[{"machine":"a","peerURL":"https://192.0.2.1:2380"}],"voters":["a"],"unaccounted":0,"kept":"a",
                    "leaderlessSince":"2026-12-26T10:00:00Z","fence":"closing","alarmed":false,
                    "seed":{"id":"00ff","founders":[{"machine":"b","peerURL":"https://192.0.2.2:2380"}]}},
                "restored":{"id":"0e","at":"2026-12-25T10:00:00Z","retired":["y","z"],"kept":["z"]}}"#;
            let stored: Value = serde_json::from_str(&text.replace("ORIGIN", origin)).unwrap();
            assert_eq!(
                json!(serde_json::from_value::<Record>(stored.clone()).unwrap()),
                stored
            );
        }
    }
}
