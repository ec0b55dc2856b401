//! A fresh look at all that a VirtualCluster's plan needs.

use k8s_openapi::api::core::v1::{self as core, Node};

use super::{exposure, home};
use crate::api::tenancy::{ClusterVersion, ClusterVersionSpec, VirtualCluster};
use crate::hosted::engine::Stock;
use crate::objects::{ApiError, Namespace};

/// Bounds the size of a certificate, and the cost of a pass in a large cluster.
const MAX_NODES: u32 = 32;

pub struct Observed {
    pub cluster: VirtualCluster,
    pub version: Option<ClusterVersionSpec>,
    /// The one with the name that its own would have.
    pub namespace: Option<core::Namespace>,
    pub stock: Stock,
    pub nodes: Vec<Node>,
}

impl Observed {
    /// `inside` is the VirtualCluster's own namespace.
    pub async fn read(inside: &Namespace, cluster: VirtualCluster) -> Result<Self, ApiError> {
        let (versions, namespaces) = (inside.global::<ClusterVersion>(), inside.global::<core::Namespace>());
        let (version, namespace) =
            futures::try_join!(versions.get(cluster.spec.cluster_version_name.trim()), namespaces.get(&inside.name))?;
        let version = version.map(|version| version.spec);
        let mut observed = Self { cluster, version, namespace, stock: Stock::default(), nodes: Vec::new() };
        if observed.home().is_some() {
            observed.stock = Stock::read(inside, &home::holder(&observed.cluster, None)).await?;
        }
        if observed.stock.services.iter().any(exposure::has_node_port) {
            observed.nodes = inside.global::<Node>().first(MAX_NODES).await?;
        }
        Ok(observed)
    }

    /// Its namespace, if that is there and was made for it.
    pub fn home(&self) -> Option<&core::Namespace> {
        self.namespace.as_ref().filter(|namespace| home::is_home_of(namespace, &self.cluster))
    }
}
