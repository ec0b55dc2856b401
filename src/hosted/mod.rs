//! Control planes as pods in the management cluster: one engine, and the kinds that use it.

pub mod engine;
pub mod karmada;
