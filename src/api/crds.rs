//! The CustomResourceDefinitions, as `quorate crds` prints them.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::etcdadm_cluster::EtcdadmCluster;
use super::etcdadm_config::EtcdadmConfig;

/// Every CRD, as one YAML stream.
pub fn yaml() -> Result<String, serde_saphyr::ser::Error> {
    let mut cluster = json!(EtcdadmCluster::crd());
    schema(&mut cluster)["x-kubernetes-validations"] = json!([{
        "rule": "size(self.metadata.name) <= 63",
        "message": "metadata.name may have at most 63 characters, since it becomes a label"
    }]);
    schema(&mut cluster)["properties"]["spec"]["x-kubernetes-validations"] = json!([{
        "rule": "!has(self.rollout) || !has(self.rollout.maxSurge) || self.rollout.maxSurge > 0 || self.replicas >= 3",
        "message": "spec.rollout.maxSurge can be 0 only from three replicas"
    }]);
    let mut config = json!(EtcdadmConfig::crd());
    schema(&mut config)["required"] = json!([]);
    schema(&mut config)["properties"]["spec"]["default"] = json!({});
    serde_saphyr::to_string_multiple(&[finish(cluster), finish(config)])
}

fn schema(crd: &mut Value) -> &mut Value {
    &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

/// Serves v1alpha3 with the schema of v1beta1, so that nothing needs converting.
fn finish(mut crd: Value) -> Value {
    tidy(schema(&mut crd));
    let stored = crd["spec"]["versions"][0].take();
    let mut old = stored.clone();
    old["name"] = json!("v1alpha3");
    old["storage"] = json!(false);
    crd["spec"]["versions"] = json!([old, stored]);
    crd
}

/// Drops what deriving adds and Kubernetes' own CRDs do without. With no `nullable`, a `null` is an absent field.
fn tidy(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|key, value| key != "nullable" && !value.is_null() && *value != json!([]));
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(tidy);
    }
    schema.get_mut("items").map(tidy);
}
