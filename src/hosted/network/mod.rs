//! The parts of a tenant's NetworkPolicies. No I/O.
//!
//! A tenant's administrator can make the API server connect to any address, through the pod, Node and Service proxies, a
//! webhook or an APIService. A NetworkPolicy cannot say "all but this cluster", and a cluster does not reliably know its own
//! ranges. So every private range is closed, and what the control plane needs in them is opened by name.

#[cfg(test)]
pub mod evaluator;

use ipnet::IpNet;
use k8s_openapi::api::networking::v1::{
    IPBlock, NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyIngressRule, NetworkPolicyPeer,
    NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ObjectMeta;

use super::DesiredObjects;
use crate::api::hosted::component::non_empty;
use crate::api::hosted::network::NetworkPolicySettings;
use crate::api::names::HOSTED_LABEL;
use crate::api::tenancy::CLUSTER_LABEL;

/// Where clusters and companies have their own networks.
const PRIVATE: [&str; 8] = [
    "10.0.0.0/8",
    "100.64.0.0/10",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "240.0.0.0/4",
    "fc00::/7",
];
/// Where a Node has its link-local neighbours, and its cloud's metadata service.
const NODE_LOCAL: [&str; 5] = [
    "100.100.100.200/32",
    "168.63.129.16/32",
    "169.254.0.0/16",
    "fd00:ec2::/32",
    "fe80::/10",
];

/// The ports of a rule that allows every port.
pub const ANY_PORT: &[i32] = &[];

/// What a control plane needs, whatever the user adds.
pub struct Policies {
    /// The pods that act on a tenant's objects: all but etcd's.
    pub components: LabelSelector,
    pub egress: Vec<NetworkPolicyEgressRule>,
    /// The selector for etcd's pods. Absent unless etcd runs as pods.
    pub etcd: Option<LabelSelector>,
    pub etcd_ingress: Vec<NetworkPolicyIngressRule>,
}

impl Policies {
    /// Plans the NetworkPolicies, or their deletion. The user's rules get policies of their own, so that a mistake in them
    /// leaves the last good ones in force and does not hold back ours. `name` gives each policy its full name.
    pub fn want(
        self,
        settings: &NetworkPolicySettings,
        name: impl Fn(&str) -> String,
        desired: &mut DesiredObjects,
    ) {
        if settings.is_enabled() {
            desired.want(egress_policy(name("egress"), &self.components, self.egress));
            match settings.egress_rules() {
                Ok(rules) if rules.is_empty() => {}
                Ok(rules) => {
                    desired.want(egress_policy(name("egress-extra"), &self.components, rules));
                }
                Err(_) => {
                    desired.keep::<NetworkPolicy>(&name("egress-extra"));
                }
            }
            if let Some(etcd) = &self.etcd {
                desired.want(ingress_policy(
                    name("etcd-ingress"),
                    etcd,
                    self.etcd_ingress,
                ));
                match settings.etcd_ingress_rules() {
                    Ok(rules) if rules.is_empty() => {}
                    Ok(rules) => {
                        desired.want(ingress_policy(name("etcd-ingress-extra"), etcd, rules));
                    }
                    Err(_) => {
                        desired.keep::<NetworkPolicy>(&name("etcd-ingress-extra"));
                    }
                }
            }
        }
        desired.prune::<NetworkPolicy>(|_| true);
    }
}

fn egress_policy(
    name: String,
    pods: &LabelSelector,
    rules: Vec<NetworkPolicyEgressRule>,
) -> NetworkPolicy {
    policy(
        name,
        pods,
        "Egress",
        NetworkPolicySpec {
            egress: Some(rules),
            ..Default::default()
        },
    )
}

fn ingress_policy(
    name: String,
    pods: &LabelSelector,
    rules: Vec<NetworkPolicyIngressRule>,
) -> NetworkPolicy {
    policy(
        name,
        pods,
        "Ingress",
        NetworkPolicySpec {
            ingress: Some(rules),
            ..Default::default()
        },
    )
}

fn policy(
    name: String,
    pods: &LabelSelector,
    direction: &str,
    mut spec: NetworkPolicySpec,
) -> NetworkPolicy {
    spec.pod_selector = Some(pods.clone());
    spec.policy_types = Some(vec![direction.into()]);
    NetworkPolicy {
        metadata: ObjectMeta {
            name: Some(name),
            ..ObjectMeta::default()
        },
        spec: Some(spec),
    }
}

/// What every control plane may reach: DNS, and public addresses outside the `management` cluster's networks.
pub fn common_egress(management: &[IpNet]) -> Vec<NetworkPolicyEgressRule> {
    let dns = |number| Some(vec![port("UDP", number), port("TCP", number)]);
    let closed: Vec<_> = parse(&PRIVATE).chain(management.iter().copied()).collect();
    vec![
        // The resolver may be a pod, a cache on the Node, or outside the cluster.
        NetworkPolicyEgressRule {
            to: None,
            ports: dns(53),
        },
        NetworkPolicyEgressRule {
            to: Some(vec![namespace("openshift-dns")]),
            ports: dns(5353),
        },
        NetworkPolicyEgressRule {
            to: Some(addresses_outside(&closed)),
            ports: None,
        },
    ]
}

/// A rule for these peers and TCP ports. There is none for no peers, since Kubernetes takes an empty list for everyone.
pub fn egress(peers: Vec<NetworkPolicyPeer>, ports: &[i32]) -> Option<NetworkPolicyEgressRule> {
    Some(NetworkPolicyEgressRule {
        to: Some(non_empty(peers)?),
        ports: tcp(ports),
    })
}

pub fn egress_to_anywhere(port: i32) -> NetworkPolicyEgressRule {
    NetworkPolicyEgressRule {
        to: None,
        ports: tcp(&[port]),
    }
}

pub fn ingress(peer: NetworkPolicyPeer, ports: &[i32]) -> NetworkPolicyIngressRule {
    NetworkPolicyIngressRule {
        from: Some(vec![peer]),
        ports: tcp(ports),
    }
}

pub fn ingress_from_anywhere(ports: &[i32]) -> NetworkPolicyIngressRule {
    NetworkPolicyIngressRule {
        from: None,
        ports: tcp(ports),
    }
}

fn tcp(ports: &[i32]) -> Option<Vec<NetworkPolicyPort>> {
    non_empty(ports.iter().map(|number| port("TCP", *number)).collect())
}

fn port(protocol: &str, number: i32) -> NetworkPolicyPort {
    NetworkPolicyPort {
        protocol: Some(protocol.into()),
        port: Some(IntOrString::Int(number)),
        end_port: None,
    }
}

/// Returns a peer for these pods of the policy's own namespace.
pub fn pods(selector: LabelSelector) -> NetworkPolicyPeer {
    NetworkPolicyPeer {
        pod_selector: Some(selector),
        ..Default::default()
    }
}

/// Every pod of one namespace.
pub fn namespace(name: &str) -> NetworkPolicyPeer {
    let selector = selecting(vec![requirement(
        "kubernetes.io/metadata.name",
        "In",
        &[name],
    )]);
    NetworkPolicyPeer {
        namespace_selector: Some(selector),
        ..Default::default()
    }
}

/// The pods in any namespace that belong to no hosted control plane and no VirtualCluster.
pub fn pods_of_no_tenant() -> NetworkPolicyPeer {
    let unlabelled =
        [HOSTED_LABEL, CLUSTER_LABEL].map(|label| requirement(label, "DoesNotExist", &[]));
    NetworkPolicyPeer {
        namespace_selector: Some(LabelSelector::default()),
        ..pods(selecting(unlabelled.into()))
    }
}

pub fn block(network: IpNet) -> NetworkPolicyPeer {
    block_without(network, Vec::new())
}

/// Every address that is in none of the `closed` networks, and is not local to a Node.
pub fn addresses_outside(closed: &[IpNet]) -> Vec<NetworkPolicyPeer> {
    let closed = IpNet::aggregate(&parse(&NODE_LOCAL).chain(closed.iter().copied()).collect());
    let open_part = |family: IpNet| {
        let inside = closed.iter().filter(|network| family.contains(*network));
        block_without(family, inside.map(IpNet::to_string).collect())
    };
    parse(&["0.0.0.0/0", "::/0"])
        .filter(|family| !closed.contains(family))
        .map(open_part)
        .collect()
}

fn block_without(network: IpNet, except: Vec<String>) -> NetworkPolicyPeer {
    let block = IPBlock {
        cidr: network.trunc().to_string(),
        except: non_empty(except),
    };
    NetworkPolicyPeer {
        ip_block: Some(block),
        ..Default::default()
    }
}

pub fn is_node_local(network: IpNet) -> bool {
    parse(&NODE_LOCAL).any(|local| overlap(local, network))
}

pub fn overlap(one: IpNet, other: IpNet) -> bool {
    one.contains(&other) || other.contains(&one)
}

fn parse(ranges: &[&str]) -> impl Iterator<Item = IpNet> {
    ranges.iter().filter_map(|range| range.parse().ok())
}

pub fn selecting(requirements: Vec<LabelSelectorRequirement>) -> LabelSelector {
    LabelSelector {
        match_expressions: Some(requirements),
        match_labels: None,
    }
}

pub fn requirement(key: &str, operator: &str, values: &[&str]) -> LabelSelectorRequirement {
    let values = non_empty(values.iter().map(ToString::to_string).collect());
    LabelSelectorRequirement {
        key: key.into(),
        operator: operator.into(),
        values,
    }
}
