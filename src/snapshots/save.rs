//! Storing a snapshot: verify, compress, encrypt, upload, read back, and only then write the
//! manifest.

use std::io::{self, Read, Write};
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Secret;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::archive::{BUFFER, MANIFEST_SUFFIX, drain};
use super::plain::Verifier;
use super::{Archive, Keys, SnapshotError, StoreClient};
use crate::api::backup::Manifest;
use crate::etcd::error::EtcdError;

/// The size of an upload's part, which is the smallest that S3 accepts. S3 allows 10,000 parts, so
/// a file may have 48 GiB.
const PART_BYTES: usize = 5 << 20;
/// The number of parts that are uploaded at once, besides the part that is being filled.
const PARTS_IN_FLIGHT: usize = 2;
/// The zstd compression level.
const ZSTD_LEVEL: i32 = 1;
/// The number of etcd's 32 KiB chunks that go to the encoder at once, which saves waking its thread
/// for each.
const BATCH: usize = 16;

impl Archive {
    /// Returns the key of a snapshot with this stem. The extension says which tools open the file.
    pub fn key(&self, stem: &str) -> String {
        format!(
            "{stem}.db.zst{}",
            if self.keys.encrypts() { ".age" } else { "" }
        )
    }

    /// Stores a plain snapshot under the draft's key, and returns the draft with its sizes,
    /// checksum and recipients filled in. If the snapshot is encrypted, `secrets` are stored beside it.
    pub async fn save(
        &self,
        source: impl Stream<Item = Result<Bytes, EtcdError>> + Unpin,
        draft: Manifest,
        secrets: &[Secret],
    ) -> Result<Manifest, SnapshotError> {
        let client = &self.client;
        let path = client.path(&draft.key)?;
        client.prepare(&path).await?;
        let (feed, input) = mpsc::channel(1);
        let (output, blocks) = mpsc::channel(2);
        let keys = self.keys.clone();
        let encoder = spawn_blocking(move || encode(input, &keys, output));
        let feeding = async move {
            let mut batches = source.try_chunks(BATCH);
            while let Some(batch) = batches.try_next().await.map_err(|error| error.1)? {
                // If the encoder has given up, its own error says why.
                if feed.send(batch).await.is_err() {
                    break;
                }
            }
            Ok::<_, SnapshotError>(())
        };
        let ((), upload) = futures::try_join!(feeding, Upload::of_blocks(client, &path, blocks))?;
        let (bytes, sent) = encoder.await??;
        upload
            .complete()
            .await
            .map_err(|error| client.failed(error))?;

        let rest = async {
            self.verify(&draft.key, &sent).await?;
            self.save_secrets(&draft.key, secrets).await
        };
        if let Err(error) = rest.await {
            self.delete(&draft.key).await.ok();
            return Err(error);
        }
        let manifest = Manifest {
            bytes,
            stored_bytes: sent.length,
            sha256: sent.sha256,
            recipients: self.keys.fingerprint(),
            ..draft
        };
        let text = format!("{:#}\n", serde_json::json!(manifest));
        self.put(&format!("{}{MANIFEST_SUFFIX}", manifest.key), text.into())
            .await?;
        Ok(manifest)
    }

    async fn put(&self, key: &str, content: Bytes) -> Result<(), SnapshotError> {
        let path = &self.client.path(key)?;
        let payload = &PutPayload::from(content);
        self.client
            .upload(|objects| async move { objects.put(path, payload.clone()).await.map(drop) })
            .await
    }

    pub(super) async fn put_verified(
        &self,
        key: &str,
        content: Bytes,
    ) -> Result<(), SnapshotError> {
        self.client.prepare(&self.client.path(key)?).await?;
        self.put(key, content.clone()).await?;
        let verified = match self.small_file(key, content.len() as u64).await {
            Ok(stored) if stored == Some(content) => Ok(()),
            Ok(_) => Err(self.gave_other_bytes()),
            Err(error) => Err(error),
        };
        if verified.is_err() {
            self.delete_file(key).await.ok();
        }
        verified
    }

    /// Reads a file back and compares its hash. Reading stops one byte past the length that was
    /// sent, so a server cannot keep the manager reading.
    async fn verify(&self, key: &str, sent: &Sent) -> Result<(), SnapshotError> {
        let stored = Box::new(self.stored(key).await?.take(sent.length + 1));
        let (_, hash) = drain(stored, Context::new(&SHA256), Context::update).await?;
        if hex::encode(hash.finish()) != sent.sha256 {
            return Err(self.gave_other_bytes());
        }
        Ok(())
    }

    fn gave_other_bytes(&self) -> SnapshotError {
        let name = &self.client.name;
        SnapshotError::Corrupt(format!("{name} gives back other bytes than it was sent"))
    }
}

/// The length and the hash of what was sent to a store.
struct Sent {
    length: u64,
    sha256: String,
}

/// Verifies, compresses and encrypts a snapshot. Returns the length of the input, and a description
/// of the output.
fn encode(
    input: mpsc::Receiver<Vec<Bytes>>,
    keys: &Keys,
    output: mpsc::Sender<Bytes>,
) -> Result<(u64, Sent), SnapshotError> {
    let mut blocks = Blocks::new(output);
    let length = if keys.encrypts() {
        let mut encrypted = keys.encrypt(&mut blocks)?;
        let length = compress(input, &mut encrypted)?;
        encrypted.finish()?;
        length
    } else {
        compress(input, &mut blocks)?
    };
    blocks.send_block()?;
    let sent = Sent {
        length: blocks.length,
        sha256: hex::encode(blocks.hash.finish()),
    };
    Ok((length, sent))
}

/// Verifies and compresses a snapshot, and returns its uncompressed length.
fn compress(
    mut input: mpsc::Receiver<Vec<Bytes>>,
    output: &mut dyn Write,
) -> Result<u64, SnapshotError> {
    let mut verifier = Verifier::new();
    let mut encoder = zstd::Encoder::new(output, ZSTD_LEVEL)?;
    while let Some(batch) = input.blocking_recv() {
        for chunk in batch {
            verifier.update(&chunk)?;
            encoder.write_all(&chunk)?;
        }
    }
    let length = verifier.finish()?;
    encoder.finish()?;
    Ok(length)
}

/// A writer that cuts a stream into blocks of one size. The allocator reuses such blocks, and some
/// servers require all parts to be of one size.
struct Blocks {
    output: mpsc::Sender<Bytes>,
    block: Vec<u8>,
    hash: Context,
    length: u64,
}

impl Blocks {
    fn new(output: mpsc::Sender<Bytes>) -> Self {
        Self {
            output,
            block: Vec::with_capacity(BUFFER),
            hash: Context::new(&SHA256),
            length: 0,
        }
    }

    fn send_block(&mut self) -> io::Result<()> {
        let block = std::mem::replace(&mut self.block, Vec::with_capacity(BUFFER));
        self.hash.update(&block);
        self.length += block.len() as u64;
        Ok(self
            .output
            .blocking_send(block.into())
            .map_err(|_| SnapshotError::Interrupted)?)
    }
}

impl Write for Blocks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == BUFFER {
            self.send_block()?;
        }
        let length = bytes.len().min(BUFFER - self.block.len());
        self.block.extend_from_slice(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A multipart upload. No file exists until the upload is completed. If it is dropped before that,
/// the server is told to discard its parts.
struct Upload(Option<Box<dyn MultipartUpload>>);

impl Upload {
    /// Sends all blocks. The first part goes alone, since it shows whether the server wants
    /// checksums.
    async fn of_blocks(
        client: &StoreClient,
        path: &Path,
        mut blocks: mpsc::Receiver<Bytes>,
    ) -> Result<Self, SnapshotError> {
        let mut first_part = Vec::new();
        while first_part.len() < PART_BYTES / BUFFER
            && let Some(block) = blocks.recv().await
        {
            first_part.push(block);
        }
        // The encoder has given up, and its own error says why.
        if first_part.is_empty() {
            return Ok(Self(None));
        }
        let first_part = PutPayload::from_iter(first_part);
        let mut upload = client
            .upload(move |objects| Self::begin(objects, path, first_part.clone()))
            .await?;
        upload
            .send(blocks)
            .await
            .map_err(|error| client.failed(error))?;
        Ok(upload)
    }

    async fn begin(
        objects: Arc<dyn ObjectStore>,
        path: &Path,
        first_part: PutPayload,
    ) -> object_store::Result<Self> {
        let mut multipart = objects.put_multipart(path).await?;
        let sending = multipart.put_part(first_part);
        let upload = Self(Some(multipart));
        sending.await?;
        Ok(upload)
    }

    async fn send(&mut self, mut blocks: mpsc::Receiver<Bytes>) -> object_store::Result<()> {
        let Some(upload) = &mut self.0 else {
            return Ok(());
        };
        let mut in_flight = FuturesUnordered::new();
        let mut part = Vec::new();
        let mut open = true;
        while open || !part.is_empty() || !in_flight.is_empty() {
            let is_part_ready = part.len() == PART_BYTES / BUFFER || (!open && !part.is_empty());
            if is_part_ready && in_flight.len() < PARTS_IN_FLIGHT {
                in_flight.push(upload.put_part(part.drain(..).collect::<PutPayload>()));
                continue;
            }
            tokio::select! {
                Some(result) = in_flight.next() => result?,
                block = blocks.recv(), if open && !is_part_ready => {
                    open = block.is_some();
                    part.extend(block);
                }
            }
        }
        Ok(())
    }

    async fn complete(mut self) -> object_store::Result<()> {
        if let Some(upload) = &mut self.0 {
            upload.complete().await?;
        }
        self.0 = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut upload) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { upload.abort().await });
        }
    }
}
