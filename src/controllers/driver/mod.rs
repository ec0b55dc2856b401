//! One pass of any controller: get the object, pause or reconcile it, and write its status.
//!
//! A [`Controller`] makes its own writes, and a write that fails ends the pass. A
//! [`PlanningController`] returns actions instead, and the driver takes them and backs off from
//! each separately.

mod planning;
mod status;

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use kube::core::object::HasStatus;
use kube::runtime::events::EventType;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::RwLock;

pub use self::planning::{ActionResults, Observation, PlanningController};
pub use self::status::{StatusEvent, write_status};
use super::events::publish_event;
use super::{Error, Next};
use crate::api::capi::{self, Cluster};
use crate::api::condition::{Condition, Conditions};
use crate::objects::server::Precondition;
use crate::objects::{ApiError, Namespace};

/// The actions that are under way share this lock. Whoever holds it alone knows that none is under
/// way, and that none will begin.
pub static WRITES_IN_FLIGHT: RwLock<()> = RwLock::const_new(());

/// Makes writes that a manager finishes before it stops and hands over its Lease. The manager waits
/// only for some seconds, so SSH sessions and transfers do not belong here.
pub async fn delay_shutdown<T>(writes: impl Future<Output = T>) -> T {
    let _under_way = WRITES_IN_FLIGHT.read().await;
    writes.await
}

/// A kind of object whose status the driver writes.
pub trait Reconciled:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + HasStatus<Status: Clone + Default + PartialEq + Serialize + Sync>
    + Send
    + Sync
    + 'static
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
{
    /// The conditions whose warnings are also published as events.
    const WARNINGS_AS_EVENTS: &'static [&'static str];

    fn conditions(status: &Self::Status) -> &[Condition];

    fn conditions_mut(status: &mut Self::Status) -> &mut Vec<Condition>;

    /// Whether the driver leaves the object and its status alone, as if the object were gone.
    fn is_ignored(&self) -> bool {
        false
    }

    /// Returns the name of the object's Cluster, whose pause also pauses the object.
    fn cluster_name(&self) -> Option<&str> {
        capi::cluster_name(self)
    }

    /// Returns the object's status while it is paused. All but the condition stays as it was.
    fn paused_status(&self, now: Timestamp) -> Self::Status {
        let mut status = self.status().cloned().unwrap_or_default();
        Conditions::new(Self::conditions_mut(&mut status), now).set_paused(true);
        status
    }
}

/// What one kind's controller adds to the driver. A value of it lasts for one pass.
pub trait Controller {
    type Object: Reconciled;

    /// The condition under which the status is written. A controller that shares the status with
    /// another one needs `SameVersion`.
    const STATUS_PRECONDITION: Precondition = Precondition::SameUid;

    /// Does the work of a pass for an object that is not paused.
    async fn reconcile(
        &mut self,
        context: Context<'_, Self::Object>,
    ) -> Result<Conclusion<Self::Object>, Error>;

    /// Reports that the object is paused.
    async fn reconcile_paused(
        &mut self,
        context: Context<'_, Self::Object>,
    ) -> Result<Conclusion<Self::Object>, Error> {
        let status = context.object.paused_status(context.now);
        Ok(Conclusion::new(status, None))
    }

    async fn get_object(
        &mut self,
        namespace: &Namespace,
        name: &str,
    ) -> Result<Option<Self::Object>, ApiError> {
        namespace.objects().get(name).await
    }

    async fn get_cluster(
        &mut self,
        namespace: &Namespace,
        object: &Self::Object,
    ) -> Result<Option<Cluster>, ApiError> {
        match object.cluster_name() {
            Some(name) => namespace.objects().get(name).await,
            None => Ok(None),
        }
    }

    fn is_paused(&self, object: &Self::Object, cluster: Option<&Cluster>) -> bool {
        capi::is_paused(object, cluster)
    }

    /// Ends the background work for an object that is gone or ignored.
    fn cancel(&mut self) {}
}

/// What the driver has read for a controller.
pub struct Context<'a, K> {
    pub namespace: &'a Namespace,
    pub object: &'a K,
    pub cluster: Option<Cluster>,
    /// The time at which the pass began.
    pub now: Timestamp,
}

impl<K: Reconciled> Context<'_, K> {
    /// Applies a merge patch to the object, if the object is still as it was read.
    pub async fn patch(&self, patch: Value) -> Result<(), ApiError> {
        self.namespace.objects().patch(self.object, patch).await
    }

    /// Publishes a normal event about the object.
    pub async fn publish(&self, reason: &str, note: String) {
        publish_event(self.namespace, self.object, EventType::Normal, reason, note).await;
    }
}

/// What a controller leaves for the driver to finish.
pub struct Conclusion<K: Reconciled> {
    /// The new status. Without one, the status stays as it is.
    pub status: Option<K::Status>,
    /// Events that are published if the status has changed, and once it has been written.
    pub events: Vec<StatusEvent>,
    /// When the next pass is needed, or the error that fails this pass after its status is written.
    pub next: Result<Next, Error>,
}

impl<K: Reconciled> Conclusion<K> {
    pub fn new(status: K::Status, requeue_after: Option<Duration>) -> Self {
        Self {
            status: Some(status),
            ..Self::without_status(requeue_after)
        }
    }

    pub fn without_status(requeue_after: Option<Duration>) -> Self {
        Self {
            status: None,
            events: Vec::new(),
            next: Ok(Next {
                after: requeue_after,
                ..Next::default()
            }),
        }
    }

    /// Ends a pass that has changed what it read, and asks for the next one at once.
    pub fn requeue_now() -> Self {
        Self::without_status(Some(Duration::ZERO))
    }
}

/// Makes one pass over the object of this name.
pub async fn reconcile<C: Controller>(
    mut controller: C,
    namespace: &Namespace,
    name: &str,
    now: Timestamp,
) -> Result<Next, Error> {
    let object = controller.get_object(namespace, name).await?;
    let Some(object) = object.filter(|object| !object.is_ignored()) else {
        controller.cancel();
        return Ok(Next::default());
    };
    let cluster = controller.get_cluster(namespace, &object).await?;
    let is_paused = controller.is_paused(&object, cluster.as_ref());
    let context = Context {
        namespace,
        object: &object,
        cluster,
        now,
    };
    let conclusion = if is_paused {
        controller.reconcile_paused(context).await?
    } else {
        controller.reconcile(context).await?
    };
    if let Some(status) = &conclusion.status {
        let events = conclusion.events;
        status::write(namespace, &object, status, C::STATUS_PRECONDITION, events).await?;
    }
    conclusion.next
}
