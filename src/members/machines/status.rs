//! What status says of Machines, beyond what the engine says of their etcd.

use super::{MachineGroup, reach};
use crate::api::condition::{Cause, Conditions, Severity};
use crate::api::reason::Reason;
use crate::engine::membership::{Host, Observed, Platform, Wait};
use crate::etcd::error::EtcdError;
use crate::etcd::routes::RouteState;

pub const RECOVERY_ROUTE: &str = "RecoveryRouteAvailable";

pub(super) fn explain_wait(group: &MachineGroup, wait: &Wait) -> Option<Cause> {
    let message = || wait.describe(Platform::Machines);
    match wait {
        Wait::NoQuorum(silent) => reach::explain_unseen_quorum(group, silent),
        Wait::Listed { .. } if group.etcd.has_alarms() && !group.etcd.has_corruption_alarm() => {
            let advice = "The control plane cannot be replaced while etcd refuses writes. If NOSPACE \
                          lasts, delete keys; or raise ETCD_QUOTA_BACKEND_BYTES in \
                          /etc/etcd/etcd.env on each old host in turn, restart etcd there, and then \
                          run etcdctl alarm disarm.";
            Some(Cause::new(
                Severity::Error,
                Reason::AlarmRaised,
                format!("{} {advice}", message()),
            ))
        }
        _ if has_refused_a_host(group) => Some(Cause::new(
            Severity::Warning,
            Reason::EnrolmentRefused,
            message(),
        )),
        _ => bootstrap_failure(group, message()),
    }
}

/// Makes a warning of a wait while a host's bootstrap has failed.
fn bootstrap_failure(group: &MachineGroup, mut message: String) -> Option<Cause> {
    let mut staying = group.hosts().filter(|(_, host)| host.stays());
    let (host, failure) =
        staying.find_map(|(machine, host)| Some((host, machine.bootstrap.failure()?)))?;
    if !message.contains(&failure.to_string()) {
        message += &format!(" On {}, {failure}.", host.name);
    }
    Some(Cause::new(
        Severity::Warning,
        Reason::BootstrapFailed,
        format!("{message} See quorate logs {}.", host.name),
    ))
}

/// Sets the condition that tells beforehand whether a lost quorum could be recovered. It stays as it is
/// while no host is reached at all.
pub fn set_route_condition(group: &MachineGroup, conditions: &mut Conditions) {
    match &group.etcd.probe.route {
        RouteState::Own => conditions.set(RECOVERY_ROUTE, None),
        RouteState::Relayed(Some(error @ EtcdError::Proxy { .. })) if group.etcd.is_committed() => {
            let message = format!(
                "The Cluster's {error}. The manager reaches etcd only through the Kubernetes API, \
                 which is not enough for a restore or to recover from a lost quorum."
            );
            let cause = Cause::new(Severity::Warning, Reason::NoRouteToHosts, message);
            conditions.set(RECOVERY_ROUTE, Some(cause));
        }
        RouteState::Relayed(Some(error)) if group.etcd.is_committed() => {
            let message = format!(
                "The manager reaches etcd only through the Kubernetes API; by its own route, {error}. \
                 That is enough for as long as the API works, but not for a restore or to recover \
                 from a lost quorum. {}",
                reach::ADD_A_ROUTE
            );
            let cause = Cause::new(Severity::Warning, Reason::NoRouteToHosts, message);
            conditions.set(RECOVERY_ROUTE, Some(cause));
        }
        RouteState::NoTransfers(error) => {
            let message = format!(
                "A restore, or the recovery from a lost quorum, needs port 2378 of the hosts, and there is {error}. Open that port to the manager."
            );
            let cause = Cause::new(Severity::Warning, Reason::NoRouteToHosts, message);
            conditions.set(RECOVERY_ROUTE, Some(cause));
        }
        RouteState::Relayed(_) | RouteState::Unknown => {}
    }
}

/// Whether a host's request for certificates cannot be signed.
pub fn has_refused_a_host(group: &MachineGroup) -> bool {
    group
        .machines
        .iter()
        .any(|machine| matches!(machine.enrolment_request, Some(Err(_))))
}

/// Lists hosts that are to be replaced or updated, or are being deleted, if there are any.
pub fn outdated<'a>(
    membership: &Observed,
    hosts: impl Iterator<Item = &'a Host>,
    severity: Severity,
    reason: Reason,
) -> Option<Cause> {
    let describe = |host: &Host| match membership.outdated_reason(host) {
        Some(why) if host.stays() => format!("{} ({why})", host.name),
        _ => format!("{} (it is being deleted)", host.name),
    };
    let (updated, going): (Vec<_>, Vec<_>) =
        hosts.partition(|host| host.stays() && membership.replace_reason(host).is_none());
    let mut sentences = Vec::new();
    for (verb, hosts) in [("go", going), ("be updated in place", updated)] {
        let hosts: Vec<_> = hosts.into_iter().map(describe).collect();
        if !hosts.is_empty() {
            sentences.push(format!(
                "These Machines are yet to {verb}: {}.",
                hosts.join(", ")
            ));
        }
    }
    (!sentences.is_empty()).then(|| Cause::new(severity, reason, sentences.join(" ")))
}

/// Returns the message for as long as Machines from before a restore wait for the user.
pub fn keeping_old_data(group: &MachineGroup) -> Option<String> {
    let names = super::restore::names(&group.left_to_user);
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "These Machines have the only copy of data that a restore overwrote: {}. They are no part \
         of the cluster. Delete them once you do not need it.",
        names.join(", ")
    ))
}
