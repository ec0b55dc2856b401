//! VirtualClusters: each runs the manifests of a ClusterVersion in a namespace of its own.

mod blueprint;
mod claim;
mod exposure;
mod immutable;
mod namespace;
mod network;
mod observe;
mod plan;
mod record;
mod report;
mod rolling;
mod secrets;
#[cfg(test)]
mod tests;
mod validation;
mod version;

use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use tokio::task::spawn_blocking;

pub use namespace::MARK;
use observe::{Observed, SystemNamespace};
use plan::{Plan, Step};
use report::{Failure, READY, Report, State};
use secrets::Key;

use crate::api::condition::Condition;
use crate::api::tenancy::VirtualCluster;
use crate::controllers::driver::{self, Conclusion, Context, Controller, Reconciled};
use crate::controllers::{Error, Next};
use crate::engine::action::required;
use crate::hosted::{DesiredObjects, ManagementReader, Write};
use crate::objects::{Namespace, add_finalizer_patch, remove_finalizer_patch};

const FINALIZER: &str = "tenancy.x-k8s.io/quorate";

/// The requeue delay while waiting. Watches report nearly everything, but not
/// a namespace or an object that lacks our label.
const REQUEUE_WHILE_WAITING: Duration = Duration::from_secs(30);
/// The requeue delay of a running cluster. No watch reports changes to nodes.
const REQUEUE_WHILE_RUNNING: Duration = Duration::from_secs(600);

pub async fn reconcile(
    parent_namespace: &Namespace,
    name: &str,
    management: &ManagementReader,
) -> Result<Next, Error> {
    let pass = Pass { management };
    driver::reconcile(pass, parent_namespace, name, Timestamp::now()).await
}

impl Reconciled for VirtualCluster {
    const WARNINGS_AS_EVENTS: &'static [&'static str] = &[READY];

    fn conditions(status: &Self::Status) -> &[Condition] {
        &status.conditions
    }

    fn conditions_mut(status: &mut Self::Status) -> &mut Vec<Condition> {
        &mut status.conditions
    }

    /// A VirtualCluster is no part of Cluster API, and has no Cluster.
    fn cluster_name(&self) -> Option<&str> {
        None
    }
}

struct Pass<'a> {
    management: &'a ManagementReader,
}

impl Controller for Pass<'_> {
    type Object = VirtualCluster;

    async fn reconcile_paused(
        &mut self,
        context: Context<'_, VirtualCluster>,
    ) -> Result<Conclusion<VirtualCluster>, Error> {
        let cluster = context.object;
        let namespaces = context.namespace.global::<core::Namespace>();
        let found = namespaces.get(&namespace::name(cluster)).await?;
        let owned = found.filter(|found| namespace::belongs_to(found, cluster));
        let report = Report::new(State::Paused, owned.map(|owned| owned.name_any()));
        let status = report.status(cluster, context.now);
        Ok(Conclusion::new(status, Some(REQUEUE_WHILE_WAITING)))
    }

    async fn reconcile(
        &mut self,
        context: Context<'_, VirtualCluster>,
    ) -> Result<Conclusion<VirtualCluster>, Error> {
        let cluster = context.object;
        let tenant_namespace = context.namespace.sibling(namespace::name(cluster));
        let management = self.management.read(context.namespace, context.now).await?;
        let mut observed = Observed::read(&tenant_namespace, cluster.clone(), management).await?;
        let now = Timestamp::now();
        if let Some(access) = plan::api_access(&observed, now) {
            observed.kube_system = SystemNamespace::read(&access).await;
        }

        let Plan {
            step,
            mut report,
            renewal,
        } = plan::plan(&observed, now);
        let result = match step {
            Some(step) => take_step(&context, &tenant_namespace, &observed, step, now).await,
            None => Ok(()),
        };
        if let Err(error) = &result
            && !error.is_routine()
        {
            report.state = State::Failed(Failure::Step(error.to_string()));
        }

        let status = report.status(cluster, now);
        let next = Next {
            after: Some(requeue_after(&report.state, renewal, now)),
            ..Next::default()
        };
        Ok(Conclusion {
            events: report.events(cluster, &status),
            status: Some(status),
            next: result.map(|()| next),
        })
    }
}

fn requeue_after(state: &State, renewal: Option<Timestamp>, now: Timestamp) -> Duration {
    let delay = match state {
        State::Running | State::EtcdOutdated(..) => REQUEUE_WHILE_RUNNING,
        _ => REQUEUE_WHILE_WAITING,
    };
    match renewal {
        Some(time) => now.duration_until(time).unsigned_abs().min(delay),
        None => delay,
    }
}

async fn take_step(
    context: &Context<'_, VirtualCluster>,
    tenant_namespace: &Namespace,
    observed: &Observed,
    step: Step,
    now: Timestamp,
) -> Result<(), Error> {
    let namespaces = context.namespace.global::<core::Namespace>();
    match step {
        Step::AddFinalizer => {
            let patch = add_finalizer_patch(&observed.cluster, FINALIZER);
            context.patch(patch).await?;
        }
        Step::RemoveFinalizer => {
            let patch = remove_finalizer_patch(&observed.cluster, FINALIZER);
            context.patch(patch).await?;
        }
        Step::Record(record) => {
            let annotations = json!({record::ANNOTATION: json!(record).to_string()});
            let patch = json!({"metadata": {"annotations": annotations}});
            context.patch(patch).await?;
        }
        Step::CreateNamespace => {
            namespaces.create(&namespace::build(context.object)).await?;
            let note = format!("Create Namespace {}", tenant_namespace.name);
            context.publish("Create", note).await;
        }
        Step::DeleteNamespace => {
            let owned = required(observed.owned_namespace(), "its namespace")?;
            namespaces.delete(owned).await?;
            let note = format!("Delete Namespace {}", tenant_namespace.name);
            context.publish("Delete", note).await;
        }
        Step::Generate(keys) => {
            let writes = generate_keys(observed, keys, now).await?;
            write_all(context, tenant_namespace, writes).await?;
        }
        Step::Write(writes) => write_all(context, tenant_namespace, writes).await?,
    }
    Ok(())
}

/// Generates keys on a thread of their own, and returns the writes that create their Secrets.
async fn generate_keys(
    observed: &Observed,
    keys: Vec<Key>,
    now: Timestamp,
) -> Result<Vec<Write>, Error> {
    let generate = move || {
        keys.into_iter()
            .map(|key| key.generate(now))
            .collect::<Result<Vec<_>, _>>()
    };
    let secrets = spawn_blocking(generate).await??;
    let ownership = namespace::ownership(&observed.cluster, observed.owned_namespace());
    let mut desired = DesiredObjects::new(&observed.live_objects, &ownership, now);
    for secret in secrets {
        desired.want_once(secret);
    }
    Ok(desired.writes)
}

async fn write_all(
    context: &Context<'_, VirtualCluster>,
    tenant_namespace: &Namespace,
    writes: Vec<Write>,
) -> Result<(), Error> {
    for write in writes {
        write.carry_out(tenant_namespace).await?;
        context.publish(write.verb(), write.to_string()).await;
    }
    Ok(())
}
