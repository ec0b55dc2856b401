//! What users do to the objects of a hosted control plane.

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service};

use crate::model::api::Stored;
use crate::model::hosts::Host;
use crate::model::pods::{CLIENT_SERVICE, pod_name};
use crate::model::{World, trace};

impl World {
    pub(super) fn delete_claim(&mut self, with_pod: bool) -> Option<()> {
        let has_data = |host: &Host| host.member_ref.is_some();
        let at = self.pick_expendable_host(has_data)?;
        let name = self.hosts[at].name.clone();
        self.api.delete::<PersistentVolumeClaim>(&name, self.now);
        if with_pod {
            self.api.delete::<Pod>(&pod_name(&name), self.now);
        }
        Some(())
    }

    /// Deletes an object of a member or of the API server that holds no data.
    pub(super) fn delete_hosted_object(&mut self) -> Option<()> {
        let at = self.pick_host(|_| true)?;
        let member = self.hosts[at].name.clone();
        let pod = pod_name(&member);
        let (kind, name) = self.random.of([
            (Pod::NAME, pod.as_str()),
            (Pod::NAME, &pod),
            (StatefulSet::NAME, &member),
            (Service::NAME, &member),
            (Secret::NAME, &member),
            (ConfigMap::NAME, &member),
            (Service::NAME, CLIENT_SERVICE),
            (Deployment::NAME, "p-apiserver"),
        ]);
        trace!(self, "! {kind} {name} is deleted");
        self.api.delete_by_kind(kind, name, self.now);
        Some(())
    }
}
