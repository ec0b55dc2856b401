//! Keeps a running etcd fit: its members' data, its alarms, the room in its databases, its CAs.

pub mod corruption;
pub mod space;

use k8s_openapi::jiff::Timestamp;

use super::{Action, EtcdState, membership, membership_action, rotation};
use space::Space;

/// Returns the next action of maintenance. `plan` is the planner's, to which maintenance yields
/// unless writes or the data are at stake.
pub(super) fn next(etcd: &EtcdState, plan: &membership::Plan, now: Timestamp) -> Option<Action> {
    if !corruption::has_confirmed_view(etcd) {
        return None;
    }
    if let Some(action) = corruption::note_wrong_data(etcd) {
        return Some(action);
    }
    // On etcd 3.5, disarming any other alarm would let writes past a restore's fence.
    if etcd.has_unnamed_corruption_alarm() {
        return None;
    }
    if let Some(step) = corruption::move_leader_off_wrong_data(etcd) {
        return Some(membership_action::action(etcd, &step));
    }
    if etcd.has_corruption_alarm() {
        return corruption::end_alarm(etcd);
    }
    if let Some(action) = rotation::ca_copy::update(etcd) {
        return Some(action);
    }
    if let Some(step) = Space::of(etcd).and_then(|space| space.next(plan, now)) {
        return Some(step.action(etcd, now));
    }
    if etcd.has_alarms() {
        return None;
    }
    rotation::next(etcd, plan, now)
}

/// Returns the moments at which time alone may bring an action of maintenance.
pub(super) fn deadlines(etcd: &EtcdState, now: Timestamp) -> Vec<Timestamp> {
    let mut deadlines = space::deadlines(etcd);
    deadlines.extend(corruption::next_comparison(etcd, now));
    deadlines.extend(etcd.rotate_cas_after);
    deadlines.extend(etcd.defers_dropping_cas_until);
    deadlines
}

/// Says what is being done about the alarms, or what the user has to do.
pub(super) fn alarm_advice(etcd: &EtcdState) -> String {
    if etcd.has_corruption_alarm() {
        corruption::alarm_advice(etcd).into()
    } else {
        space::alarm_advice(etcd)
    }
}
