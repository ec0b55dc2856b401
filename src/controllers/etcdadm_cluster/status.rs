//! An EtcdadmCluster's status, from what was observed and planned. No I/O.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::control_plane::Client;
use super::observe::Observed;
use super::plan::Plan;
use super::{adoption, control_plane, validation};
use crate::api::condition::Condition;
use crate::api::condition::Severity::{Error, Info, Warning};
use crate::api::condition::{Cause, Conditions};
use crate::api::etcdadm_cluster::{
    CertificateStatus, ClientStatus, EtcdadmCluster, EtcdadmClusterStatus,
};
use crate::api::names::{self, ClusterSecret};
use crate::api::reason::Reason;
use crate::api::version::EtcdVersion;
use crate::controllers::driver::Reconciled;
use crate::controllers::teardown;
use crate::engine::membership::{self, Formation, Host, HostProblem};
use crate::engine::status::time;
use crate::engine::status::{
    self as etcd_status, CA_UP_TO_DATE, HAS_ROOM, ca_expiring, in_progress,
};
use crate::engine::{CaError, EtcdState};
use crate::members::machines::status::{has_refused_a_host, keeping_old_data, outdated};

const READY: &str = "Ready";
const SPEC_SUPPORTED: &str = "SpecSupported";
const CONTROL_PLANE: &str = "ControlPlaneConnected";
const CA_LASTS: &str = "CAOutlastsCertificates";
const NONE_OUTDATED: &str = "EtcdClusterHasNoOutdatedMachines";
const RESIZED: &str = "EtcdClusterResizeCompleted";

impl Reconciled for EtcdadmCluster {
    const WARNINGS_AS_EVENTS: &'static [&'static str] = &[
        READY,
        teardown::DELETING,
        SPEC_SUPPORTED,
        CONTROL_PLANE,
        CA_LASTS,
        HAS_ROOM,
        CA_UP_TO_DATE,
    ];

    fn conditions(status: &Self::Status) -> &[Condition] {
        &status.conditions
    }

    fn conditions_mut(status: &mut Self::Status) -> &mut Vec<Condition> {
        &mut status.conditions
    }
}

/// Returns the status of a cluster that is left alone because of `cause`.
pub fn idle(object: &EtcdadmCluster, cause: Cause, now: Timestamp) -> EtcdadmClusterStatus {
    let mut status = object.status.clone().unwrap_or_default();
    status.observed_generation = object.metadata.generation;
    status.ready = Some(false);
    status.replicas = Some(0);
    status.up_to_date_replicas = Some(0);
    for member in &mut status.members {
        member.healthy = false;
        member.leader = false;
    }
    let mut conditions = Conditions::new(&mut status.conditions, now);
    conditions.set(READY, Some(cause.clone()));
    conditions.set_activity(
        Reason::Deleting,
        (cause.reason == Reason::Deleting).then(|| cause.message.clone()),
    );
    conditions.set(RESIZED, Some(cause));
    conditions.set_paused(false);
    status
}

/// Returns the status after a pass. `failure` is that of a planned step.
pub fn status(
    observed: &Observed,
    plan: &Plan,
    failure: Option<Cause>,
    now: Timestamp,
) -> EtcdadmClusterStatus {
    let object = &observed.object;
    let cluster = &observed.group.cluster;
    let EtcdState {
        secrets,
        membership,
        ..
    } = observed.etcd();
    let mut status = object.status.clone().unwrap_or_default();
    status.observed_generation = object.metadata.generation;
    let cluster_label = names::CLUSTER_NAME_LABEL;
    let etcd_label = names::ETCD_CLUSTER_LABEL;
    status.selector = Some(format!(
        "{cluster_label}={},{etcd_label}={}",
        cluster.name_any(),
        object.name_any()
    ));
    status.members = etcd_status::members(observed.etcd(), &status.members);
    let versions = status
        .members
        .iter()
        .filter_map(|member| member.version.as_ref()?.parse::<EtcdVersion>().ok());
    status.etcd_version = versions.min().map(|version| version.to_string());

    let initialized = observed.etcd().is_committed() || observed.etcd().has_held_data;
    status.initialized = Some(initialized);
    status.init_machine_address = secrets.get(ClusterSecret::Init).map(ResourceExt::name_any);
    status.endpoints = observed
        .client_urls()
        .or_else(|| secrets.endpoints())
        .or(status.endpoints);
    status.endpoint = status.endpoints.clone();

    let healthy = status
        .members
        .iter()
        .filter(|member| member.healthy && !member.learner)
        .count();
    let whole =
        [healthy, status.members.len(), membership.staying().count()] == [membership.replicas; 3];
    let ready = observed.is_ready(now);
    let up_to_date = membership
        .staying()
        .filter(|host| {
            membership.outdated_reason(host).is_none() && membership.is_healthy_voter(host)
        })
        .count();
    status.replicas = Some(healthy as i32);
    status.up_to_date_replicas = Some(up_to_date as i32);
    status.ready = Some(ready);
    status.control_plane = clients(observed, status.control_plane);
    status.certificates = Some(CertificateStatus {
        ca_expiry: observed.etcd().cas.expiry().map(time),
        client_expiry: observed.client_expiry.map(time),
    });
    status.restored_at = observed.etcd().restored_at().map(time);
    status.creation_complete = Some(ready || status.creation_complete == Some(true));

    let invalid = observed
        .group
        .template
        .as_ref()
        .err()
        .map(|error| Cause::new(Error, Reason::InvalidSpec, format!("{error}.")));
    let certificates = certificates(observed);
    let progress = etcd_status::progress(&observed.group, plan);
    let next_action = plan
        .actions
        .iter()
        .find(|action| !action.is_background)
        .map(|action| in_progress(&action.description));
    // What stands in the way of everything else comes first.
    let quorum = progress.clone().filter(|cause| cause.severity == Error);
    let unusable = certificates.clone().filter(|cause| {
        cause.severity == Error || (!observed.etcd().has_held_data && failure.is_none())
    });
    let summary = [
        quorum,
        unusable,
        failure,
        invalid.clone(),
        progress,
        next_action,
        etcd_status::alarms(observed.etcd()),
    ];

    let unformed = |reason| Cause::new(Info, reason, "The cluster has not formed yet.");

    // Cluster API deletes what a Machine was made from before the Machine, and then only the last status can tell.
    let rolling = status
        .conditions
        .iter()
        .any(|condition| condition.kind == NONE_OUTDATED && !condition.is_true());
    let old =
        |host: &&Host| membership.outdated_reason(host).is_some() || (rolling && !host.stays());
    let unfinished = membership
        .hosts
        .iter()
        .filter(old)
        .filter(|host| host.stays() || !observed.is_listed());

    let mut conditions = Conditions::new(&mut status.conditions, now);
    conditions.set(READY, summary.into_iter().flatten().next());
    conditions.set(
        "Initialized",
        (!initialized).then(|| unformed(Reason::WaitingForEtcdadmInit)),
    );
    conditions.set("EtcdCertificatesAvailable", certificates);
    let endpoints = status
        .endpoints
        .is_none()
        .then(|| unformed(Reason::WaitingForEtcdadmEndpointsToPassHealthcheck));
    conditions.set("EtcdEndpointsAvailable", endpoints);
    conditions.set(
        RESIZED,
        (!whole || membership.hosts.len() > healthy).then(|| resizing(membership, healthy)),
    );
    conditions.set("EtcdMachinesReady", machines(observed));
    conditions.set(
        "EtcdMachinesSpecUpToDate",
        outdated(
            membership,
            unfinished,
            Warning,
            Reason::EtcdRollingUpdateInProgress,
        ),
    );
    conditions.set(
        NONE_OUTDATED,
        outdated(
            membership,
            membership.hosts.iter().filter(old),
            Info,
            Reason::EtcdClusterHasOutdatedMachines,
        ),
    );
    conditions.set(CONTROL_PLANE, control_plane::condition(observed, now));
    let validity = observed.group.policy.validity.max(observed.client_validity);
    conditions.set(
        CA_LASTS,
        ca_expiring(observed.etcd().cas.expiry(), validity, now),
    );
    etcd_status::set_maintenance_conditions(observed.etcd(), &mut conditions, now);
    conditions.set_activity(Reason::KeepingOldData, keeping_old_data(&observed.group));
    teardown::set_deleting_condition(object, &mut conditions);
    conditions.set("SpecValid", invalid);
    conditions.set(
        SPEC_SUPPORTED,
        validation::caveats(object, observed.validated.as_ref().ok()),
    );
    conditions.set_paused(false);
    status
}

fn resizing(membership: &membership::Observed, healthy: usize) -> Cause {
    let machines = membership.hosts.len();
    let wanted = membership.replicas;
    let surplus = membership.staying().count() > wanted
        || (healthy >= wanted && membership.problems().is_empty());
    let message = format!("Healthy members: {healthy}. Machines: {machines}. Wanted: {wanted}.");
    Cause::new(
        Warning,
        if surplus {
            Reason::ScalingDown
        } else {
            Reason::ScalingUp
        },
        message,
    )
}

fn certificates(observed: &Observed) -> Option<Cause> {
    let secrets = &observed.etcd().secrets;
    let absent = [ClusterSecret::Ca, ClusterSecret::PeerCa]
        .iter()
        .any(|which| secrets.get(*which).is_none());
    match (&observed.etcd().cas.client, &observed.etcd().cas.peer) {
        _ if absent
            && observed.etcd().membership.formation == Formation::None
            && !observed.etcd().has_held_data =>
        {
            Some(Cause::new(
                Info,
                Reason::CreatingCA,
                "The CAs have not been created yet.",
            ))
        }
        // The other controller has no peer CA, so there is none to restore.
        (Ok(_), Err(CaError::Missing(_)))
            if !observed.etcd().is_committed() && adoption::was_made_by_etcdadm(observed) =>
        {
            Some(Cause::new(
                Info,
                Reason::CreatingCA,
                "The CA becomes the peer CA too when the cluster is taken over.",
            ))
        }
        (Err(error), _) | (_, Err(error)) => Some(Cause::new(
            Error,
            Reason::CAUnavailable,
            format!("{error}."),
        )),
        _ => observed.foreign_secret.as_ref().map(|name| {
            let message = format!(
                "Secret {name} is not from this etcd's CA. Delete it to have it made anew."
            );
            Cause::new(Error, Reason::ForeignSecret, message)
        }),
    }
}

fn machines(observed: &Observed) -> Option<Cause> {
    let problems = observed.etcd().membership.problems();
    let severity = if observed.etcd().is_committed() || has_refused_a_host(&observed.group) {
        Warning
    } else {
        Info
    };
    let message = if problems.is_empty() {
        "There is no Machine".into()
    } else {
        HostProblem::list(&problems)
    };
    (!problems.is_empty() || observed.group.machines.is_empty())
        .then(|| Cause::new(severity, Reason::MachinesNotReady, format!("{message}.")))
}

/// Without a quorum, what was said last is the best there is.
fn clients(observed: &Observed, before: Vec<ClientStatus>) -> Vec<ClientStatus> {
    let describe = |client: &Client| {
        let mut members: Vec<_> = observed
            .known_to(client)?
            .iter()
            .map(|id| format!("{id:x}"))
            .collect();
        members.sort();
        Some(ClientStatus {
            machine: client.machine.name_any(),
            following: client.knowledge.followed().is_some(),
            members,
            certificate_expiry: client.knowledge.certificate_expiry.map(time),
        })
    };
    match observed.etcd().membership.members {
        Some(_) => observed
            .control_plane
            .clients
            .iter()
            .filter_map(describe)
            .collect(),
        None => before,
    }
}
