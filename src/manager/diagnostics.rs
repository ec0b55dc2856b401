//! The manager's two listeners: one for the kubelet's probes, and one for metrics.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{FutureExt, join_all};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use super::options::Diagnostics;
use super::{ManagerError, metrics, tls};
use crate::objects::ApiError;

/// A connection serves one request, within this time.
const PATIENCE: Duration = Duration::from_secs(30);
/// For each listener. More wait in the kernel, so that they cannot use up the file descriptors that etcd's connections need.
const MAX_CONNECTIONS: usize = 128;
const MAX_REQUEST_BYTES: usize = 32 << 10;

#[derive(Clone)]
enum Door {
    Probes,
    Metrics,
    GuardedMetrics(TlsAcceptor, Client),
}

/// Binds both, and returns what serves them for ever.
pub async fn open(options: &Diagnostics, client: &Client) -> Result<impl Future<Output = ()> + use<>, ManagerError> {
    let plain = options.metrics_addr.as_deref().filter(|address| !address.is_empty());
    let mut doors = Vec::new();
    if let Some(listener) = bind("probes", options.health_addr.as_deref(), ":9440").await? {
        doors.push(serve(listener, Door::Probes));
    }
    if let Some(listener) = bind("metrics", plain.or(options.diagnostics_address.as_deref()), ":8443").await? {
        let door = match plain.is_some() || options.insecure_diagnostics {
            true => Door::Metrics,
            false => Door::GuardedMetrics(tls::acceptor(options)?, client.clone()),
        };
        doors.push(serve(listener, door));
    }
    Ok(join_all(doors).then(|_| std::future::pending()))
}

/// A port that nobody asked for is done without, so that several managers can run on one host.
async fn bind(what: &'static str, given: Option<&str>, default: &str) -> Result<Option<TcpListener>, ManagerError> {
    let address = given.unwrap_or(default);
    let bound = match address.strip_prefix(':').map(str::parse::<u16>) {
        _ if ["0", ""].contains(&address) => return Ok(None),
        Some(Ok(port)) => TcpListener::bind(&[([0; 16], port).into(), SocketAddr::from(([0; 4], port))][..]).await,
        _ => TcpListener::bind(address).await,
    };
    match bound.map_err(|cause| ManagerError::Listen { what, address: address.into(), cause }) {
        Ok(listener) => {
            tracing::info!(address = listener.local_addr().ok().map(tracing::field::display), "serving {what}");
            Ok(Some(listener))
        }
        Err(error) if given.is_none() => {
            tracing::warn!("{error}");
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

async fn serve(listener: TcpListener, door: Door) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((tcp, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let door = door.clone();
        tokio::spawn(tokio::time::timeout(PATIENCE, async move {
            let _place = place;
            match &door {
                Door::GuardedMetrics(tls, _) => door.converse(tls.accept(tcp).await?).await,
                _ => door.converse(tcp).await,
            }
        }));
    }
}

impl Door {
    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let service = service_fn(|request| self.answer(request).map(|answer| Ok::<_, Infallible>(response(answer))));
        let mut server = http1::Builder::new();
        server.keep_alive(false).max_buf_size(MAX_REQUEST_BYTES);
        server.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
    }

    /// Probes are answered by the one thread that does all the work, so an answer shows that it is not stuck.
    async fn answer(&self, request: Request<Incoming>) -> Result<String, StatusCode> {
        match (self, request.uri().path()) {
            (Self::Probes, "/healthz" | "/readyz") => return Ok("ok\n".into()),
            (Self::Metrics, "/metrics") => {}
            (Self::GuardedMetrics(_, client), "/metrics") => {
                admit(client, request.headers().get(AUTHORIZATION)).await?
            }
            _ => return Err(StatusCode::NOT_FOUND),
        }
        metrics::render().await.map_err(|error| {
            tracing::warn!(%error, "could not render the metrics");
            StatusCode::INTERNAL_SERVER_ERROR
        })
    }
}

fn response(answer: Result<String, StatusCode>) -> Response<String> {
    let status = answer.as_ref().err().copied().unwrap_or(StatusCode::OK);
    let mut response = Response::new(answer.unwrap_or_else(|status| format!("{status}\n")));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(prometheus::TEXT_FORMAT));
    response
}

/// Asks the API server whose token this is, and whether they may get `/metrics`.
async fn admit(client: &Client, authorization: Option<&HeaderValue>) -> Result<(), StatusCode> {
    let words = authorization.and_then(|value| value.to_str().ok()?.split_once(' '));
    let (_, token) =
        words.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or(StatusCode::UNAUTHORIZED)?;
    let failed = |cause| {
        tracing::warn!("{}", ApiError::new("check a request for the metrics".into(), cause));
        StatusCode::SERVICE_UNAVAILABLE
    };

    let mut review = TokenReview::default();
    review.spec.token = Some(token.trim().into());
    let review = Api::all(client.clone()).create(&PostParams::default(), &review).await.map_err(failed)?;
    let user = review.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
    let user = user.ok_or(StatusCode::UNAUTHORIZED)?;

    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        non_resource_attributes: Some(NonResourceAttributes {
            path: Some("/metrics".into()),
            verb: Some("get".into()),
        }),
        resource_attributes: None,
    };
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let review = Api::all(client.clone()).create(&PostParams::default(), &review).await.map_err(failed)?;
    review.status.is_some_and(|status| status.allowed).then_some(()).ok_or(StatusCode::FORBIDDEN)
}
