//! What to ask of a host, and what its answer means. No I/O.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::remote::{BootstrapData, HostProbe, Request, State};
use crate::api::capi;
use crate::api::condition::Severity::{Error, Info, Warning};
use crate::api::condition::{Cause, Conditions};
use crate::api::pool::{Claim, Phase, PoolHost, PoolHostStatus, PoolMachine};
use crate::api::reason::Reason;
use crate::controllers::backoff::doubling_delay;
use crate::ssh::{SshDestination, SshError};

const PROBE_PERIOD: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_AFTER_DENIAL: Duration = Duration::from_secs(15 * 60);
const BOOTSTRAPPED: &str = "Bootstrapped";

pub struct Observed {
    pub object: PoolHost,
    /// All PoolHosts of the namespace, sorted by name.
    pub hosts: Vec<PoolHost>,
    /// The PoolMachine that has the claim.
    pub holder: Option<PoolMachine>,
    /// The holder's bootstrap data, or why nothing may be started.
    pub bootstrap_data: Result<BootstrapData, Cause>,
}

/// Returns how long to leave a host alone, after this many failures in a row.
pub fn probe_delay(result: &Result<HostProbe, SshError>, failures: u32) -> Duration {
    match result {
        // The host itself waits before it answers.
        Ok(HostProbe {
            occupant: Some((_, State::Running | State::Wiping)),
            ..
        }) => Duration::from_millis(200),
        Ok(_) => PROBE_PERIOD,
        // sshd and PAM lock out those who keep guessing.
        Err(SshError::Denied(..) | SshError::Sudo(_)) => {
            doubling_delay(PROBE_PERIOD, LONGEST_AFTER_DENIAL, failures)
        }
        Err(_) => doubling_delay(FIRST_RETRY, PROBE_PERIOD, failures),
    }
}

/// Whether the host may yet be wiped. Its deletion waits for its PoolMachine, and then for one
/// attempt.
pub fn may_yet_be_wiped(host: &PoolHost, holders: &[PoolMachine]) -> bool {
    let Some(claim) = &host.spec.claim else {
        return false;
    };
    if !capi::is_deleting(host) {
        return true;
    }
    if claim.released {
        return host.phase() != Some(Phase::SetAside);
    }
    holders.iter().any(|holder| holder.holds(host))
}

impl Observed {
    fn claim(&self) -> Option<&Claim> {
        self.object.spec.claim.as_ref()
    }

    /// Returns the request that follows a probe. A host is wiped only if its claim is released: a
    /// PoolMachine that is missing may be on its way here, by a move or from a backup. `retry` is
    /// whether a wipe that has failed is due again.
    pub fn request(&self, host_probe: &HostProbe, retry: bool) -> Option<Request<'_>> {
        let claim = self.claim()?;
        match (claim.released, host_probe.state(claim)) {
            (true, None | Some(State::Wiping)) => None,
            (true, Some(State::Dirty)) if !retry => None,
            (true, Some(_)) => Some(Request::Wipe(claim)),
            (false, None) if self.unusable_cause(host_probe).is_some() => None,
            (false, None | Some(State::Staged)) => Some(Request::Start(
                claim,
                self.bootstrap_data.as_ref().ok()?,
                host_probe.facts.hostname.clone(),
            )),
            (false, Some(_)) => None,
        }
    }

    /// Whether the claim is released, and nothing of it is left on the host.
    pub fn is_clean(&self, host_probe: &HostProbe) -> bool {
        self.claim()
            .is_some_and(|claim| claim.released && host_probe.state(claim).is_none())
    }

    /// Returns why the host must not be bootstrapped.
    fn unusable_cause(&self, host_probe: &HostProbe) -> Option<Cause> {
        let name = self.object.name_any();
        if let Some((Claim { machine, .. }, _)) = &host_probe.occupant {
            let message = format!(
                "The host still has what was put there for PoolMachine {machine}. If that is gone for good, `quorate pool \
                 release {name}` wipes it."
            );
            return Some(Cause::new(Warning, Reason::Occupied, message));
        }
        if !host_probe.foreign.is_empty() {
            let message = format!(
                "Someone else has put Kubernetes or etcd there: it has {}.",
                host_probe.foreign.join(", ")
            );
            return Some(Cause::new(Warning, Reason::Occupied, message));
        }
        if !host_probe.lacks.is_empty() {
            let message = format!("The host lacks {}.", host_probe.lacks.join(", "));
            return Some(Cause::new(Error, Reason::MissingPrograms, message));
        }
        None
    }

    /// Reports a duplicate. Of two hosts with one address or one host name, the one that is claimed
    /// counts, or else the first.
    fn duplicate_cause(&self, host_probe: &HostProbe) -> Option<Cause> {
        let other = self
            .hosts
            .iter()
            .find(|other| self.yields_to(other) && self.is_same_host(other, host_probe))?;
        let other = other.name_any();
        let message = format!(
            "PoolHost {other} has the same address or host name, and Nodes are named after their hosts."
        );
        Some(Cause::new(Warning, Reason::Duplicate, message))
    }

    /// Whether `other` counts in place of this host, if the two are duplicates.
    fn yields_to(&self, other: &PoolHost) -> bool {
        let is_usable = matches!(other.phase(), None | Some(Phase::Free));
        other.spec.claim.is_some() || (other.name_any() < self.object.name_any() && is_usable)
    }

    fn is_same_host(&self, other: &PoolHost, host_probe: &HostProbe) -> bool {
        let hostname = &host_probe.facts.hostname;
        socket_address(other) == socket_address(&self.object)
            || other
                .facts()
                .is_some_and(|facts| facts.hostname == *hostname)
    }

    /// Returns why the host is not bootstrapped for this claim.
    fn bootstrap_cause(&self, claim: &Claim, host_probe: &HostProbe) -> Option<Cause> {
        let failed = |message: String| Cause::new(Error, Reason::BootstrapFailed, message);
        let state = host_probe.state(claim);
        if state.is_none()
            && let Some(unusable) = self.unusable_cause(host_probe)
        {
            return Some(failed(unusable.message));
        }
        let cause = match (state, &self.bootstrap_data) {
            (Some(State::Succeeded), _) => return None,
            (Some(State::Failed), _) => failed(format!(
                "The bootstrap has failed, since {}",
                host_probe.failure
            )),
            (Some(State::Wiping | State::Dirty), _) => {
                failed("The host is being wiped. Delete the Machine.".into())
            }
            (None | Some(State::Staged), Err(cause)) => cause.clone(),
            _ => Cause::new(Info, Reason::Bootstrapping, "cloud-init is running."),
        };
        Some(cause)
    }

    /// Returns the phase, and why the host is not Ready.
    fn phase_and_cause(&self, result: Result<&HostProbe, Cause>) -> (Phase, Option<Cause>) {
        match (self.claim(), result) {
            (None, Err(cause)) => (Phase::Unavailable, Some(cause)),
            (None, Ok(host_probe)) => {
                let duplicate = self.duplicate_cause(host_probe);
                match duplicate.or_else(|| self.unusable_cause(host_probe)) {
                    None => (Phase::Free, None),
                    cause => (Phase::SetAside, cause),
                }
            }
            (Some(claim), Err(cause)) if claim.released => {
                (Phase::SetAside, Some(wipe_failed(&cause.message)))
            }
            (Some(claim), Ok(host_probe)) if claim.released => {
                if host_probe.state(claim) == Some(State::Dirty) {
                    let why = format!("The last has failed, since {}", host_probe.failure);
                    return (Phase::SetAside, Some(wipe_failed(&why)));
                }
                let cause = Cause::new(Info, Reason::Wiping, "It is being wiped.");
                (Phase::Wiping, Some(cause))
            }
            (Some(_), Err(cause)) => (Phase::Claimed, Some(cause)),
            (Some(claim), Ok(_)) => (Phase::Claimed, self.holder_cause(claim)),
        }
    }

    /// Returns why a claimed host that answers is not Ready.
    fn holder_cause(&self, claim: &Claim) -> Option<Cause> {
        let machine = &claim.machine;
        if self.holder.is_none() {
            let name = self.object.name_any();
            let message = format!(
                "PoolMachine {machine} does not exist. If it is gone for good, `quorate pool release {name}` wipes the host."
            );
            return Some(Cause::new(Warning, Reason::HolderMissing, message));
        }
        if capi::is_deleting(&self.object) {
            let message = format!("Waiting for the deletion of PoolMachine {machine}.");
            return Some(Cause::new(Info, Reason::Deleting, message));
        }
        None
    }

    pub fn status(&self, result: &Result<HostProbe, SshError>, now: Timestamp) -> PoolHostStatus {
        let mut status = self.object.status.clone().unwrap_or_default();
        let result = result.as_ref().map_err(cause_of);
        let (phase, ready) = self.phase_and_cause(result.clone());
        status.observed_generation = self.object.metadata.generation;
        status.phase = Some(phase);
        if let Ok(host_probe) = &result {
            status.facts = Some(host_probe.facts.clone());
            status.occupant = host_probe.occupant.clone().map(|(claim, _)| claim);
        }
        let bootstrap = self
            .claim()
            .filter(|claim| !claim.released)
            .zip(result.as_ref().ok());
        status
            .conditions
            .retain(|condition| condition.kind != BOOTSTRAPPED || bootstrap.is_some());
        let mut conditions = Conditions::new(&mut status.conditions, now);
        conditions.set("Reachable", result.clone().err());
        conditions.set("Ready", ready);
        conditions.set_paused(false);
        if let Some((claim, host_probe)) = bootstrap {
            conditions.set(BOOTSTRAPPED, self.bootstrap_cause(claim, host_probe));
        }
        status
    }
}

fn socket_address(host: &PoolHost) -> Option<String> {
    Some(SshDestination::of(&host.spec).ok()?.to_string())
}

fn wipe_failed(why: &str) -> Cause {
    let message = format!("It is set aside until a wipe succeeds. {why}");
    Cause::new(Warning, Reason::WipeFailed, message)
}

fn cause_of(error: &SshError) -> Cause {
    let (severity, reason, advice) = match error {
        SshError::Address(_) | SshError::User(_) | SshError::HostKey => {
            (Error, Reason::InvalidSpec, "")
        }
        SshError::NoSecret(_)
        | SshError::NoCredentials(_)
        | SshError::Password(_)
        | SshError::PrivateKey => (Error, Reason::InvalidSecret, ""),
        SshError::KeyChanged => (
            Error,
            Reason::HostKeyChanged,
            " Nothing is sent to it. If you know why, as after a new installation, put its new key in spec.hostKey.",
        ),
        SshError::Denied(..) | SshError::Sudo(_) => (
            Error,
            Reason::LoginRefused,
            " Correct the Secret or spec.user.",
        ),
        SshError::Silent(_) | SshError::Failed(_) | SshError::Slow(_) => {
            (Warning, Reason::Unreachable, "")
        }
        SshError::Script(_) | SshError::Local(_) => (Warning, Reason::ProbeFailed, ""),
    };
    Cause::new(
        severity,
        reason,
        format!(
            "It cannot be used: {}.{advice}",
            error.to_string().trim_end_matches('.')
        ),
    )
}
