//! Finding, reading and deleting snapshots.

use std::collections::HashMap;
use std::io::{self, BufReader, Cursor, Read};
use std::sync::{Arc, Weak};

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{GetResult, GetResultPayload, ObjectMeta, ObjectStoreExt};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::error::is_locked;
use super::secrets::secrets_key;
use super::{Keys, SnapshotError, StoreClient, plain};
use crate::api::backup::{Manifest, Store};
use crate::objects::Namespace;

pub(super) const MANIFEST_SUFFIX: &str = ".json";
pub(super) const MAX_MANIFEST_BYTES: u64 = 16 << 10;
/// The most files that one snapshot may leave in a bucket that allows no deletion.
const MAX_KEYS: u32 = 10;
const AGE_MAGIC: &[u8] = b"age-";
const ZSTD_MAGIC: &[u8] = &[0x28, 0xB5, 0x2F, 0xFD];
pub(super) const BUFFER: usize = 128 << 10;
/// The most bytes that `drain` reads in one blocking task.
const BYTES_PER_TASK: u64 = 64 << 20;

pub type Reader = Box<dyn Read + Send>;

/// A store, and the keys for it.
#[derive(Clone)]
pub struct Archive {
    pub client: StoreClient,
    pub keys: Keys,
}

/// The result of checking a snapshot. The version and the revision are unknown for a file without a
/// manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct SnapshotInfo {
    pub etcd_version: Option<String>,
    pub revision: Option<i64>,
    /// The size of the snapshot before compression and encryption.
    pub bytes: u64,
}

/// The result of deleting a snapshot.
#[derive(Debug, PartialEq)]
pub enum DeleteResult {
    Done,
    /// The bucket's lock or retention policy keeps the snapshot for now.
    Locked,
}

/// The key under which a snapshot is to be stored.
#[derive(Debug, PartialEq)]
pub enum Destination {
    Free(String),
    /// An earlier attempt has already stored the snapshot.
    Stored(Box<Manifest>),
}

impl Archive {
    /// Reads the store's Secrets, and checks that a folder belongs to the namespace. It sends no
    /// request to a bucket yet.
    pub async fn open(namespace: &Namespace, store: &Store) -> Result<Self, SnapshotError> {
        let keys = Keys::of_store(namespace, store).await?;
        Ok(Self {
            client: StoreClient::of(namespace, store).await?,
            keys,
        })
    }

    /// Returns a reader of the decrypted, decompressed snapshot, for use on a thread that may
    /// block. `SnapshotError::from` explains the reader's errors.
    pub async fn read(&self, key: &str) -> Result<Reader, SnapshotError> {
        let stored = self.stored(key).await?;
        let keys = self.keys.clone();
        spawn_blocking(move || {
            let mut reader = stored;
            if starts_with(&mut reader, AGE_MAGIC)? {
                reader = Box::new(keys.decrypt(BufReader::with_capacity(BUFFER, reader))?);
            }
            if starts_with(&mut reader, ZSTD_MAGIC)? {
                reader = Box::new(zstd::Decoder::new(reader)?);
            }
            Ok(Box::new(plain(reader)) as Reader)
        })
        .await?
    }

    /// Reads a whole snapshot to verify it.
    pub async fn check(&self, key: &str) -> Result<SnapshotInfo, SnapshotError> {
        let (bytes, ()) = drain(self.read(key).await?, (), |(), _| ()).await?;
        let manifest = self
            .manifest(key)
            .await?
            .filter(|manifest| manifest.bytes == bytes);
        let (etcd_version, revision) = manifest
            .map(|manifest| (manifest.etcd_version, manifest.revision))
            .unzip();
        Ok(SnapshotInfo {
            etcd_version,
            revision,
            bytes,
        })
    }

    /// Finds the key for a snapshot with this stem. An attempt that failed late may have left a
    /// file. A bucket that refuses to delete that file also refuses to overwrite it, so the next
    /// key is tried.
    pub async fn destination(&self, stem: &str) -> Result<Destination, SnapshotError> {
        let mut key = self.key(stem);
        for next in 2..=MAX_KEYS + 1 {
            if let Some(manifest) = self.manifest(&key).await? {
                return Ok(Destination::Stored(Box::new(manifest)));
            }
            if next > MAX_KEYS || self.get(&key).await?.is_none() {
                break;
            }
            match self.delete(&key).await {
                Ok(DeleteResult::Done) => break,
                Ok(DeleteResult::Locked) | Err(SnapshotError::Refused(..)) => {
                    key = self.key(&format!("{stem}-{next}"))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Destination::Free(key))
    }

    /// Lists the complete snapshots of one Cluster or of all, oldest first. A snapshot is complete
    /// if it has a manifest, and a file of the size that the manifest gives.
    pub async fn list(&self, cluster: Option<&str>) -> Result<Vec<Manifest>, SnapshotError> {
        let sizes = match cluster {
            Some(cluster) => {
                let files = self.files_in(cluster).await?.into_iter();
                files
                    .map(|(name, size)| (format!("{cluster}/{name}"), size))
                    .collect()
            }
            None => self.all_files().await?,
        };
        let mut reads = Vec::new();
        for (key, size) in &sizes {
            if sizes.contains_key(&format!("{key}{MANIFEST_SUFFIX}")) {
                reads.push(self.manifest_for_size(key, *size));
            }
        }
        let found: Vec<_> = stream::iter(reads)
            .buffer_unordered(8)
            .try_collect()
            .await?;
        let mut manifests: Vec<Manifest> = found.into_iter().flatten().collect();
        if let Some(cluster) = cluster {
            manifests.retain(|manifest| manifest.cluster == cluster);
        }
        manifests.sort_by(|a, b| {
            (a.taken_at, a.revision, &a.key).cmp(&(b.taken_at, b.revision, &b.key))
        });
        Ok(manifests)
    }

    /// Returns the name and the size of each file that lies directly in a folder.
    pub(super) async fn files_in(&self, folder: &str) -> Result<Vec<(String, u64)>, SnapshotError> {
        let client = &self.client;
        let listed = (client
            .objects
            .list_with_delimiter(Some(&client.path(folder)?)))
        .await;
        let files = listed.map_err(|error| client.failed(error))?.objects;
        let describe = |file: ObjectMeta| Some((file.location.filename()?.into(), file.size));
        Ok(files.into_iter().filter_map(describe).collect())
    }

    /// Returns the size of each file in the store, by key.
    async fn all_files(&self) -> Result<HashMap<String, u64>, SnapshotError> {
        let client = &self.client;
        let mut sizes = HashMap::new();
        let mut files = client.objects.list(Some(&client.prefix));
        while let Some(file) = files
            .try_next()
            .await
            .map_err(|error| client.failed(error))?
        {
            let parts = file
                .location
                .prefix_match(&client.prefix)
                .into_iter()
                .flatten();
            let parts: Vec<_> = parts.map(|part| part.as_ref().to_string()).collect();
            sizes.insert(parts.join("/"), file.size);
        }
        Ok(sizes)
    }

    /// Reads a snapshot's manifest, unless the manifest gives another size for the stored file.
    async fn manifest_for_size(
        &self,
        key: &str,
        size: u64,
    ) -> Result<Option<Manifest>, SnapshotError> {
        let manifest = self.manifest(key).await?;
        Ok(manifest.filter(|manifest| manifest.stored_bytes == size))
    }

    /// Reads a snapshot's manifest. The returned `key` is the one asked for, since files may have
    /// been copied under other names.
    pub async fn manifest(&self, key: &str) -> Result<Option<Manifest>, SnapshotError> {
        let found = self
            .small_file(
                &format!("{}{MANIFEST_SUFFIX}", key.trim()),
                MAX_MANIFEST_BYTES,
            )
            .await?;
        let Some(text) = found else { return Ok(None) };
        Ok(Manifest::from_json(&text).map(|manifest| Manifest {
            key: key.trim().into(),
            ..manifest
        }))
    }

    pub(super) async fn require_manifest(&self, key: &str) -> Result<Manifest, SnapshotError> {
        let missing =
            || SnapshotError::Missing(format!("manifest of {key} in {}", self.client.name));
        self.manifest(key).await?.ok_or_else(missing)
    }

    /// Deletes a snapshot's files. The manifest goes last: without its file it counts for nothing,
    /// and it is the smaller thing to leave behind in a crash.
    pub async fn delete(&self, key: &str) -> Result<DeleteResult, SnapshotError> {
        for key in secrets_key(key)
            .into_iter()
            .chain([key.into(), format!("{key}{MANIFEST_SUFFIX}")])
        {
            if self.delete_file(&key).await? == DeleteResult::Locked {
                return Ok(DeleteResult::Locked);
            }
        }
        Ok(DeleteResult::Done)
    }

    pub(super) async fn delete_file(&self, key: &str) -> Result<DeleteResult, SnapshotError> {
        match self.client.objects.delete(&self.client.path(key)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(DeleteResult::Done),
            Err(error) if is_locked(&error) => Ok(DeleteResult::Locked),
            Err(error) => Err(self.client.failed(error)),
        }
    }

    /// Returns a whole file, unless it is missing or larger than `limit`.
    pub(super) async fn small_file(
        &self,
        key: &str,
        limit: u64,
    ) -> Result<Option<Bytes>, SnapshotError> {
        match self.get(key).await? {
            Some(file) if file.meta.size <= limit => file
                .bytes()
                .await
                .map(Some)
                .map_err(|error| self.client.failed(error)),
            _ => Ok(None),
        }
    }

    async fn get(&self, key: &str) -> Result<Option<GetResult>, SnapshotError> {
        match self.client.objects.get(&self.client.path(key)?).await {
            Ok(file) => Ok(Some(file)),
            Err(object_store::Error::NotFound { source, .. })
                if !source.to_string().contains("NoSuchBucket") =>
            {
                Ok(None)
            }
            Err(error) => Err(self.client.failed(error)),
        }
    }

    /// Returns a reader of the file as it is stored, still compressed and encrypted.
    pub(super) async fn stored(&self, key: &str) -> Result<Reader, SnapshotError> {
        let missing = || SnapshotError::Missing(format!("{} in {}", key.trim(), self.client.name));
        let mut chunks = match self.get(key).await?.ok_or_else(missing)?.payload {
            GetResultPayload::File(file, _) => return Ok(Box::new(file)),
            GetResultPayload::Stream(chunks) => chunks,
        };
        let (sender, receiver) = mpsc::channel(4);
        let client = self.client.clone();
        tokio::spawn(async move {
            while let Some(chunk) = chunks.next().await {
                if sender
                    .send(chunk.map_err(|error| client.failed(error)))
                    .await
                    .is_err()
                {
                    break;
                }
            }
        });
        Ok(Box::new(Download::new(receiver)))
    }
}

/// Reads to the end, passing each chunk to `visit`, and returns the length and the final state. It
/// reads on blocking threads, a limited amount per task, and stops soon after the future is
/// dropped.
pub(super) async fn drain<T: Send + 'static>(
    reader: Reader,
    state: T,
    visit: fn(&mut T, &[u8]),
) -> Result<(u64, T), SnapshotError> {
    let mut progress = Draining {
        reader,
        state,
        length: 0,
        at_end: false,
    };
    // The blocking tasks watch this value, which is dropped together with the future.
    let caller = Arc::new(());
    while !progress.at_end {
        let caller = Arc::downgrade(&caller);
        progress = spawn_blocking(move || progress.advance(visit, &caller)).await??;
    }
    Ok((progress.length, progress.state))
}

/// The progress of `drain`, which moves from one blocking task to the next.
struct Draining<T> {
    reader: Reader,
    state: T,
    length: u64,
    at_end: bool,
}

impl<T> Draining<T> {
    /// Reads until the end, until `BYTES_PER_TASK` have been read, or until `caller` is gone.
    fn advance(mut self, visit: fn(&mut T, &[u8]), caller: &Weak<()>) -> io::Result<Self> {
        let mut buffer = vec![0; BUFFER];
        let limit = self.length + BYTES_PER_TASK;
        while !self.at_end && self.length < limit && caller.strong_count() > 0 {
            let count = self.reader.read(&mut buffer)?;
            visit(&mut self.state, &buffer[..count]);
            self.length += count as u64;
            self.at_end = count == 0;
        }
        Ok(self)
    }
}

/// Returns whether the reader starts with `magic`, without consuming any bytes.
fn starts_with(reader: &mut Reader, magic: &[u8]) -> io::Result<bool> {
    let mut head = Vec::new();
    reader.take(magic.len() as u64).read_to_end(&mut head)?;
    let found = head == magic;
    let rest = std::mem::replace(reader, Box::new(io::empty()));
    *reader = Box::new(Read::chain(Cursor::new(head), rest));
    Ok(found)
}

/// A blocking reader of the chunks that another task gets or makes.
pub(super) struct Download {
    chunks: mpsc::Receiver<Result<Bytes, SnapshotError>>,
    unread: Bytes,
}

impl Download {
    pub fn new(chunks: mpsc::Receiver<Result<Bytes, SnapshotError>>) -> Self {
        Self {
            chunks,
            unread: Bytes::new(),
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let Some(chunk) = self.chunks.blocking_recv() else {
                return Ok(0);
            };
            self.unread = chunk?;
        }
        (&mut self.unread).reader().read(buffer)
    }
}
