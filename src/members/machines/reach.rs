//! Tells a cluster that has lost its quorum from one that only the manager cannot reach (rule 11).

use super::MachineGroup;
use crate::api::condition::{Cause, Severity};
use crate::api::reason::Reason;
use crate::engine::membership::{Host, HostProblem};
use crate::etcd::error::EtcdError;
use crate::etcd::probe::{Health, HealthProblem, ProbeResult};

pub const ADD_A_ROUTE: &str = "Give the manager a route to ports 2378 and 2379 of the hosts, or name a \
    bastion in the Cluster's annotation etcdcluster.cluster.x-k8s.io/proxy.";

/// What is known of a host while no quorum can be seen.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Evidence {
    /// The host itself says that its member has no quorum: the member has no leader, or the host
    /// offers its data.
    NoQuorum,
    /// The host's member has a leader, which only a quorum can keep in office.
    Leader,
    /// The host answers, and runs no member of this cluster.
    NoMember,
    /// The host's address refuses connections, or accepts them and stays mute. A firewall or a proxy
    /// can do the same.
    Refusal,
    Nothing,
}

fn evidence(probed: &ProbeResult, offers_data: bool) -> Evidence {
    let is_refusal =
        |error: &EtcdError| matches!(error, EtcdError::Closed(_) | EtcdError::NotServing(_));
    match probed {
        ProbeResult::Member(
            _,
            Health::Bad(HealthProblem::OtherCluster | HealthProblem::Unmarked),
        )
        | ProbeResult::Mailbox { .. } => Evidence::NoMember,
        ProbeResult::Member(report, _) if report.leader == 0 => Evidence::NoQuorum,
        _ if offers_data => Evidence::NoQuorum,
        ProbeResult::Member(..) => Evidence::Leader,
        ProbeResult::Unreachable(errors) if errors.iter().all(is_refusal) => Evidence::Refusal,
        _ => Evidence::Nothing,
    }
}

/// Whether a host may run a member that takes writes. A refusal counts against that only if a peer
/// bears it out. A timeout never does: a partition could hide the majority from the manager and from
/// that peer alike.
fn may_serve(host: Evidence, all: &[Evidence]) -> bool {
    match host {
        Evidence::NoQuorum | Evidence::NoMember => false,
        Evidence::Refusal => !all.contains(&Evidence::NoQuorum),
        Evidence::Leader | Evidence::Nothing => true,
    }
}

/// Returns what speaks against a lost quorum, if anything does.
fn doubt(all: &[Evidence]) -> Option<&'static str> {
    if !all.contains(&Evidence::NoQuorum) {
        let may_be_serving = all.iter().any(|host| may_serve(*host, all));
        return may_be_serving.then_some("no member says that it has none");
    }
    all.contains(&Evidence::Leader)
        .then_some("a member says that it has a leader")
}

/// Returns the hosts that may have a member's data, and the evidence on each. During a restore,
/// those are the old hosts.
fn gather(group: &MachineGroup) -> (Vec<&Host>, Vec<Evidence>) {
    let restore = group.etcd.restore();
    let mut hosts = Vec::new();
    let mut all = Vec::new();
    for (machine, host) in group.host_states() {
        let may_have_data = machine.enrolment != Ok(None) || machine.is_foreign();
        if may_have_data && restore.is_none_or(|restore| restore.is_old(host.name())) {
            hosts.push(host.host);
            all.push(evidence(host.probed, host.offer.is_some()));
        }
    }
    (hosts, all)
}

/// Returns the hosts that nothing shows to be out of a quorum, and that nobody has deleted.
pub(super) fn may_be_serving(group: &MachineGroup) -> Vec<&Host> {
    let (hosts, all) = gather(group);
    hosts
        .into_iter()
        .zip(&all)
        .filter(|(host, evidence)| host.stays() && may_serve(**evidence, &all))
        .map(|(host, _)| host)
        .collect()
}

/// Says why no quorum can be seen, unless a member bears out that there is none.
pub(super) fn explain_unseen_quorum(group: &MachineGroup, silent: &[HostProblem]) -> Option<Cause> {
    let (_, all) = gather(group);
    if group.api_answers && all.is_empty() {
        let message = "The Kubernetes API works, so etcd has a quorum, but none of its members has \
                       a Machine. Nothing is changed. Bring the hosts back with their objects; or \
                       switch them off, and apply an EtcdRestore.";
        return Some(Cause::new(
            Severity::Error,
            Reason::EtcdUnreachable,
            message,
        ));
    }
    let membership = &group.etcd.membership;
    let has_voter_without_machine = membership
        .voters()
        .any(|voter| membership.host_of(voter).is_none());
    let (finding, advice) = if group.api_answers && has_voter_without_machine {
        let finding = "etcd owes its quorum to a member that has no Machine, and the manager \
                       cannot reach enough of the others";
        (finding.into(), " If they are down, bring the hosts back.")
    } else if group.api_answers {
        let finding =
            "The Kubernetes API works, so etcd has a quorum, but the manager cannot reach it";
        (finding.into(), "")
    } else {
        let finding = format!(
            "The manager cannot reach a quorum, and {}, so etcd may be serving",
            doubt(&all)?
        );
        (finding, " If they are down, bring the hosts back.")
    };
    // Every host that has a Machine answers, so the missing votes are those of hosts that have none.
    let message = if silent.is_empty() {
        format!(
            "{finding}. Nothing is changed. If Machines were deleted by force, bring their objects \
             back; or switch their hosts off, and apply an EtcdRestore."
        )
    } else {
        format!(
            "{finding}: {}. Nothing is changed. Check the route from the manager to port 2379 of \
             these hosts.{advice}",
            HostProblem::list(silent)
        )
    };
    Some(Cause::new(
        Severity::Error,
        Reason::EtcdUnreachable,
        message,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_s_own_word_or_a_refusal_that_a_peer_bears_out_shows_that_it_takes_no_writes() {
        let socket = ([192, 0, 2, 1], 2379).into();
        let of = |error| evidence(&ProbeResult::Unreachable(vec![error]), false);
        let silent = of(EtcdError::Silent(socket));
        let closed = of(EtcdError::Closed(socket));
        let mute = of(EtcdError::NotServing(socket));
        let other_ca = of(EtcdError::Tls(socket, String::new()));
        let offering = evidence(
            &ProbeResult::Unreachable(vec![EtcdError::Silent(socket)]),
            true,
        );
        let serving = |all: [Evidence; 3]| all.map(|host| may_serve(host, &all));

        assert_eq!(serving([silent, silent, silent]), [true, true, true]);
        assert_eq!(serving([closed, mute, other_ca]), [true, true, true]);
        assert_eq!(serving([offering, silent, other_ca]), [false, true, true]);
        assert_eq!(serving([offering, closed, mute]), [false, false, false]);
    }

    #[test]
    fn a_member_without_a_leader_proves_no_lost_quorum_while_another_has_one() {
        use Evidence::{Leader, NoQuorum, Nothing};

        assert_eq!(doubt(&[NoQuorum, Nothing, Nothing]), None);
        assert_eq!(
            doubt(&[NoQuorum, Leader, Nothing]),
            Some("a member says that it has a leader")
        );
        assert_eq!(
            doubt(&[Nothing, Nothing, Nothing]),
            Some("no member says that it has none")
        );
    }
}
