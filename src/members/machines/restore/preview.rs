//! Describes what a restore would do to the old Machines, for `quorate explain`.

use kube::Resource;

use super::fence;
use crate::api::condition::Severity;
use crate::api::control_plane::QuorateControlPlane;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::engine::restore::preview::{Evidence, PreviewedRestore};
use crate::members::machines::MachineGroup;

/// Returns the step that fences the old Machines.
pub fn describe_fence(group: &MachineGroup, restore: &PreviewedRestore) -> String {
    let names = restore.old_hosts.join(", ");
    if restore.has_quorum {
        return format!("Fence {names} with an alarm that stops all writes");
    }
    if restore.request.says_old_hosts_are_off() {
        return format!("Rely on spec.oldHostsAreOff that {names} can form no quorum");
    }
    if restore.evidence != Evidence::Probe {
        return format!(
            "Fence {names} by deleting all but one, or wait for spec.oldHostsAreOff if that is not known to be safe"
        );
    }
    let cause = fence::next(group, restore.state, Some(restore.request), restore.now).cause;
    if cause.severity == Severity::Info {
        let kept = describe_kept(group, restore);
        return format!("Fence {names} by deleting all but {kept}");
    }
    format!(
        "Wait to fence {names}. {}: {}",
        cause.reason,
        cause.message.trim_end_matches('.')
    )
}

/// Returns the steps that end the old Machines.
pub fn describe_retirement(group: &MachineGroup, restore: &PreviewedRestore) -> Vec<String> {
    let mut steps = Vec::new();
    let kept = match restore.old_hosts {
        [only] => only.to_string(),
        _ => describe_kept(group, restore),
    };
    if restore.old_hosts.len() > 1 {
        steps.push(format!("Delete the old Machines, except for {kept}"));
    }
    if restore.saves_old_data || restore.state.survivor().is_some() {
        steps.push(format!("Delete {kept} once all new members vote"));
    } else {
        steps.push(format!(
            "Keep {kept} with the overwritten data, until you delete it"
        ));
    }
    if let Some(name) = control_plane_beside_etcd(group) {
        steps.push(format!(
            "Replace all Machines of QuorateControlPlane {name} at once, without a drain. The API is down from the fence until then"
        ));
    }
    steps
}

/// Returns the name of the Cluster's QuorateControlPlane, if the group is an EtcdadmCluster's.
fn control_plane_beside_etcd(group: &MachineGroup) -> Option<&str> {
    let control_plane = group.cluster.spec.control_plane_ref.as_ref()?;
    let is_beside_etcd = group.etcd.owner.reference.kind == EtcdadmCluster::kind(&())
        && control_plane.kind == QuorateControlPlane::kind(&());
    is_beside_etcd.then_some(control_plane.name.as_str())
}

/// Names the old Machine that the fence spares.
fn describe_kept(group: &MachineGroup, restore: &PreviewedRestore) -> String {
    match fence::pick_host_to_keep(&group.etcd, restore.state) {
        Some(name) if restore.evidence == Evidence::Probe => name,
        _ => "the one with the most data".into(),
    }
}
