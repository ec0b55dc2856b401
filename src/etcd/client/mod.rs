//! Every request to an etcd, as a method of the `Dialler`.

mod dial;
mod mailbox;
mod member;
mod peers;
mod snapshot;
mod transfer;
mod transport;
mod tunnel;

pub use dial::Dialler;
