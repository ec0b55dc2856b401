//! Local repositories and an inventory, which let the real clusterctl work with no network.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::capi::{MANAGERS, PROVIDERS};
use super::kubectl;
use crate::cache::Artifacts;
use crate::error::Result;
use crate::lab::{Lab, checkout};
use crate::system::command::Run;
use crate::system::files;

/// This script gives clusterctl a configuration folder that is named like the script. Other commands under `run` keep
/// the user's configuration.
const WRAPPER: &str = r#"#!/bin/sh
folder=${0%/*}/../${0##*/}
XDG_CONFIG_HOME=$(realpath "$folder") CLUSTERCTL_DISABLE_VERSIONCHECK=true exec "$folder/clusterctl" "$@"
"#;

pub fn configure(lab: &Lab, artifacts: &Artifacts) -> Result<()> {
    let folder = lab.path(lab.scoped_name("clusterctl"));
    let mut providers = Vec::new();
    for provider in &PROVIDERS {
        let url = folder.join(provider.label).join("latest/components.yaml");
        providers.push(json!({"name": provider.name, "type": provider.kind, "url": url}));
    }
    // clusterctl fills in variables from its environment.
    let dist = format!(
        "${{QUORATE_REPOSITORY:={}}}",
        checkout().join("dist").display()
    );
    for (kind, stem) in [
        ("ControlPlaneProvider", "control-plane"),
        ("InfrastructureProvider", "infrastructure"),
    ] {
        let url = Path::new(&dist).join(format!("{stem}-quorate/latest/{stem}-components.yaml"));
        providers.push(json!({"name": "quorate", "type": kind, "url": url}));
    }
    files::write(
        &folder.join("cluster-api/clusterctl.yaml"),
        json!({"providers": providers}).to_string(),
    )?;
    files::link(
        &artifacts.capi.join("clusterctl"),
        &folder.join("clusterctl"),
    )?;
    files::write_program(&lab.bin(&lab.scoped_name("clusterctl")), WRAPPER)
}

/// Returns two CRDs with no controller. clusterctl takes cert-manager for installed if it can create these kinds.
pub(super) fn cert_manager_crds() -> Vec<Value> {
    vec![
        cert_manager_crd("Issuer", "issuers"),
        cert_manager_crd("Certificate", "certificates"),
    ]
}

fn cert_manager_crd(kind: &str, plural: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.cert-manager.io")},
        "spec": {
            "group": "cert-manager.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

fn inventory_is_complete(lab: &Lab) -> bool {
    let listing = kubectl(lab)
        .args(["get", "providers", "--all-namespaces", "--output=name"])
        .capture();
    // Before the first `init`, the API server does not know the kind.
    let Ok(listing) = listing else {
        return false;
    };
    PROVIDERS.iter().all(|provider| {
        let suffix = format!("/{}", provider.label);
        listing.lines().any(|line| line.ends_with(&suffix))
    })
}

fn clusterctl(lab: &Lab) -> Command {
    let mut clusterctl = lab.netns().enter();
    clusterctl
        .arg(lab.bin(&lab.scoped_name("clusterctl")))
        .env("KUBECONFIG", lab.kubeconfig("admin"));
    clusterctl
}

/// Enters Cluster API's providers in the inventory, by a real `init` from a repository of the manifests that the lab
/// runs.
pub(super) fn init(lab: &Lab, artifacts: &Artifacts) -> Result<()> {
    if inventory_is_complete(lab) {
        return Ok(());
    }
    eprintln!("lab: running clusterctl init");

    let version = clusterctl(lab)
        .args(["version", "--output=short"])
        .capture()?;
    let series: Vec<u32> = version
        .trim_start_matches('v')
        .split('.')
        .map_while(|part| part.parse().ok())
        .collect();
    let metadata = json!({
        "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3",
        "kind": "Metadata",
        "releaseSeries": [{"major": series.first(), "minor": series.get(1), "contract": "v1beta2"}],
    });
    for (manager, provider) in MANAGERS.iter().zip(&PROVIDERS) {
        let release = lab
            .path(lab.scoped_name("clusterctl"))
            .join(provider.label)
            .join(&version);
        let documents: Vec<_> = manager
            .manifests(lab, &artifacts.capi)?
            .iter()
            .map(Value::to_string)
            .collect();
        files::write(
            &release.join("components.yaml"),
            format!("---\n{}", documents.join("\n---\n")),
        )?;
        files::write(&release.join("metadata.yaml"), metadata.to_string())?;
    }
    clusterctl(lab).arg("init").capture().map(drop)
}

/// Waits until the namespace of clusterctl's last probe for cert-manager is gone. Until then the next probe fails.
pub(super) fn wait_until_usable(lab: &Lab) -> Result<()> {
    kubectl(lab)
        .args([
            "wait",
            "--for=delete",
            "--timeout=300s",
            "namespace/cert-manager-test",
        ])
        .capture()
        .map(drop)
}
