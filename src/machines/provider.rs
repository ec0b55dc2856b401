//! Any infrastructure provider's kinds, found through Cluster API's contract.

use std::collections::HashMap;
use std::time::Duration;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::core::Version;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::api::capi::ContractRef;
use crate::api::settings::SpecError;
use crate::objects::{ApiError, Handle, Namespace};

const CONTRACT_LABELS: [&str; 2] = ["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"];
/// How long a resolved API version is cached, and so how long it may take to notice that a
/// provider's upgrade has changed the version.
const CACHE_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum ProviderError {
    #[error("no CRD {0} is installed")]
    NoKind(String),
    #[error("CRD {0} has no label for Cluster API's v1beta2 or v1beta1 contract")]
    NoContract(String),
    #[error("{} {} does not exist", .0.kind, .0.name)]
    NotFound(ContractRef),
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// A provider's object, and the API at which it was found.
#[derive(Clone)]
pub struct ProviderObject {
    pub resource: ApiResource,
    pub object: DynamicObject,
}

impl ProviderObject {
    pub fn handle(&self) -> Handle {
        Handle::at(self.resource.clone(), &self.object)
    }
}

/// Resolves references to providers' kinds, and caches the API version of each kind.
pub struct Providers {
    cache: Mutex<HashMap<GroupVersionKind, (ApiResource, Instant)>>,
    /// Announces each kind of infrastructure machine and of control plane, so that it can be
    /// watched.
    discovered: UnboundedSender<ApiResource>,
}

impl Providers {
    pub fn new(discovered: UnboundedSender<ApiResource>) -> Self {
        Self {
            cache: Mutex::default(),
            discovered,
        }
    }

    /// Returns a resolver for a command, which watches nothing.
    pub fn unwatched() -> Self {
        Self::new(unbounded().0)
    }

    /// Gets a provider's object. The outer error may be transient, so nothing must be concluded
    /// from it. The inner error is a definite answer.
    pub async fn look_up(
        &self,
        namespace: &Namespace,
        reference: &ContractRef,
    ) -> Result<Result<ProviderObject, ProviderError>, ApiError> {
        match self.get(namespace, reference).await {
            Err(ProviderError::Api(error)) if !error.is_forbidden() => Err(error),
            answer => Ok(answer),
        }
    }

    /// Gets the machine template that a spec names in `field`. The errors nest as for `look_up`.
    pub async fn template(
        &self,
        namespace: &Namespace,
        field: &str,
        reference: Result<&ContractRef, &SpecError>,
    ) -> Result<Result<ProviderObject, SpecError>, ApiError> {
        let reference = match reference {
            Ok(reference) => reference,
            Err(error) => return Ok(Err(error.clone())),
        };
        let answer = self.look_up(namespace, reference).await?;
        Ok(answer.map_err(|error| SpecError::new(field, error)))
    }

    pub async fn get(
        &self,
        namespace: &Namespace,
        reference: &ContractRef,
    ) -> Result<ProviderObject, ProviderError> {
        let resource = self.resolve(namespace, reference).await?;
        let object = namespace.dynamic(&resource).get(&reference.name).await?;
        Ok(ProviderObject {
            resource,
            object: object.ok_or_else(|| ProviderError::NotFound(reference.clone()))?,
        })
    }

    /// Returns the newest API version that the kind's CRD offers for a supported contract. The
    /// version in an old manifest may be long gone.
    pub async fn resolve(
        &self,
        namespace: &Namespace,
        reference: &ContractRef,
    ) -> Result<ApiResource, ProviderError> {
        let kind = GroupVersionKind::gvk(&reference.api_group, "", &reference.kind);
        if let Some((resource, resolved_at)) = self.cache.lock().await.get(&kind)
            && resolved_at.elapsed() < CACHE_LIFETIME
        {
            return Ok(resource.clone());
        }

        let mut resource = ApiResource::from_gvk(&kind);
        let name = format!("{}.{}", resource.plural, resource.group);
        let labels = namespace
            .crd_labels(&name)
            .await?
            .ok_or_else(|| ProviderError::NoKind(name.clone()))?;
        let versions = CONTRACT_LABELS.iter().find_map(|label| labels.get(*label));
        let version = versions.and_then(|versions| {
            versions
                .split('_')
                .max_by_key(|version| Version::parse(version).generation())
        });
        resource.version = version
            .ok_or_else(|| ProviderError::NoContract(name.clone()))?
            .into();
        resource.api_version = format!("{}/{}", resource.group, resource.version);

        let earlier = self
            .cache
            .lock()
            .await
            .insert(kind, (resource.clone(), Instant::now()));
        if earlier.is_none_or(|(earlier, _)| earlier != resource)
            && !resource.kind.ends_with("Template")
        {
            // Nobody listens once the manager is stopping.
            self.discovered.unbounded_send(resource.clone()).ok();
        }
        Ok(resource)
    }
}
