//! The client of real members and hosts, which a `Dialler` has by default.

mod bastion;
mod dial;
mod mailbox;
mod member;
mod metrics;
mod relay;
mod reports;
mod route_check;
mod router;
mod snapshot;
mod tls;
mod transfer;
mod transport;
mod tunnel;
mod watch;

use futures::Stream;

use super::Dialler;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::error::EtcdError;

impl Default for Dialler {
    fn default() -> Self {
        Self::new(Box::new(dial::Connections::default()))
    }
}

impl Dialler {
    /// Sends a snapshot to a host that restores. The host's mailbox tells what became of the snapshot.
    pub async fn upload<E: From<EtcdError>>(
        &self,
        host: &Endpoint,
        chunks: impl Stream<Item = Result<Vec<u8>, E>> + Unpin,
    ) -> Result<(), E> {
        transfer::upload(self.open_upload(host).await?, host, chunks).await
    }
}
