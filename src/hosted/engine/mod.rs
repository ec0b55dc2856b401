//! What all hosted control planes are made with. A pass reads a `Stock`, fills an `Order` without I/O, and carries that out.

pub mod component;
pub mod credentials;
mod drift;
mod management;
pub mod network;
mod order;
pub mod pod;
mod stock;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;

pub use management::{ManagementCluster, ManagementReader};
pub use order::{Order, Write};
pub use stock::{Holder, Stock, Stocked};

/// A short name for a content.
pub fn fingerprint(content: &Value) -> String {
    hex::encode(&digest(&SHA256, content.to_string().as_bytes()).as_ref()[..10])
}
