//! When to compact, to defragment and to disarm NOSPACE.

mod attempt;
mod database;
#[cfg(test)]
mod tests;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::api::condition::{Cause, Severity};
use crate::api::reason::Reason;
use crate::engine::action::required;
use crate::engine::membership::{Contact, ControlPlaneHealth, Member, Plan, Platform, Restart};
use crate::engine::{
    Action, EtcdState, HostNote, HostOperation, HostState, NotObserved, Operation,
};
use crate::etcd::error::EtcdError;
use crate::etcd::member::{Alarm, Change, NOSPACE};
use crate::etcd::probe::ProbeResult;
pub use attempt::Attempt;
use database::Database;

const MIB: u64 = 1 << 20;
/// Fewer free bytes than this are not worth stalling a member for, however small its database.
pub const WORTHWHILE: u64 = 100 * MIB;
/// The pause between two defragmentations of a member. A busy one refills its free pages anyway.
const PAUSE: SignedDuration = SignedDuration::from_hours(1);
/// How long a member that leaves requests unanswered is taken to be still defragmenting.
const LONGEST_DEFRAGMENTATION: SignedDuration = SignedDuration::from_mins(30);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Compact(i64),
    Defragment {
        host: String,
    },
    /// Note that the last defragmentation of this host's member has worked.
    NoteDefragmented {
        host: String,
    },
    Disarm(Alarm),
}

/// The databases of a cluster whose members are all healthy.
pub(super) struct Space {
    /// The leader's database is the last.
    databases: Vec<Database>,
    alarm: Option<Alarm>,
    /// Whether a member is joining, or may be about to stop.
    changing: bool,
    /// Whether only an alarm is reason enough to defragment.
    deferred: bool,
}

impl Space {
    pub fn of(etcd: &EtcdState) -> Option<Self> {
        let members = etcd.membership.members.as_ref()?;
        let mut databases = Vec::new();
        let mut changing = false;
        for member in members
            .iter()
            .filter(|member| !awaits_its_node(etcd, member))
        {
            databases.push(Database::of(etcd, member)?);
            changing |= member.learner || may_be_about_to_stop(etcd, member);
        }
        databases.sort_by_key(|database| database.leads);
        Some(Self {
            databases,
            alarm: etcd
                .alarms()?
                .iter()
                .find(|alarm| alarm.name == NOSPACE)
                .cloned(),
            changing,
            deferred: etcd.defers_defragmentation,
        })
    }

    /// Returns the first database that stands in the way of disarming.
    fn crowded(&self) -> Option<&Database> {
        self.databases.iter().find(|database| !database.has_room())
    }

    fn may_shrink(&self) -> bool {
        self.databases
            .iter()
            .any(|database| !database.has_room() && database.may_shrink())
    }

    pub fn next(&self, plan: &Plan, now: Timestamp) -> Option<Step> {
        for database in &self.databases {
            if database.unfinished().is_some() && !database.has_failed() {
                return Some(Step::NoteDefragmented {
                    host: database.host.clone(),
                });
            }
        }
        let Some(alarm) = &self.alarm else {
            if *plan != Plan::Settled || self.deferred {
                return None;
            }
            return Some(Step::Defragment {
                host: self.first_due(now)?.host.clone(),
            });
        };
        if self.crowded().is_none() {
            return Some(Step::Disarm(alarm.clone()));
        }
        // A rollout may well be waiting for writes, so here it is enough that it stands still.
        if self.changing || matches!(plan, Plan::Step(_)) {
            return None;
        }
        let due = self.first_due(now)?;
        Some(match self.databases.last() {
            Some(leader) if leader.compactable => Step::Compact(leader.revision),
            _ => Step::Defragment {
                host: due.host.clone(),
            },
        })
    }

    fn first_due(&self, now: Timestamp) -> Option<&Database> {
        // After a failure only that member is tried again. The others are likely to have the same
        // disk, and a full disk can stop etcd.
        let any_has_failed = self.databases.iter().any(Database::has_failed);
        self.databases.iter().find(|database| {
            if any_has_failed {
                database.has_failed()
                    && database.has_paused_for(database.pause_after_failure(), now)
            } else if self.alarm.is_some() {
                let pause = if database.may_shrink() {
                    database.pause_under_alarm()
                } else {
                    PAUSE
                };
                !database.has_room() && database.has_paused_for(pause, now)
            } else {
                self.is_worth_defragmenting(database) && database.has_paused_for(PAUSE, now)
            }
        })
    }

    /// Nothing answers while an only member defragments, so that one waits until it must.
    fn is_worth_defragmenting(&self, database: &Database) -> bool {
        let is_pressing = database.is_nearly_full() && database.free >= database.quota / 10;
        let wins_half = database.free >= WORTHWHILE.max(database.bytes / 2);
        is_pressing || (self.databases.len() > 1 && wins_half)
    }

    /// Returns the ends of the pauses that hold a defragmentation back.
    fn deadlines(&self) -> Vec<Timestamp> {
        let mut deadlines = Vec::new();
        for database in &self.databases {
            let Some(last) = database.last else { continue };
            let pauses = if database.has_failed() {
                vec![database.pause_after_failure()]
            } else if self.alarm.is_some() {
                vec![database.pause_under_alarm(), PAUSE]
            } else if self.is_worth_defragmenting(database) {
                vec![PAUSE]
            } else {
                Vec::new()
            };
            deadlines.extend(
                pauses
                    .into_iter()
                    .filter_map(|pause| last.at.checked_add(pause).ok()),
            );
        }
        deadlines
    }
}

/// Whether a stacked learner only waits for its host to become a Node, which takes writes.
fn awaits_its_node(etcd: &EtcdState, member: &Member) -> bool {
    member.learner
        && etcd.membership.host_of(member).is_some_and(|host| {
            host.control_plane != ControlPlaneHealth::None
                && matches!(
                    host.contact,
                    Contact::Healthy {
                        caught_up: true,
                        ..
                    }
                )
                && etcd.membership.is_healthy(member)
        })
}

fn may_be_about_to_stop(etcd: &EtcdState, member: &Member) -> bool {
    let Some(host) = etcd.membership.host_of(member) else {
        return false;
    };
    let was_asked = etcd
        .membership
        .stop_request
        .is_some_and(|request| request.id == member.id);
    (was_asked && !host.stays()) || host.in_place.restart == Restart::UnderWay
}

impl Step {
    pub fn action(&self, etcd: &EtcdState, now: Timestamp) -> Action {
        match self {
            Self::Disarm(alarm) => disarm(etcd, alarm),
            Self::Compact(revision) => {
                let description = format!("Drop the history before revision {revision}");
                Action::attempt(
                    "Compact",
                    description,
                    etcd.request(Change::Compact(*revision)),
                )
                .notable()
            }
            Self::Defragment { host } => {
                let description = format!("Defragment the member on {host}");
                Action::attempt("Defragment", description, defragment(etcd, host, now)).notable()
            }
            Self::NoteDefragmented { host } => {
                let description = format!("Note that the member on {host} has been defragmented");
                Action::attempt("NoteDefragmented", description, note_success(etcd, host))
            }
        }
    }
}

pub(super) fn disarm(etcd: &EtcdState, alarm: &Alarm) -> Action {
    let description = format!(
        "Disarm the {} alarm of member {:x}",
        alarm.name, alarm.member_id
    );
    Action::attempt(
        "DisarmAlarm",
        description,
        etcd.request(Change::Disarm(alarm.clone())),
    )
    .notable()
}

fn defragment(etcd: &EtcdState, name: &str, now: Timestamp) -> Result<Operation, NotObserved> {
    let host = required(etcd.host(name), "a host")?;
    let report = required(host.report(), "a member")?;
    Ok(Operation::Defragment {
        host: name.into(),
        member: host.endpoint()?,
        attempt: Attempt::begin(now, report, host.details.defragmentation),
    })
}

fn note_success(etcd: &EtcdState, name: &str) -> Result<Operation, NotObserved> {
    let attempt = etcd
        .host(name)
        .and_then(|host| host.details.defragmentation);
    let note = HostNote::Defragmentation(required(attempt, "a defragmentation")?.succeeded());
    Ok(Operation::Host(HostOperation::Note(name.into(), note)))
}

/// Returns the last defragmentation of a member that accepts connections and answers nothing.
fn attempt_of_stalled(host: HostState) -> Option<Attempt> {
    let ProbeResult::Unreachable(errors) = host.probed else {
        return None;
    };
    if !matches!(errors[..], [EtcdError::Stalled(_)]) {
        return None;
    }
    host.details.defragmentation
}

/// Tells the planner which members defragment, so that none is given up for taking its time.
pub(in crate::engine) fn flag_defragmenting(etcd: &mut EtcdState) {
    let now = etcd.observed_at;
    let attempts: Vec<_> = etcd.hosts().map(attempt_of_stalled).collect();
    for (host, attempt) in etcd.membership.hosts.iter_mut().zip(attempts) {
        host.is_defragmenting =
            attempt.is_some_and(|attempt| attempt.is_within(LONGEST_DEFRAGMENTATION, now));
    }
}

pub(super) fn deadlines(etcd: &EtcdState) -> Vec<Timestamp> {
    let mut deadlines = Space::of(etcd)
        .map(|space| space.deadlines())
        .unwrap_or_default();
    for attempt in etcd.hosts().filter_map(attempt_of_stalled) {
        deadlines.extend(attempt.at.checked_add(LONGEST_DEFRAGMENTATION).ok());
    }
    deadlines
}

fn healthy_databases(etcd: &EtcdState) -> impl Iterator<Item = Database> {
    etcd.membership
        .all_members()
        .filter_map(|member| Database::of(etcd, member))
}

/// Says so if a member's last defragmentation has failed.
pub(in crate::engine) fn failed_defragmentation(etcd: &EtcdState) -> Option<Cause> {
    let advice = match etcd.platform() {
        Platform::Machines => {
            "Free or add space for etcd's data on that host, or replace the Machine with one \
             that has a larger disk. If a file member/snap/db.tmp.* stays there, delete it."
        }
        Platform::Pods => {
            "Delete its pod, which then clears up what is left of the copy, and raise \
             spec.etcd.pods.storage.size."
        }
    };
    healthy_databases(etcd).find_map(|database| database.failed_defragmentation(advice))
}

/// Warns of a database that is near its quota.
pub(in crate::engine) fn nearly_full(etcd: &EtcdState) -> Option<Cause> {
    let database = healthy_databases(etcd).find(Database::is_nearly_full)?;
    let message = format!(
        "{database}. At the quota, etcd refuses writes. {}",
        remedy(etcd)
    );
    Some(Cause::new(
        Severity::Warning,
        Reason::QuotaNearlyFull,
        message,
    ))
}

pub(super) fn alarm_advice(etcd: &EtcdState) -> String {
    if let Some(cause) = failed_defragmentation(etcd) {
        return cause.message;
    }
    let Some(space) = Space::of(etcd) else {
        return "Space is won back once all members are healthy.".into();
    };
    match space.crowded() {
        Some(database) if !space.may_shrink() => {
            format!("{database}, with nothing to win back. {}", remedy(etcd))
        }
        _ => "Space is being won back.".into(),
    }
}

fn remedy(etcd: &EtcdState) -> String {
    format!("Raise {}, or delete keys.", etcd.quota_field)
}
