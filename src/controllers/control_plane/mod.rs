//! The controller of QuorateControlPlanes, each of which is a Kubernetes control plane on Machines.

pub mod dedicated;
mod execute;
#[cfg(feature = "program")]
pub mod explain;
pub mod external_etcd;
mod immutable;
mod keys;
pub mod lineage;
mod machines;
mod memory;
mod nodes;
mod observe;
mod origin;
mod plan;
mod record;
mod shutdown;
mod status;
mod validation;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::driver::{self, Observation, Outcome, PlanningController};
use super::metrics::ObjectMetrics;
use super::teardown::{self, Deletion, Teardown};
use super::{Backoff, Error, Next, UNWATCHED, etcd_restore};
use crate::api::capi::{self, Cluster};
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::control_plane::status::QuorateControlPlaneStatus as Status;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::names;
use crate::api::reason::Reason;
use crate::engine::Action;
use crate::engine::membership::Planner;
use crate::machines::Machines;
use crate::members::Executor;
use crate::objects::Handle;
use execute::Operation;
use external_etcd::EtcdTopology;
pub use memory::Memory;
use observe::Observed;
use plan::Plan;
pub use validation::untested;

/// One pass over a QuorateControlPlane.
pub struct Pass<'a> {
    pub machines: Machines<'a>,
    pub memory: &'a mut Memory,
    pub planner: Planner,
    pub now: Timestamp,
}

impl Pass<'_> {
    pub async fn reconcile(self, name: &str) -> Result<Next, Error> {
        let namespace = self.machines.namespace;
        let now = self.now;
        driver::reconcile(self, namespace, name, now).await
    }

    fn executor(&self) -> Executor<'_> {
        Executor {
            namespace: self.machines.namespace,
            dialler: &self.memory.dialler,
            transfer_task: &self.memory.transfer_task,
            now: self.now,
        }
    }

    /// Deletes what can be deleted now, and returns what the rest waits for.
    async fn tear_down(
        &self,
        object: &QuorateControlPlane,
        cluster: Option<&Cluster>,
    ) -> Result<Option<Cause>, Error> {
        let mut etcd = None;
        if let EtcdTopology::Cluster(name) = EtcdTopology::of(object) {
            etcd = self
                .machines
                .namespace
                .objects::<EtcdadmCluster>()
                .get(&name)
                .await?;
        }
        let own_etcd = etcd
            .as_ref()
            .filter(|etcd| external_etcd::is_ours(etcd, object));
        let teardown = Teardown {
            owner: &observe::owner(object),
            finalizer: names::CONTROL_PLANE_FINALIZER,
            cluster_deleting: cluster.is_some_and(capi::is_deleting),
            first: teardown::workers(object, &self.machines).await?,
            last: own_etcd.map(Handle::of),
        };
        teardown::tear_down(object, teardown, &self.machines).await
    }
}

impl PlanningController for Pass<'_> {
    type Object = QuorateControlPlane;
    type Observed = Observed;
    type Plan = Plan;
    type Operation = Operation;

    async fn observe(
        &mut self,
        object: &QuorateControlPlane,
        cluster: Option<Cluster>,
    ) -> Result<Observation<Observed, Status>, Error> {
        let now = self.now;
        let idle = |cause, recheck_after| Observation::Idle {
            status: status::unattended(object, cause, now),
            recheck_after,
        };
        let owner = (&observe::owner(object), names::CONTROL_PLANE_FINALIZER);
        let initialized = record::Record::of(object).is_ok_and(|record| record.initialized);
        let namespace = self.machines.namespace;
        match teardown::deletion(object, owner, cluster.as_ref(), initialized, namespace).await? {
            Deletion::Tend => {}
            Deletion::Wait => {
                return Ok(Observation::Skip {
                    recheck_after: Some(UNWATCHED),
                });
            }
            Deletion::TearDown => {
                return Ok(match self.tear_down(object, cluster.as_ref()).await? {
                    Some(cause) => idle(cause, Some(UNWATCHED)),
                    None => Observation::Skip {
                        recheck_after: None,
                    },
                });
            }
        }

        if cluster.as_ref().is_some_and(capi::is_deleting) {
            let message = "Waiting for Cluster API to delete the workers.";
            return Ok(idle(
                Cause::new(Severity::Info, Reason::Deleting, message),
                None,
            ));
        }
        // After a rename in Git, the Cluster names a successor that cannot take these Machines over.
        let is_needed = |cluster: &Cluster| {
            is_named_by(cluster, &object.name_any()) || capi::is_deleting(object)
        };
        let Some(cluster) = cluster.filter(is_needed) else {
            return Ok(idle(no_cluster(), None));
        };

        match observe::observe(object, cluster, &self.machines, self.memory, now).await? {
            Ok(mut observed) => {
                observed.group.etcd.restores.transfer = self.memory.transfer_task.status();
                Ok(Observation::Active(observed))
            }
            Err(cause) => Ok(idle(cause, Some(UNWATCHED))),
        }
    }

    fn plan(&self, observed: &Observed) -> Plan {
        plan::plan(observed, &self.memory.addon_checks, self.planner, self.now)
    }

    fn queues(plan: &Plan) -> Vec<&[Action<Operation>]> {
        vec![&plan.actions]
    }

    async fn execute(&self, observed: &Observed, operation: &Operation) -> Result<(), Error> {
        execute::execute(self, observed, operation).await
    }

    async fn conclude(
        &mut self,
        observed: Observed,
        plan: Plan,
        outcome: Outcome,
    ) -> Result<(Status, Next), Error> {
        let etcd = observed.etcd();
        etcd_restore::report(etcd, plan.restore.as_ref(), self.executor()).await?;
        let mut after = outcome.requeue_after(plan.deadline, self.now);
        // The obstacle may be a user's Secret or template, of which no watch tells.
        if !etcd.membership.can_create_hosts() {
            after = after.min(UNWATCHED);
        }
        self.memory.busy = after.is_zero();

        let lets_workers_join = self.memory.addon_checks.lets_workers_join();
        let status = status::status(
            &observed,
            &plan,
            outcome.failure,
            lets_workers_join,
            self.now,
        );
        // An EtcdadmCluster has metrics of its own for its members.
        let members = match observed.topology {
            EtcdTopology::Cluster(_) => &[][..],
            _ => &status.etcd.members,
        };
        let ca_expiry = observed.keys.as_ref().ok().map(|keys| keys.expiry);
        let metrics = ObjectMetrics::of(&observed.object, status.conditions.clone())
            .with_members(etcd, members)
            .with_certificates(&observed.group, ("kubernetes-ca", ca_expiry));
        let probe = if etcd.has_members() {
            Some(observed.group.etcd.probe)
        } else {
            observed.external_etcd.probe
        };
        Ok((
            status,
            Next::watching(
                after,
                probe,
                observed.node_probe,
                !plan.is_settled(),
                metrics,
            ),
        ))
    }

    fn backoff(&mut self) -> &mut Backoff {
        &mut self.memory.backoff
    }

    fn forget(&mut self) {
        *self.memory = self.memory.fresh();
    }
}

/// Whether the Cluster's `controlPlaneRef` names this QuorateControlPlane.
pub fn is_named_by(cluster: &Cluster, name: &str) -> bool {
    cluster
        .spec
        .control_plane_ref
        .as_ref()
        .is_some_and(|to| to.is::<QuorateControlPlane>() && to.name == name)
}

/// Says that no Cluster refers to a control plane, and how one does.
pub(super) fn no_cluster() -> Cause {
    let message = "Waiting for a Cluster whose spec.controlPlaneRef names this control plane.";
    Cause::new(Severity::Info, Reason::WaitingForCluster, message)
}
