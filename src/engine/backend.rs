//! What the engine asks of a back end.

use k8s_openapi::jiff::Timestamp;

use super::membership::{Step, Wait};
use super::record::{Record, RestoreState, Restored};
use super::restore::preview::PreviewedRestore;
use super::restore::{Progress, RestoreRequest};
use super::{Action, EtcdState, HostState, Stage};
use crate::api::condition::Cause;

/// The decisions that depend on what members run on. No method does I/O.
pub trait Backend {
    fn etcd(&self) -> &EtcdState;

    /// Returns the actions that keep the back end's own objects true.
    fn own_actions(&self, now: Timestamp) -> Vec<(Stage, Action)>;

    /// Returns the moments at which time alone may change the back end's observations or actions.
    fn deadlines(&self) -> Vec<Timestamp>;

    /// Whether the back end is ready for a step of the planner. One of its own actions must be
    /// getting it ready if not.
    fn is_ready_for(&self, _step: &Step) -> bool {
        true
    }

    /// Returns what the back end still waits for when the planner is done.
    fn remaining_wait(&self) -> Option<Wait> {
        None
    }

    /// Explains a wait of the planner, where the back end knows better than the planner does.
    fn explain_wait(&self, wait: &Wait) -> Option<Cause>;

    /// Writes the hosts into a record that lacks them, if the back end keeps its hosts there.
    fn list_hosts_in(&self, _record: &mut Record) {}

    /// Returns why a restore cannot begin, whatever its source.
    fn restore_obstacle(&self, _request: &RestoreRequest) -> Option<Progress> {
        None
    }

    /// Returns how many new hosts to create before a restore's switch.
    fn hosts_before_switch(&self) -> usize;

    /// Whether the fence must hold before the restore's target gets any data.
    fn fences_before_delivery(&self, restore: &RestoreState) -> bool;

    /// Whether the old cluster can take no write (rule 9).
    fn fence_holds(&self, restore: &RestoreState) -> bool;

    /// Returns the next step towards a fence that holds. `request` is absent if it was deleted.
    fn fence(
        &self,
        restore: &RestoreState,
        request: Option<&RestoreRequest>,
        now: Timestamp,
    ) -> Progress;

    /// Returns the next step towards the target running on the restored data.
    fn deliver(&self, restore: &RestoreState, target: HostState, now: Timestamp) -> Progress;

    /// Returns the action that removes a new host of a restore without delay, unless it is going.
    fn discard(&self, host: &str) -> Option<Action>;

    /// Returns what has to happen between the point of no return and the switch, if anything.
    fn prepare_switch(&self, _restore: &RestoreState) -> Option<Progress> {
        None
    }

    /// Notes in the record of the switch what becomes of the old hosts.
    fn retire_old_hosts(
        &self,
        restore: &RestoreState,
        record: &mut Record,
        restored: &mut Restored,
    );

    /// Says what `fence` would do, as one step of a preview.
    fn describe_fence(&self, restore: &PreviewedRestore) -> String;

    /// Says what would become of the old hosts after the switch, as steps of a preview.
    fn describe_retirement(&self, restore: &PreviewedRestore) -> Vec<String>;
}
