//! Why a snapshot could not be stored or read.

use std::io;

use super::changes::Point;
use crate::api::backup::lineage::AmbiguousSnapshot;
use crate::api::reason::Reason;
use crate::etcd::error::EtcdError;
use crate::objects::ApiError;

/// A failure to store or read a snapshot. The message is stable while the cause is, so it can
/// appear in a status. It quotes no key and no server's answer.
#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0} cannot be reached: {1}")]
    Unreachable(String, String),
    #[error("{0} refuses the request: {1}")]
    Refused(String, String),
    #[error(
        "{0} belongs to another namespace of the same name, such as one that was deleted. An administrator can give it to \
         this one with quorate snapshot hand-over"
    )]
    NotOurFolder(String),
    #[error("the transfer was too slow, and was stopped because {0}")]
    TooSlow(String),
    #[error(transparent)]
    Ambiguous(#[from] AmbiguousSnapshot),
    #[error("there is no {0}")]
    Missing(String),
    #[error("the snapshot is damaged: {0}")]
    Corrupt(String),
    #[error("{0}. The last moment before that which can be had is {1}")]
    BrokenChain(String, Point),
    #[error(
        "the oldest snapshot that leads there is already at revision {0}, which is the first that can be had"
    )]
    TooEarly(i64),
    #[error(
        "that moment is after the last write in the store, which is {0}. Ask for that revision, or for latest"
    )]
    TooLate(Point),
    #[error("the snapshot is encrypted, and {0}")]
    WrongKey(&'static str),
    #[error(transparent)]
    Etcd(#[from] EtcdError),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("the transfer was cut short")]
    Interrupted,
}

impl SnapshotError {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Invalid(_) => Reason::InvalidStore,
            Self::Unreachable(..) => Reason::StoreUnreachable,
            Self::Refused(..) => Reason::StoreRefused,
            Self::NotOurFolder(_) => Reason::FolderNotOwned,
            Self::TooSlow(_) => Reason::StoreTooSlow,
            Self::Ambiguous(_) => Reason::AmbiguousSnapshot,
            Self::Missing(_) => Reason::SnapshotNotFound,
            Self::Corrupt(_) => Reason::SnapshotCorrupt,
            Self::BrokenChain(..) | Self::TooEarly(_) | Self::TooLate(_) => Reason::ChangesMissing,
            Self::WrongKey(_) => Reason::WrongKey,
            Self::Etcd(_) | Self::Api(_) | Self::Interrupted => Reason::TransferFailed,
        }
    }

    /// Classifies an error of the object store. The library's own message is not used, since it
    /// holds times and whatever the server chose to say.
    pub(super) fn of_store(store: &str, error: &object_store::Error) -> Self {
        let root = root_cause(error);
        let text = root.to_string();
        let store = store.to_string();
        let code = word_after(&text, "<Code>").unwrap_or_default();
        if let Some(status) = word_after(&text, "status code: ") {
            let answer = format!("HTTP {status} {code}").trim_end().into();
            if status.starts_with('5') {
                return Self::Unreachable(store, answer);
            }
            return Self::Refused(store, answer);
        }
        if text.starts_with("Server returned") {
            return Self::Refused(store, code);
        }
        if root.downcast_ref::<io::Error>().is_some_and(is_refusal) {
            return Self::Refused(store, text);
        }
        Self::Unreachable(store, text.chars().take(200).collect())
    }
}

/// Returns the letters and digits that follow `marker`, at most 64 of them.
fn word_after(text: &str, marker: &str) -> Option<String> {
    let (_, rest) = text.split_once(marker)?;
    Some(
        rest.chars()
            .take_while(char::is_ascii_alphanumeric)
            .take(64)
            .collect(),
    )
}

fn root_cause(error: &object_store::Error) -> &(dyn std::error::Error + 'static) {
    let mut root: &(dyn std::error::Error + 'static) = error;
    while let Some(source) = root.source() {
        root = source;
    }
    root
}

/// Returns whether the server answered with HTTP 400. For an upload that lacks a checksum, servers
/// agree on this status and on nothing else in their answer.
pub(super) fn is_bad_request(error: &object_store::Error) -> bool {
    root_cause(error).to_string().contains("status code: 400")
}

/// Returns whether a deletion was refused because the bucket retains its files for a time. Each
/// server has its own words for that.
pub(super) fn is_locked(error: &object_store::Error) -> bool {
    let answer = root_cause(error).to_string().to_ascii_lowercase();
    let phrases = [
        "object lock",
        "objectlock",
        "worm protected",
        "retention",
        "legal hold",
    ];
    answer.contains("status code: 4") && phrases.iter().any(|phrase| answer.contains(phrase))
}

fn is_refusal(error: &io::Error) -> bool {
    use io::ErrorKind::{
        NotADirectory, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
    };
    matches!(
        error.kind(),
        NotADirectory | PermissionDenied | QuotaExceeded | ReadOnlyFilesystem | StorageFull
    )
}

/// Classifies an error of a snapshot's reader.
impl From<io::Error> for SnapshotError {
    fn from(error: io::Error) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(ours) => return ours,
            Err(error) => error,
        };
        if error.raw_os_error().is_some() {
            return Self::Unreachable("the file".into(), error.to_string());
        }
        if error.kind() == io::ErrorKind::UnexpectedEof {
            return Self::Corrupt("it is truncated".into());
        }
        Self::Corrupt(error.to_string())
    }
}

impl From<SnapshotError> for io::Error {
    fn from(error: SnapshotError) -> Self {
        Self::other(error)
    }
}

impl From<tokio::task::JoinError> for SnapshotError {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::Interrupted
    }
}
