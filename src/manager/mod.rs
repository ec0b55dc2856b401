//! `quorate manager`: connects the controllers to the API server's watches.

mod logging;
mod prober;
mod runner;
mod watch;

use std::sync::Arc;

use futures::channel::mpsc;
use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::core::PartialObjectMeta;
use kube::runtime::controller::Action;
use kube::runtime::events::Recorder;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{Controller, controller};
use kube::{Client, Config};
use tokio::signal::unix::{SignalKind, signal};

use crate::api::capi::{self, Cluster, Machine};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::etcdadm_config::EtcdadmConfig;
use crate::api::names;
use crate::controllers::{Next, control_plane, etcdadm_cluster, etcdadm_config};
use crate::machines::Machines;
use crate::machines::provider::Providers;
use crate::objects::Namespace;
use prober::Prober;
use runner::Key;
use watch::{Kind, Scope};

#[derive(clap::Args)]
pub struct Options {
    /// Reconcile only objects in this namespace
    #[arg(long, value_name = "NAMESPACE")]
    namespace: Option<String>,

    /// Reconcile only objects labelled cluster.x-k8s.io/watch-filter=VALUE
    #[arg(long, value_name = "VALUE")]
    watch_filter: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ManagerError {
    #[error("no way to reach the management cluster; set KUBECONFIG, or run in a pod: {0}")]
    Config(#[from] kube::config::InferConfigError),
    #[error("could not make a client for the management cluster: {0}")]
    Client(#[from] kube::Error),
    #[error("could not listen for signals: {0}")]
    Signal(#[from] std::io::Error),
}

/// How many objects of a kind are reconciled at once. Most of a pass is spent waiting, at worst for a dead host.
const CONCURRENCY: u16 = 64;

pub async fn run(options: Options) -> Result<(), ManagerError> {
    logging::start();
    let mut config = Config::infer().await?;
    // The client would repeat a write long after the look that it was planned from.
    config.default_retry = false;
    let client = Client::try_from(config)?;
    let recorder = Recorder::new(client.clone(), "quorate".into());
    // Manifests pass these as `--namespace=` when they mean all.
    let set = |value: Option<String>| value.filter(|value| !value.is_empty());
    let scope = Scope { client, namespace: set(options.namespace), filter: set(options.watch_filter) };

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        namespace = scope.namespace,
        filter = scope.filter,
        "manager started"
    );
    // A step that is cut short is harmless, so there is nothing to wait for on the way out.
    tokio::select! {
        () = etcd_clusters(&scope, recorder.clone()) => {}
        () = control_planes(&scope, recorder.clone()) => {}
        () = configs(&scope, recorder) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("manager stopped");
    Ok(())
}

async fn etcd_clusters(scope: &Scope, recorder: Recorder) {
    let ((discovered, kinds), (wake, wakes)) = (mpsc::unbounded(), mpsc::unbounded());
    let label = Some(names::ETCD_CLUSTER_LABEL);
    let parts = stream::select_all([
        scope.changes::<Machine>(label),
        scope.changes::<Machine>(Some(names::CONTROL_PLANE_LABEL)),
        scope.changes::<EtcdadmConfig>(label),
        scope.changes::<Secret>(label),
        scope.providers(kinds, names::ETCD_CLUSTER_LABEL),
    ]);
    let controller = controller::<EtcdadmCluster>(scope);
    let concerned = concerned(controller.store(), names::ETCD_CLUSTER_LABEL);
    let shared = Arc::new((scope.client.clone(), Providers::new(discovered), recorder));
    let controller = controller.reconcile_on(parts.flat_map(concerned)).reconcile_on(wakes);
    runner::run(
        controller,
        move |key: Key<EtcdadmCluster>, (memory, prober): &mut (etcdadm_cluster::Memory, Option<Prober>)| {
            let (shared, wake) = (shared.clone(), wake.clone());
            async move {
                let (client, providers, recorder) = shared.as_ref();
                let namespace = &namespace(client, recorder, &key);
                *prober = None;
                let pass = etcdadm_cluster::Pass {
                    machines: Machines { namespace, providers },
                    memory,
                    now: Timestamp::now(),
                };
                let Next { after, probe, eager, .. } = pass.reconcile(&key.name).await?;
                let wake = move || drop(wake.unbounded_send(key));
                *prober = probe.map(|probe| Prober::of_etcd(probe, memory.dialler.clone(), eager, wake));
                Ok(after.map_or_else(Action::await_change, Action::requeue))
            }
            .boxed()
        },
    )
    .await;
}

async fn control_planes(scope: &Scope, recorder: Recorder) {
    let ((discovered, kinds), (wake, wakes)) = (mpsc::unbounded(), mpsc::unbounded());
    let label = Some(names::QUORATE_LABEL);
    let parts = stream::select_all([
        scope.changes::<Machine>(label),
        scope.changes::<Secret>(label),
        scope.changes::<EtcdadmCluster>(None),
        scope.changes::<Secret>(Some(names::ETCD_CLUSTER_LABEL)),
        scope.providers(kinds, names::QUORATE_LABEL),
    ]);
    let controller = controller::<QuorateControlPlane>(scope);
    let concerned = concerned(controller.store(), names::QUORATE_LABEL);
    let shared = Arc::new((scope.client.clone(), Providers::new(discovered), recorder));
    let controller = controller.reconcile_on(parts.flat_map(concerned)).reconcile_on(wakes);
    runner::run(controller, move |key: Key<_>, (memory, probers): &mut (control_plane::Memory, Vec<Prober>)| {
        let (shared, wake) = (shared.clone(), wake.clone());
        async move {
            let (client, providers, recorder) = shared.as_ref();
            let namespace = &namespace(client, recorder, &key);
            probers.clear();
            let pass =
                control_plane::Pass { machines: Machines { namespace, providers }, memory, now: Timestamp::now() };
            let Next { after, probe, lookout, eager } = pass.reconcile(&key.name).await?;
            let wake = move || drop(wake.unbounded_send(key));
            probers.extend(probe.map(|probe| Prober::of_etcd(probe, memory.dialler.clone(), eager, wake.clone())));
            probers.extend(lookout.map(|lookout| Prober::of_api(lookout, memory.workload.clone(), eager, wake)));
            Ok(after.map_or_else(Action::await_change, Action::requeue))
        }
        .boxed()
    })
    .await;
}

/// Whom a change concerns: the owner that `label` names, or else those of its Cluster. So etcd hears of its control plane, and
/// a control plane of its etcd.
fn concerned<K: Kind>(
    store: Store<PartialObjectMeta<K>>,
    label: &'static str,
) -> impl Fn(ObjectMeta) -> stream::Iter<std::vec::IntoIter<Key<K>>> {
    move |part| {
        let (labels, namespace) = (part.labels.unwrap_or_default(), part.namespace.unwrap_or_default());
        stream::iter(match (labels.get(label), labels.get(names::CLUSTER_NAME_LABEL)) {
            (Some(owner), _) => vec![ObjectRef::new(owner).within(&namespace)],
            (None, cluster) => members_of(&store, &namespace, cluster.map_or("", String::as_str)),
        })
    }
}

async fn configs(scope: &Scope, recorder: Recorder) {
    let client = scope.client.clone();
    runner::run(controller::<EtcdadmConfig>(scope), move |key, (): &mut ()| {
        let namespace = namespace(&client, &recorder, &key);
        async move { etcdadm_config::reconcile(&namespace, &key.name).await }.boxed()
    })
    .await;
}

/// A controller that wakes for an object's own changes and for its Cluster's, which may pause or delete it.
fn controller<K: Kind>(scope: &Scope) -> Controller<PartialObjectMeta<K>> {
    let (store, events) = scope.primary::<K>();
    let known = store.clone();
    let clusters = scope.changes::<Cluster>(None).flat_map(move |cluster| {
        stream::iter(members_of(&known, &cluster.namespace.unwrap_or_default(), &cluster.name.unwrap_or_default()))
    });
    Controller::for_stream(events, store)
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .reconcile_on(clusters)
}

fn members_of<K: Kind>(store: &Store<PartialObjectMeta<K>>, namespace: &str, cluster: &str) -> Vec<Key<K>> {
    let mut objects = store.state();
    objects.retain(|object| {
        object.metadata.namespace.as_deref() == Some(namespace) && capi::cluster_name(object.as_ref()) == Some(cluster)
    });
    objects.iter().map(|object| ObjectRef::from_obj(object.as_ref())).collect()
}

fn namespace<K: Kind>(client: &Client, recorder: &Recorder, key: &Key<K>) -> Namespace {
    Namespace { client: client.clone(), recorder: recorder.clone(), name: key.namespace.clone().unwrap_or_default() }
}
