//! A module for each kind that Quorate reconciles, and the driver that runs their passes.

mod addons;
mod backoff;
#[cfg(feature = "program")]
pub mod backup;
pub mod cluster_keys;
pub mod control_plane;
pub mod driver;
pub mod etcd_restore;
pub mod etcdadm_cluster;
pub mod etcdadm_config;
mod events;
#[cfg(feature = "program")]
pub mod explain;
pub mod hosted_control_plane;
pub mod immutable;
pub mod metrics;
#[cfg(feature = "program")]
pub mod pool;
pub mod route;
pub mod teardown;
#[cfg(feature = "program")]
pub mod virtual_cluster;

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;

pub use self::backoff::{Backoff, backoff};
pub use self::driver::WRITES_IN_FLIGHT;
pub use self::events::publish_event;
use self::metrics::ObjectMetrics;
use crate::api::extras::Extras;
use crate::cloudinit::{self, RenderError, SecretValues};
use crate::engine::NotObserved;
use crate::etcd::error::EtcdError;
use crate::etcd::probe::Probe;
use crate::machines::provider::ProviderError;
use crate::objects::{self, ApiError, Namespace};
use crate::pki::PkiError;
use crate::workload::NodeProbe;
use crate::workload::node_list::WorkloadError;

/// How soon to look again for something that we do not watch, such as a user's Secret or template.
pub const UNWATCHED: Duration = Duration::from_secs(5);

/// The longest time between two passes. It catches what no watch or prober tells of, such as a
/// template that was deleted.
pub const RESYNC: Duration = Duration::from_secs(600);

/// When the next pass is needed, if no watch asks for one sooner.
#[derive(Default)]
pub struct Next {
    pub after: Option<Duration>,
    /// The next pass is also needed as soon as the answer to either probe differs.
    pub probe: Option<Probe>,
    pub node_probe: Option<NodeProbe>,
    /// Whether an answer is expected to change soon, so that the probes run more often.
    pub eager: bool,
    /// The object's metrics. They are absent once the object is gone, and for kinds that have none.
    pub metrics: Option<ObjectMetrics>,
}

impl Next {
    /// Returns what follows a pass that has looked at its hosts. A pass that is followed at once
    /// leaves nothing to probe.
    pub fn watching(
        after: Duration,
        probe: Option<Probe>,
        node_probe: Option<NodeProbe>,
        eager: bool,
        metrics: ObjectMetrics,
    ) -> Self {
        // The proxy's Secret is not watched.
        let after = if probe.as_ref().is_some_and(Probe::needs_login) {
            after.min(UNWATCHED)
        } else {
            after
        };
        let (probe, node_probe) = if after.is_zero() {
            (None, None)
        } else {
            (probe, node_probe)
        };
        Self {
            after: Some(after),
            probe,
            node_probe,
            eager,
            metrics: Some(metrics),
        }
    }

    /// Returns what follows a pass that has left nothing to probe.
    pub fn resting(after: Option<Duration>, metrics: ObjectMetrics) -> Self {
        Self {
            after,
            metrics: Some(metrics),
            ..Self::default()
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Provider(#[from] ProviderError),
    #[error(transparent)]
    Etcd(#[from] EtcdError),
    #[error(transparent)]
    Workload(#[from] WorkloadError),
    #[error("could not make a certificate: {0}")]
    Pki(#[from] PkiError),
    #[error(transparent)]
    Render(#[from] RenderError),
    #[error(transparent)]
    Seal(#[from] crate::etcd::link::SealError),
    #[error("{0}")]
    Task(#[from] tokio::task::JoinError),
    #[error("{0} exists already, and belongs to something else")]
    NameTaken(String),
    #[error(transparent)]
    NotObserved(#[from] NotObserved),
    #[error("{0} cannot be done to these hosts")]
    Unsupported(&'static str),
    #[error("the API server did not answer in time")]
    TimedOut,
}

impl Error {
    /// Whether the failure is part of normal work, and is over after a retry in a moment.
    pub fn is_routine(&self) -> bool {
        match self {
            Self::Api(error) | Self::Provider(ProviderError::Api(error)) => error.is_race(),
            Self::Etcd(error) => error.is_not_yet(),
            _ => false,
        }
    }
}

/// Reads the values that a host's files and users take from Secrets, as far as those exist. Each
/// Secret is read once, and none after the values have passed the limit, since rendering refuses
/// them then.
async fn secret_values(namespace: &Namespace, extras: &Extras) -> Result<SecretValues, ApiError> {
    let names: BTreeSet<_> = extras.secret_keys().map(|key| key.name.as_str()).collect();
    let mut values = SecretValues::new();
    for name in names {
        let Some(secret) = namespace.objects::<Secret>().get(name).await? else {
            continue;
        };
        for key in extras.secret_keys().filter(|key| key.name == name) {
            if let Some(value) = objects::bytes(&secret, &key.key) {
                values.entry(key.clone()).or_insert_with(|| value.into());
            }
        }
        if cloudinit::check_secret_bytes(extras, &values).is_err() {
            break;
        }
    }
    Ok(values)
}
