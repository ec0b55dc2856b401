//! The manager's ways to hosts: its own route, and the relay behind the Cluster's endpoint.
//!
//! Real connections through the relay may outlast the API. Here they end with it, which is the worst case.

use super::World;
use super::hosts::Host;

#[derive(Clone, Default)]
pub struct Network {
    /// The manager has no route of its own to any host.
    pub is_private: bool,
    /// Whether the manager has been told of the relay, and of the key for its stand-in.
    pub knows_relay: bool,
    pub knows_stand_in: bool,
}

impl World {
    /// Returns whether no way leads from the manager to this host.
    pub fn is_unreachable(&self, host: &Host) -> bool {
        host.unreachable
            || (self.network.is_private
                && !self.relays().any(|relay| relay.partition == host.partition))
    }

    /// Returns whether no way leads from the manager to any host.
    pub fn is_all_unreachable(&self) -> bool {
        self.script.all_unreachable || (self.network.is_private && self.relays().next().is_none())
    }

    /// Returns the hosts whose relay the endpoint leads to. A port-forward needs an API server that reaches a quorum.
    fn relays(&self) -> impl Iterator<Item = &Host> {
        let network = &self.network;
        self.hosts.iter().filter(move |host| {
            let stands_in = host.kube.stands_in && host.has_booted() && !host.kube.started;
            network.knows_relay && (self.has_api(host) || (stands_in && network.knows_stand_in))
        })
    }
}
