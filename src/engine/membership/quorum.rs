//! The arithmetic of whether a change keeps the quorum (rule 1).

use k8s_openapi::jiff::Timestamp;

use super::{Member, Observed};
pub(super) use crate::api::etcdadm_cluster::majority;

/// A count of voters.
#[derive(Clone, Copy)]
pub(super) struct Votes {
    pub voters: usize,
    pub healthy: usize,
}

impl Votes {
    /// Counts the voters as they are.
    pub fn of(observed: &Observed) -> Self {
        Self {
            voters: observed.voters().count(),
            healthy: observed
                .voters()
                .filter(|voter| observed.is_healthy(voter))
                .count(),
        }
    }

    /// Counts as healthy only the voters that a change can rely on.
    pub fn steady(observed: &Observed, now: Timestamp) -> Self {
        Self {
            voters: observed.voters().count(),
            healthy: observed
                .voters()
                .filter(|voter| observed.is_steady(voter, now))
                .count(),
        }
    }

    /// Counts the votes that can be relied on once a voter has left.
    pub fn without(observed: &Observed, leaving: &Member, now: Timestamp) -> Self {
        let others: Vec<_> = observed
            .voters()
            .filter(|voter| voter.id != leaving.id)
            .collect();
        Self {
            voters: others.len(),
            healthy: others
                .iter()
                .filter(|voter| observed.is_steady(voter, now))
                .count(),
        }
    }

    /// Counts the votes after a healthy learner's promotion.
    pub fn with_one_more(self) -> Self {
        Self {
            voters: self.voters + 1,
            healthy: self.healthy + 1,
        }
    }

    pub fn has_quorum(self) -> bool {
        self.healthy >= majority(self.voters)
    }

    /// Whether a healthy voter can be stopped while it is still a member.
    pub fn can_spare_one(self) -> bool {
        self.healthy > majority(self.voters)
    }

    /// Whether etcd accepts another member. It applies this test to learners too.
    pub fn allows_adding(self) -> bool {
        self.voters == 1 || self.healthy >= majority(self.voters + 1)
    }
}
