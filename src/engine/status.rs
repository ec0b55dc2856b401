//! What status says of an etcd cluster, whichever object it belongs to.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::maintenance::{self, corruption, space};
use super::membership::{self, Contact, HostProblem, Member, Platform, Wait};
use super::restore::survivor;
use super::{Backend, EtcdState, HostState, Plan, refusal, rotation};
use crate::api::condition::{Cause, Conditions, Severity};
use crate::api::etcdadm_cluster::MemberStatus;
use crate::api::names::ClusterSecret;
use crate::api::network::client_url;
use crate::api::reason::Reason;
use crate::etcd::keys::FORMATION_KEY;
use crate::etcd::member::Alarm;
use crate::etcd::probe::{Health, HealthProblem, ProbeResult, coarse_mebibytes};

pub const HAS_ROOM: &str = "EtcdHasRoom";
pub const CA_UP_TO_DATE: &str = "EtcdCAUpToDate";
pub const KUBERNETES_CA_UP_TO_DATE: &str = "KubernetesCAUpToDate";

/// Lists the members. What a silent member last said stays, except for its health and its role.
pub fn members(etcd: &EtcdState, before: &[MemberStatus]) -> Vec<MemberStatus> {
    if !etcd.is_committed() {
        let unseen = |old: &MemberStatus| MemberStatus {
            healthy: false,
            leader: false,
            ..old.clone()
        };
        return before.iter().map(unseen).collect();
    }
    // Without a quorum, the last member list that had one is the best there is.
    let listed = match &etcd.membership.members {
        Some(members) => members.clone(),
        None => before.iter().filter_map(member_from_status).collect(),
    };
    let mut members: Vec<_> = listed
        .iter()
        .map(|member| describe(etcd, member, before))
        .collect();
    members.sort_by(|a, b| (&a.machine, &a.id).cmp(&(&b.machine, &b.id)));
    members
}

/// Returns the entry of the member list that a status was made from.
pub fn member_from_status(status: &MemberStatus) -> Option<Member> {
    Some(Member {
        id: u64::from_str_radix(&status.id, 16).ok()?,
        name: status.machine.clone().unwrap_or_default(),
        peer_url: status.peer_url.clone(),
        learner: status.learner,
        reachable_by_peers: false,
    })
}

fn describe(etcd: &EtcdState, member: &Member, before: &[MemberStatus]) -> MemberStatus {
    let id = format!("{:x}", member.id);
    let host = etcd
        .membership
        .host_of(member)
        .and_then(|host| etcd.host(&host.name));
    let healthy = etcd.membership.is_healthy(member);

    let mut status = before
        .iter()
        .find(|old| old.id == id)
        .cloned()
        .unwrap_or_default();
    status.id = id;
    status.machine = host.map(|host| host.name().into());
    status.client_url = host.and_then(|host| host.details.address).map(client_url);
    status.peer_url = member.peer_url.clone();
    status.leader = healthy && host.is_some_and(|host| host.host.leads());
    status.learner = member.learner;
    status.healthy = healthy;
    status.unhealthy_since = None;
    status.message = None;
    if !healthy {
        status.unhealthy_since = host.and_then(|host| host.host.unhealthy_since).map(time);
        status.message = Some(problem(etcd, member, host));
    }

    if let Some(host) = host
        && let Some(report) = host.report()
        && report.member_id == member.id
    {
        status.version = Some(report.version.clone());
        status.database_size = Some(format!("{}Mi", coarse_mebibytes(report.database_bytes)));
        // A connection that was made before a renewal still tells of the old certificate.
        let expiry = report
            .certificate_expiry
            .max(host.details.certificate_expiry);
        status.certificate_expiry = expiry.map(Time);
    }
    if let Some(alarms) = etcd.alarms() {
        let own = alarms.iter().filter(|alarm| alarm.member_id == member.id);
        status.alarms = own.map(|alarm| alarm.name.clone()).collect();
    }
    status
}

/// Says why a member is not healthy.
fn problem(etcd: &EtcdState, member: &Member, host: Option<HostState>) -> String {
    let Some(HostState { host, .. }) = host else {
        return match etcd.platform() {
            Platform::Machines => "it has no Machine".into(),
            Platform::Pods => "it is not on record".into(),
        };
    };
    if etcd.membership.answers(host) {
        return "another member answers at its address".into();
    }
    if matches!(host.contact, Contact::AwaitingAdmission { .. }) {
        return "enrolling".into();
    }
    let problem = etcd.membership.problem_of(host).problem;
    if member.reachable_by_peers {
        format!("{problem}, though its peers reach it")
    } else {
        problem
    }
}

/// Rounds a time for status. The API server keeps whole seconds, so anything finer would differ on
/// every pass.
pub fn time(exact: Timestamp) -> Time {
    Time(Timestamp::from_second(exact.as_second()).unwrap_or(exact))
}

/// Says what the next action is.
pub fn in_progress(description: &str) -> Cause {
    Cause::new(
        Severity::Info,
        Reason::InProgress,
        format!("Next step: {description}."),
    )
}

/// Returns why the hosts and members are not yet as the spec asks.
pub fn progress<Op>(backend: &dyn Backend, plan: &Plan<Op>) -> Option<Cause> {
    let etcd = backend.etcd();
    match &plan.membership {
        Err(cause) => Some(cause.clone()),
        Ok(membership::Plan::Step(step)) => Some(in_progress(&step.describe(etcd.platform()))),
        Ok(membership::Plan::Wait(wait @ Wait::NoQuorum(_))) => Some(no_quorum(backend, wait)),
        Ok(membership::Plan::Wait(wait)) => waiting(backend, wait),
        Ok(membership::Plan::Settled) if etcd.has_alarms() => corruption::no_majority(etcd),
        Ok(membership::Plan::Settled) => {
            corruption::no_majority(etcd).or_else(|| space::failed_defragmentation(etcd))
        }
    }
}

fn no_quorum(backend: &dyn Backend, wait: &Wait) -> Cause {
    let etcd = backend.etcd();
    let explanations = [
        refusal::cause(etcd.hosts().map(|host| (host.name(), host.probed))),
        corruption::no_majority(etcd),
        formation_key_missing(etcd),
        backend.explain_wait(wait),
    ];
    if let Some(cause) = explanations.into_iter().flatten().next() {
        return cause;
    }
    let message = format!(
        "{} {}",
        wait.describe(etcd.platform()),
        survivor::advice(etcd)
    );
    Cause::new(Severity::Error, Reason::QuorumLost, message)
}

fn waiting(backend: &dyn Backend, wait: &Wait) -> Option<Cause> {
    let etcd = backend.etcd();
    let message = wait.describe(etcd.platform());
    if let Some(cause) = corruption::no_majority(etcd) {
        return Some(cause);
    }
    if matches!(wait, Wait::DataInDoubt(_)) && !etcd.has_alarms() {
        return Some(Cause::new(Severity::Info, Reason::ComparingData, message));
    }
    if etcd.membership.is_data_undecided() {
        return alarms(etcd);
    }
    let reason = wait.reason(etcd.platform());
    let needs_attention = matches!(
        wait,
        Wait::Unhealthy { .. }
            | Wait::NeverReached(_)
            | Wait::Protected(_)
            | Wait::WouldLoseQuorum { .. }
            | Wait::HiddenLeader(_)
            | Wait::MemberWithoutHost(_)
    );
    if needs_attention {
        return Some(Cause::new(Severity::Warning, reason, message));
    }
    backend
        .explain_wait(wait)
        .or(Some(Cause::new(Severity::Info, reason, message)))
}

/// Says so if the members have a leader and the recorded cluster id, and lack the formation id.
/// Only a person can tell why they do.
fn formation_key_missing(etcd: &EtcdState) -> Option<Cause> {
    let leads_unmarked = |host: HostState| match host.probed {
        ProbeResult::Member(report, Health::Bad(HealthProblem::Unmarked)) => {
            report.leader == report.member_id
        }
        _ => false,
    };
    if !etcd.hosts().any(leads_unmarked) {
        return None;
    }
    let message = format!(
        "etcd has a quorum, but key {FORMATION_KEY} is missing, so nothing is changed. Either the \
         key was deleted, or wiped hosts have formed an empty cluster. If this is the data you \
         want, put proposal.id from Secret {} under that key.",
        etcd.secrets.name(ClusterSecret::Record)
    );
    Some(Cause::new(
        Severity::Error,
        Reason::FormationKeyMissing,
        message,
    ))
}

/// Names the alarms in force, and says what is being done about them.
pub fn alarms(etcd: &EtcdState) -> Option<Cause> {
    if !etcd.has_alarms() {
        return None;
    }
    let raised: Vec<_> = etcd
        .alarms()?
        .iter()
        .map(|alarm| describe_alarm(etcd, alarm))
        .collect();
    let message = format!(
        "etcd refuses writes under these alarms: {}. {}",
        raised.join(", "),
        maintenance::alarm_advice(etcd)
    );
    Some(Cause::new(Severity::Warning, Reason::AlarmRaised, message))
}

fn describe_alarm(etcd: &EtcdState, alarm: &Alarm) -> String {
    let member = etcd
        .membership
        .all_members()
        .find(|member| member.id == alarm.member_id);
    match member.and_then(|member| etcd.membership.host_of(member)) {
        Some(host) => format!("{} on {}", alarm.name, host.name),
        None => format!("{} from member {:x}", alarm.name, alarm.member_id),
    }
}

/// Returns why etcd is not wholly healthy, for a control plane's `EtcdClusterHealthy`.
pub fn health<Op>(backend: &dyn Backend, plan: &Plan<Op>) -> Option<Cause> {
    let etcd = backend.etcd();
    let membership = &etcd.membership;
    let lacks_quorum = match &plan.membership {
        Ok(membership::Plan::Wait(Wait::NoQuorum(_))) => true,
        // An election says nothing against etcd.
        Ok(membership::Plan::Wait(Wait::Unconfirmed)) => false,
        _ => membership.members.is_none(),
    };
    if !etcd.is_committed() || lacks_quorum {
        let unformed = Cause::new(
            Severity::Info,
            Reason::InProgress,
            "etcd has not formed yet.",
        );
        return progress(backend, plan).or(Some(unformed));
    }
    if let Some(cause) = corruption::no_majority(etcd) {
        return Some(cause);
    }
    let unhealthy: Vec<_> = membership
        .staying()
        .filter(|host| {
            membership
                .voter_of(host)
                .is_some_and(|voter| !membership.is_healthy(voter))
        })
        .map(|host| membership.problem_of(host))
        .collect();
    if !unhealthy.is_empty() {
        let message = format!("Members are unhealthy: {}.", HostProblem::list(&unhealthy));
        return Some(Cause::new(
            Severity::Warning,
            Reason::MembersUnhealthy,
            message,
        ));
    }
    alarms(etcd).or_else(|| space::failed_defragmentation(etcd))
}

/// Sets the conditions of maintenance. Without a quorum, what was last said of the databases stays.
pub fn set_maintenance_conditions(etcd: &EtcdState, conditions: &mut Conditions, now: Timestamp) {
    if etcd.membership.members.is_some() {
        let cause = space::failed_defragmentation(etcd).or_else(|| space::nearly_full(etcd));
        conditions.set(HAS_ROOM, cause);
    }
    if etcd.has_members() {
        conditions.set(CA_UP_TO_DATE, rotation::condition(etcd, now));
    }
}

/// Warns of a CA that will not outlast the certificates that it signs. `expiry` is that of the
/// first CA to expire, and `validity` the longest that a certificate is meant to last.
pub fn ca_expiring(
    expiry: Option<Timestamp>,
    validity: SignedDuration,
    now: Timestamp,
) -> Option<Cause> {
    let expiry = expiry?;
    if expiry.duration_since(now) >= validity / 3 {
        return None;
    }
    let message = format!(
        "A CA expires at {expiry}, and no certificate can outlast it. Put a renewed one in its \
         Secret or, for etcd's, set certificates.rotateCAAfter."
    );
    Some(Cause::new(Severity::Warning, Reason::CAExpiring, message))
}
