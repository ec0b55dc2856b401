//! The controller of EtcdadmClusters, each of which is an etcd cluster on Machines of its own.

mod adoption;
mod control_plane;
mod execute;
#[cfg(feature = "program")]
pub mod explain;
mod guests;
mod in_place;
mod observe;
mod plan;
mod policy;
mod publication;
mod status;
mod validation;

use std::sync::Arc;

use futures::future::BoxFuture;
use k8s_openapi::jiff::Timestamp;

use super::driver::{self, ActionResults, Observation, PlanningController};
use super::metrics::ObjectMetrics;
use super::teardown::{self, DeletionOrder, MachineOwner};
use super::{Backoff, Error, Next, UNWATCHED, etcd_restore};
use crate::api::capi::{self, Cluster};
use crate::api::condition::{Cause, Severity};
use crate::api::etcdadm_cluster::{EtcdadmCluster, EtcdadmClusterStatus};
use crate::api::names;
use crate::api::reason::Reason;
use crate::engine::Action;
use crate::engine::membership::Planner;
use crate::etcd::client::Dialler;
use crate::machines::Machines;
use crate::members::Executor;
use crate::objects::{Namespace, Owner};
use crate::pki;
use crate::transfer::TransferTask;
pub use control_plane::KnownEndpoints;
use execute::Operation;
use observe::Observed;
use plan::Plan;
pub use policy::client_validity;

/// What one cluster keeps between passes. Losing it costs nothing but a reconnection.
#[cfg_attr(feature = "program", derive(Default))]
pub struct Memory {
    pub dialler: Arc<Dialler>,
    pub transfer_task: TransferTask,
    pub backoff: Backoff,
}

impl Memory {
    pub fn new(dialler: Dialler, transfer_task: TransferTask) -> Self {
        Self {
            dialler: Arc::new(dialler),
            transfer_task,
            backoff: Backoff::default(),
        }
    }

    /// Returns an empty memory with clients of the same kind.
    fn fresh(&self) -> Self {
        Self::new(self.dialler.fresh(), self.transfer_task.fresh())
    }
}

/// One pass over an EtcdadmCluster.
pub struct Pass<'a> {
    pub machines: Machines<'a>,
    pub memory: &'a mut Memory,
    pub planner: Planner,
    pub now: Timestamp,
}

impl<'a> Pass<'a> {
    pub fn reconcile(self, name: &'a str) -> BoxFuture<'a, Result<Next, Error>> {
        let namespace = self.machines.namespace;
        let now = self.now;
        Box::pin(driver::reconcile(self, namespace, name, now))
    }

    fn executor(&self) -> Executor<'_> {
        Executor {
            ca_lifetime: pki::CA_LIFETIME,
            namespace: self.machines.namespace,
            dialler: &self.memory.dialler,
            transfer_task: &self.memory.transfer_task,
            now: self.now,
        }
    }
}

impl MachineOwner for EtcdadmCluster {
    const FINALIZER: &'static str = names::FINALIZER;
    /// A Cluster waits for all its Machines, and deletes only those that it owns itself. The
    /// garbage collector would get to the EtcdadmCluster only once the Cluster is gone.
    const GOES_WITH_CLUSTER: bool = true;

    fn owner(&self) -> Owner {
        observe::owner(self)
    }

    /// Only a control plane keeps a record of its API.
    fn is_initialized(&self) -> bool {
        false
    }

    fn idle_status(&self, cause: Cause, now: Timestamp) -> EtcdadmClusterStatus {
        status::idle(self, cause, now)
    }

    async fn deletion_order(
        &self,
        cluster: Option<&Cluster>,
        namespace: &Namespace,
    ) -> Result<DeletionOrder, Error> {
        let before_machines = match cluster.filter(|cluster| capi::is_deleting(*cluster)) {
            Some(cluster) if !cluster.is_past_hooks() => Some("the Cluster to begin".into()),
            Some(_) => teardown::remaining_workers(self, namespace).await?,
            None => None,
        };
        Ok(DeletionOrder {
            before_machines,
            after_machines: None,
        })
    }
}

impl PlanningController for Pass<'_> {
    type Object = EtcdadmCluster;
    type Observed = Observed;
    type Plan = Plan;
    type Operation = Operation;

    async fn observe(
        &mut self,
        object: &EtcdadmCluster,
        cluster: Option<Cluster>,
    ) -> Result<Observation<Observed, EtcdadmClusterStatus>, Error> {
        let now = self.now;
        let idle = |cause, recheck_after| Observation::Idle {
            status: status::idle(object, cause, now),
            recheck_after,
        };
        if let Some(observation) =
            teardown::reconcile_delete(object, cluster.as_ref(), &self.machines, now).await?
        {
            return Ok(observation);
        }
        let Some(cluster) = cluster else {
            return Ok(idle(no_cluster(object), None));
        };

        match observe::observe(object, cluster, &self.machines, &self.memory.dialler, now).await? {
            Ok(mut observed) => {
                observed.group.etcd.restores.transfer = self.memory.transfer_task.status();
                Ok(Observation::Active(observed))
            }
            Err(cause) => Ok(idle(cause, Some(UNWATCHED))),
        }
    }

    fn plan(&self, observed: &Observed) -> Plan {
        plan::plan(observed, self.planner, self.now)
    }

    fn queues(plan: &Plan) -> Vec<&[Action<Operation>]> {
        vec![&plan.actions]
    }

    async fn execute(&self, observed: &Observed, operation: &Operation) -> Result<(), Error> {
        execute::execute(observed, operation, &self.machines, self.executor()).await
    }

    async fn conclude(
        &mut self,
        observed: Observed,
        plan: Plan,
        results: ActionResults,
    ) -> Result<(EtcdadmClusterStatus, Next), Error> {
        etcd_restore::report(observed.etcd(), plan.restore.as_ref(), self.executor()).await?;
        let mut after = results.requeue_after(plan.deadline, self.now);
        if observed.waits_for_the_unwatched() {
            after = after.min(UNWATCHED);
        }
        let status = status::status(&observed, &plan, results.failure, self.now);
        let metrics = ObjectMetrics::of(&observed.object, status.conditions.clone())
            .with_members(observed.etcd(), &status.members)
            .with_certificates(&observed.group, ("etcd-client", observed.client_expiry));
        let probe = Some(observed.group.etcd.probe);
        Ok((
            status,
            Next::watching(after, probe, None, !plan.is_settled(), metrics),
        ))
    }

    fn backoff(&mut self) -> &mut Backoff {
        &mut self.memory.backoff
    }

    fn forget(&mut self) {
        *self.memory = self.memory.fresh();
    }
}

fn no_cluster(object: &EtcdadmCluster) -> Cause {
    if let Some(name) = capi::cluster_name(object) {
        let message = format!("Cluster {name} does not exist in this namespace.");
        return Cause::new(Severity::Warning, Reason::ClusterNotFound, message);
    }
    let message = format!(
        "No Cluster owns this EtcdadmCluster, and it has no label {}. Set that label to the \
         Cluster's name.",
        names::CLUSTER_NAME_LABEL
    );
    Cause::new(Severity::Error, Reason::NoCluster, message)
}
