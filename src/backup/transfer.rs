//! One attempt at a snapshot, from the choice of a member to the manifest.

use futures::TryStreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tokio::sync::{Semaphore, watch};

use crate::api::backup::{EtcdSnapshot, Manifest, Receipt};
use crate::api::capi;
use crate::api::condition::{Cause, Severity};
use crate::controllers::custody::Custody;
use crate::etcd::client::Dialler;
use crate::objects::Namespace;
use crate::panics;
use crate::snapshots::{Archive, SnapshotError};

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Preparing,
    Queued,
    /// With the percentage that has been read.
    Streaming(i32),
    Done(Box<Receipt>),
    /// With whether a member was put to work for it.
    Failed(Cause, bool),
}

/// The same for every attempt, and different for every object, so that a repeat replaces only its own leavings.
fn stem(object: &EtcdSnapshot) -> String {
    let (time, uid) = (capi::created(object).strftime("%Y%m%dT%H%M%SZ"), object.uid().unwrap_or_default());
    format!("{}/{time}-{:.128}-{uid:.8}", object.spec.cluster_name, object.name_any())
}

/// `places` bounds how many stream at once.
pub async fn run(namespace: &Namespace, object: &EtcdSnapshot, places: &Semaphore, stage: &watch::Sender<Stage>) {
    let end =
        match panics::catch(take(namespace, object, places, stage)).await.unwrap_or_else(|panic| Err(panic.into())) {
            Ok(receipt) => Stage::Done(Box::new(receipt)),
            Err(cause) => Stage::Failed(cause, matches!(*stage.borrow(), Stage::Streaming(_))),
        };
    stage.send_replace(end);
}

async fn take(
    namespace: &Namespace,
    object: &EtcdSnapshot,
    places: &Semaphore,
    stage: &watch::Sender<Stage>,
) -> Result<Receipt, Cause> {
    let cluster = &object.spec.cluster_name;
    let find = async || Custody::find(namespace, cluster).await.map_err(SnapshotError::from)?;
    let custody = find().await?;
    let store = object.spec.store.as_ref().or(custody.backup.as_ref().map(|backup| &backup.store)).cloned();
    let store = store.ok_or_else(|| {
        let (kind, name) = (&custody.owner.reference.kind, &custody.owner.reference.name);
        Cause::new(Severity::Warning, "NoStore", format!("Set spec.store here, or spec.backup on {kind} {name}."))
    })?;
    let archive = Archive::open(namespace, &store).await?;
    let key = archive.key(&stem(object));
    if let Some(manifest) = archive.manifest(&key).await? {
        return Ok(Receipt { store, manifest });
    }

    // So a cluster or a store that does not answer takes no place. After the wait, all that was seen is old.
    let dialler = Dialler::default();
    let choose = async |custody: &Custody| custody.donor(namespace, &dialler).await.map_err(SnapshotError::from)?;
    let (_place, taken_at, donor, custody) = match (Timestamp::now(), choose(&custody).await?, places.try_acquire()) {
        (now, donor, Ok(place)) => (Some(place), now, donor, custody),
        _ => {
            stage.send_replace(Stage::Queued);
            let (place, custody) = (places.acquire().await.ok(), find().await?);
            (place, Timestamp::now(), choose(&custody).await?, custody)
        }
    };
    let source = dialler.snapshot(&donor.endpoint).await.map_err(SnapshotError::from)?;
    if source.member_id != donor.member_id {
        return Err(SnapshotError::Interrupted.into());
    }
    let draft = Manifest {
        format: Manifest::FORMAT,
        key,
        name: object.name_any(),
        namespace: namespace.name.clone(),
        cluster: cluster.clone(),
        formation: custody.identity.formation_id,
        trigger: object.trigger(),
        taken_at: Timestamp::from_second(taken_at.as_second()).unwrap_or(taken_at),
        machine: donor.machine,
        etcd_version: source.version.clone(),
        revision: source.revision,
        bytes: 0,
        stored_bytes: 0,
        sha256: String::new(),
    };
    let (total, mut read) = (source.database_bytes.max(1), 0);
    let source = source.inspect_ok(move |chunk| {
        read += chunk.len() as u64;
        stage.send_replace(Stage::Streaming((read * 100 / total).min(100) as i32));
    });
    Ok(Receipt { manifest: archive.save(source, draft).await?, store })
}
