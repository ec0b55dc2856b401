//! Reads everything that a VirtualCluster's plan needs.

use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use k8s_openapi::api::core::v1::{self as core, Node};
use kube::{Api, ResourceExt};

use super::blueprint::Role;
use super::{exposure, namespace};
use crate::api::tenancy::{ClusterVersion, ClusterVersionSpec, VirtualCluster};
use crate::hosted::pod::is_ready;
use crate::hosted::{LiveObjects, ManagementCluster};
use crate::objects::{ApiError, Namespace};
use crate::workload::Workload;
use crate::workload::node_list::Access;

/// Bounds the size of a certificate, and the cost of a pass in a large cluster.
const MAX_NODES: u32 = 32;

/// How long the tenant's API may take to answer. Its Service leads to a pod only a moment after that is ready.
const API_TIMEOUT: Duration = Duration::from_secs(3);
const API_RETRY: Duration = Duration::from_millis(250);

/// The namespace `kube-system` in the tenant's API. Nobody can delete it, so its UID identifies the data.
#[derive(Clone, Debug, PartialEq)]
pub enum SystemNamespace {
    /// The API was not asked, or did not answer.
    Unseen,
    Missing,
    /// The namespace exists, with this UID.
    Found(String),
}

impl SystemNamespace {
    pub async fn read(access: &Access) -> Self {
        let workload = Workload::default();
        let delays = ConstantBuilder::new()
            .with_delay(API_RETRY)
            .without_max_times();
        let mut seen = Self::Unseen;
        let attempts =
            (|| Self::read_uid(&workload, access))
                .retry(delays)
                .notify(|answer: &Self, _| {
                    if *answer == Self::Missing {
                        seen = Self::Missing;
                    }
                });
        let result = tokio::time::timeout(API_TIMEOUT, attempts).await;
        match result {
            Ok(Ok(uid)) => Self::Found(uid),
            _ => seen,
        }
    }

    /// Asks once for the namespace's UID. The error says whether the API has answered.
    async fn read_uid(workload: &Workload, access: &Access) -> Result<String, Self> {
        let get = |client| async {
            Api::<core::Namespace>::all(client)
                .get_opt("kube-system")
                .await
        };
        match workload.call(access, API_TIMEOUT, get).await {
            Ok(Some(namespace)) => Ok(namespace.uid().unwrap_or_default()),
            Ok(None) => Err(Self::Missing),
            Err(error) => {
                tracing::debug!(%error, "could not read kube-system");
                Err(Self::Unseen)
            }
        }
    }
}

#[derive(Clone)]
pub struct Observed {
    pub cluster: VirtualCluster,
    pub version: Option<ClusterVersionSpec>,
    /// The namespace with the expected name, whoever created it.
    pub namespace: Option<core::Namespace>,
    pub live_objects: LiveObjects,
    pub nodes: Vec<Node>,
    pub management: Arc<ManagementCluster>,
    pub kube_system: SystemNamespace,
}

impl Observed {
    /// `tenant_namespace` is the VirtualCluster's own namespace.
    pub async fn read(
        tenant_namespace: &Namespace,
        cluster: VirtualCluster,
        management: Arc<ManagementCluster>,
    ) -> Result<Self, ApiError> {
        let versions = tenant_namespace.global::<ClusterVersion>();
        let namespaces = tenant_namespace.global::<core::Namespace>();
        let (version, namespace) = futures::try_join!(
            versions.get(cluster.spec.cluster_version_name.trim()),
            namespaces.get(&tenant_namespace.name)
        )?;
        let version = version.map(|version| version.spec);
        let mut observed = Self {
            cluster,
            version,
            namespace,
            live_objects: LiveObjects::default(),
            nodes: Vec::new(),
            management,
            kube_system: SystemNamespace::Unseen,
        };
        if observed.owned_namespace().is_some() {
            observed.live_objects = LiveObjects::read(
                tenant_namespace,
                &namespace::ownership(&observed.cluster, None),
            )
            .await?;
        }
        if observed
            .live_objects
            .services
            .iter()
            .any(exposure::has_node_port)
        {
            observed.nodes = tenant_namespace.global::<Node>().first(MAX_NODES).await?;
        }
        Ok(observed)
    }

    pub fn has_ready_api_server(&self) -> bool {
        self.live_objects
            .pods
            .iter()
            .any(|pod| Role::ApiServer.has_pod(pod) && is_ready(pod))
    }

    /// Returns the cluster's namespace, if it exists and was created for this cluster.
    pub fn owned_namespace(&self) -> Option<&core::Namespace> {
        self.namespace
            .as_ref()
            .filter(|namespace| namespace::belongs_to(namespace, &self.cluster))
    }
}
