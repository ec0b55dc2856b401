//! TCP to a host, directly or through a proxy.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use tower::{Service, ServiceExt};

use crate::etcd::error::{EtcdError, ProxyFault};
use crate::etcd::routes::{Protocol, Proxy, ProxyLogin};

pub async fn direct(address: SocketAddr, deadline: Instant) -> Result<TcpStream, EtcdError> {
    match timeout_at(deadline, TcpStream::connect(address)).await {
        Ok(Ok(tcp)) => {
            tcp.set_nodelay(true)
                .map_err(|_| EtcdError::Lost(address))?;
            Ok(tcp)
        }
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => {
            Err(EtcdError::Closed(address))
        }
        // A dead host gives time-outs and "no route" by turns; telling them apart would rewrite status for ever.
        Ok(Err(_)) | Err(_) => Err(EtcdError::Silent(address)),
    }
}

/// Connects to `target`, which is `HOST:PORT`, through an HTTP or SOCKS5 proxy.
pub async fn through(
    proxy: &Proxy,
    target: &str,
    deadline: Instant,
) -> Result<TcpStream, ProxyFault> {
    let Ok(Ok(tcp)) = timeout_at(deadline, TcpStream::connect(proxy.socket())).await else {
        return Err(ProxyFault::Unreachable);
    };
    tcp.set_nodelay(true).map_err(|_| ProxyFault::Unreachable)?;
    timeout_at(deadline, open_tunnel(tcp, proxy, target))
        .await
        .unwrap_or(Err(ProxyFault::NoWay))
}

/// Returns a connector that hands out this one stream and no other.
fn single_use_connector(
    tcp: TcpStream,
) -> impl Service<Uri, Response = TokioIo<TcpStream>, Error = io::Error, Future: Send> + Send {
    let mut stream = Some(TokioIo::new(tcp));
    tower::service_fn(move |_| {
        std::future::ready(
            stream
                .take()
                .ok_or(io::Error::from(ErrorKind::NotConnected)),
        )
    })
}

/// Asks the proxy at the other end of `tcp` for `target`.
async fn open_tunnel(tcp: TcpStream, proxy: &Proxy, target: &str) -> Result<TcpStream, ProxyFault> {
    let target: Uri = format!("https://{target}")
        .parse()
        .map_err(|_| ProxyFault::NoWay)?;
    let connector = single_use_connector(tcp);
    let tunnel = match proxy.protocol {
        Protocol::Connect => {
            let mut tunnel = Tunnel::new(Uri::default(), connector);
            if let Some(ProxyLogin::Password { user, password }) = &proxy.login {
                let basic = format!(
                    "Basic {}",
                    BASE64_STANDARD.encode(format!("{user}:{password}"))
                );
                tunnel =
                    tunnel.with_auth(HeaderValue::try_from(basic).map_err(|_| ProxyFault::Login)?);
            }
            tunnel
                .oneshot(target)
                .await
                .map_err(|error| error.to_string())
        }
        Protocol::Socks5 => {
            let mut tunnel = SocksV5::new(Uri::default(), connector);
            if let Some(ProxyLogin::Password { user, password }) = proxy.login.clone() {
                tunnel = tunnel.with_auth(user, password);
            }
            tunnel
                .oneshot(target)
                .await
                .map_err(|error| error.to_string())
        }
        // A bastion has no way in but its login.
        Protocol::Ssh => return Err(ProxyFault::Login),
    };
    tunnel
        .map(TokioIo::into_inner)
        .map_err(|message| proxy_fault(&message))
}

/// Tells a proxy's fault by its message, because hyper-util does not export the types of these errors.
fn proxy_fault(message: &str) -> ProxyFault {
    if message.contains("auth") || message.contains("credentials") {
        ProxyFault::Login
    } else {
        ProxyFault::NoWay
    }
}
