//! Hosts that the user, or another controller, wants left alone (rule 12).

use std::fmt;

use k8s_openapi::jiff::Timestamp;

use super::{Formation, Host, HostProblem, Observed, Plan, Wait};

/// What keeps a host from being deleted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protection {
    /// The host is not deleted for any reason.
    Paused,
    /// The host is not deleted while it fails. As long as it works, rollouts and scale-downs take
    /// it like any other.
    SkipRemediation,
    /// The host is not deleted while it fails, until a MachineHealthCheck's external remediation
    /// has ended.
    ExternalRemediation,
    /// The host is not deleted while it fails, until this time, since it replaced one that had failed too.
    RetryLimit(Timestamp),
    /// The host is a control plane's, which takes it in rollouts and scale-downs. It is deleted only
    /// once its member has failed, and not even then if its Machine has one of the marks above.
    Guest { is_marked: bool },
}

impl Protection {
    /// Whether the host is not restarted either.
    pub fn forbids_updates(self) -> bool {
        !matches!(self, Self::SkipRemediation | Self::RetryLimit(_))
    }
}

impl Host {
    pub fn is_guest(&self) -> bool {
        matches!(self.protection, Some(Protection::Guest { .. }))
    }

    /// Whether the host is not given up, however long it fails.
    pub(super) fn is_exempt_from_healing(&self) -> bool {
        !matches!(
            self.protection,
            None | Some(Protection::Guest { is_marked: false })
        )
    }
}

impl Observed {
    /// Whether the host's protection keeps it from being deleted as things stand.
    pub fn is_protected(&self, host: &Host) -> bool {
        match host.protection {
            None => false,
            Some(Protection::Paused) => true,
            Some(Protection::Guest { is_marked }) => is_marked || !self.needs_remediation(host),
            Some(_) => self.needs_remediation(host) || self.has_stopped_working(host),
        }
    }

    /// Whether the host is due for replacement, and not protected from it.
    pub(super) fn is_replaceable(&self, host: &Host) -> bool {
        self.is_due(host) && !self.is_protected(host)
    }

    /// Whether the host has worked and no longer does. A host that has never worked does not count,
    /// so that a corrected spec still replaces it.
    fn has_stopped_working(&self, host: &Host) -> bool {
        let stopped_serving =
            host.control_plane.problem().is_some() && !host.control_plane.is_absent();
        if self.formation == Formation::ExternalEtcd {
            return stopped_serving;
        }
        self.voter_of(host)
            .is_some_and(|voter| stopped_serving || !self.is_healthy(voter))
    }
}

/// Names the protections as the reason for a wait, if they are all that the plan waits for.
pub(super) fn name_protected_hosts(observed: &Observed, plan: Plan) -> Plan {
    let problems = match &plan {
        Plan::Settled => &[][..],
        Plan::Wait(
            Wait::Unhealthy { members: hosts, .. } | Wait::Components(hosts) | Wait::Joiners(hosts),
        ) => hosts,
        Plan::Wait(Wait::Learner(host)) => std::slice::from_ref(host),
        _ => return plan,
    };
    let mut protected = Vec::new();
    for host in observed.staying() {
        let problem = problems.iter().find(|problem| problem.host == host.name);
        // With the annotation in the template, every new host has it, and is only starting.
        let protection = match host.protection {
            Some(protection) if observed.is_protected(host) && !host.is_guest() => protection,
            _ if problem.is_some() => return plan,
            _ => continue,
        };
        if let Some(problem) = problem {
            protected.push((problem.clone(), protection));
        } else if let Some(reason) = observed.due_reason(host) {
            protected.push((HostProblem::new(host, reason.to_string()), protection));
        }
    }
    if protected.is_empty() {
        plan
    } else {
        Plan::Wait(Wait::Protected(protected))
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Paused => "its Machine has the paused annotation",
            Self::SkipRemediation => "its Machine has the skip-remediation annotation",
            Self::ExternalRemediation => "an external remediation is under way",
            Self::Guest { .. } => "its Machine is the control plane's",
            Self::RetryLimit(until) => {
                return write!(f, "spec.remediation allows no retry before {until:.0}");
            }
        })
    }
}
