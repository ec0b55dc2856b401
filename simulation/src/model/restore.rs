//! Snapshots: what is in one, which hosts offer one, and what etcdutl makes of it.

use std::collections::{BTreeMap, BTreeSet};

use quorate::etcd::member::Alarm;

use super::etcd::{Etcd, Version};
use super::{MINUTE, World};

/// How long `bootstrap/rescue.sh` waits.
pub const RESCUE_DELAY: i64 = 2 * MINUTE;

#[derive(Clone, Debug)]
pub struct SnapshotData {
    pub version: Version,
    pub revision: i64,
    /// The host that it comes straight from, if any.
    pub survivor: Option<String>,
    keys: BTreeMap<String, String>,
    alarms: BTreeSet<Alarm>,
    bytes: u64,
}

impl SnapshotData {
    /// Returns a snapshot of a cluster that Quorate has never seen.
    pub fn plain(version: Version) -> Self {
        Self {
            version,
            revision: 7,
            survivor: None,
            keys: [].into(),
            alarms: [].into(),
            bytes: 1 << 20,
        }
    }
}

impl World {
    /// Returns the data of the member on a host.
    pub fn data_on(&self, at: usize) -> Option<SnapshotData> {
        let etcd = &self.clusters[self.hosts[at].member_ref?.0];
        let member = self.member_of(&self.hosts[at])?;
        let keys = etcd.keys.clone();
        let alarms = etcd.alarms.clone();
        Some(SnapshotData {
            version: member.version,
            revision: etcd.revision(member),
            survivor: Some(self.hosts[at].name.clone()),
            keys,
            alarms,
            bytes: etcd.bytes,
        })
    }

    pub fn offer(&self, at: usize) -> Option<SnapshotData> {
        let host = &self.hosts[at];
        let waits = self.member_of(host).is_some_and(|member| {
            member.running && !member.serving && host.rescued == Some(member.connected_at)
        });
        if waits { self.data_on(at) } else { None }
    }
}

impl Etcd {
    pub(super) fn restore(&mut self, data: &SnapshotData, floor: i64) {
        self.keys = data.keys.clone();
        self.alarms = data.alarms.clone();
        self.bytes = data.bytes;
        self.recovered_from = data.survivor.clone().map(|host| (host, data.revision));
        self.revision_bump = floor.max(data.revision);
    }
}
