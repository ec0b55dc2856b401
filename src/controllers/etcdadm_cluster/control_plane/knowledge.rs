//! Which members the control plane's API servers know, and when their certificates are due. No I/O.

use std::net::IpAddr;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::client::Client;
use crate::api::capi;
use crate::api::capi::Machine;
use crate::api::kubeadm::KubeadmControlPlane;
use crate::api::names::{self, ClusterSecret};
use crate::api::network::host_of;
use crate::cloudinit::follower;
use crate::controllers::control_plane::external_etcd::EtcdTopology;
use crate::controllers::etcdadm_cluster::observe::Observed;
use crate::engine::membership::{EtcdClient, Member};
use crate::members::machines::renewal as renewal_time;
use crate::objects;

impl Observed {
    /// Returns the ids of the members at these URLs.
    pub(super) fn members_at(&self, endpoints: &[String]) -> Vec<u64> {
        let members = self.etcd().membership.all_members();
        members
            .filter(|member| endpoints.iter().any(|url| self.is_member_at(member, url)))
            .map(|member| member.id)
            .collect()
    }

    fn is_member_at(&self, member: &Member, url: &str) -> bool {
        if host_of(url) == host_of(&member.peer_url) {
            return true;
        }
        let host = self.etcd().membership.host_of(member);
        host.and_then(|host| self.group.machine(&host.name))
            .is_some_and(|state| state.addresses.serve(url))
    }

    /// Whether the endpoints name members directly. Any other list may be of a balancer, of names that the user keeps, or of another etcd.
    fn is_direct(&self, endpoints: &[String]) -> bool {
        has_placeholder(endpoints)
            || endpoints.iter().any(|url| self.has_machine_at(url))
            || !self.members_at(endpoints).is_empty()
            || self.came_from_us(endpoints)
    }

    fn has_machine_at(&self, url: &str) -> bool {
        let mut machines = self.group.machines.iter();
        machines.any(|state| state.addresses.serve(url))
    }

    /// Whether Quorate wrote these endpoints. Such a list is still ours to keep once the last member on it has died and gone.
    fn came_from_us(&self, endpoints: &[String]) -> bool {
        if endpoints.is_empty() {
            return false;
        }
        if let Some(kubeadm) = &self.control_plane.kubeadm
            && let Some(written) = kubeadm.annotations().get(names::ENDPOINTS_ANNOTATION)
            && contains_all(written, endpoints)
        {
            return true;
        }
        let published = self.etcd().secrets.endpoints();
        published.is_some_and(|list| contains_all(&list, endpoints))
    }

    /// The KubeadmControlPlane, if we keep its list.
    pub(super) fn listing_kubeadm(&self) -> Option<&KubeadmControlPlane> {
        self.control_plane
            .kubeadm
            .as_ref()
            .filter(|kubeadm| self.is_direct(kubeadm.spec.kubeadm_config_spec.endpoints()))
    }

    pub fn is_listed(&self) -> bool {
        self.listing_kubeadm().is_some()
    }

    /// The present members that a control-plane Machine knows, if it uses this etcd in a way that we can tell.
    pub fn known_to(&self, client: &Client) -> Option<Vec<u64>> {
        let knowledge = &client.knowledge;
        if let Some(mut followed) = knowledge.followed() {
            let membership = &self.etcd().membership;
            followed.retain(|id| membership.all_members().any(|member| member.id == *id));
            return Some(followed);
        }
        let endpoints = &knowledge.endpoints;
        let has_address = endpoints.iter().any(|url| is_address(url));
        let keeps_list = self.is_listed() || is_adopted(&client.machine);
        if self.is_direct(endpoints) || (keeps_list && has_address) {
            return Some(self.members_at(endpoints));
        }
        None
    }

    /// Whether a control-plane Machine uses this etcd, and knows none of its present members.
    pub(super) fn knows_no_member(&self, client: &Client) -> bool {
        self.known_to(client).is_some_and(|known| known.is_empty())
    }

    /// Returns all clients of this etcd. The next control-plane Machine counts too: it starts from the list that is published then.
    pub fn etcd_clients(&self) -> Vec<EtcdClient> {
        let mut clients = Vec::new();
        for client in &self.control_plane.clients {
            if let Some(known_members) = self.known_to(client) {
                clients.push(EtcdClient {
                    name: client.machine.name_any(),
                    known_members,
                    is_static: client.knowledge.followed().is_none(),
                });
            }
        }
        if let Some(kubeadm) = self.listing_kubeadm() {
            clients.push(EtcdClient {
                name: format!("KubeadmControlPlane {}", kubeadm.name_any()),
                known_members: self.members_at(kubeadm.spec.kubeadm_config_spec.endpoints()),
                is_static: true,
            });
        }
        if let Some(hosted) = &self.control_plane.hosted
            && let Some(status) = &hosted.status
        {
            clients.push(EtcdClient {
                name: format!("QuorateHostedControlPlane {}", hosted.name_any()),
                known_members: self.members_at(&status.etcd.endpoints),
                is_static: true,
            });
        }
        if let Some(secret) = self.etcd().secrets.get(ClusterSecret::Follower)
            && let Some(known_members) = follower::members(&objects::text(secret, follower::KEY))
        {
            clients.push(EtcdClient {
                name: format!("Secret {}", secret.name_any()),
                known_members,
                is_static: false,
            });
        }
        clients
    }

    /// When a control-plane Machine is to be replaced for its certificate.
    fn renewal_of(&self, client: &Client) -> Option<Timestamp> {
        renewal_time(
            client.knowledge.certificate_expiry?,
            self.client_validity / 3,
            self.client_expiry?,
        )
    }

    /// Returns when a renewal can first be asked for: `rollout.after` has whole seconds, and must lie between its creation and now.
    pub fn renewal_due(&self, client: &Client) -> Option<Timestamp> {
        Some(self.renewal_of(client)?.max(just_after_creation(client)))
    }

    pub(super) fn clients(&self) -> impl Iterator<Item = &Client> {
        self.control_plane
            .clients
            .iter()
            .filter(|client| !client.is_deleting())
    }

    /// Returns the clients that know no member. Rule 6 leaves this to happen only when the last that they knew has died.
    pub(super) fn stranded(&self) -> impl Iterator<Item = &Client> {
        let confirmed = self.etcd().is_committed() && self.etcd().membership.members.is_some();
        self.clients().filter(move |client| {
            let knowledge = &client.knowledge;
            let is_ours = knowledge.certificate_expiry.is_some() || knowledge.followed().is_some();
            confirmed && is_ours && self.knows_no_member(client)
        })
    }

    pub(super) fn expiring(&self, now: Timestamp) -> impl Iterator<Item = &Client> {
        self.clients()
            .filter(move |client| self.renewal_of(client).is_some_and(|time| time <= now))
    }
}

pub(super) fn just_after_creation(client: &Client) -> Timestamp {
    capi::created(&client.machine) + SignedDuration::from_secs(1)
}

fn is_address(url: &str) -> bool {
    host_of(url)
        .parse()
        .is_ok_and(|ip: IpAddr| !ip.is_loopback())
}

pub(super) fn has_placeholder(endpoints: &[String]) -> bool {
    endpoints
        .iter()
        .any(|url| host_of(url) == names::PLACEHOLDER)
}

/// Whether a list of URLs that are joined by commas has all the endpoints.
fn contains_all(list: &str, endpoints: &[String]) -> bool {
    endpoints
        .iter()
        .all(|url| list.split(',').any(|listed| listed == url))
}

/// Whether a QuorateControlPlane on an EtcdadmCluster has taken the Machine over from a KubeadmControlPlane.
pub(super) fn is_adopted(machine: &Machine) -> bool {
    machine.is_kubeadms()
        && matches!(
            EtcdTopology::of_machine(machine),
            Some(EtcdTopology::Cluster(_))
        )
}
