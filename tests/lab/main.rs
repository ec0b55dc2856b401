//! Quorate under its own RBAC, with real Cluster API, cloud-init and etcd. Run these through `quorate-lab run`.
//!
//! `make test` leaves out the modules named `slow`; `make e2e` runs everything.

#![allow(clippy::unwrap_used)]

mod api;
mod bootstrap;
mod client;
mod download;
mod enrolment;
mod lifecycle;
mod manager;
mod recovery;
mod steps;
#[path = "../support/mod.rs"]
mod support;
mod web;
