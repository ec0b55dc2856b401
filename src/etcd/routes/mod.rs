//! The ways from the manager to one cluster's hosts. No I/O.

mod proxy;

use aws_lc_rs::digest::{SHA256, digest};

use super::error::EtcdError;
use crate::workload::node_list::Access;
pub use proxy::{Protocol, Proxy, ProxyError, ProxyLogin};

/// The manager's own route to a host is direct, or through the proxy. The relay serves where that
/// route does not.
#[derive(Clone, Default)]
pub struct Routes {
    pub proxy: Option<Proxy>,
    pub relay: Option<Relay>,
}

/// The relay on a control plane's hosts, which the Cluster's endpoint leads to.
#[derive(Clone)]
pub struct Relay {
    pub access: Access,
    /// The key of the relay that stands in for the API server, until the cluster has had one.
    pub stand_in_key: Option<String>,
}

/// Which way the open connections go.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum RouteState {
    /// There is no connection, or its route is still being checked.
    #[default]
    Unknown,
    Own,
    /// The manager's own route leads to etcd, and not to the port for a restore's data.
    NoTransfers(EtcdError),
    /// Some go through the relay, and so last only as long as the API works. The error is that of the
    /// manager's own route, once that has been tried for long enough.
    Relayed(Option<EtcdError>),
}

/// Derives the stand-in's key from the cluster CA's key. So the key is the same on every host behind
/// the endpoint, and need not be stored.
pub fn stand_in_key(ca_key: &str) -> String {
    let ca_key: String = ca_key.split_whitespace().collect();
    sha256(&format!("quorate relay {ca_key}"))
}

/// Returns the line that asks `bootstrap/relay.sh` for a connection. Its hash shows that the sender
/// has the key, and is good for no other target.
pub fn relay_request(target: std::net::SocketAddr, key: Option<&str>) -> String {
    let target = format!("{} {}", target.ip(), target.port());
    let proof = key.map(|key| sha256(&format!("{key} {target}\n")));
    format!("Q{target} {}\n", proof.unwrap_or_default())
}

fn sha256(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}
