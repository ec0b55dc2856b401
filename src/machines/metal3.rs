//! The static addresses of a Metal3 host.
//!
//! The provider reports only the addresses that a host had when it was inspected. Those that it
//! takes from an IP pool, or from the user, are in the network data that the host boots with.

use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;

use super::provider::ProviderObject;
use crate::api::capi::{ContractRef, MachineAddress};
use crate::objects::{self, ApiError, Namespace};

const KIND: &str = "Metal3Machine";
const KEY: &str = "networkData";

/// The part of OpenStack's `network_data.json` that holds addresses.
#[derive(Deserialize)]
struct NetworkData {
    networks: Vec<Network>,
}

#[derive(Deserialize)]
struct Network {
    /// The address, with or without a prefix length. A network that uses DHCP has none.
    ip_address: Option<String>,
}

/// Returns the addresses in a Metal3Machine's network data. Any other kind has none, and costs no read.
pub async fn static_addresses(
    namespace: &Namespace,
    machine: &ProviderObject,
) -> Result<Vec<MachineAddress>, ApiError> {
    let name = machine.object.data["status"][KEY]["name"].as_str();
    let Some(name) =
        name.filter(|name| machine.resource.kind == KIND && ContractRef::is_plain(name))
    else {
        return Ok(Vec::new());
    };
    let secret = namespace.objects::<Secret>().get(name).await?;
    // The bare-metal operator takes either key.
    let data = secret
        .as_ref()
        .and_then(|found| objects::bytes(found, KEY).or(objects::bytes(found, "value")));
    Ok(data.map(addresses_in).unwrap_or_default())
}

fn addresses_in(network_data: &[u8]) -> Vec<MachineAddress> {
    let Ok(NetworkData { networks }) = serde_saphyr::from_slice(network_data) else {
        return Vec::new();
    };
    let addresses = networks
        .into_iter()
        .filter_map(|network| network.ip_address);
    addresses
        .map(|address| MachineAddress {
            kind: "InternalIP".into(),
            address: address.split('/').next().unwrap_or_default().into(),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(network_data: &str) -> Vec<String> {
        let found = addresses_in(network_data.as_bytes());
        found.into_iter().map(|entry| entry.address).collect()
    }

    #[test]
    fn only_the_hosts_own_addresses_are_taken_from_yaml_or_json() {
        let rendered = "
networks:
- {id: provisioning, type: ipv4_dhcp}
- id: main
  ip_address: 192.0.2.7
  routes: [{gateway: 192.0.2.1, network: 0.0.0.0}]
services: [{address: 192.0.2.53, type: dns}]";
        assert_eq!(addresses(rendered), ["192.0.2.7"]);
        let written = r#"{"networks": [{"type": "ipv6", "ip_address": "2001:db8::7/64"}]}"#;
        assert_eq!(addresses(written), ["2001:db8::7"]);
    }

    #[test]
    fn network_data_in_another_format_adds_no_address() {
        for text in ["", "interfaces: []", "networks: 7", "{"] {
            assert!(addresses(text).is_empty(), "{text}");
        }
    }
}
