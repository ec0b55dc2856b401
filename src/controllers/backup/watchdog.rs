//! Ends a transfer that endangers its member or holds up others.
//!
//! etcd keeps a read transaction open until it has sent a snapshot's last byte. Meanwhile it cannot
//! reuse the pages that writes free, so its file grows towards the quota, and a defragmentation
//! would stall it.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::slots::Ticket;
use crate::etcd::client::Dialler;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::member::NOSPACE;
use crate::snapshots::SnapshotError;

const MIB: u64 = 1 << 20;
const SAMPLE_PERIOD: Duration = Duration::from_millis(500);
/// A transfer is slow once it has taken this long, and another second for every `EXPECTED_RATE`
/// bytes that it has read.
const GRACE: Duration = Duration::from_secs(15);
const EXPECTED_RATE: u64 = 8 * MIB;
/// The member is read for this long at most, and another second for every `MIN_RATE` bytes of its
/// database.
const BASE_LIMIT: Duration = Duration::from_secs(300);
const MIN_RATE: u64 = MIB / 4;
/// A member that leaves this many requests in a row unanswered may be waiting for the transfer, as
/// a defragmentation does.
const MAX_UNANSWERED: u32 = 3;

/// How much of the snapshot the member has sent.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub bytes: u64,
    pub complete: bool,
}

/// The member's database when the transfer began.
pub struct Source {
    pub database_bytes: u64,
    pub quota_bytes: u64,
}

/// What is known of a transfer at one moment.
#[derive(Clone, Copy, Default)]
struct Sample {
    elapsed: Duration,
    progress: Progress,
    database_bytes: u64,
    out_of_space: bool,
    unanswered: u32,
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum StopReason {
    #[error("it took more than {0} minutes")]
    Deadline(u64),
    #[error(
        "the member's database grew towards its quota, as etcd reuses no space while it is being copied"
    )]
    Growth,
    #[error("etcd is out of space, and its member cannot be defragmented while it is being copied")]
    OutOfSpace,
    #[error("the member stopped answering while it was being copied")]
    Stalled,
    #[error("another namespace was waiting for its place")]
    GaveWay,
}

impl Sample {
    fn is_slow(&self) -> bool {
        self.elapsed > GRACE + Duration::from_secs(self.progress.bytes / EXPECTED_RATE)
    }
}

impl Source {
    /// Returns why the transfer has to end. It never completes otherwise.
    pub async fn watch(
        &self,
        dialler: &Dialler,
        member: &Endpoint,
        progress: watch::Receiver<Progress>,
        slot: &Ticket<'_>,
    ) -> SnapshotError {
        let start = Instant::now();
        let mut sample = Sample {
            database_bytes: self.database_bytes,
            ..Sample::default()
        };
        let stop = loop {
            sample.elapsed = start.elapsed();
            sample.progress = *progress.borrow();
            if slot.must_give_way(sample.is_slow()) {
                break StopReason::GaveWay;
            }
            if let Some(stop) = self.reason_to_stop(&sample) {
                break stop;
            }
            sleep(SAMPLE_PERIOD).await;
            if sample.progress.complete {
                continue;
            }
            match dialler.report(member).await {
                Ok(report) => {
                    sample.database_bytes = report.database_bytes;
                    sample.out_of_space = report.alarms.iter().any(|alarm| alarm.name == NOSPACE);
                    sample.unanswered = 0;
                }
                Err(_) => sample.unanswered += 1,
            }
        };
        SnapshotError::TooSlow(stop.to_string())
    }

    fn reason_to_stop(&self, sample: &Sample) -> Option<StopReason> {
        let reading_limit = BASE_LIMIT + Duration::from_secs(self.database_bytes / MIN_RATE);
        // Reading the file back may take as long again. The member is free by then.
        let limit = if sample.progress.complete {
            reading_limit * 2
        } else {
            reading_limit
        };
        if sample.elapsed > limit {
            Some(StopReason::Deadline(limit.as_secs() / 60))
        } else if sample.progress.complete {
            None
        } else if self.has_grown_too_far(sample) {
            Some(StopReason::Growth)
        } else if sample.is_slow() && sample.out_of_space {
            Some(StopReason::OutOfSpace)
        } else if sample.is_slow() && sample.unanswered >= MAX_UNANSWERED {
            Some(StopReason::Stalled)
        } else {
            None
        }
    }

    /// No transfer may use up more than half of the room that was left. A slow one may use none of
    /// the quota's last quarter, or its repeats would halve the room again and again.
    fn has_grown_too_far(&self, sample: &Sample) -> bool {
        let growth = sample.database_bytes.saturating_sub(self.database_bytes);
        let room = self.quota_bytes.saturating_sub(self.database_bytes);
        if growth == 0 || room == 0 {
            return false;
        }
        growth > room / 2 || (sample.is_slow() && sample.database_bytes > self.quota_bytes / 4 * 3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(database_mib: u64) -> Source {
        Source {
            database_bytes: database_mib * MIB,
            quota_bytes: 2000 * MIB,
        }
    }

    fn sample(seconds: u64, read_mib: u64, database_mib: u64) -> Sample {
        Sample {
            elapsed: Duration::from_secs(seconds),
            progress: Progress {
                bytes: read_mib * MIB,
                complete: false,
            },
            database_bytes: database_mib * MIB,
            ..Sample::default()
        }
    }

    #[test]
    fn a_transfer_ends_before_the_database_has_used_half_of_its_room() {
        assert_eq!(source(200).reason_to_stop(&sample(60, 10, 1100)), None);
        assert_eq!(
            source(200).reason_to_stop(&sample(60, 10, 1101)),
            Some(StopReason::Growth)
        );
        assert_eq!(
            source(200).reason_to_stop(&sample(2, 100, 1101)),
            Some(StopReason::Growth)
        );
    }

    #[test]
    fn repeats_of_a_slow_transfer_do_not_creep_up_to_the_quota_and_a_quick_one_still_finishes() {
        assert_eq!(source(1600).reason_to_stop(&sample(60, 10, 1600)), None);
        assert_eq!(
            source(1600).reason_to_stop(&sample(60, 10, 1601)),
            Some(StopReason::Growth)
        );
        assert_eq!(source(1600).reason_to_stop(&sample(20, 1500, 1650)), None);
    }

    #[test]
    fn only_a_slow_transfer_ends_for_a_member_that_is_full_or_stalled() {
        for (seconds, full, stalled) in [
            (5, None, None),
            (60, Some(StopReason::OutOfSpace), Some(StopReason::Stalled)),
        ] {
            assert_eq!(
                source(2000).reason_to_stop(&Sample {
                    out_of_space: true,
                    ..sample(seconds, 10, 2001)
                }),
                full
            );
            assert_eq!(
                source(100).reason_to_stop(&Sample {
                    unanswered: 3,
                    ..sample(seconds, 10, 100)
                }),
                stalled
            );
        }
    }

    #[test]
    fn the_deadline_grows_with_the_database_and_also_bounds_the_read_back() {
        assert_eq!(
            source(15).reason_to_stop(&sample(361, 10, 15)),
            Some(StopReason::Deadline(6))
        );
        assert_eq!(source(1000).reason_to_stop(&sample(361, 10, 1000)), None);
        let reading_back = |seconds| Sample {
            progress: Progress {
                bytes: 0,
                complete: true,
            },
            ..sample(seconds, 0, 1999)
        };
        assert_eq!(source(15).reason_to_stop(&reading_back(361)), None);
        assert_eq!(
            source(15).reason_to_stop(&reading_back(721)),
            Some(StopReason::Deadline(12))
        );
    }
}
