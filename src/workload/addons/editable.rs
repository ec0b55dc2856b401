//! A component's configuration in a ConfigMap, which both Quorate and the cluster's administrators edit.
//!
//! Each setting has the spec's value, else the value that someone gave it in the ConfigMap, else Quorate's default.
//! As with `kubectl apply`, an annotation records what Quorate last asked for, so that a setting which leaves the spec
//! is not taken for someone's edit.

use serde_json::{Value, json};

use crate::kubeadm::{overlay, without_nulls, yaml};

const LAST_APPLIED: &str = "controlplane.cluster.x-k8s.io/quorate-last-applied";

pub struct EditableDocument {
    /// The document's key in the ConfigMap.
    pub key: &'static str,
    pub defaults: Value,
    pub spec: Value,
}

impl EditableDocument {
    /// Returns the document as it is while nobody has edited it.
    pub fn unedited(&self) -> Value {
        overlay(self.defaults.clone(), self.spec.clone())
    }

    /// Returns the fields of a new ConfigMap.
    pub fn initial(&self) -> Result<Value, yaml::Error> {
        let document = self.unedited();
        Ok(json!({
            "metadata": {"annotations": {LAST_APPLIED: document.to_string()}},
            "data": {self.key: yaml::to_text(&document)?},
        }))
    }

    /// Returns the fields that the live ConfigMap should have.
    pub fn merged_into(&self, config_map: &Value) -> Result<Value, yaml::Error> {
        let mut fields = self.initial()?;
        let text = config_map["data"][self.key].as_str().unwrap_or_default();
        // The component could not read anything else either.
        let Some(live) = serde_saphyr::from_str::<Value>(text)
            .ok()
            .filter(|live| live["kind"] == self.defaults["kind"])
            .map(without_nulls)
        else {
            return Ok(fields);
        };
        let last_applied = config_map["metadata"]["annotations"][LAST_APPLIED]
            .as_str()
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or(Value::Null);

        let mut edits = live.clone();
        remove(&mut edits, &last_applied, |live, ours| live == ours);
        // kubeadm writes an unset string as an empty one.
        remove(&mut edits, &self.defaults, |live, _| live == "");
        let merged = overlay(overlay(self.defaults.clone(), edits), self.spec.clone());
        // kube-proxy restarts when its file changes, so the text stays unless a setting changes.
        fields["data"][self.key] = if merged == live {
            text.into()
        } else {
            yaml::to_text(&merged)?.into()
        };
        Ok(fields)
    }
}

/// Removes each setting that `other` has too, if `matches` holds for the two values. A list is one setting.
fn remove(document: &mut Value, other: &Value, matches: fn(&Value, &Value) -> bool) {
    let Some(fields) = document.as_object_mut() else {
        return;
    };
    fields.retain(|key, value| match other.get(key) {
        Some(inner) if inner.is_object() && value.is_object() => {
            remove(value, inner, matches);
            *value != json!({})
        }
        Some(inner) => !matches(value, inner),
        None => true,
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn document(mode: &str, spec: Value) -> EditableDocument {
        EditableDocument {
            key: "conf",
            defaults: json!({"kind": "Conf", "mode": mode}),
            spec,
        }
    }

    fn settings(config_map: &Value) -> Value {
        serde_saphyr::from_str(config_map["data"]["conf"].as_str().unwrap()).unwrap()
    }

    fn edited(mut config_map: Value, edit: Value) -> Value {
        let settings = overlay(settings(&config_map), edit);
        config_map["data"]["conf"] = format!("# Edited.\n{settings}").into();
        config_map
    }

    #[test]
    fn an_edit_stays_as_it_was_typed_unless_the_spec_names_the_setting() {
        let ours = document("iptables", json!({"ipvs": {"scheduler": "lc"}}));
        let edit = json!({"mode": "ipvs", "ipvs": {"strictARP": true}});
        let live = edited(ours.initial().unwrap(), edit);
        assert_eq!(ours.merged_into(&live).unwrap(), live);

        let overridden = edited(live.clone(), json!({"ipvs": {"scheduler": "rr"}}));
        assert_eq!(
            settings(&ours.merged_into(&overridden).unwrap()),
            settings(&live)
        );
    }

    #[test]
    fn what_leaves_the_spec_leaves_the_document_and_a_default_follows_quorate() {
        let spec = json!({"ipvs": {"scheduler": "lc"}, "conntrack": {"min": 1}, "list": [1]});
        let first = document("iptables", spec).initial().unwrap();
        let live = edited(first, json!({"ipvs": {"strictARP": true}}));
        let next = document("nftables", json!({}));
        let merged = next.merged_into(&live).unwrap();
        assert_eq!(
            settings(&merged),
            json!({"kind": "Conf", "mode": "nftables", "ipvs": {"strictARP": true}})
        );
        assert_eq!(next.merged_into(&merged).unwrap(), merged);
    }

    /// kubeadm and Quorate's first release wrote no annotation.
    #[test]
    fn a_document_from_elsewhere_keeps_its_settings_and_a_broken_one_is_replaced() {
        let ours = document("iptables", json!({}));
        let merged = |text: &str| ours.merged_into(&json!({"data": {"conf": text}})).unwrap();
        let theirs = "kind: Conf\nmode: ipvs\nmin: null\nname: ''\n";
        assert_eq!(merged(theirs)["data"]["conf"], theirs);
        assert_eq!(
            settings(&merged("kind: Conf\nmode: ''\nname: ''")),
            json!({"kind": "Conf", "mode": "iptables", "name": ""})
        );
        for broken in ["", "- a", "kind: Conf\n\tmode: [", "kind: Other"] {
            assert_eq!(merged(broken), ours.initial().unwrap(), "{broken}");
        }
    }

    /// Every later release must read this annotation.
    #[test]
    fn a_stored_annotation_is_understood() {
        let live = json!({
            "metadata": {"annotations": {"controlplane.cluster.x-k8s.io/quorate-last-applied": r#"{"kind":"Conf","a":1}"#}},
            "data": {"conf": "{kind: Conf, a: 1, b: 2}"},
        });
        assert_eq!(
            settings(&document("iptables", json!({})).merged_into(&live).unwrap()),
            json!({"kind": "Conf", "mode": "iptables", "b": 2})
        );
    }
}
