//! The back end for Machines: those of an EtcdadmCluster or of a QuorateControlPlane, and the etcd
//! that runs on them, if one does.

pub mod adoption;
pub mod bootstrap;
pub mod enrolment;
mod execute;
pub mod handover;
pub mod link;
mod machine;
pub mod mailbox;
pub mod metadata;
mod observe;
pub mod ownership;
pub mod protection;
mod reach;
pub mod restore;
pub mod shutdown;
pub mod status;
pub mod update;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::api::capi::Cluster;
use crate::api::condition::Cause;
use crate::api::names::ClusterSecret;
use crate::api::policy::Fetching;
use crate::api::settings::SpecError;
use crate::engine::action::BackoffScope;
use crate::engine::membership::{Host, HostProblem, Step, Timeouts, Wait};
use crate::engine::record::{Record, RestoreState, Restored};
use crate::engine::restore::preview::PreviewedRestore;
use crate::engine::restore::{Progress, RestoreRequest};
use crate::engine::{Action, Backend, EtcdState, HostOperation, HostState, Operation, Stage};
use crate::machines::provider::ProviderObject;
use crate::machines::{self, BootstrapData, MachineObjects};
pub use execute::{MachineFactory, MachineHosts, store_note};
pub use machine::MachineState;
pub use observe::GroupObjects;

/// The Machines of one owner.
pub struct MachineGroup {
    pub etcd: EtcdState,
    pub cluster: Cluster,
    pub policy: Policy,
    /// The infrastructure template, if Machines can be made from the spec as it stands.
    pub template: Result<ProviderObject, SpecError>,
    /// The Machines, in the order of `etcd`'s hosts.
    pub machines: Vec<MachineState>,
    /// The beginnings of Machines that were never created.
    pub leftovers: Vec<BootstrapData>,
    /// The Machines that a restore has left behind, and that Quorate deletes.
    pub retired: Vec<MachineObjects>,
    /// The Machines that have the only copy of what a restore overwrote. The user deletes these.
    pub left_to_user: Vec<MachineObjects>,
    /// Whether a Kubernetes API that is stacked on this etcd has just answered a consistent read,
    /// which takes a quorum.
    pub api_answers: bool,
    /// Whether new hosts get a link. Those on the user's own etcd do not, since Quorate never writes there.
    pub has_links: bool,
    /// The links' keys, if they have been read and tasks can be sent.
    pub link_keys: Option<link::LinkKeys>,
    /// The quota that the spec asks for, if the hosts run etcd and the spec can be read.
    pub wanted_quota: Option<u64>,
}

/// When Machines are replaced. The policy holds even if none can be made from the rest of the spec.
pub struct Policy {
    pub max_surge: usize,
    /// How hosts get programs, if the strategy is InPlace.
    pub in_place: Option<Fetching>,
    pub rollout_after: Option<Timestamp>,
    /// CAs that were made before this time are replaced once it has passed.
    pub rotate_after: Option<Timestamp>,
    pub timeouts: Timeouts,
    /// How long a new host's certificates last.
    pub validity: SignedDuration,
    /// How long before its certificates expire a host is replaced.
    pub renew_before: SignedDuration,
    /// When a new host's certificates would expire at the latest. Without this, none is renewed.
    pub latest_expiry: Option<Timestamp>,
}

/// Returns when to renew a certificate, unless its successor would have to expire as soon.
pub fn renewal(
    expiry: Timestamp,
    renew_before: SignedDuration,
    latest_expiry: Timestamp,
) -> Option<Timestamp> {
    if expiry >= latest_expiry {
        return None;
    }
    expiry.checked_sub(renew_before).ok()
}

impl MachineGroup {
    /// Returns each Machine with the planner's view of it.
    pub fn hosts(&self) -> impl Iterator<Item = (&MachineState, &Host)> {
        self.machines.iter().zip(&self.etcd.membership.hosts)
    }

    /// Returns each Machine with all that the engine knows of it.
    fn host_states(&self) -> impl Iterator<Item = (&MachineState, HostState<'_>)> {
        self.machines.iter().zip(self.etcd.hosts())
    }

    pub fn machine(&self, name: &str) -> Option<&MachineState> {
        let (machine, _) = self.hosts().find(|(_, host)| host.name == name)?;
        Some(machine)
    }

    /// Returns the operation that writes one of the owner's Secrets.
    pub fn write_secret(&self, which: ClusterSecret, data: &[(&str, &str)]) -> Operation {
        let EtcdState { secrets, owner, .. } = &self.etcd;
        secrets.write(
            which,
            &owner.labels,
            &ownership::owners_of(owner, which),
            data,
        )
    }

    fn leftover(&self) -> Option<&BootstrapData> {
        self.leftovers
            .iter()
            .find(|leftover| leftover.meta().deletion_timestamp.is_none())
    }

    fn clean_up(&self) -> Option<Action> {
        let name = self.leftover()?.name();
        let operation = Operation::Host(HostOperation::CleanUp(name.into()));
        let action = Action::new(
            "Sweep",
            format!("Delete the unfinished Machine {name}"),
            operation,
        );
        Some(action.with_backoff(BackoffScope::CleanUp))
    }
}

impl Backend for MachineGroup {
    fn etcd(&self) -> &EtcdState {
        &self.etcd
    }

    fn own_actions(&self, now: Timestamp) -> Vec<(Stage, Action)> {
        let mut staged = vec![
            (Stage::Adoption, enrolment::adopt(self, now)),
            (Stage::Hosts, ownership::own(self)),
            (Stage::Hosts, self.clean_up()),
            (Stage::Hosts, enrolment::next(self)),
            (Stage::Observations, metadata::note_health(self, now)),
            (Stage::Housekeeping, enrolment::delete_credentials(self)),
            (Stage::Notes, bootstrap::note(self, now)),
        ];
        staged.extend(restore::own_actions(self, now));
        staged
            .into_iter()
            .filter_map(|(stage, action)| Some((stage, action?)))
            .chain(link::actions(self, now))
            .chain(update::actions(self, now))
            .collect()
    }

    fn deadlines(&self) -> Vec<Timestamp> {
        let renewals = self
            .machines
            .iter()
            .filter_map(|machine| machine.renewal(&self.policy));
        let rewrites = self
            .machines
            .iter()
            .filter_map(|machine| machine.bootstrap.rewrite_due());
        let deadlines = renewals.chain(rewrites).chain(shutdown::deadlines(self));
        let deadlines = deadlines
            .chain(link::deadlines(self))
            .chain(update::deadlines(self));
        deadlines.chain(self.policy.rollout_after).collect()
    }

    fn is_ready_for(&self, step: &Step) -> bool {
        match step {
            Step::Create { .. } => self.leftover().is_none(),
            // Rule 4: without Quorate's hook, the host would go at once.
            Step::Delete { host, .. } | Step::Remediate(HostProblem { host, .. }) => self
                .machine(host)
                .map_or(!self.etcd.has_members(), |state| {
                    let machine = &state.parts.machine;
                    let has_member = self.etcd.has_members() || machine.has_stacked_etcd();
                    machines::has_pre_terminate_hook(machine) || !has_member
                }),
            _ => true,
        }
    }

    fn remaining_wait(&self) -> Option<Wait> {
        restore::wait_for_retired(self).or_else(|| update::remaining_wait(self))
    }

    fn explain_wait(&self, wait: &Wait) -> Option<Cause> {
        update::explain_wait(self, wait).or_else(|| status::explain_wait(self, wait))
    }

    fn restore_obstacle(&self, _: &RestoreRequest) -> Option<Progress> {
        restore::fence::wait_for_route(&self.etcd)
    }

    /// All hosts boot at once, since a boot takes longer than the rest of a restore.
    fn hosts_before_switch(&self) -> usize {
        self.etcd.membership.replicas
    }

    /// The old cluster's clients would write to a target at an address that they know.
    fn fences_before_delivery(&self, restore: &RestoreState) -> bool {
        restore
            .target_host()
            .is_some_and(|target| restore.is_old_address(&target.peer_url))
    }

    fn fence_holds(&self, restore: &RestoreState) -> bool {
        restore::fence::holds(&self.etcd, restore)
    }

    fn fence(
        &self,
        restore: &RestoreState,
        request: Option<&RestoreRequest>,
        now: Timestamp,
    ) -> Progress {
        restore::fence::next(self, restore, request, now)
    }

    fn deliver(&self, restore: &RestoreState, target: HostState, now: Timestamp) -> Progress {
        restore::delivery::next(&self.etcd, restore, target, now)
    }

    fn discard(&self, host: &str) -> Option<Action> {
        restore::delete_without_drain([&self.machine(host)?.parts.machine])
    }

    fn prepare_switch(&self, restore: &RestoreState) -> Option<Progress> {
        restore::fence::stop_reads(&self.etcd, restore)
    }

    fn retire_old_hosts(&self, restore: &RestoreState, _: &mut Record, restored: &mut Restored) {
        restore::retire(self, restore, restored);
    }

    fn describe_fence(&self, restore: &PreviewedRestore) -> String {
        restore::preview::describe_fence(self, restore)
    }

    fn describe_retirement(&self, restore: &PreviewedRestore) -> Vec<String> {
        restore::preview::describe_retirement(self, restore)
    }
}
