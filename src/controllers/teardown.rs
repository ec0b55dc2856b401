//! Deletes a control plane or an etcd cluster, and decides when that has to wait.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::driver::{Observation, Reconciled};
use super::{Error, UNWATCHED};
use crate::api::capi::{self, Cluster, Machine};
use crate::api::condition::{Cause, Condition, Conditions, Severity};
use crate::api::names;
use crate::api::reason::Reason;
use crate::machines::{self, Inventory, Machines};
use crate::members::machines::ownership;
use crate::objects::{Handle, Namespace, Owner, has_finalizer, remove_finalizer_patch};

pub const DELETING: &str = "Deleting";

/// A kind whose objects own Machines.
pub(super) trait MachineOwner: Reconciled {
    const FINALIZER: &'static str;
    /// Whether the Machines go as soon as the Cluster is deleted, even if the object is not.
    const GOES_WITH_CLUSTER: bool;

    /// Returns the object as the owner of its Machines.
    fn owner(&self) -> Owner;

    /// Whether the object's own record says that the Cluster's API has answered.
    fn is_initialized(&self) -> bool;

    /// Returns the object's status while it is left alone because of `cause`.
    fn idle_status(&self, cause: Cause, now: Timestamp) -> Self::Status;

    /// Reads what has to be deleted before and after the Machines.
    async fn deletion_order(
        &self,
        cluster: Option<&Cluster>,
        namespace: &Namespace,
    ) -> Result<DeletionOrder, Error>;
}

/// What is deleted before and after an object's Machines.
pub(super) struct DeletionOrder {
    /// What must be gone before any Machine goes, if it is still there.
    pub before_machines: Option<String>,
    /// The object that is deleted once the Machines are gone.
    pub after_machines: Option<Handle>,
}

/// What becomes of an object in this pass.
#[derive(Clone, Copy, Debug, PartialEq)]
enum DeletionDecision {
    /// The object is reconciled as usual: it is not deleted, or its deletion waits for its Cluster.
    Reconcile,
    /// The object is left alone until its next change.
    Wait,
    TearDown,
}

/// Takes the object's deletion as far as it can go. Returns how the pass ends, or nothing if the
/// object is to be reconciled as usual.
pub(super) async fn reconcile_delete<K: MachineOwner, Observed>(
    object: &K,
    cluster: Option<&Cluster>,
    machines: &Machines<'_>,
    now: Timestamp,
) -> Result<Option<Observation<Observed, K::Status>>, Error> {
    let deletion = decide(object, cluster, machines.namespace).await?;
    if deletion == DeletionDecision::Wait {
        return Ok(Some(Observation::Skip {
            recheck_after: Some(UNWATCHED),
        }));
    }
    let goes_with_cluster = K::GOES_WITH_CLUSTER && cluster.is_some_and(capi::is_deleting);
    if deletion == DeletionDecision::Reconcile && !goes_with_cluster {
        return Ok(None);
    }
    let Some(awaited) = tear_down(object, cluster, machines).await? else {
        return Ok(Some(Observation::Skip {
            recheck_after: None,
        }));
    };
    let message = format!("Waiting for the deletion of {awaited}.");
    let cause = Cause::new(Severity::Info, Reason::Deleting, message);
    Ok(Some(Observation::Idle {
        status: object.idle_status(cause, now),
        recheck_after: Some(UNWATCHED),
    }))
}

pub fn is_forced(object: &impl ResourceExt) -> bool {
    object
        .annotations()
        .contains_key(names::FORCE_DELETE_ANNOTATION)
}

/// Whether the Cluster's API has answered, by what Cluster API and the control plane's Machines
/// say.
pub fn has_served(cluster: &Cluster, control_plane: &[Machine]) -> bool {
    let has_node = |machine: &Machine| {
        machine.node_name().is_some() || machine.annotations().contains_key(names::NODE_ANNOTATION)
    };
    cluster
        .status
        .as_ref()
        .is_some_and(|status| status.initialization.control_plane_initialized)
        || control_plane.iter().any(has_node)
}

async fn decide<K: MachineOwner>(
    object: &K,
    cluster: Option<&Cluster>,
    namespace: &Namespace,
) -> Result<DeletionDecision, Error> {
    if !capi::is_deleting(object) {
        return Ok(DeletionDecision::Reconcile);
    }
    let Some(cluster) = cluster else {
        return Ok(DeletionDecision::TearDown);
    };
    if capi::is_deleting(cluster)
        || is_forced(object)
        || !is_in_use(object, cluster, namespace).await?
    {
        return Ok(DeletionDecision::TearDown);
    }
    // Until this finalizer is gone, the garbage collector would delete whatever Quorate makes.
    let was_foreground = remove_finalizer(object, "foregroundDeletion", namespace).await?;
    // Someone who has taken Quorate's finalizer off wants the object gone, and the rest stays with
    // the Cluster.
    if was_foreground || !has_finalizer(object, K::FINALIZER) {
        return Ok(DeletionDecision::Wait);
    }
    Ok(DeletionDecision::Reconcile)
}

/// Rule 10: what has the data or the keys of a Cluster that has served goes only with that Cluster.
async fn is_in_use<K: MachineOwner>(
    object: &K,
    cluster: &Cluster,
    namespace: &Namespace,
) -> Result<bool, Error> {
    let owner = object.owner();
    let name = cluster.name_any();
    let machines = namespace
        .objects::<Machine>()
        .list(&[(names::CLUSTER_NAME_LABEL, Some(&name))])
        .await?;
    let secrets = namespace
        .objects::<Secret>()
        .list(&owner.selector())
        .await?;
    let has_machines = machines
        .iter()
        .any(|machine| machine.labels().get(owner.label) == Some(&owner.reference.name));
    if (secrets.is_empty() && !has_machines) || ownership::is_orphaned(object, &secrets) {
        return Ok(false);
    }
    let control_plane: Vec<_> = machines
        .into_iter()
        .filter(|machine| machine.labels().contains_key(names::CONTROL_PLANE_LABEL))
        .collect();
    // An API server that is only just starting may be the first to use a dedicated etcd.
    let is_starting = owner.label == names::ETCD_CLUSTER_LABEL && !control_plane.is_empty();
    Ok(object.is_initialized() || is_starting || has_served(cluster, &control_plane))
}

/// Sets the condition `Deleting` of an object that is reconciled as usual. If such an object has
/// been deleted, its deletion waits for its Cluster.
pub fn set_deleting_condition(object: &impl ResourceExt, conditions: &mut Conditions) {
    let cause = capi::is_deleting(object).then(|| {
        let message = format!(
            "The deletion waits, since Cluster {} would lose its data or its keys. All goes on as before, and it finishes \
             when the Cluster is deleted. To take it back, delete this again with --cascade=orphan and apply it anew. To \
             destroy the data now, annotate this with {}.",
            capi::cluster_name(object).unwrap_or_default(),
            names::FORCE_DELETE_ANNOTATION
        );
        Cause::new(Severity::Warning, Reason::InUse, message)
    });
    conditions.set_abnormal(DELETING, cause);
}

/// Whether the condition says that its object's deletion waits for the Cluster.
pub fn is_deletion_blocked(condition: &Condition) -> bool {
    condition.kind == DELETING && condition.has_reason(Reason::InUse)
}

/// Describes the Cluster's workers, if it has any. Workers need their API until they are gone, and
/// the API needs its etcd.
pub(super) async fn remaining_workers(
    object: &impl ResourceExt,
    namespace: &Namespace,
) -> Result<Option<String>, Error> {
    let cluster_name = capi::cluster_name(object).unwrap_or_default();
    let selector = [(names::CLUSTER_NAME_LABEL, Some(cluster_name))];
    for machine in namespace.objects::<Machine>().list(&selector).await? {
        let labels = machine.labels();
        if !labels.contains_key(names::CONTROL_PLANE_LABEL)
            && !labels.contains_key(names::ETCD_CLUSTER_LABEL)
        {
            return Ok(Some(format!("the workers, such as {}", machine.name_any())));
        }
    }
    Ok(None)
}

/// Deletes all that can be deleted now. Returns what has to be deleted before the rest can be.
async fn tear_down<K: MachineOwner>(
    object: &K,
    cluster: Option<&Cluster>,
    machines: &Machines<'_>,
) -> Result<Option<String>, Error> {
    let namespace = machines.namespace;
    let owner = object.owner();
    let order = object.deletion_order(cluster, namespace).await?;
    let inventory = machines.list(&owner).await?;
    let secrets = namespace
        .objects::<Secret>()
        .list(&owner.selector())
        .await?;

    let cluster_is_deleting = cluster.is_some_and(capi::is_deleting);
    let orphans = !cluster_is_deleting && ownership::is_orphaned(object, &secrets);
    let forced = !cluster_is_deleting && is_forced(object);
    let waits_for_machines = !orphans && !inventory.machines.is_empty();
    if waits_for_machines && !forced && order.before_machines.is_some() {
        return Ok(order.before_machines);
    }

    let_machines_go(&inventory, orphans, machines).await?;
    if waits_for_machines {
        let names: Vec<_> = inventory
            .machines
            .iter()
            .map(|parts| parts.machine.name_any())
            .collect();
        return Ok(Some(names.join(", ")));
    }
    if !capi::is_deleting(object) {
        return Ok(Some("the Cluster".into()));
    }

    // The garbage collector would be too late for an owner of the same name that follows at once.
    if !orphans {
        if let Some(dependent) = &order.after_machines {
            delete_dependent(dependent, forced, namespace).await?;
        }
        for secret in &secrets {
            let Handle { resource, object } = Handle::of(secret);
            namespace.dynamic(&resource).delete(&object).await?;
        }
    }
    remove_finalizer(object, K::FINALIZER, namespace).await?;
    Ok(None)
}

/// Removes the Machines' pre-terminate hooks, and deletes the Machines unless the user `orphans`
/// them.
async fn let_machines_go(
    inventory: &Inventory,
    orphans: bool,
    machines: &Machines<'_>,
) -> Result<(), Error> {
    for leftover in &inventory.leftovers {
        machines.delete_leftover(leftover).await?;
    }
    for parts in &inventory.machines {
        // Removing the hook is conditional on the Machine as it was read, so it cannot follow the
        // Machine's deletion.
        if machines::has_pre_terminate_hook(&parts.machine) {
            machines.remove_pre_terminate_hook(&parts.machine).await?;
        }
        if !orphans {
            machines.delete(&parts.machine).await?;
        }
    }
    Ok(())
}

/// Deletes the etcd that a control plane has created. Forcing the control plane's deletion also
/// forces this one.
async fn delete_dependent(
    dependent: &Handle,
    forced: bool,
    namespace: &Namespace,
) -> Result<(), Error> {
    let api = namespace.dynamic(&dependent.resource);
    if forced && !is_forced(&dependent.object) {
        let patch = json!({"metadata": {"annotations": {names::FORCE_DELETE_ANNOTATION: ""}}});
        api.patch(&dependent.object, patch).await?;
    }
    Ok(api.delete(&dependent.object).await?)
}

/// Removes a finalizer, and returns whether the object had it.
pub async fn remove_finalizer(
    object: &impl Resource<DynamicType = ()>,
    finalizer: &str,
    namespace: &Namespace,
) -> Result<bool, Error> {
    if !has_finalizer(object, finalizer) {
        return Ok(false);
    }
    let patch = remove_finalizer_patch(object, finalizer);
    let Handle { resource, object } = Handle::of(object);
    namespace.dynamic(&resource).patch(&object, patch).await?;
    Ok(true)
}
