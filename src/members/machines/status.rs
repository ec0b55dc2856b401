//! What status says of Machines, beyond what the engine says of their etcd.

use super::{MachineGroup, reach};
use crate::api::condition::{Cause, Severity};
use crate::api::reason::Reason;
use crate::engine::membership::{Host, Observed, Platform, Wait};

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
        _ => None,
    }
}

/// Whether a host's request for certificates cannot be signed.
pub fn has_refused_a_host(group: &MachineGroup) -> bool {
    group
        .machines
        .iter()
        .any(|machine| matches!(machine.enrolment_request, Some(Err(_))))
}

/// Lists hosts that are to be replaced or are being deleted, if there are any.
pub fn outdated<'a>(
    membership: &Observed,
    hosts: impl Iterator<Item = &'a Host>,
    severity: Severity,
    reason: Reason,
) -> Option<Cause> {
    let describe = |host: &Host| match membership.replace_reason(host) {
        Some(why) if host.stays() => format!("{} ({why})", host.name),
        _ => format!("{} (it is being deleted)", host.name),
    };
    let hosts: Vec<_> = hosts.map(describe).collect();
    if hosts.is_empty() {
        return None;
    }
    let message = format!("These Machines are yet to go: {}.", hosts.join(", "));
    Some(Cause::new(severity, reason, message))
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
