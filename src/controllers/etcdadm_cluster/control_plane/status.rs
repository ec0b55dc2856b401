//! What an EtcdadmCluster's status says of the control plane. No I/O.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::client::{Client, are_local};
use super::plan::goes_after_restore;
use crate::api::condition::{Cause, Severity};
use crate::api::names::ClusterSecret;
use crate::api::reason::Reason;
use crate::cloudinit::follower;
use crate::controllers::etcdadm_cluster::observe::Observed;

/// Returns why the control plane is not, or soon will not be, able to use this etcd.
pub fn condition(observed: &Observed, now: Timestamp) -> Option<Cause> {
    let unfollowed = observed.clients().filter(|client| lacks_follower(client));
    let unread = observed
        .clients()
        .filter(|client| has_unknown_certificate(observed, client));
    let stranded_for_good = observed
        .stranded()
        .filter(|client| !goes_after_restore(observed, client));
    if let Some(names) = machine_names(stranded_for_good) {
        let message = format!(
            "These control-plane Machines know no present member: {names}. They are replaced one at a time, if another can \
             reach etcd. If none can, give one the present endpoints by hand."
        );
        Some(Cause::new(Severity::Error, Reason::NoKnownMember, message))
    } else if let Some(names) = machine_names(observed.stranded()) {
        let message = format!(
            "These control-plane Machines are from before the restore, and are about to be replaced: {names}."
        );
        Some(Cause::new(Severity::Info, Reason::Restoring, message))
    } else if let Some(names) = machine_names(unfollowed) {
        let message = format!(
            "These control-plane Machines have local etcd endpoints, and key {} of Secret {} is not among the files in their \
             cloud-config: {names}. No member is held for them.",
            follower::KEY,
            observed.etcd().secrets.name(ClusterSecret::Follower)
        );
        Some(Cause::new(
            Severity::Warning,
            Reason::FollowerMissing,
            message,
        ))
    } else if let Some(names) = machine_names(unread) {
        let message = format!(
            "No etcd client certificate of this cluster was found in the bootstrap data of {names}, so Quorate cannot have \
             them replaced before theirs expire."
        );
        Some(Cause::new(
            Severity::Warning,
            Reason::CertificateUnknown,
            message,
        ))
    } else {
        let names = machine_names(observed.expiring(now))?;
        let message = format!(
            "These control-plane Machines must be replaced before their etcd client certificates expire: {names}."
        );
        Some(Cause::new(
            Severity::Warning,
            Reason::CertificateExpiring,
            message,
        ))
    }
}

/// Whether a Machine has local endpoints, and no follower that leads them to the members.
fn lacks_follower(client: &Client) -> bool {
    are_local(&client.knowledge.endpoints) && client.knowledge.followed().is_none()
}

/// Whether a Machine uses this etcd with a certificate that was not found in its bootstrap data.
fn has_unknown_certificate(observed: &Observed, client: &Client) -> bool {
    observed.etcd().cas.client.is_ok()
        && client.knowledge.certificate_expiry.is_none()
        && observed.known_to(client).is_some()
}

/// Lists the names of the clients' Machines, if there are any.
fn machine_names<'a>(clients: impl Iterator<Item = &'a Client>) -> Option<String> {
    let names: Vec<_> = clients.map(|client| client.machine.name_any()).collect();
    Some(names.join(", ")).filter(|list| !list.is_empty())
}
