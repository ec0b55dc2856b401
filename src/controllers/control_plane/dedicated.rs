//! The EtcdadmCluster that a control plane owns. No I/O.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::observe::Observed;
use super::step::{Own, Step};
use super::store::{NOT_FOUND, Way};
use crate::api::etcdadm_cluster::{EtcdadmCluster, EtcdadmClusterSpec, TemplateReference};
use crate::api::names;
use crate::objects::{self, Handle};

pub fn keep(observed: &Observed) -> Option<Step> {
    let (Way::Cluster(name), Some(dedicated)) = (&observed.way, &observed.object.spec.etcd.dedicated) else {
        return None;
    };
    let (wish, present) = (observed.wish.as_ref().ok().filter(|_| observed.template.is_ok())?, &observed.store.cluster);

    let template = dedicated.infrastructure_ref.as_ref().unwrap_or(&wish.template);
    let infrastructure_template = TemplateReference {
        // Only the group counts.
        api_version: Some(format!("{}/v1beta2", template.api_group.trim())),
        kind: Some(template.kind.trim().into()),
        name: Some(template.name.trim().into()),
        ..TemplateReference::default()
    };
    // Providers withdraw the images of old versions, so new Machines get the present one. That is no reason to replace others.
    let follows = dedicated.version.is_none();
    let spec = EtcdadmClusterSpec {
        replicas: dedicated.replicas.unwrap_or(3),
        version: dedicated.version.clone().or_else(|| Some(wish.version.to_string())),
        infrastructure_template,
        etcdadm_config_spec: dedicated.etcdadm_config_spec.clone(),
        machine_template: dedicated.machine_template.clone(),
        rollout: dedicated.rollout.clone(),
        remediation: dedicated.remediation.clone(),
        certificates: dedicated.certificates.clone(),
        backup: observed.object.spec.backup.clone(),
    };

    let Some(present) = present else {
        let mut new = EtcdadmCluster::new(name, spec);
        new.metadata.labels = Some(observed.owner.labels.clone());
        new.metadata.owner_references = Some(vec![observed.owner.reference.clone()]);
        if follows {
            new.annotations_mut().insert(names::VERSION_FOLLOWS_ANNOTATION.into(), String::new());
        }
        // Once the API has answered, the new one stays without members until it is restored (rule 10).
        let absent = observed.store.trouble.as_ref().is_some_and(|cause| cause.reason == NOT_FOUND);
        return absent.then(|| Step::Own(Own::CreateEtcd(Box::new(new))));
    };
    let (old, new) = (json!(present.spec), json!(spec));
    let differs = old != new || follows != present.annotations().contains_key(names::VERSION_FOLLOWS_ANNOTATION);
    // A new template may be for the version that is yet to come.
    let is_early =
        observed.upgrade.announced.is_some() && old["infrastructureTemplate"] != new["infrastructureTemplate"];
    if differs && !is_early {
        let metadata = json!({"annotations": {names::VERSION_FOLLOWS_ANNOTATION: follows.then_some("")}});
        let patch = json!({"metadata": metadata, "spec": replacing(&old, new)});
        let note = format!("Apply spec.etcd.dedicated to EtcdadmCluster {name}");
        return Some(Step::patch("UpdateEtcd", Handle::of(present), patch, note).notable());
    }
    (!objects::is_owned_by(present, &observed.object)).then(|| {
        let patch =
            json!({"metadata": {"ownerReferences": objects::owners_with(present, observed.owner.reference.clone())}});
        Step::patch("Own", Handle::of(present), patch, format!("Own EtcdadmCluster {}", present.name_any()))
    })
}

/// The merge patch that turns `old` into `new`.
pub fn replacing(old: &Value, mut new: Value) -> Value {
    if let (Value::Object(old), Value::Object(fields)) = (old, &mut new) {
        for (key, value) in old {
            let field = fields.entry(key).or_insert(Value::Null);
            *field = replacing(value, field.take());
        }
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_takes_out_what_is_no_longer_wanted() {
        let (mut object, new) = (json!({"a": {"b": 1, "c": [1]}, "d": {"e": 1}}), json!({"a": {"c": [2], "f": 3}}));
        let patch = replacing(&object, new.clone());
        json_patch::merge(&mut object, &patch);
        assert_eq!(object, new);
    }
}
