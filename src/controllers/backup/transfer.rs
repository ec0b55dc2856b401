//! One attempt at a snapshot, from the choice of a member to the manifest.

use std::task::Poll;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tokio::sync::watch;
use tokio::time::timeout;

use super::slots::TransferSlots;
use super::watchdog::{Progress, Source};
use crate::api::backup::{EtcdSnapshot, Manifest, SnapshotRecord, Store};
use crate::api::capi;
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::reason::Reason;
use crate::controllers::backup::target::{BackupTarget, SourceMember};
use crate::etcd::client::Dialler;
use crate::objects::{ApiError, Namespace};
use crate::panics;
use crate::snapshots::{Archive, Destination, SnapshotError, cluster_secrets};

/// How long a store that was too slow has to delete what it was sent.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum TransferState {
    Preparing,
    Queued,
    /// The member is being read. The number is the percentage done.
    Streaming(i32),
    Done(Box<SnapshotRecord>),
    Failed {
        cause: Cause,
        /// Whether a member had to read its database for the attempt.
        was_costly: bool,
    },
}

/// Returns the start of a snapshot's key. It is the same for every attempt and differs between
/// objects, so a retry replaces only what an earlier attempt left.
fn key_prefix(object: &EtcdSnapshot) -> String {
    let time = capi::created(object).strftime("%Y%m%dT%H%M%SZ");
    let uid = object.uid().unwrap_or_default();
    format!(
        "{}/{time}-{:.128}-{uid:.8}",
        object.spec.cluster_name,
        object.name_any()
    )
}

/// Makes one attempt at a snapshot, and reports through `transfer_state`. `slots` bounds how many stream at
/// once.
pub async fn run(
    namespace: &Namespace,
    object: &EtcdSnapshot,
    slots: &TransferSlots,
    transfer_state: &watch::Sender<TransferState>,
) {
    let end = match panics::catch(take(namespace, object, slots, transfer_state))
        .await
        .unwrap_or_else(|panic| Err(panic.into()))
    {
        Ok(record) => TransferState::Done(Box::new(record)),
        Err(cause) => {
            // A comparison has every member read all its data.
            let was_compared =
                matches!(cause.reason, Reason::DataDiffers | Reason::DataUnconfirmed);
            let was_costly =
                was_compared || matches!(*transfer_state.borrow(), TransferState::Streaming(_));
            TransferState::Failed { cause, was_costly }
        }
    };
    transfer_state.send_replace(end);
}

async fn take(
    namespace: &Namespace,
    object: &EtcdSnapshot,
    slots: &TransferSlots,
    transfer_state: &watch::Sender<TransferState>,
) -> Result<SnapshotRecord, Cause> {
    let cluster = &object.spec.cluster_name;
    let mut backup_target = require_target(namespace, cluster).await?;
    let store = choose_store(object, &backup_target)?;
    let archive = Archive::open(namespace, &store).await?;
    let key = match archive.destination(&key_prefix(object)).await? {
        Destination::Free(key) => key,
        Destination::Stored(manifest) => {
            return Ok(SnapshotRecord {
                store,
                manifest: *manifest,
            });
        }
    };

    // A slot is requested only after the cluster and the store have answered, so that one which is
    // down holds none. After a wait in the queue, the member is chosen again.
    let dialler = Dialler::default();
    let mut taken_at = Timestamp::now();
    let mut source_member = require_source(namespace, &backup_target, &dialler).await?;
    let mut slot = slots.request(&namespace.name);
    if !slot.is_granted() {
        transfer_state.send_replace(TransferState::Queued);
        slot.wait().await;
        backup_target = require_target(namespace, cluster).await?;
        taken_at = Timestamp::now();
        source_member = require_source(namespace, &backup_target, &dialler).await?;
    }
    let secrets = if store.encryption.is_some() {
        cluster_secrets(namespace, cluster).await?
    } else {
        Vec::new()
    };
    let quota_bytes = dialler.quota(&source_member.endpoint).await;
    let source = dialler
        .snapshot(&source_member.endpoint)
        .await
        .map_err(SnapshotError::from)?;
    if source.member_id != source_member.member_id {
        return Err(SnapshotError::Interrupted.into());
    }
    let draft = Manifest {
        format: Manifest::FORMAT,
        key: key.clone(),
        name: object.name_any(),
        namespace: namespace.name.clone(),
        cluster: cluster.clone(),
        formation: backup_target.identity.formation_id,
        trigger: object.trigger(),
        taken_at: Timestamp::from_second(taken_at.as_second()).unwrap_or(taken_at),
        read_by: Timestamp::from_second(Timestamp::now().as_second() + 1).ok(),
        machine: source_member.machine,
        etcd_version: source.version.clone(),
        revision: source.revision,
        bytes: 0,
        stored_bytes: 0,
        sha256: String::new(),
        recipients: None,
    };
    let watched = Source {
        database_bytes: source.database_bytes,
        quota_bytes,
    };
    let (progress, seen_progress) = watch::channel(Progress::default());
    let chunks = source.inspect_ok(|chunk| {
        progress.send_modify(|progress| progress.bytes += chunk.len() as u64);
        let percent = progress.borrow().bytes * 100 / watched.database_bytes.max(1);
        transfer_state.send_replace(TransferState::Streaming(percent.min(100) as i32));
    });
    let end = stream::poll_fn(|_| {
        progress.send_modify(|progress| progress.complete = true);
        Poll::Ready(None)
    });
    // Dropping the save closes the connection to the member, which ends its read transaction.
    let stop = tokio::select! {
        manifest = archive.save(chunks.chain(end), draft, &secrets) => return Ok(SnapshotRecord { manifest: manifest?, store }),
        stop = watched.watch(&dialler, &source_member.endpoint, seen_progress, &slot) => stop,
    };
    drop(slot);
    if progress.borrow().complete {
        timeout(CLEANUP_TIMEOUT, archive.delete(&key)).await.ok();
    }
    Err(stop.into())
}

/// Returns the snapshot's own store, or else the cluster's.
fn choose_store(object: &EtcdSnapshot, target: &BackupTarget) -> Result<Store, Cause> {
    if let Some(store) = &object.spec.store {
        return Ok(store.clone());
    }
    if let Some(backup) = &target.backup {
        return Ok(backup.store.clone());
    }
    let kind = &target.backup_owner.kind;
    let name = &target.backup_owner.name;
    let message = format!(
        "No store is set. Set spec.backup on {kind} {name}, or spec.store on the EtcdSnapshot."
    );
    Err(Cause::new(Severity::Warning, Reason::NoStore, message))
}

/// Returns the Cluster's etcd. A failed request is a cause like any other here.
async fn require_target(namespace: &Namespace, cluster: &str) -> Result<BackupTarget, Cause> {
    let found = find_target(namespace, cluster).await;
    found.map_err(SnapshotError::from)?
}

/// Returns the member to copy. A failed request is a cause like any other here.
async fn require_source(
    namespace: &Namespace,
    target: &BackupTarget,
    dialler: &Dialler,
) -> Result<SourceMember, Cause> {
    let found = target.source_member(namespace, dialler).await;
    found.map_err(SnapshotError::from)?
}

/// Tells an etcd that has yet to form, which is worth waiting for, from one that Quorate will never
/// run.
async fn find_target(
    namespace: &Namespace,
    cluster: &str,
) -> Result<Result<BackupTarget, Cause>, ApiError> {
    let found = BackupTarget::find(namespace, cluster).await?;
    let is_waiting = found
        .as_ref()
        .is_err_and(|cause| cause.reason == Reason::WaitingForEtcd);
    if is_waiting && !runs_etcd_of(namespace, cluster).await? {
        let message = format!(
            "Quorate does not run the etcd of Cluster {cluster}, so it cannot take a snapshot of it."
        );
        return Ok(Err(Cause::new(
            Severity::Warning,
            Reason::EtcdNotManaged,
            message,
        )));
    }
    Ok(found)
}

async fn runs_etcd_of(namespace: &Namespace, cluster: &str) -> Result<bool, ApiError> {
    let cluster = Some(cluster);
    let dedicated = namespace.objects::<EtcdadmCluster>().list(&[]).await?;
    let control_planes = namespace.objects::<QuorateControlPlane>().list(&[]).await?;
    let hosted = namespace
        .objects::<QuorateHostedControlPlane>()
        .list(&[])
        .await?;
    Ok(dedicated
        .iter()
        .any(|owner| capi::cluster_name(owner) == cluster)
        || control_planes.iter().any(|owner| {
            capi::cluster_name(owner) == cluster && owner.spec.etcd.external.is_none()
        })
        || hosted.iter().any(|owner| {
            capi::cluster_name(owner) == cluster && owner.spec.etcd.external.is_none()
        }))
}
