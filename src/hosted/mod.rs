//! What all hosted control planes are made with.
//! A pass reads a `LiveObjects`, fills a `DesiredObjects` without I/O, and carries that out.

pub mod component;
pub mod credentials;
mod desired;
mod drift;
mod live;
mod management;
pub mod names;
pub mod network;
pub mod pod;

pub use desired::{DesiredObjects, DesiredPart, Write};
pub use live::{HostedKind, LiveObjects, Ownership};
pub use management::{ManagementCluster, ManagementReader};
