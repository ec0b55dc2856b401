//! The controller of QuorateControlPlanes, each of which is a Kubernetes control plane on Machines.

#[cfg(feature = "program")]
pub mod adoption;
mod caveats;
pub mod dedicated;
mod drain;
mod effective;
mod etcd_move;
mod execute;
#[cfg(feature = "program")]
pub mod explain;
pub mod external_etcd;
mod hosts;
mod immutable;
mod in_place;
mod keys;
mod kubeadm_hosts;
pub mod lineage;
mod machines;
mod memory;
mod nodes;
mod observe;
mod obstacle;
mod origin;
pub mod owning_cluster;
mod plan;
mod record;
mod retries;
mod status;
mod validation;

use futures::future::BoxFuture;
use k8s_openapi::jiff::Timestamp;

use super::driver::{self, ActionResults, Observation, PlanningController};
use super::metrics::ObjectMetrics;
use super::teardown::{self, DeletionOrder, MachineOwner};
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
use crate::etcd::probe::Probe;
use crate::machines::Machines;
use crate::members::Executor;
use crate::objects::{Handle, Namespace, Owner};
use crate::pki;
pub use caveats::{KUBEADM_FOLDER, kubeadm_caveats, untested};
use execute::Operation;
use external_etcd::EtcdTopology;
pub use memory::Memory;
use observe::Observed;
pub use origin::{check_host_settings, member_settings};
use plan::Plan;

/// One pass over a QuorateControlPlane.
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

impl QuorateControlPlane {
    /// Whether the control plane's record says that it has served, and from no etcd but its stacked one.
    pub fn is_on_stacked_etcd(&self) -> bool {
        record::ControlPlaneRecord::of(self)
            .is_ok_and(|record| record.initialized && record.etcd.is_none())
    }
}

impl MachineOwner for QuorateControlPlane {
    const FINALIZER: &'static str = names::CONTROL_PLANE_FINALIZER;
    /// Cluster API deletes the control plane itself, once the workers are gone.
    const GOES_WITH_CLUSTER: bool = false;

    fn owner(&self) -> Owner {
        observe::owner(self)
    }

    fn is_initialized(&self) -> bool {
        record::ControlPlaneRecord::of(self).is_ok_and(|record| record.initialized)
    }

    fn idle_status(&self, cause: Cause, now: Timestamp) -> Status {
        status::idle(self, cause, now)
    }

    async fn deletion_order(
        &self,
        _: Option<&Cluster>,
        namespace: &Namespace,
    ) -> Result<DeletionOrder, Error> {
        let name = EtcdTopology::own_cluster_name(self);
        let etcd = namespace.objects::<EtcdadmCluster>().get(&name).await?;
        let own_etcd = etcd.filter(|etcd| external_etcd::is_ours(etcd, self));
        Ok(DeletionOrder {
            before_machines: teardown::remaining_workers(self, namespace).await?,
            after_machines: own_etcd.as_ref().map(Handle::of),
        })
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
            status: status::idle(object, cause, now),
            recheck_after,
        };
        if let Some(observation) =
            teardown::reconcile_delete(object, cluster.as_ref(), &self.machines, now).await?
        {
            return Ok(observation);
        }
        if cluster.as_ref().is_some_and(capi::is_deleting) {
            let message = "Waiting for Cluster API to delete the workers.";
            return Ok(idle(
                Cause::new(Severity::Info, Reason::Deleting, message),
                None,
            ));
        }
        let cluster = match owning_cluster::select(object, cluster, capi::is_deleting(object)) {
            Ok(cluster) => cluster,
            Err(cause) => return Ok(idle(cause, None)),
        };
        match observe::observe(object, cluster, None, &self.machines, self.memory, now).await? {
            Ok(mut observed) => {
                observed.group.etcd.restores.transfer = self.memory.transfer_task.status();
                let formation = observed.etcd().formation_id();
                let formation = formation.or(observed.etcd_id.as_deref());
                let machines = observed.group.machines.iter();
                let oldest = machines.min_by_key(|state| capi::created(&state.parts.machine));
                let oldest = oldest.map(|state| state.name());
                self.memory.addon_checks.follow(formation, oldest);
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
        results: ActionResults,
    ) -> Result<(Status, Next), Error> {
        let etcd = observed.etcd();
        etcd_restore::report(etcd, plan.restore.as_ref(), self.executor()).await?;
        let mut after = results.requeue_after(plan.deadline, self.now);
        // The obstacle may be a user's Secret or template, of which no watch tells.
        if !etcd.membership.can_create_hosts() {
            after = after.min(UNWATCHED);
        }
        self.memory.busy = after.is_zero();

        let status = status::status(
            &observed,
            &plan,
            results.failure,
            &self.memory.addon_checks,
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
        let mut links = observed
            .group
            .machines
            .iter()
            .filter_map(|state| state.link.as_ref());
        let expects_change = !plan.is_settled() || links.any(|link| link.awaits_report());
        let probe = if etcd.has_members() {
            Some(observed.group.etcd.probe)
        } else {
            let reports = observed.group.etcd.probe.reports;
            match observed.external_etcd.probe {
                Some(probe) => Some(Probe { reports, ..probe }),
                None if reports.is_empty() => None,
                None => Some(Probe {
                    reports,
                    ..Probe::default()
                }),
            }
        };
        Ok((
            status,
            Next::watching(after, probe, observed.node_probe, expects_change, metrics),
        ))
    }

    fn backoff(&mut self) -> &mut Backoff {
        &mut self.memory.backoff
    }

    fn forget(&mut self) {
        *self.memory = self.memory.fresh();
    }
}
