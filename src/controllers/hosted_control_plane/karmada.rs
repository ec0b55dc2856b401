//! What a control plane gives to the Karmada that is built on it. No I/O.

use k8s_openapi::api::core::v1::Secret;

use super::components::Renderer;
use crate::hosted::DesiredObjects;
use crate::karmada::{ControlPlane, Etcd, Plan};

/// Plans the Karmada. Without a valid `spec.karmada` there is no plan, and its pods are left as they are.
pub fn plan(renderer: &Renderer, desired: &mut DesiredObjects) -> Option<Plan> {
    let observed = renderer.observed;
    let validated = observed.validated.karmada()?;
    let observed_karmada = observed.karmada.as_ref()?;
    let servers = observed
        .etcd_endpoints()
        .map(|endpoints| endpoints.join(","));
    let annotations = observed.etcd_client_annotations();
    // Without its settings, the API server's prefix is not known.
    let flags = &observed.validated.api_server.as_ref().ok()?.flags;
    let prefix = flags
        .iter()
        .rfind(|(name, _)| name == "etcd-prefix")
        .map(|(_, value)| value.clone());
    let secrets: Vec<&Secret> = desired
        .live_objects
        .secrets
        .iter()
        .chain(&observed.mounted)
        .collect();
    let control_plane = ControlPlane {
        name: observed.context.names.stem(),
        namespace: &observed.context.names.namespace,
        replicas: observed.validated.replicas,
        ca: &renderer.keys.ca,
        server: renderer.inner_server(),
        lifetime: observed.validated.validity,
        etcd: Etcd {
            servers,
            prefix,
            login: &|credentials, client| renderer.with_etcd(credentials, client),
            annotations,
        },
        secrets: &secrets,
    };
    Some(Plan::new(
        desired,
        validated,
        &control_plane,
        observed_karmada,
    ))
}
