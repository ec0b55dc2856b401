//! Who owns the Machines and Secrets, and so what the garbage collector may take.
//!
//! A foreground deletion has the garbage collector delete an object's dependents, whatever
//! finalizers the object has. It spares those that have another owner. So under a control plane, the
//! Cluster also owns all that cannot be made again. Owner references also decide what
//! `clusterctl move` carries.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::MachineGroup;
use crate::api::capi::{self, Cluster, Machine};
use crate::api::names::{self, ClusterSecret};
use crate::engine::{Action, EtcdState};
use crate::objects::{self, Handle, Owner};

/// The Secrets that the Cluster also owns.
const CO_OWNED: [ClusterSecret; 10] = [
    ClusterSecret::Record,
    ClusterSecret::Ca,
    ClusterSecret::PeerCa,
    ClusterSecret::CaCopy,
    ClusterSecret::CaCertificate,
    ClusterSecret::ApiServerClient,
    ClusterSecret::Follower,
    ClusterSecret::KubernetesCa,
    ClusterSecret::FrontProxyCa,
    ClusterSecret::ServiceAccountKeys,
];

/// The Secrets of which one without any owner tells of `--cascade=orphan`.
const TELL_OF_ORPHANING: [ClusterSecret; 4] = [
    ClusterSecret::Init,
    ClusterSecret::Kubeconfig,
    ClusterSecret::Record,
    ClusterSecret::KubernetesCa,
];

/// Returns the Cluster as a second owner, if it has a control plane.
pub(super) fn co_owner(cluster: &Cluster) -> Option<OwnerReference> {
    cluster
        .spec
        .control_plane_ref
        .is_some()
        .then(|| objects::reference(cluster, false))
}

/// Returns the owners that a Secret should have.
pub fn owners_of(owner: &Owner, which: ClusterSecret) -> Vec<OwnerReference> {
    if CO_OWNED.contains(&which) {
        owner.with_co_owner()
    } else {
        vec![owner.reference.clone()]
    }
}

/// Whether the object was deleted with `--cascade=orphan`.
///
/// That leaves a finalizer until the garbage collector has taken the owner references away.
/// Afterwards a Secret without any owner tells, since every other kind of deletion takes such a
/// Secret along or leaves its owner in place. This is why the endpoints and the kubeconfig, which
/// can be made again, never have the Cluster as a second owner.
pub fn is_orphaned(object: &impl ResourceExt, secrets: &[Secret]) -> bool {
    if objects::has_finalizer(object, "orphan") {
        return true;
    }
    let Some(cluster) = capi::cluster_name(object) else {
        return false;
    };
    let telling = TELL_OF_ORPHANING.map(|which| which.name(cluster));
    secrets
        .iter()
        .any(|secret| telling.contains(&secret.name_any()) && secret.owner_references().is_empty())
}

/// Gives the owner its finalizer, and its Cluster's label and owner reference.
pub fn claim<K: Resource<DynamicType = ()>>(
    object: &K,
    cluster: &Cluster,
    finalizer: &str,
) -> Option<Action> {
    let patch = claim_patch(object, cluster, finalizer)?;
    let description = format!("Tie the {} to its Cluster", K::kind(&()));
    Some(Action::patch(
        "Claim",
        Handle::of(object),
        patch,
        description,
    ))
}

/// Returns the patch of [`claim`], unless the object has all three.
pub fn claim_patch(object: &impl Resource, cluster: &Cluster, finalizer: &str) -> Option<Value> {
    let is_labelled =
        object.labels().get(names::CLUSTER_NAME_LABEL) == cluster.metadata.name.as_ref();
    let is_owned = objects::is_owned_by(object, cluster);
    if is_labelled && is_owned && objects::has_finalizer(object, finalizer) {
        return None;
    }
    let mut patch = objects::add_finalizer_patch(object, finalizer);
    patch["metadata"]["labels"] = json!({names::CLUSTER_NAME_LABEL: cluster.name_any()});
    // Under a ClusterClass the Cluster is the controller already, and must stay that.
    if !is_owned {
        let owners = objects::owners_with(object, objects::reference(cluster, false));
        patch["metadata"]["ownerReferences"] = json!(owners);
    }
    Some(patch)
}

/// Gives the first Machine, Secret or template that lacks an owner that owner.
pub(super) fn own(group: &MachineGroup) -> Option<Action> {
    let staying = group
        .hosts()
        .filter(|(_, host)| host.stays())
        .map(|(machine, _)| &machine.parts);
    // A Machine that a restore has left to the user may be there for long, and has data.
    for parts in staying.chain(&group.left_to_user) {
        let owner = &group.etcd.owner;
        let is_ours = parts.machine.labels().contains_key(owner.label);
        if is_ours && let Some(action) = own_machine(owner, &parts.machine) {
            return Some(action);
        }
    }
    own_secret(&group.etcd).or_else(|| own_template(group))
}

/// Gives a Machine its owners, and the annotations that guard it.
fn own_machine(owner: &Owner, machine: &Machine) -> Option<Action> {
    let new_owners = objects::owners_with_all(machine, &owner.with_co_owner());
    // While etcd moves, a stacked Machine has a member that another object manages.
    let hook = (machine.has_stacked_etcd()).then_some(&names::MEMBER_HOOK_ANNOTATION);
    let guards = || owner.guards.iter().chain(hook);
    let is_guarded = guards().all(|key| machine.annotations().contains_key(*key));
    if new_owners.is_none() && is_guarded {
        return None;
    }
    let owners = new_owners.unwrap_or_else(|| machine.owner_references().to_vec());
    let annotations: BTreeMap<_, _> = guards().map(|key| (key, "")).collect();
    let patch = json!({"metadata": {"ownerReferences": owners, "annotations": annotations}});
    let description = format!("Own Machine {}", machine.name_any());
    Some(Action::patch(
        "Own",
        Handle::of(machine),
        patch,
        description,
    ))
}

fn own_secret(etcd: &EtcdState) -> Option<Action> {
    let co_owned = CO_OWNED.map(|which| etcd.secrets.name(which));
    for secret in &etcd.secrets.ours {
        let name = secret.name_any();
        let new_owners = if co_owned.contains(&name) {
            objects::owners_with_all(secret, &etcd.owner.with_co_owner())
        } else if secret.owner_references().is_empty() && !etcd.owner.is_deleting {
            // The adopted KubeadmControlPlane has to outlast any control plane.
            let is_adoption = name == etcd.secrets.name(ClusterSecret::Adoption);
            let cluster = etcd.owner.co_owner.as_ref().filter(|_| is_adoption);
            Some(vec![cluster.unwrap_or(&etcd.owner.reference).clone()])
        } else {
            None
        };
        if let Some(owners) = new_owners {
            let patch = json!({"metadata": {"ownerReferences": owners}});
            return Some(Action::patch(
                "Own",
                Handle::of(secret),
                patch,
                format!("Own Secret {name}"),
            ));
        }
    }
    None
}

fn own_template(group: &MachineGroup) -> Option<Action> {
    let template = group.template.as_ref().ok()?;
    if objects::is_owned_by(&template.object, &group.cluster) {
        return None;
    }
    let owners = objects::owners_with(&template.object, objects::reference(&group.cluster, false));
    let patch = json!({"metadata": {"ownerReferences": owners}});
    let description = "Make the Cluster an owner of the machine template";
    Some(Action::patch("Own", template.handle(), patch, description))
}
