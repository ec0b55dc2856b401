//! What wakes the controllers of the infrastructure provider.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::core::PartialObjectMeta;
use kube::runtime::Controller;
use kube::runtime::reflector::ObjectRef;

use super::election::Term;
use super::index::Index;
use super::metrics::METRICS;
use super::runner::{self, Key, Slot, restart_on_panic};
use super::watch::Kind;
use super::wiring::Controllers;
use crate::api::capi::{self, Machine};
use crate::api::pool::{PoolAutoscaler, PoolCluster, PoolHost, PoolMachine};
use crate::controllers::pool::{autoscaler, cluster, host, machine};

/// How long a pass holds its slot. One that takes longer is waiting for a host or a cluster, and
/// lets the next begin.
const MAX_SLOT_TIME: Duration = Duration::from_secs(1);

impl Controllers {
    /// Runs until it is dropped.
    pub async fn run_pool(&self, term: Term) {
        METRICS.leader.set(1);
        tokio::select! {
            () = restart_on_panic(|| self.pool_hosts(&term)) => {}
            () = restart_on_panic(|| self.pool_machines(&term)) => {}
            () = restart_on_panic(|| self.pool_clusters(&term)) => {}
            () = restart_on_panic(|| self.autoscalers(&term)) => {}
        }
    }

    async fn pool_hosts(&self, term: &Term) {
        let this = self.clone();
        runner::run(
            self.controller_without_watches::<PoolHost>(),
            (term, self),
            move |key: Key<_>, memory: &mut host::Memory, slot: Slot| {
                let namespace = this.namespace(&key);
                async move {
                    slot.hold(
                        host::reconcile(&namespace, &key.name, memory),
                        tokio::time::sleep(MAX_SLOT_TIME),
                    )
                    .await
                    .map(runner::requeue)
                }
                .boxed()
            },
        )
        .await;
    }

    async fn pool_machines(&self, term: &Term) {
        let controller = self.controller_watching_hosts::<PoolMachine>();
        let this = self.clone();
        let store = controller.store();
        let owned = self
            .scope
            .changes::<Machine>(None)
            .flat_map(move |machine| {
                concerned_keys(store.state(), &machine, |object| {
                    capi::owner(object, "Machine") == machine.name.as_deref()
                })
            });
        runner::run(
            controller.reconcile_on(owned),
            (term, self),
            move |key: Key<_>, (): &mut (), slot: Slot| {
                let namespace = this.namespace(&key);
                async move {
                    slot.hold(machine::reconcile(&namespace, &key.name), pending())
                        .await
                        .map(runner::requeue)
                }
                .boxed()
            },
        )
        .await;
    }

    async fn pool_clusters(&self, term: &Term) {
        let this = self.clone();
        runner::run(
            self.controller_watching_hosts::<PoolCluster>(),
            (term, self),
            move |key: Key<_>, (): &mut (), slot: Slot| {
                let namespace = this.namespace(&key);
                async move {
                    slot.hold(cluster::reconcile(&namespace, &key.name), pending())
                        .await
                        .map(runner::requeue)
                }
                .boxed()
            },
        )
        .await;
    }

    async fn autoscalers(&self, term: &Term) {
        let controller = self.controller_without_watches::<PoolAutoscaler>();
        let this = self.clone();
        runner::run(
            controller,
            (term, self),
            move |key: Key<_>, memory: &mut autoscaler::Memory, slot: Slot| {
                let namespace = this.namespace(&key);
                async move {
                    slot.hold(
                        autoscaler::reconcile(&namespace, &key.name, memory),
                        tokio::time::sleep(MAX_SLOT_TIME),
                    )
                    .await
                    .map(runner::requeue)
                }
                .boxed()
            },
        )
        .await;
    }

    /// A controller that wakes only for an object's own changes.
    fn controller_without_watches<K: Kind>(&self) -> Controller<PartialObjectMeta<K>> {
        let (store, events) = self.scope.primary::<K>(Index::default());
        Controller::for_stream(events, store)
    }

    /// A controller that also wakes for its Cluster, and for every PoolHost of its namespace.
    fn controller_watching_hosts<K: Kind>(&self) -> Controller<PartialObjectMeta<K>> {
        let (controller, _) = self.controller::<K>();
        let store = controller.store();
        controller.reconcile_on(
            self.scope
                .changes::<PoolHost>(None)
                .flat_map(move |host| concerned_keys(store.state(), &host, |_| true)),
        )
    }
}

/// Returns the keys of the objects in the namespace of `change` that it concerns.
fn concerned_keys<K: Kind>(
    all: Vec<Arc<PartialObjectMeta<K>>>,
    change: &ObjectMeta,
    concerns: impl Fn(&PartialObjectMeta<K>) -> bool,
) -> stream::Iter<std::vec::IntoIter<Key<K>>> {
    let concerned = all
        .iter()
        .filter(|object| object.namespace() == change.namespace && concerns(object));
    stream::iter(
        concerned
            .map(|object| ObjectRef::from_obj(object.as_ref()))
            .collect::<Vec<_>>(),
    )
}
