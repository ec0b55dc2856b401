//! Deleting an etcd cluster, because its EtcdadmCluster or its Cluster is being deleted.
//!
//! A Cluster waits for all its Machines and deletes only those that it owns itself. So we cannot wait for the garbage
//! collector to get to the EtcdadmCluster: that happens only once the Cluster is gone.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use crate::api::condition::{Cause, Severity};
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::names::ClusterSecret;
use crate::api::{capi, names};
use crate::controllers::Error;
use crate::machines::{self, Inventory, Machines};
use crate::objects;

/// Does all that can be done now, and returns what is being waited for.
pub async fn tear_down(
    object: &EtcdadmCluster,
    cluster_deleting: bool,
    machines: &Machines<'_>,
) -> Result<Option<Cause>, Error> {
    let Inventory { machines: parts, leftovers } = machines.list(&object.name_any()).await?;
    let api = machines.namespace.objects::<Secret>();
    let secrets = api.list(&objects::of_etcd_cluster(&object.name_any())).await?;
    // `kubectl delete --cascade=orphan` leaves this finalizer until it has taken our owner references away. The record
    // then tells, since it has no other owner: any other kind of deletion takes it along or leaves it ours.
    let orphaning = object.finalizers().iter().any(|name| name == "orphan");
    let record = capi::cluster_name(object).map(|cluster| ClusterSecret::Record.name(cluster));
    let disowned = secrets.iter().any(|secret| secret.metadata.name == record && secret.owner_references().is_empty());
    let keep = !cluster_deleting && (orphaning || disowned);

    for config in &leftovers {
        machines.sweep(config).await?;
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
    let waiting = |message: String| Ok(Some(Cause::new(Severity::Info, "Deleting", message)));
    if !keep && !parts.is_empty() {
        let names: Vec<_> = parts.iter().map(|parts| parts.machine.name_any()).collect();
        return waiting(format!("Waiting for the deletion of {}.", names.join(", ")));
    }
    if !capi::is_deleting(object) {
        return waiting("Waiting for the deletion of the Cluster.".into());
    }

    // The garbage collector would be too late for an EtcdadmCluster of the same name that follows at once.
    for secret in secrets.iter().filter(|_| !keep) {
        api.delete(secret).await?;
    }
    let finalizers: Vec<_> = object.finalizers().iter().filter(|name| *name != names::FINALIZER).collect();
    if finalizers.len() < object.finalizers().len() {
        machines.namespace.objects().patch(object, json!({"metadata": {"finalizers": finalizers}})).await?;
    }
    Ok(None)
}
