//! The control plane that uses this etcd: which members its API servers know, and what they need from us.

mod client;
mod knowledge;
mod plan;
mod rotation;
mod status;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use crate::api::capi::{Cluster, Machine};
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::kubeadm::{KubeadmConfig, KubeadmControlPlane};
use crate::api::names;
use crate::controllers::Error;
use crate::etcd::member::MemberList;
use crate::machines::Machines;
use crate::machines::provider::ProviderError;
use crate::objects::{self, Namespace};
use crate::pki::Authority;
pub use client::{Client, KnownEndpoints};
pub use plan::{delete_stranded, lacks_endpoints, note_clients, note_list, repair, set_endpoints};
pub use status::condition;

pub struct ControlPlane {
    pub kubeadm: Option<KubeadmControlPlane>,
    pub hosted: Option<QuorateHostedControlPlane>,
    pub machines: Vec<Machine>,
    /// The Machines that have bootstrap data.
    pub clients: Vec<Client>,
    /// Whether one of its Machines has yet to join, or is being deleted.
    changing: bool,
}

impl ControlPlane {
    pub async fn read(
        cluster: &Cluster,
        machines: &Machines<'_>,
        ca: Option<&Authority>,
    ) -> Result<Self, Error> {
        let namespace = machines.namespace;
        let name = cluster.name_any();
        let kubeadm = match cluster
            .spec
            .control_plane_ref
            .as_ref()
            .filter(|reference| reference.is::<KubeadmControlPlane>())
        {
            // Resolving a kind has it watched.
            Some(reference) => match machines.providers.resolve(namespace, reference).await {
                Ok(_) => namespace.objects().get(&reference.name).await?,
                Err(ProviderError::Api(error)) => return Err(error.into()),
                Err(_) => None,
            },
            None => None,
        };
        let hosted = match cluster
            .spec
            .control_plane_ref
            .as_ref()
            .filter(|reference| reference.is::<QuorateHostedControlPlane>())
        {
            Some(reference) => namespace.objects().get(&reference.name).await?,
            None => None,
        };
        let selector = [
            (names::CLUSTER_NAME_LABEL, Some(name.as_str())),
            (names::CONTROL_PLANE_LABEL, None),
        ];
        let machines = namespace.objects::<Machine>().list(&selector).await?;
        let clients = try_join_all(
            machines
                .iter()
                .filter(|machine| !machine.has_stacked_etcd())
                .cloned()
                .map(|machine| client(namespace, machine, ca)),
        )
        .await?;
        let changing = clients.iter().any(|client| {
            client
                .as_ref()
                .is_none_or(|client| client.is_deleting() || !client.has_joined())
        });
        Ok(Self {
            kubeadm,
            hosted,
            machines,
            clients: clients.into_iter().flatten().collect(),
            changing,
        })
    }

    /// Adds what followers have reported to what they are known to know.
    pub fn add_follower_reports(&mut self, member_list: &MemberList) {
        for report in member_list.endpoint_followers() {
            if let Some(index) = client::author(&self.clients, &report) {
                self.clients[index].learn(&report.members, member_list);
            }
        }
    }
}

/// A Machine's bootstrap data is read once. It alone tells which members and which certificate its host was given.
async fn client(
    namespace: &Namespace,
    machine: Machine,
    ca: Option<&Authority>,
) -> Result<Option<Client>, Error> {
    if let Some(stored) = KnownEndpoints::stored(&machine) {
        return Ok(Some(Client::new(machine, stored, true)));
    }
    let bootstrap = &machine.spec.bootstrap;
    let Some(name) = bootstrap
        .data_secret_name
        .as_deref()
        .or(machine.bootstrap_name())
    else {
        return Ok(None);
    };
    let data = namespace
        .objects::<Secret>()
        .get(name)
        .await?
        .map(|secret| objects::text(&secret, "value"));
    if data.is_none() && bootstrap.data_secret_name.is_none() {
        return Ok(None);
    }
    let config = match bootstrap
        .config_ref
        .as_ref()
        .filter(|reference| reference.is::<KubeadmConfig>())
    {
        Some(reference) => {
            namespace
                .objects::<KubeadmConfig>()
                .get(&reference.name)
                .await?
        }
        None => None,
    };
    let knowledge = KnownEndpoints::from_bootstrap_data(
        &data.unwrap_or_default(),
        config.as_ref().map(|config| config.spec.endpoints()),
        ca,
    );
    // Without the CA its certificate cannot be found, so this is not the last word.
    Ok(Some(Client::new(machine, knowledge, ca.is_none())))
}
