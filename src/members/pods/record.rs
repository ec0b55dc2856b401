//! Keeps the record's entries true, and works them out from the live objects if the record is lost.

use std::net::IpAddr;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Service};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::objects::{self, MEMBER_LABEL};
use super::{PodGroup, ValidatedSpec};
use crate::api::etcdadm_config::Quota;
use crate::api::version::EtcdVersion;
use crate::api::{capi, settings};
use crate::engine::membership::{Contact, Host};
use crate::engine::record::{InitialCluster, PodEntry, RestoreState, Start};
use crate::engine::{Action, EtcdState, HostState};
use crate::hosted::{LiveObjects, pod};

/// Stores all that has been seen of the members since the record was written.
pub(super) fn note_observations(group: &PodGroup, now: Timestamp) -> Option<Action> {
    let mut record = group.etcd.record.clone()?;
    let entries: Vec<_> = group
        .hosts()
        .map(|(entry, host)| updated(group, entry, host, now))
        .collect();
    if entries == group.entries {
        return None;
    }
    record.pods = entries;
    Some(Action::new(
        "NoteHealth",
        "Note how the members are",
        group.etcd.write_record(&record),
    ))
}

fn updated(group: &PodGroup, entry: &PodEntry, state: HostState, now: Timestamp) -> PodEntry {
    let host = state.host;
    let live = &group.context.live;
    let etcd = &group.etcd;
    let mut entry = entry.clone();
    if entry.address.is_none() {
        entry.address = service_address(live, &entry.name);
    }
    if entry.volume.is_none() {
        entry.volume = live
            .get::<PersistentVolumeClaim>(&entry.name)
            .and_then(ResourceExt::uid);
    }

    entry.unhealthy_since = match etcd.restore() {
        Some(restore) if is_failing_target(group, restore, &entry) => {
            entry.unhealthy_since.or(Some(now))
        }
        Some(_) => None,
        None if is_stuck(group, &entry, host) => None,
        None => etcd.membership.unhealthy_since(host, now),
    };

    if etcd.is_committed()
        && matches!(host.contact, Contact::Healthy { .. })
        && let Some(initial_cluster) = &mut entry.initial_cluster
    {
        initial_cluster.start = Start::Refuse;
        entry.version = unrecorded_version(etcd, state);
    }
    entry
}

/// Returns the member's version if the record has another, as it does in the middle of an upgrade.
fn unrecorded_version(etcd: &EtcdState, host: HostState) -> Option<String> {
    let running = host.details.version.as_ref()?.number();
    let recorded: EtcdVersion = etcd.record.as_ref()?.etcd_version.parse().ok()?;
    (running != recorded.number()).then_some(running)
}

/// Whether a new member's pod cannot start. Such a member is not given up, since its replacement would
/// be just as stuck and leave another volume behind.
fn is_stuck(group: &PodGroup, entry: &PodEntry, host: &Host) -> bool {
    group.etcd.membership.voter_of(host).is_none()
        && objects::pod_of(&group.context.live, entry).is_some_and(pod::cannot_start)
}

/// Whether the member has been started on restored data, and does not answer. Filling its volume takes
/// as long as it takes, so no time counts before that.
fn is_failing_target(group: &PodGroup, restore: &RestoreState, entry: &PodEntry) -> bool {
    let answers = group
        .etcd
        .host(&entry.name)
        .is_some_and(|host| host.report().is_some());
    !restore.is_old(&entry.name) && entry.initial_cluster.is_some() && !answers
}

fn service_address(live: &LiveObjects, name: &str) -> Option<IpAddr> {
    live.get::<Service>(name)?
        .spec
        .as_ref()?
        .cluster_ip
        .as_ref()?
        .parse()
        .ok()
}

/// Returns the entries of a cluster whose record does not say that it has formed: those that a
/// restore has written since, and one for each other member that has a StatefulSet.
pub(super) fn entries_from_objects(
    stored: &[PodEntry],
    live: &LiveObjects,
    spec: Option<&ValidatedSpec>,
) -> Vec<PodEntry> {
    let mut entries: Vec<_> = stored
        .iter()
        .filter(|entry| entry.has_served())
        .cloned()
        .collect();
    for set in &live.stateful_sets {
        if entries.iter().all(|entry| entry.name != set.name_any()) {
            entries.extend(entry_from_objects(set, live, spec));
        }
    }
    entries
}

fn entry_from_objects(
    set: &StatefulSet,
    live: &LiveObjects,
    spec: Option<&ValidatedSpec>,
) -> Option<PodEntry> {
    let name = set.labels().get(MEMBER_LABEL)?;
    let claim = live.get::<PersistentVolumeClaim>(name)?;
    let claim_spec = claim.spec.as_ref()?;
    let mut entry = PodEntry {
        name: name.clone(),
        created: capi::created(claim),
        size: claim_spec
            .resources
            .as_ref()?
            .requests
            .as_ref()?
            .get("storage")?
            .0
            .clone(),
        class: claim_spec.storage_class_name.clone(),
        address: Some(service_address(live, name)?),
        volume: claim.uid(),
        // The member may have had data, so it must not start without (rule 3).
        initial_cluster: Some(InitialCluster {
            formation: objects::formation_of(set)?.into(),
            start: Start::Refuse,
        }),
        ..PodEntry::default()
    };
    // The API server fills in the default class and respells the size. Neither may make the member
    // seem outdated (rule 8).
    if let Some(spec) = spec {
        if spec.class.is_none() {
            entry.class = None;
        }
        let bytes = |size: &str| settings::bytes(&Quota::Quantity(size.into()));
        if let Some(size) = &spec.size
            && bytes(size) == bytes(&entry.size)
        {
            entry.size = size.clone();
        }
    }
    Some(entry)
}
