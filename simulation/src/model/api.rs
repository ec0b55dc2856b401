//! The API server: typed objects with versions, and whether a watch would have told of a change.

use std::collections::BTreeMap;
use std::rc::Rc;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{
    ConfigMap, Namespace, Node, PersistentVolumeClaim, Pod, Secret, Service,
};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1;
use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use quorate::api::backup::EtcdSnapshot;
use quorate::api::capi::{Cluster, Machine};
use quorate::api::control_plane::QuorateControlPlane;
use quorate::api::etcdadm_cluster::EtcdadmCluster;
use quorate::api::etcdadm_config::EtcdadmConfig;
use quorate::api::hosted::QuorateHostedControlPlane;
use quorate::api::kubeadm::{KubeadmConfig, KubeadmControlPlane};
use quorate::api::restore::EtcdRestore;

pub use super::kinds::Kind;
use super::{SECOND, Time, timestamp};

/// The finalizer with which the garbage collector holds an object until its dependents are gone.
pub const FOREGROUND_DELETION: &str = "foregroundDeletion";

/// The objects of one kind, by name. They are shared, so that a world is cheap to clone.
type Store<K> = BTreeMap<String, Rc<K>>;

#[derive(Clone, Default)]
pub struct Api {
    stores: Stores,
    revision: u64,
    /// Something that the manager watches has changed.
    pub event: bool,
    /// While this is set, events are lost.
    pub drops_events: bool,
    /// Something has changed that the manager was not told of.
    pub has_unseen_change: bool,
}

/// A kind that has a store.
pub trait Stored: Sized {
    const NAME: &str;

    fn store(api: &Api) -> &Store<Self>;

    fn store_mut(api: &mut Api) -> &mut Store<Self>;
}

macro_rules! stores {
    ($($field:ident: $kind:ident,)*) => {
        #[derive(Clone, Default)]
        struct Stores {
            $($field: Store<$kind>,)*
        }

        $(impl Stored for $kind {
            const NAME: &str = stringify!($kind);

            fn store(api: &Api) -> &Store<Self> {
                &api.stores.$field
            }

            fn store_mut(api: &mut Api) -> &mut Store<Self> {
                &mut api.stores.$field
            }
        })*

        impl Api {
            /// Returns the kind and the metadata of every object.
            pub fn metadata(&self) -> Vec<(&'static str, &ObjectMeta)> {
                let mut all = Vec::new();
                $(all.extend(self.all::<$kind>().map(|object| ($kind::NAME, &object.metadata)));)*
                all
            }

            pub fn remove_by_kind(&mut self, kind: &str, name: &str) {
                $(if kind == $kind::NAME {
                    self.remove::<$kind>(name);
                })*
            }

            pub fn delete_by_kind(&mut self, kind: &str, name: &str, now: Time) {
                $(if kind == $kind::NAME {
                    self.delete::<$kind>(name, now);
                })*
            }
        }
    };
}

stores! {
    clusters: Cluster,
    etcd_clusters: EtcdadmCluster,
    control_planes: QuorateControlPlane,
    hosted_control_planes: QuorateHostedControlPlane,
    machines: Machine,
    configs: EtcdadmConfig,
    secrets: Secret,
    snapshots: EtcdSnapshot,
    restores: EtcdRestore,
    // Templates and infrastructure machines, whose names differ.
    infrastructure: DynamicObject,
    kubeadm_control_planes: KubeadmControlPlane,
    kubeadm_configs: KubeadmConfig,
    config_maps: ConfigMap,
    services: Service,
    deployments: Deployment,
    stateful_sets: StatefulSet,
    budgets: PodDisruptionBudget,
    network_policies: NetworkPolicy,
    claims: PersistentVolumeClaim,
    pods: Pod,
    nodes: Node,
    namespaces: Namespace,
}

/// Calls a function that is generic over `Kind`, for the kind of a collection.
macro_rules! with_kind {
    ($collection:expr, $function:ident $arguments:tt) => {{
        use k8s_openapi::api::{apps, core, networking, policy};
        use quorate::api::{backup, capi, control_plane, etcdadm_cluster, etcdadm_config, hosted, kubeadm, restore};
        match $collection.resource.kind.as_str() {
            "Cluster" => $function::<capi::Cluster> $arguments,
            "ConfigMap" => $function::<core::v1::ConfigMap> $arguments,
            "Deployment" => $function::<apps::v1::Deployment> $arguments,
            "EtcdadmCluster" => $function::<etcdadm_cluster::EtcdadmCluster> $arguments,
            "EtcdadmConfig" => $function::<etcdadm_config::EtcdadmConfig> $arguments,
            "EtcdRestore" => $function::<restore::EtcdRestore> $arguments,
            "EtcdSnapshot" => $function::<backup::EtcdSnapshot> $arguments,
            "KubeadmConfig" => $function::<kubeadm::KubeadmConfig> $arguments,
            "KubeadmControlPlane" => $function::<kubeadm::KubeadmControlPlane> $arguments,
            "Machine" => $function::<capi::Machine> $arguments,
            "ModelMachine" | "ModelMachineTemplate" => $function::<kube::api::DynamicObject> $arguments,
            "Namespace" => $function::<core::v1::Namespace> $arguments,
            "NetworkPolicy" => $function::<networking::v1::NetworkPolicy> $arguments,
            "Node" => $function::<core::v1::Node> $arguments,
            "PersistentVolumeClaim" => $function::<core::v1::PersistentVolumeClaim> $arguments,
            "Pod" => $function::<core::v1::Pod> $arguments,
            "PodDisruptionBudget" => $function::<policy::v1::PodDisruptionBudget> $arguments,
            "QuorateControlPlane" => $function::<control_plane::QuorateControlPlane> $arguments,
            "QuorateHostedControlPlane" => $function::<hosted::QuorateHostedControlPlane> $arguments,
            "Secret" => $function::<core::v1::Secret> $arguments,
            "Service" => $function::<core::v1::Service> $arguments,
            "StatefulSet" => $function::<apps::v1::StatefulSet> $arguments,
            kind => panic!("the model of the API server has no kind {kind}"),
        }
    }};
}
pub(crate) use with_kind;

/// Converts a time as the API server does, which keeps whole seconds.
pub fn stamp(time: Time) -> v1::Time {
    v1::Time(timestamp(time - time % SECOND))
}

impl Api {
    pub fn get<K: Kind>(&self, name: &str) -> Option<&K> {
        K::store(self).get(name).map(Rc::as_ref)
    }

    pub fn shared<K: Kind>(&self, name: &str) -> Option<Rc<K>> {
        K::store(self).get(name).cloned()
    }

    pub fn all<K: Kind>(&self) -> impl Iterator<Item = &K> {
        K::store(self).values().map(Rc::as_ref)
    }

    pub fn create<K: Kind>(&mut self, mut object: K, now: Time) {
        let meta = object.meta_mut();
        meta.uid = Some(format!("uid-{}", self.revision));
        meta.creation_timestamp = Some(stamp(now));
        meta.generation = Some(1);
        // A controller has no resync for an object that it has never seen. It gets the object from its watch's next list.
        self.event |= K::NAME == EtcdadmCluster::NAME;
        self.put(object);
    }

    pub fn put<K: Kind>(&mut self, mut object: K) {
        self.revision += 1;
        object.meta_mut().resource_version = Some(self.revision.to_string());
        self.notify(object.is_watched());
        let is_deleted = object.meta().deletion_timestamp.is_some();
        if is_deleted && object.finalizers().is_empty() && !K::OUTLASTS_DELETION {
            K::store_mut(self).remove(&object.name_any());
        } else {
            K::store_mut(self).insert(object.name_any(), Rc::new(object));
        }
    }

    pub fn edit<K: Kind>(&mut self, name: &str, change: impl FnOnce(&mut K)) {
        if let Some(mut object) = self.get::<K>(name).cloned() {
            change(&mut object);
            self.put(object);
        }
    }

    /// Deletes an object. One that has to wait for something only gets a deletion timestamp.
    pub fn delete<K: Kind>(&mut self, name: &str, now: Time) {
        self.edit(name, |object: &mut K| {
            object
                .meta_mut()
                .deletion_timestamp
                .get_or_insert(stamp(now));
        });
    }

    pub fn remove<K: Kind>(&mut self, name: &str) -> Option<Rc<K>> {
        K::store_mut(self)
            .remove(name)
            .inspect(|object| self.notify(object.is_watched()))
    }

    /// Makes every object of a kind anew, without its owners, as restore tools do.
    pub fn restore<K: Kind>(&mut self, now: Time, strip: impl Fn(&mut K)) {
        for mut object in self.all::<K>().cloned().collect::<Vec<_>>() {
            object.meta_mut().owner_references = None;
            strip(&mut object);
            self.create(object, now);
        }
    }

    fn notify(&mut self, watched: bool) {
        self.event |= watched && !self.drops_events;
        self.has_unseen_change |= !watched || self.drops_events;
    }
}
