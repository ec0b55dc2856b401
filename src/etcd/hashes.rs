//! Comparing members' data through `HashKV`, and when to do that again.
//!
//! A member reads its whole database for a hash, and applies no writes meanwhile. So members are asked one after the
//! other, and the larger the database is, the more seldom.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::client::Dialler;
use super::endpoint::Endpoint;
use super::error::EtcdError;
use super::member::{Digest, Report};
use crate::api::etcdadm_cluster::majority;

/// The time for one member to read its database.
pub const SCAN: Duration = Duration::from_secs(40);
/// A difference must show in two rounds in a row, and a compaction may spoil one.
const ROUNDS: usize = 3;
/// The shortest time between routine comparisons. It is a little under the resync period, so that each resync compares.
const SHORTEST_PERIOD: SignedDuration = SignedDuration::from_mins(9);
/// The wait after the first comparison that failed. It doubles with each further one.
const RETRY: SignedDuration = SignedDuration::from_secs(5);
/// After this many failures in a row, members join and leave without a comparison. Healing matters more by then.
const AWAITED_ATTEMPTS: u32 = 4;

/// A healthy voter, and where it answers.
pub type Voter<'a> = (&'a Endpoint, &'a Report);

/// Digests by member id.
type Digests = BTreeMap<u64, Digest>;

/// What the hashes say. A voter that is in neither set could not be compared.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    /// The members that hold the same data, if they are a majority of all voters.
    pub agreeing: BTreeSet<u64>,
    /// The members that hold other data than that majority.
    pub differing: BTreeSet<u64>,
    /// Whether members differ with no majority to tell which is right.
    pub split: bool,
}

impl Verdict {
    fn of(digests: &Digests, voter_count: usize) -> Self {
        let is_majority = |digest: &&Digest| {
            digests.values().filter(|other| other == digest).count() >= majority(voter_count)
        };
        let Some(agreed) = digests.values().find(is_majority) else {
            return Self {
                split: !are_equal(digests),
                ..Self::default()
            };
        };
        let (agreeing, differing) = digests.keys().partition(|id| digests[id] == *agreed);
        Self {
            agreeing,
            differing,
            split: false,
        }
    }

    pub fn covers(&self, id: u64) -> bool {
        self.split || self.agreeing.contains(&id) || self.differing.contains(&id)
    }
}

fn are_equal(digests: &Digests) -> bool {
    digests
        .values()
        .all(|digest| Some(digest) == digests.values().next())
}

/// Compares `voters` while etcd takes writes. `voter_count` includes the voters that cannot be asked.
pub async fn compare(
    dialler: &Dialler,
    voters: &[Voter<'_>],
    voter_count: usize,
    limit: Duration,
) -> Verdict {
    match voters {
        [(_, only)] if voter_count == 1 => {
            return Verdict {
                agreeing: [only.member_id].into(),
                ..Verdict::default()
            };
        }
        [] | [_] => return Verdict::default(),
        _ => {}
    }
    // The first voter sets the revision. It must not be one that has lost its last writes, or those would not be compared.
    let mut voters = voters.to_vec();
    voters.sort_by_key(|(_, report)| Reverse(report.revision));

    let mut earlier = Verdict::default();
    for _ in 0..ROUNDS {
        let mut digests = request_digests(dialler, &voters, limit).await;
        let complete = keep_comparable(&mut digests);
        let digests = digests.into_iter().collect();
        let verdict = Verdict::of(&digests, voter_count);
        if complete && (are_equal(&digests) || verdict == earlier) {
            return verdict;
        }
        earlier = verdict;
    }
    Verdict {
        agreeing: earlier.agreeing,
        ..Verdict::default()
    }
}

/// Compares `voters` that have all applied a CORRUPT alarm. Their data stands still, and they serve no client.
pub async fn compare_under_alarm(
    dialler: &Dialler,
    voters: &[Voter<'_>],
    voter_count: usize,
) -> Verdict {
    let mut requests = Vec::new();
    for (endpoint, report) in voters {
        requests.push(async move {
            Some((
                report.member_id,
                dialler.digest(endpoint, None, SCAN).await.ok()?,
            ))
        });
    }
    Verdict::of(
        &join_all(requests).await.into_iter().flatten().collect(),
        voter_count,
    )
}

/// Asks each voter for its hash at the revision that the first one has reached.
async fn request_digests(
    dialler: &Dialler,
    voters: &[Voter<'_>],
    limit: Duration,
) -> Vec<(u64, Digest)> {
    let mut digests: Vec<(u64, Digest)> = Vec::new();
    for (endpoint, report) in voters {
        let first = digests.first().map(|(_, digest)| *digest);
        if let Ok(digest) = request_digest(dialler, endpoint, first, limit).await {
            digests.push((report.member_id, digest));
        }
    }
    digests
}

async fn request_digest(
    dialler: &Dialler,
    member: &Endpoint,
    first: Option<Digest>,
    limit: Duration,
) -> Result<Digest, EtcdError> {
    // This is a linearizable read, so afterwards the member cannot differ for being behind.
    dialler.member_list(member).await?;
    // For the revision of a compaction, etcd answers with a hash that it remembers, and does not read its data.
    let Some(first) = first.filter(|first| first.revision != first.compacted) else {
        return dialler.digest(member, None, limit).await;
    };
    match dialler.digest(member, Some(first.revision), limit).await {
        // Either it has lost writes and never reached that revision, or it has compacted it since.
        Err(EtcdError::Refused {
            code: tonic::Code::OutOfRange,
            ..
        }) => dialler.digest(member, None, limit).await,
        answer => answer,
    }
}

/// Drops the digests that may differ from the first for a write or a compaction in between. Returns whether all are left.
fn keep_comparable(digests: &mut Vec<(u64, Digest)>) -> bool {
    let Some((_, first)) = digests.first().copied() else {
        return true;
    };
    let count = digests.len();
    digests.retain(|(_, digest)| {
        digest.compacted == first.compacted && digest.revision <= first.revision
    });
    digests.len() == count
}

/// What decides whether a cluster is due for a comparison.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Situation {
    /// The healthy voters by id, each with the number of our connection to it. That changes when the member restarts.
    pub connections: BTreeMap<u64, Option<u64>>,
    /// A name for each change that must not go ahead on wrong data, such as a learner that is about to copy the leader.
    pub changes: BTreeSet<String>,
    /// The size of the largest database, without its free pages.
    pub bytes: u64,
}

/// The last comparison of a cluster. Losing it costs one more.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    pub at: Timestamp,
    pub situation: Situation,
    pub verdict: Verdict,
    /// How many comparisons in a row have left a healthy voter out.
    pub failures: u32,
}

impl Comparison {
    pub fn is_due(&self, situation: &Situation, now: Timestamp) -> bool {
        let wait = self
            .early_wait(situation)
            .unwrap_or_else(|| period(situation));
        self.has_missed_a_change(situation) || now.duration_since(self.at).abs() >= wait
    }

    pub fn has_missed_a_change(&self, situation: &Situation) -> bool {
        !situation.changes.is_subset(&self.situation.changes)
    }

    /// Returns when the next comparison is due, if that is sooner than usual.
    pub fn deadline(&self, situation: &Situation) -> Option<Timestamp> {
        self.at.checked_add(self.early_wait(situation)?).ok()
    }

    /// Whether the comparison has failed, and another attempt is worth waiting for.
    pub fn is_awaited(&self) -> bool {
        (1..=AWAITED_ATTEMPTS).contains(&self.failures)
    }

    fn early_wait(&self, situation: &Situation) -> Option<SignedDuration> {
        let voters_changed = situation.connections != self.situation.connections;
        let mut waits = Vec::new();
        if self.failures > 0 {
            waits.push(RETRY * (1 << (self.failures - 1).min(16)));
        }
        if voters_changed || self.verdict.split {
            waits.push(minimum_interval(situation));
        }
        // A voter that has come back may decide it.
        if voters_changed && self.verdict.split {
            waits.push(RETRY);
        }
        waits
            .into_iter()
            .min()
            .filter(|wait| *wait < period(situation))
    }
}

/// Returns the least time between two comparisons that a restart can bring about: ten seconds, and one more for each MiB.
fn minimum_interval(situation: &Situation) -> SignedDuration {
    const LONGEST: u64 = 6 * 3600;
    SignedDuration::from_secs((10 + (situation.bytes >> 20)).min(LONGEST) as i64)
}

fn period(situation: &Situation) -> SignedDuration {
    SHORTEST_PERIOD.max(minimum_interval(situation) * 4)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIGEST: Digest = Digest {
        revision: 9,
        compacted: 3,
        hash: 0,
    };

    /// Takes a letter for each voter, which is its hash, or a dash if it gave none. Returns the voters that differ.
    fn differing_voters(hashes: &str) -> Result<Vec<u64>, &'static str> {
        let digest = |(id, hash): (u64, u8)| {
            (
                id,
                Digest {
                    hash: hash.into(),
                    ..DIGEST
                },
            )
        };
        let digests = (1..)
            .zip(hashes.bytes())
            .filter(|(_, hash)| *hash != b'-')
            .map(digest)
            .collect();
        match Verdict::of(&digests, hashes.len()) {
            verdict if verdict.split => Err("split"),
            verdict if verdict.agreeing.is_empty() => Err("too few"),
            verdict => Ok(verdict.differing.into_iter().collect()),
        }
    }

    #[test]
    fn only_a_majority_of_all_voters_can_tell_who_is_wrong() {
        assert_eq!(
            ["a", "aaa", "a-a"].map(differing_voters),
            [const { Ok(Vec::new()) }; 3]
        );
        assert_eq!(
            ["baa", "aabca"].map(differing_voters),
            [Ok(vec![1]), Ok(vec![3, 4])]
        );
        assert_eq!(
            ["ab", "abc", "ab-", "aab--", "aabb"].map(differing_voters),
            [const { Err("split") }; 5]
        );
        assert_eq!(
            ["---", "a--", "aa---"].map(differing_voters),
            [const { Err("too few") }; 3]
        );
    }

    #[test]
    fn a_write_or_a_compaction_in_between_is_no_difference_but_a_lost_write_is() {
        let kept = |other: Digest| {
            let mut digests = vec![(1, DIGEST), (2, other)];
            (keep_comparable(&mut digests), digests.len())
        };
        assert_eq!(
            kept(Digest {
                compacted: 8,
                hash: 1,
                ..DIGEST
            }),
            (false, 1)
        );
        assert_eq!(
            kept(Digest {
                revision: 10,
                hash: 1,
                ..DIGEST
            }),
            (false, 1)
        );
        assert_eq!(
            kept(Digest {
                revision: 8,
                hash: 1,
                ..DIGEST
            }),
            (true, 2)
        );
    }

    fn settled(mebibytes: u64) -> Situation {
        Situation {
            connections: [(1, Some(7))].into(),
            changes: [].into(),
            bytes: mebibytes << 20,
        }
    }

    /// The seconds from a comparison until the next is due.
    fn wait(last: &Comparison, situation: &Situation) -> i64 {
        (0..)
            .find(|seconds| last.is_due(situation, last.at + SignedDuration::from_secs(*seconds)))
            .unwrap()
    }

    #[test]
    fn a_larger_database_is_read_more_seldom_even_if_members_keep_restarting() {
        for (mebibytes, usual, after_restart) in [
            (0, 540, 10),
            (1024, 4136, 1034),
            (u64::MAX >> 20, 86_400, 21_600),
        ] {
            let last = Comparison {
                situation: settled(mebibytes),
                ..Comparison::default()
            };
            assert_eq!(
                (wait(&last, &last.situation), last.deadline(&last.situation)),
                (usual, None)
            );
            let restarted = Situation {
                connections: [(1, Some(8))].into(),
                ..settled(mebibytes)
            };
            assert_eq!(wait(&last, &restarted), after_restart);
            assert!(last.deadline(&restarted).is_some());
        }
    }

    #[test]
    fn a_change_of_membership_is_compared_at_once_and_only_once() {
        let joining = Situation {
            changes: ["learner".into()].into(),
            ..settled(1024)
        };
        assert_eq!(
            wait(
                &Comparison {
                    situation: settled(1024),
                    ..Comparison::default()
                },
                &joining
            ),
            0
        );
        let last = Comparison {
            situation: joining,
            ..Comparison::default()
        };
        assert_eq!(
            [wait(&last, &last.situation), wait(&last, &settled(1024))],
            [4136; 2]
        );
    }

    #[test]
    fn failures_back_off_and_stop_holding_up_membership() {
        let after = |failures| {
            let last = Comparison {
                situation: settled(1),
                failures,
                ..Comparison::default()
            };
            (wait(&last, &last.situation), last.is_awaited())
        };
        assert_eq!(
            [0, 1, 4, 5, u32::MAX].map(after),
            [
                (540, false),
                (5, true),
                (40, true),
                (80, false),
                (540, false)
            ]
        );
    }
}
