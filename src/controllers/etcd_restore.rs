//! Ties an EtcdRestore to its Cluster. The controller of that Cluster's etcd carries it out, and
//! writes its status from then on.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::events::EventType;
use serde_json::{Value, json};

use super::driver::{self, Conclusion, Context, Controller, Reconciled};
use super::{Error, Next, UNWATCHED, publish_event};
use crate::api::capi::{self, Cluster};
use crate::api::condition::{Cause, Condition, Conditions, Severity};
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::names::{self, ClusterSecret};
use crate::api::reason::Reason;
use crate::api::restore::EtcdRestore;
use crate::engine::{EtcdState, restore};
use crate::members::Executor;
use crate::objects::server::Precondition;
use crate::objects::{self, Namespace};

pub async fn reconcile(namespace: &Namespace, name: &str) -> Result<Next, Error> {
    driver::reconcile(Pass, namespace, name, Timestamp::now()).await
}

impl Reconciled for EtcdRestore {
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

    fn cluster_name(&self) -> Option<&str> {
        Some(&self.spec.cluster_name)
    }
}

struct Pass;

impl Controller for Pass {
    type Object = EtcdRestore;

    const STATUS_PRECONDITION: Precondition = Precondition::SameVersion;

    /// A pause stops the controller that carries out the restore. This controller goes on, so that
    /// a restore is moved with its paused Cluster.
    fn is_paused(&self, _: &EtcdRestore, _: Option<&Cluster>) -> bool {
        false
    }

    async fn reconcile(
        &mut self,
        context: Context<'_, EtcdRestore>,
    ) -> Result<Conclusion<EtcdRestore>, Error> {
        let object = context.object;
        if let Some(patch) = link_to_cluster(object, context.cluster.as_ref()) {
            context.patch(patch).await?;
            return Ok(Conclusion::without_status(None));
        }
        if object.outcome().is_some() {
            return Ok(Conclusion::without_status(None));
        }
        let (reason, problem) = match &context.cluster {
            None => (Reason::ClusterNotFound, "does not exist in this namespace"),
            Some(cluster) if capi::is_paused(cluster, Some(cluster)) => {
                (Reason::Paused, "is paused")
            }
            Some(cluster) if has_etcd(context.namespace, cluster).await? => {
                return Ok(Conclusion::without_status(None));
            }
            Some(_) => (Reason::WaitingForEtcd, "has no etcd yet that Quorate runs"),
        };
        let name = &object.spec.cluster_name;
        let cause = Cause::new(Severity::Info, reason, format!("Cluster {name} {problem}."));
        let mut status = object.status.clone().unwrap_or_default();
        status.observed_generation = object.metadata.generation;
        Conditions::new(&mut status.conditions, context.now).set("Ready", Some(cause));
        Ok(Conclusion::new(status, Some(UNWATCHED)))
    }
}

/// Returns the patch that gives the restore its Cluster's label and owner reference, if it lacks
/// either. The label wakes the other controller. The owner has the restore moved and deleted with
/// the Cluster.
fn link_to_cluster(object: &EtcdRestore, cluster: Option<&Cluster>) -> Option<Value> {
    let name = &object.spec.cluster_name;
    let mut metadata = json!({"labels": {names::CLUSTER_NAME_LABEL: name}});
    if let Some(cluster) = cluster
        && !objects::is_owned_by(object, cluster)
        && !capi::is_deleting(cluster)
    {
        let owner = objects::reference(cluster, false);
        metadata["ownerReferences"] = json!(objects::owners_with(object, owner));
    } else if object.labels().get(names::CLUSTER_NAME_LABEL) == Some(name) {
        return None;
    }
    Some(json!({"metadata": metadata}))
}

/// Whether another controller reports on the restore. The controller of an etcd in pods does so
/// even before it has a record.
async fn has_etcd(namespace: &Namespace, cluster: &Cluster) -> Result<bool, Error> {
    if let Some(reference) = cluster
        .spec
        .control_plane_ref
        .as_ref()
        .filter(|reference| reference.is::<QuorateHostedControlPlane>())
    {
        let control_plane = namespace
            .objects::<QuorateHostedControlPlane>()
            .get(&reference.name)
            .await?;
        if control_plane.is_some_and(|control_plane| control_plane.spec.etcd.is_pods()) {
            return Ok(true);
        }
    }
    Ok(namespace
        .objects::<Secret>()
        .get(&ClusterSecret::Record.name(&cluster.name_any()))
        .await?
        .is_some())
}

/// Writes the status of a cluster's EtcdRestores, and stops a transfer that none of them needs. The
/// controller of the cluster's etcd calls this. `progress` is from its plan.
pub async fn report(
    etcd: &EtcdState,
    progress: Option<&Cause>,
    executor: Executor<'_>,
) -> Result<(), Error> {
    if !etcd.needs_transfer() {
        executor.transfer_task.cancel();
    }
    for (object, status) in restore::statuses(etcd, progress, executor.now) {
        driver::write_status(executor.namespace, object, &status).await?;
        let old = object
            .status
            .as_ref()
            .map_or(&[][..], EtcdRestore::conditions);
        if let Some((reason, note)) = restore::step_event(old, &status.conditions) {
            publish_event(
                executor.namespace,
                object,
                EventType::Normal,
                reason,
                note.into(),
            )
            .await;
        }
    }
    Ok(())
}
