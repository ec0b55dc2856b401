//! etcd's history: the changes that each revision has made. A segment of a continuous backup stores these messages, so their
//! tags are a format. `docs/continuous-backup.md` has it.

use bytes::Bytes;
use k8s_openapi::jiff::Timestamp;

/// The most bytes of changes that one revision may have. A deleted range has a change for each key.
pub const MAX_REVISION_BYTES: usize = 64 << 20;

/// etcd's `mvccpb.KeyValue`, in which it both sends and stores a key.
#[derive(Clone, PartialEq, prost::Message)]
pub struct KeyValue {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(int64, tag = "2")]
    pub create_revision: i64,
    #[prost(int64, tag = "3")]
    pub mod_revision: i64,
    #[prost(int64, tag = "4")]
    pub version: i64,
    #[prost(bytes = "bytes", tag = "5")]
    pub value: Bytes,
    #[prost(int64, tag = "6")]
    pub lease: i64,
}

/// etcd's `mvccpb.Event`, and what etcd does not send with it.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Event {
    #[prost(bool, tag = "1")]
    pub is_deletion: bool,
    #[prost(message, required, tag = "2")]
    pub kv: KeyValue,
    /// The seconds for which the key's lease was granted, or 0 if it had ended before it could be asked for.
    #[prost(int64, tag = "15")]
    pub lease_ttl: i64,
}

impl Event {
    pub fn is_creation(&self) -> bool {
        self.kv.version == 1
    }
}

/// One transaction that has changed etcd's keys.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Revision {
    #[prost(int64, tag = "1")]
    pub number: i64,
    /// When the manager heard of the revision, in milliseconds since 1970. etcd keeps no times.
    #[prost(int64, tag = "2")]
    pub millisecond: i64,
    #[prost(message, repeated, tag = "3")]
    pub events: Vec<Event>,
}

impl Revision {
    pub fn time(&self) -> Timestamp {
        Timestamp::from_millisecond(self.millisecond).unwrap_or_default()
    }
}

/// What a watch of all keys yields.
pub enum Watched {
    Revision(Revision),
    /// The next revision has been compacted, or is too large. The watch ends here.
    Gap,
}
