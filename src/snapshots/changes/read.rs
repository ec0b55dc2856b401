//! Reads revisions out of a store, in order and without a gap.

use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::runtime::Handle;

use super::files::{folder, unpack};
use super::{ChangeFile, History, Point, segment};
use crate::etcd::history::Revision;
use crate::snapshots::{Archive, SnapshotError};

/// How many files are fetched at once.
const READ_AHEAD: usize = 4;

impl Archive {
    /// Calls `visit` with each revision after `start`, up to `last`. This blocks, so it must run on a thread that may.
    pub fn read_revisions<E: From<SnapshotError>>(
        &self,
        history: &History,
        start: Point,
        last: i64,
        mut visit: impl FnMut(Revision) -> Result<(), E>,
    ) -> Result<(), E> {
        let folder = &folder(&history.cluster, &history.formation);
        let chain = history.chain_after(start.revision).iter();
        let needed = chain.take_while(|file| file.span.first <= last);
        let mut contents = stream::iter(needed)
            .map(|file| async move { (file, self.read_change_file(folder, file).await) })
            .buffered(READ_AHEAD);
        let mut reached = start;
        while reached.revision < last {
            let Some((file, content)) = Handle::current().block_on(contents.next()) else {
                return Err(history.missing_after(reached).into());
            };
            let broken = |reached, error| match error {
                SnapshotError::Corrupt(problem) => {
                    let problem = format!("{folder}/{} is damaged: {problem}", file.name);
                    SnapshotError::BrokenChain(problem, reached)
                }
                error => error,
            };
            let content = content?;
            let segments = match file.is_merged() {
                true => unpack(&content),
                false => vec![(file.clone(), content)],
            };
            for (segment, content) in segments {
                if segment.span.last <= reached.revision {
                    continue;
                }
                if segment.span.first > reached.revision + 1 || reached.revision == last {
                    break;
                }
                let revisions = self.open_segment(history, &segment, content);
                for revision in revisions.map_err(|error| broken(reached, error))? {
                    if revision.number == reached.revision + 1 && revision.number <= last {
                        reached = Point::of(&revision);
                        visit(revision)?;
                    }
                }
            }
            if reached.revision < file.span.last.min(last) {
                let error = SnapshotError::Corrupt("it lacks a segment".into());
                return Err(broken(reached, error).into());
            }
        }
        Ok(())
    }

    fn open_segment(
        &self,
        history: &History,
        file: &ChangeFile,
        content: Bytes,
    ) -> Result<Vec<Revision>, SnapshotError> {
        file.verify(&content)?;
        if file.is_encrypted() {
            let decrypted = self.keys.decrypt(&content[..])?;
            return segment::decode(decrypted, &history.formation, &file.span);
        }
        segment::decode(&content[..], &history.formation, &file.span)
    }
}

impl History {
    /// Returns the error for a chain that ends at this point, though more is wanted.
    pub(super) fn missing_after(&self, end: Point) -> SnapshotError {
        let first = end.revision + 1;
        let of_files = self.files.iter().map(|file| file.span.first - 1);
        let of_snapshots = self.snapshots.iter().map(|snapshot| snapshot.revision);
        let later = of_files.chain(of_snapshots).filter(|last| *last >= first);
        let folder = folder(&self.cluster, &self.formation);
        let problem = match later.min() {
            Some(last) => format!("{folder} lacks the segments of revisions {first} to {last}"),
            None => format!("{folder} has no segment from revision {first} on"),
        };
        SnapshotError::BrokenChain(problem, end)
    }
}
