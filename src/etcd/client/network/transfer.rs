//! Port 2378, where `bootstrap/report.sh` reports, `bootstrap/rescue.sh` offers a snapshot and
//! `bootstrap/restore.sh` takes one. All run `openssl s_server`.

#[cfg(test)]
mod tests;

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use bytes::Bytes;
use futures::future::RemoteHandle;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::{Request, StatusCode, Version};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use super::dial::{CHANGE_TIMEOUT, Connections, PROBE_TIMEOUT};
use super::router::Router;
use crate::api::network::TRANSFER_PORT;
use crate::etcd::client::api::{Chunks, Socket, TransferApi};
use crate::etcd::endpoint::Endpoint;
use crate::etcd::error::EtcdError;
use crate::etcd::report::Heard;

/// How long a host may take or send nothing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(45);

/// A host says that it is ready for an upload a moment before it listens.
const CONNECT_RETRIES: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(100))
    .with_max_times(19);

#[async_trait]
impl TransferApi for Connections {
    async fn bootstrap_report(&self, host: &Endpoint) -> Heard {
        self.reports.latest(&self.router, host).await
    }

    async fn offer(&self, host: &Endpoint) -> Option<i64> {
        let server = transfer_endpoint(host);
        timeout(PROBE_TIMEOUT, self.read_offer(&server))
            .await
            .ok()?
    }

    async fn fetch_offered_data(&self, host: &Endpoint) -> Result<Chunks, EtcdError> {
        let server = transfer_endpoint(host);
        download(&self.router, &server, "/snapshot", CHANGE_TIMEOUT).await
    }

    async fn open_upload(&self, host: &Endpoint) -> Result<Box<dyn Socket>, EtcdError> {
        self.connect_with_retries(&transfer_endpoint(host)).await
    }
}

impl Connections {
    async fn read_offer(&self, server: &Endpoint) -> Option<i64> {
        // The file is one short line, and so one chunk.
        let request = download(&self.router, server, "/offer", PROBE_TIMEOUT);
        let mut chunks = request.await.ok()?;
        let text = chunks.try_next().await.ok()??;
        str::from_utf8(&text)
            .ok()?
            .lines()
            .find_map(|line| line.strip_prefix("revision ")?.trim().parse().ok())
    }

    async fn connect_with_retries(&self, server: &Endpoint) -> Result<Box<dyn Socket>, EtcdError> {
        let connect = || self.stream(server, b"quorate", Instant::now() + CHANGE_TIMEOUT);
        let tls = connect
            .retry(CONNECT_RETRIES)
            .when(|error| matches!(error, EtcdError::Closed(_)))
            .await?;
        Ok(Box::new(tls))
    }
}

/// Streams a file from `openssl s_server -WWW`, which speaks HTTP/1.0 and ends a body by closing the connection.
pub(super) async fn download(
    router: &Router,
    server: &Endpoint,
    path: &str,
    connect_timeout: Duration,
) -> Result<Chunks, EtcdError> {
    let address = server.socket();
    let deadline = Instant::now() + connect_timeout;
    let (tls, _) = router.connect(server, b"http/1.0", deadline).await?;
    let (mut sender, connection) = within(address, http1::handshake(TokioIo::new(tls))).await?;
    let (task, connection) = connection.map(drop).remote_handle();
    tokio::spawn(task);

    let request = Request::get(path)
        .version(Version::HTTP_10)
        .body(String::new())
        .map_err(|_| EtcdError::Lost(address))?;
    let response = within(address, sender.send_request(request)).await?;
    if response.status() != StatusCode::OK {
        return Err(EtcdError::Refused {
            address,
            code: tonic::Code::Unknown,
            message: format!("HTTP status {} for {path}", response.status()),
        });
    }
    let download = Download {
        address,
        body: response.into_body(),
        _connection: connection,
    };
    let chunks = stream::try_unfold(download, |mut download| async move {
        let chunk = download.next_chunk().await?;
        Ok(chunk.map(|chunk| (chunk, download)))
    });
    Ok(chunks.boxed())
}

struct Download {
    address: SocketAddr,
    body: Incoming,
    /// Dropping this closes the connection, which frees the server for its next client.
    _connection: RemoteHandle<()>,
}

impl Download {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, EtcdError> {
        match timeout(IDLE_TIMEOUT, self.body.frame()).await {
            Ok(Some(Ok(frame))) => Ok(frame.into_data().ok()),
            Ok(None) => Ok(None),
            // openssl closes the connection without TLS's closing message.
            Ok(Some(Err(error))) if is_unexpected_eof(&error) => Ok(None),
            Ok(Some(Err(_))) => Err(EtcdError::Lost(self.address)),
            Err(_) => Err(EtcdError::Stalled(self.address)),
        }
    }
}

fn is_unexpected_eof(error: &hyper::Error) -> bool {
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == ErrorKind::UnexpectedEof)
}

/// Writes a snapshot to a host. `bootstrap/restore.sh` reads the bare stream, without HTTP.
pub(super) async fn upload<E: From<EtcdError>>(
    mut socket: Box<dyn Socket>,
    host: &Endpoint,
    mut chunks: impl Stream<Item = Result<Vec<u8>, E>> + Unpin,
) -> Result<(), E> {
    let address = transfer_endpoint(host).socket();
    while let Some(chunk) = chunks.try_next().await? {
        within(address, socket.write_all(&chunk)).await?;
    }
    within(address, socket.shutdown()).await?;
    // Closing with the host's session tickets unread would reset the connection, and drop what is still on its way.
    within(address, socket.read(&mut [0])).await.ok();
    Ok(())
}

pub(super) fn transfer_endpoint(host: &Endpoint) -> Endpoint {
    Endpoint {
        port: TRANSFER_PORT,
        ..host.clone()
    }
}

/// Waits for one step of a transfer, for at most `IDLE_TIMEOUT`.
async fn within<T, E>(
    address: SocketAddr,
    step: impl Future<Output = Result<T, E>>,
) -> Result<T, EtcdError> {
    timeout(IDLE_TIMEOUT, step)
        .await
        .map_err(|_| EtcdError::Stalled(address))?
        .map_err(|_| EtcdError::Lost(address))
}
