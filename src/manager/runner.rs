//! Drives one controller: what is the same for every kind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use kube::core::PartialObjectMeta;
use kube::runtime::Controller;
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::ObjectRef;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::election::Term;
use super::metrics::{self, Counted, METRICS};
use super::watch::{self, Kind};
use crate::controllers::{Error, backoff};

/// The client has no time-out for a read, and a pass that hangs would stall its object for good.
const PASS_LIMIT: Duration = Duration::from_secs(60);

/// After this many failed passes in a row, some seconds in all, a cluster's metrics are too old to be served.
const BLIND_AFTER: u32 = 6;

pub type Key<K> = ObjectRef<PartialObjectMeta<K>>;

/// Kind, namespace and name.
pub fn id<K: Kind>(key: &Key<K>) -> [String; 3] {
    [K::kind(&()).into(), key.namespace.clone().unwrap_or_default(), key.name.clone()]
}

/// One of the places for passes of a kind.
pub struct Slot(Option<OwnedSemaphorePermit>);

impl Slot {
    /// Runs a pass, and lets the next one begin when this one ends or is `idle`. So hosts that are gone hold up no other cluster.
    pub async fn hold<T>(self, pass: impl Future<Output = T>, idle: impl Future<Output = ()>) -> T {
        let release = idle.map(|()| drop(self.0)).then(|()| std::future::pending());
        tokio::select! {
            biased;
            never = release => never,
            result = pass => result,
        }
    }
}

/// Runs until it is dropped, `slots` passes at a time. Each object has a memory of type `M`, which goes when it does.
pub async fn run<K: Kind + Unpin, M: Default + Send + 'static>(
    controller: Controller<PartialObjectMeta<K>>,
    limits: (&Term, usize),
    reconcile: impl for<'a> Fn(Key<K>, &'a mut M, Slot) -> BoxFuture<'a, Result<Action, Error>> + Send + Sync + 'static,
) {
    run_as(K::kind(&()).into(), controller, limits, reconcile).await;
}

/// The same under another name in logs and metrics, for a kind's second controller.
pub async fn run_as<K: Kind + Unpin, M: Default + Send + 'static>(
    kind: String,
    controller: Controller<PartialObjectMeta<K>>,
    (term, slots): (&Term, usize),
    reconcile: impl for<'a> Fn(Key<K>, &'a mut M, Slot) -> BoxFuture<'a, Result<Action, Error>> + Send + Sync + 'static,
) {
    // An error that has never happened must be a zero, or no rate could show the first.
    for result in ["success", "retry", "error"] {
        METRICS.passes.with_label_values(&[&kind, result]);
    }
    // Each with the number of failed passes in a row.
    let memories = Arc::new(Mutex::new(HashMap::<[String; 3], (M, u32)>::new()));
    // The controller could limit its passes by itself, but would not tell how many wait.
    let shared = Arc::new((reconcile, Arc::new(Semaphore::new(slots)), term.clone()));
    let pass = |object: Arc<PartialObjectMeta<K>>, _| {
        let (memories, shared, key) = (memories.clone(), shared.clone(), ObjectRef::from_obj(object.as_ref()));
        let id = [kind.clone(), key.namespace.clone().unwrap_or_default(), key.name.clone()];
        async move {
            let (reconcile, slots, term) = shared.as_ref();
            let [kind, namespace, name] = &id;
            let queued = (
                Counted::in_gauge(&METRICS.queued, kind),
                METRICS.queue_seconds.with_label_values(&[kind]).start_timer(),
            );
            let slot = Slot(slots.clone().acquire_owned().await.ok());
            drop(queued);
            let _running = (
                Counted::in_gauge(&METRICS.running, kind),
                METRICS.pass_seconds.with_label_values(&[kind]).start_timer(),
            );

            let (mut memory, failures) = memories.lock().await.remove(&id).unwrap_or_default();
            let result = term.confine(tokio::time::timeout(PASS_LIMIT, reconcile(key, &mut memory, slot))).await;
            let (result, action, failures) = match result.unwrap_or(Err(Error::TimedOut)) {
                Ok(action) => ("success", action, 0),
                Err(error) if error.is_routine() => ("retry", Action::requeue(backoff(failures)), failures + 1),
                Err(error) => {
                    tracing::warn!(object = format!("{kind} {namespace}/{name}"), "{error}");
                    ("error", Action::requeue(backoff(failures)), failures + 1)
                }
            };
            METRICS.passes.with_label_values(&[kind, result]).inc();
            if failures >= BLIND_AFTER {
                metrics::forget(&id);
            }
            memories.lock().await.insert(id, (memory, failures));
            Ok::<_, std::convert::Infallible>(action)
        }
    };
    let results = controller.run(pass, |_, never, _| match *never {}, Arc::new(()));
    results
        .for_each(async |result| match result {
            Err(controller::Error::ObjectNotFound(gone)) => {
                let id = [kind.clone(), gone.namespace.unwrap_or_default(), gone.name];
                metrics::forget(&id);
                memories.lock().await.remove(&id);
            }
            Err(controller::Error::QueueError(error)) => watch::failed(&kind, &error),
            Err(error) => tracing::warn!(kind, ?error, "the controller failed"),
            Ok(_) => {}
        })
        .await;
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::pin::pin;

    use k8s_openapi::jiff::Timestamp;

    use super::*;
    use crate::etcd::client::Dialler;
    use crate::etcd::endpoint::{Credentials, Endpoint};
    use crate::pki::MailboxCredentials;

    #[tokio::test]
    async fn a_pass_gives_up_its_slot_only_for_a_host_that_is_known_to_be_silent() {
        let mute = TcpListener::bind("127.0.0.1:0").unwrap();
        let credentials = Arc::new(Credentials::Mailbox(MailboxCredentials::generate(Timestamp::now()).unwrap()));
        let host =
            Endpoint { port: mute.local_addr().unwrap().port(), ..Endpoint::new([127, 0, 0, 1].into(), credentials) };
        let (dialler, slots) = (Dialler::default(), Arc::new(Semaphore::new(1)));
        let pass =
            || Slot(slots.clone().try_acquire_owned().ok()).hold(dialler.report(&host), dialler.tries_a_silent_host());

        let mut first = pin!(pass());
        assert!(tokio::time::timeout(Duration::from_millis(50), &mut first).await.is_err());
        assert_eq!(slots.available_permits(), 0);
        assert!(first.await.is_err());

        tokio::select! {
            biased;
            _ = pass() => panic!("the second pass kept its slot to the end"),
            slot = slots.acquire() => assert!(slot.is_ok()),
        }
    }
}
