//! etcd's record and its CAs, which must exist before anything else is done.

use k8s_openapi::api::core::v1::Secret;

use super::membership::Formation;
use super::record::Record;
use super::rotation::ca_copy;
use super::{Action, Backend, EtcdState, Operation};
use crate::api::names::ClusterSecret;
use crate::api::version::{self, EtcdVersion};

pub(super) fn next(backend: &dyn Backend) -> Option<Action> {
    let etcd = backend.etcd();
    if !etcd.has_members() {
        return None;
    }
    // Any other action would use the outdated CA.
    if let Some(action) = ca_copy::repair(etcd) {
        return Some(action);
    }
    let wanted = if etcd.spec_is_usable {
        etcd.wanted_version.as_ref()
    } else {
        None
    };
    let Some(record) = &etcd.record else {
        let first = wanted.or(etcd.default_version.as_ref());
        let mut record = Record::new(first.map_or(version::DEFAULT.into(), ToString::to_string));
        backend.list_hosts_in(&mut record);
        return Some(record_version(etcd, &record));
    };
    if let Some(version) = version_to_record(etcd, record, wanted)
        && version != record.etcd_version
    {
        let mut record = record.clone();
        record.etcd_version = version;
        return Some(record_version(etcd, &record));
    }
    if !may_create_cas(etcd) {
        return None;
    }
    let missing = etcd
        .cas
        .secrets()
        .into_iter()
        .find(|which| etcd.secrets.get(*which).is_none())?;
    let secret = etcd
        .secrets
        .new_secret(missing, &etcd.owner.labels, &etcd.secret_owners, &[]);
    Some(create_keys(missing, secret))
}

fn record_version(etcd: &EtcdState, record: &Record) -> Action {
    let description = format!("Record etcd version {}", record.etcd_version);
    Action::new("Record", description, etcd.write_record(record))
}

/// Returns the version that the record should have, which is the one that all voters run. So taking
/// the version out of the spec reverts an upgrade that is under way, and changes nothing after one.
fn version_to_record(
    etcd: &EtcdState,
    record: &Record,
    wanted: Option<&EtcdVersion>,
) -> Option<String> {
    if !etcd.is_committed() {
        return wanted.map(ToString::to_string);
    }
    etcd.membership.members.as_ref()?;
    let running = etcd.versions_to_compare().first()?;
    let recorded = record.etcd_version.parse().ok();
    // The spec's spelling comes first, since only that has a distributor's suffix.
    let mut spellings = [wanted, recorded.as_ref(), Some(running)]
        .into_iter()
        .flatten();
    let version = spellings.find(|version| {
        etcd.versions
            .iter()
            .all(|other| other.number() == version.number())
    })?;
    Some(version.to_string())
}

/// Whether a missing CA of etcd may be created. Rule 7 forbids that once a CA may have signed for a
/// member, which takes a proposal or a restore's target.
pub fn may_create_cas(etcd: &EtcdState) -> bool {
    let restore = etcd.restore();
    if restore.is_some_and(|restore| restore.target.is_some()) {
        return false;
    }
    if etcd.has_held_data {
        // Neither a record nor a host tells of a member, as when the Cluster comes from another
        // control plane. The restore then makes the CAs that it needs.
        return restore.is_some() && !etcd.is_committed() && etcd.membership.hosts.is_empty();
    }
    etcd.membership.formation == Formation::None
}

/// Returns the action that creates `secret` with a new CA, or new keys, in it.
pub fn create_keys(which: ClusterSecret, secret: Secret) -> Action {
    let description = match which {
        ClusterSecret::PeerCa => "Create the peer CA",
        ClusterSecret::KubernetesCa => "Create the cluster's CA",
        ClusterSecret::FrontProxyCa => "Create the front proxy's CA",
        ClusterSecret::ServiceAccountKeys => "Create the service accounts' keys",
        _ => "Create etcd's CA",
    };
    Action::new(
        "CreateCA",
        description,
        Operation::CreateKeys(which, Box::new(secret)),
    )
    .notable()
}
