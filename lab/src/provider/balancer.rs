//! Each LabCluster's API endpoint: an address of its own, forwarded to the control-plane hosts in turn.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, JoinSet};

use super::{RETRY, blocking};
use crate::error::{Error, Result};
use crate::host::Host;
use crate::lab::Lab;
use crate::network::{ENDPOINTS, Slot};

pub const API_PORT: u16 = 6443;

/// How long an isolated host can hold up a connection before the next host is tried.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// The mark on the endpoints' packets. `rules.nft` lets only marked packets of the lab's processes reach private hosts.
const ENDPOINT_MARK: u32 = 2;

/// Selects the control-plane hosts of one Cluster.
pub struct Backends {
    pub namespace: String,
    pub cluster: String,
}

impl Backends {
    fn addresses(&self, lab: &Lab) -> Result<Vec<SocketAddr>> {
        let mut addresses = Vec::new();
        for host in Host::all(lab)? {
            let record = &host.record;
            let selected = record.namespace == self.namespace
                && record.control_plane_of.as_ref() == Some(&self.cluster);
            if selected
                && host.has_booted()
                && !host.has_left_endpoint()
                && let Some(address) = record.network.assigned_addresses().first()
            {
                addresses.push(SocketAddr::new(*address, API_PORT));
            }
        }
        Ok(addresses)
    }
}

/// The open endpoints, by the identity of their LabCluster.
pub struct Balancers {
    lab: Lab,
    open: Mutex<HashMap<String, Balancer>>,
}

struct Balancer {
    address: Ipv4Addr,
    task: JoinHandle<()>,
}

impl Balancers {
    pub fn new(lab: Lab) -> Self {
        Self {
            lab,
            open: Mutex::default(),
        }
    }

    pub async fn uids(&self) -> Vec<String> {
        self.open.lock().await.keys().cloned().collect()
    }

    pub async fn allocate(&self) -> Result<Ipv4Addr> {
        let taken: Vec<_> = self
            .open
            .lock()
            .await
            .values()
            .map(|balancer| Slot::of(balancer.address))
            .collect();
        Ok(ENDPOINTS.allocate(&self.lab, &taken)?.primary())
    }

    pub async fn open(&self, uid: String, host: Ipv4Addr, backends: Backends) -> Result<()> {
        let mut open = self.open.lock().await;
        if open.contains_key(&uid) {
            return Ok(());
        }
        self.ip(format!("address replace {host}/32 dev lo")).await?;
        let address = SocketAddr::from((host, API_PORT));
        let listener =
            listen_shared(address).map_err(|source| Error::Listen { address, source })?;
        let lab = self.lab.clone();
        let task = tokio::spawn(balance(listener, move || backends.addresses(&lab)));
        open.insert(
            uid,
            Balancer {
                address: host,
                task,
            },
        );
        Ok(())
    }

    pub async fn close(&self, uid: &str) -> Result<()> {
        let Some(Balancer { address, task }) = self.open.lock().await.remove(uid) else {
            return Ok(());
        };
        task.abort();
        // The other management cluster's provider may have removed the address already.
        self.ip(format!(
            "address replace {address}/32 dev lo\naddress delete {address}/32 dev lo"
        ))
        .await
    }

    async fn ip(&self, script: String) -> Result<()> {
        let netns = self.lab.netns();
        blocking(move || netns.ip(&script)).await
    }
}

/// Listens with `SO_REUSEPORT`, because after a move the providers of both management clusters listen on the address.
fn listen_shared(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseport(true)?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}

async fn balance(listener: TcpListener, backends: impl Fn() -> Result<Vec<SocketAddr>>) {
    // This task owns the connections, so that closing the endpoint also ends them.
    let mut connections = JoinSet::new();
    for turn in 0.. {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(RETRY).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        match backends() {
            Ok(mut addresses) => {
                let first = turn % addresses.len().max(1);
                addresses.rotate_left(first);
                connections.spawn(forward(client, addresses));
            }
            Err(error) => tracing::warn!(%error, "cannot list control-plane hosts"),
        }
    }
}

/// Forwards the connection to the first host that answers, which stands in for health checks.
async fn forward(mut client: TcpStream, addresses: Vec<SocketAddr>) -> std::io::Result<()> {
    for address in addresses {
        if let Ok(Ok(mut server)) = tokio::time::timeout(CONNECT_TIMEOUT, connect(address)).await {
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            return tokio::io::copy_bidirectional(&mut client, &mut server)
                .await
                .map(drop);
        }
    }
    Ok(())
}

async fn connect(address: SocketAddr) -> std::io::Result<TcpStream> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // Only root may set a mark, and only a packet that crosses a bridge needs one.
    if !address.ip().is_loopback() {
        SockRef::from(&socket).set_mark(ENDPOINT_MARK)?;
    }
    socket.connect(address).await
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    async fn listen() -> (SocketAddr, TcpListener) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        (listener.local_addr().unwrap(), listener)
    }

    #[tokio::test]
    async fn connections_take_turns_and_pass_over_a_dead_host() {
        let mut backends = Vec::new();
        for name in *b"ab" {
            let (address, listener) = listen().await;
            backends.push(address);
            tokio::spawn(async move {
                loop {
                    listener
                        .accept()
                        .await
                        .unwrap()
                        .0
                        .write_u8(name)
                        .await
                        .unwrap();
                }
            });
        }
        let dead = TcpSocket::new_v4().unwrap();
        dead.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        backends.push(dead.local_addr().unwrap());
        let (endpoint, listener) = listen().await;
        tokio::spawn(balance(listener, move || Ok(backends.clone())));

        let mut answers = Vec::new();
        for _ in 0..3 {
            answers.push(
                TcpStream::connect(endpoint)
                    .await
                    .unwrap()
                    .read_u8()
                    .await
                    .unwrap(),
            );
        }
        assert_eq!(answers, b"aba");
    }
}
