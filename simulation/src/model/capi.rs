//! Cluster API, an infrastructure provider, and the EtcdadmConfig controller, as far as etcd Machines go.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::World;
use super::hosts::{Host, Phase};
use super::wish::Build;
use crate::api::capi::{Machine, MachineAddress};
use crate::api::etcdadm_config::EtcdadmConfig;
use crate::api::names;
use crate::{checker, objects};

/// The names of the Cluster and of the EtcdadmCluster.
pub const CLUSTER: &str = "c";
pub const ETCD: &str = "e";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chore {
    /// Write the bootstrap data and the mailbox's credentials, and switch a host on.
    Provision,
    ReportAddress,
    Terminate,
    Finalize,
}

/// Any hook holds a deletion up, whoever set it.
pub fn has_hook(machine: &Machine) -> bool {
    machine.annotations().keys().any(|key| key.starts_with("pre-terminate.delete.hook.machine.cluster.x-k8s.io"))
}

pub fn is_deleted(machine: &Machine) -> bool {
    machine.metadata.deletion_timestamp.is_some()
}

impl World {
    pub fn etcd_machines(&self) -> impl Iterator<Item = &Machine> {
        self.api.all::<Machine>().filter(|machine| machine.labels().contains_key(names::ETCD_CLUSTER_LABEL))
    }

    pub(super) fn order_host(&mut self, machine: &Machine) {
        let config = machine.config_name().and_then(|name| self.api.get::<EtcdadmConfig>(name));
        let infrastructure = self.api.get::<DynamicObject>(&machine.spec.infrastructure_ref.name);
        let template = infrastructure.and_then(|object| object.annotations().get(names::CLONED_FROM_NAME_ANNOTATION));
        let Some(build) = config.zip(template).and_then(|(config, template)| Build::of(config, template)) else {
            return checker::fail(self, "limits", "a Machine was made before what it refers to".into());
        };
        let (flaw, hidden) = (self.script.flaws.pop(), self.script.blind);
        self.hosts.push(Host { name: machine.name_any(), build, flaw, hidden, ..Host::default() });
    }

    pub(super) fn capi_chores(&self, mut add: impl FnMut(Chore, &str)) {
        for machine in self.etcd_machines() {
            let name = machine.metadata.name.as_deref().unwrap_or_default();
            let reported = machine.status.as_ref().and_then(|status| status.addresses.first());
            let chore = match self.host(name) {
                None if is_deleted(machine) => Chore::Finalize,
                Some(_) if is_deleted(machine) && !has_hook(machine) => Chore::Terminate,
                Some(Host { phase: Phase::Ordered, .. }) if !is_deleted(machine) => Chore::Provision,
                Some(host) if host.address != reported.and_then(|entry| entry.address.parse().ok()) => {
                    Chore::ReportAddress
                }
                _ => continue,
            };
            add(chore, name);
        }
    }

    pub(super) fn perform_capi(&mut self, chore: Chore, name: &str) {
        match chore {
            Chore::Provision => self.provision(name),
            Chore::ReportAddress => {
                let address = self.host(name).and_then(|host| host.address);
                let entry =
                    address.map(|address| MachineAddress { kind: "InternalIP".into(), address: address.to_string() });
                self.api.edit(name, |machine: &mut Machine| {
                    machine.status.get_or_insert_default().addresses = entry.into_iter().collect();
                });
            }
            Chore::Terminate => {
                checker::termination(self, name);
                self.hosts.retain(|host| host.name != name);
                self.remove_parts(name);
            }
            Chore::Finalize => drop(self.api.remove::<Machine>(name)),
        }
    }

    /// What a Machine refers to, and what the garbage collector takes with that.
    pub fn remove_parts(&mut self, name: &str) {
        let Some(machine) = self.api.get::<Machine>(name).cloned() else { return };
        let config = machine.config_name().unwrap_or_default();
        self.api.remove::<DynamicObject>(&machine.spec.infrastructure_ref.name);
        self.api.remove::<EtcdadmConfig>(config);
        self.api.remove::<Secret>(&names::mailbox_secret(config));
    }

    fn provision(&mut self, name: &str) {
        let Some(config) = self.api.get::<EtcdadmConfig>(name) else { return };
        let (labels, owner) = (config.labels().clone(), objects::reference(config, true));
        // The Machine's name stands for its one-time CA.
        self.api.create(objects::secret(names::mailbox_secret(name), labels, owner, &[("ca.crt", name)]), self.now);
        self.api.edit(name, |config: &mut EtcdadmConfig| {
            config.annotations_mut().remove(names::AWAITING_MACHINE_ANNOTATION);
        });
        let address = self.allot_address();
        if let Some(host) = self.host_mut(name) {
            (host.address, host.phase) = (Some(address), Phase::Booting);
        }
    }
}
