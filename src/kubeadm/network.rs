//! A Cluster's endpoint and networks, validated and with kubeadm's defaults.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::{IpAdd, IpNet};
use kube::ResourceExt;

use crate::api::capi::{ApiEndpoint, Cluster, NetworkRanges};
use crate::api::network::is_host_name;
use crate::api::non_blank;

/// The index of the cluster DNS's address in the first Service range.
const DNS_INDEX: u8 = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    pub cluster: String,
    /// The control-plane endpoint, as `HOST:PORT`.
    pub endpoint: String,
    /// The port of each API server.
    pub port: u16,
    pub domain: String,
    pub dns: IpAddr,
    services: Vec<IpNet>,
    pods: Vec<IpNet>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NetworkError {
    #[error("the Cluster has no controlPlaneEndpoint yet")]
    NoEndpoint,
    #[error("the Cluster's controlPlaneEndpoint.host, {0:?}, is not a DNS name or an IP address")]
    Host(String),
    #[error("{1:?} in the Cluster's clusterNetwork.{0} is not in CIDR notation")]
    Range(&'static str, String),
    #[error("{0} in the Cluster's clusterNetwork.services is too small")]
    Small(IpNet),
}

impl Network {
    /// Each field of kubeadm's `networking`, with the field of the Cluster's `clusterNetwork` that says the same.
    pub const FIELDS: [(&str, &str); 3] = [
        ("dnsDomain", "serviceDomain"),
        ("podSubnet", "pods.cidrBlocks"),
        ("serviceSubnet", "services.cidrBlocks"),
    ];
    pub const DEFAULT_PORT: u16 = 6443;
    pub const DEFAULT_DOMAIN: &str = "cluster.local";
    pub const DEFAULT_SERVICES: IpNet =
        IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(10, 96, 0, 0)), 12);

    /// Returns the Cluster's network with the Cluster's own endpoint.
    pub fn of(cluster: &Cluster) -> Result<Self, NetworkError> {
        Self::at(cluster, &cluster.spec.control_plane_endpoint)
    }

    /// Returns the Cluster's network with the given endpoint.
    pub fn at(cluster: &Cluster, endpoint: &ApiEndpoint) -> Result<Self, NetworkError> {
        let network = &cluster.spec.cluster_network;
        let endpoint = Self::endpoint(endpoint)?;
        let mut services = ranges("services", &network.services)?;
        if services.is_empty() {
            services.push(Self::DEFAULT_SERVICES);
        }
        let dns = nth_address(services[0], DNS_INDEX);
        if !services[0].contains(&dns) {
            return Err(NetworkError::Small(services[0]));
        }
        Ok(Self {
            cluster: cluster.name_any(),
            endpoint,
            port: network.api_server_port.unwrap_or(Self::DEFAULT_PORT),
            domain: non_blank(&network.service_domain)
                .unwrap_or(Self::DEFAULT_DOMAIN)
                .into(),
            dns,
            services,
            pods: ranges("pods", &network.pods)?,
        })
    }

    /// Validates an endpoint, and returns it as `HOST:PORT`.
    pub fn endpoint(endpoint: &ApiEndpoint) -> Result<String, NetworkError> {
        let host = endpoint.host.trim().trim_matches(['[', ']']);
        if host.is_empty() || endpoint.port == 0 {
            return Err(NetworkError::NoEndpoint);
        }
        match host.parse() {
            Ok(address) => Ok(SocketAddr::new(address, endpoint.port).to_string()),
            Err(_) if is_host_name(host) => Ok(format!("{host}:{}", endpoint.port)),
            Err(_) => Err(NetworkError::Host(host.into())),
        }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.endpoint)
    }

    /// Returns the cluster IP of the Service `kubernetes`.
    pub fn api_address(&self) -> IpAddr {
        nth_address(self.services[0], 1)
    }

    pub fn service_subnets(&self) -> String {
        joined(&self.services)
    }

    pub fn pod_subnets(&self) -> String {
        joined(&self.pods)
    }
}

fn nth_address(range: IpNet, index: u8) -> IpAddr {
    match range.network() {
        IpAddr::V4(first) => first.saturating_add(u32::from(index)).into(),
        IpAddr::V6(first) => first.saturating_add(u128::from(index)).into(),
    }
}

fn ranges(field: &'static str, ranges: &NetworkRanges) -> Result<Vec<IpNet>, NetworkError> {
    let parse = |text: &String| {
        text.trim()
            .parse()
            .map_err(|_| NetworkError::Range(field, text.clone()))
    };
    ranges.cidr_blocks.iter().map(parse).collect()
}

fn joined(ranges: &[IpNet]) -> String {
    ranges
        .iter()
        .map(|range| range.trunc().to_string())
        .collect::<Vec<_>>()
        .join(",")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn network(host: &str, services: &[&str]) -> Result<Network, NetworkError> {
        let endpoint = json!({"host": host, "port": 443});
        let spec = json!({"controlPlaneEndpoint": endpoint, "clusterNetwork": {"services": {"cidrBlocks": services}}});
        Network::of(&serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap())
    }

    #[test]
    fn dns_is_the_tenth_address_of_the_first_range() {
        let dual = network("2001:db8::1", &[" fd00:1::5/112", "10.128.0.0/12"]).unwrap();
        assert_eq!(dual.url(), "https://[2001:db8::1]:443");
        assert_eq!(
            [dual.dns.to_string(), dual.service_subnets()],
            ["fd00:1::a", "fd00:1::/112,10.128.0.0/12"]
        );
        assert_eq!(
            network("api.example", &[]).unwrap().dns.to_string(),
            "10.96.0.10"
        );
    }

    #[test]
    fn what_cannot_work_is_named() {
        assert_eq!(network("", &[]), Err(NetworkError::NoEndpoint));
        assert!(matches!(
            network("https://api.example", &[]),
            Err(NetworkError::Host(_))
        ));
        assert!(matches!(
            network("a", &["10.0.0.0"]),
            Err(NetworkError::Range("services", _))
        ));
        assert!(matches!(
            network("a", &["10.0.0.0/29"]),
            Err(NetworkError::Small(_))
        ));
    }
}
