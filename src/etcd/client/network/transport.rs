//! gRPC over one stream that is already open.
//!
//! tonic's own channel would reconnect by itself and hide why that fails. It also keeps two queues and three tasks for
//! each connection, which is half the memory of a manager that has thousands of them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, ready};

use etcd_client::Channel;
use futures::{FutureExt, stream};
use h2::RecvStream;
use h2::client::{Builder, SendRequest};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use hyper::{Request, Response};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::body::Body;
use tower::BoxError;
use tower::util::BoxCloneSyncService;

/// How much of an answer may be on its way. Nothing is set aside for it.
const WINDOW: u32 = 1 << 20;
const MAX_HEADER_BYTES: u32 = 16 << 10;

/// Returns a gRPC channel over `stream`. The stream is closed when the last clone of the channel is dropped.
/// `has_ended` is set if the stream ends before that.
pub async fn channel(
    address: SocketAddr,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    has_ended: Arc<AtomicBool>,
) -> Result<Channel, h2::Error> {
    let mut settings = Builder::new();
    settings
        .enable_push(false)
        .max_header_list_size(MAX_HEADER_BYTES);
    // A watch that is not being read must leave room for other answers.
    settings
        .initial_window_size(WINDOW)
        .initial_connection_window_size(2 * WINDOW);
    let (sender, connection) = settings.handshake(stream).await?;
    let connection = connection.map(move |_| has_ended.store(true, Ordering::Relaxed));
    let (task, handle) = connection.remote_handle();
    tokio::spawn(task);
    let shared = Arc::new((sender, handle));
    let service = tower::service_fn(move |request| send(shared.0.clone(), address, request));
    Ok(Channel::Custom(BoxCloneSyncService::new(service)))
}

/// Sends a request. It is one message, so it is sent whole.
async fn send(
    sender: SendRequest<Bytes>,
    address: SocketAddr,
    request: Request<Body>,
) -> Result<Response<Body>, BoxError> {
    let (mut head, body) = request.into_parts();
    head.uri = format!("https://{address}{}", head.uri.path()).parse()?;
    let message = body.collect().await?.to_bytes();
    let (response, mut upload) = sender
        .ready()
        .await?
        .send_request(Request::from_parts(head, ()), false)?;
    upload.send_data(message, true)?;
    Ok(response.await?.map(receive))
}

fn receive(mut body: RecvStream) -> Body {
    let frames = stream::poll_fn(move |context| match ready!(body.poll_data(context)) {
        Some(Ok(data)) => Poll::Ready(Some(
            body.flow_control()
                .release_capacity(data.len())
                .map(|()| Frame::data(data)),
        )),
        Some(Err(error)) => Poll::Ready(Some(Err(error))),
        None => body
            .poll_trailers(context)
            .map(|trailers| Some(trailers.transpose()?.map(Frame::trailers))),
    });
    Body::new(StreamBody::new(frames))
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use etcd_client::{Client, Error};
    use hyper::HeaderMap;
    use tokio::io::{DuplexStream, duplex};

    use super::*;

    /// Answers every request with this much of a status whose version is `length` bytes long, until the client hangs up.
    async fn serve(stream: DuplexStream, length: usize, share: usize) {
        let mut message = Vec::new();
        prost::encoding::string::encode(2, &"x".repeat(length), &mut message);
        let mut frame = [
            &[0][..],
            &u32::try_from(message.len()).unwrap().to_be_bytes(),
            &message,
        ]
        .concat();
        frame.truncate(frame.len() * share / 100);
        let mut connection = h2::server::handshake(stream).await.unwrap();
        while let Some(Ok((_request, mut respond))) = connection.accept().await {
            let head = Response::builder()
                .header("content-type", "application/grpc")
                .body(())
                .unwrap();
            let mut body = respond.send_response(head, false).unwrap();
            body.send_data(Bytes::from(frame.clone()), false).unwrap();
            if share < 100 {
                connection.accept().now_or_never();
                return;
            }
            body.send_trailers(HeaderMap::from_iter([(
                "grpc-status".parse().unwrap(),
                0.into(),
            )]))
            .unwrap();
        }
    }

    async fn client(stream: DuplexStream) -> Client {
        Client::from_channel(
            channel(([127, 0, 0, 1], 2379).into(), stream, Arc::default())
                .await
                .unwrap(),
            None,
        )
        .await
        .unwrap()
    }

    #[tokio::test]
    async fn answers_may_exceed_the_window_and_the_stream_goes_with_the_client() {
        let (ours, theirs) = duplex(1 << 16);
        let length = 2 * WINDOW as usize;
        let server = tokio::spawn(serve(theirs, length, 100));
        let mut client = client(ours).await;
        for _ in 0..2 {
            assert_eq!(client.status().await.unwrap().version().len(), length);
        }
        drop(client);
        server.await.unwrap();
    }

    /// The dialler tells these from etcd's own refusals by their source.
    #[tokio::test]
    async fn a_stream_that_ends_during_or_before_an_answer_is_an_error_of_ours() {
        let (ours, theirs) = duplex(1 << 16);
        tokio::spawn(serve(theirs, 100, 50));
        let mut client = client(ours).await;
        for _ in 0..2 {
            let Err(Error::GRpcStatus(status)) = client.status().await else {
                panic!("it should fail")
            };
            assert!(status.source().is_some(), "{status}");
        }
    }
}
