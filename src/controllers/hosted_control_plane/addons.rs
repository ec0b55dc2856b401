//! What a hosted control plane keeps inside its cluster.

use super::components::Renderer;
use super::konnectivity;
use crate::api::control_plane::kubeadm::ClusterConfiguration;
use crate::api::version::KubernetesVersion;
use crate::controllers::addons::ApplyAddon;
use crate::controllers::cluster_keys::rotation;
use crate::kubeadm::Config;
use crate::workload::addons::Addon;

/// Returns the add-ons as they should be. None may be newer than an API server, so `version` is the
/// lowest that runs.
pub fn wanted(renderer: &Renderer, version: &KubernetesVersion) -> Vec<ApplyAddon> {
    let Renderer {
        observed,
        keys,
        exposure,
    } = renderer;
    let config = Config {
        network: exposure.public.clone(),
        version: version.clone(),
        cluster: ClusterConfiguration {
            image_repository: Some(observed.validated.repository.clone()),
            ..Default::default()
        },
        kubelet: observed.object.spec.kubelet_configuration.clone(),
        etcd_endpoints: observed.etcd_endpoints().unwrap_or_default(),
    };
    let mut addons = vec![
        Addon::Endpoints(observed.addresses.clone()),
        Addon::Joining(keys.ca.bundle()),
    ];
    addons.extend(rotation::addon(&observed.context.secrets, observed.time));
    addons.extend(konnectivity::agents(renderer));
    addons.extend(observed.validated.addons.iter().cloned());
    addons
        .into_iter()
        .map(|addon| ApplyAddon {
            addon,
            config: config.clone(),
        })
        .collect()
}
