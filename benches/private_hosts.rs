//! `make bench`: creating a control plane of which the management cluster reaches only the endpoint.
//! `docs/performance.md` has the method.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
mod figures;
#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;

use figures::{KUBEADM, QUORATE, judge, prepare_control_plane, ratio, time_creation};
use serde_json::json;
use support::TestNamespace;

fn main() -> ExitCode {
    let [theirs, private, routed] = [(KUBEADM, true), (QUORATE, true), (QUORATE, false)]
        .map(|(kind, is_private)| create(kind, is_private));
    judge(&[
        ratio("three private hosts serve", "s", private, theirs, 0.5),
        ratio("three hosts with a route serve", "s", routed, theirs, 0.5),
    ])
}

/// Returns the seconds from applying a control plane until its three hosts serve.
fn create(kind: (&str, &str), is_private: bool) -> f64 {
    let namespace = TestNamespace::new("private");
    let objects = prepare_control_plane(&namespace, kind, json!({"privateHosts": is_private}));
    let [serving, ready] = time_creation(&namespace, &objects);
    println!(
        "{}, privateHosts {is_private}: serving {serving:.1} s, Machines Ready {ready:.1} s",
        kind.0
    );
    let deletion = ["delete", "cluster", "demo", "--timeout=300s"];
    namespace.try_kubectl(&deletion, "").unwrap();
    serving
}
