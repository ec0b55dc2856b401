//! Tells tests whether NetworkPolicies allow a TCP connection, by the rules of the Kubernetes API.
//!
//! An `ipBlock` matches a pod's address here, as it does with most network plugins.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};

/// One end of a connection.
#[derive(Debug)]
pub struct End {
    address: IpAddr,
    /// The pod's namespace, if this end is a pod.
    namespace: Option<String>,
    labels: BTreeMap<String, String>,
}

impl End {
    pub fn host(address: &str) -> Self {
        Self {
            address: address.parse().unwrap(),
            namespace: None,
            labels: BTreeMap::new(),
        }
    }

    pub fn pod(namespace: &str, address: &str, labels: &[(&str, &str)]) -> Self {
        let labels = labels
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect();
        Self {
            namespace: Some(namespace.into()),
            labels,
            ..Self::host(address)
        }
    }
}

/// The policies of one namespace.
pub struct Evaluator {
    pub namespace: String,
    pub policies: Vec<NetworkPolicy>,
}

impl Evaluator {
    pub fn allows(&self, from: &End, to: &End, port: i32) -> bool {
        self.side_allows("Egress", from, to, port) && self.side_allows("Ingress", to, from, port)
    }

    /// A pod that no policy selects for a direction is open in it. Otherwise any one rule is enough.
    fn side_allows(&self, direction: &str, own: &End, other: &End, port: i32) -> bool {
        let mut isolated = false;
        for spec in self
            .policies
            .iter()
            .filter_map(|policy| policy.spec.clone())
        {
            let selector = spec.pod_selector.unwrap_or_default();
            let applies = spec
                .policy_types
                .unwrap()
                .iter()
                .any(|policy_type| policy_type == direction);
            if !applies
                || own.namespace.as_ref() != Some(&self.namespace)
                || !matches(&selector, &own.labels)
            {
                continue;
            }
            isolated = true;
            let rules: Vec<_> = match direction {
                "Egress" => spec
                    .egress
                    .into_iter()
                    .flatten()
                    .map(|rule| (rule.to, rule.ports))
                    .collect(),
                _ => spec
                    .ingress
                    .into_iter()
                    .flatten()
                    .map(|rule| (rule.from, rule.ports))
                    .collect(),
            };
            for (peers, ports) in rules {
                let peers = peers.unwrap_or_default();
                let peer_fits =
                    peers.is_empty() || peers.iter().any(|peer| self.is_peer(peer, other));
                if peer_fits && has_port(&ports.unwrap_or_default(), port) {
                    return true;
                }
            }
        }
        !isolated
    }

    fn is_peer(&self, peer: &NetworkPolicyPeer, end: &End) -> bool {
        if let Some(block) = &peer.ip_block {
            let has = |range: &String| range.parse::<IpNet>().unwrap().contains(&end.address);
            return has(&block.cidr) && !block.except.iter().flatten().any(has);
        }
        let Some(namespace) = &end.namespace else {
            return false;
        };
        let namespace_fits = match &peer.namespace_selector {
            Some(selector) => matches(
                selector,
                &[("kubernetes.io/metadata.name".into(), namespace.clone())].into(),
            ),
            None => *namespace == self.namespace,
        };
        namespace_fits
            && peer
                .pod_selector
                .as_ref()
                .is_none_or(|selector| matches(selector, &end.labels))
    }
}

fn has_port(ports: &[NetworkPolicyPort], number: i32) -> bool {
    let fits = |port: &NetworkPolicyPort| {
        port.protocol.as_deref().unwrap_or("TCP") == "TCP"
            && port.port == Some(IntOrString::Int(number))
    };
    ports.is_empty() || ports.iter().any(fits)
}

fn matches(selector: &LabelSelector, labels: &BTreeMap<String, String>) -> bool {
    Selector::try_from(selector.clone())
        .unwrap()
        .matches(labels)
}
