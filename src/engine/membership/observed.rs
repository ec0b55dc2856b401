//! What the planner is told about a cluster, and the questions that all its parts ask.

use k8s_openapi::jiff::Timestamp;

use super::{Contact, Failure, Host, HostData, HostProblem, ReplaceReason, Timeouts};
use crate::api::reason::Reason;

/// The planner's input.
#[derive(Clone, Debug)]
pub struct Observed {
    pub platform: Platform,
    pub replicas: usize,
    /// How many hosts may exist beyond the replicas.
    pub max_surge: usize,
    pub formation: Formation,
    pub hosts: Vec<Host>,
    /// etcd's member list, if a quorum has just confirmed it.
    pub members: Option<Vec<Member>>,
    pub failure_domains: Vec<String>,
    /// Why the back end cannot create a host at present.
    pub obstacle: Option<Obstacle>,
    pub rollout: Rollout,
    pub data: DataState,
    pub timeouts: Timeouts,
    /// The last hosts that were given up as failed.
    pub remediations: Vec<Failure>,
    pub clients: Vec<EtcdClient>,
    /// Whether the control plane also works on a host that runs no member, as it may while etcd moves.
    pub serves_elsewhere: bool,
    /// The last request that a host stop its member.
    pub stop_request: Option<StopRequest>,
}

/// What the hosts are. This decides the words of messages, and no step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Platform {
    Machines,
    Pods,
}

/// Why no host can be created. Each text is a clause that names the cause.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// Something that hosts need is on its way.
    Pending(Reason, String),
    /// Something is wrong.
    Fault(String),
}

/// Whether hosts may be replaced or restarted for a new spec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rollout {
    Allowed,
    /// An upgrade waits. Remediation, renewal and scaling go on meanwhile.
    Held,
}

/// Whether the members hold the same data. Unless they do, any voter that lives may hold the last
/// sound copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DataState {
    /// Nothing suggests a difference.
    Trusted,
    /// The last comparison failed, so members wait for the next before they join or leave.
    AwaitsComparison,
    MayDiffer {
        repair: Repair,
        /// Whether a majority of the voters is known to hold the right data.
        majority_agrees: bool,
    },
}

/// Who picks the members whose data is wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repair {
    /// Quorate finds them, and no other member leaves meanwhile.
    Automatic,
    /// The user finds them, and deletes their hosts.
    Manual,
}

/// How far the hosts are from being a cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Formation {
    None,
    /// These founders may have been told to form a cluster.
    Proposed(Vec<String>),
    /// These founders formed the cluster, and it may hold data.
    Committed(Vec<String>),
    /// The hosts are the new ones of a restore. One of them, once it is chosen, gets the data.
    Restoring(Option<String>),
    /// The hosts run a control plane and no member.
    ExternalEtcd,
}

/// An entry of etcd's member list.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub id: u64,
    /// The name is empty until a new member has started.
    pub name: String,
    pub peer_url: String,
    pub learner: bool,
    /// Whether the manager cannot reach this voter, while its peers can.
    pub reachable_by_peers: bool,
}

/// An API server, running or not, or the configuration from which the next one will start.
#[derive(Clone, Debug, PartialEq)]
pub struct EtcdClient {
    pub name: String,
    /// The members whose addresses the client is known to have.
    pub known_members: Vec<u64>,
    /// Whether the client never learns of other members, and so needs all that it knows.
    pub is_static: bool,
}

/// A request that a host stop its member, so that clients finish their requests and move on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StopRequest {
    pub id: u64,
    pub asked: Timestamp,
}

impl Obstacle {
    /// Returns the clause that names the cause.
    pub fn text(&self) -> &str {
        let (Self::Pending(_, text) | Self::Fault(text)) = self;
        text
    }
}

impl Platform {
    /// Returns the user's word for what the planner creates and deletes.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Machines => "Machine",
            Self::Pods => "member",
        }
    }
}

impl Observed {
    /// Returns the input for a cluster that has no host yet.
    pub fn new(platform: Platform, replicas: usize, timeouts: Timeouts) -> Self {
        Self {
            platform,
            replicas,
            max_surge: 1,
            formation: Formation::None,
            hosts: Vec::new(),
            members: None,
            failure_domains: Vec::new(),
            obstacle: None,
            rollout: Rollout::Allowed,
            data: DataState::Trusted,
            timeouts,
            remediations: Vec::new(),
            clients: Vec::new(),
            serves_elsewhere: false,
            stop_request: None,
        }
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| host.name == name)
    }

    pub fn host_mut(&mut self, name: &str) -> Option<&mut Host> {
        self.hosts.iter_mut().find(|host| host.name == name)
    }

    /// Returns the hosts that have not been deleted.
    pub fn staying(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.stays())
    }

    /// Returns the hosts that have been deleted and are still there.
    pub fn deleted(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| !host.stays())
    }

    /// Returns the voters and learners, or none without a quorum.
    pub fn all_members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().flatten()
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.all_members().filter(|member| !member.learner)
    }

    pub(super) fn staying_voter_count(&self) -> usize {
        self.staying()
            .filter(|host| self.voter_of(host).is_some())
            .count()
    }

    pub fn host_of(&self, member: &Member) -> Option<&Host> {
        self.hosts.iter().find(|host| host.runs(member))
    }

    pub fn member_of(&self, host: &Host) -> Option<&Member> {
        self.all_members().find(|member| host.runs(member))
    }

    pub fn voter_of(&self, host: &Host) -> Option<&Member> {
        self.member_of(host).filter(|member| !member.learner)
    }

    /// Whether the member answers at its host, is healthy, and is not excluded.
    pub fn is_healthy(&self, member: &Member) -> bool {
        let Some(host) = self.host_of(member) else {
            return false;
        };
        matches!(host.contact, Contact::Healthy { id, .. } if id == member.id)
            && self.exclusion(host).is_none()
    }

    pub fn is_healthy_voter(&self, host: &Host) -> bool {
        self.voter_of(host)
            .is_some_and(|member| self.is_healthy(member))
    }

    /// Whether a voter that does not answer the manager is known to run all the same. Such a voter
    /// counts for no quorum, since its state cannot be seen, and is not taken for dead (rule 11).
    pub fn runs_unseen(&self, member: &Member) -> bool {
        let is_defragmenting = self
            .host_of(member)
            .is_some_and(|host| host.is_defragmenting);
        member.reachable_by_peers || (is_defragmenting && !member.learner)
    }

    /// Whether the member is known to run, seen or unseen.
    pub(super) fn is_alive(&self, member: &Member) -> bool {
        self.is_healthy(member) || self.runs_unseen(member)
    }

    /// Whether a healthy member, of whichever id, answers at the host and is not excluded.
    pub fn answers(&self, host: &Host) -> bool {
        matches!(host.contact, Contact::Healthy { .. }) && self.exclusion(host).is_none()
    }

    /// Whether the host is ready to start a member, and may do so.
    pub fn awaits_admission(&self, host: &Host) -> bool {
        matches!(host.contact, Contact::AwaitingAdmission { .. }) && self.exclusion(host).is_none()
    }

    /// Returns why the host is to be replaced, whether or not the rollout is held.
    pub fn replace_reason(&self, host: &Host) -> Option<ReplaceReason> {
        if self.has_unusable_data(host) {
            return Some(ReplaceReason::Remediation);
        }
        host.replace_reasons.first().copied()
    }

    /// Returns why the host is to be replaced, or updated in place.
    pub fn outdated_reason(&self, host: &Host) -> Option<ReplaceReason> {
        self.replace_reason(host).or(host.in_place.reason)
    }

    pub fn needs_remediation(&self, host: &Host) -> bool {
        self.replace_reason(host) == Some(ReplaceReason::Remediation)
    }

    /// Returns why the host is to be replaced now. A held rollout leaves only what cannot wait.
    pub(super) fn due_reason(&self, host: &Host) -> Option<ReplaceReason> {
        if self.rollout == Rollout::Allowed || self.needs_remediation(host) {
            return self.replace_reason(host);
        }
        host.replace_reasons
            .iter()
            .copied()
            .find(|reason| *reason == ReplaceReason::Certificate)
    }

    pub(super) fn is_due(&self, host: &Host) -> bool {
        self.due_reason(host).is_some()
    }

    fn has_unusable_data(&self, host: &Host) -> bool {
        host.data == HostData::Lost
            || self
                .exclusion(host)
                .is_some_and(|exclusion| exclusion.is_final())
    }

    /// Whether some data may be wrong, and no majority is known to hold the right data.
    pub fn is_data_undecided(&self) -> bool {
        matches!(
            self.data,
            DataState::MayDiffer {
                majority_agrees: false,
                ..
            }
        )
    }

    /// Returns why no host may be created. No host is given up for a better one then either.
    pub fn creation_obstacle(&self) -> Option<Obstacle> {
        // A member that is down may be the one to decide it.
        if self.is_data_undecided() {
            let text = "it is not known which members hold the right data";
            return Some(Obstacle::Fault(text.into()));
        }
        self.obstacle.clone()
    }

    pub fn can_create_hosts(&self) -> bool {
        self.obstacle.is_none() && !self.is_data_undecided()
    }

    /// Describes a host that is known not to be a healthy voter.
    pub fn problem_of(&self, host: &Host) -> HostProblem {
        if let Some(exclusion) = self.exclusion(host) {
            return HostProblem::new(host, exclusion.to_string());
        }
        let problem = match &host.contact {
            _ if host.is_defragmenting => "it answers nothing while it defragments",
            Contact::Unavailable(problem) => problem,
            Contact::AwaitingAdmission { .. } => "ready to join",
            Contact::Healthy {
                caught_up: false, ..
            } => "catching up",
            Contact::Healthy { .. } => "running, and not confirmed as a voter",
        };
        HostProblem::new(host, problem)
    }

    /// Returns what keeps each staying host from being a healthy voter.
    pub fn problems(&self) -> Vec<HostProblem> {
        self.staying()
            .filter(|host| !self.is_healthy_voter(host))
            .map(|host| self.problem_of(host))
            .collect()
    }

    /// Whether the hosts that stay all vote, and are the wanted ones or as near as they can get.
    pub fn is_whole(&self) -> bool {
        let is_final = |host: &Host| {
            let awaits_replacement =
                self.replace_reason(host).is_some() && !self.is_protected(host);
            self.is_healthy_voter(host) && (!awaits_replacement || !self.can_create_hosts())
        };
        self.staying().count() == self.replicas && self.staying().all(is_final)
    }
}
