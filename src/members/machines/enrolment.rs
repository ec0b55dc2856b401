//! Ties each Machine to one key and one address, or to the member that its host already runs.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::{MachineGroup, MachineState, bootstrap, link, mailbox};
use crate::api::names;
use crate::api::network::host_of;
use crate::engine::{Action, EtcdState, HostState, Operation};
use crate::etcd::enrolment::Enrolment;
use crate::etcd::probe::{Health, ProbeResult};
use crate::objects::Handle;

/// Stores a host's key and address on its Machine, since only these are ever signed for.
pub(super) fn next(group: &MachineGroup) -> Option<Action> {
    for (machine, host) in group.hosts().filter(|(_, host)| host.stays()) {
        if let Some(Ok((_, enrolment))) = &machine.enrolment_request
            && machine.enrolled().is_none()
        {
            let description = format!("Accept the key of {} at {}", host.name, enrolment.address);
            return Some(store("AcceptHost", machine, enrolment, description));
        }
    }
    None
}

/// Deletes the credentials for a host's mailbox and report, once it has neither. The link keeps its part of them.
pub(super) fn delete_credentials(group: &MachineGroup) -> Option<Action> {
    let etcd = &group.etcd;
    for (machine, host) in group.hosts().filter(|(_, host)| host.stays()) {
        let has_its_member = !etcd.has_members()
            || etcd
                .membership
                .member_of(host)
                .is_some_and(|member| etcd.membership.is_healthy(member));
        if has_its_member
            && bootstrap::is_over(group, machine, host)
            && let Some(secret) = mailbox::secret_of(&etcd.secrets, &machine.parts.machine)
        {
            let description = format!("Delete the one-time credentials of {}", host.name);
            let open = link::open(etcd, &machine.parts.machine, secret).filter(|_| group.has_links);
            let operations = open
                .into_iter()
                .chain([Operation::Delete(Handle::of(secret))]);
            let action = Action::of_all("CloseMailbox", description, Ok(operations.collect()));
            return Some(action.in_background());
        }
    }
    None
}

/// Ties a Machine that Quorate did not enrol to its member.
pub fn adopt(group: &MachineGroup, now: Timestamp) -> Option<Action> {
    for (machine, host) in group
        .host_states()
        .filter(|(machine, _)| machine.is_foreign())
    {
        if let Some((id, enrolment)) = find_member(&group.etcd, machine, host, now) {
            let description = format!(
                "Adopt {}, which runs member {id:x} at {}",
                host.name(),
                enrolment.address
            );
            return Some(store("AdoptMachine", machine, &enrolment, description));
        }
    }
    None
}

/// Finds the member that answers at the host's address or, if none does, that claims to be there.
fn find_member(
    etcd: &EtcdState,
    machine: &MachineState,
    host: HostState,
    now: Timestamp,
) -> Option<(u64, Enrolment)> {
    let hosts = &etcd.membership.hosts;
    let mut unclaimed = etcd
        .membership
        .all_members()
        .filter(|member| hosts.iter().all(|host| host.member_id != Some(member.id)));
    if let ProbeResult::Member(report, Health::Good { .. }) = host.probed {
        let id = unclaimed.find(|member| member.id == report.member_id)?.id;
        return Some((
            id,
            Enrolment::adopt(report.address, id, report.version.clone(), now),
        ));
    }
    let member = unclaimed.find(|member| machine.addresses.serve(&member.peer_url))?;
    let address = host_of(&member.peer_url).parse().ok()?;
    let version = etcd.versions.iter().min()?.to_string();
    Some((
        member.id,
        Enrolment::adopt(address, member.id, version, now),
    ))
}

fn store(
    reason: &'static str,
    machine: &MachineState,
    enrolment: &Enrolment,
    description: String,
) -> Action {
    let patch =
        json!({"metadata": {"annotations": {names::ENROLMENT_ANNOTATION: enrolment.to_json()}}});
    Action::patch(
        reason,
        Handle::of(&machine.parts.machine),
        patch,
        description,
    )
    .notable()
}
