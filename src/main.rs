//! Quorate, a Cluster API provider for etcd and Kubernetes control planes. `docs/architecture.md` is the map.

mod api;
mod backup;
mod cli;
mod cloudinit;
mod controllers;
mod courier;
mod etcd;
#[cfg(test)]
mod extremes;
mod hosted;
mod http;
mod kubeadm;
mod machines;
mod manager;
mod membership;
mod objects;
mod page;
mod panics;
mod pki;
mod pool;
mod repair;
mod snapshots;
mod ssh;
mod summary;
mod workload;

use std::process::ExitCode;

// The work is nearly all waiting, and each further thread would bring an allocator arena of its own.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // This fails only if there is a provider already.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    cli::run().await
}
