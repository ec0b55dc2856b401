//! Streams a member's database, as `etcdctl snapshot save` does, or its changes.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout};

use super::dial::{CHANGE_TIMEOUT, Connections, PROBE_TIMEOUT, grpc_client, request_error};
use super::{transport, watch};
use crate::etcd::client::api::{Snapshot, SnapshotApi, Watch};
use crate::etcd::endpoint::Endpoint;
use crate::etcd::error::EtcdError;

/// How long a member may send nothing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

#[async_trait]
impl SnapshotApi for Connections {
    async fn snapshot(&self, member: &Endpoint) -> Result<Snapshot, EtcdError> {
        let address = member.socket();
        let tls = self
            .stream(member, b"h2", Instant::now() + CHANGE_TIMEOUT)
            .await?;
        let mut client = grpc_client(address, tls, Default::default()).await?;
        let begin = async { Ok((client.status().await?, client.snapshot().await?)) };
        let (status, messages) = timeout(IDLE_TIMEOUT, begin)
            .await
            .map_err(|_| EtcdError::Stalled(address))?
            .map_err(|error| request_error(address, error))?;

        // The stream holds the client, because the connection lasts only as long as that.
        let chunks = stream::try_unfold(
            (client, messages),
            move |(client, mut messages)| async move {
                let message = timeout(IDLE_TIMEOUT, messages.message())
                    .await
                    .map_err(|_| EtcdError::Stalled(address))?
                    .map_err(|error| request_error(address, error))?;
                Ok(message
                    .map(|message| (Bytes::copy_from_slice(message.blob()), (client, messages))))
            },
        );
        Ok(Snapshot {
            member_id: status.header().map_or(0, |header| header.member_id()),
            version: status.version().into(),
            revision: status.header().map_or(0, |header| header.revision()),
            database_bytes: status.db_size().unsigned_abs(),
            chunks: chunks.boxed(),
        })
    }

    async fn watch(&self, member: &Endpoint, after: i64) -> Result<Watch, EtcdError> {
        let address = member.socket();
        let deadline = Instant::now() + PROBE_TIMEOUT;
        let tls = self.stream(member, b"h2", deadline).await?;
        let channel = transport::channel(address, tls, Default::default()).await;
        let channel = channel.map_err(|_| EtcdError::Lost(address))?;
        watch::watch(address, channel, after).await
    }
}
