//! What the planner can ask for.

use super::{Host, HostProblem, Observed, Platform, Rollout};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Create {
        failure_domain: Option<String>,
    },
    /// Record the founders and a new formation id, before any host hears of them.
    Propose {
        founders: Vec<String>,
    },
    /// Have these founders start their members as the proposal says.
    AdmitFounders {
        hosts: Vec<String>,
    },
    /// Record that the proposal has become the cluster.
    Commit,
    /// Forget a proposal whose founders are all gone.
    Withdraw,
    AddLearner {
        host: String,
    },
    /// Have a learner's host start its member with the present member list.
    AdmitLearner {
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
    /// Have a host stop its member gracefully, ahead of the member's removal.
    StopMember {
        host: String,
        id: u64,
    },
    RemoveMember {
        host: Option<String>,
        id: u64,
    },
    /// Restart a member on its own data, with the present settings.
    UpdateInPlace {
        host: String,
    },
    /// Ask for a host's deletion. The host then counts as `Leaving`.
    Delete {
        host: String,
        why: Option<String>,
    },
    /// Record that a host has failed, and ask for its deletion.
    Remediate(HostProblem),
    /// Let the deletion of a host that has no member go on.
    Release {
        host: String,
    },
}

impl Step {
    pub(super) fn delete(observed: &Observed, host: &Host) -> Self {
        let why = match observed.due_reason(host) {
            Some(reason) => Some(reason.describe(host)),
            None if observed.rollout == Rollout::Held => {
                Some("there are more hosts than replicas, and the upgrade waits".into())
            }
            None => None,
        };
        Self::Delete {
            host: host.name.clone(),
            why,
        }
    }

    /// Returns the reason of the step's event.
    pub fn reason(&self, platform: Platform) -> &'static str {
        match (self, platform) {
            (Self::Create { .. }, Platform::Machines) => "CreateMachine",
            (Self::Create { .. }, Platform::Pods) => "CreateMember",
            (Self::Propose { .. }, _) => "ProposeCluster",
            (Self::AdmitFounders { .. } | Self::AdmitLearner { .. }, _) => "EnrolHost",
            (Self::Commit, _) => "CommitCluster",
            (Self::Withdraw, _) => "WithdrawProposal",
            (Self::AddLearner { .. }, _) => "AddLearner",
            (Self::Promote { .. }, _) => "PromoteLearner",
            (Self::MoveLeader { .. }, _) => "MoveLeader",
            (Self::StopMember { .. }, _) => "DrainMember",
            (Self::RemoveMember { .. }, _) => "RemoveMember",
            (Self::UpdateInPlace { .. }, _) => "UpdateInPlace",
            (Self::Delete { .. }, Platform::Machines) => "DeleteMachine",
            (Self::Delete { .. }, Platform::Pods) => "RetireMember",
            (Self::Remediate(_), Platform::Machines) => "ReplaceFailedMachine",
            (Self::Remediate(_), Platform::Pods) => "ReplaceFailedMember",
            (Self::Release { .. }, Platform::Machines) => "ReleaseMachine",
            (Self::Release { .. }, Platform::Pods) => "ReleaseMember",
        }
    }

    /// Describes the step as a command, without a full stop.
    pub fn describe(&self, platform: Platform) -> String {
        let noun = platform.noun();
        match self {
            Self::Create {
                failure_domain: Some(domain),
            } => format!("Create a {noun} in {domain}"),
            Self::Create {
                failure_domain: None,
            } => format!("Create a {noun}"),
            Self::Propose { founders } => format!("Propose a cluster of {}", founders.join(", ")),
            Self::AdmitFounders { hosts } => format!("Send the proposal to {}", hosts.join(", ")),
            Self::Commit => "Commit the formation".into(),
            Self::Withdraw => "Withdraw the proposal".into(),
            Self::AddLearner { host } => format!("Add {host} as a learner"),
            Self::AdmitLearner { host } => format!("Send the member list to {host}"),
            Self::Promote { host, .. } => format!("Promote {host}"),
            Self::MoveLeader { from, to, .. } => format!("Move leadership from {from} to {to}"),
            Self::StopMember { host, .. } => format!("Stop etcd on {host}"),
            Self::RemoveMember {
                host: Some(host), ..
            } => format!("Remove the member on {host}"),
            Self::RemoveMember { host: None, id } => match platform {
                Platform::Machines => format!("Remove member {id:x}, which has no Machine"),
                Platform::Pods => format!("Remove member {id:x}, which is not on record"),
            },
            Self::UpdateInPlace { host } => format!("Update {host} in place"),
            Self::Delete { host, why: None } => format!("Delete {host}"),
            Self::Delete {
                host,
                why: Some(why),
            } => format!("Delete {host}, since {why}"),
            Self::Remediate(problem) => format!("Give up on {problem}"),
            Self::Release { host } => match platform {
                Platform::Machines => format!("Let the host of {host} go"),
                Platform::Pods => format!("Stop {host}, and keep its volume"),
            },
        }
    }
}
