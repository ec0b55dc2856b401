//! Which changes wake each controller, and what goes on between its passes.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::core::PartialObjectMeta;
use kube::runtime::Controller;
use kube::runtime::controller::Action;
use kube::runtime::events::Recorder;
use kube::runtime::reflector::ObjectRef;

use super::election::Term;
use super::index::Index;
use super::metrics::{self, METRICS};
use super::prober::Prober;
use super::runner::{self, Key, Slot, restart_on_panic};
use super::watch::{Kind, Scope};
use crate::api::backup::EtcdSnapshot;
use crate::api::capi::{Cluster, Machine};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::etcdadm_config::EtcdadmConfig;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::names;
use crate::api::restore::EtcdRestore;
use crate::controllers::{
    Error, Next, control_plane, etcd_restore, etcdadm_cluster, etcdadm_config,
};
use crate::etcd::client::Dialler;
use crate::machines::Machines;
use crate::machines::provider::Providers;
use crate::objects::Namespace;
use crate::pki;
use crate::workload::Workload;

const MIN_SPREAD_DELAY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Controllers {
    pub scope: Scope,
    pub recorder: Recorder,
    /// How many objects of a kind are reconciled at once.
    pub slots: usize,
    /// How many snapshots are taken at once.
    pub transfers: usize,
    pub probe_period: Duration,
    pub sync_period: Duration,
    /// The image that this program is in.
    pub own_image: Option<String>,
}

/// A kind whose objects own Machines.
trait MachineOwnerKind: Kind + Unpin {
    /// The label that has the owner's name, on the objects that it owns.
    const LABEL: &str;
    type Memory: Default + Send + 'static;

    /// Changes that may concern it, beyond those of its own Machines, their infrastructure and its
    /// Secrets.
    fn other_changes(scope: &Scope) -> Vec<BoxStream<'static, ObjectMeta>>;

    fn pass<'a>(
        machines: Machines<'a>,
        memory: &'a mut Self::Memory,
        name: &'a str,
    ) -> BoxFuture<'a, Result<Next, Error>>;

    fn clients(memory: &Self::Memory) -> (&Arc<Dialler>, Option<&Arc<Workload>>);
}

impl MachineOwnerKind for EtcdadmCluster {
    const LABEL: &str = names::ETCD_CLUSTER_LABEL;
    type Memory = etcdadm_cluster::Memory;

    fn other_changes(scope: &Scope) -> Vec<BoxStream<'static, ObjectMeta>> {
        vec![
            scope.changes::<Machine>(Some(names::CONTROL_PLANE_LABEL)),
            scope.changes::<EtcdadmConfig>(Some(Self::LABEL)),
            scope.changes::<QuorateHostedControlPlane>(None),
        ]
    }

    fn pass<'a>(
        machines: Machines<'a>,
        memory: &'a mut Self::Memory,
        name: &'a str,
    ) -> BoxFuture<'a, Result<Next, Error>> {
        etcdadm_cluster::Pass {
            machines,
            memory,
            planner: crate::engine::membership::plan,
            now: Timestamp::now(),
        }
        .reconcile(name)
    }

    fn clients(memory: &Self::Memory) -> (&Arc<Dialler>, Option<&Arc<Workload>>) {
        (&memory.dialler, None)
    }
}

impl MachineOwnerKind for QuorateControlPlane {
    const LABEL: &str = names::QUORATE_LABEL;
    type Memory = control_plane::Memory;

    fn other_changes(scope: &Scope) -> Vec<BoxStream<'static, ObjectMeta>> {
        vec![
            scope.changes::<EtcdadmCluster>(None),
            scope.changes::<Secret>(Some(names::ETCD_CLUSTER_LABEL)),
        ]
    }

    fn pass<'a>(
        machines: Machines<'a>,
        memory: &'a mut Self::Memory,
        name: &'a str,
    ) -> BoxFuture<'a, Result<Next, Error>> {
        control_plane::Pass {
            machines,
            memory,
            planner: crate::engine::membership::plan,
            now: Timestamp::now(),
        }
        .reconcile(name)
    }

    fn clients(memory: &Self::Memory) -> (&Arc<Dialler>, Option<&Arc<Workload>>) {
        (&memory.dialler, Some(&memory.workload))
    }
}

impl Controllers {
    /// Runs until it is dropped. A step that is cut short is harmless.
    pub async fn run(&self, term: Term) {
        METRICS.leader.set(1);
        tokio::select! {
            () = restart_on_panic(|| self.owners::<EtcdadmCluster>(&term)) => {}
            () = restart_on_panic(|| self.owners::<QuorateControlPlane>(&term)) => {}
            () = restart_on_panic(|| self.hosted(&term)) => {}
            () = restart_on_panic(|| self.configs(&term)) => {}
            () = restart_on_panic(|| self.snapshots(&term)) => {}
            () = restart_on_panic(|| self.restores(&term)) => {}
            () = restart_on_panic(|| self.virtual_clusters(&term)) => {}
            () = restart_on_panic(|| self.schedules::<EtcdadmCluster>(&term)) => {}
            () = restart_on_panic(|| self.schedules::<QuorateControlPlane>(&term)) => {}
            () = restart_on_panic(|| self.schedules::<QuorateHostedControlPlane>(&term)) => {}
        }
    }

    async fn owners<K: MachineOwnerKind>(&self, term: &Term) {
        let (discovered, kinds) = mpsc::unbounded();
        let (wake, wakes) = mpsc::unbounded();
        let scope = &self.scope;
        let label = Some(K::LABEL);
        let own = [
            scope.changes::<Machine>(label),
            scope.changes::<Secret>(label),
            scope.providers(kinds, K::LABEL),
        ];
        let parts = own.into_iter().chain([
            scope.changes::<EtcdSnapshot>(label),
            scope.changes::<EtcdRestore>(None),
        ]);
        let parts = stream::select_all(parts.chain(K::other_changes(scope)));
        let (controller, index) = self.controller::<K>();
        let concerned = move |part| stream::iter(concerned(&index, K::LABEL, part));
        let controller = controller
            .reconcile_on(parts.flat_map(concerned))
            .reconcile_on(wakes);
        let shared = Arc::new((self.clone(), Providers::new(discovered)));
        runner::run(
            controller,
            (term, self),
            move |key: Key<K>, (memory, probers): &mut (K::Memory, Vec<Prober>), slot: Slot| {
                let shared = shared.clone();
                let wake = wake.clone();
                async move {
                    let (this, providers) = shared.as_ref();
                    probers.clear();
                    let machines = Machines {
                        namespace: &this.namespace(&key),
                        providers,
                    };
                    let dialler = K::clients(memory).0.clone();
                    let pass = slot.hold(
                        K::pass(machines, memory, &key.name),
                        dialler.tries_a_silent_host(),
                    );
                    let next = pass.await?;
                    Ok(this.follow_up(key, next, K::clients(memory), probers, wake))
                }
                .boxed()
            },
        )
        .await;
    }

    /// Records a pass's metrics, and starts the probers that wake the next one.
    pub(super) fn follow_up<K: Kind>(
        &self,
        key: Key<K>,
        Next {
            after,
            probe,
            node_probe,
            eager,
            metrics,
        }: Next,
        (dialler, workload): (&Arc<Dialler>, Option<&Arc<Workload>>),
        probers: &mut Vec<Prober>,
        wake: mpsc::UnboundedSender<Key<K>>,
    ) -> Action {
        match metrics {
            Some(metrics) => metrics::note(runner::id(&key), metrics, dialler.clone()),
            None => metrics::forget(&runner::id(&key)),
        }
        let wake = move || drop(wake.unbounded_send(key));
        probers.extend(probe.map(|probe| {
            Prober::of_etcd(
                probe,
                dialler.clone(),
                self.probe_period,
                eager,
                wake.clone(),
            )
        }));
        probers.extend(
            node_probe
                .zip(workload)
                .map(|(probe, client)| Prober::of_api(probe, client.clone(), eager, wake)),
        );
        after.map_or_else(Action::await_change, |after| {
            Action::requeue(spread(after.min(self.sync_period)))
        })
    }

    async fn configs(&self, term: &Term) {
        let this = self.clone();
        runner::run(
            self.controller::<EtcdadmConfig>().0,
            (term, self),
            move |key, (): &mut (), slot: Slot| {
                let namespace = this.namespace(&key);
                async move {
                    let pass = etcdadm_config::reconcile(&namespace, &key.name);
                    slot.hold(pass, pending()).await.map(runner::requeue)
                }
                .boxed()
            },
        )
        .await;
    }

    async fn restores(&self, term: &Term) {
        let this = self.clone();
        runner::run(
            self.controller::<EtcdRestore>().0,
            (term, self),
            move |key, (): &mut (), slot: Slot| {
                let namespace = this.namespace(&key);
                async move {
                    let pass = etcd_restore::reconcile(&namespace, &key.name);
                    slot.hold(pass, pending()).await.map(runner::requeue)
                }
                .boxed()
            },
        )
        .await;
    }

    /// A controller that wakes for an object's own changes and for its Cluster's, which may pause
    /// or delete it.
    pub(super) fn controller<K: Kind>(&self) -> (Controller<PartialObjectMeta<K>>, Index) {
        let index = Index::default();
        let (store, events) = self.scope.primary::<K>(index.clone());
        let known = index.clone();
        let clusters = self
            .scope
            .changes::<Cluster>(None)
            .flat_map(move |cluster| {
                stream::iter(known.objects_of(
                    &cluster.namespace.unwrap_or_default(),
                    &cluster.name.unwrap_or_default(),
                ))
            });
        (
            Controller::for_stream(events, store).reconcile_on(clusters),
            index,
        )
    }

    pub(super) fn namespace<K: Kind>(&self, key: &Key<K>) -> Namespace {
        let name = key.namespace.clone().unwrap_or_default();
        Namespace::new(self.scope.client.clone(), self.recorder.clone(), name)
    }
}

/// Returns the objects that a change concerns: the owner that `label` names, or else those of its
/// Cluster. So a change to a control plane wakes its etcd, and the other way round.
pub(super) fn concerned<K: Kind>(index: &Index, label: &str, part: ObjectMeta) -> Vec<Key<K>> {
    let labels = part.labels.unwrap_or_default();
    let namespace = part.namespace.unwrap_or_default();
    match (labels.get(label), labels.get(names::CLUSTER_NAME_LABEL)) {
        (Some(owner), _) => vec![ObjectRef::new(owner).within(&namespace)],
        (None, cluster) => index.objects_of(&namespace, cluster.map_or("", String::as_str)),
    }
}

/// Shortens a long delay by up to half, at random.
/// Clusters that were first seen together would otherwise come due all at once,
/// and a failure would have to queue behind it. An early pass only plans the rest of the wait.
pub(super) fn spread(delay: Duration) -> Duration {
    let share = f64::from(u16::from_be_bytes(pki::random())) / f64::from(u16::MAX);
    if delay < MIN_SPREAD_DELAY {
        delay
    } else {
        delay.mul_f64(1.0 - share / 2.0)
    }
}
