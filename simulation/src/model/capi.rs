//! Cluster API, an infrastructure provider, and the EtcdadmConfig controller, as far as our Machines go.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::DynamicObject;
use quorate::api::capi::{self, Cluster, Machine, MachineAddress, MachineCondition};
use quorate::api::etcdadm_config::EtcdadmConfig;
use quorate::api::names;
use quorate::objects;

use super::World;
use super::certificates::{ClusterKeys, Trust};
use super::clients::Client;
use super::desired::{HostSpec, Subject};
use super::hosts::{Host, Phase};
use super::kubernetes::{KubernetesHost, is_drained};
use crate::checker;
use crate::fakes::user_data::ETCD_CLIENT_SECTION;

pub const CLUSTER: &str = "c";
/// The name of the QuorateControlPlane or the QuorateHostedControlPlane.
pub const CONTROL_PLANE: &str = "p";
/// The name of the EtcdadmCluster, as a control plane names its dedicated etcd.
pub const ETCD: &str = "p-etcd";
/// The name of a worker's Machine. Only deletions have one.
pub const WORKER: &str = "worker";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    /// Write the bootstrap data and the mailbox's credentials, and switch a host on.
    Provision,
    ReportAddress,
    Terminate,
    Finalize,
}

/// Returns whether a Machine has a pre-terminate hook. Any hook holds a deletion up, whoever set it.
pub fn has_hook(machine: &Machine) -> bool {
    machine
        .annotations()
        .keys()
        .any(|key| key.starts_with("pre-terminate.delete.hook.machine.cluster.x-k8s.io"))
}

pub fn is_deleted(object: &impl ResourceExt) -> bool {
    object.meta().deletion_timestamp.is_some()
}

impl World {
    /// Returns what a Machine of Quorate's runs, or `None` for any other Machine.
    pub fn subject_of(&self, machine: &Machine) -> Option<Subject> {
        if machine.labels().contains_key(names::ETCD_CLUSTER_LABEL) {
            Some(Subject::Etcd)
        } else if !machine.labels().contains_key(names::QUORATE_LABEL) {
            None
        } else if machine.has_stacked_etcd() {
            Some(Subject::Stacked)
        } else {
            Some(Subject::External)
        }
    }

    /// Returns the Machines of the EtcdadmCluster and of the QuorateControlPlane.
    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.api
            .all::<Machine>()
            .filter(|machine| self.subject_of(machine).is_some())
    }

    pub fn machines_of(&self, subject: Subject) -> impl Iterator<Item = &Machine> {
        self.api
            .all::<Machine>()
            .filter(move |machine| self.subject_of(machine) == Some(subject))
    }

    /// Returns whether a controller knows of a host, by its Machine or by its entry in the record.
    pub fn is_managed(&self, name: &str) -> bool {
        self.api.get::<Machine>(name).is_some() || self.pods.entry(name).is_some()
    }

    /// Returns whether Cluster API leaves a Machine alone.
    pub(super) fn is_paused(&self, machine: &Machine) -> bool {
        capi::is_paused(machine, self.api.get::<Cluster>(CLUSTER))
    }

    pub fn secret_text(&self, name: &str, key: &str) -> Option<&str> {
        str::from_utf8(objects::bytes(self.api.get::<Secret>(name)?, key)?).ok()
    }

    pub fn add_worker(&mut self) {
        let mut machine = Machine::new(WORKER, Default::default());
        machine
            .labels_mut()
            .insert(names::CLUSTER_NAME_LABEL.into(), CLUSTER.into());
        self.api.create(machine, self.now);
    }

    /// Returns the Secrets that the garbage collector leaves.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let kept = |owner: &OwnerReference| {
            owner.kind != "Machine" || self.api.get::<Machine>(&owner.name).is_some()
        };
        self.api
            .all::<Secret>()
            .filter(move |secret| secret.owner_references().iter().all(kept))
    }

    /// Runs the garbage collector on Secrets, for the few places where that matters.
    pub fn collect_secrets(&mut self) {
        let kept: Vec<_> = self.secrets().map(ResourceExt::name_any).collect();
        let all: Vec<_> = self
            .api
            .all::<Secret>()
            .map(ResourceExt::name_any)
            .collect();
        for name in all {
            if !kept.contains(&name) {
                self.api.remove::<Secret>(&name);
            }
        }
    }

    pub(super) fn request_host(&mut self, machine: &Machine) {
        let config = machine
            .bootstrap_name()
            .and_then(|name| self.api.get::<EtcdadmConfig>(name));
        let infrastructure = self
            .api
            .get::<DynamicObject>(&machine.spec.infrastructure_ref.name);
        let template = infrastructure
            .and_then(|object| object.annotations().get(names::CLONED_FROM_NAME_ANNOTATION));
        let name = machine.name_any();
        let data = self.secret_text(&machine.name_any(), "value");
        let host_spec = template.and_then(|template| match config {
            Some(config) => HostSpec::of_config(config, template),
            None => HostSpec::of_user_data(data?, template),
        });
        let Some(host_spec) = host_spec else {
            return checker::fail(
                self,
                "limits",
                "a Machine was made before what it refers to".into(),
            );
        };
        let stands_in = data.is_some_and(|data| data.contains("joins=false"));
        let mailbox = self
            .secret_text(&names::mailbox_secret(&name), "ca.crt")
            .unwrap_or(&name)
            .into();
        let mut kube = KubernetesHost::default();
        // The first line has the files of kubeadm's PKI directory.
        let files = data.and_then(|data| serde_json::from_str(data.lines().next()?).ok());
        let files: serde_json::Value = files.unwrap_or_default();
        kube.keys = ClusterKeys::of(|name| files[name].as_str()).unwrap_or_default();
        kube.stands_in = stands_in;
        let defect = self.script.defects.pop();
        let unreachable = self.script.all_unreachable;
        let subject = self.subject_of(machine).unwrap_or_default();
        if subject == Subject::External && self.desired.subject != Subject::External {
            let data = self.secret_text(&name, "value").unwrap_or_default();
            let (_, for_etcd) = data.split_once(ETCD_CLIENT_SECTION).unwrap_or_default();
            let trust = Trust::of_leaf(for_etcd, for_etcd).unwrap_or_default();
            self.add_client(Client::new(name.clone(), Vec::new(), for_etcd, trust));
        }
        self.hosts.push(Host {
            name,
            subject,
            created: self.now,
            host_spec,
            defect,
            unreachable,
            mailbox,
            kube,
            ..Host::default()
        });
    }

    pub(super) fn capi_tasks(&self, mut add: impl FnMut(Task, &str)) {
        for machine in self.machines().filter(|machine| !self.is_paused(machine)) {
            let name = machine.metadata.name.as_deref().unwrap_or_default();
            let reported = machine
                .status
                .as_ref()
                .and_then(|status| status.addresses.first());
            let drains = self.subject_of(machine) != Some(Subject::Etcd);
            let task = match self.host(name) {
                None if is_deleted(machine) => Task::Finalize,
                Some(_)
                    if is_deleted(machine)
                        && !has_hook(machine)
                        && (!drains || is_drained(machine)) =>
                {
                    Task::Terminate
                }
                Some(Host {
                    phase: Phase::Requested,
                    ..
                }) if !is_deleted(machine) => Task::Provision,
                Some(host)
                    if host.address != reported.and_then(|entry| entry.address.parse().ok()) =>
                {
                    Task::ReportAddress
                }
                _ => continue,
            };
            add(task, name);
        }
    }

    pub(super) fn perform_capi(&mut self, task: Task, name: &str) {
        match task {
            Task::Provision => self.provision(name),
            Task::ReportAddress => {
                let address = self.host(name).and_then(|host| host.address);
                let entry = address.map(|address| MachineAddress {
                    kind: "InternalIP".into(),
                    address: address.to_string(),
                });
                self.api.edit(name, |machine: &mut Machine| {
                    let status = machine.status.get_or_insert_default();
                    status.addresses = entry.into_iter().collect();
                    if status.conditions.is_empty() {
                        status
                            .conditions
                            .push(MachineCondition::new("Ready", "Unknown", "NoNode", ""));
                    }
                });
            }
            Task::Terminate => {
                checker::machines::termination(self, name);
                self.hosts.retain(|host| host.name != name);
                self.remove_parts(name);
            }
            Task::Finalize => {
                self.remove_client(name);
                self.api.remove::<Machine>(name);
            }
        }
    }

    /// Removes what a Machine refers to, and what the garbage collector takes with that.
    pub fn remove_parts(&mut self, name: &str) {
        let Some(machine) = self.api.get::<Machine>(name).cloned() else {
            return;
        };
        let config = machine.bootstrap_name().unwrap_or_default();
        self.api
            .remove::<DynamicObject>(&machine.spec.infrastructure_ref.name);
        self.api.remove::<EtcdadmConfig>(config);
        // A control plane owns a Machine's Secrets until it has handed them over.
        if !self.api.get::<Secret>(config).is_some_and(|secret| {
            secret
                .annotations()
                .contains_key(names::AWAITING_MACHINE_ANNOTATION)
        }) {
            self.api.remove::<Secret>(&names::mailbox_secret(config));
            self.api.remove::<Secret>(config);
        }
    }

    fn provision(&mut self, name: &str) {
        if let Some(config) = self.api.get::<EtcdadmConfig>(name) {
            let labels = config.labels().clone();
            let owner = objects::reference(config, true);
            // The Machine's name stands for its one-time CA, and for all that is from it.
            self.api.create(
                objects::secret(
                    names::mailbox_secret(name),
                    labels,
                    owner,
                    &["ca.crt", "server.crt", "client.crt", "client.key"].map(|key| (key, name)),
                ),
                self.now,
            );
            self.api.edit(name, |config: &mut EtcdadmConfig| {
                config
                    .annotations_mut()
                    .remove(names::AWAITING_MACHINE_ANNOTATION);
            });
        }
        let address = self.allocate_address();
        if let Some(host) = self.host_mut(name) {
            host.address = Some(address);
            host.phase = Phase::Booting;
        }
    }
}
