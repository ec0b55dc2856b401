//! Opens and keeps the connections to one cluster's hosts.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::error::Error as _;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use etcd_client::Client;
use futures::FutureExt;
use futures::future::RemoteHandle;
use k8s_openapi::jiff::Timestamp;
use tokio::io::AsyncReadExt;
use tokio::net::lookup_host;
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::reports::Reports;
use super::router::{Router, Stream, Way};
use super::{tls, transport};
use crate::etcd::client::api::EtcdClient;
use crate::etcd::endpoint::{Credentials, Endpoint};
use crate::etcd::error::{EtcdError, REJECTS_OURS};
use crate::etcd::routes::{RouteState, Routes};
use crate::pki;

/// The time for a probe of a host, connecting included. Three of these in a row must fit in the 10 s within which
/// status shows a failure.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// The time for a change. etcd gives up on one by itself after 7 s.
pub const CHANGE_TIMEOUT: Duration = Duration::from_secs(8);
/// How often the manager's own route is tried while a connection goes through the relay.
const ROUTE_CHECK_PERIOD: Duration = Duration::from_secs(20);

/// An address and the trusted CAs, which tell connections to one address apart.
pub type Key = (SocketAddr, String);

pub fn key(endpoint: &Endpoint) -> Key {
    (endpoint.socket(), endpoint.credentials.trust())
}

pub struct Connection {
    pub client: Client,
    /// A number that no other connection of the same `Connections` has.
    number: u64,
    /// When the server's certificate expires.
    pub certificate_expiry: Option<Timestamp>,
    /// The member's id and the size of its database, as of its last report.
    pub size: Mutex<Option<(u64, u64)>>,
    way: Way,
    /// Set if the way is the relay.
    relayed: Option<Relayed>,
}

/// What is watched while a connection goes through the relay.
struct Relayed {
    /// Whether the connection has ended, as all do together when their API server or relay goes.
    has_ended: Arc<AtomicBool>,
    /// What came of the last attempt to reach the same host by the manager's own route.
    own_route: watch::Receiver<Option<Result<(), EtcdError>>>,
    _check: RemoteHandle<()>,
}

impl Relayed {
    fn watch(router: Arc<Router>, endpoint: Endpoint, has_ended: Arc<AtomicBool>) -> Self {
        let (result, own_route) = watch::channel(None);
        let check = async move {
            loop {
                let deadline = Instant::now() + PROBE_TIMEOUT;
                result.send_replace(Some(router.try_own_route(&endpoint, deadline).await));
                sleep(ROUTE_CHECK_PERIOD).await;
            }
        };
        let (task, check) = check.remote_handle();
        tokio::spawn(task);
        Self {
            has_ended,
            own_route,
            _check: check,
        }
    }

    fn is_obsolete(&self) -> bool {
        self.has_ended.load(Ordering::Relaxed) || *self.own_route.borrow() == Some(Ok(()))
    }
}

/// One cluster's connections. Each goes to exactly one etcd and is never redirected.
#[derive(Default)]
pub struct Connections {
    open: Mutex<HashMap<Key, Arc<Connection>>>,
    /// The hosts whose last request timed out.
    silent: Mutex<HashSet<SocketAddr>>,
    silent_host_tried: Notify,
    pub(super) router: Arc<Router>,
    pub(super) reports: Reports,
    connections_made: AtomicU64,
}

#[async_trait]
impl EtcdClient for Connections {
    fn fresh(&self) -> Box<dyn EtcdClient> {
        Box::new(Self::default())
    }

    async fn routes(&self) -> Routes {
        self.router.routes()
    }

    async fn set_routes(&self, routes: Routes) {
        if self.router.set_routes(routes).await {
            self.open.lock().await.clear();
        }
    }

    async fn route_state(&self) -> RouteState {
        let open = self.open.lock().await;
        let mut errors = Vec::new();
        for relayed in open.values().filter_map(|open| open.relayed.as_ref()) {
            errors.push(relayed.own_route.borrow().clone().and_then(Result::err));
        }
        let stable_order = |error: &Option<EtcdError>| error.as_ref().map(ToString::to_string);
        match errors.into_iter().max_by_key(stable_order) {
            Some(error) => RouteState::Relayed(error),
            None if open.is_empty() => RouteState::Unknown,
            None => RouteState::Own,
        }
    }

    async fn resolve(&self, host: &str) -> Vec<IpAddr> {
        let Ok(Ok(sockets)) = timeout(PROBE_TIMEOUT, lookup_host((host, 0))).await else {
            return Vec::new();
        };
        let addresses: BTreeSet<_> = sockets.map(|socket| socket.ip()).collect();
        addresses.into_iter().collect()
    }

    async fn keep_only(&self, endpoints: &[&Endpoint]) {
        let keys: Vec<_> = endpoints.iter().copied().map(key).collect();
        self.open.lock().await.retain(|open, connection| {
            keys.contains(open)
                && !connection
                    .relayed
                    .as_ref()
                    .is_some_and(Relayed::is_obsolete)
        });
        let mut silent = self.silent.lock().await;
        silent.retain(|silent| keys.iter().any(|(address, _)| address == silent));
    }

    async fn connection_number(&self, member: &Endpoint) -> Option<u64> {
        let open = self.open.lock().await;
        open.get(&key(member)).map(|connection| connection.number)
    }

    async fn database_sizes(&self) -> HashMap<u64, u64> {
        let mut sizes = HashMap::new();
        for connection in self.open.lock().await.values() {
            sizes.extend(*connection.size.lock().await);
        }
        sizes
    }

    async fn tries_a_silent_host(&self) {
        self.silent_host_tried.notified().await;
    }
}

impl Connections {
    /// Opens a TLS stream that is not kept.
    pub(super) async fn stream(
        &self,
        endpoint: &Endpoint,
        protocol: &[u8],
        deadline: Instant,
    ) -> Result<Stream, EtcdError> {
        let (stream, _) = self.router.connect(endpoint, protocol, deadline).await?;
        Ok(stream)
    }

    /// Runs `request` on a connection to `endpoint`. The request is not repeated: the caller observes again first.
    pub(super) async fn call<T, F>(
        &self,
        endpoint: &Endpoint,
        limit: Duration,
        request: impl FnOnce(Arc<Connection>) -> F,
    ) -> Result<T, EtcdError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let address = endpoint.socket();
        let deadline = Instant::now() + limit;
        if self.silent.lock().await.contains(&address) {
            self.silent_host_tried.notify_waiters();
        }
        let is_new = self.connection_number(endpoint).await.is_none();
        let mut result = self.attempt(endpoint, deadline, request).await;
        if is_new
            && matches!(result, Err(EtcdError::Lost(_)))
            && Box::pin(self.is_certificate_rejected(endpoint, deadline)).await
        {
            result = Err(EtcdError::Tls(address, REJECTS_OURS.into()));
        }
        let mut silent = self.silent.lock().await;
        if result.is_err() && deadline <= Instant::now() {
            silent.insert(address);
        } else {
            silent.remove(&address);
        }
        result
    }

    /// Returns whether the server refuses the manager's certificate. With TLS 1.3 it says so only after the handshake, and a
    /// request that is already on its way may find the connection closed first. So this connects again, and only listens.
    async fn is_certificate_rejected(&self, endpoint: &Endpoint, deadline: Instant) -> bool {
        if matches!(*endpoint.credentials, Credentials::Mailbox(_)) {
            return false;
        }
        let Ok(mut stream) = self.stream(endpoint, b"h2", deadline).await else {
            return false;
        };
        let first_byte = timeout_at(deadline, stream.read_u8()).await;
        matches!(first_byte, Ok(Err(error)) if tls::is_rejection(&error))
    }

    async fn attempt<T, F>(
        &self,
        endpoint: &Endpoint,
        deadline: Instant,
        request: impl FnOnce(Arc<Connection>) -> F,
    ) -> Result<T, EtcdError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let address = endpoint.socket();
        let key = key(endpoint);
        let kept = self.open.lock().await.get(&key).cloned();
        let was_open = kept.is_some();
        let connection = match kept {
            Some(connection) => connection,
            // A handshake's state is large, and every probe would carry room for it.
            None => Box::pin(self.connect(endpoint, deadline)).await?,
        };
        // The relay or a bastion may have taken all the time.
        let deadline = deadline.max(Instant::now() + PROBE_TIMEOUT / 2);
        let result = match timeout_at(deadline, request(connection.clone())).await {
            Ok(result) => result.map_err(|error| request_error(address, error)),
            Err(_) if was_open => Err(EtcdError::Silent(address)),
            Err(_) => Err(EtcdError::Stalled(address)),
        };
        if result.is_ok() {
            self.router.note_success(connection.way);
        }
        let mut open = self.open.lock().await;
        match result {
            Ok(_) | Err(EtcdError::Refused { .. }) => open.insert(key, connection),
            Err(_) => open.remove(&key),
        };
        result
    }

    async fn connect(
        &self,
        endpoint: &Endpoint,
        deadline: Instant,
    ) -> Result<Arc<Connection>, EtcdError> {
        let (tls, way) = self.router.connect(endpoint, b"h2", deadline).await?;
        let has_ended = Arc::<AtomicBool>::default();
        let (_, session) = tls.get_ref();
        let certificate_expiry = session
            .peer_certificates()
            .and_then(|chain| pki::expiry(chain.first()?));
        Ok(Arc::new(Connection {
            client: grpc_client(endpoint.socket(), tls, has_ended.clone()).await?,
            number: self.connections_made.fetch_add(1, Ordering::Relaxed),
            certificate_expiry,
            size: Mutex::default(),
            way,
            relayed: (way == Way::Relay)
                .then(|| Relayed::watch(self.router.clone(), endpoint.clone(), has_ended)),
        }))
    }
}

pub(super) async fn grpc_client(
    address: SocketAddr,
    tls: Stream,
    has_ended: Arc<AtomicBool>,
) -> Result<Client, EtcdError> {
    let channel = transport::channel(address, tls, has_ended)
        .await
        .map_err(|_| EtcdError::Lost(address))?;
    Client::from_channel(channel, None)
        .await
        .map_err(|_| EtcdError::Lost(address))
}

pub(super) fn request_error(address: SocketAddr, error: etcd_client::Error) -> EtcdError {
    match error {
        // A status with a source was made on the client's side, from a transport error.
        etcd_client::Error::GRpcStatus(status) if status.source().is_none() => EtcdError::Refused {
            address,
            code: status.code(),
            message: status.message().into(),
        },
        _ => EtcdError::Lost(address),
    }
}
