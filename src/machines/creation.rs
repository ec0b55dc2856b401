//! Creating a Machine, and cleaning up after an interrupted creation.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, ObjectMeta};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::inheritance::{self, PropagatedFields};
use super::provider::{ProviderError, ProviderObject};
use super::{BootstrapData, Machines, Owner};
use crate::api::capi::{Bootstrap, ContractRef, Machine, MachineSpec};
use crate::api::etcdadm_config::EtcdadmConfig;
use crate::api::names;
use crate::api::network::is_host_name;
use crate::api::policy::Metadata;
use crate::{go_template, pki};

/// The longest name of a Machine, which becomes a host name and a label value.
const MAX_NAME: usize = 63;
const SUFFIX_LENGTH: usize = 5;

/// The inputs for creating a Machine.
pub struct NewMachine<'a> {
    pub name: String,
    pub owner: &'a Owner,
    pub cluster: String,
    pub propagated: &'a PropagatedFields,
    pub template: &'a ProviderObject,
    /// The bootstrap config or data. Only the annotations of its metadata are used.
    pub bootstrap: BootstrapData,
    /// The Secret with the mailbox credentials that go with bootstrap data.
    pub mailbox: Option<Secret>,
    /// Additional labels for the Machine and its infrastructure machine, and additional annotations
    /// for the Machine.
    pub marks: Metadata,
    pub kubernetes_version: Option<String>,
    pub failure_domain: Option<String>,
}

impl NewMachine<'_> {
    /// Returns the metadata of the Machine or of an object that it refers to. Only the Machine may
    /// have a `controller` reference: Cluster API makes the Machine the controller of the other
    /// objects, and fails if they already have one.
    fn metadata(
        &self,
        is_controller: bool,
        annotations: impl IntoIterator<Item = (String, String)>,
    ) -> ObjectMeta {
        let mut metadata = inheritance::listed(&self.propagated.metadata);
        metadata.labels.extend(self.owner.labels.clone());
        metadata.labels.extend(self.marks.labels.clone());
        metadata.annotations.extend(annotations);
        let controller = if is_controller { Some(true) } else { None };
        let owner = OwnerReference {
            controller,
            block_owner_deletion: controller,
            ..self.owner.reference.clone()
        };
        ObjectMeta {
            name: Some(self.name.clone()),
            labels: Some(metadata.labels),
            annotations: Some(metadata.annotations),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        }
    }
}

impl Machines<'_> {
    /// Creates a Machine with its bootstrap data and infrastructure machine. The Machine comes
    /// last, because Cluster API waits half a minute before it looks for a missing reference again.
    pub async fn create(&self, new_machine: NewMachine<'_>) -> Result<(), ProviderError> {
        let ProviderObject {
            resource: template_kind,
            object: template,
        } = new_machine.template;
        let kind = template_kind
            .kind
            .strip_suffix("Template")
            .unwrap_or(&template_kind.kind);
        let infrastructure_ref = ContractRef {
            api_group: template_kind.group.clone(),
            kind: kind.into(),
            name: new_machine.name.clone(),
        };
        let resource = self
            .providers
            .resolve(self.namespace, &infrastructure_ref)
            .await?;
        let bootstrap = self
            .create_bootstrap(&new_machine, &infrastructure_ref)
            .await?;

        let annotations = [
            (
                names::CLONED_FROM_NAME_ANNOTATION.into(),
                template.name_any(),
            ),
            (
                names::CLONED_FROM_KIND_ANNOTATION.into(),
                format!("{}.{}", template_kind.kind, template_kind.group),
            ),
        ];
        let mut infrastructure = DynamicObject::new(&new_machine.name, &resource);
        infrastructure.metadata = new_machine.metadata(false, annotations);
        fill_from_template(&mut infrastructure, &template.data["spec"]["template"]);
        self.namespace
            .dynamic(&resource)
            .create(&infrastructure)
            .await?;

        let guards = new_machine
            .owner
            .guards
            .iter()
            .map(|key| (key.to_string(), String::new()));
        let (readiness_gates, taints) = new_machine.propagated.node.clone().unwrap_or_default();
        let mut metadata =
            new_machine.metadata(true, guards.chain(new_machine.marks.annotations.clone()));
        metadata
            .owner_references
            .get_or_insert_default()
            .extend(new_machine.owner.co_owner.clone());
        let machine = Machine {
            metadata,
            spec: MachineSpec {
                cluster_name: new_machine.cluster,
                bootstrap,
                infrastructure_ref,
                version: new_machine.kubernetes_version,
                failure_domain: new_machine.failure_domain,
                provider_id: None,
                deletion: new_machine.propagated.deletion.clone(),
                readiness_gates,
                taints,
            },
            status: None,
        };
        Ok(self.namespace.objects().create(&machine).await?)
    }

    async fn create_bootstrap(
        &self,
        new_machine: &NewMachine<'_>,
        infrastructure: &ContractRef,
    ) -> Result<Bootstrap, ProviderError> {
        let mut annotations = new_machine
            .bootstrap
            .meta()
            .annotations
            .clone()
            .unwrap_or_default();
        annotations.insert(
            names::AWAITING_MACHINE_ANNOTATION.into(),
            infrastructure.group_kind(),
        );
        let mut metadata = new_machine.metadata(false, annotations.clone());
        let name = new_machine.name.clone();
        match &new_machine.bootstrap {
            BootstrapData::Config(config) => {
                self.namespace
                    .objects()
                    .create(&EtcdadmConfig {
                        metadata,
                        ..*config.clone()
                    })
                    .await?;
                Ok(Bootstrap {
                    config_ref: Some(ContractRef {
                        api_group: EtcdadmConfig::group(&()).into(),
                        kind: EtcdadmConfig::kind(&()).into(),
                        name,
                    }),
                    data_secret_name: None,
                })
            }
            BootstrapData::Data(data) => {
                let mut labels = new_machine.owner.labels.clone();
                labels.remove(new_machine.owner.label);
                labels.insert(
                    names::QUORATE_DATA_LABEL.into(),
                    new_machine.owner.reference.name.clone(),
                );
                metadata.labels = Some(labels);
                metadata.annotations = Some(annotations);
                self.namespace
                    .objects()
                    .create(&Secret {
                        metadata,
                        ..*data.clone()
                    })
                    .await?;
                if let Some(mailbox) = &new_machine.mailbox {
                    self.namespace.objects().create(mailbox).await?;
                }
                Ok(Bootstrap {
                    config_ref: None,
                    data_secret_name: Some(name),
                })
            }
        }
    }

    /// Deletes what an interrupted creation left. The bootstrap object goes last, because the other
    /// objects are found through it.
    pub async fn delete_leftover(&self, bootstrap: &BootstrapData) -> Result<(), ProviderError> {
        if let Some((kind, group)) = bootstrap
            .pending_infrastructure_kind()
            .and_then(|group_kind| group_kind.split_once('.'))
        {
            let reference = ContractRef {
                api_group: group.into(),
                kind: kind.into(),
                name: bootstrap.name().into(),
            };
            match self.providers.get(self.namespace, &reference).await {
                Ok(found) => {
                    self.namespace
                        .dynamic(&found.resource)
                        .delete(&found.object)
                        .await?
                }
                Err(ProviderError::NotFound(_) | ProviderError::NoKind(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let secrets = self.namespace.objects::<Secret>();
        match bootstrap {
            BootstrapData::Config(config) => {
                Ok(self.namespace.objects().delete(config.as_ref()).await?)
            }
            BootstrapData::Data(data) => {
                if let Some(mailbox) = secrets
                    .get(&names::mailbox_secret(bootstrap.name()))
                    .await?
                {
                    secrets.delete(&mailbox).await?;
                }
                Ok(secrets.delete(data).await?)
            }
        }
    }
}

/// Copies a template's spec, and those of its labels and annotations that are not set already.
fn fill_from_template(object: &mut DynamicObject, template: &Value) {
    let inherit = |own: &mut BTreeMap<String, String>, key: &str| {
        for (name, value) in template["metadata"][key].as_object().into_iter().flatten() {
            own.entry(name.clone())
                .or_insert_with(|| value.as_str().unwrap_or_default().into());
        }
    };
    inherit(object.labels_mut(), "labels");
    inherit(object.annotations_mut(), "annotations");
    object.data = json!({"spec": template["spec"].as_object().cloned().unwrap_or_default()});
}

/// Returns a name for a new Machine: `prefix`, shortened if needed, and a random suffix.
pub fn new_name(prefix: &str) -> String {
    let prefix: String = prefix.chars().take(MAX_NAME - SUFFIX_LENGTH - 1).collect();
    format!("{}-{}", prefix.trim_end_matches('.'), random_suffix())
}

/// Returns a name for a new Machine from a KubeadmControlPlane's `machineNaming.template`.
pub fn name_from_template(
    template: &str,
    cluster: &str,
    control_plane: &str,
) -> Result<String, String> {
    let render = |random| {
        let values = [
            (".cluster.name", cluster),
            (".kubeadmControlPlane.name", control_plane),
            (".random", random),
        ];
        go_template::render(template, &values).map_err(|error| error.to_string())
    };
    let suffix = random_suffix();
    let mut name = render(&suffix)?;
    if name == render("")? {
        return Err("must have {{ .random }}".into());
    }
    let is_valid = |name: &str| {
        let has_valid_ends = |label: &str| !label.starts_with('-') && !label.ends_with('-');
        is_host_name(name) && name == name.to_lowercase() && name.split('.').all(has_valid_ends)
    };
    if name.is_ascii() && name.len() > MAX_NAME {
        name.replace_range(MAX_NAME - SUFFIX_LENGTH.., &suffix);
    }
    if !is_valid(&name) {
        return Err("must give a DNS name in lower case".into());
    }
    Ok(name)
}

fn random_suffix() -> String {
    // No vowels, so that no word is spelled by chance.
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz23456789";
    let letter = |byte| char::from(LETTERS[usize::from(byte) % LETTERS.len()]);
    String::from_iter(pki::random::<SUFFIX_LENGTH>().map(letter))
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
    fn a_naming_template_gives_valid_names_that_differ() {
        let name = |template: &str| name_from_template(template, "c", "p");
        let template = "{{ .cluster.name }}-{{ .random }}-{{ .kubeadmControlPlane.name }}";
        let first = name(template).unwrap();
        assert!(first.starts_with("c-") && first.ends_with("-p") && first.len() == 9);
        let long = format!("{}{template}", "a".repeat(70));
        assert_eq!(name(&long).unwrap().len(), 63);
        assert_ne!(name(&long), name(&long));
        assert!(name("{{ .cluster.name }}").unwrap_err().contains(".random"));
        assert!(name("É_{{ .random }}").unwrap_err().contains("DNS name"));
    }

    #[test]
    fn a_template_cannot_relabel_its_clone() {
        let mut object: DynamicObject =
            serde_json::from_value(json!({"metadata": {"labels": {"ours": "1"}}})).unwrap();
        fill_from_template(
            &mut object,
            &json!({"metadata": {"labels": {"ours": "2", "theirs": "3"}}}),
        );
        assert_eq!(json!(object.labels()), json!({"ours": "1", "theirs": "3"}));
        assert_eq!(object.data, json!({"spec": {}}));
    }
}
