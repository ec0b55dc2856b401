//! Requests to one member of a cluster.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use etcd_client::{
    AlarmAction, AlarmOptions, AlarmType, CompactionOptions, Compare, CompareOp, DeleteOptions,
    GetOptions, MemberAddOptions, Txn, TxnOp,
};

use super::dial::{CHANGE_TIMEOUT, Connection, Connections, PROBE_TIMEOUT};
use crate::engine::membership::Member;
use crate::etcd::client::api::MemberApi;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::error::EtcdError;
use crate::etcd::keys::{FORMATION_KEY, MAX_KEYS, PREFIX};
use crate::etcd::member::{Alarm, Change, Digest, FormationMark, MemberList, NOSPACE, Report};

/// A peer URL at which no etcd listens.
const UNUSED_PEER_URL: &str = "https://127.0.0.1:1";

#[async_trait]
impl MemberApi for Connections {
    async fn report(&self, member: &Endpoint) -> Result<Report, EtcdError> {
        self.call(member, PROBE_TIMEOUT, |connection| {
            read_report(connection, member.address)
        })
        .await
    }

    async fn member_list(&self, member: &Endpoint) -> Result<MemberList, EtcdError> {
        self.call(member, PROBE_TIMEOUT, read_member_list).await
    }

    async fn roles(&self, member: &Endpoint) -> Result<Vec<String>, EtcdError> {
        let request = |connection: Arc<Connection>| async move {
            Ok(connection
                .client
                .auth_client()
                .role_list()
                .await?
                .roles()
                .to_vec())
        };
        self.call(member, PROBE_TIMEOUT, request).await
    }

    async fn digest(
        &self,
        member: &Endpoint,
        revision: Option<i64>,
        limit: Duration,
    ) -> Result<Digest, EtcdError> {
        let request = |connection: Arc<Connection>| async move {
            let answer = connection
                .client
                .maintenance_client()
                .hash_kv(revision.unwrap_or(0))
                .await?;
            let revision =
                revision.unwrap_or_else(|| answer.header().map_or(0, |header| header.revision()));
            Ok(Digest {
                revision,
                compacted: answer.compact_version(),
                hash: answer.hash(),
            })
        };
        self.call(member, limit, request).await
    }

    async fn change(&self, member: &Endpoint, change: Change) -> Result<(), EtcdError> {
        let limit = match change {
            // These can take minutes, and need nobody to wait for them.
            Change::Compact(_) | Change::Defragment => PROBE_TIMEOUT,
            _ => CHANGE_TIMEOUT,
        };
        self.call(member, limit, |connection| apply_change(connection, change))
            .await
    }
}

async fn read_report(
    connection: Arc<Connection>,
    address: IpAddr,
) -> Result<Report, etcd_client::Error> {
    let mut maintenance = connection.client.maintenance_client();
    let mut kv = connection.client.kv_client();
    // Both requests go out in one packet.
    let (status, found) = futures::join!(
        maintenance.status(),
        kv.get(FORMATION_KEY, Some(GetOptions::new().with_serializable()))
    );
    let status = status?;
    let formation = match found {
        Ok(found) => match found.kvs().first() {
            Some(entry) => FormationMark::Holds(text(entry.value()).trim().into()),
            None => FormationMark::Missing,
        },
        Err(error) if is_corrupt(&error) => FormationMark::Unreadable,
        Err(error) => return Err(error),
    };
    let member_id = status.header().map_or(0, |header| header.member_id());
    let revision = status.header().map_or(0, |header| header.revision());
    let alarms: BTreeSet<_> = status
        .errors()
        .iter()
        .filter_map(|line| Alarm::parse(line))
        .collect();
    let earlier = GetOptions::new()
        .with_serializable()
        .with_revision(revision - 1);
    let compactable = alarms.iter().any(|alarm| alarm.name == NOSPACE)
        && revision > 1
        && kv.get(FORMATION_KEY, Some(earlier)).await.is_ok();
    let database_bytes = status.db_size().unsigned_abs();
    *connection.size.lock().await = Some((member_id, database_bytes));
    Ok(Report {
        address,
        cluster_id: status.header().map_or(0, |header| header.cluster_id()),
        member_id,
        leader: status.leader(),
        learner: status.is_learner(),
        term: status.raft_term(),
        committed: status.raft_index(),
        applied: status.raft_applied_index(),
        revision,
        version: status.version().into(),
        database_bytes,
        free_bytes: database_bytes.saturating_sub(status.raft_used_db_size().unsigned_abs()),
        quota_bytes: u64::try_from(status.db_size_quota())
            .ok()
            .filter(|bytes| *bytes > 0),
        compactable,
        alarms,
        formation,
        certificate_expiry: connection.certificate_expiry,
    })
}

async fn read_member_list(connection: Arc<Connection>) -> Result<MemberList, etcd_client::Error> {
    // The list itself is read locally. A linearizable read first brings the member up to date, even if an
    // alarm then withholds the values.
    let options = GetOptions::new().with_prefix().with_limit(MAX_KEYS);
    let keys = match connection
        .client
        .kv_client()
        .get(PREFIX, Some(options))
        .await
    {
        Ok(mut found) => found.take_kvs(),
        Err(error) if is_corrupt(&error) => Vec::new(),
        Err(error) => return Err(error),
    };
    let list = connection.client.cluster_client().member_list().await?;
    Ok(MemberList {
        members: list.members().iter().map(to_member).collect(),
        keys: keys
            .iter()
            .map(|entry| (text(entry.key()), text(entry.value())))
            .collect(),
    })
}

fn to_member(member: &etcd_client::Member) -> Member {
    Member {
        id: member.id(),
        name: member.name().into(),
        peer_url: member.peer_urls().first().cloned().unwrap_or_default(),
        learner: member.is_learner(),
        reachable_by_peers: false,
    }
}

async fn apply_change(
    connection: Arc<Connection>,
    change: Change,
) -> Result<(), etcd_client::Error> {
    let mut client = connection.client.clone();
    match change {
        Change::Mark(id) => client.txn(put_formation_id_if_absent(id)).await.map(drop),
        Change::Reform(id) => client.txn(replace_formation_id(id)).await.map(drop),
        Change::Put { key, value } => client.put(key, value, None).await.map(drop),
        Change::Delete { key } => client.delete(key, None).await.map(drop),
        Change::AddLearner { peer_url } => {
            let options = MemberAddOptions::new().with_is_learner();
            client.member_add([peer_url], Some(options)).await.map(drop)
        }
        Change::BreakQuorum => client.member_add([UNUSED_PEER_URL], None).await.map(drop),
        Change::Promote(id) => client.member_promote(id).await.map(drop),
        Change::Remove(id) => client.member_remove(id).await.map(drop),
        Change::MoveLeader(id) => client.move_leader(id).await.map(drop),
        Change::Disarm(Alarm { member_id, name }) => {
            let kind = if name == NOSPACE {
                AlarmType::Nospace
            } else {
                AlarmType::Corrupt
            };
            let mut options = AlarmOptions::new();
            options.with_member(member_id);
            client
                .alarm(AlarmAction::Deactivate, kind, Some(options))
                .await
                .map(drop)
        }
        Change::Fence => client
            .alarm(AlarmAction::Activate, AlarmType::Corrupt, None)
            .await
            .map(drop),
        Change::Compact(revision) => {
            let options = CompactionOptions::new().with_physical();
            client.compact(revision, Some(options)).await.map(drop)
        }
        Change::Defragment => client.defragment().await.map(drop),
    }
}

fn put_formation_id_if_absent(id: String) -> Txn {
    let is_absent = Compare::create_revision(FORMATION_KEY, CompareOp::Equal, 0);
    Txn::new()
        .when([is_absent])
        .and_then([TxnOp::put(FORMATION_KEY, id, None)])
}

/// Returns the transaction that sets the formation id and deletes Quorate's other keys, unless the id is set already.
fn replace_formation_id(id: String) -> Txn {
    let is_done = Compare::value(FORMATION_KEY, CompareOp::Equal, id.clone());
    // A transaction may not delete a key that it puts.
    let operations = [
        delete_range(PREFIX.into(), FORMATION_KEY.into()),
        delete_range(format!("{FORMATION_KEY}\0"), format!("{PREFIX}\u{10ffff}")),
        TxnOp::put(FORMATION_KEY, id, None),
    ];
    Txn::new().when([is_done]).or_else(operations)
}

fn delete_range(start: String, end: String) -> TxnOp {
    TxnOp::delete(start, Some(DeleteOptions::new().with_range(end)))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn is_corrupt(error: &etcd_client::Error) -> bool {
    matches!(error, etcd_client::Error::GRpcStatus(status) if status.code() == tonic::Code::DataLoss)
}
