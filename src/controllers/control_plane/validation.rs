//! A QuorateControlPlane's spec, checked for what its CRD cannot see.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::external_etcd::EtcdTopology;
use super::origin::{Build, Origin};
use crate::api::capi::ContractRef;
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::control_plane::kubeadm::Phase;
use crate::api::names;
use crate::api::policy::ReadinessGate;
use crate::api::reason::Reason;
use crate::api::settings::SpecError;
use crate::api::version::KubernetesVersion;
use crate::engine::membership::Timeouts;
use crate::machines::inheritance::PropagatedFields;
use crate::members::machines::Policy;
use crate::members::machines::metadata::MEMBER_CONDITION;
use crate::workload::addons::Addon;

pub const TEMPLATE_FIELD: &str = "spec.machineTemplate.spec.infrastructureRef";
const NEWEST_TESTED_MINOR: u32 = 34;

/// Each component's static pod, and the Machine's condition for it. The names are KubeadmControlPlane's.
pub const COMPONENTS: [(&str, &str); 3] = [
    ("kube-apiserver", "APIServerPodHealthy"),
    ("kube-controller-manager", "ControllerManagerPodHealthy"),
    ("kube-scheduler", "SchedulerPodHealthy"),
];

pub struct ValidatedSpec {
    pub version: KubernetesVersion,
    pub template: ContractRef,
    pub propagated: PropagatedFields,
    pub origin: Origin,
    pub build: Build,
    pub addons: Vec<Addon>,
}

pub fn replicas(object: &QuorateControlPlane) -> Result<usize, SpecError> {
    match object.spec.replicas.unwrap_or(1) {
        replicas @ 1..=9
            if replicas % 2 == 1 || EtcdTopology::of(object) != EtcdTopology::Stacked =>
        {
            Ok(replicas as usize)
        }
        _ => Err(SpecError::new(
            "spec.replicas",
            "must be from 1 to 9, and odd with stacked etcd",
        )),
    }
}

impl ValidatedSpec {
    /// Checks the spec. `etcd_version` is for stacked members, if the spec names none.
    pub fn new(object: &QuorateControlPlane, etcd_version: &str) -> Result<Self, SpecError> {
        replicas(object)?;
        let spec = &object.spec;
        let machines = &spec.machine_template;
        let origin = Origin::of(object, etcd_version);
        let build = origin.build()?;

        let pods = COMPONENTS.iter().map(|component| component.1);
        let gates = pods.chain(build.etcd.as_ref().map(|_| MEMBER_CONDITION));
        let mut gates: Vec<_> = gates
            .map(|kind| ReadinessGate {
                condition_type: kind.into(),
                polarity: None,
            })
            .collect();
        gates.retain(|ours| {
            machines
                .spec
                .readiness_gates
                .iter()
                .all(|gate| gate.condition_type != ours.condition_type)
        });
        gates.extend(machines.spec.readiness_gates.clone());
        let propagated = PropagatedFields::new(
            object,
            machines.metadata.clone(),
            machines.spec.deletion.clone(),
        )?;

        let version = KubernetesVersion::parse(&spec.version);
        Ok(Self {
            version: version.ok_or_else(|| {
                SpecError::new("spec.version", "must be a version such as v1.34.3")
            })?,
            template: template(&machines.spec.infrastructure_ref)
                .map_err(|error| error.under(TEMPLATE_FIELD))?,
            propagated: PropagatedFields {
                node: Some((gates, machines.spec.taints.clone())),
                ..propagated
            },
            addons: addons(object),
            origin,
            build,
        })
    }
}

fn template(reference: &ContractRef) -> Result<ContractRef, SpecError> {
    let ContractRef {
        api_group,
        kind,
        name,
    } = reference;
    let checked = |field, text: &str, holds: bool, problem| {
        if holds && ContractRef::is_plain(text) {
            Ok(text.to_string())
        } else {
            Err(SpecError::new(field, problem))
        }
    };
    let group = api_group.trim();
    let kind = kind.trim();
    Ok(ContractRef {
        api_group: checked(
            "apiGroup",
            group,
            group.contains('.'),
            "must be a group such as infrastructure.cluster.x-k8s.io",
        )?,
        kind: checked(
            "kind",
            kind,
            kind.ends_with("Template"),
            "must be a kind of machine template, which ends in Template",
        )?,
        name: checked("name", name.trim(), true, "must be the template's name")?,
    })
}

/// An add-on can also be turned off in the two ways that KubeadmControlPlane's users know.
fn addons(object: &QuorateControlPlane) -> Vec<Addon> {
    let addons = &object.spec.addons;
    let skipped = &object
        .spec
        .kubeadm_config_spec
        .init_configuration
        .skip_phases;
    let wanted = |enabled: Option<bool>, phase, annotation: &str| {
        enabled != Some(false)
            && !(skipped.contains(&phase) || skipped.contains(&Phase::Addons))
            && !object.annotations().contains_key(annotation)
    };
    let mut enabled = Vec::new();
    if wanted(
        addons.kube_proxy.enabled,
        Phase::KubeProxy,
        names::SKIP_KUBE_PROXY_ANNOTATION,
    ) {
        enabled.push(Addon::KubeProxy(addons.kube_proxy.configuration.clone()));
    }
    if wanted(
        addons.core_dns.enabled,
        Phase::CoreDns,
        names::SKIP_COREDNS_ANNOTATION,
    ) {
        enabled.push(Addon::CoreDns(addons.core_dns.clone()));
    }
    enabled
}

/// `latest_expiry` is when a new host's certificates for etcd would expire, and `client_validity` how long such a one is made for.
pub fn policy(
    object: &QuorateControlPlane,
    latest_expiry: Option<Timestamp>,
    client_validity: Option<SignedDuration>,
) -> Policy {
    let spec = &object.spec;
    let days = |days: i32| SignedDuration::from_hours(i64::from(days) * 24);
    let validity = days(
        spec.kubeadm_config_spec
            .cluster_configuration
            .certificate_validity_period_days
            .unwrap_or(365),
    );
    Policy {
        // With fewer, going first would halve the control plane or worse.
        max_surge: spec
            .rollout
            .max_surge
            .unwrap_or(1)
            .max((spec.replicas.unwrap_or(1) < 3).into()) as usize,
        rollout_after: spec.rollout.after.as_ref().map(|time| time.0),
        rotate_after: spec
            .etcd
            .stacked
            .as_ref()
            .and_then(|stacked| stacked.certificates.as_ref()?.rotate_after()),
        timeouts: Timeouts::new(
            spec.remediation.startup_timeout_seconds,
            spec.remediation.unhealthy_timeout_seconds,
        ),
        validity,
        renew_before: match spec.rollout.before.certificates_expiry_days {
            Some(lead) => days(lead).min(validity * 2 / 3),
            None => validity.min(client_validity.unwrap_or(validity)) / 3,
        },
        latest_expiry,
    }
}

/// What is accepted, but that the user should know about.
pub fn caveats(object: &QuorateControlPlane) -> Option<Cause> {
    let mut caveats = Vec::from_iter(untested(&object.spec.version));
    if !object
        .spec
        .kubeadm_config_spec
        .join_configuration
        .is_empty()
    {
        let message = "spec.kubeadmConfigSpec.joinConfiguration is unused: every host takes initConfiguration.";
        caveats.push((Reason::UnusedFields, message.into()));
    }
    let (reasons, sentences): (Vec<_>, Vec<_>) = caveats.into_iter().unzip();
    reasons
        .first()
        .map(|reason| Cause::new(Severity::Warning, *reason, sentences.join(" ")))
}

/// A reason and a message, if the version is newer than any that we have run.
pub fn untested(version: &str) -> Option<(Reason, String)> {
    let version =
        KubernetesVersion::parse(version).filter(|version| version.minor > NEWEST_TESTED_MINOR)?;
    Some((
        Reason::UntestedVersion,
        format!(
            "Kubernetes {version} is untested; Quorate is tested up to v1.{NEWEST_TESTED_MINOR}."
        ),
    ))
}
