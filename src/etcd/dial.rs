//! The one place where a connection to an etcd host is made.

use std::collections::HashMap;
use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use etcd_client::{Channel, Client};
use hyper_util::rt::TokioIo;
use k8s_openapi::jiff::Timestamp;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;

use super::EtcdError;
use crate::api::network::client_socket;
use crate::pki::{self, MAILBOX_NAME, MailboxCredentials, Pair, PkiError};

/// The time for a look at a host, connecting included. Three of these in a row must fit in the 10 s within which
/// status shows a failure.
pub const PROBE: Duration = Duration::from_secs(2);
/// The time for a change. etcd gives up on one by itself after 7 s.
pub const CHANGE: Duration = Duration::from_secs(8);

/// Whom to trust, and who we are.
#[derive(Clone)]
pub struct Credentials {
    tls: Arc<ClientConfig>,
    /// The name that the server must prove, if not its address.
    name: Option<&'static str>,
    /// Tells connections to one address apart.
    trust: Arc<str>,
}

impl Credentials {
    pub fn for_members(ca: &str, client: &Pair) -> Result<Self, PkiError> {
        let certificates = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect::<Vec<_>>();
        let mut roots = RootCertStore::empty();
        if roots.add_parsable_certificates(certificates(ca)).0 == 0 {
            return Err(PkiError::NoCertificate);
        }
        let key = PrivateKeyDer::from_pem_slice(client.key.as_bytes()).map_err(|_| PkiError::NoKey)?;
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().expect("the provider has suites for both versions");
        let builder = builder.with_root_certificates(roots);
        let mut tls =
            builder.with_client_auth_cert(certificates(&client.certificate), key).map_err(|_| PkiError::KeyMismatch)?;
        tls.alpn_protocols = vec![b"h2".to_vec()];
        // A resumed session would report the certificate of the first connection.
        tls.resumption = rustls::client::Resumption::disabled();
        Ok(Self { tls: Arc::new(tls), name: None, trust: ca.into() })
    }

    pub fn for_mailbox(mailbox: &MailboxCredentials) -> Result<Self, PkiError> {
        Ok(Self { name: Some(MAILBOX_NAME), ..Self::for_members(&mailbox.ca, &mailbox.client)? })
    }
}

/// An etcd, and the credentials for it.
#[derive(Clone)]
pub struct Endpoint {
    pub address: IpAddr,
    pub credentials: Credentials,
}

impl Endpoint {
    pub fn socket(&self) -> SocketAddr {
        client_socket(self.address)
    }

    fn key(&self) -> (IpAddr, Arc<str>) {
        (self.address, self.credentials.trust.clone())
    }
}

#[derive(Clone)]
pub struct Connection {
    pub client: Client,
    /// When the server's certificate expires.
    pub certificate_expiry: Option<Timestamp>,
}

/// One cluster's connections. Each goes to exactly one etcd and is never redirected.
#[derive(Default)]
pub struct Dialler {
    open: Mutex<HashMap<(IpAddr, Arc<str>), Connection>>,
}

impl Dialler {
    /// Runs `request` on a connection to `endpoint`. It is not repeated: the caller looks again first.
    pub async fn call<T, F>(
        &self,
        endpoint: &Endpoint,
        limit: Duration,
        request: impl FnOnce(Connection) -> F,
    ) -> Result<T, EtcdError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let (address, deadline) = (endpoint.socket(), Instant::now() + limit);
        let kept = self.open.lock().await.get(&endpoint.key()).cloned();
        let connection = match kept {
            Some(connection) => connection,
            None => connect(endpoint, deadline).await?,
        };
        let result = match timeout_at(deadline, request(connection.clone())).await {
            Ok(Ok(answer)) => Ok(answer),
            // A status with a source was made on our side, from a transport error.
            Ok(Err(etcd_client::Error::GRpcStatus(status))) if status.source().is_none() => {
                Err(EtcdError::Refused { address, code: status.code(), message: status.message().into() })
            }
            Ok(Err(_)) => Err(EtcdError::Lost(address)),
            Err(_) => Err(EtcdError::Silent(address)),
        };
        let mut open = self.open.lock().await;
        match result {
            Ok(_) | Err(EtcdError::Refused { .. }) => open.insert(endpoint.key(), connection),
            Err(_) => open.remove(&endpoint.key()),
        };
        result
    }

    /// Closes the connections to all other endpoints.
    pub async fn keep_only(&self, endpoints: &[&Endpoint]) {
        self.open.lock().await.retain(|key, _| endpoints.iter().any(|endpoint| endpoint.key() == *key));
    }
}

async fn connect(endpoint: &Endpoint, deadline: Instant) -> Result<Connection, EtcdError> {
    let address = endpoint.socket();
    let tcp = match timeout_at(deadline, TcpStream::connect(address)).await {
        Ok(Ok(tcp)) => tcp,
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => return Err(EtcdError::Closed(address)),
        // A dead host gives time-outs and "no route" by turns; telling them apart would rewrite status for ever.
        Ok(Err(_)) | Err(_) => return Err(EtcdError::Silent(address)),
    };
    tcp.set_nodelay(true).map_err(|_| EtcdError::Lost(address))?;

    let name = endpoint.credentials.name.and_then(|name| ServerName::try_from(name).ok());
    let handshake =
        TlsConnector::from(endpoint.credentials.tls.clone()).connect(name.unwrap_or(address.ip().into()), tcp);
    let tls = timeout_at(deadline, handshake).await.map_err(|_| EtcdError::NotServing(address))?;
    let tls = tls.map_err(|error| handshake_error(address, &error))?;
    let certificate_expiry = tls.get_ref().1.peer_certificates().and_then(|chain| pki::expiry(chain.first()?));

    // tonic would reconnect by itself and hide why that fails, so it gets this one stream and no other.
    let mut stream = Some(TokioIo::new(tls));
    let once =
        tower::service_fn(move |_| std::future::ready(stream.take().ok_or(io::Error::from(ErrorKind::NotConnected))));
    let lost = |_| EtcdError::Lost(address);
    let uri = tonic::transport::Endpoint::from_shared(format!("http://{address}")).map_err(lost)?;
    let channel = uri.connect_with_connector(once).await.map_err(lost)?;
    let client = Client::from_channel(Channel::Tonic(channel), None).await.map_err(|_| EtcdError::Lost(address))?;
    Ok(Connection { client, certificate_expiry })
}

fn handshake_error(address: SocketAddr, error: &io::Error) -> EtcdError {
    // rustls would put the present time into the first two.
    let cause = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::ExpiredContext { .. })) => {
            "its certificate has expired".into()
        }
        Some(rustls::Error::InvalidCertificate(CertificateError::NotValidYetContext { .. })) => {
            "its certificate is not valid yet".into()
        }
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature)) => {
            "its certificate is from another CA".into()
        }
        Some(other) => other.to_string(),
        None => return EtcdError::Lost(address),
    };
    EtcdError::Tls(address, cause)
}
