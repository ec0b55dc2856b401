//! The one place where a TLS connection to an etcd host is made.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;

use super::router::Stream;
use crate::etcd::client::api::Socket;
use crate::etcd::endpoint::{Credentials, Endpoint};
use crate::etcd::error::{EtcdError, OTHER_CA, REJECTS_OURS};
use crate::pki::{KeyKind, Leaf, MAILBOX_NAME, PkiError};

fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .flatten()
        .collect()
}

fn tls_config(credentials: &Credentials, protocol: &[u8]) -> Result<ClientConfig, PkiError> {
    let client = match credentials {
        Credentials::Authority(ca) => &ca.issue(
            &Leaf::client("quorate".into()),
            KeyKind::Ecdsa,
            Timestamp::now(),
        )?,
        Credentials::Client { client, .. } => client,
        Credentials::Mailbox(mailbox) => &mailbox.client,
    };
    let mut roots = RootCertStore::empty();
    let (added, _) = roots.add_parsable_certificates(certificates(&credentials.trust()));
    if added == 0 {
        return Err(PkiError::NoCertificate);
    }
    let key = PrivateKeyDer::from_pem_slice(client.key.as_bytes()).map_err(|_| PkiError::NoKey)?;
    let builder = ClientConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ));
    let builder = builder
        .with_safe_default_protocol_versions()
        .expect("the provider has suites for both versions");
    let builder = builder.with_root_certificates(roots);
    let mut tls = builder
        .with_client_auth_cert(certificates(&client.certificate), key)
        .map_err(|_| PkiError::KeyMismatch)?;
    tls.alpn_protocols = vec![protocol.into()];
    // This configuration serves one connection, which would keep an empty cache of sessions for as long as it lasts.
    tls.resumption = Resumption::disabled();
    Ok(tls)
}

/// Secures a connection. Whatever it goes through, the server's certificate must be the endpoint's.
pub async fn handshake(
    socket: Box<dyn Socket>,
    endpoint: &Endpoint,
    protocol: &[u8],
    deadline: Instant,
) -> Result<Stream, EtcdError> {
    let address = endpoint.socket();
    let config = tls_config(&endpoint.credentials, protocol);
    let config = config.map_err(|error| {
        EtcdError::Tls(
            address,
            format!("our own credentials are unusable: {error}"),
        )
    })?;
    let name = match *endpoint.credentials {
        Credentials::Mailbox(_) => Some(MAILBOX_NAME.into()),
        _ => endpoint.name.clone(),
    };
    let name = name
        .and_then(|name| ServerName::try_from(name).ok())
        .unwrap_or(address.ip().into());
    let handshake = TlsConnector::from(Arc::new(config)).connect(name, socket);
    let tls = timeout_at(deadline, handshake)
        .await
        .map_err(|_| EtcdError::NotServing(address))?;
    tls.map_err(|error| handshake_error(address, &error))
}

pub fn is_rejection(error: &io::Error) -> bool {
    use rustls::AlertDescription::{
        BadCertificate, CertificateExpired, CertificateRequired, UnknownCA,
    };
    matches!(
        error.get_ref().and_then(|inner| inner.downcast_ref()),
        Some(rustls::Error::AlertReceived(
            BadCertificate | CertificateExpired | CertificateRequired | UnknownCA
        ))
    )
}

fn handshake_error(address: SocketAddr, error: &io::Error) -> EtcdError {
    if is_rejection(error) {
        return EtcdError::Tls(address, REJECTS_OURS.into());
    }
    // rustls would put the present time into the first two.
    let cause = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::ExpiredContext { .. })) => {
            "its certificate has expired".into()
        }
        Some(rustls::Error::InvalidCertificate(CertificateError::NotValidYetContext {
            ..
        })) => "its certificate is not valid yet".into(),
        Some(rustls::Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        )) => OTHER_CA.into(),
        Some(other) => other.to_string(),
        None => return EtcdError::Lost(address),
    };
    EtcdError::Tls(address, cause)
}
