//! The controller of QuorateHostedControlPlanes, each of which is a control plane as pods. Only
//! `observe` and this file do I/O.

mod addons;
mod caveats;
mod components;
mod deletion;
#[cfg(feature = "program")]
pub mod explain;
mod exposure;
mod immutable;
mod karmada;
mod keys;
mod konnectivity;
mod network;
mod observe;
mod plan;
#[cfg(test)]
mod retry_tests;
mod status;
mod stored;
#[cfg(test)]
mod tests;
mod validation;
mod versions;
mod workers;

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::events::EventType;

use super::addons::AddonChecks;
use super::control_plane::owning_cluster;
use super::driver::{self, ActionResults, Observation, PlanningController};
use super::{Backoff, Error, Next, UNWATCHED, etcd_restore, publish_event, teardown};
use crate::api::capi::{self, Cluster};
use crate::api::condition::{Cause, Severity};
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::hosted::status::QuorateHostedControlPlaneStatus as Status;
use crate::api::names::CONTROL_PLANE_FINALIZER as FINALIZER;
use crate::api::reason::Reason;
use crate::engine::action::required;
use crate::engine::membership::Planner;
use crate::engine::{Action, HostOperation};
use crate::etcd::client::Dialler;
use crate::hosted::names::Names;
use crate::hosted::{DesiredObjects, LiveObjects, ManagementReader};
use crate::karmada::{ApiClient, ArchiveCache};
use crate::members::{Executor, Hosts};
use crate::objects::{Namespace, add_finalizer_patch, has_finalizer};
use crate::pki;
use crate::transfer::TransferTask;
use crate::workload::Workload;
use observe::{Halt, HostedEtcd, Observed};
use plan::{Operation, Plan};
pub use stored::BLOCK_MOVE;
use workers::Workers;

/// How often a user's Secrets, and the addresses of a user's name, are looked at.
const POLL_UNWATCHED: Duration = Duration::from_secs(15);

/// What one control plane keeps between passes. Losing it costs a reconnection and a check of the
/// hosted cluster.
#[cfg_attr(feature = "program", derive(Default))]
pub struct Memory {
    pub dialler: Arc<Dialler>,
    pub workload: Workload,
    pub transfer_task: TransferTask,
    karmada: ArchiveCache,
    addon_checks: AddonChecks,
    backoff: Backoff,
}

impl Memory {
    pub fn new(dialler: Dialler, workload: Workload, transfer_task: TransferTask) -> Self {
        Self {
            dialler: Arc::new(dialler),
            workload,
            transfer_task,
            karmada: ArchiveCache::default(),
            addon_checks: AddonChecks::default(),
            backoff: Backoff::default(),
        }
    }

    /// Returns an empty memory with clients of the same kind.
    fn fresh(&self) -> Self {
        Self::new(
            self.dialler.fresh(),
            self.workload.fresh(),
            self.transfer_task.fresh(),
        )
    }
}

/// One pass over a QuorateHostedControlPlane.
pub struct Pass<'a> {
    pub namespace: &'a Namespace,
    pub memory: &'a mut Memory,
    pub management: &'a ManagementReader,
    /// The image that this program is in.
    pub own_image: Option<&'a str>,
    pub planner: Planner,
    pub now: Timestamp,
}

impl<'a> Pass<'a> {
    pub fn reconcile(self, name: &'a str) -> BoxFuture<'a, Result<Next, Error>> {
        let namespace = self.namespace;
        let now = self.now;
        Box::pin(driver::reconcile(self, namespace, name, now))
    }

    fn executor(&self) -> Executor<'_> {
        Executor {
            ca_lifetime: pki::CA_LIFETIME,
            namespace: self.namespace,
            dialler: &self.memory.dialler,
            transfer_task: &self.memory.transfer_task,
            now: self.now,
        }
    }

    fn idle(
        &self,
        object: &QuorateHostedControlPlane,
        cause: Cause,
        recheck_after: Option<Duration>,
    ) -> Observation<Observed, Status> {
        Observation::Idle {
            status: status::idle(object, cause, self.now),
            recheck_after,
        }
    }

    /// Removes what a deleted control plane runs, and then lets it go.
    async fn tear_down(
        &self,
        object: &QuorateHostedControlPlane,
        names: &Names,
        live: &LiveObjects,
    ) -> Result<Observation<Observed, Status>, Error> {
        let ownership = observe::ownership(object, None);
        let mut desired = DesiredObjects::new(live, &ownership, self.now);
        let running = deletion::want_removal(names, &mut desired);
        for write in &desired.writes {
            write.carry_out(self.namespace).await?;
        }
        let Some(pod) = running else {
            return self.remove_finalizer(object).await;
        };
        let message = format!("Waiting for pod {} to stop.", pod.name_any());
        Ok(self.idle(
            object,
            Cause::new(Severity::Info, Reason::Deleting, message),
            Some(UNWATCHED),
        ))
    }

    async fn remove_finalizer(
        &self,
        object: &QuorateHostedControlPlane,
    ) -> Result<Observation<Observed, Status>, Error> {
        teardown::remove_finalizer(object, FINALIZER, self.namespace).await?;
        Ok(Observation::Skip {
            recheck_after: None,
        })
    }

    /// Writes what Karmada needs into the hosted cluster. Returns when to look at that again.
    async fn apply_karmada(&self, observed: &Observed, plan: &mut Plan) -> Option<Duration> {
        let karmada = plan.karmada.as_mut()?;
        if let (Some(found), Some(access)) = (&observed.karmada, &observed.access()) {
            let client = ApiClient {
                workload: &self.memory.workload,
                access,
            };
            let written = driver::delay_shutdown(karmada.apply(&client, found)).await;
            if !written.is_empty() {
                let note = format!("Write {}", written.join(", "));
                publish_event(
                    self.namespace,
                    &observed.object,
                    EventType::Normal,
                    "Karmada",
                    note,
                )
                .await;
            }
        }
        self.memory.karmada.recheck_after(karmada).await
    }
}

impl PlanningController for Pass<'_> {
    type Object = QuorateHostedControlPlane;
    type Observed = Observed;
    type Plan = Plan;
    type Operation = Operation;

    async fn observe(
        &mut self,
        object: &QuorateHostedControlPlane,
        cluster: Option<Cluster>,
    ) -> Result<Observation<Observed, Status>, Error> {
        let namespace = self.namespace;
        let mut blocked_deletion = None;
        if capi::is_deleting(object) {
            let names = Names::new(&object.name_any(), &namespace.name);
            let live = LiveObjects::read(namespace, &observe::ownership(object, None)).await?;
            if deletion::is_orphaning(object, &names, &live) {
                return self.remove_finalizer(object).await;
            }
            if let Some(cluster) = &cluster {
                let workers = Workers::read(namespace, cluster).await?;
                blocked_deletion = deletion::obstacle(object, cluster, &workers);
            }
            if blocked_deletion.is_none() {
                return self.tear_down(object, &names, &live).await;
            }
        }

        let cluster = match owning_cluster::select(object, cluster, blocked_deletion.is_some()) {
            Ok(cluster) => cluster,
            Err(cause) => return Ok(self.idle(object, cause, None)),
        };
        if capi::is_deleting(&cluster) {
            let message = "Waiting for Cluster API to delete the workers.";
            let cause = Cause::new(Severity::Info, Reason::Deleting, message);
            return Ok(self.idle(object, blocked_deletion.unwrap_or(cause), None));
        }
        // The finalizer comes before anything that it has to clear away.
        if blocked_deletion.is_none() && !has_finalizer(object, FINALIZER) {
            let patch = add_finalizer_patch(object, FINALIZER);
            namespace.objects().patch(object, patch).await?;
            return Ok(Observation::Skip {
                recheck_after: Some(Duration::ZERO),
            });
        }

        let observed = match observe::observe(object, cluster, self).await? {
            Ok(observed) => Observed {
                deletion: blocked_deletion,
                ..observed
            },
            Err(Halt::Edit(edit, live)) => {
                let status = status::refused(object, edit, blocked_deletion, &live, self.now);
                return Ok(Observation::Idle {
                    status,
                    recheck_after: Some(UNWATCHED),
                });
            }
            Err(Halt::Other(cause)) => {
                return Ok(self.idle(object, blocked_deletion.unwrap_or(cause), Some(UNWATCHED)));
            }
        };
        // Kubernetes deletes a namespace's pods first, which must not read as a lost quorum.
        if observed.etcd.has_lost_quorum() && observe::is_terminating(namespace).await? {
            let message = "The namespace is being deleted, and etcd's pods with it.";
            let cause = Cause::new(Severity::Info, Reason::Deleting, message);
            return Ok(self.idle(object, cause, Some(UNWATCHED)));
        }
        self.memory
            .addon_checks
            .follow(observed.etcd.formation(), None);
        Ok(Observation::Active(observed))
    }

    fn plan(&self, observed: &Observed) -> Plan {
        plan::plan(observed, &self.memory.addon_checks, self.planner, self.now)
    }

    fn queues(plan: &Plan) -> Vec<&[Action<Operation>]> {
        let etcd = plan.etcd.iter().map(|etcd| etcd.actions.as_slice());
        etcd.chain(plan.independent.iter().map(slice::from_ref))
            .collect()
    }

    async fn execute(&self, observed: &Observed, operation: &Operation) -> Result<(), Error> {
        let executor = self.executor();
        match operation {
            Operation::Engine(operation) => executor.execute(operation, &observed.etcd).await,
            Operation::Write(write) => write.carry_out(self.namespace).await,
            Operation::Renew(renewal) => {
                let access = required(observed.access(), "the CA and the Service")?;
                Ok(self.memory.workload.renew(&access, renewal).await?)
            }
            Operation::ApplyAddon(addon) => {
                let access = required(observed.access(), "the CA and the Service")?;
                let Memory {
                    addon_checks,
                    workload,
                    ..
                } = &*self.memory;
                addon_checks
                    .apply(addon, &observed.object, workload, &access, executor)
                    .await
            }
        }
    }

    /// A Service leads to a pod only a moment after that is ready, so a silent API is routine too.
    fn is_routine(error: &Error) -> bool {
        error.is_routine() || matches!(error, Error::Workload(error) if error.may_pass())
    }

    async fn conclude(
        &mut self,
        observed: Observed,
        mut plan: Plan,
        results: ActionResults,
    ) -> Result<(Status, Next), Error> {
        let mut after = results.requeue_after(plan.deadline, self.now);
        if let Some(recheck) = self.apply_karmada(&observed, &mut plan).await {
            after = after.min(recheck);
        }
        if observed.depends_on_the_unwatched() {
            after = after.min(POLL_UNWATCHED);
        }
        if let (HostedEtcd::Pods(pods), Some(etcd)) = (&observed.etcd, &plan.etcd) {
            etcd_restore::report(&pods.etcd, etcd.restore.as_ref(), self.executor()).await?;
        }

        let lets_workers_join = self.memory.addon_checks.lets_workers_join();
        let status = status::status(
            &observed,
            &plan,
            results.failure,
            lets_workers_join,
            self.now,
        );
        let metrics = status::metrics(&observed, &status);
        let expects_change = plan.etcd.as_ref().is_some_and(|etcd| !etcd.is_settled());
        let probe = match observed.etcd {
            HostedEtcd::Pods(pods) => Some(pods.etcd.probe),
            HostedEtcd::External(external) => external.probe,
        };
        Ok((
            status,
            Next::watching(after, probe, None, expects_change, metrics),
        ))
    }

    fn backoff(&mut self) -> &mut Backoff {
        &mut self.memory.backoff
    }

    fn forget(&mut self) {
        *self.memory = self.memory.fresh();
    }
}

impl Hosts for HostedEtcd {
    async fn execute(
        &self,
        operation: &HostOperation,
        executor: Executor<'_>,
    ) -> Result<(), Error> {
        match self {
            Self::Pods(pods) => pods.execute(operation, executor).await,
            Self::External(_) => Err(Error::Unsupported("A change of members")),
        }
    }
}
