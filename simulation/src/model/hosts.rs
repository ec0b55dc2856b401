//! Hosts: what the scripts in `bootstrap/` do, and what can be wrong with a host.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use quorate::api::network::host_of;

use super::desired::{HostSpec, Subject};
use super::etcd::{Etcd, Member};
use super::kubernetes::KubernetesHost;
use super::link::HostLink;
use super::pods::PodHost;
use super::restore::SnapshotData;
use super::{Time, World};
use crate::checker::HostRecord;
use crate::model::certificates::{self, Trust};

/// What a host takes from the controller's reply.
#[derive(Clone, Debug)]
pub struct JoinConfig {
    pub name: String,
    /// The proposal's token, for a founder.
    pub token: Option<String>,
    pub members: Vec<(String, IpAddr)>,
    pub address: IpAddr,
    pub ca: Trust,
    pub peer_ca: Trust,
    pub expiry: Time,
    /// The lowest revision to restore to, for a founder that waits for a snapshot.
    pub floor: Option<i64>,
}

impl JoinConfig {
    /// Returns whether the initial member list has this address.
    pub fn lists(&self, address: IpAddr) -> bool {
        self.members.iter().any(|(_, listed)| *listed == address)
    }

    /// Reads the controller's reply in a mailbox.
    pub fn parse(reply: &str) -> Option<Self> {
        let file = |name: &str| {
            let content = reply
                .split(' ')
                .find_map(|word| word.strip_prefix(name)?.strip_prefix(':'))?;
            String::from_utf8(BASE64_STANDARD.decode(content).ok()?).ok()
        };
        let environment = file("etcd.env")?;
        let setting = |name: &str| {
            environment
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
        };
        let name = setting("ETCD_NAME")?;
        let address = host_of(setting("ETCD_LISTEN_PEER_URLS")?).parse().ok()?;
        Self::new(name, address, file, setting)
    }

    /// Reads a member's files, and the variables of its environment.
    pub fn new<'a>(
        name: &str,
        address: IpAddr,
        file: impl Fn(&str) -> Option<String>,
        setting: impl Fn(&str) -> Option<&'a str>,
    ) -> Option<Self> {
        let server = file("server.crt")?;
        let (_, expiry) = certificates::parse(&server, "leaf")?;
        let mut members = Vec::new();
        for entry in setting("ETCD_INITIAL_CLUSTER")?.split(',') {
            let (name, url) = entry.split_once('=')?;
            members.push((name.into(), host_of(url).parse().ok()?));
        }
        let mut token = None;
        if setting("ETCD_INITIAL_CLUSTER_STATE")? == "new" {
            token = Some(
                setting("ETCD_INITIAL_CLUSTER_TOKEN")
                    .unwrap_or("etcd-cluster")
                    .into(),
            );
        }
        let script = file("restore.sh").unwrap_or_default();
        Some(Self {
            name: name.into(),
            token,
            members,
            address,
            ca: Trust::of_leaf(&server, &file("ca.crt")?)?,
            peer_ca: Trust::of_leaf(&file("peer.crt")?, &file("peer-ca.crt")?)?,
            expiry: expiry.as_millisecond(),
            floor: script
                .lines()
                .find_map(|line| line.strip_prefix("floor=")?.parse().ok()),
        })
    }
}

#[derive(Clone, Default)]
pub enum Phase {
    /// There is only a Machine so far.
    #[default]
    Requested,
    /// The host is on its way to its mailbox. A pod's container does not run.
    Booting,
    /// The mailbox is open. It holds the reply, until the host picks it up.
    Mailbox(Option<JoinConfig>),
    Enrolled(JoinConfig),
}

/// A fault that a host has from the start, and for good.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Defect {
    NoBoot,
    EtcdFails,
    StuckLearner,
}

#[derive(Clone, Default)]
pub struct Host {
    /// The name of the host's Machine or, for a pod, of its claim.
    pub name: String,
    pub subject: Subject,
    pub created: Time,
    pub host_spec: HostSpec,
    pub address: Option<IpAddr>,
    pub phase: Phase,
    /// Once etcd has started here: the index of its cluster, and its id.
    pub member_ref: Option<(usize, u64)>,
    pub defect: Option<Defect>,
    pub off: bool,
    /// It is off for good, or its etcd will never run again.
    pub destroyed: bool,
    pub partition: u8,
    /// The manager has no route to it.
    pub unreachable: bool,
    /// aws/etcdadm-controller or kubeadm set it up, so it has neither the drain unit nor the guard.
    pub is_foreign: bool,
    /// The last request to stop a member that its watch has seen.
    pub seen_stop_request: Option<String>,
    /// The host has stopped its member, at the controller's request.
    pub is_stopped: bool,
    /// The CA of its mailbox.
    pub mailbox: String,
    /// The snapshot that it has been sent.
    pub data: Option<SnapshotData>,
    /// The start time of the etcd process for which it offers a snapshot.
    pub rescued: Option<Time>,
    pub link: HostLink,
    pub kube: KubernetesHost,
    pub pod: PodHost,
    pub record: HostRecord,
}

impl Host {
    /// Returns whether etcd has started here as a member of this cluster.
    pub fn is_in(&self, cluster: Option<usize>) -> bool {
        self.member_ref.is_some_and(|(at, _)| Some(at) == cluster)
    }

    pub fn join_config(&self) -> Option<&JoinConfig> {
        if let Phase::Enrolled(join_config) = &self.phase {
            Some(join_config)
        } else {
            None
        }
    }

    pub fn expiry(&self) -> Option<Time> {
        self.join_config().map(|join_config| join_config.expiry)
    }

    /// Returns whether the host is on, and has got past its user data.
    pub fn has_booted(&self) -> bool {
        let fails = self.host_spec.typo || self.defect == Some(Defect::NoBoot);
        !matches!(self.phase, Phase::Requested) && !fails && !self.off && !self.destroyed
    }

    /// Returns whether etcd can run. It cannot listen on an address that the host no longer has.
    pub fn can_run(&self) -> bool {
        !self.off
            && !self.destroyed
            && !self.is_stopped
            && !self.link.keeps_member_down()
            && !self.pod.has_expired
            && self
                .join_config()
                .is_some_and(|join_config| Some(join_config.address) == self.address)
    }
}

impl World {
    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| host.name == name)
    }

    pub fn host_mut(&mut self, name: &str) -> Option<&mut Host> {
        self.hosts.iter_mut().find(|host| host.name == name)
    }

    /// Changes a host, if it still exists.
    pub fn edit_host(&mut self, name: &str, change: impl FnOnce(&mut Host)) {
        if let Some(host) = self.host_mut(name) {
            change(host);
        }
    }

    pub fn host_at(&self, address: IpAddr) -> Option<usize> {
        self.hosts
            .iter()
            .position(|host| host.address == Some(address) && !host.off)
    }

    pub fn host_of(&self, cluster: usize, id: u64) -> Option<&Host> {
        self.hosts
            .iter()
            .find(|host| host.member_ref == Some((cluster, id)))
    }

    pub fn member_of(&self, host: &Host) -> Option<&Member> {
        host.member_ref
            .and_then(|(cluster, id)| self.clusters[cluster].member(id))
    }

    pub(super) fn is_address_free(&self, address: IpAddr) -> bool {
        self.hosts.iter().all(|host| host.address != Some(address)) && !self.is_cluster_ip(address)
    }

    /// Returns a free address. Half the time that is the lowest, which may be that of a host that has just gone.
    pub fn allocate_address(&mut self) -> IpAddr {
        let first = if self.random.one_in(2) {
            1
        } else {
            self.random.within(1..200) as u8
        };
        let free = |address: &IpAddr| self.is_address_free(*address);
        let address = (first..=u8::MAX)
            .map(|last| IpAddr::from([192, 0, 2, last]))
            .find(free);
        let address = address.expect("there are far fewer hosts than addresses");
        if self
            .clusters
            .iter()
            .flat_map(|etcd| &etcd.members)
            .any(|member| member.address == address)
        {
            self.count("fault: reused address");
        }
        address
    }

    /// Tells each member whether its host runs it.
    pub(super) fn run_processes(&mut self) {
        for (index, etcd) in self.clusters.iter_mut().enumerate() {
            for at in 0..etcd.members.len() {
                let id = etcd.members[at].id;
                let host = self
                    .hosts
                    .iter()
                    .find(|host| host.member_ref == Some((index, id)) && host.can_run());
                etcd.set_process(
                    id,
                    host.is_some(),
                    host.map_or(0, |host| host.partition),
                    self.now,
                );
            }
        }
    }

    /// Returns the member that a joiner would become. The joiner needs a peer that answers, with exactly the list that it was given.
    pub(super) fn member_to_join(
        &self,
        host: &Host,
        join_config: &JoinConfig,
    ) -> Option<(usize, u64)> {
        for (_, peer_address) in &join_config.members {
            let Some(cluster) = self.cluster_of_peer(host, join_config, *peer_address) else {
                continue;
            };
            let etcd = &self.clusters[cluster];
            let lists_agree = etcd.members.len() == join_config.members.len()
                && etcd
                    .members
                    .iter()
                    .all(|member| join_config.lists(member.address));
            let unstarted = etcd
                .members
                .iter()
                .find(|member| member.address == join_config.address && member.stored == 0);
            if let Some(member) = unstarted
                && lists_agree
                && etcd.admits(host.host_spec.version)
            {
                return Some((cluster, member.id));
            }
        }
        None
    }

    /// Returns the cluster of the member at an address, if that member runs and the joining host can connect to it.
    fn cluster_of_peer(
        &self,
        host: &Host,
        join_config: &JoinConfig,
        address: IpAddr,
    ) -> Option<usize> {
        let peer = &self.hosts[self.host_at(address)?];
        let can_connect = peer.partition == host.partition
            && peer
                .join_config()?
                .peer_ca
                .can_connect(&join_config.peer_ca);
        if !can_connect || !self.member_of(peer)?.running {
            return None;
        }
        let (cluster, _) = peer.member_ref?;
        Some(cluster)
    }

    /// Starts etcd on a host for the first time.
    pub fn start_etcd(&mut self, at: usize) {
        let host = &self.hosts[at];
        let version = host.host_spec.version;
        let Some(join_config) = host.join_config().cloned() else {
            return;
        };
        let member_ref = match &join_config.token {
            None => self.member_to_join(host, &join_config),
            Some(token) => {
                let cluster = self
                    .clusters
                    .iter()
                    .position(|etcd| etcd.token == *token)
                    .unwrap_or_else(|| {
                        let etcd =
                            self.clusters
                                .push_mut(Etcd::new(token, &join_config.members, version));
                        if let Some((data, floor)) = host.data.as_ref().zip(join_config.floor) {
                            etcd.restore(data, floor);
                        }
                        self.clusters.len() - 1
                    });
                // etcd decides the cluster's version only once it knows every founder's.
                let etcd = &mut self.clusters[cluster];
                etcd.minor = etcd.minor.min(version.0);
                // A founder that has been removed meanwhile learns so, and exits.
                let member = self.clusters[cluster]
                    .members
                    .iter()
                    .find(|member| member.name == join_config.name);
                Some((cluster, member.map_or(0, |member| member.id)))
            }
        };
        if let Some(member) =
            member_ref.and_then(|(cluster, id)| self.clusters[cluster].member_mut(id))
        {
            member.name = join_config.name;
            member.version = version;
        }
        self.hosts[at].member_ref = member_ref;
    }

    /// Returns the request that the host's drain unit has yet to act on.
    pub(super) fn member_stop_request(&self, host: &Host) -> Option<&String> {
        if host.is_foreign {
            return None;
        }
        let (cluster, id) = host.member_ref?;
        let etcd = &self.clusters[cluster];
        let request = etcd
            .keys
            .get("/quorate/drain")
            .filter(|request| host.seen_stop_request.as_ref() != Some(request))?;
        let ours = request
            .split(' ')
            .next()
            .and_then(|id| u64::from_str_radix(id, 16).ok())
            == Some(id);
        (ours && etcd.in_touch(etcd.member(id)?)).then_some(request)
    }

    /// Switches a host off. A mailbox is in memory, and the drain unit's watch starts from the present.
    pub fn power_off(&mut self, at: usize) {
        let request = self.hosts[at]
            .member_ref
            .and_then(|(cluster, _)| self.clusters[cluster].keys.get("/quorate/drain"));
        let host = &mut self.hosts[at];
        host.off = true;
        host.is_stopped = false;
        host.seen_stop_request = request.cloned();
        host.kube.started = false;
        if matches!(host.phase, Phase::Mailbox(_)) {
            host.phase = Phase::Booting;
            host.data = None;
        }
        if host.subject == Subject::Pods {
            host.phase = Phase::Booting;
            host.pod.interrupt_restorer();
        }
    }

    /// Switches hosts off for good.
    pub fn destroy(&mut self, hosts: Vec<usize>) {
        for at in hosts {
            self.power_off(at);
            self.hosts[at].destroyed = true;
        }
    }
}
