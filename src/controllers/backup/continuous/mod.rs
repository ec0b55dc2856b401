//! The continuous backup of one etcd: a task that outlasts passes, and what a pass reports of it.
//!
//! The task has three loops. One reads etcd's changes into segments, one stores those, and one looks after the store. They
//! keep nothing that the store's listing cannot give back, so the task may be ended at any time.

mod reader;
mod retention;
mod status;
mod upkeep;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::RemoteHandle;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep};

use super::snapshot::Job;
use crate::api::backup::{Continuous, EtcdSnapshot, Store};
use crate::api::condition::Cause;
use crate::controllers::backoff::doubling_delay;
use crate::objects::Namespace;
use crate::panics;
use crate::snapshots::changes::Range;
use crate::snapshots::{Archive, SnapshotError};
pub(super) use status::{gap_warning, restorable};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// How many failures in a row are a matter of course, as when a member restarts.
const QUIET_FAILURES: u32 = 4;

/// What a task backs up, and where to. A change of any of it takes a new task.
#[derive(Clone, PartialEq)]
pub(super) struct Subject {
    pub cluster: String,
    pub formation: String,
    pub store: Store,
    pub settings: Continuous,
}

/// What the task knows.
#[derive(Clone, Default)]
pub struct State {
    /// What could be restored when the store was last listed, if it has been.
    ranges: Option<Vec<Range>>,
    /// Whether the changes that are being stored extend the last of the ranges.
    is_chain_whole: bool,
    /// The revision after which the reader has missed nothing, if it has had to skip any.
    resumed_after: Option<i64>,
    quota_bytes: Option<u64>,
    /// When the last snapshot was asked for. The segments that follow it must be encrypted to keys that are no older.
    snapshot_requested: Option<Instant>,
    /// A time by which every acknowledged write has been stored, gaps aside.
    stored_until: Option<Timestamp>,
    /// What keeps failing, for each of the loops.
    problems: [Option<Cause>; 3],
}

impl State {
    /// Returns the first and the last time of each stretch that can be restored, oldest first.
    pub fn restorable(&self) -> Option<Vec<[Timestamp; 2]>> {
        let ranges = self.ranges.as_ref()?.iter();
        let mut times: Vec<_> = ranges.map(|one| [one.from.time, one.until.time]).collect();
        if let Some([_, until]) = times.last_mut().filter(|_| self.is_chain_whole) {
            *until = self.stored_until.unwrap_or(*until).max(*until);
        }
        Some(times)
    }

    pub(super) fn problem(&self) -> Option<&Cause> {
        self.problems.iter().flatten().next()
    }
}

/// A running task. Dropping it ends the task.
pub(super) struct Task {
    pub subject: Subject,
    pub state: watch::Receiver<State>,
    store_has_changed: Arc<Notify>,
    /// How many EtcdSnapshots there were, and how many of them had been taken.
    snapshots: Option<(usize, usize)>,
    _handle: RemoteHandle<()>,
}

/// Asks for a pass over the object that has `spec.backup`.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

impl Task {
    /// Returns the task, and the job that runs it.
    pub fn new(namespace: &Namespace, subject: Subject, wake: Wake) -> (Self, Job) {
        let (sender, state) = watch::channel(State::default());
        let store_has_changed = Arc::new(Notify::new());
        let shared = Shared {
            namespace: namespace.clone(),
            subject: subject.clone(),
            state: sender,
            store_has_changed: store_has_changed.clone(),
            wake,
        };
        let (job, handle) = shared.run().remote_handle();
        let task = Self {
            subject,
            state,
            store_has_changed,
            snapshots: None,
            _handle: handle,
        };
        (task, Job(job.boxed()))
    }

    /// Returns a job that keeps the task until it has had time to store the last writes of an etcd that a restore has replaced.
    pub fn wind_down(self) -> Job {
        let time = self.subject.settings.max_lag() + LONGEST_RETRY;
        Job(sleep(time).map(move |()| drop(self)).boxed())
    }

    /// Has the store listed if one of the Cluster's snapshots has been taken or deleted since the last call.
    pub fn note_snapshots(&mut self, snapshots: &[EtcdSnapshot]) {
        let known = (
            snapshots.len(),
            snapshots.iter().filter_map(EtcdSnapshot::record).count(),
        );
        if self
            .snapshots
            .replace(known)
            .is_some_and(|earlier| earlier != known)
        {
            self.store_has_changed.notify_one();
        }
    }
}

#[derive(Clone, Copy)]
enum Loop {
    Writer,
    Reader,
    Upkeep,
}

/// What the loops have in common.
struct Shared {
    namespace: Namespace,
    subject: Subject,
    state: watch::Sender<State>,
    store_has_changed: Arc<Notify>,
    wake: Wake,
}

impl Shared {
    async fn run(self) {
        loop {
            let (queue, queued) = mpsc::unbounded_channel();
            let loops = async {
                futures::join!(
                    reader::run(&self, queue),
                    writer::run(&self, queued),
                    upkeep::run(&self)
                )
            };
            if let Err(panicked) = panics::catch(Box::pin(loops)).await {
                self.set_problem(Loop::Upkeep, Some(panicked.into()));
            }
            sleep(LONGEST_RETRY).await;
        }
    }

    fn id(&self) -> (&str, &str) {
        (&self.subject.cluster, &self.subject.formation)
    }

    /// The store's Secrets are read anew each time.
    async fn open_archive(&self) -> Result<Archive, SnapshotError> {
        Archive::open(&self.namespace, &self.subject.store).await
    }

    fn set_problem(&self, of: Loop, problem: Option<Cause>) {
        let problem = problem.map(|cause| Cause {
            message: format!("Continuous backup: {}", cause.message),
            ..cause
        });
        if self.state.borrow().problems[of as usize] != problem {
            self.state
                .send_modify(|state| state.problems[of as usize] = problem);
            (self.wake)();
        }
    }

    /// Counts a failure, reports it unless it is one of the first few in a row, and waits before the next attempt.
    async fn back_off(&self, of: Loop, failures: &mut u32, cause: Cause) {
        tracing::debug!(cluster = self.subject.cluster, "{}", cause.message);
        *failures = failures.saturating_add(1);
        if *failures > QUIET_FAILURES {
            self.set_problem(of, Some(cause));
        }
        sleep(doubling_delay(FIRST_RETRY, LONGEST_RETRY, *failures)).await;
    }
}
