//! What wakes the controller of VirtualClusters.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{
    self as core, ConfigMap, PersistentVolumeClaim, Pod, Secret, Service,
};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::ObjectMeta;
use kube::runtime::Controller;
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use kube::{CustomResourceExt, ResourceExt};

use super::election::Term;
use super::index::Index;
use super::runner::{self, Key, Slot};
use super::wiring::{Controllers, spread};
use crate::api::tenancy::{ClusterVersion, VirtualCluster};
use crate::controllers::virtual_cluster::{self, MARK};
use crate::hosted::ManagementReader;
use crate::objects::Namespace;

/// How often to look for the CRDs while they are missing.
const CRD_PERIOD: Duration = Duration::from_secs(30);

impl Controllers {
    /// Until there is a VirtualCluster this keeps one watch, and none without the CRDs.
    pub(super) async fn virtual_clusters(&self, term: &Term) {
        self.await_crds().await;
        self.scope.changes::<VirtualCluster>(None).next().await;

        // Their parts lie outside `--namespace`.
        let scope = &self.scope;
        let mark = Some(MARK);
        let parts = [
            scope.changes_in_all_namespaces::<core::Namespace>(mark),
            scope.changes_in_all_namespaces::<ConfigMap>(mark),
            scope.changes_in_all_namespaces::<Secret>(mark),
            scope.changes_in_all_namespaces::<Service>(mark),
            scope.changes_in_all_namespaces::<StatefulSet>(mark),
            scope.changes_in_all_namespaces::<Pod>(mark),
            scope.changes_in_all_namespaces::<PersistentVolumeClaim>(mark),
            scope.changes_in_all_namespaces::<NetworkPolicy>(mark),
            scope.changes_in_all_namespaces::<ClusterVersion>(None),
        ];
        let (store, events) = scope.primary::<VirtualCluster>(Index::default());
        let known = store.clone();
        // Metadata does not tell who uses a ClusterVersion, so each concerns all.
        let concerned = move |part: ObjectMeta| {
            let mut clusters = known.state();
            let owner = part.labels.unwrap_or_default().remove(MARK);
            clusters.retain(|cluster| owner.is_none() || cluster.uid() == owner);
            stream::iter(clusters).map(|cluster| ObjectRef::from_obj(cluster.as_ref()))
        };
        let controller = Controller::for_stream(events, store)
            .reconcile_on(stream::select_all(parts).flat_map(concerned));
        let this = self.clone();
        let management = Arc::new(ManagementReader::new(&scope.client));
        runner::run(
            controller,
            (term, self),
            move |key: Key<VirtualCluster>, (): &mut (), slot: Slot| {
                let namespace = this.namespace(&key);
                let sync_period = this.sync_period;
                let management = management.clone();
                async move {
                    let pass = virtual_cluster::reconcile(&namespace, &key.name, &management);
                    let next = slot.hold(pass, pending()).await?;
                    Ok(next.after.map_or_else(Action::await_change, |after| {
                        Action::requeue(spread(after.min(sync_period)))
                    }))
                }
                .boxed()
            },
        )
        .await;
    }

    async fn await_crds(&self) {
        let api = Namespace::new(
            self.scope.client.clone(),
            self.recorder.clone(),
            String::new(),
        );
        for crd in [VirtualCluster::crd_name(), ClusterVersion::crd_name()] {
            while !api
                .crd_labels(crd)
                .await
                .is_ok_and(|labels| labels.is_some())
            {
                tracing::debug!(crd, "not found, so VirtualClusters are not served");
                tokio::time::sleep(CRD_PERIOD).await;
            }
        }
    }
}
