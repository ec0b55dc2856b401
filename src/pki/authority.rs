//! An X.509 CA, and the certificates that it issues.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyIdMethod, KeyPair, KeyUsagePurpose, PublicKeyData, SanType,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use time::OffsetDateTime;
use x509_parser::prelude::{ParsedExtension, X509Certificate};

use super::x509::{generate_key, private_key, requested_key};
use super::{KeyKind, Leaf, Pair, PkiError, RequestedKey, Signer, Usage, der, random};
use crate::api::reading;

/// How far a host's clock may be behind ours.
const BACKDATE: SignedDuration = SignedDuration::from_mins(5);

/// A bundle of trusted X.509 certificates, one of which signs.
pub struct X509Authority {
    bundle: Vec<CertificateDer<'static>>,
    signer: CertificateDer<'static>,
    key: KeyPair,
    start: Timestamp,
    expiry: Timestamp,
}

impl X509Authority {
    pub fn generate(
        common_name: &str,
        kind: KeyKind,
        lifetime: SignedDuration,
        now: Timestamp,
    ) -> Result<Pair, PkiError> {
        let (key, pem) = generate_key(kind)?;
        let mut params = params(common_name, now, now + lifetime)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![
            KeyUsagePurpose::DigitalSignature,
            KeyUsagePurpose::KeyCertSign,
        ];
        Ok(Pair {
            certificate: params.self_signed(&key)?.pem(),
            key: pem,
        })
    }

    pub fn load(certificates: &[u8], key: &[u8], now: Timestamp) -> Result<Self, PkiError> {
        let bundle = CertificateDer::pem_slice_iter(certificates).collect::<Result<Vec<_>, _>>();
        let bundle = bundle
            .ok()
            .filter(|bundle| !bundle.is_empty())
            .ok_or(PkiError::NoCertificate)?;
        let key = private_key(key)?;

        // A CA that was renewed with the same key may be there twice.
        let mut candidates = bundle
            .iter()
            .map(|der| Ok((parse(der)?, der)))
            .collect::<Result<Vec<_>, PkiError>>()?;
        candidates
            .retain(|(parsed, _)| *parsed.public_key().subject_public_key.data == *key.der_bytes());
        let newest = candidates
            .iter()
            .max_by_key(|(parsed, _)| parsed.validity().not_after.timestamp());
        let (parsed, signer) = newest.ok_or(PkiError::KeyMismatch)?;

        let may_sign = parsed
            .key_usage()
            .is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()));
        if !parsed.is_ca() || !may_sign {
            return Err(PkiError::NotAuthority);
        }
        // "Never expires" is written as the last second of 9999, which is past what a Timestamp holds.
        let validity = parsed.validity();
        let start = reading::time_from_second(validity.not_before.timestamp());
        let expiry = reading::time_from_second(validity.not_after.timestamp());
        if now + BACKDATE < start || expiry <= now {
            return Err(PkiError::OutOfDate(start, expiry));
        }
        Ok(Self {
            signer: (*signer).clone(),
            bundle,
            key,
            start,
            expiry,
        })
    }

    fn has_signed(&self, certificate: &[u8]) -> bool {
        let Ok(certificate) = parse(certificate) else {
            return false;
        };
        let mut signers = self.bundle.iter().filter_map(|ca| parse(ca).ok());
        signers.any(|ca| certificate.verify_signature(Some(ca.public_key())).is_ok())
    }

    fn certify(
        &self,
        leaf: &Leaf,
        key: &impl PublicKeyData,
        now: Timestamp,
    ) -> Result<String, PkiError> {
        let signer = parse(&self.signer)?;
        let key_id =
            signer
                .iter_extensions()
                .find_map(|extension| match extension.parsed_extension() {
                    ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
                    _ => None,
                });

        let mut params = params(&leaf.common_name, now, self.expiry.min(now + leaf.lifetime))?;
        if let Some(organization) = leaf.organization {
            params
                .distinguished_name
                .push(DnType::OrganizationName, organization);
        }
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = key_id.is_some();
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        if key.algorithm() == &rcgen::PKCS_RSA_SHA256 {
            params.key_usages.push(KeyUsagePurpose::KeyEncipherment);
        }
        params.extended_key_usages = match leaf.usage {
            Usage::Server => vec![ExtendedKeyUsagePurpose::ServerAuth],
            Usage::Client => vec![ExtendedKeyUsagePurpose::ClientAuth],
            Usage::Both => vec![
                ExtendedKeyUsagePurpose::ServerAuth,
                ExtendedKeyUsagePurpose::ClientAuth,
            ],
        };
        for name in &leaf.names {
            params
                .subject_alt_names
                .push(SanType::DnsName(name.as_str().try_into()?));
        }
        params
            .subject_alt_names
            .extend(leaf.addresses.iter().copied().map(SanType::IpAddress));

        let mut issuer = CertificateParams::default();
        issuer.key_identifier_method = KeyIdMethod::PreSpecified(key_id.unwrap_or_default());
        let draft = params.signed_by(key, &Issuer::new(issuer, &self.key))?;
        let certificate = der::with_issuer(draft.der(), signer.subject().as_raw(), &self.key)?;
        parse(&certificate)?
            .verify_signature(Some(signer.public_key()))
            .map_err(|_| PkiError::Unverified)?;
        Ok(der::pem("CERTIFICATE", certificate))
    }
}

impl Signer for X509Authority {
    fn bundle(&self) -> String {
        self.bundle
            .iter()
            .map(|certificate| der::pem("CERTIFICATE", certificate.to_vec()))
            .collect()
    }

    fn signer_first(&self) -> String {
        let ordered = [&self.signer]
            .into_iter()
            .chain(self.bundle.iter().filter(|other| **other != self.signer));
        ordered
            .map(|certificate| der::pem("CERTIFICATE", certificate.to_vec()))
            .collect()
    }

    fn signer(&self) -> String {
        der::pem("CERTIFICATE", self.signer.to_vec())
    }

    fn made(&self) -> Timestamp {
        self.start + BACKDATE
    }

    fn has_issued(&self, text: &str) -> bool {
        let Ok(leaf) = CertificateDer::from_pem_slice(text.as_bytes()) else {
            return false;
        };
        let both = parse(&leaf).ok().zip(parse(&self.signer).ok());
        both.is_some_and(|(leaf, signer)| leaf.verify_signature(Some(signer.public_key())).is_ok())
    }

    fn expiry(&self) -> Timestamp {
        self.expiry
    }

    fn vouches_for(&self, certificates: &[u8]) -> bool {
        let mut certificates = CertificateDer::pem_slice_iter(certificates).flatten();
        certificates
            .any(|certificate| self.bundle.contains(&certificate) || self.has_signed(&certificate))
    }

    fn leaf_expiry(&self, text: &str) -> Option<Timestamp> {
        let text: String = text.lines().flat_map(|line| [line.trim(), "\n"]).collect();
        let mut certificates = CertificateDer::pem_slice_iter(text.as_bytes()).flatten();
        let leaf = |der: &CertificateDer| {
            parse(der).is_ok_and(|parsed| !parsed.is_ca()) && self.has_signed(der)
        };
        super::expiry(&certificates.find(leaf)?)
    }

    fn issue(&self, leaf: &Leaf, kind: KeyKind, now: Timestamp) -> Result<Pair, PkiError> {
        let (key, pem) = generate_key(kind)?;
        Ok(Pair {
            certificate: self.certify(leaf, &key, now)?,
            key: pem,
        })
    }

    fn sign(&self, leaf: &Leaf, key: &RequestedKey, now: Timestamp) -> Result<String, PkiError> {
        self.certify(leaf, &requested_key(&key.request)?, now)
    }
}

fn parse(der: &[u8]) -> Result<X509Certificate<'_>, PkiError> {
    x509_parser::parse_x509_certificate(der)
        .map(|(_, parsed)| parsed)
        .map_err(|_| PkiError::NoCertificate)
}

fn params(
    common_name: &str,
    now: Timestamp,
    expiry: Timestamp,
) -> Result<CertificateParams, PkiError> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    // The default serial number is a hash of the key, and a host has one key for all its certificates.
    params.serial_number = Some(random::<16>().to_vec().into());
    params.not_before = OffsetDateTime::from_unix_timestamp((now - BACKDATE).as_second())?;
    params.not_after = OffsetDateTime::from_unix_timestamp(expiry.as_second())?;
    Ok(params)
}
