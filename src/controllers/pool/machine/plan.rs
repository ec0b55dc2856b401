//! A PoolMachine's next step, and its status. No I/O.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;

use crate::api::capi::{self, Cluster, Machine, MachineAddress};
use crate::api::condition::Severity::{Error, Info, Warning};
use crate::api::condition::{Cause, Conditions};
use crate::api::pool::{Phase, PoolHost, PoolMachine, PoolMachineStatus, condition};
use crate::api::reason::Reason;
use crate::api::{names, non_blank};
use crate::controllers::pool::finalizer_patch;

/// `clusterctl move` puts this on what it is about to delete from the source.
const MOVED_ANNOTATION: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";
const NO_HOST: Reason = Reason::NoFreeHost;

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

/// Whether the object belongs to a control plane or to its etcd.
pub fn is_control_plane_or_etcd(object: &impl ResourceExt) -> bool {
    [names::CONTROL_PLANE_LABEL, names::ETCD_CLUSTER_LABEL]
        .iter()
        .any(|label| object.labels().contains_key(*label))
}

fn is_released(host: &PoolHost) -> bool {
    host.spec.claim.as_ref().is_some_and(|claim| claim.released)
}

/// Returns the next step or, if there is none, why the PoolMachine is not Ready.
pub fn plan(observed: &Observed) -> (Option<Step<'_>>, Option<Cause>) {
    if observed.is_paused() {
        return (None, None);
    }
    let next = if capi::is_deleting(&observed.object) {
        observed.plan_deletion()
    } else {
        observed.plan_provisioning()
    };
    next.map_or_else(|cause| (None, Some(cause)), |step| (step, None))
}

impl Observed {
    fn is_paused(&self) -> bool {
        capi::is_paused(&self.object, self.cluster.as_ref())
            || self.object.annotations().contains_key(MOVED_ANNOTATION)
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
            return Ok(object
                .spec
                .provider_id
                .is_none()
                .then_some(Step::SetProviderId(host)));
        }
        // A manifest that was put in the place of the PoolHost drops its claim, but the host still
        // knows whose it is.
        let last = object
            .status
            .as_ref()
            .and_then(|status| status.host.as_ref());
        let is_ours = |host: &&PoolHost| {
            let occupant = host
                .status
                .as_ref()
                .and_then(|status| status.occupant.as_ref());
            let unprobed =
                last.is_some() && host.metadata.name.as_ref() == last && host.current().is_none();
            host.spec.claim.is_none() && (unprobed || occupant.is_some_and(|claim| claim.id == *id))
        };
        if let Some(host) = self.hosts.iter().find(is_ours) {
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
        Ok(Some(Step::Claim(self.choose(machine)?, id.clone())))
    }

    /// Chooses the first available host by name, so that the autoscaler knows which a new Machine
    /// will take.
    fn choose(&self, machine: &Machine) -> Result<&PoolHost, Cause> {
        let spec = &self.object.spec;
        let domain = &machine.spec.failure_domain;
        let fitting: Vec<_> = self
            .hosts
            .iter()
            .filter(|host| spec.fits(domain, host))
            .collect();
        // An earlier Machine deletes its Node last, and by the name that the next Node would have.
        let has_old_machine = |host: &PoolHost| {
            self.machines
                .iter()
                .any(|machine| machine.spec.provider_id == Some(host.provider_id()))
        };
        // A host's status may be from before its duplicate was probed.
        let has_duplicate = |host: &PoolHost| {
            let name = |host: &PoolHost| host.facts().map(|facts| facts.hostname.clone());
            let counts = |other: &&PoolHost| {
                other.spec.claim.is_some()
                    || (other.is_free() && other.metadata.name < host.metadata.name)
            };
            name(host).is_some()
                && self
                    .hosts
                    .iter()
                    .filter(counts)
                    .any(|other| name(other) == name(host))
        };
        let is_available = |host: &&&PoolHost| {
            host.is_free()
                && !has_old_machine(host)
                && !has_duplicate(host)
                && !self.is_reserved_for_control_plane(host)
        };
        fitting.iter().find(is_available).copied().ok_or_else(|| {
            let labels = spec.labels().map(|(key, value)| format!(" {key}={value}"));
            let terms: String = labels
                .chain(non_blank(domain).map(|domain| format!(" in failure domain {domain}")))
                .collect();
            let held = fitting
                .iter()
                .filter(|host| host.phase() == Some(Phase::Claimed))
                .count();
            let others = fitting
                .iter()
                .filter(|host| host.phase() != Some(Phase::Claimed))
                .take(10)
                .map(|host| {
                    let why = host
                        .not_ready_condition()
                        .and_then(|condition| condition.reason.as_deref())
                        .unwrap_or("not to be had yet");
                    format!(" {}: {why}.", host.name_any())
                });
            let matching = fitting.len();
            let others = others.collect::<String>();
            let message = format!(
                "Waiting for a free PoolHost{terms}. Such hosts: {matching}, held: {held}.{others}"
            );
            Cause::new(Warning, NO_HOST, message)
        })
    }

    /// A worker leaves a host to a control plane that is waiting for it.
    fn is_reserved_for_control_plane(&self, host: &PoolHost) -> bool {
        let waits = |other: &&PoolMachine| {
            let ready = other
                .status
                .as_ref()
                .and_then(|status| condition(&status.conditions, "Ready"));
            let active =
                !capi::is_deleting(*other) && !self.hosts.iter().any(|host| other.holds(host));
            active && ready.is_some_and(|ready| ready.reason.as_deref() == Some(NO_HOST.as_str()))
        };
        let needs = |other: &PoolMachine| {
            let machine = self
                .machines
                .iter()
                .find(|machine| machine.metadata.name.as_deref() == capi::owner(other, "Machine"));
            machine.is_some_and(|machine| {
                is_control_plane_or_etcd(machine)
                    && other.spec.fits(&machine.spec.failure_domain, host)
            })
        };
        !self.machine.as_ref().is_some_and(is_control_plane_or_etcd)
            && self.pool_machines.iter().filter(waits).any(needs)
    }

    pub fn status(&self, cause: Option<Cause>, now: Timestamp) -> PoolMachineStatus {
        let mut status = self.object.status.clone().unwrap_or_default();
        let mut conditions = Conditions::new(&mut status.conditions, now);
        conditions.set_paused(self.is_paused());
        if self.is_paused() {
            return status;
        }
        conditions.set("Ready", cause);
        if let Some(host) = self.host() {
            status.host = Some(host.name_any());
            status.failure_domain = host.failure_domain().map(String::from);
            if let Some(facts) = host.facts()
                && self.object.spec.provider_id.is_some()
            {
                let ips = facts.addresses.iter().map(|ip| ("InternalIP", ip));
                let all = [("Hostname", &facts.hostname)].into_iter().chain(ips);
                status.addresses = Some(
                    all.map(|(kind, address)| MachineAddress {
                        kind: kind.into(),
                        address: address.clone(),
                    })
                    .collect(),
                );
                status.initialization.provisioned = true;
            }
        }
        status
    }
}

/// Whether a host that it holds has been bootstrapped, and answers.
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
