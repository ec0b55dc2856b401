//! Judges deletions (rule 10): of an etcd or a control plane under its Cluster, and of the Cluster itself.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate::api::capi::{Cluster, Machine};
use quorate::api::reason::Reason;

use super::{Verdict, fail, judge, require, status};
use crate::model::World;
use crate::model::api::FOREGROUND_DELETION;
use crate::model::api::Kind;
use crate::model::capi::{CLUSTER, WORKER, is_deleted};
use crate::model::desired::Subject;
use crate::model::kinds::OWNER_LABELS;

/// What the user has done to the EtcdadmCluster or the control plane.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Owner {
    #[default]
    Present,
    /// The object was deleted while the Cluster needs it.
    Deleted,
    /// A hosted control plane that has no workers was deleted. Its pods go and its data stays, until it is applied again.
    Removed,
    /// The object was deleted by force, with all its data, and applied again.
    MadeAgain,
}

/// Secrets that cannot be made again.
const IRREPLACEABLE_SECRETS: [&str; 7] = [
    "c-etcd",
    "c-etcd-record",
    "c-managed-etcd",
    "c-managed-etcd-peer",
    "c-ca",
    "c-proxy",
    "c-sa",
];

pub fn owner_written(world: &mut World, new: &impl ResourceExt) {
    judge(world, |world| {
        let is_held = !is_deleted(new)
            || new
                .finalizers()
                .iter()
                .any(|name| name != FOREGROUND_DELETION);
        require!(
            world.checker.owner != Owner::Deleted || is_held,
            "rule 10",
            "its deletion was let through"
        );
        Ok(())
    });
}

/// Checks that nothing which the API needs is taken away from a worker, because its Cluster or its control plane is deleted.
pub fn teardown<K: Kind>(world: &mut World, object: &K) {
    // A pass that began before the deletion goes on with its ordinary work.
    let is_known = world
        .script
        .cluster_deleted_at
        .is_some_and(|time| time < world.checker.pass_start);
    let stops_hosted_api = K::NAME == "Deployment" && world.checker.owner == Owner::Deleted;
    if (is_known || stops_hosted_api) && world.api.get::<Machine>(WORKER).is_some() {
        let text = format!(
            "{} {} had to go while a worker needed the API",
            K::NAME,
            object.name_any()
        );
        fail(world, "rule 10", text);
    }
}

pub fn secret_deleted(world: &mut World, secret: &Secret) {
    let name = secret.name_any();
    if IRREPLACEABLE_SECRETS.contains(&name.as_str()) {
        teardown(world, secret);
    }
    judge(world, |world| {
        let is_copy = name == "c-managed-etcd"
            && world.secret_text("c-etcd", "tls.key") == world.secret_text(&name, "tls.key");
        require!(
            is_copy || !IRREPLACEABLE_SECRETS.contains(&name.as_str()),
            "rule 10",
            "Secret {name} was deleted under a live Cluster"
        );
        Ok(())
    });
}

/// Checks that, outside a restore, the hook comes off only a Machine that has been deleted.
pub(super) fn release(machine: &Machine) -> Verdict {
    require!(
        is_deleted(machine),
        "rule 10",
        "{} lost its hook under a live Cluster",
        machine.name_any()
    );
    Ok(())
}

/// Judges the creation of a Secret or a Machine.
pub(super) fn creation(world: &World) -> Verdict {
    require!(
        world.checker.owner != Owner::MadeAgain,
        "rule 10",
        "an empty etcd is being made for a cluster with data"
    );
    Ok(())
}

/// Judges an object that the garbage collector is about to take, in a foreground deletion.
pub fn collected(world: &mut World, kind: &str, name: &str) {
    judge(world, |_| {
        let is_needed = match kind {
            "Secret" => IRREPLACEABLE_SECRETS.contains(&name),
            "Deployment"
            | "EtcdadmCluster"
            | "Machine"
            | "PersistentVolumeClaim"
            | "Service"
            | "StatefulSet" => true,
            _ => false,
        };
        require!(
            !is_needed,
            "rule 10",
            "the garbage collector took {kind} {name}"
        );
        Ok(())
    });
}

/// Judges the end of a history whose etcd was made again.
pub(super) fn outcome_when_made_again(world: &World) -> Verdict {
    require!(
        status::is_unready_for(world, Subject::Etcd, Reason::RecordMissing),
        "rule 10",
        "status does not ask for a restore"
    );
    Ok(())
}

/// Checks that a deleted Cluster has gone, with all that Quorate has made for it.
pub(super) fn outcome_without_cluster(world: &World) -> Verdict {
    require!(
        world.api.get::<Cluster>(CLUSTER).is_none(),
        "deletion",
        "the Cluster is still there"
    );
    for (kind, metadata) in world.api.metadata() {
        let is_ours = metadata
            .labels
            .iter()
            .flatten()
            .any(|(key, _)| OWNER_LABELS.contains(&key.as_str()));
        let has_finalizer = metadata
            .finalizers
            .as_ref()
            .is_some_and(|names| !names.is_empty());
        let name = metadata.name.as_deref().unwrap_or_default();
        let is_on_dead_node = world
            .hosts
            .iter()
            .any(|host| host.destroyed && name.starts_with(&host.name));
        let is_stuck = is_on_dead_node
            && metadata.deletion_timestamp.is_some()
            && matches!(kind, "Pod" | "PersistentVolumeClaim");
        require!(
            is_stuck || !(is_ours || has_finalizer),
            "deletion",
            "{kind} {name} is left"
        );
    }
    Ok(())
}
