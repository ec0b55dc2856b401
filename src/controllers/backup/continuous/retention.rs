//! Decides when a continuous backup needs a snapshot, and which files are merged or have expired. No I/O.
//!
//! Only the continuous backup's own snapshots count here. A restore uses the others too, but they expire by rules of their own.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::State;
use crate::api::backup::{Manifest, Trigger};
use crate::snapshots::changes::{ChangeFile, History};

/// A snapshot is due after so many bytes of changes, or half the database's size if that is more.
const MAX_REPLAY_BYTES: u64 = 256 << 20;
/// It is due sooner if the restored database might not fit in the quota, but not before this.
const MIN_REPLAY_BYTES: u64 = 16 << 20;
/// A snapshot is also due after this time, since changes can expire only from one on.
const MAX_SNAPSHOT_AGE: SignedDuration = SignedDuration::from_hours(24);
/// A merged file has at most so many segments, and so many bytes.
const MERGED_SEGMENTS: usize = 512;
const MERGED_BYTES: u64 = 8 << 20;

fn own_snapshots(history: &History) -> impl DoubleEndedIterator<Item = &Manifest> {
    let all = history.snapshots.iter();
    all.filter(|snapshot| snapshot.trigger == Trigger::Continuous)
}

pub(super) fn needs_snapshot(history: &History, state: &State, now: Timestamp) -> bool {
    let Some(newest) = own_snapshots(history).next_back() else {
        return true;
    };
    let end = history.end_after(newest).revision;
    let last_stored = history.files.last().map(|file| file.span.last);
    let has_gap = Some(end) < last_stored.max(state.resumed_after);
    let bytes = history.bytes_after(newest);
    let is_old = now.duration_since(newest.taken_at) > MAX_SNAPSHOT_AGE;
    // A change takes up to twice its size in pages, and more come while the snapshot is taken.
    let room = (state.quota_bytes.unwrap_or(u64::MAX)).saturating_sub(newest.bytes) / 3;
    let limit = room.clamp(MIN_REPLAY_BYTES, MAX_REPLAY_BYTES.max(newest.bytes / 2));
    has_gap || bytes > limit || (is_old && bytes > 0)
}

/// A chain needs the keys of all its files, so other keys take a new chain.
pub(super) fn has_other_recipients(history: &History, recipients: Option<String>) -> bool {
    let newest = own_snapshots(history).next_back();
    newest.is_some_and(|newest| newest.recipients != recipients)
}

/// Returns the time from which every moment is to be kept. It counts from the newest thing in the store, so nothing expires
/// while backups fail.
pub(super) fn window_start(history: &History, retention: SignedDuration) -> Option<Timestamp> {
    let newest = history.ranges().last()?.until.time;
    newest.checked_sub(retention).ok()
}

#[derive(Default)]
pub(super) struct Expired<'a> {
    pub snapshots: Vec<&'a Manifest>,
    pub files: Vec<&'a ChangeFile>,
}

/// Returns what no moment from `start` on needs: all before the last snapshot by then.
pub(super) fn expired(history: &History, start: Timestamp) -> Expired<'_> {
    let Some(base) = own_snapshots(history).rfind(|snapshot| snapshot.taken_at <= start) else {
        return Expired::default();
    };
    let files = history.files.iter().chain(&history.redundant);
    Expired {
        snapshots: own_snapshots(history)
            .take_while(|snapshot| snapshot.key != base.key)
            .collect(),
        files: files
            .filter(|file| file.span.last <= base.revision)
            .collect(),
    }
}

/// Returns the same of a history that a restore has replaced. Once all of it is before `start`, only its last snapshot stays.
pub(super) fn expired_of_ancestor(history: &History, start: Timestamp) -> Expired<'_> {
    let mut expired = expired(history, start);
    if history.files.iter().all(|file| file.span.until < start) {
        expired.files = history.files.iter().chain(&history.redundant).collect();
    }
    expired
}

/// Returns the runs of segments that each fill a merged file.
pub(super) fn to_merge(files: &[ChangeFile]) -> Vec<&[ChangeFile]> {
    let mut runs = Vec::new();
    let (mut start, mut bytes) = (0, 0);
    for (index, file) in files.iter().enumerate() {
        let run = &files[start..index];
        let follows = run.last().is_some_and(|last| {
            !last.is_merged() && !file.is_merged() && file.span.first <= last.span.last + 1
        });
        bytes = file.stored_bytes.saturating_add(bytes);
        if !follows || run.len() == MERGED_SEGMENTS || bytes > MERGED_BYTES {
            runs.extend(Some(run).filter(|run| run.len() > 1));
            (start, bytes) = (index, file.stored_bytes);
        }
    }
    runs
}

/// Returns each of the needed files that has revisions of redundant ones, with the redundant ones that end in it.
pub(super) fn covered_by<'a>(
    needed: &'a [ChangeFile],
    redundant: &[&'a ChangeFile],
) -> Vec<(&'a ChangeFile, Vec<&'a ChangeFile>)> {
    let mut covered = BTreeMap::<usize, Vec<_>>::new();
    let index_of = |revision: i64| needed.partition_point(|file| file.span.last < revision);
    for file in redundant {
        let last = index_of(file.span.last);
        for index in index_of(file.span.first)..last {
            covered.entry(index).or_default();
        }
        covered.entry(last).or_default().push(*file);
    }
    let with_file = |(index, files)| Some((needed.get::<usize>(index)?, files));
    covered.into_iter().filter_map(with_file).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshots::changes::tests::{at, listed, listed_file};

    const HOUR: i64 = 3600;

    #[test]
    fn a_snapshot_is_due_at_the_start_after_a_gap_and_before_replay_gets_slow() {
        let is_due = |snapshots: &[i64], files: &[(i64, i64)], resumed_after| {
            let state = State {
                resumed_after,
                ..State::default()
            };
            needs_snapshot(&listed(snapshots, files), &state, at(100))
        };
        assert!(is_due(&[], &[(2, 5)], None));
        assert!(!is_due(&[3], &[(2, 5), (6, 9)], Some(1)));
        assert!(is_due(&[3], &[(2, 5), (7, 9)], None));
        assert!(is_due(&[3], &[(2, 5)], Some(8)));
        assert!(!is_due(&[3, 8], &[(2, 5), (9, 9)], Some(8)));

        let (mut history, mut state) = (listed(&[3], &[(4, 5)]), State::default());
        assert!(needs_snapshot(&history, &state, at(25 * HOUR)));
        assert!(!needs_snapshot(&listed(&[3], &[]), &state, at(25 * HOUR)));
        history.files[0].span.bytes = MAX_REPLAY_BYTES + 1;
        assert!(needs_snapshot(&history, &state, at(100)));
        history.files[0].span.bytes = 100 << 20;
        assert!(!needs_snapshot(&history, &state, at(100)));
        state.quota_bytes = Some(200 << 20);
        assert!(needs_snapshot(&history, &state, at(100)));
    }

    #[test]
    fn every_moment_of_the_window_outlasts_retention() {
        let files: Vec<_> = (0..10).map(|ten| (ten * 10 + 1, ten * 10 + 10)).collect();
        for retention in 1..120 {
            let history = listed(&[1, 25, 50, 75], &files);
            let start = window_start(&history, SignedDuration::from_secs(retention)).unwrap();
            let expired = expired(&history, start);
            let mut left = history.clone();
            left.snapshots
                .retain(|one| !expired.snapshots.contains(&one));
            left.files.retain(|one| !expired.files.contains(&one));
            let [range] = left.ranges()[..] else {
                panic!("{retention}")
            };
            let base = [75, 50, 25].into_iter().find(|one| *one <= 100 - retention);
            assert_eq!(range.from.revision, base.unwrap_or(1));
            assert_eq!(range.until.revision, 100);
            assert!(left.files[0].span.last > range.from.revision);
        }
    }

    #[test]
    fn changes_from_before_the_window_stay_while_they_lead_into_it() {
        let history = listed(&[10], &[(11, 50)]);
        assert!(expired(&history, at(100)).files.is_empty());
        assert_eq!(expired_of_ancestor(&history, at(100)).files.len(), 1);
        assert!(expired_of_ancestor(&history, at(50)).files.is_empty());
    }

    #[test]
    fn a_month_of_segments_is_merged_into_files_that_fill_two_listings() {
        let files: Vec<_> = (1..30 * 24 * HOUR / 4)
            .map(|revision| listed_file(revision, revision))
            .collect();
        let runs = to_merge(&files);
        let left = files.len() - runs.iter().map(|run| run.len()).sum::<usize>();
        assert!(runs.len() + left < 2000, "{} {left}", runs.len());
    }

    #[test]
    fn a_redundant_file_goes_only_after_all_that_have_its_revisions_are_verified() {
        let history = listed(&[], &[(1, 10), (11, 20), (21, 30), (31, 40), (2, 3)]);
        let across = listed_file(25, 35);
        let covered = covered_by(&history.files, &[&history.redundant[0], &across]);
        let expected = [
            (&history.files[0], vec![&history.redundant[0]]),
            (&history.files[2], vec![]),
            (&history.files[3], vec![&across]),
        ];
        assert_eq!(covered, expected);
    }

    #[test]
    fn no_merged_file_spans_a_gap() {
        let files = listed(&[], &[(1, 2), (3, 4), (6, 7), (8, 9)]).files;
        assert_eq!(to_merge(&files), [&files[..2]]);
    }
}
