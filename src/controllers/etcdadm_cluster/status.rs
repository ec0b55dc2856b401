//! An EtcdadmCluster's status, from what was observed and planned. No I/O.

use std::fmt::Display;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::members::{clients, members, time};
use super::observe::Observed;
use super::plan::Plan;
use super::secrets::CaError;
use super::{adoption, control_plane, wish};
use crate::api::condition::Severity::{Error, Info, Warning};
use crate::api::condition::{Cause, Conditions, Severity};
use crate::api::etcdadm_cluster::{CertificateStatus, EtcdadmCluster, EtcdadmClusterStatus};
use crate::api::names::{self, ClusterSecret};
use crate::api::version::EtcdVersion;
use crate::etcd::member::Alarm;
use crate::etcd::notes::FORMATION_KEY;
use crate::etcd::survey::{Ailment, Health, Sighting};
use crate::membership::{self, Formation, Host, Trouble, Wait};

/// The conditions whose troubles are also events.
pub const ANNOUNCED: [&str; 4] = [READY, SPEC_SUPPORTED, CONTROL_PLANE, CA_LASTS];
const READY: &str = "Ready";
const SPEC_SUPPORTED: &str = "SpecSupported";
const CONTROL_PLANE: &str = "ControlPlaneConnected";
const CA_LASTS: &str = "CAOutlastsCertificates";
const NONE_OUTDATED: &str = "EtcdClusterHasNoOutdatedMachines";
const RESIZED: &str = "EtcdClusterResizeCompleted";

/// While paused, the rest stays as it was.
pub fn paused(object: &EtcdadmCluster, now: Timestamp) -> EtcdadmClusterStatus {
    let mut status = object.status.clone().unwrap_or_default();
    Conditions::new(&mut status.conditions, now).set_paused(true);
    status
}

/// For a cluster that we are not looking after, for this reason.
pub fn unattended(object: &EtcdadmCluster, cause: Cause, now: Timestamp) -> EtcdadmClusterStatus {
    let mut status = object.status.clone().unwrap_or_default();
    status.observed_generation = object.metadata.generation;
    (status.ready, status.replicas, status.up_to_date_replicas) = (Some(false), Some(0), Some(0));
    status.members.iter_mut().for_each(|member| (member.healthy, member.leader) = (false, false));
    let mut conditions = Conditions::new(&mut status.conditions, now);
    conditions.set(READY, Some(cause.clone()));
    conditions.set(RESIZED, Some(cause));
    conditions.set_paused(false);
    status
}

/// `failure` is that of a planned step.
pub fn status(observed: &Observed, plan: &Plan, failure: Option<Cause>, now: Timestamp) -> EtcdadmClusterStatus {
    let Observed { object, cluster, secrets, membership, .. } = observed;
    let mut status = object.status.clone().unwrap_or_default();
    status.observed_generation = object.metadata.generation;
    let (cluster_label, etcd_label) = (names::CLUSTER_NAME_LABEL, names::ETCD_CLUSTER_LABEL);
    status.selector = Some(format!("{cluster_label}={},{etcd_label}={}", cluster.name_any(), object.name_any()));
    status.members = members(observed, &status.members);
    let versions = status.members.iter().filter_map(|member| member.version.as_ref()?.parse::<EtcdVersion>().ok());
    status.etcd_version = versions.min().map(|version| version.to_string());

    let initialized = observed.is_committed() || observed.has_history();
    status.initialized = Some(initialized);
    status.init_machine_address = secrets.get(ClusterSecret::Init).map(ResourceExt::name_any);
    status.endpoints = observed.client_urls().or_else(|| secrets.endpoints()).or(status.endpoints);
    status.endpoint = status.endpoints.clone();

    let healthy = status.members.iter().filter(|member| member.healthy && !member.learner).count();
    let whole = [healthy, status.members.len(), membership.staying().count()] == [membership.replicas; 3];
    let ready = observed.is_ready(now);
    let up_to_date =
        membership.staying().filter(|host| host.due.is_none() && membership.is_healthy_voter(host)).count();
    (status.replicas, status.up_to_date_replicas, status.ready) =
        (Some(healthy as i32), Some(up_to_date as i32), Some(ready));
    status.control_plane = clients(observed, status.control_plane);
    let (ca_expiry, client_expiry) = (observed.ca_expiry.map(time), observed.client_expiry.map(time));
    status.certificates = Some(CertificateStatus { ca_expiry, client_expiry });
    status.creation_complete = Some(ready || status.creation_complete == Some(true));

    let invalid = observed.template.as_ref().err().map(|error| Cause::new(Error, "InvalidSpec", format!("{error}.")));
    let (certificates, progress) = (certificates(observed), progress(observed, plan));
    let bookkeeping = plan.steps.first().map(in_progress);
    // What stands in the way of everything else comes first.
    let quorum = progress.clone().filter(|cause| cause.severity == Error);
    let unusable = certificates.clone().filter(|cause| cause.severity == Error);
    let summary = [quorum, unusable, failure, invalid.clone(), progress, bookkeeping, alarms(observed)];

    let unformed = |reason| Cause::new(Info, reason, "The cluster has not formed yet.");

    // Cluster API deletes what a Machine was made from before the Machine, and then only the last status can tell.
    let rolling = status.conditions.iter().any(|condition| condition.kind == NONE_OUTDATED && !condition.is_true());
    let old = |host: &&Host| host.due.is_some() || (rolling && !host.stays());
    let unfinished = membership.hosts.iter().filter(old).filter(|host| host.stays() || !observed.is_listed());

    let mut conditions = Conditions::new(&mut status.conditions, now);
    conditions.set(READY, summary.into_iter().flatten().next());
    conditions.set("Initialized", (!initialized).then(|| unformed("WaitingForEtcdadmInit")));
    conditions.set("EtcdCertificatesAvailable", certificates);
    let endpoints = status.endpoints.is_none().then(|| unformed("WaitingForEtcdadmEndpointsToPassHealthcheck"));
    conditions.set("EtcdEndpointsAvailable", endpoints);
    conditions.set(RESIZED, (!whole || membership.hosts.len() > healthy).then(|| resizing(membership, healthy)));
    conditions.set("EtcdMachinesReady", machines(observed));
    conditions.set("EtcdMachinesSpecUpToDate", outdated(unfinished, Warning, "EtcdRollingUpdateInProgress"));
    conditions
        .set(NONE_OUTDATED, outdated(membership.hosts.iter().filter(old), Info, "EtcdClusterHasOutdatedMachines"));
    conditions.set(CONTROL_PLANE, control_plane::condition(observed, now));
    conditions.set(CA_LASTS, ca_expiring(observed, now));
    conditions.set("SpecValid", invalid);
    conditions.set(SPEC_SUPPORTED, wish::caveats(object, observed.wish.as_ref().ok()));
    conditions.set_paused(false);
    status
}

fn progress(observed: &Observed, plan: &Plan) -> Option<Cause> {
    match &plan.membership {
        Err(cause) => Some(cause.clone()),
        Ok(membership::Plan::Settled) => None,
        Ok(membership::Plan::Step(step)) => Some(in_progress(step)),
        Ok(membership::Plan::Wait(wait)) => Some(match wait {
            Wait::NoQuorum(_) => unmarked(observed).unwrap_or_else(|| Cause::new(Error, wait.reason(), wait)),
            Wait::Unhealthy { .. } | Wait::WouldLoseQuorum { .. } | Wait::HiddenLeader(_) | Wait::Stray(_) => {
                Cause::new(Warning, wait.reason(), wait)
            }
            Wait::Listed { .. } if alarms(observed).is_some() => {
                let advice = "The control plane cannot be replaced while etcd refuses writes. For NOSPACE, compact and \
                              defragment, or raise ETCD_QUOTA_BACKEND_BYTES in /etc/etcd/etcd.env on each old host in turn \
                              and restart etcd there. Then run etcdctl alarm disarm.";
                Cause::new(Error, "AlarmRaised", format!("{wait} {advice}"))
            }
            _ if has_refusal(observed) => Cause::new(Warning, "EnrolmentRefused", wait),
            _ => Cause::new(Info, wait.reason(), wait),
        }),
    }
}

fn in_progress(step: &impl Display) -> Cause {
    Cause::new(Info, "InProgress", format!("Next step: {step}."))
}

fn has_refusal(observed: &Observed) -> bool {
    observed.sites.iter().any(|site| matches!(site.offer, Some(Err(_))))
}

fn resizing(membership: &membership::Observed, healthy: usize) -> Cause {
    let (machines, wanted) = (membership.hosts.len(), membership.replicas);
    let surplus = membership.staying().count() > wanted || (healthy >= wanted && membership.troubles().is_empty());
    let message = format!("Healthy members: {healthy}. Machines: {machines}. Wanted: {wanted}.");
    Cause::new(Warning, if surplus { "ScalingDown" } else { "ScalingUp" }, message)
}

fn outdated<'a>(hosts: impl Iterator<Item = &'a Host>, severity: Severity, reason: &'static str) -> Option<Cause> {
    let describe = |host: &Host| match host.due.filter(|_| host.stays()) {
        Some(due) => format!("{} ({due})", host.name),
        None => format!("{} (it is being deleted)", host.name),
    };
    let hosts = hosts.map(describe).collect::<Vec<_>>().join(", ");
    (!hosts.is_empty()).then(|| Cause::new(severity, reason, format!("These Machines are yet to go: {hosts}.")))
}

fn ca_expiring(observed: &Observed, now: Timestamp) -> Option<Cause> {
    let validity = observed.policy.member_validity.max(observed.policy.client_validity);
    let expiry = observed.ca_expiry.filter(|expiry| expiry.duration_since(now) < validity / 3)?;
    let message =
        format!("A CA expires at {expiry}, and no certificate can outlast it. Put a renewed one in its Secret.");
    Some(Cause::new(Warning, "CAExpiring", message))
}

fn certificates(observed: &Observed) -> Option<Cause> {
    let secrets = &observed.secrets;
    let absent = [ClusterSecret::Ca, ClusterSecret::PeerCa].iter().any(|which| secrets.get(*which).is_none());
    match (&observed.ca, &observed.peer_ca) {
        _ if absent && observed.membership.formation == Formation::None && !observed.has_history() => {
            Some(Cause::new(Info, "CreatingCA", "The CAs have not been created yet."))
        }
        // The other controller has no peer CA, so there is none to restore.
        (Ok(_), Err(CaError::Missing(_))) if !observed.is_committed() && adoption::is_theirs(observed) => {
            Some(Cause::new(Info, "CreatingCA", "The CA becomes the peer CA too when the cluster is taken over."))
        }
        (Err(error), _) | (_, Err(error)) => Some(Cause::new(Error, "CAUnavailable", format!("{error}."))),
        _ => observed.foreign_secret.as_ref().map(|name| {
            let message = format!("Secret {name} is not from this etcd's CA. Delete it to have it made anew.");
            Cause::new(Error, "ForeignSecret", message)
        }),
    }
}

fn machines(observed: &Observed) -> Option<Cause> {
    let troubles = observed.membership.troubles();
    let severity = if observed.is_committed() || has_refusal(observed) { Warning } else { Info };
    let message = if troubles.is_empty() { "There is no Machine".into() } else { Trouble::list(&troubles) };
    (!troubles.is_empty() || observed.sites.is_empty())
        .then(|| Cause::new(severity, "MachinesNotReady", format!("{message}.")))
}

fn alarms(observed: &Observed) -> Option<Cause> {
    let describe = |alarm: &Alarm| {
        let member = observed.membership.members.iter().flatten().find(|member| member.id == alarm.member_id);
        match member.and_then(|member| observed.membership.host_of(member)) {
            Some(host) => format!("{} on {}", alarm.name, host.name),
            None => format!("{} from member {:x}", alarm.name, alarm.member_id),
        }
    };
    let raised = observed.alarms()?.iter().map(describe).collect::<Vec<_>>().join(", ");
    let message = format!("etcd refuses writes until these alarms are dealt with and disarmed: {raised}.");
    (!raised.is_empty()).then(|| Cause::new(Warning, "AlarmRaised", message))
}

/// The members have a leader and our cluster id, and lack our formation id. Only a person can tell why.
fn unmarked(observed: &Observed) -> Option<Cause> {
    let leads = |sighting: &Sighting| matches!(sighting, Sighting::Member(report, Health::Bad(Ailment::Unmarked)) if report.leader == report.member_id);
    let message = format!(
        "etcd has a quorum, but key {FORMATION_KEY} is missing, so nothing is changed. Either the key was deleted, or wiped \
         hosts have formed an empty cluster. If this is the data you want, put proposal.id from Secret {} under that key.",
        observed.secrets.name(ClusterSecret::Record)
    );
    observed.etcd.sightings.iter().any(leads).then(|| Cause::new(Error, "FormationKeyMissing", message))
}
