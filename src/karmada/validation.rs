//! `spec.karmada`, checked. No I/O.

use super::component::Component;
use crate::api::hosted::component::{ComponentSettings, PodPlacement};
use crate::api::hosted::karmada::{Karmada, Release};
use crate::api::settings::SpecError;

/// The flags that users cannot set, since Services, probes and Secrets depend on them.
const MANAGED: [&str; 7] = [
    "kubeconfig",
    "secure-port",
    "health-probe-bind-address",
    "etcd-servers",
    "etcd-cafile",
    "etcd-certfile",
    "etcd-keyfile",
];

#[derive(Clone)]
pub struct ValidatedSpec {
    pub release: Release,
    /// The programs that run, the two servers first.
    pub components: Vec<(Component, ComponentSettings)>,
}

impl ValidatedSpec {
    /// `placement` is the placement of the whole control plane.
    pub fn of(spec: &Karmada, placement: &PodPlacement) -> Result<Self, SpecError> {
        let fields = [
            (
                Component::Aggregated,
                "aggregatedAPIServer",
                Some(&spec.aggregated_api_server),
            ),
            (Component::Webhook, "webhook", Some(&spec.webhook)),
            (
                Component::ControllerManager,
                "controllerManager",
                Some(&spec.controller_manager),
            ),
            (Component::Scheduler, "scheduler", Some(&spec.scheduler)),
            (
                Component::Descheduler,
                "descheduler",
                spec.descheduler.as_ref(),
            ),
        ];
        let release = spec.release()?;
        let mut components = Vec::new();
        for (component, field, spec) in fields {
            if let Some(spec) = spec {
                let settings = spec
                    .checked(placement, &MANAGED)
                    .map_err(|error| error.under(field))?;
                components.push((component, settings));
            }
        }
        Ok(Self {
            release,
            components,
        })
    }

    pub fn component_settings(&self) -> impl Iterator<Item = &ComponentSettings> {
        self.components.iter().map(|(_, settings)| settings)
    }

    pub fn has(&self, component: Component) -> bool {
        self.components.iter().any(|(other, _)| *other == component)
    }
}
