//! What we keep inside the hosted cluster.

use super::components::Plane;
use super::konnectivity;
use super::observe::Observed;
use crate::api::control_plane::kubeadm::ClusterConfiguration;
use crate::api::version::KubernetesVersion;
use crate::cloudinit::RenderError;
use crate::controllers::Error;
use crate::controllers::fleet::seen;
use crate::kubeadm::Config;
use crate::workload::Workload;
use crate::workload::furniture::Suite;

pub type Job = (Suite, Config);

/// No add-on may be newer than an API server, so `version` is the lowest that runs.
pub fn jobs(plane: &Plane, version: &KubernetesVersion) -> Vec<Job> {
    let Plane { observed, keys, exposure } = plane;
    let config = Config {
        network: exposure.public.clone(),
        version: version.clone(),
        cluster: ClusterConfiguration {
            image_repository: Some(observed.wish.repository.clone()),
            ..Default::default()
        },
        kubelet: observed.object.spec.kubelet_configuration.clone(),
        etcd_endpoints: observed.etcd_endpoints().unwrap_or_default(),
    };
    let suites = [Suite::Endpoints(observed.addresses.clone()), Suite::Joining(keys.ca.bundle())];
    let suites = suites.into_iter().chain(konnectivity::agents(plane)).chain(observed.wish.addons.iter().cloned());
    suites.map(|suite| (suite, config.clone())).collect()
}

/// Returns the objects that had to be made or changed.
pub async fn carry_out(observed: &Observed, (suite, config): &Job, workload: &Workload) -> Result<Vec<String>, Error> {
    let pieces = suite.pieces(config).map_err(RenderError::Yaml)?;
    Ok(workload.furnish(&seen(observed.access(), "the CA and the Service")?, &pieces).await?)
}
