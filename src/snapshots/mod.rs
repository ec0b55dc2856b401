//! Snapshots in a bucket or a folder. `docs/backup.md` describes the files.
//!
//! The runtime has one thread, so hashing, compression and encryption run on others, between short channels.

mod archive;
mod error;
mod keys;
mod place;
mod plain;
mod save;
#[cfg(test)]
mod tests;

pub use archive::Archive;
pub use error::SnapshotError;
pub use keys::Keys;
pub use place::{Login, Place, ROOT};
pub use plain::plain;
