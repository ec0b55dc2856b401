//! A member's pod, as the StatefulSet's controller and a kubelet run it.

use std::net::IpAddr;

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetStatus};
use k8s_openapi::api::core::v1::{ConfigMap, Container, Pod, PodSpec, PodStatus, Secret};
use kube::ResourceExt;
use quorate::api::network::host_of;
use quorate::fingerprint::fingerprint;
use quorate::objects;
use serde_json::{Value, json};

use super::{FORMATION_LABEL, Task, pod_name};
use crate::checker;
use crate::model::World;
use crate::model::capi::is_deleted;
use crate::model::desired::HostSpec;
use crate::model::etcd::Etcd;
use crate::model::hosts::{Defect, Host, JoinConfig, Phase};

const REVISION_LABEL: &str = "controller-revision-hash";

/// What the status of a member's pod can say.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PodState {
    /// There is no pod, or it has no status yet.
    #[default]
    New,
    Unschedulable,
    LacksImage,
    /// The pod's Secret or ConfigMap is missing.
    LacksConfig,
    Crashed,
    /// etcd has exited, since its volume is empty and it finds no cluster to join.
    FindsNoCluster,
    Running,
    Ready,
    NodeLost,
}

impl PodState {
    pub fn has_node(self) -> bool {
        !matches!(self, Self::New | Self::Unschedulable)
    }

    pub(super) fn status(self) -> PodStatus {
        let status = match self {
            Self::New => json!({"phase": "Pending"}),
            Self::Unschedulable => {
                let condition =
                    json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
                json!({"phase": "Pending", "conditions": [condition]})
            }
            Self::LacksImage => pending("ErrImagePull"),
            Self::LacksConfig => pending("CreateContainerConfigError"),
            Self::Crashed => crashed("etcd has failed"),
            Self::FindsNoCluster => {
                crashed("discovery failed: cannot fetch cluster info from peer urls")
            }
            Self::Running | Self::NodeLost => running(false),
            Self::Ready => running(true),
        };
        serde_json::from_value(status).expect("this is a pod's status")
    }
}

fn with_container(phase: &str, is_ready: bool, container: Value) -> Value {
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
    json!({"phase": phase, "podIP": "203.0.113.1", "conditions": [ready], "containerStatuses": [container]})
}

fn pending(reason: &str) -> Value {
    with_container(
        "Pending",
        false,
        json!({"name": "etcd", "state": {"waiting": {"reason": reason}}}),
    )
}

fn running(is_ready: bool) -> Value {
    with_container(
        "Running",
        is_ready,
        json!({"name": "etcd", "ready": is_ready, "state": {"running": {}}}),
    )
}

fn crashed(message: &str) -> Value {
    let container = json!({
        "name": "etcd",
        "restartCount": 1,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "message": message}},
    });
    with_container("Running", false, container)
}

/// Returns a hash of the template that a StatefulSet has now.
fn template_hash(set: &StatefulSet) -> String {
    fingerprint(&json!(set.spec.as_ref().map(|spec| &spec.template)))
}

/// Returns the hash of the template that the StatefulSet's controller has last seen.
fn revision(set: &StatefulSet) -> Option<&String> {
    set.status.as_ref()?.update_revision.as_ref()
}

fn is_observed(set: &StatefulSet) -> bool {
    set.status
        .as_ref()
        .is_some_and(|status| status.observed_generation == set.metadata.generation)
}

fn is_current(pod: &Pod, set: Option<&StatefulSet>) -> bool {
    set.is_some_and(|set| {
        objects::is_owned_by(pod, set) && pod.labels().get(REVISION_LABEL) == revision(set)
    })
}

/// Returns whether a pod is outdated or has lost its StatefulSet. Only the policy `Parallel` replaces one that is not ready.
fn is_to_be_deleted(host: &Host, pod: &Pod, set: Option<&StatefulSet>) -> bool {
    let Some(owner) = set.filter(|set| objects::is_owned_by(pod, *set)) else {
        return true;
    };
    let policy = owner
        .spec
        .as_ref()
        .and_then(|spec| spec.pod_management_policy.as_deref());
    !is_current(pod, set) && (policy == Some("Parallel") || host.pod.reported == PodState::Ready)
}

/// Returns the container that runs etcd in a StatefulSet's pods.
pub fn etcd_container(set: &StatefulSet) -> Option<&Container> {
    let pod = set.spec.as_ref()?.template.spec.as_ref()?;
    pod.containers.first()
}

fn advertised_address(set: &StatefulSet) -> Option<IpAddr> {
    let container = etcd_container(set)?;
    let mut arguments = container.args.iter().flatten();
    let url =
        arguments.find_map(|argument| argument.strip_prefix("--initial-advertise-peer-urls="))?;
    host_of(url).parse().ok()
}

impl World {
    /// Returns whether the member has a pod that is neither being deleted nor about to be.
    pub fn has_lasting_pod(&self, host: &Host) -> bool {
        let pod = self.api.get::<Pod>(&pod_name(&host.name));
        let set = self.api.get::<StatefulSet>(&host.name);
        set.is_some_and(is_observed)
            && pod.is_some_and(|pod| !is_deleted(pod) && is_current(pod, set))
    }

    pub(super) fn member_pod_tasks(
        &self,
        host: &Host,
        set: Option<&StatefulSet>,
        pod: Option<&Pod>,
        mut add: impl FnMut(Task),
    ) {
        let has_work = match pod {
            Some(pod) => !is_deleted(pod) && is_to_be_deleted(host, pod, set),
            None => set.is_some(),
        };
        if has_work || set.is_some_and(|set| !is_observed(set)) {
            add(Task::SyncStatefulSet);
        }
        let Some(pod) = pod else {
            return;
        };
        let reported = host.pod.reported;
        if is_deleted(pod) {
            // A pod on a Node that is down stays until its kubelet is back.
            if !host.is_node_lost() || !reported.has_node() {
                return add(Task::StopPod);
            }
        } else if host.is_node_lost() && reported == PodState::NodeLost {
            add(Task::Evict);
        }
        match self.pod_state(host) {
            None => add(Task::StartContainer),
            Some(state) if state != reported => add(Task::Report(state)),
            Some(_) => {}
        }
        if host.join_config().is_some()
            && !host.is_node_lost()
            && let Some(secret) = self.api.get::<Secret>(&host.name)
            && secret.metadata.resource_version != host.pod.secret_version
        {
            add(Task::SyncSecret);
        }
    }

    /// Returns the state that the member's pod is in, or `None` if its container can start.
    fn pod_state(&self, host: &Host) -> Option<PodState> {
        if !host.pod.reported.has_node() && !self.can_mount(host) {
            return Some(PodState::Unschedulable);
        }
        if host.is_node_lost() {
            return Some(PodState::NodeLost);
        }
        if host.join_config().is_some() {
            return Some(self.running_state(host));
        }
        if host.host_spec.typo {
            return Some(PodState::LacksImage);
        }
        let Some(join_config) = self.read_pod_config(host) else {
            return Some(PodState::LacksConfig);
        };
        if host.defect == Some(Defect::EtcdFails) {
            return Some(PodState::Crashed);
        }
        let can_start = match host.member_ref {
            Some((cluster, id)) => {
                let etcd = &self.clusters[cluster];
                etcd.member(id).is_some() && etcd.admits(host.host_spec.version)
            }
            // A peer would tell a wiped founder that it has had data.
            None if join_config.token.is_some() => {
                !host.pod.is_wiped || !self.has_running_peer(host)
            }
            None if self.member_to_join(host, &join_config).is_some() => true,
            None => return Some(PodState::FindsNoCluster),
        };
        if can_start {
            None
        } else {
            Some(PodState::Crashed)
        }
    }

    fn has_running_peer(&self, host: &Host) -> bool {
        self.hosts.iter().any(|peer| {
            peer.name != host.name && peer.partition == host.partition && peer.can_run()
        })
    }

    /// Has a wiped founder start its cluster again, with the same ids and no data.
    fn start_empty_cluster(&mut self, at: usize) -> Option<()> {
        let host = &self.hosts[at];
        let join_config = host.join_config()?;
        let etcd = Etcd::new(
            join_config.token.as_ref()?,
            &join_config.members,
            host.host_spec.version,
        );
        let id = etcd
            .members
            .iter()
            .find(|member| member.name == host.name)?
            .id;
        self.hosts[at].member_ref = Some((self.clusters.len(), id));
        self.clusters.push(etcd);
        Some(())
    }

    /// Returns what etcd's `/readyz` makes of a container that has started.
    fn running_state(&self, host: &Host) -> PodState {
        // A member that has been removed exits.
        let (Some((cluster, id)), Some(member)) = (host.member_ref, self.member_of(host)) else {
            return PodState::Crashed;
        };
        let etcd = &self.clusters[cluster];
        if etcd.read(id).is_ok() && !etcd.has_alarm("CORRUPT") && !member.defragmenting {
            PodState::Ready
        } else {
            PodState::Running
        }
    }

    fn read_pod_config(&self, host: &Host) -> Option<JoinConfig> {
        let settings = self.api.get::<ConfigMap>(&host.name)?.data.as_ref()?;
        JoinConfig::new(
            &host.name,
            host.pod.address?,
            |file| self.secret_text(&host.name, file).map(String::from),
            |name| settings.get(name).map(String::as_str),
        )
    }

    pub(super) fn sync_stateful_set(&mut self, at: usize) {
        let name = self.hosts[at].name.clone();
        if self.api.get(&name).is_some_and(|set| !is_observed(set)) {
            self.api.edit(&name, |set: &mut StatefulSet| {
                set.status = Some(StatefulSetStatus {
                    observed_generation: set.metadata.generation,
                    update_revision: Some(template_hash(set)),
                    ..StatefulSetStatus::default()
                });
            });
        }
        let set = self.api.shared::<StatefulSet>(&name);
        match (self.api.get::<Pod>(&pod_name(&name)), set) {
            (None, Some(set)) => self.create_pod(at, &set),
            (Some(pod), set) if is_to_be_deleted(&self.hosts[at], pod, set.as_deref()) => {
                self.api.delete::<Pod>(&pod_name(&name), self.now);
            }
            _ => {}
        }
    }

    /// Makes a pod whose spec has only etcd's arguments, since a whole one is slow to copy.
    fn create_pod(&mut self, at: usize, set: &StatefulSet) {
        let host = &mut self.hosts[at];
        let template = set
            .spec
            .as_ref()
            .and_then(|spec| spec.template.metadata.clone());
        let container = Container {
            args: etcd_container(set).and_then(|container| container.args.clone()),
            ..Container::default()
        };
        let mut pod = Pod {
            metadata: template.unwrap_or_default(),
            spec: Some(PodSpec {
                containers: vec![container],
                ..PodSpec::default()
            }),
            ..Pod::default()
        };
        pod.metadata.name = Some(pod_name(&host.name));
        pod.metadata.owner_references = Some(vec![objects::reference(set, true)]);
        pod.labels_mut().insert(
            REVISION_LABEL.into(),
            revision(set).cloned().unwrap_or_default(),
        );
        host.host_spec = HostSpec::of_stateful_set(set, host.host_spec.template)
            .expect("a StatefulSet runs etcd");
        host.pod.address = advertised_address(set);
        host.pod.formation = pod
            .labels()
            .get(FORMATION_LABEL)
            .cloned()
            .unwrap_or_default();
        self.api.create(pod, self.now);
    }

    pub(super) fn start_container(&mut self, at: usize) {
        let Some(join_config) = self.read_pod_config(&self.hosts[at]) else {
            return;
        };
        self.give_config(at, join_config);
        let host = &self.hosts[at];
        match host.member_ref {
            None if host.pod.is_wiped
                && host
                    .join_config()
                    .is_some_and(|config| config.token.is_some()) =>
            {
                let name = host.name.clone();
                checker::pods::empty_cluster(self, &name);
                self.start_empty_cluster(at);
            }
            None => self.start_etcd(at),
            Some((cluster, id)) => {
                if let Some(member) = self.clusters[cluster].member_mut(id) {
                    member.version = host.host_spec.version;
                }
            }
        }
        self.report_pod(at, PodState::Running);
    }

    /// Gives a running member its new certificates. etcd reads the CAs only when it starts.
    pub(super) fn sync_secret(&mut self, at: usize) {
        let host = &self.hosts[at];
        let Some(mut join_config) = host.join_config().cloned() else {
            return;
        };
        // Only the certificates count, so the ConfigMap need not be there.
        let read = JoinConfig::new(
            &host.name,
            join_config.address,
            |file| self.secret_text(&host.name, file).map(String::from),
            |_| Some("unused=https://192.0.2.0:2380"),
        );
        let read = read.expect("a member's Secret has its certificates");
        join_config.ca = join_config.ca.with_certificate_of(&read.ca);
        join_config.peer_ca = join_config.peer_ca.with_certificate_of(&read.peer_ca);
        join_config.expiry = read.expiry;
        self.give_config(at, join_config);
    }

    fn give_config(&mut self, at: usize, join_config: JoinConfig) {
        checker::pods::certificates(self, &join_config);
        let secret = self.api.get::<Secret>(&join_config.name);
        let host = &mut self.hosts[at];
        host.pod.secret_version = secret.and_then(ResourceExt::resource_version);
        host.pod.has_expired = join_config.expiry <= self.now;
        host.phase = Phase::Enrolled(join_config);
    }

    pub(super) fn stop_pod(&mut self, at: usize) {
        let host = &mut self.hosts[at];
        host.phase = Phase::Booting;
        host.pod.reported = PodState::New;
        self.api.remove::<Pod>(&pod_name(&host.name));
    }

    pub(super) fn report_pod(&mut self, at: usize, state: PodState) {
        let host = &mut self.hosts[at];
        host.pod.reported = state;
        host.pod.reported_since = self.now;
        self.api.edit(&pod_name(&host.name), |pod: &mut Pod| {
            pod.status = Some(state.status())
        });
    }
}
