//! Runs one transfer job at a time, as a tokio task.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzEncoder;
use futures::future::RemoteHandle;
use futures::{FutureExt, Stream, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::TransferRunner;
use super::job::{Findings, Replay, SnapshotSelector, TransferJob, TransferSource, TransferStatus};
use crate::etcd::client::Dialler;
use crate::etcd::error::EtcdError;
use crate::objects::Namespace;
use crate::panics;
use crate::snapshots::changes::Point;
use crate::snapshots::{Archive, SnapshotError, plain};

const CHUNK_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub(super) struct BackgroundRunner {
    status: Arc<Mutex<TransferStatus>>,
    /// Dropping the handle ends the task.
    task: Mutex<Option<RemoteHandle<()>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[async_trait]
impl TransferRunner for BackgroundRunner {
    fn fresh(&self) -> Box<dyn TransferRunner> {
        Box::new(Self::default())
    }

    fn status(&self) -> TransferStatus {
        lock(&self.status).clone()
    }

    fn cancel(&self) {
        *lock(&self.task) = None;
        *lock(&self.status) = TransferStatus::default();
    }

    async fn start(&self, id: String, job: TransferJob, namespace: &Namespace, dialler: &Dialler) {
        let namespace = namespace.clone();
        let dialler = dialler.with_same_route().await;
        let status = self.status.clone();
        lock(&status).begin_attempt(id);
        let (task, handle) = async move {
            let result = match panics::catch(run(job, &namespace, &dialler)).await {
                Ok(result) => result.map_err(Into::into),
                Err(panicked) => Err(panicked.into()),
            };
            lock(&status).end_attempt(result, Timestamp::now());
        }
        .remote_handle();
        *lock(&self.task) = Some(handle);
        tokio::spawn(task);
    }
}

async fn run(
    job: TransferJob,
    namespace: &Namespace,
    dialler: &Dialler,
) -> Result<Findings, SnapshotError> {
    match job {
        TransferJob::Check(store, wanted) => {
            let archive = Archive::open(namespace, &store).await?;
            match wanted {
                SnapshotSelector::Key(key) => {
                    let facts = archive.check(&key).await?;
                    Ok(Findings {
                        key,
                        etcd_version: facts.etcd_version,
                        revision: facts.revision,
                        replay: None,
                    })
                }
                SnapshotSelector::Moment(history, at) => {
                    let located = archive.locate_selected(&history, at).await?;
                    let base = archive.check_located(&located).await?;
                    let Point { revision, time } = located.point;
                    Ok(Findings {
                        key: base.key,
                        etcd_version: Some(base.etcd_version),
                        revision: Some(revision),
                        replay: (revision > base.revision).then_some(Replay { revision, time }),
                    })
                }
            }
        }
        TransferJob::Deliver(source, host) => {
            let snapshot = match source {
                TransferSource::Store(store, key, replay) => {
                    let archive = Archive::open(namespace, &store).await?;
                    let revision = replay.map(|replay| replay.revision);
                    archive.read_until(&key, revision).await?
                }
                TransferSource::Member(member) => verified(dialler.snapshot(&member).await?),
                TransferSource::OfferedData(host) => {
                    verified(dialler.fetch_offered_data(&host).await?)
                }
            };
            dialler
                .upload(&host, compressed(snapshot))
                .await
                .map(|()| Findings::default())
        }
    }
}

fn verified(
    chunks: impl Stream<Item = Result<Bytes, EtcdError>> + Send + Unpin + 'static,
) -> Box<dyn Read + Send> {
    let chunks = chunks.map_err(|error| io::Error::from(SnapshotError::from(error)));
    Box::new(plain(SyncIoBridge::new(StreamReader::new(chunks))))
}

/// Compresses a snapshot with gzip, the one format that every host opens. A snapshot that turns out damaged never gets its trailer, so the host
/// does not take it.
fn compressed(
    snapshot: Box<dyn Read + Send>,
) -> impl Stream<Item = Result<Vec<u8>, SnapshotError>> + Unpin {
    let (sender, mut receiver) = mpsc::channel(4);
    spawn_blocking(move || {
        let mut gzip = GzEncoder::new(snapshot, Compression::fast());
        loop {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
            let result = gzip.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
            let has_more = result.as_ref().is_ok_and(|length| *length > 0);
            let sent = sender.blocking_send(result.map(|_| chunk).map_err(SnapshotError::from));
            if sent.is_err() || !has_more {
                break;
            }
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context))
}
