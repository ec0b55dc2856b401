//! A QuorateControlPlane's spec, checked for what its CRD cannot see.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::external_etcd::EtcdTopology;
use super::origin::{Build, Origin};
use crate::api::capi::{self, ContractRef};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::control_plane::kubeadm::{KubeadmConfigSpec, Phase};
use crate::api::policy::{Fetching, ReadinessGate};
use crate::api::settings::SpecError;
use crate::api::version::{EtcdVersion, KubernetesVersion};
use crate::api::{names, non_blank};
use crate::engine::membership::Timeouts;
use crate::machines::inheritance::PropagatedFields;
use crate::members::machines::Policy;
use crate::members::machines::metadata::MEMBER_CONDITION;
use crate::workload::addons::Addon;
use crate::{machines, pki};

pub const TEMPLATE_FIELD: &str = "spec.machineTemplate.spec.infrastructureRef";
pub const STACKED_VERSION_FIELD: &str = "spec.etcd.stacked.version";
const DEDICATED_VERSION_FIELD: &str =
    "spec.etcd.dedicated.etcdadmConfigSpec.cloudInitConfig.version";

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
    pub is_in_place: bool,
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
        let object = &QuorateControlPlane {
            spec: object.spec.respelled()?,
            ..object.clone()
        };
        replicas(object)?;
        name_from_template(object).transpose()?;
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
        let validated = Self {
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
            is_in_place: spec.rollout.strategy.is_in_place(),
            origin,
            build,
        };
        if let Some(stacked) = &validated.build.etcd {
            validated
                .check_etcd(&stacked.version)
                .map_err(|problem| SpecError::new(STACKED_VERSION_FIELD, problem))?;
        }
        if let Some(dedicated) = dedicated_etcd_version(object) {
            validated
                .check_etcd(&dedicated)
                .map_err(|problem| SpecError::new(DEDICATED_VERSION_FIELD, problem))?;
        }
        Ok(validated)
    }

    /// Checks that a new host's preflight would pass with this etcd.
    pub fn check_etcd(&self, etcd: &EtcdVersion) -> Result<(), String> {
        if !checks_etcd_version(&self.origin.kubeadm_config_spec) {
            return Ok(());
        }
        self.version.accepts(etcd)
    }
}

fn checks_etcd_version(spec: &KubeadmConfigSpec) -> bool {
    let init = &spec.init_configuration;
    let ignored = &init.node_registration.ignore_preflight_errors;
    let is_ignored = ["all", "externaletcdversion"]
        .iter()
        .any(|check| ignored.iter().any(|name| name.eq_ignore_ascii_case(check)));
    !is_ignored && !init.skip_phases.contains(&Phase::Preflight)
}

/// Returns the etcd version for stacked members, if the spec names none. That is the `kept` one, unless
/// Kubernetes is being upgraded from version `running` to one whose kubeadm would refuse it.
pub fn etcd_version_for_upgrade(
    object: &QuorateControlPlane,
    kept: String,
    running: Option<&str>,
) -> String {
    let raised = || {
        let wanted = KubernetesVersion::parse(&object.spec.version)?;
        let lowest = wanted.kubeadm().lowest_etcd;
        let is_needed = KubernetesVersion::parse(running?)? < wanted
            && checks_etcd_version(&object.spec.kubeadm_config_spec)
            && kept.parse::<EtcdVersion>().ok()? < lowest;
        is_needed.then(|| lowest.to_string())
    };
    raised().unwrap_or(kept)
}

/// Returns a name for a new Machine.
pub fn machine_name(object: &QuorateControlPlane) -> Result<String, SpecError> {
    name_from_template(object).unwrap_or_else(|| Ok(machines::new_name(&object.name_any())))
}

fn name_from_template(object: &QuorateControlPlane) -> Option<Result<String, SpecError>> {
    let template = non_blank(&object.spec.machine_naming.template)?;
    let name = object.name_any();
    let cluster = capi::cluster_name(object).unwrap_or(&name);
    let result = machines::name_from_template(template, cluster, &name);
    Some(result.map_err(|problem| SpecError::new("spec.machineNaming.template", problem)))
}

pub fn ca_lifetime(object: &QuorateControlPlane) -> SignedDuration {
    let cluster = &object.spec.kubeadm_config_spec.cluster_configuration;
    cluster
        .ca_certificate_validity_period_days
        .map_or(pki::CA_LIFETIME, days)
}

fn days(days: i32) -> SignedDuration {
    SignedDuration::from_hours(i64::from(days) * 24)
}

/// Returns the version that the spec names for dedicated etcd. The EtcdadmCluster reports a malformed one.
pub fn dedicated_etcd_version(object: &QuorateControlPlane) -> Option<EtcdVersion> {
    let config = object
        .spec
        .etcd
        .dedicated
        .as_ref()?
        .etcdadm_config_spec
        .as_ref()?;
    config
        .cloud_init_config
        .as_ref()?
        .version
        .as_ref()?
        .parse()
        .ok()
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
    let strategy = &spec.rollout.strategy;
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
        in_place: Fetching::of(
            &strategy.kind,
            &strategy.in_place.commands,
            non_blank(&strategy.in_place.kubernetes_release_url),
        ),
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kubeadm::overlay;

    /// Returns what is wrong with a spec for v1.36, in a cluster whose etcd runs 3.5.21.
    fn mistake(spec: Value) -> Option<String> {
        let template = json!({"apiGroup": "a.example", "kind": "ATemplate", "name": "a"});
        let base = json!({"version": "v1.36.8", "machineTemplate": {"spec": {"infrastructureRef": template}}});
        let mut object =
            QuorateControlPlane::new("a", serde_json::from_value(overlay(base, spec)).unwrap());
        object.metadata.namespace = Some("a".into());
        Some(ValidatedSpec::new(&object, "3.5.21").err()?.to_string())
    }

    #[test]
    fn an_unnamed_etcd_version_rises_only_with_an_upgrade_that_needs_it() {
        let object = QuorateControlPlane::new(
            "a",
            serde_json::from_value(json!({"version": "v1.34.3"})).unwrap(),
        );
        let version =
            |kept: &str, running| etcd_version_for_upgrade(&object, kept.into(), Some(running));
        assert_eq!(version("3.5.21", "v1.33.4"), "3.5.24");
        assert_eq!(version("3.5.21", "v1.34.3"), "3.5.21");
        assert_eq!(version("3.5.30", "v1.33.4"), "3.5.30");
    }

    #[test]
    fn an_etcd_that_kubeadm_would_refuse_is_refused_at_once() {
        let problem = "kubeadm v1.36.8 needs etcd 3.5.24 or later, not 3.5.21";
        assert_eq!(
            mistake(json!({})),
            Some(format!("spec.etcd.stacked.version: {problem}"))
        );
        let dedicated = json!({"etcdadmConfigSpec": {"cloudInitConfig": {"version": "3.5.21"}}});
        assert_eq!(
            mistake(json!({"etcd": {"dedicated": dedicated}})),
            Some(format!("{DEDICATED_VERSION_FIELD}: {problem}"))
        );

        let init = |init| json!({"kubeadmConfigSpec": {"initConfiguration": init}});
        for spec in [
            json!({"version": "v1.33.4"}),
            json!({"etcd": {"stacked": {"version": "3.5.24"}}}),
            init(json!({"skipPhases": ["preflight"]})),
            init(json!({"nodeRegistration": {"ignorePreflightErrors": ["ExternalEtcdVersion"]}})),
        ] {
            assert_eq!(mistake(spec), None);
        }
    }
}
