//! Creating, holding and deleting Machines, with the objects that each refers to.

mod creation;
pub mod inheritance;
mod metal3;
mod problem;
pub mod provider;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::json;

use crate::api::capi::{self, ContractRef, Machine, MachineAddress};
use crate::api::etcdadm_config::EtcdadmConfig;
use crate::api::names;
use crate::api::network::Addresses;
use crate::objects::{ApiError, Handle, Namespace, Owner};
pub use creation::{NewMachine, name_from_template, new_name};
use provider::{ProviderError, ProviderObject, Providers};

/// The object that a Machine's host boots from.
pub enum BootstrapData {
    /// The EtcdadmConfig of an etcd Machine, from which the EtcdadmConfig controller renders the
    /// data.
    Config(Box<EtcdadmConfig>),
    /// The bootstrap data Secret of a control-plane Machine.
    Data(Box<Secret>),
}

impl BootstrapData {
    pub fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Config(config) => &config.metadata,
            Self::Data(data) => &data.metadata,
        }
    }

    pub fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    /// Returns the `Kind.group` of the infrastructure machine, until the Machine is known to exist.
    pub fn pending_infrastructure_kind(&self) -> Option<&String> {
        self.meta()
            .annotations
            .as_ref()?
            .get(names::AWAITING_MACHINE_ANNOTATION)
    }
}

/// A Machine with the objects that it refers to. Cluster API deletes those first, so either may be
/// gone.
pub struct MachineObjects {
    pub machine: Machine,
    bootstrap: Option<BootstrapData>,
    pub infrastructure: Result<ProviderObject, ProviderError>,
    /// The addresses that the provider gives the host and does not report.
    unreported_addresses: Vec<MachineAddress>,
}

impl MachineObjects {
    pub fn config(&self) -> Option<&EtcdadmConfig> {
        if let Some(BootstrapData::Config(config)) = &self.bootstrap {
            Some(config)
        } else {
            None
        }
    }

    pub fn data(&self) -> Option<&Secret> {
        if let Some(BootstrapData::Data(data)) = &self.bootstrap {
            Some(data)
        } else {
            None
        }
    }

    pub fn bootstrap_handle(&self) -> Option<Handle> {
        Some(match self.bootstrap.as_ref()? {
            BootstrapData::Config(config) => Handle::of(config.as_ref()),
            BootstrapData::Data(data) => Handle::of(data.as_ref()),
        })
    }

    /// Returns the host's addresses. Some providers never report a host without a Node as
    /// provisioned, and then only the infrastructure machine has the addresses.
    pub fn addresses(&self) -> Addresses {
        let mut reported = self
            .machine
            .status
            .as_ref()
            .map(|status| status.addresses.clone())
            .unwrap_or_default();
        if reported.is_empty()
            && let Ok(found) = &self.infrastructure
        {
            reported = serde_json::from_value(found.object.data["status"]["addresses"].clone())
                .unwrap_or_default();
        }
        let mut addresses = Addresses::of(&[&self.unreported_addresses[..], &reported].concat());
        let reported = Addresses::of(&reported).ips;
        let unreported = addresses.ips.iter().filter(|ip| !reported.contains(ip));
        addresses.unreported = unreported.copied().collect();
        addresses
    }

    /// Returns what the provider says is wrong with the host, as a clause.
    pub fn provider_problem(&self) -> Option<String> {
        let found = self.infrastructure.as_ref().ok()?;
        let reported = problem::reported(&found.object.data["status"])?;
        Some(format!("its {} reports {reported}", found.resource.kind))
    }

    /// Adds to a host's `problem` what its provider says is wrong, if the provider says anything.
    pub fn with_provider_problem(&self, problem: String) -> String {
        match self.provider_problem() {
            Some(reported) => format!("{problem}; {reported}"),
            None => problem,
        }
    }

    /// Returns whether the infrastructure machine is known to be cloned from another template.
    pub fn differs_from(&self, template: &ContractRef) -> bool {
        let Ok(found) = &self.infrastructure else {
            return false;
        };
        let annotations = found.object.annotations();
        let differs =
            |key, wanted: &str| annotations.get(key).is_some_and(|cloned| cloned != wanted);
        differs(names::CLONED_FROM_NAME_ANNOTATION, &template.name)
            || differs(names::CLONED_FROM_KIND_ANNOTATION, &template.group_kind())
    }
}

/// Returns whether the Machine has Quorate's pre-terminate hook.
pub fn has_pre_terminate_hook(machine: &Machine) -> bool {
    machine
        .annotations()
        .contains_key(names::MEMBER_HOOK_ANNOTATION)
}

/// Everything that one owner has created.
pub struct Inventory {
    pub machines: Vec<MachineObjects>,
    /// The bootstrap objects of Machines whose creation a crash or a refusal interrupted. No host
    /// has booted from them.
    pub leftovers: Vec<BootstrapData>,
}

/// A client for the Machines of one namespace.
pub struct Machines<'a> {
    pub namespace: &'a Namespace,
    pub providers: &'a Providers,
}

impl Machines<'_> {
    /// Lists an owner's Machines and leftovers. It selects by label and not by owner reference,
    /// since restore tools drop owner references.
    pub async fn list(&self, owner: &Owner) -> Result<Inventory, ApiError> {
        let selector = owner.selector();
        let machines = self.namespace.objects::<Machine>();
        let (mut bootstraps, machines) =
            futures::try_join!(self.bootstraps(owner), machines.list(&selector))?;
        let machines = try_join_all(machines.into_iter().map(|machine| {
            let bootstrap = bootstraps
                .extract_if(.., |bootstrap| {
                    Some(bootstrap.name()) == machine.bootstrap_name()
                })
                .next();
            self.complete(machine, bootstrap)
        }))
        .await?;
        bootstraps.retain(|bootstrap| bootstrap.pending_infrastructure_kind().is_some());
        Ok(Inventory {
            machines,
            leftovers: bootstraps,
        })
    }

    /// Reads what the infrastructure provider has for a Machine.
    pub async fn complete(
        &self,
        machine: Machine,
        bootstrap: Option<BootstrapData>,
    ) -> Result<MachineObjects, ApiError> {
        let infrastructure = self
            .providers
            .look_up(self.namespace, &machine.spec.infrastructure_ref)
            .await?;
        let unreported_addresses = match &infrastructure {
            Ok(found) => metal3::static_addresses(self.namespace, found).await?,
            Err(_) => Vec::new(),
        };
        Ok(MachineObjects {
            machine,
            bootstrap,
            infrastructure,
            unreported_addresses,
        })
    }

    async fn bootstraps(&self, owner: &Owner) -> Result<Vec<BootstrapData>, ApiError> {
        if owner.label == names::ETCD_CLUSTER_LABEL {
            let configs = self.namespace.objects().list(&owner.selector()).await?;
            return Ok(configs
                .into_iter()
                .map(Box::new)
                .map(BootstrapData::Config)
                .collect());
        }
        let selector = [(
            names::QUORATE_DATA_LABEL,
            Some(owner.reference.name.as_str()),
        )];
        let secrets = self.namespace.objects().list(&selector).await?;
        Ok(secrets
            .into_iter()
            .map(Box::new)
            .map(BootstrapData::Data)
            .collect())
    }

    /// Removes Quorate's pre-terminate hook, so that the Machine's deletion can go on.
    pub async fn remove_pre_terminate_hook(&self, machine: &Machine) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"annotations": {names::MEMBER_HOOK_ANNOTATION: null}}});
        self.namespace.objects().patch(machine, patch).await
    }

    /// Deletes a Machine, unless it is already being deleted.
    pub async fn delete(&self, machine: &Machine) -> Result<(), ApiError> {
        if capi::is_deleting(machine) {
            Ok(())
        } else {
            self.namespace.objects().delete(machine).await
        }
    }
}
