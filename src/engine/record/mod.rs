//! etcd's record: what must outlive the status of its owner, which `clusterctl move` and restores
//! of the management cluster drop. The record is JSON in a Secret.
//!
//! Every later release must read these types. Where a field's stored name is not its name here, the
//! stored name is the released one.

mod pod;
mod restore;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Secrets;
use super::action::{Admission, Role};
use super::membership::{Failure, Formation, Host, Member, Timeouts};
use super::restore::repeat::{self, Run};
use crate::api::condition::{Cause, Severity};
use crate::api::names::{self, ClusterSecret};
use crate::api::reading;
use crate::api::reason::Reason;
use crate::etcd::probe::Identity;
use crate::objects::{self, Owner};
use crate::pki;
pub use pod::{InitialCluster, PodEntry, Start};
pub use restore::{Fence, OldData, RestoreSource, RestoreState, Restored};

/// The key of the record in its Secret.
pub const KEY: &str = "record";
const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The version of this stored form.
    format: u64,
    /// The version that new members run while the spec names none.
    pub etcd_version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proposal: Option<Proposal>,
    /// etcd's cluster id, which is set when the proposal is committed.
    #[serde(
        default,
        rename = "clusterID",
        skip_serializing_if = "Option::is_none",
        with = "hex_id"
    )]
    pub cluster_id: Option<u64>,
    /// The last hosts that were given up, oldest first.
    #[serde(default, rename = "healed", skip_serializing_if = "Vec::is_empty")]
    pub remediations: Vec<Remediation>,
    /// The removed members that an endpoint follower may still have on its list: the peer URL of
    /// each, by its id in hexadecimal.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    former_members: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<RestoreState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored: Option<Restored>,
    /// The formation ids that restores have replaced, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<String>,
    /// The restores that have been carried out, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restores: Vec<Run>,
    /// The hosts of an etcd that runs as pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<PodEntry>,
}

/// A host that was given up as failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remediation {
    #[serde(rename = "machine")]
    pub host: String,
    pub at: Timestamp,
    /// Whether the host had an address, and nothing was ever heard from it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unreached: bool,
}

/// The first members of a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    /// The formation id: a random value that is etcd's initial cluster token and, once committed,
    /// the value of the formation key.
    pub id: String,
    pub founders: Vec<Founder>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Founder {
    #[serde(rename = "machine")]
    pub host: String,
    #[serde(rename = "peerURL")]
    pub peer_url: String,
}

/// Why a stored value cannot be read. Each message follows the value's name.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("is in format {0}, which a later Quorate wrote")]
    Newer(u64),
    #[error("cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
}

impl Record {
    pub fn new(etcd_version: String) -> Self {
        Self {
            format: FORMAT,
            etcd_version,
            proposal: None,
            cluster_id: None,
            remediations: Vec::new(),
            former_members: BTreeMap::new(),
            restore: None,
            restored: None,
            ancestors: Vec::new(),
            restores: Vec::new(),
            pods: Vec::new(),
        }
    }

    /// Reads the owner's record, if it has one. The error is a reason to leave its etcd alone.
    pub fn of(secrets: &Secrets, owner: &Owner) -> Result<Option<Self>, Cause> {
        let Some(secret) = secrets.get(ClusterSecret::Record) else {
            return Ok(None);
        };
        let name = secret.name_any();
        let kinds = [
            (names::ETCD_CLUSTER_LABEL, "EtcdadmCluster"),
            (names::QUORATE_LABEL, "QuorateControlPlane"),
            (names::HOSTED_LABEL, "QuorateHostedControlPlane"),
        ];
        for (label, kind) in kinds {
            if let Some(other) = secret.labels().get(label)
                && owner.labels.get(label) != Some(other)
            {
                let message = format!(
                    "A Cluster has one etcd, and Secret {name} gives this one's to {kind} {other}."
                );
                return Err(Cause::new(Severity::Error, Reason::ClusterHasEtcd, message));
            }
        }
        Self::from_secret(secret).map(Some).map_err(|error| {
            Cause::new(
                Severity::Error,
                Reason::RecordUnreadable,
                format!("Secret {name} {error}."),
            )
        })
    }

    pub fn from_secret(secret: &Secret) -> Result<Self, RecordError> {
        Self::from_json(&objects::text(secret, KEY))
    }

    fn from_json(text: &str) -> Result<Self, RecordError> {
        read(text, FORMAT)
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// Notes that a host has been given up. Returns whether the record lacked that.
    pub fn note_failure(&mut self, host: &Host, at: Timestamp) -> bool {
        Remediation::note(&mut self.remediations, host, at)
    }

    /// Notes a member that is about to be removed, if a follower has it on its list, and forgets
    /// those that no follower has any more. Returns whether the member was news.
    pub fn note_removal(&mut self, member: &Member, followed: &BTreeSet<u64>) -> bool {
        if !followed.contains(&member.id) {
            return false;
        }
        self.former_members.retain(|id, _| is_among(id, followed));
        let id = format!("{:x}", member.id);
        let earlier = self.former_members.insert(id, member.peer_url.clone());
        earlier.is_none()
    }

    /// Returns the peer URLs of the removed members that a follower may still send requests to.
    pub fn former_peer_urls(&self, followed: &BTreeSet<u64>) -> impl Iterator<Item = &String> {
        self.former_members
            .iter()
            .filter(|(id, _)| is_among(id, followed))
            .map(|(_, peer_url)| peer_url)
    }

    pub fn pod_mut(&mut self, name: &str) -> Option<&mut PodEntry> {
        self.pods.iter_mut().find(|entry| entry.name == name)
    }

    /// Ends the restore that is under way, and makes the restored cluster the one in use.
    pub fn switch(&mut self, cluster_id: u64, restored: Restored) {
        let Some(restore) = self.restore.take() else {
            return;
        };
        self.ancestors
            .extend(self.identity().map(|old| old.formation_id));
        self.ancestors
            .drain(..self.ancestors.len().saturating_sub(repeat::REMEMBERED));
        if let Some(run) = restore.run {
            repeat::remember(&mut self.restores, run);
        }
        self.proposal = restore.target;
        self.cluster_id = Some(cluster_id);
        self.restored = Some(restored);
    }

    /// Whether a restore has got so far that the recorded cluster may have stopped taking writes.
    pub fn may_be_fenced(&self) -> bool {
        self.restore
            .as_ref()
            .is_some_and(|restore| restore.alarmed || restore.fence != Fence::Open)
    }

    pub fn formation(&self) -> Formation {
        let founders = self.proposal.iter().flat_map(|proposal| &proposal.founders);
        let founders = founders.map(|founder| founder.host.clone()).collect();
        match (&self.proposal, self.cluster_id) {
            (_, Some(_)) => Formation::Committed(founders),
            (Some(_), None) => Formation::Proposed(founders),
            (None, None) => Formation::None,
        }
    }

    /// Returns what tells this cluster's members from any others, once it is committed.
    pub fn identity(&self) -> Option<Identity> {
        Some(Identity {
            cluster_id: self.cluster_id?,
            formation_id: self.proposal.as_ref()?.id.clone(),
        })
    }
}

/// Reads JSON whose field `format` is at most `newest`.
pub fn read<T: DeserializeOwned>(text: &str, newest: u64) -> Result<T, RecordError> {
    #[derive(Deserialize)]
    struct Header {
        format: u64,
    }
    let Header { format } = serde_json::from_str(text)?;
    if format > newest {
        return Err(RecordError::Newer(format));
    }
    Ok(reading::from_str(text)?)
}

impl Remediation {
    /// Adds a host to a list that keeps the last few. Returns whether the list lacked that host.
    pub fn note(list: &mut Vec<Self>, host: &Host, at: Timestamp) -> bool {
        if list.iter().any(|earlier| earlier.host == host.name) {
            return false;
        }
        list.push(Self {
            host: host.name.clone(),
            at,
            unreached: host.is_unreached,
        });
        list.drain(..list.len().saturating_sub(Timeouts::REMEMBERED));
        true
    }

    /// Returns what the planner is told of this remediation.
    pub fn failure(&self) -> Failure {
        Failure {
            at: self.at,
            was_unreached: self.unreached,
        }
    }
}

impl Proposal {
    /// Returns a proposal with a new formation id.
    pub fn new(founders: Vec<Founder>) -> Self {
        Self {
            id: hex::encode(pki::random::<16>()),
            founders,
        }
    }

    /// Returns what a founder needs in order to start its member.
    pub fn admission(&self, role: Role) -> Admission {
        let founders = self.founders.iter();
        Admission {
            members: founders
                .map(|one| (one.host.clone(), one.peer_url.clone()))
                .collect(),
            formation_id: self.id.clone(),
            role,
        }
    }
}

fn is_among(hex_id: &str, ids: &BTreeSet<u64>) -> bool {
    u64::from_str_radix(hex_id, 16).is_ok_and(|id| ids.contains(&id))
}

/// Stores an id in hexadecimal, since it does not fit the numbers of most JSON readers.
mod hex_id {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(id: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
        id.map(|id| format!("{id:x}")).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
        let text = String::deserialize(from)?;
        u64::from_str_radix(&text, 16)
            .map(Some)
            .map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every later release must read this.
    const FORMAT_1: &str = r#"{"clusterID":"fedcba9876543210","etcdVersion":"3.6.17","format":1,"proposal":{"founders":[{"machine":"a","peerURL":"https://192.0.2.1:2380"}],"id":"00ff"}}"#;

    #[test]
    fn a_removed_member_is_remembered_for_as_long_as_a_follower_has_it() {
        let member = |id: u64| Member {
            id,
            name: String::new(),
            peer_url: format!("https://192.0.2.{id}:2380"),
            learner: false,
            reachable_by_peers: false,
        };
        let mut record = Record::new("3.6.17".into());
        assert!(!record.note_removal(&member(9), &[10, 11].into()));
        assert!(record.note_removal(&member(10), &[10, 11].into()));
        assert!(!record.note_removal(&member(10), &[10, 11].into()));
        assert_eq!(record.former_peer_urls(&[11].into()).count(), 0);

        assert!(record.note_removal(&member(11), &[11].into()));
        let stored = r#"{"etcdVersion":"3.6.17","format":1,"formerMembers":{"b":"https://192.0.2.11:2380"}}"#;
        assert_eq!(Record::from_json(stored).unwrap(), record);
    }

    #[test]
    fn format_1_opens_whole() {
        let record = Record::from_json(FORMAT_1).unwrap();
        assert_eq!(record.formation(), Formation::Committed(vec!["a".into()]));
        let identity = record.identity().unwrap();
        assert_eq!(
            (identity.cluster_id, identity.formation_id.as_str()),
            (0xfedc_ba98_7654_3210, "00ff")
        );
        let value = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(value(&record.to_json()), value(FORMAT_1));
    }

    #[test]
    fn failures_are_stored_once_and_only_the_last_few() {
        let mut record = Record::from_json(
            r#"{"etcdVersion":"3.6.17","format":1,"healed":[{"at":"2026-12-25T10:00:00Z","machine":"a"}]}"#,
        )
        .unwrap();
        let contact = || crate::engine::membership::Contact::Unavailable(String::new());
        let host = |name: String| Host::new(name, Timestamp::UNIX_EPOCH, contact());
        assert!(!record.note_failure(&host("a".into()), Timestamp::UNIX_EPOCH));
        assert_eq!(
            record.remediations[0].at.to_string(),
            "2026-12-25T10:00:00Z"
        );
        assert!(
            (0..20).all(|number| record.note_failure(&host(number.to_string()), Timestamp::UNIX_EPOCH))
        );
        assert_eq!(
            (
                record.remediations.len(),
                record.remediations[0].host.as_str()
            ),
            (10, "10")
        );
    }

    #[test]
    fn an_unreadable_record_is_not_an_empty_one() {
        assert!(matches!(
            Record::from_json(r#"{"format":2,"etcdVersion":"3.9.0"}"#),
            Err(RecordError::Newer(2))
        ));
        assert!(matches!(
            Record::from_json(""),
            Err(RecordError::Unreadable(_))
        ));
        assert!(matches!(
            Record::from_json("{}"),
            Err(RecordError::Unreadable(_))
        ));
    }
}
