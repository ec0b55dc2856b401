//! A provider's manager, installed from its own manifests and run as a process instead of a pod.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{apply, daemon, keep_running, pki, wait_until_healthy, write_token_kubeconfig};
use crate::error::Result;
use crate::lab::Lab;
use crate::system::files;

pub struct Manager {
    /// The name of the manager's program, manifests, log and kubeconfig.
    pub name: &'static str,
    /// The namespace and the ServiceAccount that the manifests make for the manager.
    pub namespace: &'static str,
    pub account: &'static str,
    pub webhook_port: u16,
    pub health_port: u16,
    pub flags: &'static [&'static str],
    pub environment: &'static [(&'static str, &'static str)],
}

/// The kinds that only serve to run a manager in a pod, and to give it its settings and a certificate.
const POD_KINDS: [&str; 6] = [
    "Deployment",
    "Service",
    "Certificate",
    "Issuer",
    "ConfigMap",
    "Secret",
];

/// Applies the managers' manifests and writes their kubeconfigs. `build` has each manager as `NAME` and `NAME.yaml`.
///
/// A running manager proves that its manifests were applied, which spares a repeated `up` the slowest step.
pub fn install(lab: &Lab, build: &Path, managers: &[Manager]) -> Result<()> {
    for manager in managers {
        let name = manager.name;
        if daemon(lab, name)?.is_current(&manager.command(lab, build), "") {
            continue;
        }
        eprintln!("lab: installing {name}");
        apply(lab, manager.manifests(lab, build)?)?;
        write_token_kubeconfig(lab, name, manager.namespace, manager.account)?;
    }
    Ok(())
}

/// Starts all managers before it waits for any, so that they come up side by side.
pub fn start(lab: &Lab, build: &Path, managers: &[Manager]) -> Result<()> {
    let mut daemons = Vec::new();
    for manager in managers {
        let command = manager.command(lab, build);
        daemons.push(keep_running(lab, manager.name, &command)?);
    }
    for (manager, daemon) in managers.iter().zip(&daemons) {
        let url = format!("http://127.0.0.1:{}/readyz", lab.port(manager.health_port));
        wait_until_healthy(lab, daemon, &url)?;
    }
    Ok(())
}

impl Manager {
    pub fn manifests(&self, lab: &Lab, build: &Path) -> Result<Vec<Value>> {
        let components = files::read(&build.join(format!("{}.yaml", self.name)))?;
        // The AWS provider's CRDs are larger than the parser's limits for untrusted input.
        let options = serde_saphyr::options! { budget: None };
        let objects =
            serde_saphyr::from_multiple_with_options(&components, options).map_err(Box::new)?;
        Ok(without_pods(
            objects,
            lab.port(self.webhook_port),
            &pki::ca_bundle(lab)?,
        ))
    }

    fn command(&self, lab: &Lab, build: &Path) -> Command {
        let mut manager = lab.netns().enter();
        manager
            .arg(build.join(self.name))
            .env("KUBECONFIG", lab.kubeconfig(self.name))
            .envs(self.environment.iter().copied());
        manager.arg(format!("--webhook-port={}", lab.port(self.webhook_port)));
        manager.arg(format!(
            "--health-addr=127.0.0.1:{}",
            lab.port(self.health_port)
        ));
        manager
            .args(["--diagnostics-address=0", "--webhook-cert-dir"])
            .arg(lab.path("pki"))
            .args(self.flags);
        manager
    }
}

/// Drops the objects that only a pod needs, and points the webhooks at the manager's process.
fn without_pods(mut objects: Vec<Value>, webhook_port: u16, ca_bundle: &str) -> Vec<Value> {
    objects.retain(|object| !POD_KINDS.iter().any(|kind| object["kind"] == *kind));
    for object in &mut objects {
        // clusterctl sees only the kinds whose CRDs carry the label that its `init` would have added.
        object["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"] = json!("");
        // A ServiceAccount's annotations are for pods, and may hold variables that only clusterctl expands.
        if object["kind"] == "ServiceAccount" {
            object["metadata"]["annotations"] = json!({});
        }
        if let Some(client_config) = object.pointer_mut("/spec/conversion/webhook/clientConfig") {
            redirect_webhook(client_config, webhook_port, ca_bundle);
        }
        if let Some(Value::Array(webhooks)) = object.get_mut("webhooks") {
            for webhook in webhooks {
                redirect_webhook(&mut webhook["clientConfig"], webhook_port, ca_bundle);
            }
        }
    }
    objects
}

fn redirect_webhook(client_config: &mut Value, port: u16, ca_bundle: &str) {
    let path = client_config["service"]["path"]
        .as_str()
        .unwrap_or_default();
    let url = format!("https://127.0.0.1:{port}{path}");
    *client_config = json!({"url": url, "caBundle": ca_bundle});
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn webhooks_keep_their_paths_and_lose_their_service() {
        let client =
            |path: &str| json!({"clientConfig": {"service": {"name": "webhooks", "path": path}}});
        let objects = vec![
            json!({"kind": "Deployment"}),
            json!({"kind": "CustomResourceDefinition", "spec": {"conversion": {"webhook": client("/convert")}}}),
            json!({"kind": "MutatingWebhookConfiguration", "webhooks": [client("/mutate")]}),
        ];
        let [crd, admission] = &without_pods(objects, 16444, "Q0E=")[..] else {
            panic!("the Deployment should go")
        };
        let direct = |path: &str| json!({"url": format!("https://127.0.0.1:16444{path}"), "caBundle": "Q0E="});
        assert_eq!(
            crd["spec"]["conversion"]["webhook"]["clientConfig"],
            direct("/convert")
        );
        assert_eq!(admission["webhooks"][0]["clientConfig"], direct("/mutate"));
    }
}
