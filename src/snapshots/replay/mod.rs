//! Makes a snapshot of a later revision, out of a stored snapshot and the changes that follow it.
//!
//! etcd sorts its database by revision, so the changes all belong at the end of one tree. The result is the stored snapshot's
//! pages as they are, followed by new pages. It streams, and needs neither a disk nor an etcd.

pub(super) mod bbolt;
pub(super) mod survey;
pub(super) mod tree;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Write};

use aws_lc_rs::digest::{Context, SHA256};
use bytes::{BufMut, Bytes};
use prost::Message;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::archive::{BUFFER, Download, Reader, drain};
use super::changes::{History, Located, Point};
use super::{Archive, SnapshotError};
use crate::api::backup::Manifest;
use crate::etcd::history::{Event, KeyValue};
use bbolt::{Entry, Meta};
use survey::{KEY_BUCKET, LEASE_BUCKET, Survey};
use tree::Pages;

/// The lifetime of a lease that had ended before the manager could ask for it.
const UNKNOWN_TTL: i64 = 60;

/// etcd's `leasepb.Lease`.
#[derive(Clone, Message)]
struct Lease {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(int64, tag = "2")]
    ttl: i64,
}

impl Archive {
    /// Gives `consume` a reader of etcd's data as it was at a moment, and returns the snapshot that this is reached from. Damage to a
    /// snapshot may show only at the reader's end. `consume` is then called again, if an older snapshot leads to the same moment.
    pub async fn read_located<T, F: Future<Output = Result<T, SnapshotError>>>(
        &self,
        located: &Located,
        consume: impl Fn(Reader) -> F,
    ) -> Result<(Manifest, T), SnapshotError> {
        let revision = located.point.revision;
        let mut failure = SnapshotError::Interrupted;
        for base in located.bases() {
            let reader = match located.is_exact || base.revision < revision {
                true => self.replay(&located.history, base, revision).await,
                false => self.read(&base.key).await,
            };
            let error = match async { consume(reader?).await }.await {
                Ok(result) => return Ok((base.clone(), result)),
                Err(error) => error,
            };
            let is_of_base = matches!(
                error,
                SnapshotError::TooEarly(_) | SnapshotError::Corrupt(_)
            );
            // Damage to the newest snapshot is the cause, whatever keeps the older ones from standing in.
            if !matches!(failure, SnapshotError::Corrupt(_)) {
                failure = error;
            }
            if !is_of_base {
                break;
            }
        }
        Err(failure)
    }

    /// Reads all that a moment needs, to verify it. Returns the snapshot that it is reached from.
    pub async fn check_located(&self, located: &Located) -> Result<Manifest, SnapshotError> {
        let check = |reader| drain(reader, (), |(), _| ());
        Ok(self.read_located(located, check).await?.0)
    }

    /// Returns a reader of the snapshot with this key, brought forward to a revision if one is given.
    pub async fn read_until(
        &self,
        key: &str,
        revision: Option<i64>,
    ) -> Result<Reader, SnapshotError> {
        let Some(revision) = revision else {
            return self.read(key).await;
        };
        let base = self.require_manifest(key).await?;
        let history = self.history((&base.cluster, &base.formation), &[]).await?;
        self.replay(&history, &base, revision).await
    }

    async fn replay(
        &self,
        history: &History,
        base: &Manifest,
        revision: i64,
    ) -> Result<Reader, SnapshotError> {
        let replay = Replay {
            archive: self.clone(),
            history: history.clone(),
            base: base.clone(),
            revision,
        };
        // The file begins with its size, so all is done once with no output.
        let rehearsal = spawn_blocking(move || {
            let survey = Survey::of(|| replay.open_base())?;
            let meta = replay.append(&survey, io::sink())?;
            Ok::<_, SnapshotError>((replay, survey, meta))
        });
        let (replay, survey, meta) = rehearsal.await??;
        let (chunks, receiver) = mpsc::channel(4);
        spawn_blocking(move || {
            let output = Output {
                chunks: chunks.clone(),
                hash: Context::new(&SHA256),
            };
            if let Err(error) = replay.write(&survey, meta, output) {
                chunks.blocking_send(Err(error)).ok();
            }
        });
        Ok(Box::new(super::plain(Download::new(receiver))))
    }
}

/// One replay. Its methods block.
struct Replay {
    archive: Archive,
    history: History,
    base: Manifest,
    revision: i64,
}

impl Replay {
    fn open_base(&self) -> Result<Reader, SnapshotError> {
        Handle::current().block_on(self.archive.read(&self.base.key))
    }

    fn write(&self, survey: &Survey, meta: Meta, output: Output) -> Result<(), SnapshotError> {
        let mut output = BufWriter::with_capacity(BUFFER, output);
        output.write_all(&[meta.page(0), meta.page(1)].concat())?;
        let page_size = meta.page_size as u64;
        let mut base = self.open_base()?;
        io::copy(&mut (&mut base).take(2 * page_size), &mut io::sink())?;
        let length = (survey.meta.pages - 2) * page_size;
        if io::copy(&mut (&mut base).take(length), &mut output)? != length {
            return Err(bbolt::damaged());
        }
        // The reader compares the base's checksum at its end.
        io::copy(&mut base, &mut io::sink())?;
        if self.append(survey, &mut output)? != meta {
            return Err(SnapshotError::Interrupted);
        }
        output.flush()?;
        let hash = output.get_ref().hash.clone().finish();
        output.write_all(hash.as_ref())?;
        Ok(output.flush()?)
    }

    /// Writes the pages that follow the base's, and returns the new file's meta page.
    fn append(&self, survey: &Survey, output: impl Write) -> Result<Meta, SnapshotError> {
        let start = Point {
            revision: survey.last_revision().max(self.base.revision),
            ..Point::of_snapshot(&self.base)
        };
        if start.revision > self.revision {
            return Err(SnapshotError::TooEarly(start.revision));
        }
        let mut pages = Pages {
            output,
            page_size: survey.meta.page_size,
            count: survey.meta.pages,
        };
        let mut keys = survey.keys.clone();
        let stored = survey.leases.iter().cloned();
        let mut leases: BTreeMap<_, _> = stored.map(|entry| (entry.key, entry.value)).collect();
        let (archive, history) = (&self.archive, &self.history);
        archive.read_revisions(history, start, self.revision, |revision| {
            for (event, index) in revision.events.iter().zip(0..) {
                note_lease(&mut leases, event);
                keys.push(entry(event, revision.number, index), &mut pages)?;
            }
            Ok::<_, SnapshotError>(())
        })?;

        let leases = (leases.into_iter()).map(|(id, lease)| Entry::new(id, lease));
        let roots = [
            (KEY_BUCKET, keys.finish(&mut pages)?),
            (LEASE_BUCKET, tree::write(leases, &mut pages)?),
        ];
        let mut buckets = survey.buckets.clone();
        for bucket in &mut buckets {
            if let Some((_, root)) = roots.iter().find(|(name, _)| bucket.key == *name) {
                bucket.set_root(*root);
            }
        }
        let mut meta = survey.meta;
        meta.root = tree::write(buckets, &mut pages)?;
        meta.pages = pages.count;
        Ok(meta)
    }
}

/// Returns what etcd stores for the change with this index in its revision.
fn entry(event: &Event, revision: i64, index: i64) -> Entry {
    let mut key = Vec::new();
    key.put_i64(revision);
    key.put_u8(b'_');
    key.put_i64(index);
    if !event.is_deletion {
        return Entry::new(key, event.kv.encode_to_vec());
    }
    key.put_u8(b't');
    let tombstone = KeyValue {
        key: event.kv.key.clone(),
        ..KeyValue::default()
    };
    Entry::new(key, tombstone.encode_to_vec())
}

/// A key whose lease is not in the database would never expire. A lease that has since been revoked only expires once more.
fn note_lease(leases: &mut BTreeMap<Bytes, Bytes>, event: &Event) {
    let id = event.kv.lease;
    let key = Bytes::copy_from_slice(&id.to_be_bytes());
    if id != 0 && (event.lease_ttl > 0 || !leases.contains_key(&key)) {
        let ttl = Some(event.lease_ttl).filter(|ttl| *ttl > 0);
        let ttl = ttl.unwrap_or(UNKNOWN_TTL);
        leases.insert(key, Lease { id, ttl }.encode_to_vec().into());
    }
}

/// Hashes what it is given, and hands it to a `Download`.
struct Output {
    chunks: mpsc::Sender<Result<Bytes, SnapshotError>>,
    hash: Context,
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hash.update(bytes);
        let sent = self.chunks.blocking_send(Ok(Bytes::copy_from_slice(bytes)));
        sent.map_err(|_| SnapshotError::Interrupted)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
