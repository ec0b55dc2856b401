//! What the record holds of a member that runs as a pod. The member's Service, volume, Secret and
//! StatefulSet all follow from its entry.

use std::net::IpAddr;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::HostNote;
use crate::engine::maintenance::space::Attempt;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodEntry {
    pub name: String,
    pub created: Timestamp,
    /// The size that the member's volume was asked for with.
    pub size: String,
    /// The storage class that the member's volume was asked for with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// The address of the member's Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// The UID of the member's claim. A member never gets another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<String>,
    /// The cluster that the member has been admitted to. It has no pod until then.
    #[serde(rename = "seat", skip_serializing_if = "Option::is_none")]
    pub initial_cluster: Option<InitialCluster>,
    /// The version of etcd that the member was last seen to run, unless that is the record's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Whether the entry is to go once the member has left etcd.
    pub leaving: bool,
    /// When the pod was last told to stop, so that the member leaves with no request in flight.
    #[serde(rename = "drained", skip_serializing_if = "Option::is_none")]
    pub stop_requested: Option<Timestamp>,
    #[serde(rename = "ailingSince", skip_serializing_if = "Option::is_none")]
    pub unhealthy_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defragmented: Option<Attempt>,
    /// When the member's data was found to differ from the majority's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_differs: Option<Timestamp>,
    /// Whether the member is to be replaced at once, because a CORRUPT alarm has named it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub remediate: bool,
}

/// The settings from which etcd's `--initial-cluster` flags are made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InitialCluster {
    pub formation: String,
    pub start: Start,
}

/// What a member does if it finds its volume empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Start {
    /// The member founds a cluster with this `--initial-cluster`.
    Found(String),
    /// The member joins a cluster with this `--initial-cluster`.
    Join(String),
    /// The member fails, since it has had data (rule 3).
    Refuse,
}

impl PodEntry {
    /// Whether the member has had data.
    pub fn has_served(&self) -> bool {
        self.initial_cluster
            .as_ref()
            .is_some_and(|initial| initial.start == Start::Refuse)
    }

    /// Whether the member founds a cluster, and has not been seen to have data yet.
    pub fn is_founder(&self) -> bool {
        self.initial_cluster
            .as_ref()
            .is_some_and(|initial| matches!(initial.start, Start::Found(_)))
    }

    pub fn note(&mut self, note: HostNote, now: Timestamp) {
        match note {
            HostNote::WrongData => self.data_differs = self.data_differs.or(Some(now)),
            HostNote::NeedsRemediation => self.remediate = true,
            HostNote::Defragmentation(attempt) => self.defragmented = Some(attempt),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::engine::record::Record;

    /// Every later release must read these.
    #[test]
    fn format_1_opens_whole() {
        for start in [
            r#"{"found":"a=https://192.0.2.1:2380"}"#,
            r#"{"join":"a=https://192.0.2.1:2380"}"#,
            r#""refuse""#,
        ] {
            let text = r#"{"format":1,"etcdVersion":"3.6.17","pods":[{"name":"a","created":"2026-12-27T10:00:00Z",
                "size":"8Gi","class":"fast","address":"192.0.2.1","volume":"0f","seat":{"formation":"00ff","start":START},
                "leaving":true,"drained":"2026-12-27T11:05:00Z","ailingSince":"2026-12-27T11:00:00Z",
                "dataDiffers":"2026-12-27T10:45:00Z","defragmented":{"format":1,"at":"2026-12-27T10:30:00Z","revision":7}}]}"#;
            let stored: Value = serde_json::from_str(&text.replace("START", start)).unwrap();
            assert_eq!(
                json!(serde_json::from_value::<Record>(stored.clone()).unwrap()),
                stored
            );
        }
    }
}
