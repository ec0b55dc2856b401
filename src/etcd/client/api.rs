//! The requests that a `Dialler` makes, by the service that answers them.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::etcd::endpoint::Endpoint;
use crate::etcd::enrolment::Contents;
use crate::etcd::error::EtcdError;
use crate::etcd::history::Watched;
use crate::etcd::member::{Change, Digest, MemberList, Report};
use crate::etcd::report::Heard;
use crate::etcd::routes::{RouteState, Routes};

/// A client of one cluster's members and hosts.
#[async_trait]
pub trait EtcdClient: MemberApi + MetricsApi + MailboxApi + SnapshotApi + TransferApi {
    /// Returns a client of the same kind, with no state.
    fn fresh(&self) -> Box<dyn EtcdClient>;

    async fn routes(&self) -> Routes;

    /// Makes all further connections by these routes.
    async fn set_routes(&self, routes: Routes);

    async fn route_state(&self) -> RouteState;

    /// Returns a host's addresses in a stable order, or none if its name does not resolve in time.
    async fn resolve(&self, host: &str) -> Vec<IpAddr>;

    /// Closes the connections to all other endpoints.
    async fn keep_only(&self, endpoints: &[&Endpoint]);

    /// Returns the number of the open connection to a member. While it stays the same, the member has not restarted.
    async fn connection_number(&self, member: &Endpoint) -> Option<u64>;

    /// Returns the database sizes by member id, for the members that answered when last asked.
    async fn database_sizes(&self) -> HashMap<u64, u64>;

    /// Returns when a request next goes to a host that left the last one unanswered, so that a long wait is likely.
    async fn tries_a_silent_host(&self);
}

/// A member's gRPC services.
#[async_trait]
pub trait MemberApi: Send + Sync {
    /// Returns the member's status. This does not go through raft, so it costs no write and works without a quorum.
    async fn report(&self, member: &Endpoint) -> Result<Report, EtcdError>;

    /// Returns the member list and Quorate's keys, as of a moment at which this member was in touch with a quorum.
    async fn member_list(&self, member: &Endpoint) -> Result<MemberList, EtcdError>;

    /// Returns the names of etcd's roles. Unlike the other reads, this one adds an entry to etcd's log.
    async fn roles(&self, member: &Endpoint) -> Result<Vec<String>, EtcdError>;

    /// Has the member hash its whole database, up to a revision or else to its latest.
    async fn digest(
        &self,
        member: &Endpoint,
        revision: Option<i64>,
        limit: Duration,
    ) -> Result<Digest, EtcdError>;

    async fn change(&self, member: &Endpoint, change: Change) -> Result<(), EtcdError>;
}

/// What only a member's metrics tell.
#[async_trait]
pub trait MetricsApi: Send + Sync {
    /// Returns those of the members `among` that are in touch with this one.
    async fn peers(
        &self,
        member: &Endpoint,
        among: &BTreeSet<u64>,
    ) -> Result<BTreeSet<u64>, EtcdError>;

    /// Returns the member's quota, or etcd's default if it does not tell. Before 3.6 only its metrics have the quota.
    async fn quota(&self, member: &Endpoint) -> u64;

    /// Returns whether the member is sending a snapshot, to Quorate or to anyone.
    async fn is_sending_snapshot(&self, member: &Endpoint) -> bool;
}

/// A host's mailbox. `enrolment` has what goes through it.
#[async_trait]
pub trait MailboxApi: Send + Sync {
    async fn read_mailbox(&self, mailbox: &Endpoint) -> Result<Contents, EtcdError>;

    async fn answer_mailbox(&self, mailbox: &Endpoint, reply: String) -> Result<(), EtcdError>;
}

#[async_trait]
pub trait SnapshotApi: Send + Sync {
    /// Streams a member's database, which needs no leader. The stream has a connection of its own, so that a slow reader
    /// holds up no probe.
    async fn snapshot(&self, member: &Endpoint) -> Result<Snapshot, EtcdError>;

    /// Streams the revisions that follow `after`, also on a connection of its own.
    async fn watch(&self, member: &Endpoint, after: i64) -> Result<Watch, EtcdError>;
}

/// A host's port 2378, where `bootstrap/report.sh` reports, `bootstrap/rescue.sh` offers a snapshot and
/// `bootstrap/restore.sh` takes one.
#[async_trait]
pub trait TransferApi: Send + Sync {
    /// Returns what the host last said of its bootstrap. This never waits, and has the host asked again meanwhile.
    async fn bootstrap_report(&self, host: &Endpoint) -> Heard;

    /// Returns the revision of the snapshot that the host offers, if it offers one.
    async fn offer(&self, host: &Endpoint) -> Option<i64>;

    /// Streams the snapshot that the host offers. Only the snapshot's checksum tells whether it came whole.
    async fn fetch_offered_data(&self, host: &Endpoint) -> Result<Chunks, EtcdError>;

    /// Connects to a host that waits for a snapshot.
    async fn open_upload(&self, host: &Endpoint) -> Result<Box<dyn Socket>, EtcdError>;
}

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub type Watch = BoxStream<'static, Result<Watched, EtcdError>>;

pub type Chunks = BoxStream<'static, Result<Bytes, EtcdError>>;

/// A member's database followed by its SHA-256, with what the member said of itself just before.
pub struct Snapshot {
    pub member_id: u64,
    pub version: String,
    pub revision: i64,
    pub database_bytes: u64,
    pub chunks: Chunks,
}

impl Stream for Snapshot {
    type Item = Result<Bytes, EtcdError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.chunks.poll_next_unpin(context)
    }
}
