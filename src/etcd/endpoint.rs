//! An etcd's address, and the credentials for it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use crate::api::network::CLIENT_PORT;
use crate::pki::{Authority, MailboxCredentials, Pair};

/// The CAs that a client trusts, and the certificate that it presents.
pub enum Credentials {
    /// The CA of the members. A certificate is made for each connection, and never stored.
    Authority(Arc<Authority>),
    /// A stored certificate, for the user's own etcd and for members while their CA's key is lost.
    Client {
        ca: String,
        client: Pair,
    },
    Mailbox(MailboxCredentials),
}

#[derive(Clone)]
pub struct Endpoint {
    pub address: IpAddr,
    /// Other addresses that may lead to `address` through NAT.
    pub translated: Vec<IpAddr>,
    pub port: u16,
    /// The name that the server's certificate must have, if not its address.
    pub name: Option<String>,
    pub credentials: Arc<Credentials>,
}

impl Credentials {
    /// Returns the CAs to trust, in PEM.
    pub fn trust(&self) -> String {
        match self {
            Self::Authority(authority) => authority.bundle(),
            Self::Client { ca, .. } | Self::Mailbox(MailboxCredentials { ca, .. }) => ca.clone(),
        }
    }
}

impl Endpoint {
    /// Returns the endpoint of etcd's client port on a host that Quorate manages.
    pub fn new(address: IpAddr, credentials: Arc<Credentials>) -> Self {
        Self {
            address,
            translated: Vec::new(),
            port: CLIENT_PORT,
            name: None,
            credentials,
        }
    }

    /// Lets the other addresses of the host's Machine serve as routes to this one.
    pub fn or_through(mut self, addresses: &[IpAddr]) -> Self {
        self.translated = addresses.into();
        self.translated.retain(|other| *other != self.address);
        self
    }

    /// Returns the port at `address`, and then at each translated address.
    pub fn sockets(&self) -> impl Iterator<Item = SocketAddr> {
        let addresses = [&self.address].into_iter().chain(&self.translated);
        addresses.map(|address| SocketAddr::new(*address, self.port))
    }

    pub fn socket(&self) -> SocketAddr {
        SocketAddr::new(self.address, self.port)
    }
}
