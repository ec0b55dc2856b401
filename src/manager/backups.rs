//! What wakes the controllers of snapshots and of schedules.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::{FutureExt, StreamExt, stream};
use kube::Resource;
use kube::runtime::controller::Action;
use tokio::time::sleep;

use super::election::Term;
use super::failure::StatusField;
use super::metrics::backups;
use super::runner::{self, Key, Slot};
use super::watch::Kind;
use super::wiring::Controllers;
use crate::api::backup::EtcdSnapshot;
use crate::api::control_plane::QuorateControlPlane;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::names;
use crate::controllers::backup::schedule::Services;
use crate::controllers::backup::slots::TransferSlots;
use crate::controllers::backup::snapshot::{Job, Memory, Pass};
use crate::controllers::backup::{BackupOwner, schedule};
use crate::machines::provider::Providers;

/// A schedule's pass that takes longer is waiting for a store, and lets the next pass begin.
const MAX_SLOT_TIME: Duration = Duration::from_secs(2);

impl Controllers {
    pub(super) async fn snapshots(&self, term: &Term) {
        let (wake, wakes) = mpsc::unbounded();
        let this = self.clone();
        let own_term = term.clone();
        let slots = Arc::new(TransferSlots::new(self.transfers));
        let controller = self.controller::<EtcdSnapshot>().0.reconcile_on(wakes);
        runner::run(
            controller,
            (term, self),
            move |key: Key<EtcdSnapshot>, memory: &mut Memory, slot: Slot| {
                let namespace = this.namespace(&key);
                let name = key.name.clone();
                let term = own_term.clone();
                let wake = wake.clone();
                let spawn = move |Job(job): Job| {
                    let term = term.clone();
                    let wake = wake.clone();
                    let key = key.clone();
                    tokio::spawn(async move {
                        term.run_during(job).await;
                        wake.unbounded_send(key).ok();
                    });
                };
                let pass = Pass {
                    memory,
                    slots: slots.clone(),
                    spawn,
                };
                async move {
                    let pass = pass.run(&namespace, &name);
                    slot.hold(pass, pending()).await.map(runner::requeue)
                }
                .boxed()
            },
        )
        .await;
    }

    /// Runs the backup schedules of one kind.
    /// The controller has slots of its own, so that a slow store delays no healing.
    pub(super) async fn schedules<K: Kind + BackupOwner + Unpin>(&self, term: &Term) {
        let (controller, index) = self.controller::<K>();
        let this = self.clone();
        let own_term = term.clone();
        let (wake, wakes) = mpsc::unbounded();
        let providers = Arc::new(Providers::unwatched());
        let label = Some(names::CLUSTER_NAME_LABEL);
        let mut changes = vec![self.scope.changes::<EtcdSnapshot>(label)];
        // An EtcdadmCluster stores the keys of its Cluster's control plane, and does not change when those are rotated.
        if K::kind(&()) == EtcdadmCluster::kind(&()) {
            changes.push(self.scope.changes::<QuorateControlPlane>(label));
            changes.push(self.scope.changes::<QuorateHostedControlPlane>(label));
        }
        let concerned = stream::select_all(changes).flat_map(move |changed| {
            let cluster = (changed.labels.unwrap_or_default())
                .remove(names::CLUSTER_NAME_LABEL)
                .unwrap_or_default();
            stream::iter(index.objects_of::<K>(&changed.namespace.unwrap_or_default(), &cluster))
        });
        runner::run_as(
            (
                format!("{}{}", K::kind(&()), backups::SUFFIX),
                StatusField::Backup,
            ),
            controller.reconcile_on(stream::select(concerned, wakes)),
            (term, self),
            move |key: Key<K>, memory: &mut schedule::Memory, slot: Slot| {
                let namespace = this.namespace(&key);
                let sync_period = this.sync_period;
                let (term, providers) = (own_term.clone(), providers.clone());
                let (wake, own_key) = (wake.clone(), key.clone());
                async move {
                    let spawn = move |Job(job): Job| {
                        let term = term.clone();
                        tokio::spawn(async move { term.run_during(job).await });
                    };
                    let services = Services {
                        spawn: &spawn,
                        wake: Arc::new(move || drop(wake.unbounded_send(own_key.clone()))),
                        providers: &providers,
                    };
                    let pass = schedule::reconcile::<K>(&namespace, memory, &key.name, services);
                    let outcome = slot.hold(pass, sleep(MAX_SLOT_TIME)).await?;
                    backups::note(runner::id(&key), outcome.state);
                    Ok(outcome
                        .requeue_after
                        .map_or_else(Action::await_change, |after| {
                            Action::requeue(after.min(sync_period))
                        }))
                }
                .boxed()
            },
        )
        .await;
    }
}
