//! Lists the store now and then: says what can be restored, asks for a snapshot when one is due, and merges and expires files.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::retention::{self, Expired};
use super::{Loop, Shared};
use crate::api::backup::{EtcdSnapshot, Lineage, Manifest, Trigger};
use crate::api::condition::Cause;
use crate::api::names;
use crate::api::restore::EtcdRestore;
use crate::controllers::backoff::doubling_delay;
use crate::controllers::backup::retention::{
    MAX_LOCKED, delete_snapshots, is_kept_by_user, sources_of,
};
use crate::controllers::backup::target::BackupTarget;
use crate::members::lineage;
use crate::snapshots::changes::{ChangeFile, History, MergeResult};
use crate::snapshots::{Archive, DeleteResult, SnapshotError};

const PERIOD: Duration = Duration::from_secs(600);
const FIRST_RETRY: Duration = Duration::from_secs(5);

/// A merge holds its file in memory, so all clusters take turns.
static MERGING: Semaphore = Semaphore::const_new(1);
/// How long a round waits for its turn. The next round merges what is left.
const TURN_TIMEOUT: Duration = Duration::from_secs(20);
/// How long one merge may keep the others waiting.
const MERGE_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) async fn run(shared: &Shared) {
    let mut upkeep = Upkeep {
        shared,
        redundant: (BTreeSet::new(), Instant::now()),
        damaged: BTreeSet::new(),
    };
    let mut failures = 0;
    loop {
        let problem = upkeep.round().await.err();
        failures = problem.as_ref().map_or(0, |_| failures + 1);
        shared.set_problem(Loop::Upkeep, problem.filter(|_| failures > 1));
        let pause = match failures {
            0 => PERIOD,
            _ => doubling_delay(FIRST_RETRY, PERIOD, failures),
        };
        timeout(pause, shared.store_has_changed.notified())
            .await
            .ok();
    }
}

struct Upkeep<'a> {
    shared: &'a Shared,
    /// The files that were redundant at some time, and that time. A restore may still be reading from a listing that had them.
    redundant: (BTreeSet<String>, Instant),
    /// The segments that a merge has found damaged. They count as a gap, until they expire.
    damaged: BTreeSet<String>,
}

impl Upkeep<'_> {
    async fn round(&mut self) -> Result<(), Cause> {
        let Shared { namespace, .. } = self.shared;
        let cluster = &self.shared.subject.cluster;
        // The objects come first. A snapshot that is finished in between then still counts as under way.
        let selector = [(names::CLUSTER_NAME_LABEL, Some(cluster.as_str()))];
        let objects = namespace.objects::<EtcdSnapshot>().list(&selector).await;
        let objects = objects.map_err(SnapshotError::from)?;
        let archive = self.shared.open_archive().await?;
        let snapshots = archive.list(Some(cluster)).await?;
        self.wait_for_writer().await;
        let history = archive.history(self.shared.id(), &snapshots).await?;

        if history.rewound.is_some() {
            self.publish(&history.on_side_of(Timestamp::MIN));
            return Ok(());
        }
        let mut sound = history.clone();
        (sound.files).retain(|file| !self.damaged.contains(&file.name));
        self.publish(&sound);
        let state = self.shared.state.borrow().clone();
        let is_under_way = objects
            .iter()
            .any(|one| one.trigger() == Trigger::Continuous && one.record().is_none());
        let is_due = retention::needs_snapshot(&sound, &state, Timestamp::now())
            || retention::has_other_recipients(&sound, archive.keys.fingerprint());
        if is_due && !is_under_way {
            self.request_snapshot().await?;
        }

        self.merge(&archive, &sound).await?;
        if self.is_being_restored(&snapshots).await? {
            return Ok(());
        }
        self.delete_redundant(&archive, &history).await?;
        let retention = self.shared.subject.settings.retention();
        let Some(start) = retention::window_start(&history, retention) else {
            return Ok(());
        };
        let expired = retention::expired(&history, start);
        self.delete(&archive, &history, expired, &objects).await?;
        let lineage = lineage::read(namespace, cluster).await;
        if let Lineage::Formed { ancestors, .. } = lineage.map_err(SnapshotError::from)? {
            // An ancestor may live on elsewhere, so it counts only if this namespace has taken snapshots of it.
            let records = objects.iter().filter_map(EtcdSnapshot::record);
            let own: BTreeSet<_> = records.map(|one| one.manifest.formation).collect();
            for formation in ancestors.intersection(&own) {
                let history = archive.history((cluster, formation), &snapshots).await?;
                let expired = retention::expired_of_ancestor(&history, start);
                self.delete(&archive, &history, expired, &objects).await?;
            }
        }
        Ok(())
    }

    async fn request_snapshot(&self) -> Result<(), Cause> {
        let Shared {
            namespace, subject, ..
        } = self.shared;
        let BackupTarget {
            owner, identity, ..
        } = BackupTarget::require(namespace, &subject.cluster).await?;
        if identity.formation_id != subject.formation {
            return Ok(());
        }
        (self.shared.state).send_modify(|state| state.snapshot_requested = Some(Instant::now()));
        let now = Timestamp::now();
        let snapshot =
            EtcdSnapshot::triggered(Trigger::Continuous, owner.labels, &owner.reference, now);
        let created = namespace.objects().create(&snapshot).await;
        created.map_err(SnapshotError::from)?;
        Ok(())
    }

    /// A new snapshot is ahead of the segments for a moment, which would look like a gap.
    async fn wait_for_writer(&self) {
        let now = Some(Timestamp::now());
        let mut state = self.shared.state.subscribe();
        let caught_up = state.wait_for(|state| state.stored_until >= now).map(drop);
        timeout(self.shared.subject.settings.max_lag() * 2, caught_up)
            .await
            .ok();
    }

    /// Notes what can be restored.
    fn publish(&self, history: &History) {
        let ranges = history.ranges();
        let state = &self.shared.state;
        let resumed_after = state.borrow().resumed_after;
        let end = ranges.last().map(|range| range.until.revision);
        let is_chain_whole = end >= Some(history.last_revision()) && end >= resumed_after;
        state.send_modify(|state| {
            state.ranges = Some(ranges);
            state.is_chain_whole = is_chain_whole;
        });
        (self.shared.wake)();
    }

    async fn merge(&mut self, archive: &Archive, history: &History) -> Result<(), SnapshotError> {
        for files in retention::to_merge(&history.files) {
            let Ok(_turn) = timeout(TURN_TIMEOUT, MERGING.acquire()).await else {
                break;
            };
            let merging = timeout(MERGE_TIMEOUT, archive.merge_segments(history.id(), files));
            let too_slow = |_| SnapshotError::TooSlow("other clusters wait to merge".into());
            if let MergeResult::Damaged(name) = merging.await.map_err(too_slow)?? {
                tracing::warn!(cluster = history.cluster, "the segment {name} is damaged");
                self.damaged.insert(name);
                self.shared.store_has_changed.notify_one();
            }
        }
        Ok(())
    }

    /// Whether a restore may yet read any of this Cluster's changes. It may be a restore of another Cluster.
    async fn is_being_restored(&self, snapshots: &[Manifest]) -> Result<bool, SnapshotError> {
        let restores = self
            .shared
            .namespace
            .objects::<EtcdRestore>()
            .list(&[])
            .await?;
        Ok((restores.iter()).any(|restore| !sources_of(restore, snapshots).is_empty()))
    }

    async fn delete_redundant(
        &mut self,
        archive: &Archive,
        history: &History,
    ) -> Result<(), SnapshotError> {
        let (names, since) = &self.redundant;
        if !names.is_empty() && since.elapsed() < PERIOD {
            return Ok(());
        }
        let old: Vec<_> = (history.redundant.iter())
            .filter(|file| names.contains(&file.name))
            .collect();
        for (file, covered) in retention::covered_by(&history.files, &old) {
            archive.verify_change_file(history.id(), file).await?;
            // Locks end oldest first, so it is not worth verifying the later files.
            if delete_files(archive, history, &covered).await? == DeleteResult::Locked {
                break;
            }
        }
        let names = history
            .redundant
            .iter()
            .map(|file| file.name.clone())
            .collect();
        self.redundant = (names, Instant::now());
        Ok(())
    }

    /// The snapshots go first, so that what is listed as restorable is.
    async fn delete(
        &self,
        archive: &Archive,
        history: &History,
        mut expired: Expired<'_>,
        objects: &[EtcdSnapshot],
    ) -> Result<(), SnapshotError> {
        let namespace = &self.shared.namespace;
        (expired.snapshots).retain(|manifest| !is_kept_by_user(manifest, objects));
        delete_snapshots(namespace, archive, &expired.snapshots, objects).await?;
        delete_files(archive, history, &expired.files).await?;
        Ok(())
    }
}

/// Returns `Locked` if it has given up on the rest.
async fn delete_files(
    archive: &Archive,
    history: &History,
    files: &[&ChangeFile],
) -> Result<DeleteResult, SnapshotError> {
    let mut locked = 0;
    for file in files {
        if archive.delete_change_file(history.id(), file).await? == DeleteResult::Locked {
            locked += 1;
        }
        if locked == MAX_LOCKED {
            return Ok(DeleteResult::Locked);
        }
    }
    Ok(DeleteResult::Done)
}
