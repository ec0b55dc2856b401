//! Deleting the Cluster, or the EtcdadmCluster or the control plane while its Cluster lives, as a GitOps prune does.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate::api::capi::{Cluster, Machine};
use quorate::api::control_plane::QuorateControlPlane;
use quorate::api::etcdadm_cluster::EtcdadmCluster;
use quorate::api::hosted::QuorateHostedControlPlane;

use super::Repair;
use crate::checker;
use crate::checker::deletion::Owner;
use crate::model::World;
use crate::model::api::FOREGROUND_DELETION;
use crate::model::api::{Kind, stamp};
use crate::model::capi::{CLUSTER, CONTROL_PLANE, ETCD, WORKER};
use crate::model::desired::Subject;

impl World {
    /// Returns whether the controller has once found all well with a cluster that has API servers, and no restore of objects has
    /// taken owners away.
    fn is_in_use(&self) -> bool {
        let has_clients = self.desired.subject != Subject::Etcd || !self.clients.is_empty();
        let is_intact = !self.checker.objects_restored && !self.is_secret_missing();
        self.checker.owner == Owner::Present
            && self.checker.has_settled
            && self.checker.published
            && has_clients
            && is_intact
    }

    pub(super) fn delete_owner(&mut self) -> Option<()> {
        if !self.is_in_use() {
            return None;
        }
        let has_two_owners = self.desired.control_plane.is_some();
        match self.desired.subject {
            Subject::Pods => self.delete_hosted_control_plane(),
            Subject::Etcd if !has_two_owners || self.random.one_in(2) => {
                self.delete_with_finalizer::<EtcdadmCluster>(ETCD)
            }
            _ => self.delete_with_finalizer::<QuorateControlPlane>(CONTROL_PLANE),
        }
    }

    /// Deletes a hosted control plane. With a worker it has to run on. Without one it goes, and the user applies it again.
    fn delete_hosted_control_plane(&mut self) -> Option<()> {
        self.api.get::<Secret>("c-etcd-record")?;
        if self.random.one_in(2) {
            self.add_worker();
            return self.delete_with_finalizer::<QuorateHostedControlPlane>(CONTROL_PLANE);
        }
        self.api
            .delete::<QuorateHostedControlPlane>(CONTROL_PLANE, self.now);
        self.checker.owner = Owner::Removed;
        self.repair_later(Repair::ApplyAgain);
        Some(())
    }

    pub(super) fn apply_again_if_gone(&mut self) {
        if self.is_cluster_deleted() {
            return;
        }
        if self
            .api
            .get::<QuorateHostedControlPlane>(CONTROL_PLANE)
            .is_some()
        {
            return self.repair_later(Repair::ApplyAgain);
        }
        self.count("edit: hosted control plane applied again");
        self.checker.owner = Owner::Present;
        self.apply_hosted_control_plane();
    }

    /// Deletes the Cluster, which has a worker.
    pub(super) fn delete_cluster(&mut self) -> Option<()> {
        // Nothing deletes an object that has not been tied to its Cluster yet, or that has lost its owners.
        let etcd = self.api.get::<EtcdadmCluster>(ETCD);
        let is_unowned = etcd.is_some_and(|etcd| etcd.owner_references().is_empty())
            || self.checker.objects_restored;
        if is_unowned || self.checker.owner == Owner::MadeAgain {
            return None;
        }
        let has_api = self.checker.has_settled && self.checker.owner != Owner::Removed;
        if has_api && self.api.get::<Machine>(WORKER).is_none() {
            self.add_worker();
        }
        self.api.delete::<Cluster>(CLUSTER, self.now);
        self.script.cluster_deleted_at = Some(self.now);
        Some(())
    }

    fn delete_with_finalizer<K: Kind>(&mut self, name: &str) -> Option<()> {
        let uid = self.api.get::<K>(name)?.uid()?;
        let now = self.now;
        let foreground = self.random.one_in(2);
        self.checker.owner = Owner::Deleted;
        self.api.edit(name, |object: &mut K| {
            object.meta_mut().deletion_timestamp = Some(stamp(now));
            if foreground {
                object.finalizers_mut().push(FOREGROUND_DELETION.into());
            }
        });
        if foreground {
            self.count("fault: foreground deletion");
            for (kind, name) in self.dependents(&uid) {
                checker::deletion::collected(self, kind, &name);
                // The parts of a Machine that is being made go too, which the model's hosts would not notice.
                if kind == "ConfigMap" || (kind == "Secret" && !name.starts_with("p-")) {
                    self.api.delete_by_kind(kind, &name, now);
                }
            }
        }
        Some(())
    }

    /// Returns the kind and the name of each object that has no owner but this one.
    fn dependents(&self, uid: &str) -> Vec<(&'static str, String)> {
        let mut dependents = Vec::new();
        for (kind, metadata) in self.api.metadata() {
            if matches!(metadata.owner_references.as_deref(), Some([owner]) if owner.uid == uid) {
                dependents.push((kind, metadata.name.clone().unwrap_or_default()));
            }
        }
        dependents
    }

    /// Removes all that a forced deletion takes, and applies the EtcdadmCluster again.
    pub(super) fn make_owner_again(&mut self) -> Option<()> {
        let is_alone =
            self.desired.subject == Subject::Etcd && self.desired.control_plane.is_none();
        if !self.is_in_use() || !is_alone || self.script.has_restores() {
            return None;
        }
        let mut object = self.api.remove::<EtcdadmCluster>(ETCD)?.as_ref().clone();
        let machines: Vec<_> = self.machines().map(ResourceExt::name_any).collect();
        for name in machines {
            self.remove_parts(&name);
            self.api.remove::<Machine>(&name);
        }
        let secrets: Vec<_> = self
            .api
            .all::<Secret>()
            .map(ResourceExt::name_any)
            .collect();
        for name in secrets.iter().filter(|name| !name.starts_with("cp-")) {
            self.api.remove::<Secret>(name);
        }
        self.hosts.clear();
        object.status = None;
        object.metadata.finalizers = None;
        self.api.create(object, self.now);
        self.checker.owner = Owner::MadeAgain;
        self.checker.record_lost = true;
        // It is the manager that carries a deletion out, so no earlier pass is still running.
        self.link.crashed = true;
        Some(())
    }
}
