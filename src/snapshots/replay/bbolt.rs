//! The pages of a bbolt file, in which etcd keeps its database. No I/O.
//!
//! A bucket is a B+ tree. The root bucket's values name the other buckets, or hold a small one inline.

use bytes::{Buf, BufMut, Bytes};

use crate::snapshots::SnapshotError;

/// The size of a page's header, of an element's, and of a bucket's.
pub const HEADER: usize = 16;
const BRANCH: u16 = 1;
const LEAF: u16 = 2;
const META: u16 = 4;
/// The flag of an element whose value is a bucket.
const BUCKET: u32 = 1;
/// The freelist's page in a file that has none. bbolt then finds the free pages when it opens the file.
const NO_FREELIST: u64 = u64::MAX;
/// The length of a meta page's content, with its header and checksum.
pub const META_BYTES: usize = HEADER + 64;

pub fn damaged() -> SnapshotError {
    SnapshotError::Corrupt("its database cannot be read".into())
}

/// What the first two pages say of a file. In a snapshot they differ only in their transaction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Meta {
    /// The magic number and the version.
    kind: u64,
    pub page_size: usize,
    flags: u32,
    pub root: u64,
    sequence: u64,
    /// The number of pages in the file.
    pub pages: u64,
    transaction: u64,
}

impl Meta {
    pub fn parse(page: &[u8; META_BYTES]) -> Result<Self, SnapshotError> {
        let mut fields = &page[HEADER..];
        let (kind, page_size, flags) = (
            fields.get_u64_le(),
            fields.get_u32_le() as usize,
            fields.get_u32_le(),
        );
        let [root, sequence, _freelist, pages, transaction, checksum] =
            [(); 6].map(|()| fields.get_u64_le());
        let is_sound = checksum == fnv(&page[HEADER..META_BYTES - 8])
            && page_size.is_power_of_two()
            && (1 << 10..=1 << 16).contains(&page_size)
            && (3..1 << 40).contains(&pages);
        let meta = Self {
            kind,
            page_size,
            flags,
            root,
            sequence,
            pages,
            transaction,
        };
        is_sound.then_some(meta).ok_or_else(damaged)
    }

    pub fn page(&self, id: u64) -> Vec<u8> {
        let mut page = header(id, META, 0, 0);
        page.put_u64_le(self.kind);
        page.put_u32_le(self.page_size as u32);
        page.put_u32_le(self.flags);
        let transaction = self.transaction.saturating_sub(id);
        for field in [
            self.root,
            self.sequence,
            NO_FREELIST,
            self.pages,
            transaction,
        ] {
            page.put_u64_le(field);
        }
        page.put_u64_le(fnv(&page[HEADER..]));
        page.resize(self.page_size, 0);
        page
    }
}

/// FNV-1a, with 64 bits.
fn fnv(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

fn header(id: u64, flags: u16, count: u16, overflow: u32) -> Vec<u8> {
    let mut page = Vec::new();
    page.put_u64_le(id);
    page.put_u16_le(flags);
    page.put_u16_le(count);
    page.put_u32_le(overflow);
    page
}

/// Returns how many more pages belong to the one that has this header.
pub fn overflow(header: &[u8; HEADER]) -> u64 {
    (&header[12..]).get_u32_le().into()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub key: Bytes,
    pub value: Bytes,
    pub is_bucket: bool,
}

impl Entry {
    pub fn new(key: impl Into<Bytes>, value: impl Into<Bytes>) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
            is_bucket: false,
        }
    }

    pub fn size(&self) -> usize {
        HEADER + self.key.len() + self.value.len()
    }

    /// Returns where the bucket is that this entry of the root bucket stands for.
    pub fn bucket(&self) -> Result<Root, SnapshotError> {
        if !self.is_bucket || self.value.len() < HEADER {
            return Err(damaged());
        }
        Ok(match (&self.value[..]).get_u64_le() {
            0 => Root::Inline(self.value.slice(HEADER..)),
            page => Root::Page(page),
        })
    }

    /// Points a bucket's entry at another tree. The bucket's sequence number stays.
    pub fn set_root(&mut self, page: u64) {
        let sequence = self.value.get(8..HEADER).unwrap_or(&[0; 8]);
        self.value = [&page.to_le_bytes(), sequence].concat().into();
    }
}

pub enum Root {
    Page(u64),
    Inline(Bytes),
}

/// A branch's reference to a page, with the first key under that page.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub key: Bytes,
    pub page: u64,
}

#[derive(Debug, PartialEq)]
pub enum Node {
    Branch(Vec<Child>),
    Leaf(Vec<Entry>),
}

impl Node {
    /// Parses a page, with its overflow.
    pub fn parse(page: &Bytes) -> Result<Self, SnapshotError> {
        Self::try_parse(page).ok_or_else(damaged)
    }

    fn try_parse(page: &Bytes) -> Option<Self> {
        let mut fields = page.get(8..HEADER)?;
        let (flags, count) = (fields.get_u16_le(), usize::from(fields.get_u16_le()));
        let part = |start: usize, length: u32| {
            Some(page.slice_ref(page.get(start..start + length as usize)?))
        };
        // An element's position counts from the element itself.
        let elements = (1..=count).map(|index| index * HEADER);
        let child = |at: usize| {
            let mut fields = page.get(at..at + HEADER)?;
            let start = at + fields.get_u32_le() as usize;
            Some(Child {
                key: part(start, fields.get_u32_le())?,
                page: fields.get_u64_le(),
            })
        };
        let entry = |at: usize| {
            let mut fields = page.get(at..at + HEADER)?;
            let [flags, position, key_length, value_length] = [(); 4].map(|()| fields.get_u32_le());
            let start = at + position as usize;
            Some(Entry {
                key: part(start, key_length)?,
                value: part(start + key_length as usize, value_length)?,
                is_bucket: flags & BUCKET != 0,
            })
        };
        match flags {
            BRANCH if count > 0 => elements.map(child).collect::<Option<_>>().map(Self::Branch),
            LEAF => elements.map(entry).collect::<Option<_>>().map(Self::Leaf),
            _ => None,
        }
    }

    pub fn first_key(&self) -> Bytes {
        let first = match self {
            Self::Branch(children) => children.first().map(|child| &child.key),
            Self::Leaf(entries) => entries.first().map(|entry| &entry.key),
        };
        first.cloned().unwrap_or_default()
    }

    /// Returns the node as the page with this id, and as many more as it needs.
    pub fn to_pages(&self, id: u64, page_size: usize) -> Vec<u8> {
        let (flags, count) = match self {
            Self::Branch(children) => (BRANCH, children.len()),
            Self::Leaf(entries) => (LEAF, entries.len()),
        };
        let (mut elements, mut data) = (Vec::new(), Vec::new());
        let position = |elements: &[u8], data: &[u8]| count * HEADER - elements.len() + data.len();
        match self {
            Self::Branch(children) => {
                for child in children {
                    elements.put_u32_le(position(&elements, &data) as u32);
                    elements.put_u32_le(child.key.len() as u32);
                    elements.put_u64_le(child.page);
                    data.put_slice(&child.key);
                }
            }
            Self::Leaf(entries) => {
                for entry in entries {
                    let (flags, at) = (usize::from(entry.is_bucket), position(&elements, &data));
                    for field in [flags, at, entry.key.len(), entry.value.len()] {
                        elements.put_u32_le(field as u32);
                    }
                    data.put_slice(&entry.key);
                    data.put_slice(&entry.value);
                }
            }
        }
        let pages = (HEADER + elements.len() + data.len()).div_ceil(page_size);
        let mut page = header(id, flags, count as u16, pages as u32 - 1);
        page.put_slice(&elements);
        page.put_slice(&data);
        page.resize(pages * page_size, 0);
        page
    }
}
