//! Every judgement of whether a change keeps quorum (rule 1).

use super::{Member, Observed};

pub fn majority(voters: usize) -> usize {
    voters / 2 + 1
}

/// A count of voters.
#[derive(Clone, Copy)]
pub struct Votes {
    pub voters: usize,
    pub healthy: usize,
}

impl Votes {
    pub fn of(observed: &Observed) -> Self {
        let healthy = observed.voters().filter(|member| observed.is_healthy(member)).count();
        Self { voters: observed.voters().count(), healthy }
    }

    pub fn without(observed: &Observed, voter: &Member) -> Self {
        let all = Self::of(observed);
        Self { voters: all.voters - 1, healthy: all.healthy - usize::from(observed.is_healthy(voter)) }
    }

    pub fn has_quorum(self) -> bool {
        self.healthy >= majority(self.voters)
    }

    /// Whether a healthy voter can be stopped while it is still a member.
    pub fn spare_one(self) -> bool {
        self.healthy > majority(self.voters)
    }

    /// etcd's own test for adding a member, which it applies to learners too.
    pub fn may_add(self) -> bool {
        self.voters == 1 || self.healthy >= majority(self.voters + 1)
    }
}
