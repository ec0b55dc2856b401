//! Finds out from the members what a lost record said.

use super::membership::Platform;
use super::record::{Proposal, Record};
use super::{Action, Backend, EtcdState, HostState};
use crate::api::condition::{Cause, Severity};
use crate::api::names::ClusterSecret;
use crate::api::reason::Reason;
use crate::api::version::EtcdVersion;
use crate::etcd::member::FormationMark;

/// Returns the action that writes the record from what a quorum of members says.
pub fn rebuild_record(backend: &dyn Backend) -> Option<Action> {
    let etcd = backend.etcd();
    if !member_list_covers_most_hosts(etcd) {
        return None;
    }
    let (_, report) = etcd.preferred_voter()?;
    let FormationMark::Holds(id) = &report.formation else {
        return None;
    };
    let mut record = Record::new(version_of_hosts(etcd)?.to_string());
    record.proposal = Some(Proposal {
        id: id.clone(),
        founders: Vec::new(),
    });
    record.cluster_id = Some(report.cluster_id);
    backend.list_hosts_in(&mut record);
    let description = "Write the record from what the members say";
    Some(Action::new("RecoverRecord", description, etcd.write_record(&record)).notable())
}

/// Returns the lowest version that runs, or the default that the hosts were given if they have taken
/// a later patch release in its place. Any other version in the record would outdate them.
fn version_of_hosts(etcd: &EtcdState) -> Option<&EtcdVersion> {
    let running = etcd.versions.iter().min()?;
    let given = etcd
        .details
        .iter()
        .filter_map(|host| host.given_version.as_ref());
    let default = given
        .min()
        .filter(|given| given.is_default_from_kubeadm() && running.is_patch_from(given));
    default.or(Some(running))
}

/// Whether the member list accounts for most hosts that have run a member. While the others are
/// down, one wiped or foreign host has a quorum of its own, and with its word in the record they
/// would all be replaced.
pub fn member_list_covers_most_hosts(etcd: &EtcdState) -> bool {
    if etcd.membership.members.is_none() {
        return false;
    }
    let listed = hosts_that_have_served(etcd)
        .filter(|host| is_listed(etcd, *host))
        .count();
    let unlisted = unlisted_hosts(etcd).len();
    unlisted == 0 || listed > unlisted
}

fn hosts_that_have_served(etcd: &EtcdState) -> impl Iterator<Item = HostState<'_>> {
    etcd.hosts()
        .filter(|host| host.details.has_served || host.details.is_foreign)
}

/// Returns the names of the hosts that should be on the member list, and are not.
fn unlisted_hosts(etcd: &EtcdState) -> Vec<&str> {
    let mut names = Vec::new();
    for host in hosts_that_have_served(etcd) {
        // A deleted host's member may have left already, unless a restore's fence deleted the host.
        let should_be_listed = host.host.stays()
            || etcd
                .restore()
                .is_some_and(|restore| restore.is_old(host.name()));
        if should_be_listed && !is_listed(etcd, host) {
            names.push(host.name());
        }
    }
    names
}

fn is_listed(etcd: &EtcdState, host: HostState) -> bool {
    if etcd.membership.member_of(host.host).is_some() {
        return true;
    }
    let Some(addresses) = &host.details.unadopted_addresses else {
        return false;
    };
    etcd.membership
        .all_members()
        .any(|member| addresses.serve(&member.peer_url))
}

/// Says that the record is lost, and what brings the cluster back.
pub(super) fn record_missing(etcd: &EtcdState) -> Cause {
    let secret = etcd.secrets.name(ClusterSecret::Record);
    let has_doubtful_quorum =
        etcd.membership.members.is_some() && !member_list_covers_most_hosts(etcd);
    let message = match etcd.platform() {
        _ if has_doubtful_quorum => doubtful_quorum(etcd, &secret),
        Platform::Machines if etcd.membership.hosts.is_empty() => format!(
            "Cluster {} has had data in etcd, and there is neither a Machine nor a record of that \
             etcd. No empty one is formed in its place. Bring the hosts back with their objects, \
             or apply an EtcdRestore from a snapshot. To start over, delete the Cluster.",
            etcd.cluster_name
        ),
        Platform::Machines => format!(
            "This etcd has formed, but Secret {secret} does not say so, and no quorum of members \
             that Quorate enrolled is there to ask. Nothing is changed and no new cluster is \
             formed. Restore the Secret, or bring the hosts back."
        ),
        Platform::Pods => format!(
            "This etcd may hold data, but Secret {secret} does not say that it has formed, and no \
             quorum of members says so either. Nothing is changed and no new cluster is formed. \
             Restore the Secret, bring the pods back, or apply an EtcdRestore. If the control plane \
             has never served, start over by deleting etcd's StatefulSets and claims."
        ),
    };
    Cause::new(Severity::Error, Reason::RecordMissing, message)
}

fn doubtful_quorum(etcd: &EtcdState, secret: &str) -> String {
    let object = match etcd.platform() {
        Platform::Machines => "Machine",
        Platform::Pods => "StatefulSet",
    };
    format!(
        "Secret {secret} does not say which etcd is this cluster's. A quorum answers, but its \
         member list lacks {}, where the cluster's data may be. Nothing is changed. Restore the \
         Secret, or bring those members back. If one has left the cluster for good, delete its {object}.",
        unlisted_hosts(etcd).join(", ")
    )
}
