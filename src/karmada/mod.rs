//! Karmada on a hosted control plane: its programs as pods, and its objects inside the hosted API.

mod archive;
mod client;
mod component;
mod download;
mod hooks;
mod loader;
mod manifests;
mod plan;
mod pods;
#[cfg(test)]
mod tests;
mod validation;
mod wait;

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

pub use client::ApiClient;
pub use component::Component;
pub use loader::copy_name;
pub use plan::{Observed, Plan};
pub use pods::{ControlPlane, Etcd, PORT};
pub use validation::ValidatedSpec;

use self::loader::ArchiveLoader;
use self::wait::Wait;
use crate::controllers::Error;
use crate::hosted::LiveObjects;
use crate::objects::Namespace;
use crate::workload::node_list::WorkloadError;

/// Karmada's programs keep their Leases here, and its tools their Secrets. It is inside the hosted API.
const SYSTEM: &str = "karmada-system";

/// The flags that replace those of a plain API server.
pub const API_FLAGS: [(&str, &str); 2] = [
    // Objects here are templates for member clusters, so nothing may add to them what belongs to one cluster.
    (
        "disable-admission-plugins",
        "ServiceAccount,StorageObjectInUseProtection",
    ),
    // The aggregated server is reached by name, and has no endpoints here.
    ("enable-aggregator-routing", "false"),
];

/// The controllers of kube-controller-manager that run. They clean up and issue credentials. None may act on a
/// template, as by creating pods.
pub const KUBE_CONTROLLERS: &str = "bootstrapsigner,clusterrole-aggregation,csrcleaner,csrsigning,garbagecollector,namespace,\
    serviceaccount-token,tokencleaner,ttl-after-finished";

/// The archive of CRDs that one Karmada keeps between passes. Losing the cache costs at most a download.
#[derive(Default)]
pub struct ArchiveCache(Mutex<ArchiveLoader>);

impl ArchiveCache {
    /// Gets the archive, and lists the objects in the hosted API. `client` is absent while no API server is ready.
    pub async fn observe(
        &self,
        namespace: &Namespace,
        control_plane: &str,
        validated: &ValidatedSpec,
        live_objects: &LiveObjects,
        client: Option<&ApiClient<'_>>,
    ) -> Result<Observed, Error> {
        let copy = live_objects.get(&loader::copy_name(control_plane));
        let archive = self
            .0
            .lock()
            .await
            .get(namespace, &validated.release, copy)
            .await?;
        let objects = match client {
            Some(client) => client.list_objects().await.map_err(Wait::Request),
            None => Err(Wait::Api),
        };
        Ok(Observed { archive, objects })
    }

    /// How soon to look again at what no watch tells of.
    pub async fn recheck_after(&self, plan: &Plan) -> Option<Duration> {
        let retry_at = self.0.lock().await.retry();
        let retry_in = retry_at.map(|time| {
            let remaining = time.duration_since(Timestamp::now());
            remaining.try_into().unwrap_or_default()
        });
        plan.waits
            .iter()
            .filter_map(|wait| recheck_delay(wait, retry_in))
            .min()
    }
}

/// Returns how long a wait can go without a pass. `retry_in` is the time until a download that
/// failed is due again.
fn recheck_delay(wait: &Wait, retry_in: Option<Duration>) -> Option<Duration> {
    match wait {
        Wait::Installing => Some(Duration::ZERO),
        Wait::Download(..) if retry_in.is_some() => retry_in,
        Wait::Downloading(_) | Wait::Download(..) => Some(Duration::from_secs(1)),
        Wait::Request(_) | Wait::Aggregation(_) => Some(Duration::from_secs(2)),
        Wait::Missing(_) | Wait::Archive(..) => Some(Duration::from_secs(5)),
        Wait::Api | Wait::Pods { .. } => None,
    }
}

impl Plan {
    /// Makes the writes and returns the objects written. A failure stops the writes, and becomes what the plan waits for.
    pub async fn apply(&mut self, client: &ApiClient<'_>, observed: &Observed) -> Vec<String> {
        let crds = self.crd_specs(observed).await;
        let mut written = Vec::new();
        if let Err(error) = self.write(client, &crds, &mut written).await {
            self.waits.retain(|wait| *wait != Wait::Installing);
            self.waits.insert(0, Wait::Request(error));
        }
        written
    }

    /// Returns the CRDs' specs by name. The archive is unpacked only if a CRD is to be written.
    async fn crd_specs(&self, observed: &Observed) -> BTreeMap<String, Value> {
        let writes_crds = self
            .puts
            .iter()
            .any(|manifest| manifest.kind == manifests::CRD);
        if writes_crds && let Ok(archive) = &observed.archive {
            let bytes = archive.bytes.clone();
            if let Ok(Ok(crds)) = spawn_blocking(move || archive::crds(&bytes, None)).await {
                return crds.into_iter().collect();
            }
        }
        BTreeMap::new()
    }

    /// Makes the writes in order, and adds each object to `written`.
    async fn write(
        &self,
        client: &ApiClient<'_>,
        crds: &BTreeMap<String, Value>,
        written: &mut Vec<String>,
    ) -> Result<(), WorkloadError> {
        for manifest in &self.puts {
            let spec = match manifest.kind {
                manifests::CRD => crds.get(&manifest.name),
                _ => None,
            };
            client.put(manifest, spec).await?;
            written.push(format!("{} {}", manifest.kind.1, manifest.name));
        }
        for live in &self.obsolete {
            client.delete(live).await?;
            let ((_, kind), object) = live;
            written.push(format!("{kind} {}", object.name_any()));
        }
        Ok(())
    }
}
