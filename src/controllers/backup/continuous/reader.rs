//! Reads etcd's changes from one member after another, and queues them as segments.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, timeout_at};

use super::writer::Queued;
use super::{Loop, Shared};
use crate::api::condition::{Cause, Severity};
use crate::api::reason::Reason;
use crate::controllers::backup::target::BackupTarget;
use crate::etcd::client::Dialler;
use crate::etcd::client::api::Watch;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::error::EtcdError;
use crate::etcd::history::{Revision, Watched};
use crate::etcd::member::FormationMark;
use crate::snapshots::SnapshotError;
use crate::snapshots::changes::SegmentBuilder;

/// How many compressed bytes may wait for the store. Beyond that the changes wait in etcd's own history.
const QUEUE_BYTES: usize = 1 << 20;
/// What a queued segment costs beside its bytes.
const ENTRY_BYTES: usize = 256;
/// How long a member may take to send the next of the revisions that it is known to have.
const WATCH_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn run(shared: &Shared, queue: UnboundedSender<Queued>) {
    let mut reader = Reader {
        shared,
        queue,
        room: Arc::new(Semaphore::new(QUEUE_BYTES)),
        dialler: Dialler::default(),
        position: None,
        newest_snapshot: 0,
        last_millisecond: 0,
        segment: None,
        failures: 0,
    };
    loop {
        let result = reader.follow().await;
        if let Err(cause) = reader.queue_segment().await.and(result) {
            let failures = &mut reader.failures;
            shared.back_off(Loop::Reader, failures, cause).await;
        }
    }
}

struct Reader<'a> {
    shared: &'a Shared,
    queue: UnboundedSender<Queued>,
    room: Arc<Semaphore>,
    dialler: Dialler,
    /// The last revision that has been read, or 0 for a store that has none. It is unknown until the store has been listed.
    position: Option<i64>,
    /// The revision of the newest snapshot at that time.
    newest_snapshot: i64,
    last_millisecond: i64,
    segment: Option<SegmentBuilder>,
    failures: u32,
}

/// Why a watch is given up.
enum End {
    Gap,
    Failed(Cause),
}

impl<E: Into<SnapshotError>> From<E> for End {
    fn from(error: E) -> Self {
        Self::Failed(error.into().into())
    }
}

impl Reader<'_> {
    /// Follows one member until that fails, or has moved the position past a gap.
    async fn follow(&mut self) -> Result<(), Cause> {
        let position = match self.position {
            Some(position) => position,
            None => self.resume().await?,
        };
        let Some(member) = self.member_at_or_after(position).await? else {
            // etcd will pass that revision again, with other changes, and then only the store can tell.
            let archive = self.shared.open_archive().await?;
            (archive.mark_rewound(self.shared.id(), Timestamp::now())).await?;
            self.position = None;
            self.shared.store_has_changed.notify_one();
            return Ok(());
        };
        if position > 0
            && let Err(End::Failed(cause)) = self.read(&member, position).await
        {
            return Err(cause);
        }
        self.queue_segment().await?;
        let next = match self.position < Some(self.newest_snapshot) {
            true => self.newest_snapshot,
            false => self.present_revision(&member).await?,
        };
        self.position = Some(next);
        self.shared.state.send_modify(|state| {
            state.resumed_after = Some(next);
            state.is_chain_whole = false;
        });
        // Whatever is queued comes first, so that the listing has it.
        self.queue.send(Queued::Gap).ok();
        Ok(())
    }

    async fn resume(&mut self) -> Result<i64, Cause> {
        let archive = self.shared.open_archive().await?;
        let snapshots = archive.list(Some(&self.shared.subject.cluster)).await?;
        let history = archive.history(self.shared.id(), &snapshots).await?;
        if let Some(time) = history.rewound {
            let message = format!(
                "at {time:.0}, etcd was at an earlier revision than the store, so its data was put back by other means than an \
                 EtcdRestore. Use another prefix or folder."
            );
            return Err(Cause::new(Severity::Error, Reason::InvalidStore, message));
        }
        self.newest_snapshot = history.snapshots.last().map_or(0, |one| one.revision);
        let last = history.files.last().map(|file| file.span);
        self.last_millisecond = last.map_or(0, |span| span.until.as_millisecond());
        let position = last.map_or(self.newest_snapshot, |span| span.last);
        Ok(*self.position.insert(position))
    }

    /// Chooses a member that has got as far as a revision. Returns `None` if none has.
    async fn member_at_or_after(&self, revision: i64) -> Result<Option<Endpoint>, Cause> {
        let namespace = &self.shared.namespace;
        let target = BackupTarget::require(namespace, &self.shared.subject.cluster).await?;
        let members = target.members_to_watch(namespace, &self.dialler).await;
        for member in members.map_err(SnapshotError::from)?? {
            if self.present_revision(&member).await? >= revision {
                self.dialler.keep_only(&[&member]).await;
                return Ok(Some(member));
            }
        }
        Ok(None)
    }

    /// Returns a revision that has every write which was acknowledged before this call.
    async fn present_revision(&self, member: &Endpoint) -> Result<i64, SnapshotError> {
        self.dialler.member_list(member).await?;
        let report = self.dialler.report(member).await?;
        if report.formation != FormationMark::Holds(self.shared.subject.formation.clone()) {
            return Err(SnapshotError::Interrupted);
        }
        Ok(report.revision)
    }

    /// In each period, asks how far etcd has got, and queues all up to there. A watch alone would not tell an idle etcd from a
    /// lost connection.
    async fn read(&mut self, member: &Endpoint, after: i64) -> Result<(), End> {
        let mut watch = self.dialler.watch(member, after).await?;
        let quota = Some(self.dialler.quota(member).await);
        (self.shared.state).send_modify(|state| state.quota_bytes = quota);
        loop {
            let next_round = Instant::now() + self.shared.subject.settings.period();
            let asked = Timestamp::now();
            let present = self.present_revision(member).await?;
            while self.position < Some(present) {
                if !self
                    .take(&mut watch, Instant::now() + WATCH_TIMEOUT)
                    .await?
                {
                    return Err(EtcdError::Stalled(member.socket()).into());
                }
            }
            self.queue_segment().await.map_err(End::Failed)?;
            self.enqueue(0, |room| Queued::Complete(asked, room)).await;
            self.failures = 0;
            self.shared.set_problem(Loop::Reader, None);
            while Instant::now() < next_round && self.take(&mut watch, next_round).await? {}
        }
    }

    /// Takes the next revision. Returns false if none comes by the deadline.
    async fn take(&mut self, watch: &mut Watch, deadline: Instant) -> Result<bool, End> {
        let Ok(next) = timeout_at(deadline, watch.next()).await else {
            return Ok(false);
        };
        let Watched::Revision(revision) = next.ok_or(SnapshotError::Interrupted)?? else {
            return Err(End::Gap);
        };
        // Times must not go backwards, though a clock may.
        self.last_millisecond = (self.last_millisecond).max(Timestamp::now().as_millisecond());
        let revision = Revision {
            millisecond: self.last_millisecond,
            ..revision
        };
        self.position = Some(revision.number);
        match &mut self.segment {
            Some(segment) => segment.add(&revision),
            None => self.segment = Some(SegmentBuilder::new(self.shared.id().1, &revision)),
        }
        if self.segment.as_ref().is_some_and(SegmentBuilder::is_full) {
            self.queue_segment().await.map_err(End::Failed)?;
        }
        Ok(true)
    }

    async fn queue_segment(&mut self) -> Result<(), Cause> {
        let Some(builder) = self.segment.take() else {
            return Ok(());
        };
        // Without this segment, only the store knows how far it has got.
        let segment = builder.finish().inspect_err(|_| self.position = None)?;
        let bytes = segment.compressed_bytes();
        self.enqueue(bytes, |room| Queued::Segment(segment, room))
            .await;
        Ok(())
    }

    /// Waits until the queue has room. Something that is larger than the queue waits until that is empty.
    async fn enqueue(&self, bytes: usize, entry: impl FnOnce(super::writer::Room) -> Queued) {
        let bytes = (bytes + ENTRY_BYTES).min(QUEUE_BYTES) as u32;
        if let Ok(room) = self.room.clone().acquire_many_owned(bytes).await {
            self.queue.send(entry(room)).ok();
        }
    }
}
