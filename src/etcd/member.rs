//! Requests to one member of a cluster.

use std::collections::BTreeSet;

use etcd_client::{Compare, CompareOp, GetOptions, MemberAddOptions, Txn, TxnOp};
use k8s_openapi::jiff::Timestamp;

use super::EtcdError;
use super::dial::{CHANGE, Connection, Dialler, Endpoint, PROBE};
use crate::membership::Member;

/// Holds a random id that tells this cluster's history from any other, even one with the same cluster id.
pub const FORMATION_KEY: &str = "/quorate/formation";

/// What a member says of itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub cluster_id: u64,
    pub member_id: u64,
    /// Zero when it has none.
    pub leader: u64,
    pub learner: bool,
    pub term: u64,
    pub committed: u64,
    pub applied: u64,
    pub version: String,
    pub database_bytes: u64,
    /// The whole cluster's, since any one of them stops writes on every member.
    pub alarms: BTreeSet<Alarm>,
    pub formation: FormationMark,
    pub certificate_expiry: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alarm {
    /// It may have left since. Zero if etcd could not tell which member is at fault.
    pub member_id: u64,
    pub name: String,
}

impl Alarm {
    /// Reads one of a status's errors, which for an alarm is `memberID:N alarm:NAME`.
    fn parse(line: &str) -> Option<Self> {
        let field = |name| line.split_whitespace().find_map(|word| word.strip_prefix(name));
        let member_id = field("memberID:").and_then(|id| id.parse().ok()).unwrap_or_default();
        Some(Self { member_id, name: field("alarm:")?.into() })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum FormationMark {
    Holds(String),
    Missing,
    /// A CORRUPT alarm refuses reads.
    Unreadable,
}

/// Does not go through raft, so it costs the cluster no write and works without a quorum.
pub async fn report(dialler: &Dialler, member: &Endpoint) -> Result<Report, EtcdError> {
    let request = |mut connection: Connection| async move {
        let status = connection.client.status().await?;
        let formation = match connection.client.get(FORMATION_KEY, Some(GetOptions::new().with_serializable())).await {
            Ok(found) => found.kvs().first().map_or(FormationMark::Missing, |entry| {
                FormationMark::Holds(String::from_utf8_lossy(entry.value()).trim().into())
            }),
            Err(error) if is_corrupt(&error) => FormationMark::Unreadable,
            Err(error) => return Err(error),
        };
        let (cluster_id, member_id) =
            status.header().map_or((0, 0), |header| (header.cluster_id(), header.member_id()));
        let alarms = status.errors().iter().filter_map(|line| Alarm::parse(line)).collect();
        Ok(Report {
            cluster_id,
            member_id,
            leader: status.leader(),
            learner: status.is_learner(),
            term: status.raft_term(),
            committed: status.raft_index(),
            applied: status.raft_applied_index(),
            version: status.version().into(),
            database_bytes: status.db_size().unsigned_abs(),
            alarms,
            formation,
            certificate_expiry: connection.certificate_expiry,
        })
    };
    dialler.call(member, PROBE, request).await
}

fn is_corrupt(error: &etcd_client::Error) -> bool {
    matches!(error, etcd_client::Error::GRpcStatus(status) if status.code() == tonic::Code::DataLoss)
}

/// The member list, as of a moment at which this member was in touch with a quorum.
pub async fn list(dialler: &Dialler, member: &Endpoint) -> Result<Vec<Member>, EtcdError> {
    let request = |mut connection: Connection| async move {
        // The list itself is read locally. A linearizable read first brings the member up to date, even if an
        // alarm then withholds the value.
        match connection.client.get(FORMATION_KEY, None).await {
            Err(error) if !is_corrupt(&error) => return Err(error),
            _ => {}
        }
        let list = connection.client.member_list().await?;
        let member = |member: &etcd_client::Member| Member {
            id: member.id(),
            name: member.name().into(),
            peer_url: member.peer_urls().first().cloned().unwrap_or_default(),
            learner: member.is_learner(),
        };
        Ok(list.members().iter().map(member).collect())
    };
    dialler.call(member, PROBE, request).await
}

/// A change to the cluster.
pub enum Change<'a> {
    /// Write the formation id, unless there is one.
    Mark(&'a str),
    AddLearner {
        peer_url: &'a str,
    },
    Promote(u64),
    Remove(u64),
    /// Only the leader accepts this.
    MoveLeader(u64),
}

pub async fn change(dialler: &Dialler, member: &Endpoint, change: Change<'_>) -> Result<(), EtcdError> {
    let request = |connection: Connection| async move {
        let mut client = connection.client;
        match change {
            Change::Mark(id) => {
                let absent = Compare::create_revision(FORMATION_KEY, CompareOp::Equal, 0);
                client.txn(Txn::new().when([absent]).and_then([TxnOp::put(FORMATION_KEY, id, None)])).await.map(drop)
            }
            Change::AddLearner { peer_url } => {
                client.member_add([peer_url], Some(MemberAddOptions::new().with_is_learner())).await.map(drop)
            }
            Change::Promote(id) => client.member_promote(id).await.map(drop),
            Change::Remove(id) => client.member_remove(id).await.map(drop),
            Change::MoveLeader(id) => client.move_leader(id).await.map(drop),
        }
    };
    dialler.call(member, CHANGE, request).await
}

impl EtcdError {
    /// etcd says this for some seconds after any member has joined or restarted, and while a learner is behind.
    pub fn is_not_yet(&self) -> bool {
        let phrases = ["unhealthy cluster", "in sync with leader", "not enough started members"];
        matches!(self, Self::Refused { message, .. } if phrases.iter().any(|phrase| message.contains(phrase)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alarm_is_read_with_or_without_its_member() {
        let alarm = |member_id, name: &str| Some(Alarm { member_id, name: name.into() });
        assert_eq!(Alarm::parse("memberID:12  alarm:NOSPACE "), alarm(12, "NOSPACE"));
        assert_eq!(Alarm::parse("alarm:CORRUPT"), alarm(0, "CORRUPT"));
        assert_eq!(Alarm::parse("etcdserver: no leader"), None);
    }
}
