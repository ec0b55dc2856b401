//! The planner, rolled forward over hosts that do as they are told. No I/O.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::controllers::explain::Start;
use crate::engine::membership::{
    self, Contact, ControlPlaneHealth, Failure, Formation, Host, HostProblem, Lifecycle, Member,
    Observed, Plan, Platform, Step, StopRequest, Wait,
};

/// Several times what replacing nine members takes.
const MAX_PASSES: usize = 2000;

#[derive(Debug, PartialEq)]
pub enum Event {
    /// The creation of a host, with the name that the forecast gives the host.
    Create(Step, String),
    Step(Step),
    /// Nothing happens until then, unless the cause goes away.
    Until(Timestamp, Wait),
    NewEndpoints,
}

#[derive(Debug, PartialEq)]
pub enum End {
    Settled,
    Stuck(Wait),
    Unknown,
}

/// Returns what would happen from `start` on, and how that would end.
pub fn forecast(start: Start, now: Timestamp) -> (Vec<Event>, End) {
    let Start {
        membership: observed,
        runs_control_plane,
        sets_endpoints,
    } = start;
    let mut model = Model {
        observed,
        runs_control_plane,
        sets_endpoints,
        now,
        events: Vec::new(),
        hosts_created: 0,
    };
    for _ in 0..MAX_PASSES {
        model.update_unhealthy_since();
        match membership::plan(&model.observed, model.now) {
            Plan::Step(step) => model.take(step),
            _ if model.progress() => {}
            Plan::Settled => return (model.events, End::Settled),
            Plan::Wait(wait) => match membership::deadline(&model.observed, model.now) {
                Some(deadline) => model.wait(deadline, wait),
                None => {
                    model.events.pop_if(|last| matches!(last, Event::Until(..)));
                    return (model.events, End::Stuck(wait));
                }
            },
        }
    }
    (model.events, End::Unknown)
}

struct Model {
    observed: Observed,
    runs_control_plane: bool,
    sets_endpoints: bool,
    now: Timestamp,
    events: Vec<Event>,
    hosts_created: usize,
}

impl Model {
    fn update_unhealthy_since(&mut self) {
        let times: Vec<_> = self
            .observed
            .hosts
            .iter()
            .map(|host| self.observed.unhealthy_since(host, self.now))
            .collect();
        for (host, since) in self.observed.hosts.iter_mut().zip(times) {
            host.unhealthy_since = since;
        }
    }
    fn wait(&mut self, deadline: Timestamp, wait: Wait) {
        self.events.pop_if(|last| matches!(last, Event::Until(..)));
        self.events.push(Event::Until(deadline, wait));
        self.now = deadline;
    }

    fn edit(&mut self, name: &str, change: impl FnOnce(&mut Host)) {
        if let Some(host) = self
            .observed
            .hosts
            .iter_mut()
            .find(|host| host.name == name)
        {
            change(host);
        }
    }

    fn add_member(&mut self, name: &str, learner: bool) {
        let members = self.observed.members.get_or_insert_default();
        // The ids count down, to stay clear of those of real members and of members that have left.
        let id = u64::MAX - (self.events.len() * 16 + members.len()) as u64;
        let peer_url = self
            .observed
            .hosts
            .iter()
            .find(|host| host.name == name)
            .and_then(|host| host.peer_url.clone());
        members.push(Member {
            id,
            name: name.into(),
            peer_url: peer_url.unwrap_or_default(),
            learner,
            reachable_by_peers: false,
        });
    }

    fn start(&mut self, name: &str) {
        let member = self
            .observed
            .hosts
            .iter()
            .find(|host| host.name == name)
            .and_then(|host| self.observed.member_of(host));
        let id = member.map_or(0, |member| member.id);
        let leader = !self.observed.hosts.iter().any(Host::leads);
        self.edit(name, |host| {
            host.contact = Contact::Healthy {
                id,
                leader,
                caught_up: true,
            }
        });
    }

    fn create(&mut self, failure_domain: Option<String>) -> String {
        self.hosts_created += 1;
        let name = format!("new-{}", self.hosts_created);
        let created = self.now + SignedDuration::from_millis(self.hosts_created as i64);
        let mut host = Host::new(
            name.clone(),
            created,
            Contact::Unavailable("booting".into()),
        );
        host.failure_domain = failure_domain;
        if self.runs_control_plane {
            host.control_plane = ControlPlaneHealth::Absent("booting".into());
        }
        self.observed.hosts.push(host);
        name
    }

    fn take(&mut self, step: Step) {
        let held = self.observed.formation != Formation::ExternalEtcd;
        let runs_control_plane = self.runs_control_plane;
        match &step {
            Step::Create { failure_domain } => {
                let name = self.create(failure_domain.clone());
                self.events.push(Event::Create(step, name));
                return;
            }
            Step::Propose { founders } => {
                self.observed.formation = Formation::Proposed(founders.clone());
                for name in founders {
                    self.add_member(name, false);
                }
            }
            Step::AdmitFounders { hosts } => {
                for name in hosts {
                    self.start(name);
                }
            }
            Step::Commit => self.observed.formation = Formation::Committed(Vec::new()),
            Step::Withdraw => {
                self.observed.formation = Formation::None;
                self.observed.members = None;
            }
            Step::AddLearner { host } => self.add_member(host, true),
            Step::AdmitLearner { host } => self.start(host),
            Step::Promote { id, .. } => {
                for member in self.observed.members.iter_mut().flatten() {
                    if member.id == *id {
                        member.learner = false;
                    }
                }
            }
            Step::MoveLeader { to, .. } => {
                for host in &mut self.observed.hosts {
                    if let Contact::Healthy { leader, .. } = &mut host.contact {
                        *leader = host.name == *to;
                    }
                }
            }
            Step::StopMember { host, id } => {
                self.observed.stop_request = Some(StopRequest {
                    id: *id,
                    asked: self.now,
                });
                self.edit(host, |host| {
                    host.contact = Contact::Unavailable("stopped".into())
                });
            }
            Step::RemoveMember { id, .. } => {
                if let Some(members) = &mut self.observed.members {
                    members.retain(|member| member.id != *id);
                }
            }
            Step::Delete { host, .. } | Step::Remediate(HostProblem { host, .. }) => {
                if matches!(step, Step::Remediate(_)) {
                    self.observed.remediations.push(Failure {
                        at: self.now,
                        was_unreached: false,
                    });
                }
                let lifecycle = if held {
                    Lifecycle::Leaving
                } else {
                    Lifecycle::Released
                };
                self.edit(host, |host| {
                    host.lifecycle = lifecycle;
                    host.draining_node = runs_control_plane;
                });
            }
            Step::UpdateInPlace { host } => self.edit(host, |host| host.in_place.update = None),
            Step::Release { host } => self.edit(host, |host| host.lifecycle = Lifecycle::Released),
        }
        self.events.push(Event::Step(step));
    }

    /// Lets the quickest thing happen that takes no step of ours. Returns whether there was one.
    fn progress(&mut self) -> bool {
        self.catch_up()
            || self.update_followers()
            || self.boot()
            || self.finish_deletions()
            || self.start_control_planes()
            || self.update_static_endpoints()
    }

    fn staying(&self, matches: impl Fn(&Host) -> bool) -> Vec<String> {
        self.observed
            .staying()
            .filter(|host| matches(host))
            .map(|host| host.name.clone())
            .collect()
    }

    /// Lets the learners catch up. A voter that is down stays down.
    fn catch_up(&mut self) -> bool {
        let learns = |host: &Host| {
            self.observed
                .member_of(host)
                .is_some_and(|member| member.learner)
        };
        let late = self.staying(|host| {
            learns(host)
                && !matches!(
                    host.contact,
                    Contact::Healthy {
                        caught_up: true,
                        ..
                    }
                )
        });
        for name in &late {
            self.start(name);
        }
        !late.is_empty()
    }

    fn boot(&mut self) -> bool {
        let since = self.now;
        let runs_etcd = self.observed.formation != Formation::ExternalEtcd;
        let booting = self.staying(|host| {
            runs_etcd
                && matches!(host.contact, Contact::Unavailable(_))
                && self.observed.member_of(host).is_none()
        });
        for name in &booting {
            self.edit(name, |host| {
                host.contact = Contact::AwaitingAdmission { since };
                host.member_id = None;
                host.peer_url.get_or_insert(name.clone());
            });
        }
        !booting.is_empty()
    }

    fn finish_deletions(&mut self) -> bool {
        let going = self
            .observed
            .hosts
            .iter()
            .any(|host| host.draining_node || host.lifecycle == Lifecycle::Released);
        self.observed
            .hosts
            .retain(|host| host.lifecycle != Lifecycle::Released);
        for host in &mut self.observed.hosts {
            host.draining_node = false;
        }
        going
    }

    /// A component that is not ready on a host of the present spec is taken to be starting.
    fn start_control_planes(&mut self) -> bool {
        let is_starting = |host: &Host| {
            host.replace_reasons.is_empty()
                && (host.control_plane.is_absent()
                    || matches!(host.control_plane, ControlPlaneHealth::Failing(_)))
        };
        let starting = self.staying(|host| {
            let has_vote = self.observed.formation == Formation::ExternalEtcd
                || self.observed.is_healthy_voter(host);
            has_vote && (is_starting(host) || host.control_plane == ControlPlaneHealth::OnTrial)
        });
        let learning = self.staying(|host| {
            is_starting(host)
                && self
                    .observed
                    .member_of(host)
                    .is_some_and(|member| member.learner)
        });
        for name in &starting {
            self.edit(name, |host| {
                host.control_plane = ControlPlaneHealth::Serving
            });
        }
        for name in &learning {
            self.edit(name, |host| {
                host.control_plane = ControlPlaneHealth::OnTrial
            });
        }
        !starting.is_empty() || !learning.is_empty()
    }

    fn update_followers(&mut self) -> bool {
        let voters = self.observed.voters().map(|voter| voter.id).collect();
        self.update_clients(false, voters)
    }

    fn update_static_endpoints(&mut self) -> bool {
        let voters = self
            .observed
            .staying()
            .filter_map(|host| Some(self.observed.voter_of(host)?.id))
            .collect();
        let has_changed =
            self.sets_endpoints && self.observed.is_whole() && self.update_clients(true, voters);
        if has_changed {
            self.events.push(Event::NewEndpoints);
        }
        has_changed
    }

    /// Returns whether any of the API servers of this sort had another list.
    fn update_clients(&mut self, is_static: bool, mut voters: Vec<u64>) -> bool {
        voters.sort();
        let mut has_changed = false;
        for client in self
            .observed
            .clients
            .iter_mut()
            .filter(|client| client.is_static == is_static)
        {
            client.known_members.sort();
            has_changed |= std::mem::replace(&mut client.known_members, voters.clone()) != voters;
        }
        has_changed
    }
}

impl Event {
    pub fn describe(&self, platform: Platform) -> String {
        match self {
            Self::Create(step, name) => format!("{} ({name})", step.describe(platform)),
            Self::Step(step) => step.describe(platform),
            Self::Until(time, wait) => format!("Wait until {time:.0}. {}", wait.describe(platform)),
            Self::NewEndpoints => {
                "Set the KubeadmControlPlane's etcd endpoints, which replaces all its Machines"
                    .into()
            }
        }
    }
}

#[cfg(test)]
mod tests;
