//! What the planner is told about one host.

use std::fmt;

use k8s_openapi::jiff::Timestamp;

use super::{ControlPlaneHealth, InPlace, Member, Protection};

/// The place where one member runs or is to run. Every field is an observation; what follows from
/// them is for the methods of `Observed` to say.
#[derive(Clone, Debug)]
pub struct Host {
    pub name: String,
    pub created: Timestamp,
    pub failure_domain: Option<String>,
    pub lifecycle: Lifecycle,
    /// Every reason to replace the host. Messages give the first.
    pub replace_reasons: Vec<ReplaceReason>,
    /// What keeps the host from being deleted. A host that has been deleted has no protection.
    pub protection: Option<Protection>,
    /// The URL at which peers reach its member, known once the host has an address.
    pub peer_url: Option<String>,
    /// The id of its member, for an adopted host whose member is not named after it.
    pub member_id: Option<u64>,
    pub contact: Contact,
    /// Whether the host has an address, and nothing has ever been heard from it.
    pub is_unreached: bool,
    pub data: HostData,
    /// Whether its member answers nothing because it was told to defragment. It still votes.
    pub is_defragmenting: bool,
    /// The value of `Observed::unhealthy_since` that was last stored.
    pub unhealthy_since: Option<Timestamp>,
    /// Whether a request to stop its member would reach the host.
    pub stops_on_request: bool,
    pub in_place: InPlace,
    pub control_plane: ControlPlaneHealth,
    /// Whether Cluster API is still draining the host's Node, which needs the member until then.
    pub draining_node: bool,
}

/// How far a host is on its way to deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    Staying,
    /// The host stays, but the user wants it to be the first to go.
    Marked,
    /// The host has been deleted, and keeps running until the planner releases it.
    Leaving,
    /// The host has been deleted, and may vanish at any moment.
    Released,
}

/// Why a host is to be replaced, from the most urgent reason to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplaceReason {
    /// The host is known to be broken, so no timeout is waited for.
    Remediation,
    Certificate,
    CaRotation,
    KubernetesCaRotation,
    Spec,
    RolloutAfter,
}

/// What the manager finds when it probes a host.
#[derive(Clone, Debug, PartialEq)]
pub enum Contact {
    /// The host runs no healthy member and is not ready to start one. The text says why.
    Unavailable(String),
    /// The host is ready to start a member, and waits for its certificates and its peers.
    AwaitingAdmission { since: Timestamp },
    /// The host's member has a leader and a current applied index.
    Healthy {
        id: u64,
        leader: bool,
        caught_up: bool,
    },
}

/// What is known of the data on a host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostData {
    /// Nothing is known against the data, if the host has any.
    Intact,
    /// A comparison has found that the data differs from the majority's.
    Wrong,
    /// The host's volume is gone or empty.
    Lost,
}

/// What is wrong with one host.
#[derive(Clone, Debug, PartialEq)]
pub struct HostProblem {
    pub host: String,
    pub problem: String,
}

impl Host {
    /// Returns a host that stays, and of which nothing is known but its contact.
    pub fn new(name: String, created: Timestamp, contact: Contact) -> Self {
        Self {
            name,
            created,
            failure_domain: None,
            lifecycle: Lifecycle::Staying,
            replace_reasons: Vec::new(),
            protection: None,
            peer_url: None,
            member_id: None,
            contact,
            is_unreached: false,
            data: HostData::Intact,
            is_defragmenting: false,
            unhealthy_since: None,
            stops_on_request: true,
            in_place: InPlace::default(),
            control_plane: ControlPlaneHealth::None,
            draining_node: false,
        }
    }

    /// Whether the host has not been deleted.
    pub fn stays(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Staying | Lifecycle::Marked)
    }

    /// Whether the host's member is the leader.
    pub fn leads(&self) -> bool {
        matches!(self.contact, Contact::Healthy { leader: true, .. })
    }

    /// Whether this member is the host's. An address can pass from a dead host to a new one, so it
    /// identifies only a member that has no name yet.
    pub(super) fn runs(&self, member: &Member) -> bool {
        if let Some(id) = self.member_id {
            id == member.id
        } else if member.name.is_empty() {
            self.lifecycle != Lifecycle::Released
                && self.peer_url.as_ref() == Some(&member.peer_url)
        } else {
            self.name == member.name
        }
    }
}

impl HostProblem {
    pub fn new(host: &Host, problem: impl Into<String>) -> Self {
        Self {
            host: host.name.clone(),
            problem: problem.into(),
        }
    }

    /// Returns what is wrong with the control plane on the host, if anything.
    pub fn of_control_plane(host: &Host) -> Option<Self> {
        Some(Self::new(host, host.control_plane.problem()?))
    }

    /// Joins problems for a message.
    pub fn list(problems: &[Self]) -> String {
        let texts: Vec<_> = problems.iter().map(Self::to_string).collect();
        texts.join(", ")
    }
}

impl ReplaceReason {
    /// Returns the reason as a clause. A remediation also names what is wrong with the host's
    /// control plane, since a timeout and not a person may have asked for it.
    pub fn describe(self, host: &Host) -> String {
        match host.control_plane.problem() {
            Some(problem) if self == Self::Remediation => format!("{self}: {problem}"),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for HostProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.host, self.problem)
    }
}

impl fmt::Display for ReplaceReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Remediation => "it needs remediation",
            Self::Certificate => "its certificates are due for renewal",
            Self::CaRotation => "etcd's CAs are being rotated",
            Self::KubernetesCaRotation => "the Kubernetes CAs are being rotated",
            Self::Spec => "it came from an earlier spec",
            Self::RolloutAfter => "it is older than rollout.after",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remediation_after_a_startup_timeout_says_what_did_not_start() {
        let contact = Contact::Unavailable("booting".into());
        let mut host = Host::new("a".into(), Timestamp::UNIX_EPOCH, contact);
        host.control_plane = ControlPlaneHealth::Absent("it is not a Node yet".into());
        assert_eq!(
            ReplaceReason::Remediation.describe(&host),
            "it needs remediation: it is not a Node yet"
        );
        assert_eq!(
            ReplaceReason::Spec.describe(&host),
            "it came from an earlier spec"
        );
    }
}
