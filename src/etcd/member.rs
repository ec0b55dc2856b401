//! What members tell us, and what we ask of them.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::jiff::Timestamp;

use crate::engine::membership::Member;

pub const NOSPACE: &str = "NOSPACE";
pub const CORRUPT: &str = "CORRUPT";

/// What a member says of itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The address at which the member answered.
    pub address: IpAddr,
    pub cluster_id: u64,
    pub member_id: u64,
    /// The leader's id, or zero if the member knows of none.
    pub leader: u64,
    pub learner: bool,
    pub term: u64,
    pub committed: u64,
    pub applied: u64,
    /// The revision of the member's key-value store.
    pub revision: i64,
    pub version: String,
    pub database_bytes: u64,
    /// The part of the database that holds nothing. What the last few writes have freed is not counted yet.
    pub free_bytes: u64,
    /// The quota, which etcd tells from 3.6 on.
    pub quota_bytes: Option<u64>,
    /// Whether the member keeps earlier revisions. This is asked only under a NOSPACE alarm.
    pub compactable: bool,
    /// The whole cluster's alarms, since any one of them stops writes on every member.
    pub alarms: BTreeSet<Alarm>,
    pub formation: FormationMark,
    pub certificate_expiry: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alarm {
    /// The member at fault, which may have left since. It is zero if etcd could not tell which member that is.
    pub member_id: u64,
    pub name: String,
}

impl Alarm {
    /// Returns the alarm that `Change::Fence` raises. etcd raises the same when members differ and no majority agrees.
    pub fn fence() -> Self {
        Self {
            member_id: 0,
            name: CORRUPT.into(),
        }
    }

    pub fn is_corruption(&self) -> bool {
        self.name == CORRUPT
    }

    /// Whether this is a CORRUPT alarm that names a member.
    pub fn accuses_a_member(&self) -> bool {
        self.is_corruption() && self.member_id != 0
    }

    /// Reads one of a status's errors, which for an alarm is `memberID:N alarm:NAME`.
    pub fn parse(line: &str) -> Option<Self> {
        let field = |name| {
            line.split_whitespace()
                .find_map(|word| word.strip_prefix(name))
        };
        let member_id = field("memberID:")
            .and_then(|id| id.parse().ok())
            .unwrap_or_default();
        Some(Self {
            member_id,
            name: field("alarm:")?.into(),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum FormationMark {
    Holds(String),
    Missing,
    /// A CORRUPT alarm refuses reads.
    Unreadable,
}

/// The members and Quorate's keys, as a quorum has confirmed them.
#[derive(Clone, Debug, PartialEq)]
pub struct MemberList {
    pub members: Vec<Member>,
    /// The keys under `keys::PREFIX`, with their values.
    pub keys: Vec<(String, String)>,
}

/// A hash of the keys from one compaction up to one revision. Members with the same data give the same one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Digest {
    pub revision: i64,
    pub compacted: i64,
    pub hash: u32,
}

/// A change to the cluster.
#[derive(Clone, Debug)]
pub enum Change {
    /// Write the formation id, unless there is one.
    Mark(String),
    /// Make this the formation id, and drop our other keys, unless it is already.
    Reform(String),
    Put {
        key: String,
        value: String,
    },
    Delete {
        key: String,
    },
    AddLearner {
        peer_url: String,
    },
    /// Add a voter that will never start. A cluster of one then has no quorum, and answers no consistent read.
    BreakQuorum,
    Promote(u64),
    Remove(u64),
    /// Hand leadership to this member. Only the leader accepts the request.
    MoveLeader(u64),
    Disarm(Alarm),
    /// Stop all writes, until `Alarm::fence` is disarmed. On etcd 3.5, disarming a NOSPACE alarm also lets them through.
    Fence,
    /// Drop the revisions before this one. etcd goes on with it if the request runs out of time.
    Compact(i64),
    /// Rewrite the file of the member that is asked, which answers nothing meanwhile. It also outlasts its request.
    Defragment,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alarm_is_read_with_or_without_its_member() {
        let alarm = |member_id, name: &str| {
            Some(Alarm {
                member_id,
                name: name.into(),
            })
        };
        assert_eq!(
            Alarm::parse("memberID:12  alarm:NOSPACE "),
            alarm(12, "NOSPACE")
        );
        assert_eq!(Alarm::parse("alarm:CORRUPT"), alarm(0, "CORRUPT"));
        assert_eq!(Alarm::parse("etcdserver: no leader"), None);
    }
}
