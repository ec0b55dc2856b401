//! A QuorateControlPlane's status, from what was observed and planned. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::observe::Observed;
use super::plan::Plan;
use super::{caveats, etcd_move, hosts, keys, kubeadm_hosts, nodes};
use crate::api::condition::Condition;
use crate::api::condition::Severity::{Error, Info, Warning};
use crate::api::condition::{Cause, Conditions};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::control_plane::status::{QuorateControlPlaneStatus as Status, VersionStatus};
use crate::api::names::{self, ClusterSecret};
use crate::api::network::client_url;
use crate::api::reason::Reason;
use crate::controllers::addons::AddonChecks;
use crate::controllers::driver::Reconciled;
use crate::controllers::teardown;
use crate::engine::membership::{Formation, HostProblem, ReplaceReason};
use crate::engine::status::{
    self as etcd_status, CA_UP_TO_DATE, HAS_ROOM, KUBERNETES_CA_UP_TO_DATE, ca_expiring,
    in_progress,
};
use crate::members::machines::adoption;
use crate::members::machines::status::{
    RECOVERY_ROUTE, keeping_old_data, outdated, set_route_condition,
};

const READY: &str = "Ready";
const AVAILABLE: &str = "Available";
const SPEC_SUPPORTED: &str = "SpecSupported";
const CA_LASTS: &str = "CAOutlastsCertificates";
const ROLLING: &str = "RollingOut";

impl Reconciled for QuorateControlPlane {
    const WARNINGS_AS_EVENTS: &'static [&'static str] = &[
        READY,
        teardown::DELETING,
        AVAILABLE,
        SPEC_SUPPORTED,
        CA_LASTS,
        HAS_ROOM,
        CA_UP_TO_DATE,
        KUBERNETES_CA_UP_TO_DATE,
        RECOVERY_ROUTE,
    ];

    fn conditions(status: &Self::Status) -> &[Condition] {
        &status.conditions
    }

    fn conditions_mut(status: &mut Self::Status) -> &mut Vec<Condition> {
        &mut status.conditions
    }
}

/// Returns the status of a control plane that is left alone because of `cause`.
pub fn idle(object: &QuorateControlPlane, cause: Cause, now: Timestamp) -> Status {
    let mut status = object.status.clone().unwrap_or_default();
    status.observed_generation = object.metadata.generation;
    let mut conditions = Conditions::new(&mut status.conditions, now);
    conditions.set_activity(
        Reason::Deleting,
        (cause.reason == Reason::Deleting).then(|| cause.message.clone()),
    );
    if cause.reason == Reason::InvalidProxy {
        conditions.set(RECOVERY_ROUTE, Some(cause.clone()));
    }
    conditions.set(AVAILABLE, Some(cause.clone()));
    conditions.set(READY, Some(cause));
    conditions.set_paused(false);
    status
}

/// Returns the status after a pass. `failure` is that of a planned step.
pub fn status(
    observed: &Observed,
    plan: &Plan,
    failure: Option<Cause>,
    checks: &AddonChecks,
    now: Timestamp,
) -> Status {
    let object = &observed.object;
    let membership = &observed.etcd().membership;
    let mut status = object.status.clone().unwrap_or_default();
    status.observed_generation = object.metadata.generation;
    count(observed, &mut status);
    let initialized = status.initialization.control_plane_initialized == Some(true)
        || (checks.lets_workers_join()
            && observed
                .etcd()
                .secrets
                .get(ClusterSecret::Kubeconfig)
                .is_some());
    status.initialization.control_plane_initialized = Some(initialized);
    if observed.etcd().has_members() {
        status.etcd.members = etcd_status::members(observed.etcd(), &status.etcd.members);
        if let Some(voters) = observed.etcd().serving_voters() {
            status.etcd.endpoints = voters
                .iter()
                .map(|(_, address)| client_url(*address))
                .collect();
        }
    } else {
        status.etcd = observed.external_etcd.status.clone();
    }

    let invalid = observed
        .group
        .template
        .as_ref()
        .err()
        .map(|error| Cause::new(Error, Reason::InvalidSpec, format!("{error}.")));
    let invalid = invalid.or_else(|| observed.immutable.cause());
    let progress = etcd_status::progress(&observed.group, plan);
    let moving = etcd_move::progress(observed);
    let certificates = certificates(observed);
    let etcd = etcd(observed, plan);
    let unavailable = unavailable(observed, initialized, &status);
    let next_action = plan
        .actions
        .iter()
        .find(|action| !action.is_background)
        .map(|action| in_progress(&action.description));
    // What stands in the way of everything else comes first.
    let missing_keys = certificates
        .clone()
        .filter(|cause| cause.severity == Error || failure.is_none());
    let summary = [
        if_error(&progress),
        missing_keys,
        if_error(&etcd),
        failure,
        invalid.clone(),
        moving.clone().filter(|cause| cause.severity == Warning),
        progress,
        next_action,
        moving.clone(),
    ];
    let summary = summary
        .into_iter()
        .chain([unavailable.clone(), etcd.clone()])
        .flatten()
        .next();

    let outdated = outdated_machines(observed, &status);
    let present = membership.hosts.len();
    let wanted = membership.replicas;
    let scaling = format!("Machines: {present}. Wanted: {wanted}.");
    let uninitialized = Cause::new(
        Info,
        Reason::NotInitialized,
        "The API has not answered yet.",
    );
    let ca_expiry = observed
        .etcd()
        .cas
        .expiry()
        .into_iter()
        .chain(observed.keys.iter().map(|keys| keys.expiry))
        .min();

    let mut conditions = Conditions::new(&mut status.conditions, now);
    if observed.brief_outage_end().is_none_or(|until| until <= now) {
        conditions.set(AVAILABLE, unavailable);
        conditions.set(
            "ControlPlaneComponentsHealthy",
            components(observed).or_else(|| mirror_pods(observed)),
        );
    }
    conditions.set(READY, summary);
    conditions.set("Initialized", (!initialized).then_some(uninitialized));
    conditions.set("CertificatesAvailable", certificates);
    conditions.set("EtcdClusterHealthy", etcd);
    conditions.set("MachinesReady", machines(observed));
    conditions.set_activity(
        Reason::RollingOut,
        outdated.as_ref().map(|cause| cause.message.clone()),
    );
    conditions.set(
        "MachinesUpToDate",
        outdated.or_else(|| unknown_origin(observed)),
    );
    conditions.set_activity(
        Reason::ScalingUp,
        (present < wanted).then_some(scaling.clone()),
    );
    conditions.set_activity(Reason::ScalingDown, (present > wanted).then_some(scaling));
    conditions.set_abnormal(Reason::MovingEtcd.as_str(), moving);
    conditions.set_activity(Reason::Remediating, remediating(observed));
    conditions.set_activity(Reason::KeepingOldData, keeping_old_data(&observed.group));
    teardown::set_deleting_condition(object, &mut conditions);
    conditions.set(
        CA_LASTS,
        ca_expiring(ca_expiry, observed.group.policy.validity, now),
    );
    etcd_status::set_maintenance_conditions(observed.etcd(), &mut conditions, now);
    conditions.set(
        KUBERNETES_CA_UP_TO_DATE,
        super::plan::rotation(observed, checks, now).cause,
    );
    set_route_condition(&observed.group, &mut conditions);
    conditions.set("SpecValid", invalid);
    conditions.set(SPEC_SUPPORTED, caveats::caveats(object));
    conditions.set_paused(false);
    status
}

/// Returns the cause if its severity is Error.
fn if_error(cause: &Option<Cause>) -> Option<Cause> {
    cause.clone().filter(|cause| cause.severity == Error)
}

/// Names the Machines that a rollout has yet to replace, or is deleting.
fn outdated_machines(observed: &Observed, before: &Status) -> Option<Cause> {
    let membership = &observed.etcd().membership;
    // Cluster API deletes what a Machine was made from before the Machine, and then only the last status can tell.
    let is_rolling = before
        .conditions
        .iter()
        .any(|condition| condition.kind == ROLLING && condition.is_true());
    let hosts = membership.hosts.iter().filter(|host| {
        let is_due = membership
            .outdated_reason(host)
            .is_some_and(|reason| reason != ReplaceReason::Remediation);
        is_due || (is_rolling && !host.stays())
    });
    outdated(membership, hosts, Info, Reason::NotUpToDate)
}

/// Counts the Machines on which the condition of type `kind` is true.
fn count_machines_with(observed: &Observed, kind: &str) -> i32 {
    let states = observed.group.machines.iter();
    states
        .filter(|state| state.parts.machine.condition(kind, "True").is_some())
        .count() as i32
}

fn count(observed: &Observed, status: &mut Status) {
    let membership = &observed.etcd().membership;
    status.replicas = Some(observed.group.machines.len() as i32);
    status.ready_replicas = Some(count_machines_with(observed, "Ready"));
    status.available_replicas = Some(count_machines_with(observed, "Available"));
    status.up_to_date_replicas = Some(
        observed
            .etcd()
            .membership
            .staying()
            .filter(|host| membership.outdated_reason(host).is_none())
            .count() as i32,
    );
    let cluster = observed.group.cluster.name_any();
    let name = observed.object.name_any();
    status.selector = Some(format!(
        "{}={cluster},{}={name}",
        names::CLUSTER_NAME_LABEL,
        names::QUORATE_LABEL
    ));

    let mut versions = BTreeMap::new();
    for version in hosts::running_versions(&observed.group.machines, &observed.nodes) {
        *versions.entry(version).or_default() += 1;
    }
    let versions = versions
        .into_iter()
        .map(|(version, replicas)| VersionStatus {
            version: version.to_string(),
            replicas,
        });
    status.versions = Some(versions.collect::<Vec<_>>()).filter(|versions| !versions.is_empty());
    // Workers wait for this, and a cloud controller may need one before any Node can be told from another.
    let mut version = observed.floor.clone();
    if version.is_none() && observed.initialized {
        version = nodes::lowest_version(&observed.group);
    }
    status.version = version.map(|version| version.to_string());
}

/// Listing Nodes is a consistent read, so an API that answers has an etcd with a quorum, whether or not we can reach that.
fn unavailable(observed: &Observed, initialized: bool, before: &Status) -> Option<Cause> {
    let earlier = before
        .conditions
        .iter()
        .find(|condition| condition.kind == AVAILABLE);
    let severity = if earlier.is_some_and(|condition| condition.severity.as_deref() != Some("Info"))
    {
        Warning
    } else {
        Info
    };
    let problem = match observed
        .node_probe
        .as_ref()
        .map(|node_probe| &node_probe.seen)
    {
        Some(Err(error)) if !initialized => {
            format!("The API does not work: {}.", nodes::while_starting(error))
        }
        Some(Err(error)) => format!("The API does not work: {error}."),
        None if initialized => {
            "The API cannot be asked without the cluster's CA and endpoint.".into()
        }
        _ if !initialized => "The control plane is not initialized yet.".into(),
        _ if !observed.nodes.iter().flatten().any(nodes::may_serve) => {
            match &observed.etcd().membership.control_plane_problems()[..] {
                [] => "No host has all its components ready.".into(),
                problems => format!(
                    "No host has all its components ready: {}.",
                    HostProblem::list(problems)
                ),
            }
        }
        _ => return None,
    };
    Some(Cause::new(severity, Reason::NotAvailable, problem))
}

fn components(observed: &Observed) -> Option<Cause> {
    let problems = observed.etcd().membership.control_plane_problems();
    if problems.is_empty() && !observed.group.machines.is_empty() {
        return None;
    }
    let severity = if observed.initialized { Warning } else { Info };
    let message = if problems.is_empty() {
        "There is no Machine".into()
    } else {
        HostProblem::list(&problems)
    };
    Some(Cause::new(
        severity,
        Reason::NotHealthy,
        format!("{message}."),
    ))
}

fn mirror_pods(observed: &Observed) -> Option<Cause> {
    let nodes = observed
        .nodes
        .iter()
        .flatten()
        .filter(|node| node.reports() && !node.unmirrored.is_empty());
    let missing: Vec<_> = nodes
        .map(|node| format!("{} on {}", node.unmirrored.join(", "), node.name))
        .collect();
    let message = format!(
        "These components are ready, but have no mirror pods: {}. An admission policy or webhook may be refusing those: \
         see journalctl -u kubelet on the host.",
        missing.join("; ")
    );
    (!missing.is_empty()).then(|| Cause::new(Warning, Reason::MirrorPodsMissing, message))
}

fn machines(observed: &Observed) -> Option<Cause> {
    let unready = observed
        .group
        .machines
        .iter()
        .filter(|state| state.parts.machine.condition("Ready", "True").is_none());
    let unready = unready
        .map(|state| state.name())
        .collect::<Vec<_>>()
        .join(", ");
    let message = format!(
        "These Machines are not Ready, which takes a pod network among other things: {unready}."
    );
    (!unready.is_empty()).then(|| Cause::new(Info, Reason::NotReady, message))
}

fn unknown_origin(observed: &Observed) -> Option<Cause> {
    let secrets = &observed.etcd().secrets;
    let (state, host) = observed.group.hosts().find(|(state, host)| {
        let has_origin = state.parts.data().is_some()
            || kubeadm_hosts::origin_of(&state.parts, secrets).is_some();
        host.stays() && !has_origin
    })?;
    let secret = if state.parts.machine.is_kubeadms() {
        secrets.name(ClusterSecret::Adoption)
    } else {
        host.name.clone()
    };
    let message = format!(
        "Secret {secret} is gone, so a change of kubeadmConfigSpec cannot replace Machine {}. Delete that.",
        host.name
    );
    Some(Cause::new(Warning, Reason::OriginUnknown, message))
}

fn remediating(observed: &Observed) -> Option<String> {
    let membership = &observed.etcd().membership;
    let mut names = Vec::new();
    for host in &membership.hosts {
        let has_failed =
            membership.needs_remediation(host) || (!host.stays() && host.unhealthy_since.is_some());
        if has_failed && !membership.is_protected(host) {
            names.push(host.name.as_str());
        }
    }
    if names.is_empty() {
        return None;
    }
    Some(format!("Replacing {}.", names.join(", ")))
}

fn certificates(observed: &Observed) -> Option<Cause> {
    let cas = &observed.etcd().cas;
    let error = match &observed.keys {
        Err(error) => error,
        Ok(_) if observed.etcd().has_members() => {
            cas.client.as_ref().err().or(cas.peer.as_ref().err())?
        }
        Ok(_) => return None,
    };
    let absent = [observed.etcd().cas.client_secret, ClusterSecret::PeerCa]
        .iter()
        .any(|which| observed.etcd().secrets.get(*which).is_none());
    let is_unformed = observed.etcd().membership.formation == Formation::None;
    let is_being_adopted =
        cas.client.is_ok() && adoption::has_only_foreign_members(&observed.group);
    let is_new = absent && is_unformed && (!observed.etcd().has_held_data || is_being_adopted);
    if is_new || keys::create(observed).is_some() {
        return Some(Cause::new(
            Info,
            Reason::CreatingCA,
            "The CAs have not been created yet.",
        ));
    }
    Some(Cause::new(
        Error,
        Reason::CAUnavailable,
        format!("{error}."),
    ))
}

fn etcd(observed: &Observed, plan: &Plan) -> Option<Cause> {
    if observed.etcd().has_members() {
        etcd_status::health(&observed.group, plan)
    } else {
        observed.external_etcd.problem.clone()
    }
}
