//! The management cluster as it runs a hosted control plane: Services, volumes, workload controllers and kubelets.
//!
//! A member's host is its volume, together with the one Node that can mount it.

mod api_servers;
mod members;
mod restorer;

use std::net::IpAddr;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use kube::ResourceExt;
use quorate::engine::record::PodEntry;

use super::desired::{Subject, TEMPLATES, volume_size};
use super::hosts::{Host, Phase};
use super::kinds::Invalid;
use super::{MINUTE, SECOND, Time, World};
use crate::random::Random;
use api_servers::ApiServer;
pub use api_servers::CLIENT_SERVICE;
pub use members::{PodState, etcd_container};
pub use restorer::{Restorer, RestorerState};

/// The label on a member's pods that has the id of their history.
pub const FORMATION_LABEL: &str = "etcdcluster.cluster.x-k8s.io/formation";

#[derive(Clone, Default)]
pub struct Pods {
    /// The entries of the record, as it was last written.
    pub entries: Vec<PodEntry>,
    /// The API servers' pods, the newest last.
    api_servers: Vec<ApiServer>,
    api_servers_created: usize,
}

impl Pods {
    pub fn entry(&self, name: &str) -> Option<&PodEntry> {
        self.entries.iter().find(|entry| entry.name == name)
    }
}

/// What a host has only if its member runs as a pod.
#[derive(Clone, Default)]
pub struct PodHost {
    /// What the status of the member's pod says, and since when.
    pub reported: PodState,
    pub reported_since: Time,
    /// The address that the pod advertises.
    address: Option<IpAddr>,
    /// The pod's label for its history.
    formation: String,
    /// The version of the Secret that the pod has in its files.
    secret_version: Option<String>,
    /// The Node's kubelet is down, and the pod's container runs on.
    pub is_kubelet_down: bool,
    /// The certificates in the pod's files have run out.
    pub has_expired: bool,
    /// The volume has had a member's data, and has lost it.
    pub is_wiped: bool,
    /// The pod that fills the volume in a restore.
    pub restorer: Option<Restorer>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    /// The StatefulSet's controller, or the garbage collector, makes or deletes the member's pod.
    SyncStatefulSet,
    StartContainer,
    StopPod,
    /// The kubelet puts the present Secret into the pod's files.
    SyncSecret,
    Report(PodState),
    /// The pod is deleted, since its Node has long been silent.
    Evict,
    RemoveClaim,
    /// A deleted claim goes whose host the model has dropped.
    RemoveSpareClaim,
    /// The model drops a host that nothing refers to any more.
    Forget,
    AdvanceRestorer(RestorerState),
    EvictRestorer,
    RemoveRestorer,
    RollDeployment,
    ReportApiServers,
}

impl Task {
    pub(super) fn delay(self, random: &mut Random) -> Time {
        match self {
            Self::Report(PodState::NodeLost) => 50 * SECOND,
            Self::Evict | Self::EvictRestorer => 5 * MINUTE,
            Self::SyncSecret => random.delay(MINUTE, 90 * SECOND),
            Self::StartContainer | Self::AdvanceRestorer(_) => random.delay(3 * SECOND, MINUTE),
            Self::StopPod | Self::RemoveRestorer => random.delay(2 * SECOND, 30 * SECOND),
            Self::Report(_) | Self::ReportApiServers => random.delay(3 * SECOND, 10 * SECOND),
            Self::SyncStatefulSet
            | Self::RemoveClaim
            | Self::RemoveSpareClaim
            | Self::Forget
            | Self::RollDeployment => random.delay(100, 10 * SECOND),
        }
    }
}

impl Host {
    /// Returns whether the management cluster no longer hears from the Node of the member's volume.
    pub fn is_node_lost(&self) -> bool {
        self.off || self.pod.is_kubelet_down
    }
}

/// Returns the address at which a Service leads to a member's pod, ready or not. A member is not ready until its peers reach it.
fn member_address(service: &Service) -> Option<IpAddr> {
    if service.spec.as_ref()?.publish_not_ready_addresses != Some(true) {
        return None;
    }
    cluster_ip(service)
}

pub fn pod_name(host: &str) -> String {
    format!("{host}-0")
}

fn cluster_ip(service: &Service) -> Option<IpAddr> {
    service.spec.as_ref()?.cluster_ip.as_ref()?.parse().ok()
}

impl World {
    pub(super) fn is_cluster_ip(&self, address: IpAddr) -> bool {
        self.api
            .all::<Service>()
            .any(|service| cluster_ip(service) == Some(address))
    }

    /// Gives a new Service an address, or checks that the one it asks for is free.
    pub(super) fn assign_cluster_ip(&mut self, service: &mut Service) -> Result<(), Invalid> {
        match cluster_ip(service) {
            Some(address) if self.is_address_free(address) => {}
            Some(_) => return Err(Invalid),
            None => {
                let address = self.allocate_address();
                service.spec.get_or_insert_default().cluster_ip = Some(address.to_string());
            }
        }
        Ok(())
    }

    /// Gives each member's host the address of its Service.
    pub(super) fn follow_services(&mut self) {
        for host in &mut self.hosts {
            if host.subject == Subject::Pods {
                host.address = self.api.get::<Service>(&host.name).and_then(member_address);
            }
        }
    }

    pub(super) fn provision_volume(&mut self, claim: &PersistentVolumeClaim) {
        let name = claim.name_any();
        // A claim that is deleted before the record has its UID is made again.
        if self.host(&name).is_some() {
            return;
        }
        let size = serde_json::json!(claim.spec)["resources"]["requests"]["storage"].take();
        let mut host_spec = self.desired.host_spec;
        host_spec.template = (0..TEMPLATES)
            .find(|template| size == volume_size(*template))
            .expect("a claim has the size of some spec");
        let waiting_restorer = self.api.shared::<Pod>(&Restorer::pod_name(&name));
        self.hosts.push(Host {
            name,
            subject: Subject::Pods,
            created: self.now,
            host_spec,
            phase: Phase::Booting,
            defect: self.script.defects.pop(),
            unreachable: self.script.all_unreachable,
            ..Host::default()
        });
        if let Some(pod) = waiting_restorer {
            self.accept_restorer(&pod);
        }
    }

    /// Empties a member's volume.
    pub fn wipe_volume(&mut self, at: usize) {
        let host = &mut self.hosts[at];
        host.pod.is_wiped |= host.member_ref.take().is_some();
        host.phase = Phase::Booting;
    }

    pub(super) fn pod_tasks(&self, mut add: impl FnMut(Task, &str)) {
        if self.desired.subject != Subject::Pods {
            return;
        }
        for host in &self.hosts {
            let set = self.api.get::<StatefulSet>(&host.name);
            let pod = self.api.get::<Pod>(&pod_name(&host.name));
            self.member_pod_tasks(host, set, pod, |task| add(task, &host.name));
            if let Some(task) = self.restorer_task(host) {
                add(task, &host.name);
            }
            let is_in_use = set.is_some() || pod.is_some() || host.pod.restorer.is_some();
            if self.may_remove_claim(host) {
                add(Task::RemoveClaim, &host.name);
            } else if !is_in_use && !self.is_managed(&host.name) {
                add(Task::Forget, &host.name);
            }
        }
        for claim in self.api.all::<PersistentVolumeClaim>() {
            let name = claim.metadata.name.as_deref().unwrap_or_default();
            if super::capi::is_deleted(claim) && self.host(name).is_none() {
                add(Task::RemoveSpareClaim, name);
            }
        }
        self.deployment_tasks(add);
    }

    /// Returns whether the host's claim has been deleted, and no pod that has a Node uses it.
    fn may_remove_claim(&self, host: &Host) -> bool {
        let claim = self.api.get::<PersistentVolumeClaim>(&host.name);
        claim.is_some_and(super::capi::is_deleted) && !host.pod.reported.has_node()
    }

    /// Returns whether the member is on record, with a volume that has not been deleted, and a pod that has an address.
    pub fn keeps_its_volume(&self, host: &Host) -> bool {
        self.is_managed(&host.name) && self.can_mount(host) && host.pod.reported.has_node()
    }

    /// Returns whether a new pod could mount the host's volume.
    pub fn can_mount(&self, host: &Host) -> bool {
        let claim = self.api.get::<PersistentVolumeClaim>(&host.name);
        !host.is_node_lost() && claim.is_some_and(|claim| !super::capi::is_deleted(claim))
    }

    pub(super) fn perform_pods(&mut self, task: Task, name: &str) {
        let at = self.hosts.iter().position(|host| host.name == name);
        let host = || at.expect("a task goes with its host");
        match task {
            Task::SyncStatefulSet => self.sync_stateful_set(host()),
            Task::StartContainer => self.start_container(host()),
            Task::StopPod => self.stop_pod(host()),
            Task::SyncSecret => self.sync_secret(host()),
            Task::Report(state) => self.report_pod(host(), state),
            Task::Evict => self.api.delete::<Pod>(&pod_name(name), self.now),
            Task::RemoveClaim => {
                self.api.remove::<PersistentVolumeClaim>(name);
                self.wipe_volume(host());
            }
            Task::RemoveSpareClaim => {
                self.api.remove::<PersistentVolumeClaim>(name);
            }
            Task::Forget => {
                self.hosts.remove(host());
            }
            Task::AdvanceRestorer(state) => self.advance_restorer(host(), state),
            Task::EvictRestorer => self.api.delete::<Pod>(&Restorer::pod_name(name), self.now),
            Task::RemoveRestorer => self.remove_restorer(host()),
            Task::RollDeployment => self.roll_deployment(name),
            Task::ReportApiServers => self.report_api_servers(),
        }
    }
}
