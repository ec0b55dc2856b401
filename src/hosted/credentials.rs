//! A Secret of certificates and kubeconfigs, described by what it must hold. No I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::reading;
use crate::cloudinit::RenderError;
use crate::controllers::Error;
use crate::fingerprint::fingerprint;
use crate::kubeadm::yaml;
use crate::pki::{Authority, KeyKind, Leaf};

const ISSUED: &str = "controlplane.cluster.x-k8s.io/quorate-issued";
const FORMAT: u32 = 1;

/// Whether a Secret was issued from `Credentials`, and so can be issued again.
pub fn is_issued(secret: &Secret) -> bool {
    secret.annotations().contains_key(ISSUED)
}

#[derive(Clone)]
pub struct Credentials {
    pub name: String,
    /// The Secret's type, if not Opaque.
    pub type_: Option<&'static str>,
    /// Labels in addition to the owner's.
    pub labels: Option<BTreeMap<String, String>>,
    pub keys: KeyKind,
    entries: Vec<Entry>,
}

#[derive(Clone)]
enum Entry {
    Text(String, String),
    /// A certificate and its key, stored under the stem with `.crt` and `.key`.
    Pair(String, Arc<Authority>, Leaf),
    Kubeconfig(String, Arc<Authority>, Leaf, Server),
}

/// The cluster in a kubeconfig.
#[derive(Clone)]
pub struct Server {
    pub name: String,
    pub url: String,
}

/// What a Secret's annotation says of its content.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Issued {
    /// When to renew. Absent if a new certificate could last no longer.
    pub renewal: Option<Timestamp>,
    pub expiry: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    /// The version of this stored form.
    format: u32,
    /// The fingerprint of the description and the data together.
    fingerprint: String,
    #[serde(flatten)]
    issued: Issued,
}

impl Credentials {
    pub fn new(name: String) -> Self {
        Self {
            name,
            type_: None,
            labels: None,
            keys: KeyKind::Ecdsa,
            entries: Vec::new(),
        }
    }

    pub fn text(self, key: &str, text: impl Into<String>) -> Self {
        self.with(Entry::Text(key.into(), text.into()))
    }

    /// Adds a certificate under `STEM.crt`, and its key under `STEM.key`.
    pub fn pair(self, stem: &str, ca: &Arc<Authority>, leaf: Leaf) -> Self {
        self.with(Entry::Pair(stem.into(), ca.clone(), leaf))
    }

    /// Adds a kubeconfig that trusts `ca`, and has a certificate from it.
    pub fn kubeconfig(self, key: &str, ca: &Arc<Authority>, leaf: Leaf, server: Server) -> Self {
        self.with(Entry::Kubeconfig(key.into(), ca.clone(), leaf, server))
    }

    fn with(mut self, entry: Entry) -> Self {
        self.entries.push(entry);
        self
    }

    /// Returns the renewal and expiry times, if the Secret has exactly what was issued for this description.
    pub(super) fn issued(&self, secret: &Secret) -> Option<Issued> {
        let stored: Stored = reading::from_str(secret.annotations().get(ISSUED)?).ok()?;
        if stored.format != FORMAT || stored.fingerprint != self.fingerprint(secret) {
            return None;
        }
        Some(stored.issued)
    }

    pub(super) fn empty(&self) -> Secret {
        let metadata = ObjectMeta {
            name: Some(self.name.clone()),
            annotations: Some([(ISSUED.into(), String::new())].into()),
            labels: self.labels.clone(),
            ..ObjectMeta::default()
        };
        Secret {
            metadata,
            type_: self.type_.map(String::from),
            ..Secret::default()
        }
    }

    /// The wanted Secret, with the content that it has.
    pub(super) fn carried_over(&self, live: &Secret) -> Secret {
        let mut secret = Secret {
            data: live.data.clone(),
            ..self.empty()
        };
        secret.annotations_mut().extend(
            live.annotations()
                .get(ISSUED)
                .map(|text| (ISSUED.into(), text.clone())),
        );
        secret
    }

    /// Makes new keys and certificates.
    pub(super) fn issue(&self, now: Timestamp) -> Result<Secret, Error> {
        let mut data = BTreeMap::new();
        let mut issued = Issued {
            renewal: None,
            expiry: None,
        };
        let mut put = |key: &str, text: &str| data.insert(key.into(), ByteString(text.into()));
        for entry in &self.entries {
            let (ca, leaf) = match entry {
                Entry::Text(key, text) => {
                    put(key, text);
                    continue;
                }
                Entry::Pair(_, ca, leaf) | Entry::Kubeconfig(_, ca, leaf, _) => (ca, leaf),
            };
            let pair = ca.issue(leaf, self.keys, now)?;
            if let Entry::Pair(stem, ..) = entry {
                put(&format!("{stem}.crt"), &pair.certificate);
                put(&format!("{stem}.key"), &pair.key);
            } else if let Entry::Kubeconfig(key, .., server) = entry {
                let document = kubeconfig(
                    server,
                    &ca.bundle(),
                    &leaf.common_name,
                    &pair.certificate,
                    &pair.key,
                );
                put(key, &yaml::to_text(&document).map_err(RenderError::Yaml)?);
            }
            let expiry = ca.expiry().min(now + leaf.lifetime);
            let renewal = (expiry < ca.expiry()).then(|| expiry - leaf.lifetime / 3);
            issued.renewal = issued.renewal.into_iter().chain(renewal).min();
            issued.expiry = issued.expiry.into_iter().chain([expiry]).min();
        }
        let mut secret = Secret {
            data: Some(data),
            ..self.empty()
        };
        let stored = Stored {
            format: FORMAT,
            fingerprint: self.fingerprint(&secret),
            issued,
        };
        secret
            .annotations_mut()
            .insert(ISSUED.into(), json!(stored).to_string());
        Ok(secret)
    }

    fn fingerprint(&self, secret: &Secret) -> String {
        let entries: Vec<_> = self.entries.iter().map(Entry::describe).collect();
        fingerprint(&json!([entries, secret.data]))
    }
}

impl Entry {
    /// Returns the entry's input to the stored fingerprint. A change to its form reissues every Secret.
    fn describe(&self) -> Value {
        match self {
            Self::Text(key, text) => json!([key, text]),
            Self::Pair(stem, ca, leaf) => json!([stem, describe_certificate(ca, leaf)]),
            Self::Kubeconfig(key, ca, leaf, server) => {
                json!([key, describe_certificate(ca, leaf), server.name, server.url])
            }
        }
    }
}

fn describe_certificate(ca: &Authority, leaf: &Leaf) -> Value {
    let Leaf {
        common_name,
        organization,
        usage,
        names,
        addresses,
        lifetime,
    } = leaf;
    json!([
        ca.signer_first(),
        common_name,
        organization,
        *usage as u8,
        names,
        addresses,
        lifetime.as_secs()
    ])
}

/// Builds a kubeconfig. Its names include the cluster's name, so that several can be merged into one file.
fn kubeconfig(
    Server { name, url }: &Server,
    ca: &str,
    user: &str,
    certificate: &str,
    key: &str,
) -> Value {
    let user = format!("{name}-{}", user.trim_start_matches("kubernetes-"));
    let context = format!("{user}@{name}");
    let encode = |text: &str| BASE64_STANDARD.encode(text);
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": {"server": url, "certificate-authority-data": encode(ca)}}],
        "users": [{"name": user, "user": {"client-certificate-data": encode(certificate), "client-key-data": encode(key)}}],
        "contexts": [{"name": context, "context": {"cluster": name, "user": user}}],
        "current-context": context,
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::SignedDuration;

    use super::*;
    use crate::objects;
    use crate::pki::{self, Usage, YEAR};

    fn described(ca: &Arc<Authority>, name: &str, lifetime: SignedDuration) -> Credentials {
        let leaf = Leaf {
            names: vec![name.into()],
            ..Leaf::new("a".into(), Usage::Server).lasting(lifetime)
        };
        Credentials::new("a".into())
            .pair("tls", ca, leaf)
            .text("ca.crt", ca.bundle())
    }

    fn authority(now: Timestamp) -> Arc<Authority> {
        let pair = Authority::generate("ca", KeyKind::Ecdsa, now).unwrap();
        Arc::new(Authority::load(pair.certificate.as_bytes(), pair.key.as_bytes(), now).unwrap())
    }

    #[test]
    fn it_is_due_with_a_third_left_and_whenever_anything_differs() {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let ca = authority(now);
        let mut secret = described(&ca, "a.example", YEAR).issue(now).unwrap();
        let issued = described(&ca, "a.example", YEAR).issued(&secret).unwrap();
        assert_eq!(
            issued.expiry,
            pki::first_expiry(&objects::text(&secret, "tls.crt"))
        );
        assert_eq!(issued.renewal, Some(now + YEAR * 2 / 3));

        let others = [
            (&ca, "b.example", YEAR),
            (&ca, "a.example", YEAR / 2),
            (&authority(now), "a.example", YEAR),
        ];
        assert!(
            others
                .iter()
                .all(|(ca, name, lifetime)| described(ca, name, *lifetime)
                    .issued(&secret)
                    .is_none())
        );
        secret.data.as_mut().unwrap().remove("tls.key");
        assert!(described(&ca, "a.example", YEAR).issued(&secret).is_none());
    }

    #[test]
    fn one_that_ends_with_its_ca_is_not_renewed_in_vain() {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let credentials = described(&authority(now), "a.example", YEAR * 20);
        assert_eq!(
            credentials
                .issued(&credentials.issue(now).unwrap())
                .unwrap()
                .renewal,
            None
        );
    }
}
