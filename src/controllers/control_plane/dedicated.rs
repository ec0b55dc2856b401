//! The EtcdadmCluster that a control plane owns. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::jiff::SignedDuration;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::execute::Operation;
use super::external_etcd::is_ours;
use super::observe::Observed;
use crate::api::control_plane::{self, etcd::Dedicated};
use crate::api::etcdadm_cluster::{EtcdadmCluster, EtcdadmClusterSpec, TemplateReference};
use crate::api::etcdadm_config::EtcdadmConfigSpec;
use crate::api::policy::Remediation;
use crate::api::{names, policy};
use crate::controllers::teardown;
use crate::engine::Action;
use crate::engine::membership::Timeouts;
use crate::kubeadm::yaml::has_jinja;
use crate::objects::{self, Handle};

/// Returns the action that creates the EtcdadmCluster, updates it or takes ownership of it.
pub fn keep(observed: &Observed) -> Option<Action<Operation>> {
    let own = observed.own_etcd.as_ref()?;
    let name = &own.name;
    let present = own.found.as_ref();
    let is_going = |etcd| !own.is_delegated && teardown::is_forced(etcd);
    if present.is_some_and(|etcd| !is_ours(etcd, &observed.object) || is_going(etcd)) {
        return None;
    }
    let Some(dedicated) = &own.dedicated else {
        return keep_during_move(observed, present.filter(|_| own.is_delegated)?);
    };
    let validated = observed.validated.as_ref().ok()?;
    if observed.group.template.is_err() {
        return None;
    }

    let template = dedicated
        .infrastructure_ref
        .as_ref()
        .unwrap_or(&validated.template);
    let infrastructure_template = TemplateReference {
        // Only the group counts.
        api_version: Some(format!("{}/v1beta2", template.api_group.trim())),
        kind: Some(template.kind.trim().into()),
        name: Some(template.name.trim().into()),
        ..TemplateReference::default()
    };
    // Providers withdraw the images of old versions, so new Machines get the present one. That is no reason to replace others.
    let follows = dedicated.version.is_none();
    let announced = if follows {
        observed.etcd().upgrade.announced.as_ref()
    } else {
        None
    };
    let annotations = BTreeMap::from([
        (names::VERSION_FOLLOWS_ANNOTATION, follows.then(String::new)),
        (
            names::ANNOUNCED_VERSION_ANNOTATION,
            announced.map(ToString::to_string),
        ),
    ]);
    let spec = EtcdadmClusterSpec {
        replicas: dedicated.replicas(),
        version: dedicated
            .version
            .clone()
            .or_else(|| Some(validated.version.to_string())),
        infrastructure_template,
        etcdadm_config_spec: with_image_repository(
            dedicated.etcdadm_config_spec.clone(),
            validated.build.node.cluster.image_repository.as_ref(),
        ),
        machine_template: dedicated.machine_template.clone(),
        rollout: rollout(dedicated, &observed.object.spec.rollout.strategy),
        remediation: remediation(dedicated, &observed.object.spec.remediation),
        certificates: dedicated.certificates.clone(),
        backup: observed.object.spec.backup.clone(),
    };

    let Some(present) = present else {
        let mut new = EtcdadmCluster::new(name, spec);
        new.metadata.labels = Some(observed.etcd().owner.labels.clone());
        new.metadata.owner_references = Some(vec![observed.etcd().owner.reference.clone()]);
        new.annotations_mut().extend(
            annotations
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), value?))),
        );
        // Once the API has answered, the new one stays without members until it is restored (rule 10).
        let description = format!("Create EtcdadmCluster {name}");
        let operation = Operation::CreateEtcd(Box::new(new));
        return Some(Action::new("CreateEtcd", description, operation).notable());
    };
    let old = json!(present.spec);
    let new = json!(spec);
    if old != new
        || annotations
            .iter()
            .any(|(key, value)| present.annotations().get(*key) != value.as_ref())
    {
        let patch = json!({"metadata": {"annotations": annotations}, "spec": replacing(&old, new)});
        let note = format!("Apply spec.etcd.dedicated to EtcdadmCluster {name}");
        return Some(
            Action::patch("UpdateEtcd", Handle::of(present), patch, note)
                .notable()
                .widen(),
        );
    }
    own_cluster(observed, present)
}

/// Keeps what still applies to an EtcdadmCluster whose members are moving to the control plane's hosts.
fn keep_during_move(observed: &Observed, present: &EtcdadmCluster) -> Option<Action<Operation>> {
    let [old, new] =
        [&present.spec.backup, &observed.object.spec.backup].map(|backup| json!(backup));
    if old == new {
        return own_cluster(observed, present);
    }
    let patch = json!({"spec": {"backup": replacing(&old, new)}});
    let note = format!("Apply spec.backup to EtcdadmCluster {}", present.name_any());
    Some(
        Action::patch("UpdateEtcd", Handle::of(present), patch, note)
            .notable()
            .widen(),
    )
}

fn own_cluster(observed: &Observed, present: &EtcdadmCluster) -> Option<Action<Operation>> {
    if objects::is_owned_by(present, &observed.object) {
        return None;
    }
    let owners = objects::owners_with(present, observed.etcd().owner.reference.clone());
    let patch = json!({"metadata": {"ownerReferences": owners}});
    let description = format!("Own EtcdadmCluster {}", present.name_any());
    Some(Action::patch("Own", Handle::of(present), patch, description).widen())
}

/// Returns the etcd Machines' rollout settings. They are updated in place if the control plane is, unless they say otherwise.
fn rollout(
    dedicated: &Dedicated,
    control_plane: &control_plane::RolloutStrategy,
) -> Option<policy::Rollout> {
    let mut rollout = dedicated.rollout.clone();
    if control_plane.is_in_place() {
        rollout
            .get_or_insert_default()
            .strategy
            .get_or_insert_with(|| policy::Strategy {
                kind: control_plane.kind.clone(),
                in_place: control_plane.in_place.commands.clone(),
            });
    }
    rollout
}

/// Returns the etcd Machines' timeouts. Hosts from the control plane's own template take as long to
/// start and to reboot as its hosts do, so they get at least as much time unless the spec says otherwise.
fn remediation(
    dedicated: &Dedicated,
    control_plane: &control_plane::Remediation,
) -> Option<Remediation> {
    if dedicated.infrastructure_ref.is_some() {
        return dedicated.remediation.clone();
    }
    let defaults = Timeouts::new(None, None);
    let if_longer = |seconds: Option<i32>, default: Option<SignedDuration>| {
        // 0 means for ever.
        seconds.filter(|seconds| {
            *seconds == 0 || Some(SignedDuration::from_secs((*seconds).into())) > default
        })
    };
    let startup = if_longer(control_plane.startup_timeout_seconds, defaults.startup);
    let unhealthy = if_longer(control_plane.unhealthy_timeout_seconds, defaults.unhealthy);
    if startup.is_none() && unhealthy.is_none() {
        return dedicated.remediation.clone();
    }
    let own = dedicated.remediation.clone().unwrap_or_default();
    Some(Remediation {
        startup_timeout_seconds: own.startup_timeout_seconds.or(startup),
        unhealthy_timeout_seconds: own.unhealthy_timeout_seconds.or(unhealthy),
    })
}

/// Has etcd's image come from the control plane's repository, unless the spec names another.
fn with_image_repository(
    config: Option<EtcdadmConfigSpec>,
    repository: Option<&String>,
) -> Option<EtcdadmConfigSpec> {
    let Some(repository) = repository.filter(|repository| !has_jinja(repository)) else {
        return config;
    };
    let mut config = config.unwrap_or_default();
    let install = config.cloud_init_config.get_or_insert_default();
    install.image_repository.get_or_insert(repository.clone());
    Some(config)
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
    fn hosts_from_the_control_planes_template_get_its_longer_timeouts() {
        let timeouts = |dedicated: Value, startup: i32, unhealthy: i32| {
            let control_plane = control_plane::Remediation {
                startup_timeout_seconds: Some(startup),
                unhealthy_timeout_seconds: Some(unhealthy),
                ..Default::default()
            };
            let dedicated = serde_json::from_value(dedicated).unwrap();
            let found = remediation(&dedicated, &control_plane)?;
            Some((
                found.startup_timeout_seconds,
                found.unhealthy_timeout_seconds,
            ))
        };
        assert_eq!(
            timeouts(json!({}), 3600, 1800),
            Some((Some(3600), Some(1800)))
        );
        assert_eq!(timeouts(json!({}), 20, 10), None);
        assert_eq!(timeouts(json!({}), 0, 10), Some((Some(0), None)));
        let own = json!({"remediation": {"unhealthyTimeoutSeconds": 60}});
        assert_eq!(timeouts(own, 3600, 1800), Some((Some(3600), Some(60))));
        let elsewhere = json!({"infrastructureRef": {"name": "etcd"}});
        assert_eq!(timeouts(elsewhere, 3600, 1800), None);
    }

    #[test]
    fn a_patch_takes_out_what_is_no_longer_wanted() {
        let mut object = json!({"a": {"b": 1, "c": [1]}, "d": {"e": 1}});
        let new = json!({"a": {"c": [2], "f": 3}});
        let patch = replacing(&object, new.clone());
        json_patch::merge(&mut object, &patch);
        assert_eq!(object, new);
    }
}
