//! The back end for etcd as pods.
//!
//! The record lists the hosts, and the planner's steps change that list. Each host's Service,
//! volume, Secret and StatefulSet follow from its entry. Only `observe` and `execute` do I/O.

mod desired;
mod execute;
mod host;
mod objects;
mod observe;
mod record;
mod restore;
mod restorer;
mod status;
#[cfg(test)]
mod tests;
mod validation;

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::api::condition::Cause;
use crate::api::settings::SpecError;
use crate::engine::membership::Wait;
use crate::engine::record::{Fence, PodEntry, Record, RestoreState, Restored};
use crate::engine::restore::preview::PreviewedRestore;
use crate::engine::restore::{Progress, RestoreRequest};
use crate::engine::{Action, Backend, EtcdState, HostOperation, HostState, Operation, Stage};
use crate::hosted::names::Names;
use crate::hosted::{DesiredPart, LiveObjects, Ownership};
pub use execute::{PodChange, store_note};
use objects::WantedSet;
pub use objects::{MEMBER_LABEL, METRICS_PORT};
pub use observe::PodInputs;
pub use validation::ValidatedSpec;

/// The component label of members' pods.
pub const ROLE: &str = "etcd";
/// The component label of the pod that fills a volume in a restore.
pub const RESTORER: &str = "etcd-restore";

/// The members of one hosted control plane's etcd.
pub struct PodGroup {
    pub etcd: EtcdState,
    pub spec: Result<ValidatedSpec, SpecError>,
    context: PodContext,
    /// The record's entries or, if the record is lost, those that the live objects suggest. They are
    /// in the order of `etcd`'s hosts.
    entries: Vec<PodEntry>,
    /// The StatefulSets that members should have, by name, once all else that their pods need exists.
    wanted_sets: BTreeMap<String, WantedSet>,
    /// The other objects that the members on record should have.
    prerequisites: DesiredPart,
    /// Whether the kubelets say that a majority of the voters is ready, so that etcd has a quorum
    /// even if the manager cannot reach one (rule 11).
    majority_is_ready: bool,
}

/// What the members' objects take from their control plane.
#[derive(Clone)]
pub struct PodContext {
    pub names: Names,
    pub ownership: Ownership,
    /// The Cluster. It owns the data and what is needed to open that, so these outlive the control
    /// plane.
    pub cluster_owner: OwnerReference,
    /// How long certificates last.
    pub validity: SignedDuration,
    /// The image that this program is in, which a restore runs in a pod.
    pub own_image: Option<String>,
    pub live: Arc<LiveObjects>,
}

impl PodGroup {
    fn entry(&self, name: &str) -> Option<&PodEntry> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    fn hosts(&self) -> impl Iterator<Item = (&PodEntry, HostState<'_>)> {
        self.entries.iter().zip(self.etcd.hosts())
    }
}

impl Backend for PodGroup {
    fn etcd(&self) -> &EtcdState {
        &self.etcd
    }

    fn own_actions(&self, now: Timestamp) -> Vec<(Stage, Action)> {
        let mut staged = Vec::new();
        staged.extend(record::note_observations(self, now).map(|action| (Stage::Hosts, action)));
        staged.extend(desired::label_spare_claim(self).map(|action| (Stage::Housekeeping, action)));
        staged
    }

    fn deadlines(&self) -> Vec<Timestamp> {
        self.entries
            .iter()
            .filter_map(desired::stopped_until)
            .collect()
    }

    fn explain_wait(&self, wait: &Wait) -> Option<Cause> {
        match wait {
            Wait::NoQuorum(silent) => self.explain_unseen_quorum(silent),
            _ => None,
        }
    }

    fn list_hosts_in(&self, record: &mut Record) {
        record.pods.clone_from(&self.entries);
    }

    fn restore_obstacle(&self, request: &RestoreRequest) -> Option<Progress> {
        restore::obstacle(self, request)
    }

    /// A pod starts in seconds, and each host that a restore makes in vain leaves a volume behind.
    fn hosts_before_switch(&self) -> usize {
        1
    }

    /// A survivor's volume is read only while no member writes to it.
    fn fences_before_delivery(&self, restore: &RestoreState) -> bool {
        restore.survivor().is_some()
    }

    /// No old member gets a StatefulSet again while the restore lasts.
    fn fence_holds(&self, restore: &RestoreState) -> bool {
        restore.fence == Fence::Closed
    }

    fn fence(
        &self,
        restore: &RestoreState,
        request: Option<&RestoreRequest>,
        now: Timestamp,
    ) -> Progress {
        restore::fence(self, restore, request, now)
    }

    fn deliver(&self, restore: &RestoreState, target: HostState, now: Timestamp) -> Progress {
        restore::deliver(self, restore, target, now)
    }

    fn discard(&self, host: &str) -> Option<Action> {
        let operation = Operation::Host(HostOperation::Release(host.into()));
        let description = format!("Stop {host}, and keep its volume");
        Some(Action::new("ReleaseMember", description, operation).notable())
    }

    /// The old members have stopped, and their volumes stay for the user.
    fn retire_old_hosts(&self, restore: &RestoreState, record: &mut Record, _: &mut Restored) {
        record.pods.retain(|entry| !restore.is_old(&entry.name));
        record.remediations.clear();
        let target = restore
            .target_host()
            .and_then(|target| self.etcd.host(&target.host));
        if let Some(report) = target.and_then(HostState::report) {
            record.etcd_version = report.version.clone();
        }
    }

    fn describe_fence(&self, restore: &PreviewedRestore) -> String {
        let names = restore.old_hosts.join(", ");
        format!("Fence {names} by stopping their pods")
    }

    fn describe_retirement(&self, restore: &PreviewedRestore) -> Vec<String> {
        let names = restore.old_hosts.join(", ");
        vec![format!("Keep the volumes of {names} until you delete them")]
    }
}
