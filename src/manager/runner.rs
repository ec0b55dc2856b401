//! Drives one controller: what is the same for every kind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use kube::core::PartialObjectMeta;
use kube::runtime::Controller;
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::ObjectRef;
use tokio::sync::Mutex;

use super::watch::Kind;
use crate::controllers::{Error, backoff};

/// The client has no time-out for a read, and a pass that hangs would stall its object for good.
const PASS_LIMIT: Duration = Duration::from_secs(60);

pub type Key<K> = ObjectRef<PartialObjectMeta<K>>;

/// Runs until the process is told to stop. Each object has a memory of type `M`, which is dropped when the object goes.
pub async fn run<K: Kind + Unpin, M: Default + Send + 'static>(
    controller: Controller<PartialObjectMeta<K>>,
    reconcile: impl for<'a> Fn(Key<K>, &'a mut M) -> BoxFuture<'a, Result<Action, Error>> + Send + Sync + 'static,
) {
    let kind = K::kind(&()).into_owned();
    // By namespace and name: the memory, and the number of failed passes in a row.
    let memories = Arc::new(Mutex::new(HashMap::<(Option<String>, String), (M, u32)>::new()));
    let reconcile = Arc::new(reconcile);
    let pass = |object: Arc<PartialObjectMeta<K>>, _| {
        let (memories, reconcile, kind) = (memories.clone(), reconcile.clone(), kind.clone());
        async move {
            let key = ObjectRef::from_obj(object.as_ref());
            let id = (key.namespace.clone(), key.name.clone());
            let (mut memory, failures) = memories.lock().await.remove(&id).unwrap_or_default();
            let result =
                tokio::time::timeout(PASS_LIMIT, reconcile(key, &mut memory)).await.unwrap_or(Err(Error::TimedOut));
            let (action, failures) = result.map(|action| (action, 0)).unwrap_or_else(|error| {
                if !error.is_routine() {
                    let object = format!("{kind} {}/{}", id.0.as_deref().unwrap_or_default(), id.1);
                    tracing::warn!(object, "{error}");
                }
                (Action::requeue(backoff(failures)), failures + 1)
            });
            memories.lock().await.insert(id, (memory, failures));
            Ok::<_, std::convert::Infallible>(action)
        }
    };
    let results = controller.run(pass, |_, never, _| match *never {}, Arc::new(()));
    results
        .for_each(async |result| match result {
            Err(controller::Error::ObjectNotFound(gone)) => {
                drop(memories.lock().await.remove(&(gone.namespace, gone.name)))
            }
            Err(error) => tracing::warn!(kind, ?error, "watch failed"),
            Ok(_) => {}
        })
        .await;
}
