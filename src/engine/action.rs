//! What a plan consists of.

use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::maintenance::space::Attempt;
use crate::api::backup::EtcdSnapshot;
use crate::api::names::ClusterSecret;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::enrolment::Restoration;
use crate::etcd::member::Change;
use crate::objects::Handle;
use crate::transfer::job::TransferJob;

/// One step of a controller. It can be repeated, and a crash between its operations is harmless.
///
/// A controller that has operations of its own puts them beside the engine's, in its own `Op`.
pub struct Action<Op = Operation> {
    /// The kind of action in one word, which is also the reason of its event.
    pub reason: &'static str,
    /// What the action does, as a command without a full stop.
    pub description: String,
    /// Whether a user would want an event for the action.
    pub is_notable: bool,
    /// Whether the object may be Ready while the action is due.
    pub is_background: bool,
    pub backoff: BackoffScope,
    /// The operations in order. An action that cannot be taken has an error here, and so fails in
    /// the open like any other.
    pub operations: Result<Vec<Op>, NotObserved>,
}

/// Which actions wait after one has failed.
#[derive(Clone, Copy, PartialEq)]
pub enum BackoffScope {
    /// All actions with the same reason wait.
    Reason,
    /// Only the action with the same description waits.
    Description,
    /// All actions with the same reason wait. The action also clears up after others, whose
    /// back-off lasts meanwhile.
    CleanUp,
}

/// A plan has asked for something that needs what was not observed. That is a bug, and still no
/// reason to stop the manager.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the plan needs {0}, which was not observed")]
pub struct NotObserved(pub &'static str);

/// Turns a missing observation into an error that names it.
pub fn required<T>(value: Option<T>, what: &'static str) -> Result<T, NotObserved> {
    value.ok_or(NotObserved(what))
}

/// One request, or a few that belong together. A change to an object holds only if the object is
/// still as it was observed.
pub enum Operation {
    Patch(Handle, Value),
    PatchStatus(Handle, Value),
    Delete(Handle),
    CreateSecret(Box<Secret>),
    CreateSnapshot(Box<EtcdSnapshot>),
    /// Generate a CA or the service accounts' keys, and create this Secret with them.
    CreateKeys(ClusterSecret, Box<Secret>),
    AddCa(Box<NewCa>),
    Etcd(Endpoint, Change),
    /// Note the attempt, and then have the host's member defragment its database.
    Defragment {
        host: String,
        member: Endpoint,
        attempt: Attempt,
    },
    /// Start a background transfer under this id.
    Transfer(String, TransferJob),
    Host(HostOperation),
}

/// A CA to generate, and to trust beside the ones that a Secret has.
pub struct NewCa {
    /// The Secret whose kind of key, and whose name for its CA, the new one has.
    pub like: ClusterSecret,
    pub secret: Handle,
    /// The certificates that the Secret has so far.
    pub bundle: String,
    /// The rotation's state, which the same write stores.
    pub rotation: Value,
}

/// What each back end does to its hosts in its own way.
pub enum HostOperation {
    Create {
        failure_domain: Option<String>,
    },
    /// Have these hosts start their members.
    Admit {
        hosts: Vec<String>,
        admission: Admission,
    },
    Stop {
        host: String,
        member_id: u64,
    },
    /// Have a host fetch and check its update, and change nothing yet.
    PrepareUpdate(String),
    UpdateInPlace(String),
    Delete(String),
    Release(String),
    /// Delete what is left of a host whose creation was cut short.
    CleanUp(String),
    Note(String, HostNote),
}

/// How a host's member finds its cluster on its first start.
pub struct Admission {
    /// The name and the peer URL of every member, the new one included.
    pub members: Vec<(String, String)>,
    pub formation_id: String,
    pub role: Role,
}

/// The part that a new member plays.
pub enum Role {
    Founder,
    Learner,
    /// The member starts as a cluster of one, on restored data.
    Restored(Restoration),
}

/// A fact about a host that must outlive the manager's process and the quorum.
#[derive(Clone, Copy)]
pub enum HostNote {
    /// The host's data differs from the majority's, and must not be copied anywhere.
    WrongData,
    /// The host is to be replaced at once.
    NeedsRemediation,
    Defragmentation(Attempt),
}

impl<Op> Action<Op> {
    /// Returns an action of one operation, for which no event is published.
    pub fn new(reason: &'static str, description: impl Into<String>, operation: Op) -> Self {
        Self::of_all(reason, description, Ok(vec![operation]))
    }

    /// Returns an action of one operation that the observations may not allow.
    pub fn attempt(
        reason: &'static str,
        description: impl Into<String>,
        operation: Result<Op, NotObserved>,
    ) -> Self {
        Self::of_all(
            reason,
            description,
            operation.map(|operation| vec![operation]),
        )
    }

    /// Returns an action of several operations.
    pub fn of_all(
        reason: &'static str,
        description: impl Into<String>,
        operations: Result<Vec<Op>, NotObserved>,
    ) -> Self {
        Self {
            reason,
            description: description.into(),
            is_notable: false,
            is_background: false,
            backoff: BackoffScope::Reason,
            operations,
        }
    }

    /// Has an event published once the action has been taken.
    pub fn notable(self) -> Self {
        Self {
            is_notable: true,
            ..self
        }
    }

    /// Keeps an action from turning Ready false, for one that becomes due when all is well.
    pub fn in_background(self) -> Self {
        Self {
            is_background: true,
            ..self
        }
    }

    pub fn with_backoff(self, backoff: BackoffScope) -> Self {
        Self { backoff, ..self }
    }

    /// Turns the operations into those of a controller that has more of them.
    pub fn widen<Wider: From<Op>>(self) -> Action<Wider> {
        Action {
            reason: self.reason,
            description: self.description,
            is_notable: self.is_notable,
            is_background: self.is_background,
            backoff: self.backoff,
            operations: self
                .operations
                .map(|all| all.into_iter().map(Wider::from).collect()),
        }
    }
}

impl Action {
    pub fn patch(
        reason: &'static str,
        object: Handle,
        patch: Value,
        description: impl Into<String>,
    ) -> Self {
        Self::new(reason, description, Operation::Patch(object, patch))
    }

    pub fn delete(reason: &'static str, object: Handle, description: impl Into<String>) -> Self {
        Self::new(reason, description, Operation::Delete(object))
    }

    pub fn note(
        reason: &'static str,
        host: &str,
        note: HostNote,
        description: impl Into<String>,
    ) -> Self {
        Self::new(
            reason,
            description,
            Operation::Host(HostOperation::Note(host.into(), note)),
        )
    }
}
