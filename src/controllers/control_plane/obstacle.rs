//! What keeps a control plane from getting new hosts, or from being reconciled at all. No I/O.

use kube::ResourceExt;

use super::etcd_move::{self, OwnEtcd};
use super::external_etcd::EtcdTopology;
use super::observe::Observed;
use crate::api::capi::Machine;
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::names;
use crate::api::reason::Reason;
use crate::cloudinit;
use crate::engine::membership::Obstacle;
use crate::kubeadm::Network;
use crate::machines::MachineObjects;

/// Says so if the control plane's Machines keep the cluster's data in another etcd than the spec
/// names. New hosts must not start beside those (rule 9).
pub fn changed_etcd(
    object: &QuorateControlPlane,
    own_etcd: Option<&OwnEtcd>,
    own: &[MachineObjects],
) -> Option<Cause> {
    let wanted = EtcdTopology::of(object).mark();
    let mut allowed = vec![wanted.clone()];
    if let Some(etcd) = own_etcd.filter(|etcd| etcd.stage.is_some()) {
        allowed.push(EtcdTopology::Stacked.mark());
        allowed.push(EtcdTopology::Cluster(etcd.name.clone()).mark());
    }
    let other = own
        .iter()
        .filter_map(|parts| parts.machine.annotations().get(names::STORE_ANNOTATION))
        .find(|mark| !allowed.contains(mark))?;
    let message = format!(
        "spec.etcd says {wanted}, and the Machines keep the cluster's data in {other} etcd."
    );
    Some(Cause::new(Severity::Error, Reason::EtcdChanged, message))
}

/// Says that the Cluster has a Machine of another control plane, which keeps the cluster's data
/// somewhere else (rule 9).
pub fn foreign_machine(machine: &Machine) -> Cause {
    let message = format!(
        "Machine {} belongs to another control plane. To take over a KubeadmControlPlane, run quorate adopt.",
        machine.name_any()
    );
    Cause::new(Severity::Error, Reason::ForeignMachines, message)
}

impl Observed {
    /// Returns what keeps a host from being made, beyond what would for any group of Machines.
    pub(super) fn obstacle(&self) -> Option<Obstacle> {
        if let Err(error) = Network::of(&self.group.cluster) {
            return Some(Obstacle::Fault(error.to_string()));
        }
        if let Err(error) = &self.keys {
            return Some(Obstacle::Fault(error.to_string()));
        }
        if let Some(why) = etcd_move::obstacle(self).filter(|_| self.shares_hosts()) {
            return Some(Obstacle::Fault(why));
        }
        if let Some(why) = self.external_etcd.obstacle.clone() {
            // A new control plane always waits for its EtcdadmCluster to form, and a move for it to report.
            let is_ordinary = (!self.initialized || (self.shares_hosts() && self.answers()))
                && matches!(self.topology, EtcdTopology::Cluster(_));
            if is_ordinary {
                return Some(Obstacle::Pending(Reason::WaitingForEtcd, why));
            }
            return Some(Obstacle::Fault(why));
        }
        if let Ok(spec) = &self.validated
            && let Err(error) = cloudinit::check(&spec.build.node.extras, &self.values)
        {
            return Some(Obstacle::Fault(error.to_string()));
        }
        if let Some(why) = self.etcd_too_old() {
            return Some(Obstacle::Fault(why));
        }
        // New hosts would fail as the present ones do.
        let etcd_answers = self
            .external_etcd
            .status
            .members
            .iter()
            .any(|member| member.healthy);
        let is_stalled = self.initialized && !self.answers() && !etcd_answers;
        if is_stalled && self.topology == EtcdTopology::External {
            return Some(Obstacle::Fault("neither the API nor etcd answers".into()));
        }
        None
    }

    /// Says so if a member on other hosts is too old for a new host's kubeadm.
    fn etcd_too_old(&self) -> Option<String> {
        let oldest = self.external_etcd.oldest_version()?;
        let problem = self.validated.as_ref().ok()?.check_etcd(&oldest).err()?;
        Some(format!("{problem}; upgrade etcd first"))
    }
}
