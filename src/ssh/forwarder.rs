//! TCP connections through a bastion, which needs to allow nothing else.

use std::collections::HashSet;
use std::net::SocketAddr;

use openssh::ForwardType;
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use super::master::{Master, Purpose};
use super::{Login, SshError};

pub struct Forwarder {
    master: Master,
    bastion: String,
    /// The targets for which ssh listens on a socket in its folder.
    targets: Mutex<HashSet<SocketAddr>>,
}

impl Forwarder {
    /// Logs in to a bastion that has one of the pinned `keys`.
    pub async fn open(login: &Login, keys: &[String]) -> Result<Self, SshError> {
        Ok(Self {
            master: Master::start(login, keys, Purpose::Forwarding).await?,
            bastion: login.destination.to_string(),
            targets: Mutex::default(),
        })
    }

    /// Whether the login has lasted.
    pub async fn is_open(&self) -> bool {
        self.master.session.check().await.is_ok()
    }

    /// Returns a stream to `target`. If the bastion cannot connect, the stream ends or stays silent.
    pub async fn connect(&self, target: SocketAddr) -> Result<UnixStream, SshError> {
        let lost = || SshError::Silent(self.bastion.clone());
        let path = self.master.folder.path().join(target.to_string());
        let mut targets = self.targets.lock().await;
        if !targets.contains(&target) {
            let remote = openssh::Socket::new(target.ip().to_string(), target.port());
            let session = &self.master.session;
            let request = session.request_port_forward(ForwardType::Local, path.as_path(), remote);
            request.await.map_err(|_| lost())?;
            targets.insert(target);
        }
        UnixStream::connect(path).await.map_err(|_| lost())
    }
}
