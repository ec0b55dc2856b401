//! A QuorateHostedControlPlane's status, from what was observed and planned. No I/O.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::caveats::caveats;
use super::components::{API_SERVER, CONTROLLER_MANAGER, SCHEDULER};
use super::exposure::Unexposed;
use super::keys;
use super::observe::{HostedEtcd, Observed};
use super::plan::Plan;
use super::stored::NO_MOVE;
use crate::api::condition::Condition;
use crate::api::condition::Severity::{Error, Info, Warning};
use crate::api::condition::{Cause, Conditions};
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::hosted::status::QuorateHostedControlPlaneStatus as Status;
use crate::api::names::{COMPONENT_LABEL, ClusterSecret, HOSTED_LABEL};
use crate::api::reason::Reason;
use crate::controllers::driver::Reconciled;
use crate::controllers::metrics::{Expiry, ObjectMetrics};
use crate::engine::status::{
    self as etcd_status, CA_UP_TO_DATE, HAS_ROOM, KUBERNETES_CA_UP_TO_DATE, ca_expiring,
    in_progress,
};
use crate::hosted::LiveObjects;
use crate::hosted::names::Names;

const READY: &str = "Ready";
const AVAILABLE: &str = "Available";
const SPEC_VALID: &str = "SpecValid";
const SPEC_SUPPORTED: &str = "SpecSupported";
const SPREAD: &str = "EtcdIsSpread";
const CA_LASTS: &str = "CAOutlastsCertificates";

impl Reconciled for QuorateHostedControlPlane {
    const WARNINGS_AS_EVENTS: &'static [&'static str] = &[
        READY,
        AVAILABLE,
        SPEC_SUPPORTED,
        CA_LASTS,
        HAS_ROOM,
        CA_UP_TO_DATE,
        KUBERNETES_CA_UP_TO_DATE,
        SPREAD,
    ];

    fn conditions(status: &Self::Status) -> &[Condition] {
        &status.conditions
    }

    fn conditions_mut(status: &mut Self::Status) -> &mut Vec<Condition> {
        &mut status.conditions
    }

    /// `clusterctl move` pauses a Cluster and then waits in vain, so the condition says why.
    fn paused_status(&self, now: Timestamp) -> Status {
        let mut status = self.status.clone().unwrap_or_default();
        Conditions::new(&mut status.conditions, now).set_paused(true);
        if self.spec.etcd.is_pods()
            && let Some(paused) = status
                .conditions
                .iter_mut()
                .find(|condition| condition.kind == "Paused")
        {
            paused.message = Some(format!("If this is for clusterctl move: {NO_MOVE}"));
        }
        status
    }
}

/// Returns the status of a control plane that is left alone because of `cause`.
pub fn idle(object: &QuorateHostedControlPlane, cause: Cause, now: Timestamp) -> Status {
    let mut status = object.status.clone().unwrap_or_default();
    status.observed_generation = object.metadata.generation;
    status.external_managed_control_plane = Some(true);
    let mut conditions = Conditions::new(&mut status.conditions, now);
    conditions.set_activity(
        Reason::Deleting,
        (cause.reason == Reason::Deleting).then(|| cause.message.clone()),
    );
    conditions.set(AVAILABLE, Some(cause.clone()));
    conditions.set(READY, Some(cause));
    conditions.set_paused(false);
    status
}

/// Returns the status of a control plane whose pods are left as they are, since `edit` has made it another kind of control plane.
pub fn refused(
    object: &QuorateHostedControlPlane,
    edit: Cause,
    deletion: Option<Cause>,
    live_objects: &LiveObjects,
    now: Timestamp,
) -> Status {
    let names = Names::new(&object.name_any(), &object.namespace().unwrap_or_default());
    let is_down = |role: &&str| match live_objects.get::<Deployment>(&names.of(role)) {
        Some(deployment) => {
            deployment
                .status
                .as_ref()
                .and_then(|status| status.ready_replicas)
                .unwrap_or(0)
                == 0
        }
        // A Karmada has no scheduler.
        None => *role != SCHEDULER,
    };
    let down = [API_SERVER, CONTROLLER_MANAGER, SCHEDULER]
        .into_iter()
        .find(is_down);
    let mut status = object.status.clone().unwrap_or_default();
    status.observed_generation = object.metadata.generation;
    let mut conditions = Conditions::new(&mut status.conditions, now);
    conditions.set_activity(
        Reason::Deleting,
        deletion.as_ref().map(|cause| cause.message.clone()),
    );
    conditions.set(
        AVAILABLE,
        down.map(|role| {
            Cause::new(
                Warning,
                Reason::NotAvailable,
                format!("No pod of {role} is ready."),
            )
        }),
    );
    conditions.set(READY, Some(deletion.unwrap_or(edit.clone())));
    conditions.set(SPEC_VALID, Some(edit));
    conditions.set_paused(false);
    status
}

/// Returns the status after a pass. `failure` is that of a planned action.
/// `has_addons` is whether the hosted cluster is known to have what it needs.
pub fn status(
    observed: &Observed,
    plan: &Plan,
    failure: Option<Cause>,
    has_addons: bool,
    now: Timestamp,
) -> Status {
    let object = &observed.object;
    let mut status = object.status.clone().unwrap_or_default();
    status.observed_generation = object.metadata.generation;
    status.external_managed_control_plane = Some(true);
    count(observed, &mut status);
    status.certificate_expiry = plan
        .expiry
        .map(etcd_status::time)
        .or(status.certificate_expiry);
    let initialized = status.initialization.control_plane_initialized == Some(true)
        || can_be_used(observed, plan, has_addons);
    status.initialization.control_plane_initialized = Some(initialized);
    status.etcd.members = match &observed.etcd {
        HostedEtcd::Pods(pods) => etcd_status::members(&pods.etcd, &status.etcd.members),
        HostedEtcd::External(external) => external.status.members.clone(),
    };
    // An EtcdadmCluster keeps a member for as long as it is listed here (rule 6).
    status.etcd.endpoints = observed.etcd_urls_in_use().into_iter().collect();

    let problems = Problems {
        unavailable: unavailable(plan, initialized),
        components: components(plan),
        certificates: certificates(observed),
        etcd: etcd_health(observed, plan),
        invalid: invalid_spec(observed),
    };
    let present = status.replicas.unwrap_or_default();
    let outdated = present - status.up_to_date_replicas.unwrap_or_default();
    let uninitialized = Cause::new(
        Info,
        Reason::NotInitialized,
        "The API has not answered yet.",
    );
    let deletion = observed
        .deletion
        .as_ref()
        .map(|cause| cause.message.clone());
    let ca_expiry = authorities(observed).map(|(_, time)| time).min();

    let mut conditions = Conditions::new(&mut status.conditions, now);
    conditions.set(AVAILABLE, problems.unavailable.clone());
    conditions.set(READY, why_not_ready(observed, plan, &problems, failure));
    conditions.set("Initialized", (!initialized).then_some(uninitialized));
    conditions.set("ControlPlaneComponentsHealthy", problems.components);
    conditions.set("CertificatesAvailable", problems.certificates);
    conditions.set("EtcdClusterHealthy", problems.etcd);
    conditions.set(KUBERNETES_CA_UP_TO_DATE, plan.rotation.clone());
    set_replica_conditions(
        &mut conditions,
        present,
        outdated,
        observed.validated.replicas,
    );
    conditions.set_activity(Reason::Deleting, deletion);
    conditions.set(
        CA_LASTS,
        ca_expiring(ca_expiry, observed.validated.validity, now),
    );
    if let HostedEtcd::Pods(pods) = &observed.etcd {
        etcd_status::set_maintenance_conditions(&pods.etcd, &mut conditions, now);
        conditions.set(SPREAD, pods.shared_node());
    }
    conditions.set(SPEC_VALID, problems.invalid);
    conditions.set(SPEC_SUPPORTED, caveats(observed));
    conditions.set_paused(false);
    status
}

/// Why each of the conditions that `Ready` sums up is false, if it is.
struct Problems {
    unavailable: Option<Cause>,
    components: Option<Cause>,
    certificates: Option<Cause>,
    etcd: Option<Cause>,
    invalid: Option<Cause>,
}

/// Whether users and workers can use the API.
fn can_be_used(observed: &Observed, plan: &Plan, has_addons: bool) -> bool {
    if observed
        .context
        .secrets
        .get(ClusterSecret::Kubeconfig)
        .is_none()
    {
        return false;
    }
    // A Karmada has no workers to prepare for.
    if observed.object.spec.karmada.is_some() {
        return plan.components[0].serves;
    }
    has_addons
}

/// Returns the most pressing reason why the control plane is not as its spec asks.
fn why_not_ready(
    observed: &Observed,
    plan: &Plan,
    problems: &Problems,
    failure: Option<Cause>,
) -> Option<Cause> {
    let pods = observed.etcd.pods();
    let progress = pods
        .zip(plan.etcd.as_ref())
        .and_then(|(pods, plan)| etcd_status::progress(pods, plan));
    // What stands in the way of everything else comes first.
    for cause in [&problems.certificates, &problems.etcd, &progress]
        .into_iter()
        .flatten()
    {
        if cause.severity == Error {
            return Some(cause.clone());
        }
    }
    let karmada = plan.karmada.as_ref().and_then(|plan| plan.cause());
    let in_order = [
        observed.deletion.clone(),
        failure,
        problems.invalid.clone(),
        problems.certificates.clone(),
        pods.and_then(|pods| pods.etcd.upgrade.wait()),
        progress,
        // Karmada comes after the control plane, unless it needs a person.
        karmada.clone().filter(|cause| cause.severity != Info),
        problems.components.clone(),
        problems.unavailable.clone(),
        problems.etcd.clone(),
        karmada,
        next_action(plan),
    ];
    in_order.into_iter().flatten().next()
}

/// Describes the first action that Ready waits for.
fn next_action(plan: &Plan) -> Option<Cause> {
    let of_etcd = plan.etcd.iter().flat_map(|etcd| &etcd.actions);
    let action = of_etcd
        .chain(&plan.independent)
        .find(|action| !action.is_background)?;
    Some(in_progress(&action.description))
}

fn etcd_health(observed: &Observed, plan: &Plan) -> Option<Cause> {
    match &observed.etcd {
        HostedEtcd::Pods(pods) => etcd_status::health(pods.as_ref(), plan.etcd.as_ref()?),
        HostedEtcd::External(external) => external.problem.clone(),
    }
}

fn invalid_spec(observed: &Observed) -> Option<Cause> {
    if observed.edits.is_some() {
        return observed.edits.clone();
    }
    let message = match (observed.spec_error(), &observed.exposure) {
        (Some(error), _) => format!("{error}."),
        (None, Err(error @ Unexposed::Network(_))) => format!("{error}."),
        _ => return None,
    };
    Some(Cause::new(Error, Reason::InvalidSpec, message))
}

/// Sets the conditions that compare the numbers of API servers.
fn set_replica_conditions(conditions: &mut Conditions, present: i32, outdated: i32, wanted: i32) {
    let rolling = || format!("API servers that are yet to go: {outdated}.");
    let scaling = || format!("API servers: {present}. Wanted: {wanted}.");
    conditions.set_activity(Reason::RollingOut, (outdated > 0).then(rolling));
    conditions.set_activity(Reason::ScalingUp, (present < wanted).then(scaling));
    conditions.set_activity(
        Reason::ScalingDown,
        (present > wanted && outdated <= 0).then(scaling),
    );
}

fn count(observed: &Observed, status: &mut Status) {
    let deployment = observed
        .live_objects
        .get::<Deployment>(&observed.context.names.of(API_SERVER));
    let seen = deployment
        .and_then(|deployment| deployment.status.clone())
        .unwrap_or_default();
    status.replicas = seen.replicas.or(Some(0));
    status.ready_replicas = seen.ready_replicas.or(Some(0));
    status.available_replicas = seen.available_replicas.or(Some(0));
    status.up_to_date_replicas = seen.updated_replicas.or(Some(0));
    status.selector = Some(format!(
        "{HOSTED_LABEL}={},{COMPONENT_LABEL}={API_SERVER}",
        observed.object.name_any()
    ));
    status.version = observed.versions.lowest.as_ref().map(ToString::to_string);
}

/// An API server is ready only while its etcd answers.
fn unavailable(plan: &Plan, initialized: bool) -> Option<Cause> {
    if !initialized {
        return Some(Cause::new(
            Info,
            Reason::NotAvailable,
            "The control plane is not initialized yet.",
        ));
    }
    let component = plan.components.iter().find(|component| !component.serves)?;
    let severity = if component.failing || component.role == API_SERVER {
        Warning
    } else {
        Info
    };
    let message = format!("No pod of {} is ready.", component.role);
    Some(Cause::new(severity, Reason::NotAvailable, message))
}

fn components(plan: &Plan) -> Option<Cause> {
    let pending = plan.components.iter().filter_map(|component| {
        Some(format!(
            "{} ({})",
            component.role,
            component.pending.as_ref()?
        ))
    });
    let pending = pending.collect::<Vec<_>>().join(", ");
    if pending.is_empty() {
        return None;
    }
    let failing = plan.components.iter().any(|component| component.failing);
    let severity = if failing { Warning } else { Info };
    Some(Cause::new(
        severity,
        Reason::WaitingForComponents,
        format!("Waiting for {pending}."),
    ))
}

fn certificates(observed: &Observed) -> Option<Cause> {
    let etcd = match &observed.etcd {
        HostedEtcd::Pods(pods) => pods.etcd.cas.both().err(),
        HostedEtcd::External(_) => None,
    };
    let kubernetes = match &observed.keys {
        Ok(keys) => keys.front_proxy_ca.as_ref().err(),
        Err(error) => Some(error),
    };
    let error = kubernetes.or(etcd)?;
    if keys::are_being_created(observed) {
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

/// Returns when each CA expires, under its name in the metrics.
fn authorities(observed: &Observed) -> impl Iterator<Item = (&'static str, Timestamp)> {
    let kubernetes = observed
        .keys
        .iter()
        .flat_map(|keys| keys.front_proxy_ca.iter().chain([&keys.ca]));
    let kubernetes = kubernetes.map(|ca| ca.expiry()).min();
    let etcd = match &observed.etcd {
        HostedEtcd::Pods(pods) => pods.etcd.cas.expiry(),
        HostedEtcd::External(_) => None,
    };
    [("kubernetes-ca", kubernetes), ("etcd-ca", etcd)]
        .into_iter()
        .filter_map(|(name, time)| Some((name, time?)))
}

pub fn metrics(observed: &Observed, status: &Status) -> ObjectMetrics {
    let (members, quota) = match &observed.etcd {
        HostedEtcd::Pods(pods) => (
            &status.etcd.members[..],
            pods.spec
                .as_ref()
                .ok()
                .map(|validated| validated.quota_bytes),
        ),
        HostedEtcd::External(_) if observed.object.spec.etcd.external.is_some() => {
            (&status.etcd.members[..], None)
        }
        HostedEtcd::External(_) => (&[][..], None),
    };
    let mut metrics = ObjectMetrics::of(&observed.object, status.conditions.clone())
        .with_quotas(members, |_| quota);
    let expiries = authorities(observed).chain(
        status
            .certificate_expiry
            .as_ref()
            .map(|time| ("component", time.0)),
    );
    metrics.certificates = expiries
        .map(|(certificate, time)| Expiry {
            certificate,
            machine: String::new(),
            time,
        })
        .collect();
    metrics
}
