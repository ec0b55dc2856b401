//! Reasons for taking no step. Each prints as the message of a condition.

use std::fmt;

use k8s_openapi::jiff::Timestamp;

use super::{Contact, Host, Mark};

/// What is amiss with one host.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub host: String,
    pub problem: String,
}

impl Trouble {
    /// For a host that is known not to be a healthy voter.
    pub fn of(host: &Host) -> Self {
        let problem = match &host.contact {
            Contact::Unavailable(problem) => problem,
            Contact::Offering { .. } => "ready to join",
            Contact::Healthy { caught_up: false, .. } => "catching up",
            Contact::Healthy { .. } => "running, and not confirmed as a voter",
        };
        Self { host: host.name.clone(), problem: problem.into() }
    }

    pub fn of_duty(host: &Host) -> Option<Self> {
        Some(Self { host: host.name.clone(), problem: host.duty.problem()?.into() })
    }

    pub fn list(troubles: &[Self]) -> String {
        troubles.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.host, self.problem)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// No host can be made.
    Obstacle(String),
    /// At `until`, the hosts that have appeared go ahead without the missing ones.
    Founders {
        missing: Vec<Trouble>,
        until: Option<Timestamp>,
    },
    FirstQuorum(Vec<Trouble>),
    NoQuorum(Vec<Trouble>),
    /// Some member has a leader, and could not confirm the member list. That is how an election looks.
    Unconfirmed,
    Joiners(Vec<Trouble>),
    Learner(Trouble),
    /// At `until`, the first is given up.
    Unhealthy {
        members: Vec<Trouble>,
        until: Option<Timestamp>,
    },
    Replacement {
        host: String,
        pending: Vec<Trouble>,
    },
    WouldLoseQuorum {
        host: String,
        unhealthy: Vec<Trouble>,
    },
    Listed {
        host: String,
        by: Vec<String>,
    },
    /// Rule 6.
    LastKnown {
        host: String,
        by: Vec<String>,
    },
    /// These hosts would be replaced, but for their marks.
    LeftAlone(Vec<(Trouble, Mark)>),
    Disputed(String),
    HiddenLeader(Trouble),
    /// A live member has no host, and its host may be about to be restored.
    Stray(u64),
    Components(Vec<Trouble>),
    Evacuation(String),
    LastServing(String),
    Draining(String),
    Deletion(Vec<String>),
}

impl Wait {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Obstacle(_) => "CannotCreateMachines",
            Self::Founders { .. } | Self::Joiners(_) => "WaitingForHosts",
            Self::FirstQuorum(_) => "WaitingForFirstQuorum",
            Self::NoQuorum(_) => "QuorumLost",
            Self::Unconfirmed => "QuorumUnconfirmed",
            Self::Learner(_) => "WaitingForLearner",
            Self::Unhealthy { .. } | Self::HiddenLeader(_) => "MembersUnhealthy",
            Self::Replacement { .. } | Self::LastServing(_) => "WaitingForReplacement",
            Self::WouldLoseQuorum { .. } => "RemovalWouldLoseQuorum",
            Self::Listed { .. } => "WaitingForControlPlane",
            Self::LastKnown { .. } => "WaitingForFollower",
            Self::LeftAlone(_) => "MachinesLeftAlone",
            Self::Disputed(_) => "AlarmRaised",
            Self::Stray(_) => "MemberWithoutMachine",
            Self::Draining(_) => "InProgress",
            Self::Components(_) => "WaitingForComponents",
            Self::Deletion(_) | Self::Evacuation(_) => "WaitingForDeletion",
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A colon and the list, if there is one.
        let detail = |troubles: &[Trouble]| match troubles {
            [] => String::new(),
            _ => format!(": {}", Trouble::list(troubles)),
        };
        match self {
            Self::Obstacle(obstacle) => write!(f, "No Machine can be created: {obstacle}."),
            Self::Founders { missing, until: None } => {
                write!(f, "Waiting for hosts to form a cluster{}.", detail(missing))
            }
            Self::Founders { missing, until: Some(until) } => {
                write!(f, "Waiting until {until:.0} for the last hosts, then forming without them{}.", detail(missing))
            }
            Self::FirstQuorum(founders) => write!(
                f,
                "Waiting for the founders to elect a leader{}. They must reach each other on port 2380, and etcd must \
                 accept their settings: see journalctl -u etcd on a host. To start over, delete their Machines.",
                detail(founders)
            ),
            Self::NoQuorum(silent) => write!(
                f,
                "No quorum can be seen, so no member is added or removed and no host is deleted{}. \
                 Bring these hosts back, or restore the manager's route to them.",
                detail(silent)
            ),
            Self::Unconfirmed => write!(
                f,
                "Waiting for a quorum to confirm the member list. If this outlasts an election, too few voters answer: \
                 bring their hosts back, or restore the manager's route to them."
            ),
            Self::Joiners(hosts) => write!(f, "Waiting for hosts to join{}.", detail(hosts)),
            Self::Learner(learner) => {
                write!(f, "Waiting for the learner on {learner}. If it is stuck, see journalctl -u etcd on its host.")
            }
            Self::Unhealthy { members, until: Some(until) } => {
                write!(f, "Members are unhealthy{}. Replacement starts at {until:.0}.", detail(members))
            }
            Self::Unhealthy { members, until: None } => {
                write!(f, "Members are unhealthy{}. Delete a Machine to have it replaced.", detail(members))
            }
            Self::Replacement { host, pending } => {
                write!(f, "{host} stays until a replacement votes{}.", detail(pending))
            }
            Self::WouldLoseQuorum { host, unhealthy } => write!(
                f,
                "Removing {host} would cost the quorum. First repair or delete the unhealthy members{}.",
                detail(unhealthy)
            ),
            Self::Listed { host, by } => {
                write!(f, "{host} stays while it is among the etcd endpoints of {}.", by.join(", "))
            }
            Self::LastKnown { host, by } => write!(
                f,
                "{host} stays, since it is the last live member known to {}. A control-plane Machine that is down must \
                 come back or be deleted; on one that is up, see journalctl -u quorate-follow.",
                by.join(", ")
            ),
            Self::LeftAlone(hosts) => {
                for (host, mark) in hosts {
                    write!(f, "{host} is left alone, since {mark}. ")?;
                }
                write!(f, "Finish the maintenance, or take the mark off.")
            }
            Self::Disputed(host) => write!(f, "{host} stays until all members are known to hold the same data."),
            Self::HiddenLeader(leader) => {
                write!(
                    f,
                    "{leader} may be the leader, and cannot be asked to hand over. Restore the manager's route to it."
                )
            }
            Self::Stray(id) => write!(f, "Member {id:x} has no Machine, and is removed unless one appears."),
            Self::Components(hosts) => write!(f, "Waiting for the control plane on {}.", Trouble::list(hosts)),
            Self::Evacuation(host) => write!(f, "Waiting for Cluster API to drain the Node of {host}."),
            Self::LastServing(host) => write!(f, "{host} stays until another host's control plane works."),
            Self::Draining(host) => write!(f, "Waiting for {host} to stop etcd."),
            Self::Deletion(hosts) => write!(f, "Waiting for the deletion of {}.", hosts.join(", ")),
        }
    }
}
