//! Cluster API's MachineDrainRule, and the pod label that takes precedence over it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, Serialize};

const POD_LABEL: &str = "cluster.x-k8s.io/drain";

pub type Labels = BTreeMap<String, String>;

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(
    group = "cluster.x-k8s.io",
    version = "v1beta2",
    kind = "MachineDrainRule",
    namespaced,
    schema = "disabled"
)]
#[serde(default)]
pub struct MachineDrainRuleSpec {
    pub drain: Treatment,
    machines: Vec<MachineSelector>,
    pods: Vec<PodSelector>,
}

/// What a drain does with a pod.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Treatment {
    pub behavior: Behavior,
    /// A pod is evicted only once those of lower orders have ended.
    pub order: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Behavior {
    #[default]
    Drain,
    Skip,
    WaitCompleted,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineSelector {
    selector: LabelSelector,
    cluster_selector: LabelSelector,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSelector {
    selector: LabelSelector,
    namespace_selector: LabelSelector,
}

/// Cluster API's webhook refuses a rule with an invalid selector.
fn selects(selector: &LabelSelector, labels: &Labels) -> bool {
    Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels))
}

impl MachineDrainRuleSpec {
    pub fn applies_to_machine(&self, machine: &Labels, cluster: &Labels) -> bool {
        let matches = |one: &MachineSelector| {
            selects(&one.selector, machine) && selects(&one.cluster_selector, cluster)
        };
        self.machines.is_empty() || self.machines.iter().any(matches)
    }

    pub fn applies_to_pod(&self, pod: &Labels, namespace: &Labels) -> bool {
        let matches = |one: &PodSelector| {
            selects(&one.selector, pod) && selects(&one.namespace_selector, namespace)
        };
        self.pods.is_empty() || self.pods.iter().any(matches)
    }
}

impl Treatment {
    /// Returns what a pod's own label asks for, in any of the spellings that Cluster API takes.
    pub fn of_label(pod: &Labels) -> Option<Self> {
        let behavior = match pod.get(POD_LABEL)?.to_lowercase().as_str() {
            "skip" => Behavior::Skip,
            "wait-completed" | "waitcompleted" => Behavior::WaitCompleted,
            _ => return None,
        };
        Some(Self { behavior, order: 0 })
    }
}
