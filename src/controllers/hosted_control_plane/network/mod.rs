//! A hosted control plane's NetworkPolicies. No I/O.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use k8s_openapi::api::networking::v1::{NetworkPolicyEgressRule, NetworkPolicyIngressRule};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::components::{API_PORT, API_SERVER};
use super::workers::Workers;
use crate::api::capi::Cluster;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::names::{COMPONENT_LABEL, HOSTED_LABEL};
use crate::api::network::{CLIENT_PORT, PEER_PORT, TRANSFER_PORT};
use crate::controllers::control_plane::external_etcd;
use crate::hosted::network::{self, ANY_PORT, Policies, egress, ingress, pods, requirement};
use crate::hosted::{LiveObjects, ManagementCluster};
use crate::karmada::{self, Component};
use crate::members::pods as etcd;

const KUBELET_PORT: i32 = 10250;
const ESTIMATOR_PORT: i32 = 10352;
/// Where the members of a Karmada usually have their APIs.
const MEMBER_API_PORTS: [i32; 2] = [443, 6443];
/// The roles of the pods that hold etcd's data.
const ETCD_ROLES: [&str; 2] = [etcd::ROLE, etcd::RESTORER];

/// Who a control plane talks to.
pub struct Traffic<'a> {
    pub object: &'a QuorateHostedControlPlane,
    pub cluster: &'a Cluster,
    pub workers: &'a Workers,
    /// The URLs that any API server has for etcd, or is to get.
    pub etcd_urls: BTreeSet<String>,
    pub management: &'a ManagementCluster,
    pub live_objects: &'a LiveObjects,
}

impl Traffic<'_> {
    pub fn policies(&self) -> Policies {
        let management = self.management.networks(self.live_objects);
        let mut rules = network::common_egress(&management);
        rules.extend(egress(
            vec![pods(self.own_pods("In", &[API_SERVER]))],
            &[API_PORT],
        ));
        rules.extend(self.egress_to_etcd());
        if self.object.spec.karmada.is_some() {
            rules.extend(self.egress_of_karmada(&management));
        } else {
            rules.extend(self.egress_to_workers(&management));
        }
        Policies {
            components: self.own_pods("NotIn", &ETCD_ROLES),
            egress: rules,
            etcd: self
                .object
                .spec
                .etcd
                .is_pods()
                .then(|| self.own_pods("In", &ETCD_ROLES)),
            etcd_ingress: self.ingress_of_etcd(),
        }
    }

    /// The hosted cluster's pod ranges that stay closed, because the management cluster has addresses in them too.
    pub fn shared_pod_ranges(&self) -> Vec<IpNet> {
        let management = self.management.networks(self.live_objects);
        self.pod_ranges()
            .filter(|range| overlaps_any(*range, &management))
            .collect()
    }

    fn pod_ranges(&self) -> impl Iterator<Item = IpNet> {
        self.cluster
            .spec
            .cluster_network
            .pods
            .cidr_blocks
            .iter()
            .filter_map(|range| range.trim().parse().ok())
    }

    /// The control plane's pods whose role is, or is not, one of these.
    fn own_pods(&self, operator: &str, roles: &[&str]) -> LabelSelector {
        let name = self.object.metadata.name.as_deref().unwrap_or_default();
        let own = requirement(HOSTED_LABEL, "In", &[name]);
        network::selecting(vec![own, requirement(COMPONENT_LABEL, operator, roles)])
    }

    fn egress_to_etcd(&self) -> Vec<NetworkPolicyEgressRule> {
        let client_port = i32::from(CLIENT_PORT);
        if self.object.spec.etcd.is_pods() {
            return Vec::from_iter(egress(
                vec![pods(self.own_pods("In", &[etcd::ROLE]))],
                &[client_port],
            ));
        }
        let mut rules = Vec::new();
        for (_, host, port) in self
            .etcd_urls
            .iter()
            .filter_map(|url| external_etcd::external(url))
        {
            let port = i32::from(port);
            let rule = if let Ok(address) = host.parse::<IpAddr>() {
                egress(vec![network::block(address.into())], &[port])
            } else if let Some(namespace) = namespace_of_service(host) {
                egress(vec![network::namespace(namespace)], &[port])
            } else {
                // A name may lead elsewhere at any moment, and the API would be down until we had noticed.
                Some(network::egress_to_anywhere(port))
            };
            rules.extend(rule.filter(|rule| !rules.contains(rule)));
        }
        if self.object.spec.etcd.external.is_some() {
            // An endpoint may be a Service, and policies apply to the pod and the port behind it.
            rules.extend(egress(vec![network::pods_of_no_tenant()], &[client_port]));
        }
        rules
    }

    /// Some providers report whatever addresses a guest gives itself, so a Machine's address opens nothing that is the
    /// management cluster's. The exception is the kubelet of a worker that is itself a pod there.
    fn egress_to_workers(&self, management: &[IpNet]) -> Vec<NetworkPolicyEgressRule> {
        let addresses: BTreeSet<_> = self.workers.addresses.iter().copied().collect();
        let addresses = addresses
            .difference(&self.management.node_addresses)
            .copied()
            .map(IpNet::from);
        let addresses = addresses.filter(|address| !network::is_node_local(*address));
        let (inside, mut outside): (Vec<_>, Vec<_>) =
            addresses.partition(|address| overlaps_any(*address, management));
        outside.extend(
            self.pod_ranges()
                .filter(|range| !overlaps_any(*range, management)),
        );

        let mut kubelets: Vec<_> = inside.into_iter().map(network::block).collect();
        if self.workers.some_lack_machines {
            kubelets.extend(network::addresses_outside(management));
        }
        let outside = IpNet::aggregate(&outside)
            .into_iter()
            .map(network::block)
            .collect();
        egress(outside, ANY_PORT)
            .into_iter()
            .chain(egress(kubelets, &[KUBELET_PORT]))
            .collect()
    }

    fn egress_of_karmada(&self, management: &[IpNet]) -> Vec<NetworkPolicyEgressRule> {
        let servers = self.own_pods(
            "In",
            &[
                Component::Aggregated.program(),
                Component::Webhook.program(),
            ],
        );
        let rules = [
            egress(vec![pods(servers)], &[karmada::PORT]),
            egress(vec![pods(LabelSelector::default())], &[ESTIMATOR_PORT]),
            egress(network::addresses_outside(management), &MEMBER_API_PORTS),
        ];
        rules.into_iter().flatten().collect()
    }

    fn ingress_of_etcd(&self) -> Vec<NetworkPolicyIngressRule> {
        let client = i32::from(CLIENT_PORT);
        let peer = i32::from(PEER_PORT);
        let transfer = i32::from(TRANSFER_PORT);
        let manager = match &self.management.manager_namespace {
            Some(namespace) => ingress(network::namespace(namespace), &[client, transfer]),
            // Nothing tells which address the connections of a manager outside the cluster will have.
            None => network::ingress_from_anywhere(&[client, transfer]),
        };
        vec![
            ingress(
                pods(self.own_pods("In", &[API_SERVER, Component::Aggregated.program()])),
                &[client],
            ),
            ingress(pods(self.own_pods("In", &[etcd::ROLE])), &[client, peer]),
            manager,
            ingress(network::pods_of_no_tenant(), &[etcd::METRICS_PORT]),
        ]
    }
}

fn overlaps_any(range: IpNet, others: &[IpNet]) -> bool {
    others.iter().any(|other| network::overlap(range, *other))
}

/// The namespace in a name such as `etcd.storage.svc` or `etcd-0.etcd.storage.svc.cluster.local`.
fn namespace_of_service(host: &str) -> Option<&str> {
    let service = host
        .strip_suffix(".svc")
        .or_else(|| host.strip_suffix(".svc.cluster.local"))?;
    Some(service.rsplit_once('.')?.1)
}
