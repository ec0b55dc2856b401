//! The manager's watches. They carry only metadata, and only say that something changed. So they
//! cost little memory, and no malformed object can break one.

use std::fmt::Debug;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::core::{NamespaceResourceScope, PartialObjectMeta, PartialObjectMetaExt};
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher::Event;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use super::index::Index;
use super::metrics::METRICS;
use crate::api::kubeadm::KubeadmControlPlane;
use crate::api::names;
use crate::objects::Watched;

/// The number of objects in a page of a list. A page is held in memory whole, with the managed
/// fields and annotations of each object.
const PAGE_SIZE: u32 = 50;

/// The objects that this manager is responsible for.
#[derive(Clone)]
pub struct Scope {
    pub client: Client,
    pub namespace: Option<String>,
    pub filter: Option<String>,
}

/// A kind that can be watched.
pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}
impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

type Events<K> = BoxStream<'static, Result<PartialObjectMeta<K>, watcher::Error>>;

impl Scope {
    fn api<K: Kind>(&self) -> Api<Watched<K>> {
        match &self.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }

    /// Watches the kind that a controller reconciles, and keeps `index` current. Returns the store
    /// of the objects, and the stream of those that change.
    pub fn primary<K: Kind>(&self, index: Index) -> (Store<PartialObjectMeta<K>>, Events<K>) {
        let selector = self
            .filter
            .as_ref()
            .map(|value| format!("{}={value}", names::WATCH_FILTER_LABEL));
        let (store, writer) = reflector::store();
        let drop_annotations = |object: &mut Watched<K>| object.meta_mut().annotations = None;
        let events = watcher(self.api::<K>(), config(selector.as_deref()))
            .default_backoff()
            .modify(drop_annotations);
        let events = events
            .map_ok(into_partial)
            .inspect_ok(move |event| index.apply(event));
        let known = store.clone();
        let touched = move |event| {
            let objects = match event {
                Event::Apply(object) | Event::Delete(object) => vec![Arc::new(object)],
                // The store has a list only after its last page, and a pass for an object that it
                // lacks is dropped.
                Event::InitDone => known.state(),
                Event::Init | Event::InitApply(_) => Vec::new(),
            };
            stream::iter(objects).map(|object| Ok(Arc::unwrap_or_clone(object)))
        };
        (
            store,
            events.reflect(writer).map_ok(touched).try_flatten().boxed(),
        )
    }

    /// Watches the objects of a kind in this scope, or only those that match the selector `label`.
    pub fn changes<K: Kind>(&self, label: Option<&str>) -> BoxStream<'static, ObjectMeta> {
        changed_metadata(watcher(self.api::<K>(), config(label)), K::kind(&()).into())
    }

    /// Watches the objects of a kind in every namespace, or of a cluster-scoped kind.
    pub fn changes_in_all_namespaces<K>(
        &self,
        label: Option<&str>,
    ) -> BoxStream<'static, ObjectMeta>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        changed_metadata(
            watcher(Api::<Watched<K>>::all(self.client.clone()), config(label)),
            K::kind(&()).into(),
        )
    }

    /// Watches each provider's kind as it is discovered: infrastructure machines that have `label`,
    /// and control planes that belong to a Cluster.
    pub fn providers(
        &self,
        kinds: impl Stream<Item = ApiResource> + Send + 'static,
        label: &'static str,
    ) -> BoxStream<'static, ObjectMeta> {
        let Self {
            client, namespace, ..
        } = self.clone();
        let watch = move |resource: ApiResource| {
            let api: Api<Watched<DynamicObject>> = match &namespace {
                Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
                None => Api::all_with(client.clone(), &resource),
            };
            let label = if resource.group == KubeadmControlPlane::group(&()) {
                names::CLUSTER_NAME_LABEL
            } else {
                label
            };
            changed_metadata(watcher(api, config(Some(label))), resource.kind)
        };
        kinds.flat_map_unordered(None, watch).boxed()
    }
}

/// Counts and logs a failed list or watch.
pub fn record_error(kind: &str, error: &watcher::Error) {
    METRICS.watch_errors.with_label_values(&[kind]).inc();
    tracing::warn!(kind, %error, "watch failed");
}

fn config(selector: Option<&str>) -> watcher::Config {
    watcher::Config {
        label_selector: selector.map(String::from),
        page_size: Some(PAGE_SIZE),
        ..watcher::Config::default()
    }
}

fn into_partial<K: Kind>(event: Event<Watched<K>>) -> Event<PartialObjectMeta<K>> {
    let into_partial = |object: Watched<K>| object.metadata.rest.into_response_partial();
    match event {
        Event::Apply(object) => Event::Apply(into_partial(object)),
        Event::Delete(object) => Event::Delete(into_partial(object)),
        Event::InitApply(object) => Event::InitApply(into_partial(object)),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    }
}

/// Returns the metadata of each object that changes. Errors are recorded and left out.
fn changed_metadata<K: Send + 'static>(
    events: impl Stream<Item = Result<Event<Watched<K>>, watcher::Error>> + Send + 'static,
    kind: String,
) -> BoxStream<'static, ObjectMeta> {
    let keep = move |event: Result<Watched<K>, _>| {
        stream::iter(
            event
                .inspect_err(|error| record_error(&kind, error))
                .map(|object| object.metadata.rest),
        )
    };
    events
        .default_backoff()
        .touched_objects()
        .flat_map(keep)
        .boxed()
}
