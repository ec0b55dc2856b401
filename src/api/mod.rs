//! Our custom resources, slim views of Cluster API's, and the values users type into them. No I/O.

// clippy takes two printer columns of one type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

pub mod backup;
pub mod capi;
pub mod condition;
pub mod control_plane;
pub mod crds;
pub mod drain_rule;
pub mod etcdadm_cluster;
pub mod etcdadm_config;
pub mod extras;
pub mod extremes;
pub mod flags;
pub mod host;
pub mod hosted;
pub mod kubeadm;
mod limits;
pub mod names;
pub mod network;
pub mod policy;
pub mod pool;
pub mod reading;
pub mod reason;
pub mod restore;
pub mod settings;
pub mod tenancy;
pub mod version;

/// Returns an optional string without its surrounding white space, or `None` if that leaves
/// nothing.
pub fn non_blank(text: &Option<String>) -> Option<&str> {
    text.as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}
