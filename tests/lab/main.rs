//! Quorate under its own RBAC, with real Cluster API, cloud-init and etcd. Run these through
//! `quorate-lab run`.
//!
//! `lab/e2e/parts.toml` says which part of `make e2e` runs which test.

#![allow(clippy::unwrap_used)]

mod adoption;
mod air_gap;
mod api;
mod backup;
mod bootstrap;
mod certificates;
mod chaos;
mod cli;
mod client;
mod continuous;
mod control_plane;
mod current_kubernetes;
mod debian_12;
mod deletion;
mod download;
mod enrolment;
mod extremes;
mod following;
mod habits;
mod healing;
mod hosted;
mod in_place;
mod install;
mod karmada;
mod lifecycle;
mod manager;
mod moving;
mod newer_capi;
mod operation;
mod pool;
mod proxy;
mod real_providers;
mod recovery;
mod reports;
mod restore;
mod rollout;
mod routes;
mod steps;
#[path = "../support/mod.rs"]
mod support;
mod switching;
mod tenancy;
mod upkeep;
mod web;
