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

use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;
use serde_json::json;
use tokio::task::spawn_blocking;

pub use namespace::MARK;
use observe::{Observed, SystemNamespace};
use plan::{Plan, Step};
use report::{Failure, READY, Report, State, Topic};

use crate::api::tenancy::VirtualCluster;
use crate::controllers::{Error, publish_event, publish_warnings};
use crate::hosted::{DesiredObjects, ManagementReader, Write};
use crate::objects::Namespace;

const FINALIZER: &str = "tenancy.x-k8s.io/quorate";

/// The requeue delay while waiting. Watches report nearly everything, but not
/// a namespace or an object that lacks our label.
const REQUEUE_WHILE_WAITING: Duration = Duration::from_secs(30);
/// The requeue delay of a running cluster. No watch reports changes to nodes.
const REQUEUE_WHILE_RUNNING: Duration = Duration::from_secs(600);

/// Returns when the next pass is needed at the latest.
pub async fn reconcile(
    parent_namespace: &Namespace,
    name: &str,
    management: &ManagementReader,
) -> Result<Option<Duration>, Error> {
    let Some(cluster) = parent_namespace
        .objects::<VirtualCluster>()
        .get(name)
        .await?
    else {
        return Ok(None);
    };
    let tenant_namespace = parent_namespace.sibling(namespace::name(&cluster));
    let mut observed = Observed::read(
        &tenant_namespace,
        cluster,
        management.read(parent_namespace, Timestamp::now()).await?,
    )
    .await?;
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
        Some(step) => act(parent_namespace, &tenant_namespace, &observed, step, now).await,
        None => Ok(()),
    };
    if let Some(error) = result.as_ref().err().filter(|error| !error.is_routine()) {
        report.state = State::Failed(Failure::Step(error.to_string()));
    }
    publish(parent_namespace, &observed.cluster, &report, now).await?;
    result?;
    let delay = if matches!(report.state, State::Running | State::Held(..)) {
        REQUEUE_WHILE_RUNNING
    } else {
        REQUEUE_WHILE_WAITING
    };
    Ok(Some(renewal.map_or(delay, |time| {
        now.duration_until(time).unsigned_abs().min(delay)
    })))
}

async fn act(
    parent_namespace: &Namespace,
    tenant_namespace: &Namespace,
    observed: &Observed,
    step: Step,
    now: Timestamp,
) -> Result<(), Error> {
    let cluster = &observed.cluster;
    let namespaces = parent_namespace.global();
    let announce = async |verb: &str, what: String| {
        publish_event(parent_namespace, cluster, EventType::Normal, verb, what).await
    };
    let writes: Vec<Write> = match step {
        Step::SetFinalizers(finalizers) => {
            return Ok(parent_namespace
                .objects()
                .patch(cluster, json!({"metadata": {"finalizers": finalizers}}))
                .await?);
        }
        Step::Record(record) => {
            let annotations = json!({record::ANNOTATION: json!(record).to_string()});
            return Ok(parent_namespace
                .objects()
                .patch(cluster, json!({"metadata": {"annotations": annotations}}))
                .await?);
        }
        Step::CreateNamespace => {
            namespaces.create(&namespace::build(cluster)).await?;
            announce(
                "Create",
                format!("Create Namespace {}", tenant_namespace.name),
            )
            .await;
            return Ok(());
        }
        Step::DeleteNamespace => {
            namespaces
                .delete(
                    observed
                        .owned_namespace()
                        .ok_or(crate::engine::NotObserved("its namespace"))?,
                )
                .await?;
            announce(
                "Delete",
                format!("Delete Namespace {}", tenant_namespace.name),
            )
            .await;
            return Ok(());
        }
        Step::Generate(keys) => {
            let generate = move || {
                keys.into_iter()
                    .map(|key| key.generate(now))
                    .collect::<Result<Vec<_>, _>>()
            };
            let secrets = spawn_blocking(generate).await??;
            let ownership = namespace::ownership(cluster, observed.owned_namespace());
            let mut desired = DesiredObjects::new(&observed.live_objects, &ownership, now);
            for secret in secrets {
                desired.want_once(secret);
            }
            desired.writes
        }
        Step::Write(writes) => writes,
    };
    for write in writes {
        write.carry_out(tenant_namespace).await?;
        announce(write.verb(), write.to_string()).await;
    }
    Ok(())
}

/// Writes the status and publishes events. The status lists the notes already announced, so none is repeated.
async fn publish(
    parent_namespace: &Namespace,
    cluster: &VirtualCluster,
    report: &Report,
    now: Timestamp,
) -> Result<(), Error> {
    let old = cluster.status.clone().unwrap_or_default();
    let new = report.status(cluster, now);
    if new == old {
        return Ok(());
    }
    parent_namespace
        .objects()
        .patch_status(cluster, &new)
        .await?;
    for note in report.new_notes(&old) {
        let kind = if note.topic == Topic::Translated {
            EventType::Normal
        } else {
            EventType::Warning
        };
        publish_event(
            parent_namespace,
            cluster,
            kind,
            note.topic.reason().as_str(),
            note.line(),
        )
        .await;
    }
    publish_warnings(
        parent_namespace,
        cluster,
        &[READY],
        [&old.conditions, &new.conditions],
    )
    .await;
    if let (State::Held(..), Some(reason), Some(message)) =
        (&report.state, &new.reason, &new.message)
        && new.message != old.message
    {
        publish_event(
            parent_namespace,
            cluster,
            EventType::Warning,
            reason,
            message.clone(),
        )
        .await;
    }
    Ok(())
}
