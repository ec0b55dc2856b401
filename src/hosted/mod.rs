//! What all hosted control planes are made with.
//! A pass reads a `LiveObjects`, fills a `DesiredObjects` without I/O, and carries that out.

pub mod component;
pub mod credentials;
mod desired;
mod drift;
mod live;
mod management;
pub mod names;
pub mod network;
pub mod pod;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;

pub use desired::{DesiredObjects, DesiredPart, Write};
pub use live::{HostedKind, LiveObjects, Ownership};
pub use management::{ManagementCluster, ManagementReader};

/// Returns a short hash of a JSON value.
pub fn fingerprint(content: &Value) -> String {
    hex::encode(&digest(&SHA256, content.to_string().as_bytes()).as_ref()[..10])
}
