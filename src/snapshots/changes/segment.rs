//! A segment: some consecutive revisions of one etcd, compressed. No I/O.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use prost::Message;

use super::files::Span;
use crate::etcd::history::{MAX_REVISION_BYTES, Revision};
use crate::snapshots::SnapshotError;

const FORMAT: u32 = 1;
/// The size at which a segment is stored without waiting for its time.
const FULL_BYTES: u64 = 2 << 20;
/// The largest that a segment can be, since its last revision may take it past `FULL_BYTES`.
pub(super) const MAX_BYTES: u64 = 2 * MAX_REVISION_BYTES as u64;
/// So many bytes are compressed at a time, as a zstd frame. An open compressor for each cluster would take more memory.
const FRAME_BYTES: usize = 64 << 10;
const ZSTD_LEVEL: i32 = 1;

/// The first message of a segment. The revisions follow.
#[derive(Clone, PartialEq, Message)]
struct Header {
    #[prost(uint32, tag = "1")]
    format: u32,
    #[prost(string, tag = "2")]
    formation: String,
}

/// A segment that is ready to be encrypted and stored.
pub struct Segment {
    pub span: Span,
    pub(super) compressed: Bytes,
}

impl Segment {
    pub fn compressed_bytes(&self) -> usize {
        self.compressed.len()
    }
}

pub struct SegmentBuilder {
    span: Span,
    frames: Vec<io::Result<Vec<u8>>>,
    /// What is not yet in a frame.
    messages: Vec<u8>,
}

impl SegmentBuilder {
    pub fn new(formation: &str, first: &Revision) -> Self {
        let header = Header {
            format: FORMAT,
            formation: formation.into(),
        };
        let mut messages = Vec::with_capacity(FRAME_BYTES);
        messages.extend(header.encode_length_delimited_to_vec());
        let mut builder = Self {
            span: Span {
                first: first.number,
                last: first.number,
                from: first.time(),
                until: first.time(),
                bytes: messages.len() as u64,
            },
            frames: Vec::new(),
            messages,
        };
        builder.add(first);
        builder
    }

    pub fn add(&mut self, revision: &Revision) {
        let message = revision.encode_length_delimited_to_vec();
        if self.messages.len() + message.len() > FRAME_BYTES {
            self.close_frame();
        }
        self.span.bytes += message.len() as u64;
        self.messages.extend(message);
        self.span.last = revision.number;
        self.span.until = revision.time();
    }

    pub fn is_full(&self) -> bool {
        self.span.bytes >= FULL_BYTES
    }

    pub fn finish(mut self) -> Result<Segment, SnapshotError> {
        self.close_frame();
        let frames: Vec<_> = self.frames.into_iter().collect::<io::Result<_>>()?;
        Ok(Segment {
            span: self.span,
            compressed: frames.concat().into(),
        })
    }

    fn close_frame(&mut self) {
        self.frames.push(compress(&self.messages));
        self.messages.clear();
    }
}

fn compress(messages: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
    compressor.include_checksum(true)?;
    let mut frame = compressor.compress(messages)?;
    frame.shrink_to_fit();
    Ok(frame)
}

/// Returns a segment's revisions, if they are exactly those that its name promises.
pub(super) fn decode(
    compressed: impl Read,
    formation: &str,
    span: &Span,
) -> Result<Vec<Revision>, SnapshotError> {
    let damaged = |problem: &str| SnapshotError::Corrupt(problem.into());
    let unreadable = |_| damaged("its content cannot be read");
    let mut messages = Vec::new();
    zstd::Decoder::new(compressed)?
        .take(span.bytes.min(MAX_BYTES) + 1)
        .read_to_end(&mut messages)?;
    if messages.len() as u64 != span.bytes {
        return Err(damaged("it is not of the size that its name gives"));
    }
    let mut messages = Bytes::from(messages);
    let header = Header::decode_length_delimited(&mut messages).map_err(unreadable)?;
    if header.format != FORMAT {
        return Err(damaged("it is in the format of a later Quorate"));
    }
    if header.formation != formation {
        return Err(damaged("it is of another etcd"));
    }
    let mut revisions = Vec::new();
    while messages.has_remaining() {
        revisions.push(Revision::decode_length_delimited(&mut messages).map_err(unreadable)?);
    }
    let numbers = revisions.iter().map(|revision| revision.number);
    if !numbers.eq(span.first..=span.last) {
        return Err(damaged("it has other revisions than its name gives"));
    }
    Ok(revisions)
}
