//! The back ends of the engine: Machines and pods.
//!
//! Each observes its hosts into an `EtcdState`, implements `Backend`, and carries out the
//! operations on hosts. What they share of observing and executing is here.

mod comparison;
mod execute;
pub mod lineage;
pub mod machines;
pub mod observe;
pub mod pods;

pub use execute::{Executor, Hosts, generate_keys};
