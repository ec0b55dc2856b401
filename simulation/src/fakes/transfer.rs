//! Transfers of snapshots, on `model::restore`. A job is carried out when its status is first read after its time.

use std::sync::{Mutex, MutexGuard};

use async_trait::async_trait;
use quorate::api::condition::{Cause, Severity};
use quorate::api::reason::Reason;
use quorate::etcd::client::Dialler;
use quorate::etcd::endpoint::Endpoint;
use quorate::objects::Namespace;
use quorate::transfer::TransferRunner;
use quorate::transfer::job::{Findings, TransferJob, TransferSource, TransferStatus};

use super::etcd::{connect, reachable_host};
use crate::model::hosts::Phase;
use crate::model::restore::SnapshotData;
use crate::model::{self, MINUTE, SECOND, Time, World, trace};

#[derive(Default)]
pub struct FakeTransfers(Mutex<State>);

#[derive(Default)]
struct State {
    status: TransferStatus,
    /// The job that runs, and when it ends.
    job: Option<(Time, TransferJob)>,
}

impl FakeTransfers {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("a history ends at its first panic")
    }
}

#[async_trait]
impl TransferRunner for FakeTransfers {
    fn fresh(&self) -> Box<dyn TransferRunner> {
        Box::new(Self::default())
    }

    fn status(&self) -> TransferStatus {
        let mut state = self.state();
        model::with(|world| {
            if let Some((_, job)) = state.job.take_if(|(end, _)| *end <= world.now) {
                let result = run(world, job)
                    .map_err(|reason| Cause::new(Severity::Warning, reason, "It failed."));
                trace!(world, "transfer: {result:?}");
                state
                    .status
                    .end_attempt(result, model::timestamp(world.now));
                world.changed_since_probe = true;
                world.react();
            }
        });
        state.status.clone()
    }

    fn cancel(&self) {
        *self.state() = State::default();
    }

    async fn start(&self, id: String, job: TransferJob, _: &Namespace, _: &Dialler) {
        let end =
            model::with(|world| world.now + world.random.of([100, 2 * SECOND, 2 * SECOND, MINUTE]));
        let mut state = self.state();
        state.status.begin_attempt(id);
        state.job = Some((end, job));
    }
}

fn run(world: &mut World, job: TransferJob) -> Result<Findings, Reason> {
    match job {
        TransferJob::Check(..) => {
            let snapshot = stored_snapshot(world)?;
            Ok(Findings {
                key: "key".into(),
                etcd_version: Some(snapshot.version.to_string()),
                revision: Some(snapshot.revision),
                replay: None,
            })
        }
        TransferJob::Deliver(source, target) => {
            let data = match source {
                TransferSource::Store(..) => Some(stored_snapshot(world)?),
                TransferSource::Member(endpoint) => connect(world, &endpoint)
                    .ok()
                    .and_then(|at| world.data_on(at)),
                TransferSource::OfferedData(endpoint) => {
                    reachable_host(world, &endpoint).and_then(|at| world.offer(at))
                }
            };
            let data = data.ok_or(Reason::TransferFailed)?;
            let at = receiving_host(world, &target).ok_or(Reason::TransferFailed)?;
            world.hosts[at].data.get_or_insert(data);
            Ok(Findings::default())
        }
    }
}

fn stored_snapshot(world: &World) -> Result<SnapshotData, Reason> {
    world.snapshot.clone().ok_or(Reason::SnapshotNotFound)
}

/// Returns the host at this endpoint, if it waits for a snapshot.
fn receiving_host(world: &World, endpoint: &Endpoint) -> Option<usize> {
    let at = reachable_host(world, endpoint)?;
    match &world.hosts[at].phase {
        Phase::Mailbox(Some(join_config)) if join_config.floor.is_some() => Some(at),
        _ if world.hosts[at].pod.is_receiving() => Some(at),
        _ => None,
    }
}
