//! Makes the API server refuse the shape of a v1beta1 KubeadmControlPlane, and say what converts it.
//!
//! A validation rule could not say that, since none runs on an object that has a value of the wrong
//! type. So each such field takes any type, and has the advice as its only allowed value.

use serde_json::{Value, json};

const ADVICE: &str = "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE";

/// The fields that only v1beta1 has, under the paths of their parents.
const FIELDS: [(&str, &[&str]); 7] = [
    (
        "",
        &[
            "machineNamingStrategy",
            "remediationStrategy",
            "rolloutAfter",
            "rolloutBefore",
            "rolloutStrategy",
        ],
    ),
    (
        "machineTemplate",
        &[
            "infrastructureRef",
            "nodeDeletionTimeout",
            "nodeDrainTimeout",
            "nodeVolumeDetachTimeout",
            "readinessGates",
            "taints",
        ],
    ),
    ("kubeadmConfigSpec", &["useExperimentalRetryJoin"]),
    (
        "kubeadmConfigSpec.clusterConfiguration",
        &[
            "apiVersion",
            "clusterName",
            "kind",
            "kubernetesVersion",
            "networking",
        ],
    ),
    (
        "kubeadmConfigSpec.clusterConfiguration.apiServer",
        &["timeoutForControlPlane"],
    ),
    (
        "kubeadmConfigSpec.initConfiguration",
        &["apiVersion", "kind"],
    ),
    (
        "kubeadmConfigSpec.initConfiguration.bootstrapTokens",
        &["ttl"],
    ),
];

/// The lists of flags, which are maps in v1beta1.
pub const FLAG_LISTS: [&str; 5] = [
    "kubeadmConfigSpec.clusterConfiguration.apiServer.extraArgs",
    "kubeadmConfigSpec.clusterConfiguration.controllerManager.extraArgs",
    "kubeadmConfigSpec.clusterConfiguration.scheduler.extraArgs",
    "kubeadmConfigSpec.clusterConfiguration.etcd.local.extraArgs",
    "kubeadmConfigSpec.initConfiguration.nodeRegistration.kubeletExtraArgs",
];

/// Adds the refusals to the schema of a control plane's spec.
pub fn refuse(spec: &mut Value) {
    let refusal = json!({"x-kubernetes-preserve-unknown-fields": true, "enum": [ADVICE]});
    for (parent, names) in FIELDS {
        let mut parent = field(spec, parent);
        if parent["type"] == "array" {
            parent = &mut parent["items"];
        }
        for name in names {
            parent["properties"][name] = refusal.clone();
        }
    }
    for list in FLAG_LISTS {
        field(spec, list)["additionalProperties"] = refusal.clone();
    }
}

/// Whether a schema is one of the refusals, and so describes no field that can be set.
pub fn is_refusal(schema: &Value) -> bool {
    schema["enum"][0] == ADVICE
}

fn field<'a>(spec: &'a mut Value, path: &str) -> &'a mut Value {
    let names = path.split('.').filter(|name| !name.is_empty());
    names.fold(spec, |schema, name| &mut schema["properties"][name])
}
