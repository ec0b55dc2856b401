//! Why an etcd did not do as asked.

use std::net::SocketAddr;

use crate::ssh::SshError;

/// The cause of an `EtcdError::Tls` in which the manager does not trust the server.
pub const OTHER_CA: &str = "its certificate is from another CA";
/// The cause of an `EtcdError::Tls` in which the server does not trust the manager.
pub const REJECTS_OURS: &str = "it rejects the manager's certificate";

/// A failure to talk to the etcd at an address. Its text is stable while the cause is, so it can stand in status.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EtcdError {
    #[error("no answer from {0}")]
    Silent(SocketAddr),
    #[error("nothing listens on {0}")]
    Closed(SocketAddr),
    #[error(
        "{0} accepts connections and does not serve them, as etcd does while it starts or is frozen"
    )]
    NotServing(SocketAddr),
    #[error("{0} accepts connections and leaves requests unanswered")]
    Stalled(SocketAddr),
    #[error("the connection to {0} was lost")]
    Lost(SocketAddr),
    #[error("TLS with {0} failed: {1}")]
    Tls(SocketAddr, String),
    #[error("{address} answered: {message}")]
    Refused {
        address: SocketAddr,
        code: tonic::Code,
        message: String,
    },
    #[error("proxy {proxy} for {address} {fault}")]
    Proxy {
        address: SocketAddr,
        proxy: String,
        fault: ProxyFault,
    },
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ProxyFault {
    #[error("cannot be reached")]
    Unreachable,
    #[error("wants another login")]
    Login,
    /// For a dead host, proxies give errors and time-outs by turns.
    #[error("gets no answer from there, or does not allow it")]
    NoWay,
    #[error("has a host key that its Secret's known_hosts does not list")]
    HostKey,
    #[error("cannot be logged in to: {0}")]
    Ssh(SshError),
}

impl EtcdError {
    pub fn needs_proxy_login(&self) -> bool {
        matches!(
            self,
            Self::Proxy {
                fault: ProxyFault::Login | ProxyFault::HostKey | ProxyFault::Ssh(_),
                ..
            }
        )
    }

    /// Returns whether etcd refuses a change only for now. It does for some seconds after any member has joined or restarted, and while a learner is behind.
    pub fn is_not_yet(&self) -> bool {
        let phrases = [
            "unhealthy cluster",
            "in sync with leader",
            "not enough started members",
        ];
        matches!(self, Self::Refused { message, .. } if phrases.iter().any(|phrase| message.contains(phrase)))
    }

    /// Whether etcd's own authentication has turned the request away. Quorate is no user that it knows.
    pub fn is_from_authentication(&self) -> bool {
        let phrases = [
            "etcdserver: permission denied",
            "etcdserver: user name",
            "etcdserver: invalid auth token",
        ];
        matches!(self, Self::Refused { message, .. } if phrases.iter().any(|phrase| message.contains(phrase)))
    }

    /// Whether the etcd answered, and may well be serving its peers and other clients.
    pub fn is_about_the_caller(&self) -> bool {
        match self {
            Self::Refused { code, .. } => {
                *code == tonic::Code::ResourceExhausted || self.is_from_authentication()
            }
            Self::Tls(_, cause) => cause == OTHER_CA || cause == REJECTS_OURS,
            _ => false,
        }
    }

    /// Whether a firewall or a lost route between us and a sound member would look the same.
    pub fn may_be_the_route(&self) -> bool {
        matches!(
            self,
            Self::Silent(_) | Self::Closed(_) | Self::Lost(_) | Self::Proxy { .. }
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A frozen member looks the same as one that waits for a quorum, so the message blames neither.
    #[test]
    fn a_member_that_accepts_connections_in_silence_is_not_said_to_lack_a_quorum() {
        let address = SocketAddr::from(([192, 0, 2, 1], 2379));
        for error in [EtcdError::NotServing(address), EtcdError::Stalled(address)] {
            assert!(!error.to_string().contains("quorum"), "{error}");
        }
        assert!(
            EtcdError::NotServing(address)
                .to_string()
                .contains("frozen")
        );
    }
}
