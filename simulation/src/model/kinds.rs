//! What the API server, the other models and the checker make of a controller's write, kind by kind.

use std::any::Any;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{
    ConfigMap, Namespace, Node, PersistentVolumeClaim, Pod, Secret, Service,
};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use quorate::api::backup::EtcdSnapshot;
use quorate::api::capi::{Cluster, Machine};
use quorate::api::condition::Condition;
use quorate::api::control_plane::QuorateControlPlane;
use quorate::api::etcdadm_cluster::EtcdadmCluster;
use quorate::api::etcdadm_config::EtcdadmConfig;
use quorate::api::hosted::QuorateHostedControlPlane;
use quorate::api::kubeadm::{KubeadmConfig, KubeadmControlPlane};
use quorate::api::names;
use quorate::api::restore::EtcdRestore;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::api::Stored;
use super::capi::has_hook;
use super::{World, trace};
use crate::checker;

/// The labels of the objects that Quorate makes.
pub const OWNER_LABELS: [&str; 3] = [
    names::ETCD_CLUSTER_LABEL,
    names::QUORATE_LABEL,
    names::HOSTED_LABEL,
];

/// The API server refuses an object as invalid.
pub struct Invalid;

pub trait Kind: Stored + Resource + Clone + Serialize + DeserializeOwned + Send + 'static {
    /// Whether a deleted object stays until a model removes it, as if that model had a finalizer on it.
    const OUTLASTS_DELETION: bool = false;
    /// Whether the manager watches all objects of the kind, and not only those with Quorate's labels.
    const IS_WATCHED: bool = false;

    fn is_watched(&self) -> bool {
        Self::IS_WATCHED
            || OWNER_LABELS
                .iter()
                .any(|label| self.labels().contains_key(*label))
    }

    /// Replaces the status without going through JSON. Returns false if `status` is not of this kind's status type.
    fn set_status(&mut self, _status: &dyn Any) -> bool {
        false
    }

    /// Fills in what the API server would, or refuses the write.
    fn admit(_: &mut World, _old: Option<&Self>, _new: &mut Self) -> Result<(), Invalid> {
        Ok(())
    }

    /// Tells of a controller's write, just before it is applied.
    fn written(_: &mut World, _old: Option<&Self>, _new: &Self) {}

    /// Tells of a deletion by a controller, just before it is applied.
    fn deleted(_: &mut World, _: &Self) {}
}

impl Kind for ConfigMap {}
impl Kind for DynamicObject {}
impl Kind for EtcdadmConfig {}
impl Kind for EtcdSnapshot {}
impl Kind for KubeadmConfig {}
impl Kind for Namespace {}
impl Kind for NetworkPolicy {}
impl Kind for Node {}
impl Kind for PodDisruptionBudget {}

impl Kind for Cluster {
    const OUTLASTS_DELETION: bool = true;
    const IS_WATCHED: bool = true;
}

impl Kind for KubeadmControlPlane {
    const IS_WATCHED: bool = true;
}

impl Kind for Secret {
    fn written(world: &mut World, old: Option<&Self>, new: &Self) {
        if old.is_none_or(|old| old.data != new.data) {
            checker::secret(world, new);
        }
    }

    fn deleted(world: &mut World, secret: &Self) {
        checker::deletion::secret_deleted(world, secret);
    }
}

impl Kind for EtcdRestore {
    const IS_WATCHED: bool = true;

    fn set_status(&mut self, status: &dyn Any) -> bool {
        assign(&mut self.status, status)
    }

    fn written(world: &mut World, _: Option<&Self>, new: &Self) {
        if let Some(status) = &new.status {
            trace_status(world, Self::NAME, &status.conditions);
        }
    }
}

impl Kind for EtcdadmCluster {
    const IS_WATCHED: bool = true;

    fn set_status(&mut self, status: &dyn Any) -> bool {
        assign(&mut self.status, status)
    }

    /// A control plane writes the spec of its dedicated etcd.
    fn admit(_: &mut World, old: Option<&Self>, new: &mut Self) -> Result<(), Invalid> {
        if let Some(old) = old
            && serde_json::json!(old.spec) != serde_json::json!(new.spec)
        {
            raise_generation(new);
        }
        Ok(())
    }

    fn written(world: &mut World, old: Option<&Self>, new: &Self) {
        if old.is_none_or(|old| old.metadata.generation != new.metadata.generation) {
            world.note_dedicated_spec(&new.spec);
        }
        checker::deletion::owner_written(world, new);
        if let Some(status) = &new.status
            && old.is_some_and(|old| old.status != new.status)
        {
            status_changed(world, Self::NAME, &status.conditions);
        }
    }
}

impl Kind for QuorateControlPlane {
    const IS_WATCHED: bool = true;

    fn set_status(&mut self, status: &dyn Any) -> bool {
        assign(&mut self.status, status)
    }

    fn written(world: &mut World, old: Option<&Self>, new: &Self) {
        checker::deletion::owner_written(world, new);
        if let Some(status) = &new.status
            && old.is_some_and(|old| old.status != new.status)
        {
            status_changed(world, Self::NAME, &status.conditions);
        }
    }
}

impl Kind for QuorateHostedControlPlane {
    const IS_WATCHED: bool = true;

    fn set_status(&mut self, status: &dyn Any) -> bool {
        assign(&mut self.status, status)
    }

    fn written(world: &mut World, old: Option<&Self>, new: &Self) {
        checker::deletion::owner_written(world, new);
        if let Some(status) = &new.status
            && old.is_some_and(|old| old.status != new.status)
        {
            status_changed(world, Self::NAME, &status.conditions);
        }
    }
}

impl Kind for Machine {
    const OUTLASTS_DELETION: bool = true;
    const IS_WATCHED: bool = true;

    fn written(world: &mut World, old: Option<&Self>, new: &Self) {
        match old {
            None => {
                checker::machines::creation(world, new);
                world.request_host(new);
            }
            Some(old) if has_hook(old) && !has_hook(new) => {
                checker::deletion::teardown(world, new);
                checker::machines::release(world, new);
            }
            Some(old) => checker::marks::annotations(world, old, new),
        }
    }

    fn deleted(world: &mut World, machine: &Self) {
        checker::deletion::teardown(world, machine);
        checker::machines::deletion(world, machine);
    }
}

impl Kind for Service {
    fn admit(world: &mut World, old: Option<&Self>, new: &mut Self) -> Result<(), Invalid> {
        if old.is_none() {
            world.assign_cluster_ip(new)?;
        }
        Ok(())
    }

    fn written(world: &mut World, _: Option<&Self>, new: &Self) {
        checker::pods::service(world, new);
    }
}

impl Kind for PersistentVolumeClaim {
    const OUTLASTS_DELETION: bool = true;

    fn written(world: &mut World, old: Option<&Self>, new: &Self) {
        if old.is_none() {
            world.provision_volume(new);
        }
    }

    fn deleted(world: &mut World, claim: &Self) {
        checker::fail(
            world,
            "rule 4",
            format!("the volume {} was deleted", claim.name_any()),
        );
    }
}

impl Kind for Pod {
    const OUTLASTS_DELETION: bool = true;

    /// The only pod that a controller makes itself is that of a restore.
    fn written(world: &mut World, old: Option<&Self>, new: &Self) {
        if old.is_none() {
            world.accept_restorer(new);
        }
    }
}

impl Kind for StatefulSet {
    fn admit(_: &mut World, old: Option<&Self>, new: &mut Self) -> Result<(), Invalid> {
        if old.is_some_and(|old| old.spec != new.spec) {
            raise_generation(new);
        }
        Ok(())
    }

    fn written(world: &mut World, old: Option<&Self>, new: &Self) {
        if old.is_none_or(|old| old.spec != new.spec) {
            checker::pods::set_written(world, old, new);
        }
    }

    fn deleted(world: &mut World, set: &Self) {
        checker::deletion::teardown(world, set);
        checker::pods::set_deleted(world, set);
    }
}

impl Kind for Deployment {
    fn admit(_: &mut World, old: Option<&Self>, new: &mut Self) -> Result<(), Invalid> {
        if old.is_some_and(|old| old.spec != new.spec) {
            raise_generation(new);
        }
        Ok(())
    }

    fn deleted(world: &mut World, deployment: &Self) {
        checker::deletion::teardown(world, deployment);
    }
}

pub fn raise_generation(object: &mut impl Resource) {
    *object.meta_mut().generation.get_or_insert_default() += 1;
}

/// Sets `field` to `value`, if that is of its type.
fn assign<T: Clone + 'static>(field: &mut Option<T>, value: &dyn Any) -> bool {
    let Some(value) = value.downcast_ref::<T>() else {
        return false;
    };
    *field = Some(value.clone());
    true
}

fn status_changed(world: &mut World, kind: &str, conditions: &[Condition]) {
    let ready = conditions
        .iter()
        .find(|condition| condition.kind == "Ready");
    if ready.is_some_and(|ready| ready.reason.as_deref() == Some("QuorumLost")) {
        checker::reachability::quorum_lost(world);
    }
    trace_status(world, kind, conditions);
}

/// Counts the reason of the Ready condition, and adds it to the trace.
fn trace_status(world: &mut World, kind: &str, conditions: &[Condition]) {
    let (reason, message) = conditions
        .iter()
        .find(|condition| condition.kind == "Ready")
        .and_then(|ready| ready.reason.as_deref().zip(ready.message.as_deref()))
        .unwrap_or(("Ready", ""));
    world.count(&["wait: ", reason].concat());
    trace!(world, "status of {kind}: {reason} {message}");
}
