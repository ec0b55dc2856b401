//! Finding the members whose data is wrong, under a CORRUPT alarm.
//!
//! The alarm's name for the culprit is not enough. etcd's checks hold the followers against the leader, and replacing
//! a follower that is blamed for a leader's damage would make a second copy of it.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::json;

use super::Chore;
use crate::api::names;
use crate::controllers::fleet::{Fleet, Step};
use crate::etcd::client::Dialler;
use crate::etcd::member::{Alarm, CORRUPT, Digest};
use crate::etcd::survey::{Health, Probe, Sighting};
use crate::membership::{self, Contact, Dispute, Due, Host, Member};
use crate::objects::Handle;

/// Those of the voters that gave one, by id.
pub type Digests = BTreeMap<u64, Digest>;

/// How soon to ask again for a digest that was not given.
const RETRY: SignedDuration = SignedDuration::from_secs(20);

fn accuses(alarms: &BTreeSet<Alarm>) -> bool {
    alarms.iter().any(|alarm| alarm.name == CORRUPT && *alarm != Alarm::fence())
}

pub fn confirmed_alarms(fleet: &Fleet) -> Option<&BTreeSet<Alarm>> {
    fleet.alarms().filter(|_| fleet.is_committed() && fleet.membership.members.is_some())
}

fn is_suspect(fleet: &Fleet) -> bool {
    confirmed_alarms(fleet).is_some_and(accuses)
}

/// An alarm from member 0 may be a fence, or all that etcd says of wrong data.
fn dispute(fleet: &Fleet) -> Option<Dispute> {
    if confirmed_alarms(fleet)?.contains(&Alarm::fence()) {
        return Some(Dispute::Theirs);
    }
    (is_suspect(fleet) && diverged(fleet).is_none_or(|diverged| !diverged.is_empty())).then_some(Dispute::Ours)
}

/// Whether some data may be wrong, and nothing tells which.
pub fn is_undecided(fleet: &Fleet) -> bool {
    fleet.membership.dispute.is_some_and(|dispute| dispute == Dispute::Theirs || diverged(fleet).is_none())
}

pub fn retry(fleet: &Fleet, now: Timestamp) -> Option<Timestamp> {
    let mut healthy = fleet.membership.voters().filter(|voter| fleet.membership.is_healthy(voter));
    (is_suspect(fleet) && healthy.any(|voter| !fleet.digests.contains_key(&voter.id))).then(|| now + RETRY)
}

/// Takes digests if an alarm calls for them. That reads whole databases, so it then looks at the members afresh.
pub async fn examine(probe: Probe, dialler: &Dialler) -> (Probe, Digests) {
    if probe.roster.is_none() || !probe.survey.spokesman(&probe.sightings).is_some_and(|(_, it)| accuses(&it.alarms)) {
        return (probe, Digests::new());
    }
    let mut requests = Vec::new();
    for (target, sighting) in probe.survey.targets.iter().zip(&probe.sightings) {
        let Sighting::Member(report, Health::Good { .. }) = sighting else { continue };
        // The keys stand still from the alarm on, so one that has got that far cannot differ for being behind.
        let comparable = accuses(&report.alarms) && !report.learner;
        for member in target.members.iter().filter(|member| member.address == report.address && comparable) {
            requests.push(async move { Some((report.member_id, dialler.digest(member).await.ok()?)) });
        }
    }
    let digests = join_all(requests).await.into_iter().flatten().collect();
    (probe.survey.probe(dialler).await, digests)
}

/// The voters that differ from the majority of all voters. Unknown if no majority agrees.
fn outliers(voters: &[u64], digests: &Digests) -> Option<Vec<u64>> {
    let given = || voters.iter().filter_map(|id| Some((*id, digests.get(id)?)));
    let (_, sound) = given().find(|(_, it)| 2 * given().filter(|(_, other)| other == it).count() > voters.len())?;
    Some(given().filter(|(_, digest)| *digest != sound).map(|(id, _)| id).collect())
}

fn diverged(fleet: &Fleet) -> Option<Vec<u64>> {
    outliers(&fleet.membership.voters().map(|voter| voter.id).collect::<Vec<_>>(), &fleet.digests)
}

fn host_of(fleet: &Fleet, id: u64) -> Option<&Host> {
    fleet.membership.host_of(fleet.membership.voters().find(|voter| voter.id == id)?)
}

/// Has the planner take a member with wrong data for dead, so that it goes at once. A leader hands over first.
pub fn quarantine(fleet: &mut Fleet) {
    fleet.membership.dispute = dispute(fleet);
    if fleet.membership.dispute.is_none() {
        return;
    }
    let (diverged, undecided, membership) = (diverged(fleet), is_undecided(fleet), &mut fleet.membership);
    if undecided {
        // A member that is down may be the one to decide it, so none is given up.
        membership.obstacle = Some("it is not known which members hold the right data".into());
    }
    for at in 0..membership.hosts.len() {
        let (member, host) = (membership.member_of(&membership.hosts[at]).cloned(), &mut membership.hosts[at]);
        let (problem, doomed) = match member {
            // A joiner copies the leader, and could tip the balance the wrong way.
            Some(Member { learner: true, .. }) => ("its copy may be of wrong data", true),
            None if matches!(host.contact, Contact::Offering { .. }) => {
                ("held back while members' data may differ", false)
            }
            Some(Member { id, .. }) if diverged.iter().flatten().any(|it| *it == id) && !host.leads() => {
                ("its data differs from that of the other members", true)
            }
            _ => continue,
        };
        host.contact = Contact::Unavailable(problem.into());
        host.due = doomed.then_some(Due::Remediation).or(host.due);
    }
}

pub fn next<T>(fleet: &Fleet) -> Option<Step<T>> {
    let (membership, diverged) = (&fleet.membership, diverged(fleet)?);
    if let Some(from) = diverged.iter().filter_map(|id| host_of(fleet, *id)).find(|host| host.leads()) {
        let sound = |voter: &&Member| fleet.digests.contains_key(&voter.id) && !diverged.contains(&voter.id);
        let heir = membership.voters().filter(sound).find(|voter| membership.is_healthy(voter))?;
        let (from, to) = (from.name.clone(), membership.host_of(heir)?.name.clone());
        return Some(Step::Membership(membership::Step::MoveLeader { from, to, id: heir.id }));
    }
    // A learner gives no digest, and may have its copy from one that has left.
    let vouched = |member: &Member| fleet.digests.contains_key(&member.id);
    let alarm = fleet.alarms()?.iter().find(|alarm| alarm.name == CORRUPT)?;
    let mut others = membership.members.iter().flatten().filter(|member| member.id != alarm.member_id);
    if !diverged.is_empty() || !others.all(vouched) {
        return None;
    }
    let accused = membership.members.iter().flatten().find(|member| member.id == alarm.member_id);
    // A digest covers only the keys, so the accused is replaced even if it agrees, though writes need not wait for that.
    let site = accused.and_then(|member| fleet.index_of(&membership.host_of(member).filter(|it| it.stays())?.name));
    let machine = site.map(|at| &fleet.sites[at].parts.machine);
    if let Some(machine) = machine.filter(|it| !it.annotations().contains_key(names::REMEDIATE_ANNOTATION)) {
        let patch = json!({"metadata": {"annotations": {names::REMEDIATE_ANNOTATION: ""}}});
        let note = format!("Have {} replaced, since a CORRUPT alarm names its member", machine.name_any());
        return Some(Step::patch("CondemnMachine", Handle::of(machine), patch, note).notable());
    }
    accused.is_none_or(vouched).then(|| Step::Care(Chore::Disarm(alarm.clone())))
}

pub fn advice(fleet: &Fleet) -> &'static str {
    match diverged(fleet) {
        _ if fleet.alarms().is_some_and(|alarms| alarms.contains(&Alarm::fence())) => {
            "An alarm from member 0 is a restore's fence, or etcd has not named who is at fault. Quorate leaves it \
             alone. If there was no restore, compare etcdctl endpoint hashkv, delete the Machine that differs and any learner's, \
             and run etcdctl alarm disarm once their members have left. In a rollout or a scale-down, stop its etcd too."
        }
        None => {
            "No majority of the members is known to hold the same data. Bring back those that are down, or restore \
             a snapshot."
        }
        Some(_) => "It is disarmed once every member that is left has shown that it holds the same data.",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A voter for each letter, which is its hash, or a dash if it gave none.
    fn judged(hashes: &str) -> Option<Vec<u64>> {
        let digest = |(id, hash): (u64, u8)| (id, Digest { revision: 9, compacted: 3, hash: hash.into() });
        let digests = (1..).zip(hashes.bytes()).filter(|(_, hash)| *hash != b'-').map(digest).collect();
        outliers(&(1..=hashes.len() as u64).collect::<Vec<_>>(), &digests)
    }

    #[test]
    fn only_a_majority_of_all_voters_can_tell_who_is_wrong() {
        assert_eq!(["a", "aaa", "a-a"].map(judged), [const { Some(Vec::new()) }; 3]);
        assert_eq!(["baa", "aabca"].map(judged), [Some(vec![1]), Some(vec![3, 4])]);
        assert_eq!(["ab", "abc", "ab-", "aab--", "aabb", "---"].map(judged), [const { None }; 6]);
    }
}
