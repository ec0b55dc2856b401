//! Cluster API's core, from its own manifests, with the manager as a process instead of a pod.

use std::process::Command;

use serde_json::{Value, json};

use super::{apply, daemon, keep_running, log_in, pki, wait_until_healthy};
use crate::cache::Artifacts;
use crate::error::Result;
use crate::lab::Lab;
use crate::system::files;

const NAME: &str = "cluster-api";
const WEBHOOK_PORT: u16 = 16444;
const HEALTH_ADDRESS: &str = "127.0.0.1:16445";

/// These only serve to run the manager in a pod and to give it a certificate.
const POD_KINDS: [&str; 4] = ["Deployment", "Service", "Certificate", "Issuer"];

/// A running manager proves that its manifests were applied, which spares a repeated `up` the slowest step.
pub fn install(lab: &Lab, artifacts: &Artifacts) -> Result<()> {
    if daemon(lab, NAME)?.is_current(&command(lab, artifacts), "") {
        return Ok(());
    }
    eprintln!("lab: installing Cluster API");
    let components = files::read(&artifacts.capi.join("components.yaml"))?;
    let objects = serde_saphyr::from_multiple(&components).map_err(Box::new)?;
    apply(lab, without_pods(objects, &pki::ca_bundle(lab)?))?;
    log_in(lab, NAME, "capi-system", "capi-manager")
}

pub fn start(lab: &Lab, artifacts: &Artifacts) -> Result<()> {
    let daemon = keep_running(lab, NAME, &command(lab, artifacts))?;
    wait_until_healthy(lab, &daemon, &format!("http://{HEALTH_ADDRESS}/readyz"))
}

fn command(lab: &Lab, artifacts: &Artifacts) -> Command {
    let mut manager = lab.netns().enter();
    manager.arg(artifacts.capi.join(NAME)).env("KUBECONFIG", lab.kubeconfig(NAME));
    manager.args([format!("--webhook-port={WEBHOOK_PORT}"), format!("--health-addr={HEALTH_ADDRESS}")]);
    manager.args(["--diagnostics-address=0", "--webhook-cert-dir"]).arg(lab.path("pki"));
    manager
}

fn without_pods(mut objects: Vec<Value>, ca_bundle: &str) -> Vec<Value> {
    objects.retain(|object| !POD_KINDS.iter().any(|kind| object["kind"] == *kind));
    let redirect = |client: &mut Value| {
        let path = client["service"]["path"].as_str().unwrap_or_default();
        *client = json!({"url": format!("https://127.0.0.1:{WEBHOOK_PORT}{path}"), "caBundle": ca_bundle});
    };
    for object in &mut objects {
        // clusterctl sees only the kinds whose CRDs carry the label that its `init` would have added.
        object["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"] = json!("");
        if let Some(client) = object.pointer_mut("/spec/conversion/webhook/clientConfig") {
            redirect(client);
        }
        for webhook in object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
            redirect(&mut webhook["clientConfig"]);
        }
    }
    objects
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn webhooks_keep_their_paths_and_lose_their_service() {
        let client = |path: &str| json!({"clientConfig": {"service": {"name": "webhooks", "path": path}}});
        let objects = vec![
            json!({"kind": "Deployment"}),
            json!({"kind": "CustomResourceDefinition", "spec": {"conversion": {"webhook": client("/convert")}}}),
            json!({"kind": "MutatingWebhookConfiguration", "webhooks": [client("/mutate")]}),
        ];
        let [crd, admission] = &without_pods(objects, "Q0E=")[..] else { panic!("the Deployment should go") };
        let direct = |path: &str| json!({"url": format!("https://127.0.0.1:16444{path}"), "caBundle": "Q0E="});
        assert_eq!(crd["spec"]["conversion"]["webhook"]["clientConfig"], direct("/convert"));
        assert_eq!(admission["webhooks"][0]["clientConfig"], direct("/mutate"));
    }
}
