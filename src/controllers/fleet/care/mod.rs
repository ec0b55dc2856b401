//! Keeping a running etcd fit: the room in its databases, its alarms, and its CAs.

mod act;
mod corruption;
pub mod rotation;
mod space;
mod step;

use k8s_openapi::jiff::Timestamp;

use super::{Fleet, Step};
use crate::api::condition::{Cause, Conditions, Severity};
use crate::api::names::ClusterSecret;
use crate::etcd::member::{Alarm, CORRUPT};
use crate::membership;
pub use corruption::{Digests, examine, is_undecided};
pub use space::{Attempt, Database, Space};
pub use step::Chore;

pub const ROOM: &str = "EtcdHasRoom";
pub const CA_CURRENT: &str = "EtcdCAUpToDate";

/// Tells the planner what it cannot see from one member or one Machine.
pub fn appraise(fleet: &mut Fleet, now: Timestamp) {
    corruption::quarantine(fleet);
    space::excuse(fleet, now);
    rotation::mark_due(fleet);
}

/// It goes before the planner's own step, and gives way to that unless writes or the data are at stake.
pub fn next<T>(fleet: &Fleet, plan: &membership::Plan, now: Timestamp) -> Option<Step<T>> {
    let alarms = corruption::confirmed_alarms(fleet)?;
    // On etcd 3.5, disarming any other alarm would let writes past the fence.
    if alarms.contains(&Alarm::fence()) {
        return None;
    }
    if alarms.iter().any(|alarm| alarm.name == CORRUPT) {
        return corruption::next(fleet);
    }
    let chore = Space::of(fleet).and_then(|space| space.next(plan, now));
    chore.or_else(|| rotation::next(fleet, plan, now).filter(|_| alarms.is_empty())).map(Step::Care)
}

pub fn deadlines(fleet: &Fleet, now: Timestamp) -> impl Iterator<Item = Timestamp> {
    let rests = Space::of(fleet).map(|space| space.deadlines()).unwrap_or_default();
    rests
        .into_iter()
        .chain(space::excused_until(fleet))
        .chain(corruption::retry(fleet, now))
        .chain(fleet.policy.rotate_after)
}

/// What is being done about the alarms, or must be.
pub fn advice(fleet: &Fleet) -> String {
    if fleet.alarms().into_iter().flatten().any(|alarm| alarm.name == CORRUPT) {
        return corruption::advice(fleet).into();
    }
    match Space::of(fleet) {
        None => "Space is won back once all members are healthy.".into(),
        Some(space) => match space.crowded().filter(|_| !space.may_shrink()) {
            Some(database) => format!("{database}, with nothing to win back. {}", remedy(fleet)),
            None => "Space is being won back.".into(),
        },
    }
}

/// Sets the two conditions. Without a quorum, what was last said of the databases stays.
pub fn report(fleet: &Fleet, conditions: &mut Conditions, now: Timestamp) {
    if fleet.membership.members.is_some() {
        conditions.set(ROOM, room(fleet));
    }
    if fleet.runs_etcd() {
        conditions.set(CA_CURRENT, rotation::condition(fleet, now));
    }
}

fn room(fleet: &Fleet) -> Option<Cause> {
    let database = space::databases(fleet).flatten().find(space::Database::is_nearly_full)?;
    let message = format!("{database}. At the quota, etcd refuses writes. {}", remedy(fleet));
    Some(Cause::new(Severity::Warning, "QuotaNearlyFull", message))
}

fn remedy(fleet: &Fleet) -> String {
    let field = if fleet.is_stacked() { "spec.etcd.stacked.quota" } else { "etcdadmConfigSpec.quota" };
    format!("Raise {field}, or delete keys.")
}

impl Fleet {
    /// Of one that runs etcd.
    fn is_stacked(&self) -> bool {
        self.ca_secret == ClusterSecret::CaCertificate
    }
}
