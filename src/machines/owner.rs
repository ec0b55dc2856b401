//! Whose Machines they are.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::api::capi::{self, Machine};
use crate::api::names;
use crate::objects;

pub struct Owner {
    pub reference: OwnerReference,
    /// What it has made has its name under this label.
    pub label: &'static str,
    /// The labels of all that it makes. The watch filter is passed on so that Cluster API's own sees our Machines.
    pub labels: BTreeMap<String, String>,
    /// The annotations that each of its Machines must have.
    pub guards: &'static [&'static str],
}

impl Owner {
    pub fn new<K: Resource<DynamicType = ()>>(
        object: &K,
        label: &'static str,
        guards: &'static [&'static str],
    ) -> Self {
        let labels = [
            (names::CLUSTER_NAME_LABEL, capi::cluster_name(object).map(String::from)),
            (names::WATCH_FILTER_LABEL, object.labels().get(names::WATCH_FILTER_LABEL).cloned()),
            (label, Some(object.name_any())),
        ];
        let labels = labels.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        Self { reference: objects::reference(object, true), label, labels, guards }
    }

    pub fn selector(&self) -> [(&str, Option<&str>); 1] {
        [(self.label, Some(&self.reference.name))]
    }

    /// The patch that makes it a Machine's owner and puts its guards on that, if it needs one.
    pub fn hold(&self, machine: &Machine) -> Option<Value> {
        let owned = machine.owner_references().iter().any(|reference| reference.uid == self.reference.uid);
        let guarded = self.guards.iter().all(|key| machine.annotations().contains_key(*key));
        (!(owned && guarded)).then(|| {
            let owners = objects::owners_with(machine, self.reference.clone());
            let annotations: BTreeMap<_, _> = self.guards.iter().map(|key| (key, "")).collect();
            json!({"metadata": {"ownerReferences": owners, "annotations": annotations}})
        })
    }
}
