//! The pass of a controller that plans its actions: observe, plan, act, back off, conclude.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::core::object::HasStatus;
use kube::runtime::events::EventType;
use kube::{Resource, ResourceExt};

use super::{Conclusion, Context, Controller, Reconciled, delay_shutdown};
use crate::api::capi::Cluster;
use crate::api::condition::Cause;
use crate::controllers::metrics::ObjectMetrics;
use crate::controllers::{Backoff, Error, Next, RESYNC, publish_event};
use crate::engine::Action;
use crate::objects::Namespace;

/// How many actions of one pass run at once. Each needs a connection, and perhaps a thread that
/// makes a key.
const ACTIONS_AT_ONCE: usize = 4;

type StatusOf<C> = <<C as PlanningController>::Object as HasStatus>::Status;

/// A controller that plans actions for the driver to take. An action that fails does not fail the
/// pass: the status reports the failure, and the other actions go on.
pub trait PlanningController {
    type Object: Reconciled;
    type Observed;
    type Plan;
    type Operation;

    /// Reads all that the plan needs, and finishes a deletion as far as that can be done.
    async fn observe(
        &mut self,
        object: &Self::Object,
        cluster: Option<Cluster>,
    ) -> Result<Observation<Self::Observed, StatusOf<Self>>, Error>;

    /// Decides what to do, without I/O.
    fn plan(&self, observed: &Self::Observed) -> Self::Plan;

    /// Returns the plan's actions in queues that do not depend on each other. A pass takes the first
    /// action of each queue that is not backing off, so one that keeps failing holds up no other.
    fn queues(plan: &Self::Plan) -> Vec<&[Action<Self::Operation>]>;

    async fn execute(
        &self,
        observed: &Self::Observed,
        operation: &Self::Operation,
    ) -> Result<(), Error>;

    /// Whether a failure is part of normal work, and over if the action is tried again in a moment.
    fn is_routine(error: &Error) -> bool {
        error.is_routine()
    }

    /// Returns the object's status, and when the next pass is needed.
    async fn conclude(
        &mut self,
        observed: Self::Observed,
        plan: Self::Plan,
        results: ActionResults,
    ) -> Result<(StatusOf<Self>, Next), Error>;

    /// Returns the failures that earlier passes have left.
    fn backoff(&mut self) -> &mut Backoff;

    /// Drops what the controller keeps between passes, such as connections, for an idle object.
    fn forget(&mut self);
}

/// What a controller finds when it looks at its object.
pub enum Observation<Observed, Status> {
    Active(Observed),
    /// There is nothing to plan, and the status says why.
    Idle {
        status: Status,
        recheck_after: Option<Duration>,
    },
    /// The object is gone or about to change, so not even its status is written.
    Skip {
        recheck_after: Option<Duration>,
    },
}

/// What came of a pass's actions.
pub struct ActionResults {
    /// The failure of a planned action that the user should know of.
    pub failure: Option<Cause>,
    /// How long until an action is due, if any is planned.
    pub next_action_in: Option<Duration>,
}

impl ActionResults {
    /// Returns how long the next pass can wait, given the plan's deadline.
    pub fn requeue_after(&self, deadline: Option<Timestamp>, now: Timestamp) -> Duration {
        let until_deadline = deadline.map(|time| time.duration_since(now).unsigned_abs());
        self.next_action_in
            .into_iter()
            .chain(until_deadline)
            .fold(RESYNC, Duration::min)
    }
}

impl<C: PlanningController> Controller for C {
    type Object = <C as PlanningController>::Object;

    async fn reconcile(
        &mut self,
        context: Context<'_, Self::Object>,
    ) -> Result<Conclusion<Self::Object>, Error> {
        let Context {
            namespace,
            object,
            cluster,
            now,
        } = context;
        let observed = match self.observe(object, cluster).await? {
            Observation::Active(observed) => observed,
            Observation::Idle {
                status,
                recheck_after,
            } => {
                return Ok(conclude_idle(self, object, status, recheck_after));
            }
            Observation::Skip { recheck_after } => {
                return Ok(Conclusion::without_status(recheck_after));
            }
        };
        let plan = self.plan(&observed);
        let results = act(self, object, &observed, &plan, namespace, now).await;
        let (status, next) = self.conclude(observed, plan, results).await?;
        Ok(Conclusion {
            next: Ok(next),
            ..Conclusion::new(status, None)
        })
    }

    async fn reconcile_paused(
        &mut self,
        context: Context<'_, Self::Object>,
    ) -> Result<Conclusion<Self::Object>, Error> {
        let status = context.object.paused_status(context.now);
        Ok(conclude_idle(self, context.object, status, None))
    }
}

/// Ends a pass that has nothing to plan. The object keeps its metrics, but no connection.
fn conclude_idle<C: PlanningController>(
    controller: &mut C,
    object: &C::Object,
    status: StatusOf<C>,
    recheck_after: Option<Duration>,
) -> Conclusion<C::Object> {
    controller.forget();
    let metrics = ObjectMetrics::of(object, C::Object::conditions(&status).to_vec());
    Conclusion {
        next: Ok(Next::resting(recheck_after, metrics)),
        ..Conclusion::new(status, None)
    }
}

/// Takes the actions that are due, and notes which of them have failed.
async fn act<C: PlanningController>(
    controller: &mut C,
    object: &C::Object,
    observed: &C::Observed,
    plan: &C::Plan,
    namespace: &Namespace,
    now: Timestamp,
) -> ActionResults {
    let queues = C::queues(plan);
    let planned: Vec<_> = queues.iter().copied().flatten().collect();
    let backoff = controller.backoff();
    backoff.retain(&planned, object.meta().generation);
    let mut due = Vec::new();
    for queue in queues {
        due.extend(
            queue
                .iter()
                .find(|action| backoff.delay(action, now).is_zero()),
        );
    }

    let mut attempts = Vec::new();
    for action in &due {
        attempts.push(take(&*controller, observed, action));
    }
    let attempts = stream::iter(attempts).buffered(ACTIONS_AT_ONCE);
    let results: Vec<_> = delay_shutdown(attempts.collect()).await;

    for (action, result) in due.into_iter().zip(results) {
        let description = action.description.clone();
        match result {
            Ok(()) => {
                controller.backoff().note_success(action);
                if action.is_notable {
                    publish_event(
                        namespace,
                        object,
                        EventType::Normal,
                        action.reason,
                        description,
                    )
                    .await;
                }
            }
            Err(error) => {
                tracing::debug!(object = object.name_any(), description, %error, "step failed");
                controller
                    .backoff()
                    .note_failure(action, &error, C::is_routine(&error), now);
            }
        }
    }
    let backoff = controller.backoff();
    ActionResults {
        failure: backoff.cause(),
        next_action_in: planned
            .iter()
            .map(|action| backoff.delay(action, now))
            .min(),
    }
}

async fn take<C: PlanningController>(
    controller: &C,
    observed: &C::Observed,
    action: &Action<C::Operation>,
) -> Result<(), Error> {
    for operation in action.operations.as_ref().map_err(|error| *error)? {
        controller.execute(observed, operation).await?;
    }
    Ok(())
}
