//! Hosts that also run a control plane, and whether the control plane can spare one.

use serde::{Deserialize, Serialize};

use super::{Host, HostProblem, Observed, ReplaceReason};

/// The health of a host's Node and static pods. Each text says what is wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ControlPlaneHealth {
    /// The host runs nothing but etcd.
    None,
    /// The host has never been seen as a Node.
    Absent(String),
    /// The host has never been seen as a Node, and is of an earlier release, whose hosts start
    /// their control plane only once their member votes.
    AwaitsVote(String),
    /// All works, and the API server uses the other hosts' members until its own votes.
    OnTrial,
    Serving,
    /// The Node reports, and a component is not ready; or the Node is not Ready while another is.
    Failing(String),
    /// The host has been asked to stop its API server, whatever its Node still says.
    Stopping,
    /// The Node has stopped reporting, or is gone.
    Dead(String),
    /// The host has been a Node, and nothing tells how it is now. It may well be serving.
    Unknown(String),
}

impl ControlPlaneHealth {
    /// Returns what keeps the host from serving, if anything.
    pub fn problem(&self) -> Option<&str> {
        match self {
            Self::None | Self::Serving => None,
            Self::OnTrial => Some("its API server has yet to move to its own etcd member"),
            Self::Stopping => Some("its API server has been asked to stop"),
            Self::Absent(problem)
            | Self::AwaitsVote(problem)
            | Self::Failing(problem)
            | Self::Dead(problem)
            | Self::Unknown(problem) => Some(problem),
        }
    }

    /// Whether the host has yet to be seen as a Node.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent(_) | Self::AwaitsVote(_))
    }

    /// Ranks hosts by how much the control plane would miss them. The lowest is missed the least.
    pub(super) fn rank(&self) -> u8 {
        match self {
            Self::None | Self::Stopping | Self::Dead(_) => 0,
            Self::Absent(_) | Self::AwaitsVote(_) => 1,
            Self::Failing(_) => 2,
            Self::Unknown(_) | Self::OnTrial => 3,
            Self::Serving => 4,
        }
    }
}

impl Host {
    /// Whether the control plane on the host works.
    pub fn serves(&self) -> bool {
        self.control_plane == ControlPlaneHealth::Serving
    }
}

impl Observed {
    /// Returns what keeps each staying host from serving.
    pub fn control_plane_problems(&self) -> Vec<HostProblem> {
        self.staying()
            .filter_map(HostProblem::of_control_plane)
            .collect()
    }

    /// Whether the control plane can do without this host. `deletes_first` is whether a host must
    /// go before its replacement can come.
    pub(super) fn can_spare(&self, host: &Host, deletes_first: bool) -> bool {
        let serving = self.others(host).filter(|other| other.serves()).count();
        match host.control_plane {
            ControlPlaneHealth::None
            | ControlPlaneHealth::Absent(_)
            | ControlPlaneHealth::AwaitsVote(_) => true,
            ControlPlaneHealth::Stopping | ControlPlaneHealth::Dead(_) => {
                serving > 0 || !self.has_failing_replacement(host)
            }
            ControlPlaneHealth::Failing(_) | ControlPlaneHealth::OnTrial => {
                let is_outdated = !matches!(
                    self.due_reason(host),
                    None | Some(ReplaceReason::Remediation)
                );
                (serving > 0 && !is_outdated) || !self.has_failing_replacement(host)
            }
            ControlPlaneHealth::Serving if deletes_first => serving + 1 >= self.replicas,
            ControlPlaneHealth::Serving | ControlPlaneHealth::Unknown(_) => {
                serving >= self.replicas
            }
        }
    }

    fn others<'a>(&'a self, host: &'a Host) -> impl Iterator<Item = &'a Host> {
        self.staying().filter(|other| other.name != host.name)
    }

    /// Whether another host that is to stay has had its chance, and does not serve. This host's
    /// API server may then be the better one. A host whose member does not vote has had no chance.
    fn has_failing_replacement(&self, host: &Host) -> bool {
        self.others(host).any(|other| {
            let awaits_vote = self.members.is_some() && self.voter_of(other).is_none();
            !self.is_replaceable(other) && !other.serves() && !awaits_vote
        })
    }
}
