//! When a host is given up as failed.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::quorum::Votes;
use super::{ControlPlaneHealth, Formation, Host, HostData, Observed, Plan, Step, Wait};

/// A host that fails this soon after its creation may have failed for the same reason as the host
/// that it replaced.
const EARLY_FAILURE: SignedDuration = SignedDuration::from_hours(1);
/// Failures this long before a host's creation lengthen its timeout.
const FAILURE_WINDOW: SignedDuration = SignedDuration::from_hours(24);
const MAX_DOUBLINGS: usize = 4;
/// Once this many hosts in a row have gone without ever being reached, the next would fare no better.
const MAX_UNREACHED: usize = 3;

/// A host that was given up.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub at: Timestamp,
    pub was_unreached: bool,
}

/// How long to wait for a host. Without a time, the host is waited for for ever.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// The timeout until the host has enrolled.
    pub startup: Option<SignedDuration>,
    /// The timeout once it has.
    pub unhealthy: Option<SignedDuration>,
}

impl Timeouts {
    /// How many entries of `Observed::remediations` can matter.
    pub const REMEMBERED: usize = 2 * (MAX_DOUBLINGS + 1);

    /// Takes the seconds of a spec, in which 0 means for ever.
    pub fn new(startup: Option<i32>, unhealthy: Option<i32>) -> Self {
        let time = |seconds: i32| (seconds > 0).then(|| SignedDuration::from_secs(seconds.into()));
        Self {
            startup: time(startup.unwrap_or(1200)),
            unhealthy: time(unhealthy.unwrap_or(300)),
        }
    }
}

/// Whether time counts against a host.
#[derive(Clone, Copy, PartialEq)]
enum Clock {
    Runs,
    Reset,
    /// An election hides how the host is, so the stored time stays.
    Unchanged,
}

impl Observed {
    /// Returns what the host's `unhealthy_since` should be. The back end stores it, so that it
    /// outlives the manager's process.
    pub fn unhealthy_since(&self, host: &Host, now: Timestamp) -> Option<Timestamp> {
        match clock(self, host) {
            Clock::Runs if has_appeared(self, host) => host.unhealthy_since.or(Some(now)),
            Clock::Runs | Clock::Reset => None,
            Clock::Unchanged => host.unhealthy_since,
        }
    }
}

fn has_appeared(observed: &Observed, host: &Host) -> bool {
    match observed.formation {
        Formation::ExternalEtcd => !matches!(host.control_plane, ControlPlaneHealth::Absent(_)),
        _ => host.peer_url.is_some(),
    }
}

fn clock(observed: &Observed, host: &Host) -> Clock {
    if host.is_exempt_from_healing() {
        return Clock::Reset;
    }
    // Time without a quorum counts against nobody. The fault may be in the manager's route, and
    // after a power cut the last host back deserves its full time.
    if matches!(observed.formation, Formation::Committed(_)) && !Votes::of(observed).has_quorum() {
        let is_election = observed.hosts.iter().any(|host| observed.answers(host));
        return if is_election {
            Clock::Unchanged
        } else {
            Clock::Reset
        };
    }
    if is_failing(observed, host) {
        Clock::Runs
    } else {
        Clock::Reset
    }
}

fn is_failing(observed: &Observed, host: &Host) -> bool {
    match (&observed.formation, observed.member_of(host)) {
        (Formation::Committed(_), Some(member)) => member.learner || !observed.is_alive(member),
        (Formation::Proposed(founders), _) if founders.contains(&host.name) => {
            !observed.answers(host)
        }
        (Formation::Restoring(Some(target)), _) if *target == host.name => true,
        // The obstacle may be etcd, and then the last host back deserves its full time too.
        (Formation::ExternalEtcd, _) if !observed.can_create_hosts() => false,
        (Formation::ExternalEtcd, _) => match host.control_plane {
            // A live host with a failing component is left to the user's MachineHealthCheck.
            ControlPlaneHealth::Failing(_) => observed.needs_remediation(host),
            _ => !host.serves(),
        },
        _ => !observed.awaits_admission(host),
    }
}

/// Returns when the host is given up unless it recovers.
pub(super) fn deadline(observed: &Observed, host: &Host) -> Option<Timestamp> {
    timeout_end(observed, host).filter(|_| !is_pointless_to_replace(observed, host))
}

/// Whether nothing has been heard from the host, nor from the last few that were replaced. What is
/// wrong is then the route or the image, and each replacement only costs money.
fn is_pointless_to_replace(observed: &Observed, host: &Host) -> bool {
    if !host.is_unreached || observed.needs_remediation(host) {
        return false;
    }
    let reached = observed.hosts.iter();
    let reached = reached.filter(|other| has_appeared(observed, other));
    let last_success = reached.map(|other| other.created).max();
    let unreached = failures_before(observed, host)
        .filter(|failure| failure.was_unreached && Some(failure.at) > last_success);
    unreached.count() >= MAX_UNREACHED
}

/// Says so in place of a wait if hosts have run out of time, and are not replaced.
pub(super) fn name_unreached_hosts(observed: &Observed, plan: Plan, now: Timestamp) -> Plan {
    let kept: Vec<_> = observed
        .staying()
        .filter(|host| is_pointless_to_replace(observed, host))
        .filter(|host| timeout_end(observed, host).is_some_and(|end| end <= now))
        .map(|host| observed.problem_of(host))
        .collect();
    match plan {
        Plan::Wait(_) if !kept.is_empty() => Plan::Wait(Wait::NeverReached(kept)),
        plan => plan,
    }
}

/// Returns when the host runs out of time unless it recovers.
pub(super) fn timeout_end(observed: &Observed, host: &Host) -> Option<Timestamp> {
    // While it is not known which data is right, a host that has any may be the one to decide it.
    let may_decide = observed.is_data_undecided() && host.data != HostData::Lost;
    if observed.obstacle.is_some() || may_decide || clock(observed, host) != Clock::Runs {
        return None;
    }
    let has_appeared = has_appeared(observed, host);
    let since = if has_appeared {
        host.unhealthy_since?
    } else {
        host.created
    };
    if observed.needs_remediation(host) {
        return Some(since);
    }
    let since = since.max(host.in_place.healing_waits_until.unwrap_or(since));
    // A stacked member stays a learner while its host pulls images, runs kubeadm and waits for a
    // pod network.
    let is_starting_control_plane = host.control_plane != ControlPlaneHealth::None
        && observed
            .member_of(host)
            .is_some_and(|member| member.learner);
    let timeout = if has_appeared && !is_starting_control_plane {
        observed.timeouts.unhealthy?
    } else {
        observed.timeouts.startup?
    };
    since
        .checked_add(timeout * (1 << doublings(observed, host, since)))
        .ok()
}

/// Returns how often the host's timeout is doubled: once for each replacement that failed before.
fn doublings(observed: &Observed, host: &Host, failing_since: Timestamp) -> usize {
    if failing_since.duration_since(host.created) >= EARLY_FAILURE {
        return 0;
    }
    let failures = failures_before(observed, host).count();
    failures.saturating_sub(1).min(MAX_DOUBLINGS)
}

fn failures_before<'a>(
    observed: &'a Observed,
    host: &'a Host,
) -> impl Iterator<Item = &'a Failure> {
    // Creation times are whole seconds, so a failure may seem a second later than the creation.
    let window = -1..FAILURE_WINDOW.as_secs();
    let failures = observed.remediations.iter();
    failures
        .filter(move |failure| window.contains(&host.created.duration_since(failure.at).as_secs()))
}

pub(super) fn is_overdue(observed: &Observed, host: &Host, now: Timestamp) -> bool {
    deadline(observed, host).is_some_and(|deadline| deadline <= now)
}

/// Gives up a host that has run out of time. It casts no vote, so that cannot cost the quorum.
pub(super) fn remediate_failed_host(observed: &Observed, now: Timestamp) -> Option<Step> {
    let failed = observed
        .staying()
        .find(|host| is_overdue(observed, host, now))?;
    Some(Step::Remediate(observed.problem_of(failed)))
}
