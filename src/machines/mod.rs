//! Creating, holding and deleting an etcd cluster's Machines, with the objects that each refers to.

pub mod inheritance;
pub mod provider;

use std::collections::BTreeMap;

use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, ObjectMeta};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::api::capi::{self, Bootstrap, ContractRef, Machine, MachineSpec};
use crate::api::etcdadm_config::{EtcdadmConfig, EtcdadmConfigSpec};
use crate::api::network::Addresses;
use crate::api::policy::{Deletion, Metadata};
use crate::api::{names, version::EtcdVersion};
use crate::objects::{self, ApiError, Namespace};
use crate::pki;
use provider::{Found, ProviderError, Providers};

/// A Machine's name becomes a host name and a label.
const MAX_NAME: usize = 63;
const SUFFIX_LENGTH: usize = 5;
const GUARDS: [&str; 2] = [names::MEMBER_HOOK_ANNOTATION, names::SKIP_REMEDIATION_ANNOTATION];

/// A Machine with what it refers to. Cluster API deletes those first, so either may be gone.
pub struct Parts {
    pub machine: Machine,
    pub config: Option<EtcdadmConfig>,
    pub infrastructure: Result<Found, ProviderError>,
}

impl Parts {
    /// Some providers never report a host without a Node as provisioned, and then only their own object has these.
    pub fn addresses(&self) -> Addresses {
        let mut reported = self.machine.status.as_ref().map(|status| status.addresses.clone()).unwrap_or_default();
        if let (true, Ok(found)) = (reported.is_empty(), &self.infrastructure) {
            reported = serde_json::from_value(found.object.data["status"]["addresses"].clone()).unwrap_or_default();
        }
        Addresses::of(&reported)
    }

    /// Whether it is known to come from another template.
    pub fn differs_from(&self, template: &ContractRef) -> bool {
        let differs = |key, wanted: &str| {
            let cloned = self.infrastructure.as_ref().ok().and_then(|found| found.object.annotations().get(key));
            cloned.is_some_and(|cloned| cloned != wanted)
        };
        differs(names::CLONED_FROM_NAME_ANNOTATION, &template.name)
            || differs(names::CLONED_FROM_KIND_ANNOTATION, &template.group_kind())
    }
}

pub fn is_held(machine: &Machine) -> bool {
    machine.annotations().contains_key(names::MEMBER_HOOK_ANNOTATION)
}

/// The patch that makes us a Machine's owner and its only judge, and makes its deletion wait for us; if it needs one.
pub fn hold(machine: &Machine, owner: OwnerReference) -> Option<Value> {
    let owned = machine.owner_references().iter().any(|reference| reference.uid == owner.uid);
    let guarded = GUARDS.iter().all(|key| machine.annotations().contains_key(*key));
    (!(owned && guarded)).then(|| {
        let annotations = BTreeMap::from(GUARDS.map(|key| (key, "")));
        json!({"metadata": {"ownerReferences": objects::owners_with(machine, owner), "annotations": annotations}})
    })
}

/// Everything that one EtcdadmCluster has made.
pub struct Inventory {
    pub machines: Vec<Parts>,
    /// The beginnings of Machines that a crash or a refusal kept from being made. No host has booted from them.
    pub leftovers: Vec<EtcdadmConfig>,
}

/// What a new Machine is made from.
pub struct Blueprint<'a> {
    pub owner: OwnerReference,
    pub cluster: &'a str,
    pub labels: BTreeMap<String, String>,
    pub inherited: &'a Metadata,
    pub deletion: Deletion,
    pub template: &'a Found,
    pub config: EtcdadmConfigSpec,
    pub etcd_version: &'a EtcdVersion,
    pub kubernetes_version: Option<String>,
    pub failure_domain: Option<String>,
}

pub struct Machines<'a> {
    pub namespace: &'a Namespace,
    pub providers: &'a Providers,
}

impl Machines<'_> {
    /// Goes by label and not by owner, since restore tools drop owner references.
    pub async fn list(&self, etcd_cluster: &str) -> Result<Inventory, ApiError> {
        let (selector, configs, machines) = (
            objects::of_etcd_cluster(etcd_cluster),
            self.namespace.objects::<EtcdadmConfig>(),
            self.namespace.objects::<Machine>(),
        );
        let (mut configs, machines) = futures::try_join!(configs.list(&selector), machines.list(&selector))?;
        let machines = try_join_all(machines.into_iter().map(|machine| {
            let config = configs.extract_if(.., |config| config.meta().name.as_deref() == machine.config_name()).next();
            async move {
                let infrastructure = self.providers.look_up(self.namespace, &machine.spec.infrastructure_ref).await?;
                Ok(Parts { machine, config, infrastructure })
            }
        }))
        .await?;
        configs.retain(|config| config.annotations().contains_key(names::AWAITING_MACHINE_ANNOTATION));
        Ok(Inventory { machines, leftovers: configs })
    }

    /// Makes the Machine last: Cluster API waits half a minute before it looks for a missing reference again.
    pub async fn create(&self, blueprint: Blueprint<'_>) -> Result<(), ProviderError> {
        let name = new_name(&blueprint.owner.name);
        let Found { resource: template_kind, object: template } = blueprint.template;
        let kind = template_kind.kind.strip_suffix("Template").unwrap_or(&template_kind.kind);
        let infrastructure_ref =
            ContractRef { api_group: template_kind.group.clone(), kind: kind.into(), name: name.clone() };
        let resource = self.providers.resolve(self.namespace, &infrastructure_ref).await?;

        // Cluster API makes the Machine the controller of the other two, and fails if they have one.
        let plain_owner = OwnerReference { controller: None, block_owner_deletion: None, ..blueprint.owner.clone() };
        let metadata = |owner: &OwnerReference, annotations: &[(&str, String)]| {
            let Metadata { mut labels, annotations: mut all } = inheritance::listed(blueprint.inherited);
            labels.extend(blueprint.labels.clone());
            all.extend(annotations.iter().map(|(key, value)| (key.to_string(), value.clone())));
            ObjectMeta {
                name: Some(name.clone()),
                labels: Some(labels),
                annotations: Some(all),
                owner_references: Some(vec![owner.clone()]),
                ..ObjectMeta::default()
            }
        };

        let annotations = [
            (names::ETCD_VERSION_ANNOTATION, blueprint.etcd_version.to_string()),
            (names::AWAITING_MACHINE_ANNOTATION, infrastructure_ref.group_kind()),
        ];
        let config =
            EtcdadmConfig { metadata: metadata(&plain_owner, &annotations), spec: blueprint.config, status: None };
        self.namespace.objects().create(&config).await?;

        let annotations = [
            (names::CLONED_FROM_NAME_ANNOTATION, template.name_any()),
            (names::CLONED_FROM_KIND_ANNOTATION, format!("{}.{}", template_kind.kind, template_kind.group)),
        ];
        let mut infrastructure = DynamicObject::new(&name, &resource);
        infrastructure.metadata = metadata(&plain_owner, &annotations);
        fill_from_template(&mut infrastructure, &template.data["spec"]["template"]);
        self.namespace.dynamic(&resource).create(&infrastructure).await?;

        let config_ref = ContractRef {
            api_group: EtcdadmConfig::group(&()).into(),
            kind: EtcdadmConfig::kind(&()).into(),
            name: name.clone(),
        };
        let machine = Machine {
            metadata: metadata(&blueprint.owner, &GUARDS.map(|key| (key, String::new()))),
            spec: MachineSpec {
                cluster_name: blueprint.cluster.into(),
                bootstrap: Bootstrap { config_ref: Some(config_ref), data_secret_name: None },
                infrastructure_ref,
                version: blueprint.kubernetes_version,
                failure_domain: blueprint.failure_domain,
                deletion: blueprint.deletion,
            },
            status: None,
        };
        Ok(self.namespace.objects().create(&machine).await?)
    }

    /// Deletes a leftover, its configuration last because that is how it is found.
    pub async fn sweep(&self, config: &EtcdadmConfig) -> Result<(), ProviderError> {
        let group_kind = config.annotations().get(names::AWAITING_MACHINE_ANNOTATION);
        if let Some((kind, group)) = group_kind.and_then(|group_kind| group_kind.split_once('.')) {
            let reference = ContractRef { api_group: group.into(), kind: kind.into(), name: config.name_any() };
            match self.providers.get(self.namespace, &reference).await {
                Ok(found) => self.namespace.dynamic(&found.resource).delete(&found.object).await?,
                Err(ProviderError::NotFound(_) | ProviderError::NoKind(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(self.namespace.objects().delete(config).await?)
    }

    /// Lets the Machine's deletion go on.
    pub async fn release(&self, machine: &Machine) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"annotations": {names::MEMBER_HOOK_ANNOTATION: null}}});
        self.namespace.objects().patch(machine, patch).await
    }

    pub async fn delete(&self, machine: &Machine) -> Result<(), ApiError> {
        if capi::is_deleting(machine) { Ok(()) } else { self.namespace.objects().delete(machine).await }
    }
}

/// Copies a template's spec, and those of its labels and annotations that are not set already.
fn fill_from_template(object: &mut DynamicObject, template: &Value) {
    let inherit = |own: &mut BTreeMap<String, String>, key: &str| {
        for (name, value) in template["metadata"][key].as_object().into_iter().flatten() {
            own.entry(name.clone()).or_insert_with(|| value.as_str().unwrap_or_default().into());
        }
    };
    inherit(object.labels_mut(), "labels");
    inherit(object.annotations_mut(), "annotations");
    object.data = json!({"spec": template["spec"].as_object().cloned().unwrap_or_default()});
}

fn new_name(prefix: &str) -> String {
    // No vowels, so that no word is spelled by chance.
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz23456789";
    let prefix: String = prefix.chars().take(MAX_NAME - SUFFIX_LENGTH - 1).collect();
    let suffix = pki::random::<SUFFIX_LENGTH>().map(|byte| char::from(LETTERS[usize::from(byte) % LETTERS.len()]));
    format!("{}-{}", prefix.trim_end_matches('.'), String::from_iter(suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_to_a_valid_one() {
        let name = new_name(&format!("{}.bcdef", "a".repeat(56)));
        assert_eq!(name[..57], format!("{}-", "a".repeat(56)));
        assert_eq!(new_name(&"a".repeat(63)).len(), 63);
    }

    #[test]
    fn a_template_cannot_relabel_its_clone() {
        let mut object: DynamicObject = serde_json::from_value(json!({"metadata": {"labels": {"ours": "1"}}})).unwrap();
        fill_from_template(&mut object, &json!({"metadata": {"labels": {"ours": "2", "theirs": "3"}}}));
        assert_eq!((json!(object.labels()), object.data), (json!({"ours": "1", "theirs": "3"}), json!({"spec": {}})));
    }
}
