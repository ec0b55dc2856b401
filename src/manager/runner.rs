//! Runs one controller, with what every kind needs: a limit on concurrent passes, memory between
//! passes, back-off, metrics and reports of panics.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use kube::core::PartialObjectMeta;
use kube::runtime::Controller;
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::ObjectRef;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use super::election::Term;
use super::failure::{self, StatusField, StatusUpdate};
use super::metrics::{self, GaugeGuard, METRICS};
use super::watch::{self, Kind};
use super::wiring::Controllers;
use crate::api::condition::Cause;
use crate::controllers::{Error, Next, backoff};
use crate::panics::{self, Panicked};

/// The time limit for a pass. The client has none for a read, and a pass that hangs would stall its
/// object for good.
const PASS_TIMEOUT: Duration = Duration::from_secs(60);

/// The number of failed passes in a row, some seconds in all, after which a cluster's metrics are
/// too old to be served.
const STALE_METRICS_AFTER: u32 = 6;

/// The shortest wait after a report that could not be written.
const REPORT_RETRY: Duration = Duration::from_secs(1);

/// The wait before a controller restarts. It is long because the restart lists all watched kinds.
const RESTART_DELAY: Duration = Duration::from_secs(10);

pub type Key<K> = ObjectRef<PartialObjectMeta<K>>;

/// Returns an object's kind, namespace and name.
pub fn id<K: Kind>(key: &Key<K>) -> [String; 3] {
    [
        K::kind(&()).into(),
        key.namespace.clone().unwrap_or_default(),
        key.name.clone(),
    ]
}

/// Returns the action for a pass that leaves neither probes nor metrics.
pub fn requeue(next: Next) -> Action {
    next.after
        .map_or_else(Action::await_change, Action::requeue)
}

/// A permit to run one of a kind's concurrent passes.
pub struct Slot(Option<OwnedSemaphorePermit>);

impl Slot {
    /// Runs a pass, and gives up the slot when the pass ends or `idle` completes. So a pass that
    /// waits for hosts that are gone holds up no other cluster.
    pub async fn hold<T>(self, pass: impl Future<Output = T>, idle: impl Future<Output = ()>) -> T {
        let release = idle
            .map(|()| drop(self.0))
            .then(|()| std::future::pending());
        tokio::select! {
            biased;
            never = release => never,
            result = pass => result,
        }
    }
}

/// What the runner keeps for one object between its passes.
struct ObjectState<M> {
    memory: M,
    /// How many passes in a row have failed.
    failures: u32,
    /// Set while the object's status may say that its passes fail. No pass begins before this time,
    /// because writing that status triggers a pass at once.
    reported_until: Option<Instant>,
}

/// How a pass ended, and what follows from that.
struct PassResult {
    /// The value of the label `result` in the metrics.
    result: &'static str,
    action: Action,
    update: Option<StatusUpdate>,
}

impl<M: Default> ObjectState<M> {
    fn new(field: StatusField) -> Self {
        // No pass rewrites a condition that is only for failures, and an earlier process may have
        // left one.
        let reported_until = (field == StatusField::OwnCondition).then(Instant::now);
        Self {
            memory: M::default(),
            failures: 0,
            reported_until,
        }
    }

    /// Records a good pass. Returns the update that the object's status needs, if any.
    fn record_success(&mut self) -> Option<StatusUpdate> {
        self.failures = 0;
        self.reported_until.take().map(|_| StatusUpdate::Recovered)
    }

    /// Records a failed pass, with the cause that will be reported, if any. Returns when to retry.
    fn record_failure(&mut self, cause: Option<&Cause>) -> Action {
        let wait = backoff(self.failures);
        self.failures = self.failures.saturating_add(1);
        if cause.is_some() {
            self.reported_until = Some(Instant::now() + wait);
        }
        Action::requeue(wait)
    }

    /// Records and logs the end of a pass. `object` names the object in the log.
    fn finish(
        &mut self,
        object: &str,
        ended: Result<Result<Action, Error>, Panicked>,
    ) -> PassResult {
        match ended {
            Ok(Ok(action)) => PassResult {
                result: "success",
                action,
                update: self.record_success(),
            },
            Ok(Err(error)) if error.is_routine() => PassResult {
                result: "retry",
                action: self.record_failure(None),
                update: None,
            },
            Ok(Err(error)) => {
                tracing::warn!(object, "{error}");
                let cause = failure::unreadable(&error);
                PassResult {
                    result: "error",
                    action: self.record_failure(cause.as_ref()),
                    update: cause.map(StatusUpdate::Failing),
                }
            }
            Err(panicked) => {
                tracing::error!(object, "the pass panicked");
                let cause = panicked.into();
                self.memory = M::default();
                PassResult {
                    result: "panic",
                    action: self.record_failure(Some(&cause)),
                    update: Some(StatusUpdate::Failing(cause)),
                }
            }
        }
    }
}

/// What all passes of one controller share.
struct Runner<M, R> {
    /// The controller's name in logs and metrics.
    name: String,
    field: StatusField,
    reconcile: R,
    /// kube's controller could limit its passes itself, but would not tell how many are waiting.
    slots: Arc<Semaphore>,
    states: Mutex<HashMap<[String; 3], ObjectState<M>>>,
    term: Term,
    controllers: Controllers,
}

impl<M: Default, R> Runner<M, R> {
    /// Runs one pass for an object, and returns when to run the next.
    async fn run_pass<K: Kind>(&self, key: Key<K>) -> Action
    where
        R: for<'a> Fn(Key<K>, &'a mut M, Slot) -> BoxFuture<'a, Result<Action, Error>>,
    {
        let namespace = key.namespace.clone().unwrap_or_default();
        let object = format!("{} {namespace}/{}", self.name, key.name);
        let id = [self.name.clone(), namespace, key.name.clone()];
        if let Some(wait) = self.remaining_backoff(&id).await {
            return Action::requeue(wait);
        }

        let slot = self.acquire_slot().await;
        let _running = GaugeGuard::increment(&METRICS.running, &self.name);
        let _timer = METRICS
            .pass_seconds
            .with_label_values(&[&self.name])
            .start_timer();
        let state = self.states.lock().await.remove(&id);
        let mut state = state.unwrap_or_else(|| ObjectState::new(self.field));
        let pass =
            panics::catch(async { (self.reconcile)(key.clone(), &mut state.memory, slot).await });
        let ended = self.term.run_during(timeout(PASS_TIMEOUT, pass)).await;
        let mut pass_result = state.finish(&object, ended.unwrap_or(Ok(Err(Error::TimedOut))));
        METRICS
            .passes
            .with_label_values(&[self.name.as_str(), pass_result.result])
            .inc();

        if let Some(update) = &pass_result.update
            && let Err(error) = self.report::<K>(&key, update).await
        {
            tracing::debug!(object, "{error}");
            state.reported_until.get_or_insert(Instant::now());
            pass_result.action = Action::requeue(backoff(state.failures).max(REPORT_RETRY));
        }
        if state.failures >= STALE_METRICS_AFTER {
            metrics::forget(&id);
        }
        self.states.lock().await.insert(id, state);
        pass_result.action
    }

    /// Returns how long an object whose failure was reported has still to wait for its next pass.
    async fn remaining_backoff(&self, id: &[String; 3]) -> Option<Duration> {
        let until = self.states.lock().await.get(id)?.reported_until?;
        until.checked_duration_since(Instant::now())
    }

    async fn acquire_slot(&self) -> Slot {
        let _queued = GaugeGuard::increment(&METRICS.queued, &self.name);
        let _timer = METRICS
            .queue_seconds
            .with_label_values(&[&self.name])
            .start_timer();
        Slot(self.slots.clone().acquire_owned().await.ok())
    }

    async fn report<K: Kind>(&self, key: &Key<K>, update: &StatusUpdate) -> Result<(), Error> {
        let namespace = self.controllers.namespace(key);
        let report = failure::report::<K>(&namespace, &key.name, self.field, update);
        let result = self.term.run_during(timeout(PASS_TIMEOUT, report)).await;
        result.unwrap_or(Err(Error::TimedOut))
    }

    /// Drops the metrics and the memory of an object that no longer exists.
    async fn forget(&self, namespace: String, name: String) {
        let id = [self.name.clone(), namespace, name];
        metrics::forget(&id);
        self.states.lock().await.remove(&id);
    }
}

/// Runs a kind's main controller until the future is dropped. Each object has a memory of type `M`,
/// which is kept between its passes and dropped when the object is deleted.
pub async fn run<K: Kind + Unpin, M: Default + Send + 'static>(
    controller: Controller<PartialObjectMeta<K>>,
    context: (&Term, &Controllers),
    reconcile: impl for<'a> Fn(Key<K>, &'a mut M, Slot) -> BoxFuture<'a, Result<Action, Error>>
    + Send
    + Sync
    + 'static,
) {
    let kind = K::kind(&());
    run_as(
        (kind.to_string(), StatusField::of(&kind)),
        controller,
        context,
        reconcile,
    )
    .await;
}

/// Runs a controller under a given name in logs and metrics, and with a given status field for its
/// failures. A kind's second controller needs its own of both.
pub async fn run_as<K: Kind + Unpin, M: Default + Send + 'static>(
    (kind, field): (String, StatusField),
    controller: Controller<PartialObjectMeta<K>>,
    (term, controllers): (&Term, &Controllers),
    reconcile: impl for<'a> Fn(Key<K>, &'a mut M, Slot) -> BoxFuture<'a, Result<Action, Error>>
    + Send
    + Sync
    + 'static,
) {
    // Each counter starts at zero, because a rate cannot show the first increment of a new series.
    for result in ["success", "retry", "error", "panic"] {
        METRICS.passes.with_label_values(&[&kind, result]);
    }
    let runner = Arc::new(Runner {
        name: kind.clone(),
        field,
        reconcile,
        slots: Arc::new(Semaphore::new(controllers.slots)),
        states: Mutex::new(HashMap::<_, ObjectState<M>>::new()),
        term: term.clone(),
        controllers: controllers.clone(),
    });
    let results = controller.run(
        |object: Arc<PartialObjectMeta<K>>, runner| {
            let key = ObjectRef::from_obj(object.as_ref());
            async move { Ok::<_, Infallible>(runner.run_pass::<K>(key).await) }
        },
        |_, never, _| match *never {},
        runner.clone(),
    );
    let mut results = std::pin::pin!(results);
    while let Some(result) = results.next().await {
        match result {
            Ok(_) => {}
            Err(controller::Error::ObjectNotFound(gone)) => {
                runner
                    .forget(gone.namespace.unwrap_or_default(), gone.name)
                    .await;
            }
            Err(controller::Error::QueueError(error)) => watch::record_error(&kind, &error),
            Err(error) => tracing::warn!(kind, ?error, "the controller failed"),
        }
    }
}

/// Runs a controller, and restarts it if it panics outside a pass. The other controllers go on.
pub async fn restart_on_panic<F: Future<Output = ()>>(controller: impl Fn() -> F) {
    let restarts = ConstantBuilder::new()
        .with_delay(RESTART_DELAY)
        .without_max_times();
    let run = || panics::catch(controller());
    run.retry(restarts).await.ok();
}

#[cfg(test)]
mod tests;
