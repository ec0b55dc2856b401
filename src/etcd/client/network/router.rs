//! Finds a way to a host: its own address, a translated one, or the relay.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};
use tokio_rustls::client::TlsStream;

use super::bastion::BastionLogin;
use super::relay::RelayClient;
use super::{tls, tunnel};
use crate::etcd::client::api::Socket;
use crate::etcd::endpoint::{Credentials, Endpoint};
use crate::etcd::error::{EtcdError, ProxyFault};
use crate::etcd::routes::Routes;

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
    relay: RelayClient,
}

#[derive(Clone, Default)]
struct State {
    routes: Routes,
    bastion: Option<Arc<BastionLogin>>,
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
    pub fn set_routes(&self, routes: Routes) -> bool {
        let mut state = self.state();
        let has_changed = state.routes.proxy != routes.proxy;
        if has_changed {
            state.last_success = None;
            state.bastion = routes.proxy.as_ref().and_then(BastionLogin::shared);
        }
        state.routes = routes;
        has_changed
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

    /// Fails if a firewall drops what the manager sends directly to a port, on which nothing need listen.
    pub async fn try_port(&self, endpoint: &Endpoint, deadline: Instant) -> Result<(), EtcdError> {
        let attempts = endpoint
            .sockets()
            .map(|target| tunnel::direct(target, deadline));
        let results = join_all(attempts).await;
        let is_dropped = |result: &Result<_, _>| matches!(result, Err(EtcdError::Silent(_)));
        if results.iter().all(is_dropped) {
            return Err(EtcdError::Silent(endpoint.socket()));
        }
        Ok(())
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
        ways.extend(
            endpoint
                .sockets()
                .skip(1)
                .map(|other| (Way::Translated, other)),
        );
        // A host that has not enrolled advertises no address yet, so any of its Machine's may be the one.
        let is_guess = matches!(*endpoint.credentials, Credentials::Mailbox(_)) && ways.len() > 1;
        if state.routes.relay.is_some() {
            let targets = endpoint
                .sockets()
                .take(if is_guess { ways.len() } else { 1 });
            ways.extend(targets.map(|target| (Way::Relay, target)));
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
            if !is_guess && is_final(way, proven, &error) {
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
            .by_own_route(state, target, endpoint, protocol, deadline)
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
        state: &State,
        target: SocketAddr,
        endpoint: &Endpoint,
        protocol: &[u8],
        deadline: Instant,
    ) -> Result<Stream, EtcdError> {
        let Some(proxy) = &state.routes.proxy else {
            let tcp = tunnel::direct(target, deadline).await?;
            return tls::handshake(Box::new(tcp), endpoint, protocol, deadline).await;
        };
        let failed = |fault| EtcdError::Proxy {
            address: target,
            proxy: proxy.to_string(),
            fault,
        };
        let Some(bastion) = &state.bastion else {
            let tcp = tunnel::through(proxy, &target.to_string(), deadline).await;
            let socket = Box::new(tcp.map_err(failed)?);
            return tls::handshake(socket, endpoint, protocol, deadline).await;
        };
        let began = Instant::now();
        let opening = bastion.open(target, deadline + SETUP_TIME);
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

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;
    use tokio::net::TcpListener;

    use super::*;
    use crate::pki::MailboxCredentials;

    /// Returns a mailbox whose first address refuses connections, and the listener at its second.
    async fn host_with_two_addresses() -> (Endpoint, TcpListener) {
        let listener = TcpListener::bind("127.0.0.2:0").await.unwrap();
        let second = listener.local_addr().unwrap();
        let credentials = MailboxCredentials::generate(Timestamp::now()).unwrap();
        let credentials = Arc::new(Credentials::Mailbox(credentials));
        let mut endpoint =
            Endpoint::new([127, 0, 0, 3].into(), credentials).or_through(&[second.ip()]);
        endpoint.port = second.port();
        (endpoint, listener)
    }

    #[tokio::test]
    async fn a_mailbox_is_tried_at_its_second_address_although_the_first_refuses() {
        let (endpoint, listener) = host_with_two_addresses().await;
        let router = Router::default();
        router.note_success(Way::Advertised);
        let deadline = Instant::now() + Duration::from_secs(30);
        tokio::select! {
            result = router.connect(&endpoint, b"h2", deadline) => panic!("{:?}", result.err()),
            accepted = listener.accept() => drop(accepted.unwrap()),
        }
    }

    #[tokio::test]
    async fn a_port_that_refuses_connections_is_not_blocked() {
        let (endpoint, _) = host_with_two_addresses().await;
        let deadline = Instant::now() + Duration::from_secs(30);
        assert_eq!(
            Router::default().try_port(&endpoint, deadline).await,
            Ok(())
        );
    }
}
