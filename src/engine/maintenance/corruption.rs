//! What becomes of members whose data is wrong, with a CORRUPT alarm or without.
//!
//! The member that an alarm names need not be the one at fault. etcd's checks hold the followers
//! against the leader, and replacing a follower that is blamed for a leader's damage would make a
//! second copy of that damage. So Quorate compares the members' hashes itself.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::space::disarm;
use crate::api::condition::{Cause, Severity};
use crate::api::etcdadm_cluster::majority;
use crate::api::reason::Reason;
use crate::engine::membership::{self, DataState, Host, HostData, Member, Platform, Repair};
use crate::engine::{Action, EtcdState, HostNote, HostState};
use crate::etcd::hashes::Verdict;
use crate::etcd::member::Alarm;

/// How soon to ask again, under an alarm, for a hash that was not given.
const RETRY: SignedDuration = SignedDuration::from_secs(20);

/// What the comparisons of the members' hashes have shown.
#[derive(Default)]
pub struct DataFindings {
    pub verdict: Verdict,
    /// Whether the last comparison failed, so that members wait for the next one.
    pub awaited: bool,
    /// When to compare again, if that cannot wait for the usual time.
    pub deadline: Option<Timestamp>,
}

/// Whether a quorum has confirmed the member list, and a voter has reported the alarms.
pub(super) fn has_confirmed_view(etcd: &EtcdState) -> bool {
    etcd.is_committed() && etcd.membership.members.is_some() && etcd.alarms().is_some()
}

/// Whether the last comparison, or any before it, has found the host's data wrong.
fn is_wrong(etcd: &EtcdState, host: HostState) -> bool {
    let differs = |voter: &Member| etcd.findings.verdict.differing.contains(&voter.id);
    host.details.is_noted_as_wrong || etcd.membership.voter_of(host.host).is_some_and(differs)
}

/// Returns the hosts whose voters are known to have wrong data.
fn wrong_voters(etcd: &EtcdState) -> impl Iterator<Item = HostState<'_>> {
    etcd.hosts()
        .filter(|host| is_wrong(etcd, *host) && etcd.membership.voter_of(host.host).is_some())
}

/// Returns the healthy voters that are not known to be wrong.
fn sound_voters(etcd: &EtcdState) -> impl Iterator<Item = (&Host, &Member)> {
    etcd.hosts().filter_map(|host| {
        let voter = etcd.membership.voter_of(host.host)?;
        (etcd.membership.is_healthy(voter) && !is_wrong(etcd, host)).then_some((host.host, voter))
    })
}

fn agrees(etcd: &EtcdState, member: &Member) -> bool {
    etcd.findings.verdict.agreeing.contains(&member.id)
}

fn an_alarm_names_a_member(etcd: &EtcdState) -> bool {
    has_confirmed_view(etcd)
        && etcd
            .alarms()
            .into_iter()
            .flatten()
            .any(Alarm::accuses_a_member)
}

/// Whether etcd owes its quorum to a voter with wrong data.
fn depends_on_wrong_data(etcd: &EtcdState) -> bool {
    wrong_voters(etcd).next().is_some()
        && sound_voters(etcd).count() < majority(etcd.membership.voters().count())
}

/// Tells the planner which hosts are known to have wrong data.
pub(in crate::engine) fn flag_wrong_data(etcd: &mut EtcdState) {
    // A member whose volume is about to go serves its wrong data until then.
    let has_data = |host: HostState| host.host.data == HostData::Intact || host.report().is_some();
    let wrong: Vec<_> = etcd
        .hosts()
        .map(|host| is_wrong(etcd, host) && has_data(host))
        .collect();
    for (host, is_wrong) in etcd.membership.hosts.iter_mut().zip(wrong) {
        if is_wrong {
            host.data = HostData::Wrong;
        }
    }
}

/// Judges whether the members hold the same data.
pub(in crate::engine) fn data_state(etcd: &EtcdState) -> DataState {
    if !has_confirmed_view(etcd) {
        return DataState::Trusted;
    }
    if etcd.has_unnamed_corruption_alarm() {
        return DataState::MayDiffer {
            repair: Repair::Manual,
            majority_agrees: false,
        };
    }
    let verdict = &etcd.findings.verdict;
    let lacks_a_majority =
        verdict.split || (an_alarm_names_a_member(etcd) && verdict.agreeing.is_empty());
    if lacks_a_majority || wrong_voters(etcd).next().is_some() {
        let majority_agrees = !lacks_a_majority && !depends_on_wrong_data(etcd);
        return DataState::MayDiffer {
            repair: Repair::Automatic,
            majority_agrees,
        };
    }
    if etcd.findings.awaited {
        DataState::AwaitsComparison
    } else {
        DataState::Trusted
    }
}

pub(super) fn next_comparison(etcd: &EtcdState, now: Timestamp) -> Option<Timestamp> {
    if an_alarm_names_a_member(etcd) && sound_voters(etcd).any(|(_, voter)| !agrees(etcd, voter)) {
        return now.checked_add(RETRY).ok();
    }
    etcd.findings.deadline
}

/// Stores a finding with its host, so that it outlasts the manager's process and the quorum.
pub(super) fn note_wrong_data(etcd: &EtcdState) -> Option<Action> {
    let host = wrong_voters(etcd)
        .find(|host| !host.details.is_noted_as_wrong)?
        .name();
    let description =
        format!("Note that the data on {host} differs from that of the other members");
    Some(Action::note("NoteWrongData", host, HostNote::WrongData, description).notable())
}

/// Takes leadership from a member with wrong data, since other members copy the leader.
pub(super) fn move_leader_off_wrong_data(etcd: &EtcdState) -> Option<membership::Step> {
    let leader = wrong_voters(etcd).find(|host| host.host.leads())?;
    let (successor, voter) =
        sound_voters(etcd).max_by_key(|(host, voter)| (agrees(etcd, voter), host.stays()))?;
    Some(membership::Step::MoveLeader {
        from: leader.name().into(),
        to: successor.name.clone(),
        id: voter.id,
    })
}

/// Ends a CORRUPT alarm once the members that are left agree.
pub(super) fn end_alarm(etcd: &EtcdState) -> Option<Action> {
    let membership = &etcd.membership;
    let alarm = etcd.alarms()?.iter().find(|alarm| alarm.is_corruption())?;
    // A learner never agrees: it gives no hash, and may have its copy from a member that has left.
    let mut others = membership
        .all_members()
        .filter(|member| member.id != alarm.member_id);
    if membership.data != DataState::Trusted || !others.all(|member| agrees(etcd, member)) {
        return None;
    }
    let Some(accused) = membership
        .all_members()
        .find(|member| member.id == alarm.member_id)
    else {
        return Some(disarm(etcd, alarm));
    };
    // A hash covers only the keys, so the accused is replaced even if it agrees. Writes need not
    // wait for that.
    if let Some(host) = membership
        .host_of(accused)
        .and_then(|host| etcd.host(&host.name))
        && host.host.stays()
        && !host.details.is_noted_for_remediation
    {
        let name = host.name();
        let reason = match etcd.platform() {
            Platform::Machines => "CondemnMachine",
            Platform::Pods => "CondemnMember",
        };
        let description = format!("Have {name} replaced, since a CORRUPT alarm names its member");
        return Some(Action::note(reason, name, HostNote::NeedsRemediation, description).notable());
    }
    agrees(etcd, accused).then(|| disarm(etcd, alarm))
}

/// Says that no majority holds the same data, unless an alarm says so already.
pub(in crate::engine) fn no_majority(etcd: &EtcdState) -> Option<Cause> {
    let membership = &etcd.membership;
    if !membership.is_data_undecided() || etcd.has_unnamed_corruption_alarm() {
        return None;
    }
    let is_split = etcd.findings.verdict.split && !an_alarm_names_a_member(etcd);
    if !is_split && !depends_on_wrong_data(etcd) {
        return None;
    }

    let mut message = String::from(
        "No majority of the members is known to hold the same data, so no member joins or leaves \
         and no snapshot is taken.",
    );
    for voter in membership
        .voters()
        .filter(|voter| !membership.is_healthy(voter))
    {
        if let Some(host) = membership.host_of(voter) {
            message += &format!(" Not counted: {}.", membership.problem_of(host));
        }
    }
    message += match etcd.platform() {
        Platform::Machines => {
            " If members are down, bring their hosts back. Otherwise restore a snapshot; or stop \
             etcd on the members that you find wrong, and recover from a survivor."
        }
        Platform::Pods => {
            " If members are down, bring their pods back. Otherwise restore a snapshot; or delete \
             the claims and the pods of the members that you find wrong, and recover from a \
             survivor."
        }
    };
    Some(Cause::new(Severity::Error, Reason::DataDiffers, message))
}

pub(super) fn alarm_advice(etcd: &EtcdState) -> &'static str {
    if !etcd.has_unnamed_corruption_alarm() {
        if etcd.findings.verdict.agreeing.is_empty() {
            return "No majority of the members is known to hold the same data. Bring back those \
                    that are down, or restore a snapshot.";
        }
        return "It is disarmed once every member that is left has shown that it holds the same \
                data.";
    }
    match etcd.platform() {
        Platform::Machines => {
            "An alarm from member 0 is a restore's fence, or etcd has not named who is at fault. \
             Quorate leaves it alone. If there was no restore, compare etcdctl endpoint hashkv, \
             delete the Machine that differs and any learner's, and run etcdctl alarm disarm once \
             their members have left. In a rollout or a scale-down, stop its etcd too."
        }
        Platform::Pods => {
            "etcd has not named who is at fault, so Quorate leaves the alarm alone. Compare \
             etcdctl endpoint hashkv, delete the claim and the pod of the member that differs and \
             of any learner, and run etcdctl alarm disarm once those members have left. Or apply \
             an EtcdRestore."
        }
    }
}
