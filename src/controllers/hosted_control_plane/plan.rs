//! All that one pass does for a hosted control plane.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::jiff::Timestamp;

use super::components::{
    API_SERVER, CONTROLLER_MANAGER, ETCD_ANNOTATION, FORMATION_ANNOTATION, ROTATION_ANNOTATION,
    Renderer, SCHEDULER, VERSION_ANNOTATION,
};
use super::network::Traffic;
use super::observe::Observed;
use super::stored::HostedRecord;
use super::versions::{Running, written_off};
use super::{addons, deletion, exposure, karmada, keys, konnectivity};
use crate::api::condition::Cause;
use crate::api::names::CA_PHASE_ANNOTATION;
use crate::api::names::ClusterSecret;
use crate::api::version::KubernetesVersion;
use crate::controllers::addons::{AddonChecks, ApplyAddon};
use crate::controllers::cluster_keys::rotation as kubernetes;
use crate::engine::action::BackoffScope;
use crate::engine::membership::Planner;
use crate::engine::rotation::{Phase, Rotation};
use crate::engine::{self, Action, Clients, PlanBuilder};
use crate::hosted::component::ComponentState;
use crate::hosted::{DesiredObjects, Write};
use crate::karmada::Component;
use crate::workload::survey::Renewal;

pub enum Operation {
    Engine(Box<engine::Operation>),
    Write(Box<Write>),
    ApplyAddon(Box<ApplyAddon>),
    Renew(Renewal),
}

impl From<Renewal> for Operation {
    fn from(renewal: Renewal) -> Self {
        Self::Renew(renewal)
    }
}

impl From<engine::Operation> for Operation {
    fn from(operation: engine::Operation) -> Self {
        Self::Engine(Box::new(operation))
    }
}

impl From<Box<Write>> for Operation {
    fn from(operation: Box<Write>) -> Self {
        Self::Write(operation)
    }
}

impl From<Box<ApplyAddon>> for Operation {
    fn from(operation: Box<ApplyAddon>) -> Self {
        Self::ApplyAddon(operation)
    }
}

pub struct Plan {
    /// The engine's plan, if etcd runs as pods. A pass takes one of its actions.
    pub etcd: Option<engine::Plan<Operation>>,
    /// The actions that depend on no other, which a pass takes together.
    pub independent: Vec<Action<Operation>>,
    /// How each component stands. The API server is the first.
    pub components: Vec<ComponentState>,
    pub karmada: Option<crate::karmada::Plan>,
    /// How the rotation of the Kubernetes CAs stands, if there is one.
    pub rotation: Option<Cause>,
    /// When the first certificate expires.
    pub expiry: Option<Timestamp>,
    /// The next moment at which time alone may bring an action.
    pub deadline: Option<Timestamp>,
}

/// The roles of the components that talk to etcd.
fn etcd_clients() -> [&'static str; 2] {
    [API_SERVER, Component::Aggregated.program()]
}

impl Observed {
    fn running(&self) -> Running<'_> {
        Running {
            live_objects: &self.live_objects,
            names: &self.context.names,
            now: self.time,
        }
    }

    /// Returns what a component's pods have under an annotation, and what the next will have.
    pub fn annotated(&self, role: &str, key: &str) -> BTreeSet<&str> {
        self.running().annotated(role, key)
    }

    /// Returns the URLs that any client of etcd has, or is to get.
    pub fn etcd_urls_in_use(&self) -> BTreeSet<String> {
        let mut urls = BTreeSet::from_iter(self.etcd_endpoints().unwrap_or_default());
        for role in etcd_clients() {
            for list in self.annotated(role, ETCD_ANNOTATION) {
                urls.extend(list.split(',').map(String::from));
            }
        }
        urls
    }

    /// Returns the value of `ROTATION_ANNOTATION` for etcd's clients. They have none in the last phase,
    /// so that the end of a rotation does not replace them once more.
    fn rotation_annotation(&self) -> Option<&'static str> {
        match Rotation::of(&self.etcd.pods()?.etcd)?.phase {
            Phase::Trust => Some("trust"),
            Phase::Sign => Some("sign"),
            Phase::Drop => None,
        }
    }

    /// Returns the step of a rotation of the Kubernetes CAs that pods are marked with. As with etcd's, the last has no mark.
    pub fn ca_step(&self) -> Option<String> {
        let rotation = kubernetes::Rotation::of(&self.context.secrets)?;
        (rotation.step != kubernetes::Step::Drop).then(|| rotation.stamp())
    }

    /// Returns the annotations by which the pods of etcd's clients show which etcd they were made for.
    pub fn etcd_client_annotations(&self) -> BTreeMap<String, String> {
        let mut annotations = BTreeMap::new();
        if let Ok(endpoints) = self.etcd_endpoints() {
            annotations.insert(ETCD_ANNOTATION.into(), endpoints.join(","));
        }
        if let Some(id) = self.etcd.formation() {
            annotations.insert(FORMATION_ANNOTATION.into(), id.into());
        }
        if let Some(phase) = self.rotation_annotation() {
            annotations.insert(ROTATION_ANNOTATION.into(), phase.into());
        }
        annotations
    }

    /// Returns how far the pods of etcd's clients have followed a restore and a rotation.
    pub fn etcd_client_state(&self) -> Clients {
        let running = self.running();
        let phase = self.rotation_annotation();
        let with_old_cas = etcd_clients()
            .into_iter()
            .filter(|role| !running.all_have(role, ROTATION_ANNOTATION, phase))
            .map(|role| self.context.names.of(role));
        let formation = self.etcd.formation();
        Clients {
            with_old_cas: Some(with_old_cas.collect()),
            have_switched: etcd_clients()
                .into_iter()
                .all(|role| running.all_have(role, FORMATION_ANNOTATION, formation)),
            ..Clients::default()
        }
    }

    pub fn traffic(&self) -> Traffic<'_> {
        Traffic {
            object: &self.object,
            cluster: &self.cluster,
            workers: &self.workers,
            etcd_urls: self.etcd_urls_in_use(),
            management: &self.management,
            live_objects: &self.live_objects,
        }
    }

    /// Returns the lowest version that any API server runs.
    pub fn api_version(&self) -> Option<KubernetesVersion> {
        self.running().lowest(&[API_SERVER])
    }

    /// Returns the version for new API servers, which is the present one while an upgrade waits.
    fn version_to_run(&self) -> Option<KubernetesVersion> {
        let present = self.versions.present.clone();
        let Some(wanted) = self.validated.version.clone() else {
            return present;
        };
        let is_held = self
            .etcd
            .pods()
            .is_some_and(|pods| pods.etcd.upgrade.wait().is_some());
        // An upgrade that has begun is not taken back for a snapshot that has gone missing since.
        let has_begun = self
            .annotated(API_SERVER, VERSION_ANNOTATION)
            .contains(&*wanted.to_string());
        if is_held && !has_begun && self.versions.recorded.is_some() {
            present
        } else {
            Some(wanted)
        }
    }
}

pub fn plan(observed: &Observed, checks: &AddonChecks, planner: Planner, now: Timestamp) -> Plan {
    let Observed {
        object,
        context,
        ownership,
        live_objects,
        record,
        ..
    } = observed;
    let names = &context.names;
    let mut desired = DesiredObjects::new(live_objects, ownership, now);
    let policies = observed.traffic().policies();
    policies.want(
        &object.spec.network_policy,
        |name| names.of(name),
        &mut desired,
    );
    deletion::want_orphan_marker(object, names, &mut desired);
    desired.want(exposure::service(
        &object.spec,
        context,
        ownership,
        record,
        observed.service(),
    ));

    let mut etcd = None;
    if let Some(pods) = observed.etcd.pods() {
        pods.want_objects(&mut desired);
        etcd = Some(PlanBuilder::new(pods, planner, None, now).finish());
    }

    let renderer = match (&observed.keys, &observed.exposure) {
        (Ok(keys), Ok(exposure)) => Ok(Renderer {
            observed,
            keys,
            exposure,
        }),
        (Err(_), _) => Err("waiting for the CAs".to_string()),
        (_, Err(unexposed)) => Err(unexposed.to_string()),
    };
    let version = observed.version_to_run();
    let components = want_components(observed, &renderer, version.as_ref(), &mut desired);
    let api_server = &components[0];
    let mut karmada = None;
    let mut addons = Vec::new();
    if let Ok(renderer) = &renderer {
        want_kubeconfig(renderer, &mut desired);
        karmada = karmada::plan(renderer, &mut desired);
        if let Some(lowest) = observed.api_version()
            && api_server.serves
            && object.spec.karmada.is_none()
        {
            addons = addons::wanted(renderer, &lowest);
        }
    }
    // Pods that are yet to be replaced may start again, and need these.
    if object.spec.konnectivity.is_none() && api_server.pending.is_none() {
        let name = Some(names.of(konnectivity::ROLE));
        desired.prune::<Secret>(|secret| secret.metadata.name == name);
        desired.prune::<ConfigMap>(|config_map| config_map.metadata.name == name);
    }

    let mut edits = keys::actions(observed);
    let endpoint = observed
        .exposure
        .as_ref()
        .ok()
        .map(|exposure| &exposure.endpoint);
    edits.extend(updated_record(observed, api_server, version.as_ref()).store(object, endpoint));
    let rotation = plan_rotation(observed, || kubernetes::Readiness {
        is_serving: record.initialized
            && edits.is_empty()
            && components.iter().all(|one| one.serves),
        has_published: desired.writes.is_empty()
            && (addons.iter()).all(|one| !one.addon.has_cas() || !checks.is_due(one, now)),
    });
    edits.extend(rotation.action.map(|(_, action)| action));
    edits.extend(
        observed
            .followers
            .iter()
            .flat_map(|followers| followers.roll_workers()),
    );
    edits.extend(deletion::transfer_ownership(
        &desired,
        names,
        &context.cluster_owner,
    ));
    let mut independent: Vec<_> = edits
        .into_iter()
        .map(|edit| edit.with_backoff(BackoffScope::Description).widen())
        .collect();
    independent.extend(desired.writes.drain(..).map(|write| write.action().widen()));
    let due = addons.into_iter().filter(|addon| checks.is_due(addon, now));
    independent.extend(due.map(|addon| addon.action().widen()));

    let renewal = observed
        .followers
        .as_ref()
        .and_then(|followers| followers.renew(now));
    independent.extend(renewal.map(Action::widen));

    let mut deadlines: Vec<_> = live_objects.pods.iter().filter_map(written_off).collect();
    deadlines.extend(desired.renewal.into_iter().chain(rotation.deadline));
    deadlines.extend(
        etcd.as_ref()
            .and_then(|etcd: &engine::Plan<Operation>| etcd.deadline),
    );
    let deadline = deadlines.into_iter().filter(|time| *time > now).min();
    Plan {
        etcd,
        independent,
        components,
        karmada,
        rotation: rotation.cause,
        expiry: desired.expiry,
        deadline,
    }
}

fn plan_rotation(
    observed: &Observed,
    readiness: impl FnOnce() -> kubernetes::Readiness,
) -> kubernetes::Plan {
    let context = &observed.context;
    let spec = &observed.object.spec;
    let step = observed.ca_step();
    let behind = [API_SERVER, CONTROLLER_MANAGER, SCHEDULER]
        .into_iter()
        .filter(|role| !(observed.running()).all_have(role, CA_PHASE_ANNOTATION, step.as_deref()));
    let control_plane = kubernetes::ControlPlane {
        secrets: &context.secrets,
        spec: &spec.certificates.authorities,
        labels: &context.owner.labels,
        obstacle: (spec.karmada.as_ref())
            .map(|_| "Karmada's agents in member clusters could not be given the new CA"),
        flags: [&spec.api_server, &spec.controller_manager].map(|one| &one.extra_args[..]),
        behind: behind.map(|role| context.names.of(role)).collect(),
        followers: observed.followers.as_ref(),
        now: observed.time,
    };
    control_plane.plan(readiness)
}

/// Wants the administrator's kubeconfig. Nobody gets one before there is an etcd to keep what they
/// write, and one that the user has made stays.
fn want_kubeconfig(renderer: &Renderer, desired: &mut DesiredObjects) {
    let observed = renderer.observed;
    let secrets = &observed.context.secrets;
    let is_users = secrets.get(ClusterSecret::Kubeconfig).is_some()
        && !secrets.is_ours(ClusterSecret::Kubeconfig);
    if !is_users && (observed.record.initialized || observed.etcd_endpoints().is_ok()) {
        desired.issue(renderer.admin_kubeconfig());
    }
}

type Render<'a> =
    fn(&Renderer<'a>, &KubernetesVersion, &mut DesiredObjects) -> Result<Deployment, String>;

/// Wants the components. The others start once an API server is ready, and are never newer than one.
fn want_components(
    observed: &Observed,
    renderer: &Result<Renderer, String>,
    version: Option<&KubernetesVersion>,
    desired: &mut DesiredObjects,
) -> Vec<ComponentState> {
    let names = &observed.context.names;
    let inputs = match (renderer, version) {
        (Ok(renderer), Some(version)) => Ok((renderer, version)),
        (Err(wait), _) => Err(wait.clone()),
        (_, None) => Err("spec.version cannot be used".to_string()),
    };
    let wanted = inputs
        .clone()
        .and_then(|(renderer, version)| renderer.api_server(version, desired));
    let api_server = desired.run(&names.of(API_SERVER), API_SERVER, wanted);
    let has_api = api_server.serves || observed.record.initialized;

    let mut others = vec![(CONTROLLER_MANAGER, Renderer::controller_manager as Render)];
    if observed.object.spec.karmada.is_none() {
        others.push((SCHEDULER, Renderer::scheduler));
    }
    let lowest = observed.api_version();
    let mut components = vec![api_server];
    for (role, render) in others {
        let mut wanted = inputs.clone().and_then(|(renderer, version)| {
            render(
                renderer,
                lowest
                    .as_ref()
                    .map_or(version, |lowest| lowest.min(version)),
                desired,
            )
        });
        if wanted.is_ok() && !has_api {
            wanted = Err("waiting for the API".into());
        }
        components.push(desired.run(&names.of(role), role, wanted));
    }
    components
}

fn updated_record(
    observed: &Observed,
    api_server: &ComponentState,
    version: Option<&KubernetesVersion>,
) -> HostedRecord {
    let mut record = observed.record.clone();
    record.initialized |= api_server.serves;
    // Once every API server has run a minor, there is no way back from it, however the other
    // components fare.
    if let Some(version) = version.map(ToString::to_string)
        && api_server.serves
        && observed.annotated(API_SERVER, VERSION_ANNOTATION) == BTreeSet::from([version.as_str()])
    {
        record.version = Some(version);
    }

    let Ok(exposure) = &observed.exposure else {
        return record;
    };
    let host = exposure.public_host.parse().ok();
    record.cluster_ip = host.filter(|host| *host == exposure.cluster_ip);
    record.node_port = None;
    if observed.object.spec.expose.kind() == "NodePort" {
        record.node_port = observed.service().and_then(exposure::api_node_port);
    }
    if host.is_some_and(|host| observed.management.node_addresses.contains(&host)) {
        record.node_address = host;
    }
    record
}
