//! A Machine's addresses, and the URLs of an etcd member.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::capi::MachineAddress;

pub const CLIENT_PORT: u16 = 2379;
/// The port on which a host serves snapshots that do not come from a running member.
pub const TRANSFER_PORT: u16 = 2378;
pub const PEER_PORT: u16 = 2380;

/// The most addresses and names that count for a host. This bounds the size of a certificate, and
/// the connections that one probe opens.
const MAX_ADDRESSES: usize = 16;

pub fn client_socket(address: IpAddr) -> SocketAddr {
    SocketAddr::new(address, CLIENT_PORT)
}

pub fn client_url(address: IpAddr) -> String {
    format!("https://{}", client_socket(address))
}

pub fn peer_url(address: IpAddr) -> String {
    format!("https://{}", SocketAddr::new(address, PEER_PORT))
}

/// Returns the host of an etcd URL, without brackets.
pub fn host_of(url: &str) -> &str {
    let authority = url
        .trim()
        .trim_start_matches("https://")
        .trim_end_matches('/');
    authority
        .rsplit_once(':')
        .map_or(authority, |(host, _)| host)
        .trim_matches(['[', ']'])
}

/// The additional DNS names and IP addresses of a member's certificates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CertSans {
    pub server: Vec<String>,
    pub peer: Vec<String>,
}

impl CertSans {
    pub fn is_empty(&self) -> bool {
        self.server.is_empty() && self.peer.is_empty()
    }
}

/// The IP addresses and host names that the infrastructure provider reports for a host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Addresses {
    /// The IP addresses, internal ones first and otherwise in the provider's order.
    pub ips: Vec<IpAddr>,
    pub names: Vec<String>,
    /// Those of `ips` that the provider gives the host, and does not report.
    pub unreported: Vec<IpAddr>,
}

impl Addresses {
    /// Classifies each reported address by its value and not by its type, which providers fill in
    /// loosely.
    pub fn of(reported: &[MachineAddress]) -> Self {
        let mut reported: Vec<_> = reported.iter().collect();
        reported.sort_by_key(|entry| entry.kind != "InternalIP");
        let mut addresses = Self::default();
        for text in reported.iter().map(|entry| entry.address.trim()) {
            if let Ok(ip) = text.parse() {
                if is_routable(ip) && !addresses.ips.contains(&ip) {
                    addresses.ips.push(ip);
                }
            } else if is_host_name(text) && !addresses.names.iter().any(|name| name == text) {
                addresses.names.push(text.into());
            }
        }
        addresses.ips.truncate(MAX_ADDRESSES);
        addresses.names.truncate(MAX_ADDRESSES);
        addresses
    }

    /// Adds an address, unless it is there.
    pub fn with(mut self, ip: IpAddr) -> Self {
        if !self.ips.contains(&ip) {
            self.ips.push(ip);
        }
        self
    }

    /// Returns whether `host_name` is one of these names or the name of the Machine. Domains and
    /// case are ignored, since hosts and providers differ on them.
    pub fn name(&self, machine: &str, host_name: &str) -> bool {
        let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
        self.names
            .iter()
            .map(String::as_str)
            .chain([machine])
            .any(|name| short(name) == short(host_name))
    }

    /// Returns whether the host of `url` is one of these addresses or names.
    pub fn serve(&self, url: &str) -> bool {
        let host = host_of(url);
        match host.parse() {
            Ok(ip) => self.ips.contains(&ip),
            Err(_) => self.names.iter().any(|name| name == host),
        }
    }
}

pub fn is_routable(ip: IpAddr) -> bool {
    let link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    !(link_local || ip.is_unspecified() || ip.is_multicast())
}

pub fn is_host_name(text: &str) -> bool {
    let label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    text.len() <= 253 && text.split('.').all(label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ipv6_urls_have_brackets() {
        let address = "fd00::5".parse().unwrap();
        assert_eq!(client_url(address), "https://[fd00::5]:2379");
        assert_eq!(peer_url(address), "https://[fd00::5]:2380");
        assert_eq!(
            [
                host_of(&client_url(address)),
                host_of(" https://vm-1:2379/")
            ],
            ["fd00::5", "vm-1"]
        );
    }

    #[test]
    fn internal_addresses_come_first_and_useless_ones_are_dropped() {
        let reported = [
            ("ExternalIP", "192.0.2.1"),
            ("InternalDNS", "vm-1.example"),
            ("Hostname", "*.example"),
            ("Hostname", ""),
            ("InternalIP", "fe80::1"),
            ("InternalIP", "169.254.3.3"),
            ("InternalIP", "198.51.100.2"),
            ("ExternalIP", "198.51.100.2"),
        ];
        let reported = reported.map(|(kind, address)| MachineAddress {
            kind: kind.into(),
            address: address.into(),
        });
        let ips = ["198.51.100.2", "192.0.2.1"]
            .map(|ip| ip.parse().unwrap())
            .into();
        assert_eq!(
            Addresses::of(&reported),
            Addresses {
                ips,
                names: vec!["vm-1.example".into()],
                unreported: Vec::new(),
            }
        );
    }
}
