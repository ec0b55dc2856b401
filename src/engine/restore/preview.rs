//! What an EtcdRestore would do, for `quorate explain`. The checks are those that begin a restore,
//! except that no snapshot is read.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::intake::{self, CheckedSource};
use super::{Progress, RestoreRequest, old_cluster, request, snapshot, survivor};
use crate::api::backup::Moment;
use crate::api::condition::{Cause, Severity};
use crate::api::reason::Reason;
use crate::api::restore::Outcome;
use crate::engine::record::{RestoreSource, RestoreState};
use crate::engine::{Backend, EtcdState};
use crate::transfer::job::{HistorySelector, SnapshotSelector};

/// A time that outlasts any election.
const LONG_AGO: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, PartialEq)]
pub enum Preview {
    Finished,
    UnderWay,
    /// The restore would not begin until the user acts, or never.
    Refused(Cause),
    /// The restore would wait for something that is on its way.
    Waits(Cause),
    /// The restore would take these steps, each of which is a command without a full stop.
    Steps(Vec<String>),
}

/// How the state of the old cluster is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    /// The members have been probed.
    Probe,
    /// The members cannot be reached, and this is what the manager last reported.
    Status { has_quorum: bool },
}

/// A restore that has yet to begin, for a back end to describe its own steps.
pub struct PreviewedRestore<'a> {
    /// The state with which the restore would begin.
    pub state: &'a RestoreState,
    pub request: &'a RestoreRequest,
    /// The names of the hosts that the restore would replace.
    pub old_hosts: &'a [&'a str],
    pub evidence: Evidence,
    /// Whether the old cluster has a quorum.
    pub has_quorum: bool,
    /// Whether a snapshot of the old data would be taken.
    pub saves_old_data: bool,
    pub now: Timestamp,
}

/// Says what the request would do. `has_store` is whether the cluster has a `spec.backup`.
pub fn preview(
    backend: &dyn Backend,
    request: &RestoreRequest,
    evidence: Evidence,
    has_store: bool,
    now: Timestamp,
) -> Preview {
    let etcd = backend.etcd();
    if let Some(outcome) = request.object.outcome() {
        return ending(outcome);
    }
    if request::is_active(etcd, request) || request::has_switched(etcd, request) {
        return Preview::UnderWay;
    }
    if let Some(cause) = request::refusal(etcd, request) {
        return Preview::Refused(cause);
    }
    if request::active(etcd).is_some() {
        return ending(Outcome::Overlapped);
    }
    let has_quorum = match evidence {
        Evidence::Probe => old_cluster::has_quorum(etcd),
        Evidence::Status { has_quorum } => has_quorum,
    };
    let outline = Outline {
        backend,
        etcd,
        request,
        evidence,
        has_quorum,
        has_store,
        now,
    };
    match outline.steps() {
        Ok(steps) => Preview::Steps(steps),
        Err(Progress { cause, .. }) if cause.reason == Reason::QuorumPresent => {
            ending(Outcome::Needless)
        }
        Err(Progress { cause, .. }) if cause.severity == Severity::Info => Preview::Waits(cause),
        Err(Progress { cause, .. }) => Preview::Refused(cause),
    }
}

fn ending(outcome: Outcome) -> Preview {
    request::why_it_ended(outcome).map_or(Preview::Finished, Preview::Refused)
}

/// A request that has yet to begin.
struct Outline<'a> {
    backend: &'a dyn Backend,
    etcd: &'a EtcdState,
    request: &'a RestoreRequest,
    evidence: Evidence,
    has_quorum: bool,
    has_store: bool,
    now: Timestamp,
}

impl Outline<'_> {
    /// Returns the steps. The error is what keeps the restore from beginning.
    fn steps(&self) -> Result<Vec<String>, Progress> {
        self.check()?;
        let (first_step, source) = self.source()?;
        let mut state = intake::initial_state(self.etcd, self.request, source, self.now);
        // By the time of the fence, a cluster that has no leader now has had none for long.
        state.leaderless_since = Some(self.now - LONG_AGO);
        let old: Vec<_> = self
            .etcd
            .hosts()
            .map(|host| host.name())
            .filter(|name| state.is_old(name))
            .collect();
        let saves_old_data = snapshot::should_save_old_data(
            self.etcd,
            &state,
            Some(self.request),
            self.has_store,
            self.has_quorum,
        );
        let previewed = PreviewedRestore {
            state: &state,
            request: self.request,
            old_hosts: &old,
            evidence: self.evidence,
            has_quorum: self.has_quorum,
            saves_old_data,
            now: self.now,
        };

        let mut steps = vec![first_step];
        let count = self.backend.hosts_before_switch();
        let noun = self.etcd.platform().noun();
        steps.push(match count {
            1 => format!("Create a {noun}, and send the data to it"),
            _ => format!("Create {count} {noun}s, and send the data to the first that comes up"),
        });
        if saves_old_data {
            steps.push("Take a snapshot of the data that is to be overwritten".into());
        }
        if !old.is_empty() {
            let position = if self.backend.fences_before_delivery(&state) {
                1
            } else {
                steps.len()
            };
            steps.insert(position, self.backend.describe_fence(&previewed));
        }
        let replicas = self.etcd.membership.replicas;
        steps.push(format!(
            "Switch to the restored cluster, whose size is to be {replicas}"
        ));
        if !old.is_empty() {
            steps.extend(self.backend.describe_retirement(&previewed));
        }
        Ok(steps)
    }

    fn check(&self) -> Result<(), Progress> {
        let pending = request::pending(self.etcd);
        if pending.len() > 1 {
            return Err(intake::conflict(&pending));
        }
        intake::check_cluster(self.etcd, self.request, self.has_quorum)?;
        let Some(obstacle) = self.backend.restore_obstacle(self.request) else {
            return Ok(());
        };
        // The manager has an image and a route of its own.
        match obstacle.cause.reason {
            Reason::ImageUnknown => Ok(()),
            Reason::EtcdUnreachable if self.evidence != Evidence::Probe => Ok(()),
            _ => Err(obstacle),
        }
    }

    /// Returns the step that gets the data, and the source as far as it is known.
    fn source(&self) -> Result<(String, CheckedSource), Progress> {
        let (step, source) = match &self.request.snapshot {
            Some(Ok((store, selector))) => {
                let (name, key) = match selector {
                    SnapshotSelector::Key(key) => (format!("the snapshot {key}"), key.clone()),
                    SnapshotSelector::Moment(history, at) => {
                        let whose = match history {
                            HistorySelector::OfCluster { cluster, .. } => {
                                format!("of Cluster {cluster}")
                            }
                            HistorySelector::OfSnapshot(key) => format!("that has {key}"),
                        };
                        let moment = match at {
                            Moment::Latest => "its last write".into(),
                            Moment::Revision(revision) => format!("revision {revision}"),
                            Moment::Time(time) => time.to_string(),
                        };
                        let name = format!("the backup {whose} up to {moment}");
                        (name, String::new())
                    }
                };
                let step = format!(
                    "Read {name}, and stop if it is missing, damaged or from a later minor version of etcd"
                );
                let store = Box::new(store.clone());
                (
                    step,
                    RestoreSource::Snapshot {
                        store,
                        key,
                        replay: None,
                    },
                )
            }
            None if self.evidence != Evidence::Probe => {
                let named = survivor::named_by(self.request);
                let step = format!(
                    "Take the data of {}, which may lack the last writes",
                    named.unwrap_or("the survivor with the highest revision")
                );
                let host = named.unwrap_or_default().into();
                (step, RestoreSource::Survivor { host })
            }
            _ => {
                let checked = intake::check_source(self.etcd, self.request, self.now)?;
                let revision = checked
                    .revision
                    .map(|revision| format!(" at revision {revision}"));
                let step = format!(
                    "Take the data of {}{}, which may lack the last writes",
                    checked.source.name(),
                    revision.unwrap_or_default()
                );
                return Ok((step, checked));
            }
        };
        intake::check_version(self.etcd, None)?;
        Ok((
            step,
            CheckedSource {
                source,
                revision: None,
                version: None,
            },
        ))
    }
}
