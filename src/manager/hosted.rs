//! What wakes the controller of hosted control planes.

use std::sync::Arc;

use futures::channel::mpsc;
use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::jiff::Timestamp;
use kube::{Api, Client};

use super::election::Term;
use super::prober::Prober;
use super::runner::{self, Key, Slot};
use super::wiring::{Controllers, concerned};
use crate::api::backup::EtcdSnapshot;
use crate::api::capi::Machine;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::names::{ETCD_CLUSTER_LABEL, HOSTED_LABEL};
use crate::api::restore::EtcdRestore;
use crate::controllers::hosted_control_plane::{Memory, Pass};
use crate::hosted::ManagementReader;

impl Controllers {
    pub(super) async fn hosted(&self, term: &Term) {
        let (wake, wakes) = mpsc::unbounded();
        let scope = &self.scope;
        let label = Some(HOSTED_LABEL);
        let parts = stream::select_all([
            scope.changes::<Secret>(label),
            scope.changes::<ConfigMap>(label),
            scope.changes::<Service>(label),
            scope.changes::<Deployment>(label),
            scope.changes::<StatefulSet>(label),
            scope.changes::<PodDisruptionBudget>(label),
            scope.changes::<PersistentVolumeClaim>(label),
            scope.changes::<Pod>(label),
            scope.changes::<NetworkPolicy>(label),
            scope.changes::<Machine>(None),
            scope.changes::<EtcdSnapshot>(label),
            scope.changes::<EtcdRestore>(None),
            scope.changes::<EtcdadmCluster>(None),
            scope.changes::<Secret>(Some(ETCD_CLUSTER_LABEL)),
        ]);
        let (controller, index) = self.controller::<QuorateHostedControlPlane>();
        let this = Arc::new(self.clone());
        let parts = parts.flat_map(move |part| stream::iter(concerned(&index, HOSTED_LABEL, part)));
        let management = Arc::new(ManagementReader::new(&scope.client));
        runner::run(
            controller.reconcile_on(parts).reconcile_on(wakes),
            (term, self),
            move |key: Key<QuorateHostedControlPlane>,
                  (memory, probers): &mut (Memory, Vec<Prober>),
                  slot: Slot| {
                let this = this.clone();
                let wake = wake.clone();
                let management = management.clone();
                async move {
                    probers.clear();
                    let namespace = &this.namespace(&key);
                    let dialler = memory.dialler.clone();
                    let own_image = this.own_image.as_deref();
                    let pass = Pass {
                        namespace,
                        memory,
                        management: &management,
                        own_image,
                        planner: crate::engine::membership::plan,
                        now: Timestamp::now(),
                    };
                    let next = slot
                        .hold(pass.reconcile(&key.name), dialler.tries_a_silent_host())
                        .await?;
                    Ok(this.follow_up(key, next, (&dialler, None), probers, wake))
                }
                .boxed()
            },
        )
        .await;
    }
}

/// The image of the pod that this runs in, whatever `clusterctl` or a webhook has made of the one
/// in the manifest.
pub async fn own_image(client: &Client) -> Option<String> {
    // Outside a pod, HOSTNAME is not the name of one.
    std::env::var_os("KUBERNETES_SERVICE_HOST")?;
    let name = std::env::var("HOSTNAME").ok()?;
    let pod = Api::<Pod>::default_namespaced(client.clone())
        .get(&name)
        .await;
    let pod = pod
        .inspect_err(|error| tracing::warn!(%error, "could not read the manager's own pod"))
        .ok()?;
    pod.spec?
        .containers
        .into_iter()
        .find(|container| container.name == "manager")?
        .image
}
