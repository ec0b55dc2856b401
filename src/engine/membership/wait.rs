//! Why the planner takes no step. Each wait gives the reason and the message of a condition.

use k8s_openapi::jiff::Timestamp;

use super::{HostProblem, Obstacle, Platform, Protection};
use crate::api::reason::Reason;

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    CannotCreate(Obstacle),
    /// At `until`, the hosts that have appeared go ahead without the missing ones.
    Founders {
        missing: Vec<HostProblem>,
        until: Option<Timestamp>,
    },
    FirstQuorum(Vec<HostProblem>),
    NoQuorum(Vec<HostProblem>),
    /// A member has a leader, and could not confirm the member list, as happens in an election.
    Unconfirmed,
    Joiners(Vec<HostProblem>),
    /// These hosts have run out of time, as did those that they replaced, without a word.
    NeverReached(Vec<HostProblem>),
    Learner(HostProblem),
    /// At `until`, the first of the members is given up.
    Unhealthy {
        members: Vec<HostProblem>,
        until: Option<Timestamp>,
    },
    Replacement {
        host: String,
        pending: Vec<HostProblem>,
    },
    WouldLoseQuorum {
        host: String,
        unhealthy: Vec<HostProblem>,
    },
    /// Clients that learn of no other member have this one among their endpoints.
    Listed {
        host: String,
        by: Vec<String>,
    },
    /// The host runs the last live voter that these clients know (rule 6).
    LastKnown {
        host: String,
        by: Vec<String>,
    },
    /// These hosts would be replaced if they were not protected.
    Protected(Vec<(HostProblem, Protection)>),
    /// The host may hold the last sound copy of the data.
    DataInDoubt(String),
    HiddenLeader(HostProblem),
    /// A live member has no host, and its Machine may be about to be restored.
    MemberWithoutHost(u64),
    Components(Vec<HostProblem>),
    DrainingNode(String),
    LastServing(String),
    Stopping(String),
    /// These hosts are being updated in place, or wait for their turn.
    Restarting(Vec<String>),
    Deletion(Vec<String>),
}

impl Wait {
    pub fn reason(&self, platform: Platform) -> Reason {
        match self {
            Self::CannotCreate(Obstacle::Pending(reason, _)) => *reason,
            Self::CannotCreate(Obstacle::Fault(_)) => match platform {
                Platform::Machines => Reason::CannotCreateMachines,
                Platform::Pods => Reason::CannotCreateMembers,
            },
            Self::Founders { .. } | Self::Joiners(_) => Reason::WaitingForHosts,
            Self::NeverReached(_) => Reason::HostsNeverReached,
            Self::FirstQuorum(_) => Reason::WaitingForFirstQuorum,
            Self::NoQuorum(_) => Reason::QuorumLost,
            Self::Unconfirmed => Reason::QuorumUnconfirmed,
            Self::Learner(_) => Reason::WaitingForLearner,
            Self::Unhealthy { .. } | Self::HiddenLeader(_) => Reason::MembersUnhealthy,
            Self::Replacement { .. } | Self::LastServing(_) => Reason::WaitingForReplacement,
            Self::WouldLoseQuorum { .. } => Reason::RemovalWouldLoseQuorum,
            Self::Listed { .. } => Reason::WaitingForControlPlane,
            Self::LastKnown { .. } => Reason::WaitingForFollower,
            Self::Protected(_) => Reason::MachinesLeftAlone,
            Self::DataInDoubt(_) => Reason::AlarmRaised,
            Self::MemberWithoutHost(_) => Reason::MemberWithoutMachine,
            Self::Stopping(_) => Reason::InProgress,
            Self::Restarting(_) => Reason::RestartingMembers,
            Self::Components(_) => Reason::WaitingForComponents,
            Self::Deletion(_) | Self::DrainingNode(_) => Reason::WaitingForDeletion,
        }
    }

    /// Says what is being waited for, and what the user can do.
    pub fn describe(&self, platform: Platform) -> String {
        let words = Words::of(platform);
        match self {
            Self::CannotCreate(Obstacle::Pending(_, why)) => {
                format!("Waiting to create a {}: {why}.", platform.noun())
            }
            Self::CannotCreate(Obstacle::Fault(why)) => {
                format!("No {} can be created: {why}.", platform.noun())
            }
            Self::Founders {
                missing,
                until: None,
            } => {
                format!(
                    "Waiting for {} to form a cluster{}.",
                    words.hosts,
                    detail(missing)
                )
            }
            Self::Founders {
                missing,
                until: Some(until),
            } => format!(
                "Waiting until {until:.0} for the last {}, then forming without them{}.",
                words.hosts,
                detail(missing)
            ),
            Self::FirstQuorum(founders) => format!(
                "Waiting for the founders to elect a leader{}. {}",
                detail(founders),
                words.if_founders_are_stuck
            ),
            Self::NoQuorum(silent) => format!(
                "No quorum can be seen, so no member is added or removed and no {} is deleted{}. \
                 Bring these {} back, or restore the manager's route to them.",
                words.host,
                detail(silent),
                words.hosts
            ),
            Self::Unconfirmed => format!(
                "Waiting for a quorum to confirm the member list. If this outlasts an election, \
                 too few voters answer: bring their {} back, or restore the manager's route to \
                 them.",
                words.hosts
            ),
            Self::Joiners(hosts) => {
                format!("Waiting for {} to join{}.", words.hosts, detail(hosts))
            }
            Self::NeverReached(hosts) => format!(
                "Nothing has been heard from these hosts, nor from those that they replaced, so \
                 they are not replaced again{}. Check that the image runs cloud-init, and that the \
                 manager has a route to the hosts. To try a new host, delete a Machine.",
                detail(hosts)
            ),
            Self::Learner(learner) => format!(
                "Waiting for the learner on {learner}. If it is stuck, see {}.",
                words.member_log
            ),
            Self::Unhealthy {
                members,
                until: Some(until),
            } => format!(
                "Members are unhealthy{}. Replacement starts at {until:.0}.",
                detail(members)
            ),
            Self::Unhealthy {
                members,
                until: None,
            } => {
                format!(
                    "Members are unhealthy{}. {}",
                    detail(members),
                    words.to_replace
                )
            }
            Self::Replacement { host, pending } => {
                format!("{host} stays until a replacement votes{}.", detail(pending))
            }
            Self::WouldLoseQuorum { host, unhealthy } => format!(
                "Removing {host} would cost the quorum. First repair or delete the unhealthy \
                 members{}.",
                detail(unhealthy)
            ),
            Self::Listed { host, by } => {
                format!(
                    "{host} stays while it is among the etcd endpoints of {}.",
                    by.join(", ")
                )
            }
            Self::LastKnown { host, by } => format!(
                "{host} stays, since it is the last live member known to {}. A control-plane \
                 Machine that is down must come back or be deleted; on one that is up, see \
                 journalctl -u quorate-follow.",
                by.join(", ")
            ),
            Self::Protected(hosts) => {
                let mut message = String::new();
                for (host, protection) in hosts {
                    message += &format!("{host} is left alone, since {protection}. ");
                }
                if hosts
                    .iter()
                    .all(|(_, why)| matches!(why, Protection::RetryLimit(_)))
                {
                    return message + "Delete a Machine to have it replaced sooner.";
                }
                message + "Finish the maintenance, or take the mark off."
            }
            Self::DataInDoubt(host) => {
                format!("{host} stays until all members are known to hold the same data.")
            }
            Self::HiddenLeader(leader) => format!(
                "{leader} may be the leader, and cannot be asked to hand over. Restore the \
                 manager's route to it."
            ),
            Self::MemberWithoutHost(id) => format!(
                "Member {id:x} has no {}, and is removed unless one appears.",
                words.host_object
            ),
            Self::Components(hosts) => {
                format!(
                    "Waiting for the control plane on {}.",
                    HostProblem::list(hosts)
                )
            }
            Self::DrainingNode(host) => {
                format!("Waiting for Cluster API to drain the Node of {host}.")
            }
            Self::LastServing(host) => {
                format!("{host} stays until another host's control plane works.")
            }
            Self::Stopping(host) => format!("Waiting for {host} to stop etcd."),
            Self::Restarting(hosts) => format!(
                "Waiting for these members to be ready on the present spec: {}.",
                hosts.join(", ")
            ),
            Self::Deletion(hosts) => format!("Waiting for the deletion of {}.", hosts.join(", ")),
        }
    }
}

/// The parts of messages that depend on what the hosts are.
struct Words {
    host: &'static str,
    hosts: &'static str,
    host_object: &'static str,
    member_log: &'static str,
    if_founders_are_stuck: &'static str,
    to_replace: &'static str,
}

impl Words {
    fn of(platform: Platform) -> Self {
        match platform {
            Platform::Machines => Self {
                host: "host",
                hosts: "hosts",
                host_object: "Machine",
                member_log: "journalctl -u etcd on its host",
                if_founders_are_stuck: "If that takes minutes, check that they reach each other \
                    on port 2380 and see journalctl -u etcd on a host, or delete their Machines \
                    to start over.",
                to_replace: "Delete a Machine to have it replaced.",
            },
            Platform::Pods => Self {
                host: "pod",
                hosts: "pods",
                host_object: "entry in the record",
                member_log: "the logs of its pod",
                if_founders_are_stuck: "If that takes long, see the events and logs of their pods.",
                to_replace: "Delete a member's claim to have it replaced.",
            },
        }
    }
}

/// Returns a colon and the list of problems, or nothing for an empty list.
fn detail(problems: &[HostProblem]) -> String {
    if problems.is_empty() {
        return String::new();
    }
    format!(": {}", HostProblem::list(problems))
}
