//! Control planes as pods in the management cluster: one engine, and the kinds that use it.

pub mod control_plane;
mod deed;
pub mod engine;
mod etcd;
pub mod karmada;
mod names;
pub mod virtual_cluster;
