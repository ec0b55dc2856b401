//! A host's end of the link, and its updates in place: what `bootstrap/link.sh` and `bootstrap/update/` do.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::ResourceExt;
use quorate::api::capi::Machine;
use quorate::api::names;
use quorate::etcd::link::{REPORTS, TASKS, digest_of};
use quorate::etcd::member::Change;

use super::certificates::{self, ClusterKeys, Trust};
use super::desired::{HostSpec, Subject};
use super::etcd::Version;
use super::hosts::{Host, JoinConfig, Phase};
use super::{MINUTE, SECOND, Time, World};
use crate::checker;
use crate::random::Random;

#[derive(Clone, Default)]
pub struct HostLink {
    sequence: u32,
    /// The digest of the last task that the host has taken.
    digest: String,
    stage: Stage,
    outcome: &'static str,
    /// What the host has prepared and, once it has swapped that in, what it had before.
    other: Option<Box<Setup>>,
    target: String,
    /// How many keys its member has had.
    keys: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Idle,
    Preparing,
    /// The host has been told to apply its update.
    AboutToStop,
    /// The programs are down. `is_back` is whether the old files are in place again.
    Stopped {
        is_back: bool,
        has_member: bool,
    },
    AwaitingHealth,
}

/// All that an update can change on a host.
#[derive(Clone)]
struct Setup {
    host_spec: HostSpec,
    join_config: Option<JoinConfig>,
    cluster_keys: ClusterKeys,
    client_trust: Option<Trust>,
    restarts_member: bool,
    /// Whether etcd fails with these settings, for a reason that no spec shows.
    breaks_member: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    Take,
    Report,
    Prepare,
    Stop,
    Start,
    Finish,
    GoBack,
    /// The user removes a Machine's annotation, to have its update tried again.
    Retry,
}

impl Task {
    pub(super) fn delay(self, random: &mut Random) -> Time {
        match self {
            Self::Take | Self::Report | Self::Finish => random.delay(300, 10 * SECOND),
            Self::Prepare => random.delay(5 * SECOND, 3 * MINUTE),
            Self::Stop | Self::Start => random.delay(3 * SECOND, 30 * SECOND),
            Self::GoBack => 4 * MINUTE,
            Self::Retry => 20 * MINUTE,
        }
    }
}

impl HostLink {
    /// Whether the host has stopped its member for an update, or has given it settings with which it fails.
    pub fn keeps_member_down(&self) -> bool {
        match self.stage {
            Stage::Stopped { has_member, .. } => has_member,
            Stage::AwaitingHealth => self.other.as_ref().is_some_and(|old| old.breaks_member),
            _ => false,
        }
    }

    pub fn keeps_components_down(&self) -> bool {
        matches!(self.stage, Stage::Stopped { .. })
    }

    /// Whether the host has been told to apply an update, and has not finished.
    pub fn is_applying(&self) -> bool {
        !matches!(self.stage, Stage::Idle | Stage::Preparing)
    }
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
}

fn decode(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()
}

/// Returns a task's verb.
pub fn verb_of(task: &str) -> Option<&str> {
    field(task, "verb")
}

fn report_of(host: &Host) -> String {
    let link = &host.link;
    let encode = |text: &str| BASE64_STANDARD.encode(text);
    let state = if link.stage == Stage::Idle {
        link.outcome
    } else {
        "running"
    };
    format!(
        "protocol 1\nmachine {name}\nsequence {}\nkey {key}\nproof {}\ncsr {}\ntask {}\nstate {state}\nerror {}\nsignature {key}\n",
        link.sequence,
        encode(&host.mailbox),
        encode(&format!("{}-{}", host.name, link.keys)),
        link.digest,
        encode(if state == "done" { "" } else { "it broke" }),
        name = host.name,
        key = encode(&host.name),
    )
}

impl World {
    /// Returns the member through which a host reads its tasks.
    fn link_member(&self, host: &Host) -> Option<(usize, u64)> {
        if host.subject == Subject::External {
            return self.reachable_member(self.client(&host.name)?);
        }
        host.member_ref
            .filter(|(cluster, id)| self.clusters[*cluster].read(*id).is_ok())
    }

    /// Returns the task that lies in etcd for a host, and whether it is one to take.
    fn offered_task(&self, host: &Host) -> Option<(&String, bool)> {
        let (cluster, _) = self.link_member(host)?;
        let text = self.clusters[cluster]
            .keys
            .get(&format!("{TASKS}{}", host.name))?;
        let sequence = field(text, "sequence").and_then(|number| number.parse().ok());
        let is_new = sequence > Some(host.link.sequence)
            && field(text, "signature").and_then(decode).as_ref() == Some(&host.mailbox);
        Some((text, is_new))
    }

    pub(super) fn link_tasks(&self, mut add: impl FnMut(Task, &str)) {
        for host in &self.hosts {
            if host.is_foreign || host.subject == Subject::Pods || !host.has_booted() {
                continue;
            }
            let task = match host.link.stage {
                Stage::Idle => self.idle_task(host),
                Stage::Preparing => Some(Task::Prepare),
                Stage::AboutToStop => Some(Task::Stop),
                Stage::Stopped { .. } => Some(Task::Start),
                Stage::AwaitingHealth if self.is_healthy_after_update(host) => Some(Task::Finish),
                Stage::AwaitingHealth => self.can_spare_member(host).then_some(Task::GoBack),
            };
            task.into_iter().for_each(|task| add(task, &host.name));
            let is_mended = !self.desired.of(host.subject).host_spec.bad_flag;
            let machine = self.api.get::<Machine>(&host.name).filter(|_| is_mended);
            if machine.is_some_and(|one| one.annotations().contains_key(names::ROLLBACK_ANNOTATION))
            {
                add(Task::Retry, &host.name);
            }
        }
    }

    fn idle_task(&self, host: &Host) -> Option<Task> {
        let (_, is_new) = self.offered_task(host)?;
        let etcd = &self.clusters[self.link_member(host)?.0];
        let report = etcd.keys.get(&format!("{REPORTS}{}", host.name));
        if is_new {
            return Some(Task::Take);
        }
        (etcd.alarms.is_empty() && report != Some(&report_of(host))).then_some(Task::Report)
    }

    fn is_healthy_after_update(&self, host: &Host) -> bool {
        let has_member = host.member_ref.is_none() || self.link_member(host).is_some();
        has_member && (host.subject == Subject::Etcd || self.has_api(host))
    }

    /// The host's own check of rule 1, before it stops a member that serves.
    fn can_spare_member(&self, host: &Host) -> bool {
        let restarts = host
            .link
            .other
            .as_ref()
            .is_some_and(|one| one.restarts_member);
        let Some((cluster, id)) = self.link_member(host).filter(|_| restarts) else {
            return true;
        };
        let etcd = &self.clusters[cluster];
        let others: Vec<_> = etcd.voters().filter(|voter| voter.id != id).collect();
        let serving = others.iter().filter(|voter| etcd.read(voter.id).is_ok());
        let serving = serving.count();
        serving == others.len() || serving > others.len().div_ceil(2)
    }

    pub(super) fn perform_link(&mut self, task: Task, name: &str) -> Option<()> {
        let at = self.hosts.iter().position(|host| host.name == name)?;
        let end = |world: &mut Self, outcome| {
            let link = &mut world.hosts[at].link;
            (link.stage, link.outcome) = (Stage::Idle, outcome);
        };
        match task {
            Task::Take => self.take_task(at)?,
            Task::Report => {
                let host = &self.hosts[at];
                let (cluster, via) = self.link_member(host)?;
                let report = Change::Put {
                    key: format!("{REPORTS}{name}"),
                    value: report_of(host),
                };
                self.clusters[cluster].change(via, &report, self.now).ok()?;
            }
            Task::Prepare if self.script.has_outage() && self.random.one_in(3) => {
                self.count("host: preparation failed");
                end(self, "failed");
            }
            Task::Prepare => end(self, "done"),
            Task::Stop if !self.can_spare_member(&self.hosts[at]) => end(self, "failed"),
            Task::Stop => self.swap(at, false)?,
            Task::Start => {
                let is_back = matches!(
                    self.hosts[at].link.stage,
                    Stage::Stopped { is_back: true, .. }
                );
                self.hosts[at].link.stage = Stage::AwaitingHealth;
                if is_back {
                    self.count("host: rolled back");
                    self.hosts[at].link.other = None;
                    end(self, "rolled-back");
                }
            }
            Task::Finish => {
                self.count("host: updated in place");
                self.hosts[at].link.other = None;
                end(self, "done");
            }
            Task::GoBack => self.swap(at, true)?,
            Task::Retry => self.api.edit(name, |machine: &mut Machine| {
                machine.annotations_mut().remove(names::ROLLBACK_ANNOTATION);
            }),
        }
        Some(())
    }

    fn take_task(&mut self, at: usize) -> Option<()> {
        let (text, _) = self.offered_task(&self.hosts[at])?;
        let text = text.clone();
        let files = decode(field(&text, "files")?)?;
        let files: BTreeMap<_, _> = (files.lines())
            .filter_map(|line| line.split_once(' '))
            .filter(|(name, _)| !name.ends_with(".sh"))
            .filter_map(|(name, content)| Some((name, decode(content)?)))
            .collect();
        let is_preparation = verb_of(&text) == Some("prepare");
        let setup = is_preparation.then(|| self.read_update(at, &files));
        let link = &mut self.hosts[at].link;
        link.sequence = field(&text, "sequence")?.parse().ok()?;
        link.digest = digest_of(&text);
        if let Some(setup) = setup {
            link.keys += u32::from(files.contains_key("member-server.crt"));
            (link.other, link.target) = (Some(Box::new(setup)), files["target"].clone());
            link.stage = Stage::Preparing;
        } else if link.other.is_some() && link.target == files["target"] {
            link.stage = Stage::AboutToStop;
        } else {
            link.outcome = "failed";
        }
        Some(())
    }

    fn read_update(&mut self, at: usize, files: &BTreeMap<&str, String>) -> Setup {
        let is_unlucky = !self.script.defects.is_empty() || self.script.has_outage();
        let breaks_member = is_unlucky && self.random.one_in(3);
        let host = &self.hosts[at];
        let variable = |file: &str, name: &str| {
            let mut lines = files.get(file)?.lines();
            lines.find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
        };
        let mut host_spec = host.host_spec;
        if let Some(version) = variable("settings", "version").and_then(Version::parse) {
            host_spec.version = version;
            host_spec.large_quota =
                variable("etcd.env", "ETCD_QUOTA_BACKEND_BYTES") == Some("8589934592");
        }
        if let Some(version) = variable("kubernetes", "kubernetes_version") {
            host_spec.minor = version
                .split('.')
                .nth(1)
                .and_then(|minor| minor.parse().ok())
                .unwrap_or_default();
            host_spec.bad_flag = files["kubeadm.yaml"].contains("no-such-flag");
        }
        let trust = |leaf, bundle| Trust::of_leaf(files.get(leaf)?, files.get(bundle)?);
        let mut join_config = host.join_config().cloned();
        if let (Some(config), Some(ca)) = (
            &mut join_config,
            trust("member-server.crt", "member-ca.crt"),
        ) {
            config.ca = ca;
            config.peer_ca = trust("member-peer.crt", "member-peer-ca.crt").unwrap_or_default();
            let expiry = certificates::parse(&files["member-server.crt"], "leaf");
            config.expiry = expiry.map_or(0, |(_, expiry)| expiry.as_millisecond());
        }
        let client = self.client(&host.name).map(|client| client.trust.clone());
        let restarts_member =
            files.contains_key("settings") || files.contains_key("member-server.crt");
        Setup {
            host_spec,
            join_config,
            cluster_keys: ClusterKeys::of(|name| {
                files.get(&*format!("pki-{name}")).map(String::as_str)
            })
            .unwrap_or_else(|| host.kube.keys.clone()),
            client_trust: trust("pki-apiserver-etcd-client.crt", "pki-etcd_ca.crt").or(client),
            restarts_member,
            breaks_member: breaks_member && restarts_member,
        }
    }

    /// Stops a host's programs, and exchanges what it has for what it keeps aside.
    fn swap(&mut self, at: usize, is_back: bool) -> Option<()> {
        let name = self.hosts[at].name.clone();
        let client = self.clients.iter_mut().find(|client| client.name == name);
        let host = &mut self.hosts[at];
        let other = host.link.other.as_mut()?;
        std::mem::swap(&mut other.host_spec, &mut host.host_spec);
        std::mem::swap(&mut other.cluster_keys, &mut host.kube.keys);
        if let (Phase::Enrolled(present), Some(config)) = (&mut host.phase, &mut other.join_config)
        {
            std::mem::swap(present, config);
        }
        if let (Some(client), Some(trust)) = (client, &mut other.client_trust) {
            std::mem::swap(&mut client.trust, trust);
        }
        let has_member = other.restarts_member;
        host.link.stage = Stage::Stopped {
            is_back,
            has_member,
        };
        host.kube.started = false;
        if let Some((cluster, id)) = host.member_ref {
            let etcd = &mut self.clusters[cluster];
            // Never across a storage upgrade.
            if is_back && host.host_spec.version.0 < etcd.minor {
                host.host_spec.version = other.host_spec.version;
                host.host_spec.large_quota = other.host_spec.large_quota;
            }
            if !other.breaks_member || is_back {
                etcd.member_mut(id)?.version = host.host_spec.version;
            }
        }
        if !is_back {
            checker::updates::swapped(self, &name);
        }
        Some(())
    }
}
