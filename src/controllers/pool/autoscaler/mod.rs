//! Scales a MachineDeployment by the load on its Nodes and the room that its pods need. Cluster API
//! drains the Node that goes.

mod capacity;
mod load;
mod observe;
mod plan;
mod pod;
mod removal;
mod resources;
mod scheduler;
#[cfg(test)]
mod tests;
mod workloads;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use self::plan::{Observed, Plan, Streak};
use self::removal::MARK;
use crate::api::capi::{self, Cluster, MachineDeployment};
use crate::api::condition::{Cause, Condition, Conditions, Severity};
use crate::api::names::DELETE_MACHINE_ANNOTATION;
use crate::api::pool::{PoolAutoscaler, PoolAutoscalerStatus};
use crate::api::reason::Reason;
use crate::controllers::driver::{self, Conclusion, Context, Controller, Reconciled};
use crate::controllers::{Error, Next};
use crate::objects::{ApiError, Namespace};

/// The time between passes, which is metrics-server's default resolution.
const PERIOD: Duration = Duration::from_secs(15);
/// Status follows the load only in steps of this many points.
const STATUS_STEP_PERCENT: f64 = 5.0;

#[derive(Default)]
pub struct Memory(Option<Streak>);

pub async fn reconcile(
    namespace: &Namespace,
    name: &str,
    memory: &mut Memory,
) -> Result<Next, Error> {
    let pass = Pass {
        streak: memory.0.take(),
        memory,
        target: None,
    };
    driver::reconcile(pass, namespace, name, Timestamp::now()).await
}

impl Reconciled for PoolAutoscaler {
    const WARNINGS_AS_EVENTS: &'static [&'static str] = &["Ready"];

    fn conditions(status: &Self::Status) -> &[Condition] {
        &status.conditions
    }

    fn conditions_mut(status: &mut Self::Status) -> &mut Vec<Condition> {
        &mut status.conditions
    }

    fn is_ignored(&self) -> bool {
        capi::is_deleting(self)
    }
}

struct Pass<'a> {
    /// The last pass's streak. It ends unless this pass sees the load, and puts a streak back.
    streak: Option<Streak>,
    memory: &'a mut Memory,
    /// The MachineDeployment, which is read on the way to the Cluster.
    target: Option<MachineDeployment>,
}

impl Controller for Pass<'_> {
    type Object = PoolAutoscaler;

    async fn get_cluster(
        &mut self,
        namespace: &Namespace,
        object: &PoolAutoscaler,
    ) -> Result<Option<Cluster>, ApiError> {
        let name = object.spec.machine_deployment.trim();
        self.target = namespace.objects().get(name).await?;
        match &self.target {
            Some(target) => namespace.objects().get(&target.spec.cluster_name).await,
            None => Ok(None),
        }
    }

    fn is_paused(&self, object: &PoolAutoscaler, cluster: Option<&Cluster>) -> bool {
        let target = self.target.as_ref();
        capi::is_paused(object, cluster)
            || target.is_some_and(|target| target.spec.paused || capi::is_paused(target, None))
    }

    async fn reconcile_paused(
        &mut self,
        context: Context<'_, PoolAutoscaler>,
    ) -> Result<Conclusion<PoolAutoscaler>, Error> {
        let message = "This, its MachineDeployment or their Cluster is paused.";
        let plan = idle_plan(Cause::new(Severity::Info, Reason::Paused, message));
        let mut status = self.status(context.object, plan);
        Conditions::new(&mut status.conditions, context.now).set_paused(true);
        Ok(Conclusion::new(status, Some(PERIOD)))
    }

    async fn reconcile(
        &mut self,
        context: Context<'_, PoolAutoscaler>,
    ) -> Result<Conclusion<PoolAutoscaler>, Error> {
        let plan = self.scale(&context).await?;
        if plan.decision.is_none() {
            self.memory.0 = plan.streak;
        }
        let mut status = self.status(context.object, plan);
        Conditions::new(&mut status.conditions, context.now).set_paused(false);
        Ok(Conclusion::new(status, Some(PERIOD)))
    }
}

impl Pass<'_> {
    /// Observes, plans and acts. Returns the plan that was carried out.
    async fn scale(&self, context: &Context<'_, PoolAutoscaler>) -> Result<Plan, ApiError> {
        let Some(target) = &self.target else {
            let message = "spec.machineDeployment does not exist.";
            let cause = Cause::new(Severity::Warning, Reason::TargetNotFound, message);
            return Ok(idle_plan(cause));
        };
        let observed = match observe::observe(context.namespace, context.object, target).await? {
            Ok(observed) => observed,
            Err(cause) => return Ok(idle_plan(cause)),
        };
        let plan = plan::plan(&observed, self.streak, Timestamp::now());
        let writes = async {
            mark_machines(context.namespace, &observed, &plan).await?;
            set_replicas(context, target, &plan).await
        };
        driver::delay_shutdown(writes).await?;
        Ok(plan)
    }

    fn status(&self, object: &PoolAutoscaler, plan: Plan) -> PoolAutoscalerStatus {
        let mut status = object.status.clone().unwrap_or_default();
        status.observed_generation = object.metadata.generation;
        status.replicas = match plan.decision {
            Some(decision) => Some(decision.replicas),
            None => self.target.as_ref().and_then(|target| target.spec.replicas),
        };
        status.cpu_percent = plan
            .percents
            .map(|[cpu, _]| percent_to_show(status.cpu_percent, cpu));
        status.memory_percent = plan
            .percents
            .map(|[_, memory]| percent_to_show(status.memory_percent, memory));
        let mut conditions = Conditions::new(&mut status.conditions, Timestamp::now());
        conditions.set("Ready", plan.cause);
        conditions.set_activity(Reason::ScaleDownBlocked, plan.blocked);
        status
    }
}

/// Returns a plan that leaves the MachineDeployment alone, for this cause.
fn idle_plan(cause: Cause) -> Plan {
    Plan {
        cause: Some(cause),
        ..Plan::default()
    }
}

/// Returns the figure that the status shows already, unless the exact one is a whole step away.
fn percent_to_show(shown: Option<i32>, exact: f64) -> i32 {
    match shown {
        Some(shown) if (f64::from(shown) - exact).abs() < STATUS_STEP_PERCENT => shown,
        _ => exact.round() as i32,
    }
}

/// Marks the Machine that is to go, and takes the autoscaler's mark off any other.
async fn mark_machines(
    namespace: &Namespace,
    observed: &Observed,
    plan: &Plan,
) -> Result<(), ApiError> {
    let is_settled = i32::try_from(observed.machines.len()) == Ok(observed.replicas);
    if !is_settled {
        return Ok(());
    }
    for machine in &observed.machines {
        if capi::is_deleting(machine) {
            continue;
        }
        let is_chosen = machine.metadata.name == plan.machine_to_remove;
        let new_mark = match machine.annotations().get(DELETE_MACHINE_ANNOTATION) {
            None if is_chosen => Some(MARK),
            Some(mark) if !is_chosen && mark == MARK => None,
            _ => continue,
        };
        let patch = json!({"metadata": {"annotations": {DELETE_MACHINE_ANNOTATION: new_mark}}});
        namespace.objects().patch(machine, patch).await?;
    }
    Ok(())
}

async fn set_replicas(
    context: &Context<'_, PoolAutoscaler>,
    target: &MachineDeployment,
    plan: &Plan,
) -> Result<(), ApiError> {
    let Some(decision) = &plan.decision else {
        return Ok(());
    };
    let patch = json!({"spec": {"replicas": decision.replicas}});
    context.namespace.objects().patch(target, patch).await?;
    let reason = if plan.machine_to_remove.is_some() {
        "ScaleDown"
    } else {
        "ScaleUp"
    };
    context.publish(reason, decision.note.clone()).await;
    Ok(())
}
