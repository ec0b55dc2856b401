//! Finds out in the background whether the manager could reach a host without the relay, as it must
//! after a lost quorum.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::RemoteHandle;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::dial::PROBE_TIMEOUT;
use super::router::{Router, Way};
use super::transfer::transfer_endpoint;
use crate::etcd::endpoint::{Credentials, Endpoint};
use crate::etcd::error::EtcdError;

const PERIOD: Duration = Duration::from_secs(20);

/// A check that is repeated for as long as one connection lasts.
pub struct RouteCheck {
    result: watch::Receiver<Option<Result<(), EtcdError>>>,
    _task: RemoteHandle<()>,
}

impl RouteCheck {
    /// For a relayed connection, tries the same port by the manager's own route. For any other, tries the port
    /// for transfers, which the relay would hide too. A proxy does not tell a blocked port from a closed one,
    /// and a host that still has a mailbox may be waiting for a transfer, so neither is tried.
    pub fn start(router: &Arc<Router>, endpoint: &Endpoint, way: Way) -> Option<Self> {
        let routes = router.routes();
        let is_member = !matches!(*endpoint.credentials, Credentials::Mailbox(_));
        let checks_transfers = routes.relay.is_some() && routes.proxy.is_none() && is_member;
        if way != Way::Relay && !checks_transfers {
            return None;
        }
        let (router, endpoint) = (router.clone(), endpoint.clone());
        let (sender, result) = watch::channel(None);
        let checks = async move {
            loop {
                let deadline = Instant::now() + PROBE_TIMEOUT;
                sender.send_replace(Some(match way {
                    Way::Relay => router.try_own_route(&endpoint, deadline).await,
                    _ => {
                        router
                            .try_port(&transfer_endpoint(&endpoint), deadline)
                            .await
                    }
                }));
                sleep(PERIOD).await;
            }
        };
        let (task, handle) = checks.remote_handle();
        tokio::spawn(task);
        Some(Self {
            result,
            _task: handle,
        })
    }

    pub fn last_result(&self) -> Option<Result<(), EtcdError>> {
        self.result.borrow().clone()
    }
}
