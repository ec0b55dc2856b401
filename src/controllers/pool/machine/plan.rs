//! A PoolMachine's next step, and its status. No I/O.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;

use crate::api::capi::{self, Cluster, Machine, MachineAddress};
use crate::api::condition::Severity::{Error, Info, Warning};
use crate::api::condition::{Cause, Conditions};
use crate::api::pool::{Phase, PoolHost, PoolMachine, PoolMachineStatus, condition};
use crate::api::reason::Reason;
use crate::controllers::pool::finalizer_patch;

/// `clusterctl move` puts this on what it is about to delete from the source.
const MOVED_ANNOTATION: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

pub struct Observed {
    pub object: PoolMachine,
    pub machine: Option<Machine>,
    pub cluster: Option<Cluster>,
    /// The PoolHosts, sorted by name. From its bootstrap to its deletion, only the PoolMachine's
    /// own.
    pub hosts: Vec<PoolHost>,
    /// All Machines of the namespace, read only while the PoolMachine has no host.
    pub machines: Vec<Machine>,
    pub pool_machines: Vec<PoolMachine>,
}

pub enum Step<'a> {
    /// Take the finalizer and an id, before any host is touched.
    Initialize,
    Claim(&'a PoolHost, String),
    SetProviderId(&'a PoolHost),
    Release(&'a PoolHost),
    RemoveFinalizer(Value),
}

/// Whether the PoolMachine is paused, or is being deleted only because it has been moved.
pub fn is_paused(object: &PoolMachine, cluster: Option<&Cluster>) -> bool {
    capi::is_paused(object, cluster) || object.annotations().contains_key(MOVED_ANNOTATION)
}

fn is_released(host: &PoolHost) -> bool {
    host.spec.claim.as_ref().is_some_and(|claim| claim.released)
}

/// Returns the next step, if there is one. The error says why the PoolMachine is not Ready.
pub fn plan(observed: &Observed) -> Result<Option<Step<'_>>, Cause> {
    if capi::is_deleting(&observed.object) {
        observed.plan_deletion()
    } else {
        observed.plan_provisioning()
    }
}

impl Observed {
    /// Whether a host has yet to be chosen for the PoolMachine.
    pub fn needs_host(&self) -> bool {
        self.object.spec.provider_id.is_none() && self.host().is_none()
    }

    fn held(&self) -> impl Iterator<Item = &PoolHost> {
        self.hosts.iter().filter(|host| self.object.holds(host))
    }

    pub fn host(&self) -> Option<&PoolHost> {
        self.held().find(|host| !is_released(host))
    }

    /// A deletion waits for one attempt at a wipe,
    /// so that a host which answers has stopped before its Machine is gone.
    fn plan_deletion(&self) -> Result<Option<Step<'_>>, Cause> {
        if let Some(host) = self.host() {
            return Ok(Some(Step::Release(host)));
        }
        match self
            .held()
            .find(|host| host.phase() != Some(Phase::SetAside))
        {
            Some(host) => Err(Cause::new(
                Info,
                Reason::Deleting,
                format!("Waiting for the wipe of PoolHost {}.", host.name_any()),
            )),
            None => Ok(finalizer_patch(&self.object, false).map(Step::RemoveFinalizer)),
        }
    }

    fn plan_provisioning(&self) -> Result<Option<Step<'_>>, Cause> {
        let object = &self.object;
        let machine = self.machine.as_ref().ok_or(Cause::new(
            Info,
            Reason::WaitingForMachine,
            "No Machine owns this yet.",
        ))?;
        let Some(id) = object.claim_id() else {
            return Ok(Some(Step::Initialize));
        };
        if finalizer_patch(object, true).is_some() {
            return Ok(Some(Step::Initialize));
        }
        // A claim whose reply was lost may land after the next was made.
        if let Some(surplus) = self.held().filter(|host| !is_released(host)).nth(1) {
            return Ok(Some(Step::Release(surplus)));
        }
        if let Some(host) = self.host() {
            check_serving(host)?;
            if object.spec.provider_id.is_none() {
                return Ok(Some(Step::SetProviderId(host)));
            }
            return Ok(None);
        }
        if let Some(host) = self.hosts.iter().find(|host| self.has_lost_claim(host, id)) {
            return Ok(Some(Step::Claim(host, id.clone())));
        }
        if let Some(name) = object.host_name() {
            let message = format!(
                "PoolHost {name} is missing, or is no longer held by this. Delete the Machine."
            );
            return Err(Cause::new(Error, Reason::HostLost, message));
        }
        if capi::is_deleting(machine)
            || !self
                .cluster
                .as_ref()
                .is_some_and(Cluster::infrastructure_provisioned)
        {
            return Err(Cause::new(
                Info,
                Reason::WaitingForCluster,
                "The Cluster's infrastructure is not provisioned.",
            ));
        }
        if machine.spec.bootstrap.data_secret_name.is_none() {
            return Err(Cause::new(
                Info,
                Reason::WaitingForBootstrapData,
                "The Machine has no bootstrap data yet.",
            ));
        }
        Ok(Some(Step::Claim(self.choose_host(machine)?, id.clone())))
    }

    /// Whether the host had the claim of this id, and its spec has lost it. A manifest that was put
    /// in the place of the PoolHost drops the claim, but the host still knows whose it is.
    fn has_lost_claim(&self, host: &PoolHost, id: &str) -> bool {
        if host.spec.claim.is_some() {
            return false;
        }
        let last_host = self
            .object
            .status
            .as_ref()
            .and_then(|status| status.host.as_ref());
        let is_last_host = last_host.is_some() && host.metadata.name.as_ref() == last_host;
        let is_unprobed = host.current().is_none();
        let occupant = host
            .status
            .as_ref()
            .and_then(|status| status.occupant.as_ref());
        (is_last_host && is_unprobed) || occupant.is_some_and(|claim| claim.id == id)
    }

    pub fn status(&self, not_ready: Option<Cause>, now: Timestamp) -> PoolMachineStatus {
        let mut status = self.object.status.clone().unwrap_or_default();
        let mut conditions = Conditions::new(&mut status.conditions, now);
        conditions.set_paused(false);
        conditions.set("Ready", not_ready);
        let Some(host) = self.host() else {
            return status;
        };
        status.host = Some(host.name_any());
        status.failure_domain = host.failure_domain().map(String::from);
        if let Some(facts) = host.facts()
            && self.object.spec.provider_id.is_some()
        {
            let mut addresses = vec![machine_address("Hostname", &facts.hostname)];
            for ip in &facts.addresses {
                addresses.push(machine_address("InternalIP", ip));
            }
            status.addresses = Some(addresses);
            status.initialization.provisioned = true;
        }
        status
    }
}

fn machine_address(kind: &str, address: &str) -> MachineAddress {
    MachineAddress {
        kind: kind.into(),
        address: address.into(),
    }
}

/// Checks that the PoolMachine's host has been bootstrapped, and answers.
fn check_serving(host: &PoolHost) -> Result<(), Cause> {
    let name = host.name_any();
    let conditions = host.current().map_or(&[][..], |status| &status.conditions);
    let failed = |kind| condition(conditions, kind).filter(|condition| !condition.is_true());
    let (severity, reason, about) =
        match (failed("Reachable"), condition(conditions, "Bootstrapped")) {
            (Some(unreachable), _) => (Warning, Reason::HostUnavailable, Some(unreachable)),
            (_, Some(done)) if done.is_true() => return Ok(()),
            (_, Some(bootstrapped)) if bootstrapped.severity.as_deref() == Some("Error") => {
                (Error, Reason::BootstrapFailed, Some(bootstrapped))
            }
            (_, pending) => (Info, Reason::Bootstrapping, pending),
        };
    let message = about
        .and_then(|condition| condition.message.as_deref())
        .unwrap_or("It has just been claimed.");
    Err(Cause::new(
        severity,
        reason,
        format!("PoolHost {name}: {message}"),
    ))
}
