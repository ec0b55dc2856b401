//! Runs an etcd cluster on Machines of its own.

mod act;
mod hosts;
mod members;
mod observe;
mod plan;
mod record;
mod secrets;
mod status;
mod teardown;
mod wish;

use std::sync::Arc;
use std::time::Duration;

use futures::future::{FutureExt, RemoteHandle};
use k8s_openapi::jiff::Timestamp;
use kube::runtime::controller::Action;
use kube::runtime::events::{EventType, Recorder};
use tokio::time::Instant;

use super::{Error, UNWATCHED, announce, announce_trouble, backoff};
use crate::api::capi::{self, Cluster};
use crate::api::condition::{Cause, Severity};
use crate::api::etcdadm_cluster::{EtcdadmCluster, EtcdadmClusterStatus};
use crate::api::names;
use crate::etcd::dial::Dialler;
use crate::machines::Machines;
use crate::membership::{self, Wait};
use act::Actor;
use observe::Observed;
use plan::{Plan, Step};

/// Catches what no watch or prober tells of, such as a template that was deleted.
const RESYNC: Duration = Duration::from_secs(600);
/// For refusals that time alone ends.
const ROUTINE_RETRY: Duration = Duration::from_millis(250);
/// After this many of those in a row, something is wrong after all.
const ROUTINE_LIMIT: u32 = 120;

/// What one cluster keeps between passes. Losing it costs nothing but a reconnection.
#[derive(Default)]
pub struct Memory {
    dialler: Arc<Dialler>,
    /// Dropping it stops the prober.
    prober: Option<RemoteHandle<()>>,
    setback: Option<Setback>,
}

/// A kind of step that failed. A failed step can itself cause events, so a delayed requeue alone would not slow it.
struct Setback {
    reason: &'static str,
    generation: Option<i64>,
    count: u32,
    until: Instant,
    cause: Option<Cause>,
}

pub struct Pass<'a, W> {
    pub machines: Machines<'a>,
    pub recorder: &'a Recorder,
    pub memory: &'a mut Memory,
    /// Asks for another pass.
    pub wake: W,
}

impl<W: FnOnce() + Send + 'static> Pass<'_, W> {
    pub async fn reconcile(mut self, name: &str) -> Result<Action, Error> {
        let (namespace, now) = (self.machines.namespace, Timestamp::now());
        self.memory.prober = None;
        let Some(object) = namespace.objects::<EtcdadmCluster>().get(name).await? else {
            return Ok(Action::await_change());
        };
        let cluster = match capi::cluster_name(&object) {
            Some(name) => namespace.objects::<Cluster>().get(name).await?,
            None => None,
        };

        let cluster_deleting = cluster.as_ref().is_some_and(capi::is_deleting);
        if capi::is_paused(&object, cluster.as_ref()) {
            return self.rest(&object, status::paused(&object, now), Action::await_change()).await;
        }
        if cluster_deleting || capi::is_deleting(&object) {
            let Some(cause) = teardown::tear_down(&object, cluster_deleting, &self.machines).await? else {
                return Ok(Action::await_change());
            };
            return self.rest(&object, status::unattended(&object, cause, now), Action::requeue(RESYNC)).await;
        }
        let Some(cluster) = cluster else {
            return self
                .rest(&object, status::unattended(&object, no_cluster(&object), now), Action::await_change())
                .await;
        };
        let observed = match observe::observe(&object, cluster, &self.machines, &self.memory.dialler, now).await? {
            Ok(observed) => observed,
            Err(cause) => {
                return self.rest(&object, status::unattended(&object, cause, now), Action::requeue(UNWATCHED)).await;
            }
        };

        let plan = plan::plan(&observed, now);
        let (delay, failure) = match &plan.step {
            Some(step) => self.attempt(&observed, step, now).await,
            None => {
                self.memory.setback = None;
                (rest_period(&observed, &plan, now), None)
            }
        };
        self.report(&object, status::status(&observed, &plan, failure, now)).await?;
        if !delay.is_zero() {
            self.probe(observed, plan.membership != Ok(membership::Plan::Settled));
        }
        Ok(Action::requeue(delay))
    }

    /// Returns when to look again, and the failure to report.
    async fn attempt(&mut self, observed: &Observed, step: &Step, now: Timestamp) -> (Duration, Option<Cause>) {
        let (reason, generation) = (step.reason(), observed.object.metadata.generation);
        let earlier =
            self.memory.setback.as_ref().filter(|setback| (setback.reason, setback.generation) == (reason, generation));
        if let Some(setback) = earlier.filter(|setback| Instant::now() < setback.until) {
            return (setback.until - Instant::now(), setback.cause.clone());
        }
        let count = earlier.map_or(0, |setback| setback.count) + 1;

        let actor = Actor { observed, machines: &self.machines, dialler: &self.memory.dialler, now };
        let Err(error) = actor.take(step).await else {
            self.memory.setback.take_if(|setback| setback.reason == reason);
            if step.is_notable() {
                announce(self.recorder, &observed.object, EventType::Normal, reason, step.to_string()).await;
            }
            // Clearing up after a failure does not end it.
            let lasting = self.memory.setback.as_ref().filter(|_| matches!(step, Step::Sweep(_)));
            return (Duration::ZERO, lasting.and_then(|setback| setback.cause.clone()));
        };
        tracing::debug!(%step, %error, "step failed");
        let (delay, cause) = if error.is_routine() && count <= ROUTINE_LIMIT {
            (ROUTINE_RETRY, None)
        } else {
            (backoff(count), Some(Cause::new(Severity::Warning, "StepFailed", format!("{step}: {error}."))))
        };
        self.memory.setback =
            Some(Setback { reason, generation, count, until: Instant::now() + delay, cause: cause.clone() });
        (delay, cause)
    }

    /// Has the hosts watched until they look different.
    fn probe(self, observed: Observed, eager: bool) {
        let Observed { survey, sightings, membership: membership::Observed { members, .. }, .. } = observed;
        let (dialler, wake) = (self.memory.dialler.clone(), self.wake);
        let (prober, handle) = async move {
            survey.changed(&dialler, &sightings, members.as_deref(), eager).await;
            wake();
        }
        .remote_handle();
        tokio::spawn(prober);
        self.memory.prober = Some(handle);
    }

    /// Ends a pass after which etcd is not looked at.
    async fn rest(
        self,
        object: &EtcdadmCluster,
        status: EtcdadmClusterStatus,
        action: Action,
    ) -> Result<Action, Error> {
        *self.memory = Memory::default();
        self.report(object, status).await.map(|()| action)
    }

    async fn report(&self, object: &EtcdadmCluster, new: EtcdadmClusterStatus) -> Result<(), Error> {
        let old = object.status.clone().unwrap_or_default();
        if new != old {
            self.machines.namespace.objects().patch_status(object, &new).await?;
            announce_trouble(
                self.recorder,
                object,
                &[status::READY, status::SPEC_SUPPORTED],
                [&old.conditions, &new.conditions],
            )
            .await;
        }
        Ok(())
    }
}

fn no_cluster(object: &EtcdadmCluster) -> Cause {
    match capi::cluster_name(object) {
        Some(name) => Cause::new(
            Severity::Warning,
            "ClusterNotFound",
            format!("Cluster {name} does not exist in this namespace."),
        ),
        None => {
            let label = names::CLUSTER_NAME_LABEL;
            let message = format!(
                "No Cluster owns this EtcdadmCluster, and it has no label {label}. Set that label to the Cluster's name."
            );
            Cause::new(Severity::Error, "NoCluster", message)
        }
    }
}

/// How long nothing needs doing, unless a watch or the prober says otherwise.
fn rest_period(observed: &Observed, plan: &Plan, now: Timestamp) -> Duration {
    let foreign = observed.ca.as_ref().is_ok_and(|ca| observed.secrets.misleading(ca).is_some());
    let unwatched = foreign || observed.template.is_err() || observed.ca.is_err() || observed.peer_ca.is_err();
    let period = if unwatched { UNWATCHED } else { RESYNC };
    match &plan.membership {
        Ok(membership::Plan::Wait(Wait::Founders { until: Some(until), .. })) => {
            period.min(until.duration_since(now).unsigned_abs())
        }
        _ => period,
    }
}
