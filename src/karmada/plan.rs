//! What is to be done for a Karmada, and in which order. No I/O.
//!
//! Hooks, roles and CRDs come first; then the two servers; then the APIService; and last the programs that need all of these.
//! A new release goes through the same stages.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;

use super::client::KarmadaObjects;
use super::component::Component;
use super::hooks::Webhook;
use super::loader::{self, Archive};
use super::manifests::{self, API_SERVICE, Manifest, RBAC_KINDS};
use super::pods::ControlPlane;
use super::validation::ValidatedSpec;
use super::wait::Wait;
use crate::api::condition::{Cause, Severity};
use crate::api::hosted::component::ComponentSettings;
use crate::hosted::DesiredObjects;
use crate::hosted::component::ComponentState;

/// What a pass has read for a Karmada.
pub struct Observed {
    pub archive: Result<Archive, Wait>,
    pub objects: Result<KarmadaObjects, Wait>,
}

/// The writes to the hosted API. Writes to the management cluster are in the `DesiredObjects`.
#[derive(Default)]
pub struct Plan {
    /// The objects to create or patch, in order.
    pub puts: Vec<Manifest>,
    pub obsolete: KarmadaObjects,
    pub waits: Vec<Wait>,
}

/// What a program may do, given the state of the programs and objects that it depends on.
#[derive(Clone, Copy)]
struct Gates {
    may_start: bool,
    may_upgrade: bool,
}

impl Plan {
    pub fn new(
        desired: &mut DesiredObjects,
        validated: &ValidatedSpec,
        control_plane: &ControlPlane,
        observed: &Observed,
    ) -> Self {
        let mut plan = Self::default();
        let webhook = Webhook {
            host: control_plane.host(Component::Webhook),
            ca: BASE64_STANDARD.encode(control_plane.ca.bundle()),
        };
        let components = validated.components.iter().map(|(component, _)| *component);
        let mut manifests = manifests::prerequisites(
            components,
            &webhook,
            &control_plane.host(Component::Aggregated),
        );
        match &observed.archive {
            Ok(archive) => {
                for name in &archive.names {
                    manifests.push(Manifest::crd(name, &archive.sha256, &webhook));
                }
                if let Some(copy) = archive.copy(control_plane.name, &validated.release) {
                    desired.want(copy);
                }
            }
            Err(wait) => {
                desired.keep::<Secret>(&loader::copy_name(control_plane.name));
                plan.waits.push(wait.clone());
            }
        }
        match &observed.objects {
            Ok(live) => {
                plan.obsolete = obsolete_roles(live, &manifests);
                plan.want(manifests, live);
            }
            Err(wait) => plan.waits.push(wait.clone()),
        }
        plan.want_programs(desired, validated, control_plane, observed, &webhook.ca);
        prune_optional_objects(desired, control_plane.name);
        plan
    }

    /// Plans the two servers, the APIService, and then the programs that need all three.
    fn want_programs(
        &mut self,
        desired: &mut DesiredObjects,
        validated: &ValidatedSpec,
        control_plane: &ControlPlane,
        observed: &Observed,
        ca: &str,
    ) {
        let installed = self.waits.is_empty();
        let (server_components, clients) = validated.components.split_at(2);
        let gates = Gates {
            may_start: installed,
            may_upgrade: installed,
        };
        let mut servers = Vec::new();
        for (component, settings) in server_components {
            desired.want(control_plane.service(*component, desired.ownership));
            let state = plan_program(
                desired,
                validated,
                control_plane,
                *component,
                settings,
                gates,
            );
            self.wait_for_pods(&state);
            servers.push(state);
        }

        let mut is_aggregated = false;
        if let Ok(live) = &observed.objects {
            is_aggregated = self.want_api_service(live, servers[0].serves, ca);
        }

        let gates = Gates {
            may_start: installed && is_aggregated && servers.iter().all(|server| server.serves),
            may_upgrade: installed && servers.iter().all(|server| server.pending.is_none()),
        };
        for (component, settings) in clients {
            let state = plan_program(
                desired,
                validated,
                control_plane,
                *component,
                settings,
                gates,
            );
            self.wait_for_pods(&state);
        }
    }

    /// Plans the APIService, and returns whether the API server reaches the aggregated server by it.
    fn want_api_service(
        &mut self,
        objects: &KarmadaObjects,
        server_is_ready: bool,
        ca: &str,
    ) -> bool {
        let live = objects.iter().find(|(kind, _)| *kind == API_SERVICE);
        // An APIService that leads nowhere would break discovery, and is tried again only slowly.
        if server_is_ready || live.is_some() {
            self.want(vec![manifests::api_service(ca)], objects);
        }
        let available = live.map(|(_, live)| &live.data["status"]["conditions"][0]);
        if available.is_some_and(|condition| condition["status"] == "True") {
            return true;
        }
        let reason = available.and_then(|condition| condition["reason"].as_str());
        self.waits
            .push(Wait::Aggregation(reason.unwrap_or("nothing yet").into()));
        false
    }

    fn want(&mut self, mut manifests: Vec<Manifest>, found: &KarmadaObjects) {
        manifests.retain(|manifest| {
            !found
                .iter()
                .any(|live| manifest.is(live) && manifest.is_met_by(&live.1))
        });
        if !manifests.is_empty() {
            self.waits.push(Wait::Installing);
        }
        self.puts.extend(manifests);
    }

    fn wait_for_pods(&mut self, state: &ComponentState) {
        if let Some(why) = &state.pending {
            self.waits.push(Wait::Pods {
                role: state.role,
                why: why.clone(),
                failing: state.failing,
            });
        }
    }

    /// Returns the first cause that needs a person, or else the first cause.
    pub fn cause(&self) -> Option<Cause> {
        self.waits
            .iter()
            .map(Wait::cause)
            .min_by_key(|cause| cause.severity == Severity::Info)
    }
}

/// Returns the roles and bindings in the hosted API that are no longer wanted.
fn obsolete_roles(objects: &KarmadaObjects, wanted: &[Manifest]) -> KarmadaObjects {
    let mut obsolete = Vec::new();
    for live in objects {
        let (kind, _) = live;
        if RBAC_KINDS.contains(kind) && !wanted.iter().any(|manifest| manifest.is(live)) {
            obsolete.push(live.clone());
        }
    }
    obsolete
}

/// Deletes the descheduler's objects and the copy of the archive, unless they are wanted.
fn prune_optional_objects(desired: &mut DesiredObjects, control_plane: &str) {
    let optional = [
        Component::Descheduler.name(control_plane),
        loader::copy_name(control_plane),
    ];
    desired.prune::<Deployment>(|deployment| optional.contains(&deployment.name_any()));
    desired.prune::<PodDisruptionBudget>(|budget| optional.contains(&budget.name_any()));
    desired.prune::<Secret>(|secret| optional.contains(&secret.name_any()));
}

/// Returns the image of a Deployment's first container.
fn image_of(deployment: &Deployment) -> Option<String> {
    let pod = deployment.spec.as_ref()?.template.spec.as_ref()?;
    pod.containers.first()?.image.clone()
}

/// Plans one program. Until it may upgrade, it keeps its image and takes all other changes, so that renewed
/// certificates always reach it.
fn plan_program(
    desired: &mut DesiredObjects,
    validated: &ValidatedSpec,
    control_plane: &ControlPlane,
    component: Component,
    settings: &ComponentSettings,
    gates: Gates,
) -> ComponentState {
    let name = component.name(control_plane.name);
    desired.keep::<Secret>(&name);
    let wanted = program_deployment(
        desired,
        validated,
        control_plane,
        component,
        settings,
        gates,
    );
    desired.run(&name, component.program(), wanted)
}

/// Wants a program's Secret, and returns its Deployment. The error says what the program waits for.
fn program_deployment(
    desired: &mut DesiredObjects,
    validated: &ValidatedSpec,
    control_plane: &ControlPlane,
    component: Component,
    settings: &ComponentSettings,
    gates: Gates,
) -> Result<Deployment, String> {
    if desired
        .issue(control_plane.credentials(component, validated)?)
        .is_none()
    {
        return Err("its certificates are being issued".into());
    }
    let live = desired
        .live_objects
        .get::<Deployment>(&component.name(control_plane.name));
    if live.is_none() && !gates.may_start {
        return Err("it starts once what it needs is there".into());
    }
    let mut settings = settings.clone();
    if !gates.may_upgrade
        && let Some(running) = live.and_then(image_of)
    {
        settings.image = Some(running);
    }
    let blueprint = control_plane.blueprint(component, validated)?;
    Ok(blueprint.deployment(&settings, desired.ownership, control_plane.secrets))
}
