//! Everything that talks to an etcd: a member, or a host's mailbox.

pub mod dial;
pub mod enrolment;
pub mod mailbox;
pub mod member;
pub mod survey;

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
    #[error("the connection to {0} was lost")]
    Lost(SocketAddr),
    #[error("TLS with {0} failed: {1}")]
    Tls(SocketAddr, String),
    #[error("{address} answered: {message}")]
    Refused { address: SocketAddr, code: tonic::Code, message: String },
}
