//! Finds a way to a host: its own address, a translated one, or the relay.

use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};
use tokio_rustls::client::TlsStream;

use super::bastion::BastionLogin;
use super::relay::RelayClient;
use super::{tls, tunnel};
use crate::etcd::client::api::Socket;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::error::{EtcdError, ProxyFault};
use crate::etcd::routes::{ProxyLogin, Routes};

/// How long the way that last worked is tried alone.
const HEAD_START: Duration = Duration::from_millis(300);
/// What the relay and a bastion get beyond a request's time, for their own handshakes.
const SETUP_TIME: Duration = Duration::from_secs(2);
/// For this long after the manager's own route has worked, a silent host is not worth that wait.
const RECENTLY: Duration = Duration::from_secs(10);

pub type Stream = TlsStream<Box<dyn Socket>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// To the address that the host advertises, directly or through the proxy.
    Advertised,
    /// The same, to another address of its Machine.
    Translated,
    Relay,
}

/// An attempt's error. A relay that cannot be reached says nothing of the host, and so has none.
type Failure = Option<EtcdError>;

/// One cluster's routes.
#[derive(Default)]
pub struct Router {
    state: Mutex<State>,
    bastion: BastionLogin,
    relay: RelayClient,
}

#[derive(Clone, Default)]
struct State {
    routes: Routes,
    last_success: Option<(Way, Instant)>,
}

impl Router {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn routes(&self) -> Routes {
        self.state().routes.clone()
    }

    /// Returns whether the proxy has changed.
    pub async fn set_routes(&self, routes: Routes) -> bool {
        let proxy = routes.proxy.clone();
        let before = std::mem::replace(&mut self.state().routes, routes);
        if before.proxy == proxy {
            return false;
        }
        self.state().last_success = None;
        self.bastion.log_out().await;
        true
    }

    pub fn note_success(&self, way: Way) {
        self.state().last_success = Some((way, Instant::now()));
    }

    /// Opens a TLS connection by whichever way gets there first. TLS decides, since on the manager's
    /// network a host's private address may be somebody else's.
    pub async fn connect(
        &self,
        endpoint: &Endpoint,
        protocol: &[u8],
        deadline: Instant,
    ) -> Result<(Stream, Way), EtcdError> {
        let state = self.state().clone();
        self.race(&state, endpoint, protocol, deadline).await
    }

    /// Tries the manager's own route alone.
    pub async fn try_own_route(
        &self,
        endpoint: &Endpoint,
        deadline: Instant,
    ) -> Result<(), EtcdError> {
        let mut state = self.state().clone();
        state.routes.relay = None;
        let attempt = self.race(&state, endpoint, b"h2", deadline);
        attempt.await.map(drop)
    }

    async fn race(
        &self,
        state: &State,
        endpoint: &Endpoint,
        protocol: &[u8],
        deadline: Instant,
    ) -> Result<(Stream, Way), EtcdError> {
        let proven = state.last_success.map(|(way, _)| way);
        let mut ways = vec![(Way::Advertised, endpoint.socket())];
        for address in &endpoint.translated {
            ways.push((Way::Translated, SocketAddr::new(*address, endpoint.port)));
        }
        if state.routes.relay.is_some() {
            ways.push((Way::Relay, endpoint.socket()));
        }
        let first = proven.filter(|proven| ways.iter().any(|(way, _)| way == proven));
        let start = |way, target, delay| async move {
            if delay {
                sleep(HEAD_START).await;
            }
            let attempt = self.attempt(state, (way, target), endpoint, protocol, deadline);
            (way, Box::pin(attempt).await)
        };
        let mut attempts = FuturesUnordered::new();
        for (way, target) in ways {
            attempts.push(start(way, target, way != first.unwrap_or(Way::Advertised)));
        }

        let mut errors = Vec::new();
        while let Some((way, result)) = attempts.next().await {
            let error = match result {
                Ok(stream) => {
                    self.note_success(way);
                    return Ok((stream, way));
                }
                Err(Some(error)) => error,
                Err(None) => continue,
            };
            if is_final(way, proven, &error) {
                return Err(error);
            }
            // A booting host may start to listen while another way keeps us waiting.
            if way == Way::Advertised
                && matches!(error, EtcdError::Closed(_))
                && !attempts.is_empty()
            {
                attempts.push(start(way, endpoint.socket(), true));
            }
            errors.push((way, error));
        }
        let most_telling = errors.into_iter().min_by_key(|(way, error)| {
            let is_silence = matches!(error, EtcdError::Silent(_));
            (Some(*way) != proven, is_silence, *way != Way::Advertised)
        });
        Err(most_telling.map_or(EtcdError::Silent(endpoint.socket()), |(_, error)| error))
    }

    async fn attempt(
        &self,
        state: &State,
        (way, target): (Way, SocketAddr),
        endpoint: &Endpoint,
        protocol: &[u8],
        deadline: Instant,
    ) -> Result<Stream, Failure> {
        if let (Way::Relay, Some(relay)) = (way, &state.routes.relay) {
            let own_route_works = state
                .last_success
                .is_some_and(|(way, time)| way != Way::Relay && time.elapsed() < RECENTLY);
            let extra = if own_route_works {
                Duration::ZERO
            } else {
                SETUP_TIME
            };
            let socket = self.relay.open(relay, target, deadline + extra).await?;
            let deadline = deadline.max(Instant::now() + SETUP_TIME);
            return Ok(tls::handshake(socket, endpoint, protocol, deadline).await?);
        }
        let result = self
            .by_own_route(&state.routes, target, endpoint, protocol, deadline)
            .await;
        result.map_err(|error| match (way, error) {
            // The address may be that of another interface, on which etcd does not listen.
            (Way::Translated, EtcdError::Closed(_) | EtcdError::Silent(_)) => {
                Some(EtcdError::Silent(endpoint.socket()))
            }
            (_, error) => Some(error),
        })
    }

    async fn by_own_route(
        &self,
        routes: &Routes,
        target: SocketAddr,
        endpoint: &Endpoint,
        protocol: &[u8],
        deadline: Instant,
    ) -> Result<Stream, EtcdError> {
        let Some(proxy) = &routes.proxy else {
            let tcp = tunnel::direct(target, deadline).await?;
            return tls::handshake(Box::new(tcp), endpoint, protocol, deadline).await;
        };
        let failed = |fault| EtcdError::Proxy {
            address: target,
            proxy: proxy.to_string(),
            fault,
        };
        let Some(ProxyLogin::Ssh { login, host_keys }) = &proxy.login else {
            let tcp = tunnel::through(proxy, &target.to_string(), deadline).await;
            let socket = Box::new(tcp.map_err(failed)?);
            return tls::handshake(socket, endpoint, protocol, deadline).await;
        };
        let began = Instant::now();
        let opening = self
            .bastion
            .open(login, host_keys, target, deadline + SETUP_TIME);
        let socket = Box::new(opening.await.map_err(failed)?);
        match tls::handshake(socket, endpoint, protocol, deadline + began.elapsed()).await {
            // ssh accepts a connection before it knows whether the host does.
            Err(EtcdError::Lost(_) | EtcdError::NotServing(_)) => Err(failed(ProxyFault::NoWay)),
            result => result,
        }
    }
}

/// Whether an error is the host's own answer, so that no other way could do better.
fn is_final(way: Way, proven: Option<Way>, error: &EtcdError) -> bool {
    let is_answer = matches!(error, EtcdError::Closed(_) | EtcdError::Tls(..));
    is_answer && (way == Way::Relay || (way == Way::Advertised && proven == Some(way)))
}
