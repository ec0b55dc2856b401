//! What Cluster API and the garbage collector do once the Cluster has been deleted.
//!
//! Cluster API deletes the workers and all other Machines that the Cluster owns. Once no Machine is left but the
//! control plane's, it deletes the control plane. The Cluster goes last, and the garbage collector takes the rest.

use kube::ResourceExt;
use quorate::api::capi::{Cluster, Machine};
use quorate::api::control_plane::QuorateControlPlane;
use quorate::api::hosted::QuorateHostedControlPlane;
use quorate::api::kubeadm::KubeadmControlPlane;
use quorate::api::names;
use quorate::objects;

use super::api::FOREGROUND_DELETION;
use super::capi::{CLUSTER, CONTROL_PLANE, WORKER, is_deleted};
use super::{World, kubeadm};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    DeleteMachines,
    RemoveWorker,
    DeleteControlPlane,
    RemoveCluster,
    CollectGarbage,
}

fn is_worker(machine: &Machine) -> bool {
    !machine.labels().contains_key(names::CONTROL_PLANE_LABEL)
}

impl World {
    pub fn is_cluster_deleted(&self) -> bool {
        self.api.get::<Cluster>(CLUSTER).is_none_or(is_deleted)
    }

    pub(super) fn cluster_deletion_tasks(&self, mut add: impl FnMut(Task)) {
        if !self.is_cluster_deleted() {
            return;
        }
        if !self.garbage().is_empty() || !self.left_to_the_collector().is_empty() {
            add(Task::CollectGarbage);
        }
        let Some(cluster) = self.api.get::<Cluster>(CLUSTER) else {
            return;
        };
        if cluster.spec.paused {
            return;
        }
        if !self.machines_to_delete(cluster).is_empty() {
            add(Task::DeleteMachines);
        } else if self.api.get::<Machine>(WORKER).is_some() {
            add(Task::RemoveWorker);
        } else if !self.api.all::<Machine>().any(is_worker) {
            match self.is_control_plane_deleted() {
                Some(false) => add(Task::DeleteControlPlane),
                Some(true) => {}
                None => add(Task::RemoveCluster),
            }
        }
    }

    /// Returns whether the control plane has been deleted, or `None` if there is none.
    fn is_control_plane_deleted(&self) -> Option<bool> {
        let on_machines = self
            .api
            .get::<QuorateControlPlane>(CONTROL_PLANE)
            .map(is_deleted);
        let hosted = self
            .api
            .get::<QuorateHostedControlPlane>(CONTROL_PLANE)
            .map(is_deleted);
        let kubeadm = self
            .api
            .get::<KubeadmControlPlane>(kubeadm::NAME)
            .map(is_deleted);
        on_machines.or(hosted).or(kubeadm)
    }

    fn machines_to_delete(&self, cluster: &Cluster) -> Vec<String> {
        self.api
            .all::<Machine>()
            .filter(|machine| is_worker(machine) && !is_deleted(*machine))
            .filter(|machine| {
                machine.name_any() == WORKER || objects::is_owned_by(*machine, cluster)
            })
            .map(ResourceExt::name_any)
            .collect()
    }

    /// Returns the kind and the name of each object whose owners are all gone.
    fn garbage(&self) -> Vec<(&'static str, String)> {
        let all = self.api.metadata();
        let exists = |uid: &String| all.iter().any(|(_, other)| other.uid.as_ref() == Some(uid));
        let mut garbage = Vec::new();
        for (kind, metadata) in &all {
            let owners = metadata.owner_references.as_deref().unwrap_or_default();
            let is_orphan = !owners.is_empty() && !owners.iter().any(|owner| exists(&owner.uid));
            if is_orphan && metadata.deletion_timestamp.is_none() {
                garbage.push((*kind, metadata.name.clone().unwrap_or_default()));
            }
        }
        garbage
    }

    /// Returns the kind and the name of each object that only its deletion in the foreground still holds.
    fn left_to_the_collector(&self) -> Vec<(&'static str, String)> {
        let mut left = Vec::new();
        for (kind, metadata) in self.api.metadata() {
            if matches!(metadata.finalizers.as_deref(), Some([only]) if only == FOREGROUND_DELETION)
            {
                left.push((kind, metadata.name.clone().unwrap_or_default()));
            }
        }
        left
    }

    pub(super) fn perform_cluster_deletion(&mut self, task: Task) {
        let now = self.now;
        match task {
            Task::DeleteMachines => {
                let Some(cluster) = self.api.get::<Cluster>(CLUSTER) else {
                    return;
                };
                for name in self.machines_to_delete(cluster) {
                    self.api.delete::<Machine>(&name, now);
                }
            }
            Task::RemoveWorker => {
                self.api.remove::<Machine>(WORKER);
            }
            Task::DeleteControlPlane => {
                self.api.delete::<QuorateControlPlane>(CONTROL_PLANE, now);
                self.api
                    .delete::<QuorateHostedControlPlane>(CONTROL_PLANE, now);
                if self
                    .api
                    .remove::<KubeadmControlPlane>(kubeadm::NAME)
                    .is_some()
                {
                    for client in self.clients.clone() {
                        self.remove_kubeadm_machine(&client.name);
                    }
                }
            }
            Task::RemoveCluster => {
                self.api.remove::<Cluster>(CLUSTER);
            }
            Task::CollectGarbage => {
                for (kind, name) in self.garbage() {
                    self.api.delete_by_kind(kind, &name, now);
                }
                for (kind, name) in self.left_to_the_collector() {
                    self.api.remove_by_kind(kind, &name);
                }
            }
        }
    }
}
