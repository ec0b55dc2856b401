//! Compares `joinConfiguration`, which no host uses, with the `initConfiguration` that all hosts get.

use serde_json::{Value, json};

use super::kubeadm::KubeadmConfigSpec;

/// The paths in `joinConfiguration` that have a counterpart in `initConfiguration`, each with that.
/// The first three describe the host, and the others the command.
const COUNTERPARTS: [(&str, &str); 5] = [
    ("/nodeRegistration", "/nodeRegistration"),
    ("/controlPlane/localAPIEndpoint", "/localAPIEndpoint"),
    ("/patches", "/patches"),
    ("/skipPhases", "/skipPhases"),
    ("/timeouts", "/timeouts"),
];

/// What only `kubeadm join` has a use for: how it finds and trusts the cluster.
const ONLY_FOR_JOINING: [&str; 6] = [
    "/apiVersion",
    "/kind",
    "/caCertPath",
    "/discovery",
    "/timeouts/discoverySeconds",
    "/timeouts/tlsBootstrapSeconds",
];

/// A setting of `joinConfiguration` that hosts do not get.
#[derive(Debug, PartialEq)]
pub struct Difference {
    /// The JSON pointer of the setting in `joinConfiguration`.
    pub pointer: String,
    /// The pointer of its counterpart in `initConfiguration`, if it has one.
    pub counterpart: Option<String>,
}

impl Difference {
    pub fn field(&self) -> String {
        format!("joinConfiguration{}", self.pointer.replace('/', "."))
    }
}

impl KubeadmConfigSpec {
    pub fn join_differences(&self) -> Vec<Difference> {
        differences(
            &json!(self.join_configuration),
            &json!(self.init_configuration),
        )
    }

    /// Returns the settings of a host that a KubeadmControlPlane would give only to its first one.
    pub fn settings_of_first_host(&self) -> Vec<String> {
        let (init, join) = (
            json!(self.init_configuration),
            json!(self.join_configuration),
        );
        let mut settings = Vec::new();
        collect(String::new(), &init, &mut settings);
        settings.retain(|(pointer, value)| {
            let mut of_a_host = COUNTERPARTS[..3].iter();
            let counterpart = of_a_host
                .find_map(|(to, from)| Some(format!("{to}{}", pointer.strip_prefix(from)?)));
            counterpart.is_some_and(|pointer| join.pointer(&pointer).is_none_or(Value::is_null))
                && comparable(pointer, value) != comparable(pointer, &Value::Null)
        });
        let field =
            |(pointer, _): (String, _)| format!("initConfiguration{}", pointer.replace('/', "."));
        settings.into_iter().map(field).collect()
    }
}

/// Returns the settings that `join` has, and that `init` lacks or has with another value.
pub fn differences(join: &Value, init: &Value) -> Vec<Difference> {
    let mut settings = Vec::new();
    collect(String::new(), join, &mut settings);
    let mut found = Vec::new();
    for (pointer, value) in settings {
        let counterpart = COUNTERPARTS
            .iter()
            .find_map(|(from, to)| Some(format!("{to}{}", pointer.strip_prefix(from)?)));
        let given = counterpart
            .as_ref()
            .and_then(|pointer| init.pointer(pointer));
        if comparable(&pointer, value) != comparable(&pointer, given.unwrap_or(&Value::Null)) {
            found.push(Difference {
                pointer,
                counterpart,
            });
        }
    }
    found
}

fn collect<'a>(pointer: String, value: &'a Value, settings: &mut Vec<(String, &'a Value)>) {
    match value {
        _ if ONLY_FOR_JOINING.contains(&pointer.as_str()) => {}
        Value::Null => {}
        Value::Object(fields) => {
            for (key, field) in fields {
                collect(format!("{pointer}/{key}"), field, settings);
            }
        }
        _ => settings.push((pointer, value)),
    }
}

/// Returns a setting with its default, and a list in one order.
fn comparable(pointer: &str, value: &Value) -> Value {
    match (pointer.rsplit('/').next(), value) {
        (Some("imagePullPolicy"), Value::Null) => json!("IfNotPresent"),
        (Some("imagePullSerial"), Value::Null) => json!(true),
        (Some("bindPort"), Value::Null) => json!(6443),
        (Some(name), Value::Array(items)) if items.is_empty() && name != "taints" => Value::Null,
        (_, Value::Array(items)) => {
            let mut texts: Vec<_> = items.iter().map(without_empty_fields).collect();
            texts.sort();
            json!(texts)
        }
        _ => value.clone(),
    }
}

fn without_empty_fields(item: &Value) -> String {
    let mut item = item.clone();
    if let Some(fields) = item.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && value != "");
    }
    item.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(join: Value, init: Value) -> Vec<String> {
        let spec = json!({"joinConfiguration": join, "initConfiguration": init});
        let spec: KubeadmConfigSpec = serde_json::from_value(spec).unwrap();
        spec.join_differences()
            .iter()
            .map(Difference::field)
            .collect()
    }

    #[test]
    fn only_what_hosts_do_not_get_is_a_difference() {
        let (a, b) = (
            json!({"name": "a", "value": "1"}),
            json!({"value": "", "name": "b"}),
        );
        let taints = json!([{"key": "k", "effect": "NoSchedule"}]);
        let init = json!({"nodeRegistration": {"name": "n", "kubeletExtraArgs": [a, b], "taints": taints}});
        let same = json!({
            "nodeRegistration": {"name": "n", "kubeletExtraArgs": [b, a], "taints": taints, "imagePullPolicy": "IfNotPresent"},
            "controlPlane": {},
            "discovery": {"bootstrapToken": {"apiServerEndpoint": "a:1"}},
            "timeouts": {"tlsBootstrapSeconds": 1},
        });
        assert_eq!(fields(same, init.clone()), [""; 0]);

        let other = json!({
            "nodeRegistration": {"name": "n", "kubeletExtraArgs": [a], "taints": []},
            "controlPlane": {"localAPIEndpoint": {"bindPort": 7443}},
        });
        let mut found = fields(other, init);
        found.sort();
        assert_eq!(
            found,
            [
                "joinConfiguration.controlPlane.localAPIEndpoint.bindPort",
                "joinConfiguration.nodeRegistration.kubeletExtraArgs",
                "joinConfiguration.nodeRegistration.taints",
            ]
        );
    }
}
