//! One host's network interfaces, addresses and routes.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::lab::Lab;
use crate::network::{GATEWAY, GATEWAY_V6, PRIMARY_BRIDGE, SECOND_BRIDGE, Slot, mac};
use crate::system::netns::Netns;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum IpFamily {
    #[default]
    IPv4,
    IPv6,
    DualStack,
}

/// Where a host stands between the management cluster and the private hosts, which that cluster cannot reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Zone {
    /// The host reaches every host, and everything reaches it.
    #[default]
    Public,
    Private,
    /// The host is the management cluster's node.
    Management,
}

impl Zone {
    /// Returns the set in `rules.nft` that holds the bridge ports of this zone's hosts.
    fn port_set(self) -> Option<&'static str> {
        match self {
            Self::Public => None,
            Self::Private => Some("private"),
            Self::Management => Some("management"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostNetwork {
    /// The slot that identifies the host for life, and gives the host its first addresses.
    pub slot: Slot,
    /// The slot that takes the place of `slot` in the primary interface's addresses, after `readdress`.
    pub lease: Option<Slot>,
    pub family: IpFamily,
    pub second_network: bool,
    pub translated: bool,
    #[serde(default)]
    pub zone: Zone,
}

impl HostNetwork {
    /// Returns the name of the host's folder, cgroup, namespace and bridge ports. Interface names must be this short.
    pub fn id(&self) -> String {
        format!("h{}", self.slot.number())
    }

    pub fn netns(&self, lab: &Lab) -> Netns {
        lab.netns().child(&self.id())
    }

    fn current_slot(&self) -> Slot {
        self.lease.unwrap_or(self.slot)
    }

    /// Returns the slots that no other host may have.
    pub fn reserved_slots(&self) -> [Slot; 2] {
        [self.slot, self.current_slot()]
    }

    /// Returns the addresses that the host's interfaces have, the primary one first.
    pub fn assigned_addresses(&self) -> Vec<IpAddr> {
        let mut addresses = Vec::new();
        if self.family != IpFamily::IPv6 {
            addresses.push(self.current_slot().primary().into());
        }
        if self.family != IpFamily::IPv4 {
            addresses.push(self.current_slot().ipv6().into());
        }
        if self.second_network {
            addresses.push(self.slot.second().into());
        }
        addresses
    }

    /// Returns the addresses that are reported to Cluster API.
    pub fn reported_addresses(&self) -> Vec<IpAddr> {
        if self.translated {
            vec![self.current_slot().translated().into()]
        } else {
            self.assigned_addresses()
        }
    }

    /// Gives the host a new namespace, so that a reboot forgets routes and rules as a real one does.
    pub fn connect(&self, lab: &Lab) -> Result<()> {
        self.delete_interfaces(lab)?;
        // The ports join their zone before they exist, so that no packet slips through.
        if let Some(set) = self.zone.port_set() {
            lab.netns().nft(&self.port_set_script("add", set))?;
        }
        let netns = self.netns(lab);
        netns.create()?;
        let interfaces = [
            (PRIMARY_BRIDGE, self.current_slot().primary()),
            (SECOND_BRIDGE, self.slot.second()),
        ];
        for (index, (port, (bridge, address))) in self.ports().zip(interfaces).enumerate() {
            lab.netns().ip(&format!(
                "link add name {port} type veth peer name eth{index} address {} netns {}\n\
                 link set {port} master {bridge} up\n",
                mac(address),
                netns.name()
            ))?;
        }
        netns.ip(&self.host_setup_script())?;
        if self.translated {
            lab.netns().nft(&self.nat_script("add"))?;
        }
        Ok(())
    }

    /// Adds the gateway's route to the host's pods. Other hosts reach those pods through their default route.
    pub fn route_pods(&self, lab: &Lab) -> Result<()> {
        lab.netns().ip(&self.pod_route_script("replace"))
    }

    /// Undoes what depends on the host's addresses.
    pub fn disconnect(&self, lab: &Lab) -> Result<()> {
        self.delete_interfaces(lab)?;
        lab.netns()
            .ip(&(self.pod_route_script("replace") + &self.pod_route_script("delete")))?;
        lab.netns()
            .nft(&deletion_script(|verb| self.nat_script(verb)))
    }

    pub fn remove(&self, lab: &Lab) -> Result<()> {
        self.disconnect(lab)?;
        if let Some(set) = self.zone.port_set() {
            lab.netns()
                .nft(&deletion_script(|verb| self.port_set_script(verb, set)))?;
        }
        self.set_isolated(lab, false)
    }

    /// Drops or passes the host's packets. The rule refers to the bridge ports by name, so it outlasts a reboot.
    pub fn set_isolated(&self, lab: &Lab, isolated: bool) -> Result<()> {
        let script = if isolated {
            self.port_set_script("add", "isolated")
        } else {
            deletion_script(|verb| self.port_set_script(verb, "isolated"))
        };
        lab.netns().nft(&script)
    }

    /// Deletes the host's bridge ports and namespace. The ports are deleted explicitly, because the kernel keeps a
    /// namespace and its ports until its last socket has timed out.
    fn delete_interfaces(&self, lab: &Lab) -> Result<()> {
        for port in self.ports() {
            match lab.netns().ip(&format!("link delete dev {port}")) {
                Err(Error::Failed { stderr, .. }) if stderr.contains("Cannot find device") => {}
                other => other?,
            }
        }
        self.netns(lab).delete()
    }

    fn ports(&self) -> impl Iterator<Item = String> {
        (0..=u8::from(self.second_network)).map(|index| format!("{}e{index}", self.id()))
    }

    fn host_setup_script(&self) -> String {
        let mut script = "link set eth0 up\n".to_owned();
        if self.family != IpFamily::IPv6 {
            script += &format!(
                "address add {}/16 dev eth0\nroute add default via {GATEWAY}\n",
                self.current_slot().primary()
            );
        }
        if self.family != IpFamily::IPv4 {
            script += &format!(
                "address add {}/64 dev eth0 nodad\nroute add ::/0 via {GATEWAY_V6}\n",
                self.current_slot().ipv6()
            );
        }
        if self.second_network {
            script += &format!(
                "link set eth1 up\naddress add {}/16 dev eth1\n",
                self.slot.second()
            );
        }
        script
    }

    fn pod_route_script(&self, verb: &str) -> String {
        format!(
            "route {verb} {} via {}\n",
            self.slot.pods(),
            self.current_slot().primary()
        )
    }

    fn port_set_script(&self, verb: &str, set: &str) -> String {
        self.ports()
            .map(|port| format!("{verb} element bridge lab {set} {{ \"{port}\" }}\n"))
            .collect()
    }

    fn nat_script(&self, verb: &str) -> String {
        let inner = self.current_slot().primary();
        let outer = self.current_slot().translated();
        format!(
            "{verb} element ip lab inward {{ {outer} : {inner} }}\n\
             {verb} element ip lab outward {{ {inner} : {outer} }}\n"
        )
    }
}

/// Returns an nftables script that deletes the elements. nftables refuses to delete an element that is not there, so
/// the script first adds them in the same transaction.
fn deletion_script(elements: impl Fn(&str) -> String) -> String {
    elements("add") + &elements("delete")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host_network(family: IpFamily, second_network: bool, translated: bool) -> HostNetwork {
        HostNetwork {
            slot: Slot::of("10.77.1.2".parse().unwrap()),
            lease: None,
            family,
            second_network,
            translated,
            zone: Zone::Public,
        }
    }

    fn reported(network: &HostNetwork) -> Vec<String> {
        network
            .reported_addresses()
            .iter()
            .map(IpAddr::to_string)
            .collect()
    }

    #[test]
    fn the_primary_address_is_reported_first() {
        assert_eq!(
            reported(&host_network(IpFamily::IPv6, false, false)),
            ["fd77::102"]
        );
        assert_eq!(
            reported(&host_network(IpFamily::DualStack, true, false)),
            ["10.77.1.2", "fd77::102", "10.78.1.2"]
        );
    }

    #[test]
    fn a_translated_host_reports_only_an_address_that_it_does_not_hold() {
        let network = host_network(IpFamily::IPv4, true, true);
        assert_eq!(reported(&network), ["10.79.1.2"]);
        assert!(!network.host_setup_script().contains("10.79."));
    }

    #[test]
    fn a_new_lease_changes_only_the_primary_interface() {
        let lease = Some(Slot::of("10.77.1.9".parse().unwrap()));
        let network = HostNetwork {
            lease,
            ..host_network(IpFamily::DualStack, true, false)
        };
        assert_eq!(reported(&network), ["10.77.1.9", "fd77::109", "10.78.1.2"]);
        assert_eq!(network.id(), "h258");
        assert_eq!(
            network.pod_route_script("add"),
            "route add 10.192.64.128/26 via 10.77.1.9\n"
        );
    }

    #[test]
    fn isolation_covers_both_networks() {
        let script = host_network(IpFamily::IPv4, true, false).port_set_script("add", "isolated");
        assert!(script.contains("h258e0") && script.contains("h258e1"));
    }
}
