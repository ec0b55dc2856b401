//! Signatures and encryption for the link to hosts, in the forms that the `openssl` command reads and writes.

use std::num::NonZeroU32;

use aws_lc_rs::cipher::{
    AES_256, DecryptionContext, EncryptionContext, PaddedBlockDecryptingKey,
    PaddedBlockEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::iv::FixedLength;
use aws_lc_rs::rsa::{OAEP_SHA256_MGF1SHA256, OaepPublicEncryptingKey, PublicEncryptingKey};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use aws_lc_rs::{error::Unspecified, pbkdf2};
use rcgen::SigningKey;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::x509::private_key;
use super::{PkiError, random};

/// What `openssl enc` puts before the salt.
const SALT_MARK: &[u8] = b"Salted__";
/// The default of `openssl enc -pbkdf2`.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(10_000).unwrap();

/// The cryptography of tasks and reports.
pub trait Envelopes: Send + Sync {
    /// Signs a message with an ECDSA key in PEM.
    fn sign(&self, key: &str, message: &[u8]) -> Result<Vec<u8>, PkiError>;

    /// Whether the ECDSA key of a certificate in PEM has made the signature.
    fn is_signed_for(&self, certificate: &str, message: &[u8], signature: &[u8]) -> bool;

    /// Whether an RSA key, given as a SubjectPublicKeyInfo, has made the signature.
    fn is_signed_by(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool;

    /// Encrypts a password for the holder of such a key.
    fn wrap(&self, public_key: &[u8], password: &str) -> Result<Vec<u8>, PkiError>;

    fn encrypt(&self, password: &str, content: Vec<u8>) -> Result<Vec<u8>, PkiError>;

    fn decrypt(&self, password: &str, encrypted: &[u8]) -> Option<Vec<u8>>;
}

pub(super) struct OpenSslEnvelopes;

impl Envelopes for OpenSslEnvelopes {
    fn sign(&self, key: &str, message: &[u8]) -> Result<Vec<u8>, PkiError> {
        Ok(private_key(key.as_bytes())?.sign(message)?)
    }

    fn is_signed_for(&self, certificate: &str, message: &[u8], signature: &[u8]) -> bool {
        let Ok(der) = CertificateDer::from_pem_slice(certificate.as_bytes()) else {
            return false;
        };
        x509_parser::parse_x509_certificate(&der).is_ok_and(|(_, parsed)| {
            let key = &parsed.public_key().subject_public_key.data;
            let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, key);
            key.verify(message, signature).is_ok()
        })
    }

    fn is_signed_by(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, public_key);
        key.verify(message, signature).is_ok()
    }

    fn wrap(&self, public_key: &[u8], password: &str) -> Result<Vec<u8>, PkiError> {
        let key = PublicEncryptingKey::from_der(public_key).map_err(Unspecified::from)?;
        let key = OaepPublicEncryptingKey::new(key)?;
        let mut wrapped = vec![0; key.ciphertext_size()];
        key.encrypt(
            &OAEP_SHA256_MGF1SHA256,
            password.as_bytes(),
            &mut wrapped,
            None,
        )?;
        Ok(wrapped)
    }

    fn encrypt(&self, password: &str, mut content: Vec<u8>) -> Result<Vec<u8>, PkiError> {
        let salt = random::<8>();
        let (key, iv) = derive(password, &salt)?;
        PaddedBlockEncryptingKey::cbc_pkcs7(key)?
            .less_safe_encrypt(&mut content, EncryptionContext::Iv128(iv))?;
        Ok([SALT_MARK, &salt, &content].concat())
    }

    fn decrypt(&self, password: &str, encrypted: &[u8]) -> Option<Vec<u8>> {
        let (salt, content) = encrypted.strip_prefix(SALT_MARK)?.split_at_checked(8)?;
        let (key, iv) = derive(password, salt).ok()?;
        let key = PaddedBlockDecryptingKey::cbc_pkcs7(key).ok()?;
        let mut content = content.to_vec();
        let plain = key.decrypt(&mut content, DecryptionContext::Iv128(iv));
        Some(plain.ok()?.to_vec())
    }
}

fn derive(password: &str, salt: &[u8]) -> Result<(UnboundCipherKey, FixedLength<16>), Unspecified> {
    let mut derived = [0; 48];
    let algorithm = pbkdf2::PBKDF2_HMAC_SHA256;
    pbkdf2::derive(
        algorithm,
        ITERATIONS,
        salt,
        password.as_bytes(),
        &mut derived,
    );
    let (key, iv) = derived.split_at(32);
    Ok((UnboundCipherKey::new(&AES_256, key)?, iv.try_into()?))
}
