//! Certificates as lines of text: `ca ID EXPIRY` and `leaf ID EXPIRY`. The id is the CA's, and is also the CA's key.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use quorate::pki::{Pair, PkiError};

const CA_LIFETIME: SignedDuration = SignedDuration::from_hours(3650 * 24);

/// Returns the CA's id and the expiry of the first certificate in a text that is of `kind`, "ca" or "leaf".
pub fn parse<'a>(text: &'a str, kind: &str) -> Option<(&'a str, Timestamp)> {
    let (id, expiry) = text
        .lines()
        .find_map(|line| line.strip_prefix(kind)?.strip_prefix(' '))?
        .split_once(' ')?;
    Some((id, Timestamp::from_second(expiry.parse().ok()?).ok()?))
}

fn authorities(bundle: &str) -> impl Iterator<Item = (&str, Timestamp)> {
    bundle.lines().filter_map(|line| parse(line, "ca"))
}

/// One end of mutual TLS: the CA that signed its certificate, and the CAs that it trusts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trust {
    signer: String,
    trusted: Vec<String>,
}

impl Trust {
    pub fn new(signer: &str, bundle: &str) -> Self {
        let mut trusted: Vec<String> = authorities(bundle).map(|(id, _)| id.into()).collect();
        trusted.dedup();
        Self {
            signer: signer.into(),
            trusted,
        }
    }

    pub fn of_leaf(leaf: &str, bundle: &str) -> Option<Self> {
        let (signer, _) = parse(leaf, "leaf")?;
        Some(Self::new(signer, bundle))
    }

    /// Returns this end once it has the certificate of `renewed`, and still trusts what it did.
    pub fn with_certificate_of(&self, renewed: &Self) -> Self {
        Self {
            signer: renewed.signer.clone(),
            trusted: self.trusted.clone(),
        }
    }

    pub fn only(id: &str) -> Self {
        Self {
            signer: id.into(),
            trusted: vec![id.into()],
        }
    }

    /// Returns whether each end accepts the other's certificate.
    pub fn can_connect(&self, other: &Self) -> bool {
        self.trusted.contains(&other.signer) && other.trusted.contains(&self.signer)
    }
}

/// The Kubernetes keys on a control-plane host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterKeys {
    /// The CA of the API server's own certificates, and the CAs that it trusts.
    pub ca: Trust,
    /// The CA with which its controller manager signs.
    client_signer: String,
    /// The key that signs its tokens, and the keys whose tokens it accepts.
    tokens: Trust,
}

impl ClusterKeys {
    /// Reads the files of kubeadm's PKI directory.
    pub fn of<'a>(file: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let bundle = file("ca.crt")?;
        let (own, _) = parse(bundle, "ca")?;
        let (client_signer, _) = parse(file("ca-signer.crt").unwrap_or(bundle), "ca")?;
        Some(Self {
            ca: Trust::new(own, bundle),
            client_signer: client_signer.into(),
            tokens: Trust {
                signer: file("sa.key")?.trim().into(),
                trusted: file("sa.pub")?.lines().map(String::from).collect(),
            },
        })
    }

    pub fn works_with(&self, other: &Self) -> bool {
        self.ca.can_connect(&other.ca)
            && self.tokens.can_connect(&other.tokens)
            && self.ca.trusted.contains(&other.client_signer)
            && other.ca.trusted.contains(&self.client_signer)
    }

    pub fn has_only_its_own(&self) -> bool {
        [&self.ca, &self.tokens]
            .iter()
            .all(|trust| trust.trusted.iter().all(|id| *id == trust.signer))
    }
}

/// A bundle of CAs, with the id and the expiry of the one that signs.
pub struct Ca {
    pub bundle: String,
    pub id: String,
    pub expiry: Timestamp,
}

impl Ca {
    /// Makes a CA, whose id the time makes unique.
    pub fn generate(name: &str, now: Timestamp) -> Pair {
        let key = format!("{name}-{}", now.as_millisecond());
        Pair {
            certificate: format!("ca {key} {}\n", (now + CA_LIFETIME).as_second()),
            key,
        }
    }

    pub fn load(bundle: &[u8], key: &[u8], now: Timestamp) -> Result<Self, PkiError> {
        let bundle = str::from_utf8(bundle).map_err(|_| PkiError::NoCertificate)?;
        let (id, expiry) = authorities(bundle)
            .find(|(id, expiry)| id.as_bytes() == key && now < *expiry)
            .ok_or(PkiError::KeyMismatch)?;
        Ok(Self {
            bundle: bundle.into(),
            id: id.into(),
            expiry,
        })
    }

    pub fn created(&self) -> Timestamp {
        self.expiry - CA_LIFETIME
    }

    pub fn trusts(&self, id: &str) -> bool {
        authorities(&self.bundle).any(|(trusted, _)| trusted == id)
    }
}
