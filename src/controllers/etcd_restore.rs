//! Ties an EtcdRestore to its Cluster. The controller of that Cluster's etcd carries it out, and
//! writes its status from then on.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::events::EventType;
use serde_json::json;

use super::driver::{self, Reconciled};
use super::{Error, UNWATCHED, publish_event};
use crate::api::capi::{self, Cluster};
use crate::api::condition::Condition;
use crate::api::condition::{Cause, Conditions, Severity};
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::names::{self, ClusterSecret};
use crate::api::reason::Reason;
use crate::api::restore::EtcdRestore;
use crate::engine::{EtcdState, restore};
use crate::members::Executor;
use crate::objects::{self, Namespace};

/// Returns when the next pass is needed.
pub async fn reconcile(namespace: &Namespace, name: &str) -> Result<Option<Duration>, Error> {
    let api = namespace.objects::<EtcdRestore>();
    let Some(object) = api
        .get(name)
        .await?
        .filter(|object| !capi::is_deleting(object))
    else {
        return Ok(None);
    };
    let name = &object.spec.cluster_name;
    let cluster = namespace.objects::<Cluster>().get(name).await?;

    // The label wakes the other controller. The owner has it moved and deleted with the Cluster.
    let mut metadata = json!({"labels": {names::CLUSTER_NAME_LABEL: name}});
    let unowned = cluster
        .as_ref()
        .filter(|cluster| !objects::is_owned_by(&object, *cluster) && !capi::is_deleting(*cluster));
    if let Some(cluster) = unowned {
        metadata["ownerReferences"] = json!(objects::owners_with(
            &object,
            objects::reference(cluster, false)
        ));
    }
    if unowned.is_some() || object.labels().get(names::CLUSTER_NAME_LABEL) != Some(name) {
        return Ok(api
            .patch(&object, json!({"metadata": metadata}))
            .await
            .map(|()| None)?);
    }

    let (reason, problem) = match &cluster {
        _ if object.outcome().is_some() => return Ok(None),
        None => (Reason::ClusterNotFound, "does not exist in this namespace"),
        Some(cluster) if capi::is_paused(cluster, Some(cluster)) => (Reason::Paused, "is paused"),
        Some(cluster) if has_etcd(namespace, cluster).await? => return Ok(None),
        Some(_) => (Reason::WaitingForEtcd, "has no etcd yet that Quorate runs"),
    };
    let mut status = object.status.clone().unwrap_or_default();
    status.observed_generation = object.metadata.generation;
    let cause = Cause::new(Severity::Info, reason, format!("Cluster {name} {problem}."));
    Conditions::new(&mut status.conditions, Timestamp::now()).set("Ready", Some(cause));
    if object.status.as_ref() != Some(&status) {
        api.patch_shared_status(&object, json!(status)).await?;
    }
    Ok(Some(UNWATCHED))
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

impl Reconciled for EtcdRestore {
    const WARNINGS_AS_EVENTS: &'static [&'static str] = &["Ready"];

    fn conditions(status: &Self::Status) -> &[Condition] {
        &status.conditions
    }

    fn conditions_mut(status: &mut Self::Status) -> &mut Vec<Condition> {
        &mut status.conditions
    }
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
