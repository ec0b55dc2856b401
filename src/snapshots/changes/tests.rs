//! Stores changes in a folder, and reads moments back.

use std::collections::BTreeMap;
use std::fs;
use std::io::Cursor;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use k8s_openapi::jiff::Timestamp;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use prost::Message;
use tempfile::TempDir;

use super::files::unpack;
use super::*;
use crate::api::backup::{Lineage, Manifest, Moment, Trigger};
use crate::etcd::history::{Event, KeyValue, Revision};
use crate::snapshots::archive::drain;
use crate::snapshots::replay::bbolt::{Entry, Meta, Node, Root};
use crate::snapshots::replay::survey::Survey;
use crate::snapshots::tests::{archive, draft, new_key};
use crate::snapshots::{Archive, Keys, SnapshotError};

const ID: (&str, &str) = ("demo", "00ff");
/// What `etcdctl snapshot save` has made of an etcd 3.6 with one key, at revision 2.
const REAL_SNAPSHOT: &[u8] = include_bytes!("../../../tests/data/snapshot.db.zst");

/// In these tests, each revision is written at the second of its number.
pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn listed_file(first: i64, last: i64) -> ChangeFile {
    let name = format!("{first}-{last}-{first}000-{last}000-9-00.segment.zst");
    ChangeFile::parse(&name, 9).unwrap()
}

/// Returns a listing that has snapshots at these revisions, and these segments.
pub fn listed(snapshots: &[i64], files: &[(i64, i64)]) -> History {
    let archive = archive(&TempDir::new().unwrap(), Keys::default());
    let snapshot = |revision: &i64| Manifest {
        revision: *revision,
        trigger: Trigger::Continuous,
        ..draft(&archive, *revision)
    };
    let snapshots: Vec<_> = snapshots.iter().map(snapshot).collect();
    let files = files.iter().map(|(first, last)| listed_file(*first, *last));
    History::new(ID, &snapshots, files.collect())
}

fn random(seed: u8) -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32])
}

/// Returns a transaction of up to three changes. Some values are larger than a page.
fn revision(number: i64) -> Revision {
    let event = |index: i64| Event {
        is_deletion: (number + index) % 5 == 0,
        kv: KeyValue {
            key: format!("key-{number}-{index}").into(),
            mod_revision: number,
            value: vec![b'x'; [10, 900, 5000][(number % 3) as usize]].into(),
            lease: number % 7 / 6 * number,
            ..KeyValue::default()
        },
        lease_ttl: 30,
    };
    Revision {
        number,
        millisecond: number * 1000,
        events: (0..=number % 3).map(event).collect(),
    }
}

fn segment(first: i64, last: i64) -> Segment {
    let mut builder = SegmentBuilder::new(ID.1, &revision(first));
    (first + 1..=last).for_each(|number| builder.add(&revision(number)));
    builder.finish().unwrap()
}

#[test]
fn a_large_segment_is_compressed_as_it_grows_and_reads_back_whole() {
    let Segment { span, compressed } = segment(3, 200);
    let first_frame = zstd::zstd_safe::find_frame_compressed_size(&compressed).unwrap();
    assert!(first_frame < compressed.len() / 10);
    let written: Vec<_> = (3..=200).map(revision).collect();
    assert!(segment::decode(&compressed[..], ID.1, &span).unwrap() == written);
    assert!(segment::decode(&compressed[..first_frame], ID.1, &span).is_err());
}

struct Store {
    folder: TempDir,
    archive: Archive,
}

impl Store {
    /// Returns a store with the real snapshot, and segments of these revisions.
    async fn with(keys: Keys, segments: &[(i64, i64)]) -> Self {
        let folder = TempDir::new().unwrap();
        let archive = archive(&folder, keys);
        let store = Self { folder, archive };
        let real = zstd::decode_all(REAL_SNAPSHOT).unwrap();
        store.add_snapshot(real, 2).await;
        for (first, last) in segments {
            let segment = segment(*first, *last);
            store.archive.save_segment(ID, &segment).await.unwrap();
        }
        store
    }

    async fn add_snapshot(&self, bytes: Vec<u8>, revision: i64) {
        let draft = Manifest {
            revision,
            ..draft(&self.archive, revision)
        };
        let chunks = futures::stream::iter([Ok(Bytes::from(bytes))]);
        self.archive.save(chunks, draft, &[]).await.unwrap();
    }

    async fn history(&self) -> History {
        let snapshots = self.archive.list(Some(ID.0)).await.unwrap();
        self.archive.history(ID, &snapshots).await.unwrap()
    }

    fn path(&self, file: &ChangeFile) -> std::path::PathBuf {
        let folder = self.folder.path().join("demo/changes/00ff");
        folder.join(&file.name)
    }

    async fn read(&self, moment: Moment) -> Result<Vec<u8>, SnapshotError> {
        let by = (&Lineage::unknown(), Timestamp::MAX);
        let located = self.archive.locate(ID.0, by, moment).await?;
        let collect = |reader| drain(reader, Vec::new(), Vec::extend_from_slice);
        let (_, (_, bytes)) = self.archive.read_located(&located, collect).await?;
        Ok(bytes)
    }

    /// Returns the revision that is restored for a moment, or the error's text.
    async fn restore(&self, moment: Moment) -> Result<i64, String> {
        let file = self.read(moment).await.map_err(|error| error.to_string())?;
        Ok(survey(&file).last_revision())
    }
}

fn survey(file: &[u8]) -> Survey {
    Survey::of(|| Ok(Box::new(Cursor::new(file.to_vec())))).unwrap()
}

/// Returns a tree's entries, and checks what bbolt relies on: one depth, two children or more, and keys that lead the right way.
fn walk(file: &Bytes, meta: Meta, root: Root) -> (Vec<Entry>, usize) {
    let page = match root {
        Root::Inline(page) => page,
        Root::Page(id) => file.slice(id as usize * meta.page_size..),
    };
    let children = match Node::parse(&page).unwrap() {
        Node::Leaf(entries) => return (entries, 0),
        Node::Branch(children) => children,
    };
    assert!(children.len() > 1);
    let (mut entries, mut depths) = (Vec::new(), Vec::new());
    for child in children {
        let (more, depth) = walk(file, meta, Root::Page(child.page));
        assert_eq!(more[0].key, child.key);
        entries.extend(more);
        depths.push(depth);
    }
    assert!(depths.iter().all(|depth| *depth == depths[0]));
    (entries, depths[0] + 1)
}

/// Checks that a file has the real snapshot's key, and then exactly the changes up to `last`. Returns the depth of their tree.
fn assert_has_changes(file: Vec<u8>, last: i64) -> usize {
    let survey = survey(&file);
    let (content, hash) = file.split_at(survey.meta.pages as usize * survey.meta.page_size);
    assert_eq!(digest(&SHA256, content).as_ref(), hash);
    let bucket = survey.buckets.iter().find(|entry| entry.key == "key");
    let (entries, depth) = walk(&file.into(), survey.meta, bucket.unwrap().bucket().unwrap());
    assert!(entries.is_sorted_by(|left, right| left.key < right.key));
    let events: Vec<_> = (3..=last).flat_map(|one| revision(one).events).collect();
    assert_eq!(entries.len(), 1 + events.len());
    let mut leases = BTreeMap::new();
    for (entry, event) in entries[1..].iter().zip(&events) {
        let stored = KeyValue::decode(&entry.value[..]).unwrap();
        assert_eq!(entry.key.len() == 18, event.is_deletion);
        assert!(stored.key == event.kv.key && (event.is_deletion || stored == event.kv));
        leases.insert(event.kv.lease, ());
    }
    leases.remove(&0);
    assert_eq!(survey.leases.len(), leases.len());
    depth
}

#[tokio::test]
async fn any_revision_comes_back_whole_also_on_top_of_an_earlier_replay() {
    let mut random = random(1);
    let segments: Vec<_> = (0..12).map(|n| (n * 40 + 1, n * 40 + 40)).collect();
    let store = Store::with(new_key(), &segments).await;
    let mut depths = Vec::new();
    for _ in 0..12 {
        let last = random.random_range(3..=480);
        let file = store.read(Moment::Revision(last)).await.unwrap();
        store.add_snapshot(file.clone(), last).await;
        depths.push(assert_has_changes(file, last));
    }
    assert!(depths.contains(&1) && depths.contains(&2), "{depths:?}");
}

#[tokio::test]
async fn a_time_gives_the_last_revision_by_then_whatever_a_snapshot_holds_beyond_its_manifest() {
    let store = Store::with(Keys::default(), &[(3, 10), (11, 20)]).await;
    let ahead = store.read(Moment::Revision(15)).await.unwrap();
    store.add_snapshot(ahead, 12).await;
    for second in 2..20 {
        let half_later = Timestamp::from_millisecond(second * 1000 + 500).unwrap();
        for time in [at(second), half_later] {
            assert_eq!(store.restore(Moment::Time(time)).await, Ok(second));
        }
    }
    assert_eq!(store.restore(Moment::Latest).await, Ok(20));
    for (moment, text) in [
        (
            Moment::Time(at(1)),
            "no snapshot of Cluster demo from before",
        ),
        (Moment::Revision(21), "after the last write in the store"),
        (Moment::Time(at(21)), "after the last write in the store"),
    ] {
        let error = store.restore(moment).await.unwrap_err();
        assert!(error.contains(text), "{error}");
    }

    let idle = store.read(Moment::Latest).await.unwrap();
    let later = Manifest {
        revision: 20,
        ..draft(&store.archive, 30)
    };
    let chunks = futures::stream::iter([Ok(Bytes::from(idle))]);
    store.archive.save(chunks, later, &[]).await.unwrap();
    assert_eq!(store.restore(Moment::Time(at(25))).await, Ok(20));
}

#[tokio::test]
async fn changes_from_before_etcd_was_rewound_never_go_onto_a_snapshot_from_after() {
    let store = Store::with(Keys::default(), &[(3, 20)]).await;
    store.archive.mark_rewound(ID, at(25)).await.unwrap();
    assert_eq!(store.restore(Moment::Latest).await, Ok(20));

    let rewound = store.read(Moment::Revision(10)).await.unwrap();
    let later = Manifest {
        revision: 10,
        ..draft(&store.archive, 30)
    };
    let chunks = futures::stream::iter([Ok(Bytes::from(rewound))]);
    store.archive.save(chunks, later, &[]).await.unwrap();
    assert_eq!(store.restore(Moment::Latest).await, Ok(10));
    assert_eq!(store.restore(Moment::Time(at(15))).await, Ok(15));
}

#[tokio::test]
async fn a_missing_segment_is_named_with_the_last_moment_that_can_be_had() {
    let store = Store::with(Keys::default(), &[(3, 10), (11, 20), (21, 30)]).await;
    let later = store.read(Moment::Revision(25)).await.unwrap();
    fs::remove_file(store.path(&store.history().await.files[1])).unwrap();
    let expected = "demo/changes/00ff lacks the segments of revisions 11 to 20. The last moment before that which can be had is \
                    revision 10, of 1970-01-01T00:00:10Z";
    for moment in [
        Moment::Latest,
        Moment::Revision(15),
        Moment::Time(at(15)),
        Moment::Time(at(22)),
    ] {
        assert_eq!(store.restore(moment).await.unwrap_err(), expected);
    }
    assert_eq!(store.restore(Moment::Time(at(10))).await, Ok(10));

    store.add_snapshot(later, 25).await;
    assert_eq!(store.restore(Moment::Latest).await, Ok(30));
    let ranges = store.history().await.ranges();
    let ends = |range: &Range| [range.from.revision, range.until.revision];
    assert_eq!(Vec::from_iter(ranges.iter().map(ends)), [[2, 10], [25, 30]]);
}

#[tokio::test]
async fn merged_and_overlapping_files_give_the_same_data() {
    let store = Store::with(new_key(), &[(3, 10), (8, 20), (9, 12), (21, 30)]).await;
    let files = store.history().await.files;
    let without_private_key = archive(&store.folder, Keys::default());
    (without_private_key.merge_segments(ID, &files).await).unwrap();
    let history = store.history().await;
    assert_eq!((history.files.len(), history.redundant.len()), (1, 4));
    for file in &history.redundant {
        fs::remove_file(store.path(file)).unwrap();
    }
    for last in [9, 20, 30] {
        assert_has_changes(store.read(Moment::Time(at(last))).await.unwrap(), last);
    }
}

/// Cuts, flips or overwrites something.
fn damage(bytes: &[u8], random: &mut TestRng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let place = random.random_range(0..bytes.len());
    match random.random_range(0..3) {
        0 => bytes.truncate(place),
        1 => bytes[place] ^= 1 << random.random_range(0..8),
        _ => (bytes[place..].iter_mut().take(40)).for_each(|byte| *byte = !*byte),
    }
    bytes
}

#[tokio::test]
async fn a_damaged_file_is_named_and_the_moment_that_is_offered_can_be_had() {
    let mut random = random(2);
    for (keys, is_merged) in [
        (Keys::default(), false),
        (new_key(), false),
        (Keys::default(), true),
    ] {
        let store = Store::with(keys, &[(3, 10), (11, 20), (21, 30)]).await;
        if is_merged {
            let files = store.history().await.files;
            store.archive.merge_segments(ID, &files).await.unwrap();
        }
        let files = store.history().await.files;
        let mut failures = 0;
        for _ in 0..30 {
            let file = &files[random.random_range(0..files.len())];
            let whole = fs::read(store.path(file)).unwrap();
            fs::write(store.path(file), damage(&whole, &mut random)).unwrap();
            match store.read(Moment::Latest).await {
                // Much of a tar archive is padding.
                Ok(data) if is_merged => drop(assert_has_changes(data, 30)),
                Err(SnapshotError::BrokenChain(problem, last)) => {
                    failures += 1;
                    assert!(problem.contains(&file.name), "{problem}");
                    assert!(is_merged || last.revision == file.span.first - 1);
                    for moment in [Moment::Revision(last.revision), Moment::Time(last.time)] {
                        assert_eq!(store.restore(moment).await, Ok(last.revision));
                    }
                }
                other => panic!("{:?}", other.map(|data| data.len())),
            }
            fs::write(store.path(file), whole).unwrap();
        }
        assert!(failures >= 10);
    }
}

#[tokio::test]
async fn an_older_snapshot_stands_in_for_a_damaged_one() {
    for revision in [15, 20] {
        let store = Store::with(new_key(), &[(3, 10), (11, 20)]).await;
        let newest = store.read(Moment::Revision(revision)).await.unwrap();
        store.add_snapshot(newest, revision).await;
        let history = store.history().await;
        let path = store.folder.path().join(&history.snapshots[1].key);
        let mut bytes = fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(path, bytes).unwrap();
        assert_has_changes(store.read(Moment::Latest).await.unwrap(), 20);

        fs::write(store.path(&history.files[0]), "").unwrap();
        let error = store.restore(Moment::Latest).await.unwrap_err();
        assert!(error.starts_with("the snapshot is damaged"), "{error}");
    }
}

#[tokio::test]
async fn a_history_that_a_restore_has_replaced_has_a_successor() {
    let store = Store::with(Keys::default(), &[]).await;
    assert_eq!(store.archive.successor(ID).await.unwrap(), None);
    let restored = Manifest {
        formation: "11ff".into(),
        ..draft(&store.archive, 30)
    };
    let chunks = futures::stream::iter([Ok(zstd::decode_all(REAL_SNAPSHOT).unwrap().into())]);
    let restored = store.archive.save(chunks, restored, &[]).await.unwrap();
    assert_eq!(store.archive.successor(ID).await.unwrap(), Some(restored));
    assert_eq!(store.archive.successor((ID.0, "11ff")).await.unwrap(), None);
}

#[tokio::test]
async fn a_damaged_segment_is_not_merged() {
    let store = Store::with(new_key(), &[(3, 10), (11, 20), (21, 30)]).await;
    let files = store.history().await.files;
    fs::write(store.path(&files[1]), "other bytes").unwrap();
    let result = store.archive.merge_segments(ID, &files).await.unwrap();
    assert_eq!(result, MergeResult::Damaged(files[1].name.clone()));
    assert!(store.history().await.redundant.is_empty());
}

/// The checksum in a file's name keeps most damage from the decoder, so these get at it directly.
#[test]
fn damaged_input_never_panics_and_never_gives_other_revisions() {
    let mut random = random(3);
    let whole = segment(3, 9);
    let decode = |bytes: &[u8]| segment::decode(bytes, ID.1, &whole.span);
    let revisions = decode(&whole.compressed).unwrap();
    assert_eq!(revisions, Vec::from_iter((3..=9).map(revision)));
    let messages = zstd::decode_all(&whole.compressed[..]).unwrap();
    let real = zstd::decode_all(REAL_SNAPSHOT).unwrap();
    for _ in 0..1000 {
        let damaged = damage(&whole.compressed, &mut random);
        assert!(decode(&damaged).ok().is_none_or(|read| read == revisions));
        assert!(unpack(&damaged).is_empty());

        let recompressed = zstd::encode_all(&damage(&messages, &mut random)[..], 1).unwrap();
        let numbers = |read: Vec<Revision>| read.iter().map(|one| one.number).eq(3..=9);
        assert!(decode(&recompressed).ok().is_none_or(numbers));

        let damaged = damage(&real, &mut random);
        Survey::of(|| Ok(Box::new(Cursor::new(damaged.clone())))).ok();
    }
    assert!(segment::decode(&whole.compressed[..], "other", &whole.span).is_err());
}

/// Every later release must read this.
#[test]
fn format_1_opens_whole() {
    let messages =
        hex::decode("08080112043030666619080310b8171a12120e0a016b1003180320012a01763009781e")
            .unwrap();
    let name = "3-3-3000-3000-35-0123456789abcdef.segment.zst";
    let span = ChangeFile::parse(name, 0).unwrap().span;
    let compressed = zstd::encode_all(&messages[..], 1).unwrap();
    let kv = KeyValue {
        key: "k".into(),
        create_revision: 3,
        mod_revision: 3,
        version: 1,
        value: "v".into(),
        lease: 9,
    };
    let event = Event {
        is_deletion: false,
        kv,
        lease_ttl: 30,
    };
    let expected = Revision {
        events: vec![event],
        ..revision(3)
    };
    let read = segment::decode(&compressed[..], ID.1, &span).unwrap();
    assert_eq!(read, [expected]);
}
