//! Deleting a fleet.

use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt};
use serde_json::json;

use crate::api::capi::{self, Machine};
use crate::api::condition::{Cause, Severity};
use crate::api::names::{self, ClusterSecret};
use crate::controllers::Error;
use crate::machines::{self, Inventory, Machines, Owner};
use crate::objects::Handle;

pub struct Teardown<'a> {
    pub owner: &'a Owner,
    pub finalizer: &'static str,
    pub cluster_deleting: bool,
    /// What must be gone before any Machine goes, if it is not.
    pub first: Option<String>,
    /// What goes after the Machines.
    pub last: Option<Handle>,
}

/// The Cluster's workers, if it has any. They need their API until they are gone, and the API its etcd.
pub async fn workers(object: &impl ResourceExt, machines: &Machines<'_>) -> Result<Option<String>, Error> {
    let selector = [(names::CLUSTER_NAME_LABEL, Some(capi::cluster_name(object).unwrap_or_default()))];
    let roles = [names::CONTROL_PLANE_LABEL, names::ETCD_CLUSTER_LABEL];
    let is_worker = |machine: &&Machine| roles.iter().all(|key| !machine.labels().contains_key(*key));
    let all = machines.namespace.objects::<Machine>().list(&selector).await?;
    Ok(all.iter().find(is_worker).map(|worker| format!("the workers, such as {}", worker.name_any())))
}

/// Does all that can be done now, and returns what is being waited for.
pub async fn tear_down(
    object: &impl Resource<DynamicType = ()>,
    Teardown { owner, finalizer, cluster_deleting, first, last }: Teardown<'_>,
    machines: &Machines<'_>,
) -> Result<Option<Cause>, Error> {
    let Inventory { machines: parts, leftovers } = machines.list(owner).await?;
    let secrets = machines.namespace.objects::<Secret>().list(&owner.selector()).await?;
    // `kubectl delete --cascade=orphan` leaves this finalizer until it has taken our owner references away. These Secrets
    // then tell, since they have no other owner: any other kind of deletion takes them along or leaves them ours.
    let orphaning = object.finalizers().iter().any(|name| name == "orphan");
    let telling = [ClusterSecret::Record, ClusterSecret::KubernetesCa, ClusterSecret::Kubeconfig];
    let telling = telling.map(|which| capi::cluster_name(object).map(|cluster| which.name(cluster)));
    let disowned = |secret: &Secret| telling.contains(&secret.metadata.name) && secret.owner_references().is_empty();
    let keep = !cluster_deleting && (orphaning || secrets.iter().any(disowned));
    let waiting =
        |what: &str| Ok(Some(Cause::new(Severity::Info, "Deleting", format!("Waiting for the deletion of {what}."))));
    if let Some(first) = first.filter(|_| !keep && !parts.is_empty()) {
        return waiting(&first);
    }

    for seed in &leftovers {
        machines.sweep(seed).await?;
    }
    for machine in parts.iter().map(|parts| &parts.machine) {
        // Releasing is conditional on the Machine as it was read, so it cannot follow our own deletion of it.
        if machines::is_held(machine) {
            machines.release(machine).await?;
        }
        if !keep {
            machines.delete(machine).await?;
        }
    }
    if !keep && !parts.is_empty() {
        return waiting(&parts.iter().map(|parts| parts.machine.name_any()).collect::<Vec<_>>().join(", "));
    }
    if !capi::is_deleting(object) {
        return waiting("the Cluster");
    }

    // The garbage collector would be too late for an owner of the same name that follows at once.
    let doomed: Vec<_> = last.into_iter().chain(secrets.iter().map(Handle::of)).filter(|_| !keep).collect();
    for Handle { resource, object } in doomed {
        machines.namespace.dynamic(&resource).delete(&object).await?;
    }
    let finalizers: Vec<_> = object.finalizers().iter().filter(|name| *name != finalizer).collect();
    if finalizers.len() < object.finalizers().len() {
        let Handle { resource, object } = Handle::of(object);
        machines.namespace.dynamic(&resource).patch(&object, json!({"metadata": {"finalizers": finalizers}})).await?;
    }
    Ok(None)
}
