//! Takes each EtcdSnapshot once. A pass only starts a transfer or reports on it, so it holds its
//! slot for a moment.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, RemoteHandle};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::events::EventType;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::Instant;

use super::legacy;
use super::slots::TransferSlots;
use super::transfer::{self, TransferState};
use crate::api::backup::{
    EtcdSnapshot, EtcdSnapshotStatus, SNAPSHOT_RECORD_ANNOTATION, SnapshotRecord, Trigger,
};
use crate::api::condition::{Cause, Condition, Conditions, Severity};
use crate::api::reason::Reason;
use crate::api::{capi, names};
use crate::controllers::backoff::doubling_delay;
use crate::controllers::driver::{self, Conclusion, Context, Controller, Reconciled};
use crate::controllers::{Error, Next, publish_event};
use crate::objects::Namespace;

const READY: &str = "Ready";
/// How often progress is reported.
const PROGRESS_PERIOD: Duration = Duration::from_secs(1);
/// How soon to look again at something that the snapshot waits for.
const RECHECK: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(320);

/// The state of one EtcdSnapshot's transfer. Dropping it ends the transfer, which then starts
/// again.
#[derive(Default)]
pub struct Memory {
    /// The UID and generation that the rest is about.
    subject: (Option<String>, Option<i64>),
    job: Option<(watch::Receiver<TransferState>, RemoteHandle<()>)>,
    /// The last failure, and when to try again.
    last_failure: Option<(Cause, Instant)>,
    /// How many attempts have failed after they put members to work.
    costly_failures: u32,
}

impl Memory {
    /// Notes that the transfer has failed, and returns how long to wait before the next attempt.
    fn note_failure(&mut self, cause: &Cause, was_costly: bool) -> Duration {
        let delay = if was_costly {
            self.costly_failures += 1;
            retry_delay(cause, self.costly_failures)
        } else {
            retry_delay(cause, 0)
        };
        self.job = None;
        self.last_failure = Some((cause.clone(), Instant::now() + delay));
        delay
    }
}

impl Reconciled for EtcdSnapshot {
    const WARNINGS_AS_EVENTS: &'static [&'static str] = &[READY];

    fn conditions(status: &Self::Status) -> &[Condition] {
        &status.conditions
    }

    fn conditions_mut(status: &mut Self::Status) -> &mut Vec<Condition> {
        &mut status.conditions
    }

    fn is_ignored(&self) -> bool {
        capi::is_deleting(self)
    }

    /// A Cluster's pause is reported by the transfer, which has to read the Cluster anyway.
    fn cluster_name(&self) -> Option<&str> {
        None
    }
}

/// A transfer that has yet to be spawned.
pub struct Job(pub BoxFuture<'static, ()>);

/// One pass over an EtcdSnapshot.
pub struct Pass<'a, S> {
    pub memory: &'a mut Memory,
    /// The limit on concurrent transfers, which all namespaces share.
    pub slots: Arc<TransferSlots>,
    /// Runs a transfer in the background, and asks for a pass when it ends.
    pub spawn: S,
}

impl<S: Fn(Job)> Pass<'_, S> {
    pub async fn run(self, namespace: &Namespace, name: &str) -> Result<Next, Error> {
        driver::reconcile(self, namespace, name, Timestamp::now()).await
    }

    /// Starts a transfer, unless the last one has failed too recently.
    fn start_transfer(&mut self, context: &Context<'_, EtcdSnapshot>) -> Conclusion<EtcdSnapshot> {
        if let Some((cause, retry_at)) = &self.memory.last_failure
            && Instant::now() < *retry_at
        {
            let status = pending_status(context, cause.clone());
            return Conclusion::new(status, Some(*retry_at - Instant::now()));
        }
        let (sender, transfer_state) = watch::channel(TransferState::Preparing);
        let namespace = context.namespace.clone();
        let object = context.object.clone();
        let slots = self.slots.clone();
        let job = async move { transfer::run(&namespace, &object, &slots, &sender).await };
        let (job, handle) = job.remote_handle();
        (self.spawn)(Job(job.boxed()));
        self.memory.job = Some((transfer_state, handle));
        Conclusion::without_status(Some(PROGRESS_PERIOD))
    }
}

impl<S: Fn(Job)> Controller for Pass<'_, S> {
    type Object = EtcdSnapshot;

    fn cancel(&mut self) {
        *self.memory = Memory::default();
    }

    async fn reconcile_paused(
        &mut self,
        context: Context<'_, EtcdSnapshot>,
    ) -> Result<Conclusion<EtcdSnapshot>, Error> {
        self.cancel();
        if add_cluster_label(&context).await? {
            return Ok(Conclusion::without_status(None));
        }
        if has_record(context.object) {
            return Ok(Conclusion::new(finished_status(&context), None));
        }
        let cause = Cause::new(
            Severity::Info,
            Reason::Paused,
            "This EtcdSnapshot is paused.",
        );
        Ok(Conclusion::new(pending_status(&context, cause), None))
    }

    async fn reconcile(
        &mut self,
        context: Context<'_, EtcdSnapshot>,
    ) -> Result<Conclusion<EtcdSnapshot>, Error> {
        let object = context.object;
        let subject = (object.uid(), object.metadata.generation);
        if self.memory.subject != subject || has_record(object) {
            self.cancel();
            self.memory.subject = subject;
        }
        // Each patch of the object brings the next pass.
        if add_cluster_label(&context).await? || mark_legacy_store(&context).await {
            return Ok(Conclusion::without_status(None));
        }
        if has_record(object) {
            return Ok(Conclusion::new(finished_status(&context), None));
        }
        let Some((transfer_state, _)) = &self.memory.job else {
            return Ok(self.start_transfer(&context));
        };

        let transfer_state = transfer_state.borrow().clone();
        Ok(match transfer_state {
            // What went wrong last time stands until it is known to be over.
            TransferState::Preparing => Conclusion::without_status(Some(PROGRESS_PERIOD)),
            TransferState::Queued => {
                let message = "It waits for other snapshots to finish.";
                let cause = Cause::new(Severity::Info, Reason::Queued, message);
                Conclusion::new(pending_status(&context, cause), Some(PROGRESS_PERIOD))
            }
            TransferState::Streaming(percent) => {
                let cause = Cause::new(Severity::Info, Reason::InProgress, "It is being taken.");
                let mut status = pending_status(&context, cause);
                status.progress_percent = Some(percent);
                Conclusion::new(status, Some(PROGRESS_PERIOD))
            }
            TransferState::Failed { cause, was_costly } => {
                let delay = self.memory.note_failure(&cause, was_costly);
                Conclusion::new(pending_status(&context, cause), Some(delay))
            }
            TransferState::Done(record) => {
                store_record(&context, &record).await?;
                Conclusion::without_status(None)
            }
        })
    }
}

/// Returns how long to wait after a failure. A check is cheap to repeat, but streaming a database
/// is not, so the delay doubles with each costly failure.
fn retry_delay(cause: &Cause, costly_failures: u32) -> Duration {
    if cause.severity == Severity::Info {
        return RECHECK;
    }
    doubling_delay(FIRST_RETRY, LONGEST_RETRY, costly_failures)
}

/// Whether the snapshot has been taken, even if its record cannot be read.
fn has_record(object: &EtcdSnapshot) -> bool {
    object
        .annotations()
        .contains_key(SNAPSHOT_RECORD_ANNOTATION)
}

/// Labels the snapshot with its Cluster's name, and returns whether that changed the object.
async fn add_cluster_label(context: &Context<'_, EtcdSnapshot>) -> Result<bool, Error> {
    let cluster = &context.object.spec.cluster_name;
    if context.object.labels().get(names::CLUSTER_NAME_LABEL) == Some(cluster) {
        return Ok(false);
    }
    let patch = json!({"metadata": {"labels": {names::CLUSTER_NAME_LABEL: cluster}}});
    context.patch(patch).await?;
    Ok(true)
}

/// Marks the snapshot's own store if it has no choice of encryption, and returns whether that
/// changed the object.
async fn mark_legacy_store(context: &Context<'_, EtcdSnapshot>) -> bool {
    let Context {
        namespace, object, ..
    } = *context;
    match &object.spec.store {
        Some(store) => {
            legacy::mark(namespace, object, store, |store| json!({"store": store})).await
        }
        None => false,
    }
}

/// Writes the record of a finished snapshot, and removes the owner of one that Quorate created.
/// It had that owner so as to be deleted with its cluster if it was never taken.
async fn store_record(
    context: &Context<'_, EtcdSnapshot>,
    record: &SnapshotRecord,
) -> Result<(), Error> {
    let Context {
        namespace, object, ..
    } = *context;
    let mut metadata =
        json!({"annotations": {SNAPSHOT_RECORD_ANNOTATION: json!(record).to_string()}});
    if object.trigger() != Trigger::Request {
        metadata["ownerReferences"] = json!(null);
    }
    context.patch(json!({"metadata": metadata})).await?;
    let manifest = &record.manifest;
    let note = format!(
        "Stored revision {} from {} as {}",
        manifest.revision, manifest.machine, manifest.key
    );
    context.publish("Verified", note).await;
    if record.store.lacks_choice_of_encryption() {
        let note = legacy::WARNING.into();
        publish_event(namespace, object, EventType::Warning, "Unencrypted", note).await;
    }
    Ok(())
}

/// Returns a status that says only why the snapshot is not ready.
fn pending_status(context: &Context<'_, EtcdSnapshot>, cause: Cause) -> EtcdSnapshotStatus {
    EtcdSnapshotStatus {
        observed_generation: context.object.metadata.generation,
        conditions: conditions(context, Some(cause)),
        ..EtcdSnapshotStatus::default()
    }
}

/// Returns the status of a snapshot that has a record.
fn finished_status(context: &Context<'_, EtcdSnapshot>) -> EtcdSnapshotStatus {
    let Some(SnapshotRecord { manifest, .. }) = context.object.record() else {
        let message = format!(
            "Annotation {SNAPSHOT_RECORD_ANNOTATION} is damaged, or a later Quorate wrote it."
        );
        let cause = Cause::new(Severity::Error, Reason::RecordUnreadable, message);
        return pending_status(context, cause);
    };
    // A stored time has no fraction of a second. With one, the status would always seem changed.
    let taken_at = Timestamp::from_second(manifest.taken_at.as_second()).ok();
    EtcdSnapshotStatus {
        key: Some(manifest.key),
        taken_at: taken_at.map(Time),
        revision: Some(manifest.revision),
        machine: Some(manifest.machine),
        etcd_version: Some(manifest.etcd_version),
        bytes: manifest.bytes.try_into().ok(),
        stored_bytes: manifest.stored_bytes.try_into().ok(),
        sha256: Some(manifest.sha256),
        progress_percent: None,
        observed_generation: context.object.metadata.generation,
        conditions: conditions(context, None),
    }
}

fn conditions(context: &Context<'_, EtcdSnapshot>, not_ready: Option<Cause>) -> Vec<Condition> {
    let old = context.object.status.as_ref();
    let mut list = old.map(|old| old.conditions.clone()).unwrap_or_default();
    Conditions::new(&mut list, context.now).set(READY, not_ready);
    list
}
