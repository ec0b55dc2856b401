//! A model of hosts and of etcd's membership. It does whatever it is told: `invariants` is the judge.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::invariants;
use crate::engine::membership::{
    Contact, ControlPlaneHealth, DataState, EtcdClient, Failure, Formation, Host, HostProblem,
    InPlace, Lifecycle, Member, Observed, Obstacle, Plan, Platform, Protection, ReplaceReason,
    Restart, Rollout, Step, StopRequest, Timeouts, plan,
};

/// More steps than any convergence needs.
const STEP_LIMIT: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Stage {
    Booting,
    AwaitingAdmission,
    Starting,
    CatchingUp,
    Running,
}

#[derive(Clone, Debug)]
pub struct Machine {
    pub domain: Option<String>,
    pub lifecycle: Lifecycle,
    pub stage: Stage,
    pub alive: bool,
    pub replace_reason: Option<ReplaceReason>,
    pub protection: Option<Protection>,
    pub control_plane: ControlPlaneHealth,
    /// Whether the planner alone is cut off from the host.
    pub hidden: bool,
    /// Whether the host has yet to act on a request to stop.
    pub ignores_stop: bool,
    /// Whether the host runs on without the planner being told of it.
    pub orphan: bool,
    pub in_place: InPlace,
    pub created: Timestamp,
    pub unhealthy_since: Option<Timestamp>,
    pub address: u64,
    pub offered: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct EtcdMember {
    pub id: u64,
    pub machine: String,
    pub address: u64,
    pub learner: bool,
    pub named: bool,
}

#[derive(Clone, Debug)]
pub struct World {
    pub now: Timestamp,
    pub replicas: usize,
    pub max_surge: usize,
    pub domains: Vec<String>,
    pub obstacle: Option<String>,
    pub rollout: Rollout,
    pub data: DataState,
    pub formation: Formation,
    pub machines: BTreeMap<String, Machine>,
    pub members: Vec<EtcdMember>,
    pub leader: Option<String>,
    /// Machines, made or yet to be made, that get no further than a stage.
    pub stalls: BTreeMap<String, Stage>,
    /// Addresses for Machines that are yet to be made.
    pub addresses: BTreeMap<String, u64>,
    pub clients: Vec<EtcdClient>,
    /// Whether hosts stop etcd when asked to.
    pub stops_on_request: bool,
    pub stop_request: Option<StopRequest>,
    remediations: Vec<Failure>,
    made: u64,
    members_added: u64,
}

fn url(address: u64) -> String {
    format!("https://192.0.2.{address}:2380")
}

impl World {
    pub fn new() -> Self {
        Self {
            now: Timestamp::UNIX_EPOCH,
            replicas: 1,
            max_surge: 1,
            domains: Vec::new(),
            obstacle: None,
            rollout: Rollout::Allowed,
            data: DataState::Trusted,
            formation: Formation::None,
            machines: BTreeMap::new(),
            members: Vec::new(),
            leader: None,
            stalls: BTreeMap::new(),
            addresses: BTreeMap::new(),
            clients: Vec::new(),
            stops_on_request: false,
            stop_request: None,
            remediations: Vec::new(),
            made: 0,
            members_added: 0,
        }
    }

    pub fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    /// Whether the member's etcd is running, whether or not it has a leader.
    pub fn is_up(&self, member: &EtcdMember) -> bool {
        self.machines
            .get(&member.machine)
            .is_some_and(|machine| machine.alive && machine.stage >= Stage::CatchingUp)
    }

    pub fn elect(&mut self) {
        let voters = self.members.iter().filter(|member| !member.learner);
        let up: Vec<_> = voters
            .clone()
            .filter(|member| self.is_up(member))
            .map(|member| member.machine.clone())
            .collect();
        let incumbent = self.leader.take().filter(|leader| up.contains(leader));
        if 2 * up.len() > voters.count() {
            self.leader = incumbent.or(up.first().cloned());
        }
    }

    /// Returns what the planner is told.
    pub fn observe(&self) -> Observed {
        let minutes = |count| Some(SignedDuration::from_mins(count));
        let timeouts = Timeouts {
            startup: minutes(20),
            unhealthy: minutes(5),
        };
        let known = self.machines.iter().filter(|(_, machine)| !machine.orphan);
        Observed {
            max_surge: self.max_surge.max((self.replicas < 3).into()),
            formation: self.formation.clone(),
            hosts: known
                .map(|(name, machine)| self.host(name, machine))
                .collect(),
            members: self.member_list(),
            failure_domains: self.domains.clone(),
            obstacle: self.obstacle.clone().map(Obstacle::Fault),
            rollout: self.rollout,
            data: self.data,
            remediations: self.remediations.clone(),
            clients: self.clients.clone(),
            stop_request: self.stop_request,
            ..Observed::new(Platform::Machines, self.replicas, timeouts)
        }
    }

    fn host(&self, name: &str, machine: &Machine) -> Host {
        let mut host = Host {
            failure_domain: machine.domain.clone(),
            lifecycle: machine.lifecycle,
            replace_reasons: machine.replace_reason.into_iter().collect(),
            unhealthy_since: machine.unhealthy_since,
            stops_on_request: self.stops_on_request,
            control_plane: machine.control_plane.clone(),
            peer_url: machine.offered.map(|_| url(machine.address)),
            is_unreached: machine.offered.is_none(),
            in_place: InPlace {
                is_down: !machine.alive,
                ..machine.in_place
            },
            ..Host::new(name.into(), machine.created, self.contact(name, machine))
        };
        if host.stays() {
            host.protection = machine.protection;
        }
        host
    }

    fn contact(&self, name: &str, machine: &Machine) -> Contact {
        let member = self.members.iter().find(|member| member.machine == name);
        match (machine.stage, member, &self.leader) {
            _ if !machine.alive => Contact::Unavailable("dead".into()),
            _ if machine.hidden => Contact::Unavailable("no answer".into()),
            (Stage::Booting, ..) => Contact::Unavailable("booting".into()),
            (Stage::AwaitingAdmission, ..) => Contact::AwaitingAdmission {
                since: machine.offered.unwrap(),
            },
            (Stage::Starting, ..) => Contact::Unavailable("starting".into()),
            (_, None, _) => Contact::Unavailable("stopped".into()),
            (_, _, None) => Contact::Unavailable("no leader".into()),
            (stage, Some(member), Some(leader)) => Contact::Healthy {
                id: member.id,
                leader: leader == name,
                caught_up: !member.learner || stage == Stage::Running,
            },
        }
    }

    /// Returns etcd's member list, if there is a leader and the planner reaches a voter.
    fn member_list(&self) -> Option<Vec<Member>> {
        let mut reaches_a_voter = false;
        let mut list = Vec::new();
        for member in &self.members {
            let votes = !member.learner && self.is_up(member);
            let is_hidden = votes && self.machines[&member.machine].hidden;
            reaches_a_voter |= votes && !is_hidden;
            list.push(Member {
                id: member.id,
                name: if member.named {
                    member.machine.clone()
                } else {
                    String::new()
                },
                peer_url: url(member.address),
                learner: member.learner,
                reachable_by_peers: is_hidden,
            });
        }
        (self.leader.is_some() && reaches_a_voter).then_some(list)
    }

    /// Plans once, and takes the step if there is one.
    pub fn step(&mut self) -> Plan {
        self.elect();
        let observed = self.observe();
        for host in &observed.hosts {
            self.machine(&host.name).unhealthy_since = observed.unhealthy_since(host, self.now);
        }
        let plan = plan(&self.observe(), self.now);
        if let Plan::Step(step) = &plan {
            let before = self.clone();
            self.apply(step);
            if let Err(rule) = invariants::check(&before, step, self) {
                panic!("{step:?} breaks {rule}\n{before:#?}");
            }
        }
        plan
    }

    /// Lets the planner and the hosts take turns until neither does anything. Returns the steps, then the last plan.
    pub fn run(&mut self) -> Vec<Plan> {
        let mut plans = Vec::new();
        while plans.len() < STEP_LIMIT {
            match self.step() {
                plan @ Plan::Step(_) => plans.push(plan),
                _ if self.progress() => {}
                last => return [plans, vec![last]].concat(),
            }
        }
        panic!("no end to {plans:#?}");
    }

    /// Every host gets one stage further, and those that were released vanish. Returns whether anything happened.
    pub fn progress(&mut self) -> bool {
        let count = self.machines.len();
        self.machines.retain(|name, machine| {
            machine.lifecycle != Lifecycle::Released
                || self.stalls.get(name) == Some(&Stage::Running)
        });
        let mut moved = self.machines.len() != count;
        for (name, machine) in &mut self.machines {
            let next = match machine.stage {
                Stage::Booting => Stage::AwaitingAdmission,
                Stage::Starting => Stage::CatchingUp,
                Stage::CatchingUp => Stage::Running,
                Stage::AwaitingAdmission | Stage::Running => continue,
            };
            if machine.alive && self.stalls.get(name) != Some(&machine.stage) {
                machine.stage = next;
                moved = true;
                if next == Stage::Running {
                    machine.in_place.restart = Restart::Finished;
                }
                machine.offered.get_or_insert(self.now);
                self.members
                    .iter_mut()
                    .filter(|member| member.machine == *name)
                    .for_each(|member| member.named |= next >= Stage::CatchingUp);
            }
        }
        moved
    }

    fn machine(&mut self, name: &str) -> &mut Machine {
        self.machines.get_mut(name).unwrap()
    }

    fn add_member(&mut self, name: &str, learner: bool) {
        self.members_added += 1;
        let address = self.machine(name).address;
        self.members.push(EtcdMember {
            id: self.members_added,
            machine: name.into(),
            address,
            learner,
            named: !learner,
        });
    }

    fn apply(&mut self, step: &Step) {
        match step {
            Step::Create { failure_domain } => {
                self.made += 1;
                let number = self.made;
                let name = format!("m{number}");
                let address = self.addresses.get(&name).copied().unwrap_or(number);
                let machine = Machine {
                    domain: failure_domain.clone(),
                    lifecycle: Lifecycle::Staying,
                    stage: Stage::Booting,
                    alive: true,
                    replace_reason: None,
                    protection: None,
                    control_plane: ControlPlaneHealth::None,
                    hidden: false,
                    ignores_stop: false,
                    orphan: false,
                    in_place: InPlace::default(),
                    created: self.now - SignedDuration::from_nanos(1_000_000 - number as i64),
                    unhealthy_since: None,
                    address,
                    offered: None,
                };
                self.machines.insert(name, machine);
            }
            Step::Propose { founders } => {
                self.formation = Formation::Proposed(founders.clone());
                founders
                    .iter()
                    .for_each(|name| self.add_member(name, false));
            }
            Step::AdmitFounders { hosts } => hosts
                .iter()
                .for_each(|name| self.machine(name).stage = Stage::Starting),
            Step::Commit => {
                if let Formation::Proposed(founders) = &self.formation {
                    self.formation = Formation::Committed(founders.clone());
                }
            }
            Step::Withdraw => {
                self.formation = Formation::None;
                self.members.clear();
            }
            Step::AddLearner { host } => self.add_member(host, true),
            Step::AdmitLearner { host } => self.machine(host).stage = Stage::Starting,
            Step::Promote { id, .. } => self
                .members
                .iter_mut()
                .filter(|member| member.id == *id)
                .for_each(|member| member.learner = false),
            Step::MoveLeader { to, .. } => self.leader = Some(to.clone()),
            Step::RemoveMember { id, .. } => self.members.retain(|member| member.id != *id),
            Step::StopMember { host, id } => {
                self.stop_request = Some(StopRequest {
                    id: *id,
                    asked: self.now,
                });
                let machine = self.machine(host);
                machine.alive &= machine.ignores_stop;
            }
            Step::UpdateInPlace { host } => {
                let machine = self.machine(host);
                machine.in_place.update = None;
                machine.in_place.restart = Restart::UnderWay;
                machine.stage = Stage::Starting;
            }
            Step::Delete { host, .. } => self.machine(host).lifecycle = Lifecycle::Leaving,
            Step::Remediate(HostProblem { host, .. }) => {
                let was_unreached = self.machine(host).offered.is_none();
                self.remediations.push(Failure {
                    at: self.now,
                    was_unreached,
                });
                self.machine(host).lifecycle = Lifecycle::Leaving;
            }
            Step::Release { host } => self.machine(host).lifecycle = Lifecycle::Released,
        }
    }
}
