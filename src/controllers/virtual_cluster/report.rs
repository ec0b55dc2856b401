//! What a VirtualCluster's status and events say. No I/O.

use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;

use super::record;
use crate::api::condition::{Cause, Conditions, Severity};
use crate::api::reason::Reason;
use crate::api::tenancy::{VirtualCluster, VirtualClusterStatus};
use crate::controllers::driver::StatusEvent;

pub const READY: &str = "Ready";
const PENDING: &str = "Pending";
const UPDATING: &str = "Updating";
const RUNNING: &str = "Running";
const ERROR: &str = "Error";

const MAX_NOTES: usize = 100;
const MAX_NOTE_BYTES: usize = 1024;

/// Something that was changed in a ClusterVersion's manifests, or that is amiss in them.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub topic: Topic,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Translated,
    NoVolume,
    /// The manifest may need a change that we cannot make.
    Unsure,
    Unused,
}

impl Topic {
    /// Returns the reason of the event for a note on this topic.
    pub fn reason(self) -> Reason {
        match self {
            Self::Translated => Reason::Translated,
            Self::NoVolume => Reason::EtcdHasNoVolume,
            Self::Unsure => Reason::NotTranslated,
            Self::Unused => Reason::UnusedFields,
        }
    }
}

impl Note {
    /// Returns the text, cut to the length that the status allows.
    pub fn line(&self) -> String {
        self.text[..self.text.floor_char_boundary(MAX_NOTE_BYTES)].into()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Running,
    /// The cluster works, and this pod of etcd is left outdated for this reason.
    EtcdOutdated(String, &'static str),
    /// What is being done or waited for.
    Busy(String),
    Deleting,
    Paused,
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    InvalidSpec(String),
    #[error("ClusterVersion {0} does not exist")]
    NoVersion(String),
    #[error("ClusterVersion {0}: {1}")]
    InvalidVersion(String, String),
    #[error("ClusterVersion {0} changes etcd's {1}, which would cost its data")]
    EtcdConflict(String, &'static str),
    #[error("{0}")]
    CannotBeChanged(String),
    #[error("Namespace {0} exists, and was not made for this VirtualCluster")]
    NamespaceTaken(String),
    #[error("Secret {0} cannot be used, and is never made anew: {1}")]
    Keys(&'static str, String),
    #[error(
        "Its data is lost, since {0}. Put the data back, or remove the annotation {annotation} to go on with an empty cluster",
        annotation = record::ANNOTATION
    )]
    DataLost(&'static str),
    #[error("Annotation {annotation} {0}", annotation = record::ANNOTATION)]
    Record(String),
    #[error("{0}")]
    Pod(String),
    #[error("{0}")]
    Step(String),
}

impl Failure {
    fn reason(&self) -> Reason {
        match self {
            Self::InvalidSpec(_) => Reason::InvalidSpec,
            Self::NoVersion(_) => Reason::ClusterVersionNotFound,
            Self::InvalidVersion(..) => Reason::InvalidClusterVersion,
            Self::EtcdConflict(..) => Reason::EtcdCannotChange,
            Self::CannotBeChanged(_) => Reason::CannotBeChanged,
            Self::NamespaceTaken(_) => Reason::NamespaceTaken,
            Self::Keys(..) => Reason::KeysUnusable,
            Self::DataLost(_) => Reason::DataLost,
            Self::Record(_) => Reason::RecordUnreadable,
            Self::Pod(..) => Reason::PodFailing,
            Self::Step(_) => Reason::StepFailed,
        }
    }
}

/// What a pass has found. Where `endpoint` or `notes` is absent, the status keeps its old value.
pub struct Report {
    pub state: State,
    pub namespace: Option<String>,
    pub endpoint: Option<String>,
    pub notes: Option<Vec<Note>>,
}

impl Report {
    pub fn new(state: State, namespace: Option<String>) -> Self {
        Self {
            state,
            namespace,
            endpoint: None,
            notes: None,
        }
    }

    pub fn status(&self, cluster: &VirtualCluster, now: Timestamp) -> VirtualClusterStatus {
        let old = cluster.status.clone().unwrap_or_default();
        let earlier = old.phase.as_deref().unwrap_or(PENDING);
        let busy = if [RUNNING, UPDATING].contains(&earlier) {
            UPDATING
        } else {
            PENDING
        };
        let info = |reason, message: &str| Cause::new(Severity::Info, reason, message);
        let (phase, cause) = match &self.state {
            State::Running => (RUNNING, info(Reason::Running, "Every component is ready.")),
            State::EtcdOutdated(pod, why) => (
                RUNNING,
                info(
                    Reason::EtcdOutdated,
                    &format!("Pod {pod} is outdated, and is left as it is: {why}."),
                ),
            ),
            State::Busy(what) => (busy, info(Reason::Provisioning, &format!("{what}."))),
            State::Deleting => (
                busy,
                info(Reason::Deleting, "Its namespace is being deleted."),
            ),
            State::Paused => (
                earlier,
                info(Reason::Paused, "This VirtualCluster is paused."),
            ),
            State::Failed(failure) => (
                ERROR,
                Cause::new(Severity::Error, failure.reason(), failure),
            ),
        };
        let lines = |notes: &Vec<Note>| notes.iter().take(MAX_NOTES).map(Note::line).collect();
        let mut new = VirtualClusterStatus {
            phase: Some(phase.into()),
            reason: Some(cause.reason.to_string()),
            message: Some(cause.message.clone()),
            cluster_namespace: self.namespace.clone(),
            endpoint: self.endpoint.clone().or(old.endpoint),
            notes: self.notes.as_ref().map_or(old.notes, lines),
            observed_generation: cluster.metadata.generation,
            conditions: old.conditions,
        };
        let not_ready = if phase == RUNNING { None } else { Some(cause) };
        Conditions::new(&mut new.conditions, now).set(READY, not_ready);
        new
    }

    /// Returns the events for a change to the status `new`. The old status lists the notes that
    /// have had their event, so none is repeated.
    pub fn events(&self, cluster: &VirtualCluster, new: &VirtualClusterStatus) -> Vec<StatusEvent> {
        let old = cluster.status.clone().unwrap_or_default();
        let mut events = Vec::new();
        for note in self.new_notes(&old) {
            let type_ = match note.topic {
                Topic::Translated => EventType::Normal,
                _ => EventType::Warning,
            };
            events.push(StatusEvent {
                type_,
                reason: note.topic.reason().to_string(),
                note: note.line(),
            });
        }
        // Ready stays true while a pod is held, so no condition warns of that.
        if matches!(self.state, State::EtcdOutdated(..))
            && new.message != old.message
            && let Some(message) = &new.message
        {
            events.push(StatusEvent {
                type_: EventType::Warning,
                reason: Reason::EtcdOutdated.to_string(),
                note: message.clone(),
            });
        }
        events
    }

    /// Returns the notes that `old` does not have.
    fn new_notes<'a>(&'a self, old: &'a VirtualClusterStatus) -> impl Iterator<Item = &'a Note> {
        self.notes
            .iter()
            .flatten()
            .take(MAX_NOTES)
            .filter(|note| !old.notes.contains(&note.line()))
    }
}
