//! The cryptography behind `pki`. It is X.509, unless the process has installed another provider.
//!
//! The simulation installs one, because real keys are slow to make and differ from run to run.

use std::ops::Deref;
use std::sync::OnceLock;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use tokio::task::{JoinError, spawn_blocking};

use super::x509::X509;
use super::{Envelopes, KeyKind, Leaf, MailboxCredentials, Pair, PkiError, RequestedKey};

static PROVIDER: OnceLock<&'static dyn CryptoProvider> = OnceLock::new();

/// Makes `provider` that of the whole process. Returns false if one has been installed or used already.
pub fn install_provider(provider: &'static dyn CryptoProvider) -> bool {
    PROVIDER.set(provider).is_ok()
}

pub(super) fn provider() -> &'static dyn CryptoProvider {
    *PROVIDER.get_or_init(|| &X509)
}

/// Runs work that makes keys or signs. If the provider is slow, the work gets a thread of its own.
pub async fn spawn_signing<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    if provider().is_slow() {
        spawn_blocking(work).await
    } else {
        Ok(work())
    }
}

/// Makes and reads keys and certificates. The functions of `pki` that call these methods describe them.
pub trait CryptoProvider: Send + Sync {
    /// Whether making a key takes so long that it must not hold up other tasks.
    fn is_slow(&self) -> bool {
        true
    }

    fn generate_authority(
        &self,
        common_name: &str,
        kind: KeyKind,
        lifetime: SignedDuration,
        now: Timestamp,
    ) -> Result<Pair, PkiError>;

    fn load_authority(
        &self,
        certificates: &[u8],
        key: &[u8],
        now: Timestamp,
    ) -> Result<Box<dyn Signer>, PkiError>;

    fn mailbox_credentials(&self, now: Timestamp) -> Result<MailboxCredentials, PkiError>;

    /// Verifies a certificate signing request, and returns the fingerprint of its key.
    fn verify_request(&self, request: &[u8]) -> Result<String, PkiError>;

    fn key_fingerprint(&self, pem: &str) -> Option<String>;

    fn public_key(&self, pem: &str) -> Option<String>;

    fn envelopes(&self) -> &dyn Envelopes;

    fn service_account_keys(&self) -> Result<Pair, PkiError>;

    fn check_service_account_keys(&self, pair: &Pair) -> Result<(), PkiError>;

    fn certificates_in(&self, text: &str) -> String;

    fn first_expiry(&self, text: &str) -> Option<Timestamp>;

    fn fill_random(&self, bytes: &mut [u8]);
}

/// A bundle of trusted certificates, with the key of the one that signs.
pub trait Signer: Send + Sync {
    /// Returns the certificates to trust, in PEM. Whatever else stood in the Secret's `tls.crt`, a key included, is left out.
    fn bundle(&self) -> String;

    /// Returns the bundle with the signing certificate first, which is where kubeadm looks for it.
    fn signer_first(&self) -> String;

    /// Returns the signing certificate alone.
    fn signer(&self) -> String;

    /// Returns when the signing certificate was made. One from elsewhere may seem five minutes younger than it is.
    fn made(&self) -> Timestamp;

    /// Returns when the signing certificate expires.
    fn expiry(&self) -> Timestamp;

    /// Returns whether the first certificate in a text is from the signer, and not just from a CA that is trusted.
    fn has_issued(&self, text: &str) -> bool;

    /// Returns whether one of these certificates is in the bundle, or was signed by one that is.
    fn vouches_for(&self, certificates: &[u8]) -> bool;

    /// Returns when the first leaf of this CA's in a text expires. The leaf may stand anywhere, indented or not.
    fn leaf_expiry(&self, text: &str) -> Option<Timestamp>;

    /// Makes a key and a certificate for it.
    fn issue(&self, leaf: &Leaf, kind: KeyKind, now: Timestamp) -> Result<Pair, PkiError>;

    /// Makes a certificate for someone else's key.
    fn sign(&self, leaf: &Leaf, key: &RequestedKey, now: Timestamp) -> Result<String, PkiError>;
}

/// A CA: Quorate's own, or the user's exactly as given. It has the methods of `Signer`.
pub struct Authority(Box<dyn Signer>);

impl Authority {
    pub fn generate(common_name: &str, kind: KeyKind, now: Timestamp) -> Result<Pair, PkiError> {
        Self::generate_lasting(common_name, kind, super::CA_LIFETIME, now)
    }

    pub fn generate_lasting(
        common_name: &str,
        kind: KeyKind,
        lifetime: SignedDuration,
        now: Timestamp,
    ) -> Result<Pair, PkiError> {
        provider().generate_authority(common_name, kind, lifetime, now)
    }

    /// Reads a CA. The certificate that matches the key signs, wherever it stands in the bundle.
    pub fn load(certificates: &[u8], key: &[u8], now: Timestamp) -> Result<Self, PkiError> {
        provider().load_authority(certificates, key, now).map(Self)
    }
}

impl Deref for Authority {
    type Target = dyn Signer;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref()
    }
}
