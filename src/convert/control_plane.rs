//! Turns a KubeadmControlPlane, or its template, into Quorate's kind.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::fields::{self, take};
use super::placeholders::Placeholders;
use super::{ConvertError, Notes, Version, v1beta1};
use crate::api::control_plane::joining::differences;
use crate::api::control_plane::kubeadm::KubeadmConfigSpec;
use crate::api::control_plane::{QuorateControlPlane, QuorateControlPlaneSpec};
use crate::api::version::KubernetesVersion;
use crate::api::{names, reading};
use crate::controllers::control_plane::{check_host_settings, kubeadm_caveats};

/// What the API server and the controllers have added to an object that was read from a cluster.
const ADDED_BY_THE_CLUSTER: [&str; 8] = [
    "status",
    "metadata.creationTimestamp",
    "metadata.generation",
    "metadata.managedFields",
    "metadata.ownerReferences",
    "metadata.resourceVersion",
    "metadata.selfLink",
    "metadata.uid",
];

/// The annotations that describe the object as a KubeadmControlPlane.
const STALE_ANNOTATIONS: [&str; 2] = [
    names::LAST_APPLIED_ANNOTATION,
    "cluster.x-k8s.io/conversion-data",
];

const OLDEST_KUBERNETES_MINOR: u32 = 31;

/// Converts an object whose kind and apiVersion have been changed already. Returns v1beta1's
/// `clusterConfiguration.networking`, which is now the Cluster's to say.
pub fn convert(
    object: &mut Value,
    version: Version,
    placeholders: &mut Placeholders,
    notes: &mut Notes,
) -> Result<Option<Value>, ConvertError> {
    remove_stored_state(object, notes);
    let is_template = object["kind"]
        .as_str()
        .is_some_and(|kind| kind.ends_with("Template"));
    let path = if is_template {
        "spec.template.spec"
    } else {
        "spec"
    };
    let Some(spec) = fields::get_mut(object, path) else {
        return Ok(None);
    };
    let config = &spec["kubeadmConfigSpec"];
    if config["format"] == "ignition" || !config["ignition"].is_null() {
        return Err(ConvertError::Ignition(notes.subject.clone()));
    }
    if version == Version::V1beta1 {
        v1beta1::convert(spec, placeholders, notes);
    }
    copy_join_settings(spec, notes);
    let networking = take(spec, v1beta1::NETWORKING);
    review(&placeholders.reveal_in(spec), path, notes);
    Ok(networking)
}

/// Every host takes `initConfiguration`, so that gets the settings which only `joinConfiguration` has.
fn copy_join_settings(spec: &mut Value, notes: &mut Notes) {
    let Some(config) = spec
        .get_mut("kubeadmConfigSpec")
        .filter(|config| config.is_object())
    else {
        return;
    };
    let join = config.get("joinConfiguration").cloned().unwrap_or_default();
    copy_kubelet_flags(&join, config, notes);
    for difference in differences(
        &join,
        config.get("initConfiguration").unwrap_or(&Value::Null),
    ) {
        // The two commands have different phases.
        let Some(counterpart) = difference
            .counterpart
            .as_ref()
            .filter(|to| *to != "/skipPhases")
        else {
            continue;
        };
        let path = format!("initConfiguration{}", counterpart.replace('/', "."));
        if fields::get_mut(config, &path).is_none_or(|value| value.is_null())
            && let Some(value) = join.pointer(&difference.pointer)
        {
            fields::put(config, &path, value.clone());
            notes.changed(format!(
                "{} is copied to {path}, which every host takes",
                difference.field()
            ));
        }
    }
}

fn copy_kubelet_flags(join: &Value, config: &mut Value, notes: &mut Notes) {
    const PATH: &str = "initConfiguration.nodeRegistration.kubeletExtraArgs";
    let Some(Value::Array(present)) = fields::get_mut(config, PATH) else {
        return;
    };
    let flags = join["nodeRegistration"]["kubeletExtraArgs"].as_array();
    let mut missing = flags.cloned().unwrap_or_default();
    missing.retain(|flag| present.iter().all(|other| other["name"] != flag["name"]));
    for flag in missing {
        notes.changed(format!(
            "the flag {} of joinConfiguration is copied to {PATH}",
            flag["name"]
        ));
        present.push(flag);
    }
}

fn remove_stored_state(object: &mut Value, notes: &mut Notes) {
    let mut removed: Vec<_> = ADDED_BY_THE_CLUSTER
        .into_iter()
        .filter(|path| take(object, path).is_some())
        .collect();
    if let Some(Value::Object(annotations)) = fields::get_mut(object, "metadata.annotations") {
        removed.extend(
            STALE_ANNOTATIONS
                .into_iter()
                .filter(|key| annotations.remove(*key).is_some()),
        );
    }
    if let Some(Value::Array(finalizers)) = fields::get_mut(object, "metadata.finalizers")
        && finalizers
            .extract_if(.., |name| name == names::KUBEADM_FINALIZER)
            .count()
            > 0
    {
        removed.push("its finalizer");
    }
    if !removed.is_empty() {
        notes.changed(format!(
            "what a cluster had added is removed: {}",
            removed.join(", ")
        ));
    }
}

/// Notes what the API server or the controller would object to.
fn review(spec: &Value, path: &str, notes: &mut Notes) {
    let crd = json!(QuorateControlPlane::crd());
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    for field in fields::unknown(spec, schema, path) {
        notes.needs_a_person(format!("Quorate has no field {field}"));
    }
    let version = spec["version"].as_str().and_then(KubernetesVersion::parse);
    if version.is_some_and(|version| version.minor < OLDEST_KUBERNETES_MINOR) {
        notes.needs_a_person(format!(
            "Quorate needs Kubernetes v1.{OLDEST_KUBERNETES_MINOR} or later"
        ));
    }
    let config = readable_part(&spec["kubeadmConfigSpec"], notes);
    for field in config.settings_of_first_host() {
        notes.needs_a_person(format!(
            "every host will get {field}, which joinConfiguration lacks"
        ));
    }
    for (_, caveat) in kubeadm_caveats(&config) {
        notes.needs_a_person(caveat.trim_end_matches('.'));
    }
    let is_complete = !json!(config.cluster_configuration)
        .to_string()
        .contains("${");
    let has_external_etcd = config.cluster_configuration.etcd.external.is_some();
    let spec = QuorateControlPlaneSpec {
        kubeadm_config_spec: config,
        ..QuorateControlPlaneSpec::default()
    };
    // The endpoints may be those of an EtcdadmCluster, which are ignored.
    if let Err(error) = check_host_settings(spec)
        && (is_complete || error.problem.contains("managed by Quorate"))
        && !(has_external_etcd && error.field.ends_with("endpoints"))
    {
        notes.needs_a_person(error.to_string());
    }
}

/// Returns the fields of a `kubeadmConfigSpec` that can be read. A variable may stand for a number or a list.
fn readable_part(config: &Value, notes: &mut Notes) -> KubeadmConfigSpec {
    let mut fields = config.as_object().cloned().unwrap_or_default();
    fields.retain(|name, value| {
        let Err(error) = reading::from_value::<KubeadmConfigSpec>(json!({name: value})) else {
            return true;
        };
        if !error.to_string().contains("${") {
            // The rest of the message may quote a password.
            let message = error.to_string();
            let field = message.split(": ").next().unwrap_or(name);
            notes.needs_a_person(format!(
                "kubeadmConfigSpec.{field} has a value that Quorate does not know"
            ));
        }
        false
    });
    let pair = ["initConfiguration", "joinConfiguration"];
    if pair
        .iter()
        .any(|name| !config[name].is_null() && !fields.contains_key(*name))
    {
        fields.retain(|name, _| !pair.contains(&name.as_str()));
    }
    reading::from_value(fields.into()).unwrap_or_default()
}
