//! What status says of etcd's pods, beyond what the engine says of their etcd.

use std::collections::BTreeMap;

use super::{PodGroup, objects};
use crate::api::condition::{Cause, Severity};
use crate::api::etcdadm_cluster::majority;
use crate::api::etcdadm_config::Quota;
use crate::api::reason::Reason;
use crate::api::settings;
use crate::engine::membership::HostProblem;

impl PodGroup {
    /// Says that the quorum is only out of the manager's sight, if it is.
    pub(super) fn explain_unseen_quorum(&self, silent: &[HostProblem]) -> Option<Cause> {
        if !self.majority_is_ready {
            return None;
        }
        let (problem, advice) = match &self.etcd.cas.client {
            Ok(_) => (
                HostProblem::list(silent),
                " Check the route from the manager to port 2379 of the members' Services.",
            ),
            Err(_) => ("etcd's CA cannot be used".into(), ""),
        };
        let message = format!(
            "A majority of etcd's pods is ready, so it has a quorum, but the manager cannot reach \
             it: {problem}. No member is added or removed.{advice}"
        );
        Some(Cause::new(
            Severity::Error,
            Reason::EtcdUnreachable,
            message,
        ))
    }

    /// Warns if the loss of one Node would cost the quorum of an etcd that should outlast a member.
    pub fn shared_node(&self) -> Option<Cause> {
        let members = self.entries.len();
        if self.etcd.membership.replicas < 3 || members < 3 {
            return None;
        }
        let mut by_node = BTreeMap::<&str, usize>::new();
        for entry in &self.entries {
            let pod = objects::pod_of(&self.context.live, entry);
            if let Some(node) = pod.and_then(|pod| pod.spec.as_ref()?.node_name.as_deref()) {
                *by_node.entry(node).or_default() += 1;
            }
        }
        let (node, count) = by_node
            .into_iter()
            .find(|(_, count)| *count >= majority(members))?;
        let message = format!(
            "{count} of etcd's {members} members run on Node {node}, so the quorum goes with that \
             Node. Once other Nodes have room, delete a member's claim to have it replaced there."
        );
        Some(Cause::new(
            Severity::Warning,
            Reason::MembersShareNode,
            message,
        ))
    }

    /// Warns of a volume that would be full before etcd raises its alarm, or could not be
    /// defragmented.
    pub fn small_volume(&self) -> Option<(Reason, String)> {
        let spec = self.spec.as_ref().ok()?;
        let is_small = |size: &&String| {
            let bytes = settings::bytes(&Quota::Quantity(size.to_string()));
            bytes.is_some_and(|bytes| bytes.unsigned_abs() < spec.needed_bytes())
        };
        let size = match &spec.size {
            Some(size) => Some(size).filter(is_small)?,
            None => self
                .entries
                .iter()
                .map(|entry| &entry.size)
                .find(is_small)?,
        };
        let message = format!(
            "A volume of {size} is less than twice etcd's quota, so it can fill up before any \
             alarm. Set spec.etcd.pods.storage.size to {}Gi, or lower the quota.",
            spec.ample_gib()
        );
        Some((Reason::VolumeTooSmall, message))
    }
}
