//! Rule 12 for stacked etcd: the quorum does not come to depend on a host whose control plane has
//! not been seen to work.

use super::quorum::majority;
use super::{ControlPlaneHealth, Host, HostProblem, Observed};

/// Returns what a learner's host has yet to show before its member may be promoted, if anything.
pub(super) fn missing_proof(observed: &Observed, host: &Host) -> Option<HostProblem> {
    if matches!(
        host.control_plane,
        ControlPlaneHealth::None | ControlPlaneHealth::AwaitsVote(_) | ControlPlaneHealth::OnTrial
    ) {
        return None;
    }
    // In a cluster that is forming or has just been restored, no host is known to be better.
    let has_worked = observed.serves_elsewhere || voter_hosts(observed).any(has_been_a_node);
    if !has_worked || only_adds_a_vote(observed) {
        return None;
    }
    let untried = "its API server has not been seen to work against the voters";
    Some(HostProblem::new(
        host,
        host.control_plane.problem().unwrap_or(untried),
    ))
}

/// Whether the next voter fills a gap and leaves the quorum as it is, as the third does after one
/// of three has failed. Even the vote of a bad host can then only help.
fn only_adds_a_vote(observed: &Observed) -> bool {
    let voters = observed.voters().count();
    let all_stay = observed.staying_voter_count() == voters;
    all_stay && voters < observed.replicas && majority(voters + 1) == majority(voters)
}

/// Whether, without this serving host's vote, every quorum would include a host that has never
/// been a Node.
pub(super) fn leaves_quorum_unproven(observed: &Observed, host: &Host) -> bool {
    let others: Vec<_> = voter_hosts(observed)
        .filter(|other| other.name != host.name)
        .collect();
    let unproven = others
        .iter()
        .filter(|other| other.control_plane.is_absent())
        .count();
    host.serves() && unproven > 0 && others.len() - unproven < majority(others.len())
}

fn voter_hosts(observed: &Observed) -> impl Iterator<Item = &Host> {
    observed
        .voters()
        .filter_map(|voter| observed.host_of(voter))
}

fn has_been_a_node(host: &Host) -> bool {
    host.control_plane != ControlPlaneHealth::None && !host.control_plane.is_absent()
}
