//! What a user may set on a hosted component's pods.
//!
//! The parts of a pod are kept as untyped documents, since their schemas would make each CRD a
//! megabyte. `ComponentSettings` is the validated form.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, EnvVar, ResourceRequirements, Toleration, TopologySpreadConstraint, Volume,
    VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::control_plane::kubeadm::NamedValue;
use crate::api::control_plane::{Document, any_object};
use crate::api::etcdadm_config::Quota;
use crate::api::non_blank;
use crate::api::settings::{SpecError, require};

/// Settings for a component's pods. A change replaces the pods one at a time.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Component {
    /// The number of pods. The default is spec.replicas.
    #[schemars(range(min = 1, max = 9))]
    pub replicas: Option<i32>,
    /// The container image, instead of the default image. An image with no tag or digest gets the
    /// version as its tag.
    pub image: Option<String>,
    /// The resource requests and limits of the component's container.
    pub resources: Resources,
    /// Additional flags for the component. A flag listed here overrides Quorate's value.
    #[schemars(length(max = 100))]
    pub extra_args: Vec<NamedValue>,
    /// Additional environment variables, in the format of a container's env.
    #[schemars(schema_with = "any_objects")]
    pub extra_envs: Vec<Document>,
    /// Additional volumes, in the format of a pod's volumes.
    #[schemars(schema_with = "any_objects")]
    pub extra_volumes: Vec<Document>,
    /// Additional volume mounts, in the format of a container's volumeMounts.
    #[schemars(schema_with = "any_objects")]
    pub extra_volume_mounts: Vec<Document>,
    /// Scheduling constraints for this component. Each field that is set overrides the same field
    /// of spec.placement.
    pub placement: Placement,
}

/// A container's resources.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Resources {
    /// Resource requests by name, such as cpu and memory. If neither requests nor limits are set,
    /// small default requests apply.
    #[schemars(schema_with = "quantities")]
    pub requests: BTreeMap<String, Quota>,
    /// Resource limits by name, such as cpu and memory.
    #[schemars(schema_with = "quantities")]
    pub limits: BTreeMap<String, Quota>,
}

/// Scheduling constraints for pods.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    /// The nodeSelector of the pods.
    pub node_selector: BTreeMap<String, String>,
    /// The tolerations of the pods.
    #[schemars(schema_with = "any_objects")]
    pub tolerations: Vec<Document>,
    /// The affinity of the pods. Unless podAntiAffinity is set, a component's pods prefer different
    /// Nodes and zones.
    #[schemars(schema_with = "any_object")]
    pub affinity: Document,
    /// The topologySpreadConstraints of the pods. A constraint without a labelSelector selects the
    /// component's own pods.
    #[schemars(schema_with = "any_objects")]
    pub topology_spread_constraints: Vec<Document>,
    /// The priorityClassName of the pods.
    pub priority_class_name: Option<String>,
}

pub(super) fn any_objects(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "array", "maxItems": 64, "items": any_object(generator) })
}

fn quantities(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "additionalProperties": { "x-kubernetes-int-or-string": true } })
}

/// A validated `Component`, in Kubernetes' own types. It has no `Debug`, because flags and
/// variables can hold passwords.
#[derive(Clone, Default)]
pub struct ComponentSettings {
    pub replicas: Option<i32>,
    pub image: Option<String>,
    pub resources: Option<ResourceRequirements>,
    /// The extra flags as names and values. The names have no leading dashes.
    pub flags: Vec<(String, String)>,
    pub env: Vec<EnvVar>,
    pub volumes: Vec<Volume>,
    pub mounts: Vec<VolumeMount>,
    pub placement: PodPlacement,
}

/// A validated `Placement`, with the image pull Secrets.
#[derive(Clone, Default)]
pub struct PodPlacement {
    pub node_selector: Option<BTreeMap<String, String>>,
    pub tolerations: Option<Vec<Toleration>>,
    pub affinity: Option<Affinity>,
    pub spread: Option<Vec<TopologySpreadConstraint>>,
    pub priority_class_name: Option<String>,
    pub pull_secrets: Vec<String>,
}

impl Component {
    /// Validates the component. `common` is the placement of the whole control plane, and the flags
    /// in `managed` are refused.
    pub fn checked(
        &self,
        common: &PodPlacement,
        managed: &[&str],
    ) -> Result<ComponentSettings, SpecError> {
        let mut flags = Vec::new();
        for (index, flag) in self.extra_args.iter().enumerate() {
            let name = flag.name.trim().trim_start_matches('-');
            let field = format!("extraArgs[{index}].name");
            let is_flag_name =
                !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c == '=');
            require(
                is_flag_name,
                &field,
                "must be a flag's name, without its value",
            )?;
            require(!managed.contains(&name), &field, "is managed by Quorate")?;
            flags.push((name.to_string(), flag.value.trim().to_string()));
        }
        Ok(ComponentSettings {
            replicas: self.replicas,
            image: non_blank(&self.image).map(String::from),
            resources: self.resources.checked(),
            flags,
            env: parse_strictly("extraEnvs", &self.extra_envs)?,
            volumes: parse_strictly("extraVolumes", &self.extra_volumes)?,
            mounts: parse_strictly("extraVolumeMounts", &self.extra_volume_mounts)?,
            placement: self.placement.checked(common)?,
        })
    }
}

impl Resources {
    /// Returns the requirements, or `None` if neither requests nor limits are set.
    pub fn checked(&self) -> Option<ResourceRequirements> {
        let list = |list: &BTreeMap<String, Quota>| {
            non_empty(
                list.iter()
                    .map(|(name, amount)| (name.clone(), amount.quantity()))
                    .collect::<BTreeMap<_, _>>(),
            )
        };
        non_empty(ResourceRequirements {
            requests: list(&self.requests),
            limits: list(&self.limits),
            claims: None,
        })
    }
}

impl Quota {
    pub fn quantity(&self) -> Quantity {
        Quantity(match self {
            Self::Bytes(number) => number.to_string(),
            Self::Quantity(text) => text.trim().into(),
        })
    }
}

impl Placement {
    /// Validates the placement, and takes the fields that are not set from `common`.
    pub fn checked(&self, common: &PodPlacement) -> Result<PodPlacement, SpecError> {
        let common = common.clone();
        let spread = parse_strictly(
            "placement.topologySpreadConstraints",
            &self.topology_spread_constraints,
        )?;
        Ok(PodPlacement {
            node_selector: non_empty(self.node_selector.clone()).or(common.node_selector),
            tolerations: non_empty(parse_strictly("placement.tolerations", &self.tolerations)?)
                .or(common.tolerations),
            affinity: non_empty(parse_strictly("placement.affinity", &self.affinity)?)
                .or(common.affinity),
            spread: non_empty(spread).or(common.spread),
            priority_class_name: non_blank(&self.priority_class_name)
                .map(String::from)
                .or(common.priority_class_name),
            pull_secrets: common.pull_secrets,
        })
    }
}

/// Returns `value`, or `None` if it is empty.
pub fn non_empty<T: Default + PartialEq>(value: T) -> Option<T> {
    if value == T::default() {
        None
    } else {
        Some(value)
    }
}

/// Deserializes a document into a Kubernetes type, and refuses unknown fields. The types alone
/// would ignore a misspelt field.
pub(super) fn parse_strictly<T: DeserializeOwned + Serialize>(
    field: &str,
    document: &impl Serialize,
) -> Result<T, SpecError> {
    let given = json!(document);
    // serde's message would quote the value.
    let value = T::deserialize(&given)
        .map_err(|_| SpecError::new(field, "has a value of the wrong type"))?;
    match first_dropped_field(&given, &json!(value)) {
        Some(path) => Err(SpecError::new(
            format!("{field}{path}"),
            "is not a field that Kubernetes knows",
        )),
        None => Ok(value),
    }
}

/// Returns the path of the first field that `given` has and `kept` lacks.
fn first_dropped_field(given: &Value, kept: &Value) -> Option<String> {
    if given.is_null() {
        return None;
    }
    if kept.is_null() {
        return Some(String::new());
    }
    if let Value::Object(fields) = given {
        for (key, value) in fields {
            if let Some(path) = first_dropped_field(value, &kept[key]) {
                return Some(format!(".{key}{path}"));
            }
        }
    }
    if let Value::Array(items) = given {
        for (index, item) in items.iter().enumerate() {
            if let Some(path) = first_dropped_field(item, &kept[index]) {
                return Some(format!("[{index}]{path}"));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(component: Value) -> Result<ComponentSettings, String> {
        let common = PodPlacement {
            priority_class_name: Some("high".into()),
            ..PodPlacement::default()
        };
        Component::deserialize(component)
            .unwrap()
            .checked(&common, &["secure-port"])
            .map_err(|error| error.to_string())
    }

    #[test]
    fn input_as_people_type_it_is_accepted() {
        let component = json!({
            "extraArgs": [{"name": " --v", "value": "4\n"}],
            "resources": {"limits": {"cpu": 2, "memory": "1Gi"}},
            "placement": {"nodeSelector": {"pool": "a"}},
        });
        let tuning = check(component).unwrap();
        assert_eq!(tuning.flags, [("v".to_string(), "4".to_string())]);
        assert_eq!(
            json!(tuning.resources),
            json!({"limits": {"cpu": "2", "memory": "1Gi"}})
        );
        assert!(
            tuning.placement.node_selector.is_some()
                && tuning.placement.priority_class_name.is_some()
        );
    }

    #[test]
    fn a_mistake_is_named_and_its_value_is_not_quoted() {
        let cases = [
            (
                json!({"extraVolumes": [{"name": "a", "secret": {"name": "b"}}]}),
                "extraVolumes[0].secret.name: is not",
            ),
            (
                json!({"placement": {"affinity": {"nodeAfinity": {}}}}),
                "placement.affinity.nodeAfinity: is not",
            ),
            (
                json!({"extraEnvs": [{"name": "PIN", "value": 31337}]}),
                "extraEnvs: has a value of the wrong type",
            ),
            (
                json!({"extraArgs": [{"name": "token=31337"}]}),
                "extraArgs[0].name: must be a flag's name",
            ),
            (
                json!({"extraArgs": [{"name": "--secure-port", "value": "1"}]}),
                "extraArgs[0].name: is managed",
            ),
        ];
        for (component, start) in cases {
            let error = check(component).err().unwrap();
            assert!(
                error.starts_with(start) && !error.contains("31337"),
                "{error}"
            );
        }
    }
}
