//! Whether an object is still as we want it, and what to put in its place if not. No I/O.
//!
//! The API server fills in defaults and respells quantities, and admission may change more, so a spec cannot be compared with
//! the one that we sent. Instead an annotation tells what we last asked for, and managed fields whether anyone else has written.

use serde_json::{Map, Value, json};

use crate::fingerprint::fingerprint;

/// The fingerprint of the spec that was last asked for.
const WANTED: &str = "controlplane.cluster.x-k8s.io/quorate-wanted";
/// The keys of the annotations that were last asked for, joined by spaces.
const KEYS: &str = "controlplane.cluster.x-k8s.io/quorate-annotations";
/// `kubectl rollout restart` is no drift.
const RESTART_MANAGER: &str = "kubectl-rollout";
const RESTARTED: &str = "kubectl.kubernetes.io/restartedAt";

/// Notes on a wanted object what it asks for.
pub fn stamp(wanted: &mut Value) {
    let keys = fields(&wanted["metadata"]["annotations"])
        .map(|(key, _)| key.as_str())
        .collect::<Vec<_>>()
        .join(" ");
    if let Some(spec) = wanted.get("spec").map(fingerprint) {
        wanted["metadata"]["annotations"][WANTED] = json!(spec);
    }
    if !keys.is_empty() {
        wanted["metadata"]["annotations"][KEYS] = json!(keys);
    }
}

/// Whether the spec that was last asked for is the wanted one.
pub fn was_asked_for(live: &Value, wanted: &Value) -> bool {
    live["metadata"]["annotations"][WANTED] == wanted["metadata"]["annotations"][WANTED]
}

pub fn has_drifted(live: &Value, wanted: &Value) -> bool {
    let old = &live["metadata"];
    let new = &wanted["metadata"];
    let owned = items(&new["ownerReferences"]).all(|owner| {
        items(&old["ownerReferences"]).any(|live_owner| live_owner["uid"] == owner["uid"])
    });
    let marked = ["labels", "annotations"]
        .iter()
        .all(|map| fields(&new[map]).all(|(key, value)| old[map][key] == *value));
    let content = match (wanted["kind"].as_str(), &wanted["spec"]) {
        (_, Value::Null) => live["data"] == wanted["data"],
        // Load balancers' controllers write to a Service's spec too.
        (Some("Service"), spec) => {
            contains_wanted(&live["spec"], spec, true)
                && live["spec"]["selector"] == spec["selector"]
        }
        (_, spec) => {
            contains_wanted(&live["spec"], spec, false)
                && !items(&old["managedFields"]).any(is_foreign_spec_manager)
        }
    };
    !(owned && marked && content && old["annotations"][KEYS] == new["annotations"][KEYS])
}

/// Returns the whole object for an update. Other people's labels and annotations stay.
pub fn repaired(live: &Value, wanted: &Value) -> Value {
    let mut object = live.clone();
    let new = &wanted["metadata"];
    let metadata = &mut object["metadata"];
    if let Some(annotations) = metadata["annotations"].as_object_mut() {
        let earlier = annotations.remove(KEYS).unwrap_or_default();
        annotations.retain(|key, _| {
            earlier
                .as_str()
                .unwrap_or_default()
                .split(' ')
                .all(|ours| ours != key)
        });
    }
    for map in ["labels", "annotations"] {
        fields(&new[map]).for_each(|(key, value)| metadata[map][key] = value.clone());
    }
    let is_replaced =
        |old: &Value| items(&new["ownerReferences"]).any(|owner| owner["kind"] == old["kind"]);
    let others = items(&metadata["ownerReferences"]).filter(|old| !is_replaced(old));
    metadata["ownerReferences"] = others
        .chain(items(&new["ownerReferences"]))
        .cloned()
        .collect();
    // A field manager that has set the very value that is now wanted would otherwise stay on the list.
    metadata["managedFields"] = items(&metadata["managedFields"])
        .filter(|entry| !is_foreign_spec_manager(entry))
        .cloned()
        .collect();

    match (wanted["kind"].as_str(), &wanted["spec"]) {
        (_, Value::Null) => object["data"] = wanted["data"].clone(),
        (Some("Service"), spec) => {
            fields(spec).for_each(|(key, value)| object["spec"][key] = value.clone())
        }
        (_, spec) => {
            object["spec"] = spec.clone();
            if let Some(time) = live["spec"]["template"]["metadata"]["annotations"].get(RESTARTED) {
                object["spec"]["template"]["metadata"]["annotations"][RESTARTED] = time.clone();
            }
        }
    }
    object
}

fn is_foreign_spec_manager(entry: &Value) -> bool {
    entry["fieldsV1"].get("f:spec").is_some()
        && !["quorate", RESTART_MANAGER]
            .iter()
            .any(|manager| entry["manager"] == *manager)
}

/// Whether all that is wanted is there, and if `exact`, with the same values. The API server drops what is empty.
fn contains_wanted(live: &Value, wanted: &Value, exact: bool) -> bool {
    match wanted {
        Value::Object(wanted) => wanted
            .iter()
            .all(|(key, value)| contains_wanted(&live[key], value, exact)),
        Value::Array(wanted) => {
            (!exact || items(live).count() == wanted.len())
                && (0..wanted.len())
                    .all(|index| contains_wanted(&live[index], &wanted[index], exact))
        }
        _ if live.is_null() => [json!(null), json!(false), json!(0), json!("")].contains(wanted),
        _ => !exact || live == wanted,
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flat_map(Map::iter)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamped(kind: &str, annotations: Value, spec: Value) -> Value {
        let mut wanted =
            json!({"kind": kind, "metadata": {"annotations": annotations}, "spec": spec});
        stamp(&mut wanted);
        wanted
    }

    fn written_by(mut live: Value, manager: &str) -> Value {
        live["metadata"]["managedFields"] =
            json!([{"manager": manager, "fieldsV1": {"f:spec": {}}}]);
        live
    }

    #[test]
    fn defaults_and_a_restart_are_no_drift_and_another_hand_is() {
        let wanted = stamped(
            "Deployment",
            json!({}),
            json!({"paused": false, "cpu": "0.5", "args": ["a", "b"]}),
        );
        let mut live = written_by(wanted.clone(), "quorate");
        live["spec"] = json!({"cpu": "500m", "args": ["a", "b"], "revisionHistoryLimit": 10});
        assert!(
            !has_drifted(&live, &wanted)
                && !has_drifted(&written_by(live.clone(), RESTART_MANAGER), &wanted)
        );

        let edited = written_by(live.clone(), "kubectl-edit");
        live["spec"]["args"] = json!(["a"]);
        for drifted in [edited, live] {
            assert!(
                has_drifted(&drifted, &wanted)
                    && !has_drifted(&repaired(&drifted, &wanted), &wanted)
            );
        }
    }

    #[test]
    fn a_service_keeps_what_others_gave_it_and_loses_what_we_no_longer_want() {
        let spec = json!({"selector": {"a": "b"}, "ports": [{"port": 6443}]});
        let mut live = written_by(
            stamped("Service", json!({"ours": "1"}), spec.clone()),
            "balancer",
        );
        live["spec"]["loadBalancerIP"] = json!("192.0.2.1");
        live["metadata"]["annotations"]["theirs"] = json!("2");
        assert!(!has_drifted(
            &live,
            &stamped("Service", json!({"ours": "1"}), spec.clone())
        ));

        let wanted = stamped("Service", json!({}), spec);
        let new = repaired(&live, &wanted);
        assert!(has_drifted(&live, &wanted) && !has_drifted(&new, &wanted));
        let annotations = &new["metadata"]["annotations"];
        assert!(
            annotations["ours"].is_null()
                && annotations["theirs"] == "2"
                && new["spec"] == live["spec"]
        );
    }
}
