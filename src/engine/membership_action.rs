//! Turns a step of the planner into operations on etcd, the record and the hosts.

use k8s_openapi::jiff::Timestamp;

use super::action::{Admission, Role, required};
use super::membership::{HostProblem, Member, Step};
use super::record::{Founder, Proposal};
use super::{Action, Backend, EtcdState, HostOperation, NotObserved, Operation};
use crate::api::condition::{Cause, Severity};
use crate::api::network::host_of;
use crate::api::reason::Reason;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::keys::FORMATION_KEY;
use crate::etcd::member::{Change, FormationMark};

/// Returns the step's action, or one that has to come before it. There is none while the back end
/// gets ready. The error is why the step must not be taken.
pub(super) fn plan(
    backend: &dyn Backend,
    step: &Step,
    now: Timestamp,
) -> Result<Option<Action>, Cause> {
    let etcd = backend.etcd();
    if !backend.is_ready_for(step) {
        return Ok(None);
    }
    let preparation = match step {
        Step::Commit => mark_founders(etcd)?,
        Step::Remediate(failed) => record_failure(etcd, failed, now),
        Step::RemoveMember { id, .. } => record_removal(etcd, *id),
        _ => None,
    };
    Ok(Some(preparation.unwrap_or_else(|| action(etcd, step))))
}

/// Returns the action of the step itself.
pub(super) fn action(etcd: &EtcdState, step: &Step) -> Action {
    let platform = etcd.platform();
    Action::attempt(
        step.reason(platform),
        step.describe(platform),
        operation(etcd, step),
    )
    .notable()
}

/// Writes the proposal's id into etcd. The proposal is committed only once a member has been seen
/// to hold that id, so another cluster at the founders' addresses is never taken for this one.
fn mark_founders(etcd: &EtcdState) -> Result<Option<Action>, Cause> {
    let (Ok(proposal), Some((_, report))) = (proposal(etcd), etcd.preferred_voter()) else {
        return Ok(None);
    };
    match &report.formation {
        FormationMark::Holds(id) if *id == proposal.id => Ok(None),
        FormationMark::Missing => {
            let operation = etcd.request(Change::Mark(proposal.id.clone()));
            Ok(Some(Action::attempt(
                "MarkCluster",
                "Write the formation id",
                operation,
            )))
        }
        FormationMark::Holds(_) | FormationMark::Unreadable => {
            let message = format!(
                "The etcd at {} has a quorum, but its key {FORMATION_KEY} does not show the id that \
                 was proposed, so it may be another cluster. Nothing is changed. Switch that \
                 cluster off, or delete the founders to start over.",
                report.address
            );
            Err(Cause::new(
                Severity::Error,
                Reason::ForeignFormation,
                message,
            ))
        }
    }
}

/// Records a failure before its host is deleted, so that the next host's timeout can grow.
fn record_failure(etcd: &EtcdState, failed: &HostProblem, now: Timestamp) -> Option<Action> {
    let mut record = etcd.record.clone()?;
    if !record.note_failure(etcd.membership.host(&failed.host)?, now) {
        return None;
    }
    let description = format!("Record that {} has failed", failed.host);
    Some(Action::new(
        "Record",
        description,
        etcd.write_record(&record),
    ))
}

/// Records a member's address before it is removed. An API server keeps trying that address until its
/// follower has a new list, and must not find a restore's target there (rule 9).
fn record_removal(etcd: &EtcdState, id: u64) -> Option<Action> {
    let member = etcd
        .membership
        .all_members()
        .find(|member| member.id == id)?;
    let mut record = etcd.record.clone()?;
    if !record.note_removal(member, &etcd.clients.followed_members) {
        return None;
    }
    let description = format!("Record the address of member {id:x}");
    Some(Action::new(
        "Record",
        description,
        etcd.write_record(&record),
    ))
}

fn operation(etcd: &EtcdState, step: &Step) -> Result<Operation, NotObserved> {
    let on_host = |operation| Ok(Operation::Host(operation));
    match step {
        Step::Create { failure_domain } => on_host(HostOperation::Create {
            failure_domain: failure_domain.clone(),
        }),
        Step::Propose { founders } => propose(etcd, founders),
        Step::AdmitFounders { hosts } => on_host(HostOperation::Admit {
            hosts: hosts.clone(),
            admission: as_founder(etcd)?,
        }),
        Step::Commit => {
            let (_, report) = required(etcd.preferred_voter(), "a healthy voter")?;
            etcd.amend_record(|record| record.cluster_id = Some(report.cluster_id))
        }
        Step::Withdraw => etcd.amend_record(|record| record.proposal = None),
        Step::AddLearner { host } => etcd.request(Change::AddLearner {
            peer_url: peer_url(etcd, host)?,
        }),
        Step::AdmitLearner { host } => {
            let hosts = vec![host.clone()];
            on_host(HostOperation::Admit {
                hosts,
                admission: as_learner(etcd)?,
            })
        }
        Step::Promote { id, .. } => etcd.request(Change::Promote(*id)),
        Step::MoveLeader { id, .. } => Ok(Operation::Etcd(leader(etcd)?, Change::MoveLeader(*id))),
        Step::StopMember { host, id } => on_host(HostOperation::Stop {
            host: host.clone(),
            member_id: *id,
        }),
        Step::RemoveMember { id, .. } => etcd.request(Change::Remove(*id)),
        Step::UpdateInPlace { host } => on_host(HostOperation::UpdateInPlace(host.clone())),
        Step::Delete { host, .. } | Step::Remediate(HostProblem { host, .. }) => {
            on_host(HostOperation::Delete(host.clone()))
        }
        Step::Release { host } => on_host(HostOperation::Release(host.clone())),
    }
}

fn propose(etcd: &EtcdState, hosts: &[String]) -> Result<Operation, NotObserved> {
    let mut founders = Vec::new();
    for host in hosts {
        founders.push(Founder {
            host: host.clone(),
            peer_url: peer_url(etcd, host)?,
        });
    }
    etcd.amend_record(|record| record.proposal = Some(Proposal::new(founders)))
}

fn proposal(etcd: &EtcdState) -> Result<&Proposal, NotObserved> {
    required(
        etcd.record
            .as_ref()
            .and_then(|record| record.proposal.as_ref()),
        "a proposal",
    )
}

fn peer_url(etcd: &EtcdState, host: &str) -> Result<String, NotObserved> {
    let url = etcd
        .membership
        .host(host)
        .and_then(|host| host.peer_url.clone());
    required(url, "the address of a host")
}

fn as_founder(etcd: &EtcdState) -> Result<Admission, NotObserved> {
    Ok(proposal(etcd)?.admission(Role::Founder))
}

fn as_learner(etcd: &EtcdState) -> Result<Admission, NotObserved> {
    let name = |member: &Member| match etcd.membership.host_of(member) {
        Some(host) => host.name.clone(),
        None => format!("{:x}", member.id),
    };
    let members = etcd.membership.all_members();
    Ok(Admission {
        members: members
            .map(|member| (name(member), member.peer_url.clone()))
            .collect(),
        formation_id: proposal(etcd)?.id.clone(),
        role: Role::Learner,
    })
}

/// Returns where the leader takes requests. A leader without a host is at its peer URL's address.
fn leader(etcd: &EtcdState) -> Result<Endpoint, NotObserved> {
    let (endpoint, report) = required(etcd.preferred_voter(), "a healthy voter")?;
    if report.leader == report.member_id {
        return Ok(endpoint.clone());
    }
    let leader = etcd
        .membership
        .voters()
        .find(|voter| voter.id == report.leader);
    let address = leader.and_then(|leader| host_of(&leader.peer_url).parse().ok());
    Ok(Endpoint {
        address: address.unwrap_or(endpoint.address),
        translated: Vec::new(),
        ..endpoint.clone()
    })
}
