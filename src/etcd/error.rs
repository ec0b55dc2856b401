//! Why an etcd did not do as asked.

use std::net::SocketAddr;

/// A failure to talk to the etcd at an address. Its text is stable while the cause is, so it can stand in status.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EtcdError {
    #[error("no answer from {0}")]
    Silent(SocketAddr),
    #[error("nothing listens on {0}")]
    Closed(SocketAddr),
    #[error("{0} accepts connections and does not serve them, as etcd does until it has a quorum")]
    NotServing(SocketAddr),
    #[error("{0} accepts connections and leaves requests unanswered")]
    Stalled(SocketAddr),
    #[error("the connection to {0} was lost")]
    Lost(SocketAddr),
    #[error("TLS with {0} failed: {1}")]
    Tls(SocketAddr, String),
    #[error("{address} answered: {message}")]
    Refused { address: SocketAddr, code: tonic::Code, message: String },
    #[error("proxy {proxy} for {address} {fault}")]
    Proxy { address: SocketAddr, proxy: String, fault: ProxyFault },
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum ProxyFault {
    #[error("cannot be reached")]
    Unreachable,
    #[error("wants another login")]
    Login,
    /// For a dead host, proxies give errors and time-outs by turns.
    #[error("gets no answer from there, or does not allow it")]
    NoWay,
}

impl EtcdError {
    /// etcd says this for some seconds after any member has joined or restarted, and while a learner is behind.
    pub fn is_not_yet(&self) -> bool {
        let phrases = ["unhealthy cluster", "in sync with leader", "not enough started members"];
        matches!(self, Self::Refused { message, .. } if phrases.iter().any(|phrase| message.contains(phrase)))
    }

    /// Whether a firewall or a lost route between us and a sound member would look the same.
    pub fn may_be_the_route(&self) -> bool {
        matches!(self, Self::Silent(_) | Self::Closed(_) | Self::Lost(_) | Self::Proxy { .. })
    }
}
