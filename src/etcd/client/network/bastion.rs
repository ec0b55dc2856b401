//! One cluster's login to its SSH bastion, which all its connections share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{RemoteHandle, Shared};
use tokio::net::UnixStream;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::etcd::error::ProxyFault;
use crate::ssh::{Forwarder, Login, SshError};

/// How long a failed login stands for the next ones. Bastions ban clients that are refused often.
const SILENCE_LASTS: Duration = Duration::from_secs(5);
const REFUSAL_LASTS: Duration = Duration::from_secs(120);

/// A login, which goes on in the background if whoever asked for it stops waiting.
type Attempt = Shared<RemoteHandle<Result<Arc<Forwarder>, SshError>>>;

#[derive(Default)]
pub struct BastionLogin {
    last: Mutex<Option<(Instant, Attempt)>>,
}

impl BastionLogin {
    pub async fn log_out(&self) {
        *self.last.lock().await = None;
    }

    /// Opens a connection that the bastion forwards to `target`.
    pub async fn open(
        &self,
        login: &Login,
        host_keys: &[String],
        target: SocketAddr,
        deadline: Instant,
    ) -> Result<UnixStream, ProxyFault> {
        let opening = async {
            let forwarder = self.attempt(login, host_keys).await.await?;
            forwarder.connect(target).await
        };
        match timeout_at(deadline, opening).await {
            Ok(Ok(stream)) => Ok(stream),
            Ok(Err(SshError::Silent(_))) | Err(_) => Err(ProxyFault::Unreachable),
            Ok(Err(error)) => Err(ProxyFault::Ssh(error)),
        }
    }

    /// Returns the present attempt to log in, or begins another if that one is over.
    async fn attempt(&self, login: &Login, host_keys: &[String]) -> Attempt {
        let mut last = self.last.lock().await;
        if let Some((began, attempt)) = &*last {
            let holds = match attempt.clone().now_or_never() {
                None => true,
                Some(Ok(forwarder)) => forwarder.is_open().await,
                Some(Err(SshError::Denied(..))) => began.elapsed() < REFUSAL_LASTS,
                Some(Err(_)) => began.elapsed() < SILENCE_LASTS,
            };
            if holds {
                return attempt.clone();
            }
        }
        let (login, host_keys) = (login.clone(), host_keys.to_vec());
        let opening = async move { Forwarder::open(&login, &host_keys).await.map(Arc::new) };
        let (task, handle) = opening.remote_handle();
        tokio::spawn(task);
        last.insert((Instant::now(), handle.shared())).1.clone()
    }
}
