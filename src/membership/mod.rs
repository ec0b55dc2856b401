//! Decides, one step at a time, who is a member of an etcd cluster.
//!
//! It knows hosts and members, and nothing of Machines, clients or clocks, so that it can serve any etcd we run and
//! be tested without one. `docs/architecture.md` lists the safety rules that the comments here cite by number.

mod formation;
mod placement;
mod quorum;
mod resize;
#[cfg(test)]
mod tests;
mod wait;

use std::fmt;

use k8s_openapi::jiff::Timestamp;

pub use wait::{Trouble, Wait};

/// How many hosts may exist beyond the replicas, counting those that are being deleted.
const SURGE: usize = 1;

#[derive(Clone, Debug)]
pub struct Observed {
    pub replicas: usize,
    pub formation: Formation,
    pub hosts: Vec<Host>,
    /// etcd's member list, if a quorum has just confirmed it.
    pub members: Option<Vec<Member>>,
    pub failure_domains: Vec<String>,
    /// Why no host can be made at present.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Formation {
    None,
    /// These founders may have been told to form a cluster.
    Proposed(Vec<String>),
    /// These founders formed it, and it may hold data.
    Committed(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Host {
    pub name: String,
    pub created: Timestamp,
    pub failure_domain: Option<String>,
    pub fate: Fate,
    /// It was made from a spec that has changed since.
    pub outdated: bool,
    /// Known from when its request was accepted.
    pub peer_url: Option<String>,
    pub contact: Contact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Staying,
    /// Staying, but the user wants it to be the first to go.
    Marked,
    /// Deleted, and kept running until we release it.
    Leaving,
    /// Deleted, and free to vanish at any moment.
    Released,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Contact {
    /// Neither of the others. The text says why.
    Unavailable(String),
    /// It has asked for a seat, and waits for the answer.
    Offering { since: Timestamp },
    /// Its etcd has a leader and a current applied index.
    Healthy { id: u64, leader: bool, caught_up: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub id: u64,
    /// Its host's name. Empty until a joiner has started.
    pub name: String,
    pub peer_url: String,
    pub learner: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    Step(Step),
    Wait(Wait),
    /// The members are the wanted ones, all healthy, and there is no other host.
    Settled,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Create {
        failure_domain: Option<String>,
    },
    /// Record the founders and a fresh token, before any host hears of them.
    Propose {
        founders: Vec<String>,
    },
    /// Give these founders the proposal.
    Found {
        hosts: Vec<String>,
    },
    Commit,
    /// Forget a proposal whose founders are all gone.
    Withdraw,
    AddLearner {
        host: String,
    },
    /// Give a learner's host the member list.
    Join {
        host: String,
    },
    Promote {
        host: String,
        id: u64,
    },
    MoveLeader {
        from: String,
        to: String,
        id: u64,
    },
    RemoveMember {
        host: Option<String>,
        id: u64,
    },
    /// Ask for a host's deletion. It then counts as `Leaving`.
    Delete {
        host: String,
    },
    Release {
        host: String,
    },
}

pub fn plan(observed: &Observed, now: Timestamp) -> Plan {
    let plan = match &observed.formation {
        Formation::None => formation::propose(observed, now),
        Formation::Proposed(founders) => formation::carry_out(observed, founders),
        Formation::Committed(founders) => resize::plan(observed, founders),
    };
    // Hosts are made last, so that a provider that refuses them holds up nothing else. They still boot together:
    // nothing waits for one before it asks for the next.
    let wanted = observed.staying().count() < observed.replicas && observed.hosts.len() < observed.replicas + SURGE;
    match (plan, &observed.obstacle) {
        (plan @ (Plan::Step(_) | Plan::Wait(Wait::NoQuorum(_) | Wait::Unconfirmed)), _) => plan,
        (_, Some(obstacle)) if wanted => Plan::Wait(Wait::Obstacle(obstacle.clone())),
        (_, None) if wanted => Plan::Step(Step::Create { failure_domain: placement::failure_domain(observed) }),
        (plan, _) => plan,
    }
}

impl Observed {
    pub fn staying(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.stays())
    }

    pub fn host_of(&self, member: &Member) -> Option<&Host> {
        self.hosts.iter().find(|host| host.runs(member))
    }

    pub fn member_of(&self, host: &Host) -> Option<&Member> {
        self.members.iter().flatten().find(|member| host.runs(member))
    }

    pub fn is_healthy(&self, member: &Member) -> bool {
        self.host_of(member).is_some_and(|host| matches!(host.contact, Contact::Healthy { id, .. } if id == member.id))
    }

    /// What keeps each staying host from being a healthy voter.
    pub fn troubles(&self) -> Vec<Trouble> {
        let fine = |host: &Host| self.member_of(host).is_some_and(|member| !member.learner && self.is_healthy(member));
        self.staying().filter(|host| !fine(host)).map(Trouble::of).collect()
    }
}

impl Host {
    pub fn stays(&self) -> bool {
        matches!(self.fate, Fate::Staying | Fate::Marked)
    }

    pub fn leads(&self) -> bool {
        matches!(self.contact, Contact::Healthy { leader: true, .. })
    }

    fn offers(&self) -> bool {
        matches!(self.contact, Contact::Offering { .. })
    }

    /// An address can pass from a dead host to a new one, so it identifies only a member that has no name yet.
    fn runs(&self, member: &Member) -> bool {
        if member.name.is_empty() {
            self.fate != Fate::Released && self.peer_url.as_ref() == Some(&member.peer_url)
        } else {
            self.name == member.name
        }
    }
}

fn names<'a>(hosts: impl IntoIterator<Item = &'a Host>) -> Vec<String> {
    hosts.into_iter().map(|host| host.name.clone()).collect()
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create { failure_domain: Some(domain) } => write!(f, "Create a Machine in {domain}"),
            Self::Create { failure_domain: None } => write!(f, "Create a Machine"),
            Self::Propose { founders } => write!(f, "Propose a cluster of {}", founders.join(", ")),
            Self::Found { hosts } => write!(f, "Send the proposal to {}", hosts.join(", ")),
            Self::Commit => write!(f, "Commit the formation"),
            Self::Withdraw => write!(f, "Withdraw the proposal"),
            Self::AddLearner { host } => write!(f, "Add {host} as a learner"),
            Self::Join { host } => write!(f, "Send the member list to {host}"),
            Self::Promote { host, .. } => write!(f, "Promote {host}"),
            Self::MoveLeader { from, to, .. } => write!(f, "Move leadership from {from} to {to}"),
            Self::RemoveMember { host: Some(host), .. } => write!(f, "Remove the member on {host}"),
            Self::RemoveMember { host: None, id } => write!(f, "Remove member {id:x}, which has no Machine"),
            Self::Delete { host } => write!(f, "Delete {host}"),
            Self::Release { host } => write!(f, "Let the host of {host} go"),
        }
    }
}
