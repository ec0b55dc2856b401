//! The jobs of a `TransferTask`, and their results.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::backup::{Lineage, Moment, Store};
use crate::api::condition::Cause;
use crate::etcd::endpoint::Endpoint;

/// A snapshot in a store.
#[derive(Clone, Debug, PartialEq)]
pub enum SnapshotSelector {
    Key(String),
    /// A moment in an etcd's history.
    Moment(HistorySelector, Moment),
}

#[derive(Clone, Debug, PartialEq)]
pub enum HistorySelector {
    OfCluster {
        cluster: String,
        lineage: Lineage,
        /// When the restore was asked for.
        requested: Timestamp,
    },
    /// The history that the snapshot with this key is part of.
    OfSnapshot(String),
}

#[derive(Clone)]
pub enum TransferSource {
    /// A snapshot's key, and the changes that are to be replayed onto it.
    Store(Box<Store>, String, Option<Replay>),
    /// A member that runs.
    Member(Endpoint),
    /// A host whose etcd does not answer.
    OfferedData(Endpoint),
}

#[derive(Clone)]
pub enum TransferJob {
    Check(Box<Store>, SnapshotSelector),
    Deliver(TransferSource, Endpoint),
}

/// What a check has found. Only a snapshot's manifest tells its etcd version and revision.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    pub key: String,
    pub etcd_version: Option<String>,
    pub revision: Option<i64>,
    pub replay: Option<Replay>,
}

/// The last of the changes that a restore takes from a continuous backup.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    pub revision: i64,
    pub time: Timestamp,
}

/// The status of the latest job.
#[derive(Clone, Debug, Default)]
pub struct TransferStatus {
    /// The id that all attempts at one job share.
    pub id: String,
    pub running: bool,
    /// The last attempt that has ended, and when.
    pub last: Option<(Result<Findings, Cause>, Timestamp)>,
}

impl TransferStatus {
    /// Records that an attempt has begun. The last result is kept only if it was of the same job.
    pub fn begin_attempt(&mut self, id: String) {
        if self.id != id {
            self.last = None;
        }
        self.id = id;
        self.running = true;
    }

    pub fn end_attempt(&mut self, result: Result<Findings, Cause>, now: Timestamp) {
        self.running = false;
        self.last = Some((result, now));
    }
}
