//! Chooses the host that a PoolMachine claims. No I/O.

use kube::ResourceExt;

use super::plan::Observed;
use crate::api::capi::{self, Machine};
use crate::api::condition::{Cause, Severity};
use crate::api::pool::{Phase, PoolHost, PoolMachine, PoolMachineSpec, condition};
use crate::api::reason::Reason;
use crate::api::{names, non_blank};

/// The most hosts that a message lists.
const MAX_LISTED_HOSTS: usize = 10;

/// Whether the object belongs to a control plane or to its etcd.
pub fn is_control_plane_or_etcd(object: &impl ResourceExt) -> bool {
    [names::CONTROL_PLANE_LABEL, names::ETCD_CLUSTER_LABEL]
        .iter()
        .any(|label| object.labels().contains_key(*label))
}

impl Observed {
    /// Chooses the first available host by name, so that the autoscaler knows which a new Machine
    /// will take.
    pub(super) fn choose_host(&self, machine: &Machine) -> Result<&PoolHost, Cause> {
        let spec = &self.object.spec;
        let domain = &machine.spec.failure_domain;
        let matching: Vec<_> = self
            .hosts
            .iter()
            .filter(|host| spec.fits(domain, host))
            .collect();
        match matching
            .iter()
            .copied()
            .find(|host| self.is_available(host))
        {
            Some(host) => Ok(host),
            None => Err(no_free_host(spec, domain, &matching)),
        }
    }

    fn is_available(&self, host: &PoolHost) -> bool {
        host.is_free()
            && !self.has_old_machine(host)
            && !self.has_duplicate(host)
            && !self.is_reserved_for_control_plane(host)
    }

    /// Whether an earlier Machine of the host still exists. That Machine deletes its Node last, and
    /// by the name that the next Node would have.
    fn has_old_machine(&self, host: &PoolHost) -> bool {
        let provider_id = Some(host.provider_id());
        self.machines
            .iter()
            .any(|machine| machine.spec.provider_id == provider_id)
    }

    /// Whether a host with the same host name is claimed, or is free and comes first. The status of
    /// `host` may be from before its duplicate was probed.
    fn has_duplicate(&self, host: &PoolHost) -> bool {
        let Some(facts) = host.facts() else {
            return false;
        };
        self.hosts.iter().any(|other| {
            let has_precedence = other.spec.claim.is_some()
                || (other.is_free() && other.metadata.name < host.metadata.name);
            has_precedence
                && other
                    .facts()
                    .is_some_and(|other| other.hostname == facts.hostname)
        })
    }

    /// Whether this PoolMachine is a worker, and has to leave the host to a waiting control plane.
    fn is_reserved_for_control_plane(&self, host: &PoolHost) -> bool {
        if self.machine.as_ref().is_some_and(is_control_plane_or_etcd) {
            return false;
        }
        self.pool_machines
            .iter()
            .any(|other| self.waits_for_host(other) && self.is_control_plane_that_fits(other, host))
    }

    fn waits_for_host(&self, other: &PoolMachine) -> bool {
        if capi::is_deleting(other) || self.hosts.iter().any(|host| other.holds(host)) {
            return false;
        }
        let ready = other
            .status
            .as_ref()
            .and_then(|status| condition(&status.conditions, "Ready"));
        ready.is_some_and(|ready| ready.has_reason(Reason::NoFreeHost))
    }

    fn is_control_plane_that_fits(&self, other: &PoolMachine, host: &PoolHost) -> bool {
        let owner = capi::owner(other, "Machine");
        let machine = self
            .machines
            .iter()
            .find(|machine| machine.metadata.name.as_deref() == owner);
        machine.is_some_and(|machine| {
            is_control_plane_or_etcd(machine) && other.spec.fits(&machine.spec.failure_domain, host)
        })
    }
}

/// Says what kind of host a PoolMachine waits for, and why none of the `matching` hosts is free.
fn no_free_host(spec: &PoolMachineSpec, domain: &Option<String>, matching: &[&PoolHost]) -> Cause {
    let mut message = String::from("Waiting for a free PoolHost");
    for (key, value) in spec.labels() {
        message += &format!(" {key}={value}");
    }
    if let Some(domain) = non_blank(domain) {
        message += &format!(" in failure domain {domain}");
    }
    let (held, others): (Vec<&PoolHost>, Vec<&PoolHost>) = matching
        .iter()
        .partition(|host| host.phase() == Some(Phase::Claimed));
    message += &format!(". Such hosts: {}, held: {}.", matching.len(), held.len());
    for host in others.into_iter().take(MAX_LISTED_HOSTS) {
        let why = host
            .not_ready_condition()
            .and_then(|condition| condition.reason.as_deref())
            .unwrap_or("not to be had yet");
        message += &format!(" {}: {why}.", host.name_any());
    }
    Cause::new(Severity::Warning, Reason::NoFreeHost, message)
}
