//! Which versions of Kubernetes the components run, and which may follow. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::components::{API_SERVER, CONTROLLER_MANAGER, SCHEDULER, VERSION_ANNOTATION};
use super::stored::HostedRecord;
use crate::api::names::COMPONENT_LABEL;
use crate::api::version::KubernetesVersion;
use crate::hosted::LiveObjects;
use crate::hosted::names::Names;

/// A pod that is still there this long after it was to be killed is on a dead Node.
const OVERDUE: SignedDuration = SignedDuration::from_secs(60);

/// Returns the time from which a pod that is being deleted holds nothing up any more.
pub fn written_off(pod: &Pod) -> Option<Timestamp> {
    pod.metadata
        .deletion_timestamp
        .as_ref()?
        .0
        .checked_add(OVERDUE)
        .ok()
}

pub struct Running<'a> {
    pub live_objects: &'a LiveObjects,
    pub names: &'a Names,
    pub now: Timestamp,
}

impl<'a> Running<'a> {
    /// Returns the annotations that a component's next pod will have.
    fn next_annotations(&self, role: &str) -> Option<&'a BTreeMap<String, String>> {
        let deployment = self.live_objects.get::<Deployment>(&self.names.of(role))?;
        deployment
            .spec
            .as_ref()?
            .template
            .metadata
            .as_ref()?
            .annotations
            .as_ref()
    }

    fn next(&self, role: &str, key: &str) -> Option<&'a str> {
        Some(self.next_annotations(role)?.get(key)?)
    }

    /// Returns the annotations of each pod of a component that may run, and of its next pod.
    fn all_annotations(&self, role: &str) -> Vec<&'a BTreeMap<String, String>> {
        let mut all = Vec::from_iter(self.next_annotations(role));
        for pod in &self.live_objects.pods {
            let phase = pod
                .status
                .as_ref()
                .and_then(|status| status.phase.as_deref());
            let may_run = !matches!(phase, Some("Failed" | "Succeeded"))
                && written_off(pod).is_none_or(|time| self.now < time);
            if may_run
                && pod
                    .labels()
                    .get(COMPONENT_LABEL)
                    .is_some_and(|label| label == role)
            {
                all.push(pod.annotations());
            }
        }
        all
    }

    /// Returns what a component's pods have under an annotation, and what the next will have.
    pub fn annotated(&self, role: &str, key: &str) -> BTreeSet<&'a str> {
        self.all_annotations(role)
            .into_iter()
            .filter_map(|annotations| Some(annotations.get(key)?.as_str()))
            .collect()
    }

    /// Whether all a component's pods, and its next, have this value under an annotation, or all lack it.
    pub fn all_have(&self, role: &str, key: &str, value: Option<&str>) -> bool {
        self.all_annotations(role)
            .into_iter()
            .all(|annotations| annotations.get(key).map(String::as_str) == value)
    }

    pub fn lowest(&self, roles: &[&str]) -> Option<KubernetesVersion> {
        let all = roles
            .iter()
            .flat_map(|role| self.annotated(role, VERSION_ANNOTATION));
        all.filter_map(KubernetesVersion::parse).min()
    }

    pub fn versions(&self, record: &HostedRecord) -> Versions {
        let recorded = record.version.as_deref().and_then(KubernetesVersion::parse);
        let lowest = self.lowest(&[API_SERVER, CONTROLLER_MANAGER, SCHEDULER]);
        Versions {
            present: self
                .next(API_SERVER, VERSION_ANNOTATION)
                .and_then(KubernetesVersion::parse)
                .or(recorded.clone()),
            lowest: recorded
                .clone()
                .map(|recorded| lowest.map_or(recorded.clone(), |lowest| lowest.min(recorded))),
            recorded,
        }
    }
}

#[derive(Default)]
pub struct Versions {
    /// The last version that all API servers have run. There is no way back from its minor.
    pub recorded: Option<KubernetesVersion>,
    /// The version that API servers are on, or on their way to.
    pub present: Option<KubernetesVersion>,
    /// The version of the oldest component, once an API server has run.
    pub lowest: Option<KubernetesVersion>,
}

impl Versions {
    /// Parses the spec's version, and checks that it may follow the versions that run.
    pub fn admit(&self, text: &str) -> Result<KubernetesVersion, String> {
        let version = KubernetesVersion::parse(text).ok_or("is not a version such as v1.34.3")?;
        self.recorded
            .iter()
            .chain(&self.lowest)
            .try_for_each(|running| version.may_follow(running))?;
        Ok(version)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    /// The API servers are on their way to `next`, and each pod has a role, a version, and seconds since it was to be killed.
    fn versions(recorded: &str, next: &str, pods: &[(&str, &str, Option<i64>)]) -> Versions {
        let template = json!({"metadata": {"annotations": {VERSION_ANNOTATION: next}}});
        let deployment = json!({"metadata": {"name": "a-apiserver"}, "spec": {"selector": {}, "template": template}});
        let pod = |(role, version, overdue): &(&str, &str, Option<i64>)| {
            let deleted = overdue.map(|seconds| NOW - SignedDuration::from_secs(seconds));
            let labels = json!({COMPONENT_LABEL: role});
            let annotations = json!({VERSION_ANNOTATION: version});
            from_value(
                json!({"metadata": {"labels": labels, "annotations": annotations, "deletionTimestamp": deleted}}),
            )
        };
        let pods = pods.iter().map(|entry| pod(entry).unwrap()).collect();
        let live_objects = LiveObjects {
            deployments: vec![from_value(deployment).unwrap()],
            pods,
            ..LiveObjects::default()
        };
        let record = from_value(json!({"version": recorded})).unwrap();
        Running {
            live_objects: &live_objects,
            names: &Names::new("a", "ns"),
            now: NOW,
        }
        .versions(&record)
    }

    #[test]
    fn an_upgrade_under_way_can_be_reverted_and_is_not_by_a_refused_version() {
        let midway = versions("v1.33.4", "v1.34.3", &[(API_SERVER, "v1.33.4", None)]);
        assert!(midway.admit("1.33.4").is_ok() && midway.admit("1.35.0").is_err());
        assert_eq!(midway.present.unwrap().to_string(), "v1.34.3");
    }

    #[test]
    fn the_next_minor_waits_for_every_component_but_not_for_a_dead_node() {
        for (overdue, lowest) in [
            (None, "v1.33.4"),
            (Some(59), "v1.33.4"),
            (Some(60), "v1.34.3"),
        ] {
            let versions = versions("v1.34.3", "v1.34.3", &[(SCHEDULER, "v1.33.4", overdue)]);
            assert_eq!(versions.admit("1.35.0").is_ok(), lowest == "v1.34.3");
            assert!(versions.admit("1.33.4").is_err());
            assert_eq!(versions.lowest.unwrap().to_string(), lowest);
        }
    }
}
