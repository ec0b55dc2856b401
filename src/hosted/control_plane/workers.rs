//! The Cluster's workers, as the management cluster knows them. The hosted API is not asked, since its tenant writes there.

use std::net::IpAddr;

use kube::ResourceExt;

use crate::api::capi::{self, Cluster, Machine};
use crate::api::names::{CLUSTER_NAME_LABEL, ETCD_CLUSTER_LABEL};
use crate::objects::{ApiError, Namespace};

#[derive(Default)]
pub struct Workers {
    /// The names of their Machines.
    pub machines: Vec<String>,
    pub addresses: Vec<IpAddr>,
    /// Whether Cluster API counts workers that have no Machine, as those of a MachinePool may not.
    pub some_lack_machines: bool,
}

impl Workers {
    pub async fn read(namespace: &Namespace, cluster: &Cluster) -> Result<Self, ApiError> {
        let name = cluster.name_any();
        let mut machines = namespace.objects::<Machine>().list(&[(CLUSTER_NAME_LABEL, Some(&name))]).await?;
        machines.retain(|machine| !machine.labels().contains_key(ETCD_CLUSTER_LABEL));
        let listed = machines.iter().filter_map(|machine| machine.status.as_ref()).flat_map(|it| &it.addresses);
        let counted = cluster.status.as_ref().map_or(0, |status| status.workers.replicas);
        Ok(Self {
            machines: machines.iter().map(ResourceExt::name_any).collect(),
            addresses: listed.filter_map(|entry| entry.address.parse().ok()).collect(),
            // Cluster API itself waits for the MachinePools of a Cluster that it deletes.
            some_lack_machines: counted > machines.len() && !capi::is_deleting(cluster),
        })
    }

    pub fn exist(&self) -> bool {
        !self.machines.is_empty() || self.some_lack_machines
    }
}
