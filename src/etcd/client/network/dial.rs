//! Opens and keeps the connections to one cluster's hosts.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::error::Error as _;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use etcd_client::Client;
use k8s_openapi::jiff::Timestamp;
use tokio::io::AsyncReadExt;
use tokio::net::lookup_host;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout, timeout_at};

use super::reports::Reports;
use super::route_check::RouteCheck;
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
    /// Whether the connection has ended, as all relayed ones do together when their API server or relay goes.
    has_ended: Arc<AtomicBool>,
    route_check: Option<RouteCheck>,
}

impl Connection {
    fn route_result(&self) -> Option<Result<(), EtcdError>> {
        self.route_check.as_ref()?.last_result()
    }

    /// Whether the connection goes through the relay, and has ended or no longer needs to.
    fn is_obsolete(&self) -> bool {
        self.way == Way::Relay
            && (self.has_ended.load(Ordering::Relaxed) || self.route_result() == Some(Ok(())))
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
        if self.router.set_routes(routes) {
            self.open.lock().await.clear();
        }
    }

    async fn route_state(&self) -> RouteState {
        let open = self.open.lock().await;
        let (relayed, own): (Vec<_>, Vec<_>) =
            open.values().partition(|open| open.way == Way::Relay);
        let error_of = |connection: &&Arc<Connection>| connection.route_result()?.err();
        let first_error = |connections: &[&Arc<Connection>]| {
            let errors = connections.iter().filter_map(error_of);
            errors.min_by_key(ToString::to_string)
        };
        if !relayed.is_empty() {
            return RouteState::Relayed(first_error(&relayed));
        }
        let results: Vec<_> = own
            .iter()
            .filter(|open| open.route_check.is_some())
            .map(|open| open.route_result())
            .collect();
        if own.is_empty() || results.contains(&None) {
            return RouteState::Unknown;
        }
        // One silent host may have died just now.
        let blocked = first_error(&own).filter(|_| !results.contains(&Some(Ok(()))));
        blocked.map_or(RouteState::Own, RouteState::NoTransfers)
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
        self.open
            .lock()
            .await
            .retain(|open, connection| keys.contains(open) && !connection.is_obsolete());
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
            has_ended,
            route_check: RouteCheck::start(&self.router, endpoint, way),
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
