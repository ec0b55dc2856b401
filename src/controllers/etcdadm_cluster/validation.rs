//! An EtcdadmCluster's spec, checked for what its CRD cannot see, or did not see when the object was stored.

use kube::ResourceExt;

use super::policy;
use crate::api::capi::ContractRef;
use crate::api::condition::{Cause, Severity};
use crate::api::etcdadm_cluster::{EtcdadmCluster, MAX_REPLICAS};
use crate::api::reason::Reason;
use crate::api::settings::{self, Settings, SpecError};
use crate::api::version::KubernetesVersion;
use crate::api::{names, non_blank};
use crate::machines::inheritance::PropagatedFields;

pub const TEMPLATE_FIELD: &str = "spec.infrastructureTemplate";
pub const CONFIG_FIELD: &str = "spec.etcdadmConfigSpec";

pub struct ValidatedSpec {
    pub settings: Settings,
    pub template: ContractRef,
    pub kubernetes_version: Option<String>,
    /// Whether a Machine of another Kubernetes version is outdated.
    pub version_is_binding: bool,
    pub propagated: PropagatedFields,
}

pub fn replicas(object: &EtcdadmCluster) -> Result<usize, SpecError> {
    let replicas = object.spec.replicas;
    let valid = (1..=MAX_REPLICAS).contains(&replicas) && replicas % 2 == 1;
    if !valid {
        return Err(SpecError::new("spec.replicas", "must be 1, 3, 5, 7 or 9"));
    }
    Ok(replicas as usize)
}

impl ValidatedSpec {
    /// Checks the spec. `fallback` is the etcd version if the spec names none.
    pub fn new(object: &EtcdadmCluster, fallback: &str) -> Result<Self, SpecError> {
        replicas(object)?;
        let kubernetes_version = |text| {
            let problem = "must be the Kubernetes version of the Machines; \
                           etcd's goes in spec.etcdadmConfigSpec.cloudInitConfig.version";
            KubernetesVersion::parse(text)
                .map(|version| version.to_string())
                .ok_or_else(|| SpecError::new("spec.version", problem))
        };
        let config = object.spec.etcdadm_config_spec.clone().unwrap_or_default();
        let machines = object.spec.machine_template.clone().unwrap_or_default();
        let mut annotations = machines
            .metadata
            .iter()
            .flat_map(|metadata| metadata.annotations.keys());
        if annotations.any(|key| key == names::SKIP_REMEDIATION_ANNOTATION) {
            let problem = format!(
                "may not set {}, which every etcd Machine has; to turn healing off, set {}",
                names::SKIP_REMEDIATION_ANNOTATION,
                names::ETCD_SKIP_REMEDIATION_ANNOTATION
            );
            return Err(SpecError::new("spec.machineTemplate.metadata", problem));
        }
        let deletion = machines
            .spec
            .and_then(|spec| spec.deletion)
            .unwrap_or_default();
        Ok(Self {
            propagated: PropagatedFields::new(
                object,
                machines.metadata.unwrap_or_default(),
                deletion,
            )?,
            settings: Settings::new(&config, fallback)
                .map_err(|error| error.under(CONFIG_FIELD))?,
            template: template(object).map_err(|error| error.under(TEMPLATE_FIELD))?,
            kubernetes_version: non_blank(&object.spec.version)
                .map(kubernetes_version)
                .transpose()?,
            version_is_binding: !object
                .annotations()
                .contains_key(names::VERSION_FOLLOWS_ANNOTATION),
        })
    }
}

fn template(object: &EtcdadmCluster) -> Result<ContractRef, SpecError> {
    let reference = &object.spec.infrastructure_template;
    let namespace = object.namespace().unwrap_or_default();
    if let Some(other) = non_blank(&reference.namespace).filter(|other| *other != namespace) {
        return Err(SpecError::new(
            "namespace",
            format!("is {other}, but the template must be in namespace {namespace}"),
        ));
    }
    let group = non_blank(&reference.api_version)
        .and_then(|text| text.split('/').next())
        .filter(|group| group.contains('.'));
    let kind = non_blank(&reference.kind).filter(|kind| kind.ends_with("Template"));
    let required = |field, value: Option<&str>, problem| {
        value
            .filter(|text| ContractRef::is_plain(text))
            .map(String::from)
            .ok_or_else(|| SpecError::new(field, problem))
    };
    Ok(ContractRef {
        api_group: required(
            "apiVersion",
            group,
            "must be the template's, such as infrastructure.cluster.x-k8s.io/v1beta1",
        )?,
        kind: required(
            "kind",
            kind,
            "must be a kind of machine template, which ends in Template",
        )?,
        name: required(
            "name",
            non_blank(&reference.name),
            "must be the template's name",
        )?,
    })
}

/// What is accepted, but that the user should know about.
pub fn caveats(object: &EtcdadmCluster, validated: Option<&ValidatedSpec>) -> Option<Cause> {
    let reference = &object.spec.infrastructure_template;
    let in_reference = [
        ("fieldPath", &reference.field_path),
        ("resourceVersion", &reference.resource_version),
        ("uid", &reference.uid),
    ];
    let in_reference = in_reference
        .iter()
        .filter(|(_, value)| non_blank(value).is_some())
        .map(|(field, _)| format!("{TEMPLATE_FIELD}.{field}"));
    let in_config = object
        .spec
        .etcdadm_config_spec
        .iter()
        .flat_map(settings::unused_fields);
    let unused: Vec<_> = in_config
        .map(|field| format!("{CONFIG_FIELD}.{field}"))
        .chain(in_reference)
        .collect();
    let mut caveats = Vec::new();
    if let Some(validated) = validated
        && let Some(message) = validated.settings.version.untested()
    {
        caveats.push((Reason::UntestedVersion, message));
    }
    if !unused.is_empty() {
        let message = format!("These fields are unused: {}.", unused.join(", "));
        caveats.push((Reason::UnusedFields, message));
    }
    if policy::retries(object).is_err() {
        let message = format!(
            "Annotation {} is unused, since it is not a count.",
            names::HEALTHCHECK_RETRIES_ANNOTATION
        );
        caveats.push((Reason::UnusedFields, message));
    }
    let (reasons, sentences): (Vec<_>, Vec<_>) = caveats.into_iter().unzip();
    reasons
        .first()
        .map(|reason| Cause::new(Severity::Warning, *reason, sentences.join(" ")))
}
