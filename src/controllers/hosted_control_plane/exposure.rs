//! The API servers' Service, and the addresses that follow from it.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Node, Service, ServicePort, ServiceSpec};
use kube::ResourceExt;

use super::components::{API_PORT, API_SERVER};
use super::konnectivity;
use super::observe::HostedContext;
use super::stored::HostedRecord;
use super::validation::is_host;
use crate::api::capi::{ApiEndpoint, Cluster};
use crate::api::hosted::component::non_empty;
use crate::api::hosted::{Endpoint, Expose, QuorateHostedControlPlaneSpec as Spec};
use crate::api::non_blank;
use crate::hosted::{Ownership, pod};
use crate::kubeadm::{Network, NetworkError};

const PORT_NAME: &str = "https";

impl Expose {
    pub fn kind(&self) -> &str {
        self.type_.as_deref().unwrap_or("ClusterIP")
    }

    pub fn service_port(&self) -> i32 {
        self.port.unwrap_or(API_PORT)
    }
}

/// Returns the API servers' Service. The Cluster owns it, so a control plane that is made again has the same address, and finds its record there.
pub fn service(
    spec: &Spec,
    context: &HostedContext,
    ownership: &Ownership,
    record: &HostedRecord,
    live: Option<&Service>,
) -> Service {
    let expose = &spec.expose;
    let has_node_ports = expose.kind() != "ClusterIP";
    let port = |port: ServicePort, node_port: Option<i32>| ServicePort {
        node_port: if has_node_ports { node_port } else { None },
        ..port
    };
    let api = port(
        pod::service_port(PORT_NAME, expose.service_port(), API_PORT),
        expose.node_port.or(record.node_port),
    );
    let agents = spec.konnectivity.as_ref().map(|konnectivity| {
        port(
            konnectivity::service_port(konnectivity),
            konnectivity.node_port,
        )
    });
    let balanced = expose.kind() == "LoadBalancer";
    let mut ranges = Vec::new();
    let mut load_balancer_class = None;
    if balanced {
        ranges.extend(
            expose
                .load_balancer_source_ranges
                .iter()
                .map(|range| range.trim().to_string()),
        );
        load_balancer_class = non_blank(&expose.load_balancer_class).map(String::from);
    }
    let cluster_ip = if live.is_none() {
        record.cluster_ip
    } else {
        None
    };
    let mut metadata = pod::named(Some(context.names.of(API_SERVER)), ownership, API_SERVER);
    metadata.annotations = non_empty(
        expose
            .annotations
            .clone()
            .into_iter()
            .chain(record.copy())
            .collect(),
    );
    metadata.owner_references = Some(vec![context.cluster_owner.clone()]);
    let spec = ServiceSpec {
        type_: Some(expose.kind().into()),
        selector: pod::selector(ownership, API_SERVER).match_labels,
        ports: Some([api].into_iter().chain(agents).collect()),
        cluster_ip: cluster_ip.map(|address| address.to_string()),
        load_balancer_class,
        load_balancer_source_ranges: Some(ranges),
        ..ServiceSpec::default()
    };
    Service {
        metadata,
        spec: Some(spec),
        status: None,
    }
}

/// How the API is reached.
pub struct Exposure {
    /// The value for `spec.controlPlaneEndpoint`.
    pub endpoint: Endpoint,
    /// The network with the endpoint of the Cluster, which workers and the kubeconfig have. An infrastructure provider may have set another.
    pub public: Network,
    pub public_host: String,
    pub public_port: u16,
    /// The network with the Service's own address, for the manager.
    pub private: Network,
    pub cluster_ip: IpAddr,
    /// All names and addresses that lead to the Service.
    pub hosts: Vec<String>,
}

pub fn node_port(service: &Service, name: &str) -> Option<i32> {
    service
        .spec
        .as_ref()?
        .ports
        .as_ref()?
        .iter()
        .find(|port| port.name.as_deref() == Some(name))?
        .node_port
}

pub fn api_node_port(service: &Service) -> Option<i32> {
    node_port(service, PORT_NAME)
}

/// The host that the user has given, on the control plane or on the Cluster.
pub fn given_host<'a>(spec: &'a Spec, cluster: &'a Cluster) -> Option<&'a str> {
    let hosts = spec
        .control_plane_endpoint
        .iter()
        .map(|endpoint| &endpoint.host)
        .chain([&cluster.spec.control_plane_endpoint.host]);
    hosts
        .map(|host| without_brackets(host))
        .find(|host| !host.is_empty())
}

fn without_brackets(host: &str) -> &str {
    host.trim().trim_matches(['[', ']'])
}

/// Returns the InternalIP of the first Node that is ready, or else its ExternalIP.
pub fn node_address(nodes: &[Node]) -> Option<String> {
    let is_ready = |node: &&Node| {
        let mut conditions = node
            .status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    };
    let addresses = nodes
        .iter()
        .filter(is_ready)
        .min_by_key(|node| node.name_any())?
        .status
        .as_ref()?
        .addresses
        .as_ref()?;
    let of_kind = |kind| addresses.iter().find(|address| address.type_ == kind);
    Some(
        of_kind("InternalIP")
            .or_else(|| of_kind("ExternalIP"))?
            .address
            .clone(),
    )
}

impl Exposure {
    /// Works out the addresses from the Service. The error says what is still missing.
    pub fn new(
        spec: &Spec,
        cluster: &Cluster,
        service: Option<&Service>,
        node: Option<String>,
    ) -> Result<Self, Unexposed> {
        let address = service.and_then(|service| {
            service
                .spec
                .as_ref()?
                .cluster_ip
                .as_ref()?
                .parse::<IpAddr>()
                .ok()
        });
        let (service, cluster_ip) = service.zip(address).ok_or(Unexposed::NoService)?;
        let ingress = service
            .status
            .iter()
            .flat_map(|status| &status.load_balancer)
            .flat_map(|balancer| balancer.ingress.iter().flatten());
        let balanced: Vec<_> = ingress
            .flat_map(|ingress| ingress.hostname.iter().chain(&ingress.ip))
            .cloned()
            .collect();
        let (found, port) = match spec.expose.kind() {
            "LoadBalancer" => (balanced.first().cloned(), Some(spec.expose.service_port())),
            "NodePort" => (node, api_node_port(service)),
            _ => (
                Some(cluster_ip.to_string()),
                Some(spec.expose.service_port()),
            ),
        };
        let own = spec.control_plane_endpoint.clone().unwrap_or_default();
        let shared = &cluster.spec.control_plane_endpoint;
        let host = given_host(spec, cluster)
            .map(String::from)
            .or(found)
            .ok_or_else(|| Unexposed::NoAddress(service.name_any()))?;
        let same = without_brackets(&shared.host) == host && shared.port != 0;
        let port = own
            .port
            .or(same.then_some(shared.port.into()))
            .or(port)
            .ok_or(Unexposed::NoService)?;

        let api_endpoint = |host: String, port: i32| ApiEndpoint {
            host,
            port: port.try_into().unwrap_or_default(),
        };
        let public = if without_brackets(&shared.host).is_empty() || shared.port == 0 {
            api_endpoint(host.clone(), port)
        } else {
            shared.clone()
        };
        let mut hosts = vec![
            cluster_ip.to_string(),
            host.clone(),
            without_brackets(&public.host).into(),
        ];
        hosts.extend(balanced.into_iter().filter(|host| is_host(host)));
        Network::at(cluster, &api_endpoint(host.clone(), port))?;
        Ok(Self {
            private: Network::at(
                cluster,
                &api_endpoint(cluster_ip.to_string(), spec.expose.service_port()),
            )?,
            public: Network::at(cluster, &public)?,
            public_host: without_brackets(&public.host).into(),
            public_port: public.port,
            // As the user has spelt it, so that we do not fight whatever applies the manifest.
            endpoint: Endpoint {
                host: if without_brackets(&own.host).is_empty() {
                    host
                } else {
                    own.host
                },
                port: Some(port),
            },
            cluster_ip,
            hosts,
        })
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unexposed {
    #[error("its Service is being made")]
    NoService,
    #[error("no load balancer or ready Node has given Service {0} an address yet")]
    NoAddress(String),
    #[error(transparent)]
    Network(#[from] NetworkError),
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn urls(spec: Value, cluster: Value, ingress: Value) -> Result<[String; 2], Unexposed> {
        let service = json!({
            "metadata": {"name": "a"},
            "spec": {"clusterIP": "10.96.0.7", "ports": [{"name": "https", "port": 6443, "nodePort": 30443}]},
            "status": {"loadBalancer": {"ingress": ingress}},
        });
        let cluster = Cluster::new(
            "a",
            from_value(json!({"controlPlaneEndpoint": cluster})).unwrap(),
        );
        let service = from_value(service).unwrap();
        let node = Some("192.0.2.9".into());
        let exposure = Exposure::new(&from_value(spec).unwrap(), &cluster, Some(&service), node)?;
        assert!(
            exposure.hosts.contains(&exposure.public_host)
                && exposure.private.url() == "https://10.96.0.7:6443"
        );
        Ok([
            format!(
                "{}:{}",
                exposure.endpoint.host,
                exposure.endpoint.port.unwrap()
            ),
            exposure.public.url(),
        ])
    }

    #[test]
    fn the_endpoint_follows_from_the_service_unless_someone_has_named_one() {
        let none = json!({});
        let balancer = json!([{"ip": "fd00::1"}]);
        let [node_port, balanced] =
            ["NodePort", "LoadBalancer"].map(|kind| json!({"expose": {"type": kind}}));
        let named = json!({"expose": {"type": "NodePort"}, "controlPlaneEndpoint": {"host": "api.example"}});
        let cases = [
            (&none, &none, ["10.96.0.7:6443", "https://10.96.0.7:6443"]),
            (
                &node_port,
                &none,
                ["192.0.2.9:30443", "https://192.0.2.9:30443"],
            ),
            (&balanced, &none, ["fd00::1:6443", "https://[fd00::1]:6443"]),
            (
                &named,
                &none,
                ["api.example:30443", "https://api.example:30443"],
            ),
            (
                &none,
                &json!({"host": "vip.example", "port": 443}),
                ["vip.example:443", "https://vip.example:443"],
            ),
            (
                &named,
                &json!({"host": "vip.example", "port": 443}),
                ["api.example:30443", "https://vip.example:443"],
            ),
        ];
        for (spec, cluster, expected) in cases {
            assert_eq!(
                urls(spec.clone(), cluster.clone(), balancer.clone()).unwrap(),
                expected
            );
        }
        assert_eq!(
            urls(balanced, none, json!([])),
            Err(Unexposed::NoAddress("a".into()))
        );
    }
}
