//! Short hashes, by which objects and hosts are marked with what they were made from.

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;

/// Returns a short hash of a JSON value.
pub fn fingerprint(content: &Value) -> String {
    hex::encode(&digest(&SHA256, content.to_string().as_bytes()).as_ref()[..10])
}
