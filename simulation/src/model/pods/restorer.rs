//! The pod that fills a volume in a restore, from a snapshot that it is sent or from a survivor's volume.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;

use super::{PodHost, PodState, Task};
use crate::checker;
use crate::model::World;
use crate::model::capi::is_deleted;
use crate::model::etcd::{Etcd, Version};
use crate::model::hosts::Host;
use crate::model::restore::SnapshotData;

const SUFFIX: &str = "-restore";

#[derive(Clone)]
pub struct Restorer {
    pub state: RestorerState,
    /// The host whose volume the pod reads, if it gets no snapshot.
    pub survivor: Option<String>,
    /// The version of etcdutl, unless its image does not exist.
    version: Option<Version>,
    token: String,
    bump: i64,
    /// The pod's Node has gone down under it.
    is_interrupted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RestorerState {
    New,
    Unschedulable,
    Receiving,
    LacksImage,
    Failed,
    Succeeded,
}

impl Restorer {
    fn of(pod: &Pod) -> Option<Self> {
        let spec = pod.spec.as_ref()?;
        let etcdutl = spec.containers.first()?;
        let flag = |prefix| {
            etcdutl
                .args
                .iter()
                .flatten()
                .find_map(|argument| argument.strip_prefix(prefix))
        };
        let source = spec
            .volumes
            .iter()
            .flatten()
            .find(|volume| volume.name == "source")?;
        let (image, tag) = etcdutl.image.as_ref()?.split_once(':')?;
        let version = Version::parse(tag.strip_suffix("-0")?)?;
        Some(Self {
            state: RestorerState::New,
            survivor: source
                .persistent_volume_claim
                .as_ref()
                .map(|claim| claim.claim_name.clone()),
            version: (!image.ends_with("ecoh")).then_some(version),
            token: flag("--initial-cluster-token=")?.into(),
            bump: flag("--bump-revision=")?.parse().ok()?,
            is_interrupted: false,
        })
    }

    pub fn pod_name(host: &str) -> String {
        format!("{host}{SUFFIX}")
    }

    fn has_node(&self) -> bool {
        !matches!(
            self.state,
            RestorerState::New | RestorerState::Unschedulable
        )
    }
}

impl PodHost {
    pub fn is_receiving(&self) -> bool {
        let restorer = self.restorer.as_ref();
        restorer.is_some_and(|restorer| {
            restorer.state == RestorerState::Receiving && !restorer.is_interrupted
        })
    }

    pub fn interrupt_restorer(&mut self) {
        if let Some(restorer) = &mut self.restorer {
            restorer.is_interrupted |= restorer.state == RestorerState::Receiving;
        }
    }
}

impl World {
    pub(in crate::model) fn accept_restorer(&mut self, pod: &Pod) {
        let restorer = Restorer::of(pod).expect("a restore's pod runs etcdutl");
        self.edit_host(pod.name_any().trim_end_matches(SUFFIX), |host| {
            host.pod.restorer = Some(restorer);
            host.data = None;
        });
    }

    pub(super) fn restorer_task(&self, host: &Host) -> Option<Task> {
        let restorer = host.pod.restorer.as_ref()?;
        if self
            .api
            .get::<Pod>(&Restorer::pod_name(&host.name))
            .is_none_or(is_deleted)
        {
            return (!host.is_node_lost() || !restorer.has_node()).then_some(Task::RemoveRestorer);
        }
        if host.is_node_lost() && restorer.state == RestorerState::Receiving {
            return Some(Task::EvictRestorer);
        }
        let next = self.next_restorer_state(host, restorer)?;
        (next != restorer.state).then_some(Task::AdvanceRestorer(next))
    }

    fn next_restorer_state(&self, host: &Host, restorer: &Restorer) -> Option<RestorerState> {
        if !restorer.has_node() {
            let has_source = match &restorer.survivor {
                Some(name) => self
                    .host(name)
                    .is_some_and(|survivor| self.can_mount(survivor)),
                None => true,
            };
            if !has_source || !self.can_mount(host) {
                return Some(RestorerState::Unschedulable);
            }
            if restorer.survivor.is_none() {
                return Some(RestorerState::Receiving);
            }
        } else if restorer.state != RestorerState::Receiving {
            return None;
        } else if restorer.is_interrupted {
            return Some(RestorerState::Failed);
        } else if host.data.is_none() {
            return None;
        }
        if restorer.version.is_none() {
            return Some(RestorerState::LacksImage);
        }
        Some(match self.restorer_source(host, restorer) {
            Some(_) => RestorerState::Succeeded,
            None => RestorerState::Failed,
        })
    }

    fn restorer_source(&self, host: &Host, restorer: &Restorer) -> Option<SnapshotData> {
        match &restorer.survivor {
            Some(name) => self.data_on(self.hosts.iter().position(|host| host.name == *name)?),
            None => host.data.clone(),
        }
    }

    pub(super) fn advance_restorer(&mut self, at: usize, state: RestorerState) {
        if state == RestorerState::Succeeded {
            self.run_etcdutl(at);
        }
        let host = &mut self.hosts[at];
        if let Some(restorer) = &mut host.pod.restorer {
            restorer.state = state;
        }
        let parse = |status| serde_json::from_value(status).expect("this is a pod's status");
        let status = match state {
            RestorerState::New => PodState::New.status(),
            RestorerState::Unschedulable => PodState::Unschedulable.status(),
            RestorerState::LacksImage => PodState::LacksImage.status(),
            RestorerState::Receiving => parse(
                json!({"phase": "Pending", "initContainerStatuses": [{"state": {"running": {}}}]}),
            ),
            RestorerState::Failed => parse(json!({"phase": "Failed"})),
            RestorerState::Succeeded => parse(json!({"phase": "Succeeded"})),
        };
        self.api
            .edit(&Restorer::pod_name(&host.name), |pod: &mut Pod| {
                pod.status = Some(status)
            });
    }

    /// Leaves a cluster of one on the volume.
    fn run_etcdutl(&mut self, at: usize) -> Option<()> {
        let host = &self.hosts[at];
        let restorer = host.pod.restorer.clone()?;
        let data = self.restorer_source(host, &restorer)?;
        let address = self.pods.entry(&host.name)?.address?;
        let mut etcd = Etcd::new(
            &restorer.token,
            &[(host.name.clone(), address)],
            restorer.version?,
        );
        etcd.restore(&data, data.revision + restorer.bump);
        self.hosts[at].member_ref = Some((self.clusters.len(), etcd.members[0].id));
        self.clusters.push(etcd);
        if let Some(survivor) = &restorer.survivor {
            checker::pods::volume_read(self, survivor);
        }
        Some(())
    }

    pub(super) fn remove_restorer(&mut self, at: usize) {
        let host = &mut self.hosts[at];
        host.pod.restorer = None;
        self.api.remove::<Pod>(&Restorer::pod_name(&host.name));
    }
}
