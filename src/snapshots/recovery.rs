//! The objects from which a new management cluster makes a Cluster again. They are stored only if they can be encrypted.

use std::io::Read;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Archive, SnapshotError};
use crate::api::backup::Store;
use crate::fingerprint::fingerprint;

const FORMAT: u32 = 1;
const SUFFIX: &str = ".json.age";
const MAX_BYTES: u64 = 32 << 20;
/// How many versions are kept. An earlier one may have a Secret that someone has since overwritten.
const VERSIONS: usize = 10;

/// It has no `Debug`, because it holds keys.
#[derive(Serialize, Deserialize)]
pub struct Recovery {
    /// The version of this stored form.
    format: u32,
    /// The store, as the manager reaches it.
    pub store: Store,
    /// The objects, in the order in which to apply them.
    pub objects: Vec<Value>,
    /// The kind and name of each object that is referred to, and could not be read.
    pub missing: Vec<String>,
}

impl Recovery {
    pub fn new(store: Store) -> Self {
        Self {
            format: FORMAT,
            store,
            objects: Vec::new(),
            missing: Vec::new(),
        }
    }
}

fn folder((cluster, formation): (&str, &str)) -> String {
    format!("{cluster}/recovery/{formation}")
}

impl Archive {
    /// The fingerprint stands in a file's name. It covers the keys, so a new recipient gets a file that it can open.
    pub fn fingerprint_of(&self, recovery: &Recovery) -> String {
        fingerprint(&json!([recovery, self.keys.fingerprint()]))
    }

    /// Stores a new version, unless the newest is the same, and deletes the oldest.
    pub async fn save_recovery(
        &self,
        id: (&str, &str),
        recovery: &Recovery,
    ) -> Result<(), SnapshotError> {
        let ending = format!("-{}{SUFFIX}", self.fingerprint_of(recovery));
        let stored = self.recovery_keys(id).await?;
        if stored.last().is_some_and(|(_, key)| key.ends_with(&ending)) {
            return Ok(());
        }
        let content = self.keys.seal(json!(recovery).to_string().as_bytes())?;
        if content.len() as u64 > MAX_BYTES {
            let problem = "the Cluster's objects have more than 32 MiB together";
            return Err(SnapshotError::Invalid(problem.into()));
        }
        // The new one must come last, whatever the clocks of earlier managers said.
        let after_last = stored.last().map(|(time, _)| time.saturating_add(1));
        let time = Timestamp::now().as_second().max(after_last.unwrap_or(0));
        let key = format!("{}/{time}{ending}", folder(id));
        self.put_verified(&key, content).await?;
        for (_, key) in stored.iter().rev().skip(VERSIONS - 1) {
            self.delete_file(key).await?;
        }
        Ok(())
    }

    /// Returns the newest version.
    pub async fn read_recovery(&self, id: (&str, &str)) -> Result<Recovery, SnapshotError> {
        let missing = || {
            SnapshotError::Missing(format!(
                "file under {} in {}. Only an encrypted store has one",
                folder(id),
                self.client.name
            ))
        };
        let (_, key) = self.recovery_keys(id).await?.pop().ok_or_else(missing)?;
        let stored = self.small_file(&key, MAX_BYTES).await?;
        let mut text = Vec::new();
        (self.keys.decrypt(&stored.ok_or_else(missing)?[..])?).read_to_end(&mut text)?;
        let recovery = serde_json::from_slice::<Recovery>(&text).ok();
        recovery.filter(|one| one.format == FORMAT).ok_or_else(|| {
            SnapshotError::Corrupt(format!("{key} is not in a format that this Quorate reads"))
        })
    }

    /// Returns the time and the key of each version, oldest first.
    async fn recovery_keys(&self, id: (&str, &str)) -> Result<Vec<(i64, String)>, SnapshotError> {
        let folder = folder(id);
        let version = |(name, _): (String, u64)| {
            let (time, _) = name.strip_suffix(SUFFIX)?.split_once('-')?;
            Some((time.parse().ok()?, format!("{folder}/{name}")))
        };
        let listed = self.files_in(&folder).await?.into_iter();
        let mut keys: Vec<_> = listed.filter_map(version).collect();
        keys.sort();
        Ok(keys)
    }
}
