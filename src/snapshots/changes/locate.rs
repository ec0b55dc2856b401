//! Finds the revision that a moment stands for, and the snapshots from which that can be reached.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use tokio::task::spawn_blocking;

use super::{ChangeFile, History, Point};
use crate::api::backup::{Lineage, Manifest, Moment};
use crate::snapshots::{Archive, SnapshotError};
use crate::transfer::job::HistorySelector;

const MILLISECOND: SignedDuration = SignedDuration::from_millis(1);

/// A moment that the store's listing has.
pub struct Located {
    pub history: History,
    pub point: Point,
    /// Whether the user has asked for this very revision or an earlier time, and not for whatever a snapshot holds. A snapshot may
    /// have later revisions than its manifest gives.
    pub is_exact: bool,
}

impl Located {
    /// Returns the snapshots from which the point can be reached, newest first.
    pub fn bases(&self) -> impl Iterator<Item = &Manifest> {
        let revision = self.point.revision;
        self.history.snapshots.iter().rev().filter(move |snapshot| {
            snapshot.revision <= revision && self.history.end_after(snapshot).revision >= revision
        })
    }
}

impl Archive {
    /// Returns the histories that are a Cluster's own, oldest first. Each but the last has been replaced by a restore.
    pub async fn histories(
        &self,
        cluster: &str,
        lineage: &Lineage,
    ) -> Result<Vec<History>, SnapshotError> {
        let snapshots = self.list(Some(cluster)).await?;
        lineage.latest(&snapshots, Timestamp::MAX)?;
        let mut histories: Vec<History> = Vec::new();
        for Manifest { formation, .. } in &snapshots {
            let is_listed = histories.iter().any(|one| one.formation == *formation);
            if !is_listed && lineage.includes(formation) {
                histories.push(self.history((cluster, formation), &snapshots).await?);
            }
        }
        Ok(histories)
    }

    /// Returns the Cluster's name and the lineage that a snapshot stands for.
    pub async fn lineage_of(&self, key: &str) -> Result<(String, Lineage), SnapshotError> {
        let manifest = self.require_manifest(key).await?;
        Ok((manifest.cluster, Lineage::Chosen(manifest.formation)))
    }

    /// Returns the newest snapshot of a Cluster of this name, if a restore may have replaced this formation with that snapshot's.
    pub async fn successor(
        &self,
        (cluster, formation): (&str, &str),
    ) -> Result<Option<Manifest>, SnapshotError> {
        let snapshots = self.list(Some(cluster)).await?;
        let last = snapshots.iter().rfind(|one| one.formation == formation);
        let newest = Manifest::newest(snapshots.iter(), Timestamp::MAX);
        let follows = |newest: &&Manifest| {
            last.is_some_and(|last| {
                newest.taken_at >= last.taken_at && newest.revision > last.revision
            })
        };
        Ok(newest.filter(follows).cloned())
    }

    /// Finds the moment that a restore asks for.
    pub async fn locate_selected(
        &self,
        history: &HistorySelector,
        at: Moment,
    ) -> Result<Located, SnapshotError> {
        match history {
            HistorySelector::OfSnapshot(key) => {
                let (cluster, lineage) = self.lineage_of(key).await?;
                self.locate(&cluster, (&lineage, Timestamp::MAX), at).await
            }
            HistorySelector::OfCluster {
                cluster,
                lineage,
                requested,
            } => self.locate(cluster, (lineage, *requested), at).await,
        }
    }

    /// Finds a moment in a Cluster's history. For `Moment::Latest`, snapshots from after `by` do not count.
    pub async fn locate(
        &self,
        cluster: &str,
        (lineage, by): (&Lineage, Timestamp),
        moment: Moment,
    ) -> Result<Located, SnapshotError> {
        let snapshots = self.list(Some(cluster)).await?;
        let by = match moment {
            Moment::Time(time) => time,
            _ => by,
        };
        let newest = match (lineage.latest(&snapshots, by)?, moment) {
            (_, Moment::Revision(revision)) => snapshots
                .iter()
                .rfind(|one| lineage.includes(&one.formation) && one.revision <= revision),
            (newest, _) => newest,
        };
        let Some(newest) = newest else {
            let oldest = snapshots
                .iter()
                .find(|one| lineage.includes(&one.formation));
            let store = &self.client.name;
            let what = match oldest.map(Point::of_snapshot) {
                Some(oldest) => format!(
                    "snapshot of Cluster {cluster} from before then in {store}. The first is at {oldest}"
                ),
                None => format!("snapshot of Cluster {cluster} in {store}"),
            };
            return Err(SnapshotError::Missing(what));
        };
        let history = self
            .history((cluster, &newest.formation), &snapshots)
            .await?;
        let history = history.on_side_of(newest.taken_at);
        let (archive, newest) = (self.clone(), newest.clone());
        spawn_blocking(move || archive.locate_in(history, &newest, moment)).await?
    }

    /// `newest` is the last snapshot from before the moment.
    fn locate_in(
        &self,
        history: History,
        newest: &Manifest,
        moment: Moment,
    ) -> Result<Located, SnapshotError> {
        let snapshot = Point::of_snapshot(newest);
        let is_reached = |point: Point| moment.compare(point.revision, point.time).is_le();
        let mut files = history.files.iter();
        let file = files.rfind(|file| is_reached(Point::start_of(file)));
        let of_changes = file.map(|file| self.last_in(&history, file, is_reached));
        let goes_on = |point: Point| !history.chain_after(point.revision).is_empty();
        // A snapshot's time is from before it was taken, so the changes know better.
        let point = match of_changes.transpose()? {
            Some(point) if point.revision > snapshot.revision || goes_on(point) => point,
            _ => snapshot,
        };
        let goes_on = goes_on(point);
        let located = Located {
            is_exact: point != snapshot || goes_on || matches!(moment, Moment::Revision(_)),
            history,
            point,
        };
        let history = &located.history;
        if located.bases().next().is_none() {
            return Err(match point.revision < snapshot.revision {
                true => SnapshotError::TooEarly(snapshot.revision),
                false => history.missing_after(history.end_after(newest)),
            });
        }
        if goes_on {
            return Ok(located);
        }
        // The chain ends here. Only a later snapshot of the same revision shows that etcd was idle, and the backup not failing.
        let is_same = |one: &&Manifest| one.revision == point.revision;
        let idle_until = history
            .snapshots
            .iter()
            .filter(is_same)
            .map(|one| one.taken_at);
        let end = idle_until.fold(point.time, Ord::max);
        if moment == Moment::Latest || moment.compare(point.revision, end).is_ge() {
            Ok(located)
        } else if history.last_revision() > point.revision {
            Err(history.missing_after(point))
        } else {
            Err(SnapshotError::TooLate(point))
        }
    }

    /// Returns the last point of a file that `is_reached`, which its first is.
    fn last_in(
        &self,
        history: &History,
        file: &ChangeFile,
        is_reached: impl Fn(Point) -> bool,
    ) -> Result<Point, SnapshotError> {
        if is_reached(Point::end_of(file)) {
            return Ok(Point::end_of(file));
        }
        let mut before = history.files.iter().rev().map(Point::end_of);
        let mut point = Point {
            revision: file.span.first - 1,
            time: (before.find(|end| end.revision < file.span.first))
                .map_or(file.span.from, |end| end.time),
        };
        let result = self.read_revisions(history, point, file.span.last, |revision| {
            if !is_reached(Point::of(&revision)) {
                return Err(Stop::Found);
            }
            point = Point::of(&revision);
            Ok(())
        });
        // A damaged segment does not matter if the moment is just before it.
        let next = Point {
            revision: point.revision + 1,
            time: point.time.checked_add(MILLISECOND).unwrap_or(point.time),
        };
        match result {
            Err(Stop::Failed(error)) if is_reached(next) => Err(error),
            _ => Ok(point),
        }
    }
}

enum Stop {
    Found,
    Failed(SnapshotError),
}

impl From<SnapshotError> for Stop {
    fn from(error: SnapshotError) -> Self {
        Self::Failed(error)
    }
}
