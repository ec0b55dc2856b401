//! Remembers where a VirtualCluster's data is, so that an empty cluster is never taken for the old one. No I/O.
//!
//! The record is an annotation on the VirtualCluster, since the namespace may be what is lost.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::blueprint::{Role, Storage};
use super::observe::{Observed, SystemNamespace};
use super::report::Failure;
use crate::api::capi::is_deleting;
use crate::api::tenancy::VirtualCluster;
use crate::controllers::immutable::FirstValues;
use crate::engine::record;
use crate::hosted::LiveObjects;
use crate::hosted::pod::is_ready;

pub const ANNOTATION: &str = "tenancy.x-k8s.io/quorate-record";
const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TenantRecord {
    /// The version of this stored form.
    format: u64,
    /// The UID of the VirtualCluster. A copy of the object has another, and starts empty.
    uid: String,
    /// The claims, pods or containers that held the members' data when all were last ready.
    #[serde(default)]
    stores: BTreeSet<String>,
    /// The UID of the namespace `kube-system` in the tenant's API, if the manager has reached that.
    #[serde(rename = "kubeSystemUID", skip_serializing_if = "Option::is_none")]
    pub kube_system_uid: Option<String>,
    /// The API server's settings that cannot change.
    #[serde(
        default,
        rename = "firstValues",
        skip_serializing_if = "FirstValues::is_empty"
    )]
    pub first_values: FirstValues,
}

impl TenantRecord {
    /// Reads the record from the annotation. There is none until the API has served.
    pub fn of(cluster: &VirtualCluster) -> Result<Option<Self>, Failure> {
        let Some(text) = cluster.annotations().get(ANNOTATION) else {
            return Ok(None);
        };
        let record: Self =
            record::read(text, FORMAT).map_err(|error| Failure::Record(error.to_string()))?;
        if cluster.metadata.uid.as_ref() != Some(&record.uid) {
            return Ok(None);
        }
        Ok(Some(record))
    }

    /// The record of a cluster that has not lost its data. It changes only while every member and an API server are ready.
    pub fn updated(old: Option<&Self>, observed: &Observed) -> Option<Self> {
        let live_objects = &observed.live_objects;
        let members: Vec<_> = live_objects
            .pods
            .iter()
            .filter(|pod| Role::Etcd.has_pod(pod))
            .collect();
        if members.is_empty()
            || !members.iter().all(|pod| is_ready(pod))
            || !observed.has_ready_api_server()
        {
            return old.cloned();
        }
        let kube_system_uid = match &observed.kube_system {
            SystemNamespace::Found(uid) => Some(uid.clone()),
            _ => old.and_then(|old| old.kube_system_uid.clone()),
        };
        Some(Self {
            format: FORMAT,
            uid: observed.cluster.uid().unwrap_or_default(),
            stores: members
                .iter()
                .filter_map(|pod| store_of(pod, live_objects))
                .collect(),
            kube_system_uid,
            first_values: old.map(|old| old.first_values.clone()).unwrap_or_default(),
        })
    }

    /// Returns how the data was lost, if it was.
    /// What the API holds counts first, so data that the user has put back is recognised.
    pub fn loss(&self, observed: &Observed) -> Option<&'static str> {
        if observed.owned_namespace().is_none_or(is_deleting) {
            return Some("its namespace was deleted");
        }
        let live_objects = &observed.live_objects;
        let claims = live_objects.claims.iter().filter_map(claim_store);
        let present: BTreeSet<_> = claims
            .chain(
                live_objects
                    .pods
                    .iter()
                    .filter_map(|pod| store_of(pod, live_objects)),
            )
            .collect();
        match (&self.kube_system_uid, &observed.kube_system) {
            (Some(old), SystemNamespace::Found(new)) if old == new => None,
            _ if !self.stores.is_empty() && self.stores.is_disjoint(&present) => {
                Some("the volumes, pods or containers that held etcd's data are gone")
            }
            (Some(_), SystemNamespace::Found(_) | SystemNamespace::Missing) => {
                Some("etcd has started empty")
            }
            _ => None,
        }
    }
}

/// Names what a member's data lasts as long as. There is no name if we cannot tell, or if its container has stopped.
fn store_of(pod: &Pod, live_objects: &LiveObjects) -> Option<String> {
    let spec = pod.spec.as_ref()?;
    match Storage::of(spec) {
        Storage::Claim(name, _) => claim_store(live_objects.get(&name)?),
        Storage::Pod if Storage::scratch_volume(spec).is_none() && Storage::may_last(spec) => None,
        Storage::Pod => Some(format!("pod/{}", pod.uid()?)),
        Storage::Container => {
            let name = &spec.containers.first()?.name;
            let status = pod
                .status
                .as_ref()?
                .container_statuses
                .as_ref()?
                .iter()
                .find(|status| status.name == *name)?;
            status.state.as_ref()?.running.as_ref()?;
            Some(format!("container/{}/{}", pod.uid()?, status.restart_count))
        }
    }
}

fn claim_store(claim: &PersistentVolumeClaim) -> Option<String> {
    if claim
        .status
        .as_ref()
        .is_some_and(|status| status.phase.as_deref() == Some("Lost"))
    {
        return None;
    }
    Some(format!("claim/{}", claim.uid()?))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// Every later release must read this.
    #[test]
    fn format_1_opens_whole_and_only_for_its_own_object() {
        let text = r#"{"format":1,"uid":"a","stores":["claim/b"],"kubeSystemUID":"c"}"#;
        let read = |uid: &str| {
            let metadata = json!({"uid": uid, "annotations": {ANNOTATION: text}});
            TenantRecord::of(
                &from_value(json!({"metadata": metadata, "spec": {"clusterVersionName": "v"}}))
                    .unwrap(),
            )
            .unwrap()
        };
        assert_eq!(serde_json::to_string(&read("a")).unwrap(), text);
        assert_eq!(read("copy"), None);
    }
}
