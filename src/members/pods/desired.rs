//! Which objects the members should have, and which are to be deleted.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::json;

use super::objects::{self, MEMBER_LABEL};
use super::{PodContext, PodGroup, restorer};
use crate::engine::Action;
use crate::engine::record::{Fence, PodEntry};
use crate::hosted::DesiredObjects;
use crate::objects::Handle;

/// The label on the claim of a member that has left.
const SPARE_LABEL: &str = "etcdcluster.cluster.x-k8s.io/spare";
/// A member that is still there this long after a request to stop is started again, in time for the
/// planner to count on it.
const STOP_TIME: SignedDuration = SignedDuration::from_secs(15);

impl PodContext {
    /// Returns an empty set of wanted objects, to compare with the live ones.
    pub(super) fn desired_objects(&self, now: Timestamp) -> DesiredObjects<'_> {
        DesiredObjects::new(&self.live, &self.ownership, now)
    }
}

pub(super) fn stopped_until(entry: &PodEntry) -> Option<Timestamp> {
    entry.stop_requested?.checked_add(STOP_TIME).ok()
}

impl PodGroup {
    /// Has each member's objects created, and those of former members deleted. A StatefulSet that
    /// exists is left as it is, since only the planner may restart a member (rule 1).
    pub fn want_objects(&self, desired: &mut DesiredObjects) {
        let etcd = &self.etcd;
        if !etcd.is_record_lost() {
            let admitted = self
                .entries
                .iter()
                .filter(|entry| entry.initial_cluster.is_some());
            desired.want(objects::client_service(&self.context, etcd.formation_id()));
            desired.want(objects::budget(&self.context, admitted.count()));
        }
        desired.include(&self.prerequisites);
        for entry in self.entries.iter().filter(|entry| self.is_on_record(entry)) {
            if self.is_stopped(entry, desired.now) {
                continue;
            }
            if desired.keep::<StatefulSet>(&entry.name).is_none()
                && let Some(wanted) = self.wanted_sets.get(&entry.name)
            {
                desired.want(wanted.set.clone());
            }
        }
        if let Some(pod) = restorer::wanted_pod(self)
            && !restorer::is_outdated(desired, &pod)
        {
            desired.want_once(pod);
        }

        desired.prune::<StatefulSet>(|set| self.is_disposable(set.labels()));
        desired.prune::<Service>(|service| self.is_disposable(service.labels()));
        desired.prune::<ConfigMap>(|config_map| self.is_disposable(config_map.labels()));
        desired.prune::<Secret>(|secret| self.is_disposable(secret.labels()));
        desired.prune::<Pod>(restorer::is_restorer);
    }

    fn is_on_record(&self, entry: &PodEntry) -> bool {
        self.etcd
            .record
            .as_ref()
            .is_some_and(|record| record.pods.contains(entry))
    }

    fn is_fenced(&self) -> bool {
        self.etcd
            .restore()
            .is_some_and(|restore| restore.fence != Fence::Open)
    }

    /// Whether the member must have no pod, because it is about to leave or a restore has fenced it.
    fn is_stopped(&self, entry: &PodEntry, now: Timestamp) -> bool {
        let was_asked = entry
            .stop_requested
            .is_some_and(|time| now.duration_since(time).abs() < STOP_TIME);
        let is_old = self
            .etcd
            .restore()
            .is_some_and(|restore| restore.is_old(&entry.name));
        was_asked || (is_old && self.is_fenced())
    }

    /// Whether an object with these labels, which nothing wants, may be deleted.
    fn is_disposable(&self, labels: &BTreeMap<String, String>) -> bool {
        let Some(name) = labels.get(MEMBER_LABEL) else {
            return false;
        };
        if self.is_fenced() {
            return true;
        }
        let formation = self
            .context
            .live
            .get::<StatefulSet>(name)
            .and_then(objects::formation_of);
        // Without the record, any member but a restore's own may be the cluster.
        if self.etcd.is_record_lost() {
            let restored = self
                .etcd
                .restore()
                .and_then(|restore| restore.new_formation_id());
            return formation.is_some() && formation == restored.map(String::as_str);
        }
        // A record that was put back from an old copy lacks members. The planner takes such a member
        // out of etcd before it is stopped (rule 4).
        let may_be_listed = match &self.etcd.membership.members {
            Some(members) => members.iter().any(|member| member.name == *name),
            None => true,
        };
        let is_of_this_cluster = formation.is_some() && formation == self.etcd.formation_id();
        !(self.entry(name).is_none() && is_of_this_cluster && may_be_listed)
    }
}

/// Labels a claim that no member uses. Quorate deletes no volume, and the label tells the user which
/// are of no more use to it.
pub(super) fn label_spare_claim(group: &PodGroup) -> Option<Action> {
    if !group.etcd.is_committed() {
        return None;
    }
    let live = &group.context.live;
    let is_spare = |claim: &&PersistentVolumeClaim| {
        let name = claim.name_any();
        group.entry(&name).is_none() && live.get::<StatefulSet>(&name).is_none()
    };
    let claim = live
        .claims
        .iter()
        .filter(is_spare)
        .find(|claim| !claim.labels().contains_key(SPARE_LABEL))?;
    let patch = json!({"metadata": {"labels": {SPARE_LABEL: "true"}}});
    let description = format!("Label {} as spare", claim.name_any());
    Some(Action::patch(
        "LabelVolume",
        Handle::of(claim),
        patch,
        description,
    ))
}
