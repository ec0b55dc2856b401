//! Reaches a host through the Cluster's endpoint, and `bootstrap/relay.sh` on a control-plane host.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::FutureExt;
use futures::future::{BoxFuture, select_ok};
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout_at};

use super::dial::PROBE_TIMEOUT;
use super::tunnel;
use crate::api::network::{CLIENT_PORT, host_of};
use crate::etcd::client::api::Socket;
use crate::etcd::error::EtcdError;
use crate::etcd::routes::{Protocol, Proxy, ProxyLogin, Relay, relay_request};
use crate::workload::Workload;
use crate::workload::addons::Gateway;
use crate::workload::node_list::Access;

/// The relay's port on a host's loopback, where a port-forward to a static pod lands.
const RELAY_PORT: u16 = 2377;
/// How long one host's relay is tried before the next one's is too.
const STAGGER: Duration = Duration::from_millis(400);
const ADVERTISED_URL_ANNOTATION: &str = "kubeadm.kubernetes.io/etcd.advertise-client-urls";
const MAX_LINE: usize = 512;

type Connection = Box<dyn Socket>;

enum Opened {
    /// A relay has taken the request, and has yet to say how it went.
    Asked(Connection),
    /// The connection leads to the target without a relay.
    Through(Connection),
}

/// No relay has taken the request.
struct NoRelay;

#[derive(Default)]
pub struct RelayClient {
    workload: Workload,
}

impl RelayClient {
    /// Opens a connection to `target`. Without an error, there was no relay to ask.
    pub async fn open(
        &self,
        relay: &Relay,
        target: SocketAddr,
        deadline: Instant,
    ) -> Result<Connection, Option<EtcdError>> {
        let mut attempts = vec![
            self.ask_by_port_forward(&relay.access, target, deadline)
                .boxed(),
        ];
        if let Some(key) = &relay.stand_in_key {
            attempts.push(ask_stand_in(&relay.access, key, target, deadline).boxed());
        }
        let mut connection = match timeout_at(deadline, select_ok(attempts)).await {
            Ok(Ok((Opened::Asked(connection), _))) => connection,
            Ok(Ok((Opened::Through(connection), _))) => return Ok(connection),
            _ => return Err(None),
        };
        let deadline = deadline.min(Instant::now() + PROBE_TIMEOUT);
        match timeout_at(deadline, read_line(&mut connection)).await {
            Ok(Ok(line)) if line == "connected" => Ok(connection),
            // These are bash's own words.
            Ok(Ok(line)) if line.ends_with("Connection refused") => {
                Err(Some(EtcdError::Closed(target)))
            }
            _ => Err(Some(EtcdError::Silent(target))),
        }
    }

    /// Asks the relays beside the API servers in turn, first those that are likely to last.
    async fn ask_by_port_forward(
        &self,
        access: &Access,
        target: SocketAddr,
        deadline: Instant,
    ) -> Result<Opened, NoRelay> {
        let limit = deadline.saturating_duration_since(Instant::now());
        let listing = self.workload.call(access, limit, |client| async move {
            let api = Api::<Pod>::namespaced(client, "kube-system");
            let components = format!("kube-apiserver,etcd,{}", Gateway::NAME);
            let selector = ListParams::default()
                .labels(&format!("component in ({components}),tier=control-plane"));
            Ok((api.list(&selector).await?.items, api))
        });
        let (mut pods, api) = listing.await.map_err(|_| NoRelay)?;
        pods.sort_by_key(|pod| Reverse((is_ready(pod), pod.creation_timestamp())));
        let mut attempts: Vec<BoxFuture<_>> = Vec::new();
        let through = pods
            .iter()
            .filter_map(|pod| Some((pod, port_to(pod, target)?)));
        let relays = pods.iter().filter(|pod| component(pod) == "kube-apiserver");
        let relays = relays.map(|pod| (pod, RELAY_PORT));
        for ((pod, port), turn) in through.chain(relays).zip(0..) {
            let api = &api;
            attempts.push(Box::pin(async move {
                sleep(STAGGER * turn).await;
                let forwarder = api.portforward(&pod.name_any(), &[port]).await;
                let stream = forwarder.map_err(|_| NoRelay)?.take_stream(port);
                let connection = Box::new(stream.ok_or(NoRelay)?);
                if port != RELAY_PORT {
                    return Ok(Opened::Through(connection));
                }
                ask(connection, target, None).await
            }));
        }
        if attempts.is_empty() {
            return Err(NoRelay);
        }
        let (connection, _) = select_ok(attempts).await?;
        Ok(connection)
    }
}

fn component(pod: &Pod) -> &str {
    pod.labels().get("component").map_or("", String::as_str)
}

/// Returns the port at which a pod leads to the target. Hosts that kubeadm set up have no relay, but
/// their members are pods, and a gateway on them reaches the first host that has one.
fn port_to(pod: &Pod, target: SocketAddr) -> Option<u16> {
    let is_target = |address: &String| address.parse() == Ok(target.ip());
    match component(pod) {
        "etcd" if target.port() == CLIENT_PORT => {
            let url = pod.annotations().get(ADVERTISED_URL_ANNOTATION)?;
            is_target(&host_of(url).into()).then_some(CLIENT_PORT)
        }
        Gateway::NAME if is_ready(pod) => {
            let (_, local) = Gateway::PORTS
                .into_iter()
                .find(|(port, _)| *port == target.port())?;
            is_target(pod.annotations().get(Gateway::TARGET_ANNOTATION)?).then_some(local)
        }
        _ => None,
    }
}

fn is_ready(pod: &Pod) -> bool {
    let conditions = pod.status.iter().flat_map(|status| &status.conditions);
    conditions
        .flatten()
        .any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Asks the relay that has the API server's port on whichever host the endpoint leads to.
async fn ask_stand_in(
    access: &Access,
    key: &str,
    target: SocketAddr,
    deadline: Instant,
) -> Result<Opened, NoRelay> {
    let endpoint = &access.network.endpoint;
    let tcp = match access.proxy().await.map_err(|_| NoRelay)? {
        Some(url) => {
            let proxy = egress_proxy(&url, access).ok_or(NoRelay)?;
            tunnel::through(&proxy, endpoint, deadline).await.ok()
        }
        None => TcpStream::connect(endpoint).await.ok(),
    };
    let tcp = tcp.ok_or(NoRelay)?;
    tcp.set_nodelay(true).ok();
    ask(Box::new(tcp), target, Some(key)).await
}

/// Translates the URL in `HTTPS_PROXY`, which may have a percent-encoded login.
fn egress_proxy(url: &Uri, access: &Access) -> Option<Proxy> {
    let matcher = Matcher::builder().all(url.to_string()).build();
    let parsed = matcher.intercept(&access.network.url().parse().ok()?)?;
    let (protocol, default_port, login) = match parsed.uri().scheme_str()? {
        "http" => {
            let header = parsed.basic_auth().and_then(|header| header.to_str().ok());
            let pair = header.and_then(|header| {
                let bytes = BASE64_STANDARD.decode(header.strip_prefix("Basic ")?);
                let text = String::from_utf8(bytes.ok()?).ok()?;
                let (user, password) = text.split_once(':')?;
                Some((user.to_string(), password.to_string()))
            });
            (Protocol::Connect, 80, pair)
        }
        "socks5" | "socks5h" => {
            let pair = parsed.raw_auth();
            let pair = pair.map(|(user, password)| (user.into(), password.into()));
            (Protocol::Socks5, 1080, pair)
        }
        _ => return None,
    };
    let login = login.map(|(user, password)| ProxyLogin::Password { user, password });
    let port = parsed.uri().port_u16().unwrap_or(default_port);
    Some(Proxy::new(protocol, parsed.uri().host()?, port, login))
}

/// Sends the request, and waits until the other end shows that it is a relay.
async fn ask(
    mut connection: Connection,
    target: SocketAddr,
    key: Option<&str>,
) -> Result<Opened, NoRelay> {
    let request = relay_request(target, key);
    let sent = connection.write_all(request.as_bytes()).await;
    sent.map_err(|_| NoRelay)?;
    if read_line(&mut connection).await? != "connecting" {
        return Err(NoRelay);
    }
    Ok(Opened::Asked(connection))
}

/// Reads byte by byte, since what follows the line belongs to TLS.
async fn read_line(connection: &mut Connection) -> Result<String, NoRelay> {
    let mut line = String::new();
    while line.len() < MAX_LINE {
        match connection.read_u8().await.map_err(|_| NoRelay)? {
            b'\n' => return Ok(line),
            byte => line.push(byte.into()),
        }
    }
    Err(NoRelay)
}
