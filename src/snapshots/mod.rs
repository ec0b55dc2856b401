//! Snapshots in a bucket or a folder. `docs/backup.md` describes the files.
//!
//! The runtime has one thread, so hashing, compression and encryption run on others, between short
//! channels.

mod archive;
pub mod changes;
mod client;
mod error;
mod keys;
mod ownership;
mod plain;
mod recovery;
mod replay;
mod save;
mod secrets;
#[cfg(test)]
mod tests;

pub use archive::{Archive, DeleteResult, Destination};
pub use client::{ROOT, S3Credentials, StoreClient};
pub use error::SnapshotError;
pub use keys::Keys;
pub use ownership::NamespaceFolder;
pub use plain::plain;
pub use recovery::Recovery;
pub use secrets::cluster_secrets;
