//! The files that hold segments. A name says what its file holds, so a listing is enough to know the whole chain.

use std::io::{self, Read};

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;

use super::Segment;
use super::segment::MAX_BYTES;
use crate::snapshots::{Archive, DeleteResult, SnapshotError};

/// How many segments a merge fetches at once.
const READS_AT_ONCE: usize = 16;
const SEGMENT: &str = "segment.zst";
const ENCRYPTED_SEGMENT: &str = "segment.zst.age";
const MERGED: &str = "segments.tar";

/// Consecutive revisions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub first: i64,
    pub last: i64,
    /// The times of the first revision and of the last.
    pub from: Timestamp,
    pub until: Timestamp,
    /// The size of the revisions before compression.
    pub bytes: u64,
}

/// One segment, or a tar archive of many. Merging thus needs no private key.
#[derive(Clone, Debug, PartialEq)]
pub struct ChangeFile {
    pub name: String,
    pub span: Span,
    pub stored_bytes: u64,
    checksum: String,
    extension: &'static str,
}

#[derive(Debug, PartialEq)]
pub enum MergeResult {
    Done,
    /// Nothing was stored, since the segment of this name is not as it was written.
    Damaged(String),
}

fn checksum(content: &[u8]) -> String {
    hex::encode(&digest(&SHA256, content).as_ref()[..8])
}

pub(super) fn folder(cluster: &str, formation: &str) -> String {
    format!("{cluster}/changes/{formation}")
}

impl ChangeFile {
    fn new(span: Span, content: &[u8], extension: &'static str) -> Self {
        let Span {
            first, last, bytes, ..
        } = span;
        let [from, until] = [span.from, span.until].map(Timestamp::as_millisecond);
        let checksum = checksum(content);
        Self {
            name: format!("{first}-{last}-{from}-{until}-{bytes}-{checksum}.{extension}"),
            span,
            stored_bytes: content.len() as u64,
            checksum,
            extension,
        }
    }

    pub(super) fn parse(name: &str, stored_bytes: u64) -> Option<Self> {
        let (stem, extension) = name.split_once('.')?;
        let extensions = [SEGMENT, ENCRYPTED_SEGMENT, MERGED];
        let [first, last, from, until, bytes, checksum] = stem.split('-').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let time = |text: &str| Timestamp::from_millisecond(text.parse().ok()?).ok();
        let span = Span {
            first: first.parse().ok()?,
            last: last.parse().ok()?,
            from: time(from)?,
            until: time(until)?,
            bytes: bytes.parse().ok()?,
        };
        (span.first <= span.last && span.last < i64::MAX).then_some(Self {
            name: name.into(),
            span,
            stored_bytes,
            checksum: checksum.into(),
            extension: extensions.into_iter().find(|known| *known == extension)?,
        })
    }

    pub fn is_merged(&self) -> bool {
        self.extension == MERGED
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.extension == ENCRYPTED_SEGMENT
    }

    pub(super) fn verify(&self, content: &[u8]) -> Result<(), SnapshotError> {
        if checksum(content) != self.checksum {
            let problem = "its checksum does not match";
            return Err(SnapshotError::Corrupt(problem.into()));
        }
        Ok(())
    }
}

/// Returns the segments of a merged file, as far as they can be read. Each has a checksum of its own.
pub(super) fn unpack(merged: &[u8]) -> Vec<(ChangeFile, Bytes)> {
    let read = |entry: io::Result<tar::Entry<'_, &[u8]>>| {
        let mut entry = entry.ok()?;
        let file = ChangeFile::parse(entry.path().ok()?.to_str()?, entry.size())?;
        let mut content = Vec::new();
        entry.read_to_end(&mut content).ok()?;
        Some((file, content.into()))
    };
    let mut archive = tar::Archive::new(merged);
    let entries = archive.entries().into_iter().flatten();
    entries.map_while(read).collect()
}

impl Archive {
    pub async fn save_segment(
        &self,
        (cluster, formation): (&str, &str),
        segment: &Segment,
    ) -> Result<(), SnapshotError> {
        let (content, extension) = if self.keys.encrypts() {
            (self.keys.seal(&segment.compressed)?, ENCRYPTED_SEGMENT)
        } else {
            (segment.compressed.clone(), SEGMENT)
        };
        let file = ChangeFile::new(segment.span, &content, extension);
        let key = format!("{}/{}", folder(cluster, formation), file.name);
        self.put_verified(&key, content).await
    }

    /// Stores consecutive segments as one file. The segments themselves stay.
    pub async fn merge_segments(
        &self,
        (cluster, formation): (&str, &str),
        files: &[ChangeFile],
    ) -> Result<MergeResult, SnapshotError> {
        let (Some(first), Some(last)) = (files.first(), files.last()) else {
            return Ok(MergeResult::Done);
        };
        let folder = folder(cluster, formation);
        let mut merged = tar::Builder::new(Vec::new());
        let reads: Vec<_> = (files.iter())
            .map(|file| self.read_change_file(&folder, file))
            .collect();
        let mut contents = stream::iter(reads)
            .buffered(READS_AT_ONCE)
            .zip(stream::iter(files));
        while let Some((content, file)) = contents.next().await {
            let content = content?;
            if file.verify(&content).is_err() {
                return Ok(MergeResult::Damaged(file.name.clone()));
            }
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o600);
            merged.append_data(&mut header, &file.name, &content[..])?;
        }
        let content = merged.into_inner()?;
        let span = Span {
            last: last.span.last,
            until: last.span.until,
            bytes: total_bytes(files),
            ..first.span
        };
        let file = ChangeFile::new(span, &content, MERGED);
        let key = format!("{folder}/{}", file.name);
        self.put_verified(&key, content.into()).await?;
        Ok(MergeResult::Done)
    }

    /// Checks that a file is in the store as it was written.
    pub async fn verify_change_file(
        &self,
        (cluster, formation): (&str, &str),
        file: &ChangeFile,
    ) -> Result<(), SnapshotError> {
        let folder = folder(cluster, formation);
        let content = self.read_change_file(&folder, file).await?;
        let name = &file.name;
        let damaged = |_| SnapshotError::Corrupt(format!("{folder}/{name} has changed. Delete it"));
        file.verify(&content).map_err(damaged)
    }

    pub async fn delete_change_file(
        &self,
        (cluster, formation): (&str, &str),
        file: &ChangeFile,
    ) -> Result<DeleteResult, SnapshotError> {
        let key = format!("{}/{}", folder(cluster, formation), file.name);
        self.delete_file(&key).await
    }

    pub(super) async fn read_change_file(
        &self,
        folder: &str,
        file: &ChangeFile,
    ) -> Result<Bytes, SnapshotError> {
        let key = format!("{folder}/{}", file.name);
        let found = self.small_file(&key, MAX_BYTES).await?;
        found.ok_or_else(|| SnapshotError::Missing(format!("{key} in {}", self.client.name)))
    }
}

pub(super) fn total_bytes<'a>(files: impl IntoIterator<Item = &'a ChangeFile>) -> u64 {
    let sizes = files.into_iter().map(|file| file.span.bytes);
    sizes.fold(0, u64::saturating_add)
}
