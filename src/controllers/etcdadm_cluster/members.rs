//! `status.members` and `status.controlPlane`. No I/O.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::control_plane::Client;
use super::observe::Observed;
use crate::api::etcdadm_cluster::{ClientStatus, MemberStatus};
use crate::api::network::client_url;
use crate::etcd::survey::coarse_mebibytes;
use crate::membership::{Contact, Member};

/// What a silent member last said stays, except for its health and its leadership.
pub fn members(observed: &Observed, before: &[MemberStatus]) -> Vec<MemberStatus> {
    if !observed.is_committed() {
        return before.iter().map(|old| MemberStatus { healthy: false, leader: false, ..old.clone() }).collect();
    }
    let roster = observed.membership.members.clone().unwrap_or_else(|| before.iter().filter_map(recall).collect());
    let mut members: Vec<_> = roster.iter().map(|member| describe(observed, member, before)).collect();
    members.sort_by(|a, b| (&a.machine, &a.id).cmp(&(&b.machine, &b.id)));
    members
}

/// Without a quorum, the last member list that had one is the best there is.
fn recall(status: &MemberStatus) -> Option<Member> {
    Some(Member {
        id: u64::from_str_radix(&status.id, 16).ok()?,
        heard: false,
        name: status.machine.clone().unwrap_or_default(),
        peer_url: status.peer_url.clone(),
        learner: status.learner,
    })
}

fn describe(observed: &Observed, member: &Member, before: &[MemberStatus]) -> MemberStatus {
    let id = format!("{:x}", member.id);
    let host = observed.membership.host_of(member);
    let site = host.and_then(|host| observed.index_of(&host.name)).map(|index| &observed.sites[index]);
    let healthy = observed.membership.is_healthy(member);
    let mut status = MemberStatus {
        machine: host.map(|host| host.name.clone()),
        client_url: site.and_then(|site| site.enrolled()).map(|enrolment| client_url(enrolment.address)),
        peer_url: member.peer_url.clone(),
        leader: healthy && host.is_some_and(|host| host.leads()),
        learner: member.learner,
        healthy,
        unhealthy_since: host.and_then(|host| host.ailing_since).filter(|_| !healthy).map(time),
        message: match host.map(|host| &host.contact) {
            _ if healthy => None,
            None => Some("it has no Machine".into()),
            Some(Contact::Unavailable(problem)) if member.heard => {
                Some(format!("{problem}, though its peers reach it"))
            }
            Some(Contact::Unavailable(problem)) => Some(problem.clone()),
            Some(Contact::Offering { .. }) => Some("enrolling".into()),
            Some(Contact::Healthy { .. }) => Some("another member answers at its address".into()),
        },
        ..before.iter().find(|old| old.id == id).cloned().unwrap_or(MemberStatus { id, ..MemberStatus::default() })
    };
    if let Some(report) =
        host.and_then(|host| observed.report_of(&host.name)).filter(|report| report.member_id == member.id)
    {
        status.version = Some(report.version.clone());
        status.database_size = Some(format!("{}Mi", coarse_mebibytes(report.database_bytes)));
        status.certificate_expiry = report.certificate_expiry.map(Time);
    }
    if let Some(alarms) = observed.alarms() {
        status.alarms =
            alarms.iter().filter(|alarm| alarm.member_id == member.id).map(|alarm| alarm.name.clone()).collect();
    }
    status
}

/// Without a quorum, what was said last is the best there is.
pub fn clients(observed: &Observed, before: Vec<ClientStatus>) -> Vec<ClientStatus> {
    let describe = |client: &Client| {
        let mut members: Vec<_> = observed.known_to(client)?.iter().map(|id| format!("{id:x}")).collect();
        members.sort();
        Some(ClientStatus {
            machine: client.machine.name_any(),
            following: client.knowledge.followed().is_some(),
            members,
            certificate_expiry: client.knowledge.certificate_expiry.map(time),
        })
    };
    match observed.membership.members {
        Some(_) => observed.control_plane.clients.iter().filter_map(describe).collect(),
        None => before,
    }
}

/// The API server keeps whole seconds, so anything finer would differ on every pass.
pub fn time(exact: Timestamp) -> Time {
    Time(Timestamp::from_second(exact.as_second()).unwrap_or(exact))
}
