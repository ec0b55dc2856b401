//! One etcd cluster: who leads, and who has which part of the log. `requests` has what it answers.
//!
//! There is one member list, and not one for each member. A member that is out of touch answers nothing that needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use quorate::etcd::member::Alarm;

use super::Time;
pub use super::requests::{Refusal, TIMED_OUT};
use crate::random::Random;

/// The log starts this long, so that a learner can have nine tenths of it and still be far behind.
pub const FIRST_INDEX: u64 = 100_000;

/// The minor and patch numbers of etcd 3.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let (minor, patch) = text
            .trim()
            .trim_start_matches('v')
            .strip_prefix("3.")?
            .split_once('.')?;
        Some(Self(minor.parse().ok()?, patch.parse().ok()?))
    }

    /// Returns whether etcd supports a member of version `new` beside one of this version, as its upgrade guides say.
    pub fn may_be_joined_by(self, new: Self) -> bool {
        let is_upgradable = self >= Self(6, 11) || (Self(5, 32)..Self(6, 0)).contains(&self);
        new.0 == self.0 || (new.0 == self.0 + 1 && is_upgradable)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "3.{}.{}", self.0, self.1)
    }
}

#[derive(Clone)]
pub struct Member {
    pub id: u64,
    pub name: String,
    /// Whether the member list shows its name.
    pub published: bool,
    pub address: IpAddr,
    pub learner: bool,
    pub version: Version,
    pub running: bool,
    /// Members reach each other if they are in the same partition.
    pub partition: u8,
    /// When it last started or changed its partition.
    pub connected_at: Time,
    /// A member serves clients once it has been in touch with a leader since it started.
    pub serving: bool,
    /// The member that it takes for the leader. That lasts a moment after it has lost touch.
    pub known_leader: u64,
    pub term: u64,
    pub stored: u64,
    /// How many entries a learner has yet to receive, or a voter to apply.
    pub lag: u64,
    /// The bytes of its file that are free.
    pub free_bytes: u64,
    /// Whether it is defragmenting. It votes meanwhile, and answers no client.
    pub defragmenting: bool,
    /// Since when its data is not what was written.
    pub diverged: Option<Time>,
}

impl Member {
    pub fn applied(&self) -> u64 {
        if self.learner {
            self.stored
        } else {
            self.stored.saturating_sub(self.lag)
        }
    }
}

#[derive(Clone, Default)]
pub struct Etcd {
    pub id: u64,
    pub token: String,
    pub members: Vec<Member>,
    pub leader: u64,
    pub term: u64,
    pub index: u64,
    /// The cluster version's minor number.
    pub minor: u32,
    pub keys: BTreeMap<String, String>,
    /// The index at which the formation key was written.
    pub marked: u64,
    /// The roles, by the follower that added each.
    pub roles: BTreeMap<String, String>,
    pub alarms: BTreeSet<Alarm>,
    /// The size of the present keys.
    pub bytes: u64,
    /// The size of their earlier revisions.
    pub old_revision_bytes: u64,
    /// What a restore has added to its revisions.
    pub revision_bump: i64,
    /// The host whose data a restore has started from, and the revision of that data.
    pub recovered_from: Option<(String, i64)>,
    ids: Random,
}

impl Etcd {
    pub fn new(token: &str, founders: &[(String, IpAddr)], version: Version) -> Self {
        let mut ids = Random(
            token
                .bytes()
                .fold(0, |hash, byte| Random(hash ^ u64::from(byte)).next()),
        );
        let id = ids.next();
        let token = token.into();
        let mut etcd = Self {
            id,
            token,
            ids,
            index: FIRST_INDEX,
            minor: version.0,
            bytes: 1 << 20,
            ..Self::default()
        };
        for (name, address) in founders {
            let member = etcd.add_learner(*address);
            member.name = name.clone();
            member.published = true;
            member.learner = false;
            member.lag = 0;
            member.stored = FIRST_INDEX;
            member.version = version;
        }
        etcd
    }

    /// Adds a learner that has not started.
    pub(super) fn add_learner(&mut self, address: IpAddr) -> &mut Member {
        self.members.push_mut(Member {
            // Short, for the sake of traces.
            id: (self.ids.next() >> 32).max(1),
            name: String::new(),
            published: false,
            address,
            learner: true,
            version: Version(self.minor, 0),
            running: false,
            partition: 0,
            connected_at: 0,
            serving: false,
            known_leader: 0,
            term: 0,
            stored: 0,
            lag: FIRST_INDEX / 2,
            free_bytes: 0,
            defragmenting: false,
            diverged: None,
        })
    }

    /// Takes a member that is behind one stage further.
    pub(super) fn catch_up(&mut self, id: u64) {
        let leaders_damage = self.member(self.leader).and_then(|leader| leader.diverged);
        let Some(member) = self.member_mut(id) else {
            return;
        };
        if member.lag <= 5000 {
            member.lag = 0;
            return;
        }
        // At this stage etcd would promote a learner, though it is far from serving.
        member.lag = 3000;
        if member.learner {
            // It has been sent the leader's copy.
            member.diverged = leaders_damage;
        }
    }

    pub fn revision(&self, member: &Member) -> i64 {
        self.revision_bump + member.applied() as i64
    }

    pub fn file_bytes(&self, member: &Member) -> u64 {
        self.bytes + self.old_revision_bytes + member.free_bytes
    }

    pub fn member(&self, id: u64) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn member_mut(&mut self, id: u64) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.id == id)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.learner)
    }

    pub fn in_touch(&self, member: &Member) -> bool {
        member.running
            && self
                .member(self.leader)
                .is_some_and(|leader| leader.partition == member.partition)
    }

    pub fn peers(&self, id: u64) -> BTreeSet<u64> {
        let partition = self.member(id).map(|member| member.partition);
        let peers = self.members.iter().filter(|member| {
            member.id != id && member.running && Some(member.partition) == partition
        });
        peers.map(|member| member.id).collect()
    }

    pub fn set_process(&mut self, id: u64, running: bool, partition: u8, now: Time) {
        if let Some(member) = self
            .member_mut(id)
            .filter(|member| (member.running, member.partition) != (running, partition))
        {
            member.running = running;
            member.partition = partition;
            member.connected_at = now;
            if !running {
                member.serving = false;
                member.known_leader = 0;
                member.defragmenting = false;
            }
        }
    }

    /// Returns whether more than half the voters run, reach this one, and have no more of the log than it has.
    fn could_lead(&self, member: &Member) -> bool {
        let votes = self.voters().filter(|other| {
            other.running && other.partition == member.partition && other.stored <= member.stored
        });
        member.running && !member.learner && 2 * votes.count() > self.voters().count()
    }

    pub fn candidates(&self) -> Vec<u64> {
        self.voters()
            .filter(|member| self.leader == 0 && self.could_lead(member))
            .map(|member| member.id)
            .collect()
    }

    pub fn make_leader(&mut self, id: u64) {
        self.leader = id;
        self.term += 1;
        // What the new leader lacks is gone.
        self.index = self.member(id).map_or(0, |member| member.stored);
        self.replicate();
    }

    /// Deposes a leader that has lost its quorum, or else brings all whom it reaches up to date.
    pub fn replicate(&mut self) {
        let Some(partition) = self
            .member(self.leader)
            .filter(|leader| self.could_lead(leader))
            .map(|leader| leader.partition)
        else {
            self.leader = 0;
            return;
        };
        for member in self
            .members
            .iter_mut()
            .filter(|member| member.running && member.partition == partition)
        {
            member.serving = true;
            member.published = true;
            member.known_leader = self.leader;
            member.term = self.term;
            member.stored = if member.learner {
                self.index - member.lag
            } else {
                self.index
            };
        }
    }

    /// Makes a client's write, if the cluster takes writes. Returns the index that the client is told is safe.
    pub fn write(&mut self) -> Option<u64> {
        if self.leader == 0 || !self.alarms.is_empty() {
            return None;
        }
        self.index += 1;
        self.replicate();
        Some(self.index)
    }

    /// Returns whether a member of this version can join. It must be of the cluster's minor version or the next.
    pub fn admits(&self, version: Version) -> bool {
        (self.minor..=self.minor + 1).contains(&version.0)
    }

    /// Returns the cluster version that is due, once every member runs a later one.
    pub fn upgrade(&self) -> Option<u32> {
        self.members
            .iter()
            .map(|member| member.version.0)
            .min()
            .filter(|minor| self.leader != 0 && *minor > self.minor)
    }
}
