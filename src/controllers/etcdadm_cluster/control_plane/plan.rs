//! What the control plane means for the planner, and the steps that we take on its objects. No I/O.

use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::json;

use super::client::{self, Client, are_local};
use crate::api::capi;
use crate::api::condition::{Cause, Severity};
use crate::api::kubeadm::KubeadmControlPlane;
use crate::api::names::{self, ClusterSecret};
use crate::api::network::{client_url, host_of};
use crate::api::reason::Reason;
use crate::cloudinit::follower;
use crate::controllers::etcdadm_cluster::observe::Observed;
use crate::controllers::etcdadm_cluster::publication;
use crate::engine::Action;
use crate::engine::membership::{EtcdClient, Member};
use crate::etcd::member::Change;
use crate::members::machines::{protection, renewal as renewal_time, restore};
use crate::objects::{self, Handle};

/// KubeadmControlPlane refuses an empty list, so EKS Anywhere starts with this host.
const PLACEHOLDER: &str = "placeholder";
/// How long after a restore's switch a Machine may still be made from the script of the old cluster.
const UNTIL_PUBLISHED: SignedDuration = SignedDuration::from_mins(10);

impl Observed {
    /// The members at these URLs.
    fn members_at(&self, endpoints: &[String]) -> Vec<u64> {
        let listed = |member: &&Member| {
            let state = self
                .etcd()
                .membership
                .host_of(member)
                .and_then(|host| self.group.machine(&host.name));
            let peer = host_of(&member.peer_url);
            let serves = |url: &String| {
                host_of(url) == peer || state.is_some_and(|state| state.addresses.serve(url))
            };
            endpoints.iter().any(serves)
        };
        self.etcd()
            .membership
            .members
            .iter()
            .flatten()
            .filter(listed)
            .map(|member| member.id)
            .collect()
    }

    /// Whether the endpoints name members directly. Any other list may be of a balancer, of names that the user keeps, or of another etcd.
    fn is_direct(&self, endpoints: &[String]) -> bool {
        let ours = |url: &String| {
            host_of(url) == PLACEHOLDER
                || self
                    .group
                    .machines
                    .iter()
                    .any(|state| state.addresses.serve(url))
        };
        endpoints.iter().any(ours)
            || !self.members_at(endpoints).is_empty()
            || self.came_from_us(endpoints)
    }

    /// Whether Quorate wrote these endpoints. Such a list is still ours to keep once the last member on it has died and gone.
    fn came_from_us(&self, endpoints: &[String]) -> bool {
        let kubeadm = self.control_plane.kubeadm.as_ref();
        let written = kubeadm.and_then(|kubeadm| {
            kubeadm
                .annotations()
                .get(names::ENDPOINTS_ANNOTATION)
                .cloned()
        });
        let covers = |list: String| {
            endpoints
                .iter()
                .all(|url| list.split(',').any(|ours| ours == url))
        };
        !endpoints.is_empty()
            && written
                .into_iter()
                .chain(self.etcd().secrets.endpoints())
                .any(covers)
    }

    /// The KubeadmControlPlane, if we keep its list.
    fn listing_kubeadm(&self) -> Option<&KubeadmControlPlane> {
        self.control_plane
            .kubeadm
            .as_ref()
            .filter(|kubeadm| self.is_direct(kubeadm.spec.kubeadm_config_spec.endpoints()))
    }

    pub fn is_listed(&self) -> bool {
        self.listing_kubeadm().is_some()
    }

    /// The present members that a control-plane Machine knows, if it uses this etcd in a way that we can tell.
    pub fn known_to(&self, Client { knowledge, .. }: &Client) -> Option<Vec<u64>> {
        let present = |id: &u64| {
            self.etcd()
                .membership
                .members
                .iter()
                .flatten()
                .any(|member| member.id == *id)
        };
        match knowledge.followed() {
            Some(members) => Some(members.into_iter().filter(present).collect()),
            None => (self.is_direct(&knowledge.endpoints)
                || (self.is_listed() && knowledge.endpoints.iter().any(|url| is_address(url))))
            .then(|| self.members_at(&knowledge.endpoints)),
        }
    }

    /// Returns all clients of this etcd. The next control-plane Machine counts too: it starts from the list that is published then.
    pub fn etcd_clients(&self) -> Vec<EtcdClient> {
        let machines = self.control_plane.clients.iter().filter_map(|client| {
            let fixed = client.knowledge.followed().is_none();
            Some(EtcdClient {
                name: client.machine.name_any(),
                known_members: self.known_to(client)?,
                is_static: fixed,
            })
        });
        let listing_kubeadm = self.listing_kubeadm().map(|kubeadm| EtcdClient {
            name: format!("KubeadmControlPlane {}", kubeadm.name_any()),
            known_members: self.members_at(kubeadm.spec.kubeadm_config_spec.endpoints()),
            is_static: true,
        });
        let hosted = self.control_plane.hosted.as_ref().and_then(|hosted| {
            let knows = self.members_at(&hosted.status.as_ref()?.etcd.endpoints);
            Some(EtcdClient {
                name: format!("QuorateHostedControlPlane {}", hosted.name_any()),
                known_members: knows,
                is_static: true,
            })
        });
        let script = self
            .etcd()
            .secrets
            .get(ClusterSecret::Follower)
            .and_then(|secret| {
                let knows = follower::members(&objects::text(secret, follower::KEY))?;
                Some(EtcdClient {
                    name: format!("Secret {}", secret.name_any()),
                    known_members: knows,
                    is_static: false,
                })
            });
        machines
            .chain(listing_kubeadm)
            .chain(hosted)
            .chain(script)
            .collect()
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

    fn clients(&self) -> impl Iterator<Item = &Client> {
        self.control_plane
            .clients
            .iter()
            .filter(|client| !client.is_deleting())
    }

    /// Returns the clients that know no member. Rule 6 leaves this to happen only when the last that they knew has died.
    fn stranded(&self) -> impl Iterator<Item = &Client> {
        let confirmed = self.etcd().is_committed() && self.etcd().membership.members.is_some();
        let ours = |client: &Client| {
            client.knowledge.certificate_expiry.is_some() || client.knowledge.followed().is_some()
        };
        self.clients().filter(move |client| {
            confirmed && ours(client) && self.known_to(client).is_some_and(|known| known.is_empty())
        })
    }

    fn expiring(&self, now: Timestamp) -> impl Iterator<Item = &Client> {
        self.clients()
            .filter(move |client| self.renewal_of(client).is_some_and(|time| time <= now))
    }
}

fn just_after_creation(client: &Client) -> Timestamp {
    capi::created(&client.machine) + SignedDuration::from_secs(1)
}

fn is_address(url: &str) -> bool {
    host_of(url)
        .parse()
        .is_ok_and(|ip: IpAddr| !ip.is_loopback())
}

pub fn note_clients(observed: &Observed) -> Option<Action> {
    let client = observed
        .control_plane
        .clients
        .iter()
        .find(|client| !client.stored)?;
    let patch = json!({"metadata": {"annotations": {names::CLIENT_ANNOTATION: json!(client.knowledge).to_string()}}});
    let note = format!("Note which members {} knows", client.machine.name_any());
    Some(Action::patch(
        "NoteClient",
        Handle::of(&client.machine),
        patch,
        note,
    ))
}

/// Whether the KubeadmControlPlane waits for its first list.
pub fn lacks_endpoints(observed: &Observed) -> bool {
    observed.listing_kubeadm().is_some_and(|kubeadm| {
        kubeadm
            .spec
            .kubeadm_config_spec
            .endpoints()
            .iter()
            .any(|url| host_of(url) == PLACEHOLDER)
    })
}

/// A new list replaces every control-plane Machine, so it waits until the members are the final ones.
pub fn set_endpoints(observed: &Observed) -> Option<Action> {
    let kubeadm = observed.listing_kubeadm()?;
    let endpoints = kubeadm.spec.kubeadm_config_spec.endpoints();
    let listed = observed.members_at(endpoints);
    let voters = observed.etcd().serving_voters()?;
    let current =
        endpoints.len() == voters.len() && voters.iter().all(|(id, _)| listed.contains(id));
    // A live member without a Machine cannot leave while it is all that they know, and may keep others from joining.
    let membership = &observed.etcd().membership;
    let known: Vec<_> = membership
        .voters()
        .filter(|voter| listed.contains(&voter.id))
        .collect();
    let lacks_machines = known.iter().any(|voter| voter.reachable_by_peers)
        && known
            .iter()
            .all(|voter| membership.host_of(voter).is_none());
    let may_change = membership.is_whole() || lacks_machines || lacks_endpoints(observed);
    if current || !may_change {
        return None;
    }
    let urls: Vec<_> = voters
        .iter()
        .map(|(_, address)| client_url(*address))
        .collect();
    let config = json!({"clusterConfiguration": {"etcd": {"external": {"endpoints": urls}}}});
    let note = format!(
        "Set the control plane's etcd endpoints to {}",
        urls.join(",")
    );
    let metadata = json!({"annotations": {names::ENDPOINTS_ANNOTATION: urls.join(",")}});
    let patch = json!({"metadata": metadata, "spec": {"kubeadmConfigSpec": config}});
    Some(Action::patch("SetEndpoints", Handle::of(kubeadm), patch, note).notable())
}

/// A list that we have never had to change is ours to keep too, even once its members and the published endpoints are gone.
pub fn note_list(observed: &Observed) -> Option<Action> {
    let kubeadm = observed.listing_kubeadm()?;
    let is_noted = kubeadm
        .annotations()
        .contains_key(names::ENDPOINTS_ANNOTATION);
    if is_noted || observed.etcd().record.is_none() || lacks_endpoints(observed) {
        return None;
    }
    let list = kubeadm.spec.kubeadm_config_spec.endpoints().join(",");
    let patch = json!({"metadata": {"annotations": {names::ENDPOINTS_ANNOTATION: list}}});
    Some(Action::patch(
        "NoteEndpoints",
        Handle::of(kubeadm),
        patch,
        "Note the control plane's etcd endpoints",
    ))
}

pub fn repair(observed: &Observed, now: Timestamp) -> Option<Action> {
    replace_stranded(observed)
        .or_else(|| renew(observed, now))
        .or_else(|| super::rotation::next(observed, now))
        .or_else(|| delete_stale_report(observed))
}

/// A replacement joins through an API server that works, so the last Machines are left to a person.
fn replace_stranded(observed: &Observed) -> Option<Action> {
    let serves = |client: &Client| {
        client.has_joined()
            && observed
                .known_to(client)
                .is_some_and(|known| !known.is_empty())
    };
    if !observed.clients().any(serves) || observed.control_plane.changing {
        return None;
    }
    let owned = |client: &&Client| {
        client
            .machine
            .owner_references()
            .iter()
            .any(|owner| owner.controller == Some(true))
    };
    let mut unmarked = observed
        .stranded()
        .filter(|client| protection::of(&client.machine).is_none());
    let client = unmarked.find(owned)?;
    let note = format!(
        "Delete control-plane Machine {}, which knows no member",
        client.machine.name_any()
    );
    Some(
        Action::delete(
            "ReplaceControlPlaneMachine",
            Handle::of(&client.machine),
            note,
        )
        .notable(),
    )
}

/// A QuorateControlPlane needs no API server to start from, so all its Machines from before a restore go at once.
pub fn delete_stranded(observed: &Observed, now: Timestamp) -> Option<Action> {
    let restored = observed.etcd().record.as_ref()?.restored.as_ref()?;
    // Their successors start from the script that is published.
    if observed.etcd().membership.members.is_none() || publication::next(observed, now).is_some() {
        return None;
    }
    let is_earlier = |client: &&Client| {
        client.machine.labels().contains_key(names::QUORATE_LABEL)
            && capi::created(&client.machine) < restored.at + UNTIL_PUBLISHED
            && observed
                .known_to(client)
                .is_some_and(|known| known.is_empty())
    };
    restore::delete_without_drain(
        observed
            .control_plane
            .clients
            .iter()
            .filter(is_earlier)
            .map(|client| &client.machine),
    )
}

/// Sets `rollout.after` to the earliest time that replaces all expiring Machines, so that no younger Machine is replaced.
fn renew(observed: &Observed, now: Timestamp) -> Option<Action> {
    let kubeadm = observed.control_plane.kubeadm.as_ref()?;
    let present = kubeadm.spec.rollout.after.as_ref().map(|time| time.0);
    let youngest = observed
        .expiring(now)
        .max_by_key(|client| capi::created(&client.machine))?;
    let after = just_after_creation(youngest);
    // A rollout that the user has set for later will do, if it leaves half the time that we would.
    let latest = observed
        .expiring(now)
        .filter_map(|client| client.knowledge.certificate_expiry)
        .min()?
        - observed.client_validity / 6;
    let is_scheduled =
        present.is_some_and(|present| after <= present && present <= latest.max(now));
    if now < after || is_scheduled {
        return None;
    }
    let note = format!(
        "Have {} and older Machines replaced before their etcd client certificates expire",
        youngest.machine.name_any()
    );
    let patch = json!({"spec": {"rollout": {"after": Time(after)}}});
    Some(Action::patch("RenewControlPlane", Handle::of(kubeadm), patch, note).notable())
}

/// Deletes the report of a follower that is gone. A live host would only report again, and its report always names a member.
fn delete_stale_report(observed: &Observed) -> Option<Action> {
    let member_list = observed.etcd().probe.member_list.as_ref()?;
    if !observed.etcd().alarms()?.is_empty() {
        return None;
    }
    let mut reports = member_list.endpoint_followers().into_iter();
    let stale = reports.find(|report| {
        client::author(&observed.control_plane.clients, report).is_none()
            && member_list
                .members
                .iter()
                .all(|member| !report.members.contains(&member.id))
    })?;
    let key = stale.key();
    Some(Action::attempt(
        "Forget",
        format!("Delete key {key}"),
        observed.etcd().request(Change::Delete { key }),
    ))
}

/// Why the control plane is not, or soon will not be, able to use this etcd.
pub fn condition(observed: &Observed, now: Timestamp) -> Option<Cause> {
    let unfollowed = |client: &&Client| {
        are_local(&client.knowledge.endpoints) && client.knowledge.followed().is_none()
    };
    let unread = |client: &&Client| {
        observed.etcd().cas.client.is_ok()
            && client.knowledge.certificate_expiry.is_none()
            && observed.known_to(client).is_some()
    };
    if let Some(names) = machine_names(observed.stranded()) {
        let message = format!(
            "These control-plane Machines know no present member: {names}. They are replaced one at a time, if another can \
             reach etcd. If none can, give one the present endpoints by hand."
        );
        Some(Cause::new(Severity::Error, Reason::NoKnownMember, message))
    } else if let Some(names) = machine_names(observed.clients().filter(unfollowed)) {
        let message = format!(
            "These control-plane Machines have local etcd endpoints, and key {} of Secret {} is not among the files in their \
             cloud-config: {names}. No member is held for them.",
            follower::KEY,
            observed.etcd().secrets.name(ClusterSecret::Follower)
        );
        Some(Cause::new(
            Severity::Warning,
            Reason::FollowerMissing,
            message,
        ))
    } else if let Some(names) = machine_names(observed.clients().filter(unread)) {
        let message = format!(
            "No etcd client certificate of this cluster was found in the bootstrap data of {names}, so Quorate cannot have \
             them replaced before theirs expire."
        );
        Some(Cause::new(
            Severity::Warning,
            Reason::CertificateUnknown,
            message,
        ))
    } else {
        let names = machine_names(observed.expiring(now))?;
        let message = format!(
            "These control-plane Machines must be replaced before their etcd client certificates expire: {names}."
        );
        Some(Cause::new(
            Severity::Warning,
            Reason::CertificateExpiring,
            message,
        ))
    }
}

/// Lists the names of the clients' Machines, if there are any.
fn machine_names<'a>(clients: impl Iterator<Item = &'a Client>) -> Option<String> {
    let names: Vec<_> = clients.map(|client| client.machine.name_any()).collect();
    Some(names.join(", ")).filter(|list| !list.is_empty())
}
