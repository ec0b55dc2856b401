//! Why a snapshot could not be stored or read.

use std::io;

use crate::etcd::error::EtcdError;
use crate::objects::ApiError;

/// Its text is stable while the cause is, so it can stand in status. It quotes no key and no server's answer.
#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0} cannot be reached: {1}")]
    Unreachable(String, String),
    #[error("{0} refuses the request: {1}")]
    Refused(String, String),
    #[error("there is no {0}")]
    Missing(String),
    #[error("the snapshot is damaged: {0}")]
    Corrupt(String),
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
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "InvalidStore",
            Self::Unreachable(..) => "StoreUnreachable",
            Self::Refused(..) => "StoreRefused",
            Self::Missing(_) => "SnapshotNotFound",
            Self::Corrupt(_) => "SnapshotCorrupt",
            Self::WrongKey(_) => "WrongKey",
            Self::Etcd(_) | Self::Api(_) | Self::Interrupted => "TransferFailed",
        }
    }

    /// The library's own text has times in it, and whatever the server chose to say.
    pub(super) fn of_store(store: &str, error: &object_store::Error) -> Self {
        let mut root: &dyn std::error::Error = error;
        while let Some(source) = root.source() {
            root = source;
        }
        let (text, store) = (root.to_string(), store.to_string());
        let word = |before: &str| {
            Some(
                text.split_once(before)?.1.chars().take_while(char::is_ascii_alphanumeric).take(64).collect::<String>(),
            )
        };
        match (word("status code: "), word("<Code>")) {
            (Some(status), code) => {
                let answer = format!("HTTP {status} {}", code.unwrap_or_default()).trim_end().into();
                if status.starts_with('5') { Self::Unreachable(store, answer) } else { Self::Refused(store, answer) }
            }
            _ if text.starts_with("Server returned") => Self::Refused(store, word("<Code>").unwrap_or_default()),
            _ if root.downcast_ref::<io::Error>().is_some_and(is_refusal) => Self::Refused(store, text),
            _ => Self::Unreachable(store, text.chars().take(200).collect()),
        }
    }
}

fn is_refusal(error: &io::Error) -> bool {
    use io::ErrorKind::{NotADirectory, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(error.kind(), NotADirectory | PermissionDenied | QuotaExceeded | ReadOnlyFilesystem | StorageFull)
}

/// For the errors of a snapshot's reader.
impl From<io::Error> for SnapshotError {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| match error.kind() {
            _ if error.raw_os_error().is_some() => Self::Unreachable("the file".into(), error.to_string()),
            io::ErrorKind::UnexpectedEof => Self::Corrupt("it is truncated".into()),
            _ => Self::Corrupt(error.to_string()),
        })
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
