//! The controllers that take snapshots and keep to a schedule. They change no member and no
//! Machine.

pub mod continuous;
mod legacy;
mod owner;
mod recovery;
mod retention;
pub mod schedule;
pub mod slots;
pub mod snapshot;
pub mod target;
mod transfer;
mod watchdog;

use std::fmt::Display;

pub use self::owner::BackupOwner;
use crate::api::condition::{Cause, Severity};
use crate::snapshots::SnapshotError;

impl From<SnapshotError> for Cause {
    fn from(error: SnapshotError) -> Self {
        Self::new(Severity::Warning, error.reason(), sentence(error))
    }
}

fn sentence(text: impl Display) -> String {
    let mut text = format!("{text}.");
    // The name of a field stays as it is.
    if text
        .split(' ')
        .next()
        .is_some_and(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()))
    {
        text.get_mut(..1).map(str::make_ascii_uppercase);
    }
    text
}
