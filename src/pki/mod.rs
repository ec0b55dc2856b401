//! Certificate authorities and the certificates they issue. No I/O, and no clock: the time is an argument.

mod authority;
mod der;
mod envelope;
mod mailbox;
mod provider;
#[cfg(test)]
mod tests;
mod x509;

use std::net::IpAddr;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

pub use envelope::Envelopes;
pub use mailbox::{MAILBOX_NAME, MailboxCredentials};
use provider::provider;
pub use provider::{Authority, CryptoProvider, Signer, install_provider, spawn_signing};
pub use x509::expiry;

pub const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);
/// The lifetime of a CA, unless a spec names another.
pub const CA_LIFETIME: SignedDuration = SignedDuration::from_hours(3650 * 24);

/// A failure to read or make a certificate. No message quotes a key.
#[derive(Debug, thiserror::Error)]
pub enum PkiError {
    #[error("tls.crt holds no readable certificate in PEM")]
    NoCertificate,
    #[error("tls.key holds no unencrypted RSA or ECDSA private key in PEM")]
    NoKey,
    #[error("tls.key is not the key of any certificate in tls.crt")]
    KeyMismatch,
    #[error("the certificate is not that of a CA")]
    NotAuthority,
    #[error("the CA is valid only from {0} to {1}")]
    OutOfDate(Timestamp, Timestamp),
    #[error("a certificate signed with this CA does not verify against it")]
    Unverified,
    #[error("{0}")]
    Crypto(#[from] rcgen::Error),
    #[error("a key cannot be used to encrypt")]
    Cipher(#[from] aws_lc_rs::error::Unspecified),
    #[error("{0}")]
    Encoding(#[from] yasna::ASN1Error),
    #[error("{0}")]
    Time(#[from] time::error::ComponentRange),
}

/// A certificate and its key, in PEM. No `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

#[derive(Clone, Copy)]
pub enum KeyKind {
    /// RSA 2048 in PKCS#1, which is all that some readers of Cluster API's Secrets parse. Slow to make.
    Rsa,
    /// P-256 in PKCS#8.
    Ecdsa,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    Server,
    Client,
    Both,
}

/// Everything that goes into a certificate but its key.
#[derive(Clone)]
pub struct Leaf {
    pub common_name: String,
    pub organization: Option<&'static str>,
    pub usage: Usage,
    pub names: Vec<String>,
    pub addresses: Vec<IpAddr>,
    pub lifetime: SignedDuration,
}

impl Leaf {
    /// Returns a client certificate, with the subject that etcdadm gives its own.
    pub fn client(common_name: String) -> Self {
        Self {
            organization: Some("system:masters"),
            ..Self::new(common_name, Usage::Client)
        }
    }

    pub fn lasting(self, lifetime: SignedDuration) -> Self {
        Self { lifetime, ..self }
    }

    pub fn new(common_name: String, usage: Usage) -> Self {
        Self {
            common_name,
            organization: None,
            usage,
            names: Vec::new(),
            addresses: Vec::new(),
            lifetime: YEAR,
        }
    }
}

/// A public key whose holder has signed a request with it. Nothing else in the request is used.
#[derive(Clone, Debug)]
pub struct RequestedKey {
    request: Vec<u8>,
    fingerprint: String,
}

impl RequestedKey {
    pub fn from_request(der: &[u8]) -> Result<Self, PkiError> {
        Ok(Self {
            fingerprint: provider().verify_request(der)?,
            request: der.into(),
        })
    }

    /// Returns the SHA-256 of the key's SubjectPublicKeyInfo, in hexadecimal.
    pub fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }
}

impl PartialEq for RequestedKey {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

/// Identifies a private key in PEM by its public half, as kubeadm's `--discovery-token-ca-cert-hash` does.
pub fn key_fingerprint(pem: &str) -> Option<String> {
    provider().key_fingerprint(pem)
}

/// Returns the public half of a private key, both in PEM.
pub fn public_key(pem: &str) -> Option<String> {
    provider().public_key(pem)
}

pub fn envelopes() -> &'static dyn Envelopes {
    provider().envelopes()
}

/// Makes a key for service accounts' tokens. The pair's `certificate` is the public key.
pub fn service_account_keys() -> Result<Pair, PkiError> {
    provider().service_account_keys()
}

/// Checks a pair such as `service_account_keys` makes. More public keys or certificates may stand beside the key's own.
pub fn check_service_account_keys(pair: &Pair) -> Result<(), PkiError> {
    provider().check_service_account_keys(pair)
}

/// Returns the certificates in a PEM text, without any key that stands beside them.
pub fn certificates_in(text: &str) -> String {
    provider().certificates_in(text)
}

/// Returns when the first certificate in a PEM text expires.
pub fn first_expiry(text: &str) -> Option<Timestamp> {
    provider().first_expiry(text)
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    provider().fill_random(&mut bytes);
    bytes
}
