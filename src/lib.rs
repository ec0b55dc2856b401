//! Quorate, a Cluster API provider for etcd and Kubernetes control planes. `docs/architecture.md` is the map.
//!
//! This library exists so that the program and the simulation link the same code. It is no public interface, and any
//! item may change in any release.

// Some of what the simulation links is used only by the parts that it leaves out.
#![cfg_attr(not(feature = "program"), allow(dead_code, unused_imports))]

#[cfg(feature = "program")]
pub mod adopt;
pub mod api;
#[cfg(feature = "program")]
pub mod cli;
pub mod cloudinit;
pub mod controllers;
#[cfg(feature = "program")]
pub mod convert;
pub mod duration;
pub mod engine;
pub mod etcd;
#[cfg(test)]
mod extremes;
pub mod fingerprint;
pub mod go_template;
pub mod hosted;
#[cfg(feature = "program")]
pub mod http;
pub mod karmada;
pub mod kubeadm;
pub mod machines;
#[cfg(feature = "program")]
pub mod manager;
pub mod members;
pub mod objects;
#[cfg(feature = "program")]
pub mod page;
pub mod panics;
pub mod pki;
#[cfg(feature = "program")]
pub mod repair;
#[cfg(test)]
mod sandbox;
pub mod scrub;
#[cfg(feature = "program")]
pub mod snapshots;
pub mod ssh;
#[cfg(feature = "program")]
pub mod summary;
pub mod transfer;
pub mod workload;
