//! Reads the few pages of a snapshot that a replay writes anew.

use std::io::{self, Read};

use bytes::{Buf, Bytes};

use super::bbolt::{self, Entry, HEADER, META_BYTES, Meta, Node, Root, damaged};
use super::tree::RightEdge;
use crate::snapshots::SnapshotError;
use crate::snapshots::archive::Reader;

pub const KEY_BUCKET: &str = "key";
pub const LEASE_BUCKET: &str = "lease";
/// More levels than any tree has. A damaged file could otherwise lead round in a circle.
const MAX_DEPTH: usize = 16;
/// The most bytes that are read of one node, or of all leases.
const MAX_BYTES: u64 = 256 << 20;

pub struct Survey {
    pub meta: Meta,
    /// The entries of the root bucket.
    pub buckets: Vec<Entry>,
    pub leases: Vec<Entry>,
    /// The end of etcd's keys, which it sorts by revision.
    pub keys: RightEdge,
}

impl Survey {
    /// `open` returns the snapshot from its start. A stored snapshot cannot be read backwards, so it is opened a few times.
    pub fn of(
        mut open: impl FnMut() -> Result<Reader, SnapshotError>,
    ) -> Result<Self, SnapshotError> {
        let mut reader = open()?;
        let mut first_page = [0; META_BYTES];
        reader.read_exact(&mut first_page)?;
        let meta = Meta::parse(&first_page)?;
        let mut file = File {
            open,
            reader,
            position: META_BYTES as u64,
            meta,
        };
        let buckets = file.entries(Root::Page(meta.root))?;
        let root_of = |name: &str| {
            let entry = buckets.iter().find(|entry| entry.key == name);
            entry.ok_or_else(damaged)?.bucket()
        };
        Ok(Self {
            meta,
            keys: file.right_edge(root_of(KEY_BUCKET)?)?,
            leases: file.entries(root_of(LEASE_BUCKET)?)?,
            buckets,
        })
    }

    /// Returns the last revision that has left a trace in the snapshot.
    pub fn last_revision(&self) -> i64 {
        let last = self.keys.leaf.last();
        last.and_then(|entry| entry.key.clone().try_get_i64().ok())
            .unwrap_or(0)
    }
}

struct File<F> {
    open: F,
    reader: Reader,
    position: u64,
    meta: Meta,
}

impl<F: FnMut() -> Result<Reader, SnapshotError>> File<F> {
    fn node(&mut self, root: Root) -> Result<Node, SnapshotError> {
        let id = match root {
            Root::Inline(page) => return Node::parse(&page),
            Root::Page(id) if id < self.meta.pages => id,
            Root::Page(_) => return Err(damaged()),
        };
        let page_size = self.meta.page_size as u64;
        let start = id * page_size;
        if start < self.position {
            (self.reader, self.position) = ((self.open)()?, 0);
        }
        let mut before = (&mut self.reader).take(start - self.position);
        io::copy(&mut before, &mut io::sink())?;
        let mut header = [0; HEADER];
        self.reader.read_exact(&mut header)?;
        let length = (bbolt::overflow(&header) + 1) * page_size;
        if length > MAX_BYTES {
            return Err(damaged());
        }
        let mut page = header.to_vec();
        page.resize(length as usize, 0);
        self.reader.read_exact(&mut page[HEADER..])?;
        self.position = start + length;
        Node::parse(&Bytes::from(page))
    }

    /// Returns all entries of a bucket, sorted. Each level is read in the order of the file.
    fn entries(&mut self, root: Root) -> Result<Vec<Entry>, SnapshotError> {
        let mut entries = Vec::new();
        let mut level = vec![root];
        for _ in 0..MAX_DEPTH {
            let mut children = Vec::new();
            for root in level {
                match self.node(root)? {
                    Node::Branch(more) => children.extend(more.iter().map(|child| child.page)),
                    Node::Leaf(more) => entries.extend(more),
                }
            }
            if children.is_empty() {
                entries.sort_by(|left, right| left.key.cmp(&right.key));
                return Ok(entries);
            }
            if (children.len() * self.meta.page_size) as u64 > MAX_BYTES {
                break;
            }
            children.sort_unstable();
            children.dedup();
            level = children.into_iter().map(Root::Page).collect();
        }
        Err(damaged())
    }

    fn right_edge(&mut self, mut root: Root) -> Result<RightEdge, SnapshotError> {
        let mut branches = Vec::new();
        for _ in 0..MAX_DEPTH {
            match self.node(root)? {
                Node::Leaf(leaf) => return Ok(RightEdge { leaf, branches }),
                Node::Branch(mut children) => {
                    root = Root::Page(children.pop().ok_or_else(damaged)?.page);
                    branches.insert(0, children);
                }
            }
        }
        Err(damaged())
    }
}
