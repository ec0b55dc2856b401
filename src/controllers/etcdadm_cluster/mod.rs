//! Runs an etcd cluster on Machines of its own.

mod act;
mod hosts;
mod members;
mod observe;
mod plan;
mod record;
mod secrets;
mod setbacks;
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

use super::{Error, UNWATCHED, announce, announce_trouble};
use crate::api::capi::{self, Cluster};
use crate::api::condition::{Cause, Severity};
use crate::api::etcdadm_cluster::{EtcdadmCluster, EtcdadmClusterStatus};
use crate::api::names;
use crate::etcd::dial::Dialler;
use crate::machines::Machines;
use crate::membership::{self, Wait};
use act::Actor;
use observe::Observed;
use plan::Plan;
use setbacks::Setbacks;

/// Catches what no watch or prober tells of, such as a template that was deleted.
const RESYNC: Duration = Duration::from_secs(600);

/// What one cluster keeps between passes. Losing it costs nothing but a reconnection.
#[derive(Default)]
pub struct Memory {
    dialler: Arc<Dialler>,
    /// Dropping it stops the prober.
    prober: Option<RemoteHandle<()>>,
    setbacks: Setbacks,
}

pub struct Pass<'a, W> {
    pub machines: Machines<'a>,
    pub recorder: &'a Recorder,
    pub memory: &'a mut Memory,
    /// Asks for another pass.
    pub wake: W,
}

impl<W: FnOnce() + Send + 'static> Pass<'_, W> {
    pub async fn reconcile(self, name: &str) -> Result<Action, Error> {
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
        let setbacks = &mut self.memory.setbacks;
        if let Some(step) = setbacks.choose(&plan.steps, object.metadata.generation, Instant::now()) {
            let actor = Actor { observed: &observed, machines: &self.machines, dialler: &self.memory.dialler, now };
            let result = actor.take(step).await;
            setbacks.note(step, &result, Instant::now());
            match result {
                Ok(()) if step.is_notable() => {
                    announce(self.recorder, &object, EventType::Normal, step.reason(), step.to_string()).await;
                }
                Ok(()) => {}
                Err(error) => tracing::debug!(%step, %error, "step failed"),
            }
        }
        let rest = rest_period(&observed, &plan, now);
        let (delay, failure) =
            (setbacks.delay(&plan.steps, Instant::now()).map_or(rest, |delay| delay.min(rest)), setbacks.cause());
        self.report(&object, status::status(&observed, &plan, failure, now)).await?;
        if !delay.is_zero() {
            self.probe(observed, plan.membership != Ok(membership::Plan::Settled));
        }
        Ok(Action::requeue(delay))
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
