//! Gives the spec of a v1beta1 KubeadmControlPlane the shape of v1beta2, which is Quorate's too.

use serde_json::{Value, json};

use super::Notes;
use super::fields::{self, put, take};
use super::placeholders::{Placeholders, has_placeholder};
use crate::api::control_plane::v1beta1::FLAG_LISTS;

const JOIN_FLAGS: &str = "kubeadmConfigSpec.joinConfiguration.nodeRegistration.kubeletExtraArgs";

/// The fields that have moved. One whose new name ends in `Seconds` was a duration.
const MOVED: [(&str, &str); 16] = [
    ("machineNamingStrategy", "machineNaming"),
    (
        "machineTemplate.infrastructureRef",
        "machineTemplate.spec.infrastructureRef",
    ),
    (
        "machineTemplate.nodeDeletionTimeout",
        "machineTemplate.spec.deletion.nodeDeletionTimeoutSeconds",
    ),
    (
        "machineTemplate.nodeDrainTimeout",
        "machineTemplate.spec.deletion.nodeDrainTimeoutSeconds",
    ),
    (
        "machineTemplate.nodeVolumeDetachTimeout",
        "machineTemplate.spec.deletion.nodeVolumeDetachTimeoutSeconds",
    ),
    (
        "machineTemplate.readinessGates",
        "machineTemplate.spec.readinessGates",
    ),
    ("machineTemplate.taints", "machineTemplate.spec.taints"),
    ("remediationStrategy", "remediation"),
    (
        "remediation.minHealthyPeriod",
        "remediation.minHealthyPeriodSeconds",
    ),
    ("remediation.retryPeriod", "remediation.retryPeriodSeconds"),
    ("rolloutAfter", "rollout.after"),
    ("rolloutBefore", "rollout.before"),
    ("rolloutStrategy", "rollout.strategy"),
    (
        "kubeadmConfigSpec.clusterConfiguration.apiServer.timeoutForControlPlane",
        "kubeadmConfigSpec.initConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds",
    ),
    (
        "kubeadmConfigSpec.joinConfiguration.discovery.timeout",
        "kubeadmConfigSpec.joinConfiguration.timeouts.tlsBootstrapSeconds",
    ),
    (
        "kubeadmConfigSpec.clusterConfiguration.networking",
        NETWORKING,
    ),
];

/// Where `convert` leaves kubeadm's networking, for the caller to give to the Cluster.
pub const NETWORKING: &str = "clusterNetwork";

const IMPLIED: &str = "it is implied";

/// The fields that are gone, each with the reason.
const REMOVED: [(&str, &str); 9] = [
    ("clusterConfiguration.apiVersion", IMPLIED),
    ("clusterConfiguration.kind", IMPLIED),
    ("initConfiguration.apiVersion", IMPLIED),
    ("initConfiguration.kind", IMPLIED),
    ("joinConfiguration.apiVersion", IMPLIED),
    ("joinConfiguration.kind", IMPLIED),
    (
        "clusterConfiguration.clusterName",
        "the name is the Cluster's",
    ),
    (
        "clusterConfiguration.kubernetesVersion",
        "the version is spec.version",
    ),
    ("useExperimentalRetryJoin", "no host runs kubeadm join"),
];

pub fn flag_lists() -> impl Iterator<Item = &'static str> {
    FLAG_LISTS.into_iter().chain([JOIN_FLAGS])
}

pub fn convert(spec: &mut Value, placeholders: &mut Placeholders, notes: &mut Notes) {
    for (old, new) in MOVED {
        let Some(mut value) = take(spec, old) else {
            continue;
        };
        if new.ends_with("Seconds") {
            value = seconds(value, new, placeholders, notes);
        }
        put(spec, new, value);
        if new != NETWORKING {
            notes.changed(format!("{old} is now {new}"));
        }
    }
    for (path, reason) in REMOVED {
        if take(spec, &format!("kubeadmConfigSpec.{path}")).is_some() {
            notes.changed(format!(
                "kubeadmConfigSpec.{path} is removed, since {reason}"
            ));
        }
    }
    for path in flag_lists() {
        let Some(flags) = fields::get_mut(spec, path) else {
            continue;
        };
        match flags {
            Value::Object(map) => {
                *flags = map.iter().map(|(name, value)| flag(name, value)).collect();
                notes.changed(format!("{path} is now a list of names and values"));
            }
            Value::String(_) => {
                notes.needs_a_person(format!("{path} must become a list of names and values"))
            }
            _ => {}
        }
    }
    if let Some(Value::Array(tokens)) =
        fields::get_mut(spec, "kubeadmConfigSpec.initConfiguration.bootstrapTokens")
    {
        for token in tokens {
            if let Some(ttl) = take(token, "ttl") {
                token["ttlSeconds"] =
                    seconds(ttl, "a bootstrap token's ttlSeconds", placeholders, notes);
                notes.changed("a bootstrap token's ttl is now ttlSeconds");
            }
        }
    }
    if let Some(reference) = fields::get_mut(spec, "machineTemplate.spec.infrastructureRef") {
        convert_reference(reference, notes);
    }
    if let Some(config) = spec.get_mut("kubeadmConfigSpec") {
        remove_empty_choices(config, notes);
    }
}

pub fn flag(name: &str, value: &Value) -> Value {
    let value = match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    json!({"name": name, "value": value})
}

fn convert_reference(reference: &mut Value, notes: &mut Notes) {
    if let Some(Value::String(api_version)) = take(reference, "apiVersion") {
        reference["apiGroup"] = json!(api_version.split('/').next());
        notes.changed("infrastructureRef has an apiGroup in place of its apiVersion");
    }
    for field in ["namespace", "uid", "resourceVersion", "fieldPath"] {
        if take(reference, field).is_some() {
            notes.changed(format!("infrastructureRef.{field} is removed, since the name and the control plane's namespace say it"));
        }
    }
}

/// v1beta1 takes an empty string for an absent choice.
fn remove_empty_choices(config: &mut Value, notes: &mut Notes) {
    for path in [
        "format",
        "initConfiguration.nodeRegistration.imagePullPolicy",
        "initConfiguration.localAPIEndpoint.bindPort",
    ] {
        if fields::get_mut(config, path).is_some_and(|value| value == "" || *value == 0) {
            take(config, path);
            notes.changed(format!(
                "kubeadmConfigSpec.{path} is removed, since it is empty"
            ));
        }
    }
}

/// Converts one of Go's durations. Of a variable, only the default can be converted.
fn seconds(
    duration: Value,
    field: &str,
    placeholders: &mut Placeholders,
    notes: &mut Notes,
) -> Value {
    let Some(text) = duration.as_str() else {
        return duration;
    };
    if let Some(seconds) = parse_duration(text) {
        return json!(seconds);
    }
    notes.needs_a_person(format!("{field} must be given as a number of seconds"));
    let original = placeholders.reveal(text);
    let with_default = || {
        let (name, default) = original
            .strip_suffix('}')?
            .split_at(original.find(['=', '-'])? + 1);
        Some(format!(
            "{name}{}}}",
            parse_duration(default.trim_matches(['"', '\'']))?
        ))
    };
    if has_placeholder(text) {
        return json!(placeholders.add(with_default().unwrap_or(original.clone())));
    }
    duration
}

fn parse_duration(text: &str) -> Option<u64> {
    crate::duration::parse(text)
        .ok()
        .map(|duration| duration.as_secs())
}
