//! The product's cryptography, on `model::certificates` and the history's random generator.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use quorate::pki::{
    self, Authority, CryptoProvider, Envelopes, KeyKind, Leaf, MailboxCredentials, Pair, PkiError,
    RequestedKey, Signer,
};

use crate::model;
use crate::model::certificates::{Ca, parse};

pub struct FakeCrypto;

/// Returns the id of the CA with which the product signs.
pub fn signer_id(authority: &Authority) -> String {
    let certificate = authority.signer();
    let (id, _) = parse(&certificate, "ca").expect("every Authority is a model's CA");
    id.into()
}

impl CryptoProvider for FakeCrypto {
    /// Work on other threads would end in an order that no seed decides.
    fn is_slow(&self) -> bool {
        false
    }

    fn generate_authority(
        &self,
        name: &str,
        _: KeyKind,
        _: SignedDuration,
        now: Timestamp,
    ) -> Result<Pair, PkiError> {
        Ok(Ca::generate(name, now))
    }

    fn load_authority(
        &self,
        certificates: &[u8],
        key: &[u8],
        now: Timestamp,
    ) -> Result<Box<dyn Signer>, PkiError> {
        Ok(Box::new(Ca::load(certificates, key, now)?))
    }

    fn mailbox_credentials(&self, _: Timestamp) -> Result<MailboxCredentials, PkiError> {
        let id = hex::encode(pki::random::<8>());
        let pair = Pair {
            certificate: id.clone(),
            key: id.clone(),
        };
        Ok(MailboxCredentials {
            ca: id,
            server: pair.clone(),
            client: pair,
        })
    }

    fn verify_request(&self, request: &[u8]) -> Result<String, PkiError> {
        String::from_utf8(request.into()).map_err(|_| PkiError::Unverified)
    }

    fn key_fingerprint(&self, key: &str) -> Option<String> {
        Some(key.into())
    }

    fn public_key(&self, key: &str) -> Option<String> {
        Some(key.into())
    }

    fn envelopes(&self) -> &dyn Envelopes {
        self
    }

    fn service_account_keys(&self) -> Result<Pair, PkiError> {
        let key = format!("tokens-{}", model::with(|world| world.now));
        Ok(Pair {
            certificate: key.clone(),
            key,
        })
    }

    fn check_service_account_keys(&self, pair: &Pair) -> Result<(), PkiError> {
        if pair.certificate.lines().all(|key| key != pair.key) {
            return Err(PkiError::KeyMismatch);
        }
        Ok(())
    }

    fn certificates_in(&self, text: &str) -> String {
        text.split_inclusive('\n')
            .filter(|line| self.first_expiry(line).is_some())
            .collect()
    }

    fn first_expiry(&self, text: &str) -> Option<Timestamp> {
        let (_, expiry) = parse(text, "leaf").or(parse(text, "ca"))?;
        Some(expiry)
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        model::with(|world| bytes.fill_with(|| world.random.next() as u8));
    }
}

/// A signature is the signer's key, which is the same as its certificate. Nothing is encrypted.
impl Envelopes for FakeCrypto {
    fn sign(&self, key: &str, _: &[u8]) -> Result<Vec<u8>, PkiError> {
        Ok(key.into())
    }

    fn is_signed_for(&self, certificate: &str, _: &[u8], signature: &[u8]) -> bool {
        certificate.as_bytes() == signature
    }

    fn is_signed_by(&self, public_key: &[u8], _: &[u8], signature: &[u8]) -> bool {
        public_key == signature
    }

    fn wrap(&self, _: &[u8], _: &str) -> Result<Vec<u8>, PkiError> {
        Ok(Vec::new())
    }

    fn encrypt(&self, _: &str, content: Vec<u8>) -> Result<Vec<u8>, PkiError> {
        Ok(content)
    }

    fn decrypt(&self, _: &str, encrypted: &[u8]) -> Option<Vec<u8>> {
        Some(encrypted.into())
    }
}

impl Signer for Ca {
    fn bundle(&self) -> String {
        self.bundle.clone()
    }

    fn signer_first(&self) -> String {
        let signer = self.signer();
        signer.clone() + &self.bundle.replace(&signer, "")
    }

    fn signer(&self) -> String {
        format!("ca {} {}\n", self.id, self.expiry.as_second())
    }

    fn made(&self) -> Timestamp {
        self.created()
    }

    fn expiry(&self) -> Timestamp {
        self.expiry
    }

    fn has_issued(&self, text: &str) -> bool {
        parse(text, "leaf").is_some_and(|(id, _)| id == self.id)
    }

    fn vouches_for(&self, certificates: &[u8]) -> bool {
        String::from_utf8_lossy(certificates)
            .lines()
            .filter_map(|line| line.split(' ').nth(1))
            .any(|id| self.trusts(id))
    }

    fn leaf_expiry(&self, text: &str) -> Option<Timestamp> {
        let (id, expiry) = parse(text, "leaf")?;
        self.trusts(id).then_some(expiry)
    }

    fn issue(&self, leaf: &Leaf, _: KeyKind, now: Timestamp) -> Result<Pair, PkiError> {
        Ok(Pair {
            certificate: leaf_certificate(self, leaf, now),
            key: "key".into(),
        })
    }

    fn sign(&self, leaf: &Leaf, _: &RequestedKey, now: Timestamp) -> Result<String, PkiError> {
        Ok(leaf_certificate(self, leaf, now))
    }
}

fn leaf_certificate(ca: &Ca, leaf: &Leaf, now: Timestamp) -> String {
    let expiry = ca.expiry.min(now + leaf.lifetime);
    format!("leaf {} {}\n", ca.id, expiry.as_second())
}
