//! A workload cluster: how its control plane is doing, and what we keep inside it. It knows nothing of Machines.
//! The simulation puts a model in the place of `client`.

mod client;
pub mod furniture;
mod lookout;
mod nodes;
pub mod sight;

pub use client::{Workload, api};
pub use lookout::Lookout;
