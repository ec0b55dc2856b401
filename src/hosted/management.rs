//! The addresses of the management cluster, and where the manager runs in it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::{Node, NodeAddress, NodeSpec};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::ObjectMeta;
use kube::{Client, Config, Resource};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::LiveObjects;
use crate::objects::{ApiError, Namespace};

/// How long one list of the Nodes serves all control planes.
const MAX_AGE: SignedDuration = SignedDuration::from_secs(10);
/// How long before a list of the Nodes a pass may have begun, and still use that list. A list from
/// further ahead means that the clock was set back.
const LONGEST_PASS: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub struct ManagementCluster {
    pub node_addresses: BTreeSet<IpAddr>,
    /// The Nodes' `podCIDRs`. Some network plugins ignore them.
    pub pod_ranges: Vec<IpNet>,
    /// The manager's namespace. Absent if the manager is not known to run in a pod of this cluster.
    pub manager_namespace: Option<String>,
}

impl ManagementCluster {
    /// The ranges that its Nodes and pods are known to be in. A pod of `live_objects` that is outside every Node's range shows
    /// that the network plugin hands out addresses itself, so the range around that pod counts too.
    pub fn networks(&self, live_objects: &LiveObjects) -> Vec<IpNet> {
        let mut networks = self.pod_ranges.clone();
        networks.extend(self.node_addresses.iter().copied().map(IpNet::from));
        let listed = live_objects
            .pods
            .iter()
            .filter_map(|pod| pod.status.as_ref()?.pod_ips.as_ref())
            .flatten();
        for address in listed.filter_map(|entry| entry.ip.parse::<IpAddr>().ok()) {
            if !networks.iter().any(|network| network.contains(&address)) {
                let prefix = if address.is_ipv4() { 16 } else { 48 };
                networks.push(IpNet::new_assert(address, prefix).trunc());
            }
        }
        IpNet::aggregate(&networks)
    }
}

/// Reads the management cluster for all the passes of a controller.
#[derive(Default)]
pub struct ManagementReader {
    manager_namespace: Option<String>,
    last: Mutex<Option<(Timestamp, Arc<ManagementCluster>)>>,
}

impl ManagementReader {
    pub fn new(client: &Client) -> Self {
        let of_pod = Config::incluster().ok().map(|own| own.default_namespace);
        Self {
            manager_namespace: manager_namespace(of_pod, client.default_namespace()),
            last: Mutex::default(),
        }
    }

    pub async fn read(
        &self,
        api: &Namespace,
        now: Timestamp,
    ) -> Result<Arc<ManagementCluster>, ApiError> {
        let mut last = self.last.lock().await;
        if let Some((time, cluster)) = last.as_ref()
            && is_fresh(*time, now)
        {
            return Ok(cluster.clone());
        }
        let mut cluster = ManagementCluster {
            manager_namespace: self.manager_namespace.clone(),
            ..Default::default()
        };
        for node in api.global::<SlimNode>().list(&[]).await? {
            let addresses = node
                .status
                .addresses
                .iter()
                .filter_map(|entry| entry.address.parse::<IpAddr>().ok());
            cluster.node_addresses.extend(addresses);
            let ranges = node
                .spec
                .pod_cidrs
                .iter()
                .flatten()
                .filter_map(|range| range.parse::<IpNet>().ok());
            cluster.pod_ranges.extend(ranges);
        }
        let cluster = Arc::new(cluster);
        *last = Some((now, cluster.clone()));
        Ok(cluster)
    }
}

/// Whether the Nodes that were listed at `listed_at` serve a pass that began at `now`.
fn is_fresh(listed_at: Timestamp, now: Timestamp) -> bool {
    let age = now.duration_since(listed_at);
    -LONGEST_PASS < age && age < MAX_AGE
}

/// A pod that is given a kubeconfig has that file's namespace in its client, and may run in another cluster altogether.
fn manager_namespace(of_pod: Option<String>, of_client: &str) -> Option<String> {
    of_pod.filter(|namespace| namespace == of_client)
}

/// A Node without the list of its images, which is most of its size.
#[derive(Resource, Clone, Debug, Default, Serialize, Deserialize)]
#[resource(inherit = Node)]
#[serde(default)]
struct SlimNode {
    metadata: ObjectMeta,
    spec: NodeSpec,
    status: SlimNodeStatus,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct SlimNodeStatus {
    addresses: Vec<NodeAddress>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_is_newer_than_the_pass_is_fresh_unless_the_clock_was_set_back() {
        let listed_at = Timestamp::constant(1_800_000_000, 0);
        for (age, expected) in [(9, true), (10, false), (-60, true), (-3600, false)] {
            let now = listed_at + SignedDuration::from_secs(age);
            assert_eq!(is_fresh(listed_at, now), expected, "at an age of {age} s");
        }
    }

    #[test]
    fn a_kubeconfigs_namespace_is_not_taken_for_the_managers() {
        assert_eq!(
            manager_namespace(Some("quorate".into()), "quorate").as_deref(),
            Some("quorate")
        );
        assert_eq!(manager_namespace(Some("quorate".into()), "default"), None);
        assert_eq!(manager_namespace(None, "default"), None);
    }
}
