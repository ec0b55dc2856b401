//! Every request to an etcd. Callers use a `Dialler`, `api` lists the requests, and `network` makes them.

pub mod api;
#[cfg(feature = "program")]
mod network;

use std::ops::Deref;

use tokio::sync::Mutex;

use crate::etcd::hashes::Comparison;
use api::EtcdClient;

/// One cluster's client. It has the methods of `EtcdClient`, and by default reaches real members.
pub struct Dialler {
    client: Box<dyn EtcdClient>,
    /// The last comparison of the members' data that was made over these connections.
    pub comparison: Mutex<Option<Comparison>>,
}

impl Deref for Dialler {
    type Target = dyn EtcdClient;

    fn deref(&self) -> &Self::Target {
        self.client.as_ref()
    }
}

impl Dialler {
    pub fn new(client: Box<dyn EtcdClient>) -> Self {
        Self {
            client,
            comparison: Mutex::default(),
        }
    }

    /// Returns a dialler with the same implementation, and no route, connections or other state.
    pub fn fresh(&self) -> Self {
        Self::new(self.client.fresh())
    }

    /// Returns a dialler with the same routes and no connections.
    pub async fn with_same_route(&self) -> Self {
        let twin = self.fresh();
        twin.set_routes(self.routes().await).await;
        twin
    }
}
