//! Konnectivity: agents on the workers connect to a server beside each API server, which then reaches the cluster through them.

use k8s_openapi::api::core::v1::{
    ConfigMap, ConfigMapVolumeSource, Container, EmptyDirVolumeSource, ServicePort, Volume,
};
use serde_json::json;

use super::components::{API_PORT, PKI, Renderer, file};
use super::exposure;
use crate::api::hosted::Konnectivity;
use crate::api::non_blank;
use crate::hosted::component::Blueprint;
use crate::hosted::credentials::{Credentials, Server};
use crate::hosted::{DesiredObjects, pod};
use crate::pki::Usage;
use crate::workload::addons::{Addon, KONNECTIVITY_AGENT, KONNECTIVITY_SERVER};

pub const ROLE: &str = "konnectivity";
const VERSION: &str = "v0.36.0";
const AGENT_PORT: i32 = 8132;
const HEALTH_PORT: i32 = 8134;
const SOCKETS: &str = "/run/konnectivity";
const SETTINGS: &str = "/etc/kubernetes/konnectivity";

pub fn service_port(konnectivity: &Konnectivity) -> ServicePort {
    pod::service_port(ROLE, konnectivity.port.unwrap_or(AGENT_PORT), AGENT_PORT)
}

fn image(renderer: &Renderer, chosen: &Option<String>, program: &str) -> String {
    let usual = format!(
        "{}/kas-network-proxy/{program}",
        renderer.observed.validated.repository
    );
    pod::image(non_blank(chosen).unwrap_or(&usual), VERSION)
}

/// Gives the API servers' pods their sidecar. Returns `None` until the sidecar's Secret and ConfigMap exist.
pub fn add(
    renderer: &Renderer,
    konnectivity: &Konnectivity,
    blueprint: &mut Blueprint,
    desired: &mut DesiredObjects,
) -> Option<()> {
    let name = renderer.observed.context.names.of(ROLE);
    let ca = &renderer.keys.ca;
    let socket = format!("{SOCKETS}/socket");
    let local = Server {
        url: format!("https://127.0.0.1:{API_PORT}"),
        ..renderer.inner_server()
    };
    let credentials = Credentials::new(name.clone())
        .pair(
            "server",
            ca,
            renderer.serving(
                "konnectivity-server",
                [renderer.exposure.public_host.clone()],
            ),
        )
        .kubeconfig(
            "kubeconfig",
            ca,
            renderer.leaf(KONNECTIVITY_SERVER, Usage::Client),
            local,
        );
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": {"proxyProtocol": "GRPC", "transport": {"uds": {"udsName": socket}}}}],
    });
    let settings = ConfigMap {
        metadata: pod::named(Some(name.clone()), desired.ownership, ROLE),
        data: Some([("egress.json".into(), egress.to_string())].into()),
        ..ConfigMap::default()
    };
    desired.issue(credentials).zip(desired.want(settings))?;

    let flags = [
        ("mode", "grpc".into()),
        ("uds-name", socket),
        ("delete-existing-uds-file", "true".into()),
        ("server-port", "0".into()),
        ("agent-port", AGENT_PORT.to_string()),
        ("health-port", HEALTH_PORT.to_string()),
        ("server-count", blueprint.replicas.to_string()),
        file("cluster-cert", "server.crt"),
        file("cluster-key", "server.key"),
        file("kubeconfig", "kubeconfig"),
        ("agent-namespace", "kube-system".into()),
        ("agent-service-account", KONNECTIVITY_AGENT.into()),
        ("authentication-audience", KONNECTIVITY_SERVER.into()),
    ];
    let (secret, secret_mount) = pod::secret_volume("konnectivity-pki", &name, PKI);
    let shared = pod::mount("konnectivity-socket", SOCKETS);
    // The sidecar has no readiness probe. It would be ready only with an agent, and a cluster may have no worker.
    blueprint.sidecars.push(Container {
        name: ROLE.into(),
        image: Some(image(renderer, &konnectivity.server_image, "proxy-server")),
        command: Some(vec!["/proxy-server".into()]),
        args: Some(
            flags
                .map(|(flag, value)| format!("--{flag}={value}"))
                .into(),
        ),
        resources: Some(pod::requesting(["10m", "32Mi"])),
        liveness_probe: Some(pod::probe("HTTP", HEALTH_PORT, "/healthz", (10, 8))),
        volume_mounts: Some(vec![secret_mount, shared.clone()]),
        ..Container::default()
    });
    let source = ConfigMapVolumeSource {
        name,
        ..ConfigMapVolumeSource::default()
    };
    blueprint.volumes.extend([
        secret,
        Volume {
            name: shared.name.clone(),
            empty_dir: Some(EmptyDirVolumeSource::default()),
            ..Volume::default()
        },
        Volume {
            name: ROLE.into(),
            config_map: Some(source),
            ..Volume::default()
        },
    ]);
    blueprint
        .container
        .volume_mounts
        .get_or_insert_default()
        .extend([shared, pod::mount(ROLE, SETTINGS)]);
    blueprint.flags.push((
        "egress-selector-config-file",
        format!("{SETTINGS}/egress.json"),
    ));
    Some(())
}

/// Returns the agents' add-on, once the Service has their port.
pub fn agents(renderer: &Renderer) -> Option<Addon> {
    let spec = &renderer.observed.object.spec;
    let konnectivity = spec.konnectivity.as_ref()?;
    let port = match spec.expose.kind() {
        "NodePort" => exposure::node_port(renderer.observed.service()?, ROLE)?,
        _ => service_port(konnectivity).port,
    };
    Some(Addon::Konnectivity(
        image(renderer, &konnectivity.agent_image, "proxy-agent"),
        renderer.exposure.public_host.clone(),
        port,
    ))
}
