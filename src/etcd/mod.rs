//! Everything that talks to an etcd: a member, or a host's mailbox.

pub mod client;
pub mod defaults;
pub mod endpoint;
pub mod enrolment;
pub mod error;
pub mod hashes;
pub mod history;
pub mod keys;
pub mod link;
pub mod member;
pub mod probe;
pub mod report;
pub mod routes;
