//! What a store holds of one etcd's history, as far as a listing tells.

use std::cmp::Reverse;
use std::fmt;

use bytes::Bytes;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::ChangeFile;
use super::files::{folder, total_bytes};
use crate::api::backup::{Manifest, Trigger};
use crate::etcd::history::Revision;
use crate::snapshots::{Archive, SnapshotError};

/// How the name of the file begins that marks a history as rewound. The time follows, in milliseconds.
const REWOUND: &str = "rewound-";

/// A revision, and a time at which it was the last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    pub revision: i64,
    pub time: Timestamp,
}

impl Point {
    pub fn of(revision: &Revision) -> Self {
        Self {
            revision: revision.number,
            time: revision.time(),
        }
    }

    pub fn start_of(file: &ChangeFile) -> Self {
        Self {
            revision: file.span.first,
            time: file.span.from,
        }
    }

    pub fn of_snapshot(snapshot: &Manifest) -> Self {
        Self {
            revision: snapshot.revision,
            time: snapshot.read_by.unwrap_or(snapshot.taken_at),
        }
    }

    pub fn end_of(file: &ChangeFile) -> Self {
        Self {
            revision: file.span.last,
            time: file.span.until,
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, output: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(output, "revision {}, of {}", self.revision, self.time)
    }
}

/// A stretch of history, any moment of which can be restored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Range {
    pub from: Point,
    pub until: Point,
}

/// The snapshots and the changes of one formation.
#[derive(Clone)]
pub struct History {
    pub cluster: String,
    pub formation: String,
    /// The snapshots, oldest first.
    pub snapshots: Vec<Manifest>,
    /// The files that are needed, in order. Each ends later than the one before it.
    pub files: Vec<ChangeFile>,
    /// The files whose revisions are all in other files, as after a merge.
    pub redundant: Vec<ChangeFile>,
    /// When etcd was found at an earlier revision than the store, as after its disks were put back. From then on, its revisions
    /// have other changes than the files.
    pub rewound: Option<Timestamp>,
}

impl Archive {
    /// Lists a formation's changes. `snapshots` may be those of any formations.
    pub async fn history(
        &self,
        (cluster, formation): (&str, &str),
        snapshots: &[Manifest],
    ) -> Result<History, SnapshotError> {
        let listed = self.files_in(&folder(cluster, formation)).await?;
        let files = listed
            .iter()
            .filter_map(|(name, size)| ChangeFile::parse(name, *size));
        let time_of_mark = |(name, _): &(String, u64)| {
            Timestamp::from_millisecond(name.strip_prefix(REWOUND)?.parse().ok()?).ok()
        };
        Ok(History {
            rewound: listed.iter().filter_map(time_of_mark).min(),
            ..History::new((cluster, formation), snapshots, files.collect())
        })
    }

    pub async fn mark_rewound(
        &self,
        (cluster, formation): (&str, &str),
        time: Timestamp,
    ) -> Result<(), SnapshotError> {
        let folder = folder(cluster, formation);
        let key = format!("{folder}/{REWOUND}{}", time.as_millisecond());
        self.put_verified(&key, Bytes::from_static(b"\n")).await
    }
}

impl History {
    pub(super) fn new(
        (cluster, formation): (&str, &str),
        snapshots: &[Manifest],
        mut all: Vec<ChangeFile>,
    ) -> Self {
        all.sort_by_key(|file| (file.span.first, Reverse(file.span.last), !file.is_merged()));
        let mut end = 0;
        let (files, redundant) = all.into_iter().partition(|file| {
            let is_needed = file.span.last > end;
            end = end.max(file.span.last);
            is_needed
        });
        let own = snapshots.iter().filter(|one| one.formation == formation);
        Self {
            cluster: cluster.into(),
            formation: formation.into(),
            snapshots: own.cloned().collect(),
            files,
            redundant,
            rewound: None,
        }
    }

    /// Of a history that was rewound, keeps only what fits a snapshot of this time.
    pub fn on_side_of(mut self, time: Timestamp) -> Self {
        if let Some(rewound) = self.rewound {
            let is_after = time >= rewound;
            (self.snapshots).retain(|one| (one.taken_at >= rewound) == is_after);
            self.files.retain(|_| !is_after);
        }
        self
    }

    /// Returns the Cluster's name and the formation id, which together name a folder of changes.
    pub fn id(&self) -> (&str, &str) {
        (&self.cluster, &self.formation)
    }

    /// Returns the files that follow a revision without a gap.
    pub fn chain_after(&self, revision: i64) -> &[ChangeFile] {
        let later = &self.files[self
            .files
            .partition_point(|file| file.span.last <= revision)..];
        let mut end = revision;
        let follows =
            |file: &&ChangeFile| std::mem::replace(&mut end, file.span.last) >= file.span.first - 1;
        &later[..later.iter().take_while(follows).count()]
    }

    /// Returns the last point that can be reached from a snapshot.
    pub fn end_after(&self, snapshot: &Manifest) -> Point {
        let chain = self.chain_after(snapshot.revision);
        chain
            .last()
            .map_or(Point::of_snapshot(snapshot), Point::end_of)
    }

    /// Returns the size of the changes that a restore would replay onto a snapshot.
    pub fn bytes_after(&self, snapshot: &Manifest) -> u64 {
        total_bytes(self.chain_after(snapshot.revision))
    }

    /// Returns the highest revision that anything in the store has.
    pub fn last_revision(&self) -> i64 {
        let of_snapshots = self.snapshots.iter().map(|snapshot| snapshot.revision);
        let of_files = self.files.last().map(|file| file.span.last);
        of_snapshots.chain(of_files).max().unwrap_or(0)
    }

    /// Returns what can be restored, oldest first. A snapshot on its own counts only if it is the start of a continuous backup.
    pub fn ranges(&self) -> Vec<Range> {
        let mut ranges: Vec<Range> = Vec::new();
        for snapshot in &self.snapshots {
            let from = Point::of_snapshot(snapshot);
            let mut until = self.end_after(snapshot);
            until.time = until.time.max(from.time);
            match ranges.last_mut() {
                Some(last) if last.until.revision >= from.revision => {
                    last.until.time = last.until.time.max(until.time);
                }
                _ if until != from || snapshot.trigger == Trigger::Continuous => {
                    ranges.push(Range { from, until });
                }
                _ => {}
            }
        }
        ranges
    }
}
