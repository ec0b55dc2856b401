//! A login to an SSH bastion, which all connections through that bastion share.

use std::net::SocketAddr;
use std::sync::{Arc, PoisonError, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{RemoteHandle, Shared};
use tokio::net::UnixStream;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::etcd::error::ProxyFault;
use crate::etcd::routes::{Proxy, ProxyLogin};
use crate::ssh::{Forwarder, Login, SshError};

/// How long a failed login stands for the next ones. Bastions ban clients that are refused often.
const SILENCE_LASTS: Duration = Duration::from_secs(5);
const REFUSAL_LASTS: Duration = Duration::from_secs(120);

/// A login, which goes on in the background if whoever asked for it stops waiting.
type Attempt = Shared<RemoteHandle<Result<Arc<Forwarder>, SshError>>>;

/// The logins that are in use. A snapshot has connections of its own, and must not log in again for them.
static IN_USE: std::sync::Mutex<Vec<Weak<BastionLogin>>> = std::sync::Mutex::new(Vec::new());

pub struct BastionLogin {
    login: Login,
    host_keys: Vec<String>,
    last: Mutex<Option<(Instant, Attempt)>>,
}

impl BastionLogin {
    /// Returns the login for a proxy that is a bastion. It lasts while anyone with the same credentials holds it.
    pub fn shared(proxy: &Proxy) -> Option<Arc<Self>> {
        let Some(ProxyLogin::Ssh { login, host_keys }) = &proxy.login else {
            return None;
        };
        let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|other| other.strong_count() > 0);
        let mut others = in_use.iter().filter_map(Weak::upgrade);
        let same = others.find(|other| other.login == **login && other.host_keys == *host_keys);
        Some(same.unwrap_or_else(|| {
            let new = Arc::new(Self {
                login: (**login).clone(),
                host_keys: host_keys.clone(),
                last: Mutex::default(),
            });
            in_use.push(Arc::downgrade(&new));
            new
        }))
    }

    /// Opens a connection that the bastion forwards to `target`.
    pub async fn open(
        &self,
        target: SocketAddr,
        deadline: Instant,
    ) -> Result<UnixStream, ProxyFault> {
        let opening = async {
            let forwarder = self.attempt().await.await?;
            forwarder.connect(target).await
        };
        match timeout_at(deadline, opening).await {
            Ok(Ok(stream)) => Ok(stream),
            Ok(Err(SshError::Silent(_))) | Err(_) => Err(ProxyFault::Unreachable),
            Ok(Err(SshError::KeyChanged)) => Err(ProxyFault::HostKey),
            Ok(Err(error)) => Err(ProxyFault::Ssh(error)),
        }
    }

    /// Returns the present attempt to log in, or begins another if that one is over.
    async fn attempt(&self) -> Attempt {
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
        let (login, host_keys) = (self.login.clone(), self.host_keys.clone());
        let opening = async move { Forwarder::open(&login, &host_keys).await.map(Arc::new) };
        let (task, handle) = opening.remote_handle();
        tokio::spawn(task);
        last.insert((Instant::now(), handle.shared())).1.clone()
    }
}
