//! A workload cluster: how its control plane is doing, and what we keep inside it. It knows nothing of Machines.

pub mod addons;
mod client;
pub mod node_list;
mod node_probe;
#[cfg(feature = "program")]
mod nodes;
#[cfg(feature = "program")]
mod remote;
pub mod survey;
#[cfg(feature = "program")]
mod upkeep;

pub use client::{Workload, WorkloadApi, api};
pub use node_probe::NodeProbe;
