//! The age keys that encrypt and decrypt snapshots.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{BufRead, Read, Write};
use std::sync::Arc;

use age::stream::{StreamReader, StreamWriter};
use age::{DecryptError, Decryptor, Encryptor, pq, x25519};
use bytes::Bytes;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use super::SnapshotError;
use super::client::secret;
use crate::api::backup::{Encryption, Store};
use crate::api::non_blank;
use crate::fingerprint::fingerprint;
use crate::objects::Namespace;

trait PublicKey: age::Recipient + Display + Send + Sync {}

impl<T: age::Recipient + Display + Send + Sync> PublicKey for T {}

type Recipient = Arc<dyn PublicKey>;
type Identity = Arc<dyn age::Identity + Send + Sync>;

/// Parses a classic or a post-quantum public key.
#[allow(deprecated, reason = "classic keys are the ones that most people have")]
fn parse_recipient(text: &str) -> Option<Recipient> {
    if let Ok(key) = text.parse::<x25519::Recipient>() {
        return Some(Arc::new(key));
    }
    let key: pq::Recipient = text.parse().ok()?;
    Some(Arc::new(key))
}

/// Parses a classic or a post-quantum private key, and returns it after its public key.
fn parse_key_pair(text: &str) -> Option<(Recipient, Identity)> {
    if let Ok(key) = text.parse::<x25519::Identity>() {
        return Some((Arc::new(key.to_public()), Arc::new(key)));
    }
    let key: pq::Identity = text.parse().ok()?;
    Some((Arc::new(key.to_public()), Arc::new(key)))
}

/// The keys of a store. Without any keys, snapshots are stored unencrypted.
#[derive(Clone, Default)]
pub struct Keys {
    recipients: Vec<Recipient>,
    identities: Vec<Identity>,
}

impl Keys {
    /// Reads the keys that a store's spec names.
    pub async fn of_store(namespace: &Namespace, store: &Store) -> Result<Self, SnapshotError> {
        match &store.encryption {
            Some(encryption) => Self::of(namespace, encryption).await,
            None => Ok(Self::default()),
        }
    }

    /// Reads the recipients and the Secret. If there are recipients, the Secret may be missing
    /// until a restore needs it.
    async fn of(namespace: &Namespace, encryption: &Encryption) -> Result<Self, SnapshotError> {
        let mut keys = Self::default();
        for (index, text) in encryption.recipients.iter().enumerate() {
            let Some(recipient) = parse_recipient(text.trim()) else {
                let problem = format!(
                    "encryption.recipients[{index}] of the store is not a public key such as age1…"
                );
                return Err(SnapshotError::Invalid(problem));
            };
            keys.recipients.push(recipient);
        }
        let name = non_blank(&encryption.secret_name);
        if let Some(name) = name
            && let Some(Secret { data, .. }) = secret(namespace, name).await?
        {
            let files: Vec<_> = data
                .iter()
                .flatten()
                .map(|(_, file)| String::from_utf8_lossy(&file.0))
                .collect();
            keys.add(&files.join("\n"), &format!("Secret {name}"))?;
        }
        if keys.recipients.is_empty() {
            let problem = match name {
                Some(name) => format!("Secret {name}, the store's key, does not exist"),
                None => "the store's encryption needs recipients or a secretName".into(),
            };
            return Err(SnapshotError::Invalid(problem));
        }
        Ok(keys)
    }

    /// Adds the private keys in a file from age-keygen. `source` names the file in errors.
    pub fn add(&mut self, file: &str, source: &str) -> Result<(), SnapshotError> {
        let words = file.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let found: Option<Vec<_>> = words
            .filter(|word| word.starts_with("AGE-SECRET-KEY-"))
            .map(parse_key_pair)
            .collect();
        let found = found.unwrap_or_default();
        if found.is_empty() {
            let problem = format!(
                "{source} must hold keys from age-keygen, which start with AGE-SECRET-KEY-"
            );
            return Err(SnapshotError::Invalid(problem));
        }
        for (recipient, identity) in found {
            self.recipients.push(recipient);
            self.identities.push(identity);
        }
        Ok(())
    }

    pub(super) fn encrypts(&self) -> bool {
        !self.recipients.is_empty()
    }

    pub(super) fn encrypt<W: Write>(&self, output: W) -> Result<StreamWriter<W>, SnapshotError> {
        let encryptor = Encryptor::with_recipients(
            self.recipients
                .iter()
                .map(|recipient| recipient.as_ref() as _),
        );
        let mixed = |_| {
            SnapshotError::Invalid(
                "the store's keys must be all classic or all post-quantum".into(),
            )
        };
        Ok(encryptor.map_err(mixed)?.wrap_output(output)?)
    }

    /// Encrypts a small file.
    pub(super) fn seal(&self, content: &[u8]) -> Result<Bytes, SnapshotError> {
        let mut encrypted = self.encrypt(Vec::new())?;
        encrypted.write_all(content)?;
        Ok(encrypted.finish()?.into())
    }

    /// Returns a fingerprint of the public keys, if there are any.
    pub fn fingerprint(&self) -> Option<String> {
        let keys: BTreeSet<_> = self.recipients.iter().map(ToString::to_string).collect();
        self.encrypts().then(|| fingerprint(&json!(keys)))
    }

    pub(super) fn decrypt<R: BufRead + Read>(
        &self,
        input: R,
    ) -> Result<StreamReader<R>, SnapshotError> {
        if self.identities.is_empty() {
            return Err(SnapshotError::WrongKey(
                "there is no private key to open it with",
            ));
        }
        let identities = self
            .identities
            .iter()
            .map(|identity| identity.as_ref() as _);
        let opened =
            Decryptor::new_buffered(input).and_then(|decryptor| decryptor.decrypt(identities));
        opened.map_err(|error| match error {
            DecryptError::NoMatchingKeys => {
                SnapshotError::WrongKey("none of the private keys opens it")
            }
            DecryptError::Io(error) => error.into(),
            _ => SnapshotError::Corrupt("its age header cannot be read".into()),
        })
    }
}
