//! A QuorateControlPlane's hosts as Kubernetes knows them: components, Nodes, and what Cluster API makes of those.
//!
//! A Node says what its kubelet last reported, through the API server on its own host.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;

use kube::ResourceExt;
use quorate::api::capi::{Cluster, Machine, MachineCondition, NodeRef};
use quorate::api::control_plane::QuorateControlPlane;
use quorate::etcd::member::Change;
use quorate::workload::node_list::{Drain, Node, NodeList};
use serde_json::Value;

use super::capi::{CLUSTER, CONTROL_PLANE, is_deleted};
use super::certificates::{ClusterKeys, Trust};
use super::desired::Subject;
use super::hosts::Host;
use super::{Time, World, timestamp};

/// The address of the user's own etcd.
pub const EXTERNAL_ETCD: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 51, 100, 1));
const API_SERVER_KEY: &str = "/quorate/api-server";
const HOOK_STAGE: &str = "WaitingForPreTerminateHook";

#[derive(Clone, Default)]
pub struct Kubernetes {
    /// What the controller has put into the workload cluster, by kind and name.
    pub objects: BTreeMap<String, Rc<Value>>,
    /// The user's own etcd does not answer.
    pub external_etcd_down: bool,
}

/// One host's Kubernetes components, and its Node.
#[derive(Clone, Default)]
pub struct KubernetesHost {
    pub keys: ClusterKeys,
    /// Its relay takes the API server's port until its components start.
    pub stands_in: bool,
    /// Its components have started since it booted.
    pub started: bool,
    /// Its scheduler crashes for good.
    pub broken: bool,
    /// Whether its Node says that all its pods are ready, once it has one.
    pub node_ready: Option<bool>,
    /// Its API server uses the other hosts' members, and its Node says so.
    on_trial: bool,
    reported_on_trial: bool,
    /// Since when the controller has had its Node drained.
    pub drained: Option<Time>,
    /// Its Lease is old.
    lapsed: bool,
    /// When the cluster gave up on hearing from its kubelet.
    silent: Option<Time>,
}

impl KubernetesHost {
    /// Returns whether the Node says something other than the kubelet would now.
    fn is_node_stale(&self) -> bool {
        self.node_ready != Some(!self.broken)
            || self.lapsed
            || self.silent.is_some()
            || self.reported_on_trial != self.on_trial
    }

    fn update_node(&mut self) {
        self.node_ready = Some(!self.broken);
        self.lapsed = false;
        self.silent = None;
        self.reported_on_trial = self.on_trial;
    }

    pub fn seems_to_answer(&self) -> bool {
        self.node_ready.is_some() && self.silent.is_none()
    }

    pub fn seems_to_serve(&self) -> bool {
        self.seems_to_work() && !self.reported_on_trial
    }

    /// Returns whether its Node says that all its pods are ready, on whichever members.
    pub fn seems_to_work(&self) -> bool {
        self.node_ready == Some(true) && self.silent.is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    Start,
    /// The API server restarts on its own member, which now votes.
    EndTrial,
    /// The host stops its API server, at the controller's request.
    StopApiServer,
    Report,
    ExpireLease,
    MarkNodeUnknown,
    Initialize,
    SetNodeRef,
    /// A MachineHealthCheck marks the Machine as unhealthy.
    FailHealthCheck,
    Drain,
}

pub fn is_drained(machine: &Machine) -> bool {
    machine
        .condition("Deleting", "True")
        .is_some_and(|condition| condition.reason == HOOK_STAGE)
}

impl World {
    fn reaches_etcd(&self, host: &Host) -> bool {
        match host.member_ref {
            _ if self.desired.subject == Subject::External => {
                host.partition == 0 && !self.kubernetes.external_etcd_down
            }
            _ if host.subject == Subject::External => {
                let client = self.client(&host.name);
                client.is_some_and(|client| self.reachable_member(client).is_some())
            }
            Some(_) if host.is_foreign => self.votes(host),
            Some((at, _)) if host.kube.on_trial || self.is_learner(host) => {
                let etcd = &self.clusters[at];
                let listed = |address| {
                    host.join_config().is_some_and(|join_config| {
                        join_config
                            .members
                            .iter()
                            .any(|(_, listed)| *listed == address)
                    })
                };
                etcd.voters().any(|voter| {
                    listed(voter.address)
                        && voter.partition == host.partition
                        && etcd.read(voter.id).is_ok()
                })
            }
            Some((at, id)) => {
                let awaited = host
                    .join_config()
                    .filter(|join_config| join_config.floor.is_some())
                    .and_then(|join_config| join_config.token.as_ref());
                let mark = self.clusters[at]
                    .read(id)
                    .ok()
                    .and_then(|keys| keys.get("/quorate/formation"));
                mark.is_some() && (awaited.is_none() || awaited == mark)
            }
            None => false,
        }
    }

    fn is_learner(&self, host: &Host) -> bool {
        self.member_of(host).is_some_and(|member| member.learner)
    }

    /// Returns whether a host's own member answers a read, as only a voter with a quorum does.
    fn votes(&self, host: &Host) -> bool {
        host.member_ref
            .is_some_and(|(at, id)| self.clusters[at].read(id).is_ok())
    }

    /// Returns the request to stop a host's API server, less its first word, if the host has yet to answer it.
    fn stop_request(&self, host: &Host) -> Option<&str> {
        let (at, id) = host.member_ref?;
        let request = self.clusters[at]
            .keys
            .get(API_SERVER_KEY)?
            .strip_prefix("stop ")?;
        let can_answer = self.votes(host) && self.clusters[at].alarms.is_empty();
        (can_answer && request.starts_with(&format!("{id:x} "))).then_some(request)
    }

    pub fn has_api(&self, host: &Host) -> bool {
        host.kube.started
            && !host.off
            && !host.destroyed
            && !host.host_spec.bad_flag
            && self.reaches_etcd(host)
    }

    pub fn serves(&self, host: &Host) -> bool {
        self.has_api(host) && !host.kube.broken
    }

    /// Returns a host to which the endpoint leads.
    pub fn api_server(&self) -> Option<&Host> {
        self.hosts.iter().find(|host| self.has_api(host))
    }

    /// Returns the cluster's CA as the API server has it to which the endpoint leads.
    pub fn api_server_ca(&self) -> Option<Trust> {
        match self.api_server() {
            Some(host) => Some(host.kube.keys.ca.clone()),
            None => self.pods.api_server_ca().map(Trust::only),
        }
    }

    pub fn list_nodes(&self, reads_leases: bool) -> NodeList {
        self.hosts
            .iter()
            .filter_map(|host| describe_node(host, reads_leases))
            .collect()
    }

    pub(super) fn kubernetes_tasks(&self, mut add: impl FnMut(Task, &str)) {
        let Some(control_plane) = self.api.get::<QuorateControlPlane>(CONTROL_PLANE) else {
            return;
        };
        let status = control_plane.status.as_ref();
        let says_initialized = status
            .is_some_and(|status| status.initialization.control_plane_initialized == Some(true));
        if says_initialized && !self.is_cluster_initialized() {
            add(Task::Initialize, CLUSTER);
        }
        let api_is_up = self.api_server().is_some();
        for host in self
            .hosts
            .iter()
            .filter(|host| host.subject != Subject::Etcd)
        {
            self.kubelet_tasks(host, api_is_up, |task| add(task, &host.name));
            self.machine_tasks(host, api_is_up, |task| add(task, &host.name));
        }
    }

    fn is_cluster_initialized(&self) -> bool {
        let cluster = self.api.get::<Cluster>(CLUSTER);
        let status = cluster.and_then(|cluster| cluster.status.as_ref());
        status.is_some_and(|status| status.initialization.control_plane_initialized)
    }

    /// Adds what a host's components do next, and what the cluster makes of its Node.
    fn kubelet_tasks(&self, host: &Host, api_is_up: bool, mut add: impl FnMut(Task)) {
        let kube = &host.kube;
        if host.has_booted()
            && !kube.started
            && !host.link.keeps_components_down()
            && self.reaches_etcd(host)
        {
            add(Task::Start);
        }
        if kube.on_trial && self.votes(host) {
            add(Task::EndTrial);
        }
        if self.stop_request(host).is_some() {
            add(Task::StopApiServer);
        }
        if self.has_api(host) {
            if kube.is_node_stale() {
                add(Task::Report);
            }
        } else if kube.node_ready.is_some() {
            if !kube.lapsed {
                add(Task::ExpireLease);
            }
            if kube.silent.is_none() && api_is_up {
                add(Task::MarkNodeUnknown);
            }
        }
    }

    /// Adds what Cluster API does next with a host's Machine.
    fn machine_tasks(&self, host: &Host, api_is_up: bool, mut add: impl FnMut(Task)) {
        let Some(machine) = self.api.get::<Machine>(&host.name) else {
            return;
        };
        if self.is_paused(machine) {
            return;
        }
        let has_node_ref = machine.node_name().is_some();
        if is_deleted(machine) {
            let skips_drain = machine
                .annotations()
                .contains_key("machine.cluster.x-k8s.io/exclude-node-draining");
            let can_drain = api_is_up
                || !has_node_ref
                || skips_drain
                || self.is_cluster_deleted()
                || self.machines_of(host.subject).all(is_deleted);
            if can_drain && !is_drained(machine) {
                add(Task::Drain);
            }
        } else if api_is_up && host.kube.node_ready.is_some() {
            if self.is_cluster_initialized() && !has_node_ref {
                add(Task::SetNodeRef);
            }
            if host.kube.broken && machine.condition("HealthCheckSucceeded", "False").is_none() {
                add(Task::FailHealthCheck);
            }
        }
    }

    pub(super) fn perform_kubernetes(&mut self, task: Task, name: &str) {
        let now = self.now;
        match task {
            Task::Drain => self.set_conditions(name, &[("Deleting", "True", HOOK_STAGE)]),
            Task::FailHealthCheck => {
                self.set_conditions(
                    name,
                    &[
                        ("HealthCheckSucceeded", "False", "Unhealthy"),
                        ("OwnerRemediated", "False", "WaitingForRemediation"),
                    ],
                );
                self.count("host: condemned");
            }
            Task::SetNodeRef => {
                self.set_conditions(name, &[("Ready", "True", "Ready")]);
                self.api.edit(name, |machine: &mut Machine| {
                    machine.status.get_or_insert_default().node_ref = Some(NodeRef {
                        name: format!("node-{name}"),
                    });
                });
            }
            Task::Initialize => self.api.edit(name, |cluster: &mut Cluster| {
                let status = cluster.status.get_or_insert_default();
                status.initialization.control_plane_initialized = true;
            }),
            Task::StopApiServer => self.stop_api_server(name),
            Task::Start => {
                let is_learner = self.host(name).is_some_and(|host| self.is_learner(host));
                self.edit_host(name, |host| {
                    host.kube.started = true;
                    host.kube.on_trial |= is_learner;
                });
            }
            Task::EndTrial => self.edit_host(name, |host| {
                host.kube.started = false;
                host.kube.on_trial = false;
            }),
            Task::ExpireLease => self.edit_host(name, |host| host.kube.lapsed = true),
            Task::MarkNodeUnknown => self.edit_host(name, |host| host.kube.silent = Some(now)),
            Task::Report => self.edit_host(name, |host| host.kube.update_node()),
        }
    }

    /// Sets conditions of a Machine, each given by its type, status and reason.
    fn set_conditions(&mut self, name: &str, conditions: &[(&str, &str, &str)]) {
        self.api.edit(name, |machine: &mut Machine| {
            let list = &mut machine.status.get_or_insert_default().conditions;
            for (kind, status, reason) in conditions {
                list.retain(|old| old.kind != *kind);
                list.push(MachineCondition::new(kind, status, reason, ""));
            }
        });
    }

    fn stop_api_server(&mut self, name: &str) {
        let Some(host) = self.host(name) else { return };
        let Some((cluster, id)) = host.member_ref else {
            return;
        };
        let Some(request) = self.stop_request(host) else {
            return;
        };
        let answer = Change::Put {
            key: API_SERVER_KEY.into(),
            value: format!("stopped {request}"),
        };
        self.clusters[cluster].change(id, &answer, self.now).ok();
        self.edit_host(name, |host| host.kube.started = false);
        self.count("host: API server stopped");
    }
}

/// Returns a host's Node as the product's client describes it, if the host has one.
fn describe_node(host: &Host, reads_leases: bool) -> Option<Node> {
    let pods_are_ready = host.kube.node_ready?;
    let problem = if pods_are_ready {
        None
    } else {
        Some("not ready".to_string())
    };
    let components = [
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
    ];
    Some(Node {
        name: format!("node-{}", host.name),
        created: timestamp(super::EPOCH),
        addresses: host.address.iter().map(IpAddr::to_string).collect(),
        silent: host.kube.silent.map(timestamp),
        lapsed: reads_leases && host.kube.lapsed,
        pods: components.map(|name| (name.into(), problem.clone())).into(),
        on_trial: host.kube.reported_on_trial,
        drain: host.kube.drained.map(|since| Drain {
            since: timestamp(since),
            is_cordoned: true,
            pods: Vec::new(),
        }),
        not_ready: host
            .host_spec
            .no_network
            .then(|| "no network plugin".into()),
        ..Node::default()
    })
}
