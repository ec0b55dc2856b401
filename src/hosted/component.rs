//! A component's Deployment and disruption budget, from what we need and what the user has set. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::{
    Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment,
};
use k8s_openapi::api::core::v1::{Container, PodTemplateSpec, Secret, Volume};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString::Int;
use kube::ResourceExt;
use serde_json::json;

use super::pod::{self, named, selector};
use super::{DesiredObjects, Ownership};
use crate::api::hosted::component::ComponentSettings;
use crate::api::names::COMPONENT_LABEL;
use crate::fingerprint::fingerprint;

/// The annotation on pods with a fingerprint of their Secrets, so that a changed Secret replaces them.
const SECRETS: &str = "controlplane.cluster.x-k8s.io/quorate-secrets";

/// What a component needs, whatever the user sets.
#[derive(Default)]
pub struct Blueprint {
    /// The name of the Deployment and of the PodDisruptionBudget.
    pub name: String,
    /// The value of the pods' component label.
    pub role: &'static str,
    pub replicas: i32,
    /// The default image without its tag, and the tag.
    pub image: (String, String),
    /// The flags, without their dashes. The user's flags replace those with the same name.
    pub flags: Vec<(&'static str, String)>,
    /// The main container, with its command, ports, probes, mounts and default resources.
    pub container: Container,
    pub sidecars: Vec<Container>,
    pub volumes: Vec<Volume>,
    /// The pods' annotations. A change replaces the pods.
    pub annotations: BTreeMap<String, String>,
}

impl Blueprint {
    /// `secrets` are those that its pods may read: ours, and those of `secret_names`.
    pub fn deployment(
        self,
        settings: &ComponentSettings,
        ownership: &Ownership,
        secrets: &[&Secret],
    ) -> Deployment {
        let Self {
            name,
            role,
            replicas,
            image,
            mut flags,
            mut container,
            sidecars,
            mut volumes,
            mut annotations,
        } = self;
        flags.retain(|(name, _)| settings.flags.iter().all(|(other, _)| other != name));
        let flags = flags.iter().map(|(name, value)| (*name, value)).chain(
            settings
                .flags
                .iter()
                .map(|(name, value)| (name.as_str(), value)),
        );
        container.name = role.into();
        container.image = Some(pod::image(
            settings.image.as_deref().unwrap_or(&image.0),
            &image.1,
        ));
        container.args = Some(
            flags
                .map(|(name, value)| format!("--{name}={value}"))
                .collect(),
        );
        container.resources = settings.resources.clone().or(container.resources);
        container
            .env
            .get_or_insert_default()
            .extend(settings.env.iter().cloned());
        container
            .volume_mounts
            .get_or_insert_default()
            .extend(settings.mounts.iter().cloned());
        volumes.extend(settings.volumes.iter().cloned());

        let read: BTreeSet<_> = volumes
            .iter()
            .flat_map(secrets_of)
            .chain(secret_names(settings))
            .collect();
        // The UID keeps a short password from being guessed by one who may read only the pods.
        let contents: BTreeMap<_, _> = secrets
            .iter()
            .filter(|secret| read.contains(&secret.name_any()))
            .map(|secret| (secret.uid(), &secret.data))
            .collect();
        let contents: Vec<_> = contents.into_iter().collect();
        annotations.insert(SECRETS.into(), fingerprint(&json!(contents)));

        let mut metadata = named(None, ownership, role);
        metadata.annotations = Some(annotations);
        let containers = [container].into_iter().chain(sidecars).collect();
        let spec = DeploymentSpec {
            replicas: Some(settings.replicas.unwrap_or(replicas)),
            selector: selector(ownership, role),
            revision_history_limit: Some(2),
            strategy: Some(DeploymentStrategy {
                rolling_update: Some(RollingUpdateDeployment {
                    max_surge: Some(Int(1)),
                    max_unavailable: Some(Int(0)),
                }),
                type_: Some("RollingUpdate".into()),
            }),
            template: PodTemplateSpec {
                metadata: Some(metadata),
                spec: Some(pod::spec(
                    containers,
                    volumes,
                    &settings.placement,
                    selector(ownership, role),
                )),
            },
            ..DeploymentSpec::default()
        };
        Deployment {
            metadata: named(Some(name), ownership, role),
            spec: Some(spec),
            status: None,
        }
    }
}

/// One pod at a time may be evicted. A pod that is not ready is no loss.
fn budget(name: String, ownership: &Ownership, role: &str) -> PodDisruptionBudget {
    let spec = PodDisruptionBudgetSpec {
        max_unavailable: Some(Int(1)),
        selector: Some(selector(ownership, role)),
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
        ..PodDisruptionBudgetSpec::default()
    };
    PodDisruptionBudget {
        metadata: named(Some(name), ownership, role),
        spec: Some(spec),
        status: None,
    }
}

/// The user's own Secrets that a component reads.
pub fn secret_names(settings: &ComponentSettings) -> impl Iterator<Item = String> {
    let variables = settings.env.iter().filter_map(|variable| {
        Some(
            variable
                .value_from
                .as_ref()?
                .secret_key_ref
                .as_ref()?
                .name
                .clone(),
        )
    });
    settings
        .volumes
        .iter()
        .flat_map(secrets_of)
        .chain(variables)
}

fn secrets_of(volume: &Volume) -> impl Iterator<Item = String> {
    let sources = volume
        .projected
        .iter()
        .flat_map(|projected| projected.sources.iter().flatten());
    let projected = sources.filter_map(|source| Some(source.secret.as_ref()?.name.clone()));
    volume
        .secret
        .iter()
        .filter_map(|secret| secret.secret_name.clone())
        .chain(projected)
}

/// The state of a component's pods.
#[derive(Clone, Debug, PartialEq)]
pub struct ComponentState {
    pub role: &'static str,
    /// Whether any of its pods is ready.
    pub serves: bool,
    /// Why the pods are not all ready and as wanted.
    pub pending: Option<String>,
    /// Whether `pending` is a failure, and not just a matter of time.
    pub failing: bool,
}

impl DesiredObjects<'_> {
    /// Plans a component's Deployment. An error in `wanted` says what it waits for, and leaves the Deployment as it is.
    pub fn run(
        &mut self,
        name: &str,
        role: &'static str,
        wanted: Result<Deployment, String>,
    ) -> ComponentState {
        let live = self.keep::<Deployment>(name);
        let waiting = wanted.as_ref().err().cloned();
        self.keep::<PodDisruptionBudget>(name);
        let current = wanted.ok().and_then(|deployment| {
            self.want(budget(name.into(), self.ownership, role));
            self.want(deployment)
        });
        let status = live
            .and_then(|live| live.status.clone())
            .unwrap_or_default();
        let refused =
            status.conditions.iter().flatten().find(|condition| {
                condition.type_ == "ReplicaFailure" && condition.status == "True"
            });
        let problem = refused
            .and_then(|condition| condition.message.clone())
            .or_else(|| {
                self.live_objects
                    .pods_with(COMPONENT_LABEL, role)
                    .find_map(pod::problem)
            });
        let done = current.is_some_and(|live| {
            let replicas = live.spec.as_ref().and_then(|spec| spec.replicas);
            status.observed_generation == live.metadata.generation
                && [
                    status.replicas,
                    status.updated_replicas,
                    status.ready_replicas,
                ] == [replicas; 3]
        });
        ComponentState {
            role,
            serves: status.ready_replicas.is_some_and(|ready| ready > 0),
            failing: !done && problem.is_some(),
            pending: (!done).then(|| {
                problem
                    .or(waiting)
                    .unwrap_or("its pods are starting".into())
            }),
        }
    }
}
