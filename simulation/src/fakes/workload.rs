//! The requests to a workload cluster, served from `model::kubernetes`.

use async_trait::async_trait;
use kube::Client;
use quorate::api::control_plane::kubeadm::Taint;
use quorate::workload::WorkloadApi;
use quorate::workload::addons::AddonObject;
use quorate::workload::node_list::{Access, NodeList, NodeQuery, WorkloadError};
use quorate::workload::survey::{ObjectId, Renewal, Survey, SurveyQuery};

use super::crypto::signer_id;
use super::{Verb, request};
use crate::checker;
use crate::model::certificates::Trust;
use crate::model::{self, SECOND, World};

pub struct FakeWorkload;

#[async_trait]
impl WorkloadApi for FakeWorkload {
    fn fresh(&self) -> Box<dyn WorkloadApi> {
        Box::new(Self)
    }

    async fn list_nodes(
        &self,
        access: &Access,
        focus: &NodeQuery,
    ) -> Result<NodeList, WorkloadError> {
        api_request(Verb::Read, access, |world| {
            world.list_nodes(focus.lapse.is_some())
        })
    }

    async fn apply_addon(
        &self,
        access: &Access,
        objects: &[AddonObject],
    ) -> Result<Vec<String>, WorkloadError> {
        let mut written = Vec::new();
        for object in objects {
            let key = format!("{} {}", object.kind, object.name);
            if model::with(|world| is_up_to_date(world, &key, object)) {
                continue;
            }
            api_request(Verb::Write, access, |world| {
                checker::addon(world, object);
                world
                    .kubernetes
                    .objects
                    .insert(key.clone(), object.object().into());
            })?;
            written.push(key);
        }
        // One request stands for the reads of all the add-on's objects.
        api_request(Verb::Read, access, |_| written)
    }

    async fn delete_node(&self, access: &Access, name: &str) -> Result<(), WorkloadError> {
        api_request(Verb::Write, access, |world| {
            if let Some(machine) = name.strip_prefix("node-")
                && let Some(host) = world.host_mut(machine)
            {
                host.kube.node_ready = None;
            }
        })
    }

    /// The model's Nodes never lose their labels.
    async fn mark_node(&self, access: &Access, _: &str, _: &[Taint]) -> Result<(), WorkloadError> {
        api_request(Verb::Write, access, |_| ())
    }

    /// The model has no pods to evict.
    async fn drain_node(
        &self,
        access: &Access,
        name: &str,
        _: &[ObjectId],
    ) -> Result<(), WorkloadError> {
        api_request(Verb::Write, access, |world| {
            let now = world.now;
            world.edit_host(name.trim_start_matches("node-"), |host| {
                host.kube.drained = Some(now)
            });
        })
    }

    async fn uncordon_node(&self, access: &Access, name: &str) -> Result<(), WorkloadError> {
        api_request(Verb::Write, access, |world| {
            world.edit_host(name.trim_start_matches("node-"), |host| {
                host.kube.drained = None
            });
        })
    }

    /// The model has no workers, pods or tokens.
    async fn survey(&self, access: &Access, _: &SurveyQuery) -> Result<Survey, WorkloadError> {
        api_request(Verb::Read, access, |_| Survey {
            has_root_ca: true,
            ..Survey::default()
        })
    }

    async fn renew(&self, access: &Access, _: &Renewal) -> Result<(), WorkloadError> {
        api_request(Verb::Write, access, |_| ())
    }

    async fn connect(&self, access: &Access) -> Result<Client, WorkloadError> {
        Err(WorkloadError::Refused(
            access.network.url(),
            "this request is not simulated".into(),
        ))
    }

    async fn keep(&self, _: &Access, _: Option<Client>) {}
}

fn is_up_to_date(world: &World, key: &str, object: &AddonObject) -> bool {
    let live = world.kubernetes.objects.get(key);
    live.map_or(!object.is_wanted, |live| object.is_met_by(live))
}

fn api_request<T>(
    verb: Verb,
    access: &Access,
    serve: impl FnOnce(&mut World) -> T,
) -> Result<T, WorkloadError> {
    let silent = || WorkloadError::Silent(access.network.url());
    request(verb, silent, |world| match world.api_server_ca() {
        Some(ca) if !world.script.all_unreachable => {
            if !ca.can_connect(&Trust::new(&signer_id(&access.ca), &access.ca.bundle())) {
                return Err(WorkloadError::Tls(
                    access.network.url(),
                    "another CA".into(),
                ));
            }
            Ok(serve(world))
        }
        _ => {
            let wait = world.random.of([10, 5 * SECOND]);
            world.pass_time(wait);
            Err(silent())
        }
    })
}
