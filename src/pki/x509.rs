//! The provider of real keys and certificates, on rcgen and aws-lc.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use rcgen::{CertificateSigningRequestParams, KeyPair, PublicKeyData};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::authority::X509Authority;
use super::envelope::OpenSslEnvelopes;
use super::{
    CryptoProvider, Envelopes, KeyKind, MailboxCredentials, Pair, PkiError, Signer, der, mailbox,
};

pub(super) struct X509;

impl CryptoProvider for X509 {
    fn generate_authority(
        &self,
        common_name: &str,
        kind: KeyKind,
        lifetime: SignedDuration,
        now: Timestamp,
    ) -> Result<Pair, PkiError> {
        X509Authority::generate(common_name, kind, lifetime, now)
    }

    fn load_authority(
        &self,
        certificates: &[u8],
        key: &[u8],
        now: Timestamp,
    ) -> Result<Box<dyn Signer>, PkiError> {
        Ok(Box::new(X509Authority::load(certificates, key, now)?))
    }

    fn mailbox_credentials(&self, now: Timestamp) -> Result<MailboxCredentials, PkiError> {
        mailbox::issue(now)
    }

    fn verify_request(&self, request: &[u8]) -> Result<String, PkiError> {
        Ok(sha256(&requested_key(request)?.subject_public_key_info()))
    }

    fn key_fingerprint(&self, pem: &str) -> Option<String> {
        let key = private_key(pem.as_bytes()).ok()?;
        Some(format!("sha256:{}", sha256(&key.subject_public_key_info())))
    }

    fn public_key(&self, pem: &str) -> Option<String> {
        Some(private_key(pem.as_bytes()).ok()?.public_key_pem())
    }

    fn envelopes(&self) -> &dyn Envelopes {
        &OpenSslEnvelopes
    }

    fn service_account_keys(&self) -> Result<Pair, PkiError> {
        let (key, pem) = generate_key(KeyKind::Rsa)?;
        Ok(Pair {
            certificate: key.public_key_pem(),
            key: pem,
        })
    }

    fn check_service_account_keys(&self, pair: &Pair) -> Result<(), PkiError> {
        let key = private_key(pair.key.as_bytes())?;
        let public_key = key.der_bytes();
        for block in pem::parse_many(&pair.certificate).unwrap_or_default() {
            if block
                .contents()
                .windows(public_key.len())
                .any(|part| part == public_key)
            {
                return Ok(());
            }
        }
        Err(PkiError::KeyMismatch)
    }

    fn certificates_in(&self, text: &str) -> String {
        CertificateDer::pem_slice_iter(text.as_bytes())
            .flatten()
            .map(|certificate| der::pem("CERTIFICATE", certificate.to_vec()))
            .collect()
    }

    fn first_expiry(&self, text: &str) -> Option<Timestamp> {
        expiry(&CertificateDer::from_pem_slice(text.as_bytes()).ok()?)
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        aws_lc_rs::rand::fill(bytes)
            .expect("aws-lc ends the process rather than return without randomness");
    }
}

/// Makes a key, and returns it with its PEM.
pub(super) fn generate_key(kind: KeyKind) -> Result<(KeyPair, String), PkiError> {
    let key = KeyPair::generate_for(match kind {
        KeyKind::Rsa => &rcgen::PKCS_RSA_SHA256,
        KeyKind::Ecdsa => &rcgen::PKCS_ECDSA_P256_SHA256,
    })?;
    let pem = match kind {
        KeyKind::Rsa => der::pem("RSA PRIVATE KEY", der::unwrap_pkcs8(key.serialized_der())?),
        KeyKind::Ecdsa => key.serialize_pem(),
    };
    Ok((key, pem))
}

pub(super) fn private_key(pem: &[u8]) -> Result<KeyPair, PkiError> {
    let key = PrivateKeyDer::from_pem_slice(pem).map_err(|_| PkiError::NoKey)?;
    KeyPair::try_from(&key).map_err(|_| PkiError::NoKey)
}

/// Verifies a certificate signing request in DER, and returns its key.
pub(super) fn requested_key(request: &[u8]) -> Result<rcgen::PublicKey, PkiError> {
    Ok(CertificateSigningRequestParams::from_der(&request.into())?.public_key)
}

/// Returns when a certificate in DER expires.
pub fn expiry(der: &[u8]) -> Option<Timestamp> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}
