//! A change of `spec.etcd` between `stacked` and `dedicated`.
//!
//! While members run on both kinds of host, the control plane's EtcdadmCluster manages them all, and the
//! control plane replaces its Machines as it would with any etcd that is elsewhere. So both directions
//! pass through the same states, and a move can be reverted at any point.

mod plan;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::external_etcd::{EtcdTopology, is_ours};
use super::origin::Origin;
use super::validation::STACKED_VERSION_FIELD;
use crate::api::capi::Machine;
use crate::api::control_plane::QuorateControlPlane;
use crate::api::control_plane::etcd::Dedicated;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::names::{self, ClusterSecret};
use crate::api::settings::SpecError;
use crate::engine::Secrets;
use crate::engine::record::Record;
use crate::machines::MachineObjects;
use crate::objects::{ApiError, Namespace};
pub use plan::{actions, obstacle, progress, quota_change, restrain_planner, steps};

/// The etcd of a control plane whose `spec.etcd` is `stacked` or `dedicated`.
pub struct OwnEtcd {
    /// The name that the control plane's EtcdadmCluster has, or would have.
    pub name: String,
    /// The EtcdadmCluster of that name, whoever made it.
    pub found: Option<EtcdadmCluster>,
    /// `spec.etcd.dedicated`.
    pub dedicated: Option<Dedicated>,
    /// Why the spec, as the user wrote it, is not valid.
    pub disagreement: Option<SpecError>,
    /// Whether the EtcdadmCluster manages the members. If not, the control plane does.
    pub is_delegated: bool,
    /// The record of an EtcdadmCluster that manages the members, during a move.
    pub record: Option<Record>,
    /// Whether an EtcdadmCluster that does not manage the members has no Machine either.
    pub is_empty: bool,
    pub stage: Option<MoveStage>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MoveStage {
    /// The spec says `dedicated`, and the control plane still manages the members.
    HandingOver,
    ToDedicated,
    ToStacked,
    /// The control plane manages the members again, and its EtcdadmCluster has yet to go.
    CleaningUp,
}

impl OwnEtcd {
    pub async fn read(
        object: &QuorateControlPlane,
        secrets: &Secrets,
        machines: &[MachineObjects],
        namespace: &Namespace,
    ) -> Result<Option<Self>, ApiError> {
        let dedicated = object.spec.etcd.dedicated.clone();
        let wants_dedicated = dedicated.is_some();
        if !wants_dedicated && EtcdTopology::of(object) != EtcdTopology::Stacked {
            return Ok(None);
        }
        let name = EtcdTopology::own_cluster_name(object);
        let found: Option<EtcdadmCluster> = namespace.objects().get(&name).await?;
        let exists = found.as_ref().is_some_and(|etcd| is_ours(etcd, object));
        let any_is_stacked = machines
            .iter()
            .any(|parts| parts.machine.has_stacked_etcd());
        let may_be_moving = exists && (any_is_stacked || !wants_dedicated);

        let api = namespace.objects::<Secret>();
        let mut record = secrets.get(ClusterSecret::Record).cloned();
        if record.is_none() && wants_dedicated && any_is_stacked {
            record = api.get(&secrets.name(ClusterSecret::Record)).await?;
        }
        let label = |key| record.as_ref().and_then(|secret| secret.labels().get(key));
        let is_delegated = if label(names::QUORATE_LABEL).is_some() {
            false
        } else if let Some(manager) = label(names::ETCD_CLUSTER_LABEL) {
            wants_dedicated || (exists && *manager == name)
        } else if may_be_moving {
            // The record is lost, and whoever has the CA rebuilds it.
            let ca = api.get(&secrets.name(ClusterSecret::Ca)).await?;
            ca.is_some()
        } else {
            wants_dedicated && !any_is_stacked
        };
        let stage = match (is_delegated, wants_dedicated) {
            (false, true) => Some(MoveStage::HandingOver),
            (true, true) => any_is_stacked.then_some(MoveStage::ToDedicated),
            (true, false) => Some(MoveStage::ToStacked),
            (false, false) => exists.then_some(MoveStage::CleaningUp),
        };
        let selector = [(names::ETCD_CLUSTER_LABEL, Some(name.as_str()))];
        let is_empty = exists
            && !is_delegated
            && namespace
                .objects::<Machine>()
                .list(&selector)
                .await?
                .is_empty();
        Ok(Some(Self {
            is_empty,
            disagreement: object.spec.respelled().err(),
            record: record
                .filter(|_| is_delegated)
                .and_then(|secret| Record::from_secret(&secret).ok()),
            name,
            found,
            dedicated,
            is_delegated,
            stage,
        }))
    }

    /// Returns the topology by which the control plane is reconciled, whatever its new hosts get.
    pub fn topology(&self) -> EtcdTopology {
        if self.is_delegated {
            EtcdTopology::Cluster(self.name.clone())
        } else {
            EtcdTopology::Stacked
        }
    }

    /// Gives the controller's copy of the spec the stacked etcd of the newest host, for as long as the
    /// members cannot be handed over. The control plane goes on healing meanwhile.
    pub fn keep_stacked(&self, object: &mut QuorateControlPlane, newest: Option<Origin>) {
        if self.stage != Some(MoveStage::HandingOver) {
            return;
        }
        let spec = &mut object.spec;
        spec.etcd.dedicated = None;
        spec.replicas = spec.replicas.map(|replicas| replicas | 1);
        if let Some(origin) = newest {
            origin.copy_stacked_etcd_to(spec);
        }
    }

    /// Turns an error about the stacked etcd that `keep_stacked` has put in into one about a field that the user has.
    pub fn in_users_terms(&self, error: SpecError) -> SpecError {
        if self.stage != Some(MoveStage::HandingOver) || error.field != STACKED_VERSION_FIELD {
            return error;
        }
        let advice = "keep the running version until etcd has moved and been upgraded";
        SpecError::new("spec.version", format!("{}; {advice}", error.problem))
    }
}
