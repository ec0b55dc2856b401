//! API servers as clients of etcd: which members each knows, and the endpoint follower that keeps that list.

use std::net::{IpAddr, SocketAddr};

use quorate::api::network::host_of;
use quorate::etcd::member::Change;

use super::World;
use super::certificates::Trust;
use super::etcd::Etcd;

#[derive(Clone, Default)]
pub struct Client {
    /// The name of the client's Machine or pod.
    pub name: String,
    /// The endpoints that a KubeadmControlPlane has given the API server.
    pub endpoints: Vec<String>,
    /// The formation id in the client's endpoint follower, if it has one.
    formation: Option<String>,
    /// The member list on its disk. A client that does not follow knows no ids.
    pub knows: Vec<(u64, IpAddr)>,
    /// The list that it has last told etcd of.
    reported: Vec<(u64, IpAddr)>,
    pub silent: bool,
    pub trust: Trust,
}

impl Client {
    /// Returns the client that starts from these endpoints or, if there is one, from the follower's script.
    pub fn new(name: String, endpoints: Vec<String>, script: &str, trust: Trust) -> Self {
        let setting = |prefix| script.lines().find_map(|line| line.strip_prefix(prefix));
        let knows = match setting("quorate_members=") {
            Some(list) => list
                .trim_matches('\'')
                .split(',')
                .filter_map(parse_member)
                .collect(),
            None => endpoints
                .iter()
                .filter_map(|url| Some((0, host_of(url).parse().ok()?)))
                .collect(),
        };
        let formation = setting("quorate_formation=")
            .and_then(|id| String::from_utf8(hex::decode(id).ok()?).ok());
        Self {
            name,
            endpoints,
            formation,
            knows,
            trust,
            ..Self::default()
        }
    }

    pub fn follows(&self) -> bool {
        self.formation.is_some()
    }

    pub fn knows_address(&self, address: IpAddr) -> bool {
        self.knows.iter().any(|(_, known)| *known == address)
    }

    /// Returns whether the client knows no member of this cluster.
    pub fn is_stranded(&self, etcd: &Etcd) -> bool {
        if self.follows() {
            self.knows.iter().all(|(id, _)| etcd.member(*id).is_none())
        } else {
            etcd.members
                .iter()
                .all(|member| !self.knows_address(member.address))
        }
    }
}

/// Returns the lines of a follower's script that the model reads.
pub fn follower_settings(script: &str) -> String {
    script
        .split_inclusive('\n')
        .filter(|line| line.starts_with("quorate_"))
        .take(2)
        .collect()
}

/// Parses an entry of the follower's list, which is `ID=ADDRESS:PORT`.
fn parse_member(entry: &str) -> Option<(u64, IpAddr)> {
    let (id, socket) = entry.split_once('=')?;
    Some((
        u64::from_str_radix(id, 16).ok()?,
        socket.parse::<SocketAddr>().ok()?.ip(),
    ))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    Follow,
    Report,
}

fn voters(etcd: &Etcd) -> impl Iterator<Item = (u64, IpAddr)> {
    etcd.voters()
        .filter(|member| member.published)
        .map(|member| (member.id, member.address))
}

impl World {
    pub fn client(&self, name: &str) -> Option<&Client> {
        self.clients.iter().find(|client| client.name == name)
    }

    pub fn add_client(&mut self, client: Client) {
        crate::checker::maintenance::new_client(self, &client.name, &client.trust);
        self.clients.push(client);
    }

    pub fn remove_client(&mut self, name: &str) {
        self.clients.retain(|client| client.name != name);
    }

    /// Returns a member on a follower's list that can prove to it that it has a quorum and the follower's formation id.
    pub fn reachable_member(&self, client: &Client) -> Option<(usize, u64)> {
        let formation = client.formation.as_ref()?;
        // A KubeadmControlPlane's Machines have no host in the model, and are in every partition.
        let own_host = self.host(&client.name);
        client.knows.iter().find_map(|(_, address)| {
            let host = &self.hosts[self.host_at(*address)?];
            let (cluster, id) = host.member_ref?;
            let keys = self.clusters[cluster].read(id).ok()?;
            let is_reachable = own_host.is_none_or(|own| own.partition == host.partition);
            (is_reachable && keys.get("/quorate/formation") == Some(formation))
                .then_some((cluster, id))
        })
    }

    /// Returns the member that a follower talks to, if the follower runs.
    fn followed_member(&self, client: &Client) -> Option<(usize, u64)> {
        let is_down = self
            .host(&client.name)
            .is_some_and(|host| !host.has_booted());
        if client.silent || is_down {
            return None;
        }
        self.reachable_member(client)
    }

    pub(super) fn follower_tasks(&self, mut add: impl FnMut(Task, &str)) {
        for client in &self.clients {
            let Some((cluster, _)) = self.followed_member(client) else {
                continue;
            };
            let etcd = &self.clusters[cluster];
            if client.reported != client.knows && !etcd.has_alarm("CORRUPT") {
                add(Task::Report, &client.name);
            }
            if !voters(etcd).eq(client.knows.iter().copied()) {
                add(Task::Follow, &client.name);
            }
        }
    }

    pub(super) fn perform_follower(&mut self, task: Task, name: &str) {
        let Some(at) = self.clients.iter().position(|client| client.name == name) else {
            return;
        };
        let Some((cluster, via)) = self.followed_member(&self.clients[at]) else {
            return;
        };
        let client = &mut self.clients[at];
        let etcd = &mut self.clusters[cluster];
        if task == Task::Follow {
            client.knows = voters(etcd).collect();
            return;
        }
        let words: Vec<_> = client
            .knows
            .iter()
            .map(|(id, _)| format!("member={id:x}"))
            .collect();
        let key = format!("/quorate/followers/{name}");
        let value = words.join(" ");
        let role = format!("{key} {value}");
        client.reported = client.knows.clone();
        if etcd
            .change(via, &Change::Put { key, value }, self.now)
            .is_ok()
        {
            etcd.roles.remove(name);
        } else {
            etcd.roles.insert(name.into(), role);
        }
    }
}
