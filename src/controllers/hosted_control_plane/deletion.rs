//! Who owns a hosted control plane's objects, and what its deletion does to them. No I/O.
//!
//! The Cluster owns them all. In a foreground deletion the garbage collector takes whatever the control plane owns, without
//! regard to its finalizer, and the workers would lose their API. So we delete the objects ourselves, once the workers are gone.

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::components::API_SERVER;
use super::stored::HostedRecord;
use super::versions::written_off;
use super::workers::Workers;
use crate::api::capi::{self, Cluster};
use crate::api::condition::{Cause, Severity};
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::names::FORCE_DELETE_ANNOTATION;
use crate::api::reason::Reason;
use crate::controllers::teardown;
use crate::engine::Action;
use crate::hosted::names::Names;
use crate::hosted::{DesiredObjects, HostedKind, LiveObjects, credentials};
use crate::karmada;
use crate::members::pods as etcd;
use crate::objects::{self, Handle};

/// The ending of the name of the one object that the control plane owns itself, an empty ConfigMap. `--cascade=orphan`
/// leaves that without an owner, which is how we know to leave the pods running.
const ORPHAN_MARKER: &str = "owned";

/// Asks for the ConfigMap that tells of `--cascade=orphan`. Once the deletion has begun, it is left as it is.
pub fn want_orphan_marker(
    object: &QuorateHostedControlPlane,
    names: &Names,
    desired: &mut DesiredObjects,
) {
    if !capi::is_deleting(object) {
        let owner_references = Some(vec![objects::reference(object, true)]);
        let metadata = ObjectMeta {
            name: Some(names.of(ORPHAN_MARKER)),
            owner_references,
            ..ObjectMeta::default()
        };
        desired.want(ConfigMap {
            metadata,
            ..ConfigMap::default()
        });
    }
}

/// Whether the user has deleted the control plane with `--cascade=orphan`.
pub fn is_orphaning(
    object: &QuorateHostedControlPlane,
    names: &Names,
    live_objects: &LiveObjects,
) -> bool {
    let marker = live_objects.get::<ConfigMap>(&names.of(ORPHAN_MARKER));
    objects::has_finalizer(object, "orphan")
        || marker.is_some_and(|marker| marker.owner_references().is_empty())
}

/// The garbage collector is about to take what an earlier Cluster of this name has left, so none of that can be built on.
pub fn leftover_of_earlier_cluster(live_objects: &LiveObjects, cluster: &Cluster) -> Option<Cause> {
    let secrets = live_objects.secrets.iter().map(|secret| &secret.metadata);
    let claims = live_objects.claims.iter().map(|claim| &claim.metadata);
    let services = live_objects
        .services
        .iter()
        .map(|service| &service.metadata);
    let is_other_cluster = |owner: &OwnerReference| {
        owner.kind == "Cluster" && Some(&owner.uid) != cluster.metadata.uid.as_ref()
    };
    let left = secrets.chain(claims).chain(services).find(|metadata| {
        metadata
            .owner_references
            .iter()
            .flatten()
            .any(is_other_cluster)
    })?;
    let message = format!(
        "Waiting for the deletion of {}, which belongs to another Cluster.",
        left.name.as_ref()?
    );
    Some(Cause::new(
        Severity::Info,
        Reason::WaitingForDeletion,
        message,
    ))
}

/// Why a control plane that is being deleted has to go on running.
pub fn obstacle(
    object: &QuorateHostedControlPlane,
    cluster: &Cluster,
    workers: &Workers,
) -> Option<Cause> {
    // No worker can have joined an API that never answered.
    let has_served = HostedRecord::of(object).map_or(true, |record| record.initialized);
    if !has_served || !workers.exist() || teardown::is_forced(object) {
        return None;
    }
    let example = workers
        .machines
        .first()
        .map(|name| format!(", such as {name}"))
        .unwrap_or_default();
    let waiting = format!("Waiting for the deletion of the workers{example}.");
    if capi::is_deleting(cluster) {
        return Some(Cause::new(Severity::Info, Reason::Deleting, waiting));
    }
    let message = format!(
        "{waiting} The control plane runs on for them. Delete them or the Cluster, or set the annotation \
         {FORCE_DELETE_ANNOTATION} to stop it now. etcd's data stays until the Cluster is deleted."
    );
    Some(Cause::new(Severity::Warning, Reason::Deleting, message))
}

/// Gives the Cluster the objects that an earlier release made in the control plane's name. One that `desired` writes anyway
/// waits for the next pass.
pub fn transfer_ownership(
    desired: &DesiredObjects,
    names: &Names,
    cluster: &OwnerReference,
) -> Vec<Action> {
    let live_objects = desired.live_objects;
    let marker = names.of(ORPHAN_MARKER);
    let mut actions = Vec::new();
    for config_map in &live_objects.config_maps {
        if config_map.name_any() != marker {
            actions.extend(transfer(config_map, desired, cluster));
        }
    }
    for secret in &live_objects.secrets {
        actions.extend(transfer(secret, desired, cluster));
    }
    for service in &live_objects.services {
        actions.extend(transfer(service, desired, cluster));
    }
    for deployment in &live_objects.deployments {
        actions.extend(transfer(deployment, desired, cluster));
    }
    for stateful_set in &live_objects.stateful_sets {
        actions.extend(transfer(stateful_set, desired, cluster));
    }
    for budget in &live_objects.budgets {
        actions.extend(transfer(budget, desired, cluster));
    }
    actions
}

fn transfer<K: HostedKind>(
    object: &K,
    desired: &DesiredObjects,
    cluster: &OwnerReference,
) -> Option<Action> {
    let is_control_plane =
        |owner: &OwnerReference| owner.kind == QuorateHostedControlPlane::kind(&());
    if !object.owner_references().iter().any(is_control_plane) || desired.has_write_for(object) {
        return None;
    }
    let mut owners = objects::owners_with(object, cluster.clone());
    owners.retain(|owner| !is_control_plane(owner));
    let note = format!("Tie {} {} to its Cluster", K::kind(&()), object.name_any());
    Some(Action::patch(
        "Own",
        Handle::of(object),
        json!({"metadata": {"ownerReferences": owners}}),
        note,
    ))
}

/// Asks for the deletion of all that can be made again. The volumes, the CAs, etcd's record, and the Services whose addresses
/// others know go only with the Cluster. Returns a pod that has yet to stop.
pub fn want_removal<'a>(names: &Names, desired: &mut DesiredObjects<'a>) -> Option<&'a Pod> {
    let live_objects = desired.live_objects;
    for deployment in &live_objects.deployments {
        desired.delete(deployment);
    }
    for stateful_set in &live_objects.stateful_sets {
        desired.delete(stateful_set);
    }
    for budget in &live_objects.budgets {
        desired.delete(budget);
    }
    for config_map in &live_objects.config_maps {
        desired.delete(config_map);
    }
    desired.prune::<Secret>(|secret| {
        credentials::is_issued(secret) || secret.name_any() == karmada::copy_name(names.stem())
    });
    desired.prune::<Service>(|service| {
        service.name_any() != names.of(API_SERVER)
            && !service.labels().contains_key(etcd::MEMBER_LABEL)
    });
    desired.prune::<Pod>(|pod| {
        pod.owner_references()
            .iter()
            .all(|owner| owner.controller != Some(true))
    });

    let running = live_objects
        .pods
        .iter()
        .find(|pod| written_off(pod).is_none_or(|time| desired.now < time));
    if running.is_none() {
        for policy in &live_objects.network_policies {
            desired.delete(policy);
        }
    }
    running
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;
    use serde_json::{Value, from_value};

    use super::*;
    use crate::api::names::{CONTROL_PLANE_RECORD_ANNOTATION as RECORD, HOSTED_LABEL};
    use crate::hosted::Ownership;

    fn ownership() -> Ownership {
        Ownership {
            mark: (HOSTED_LABEL, "demo".into()),
            labels: Default::default(),
            owner: None,
        }
    }

    /// Each object is a kind, a name and more metadata.
    fn live_objects(objects: &[(&str, &str, Value)]) -> LiveObjects {
        let mut live_objects = LiveObjects::default();
        live_objects.edit(|all| {
            for (kind, name, metadata) in objects {
                let mut object = json!({"kind": kind, "metadata": metadata});
                object["metadata"]["name"] = json!(name);
                all.push(object);
            }
        });
        live_objects
    }

    fn owned_by(kind: &str) -> Value {
        json!({"ownerReferences": [{"apiVersion": "v1", "kind": kind, "name": "demo", "uid": kind, "controller": true}]})
    }

    #[test]
    fn it_waits_for_workers_that_may_have_joined_unless_it_is_forced() {
        let waits = |annotations: Value, workers: &Workers| {
            let object =
                from_value(json!({"metadata": {"annotations": annotations}, "spec": {}})).unwrap();
            obstacle(&object, &Cluster::new("demo", Default::default()), workers).is_some()
        };
        let served = r#"{"format":1,"initialized":true}"#;
        let machine = Workers {
            machines: vec!["a".into()],
            ..Workers::default()
        };
        let pool = Workers {
            some_lack_machines: true,
            ..Workers::default()
        };
        assert!(waits(json!({RECORD: served}), &machine) && waits(json!({RECORD: served}), &pool));
        assert!(waits(json!({RECORD: "damaged"}), &machine));
        assert!(
            !waits(json!({RECORD: served}), &Workers::default()) && !waits(json!({}), &machine)
        );
        assert!(!waits(
            json!({RECORD: served, FORCE_DELETE_ANNOTATION: ""}),
            &machine
        ));
    }

    #[test]
    fn the_data_stays_and_the_policies_outlast_the_pods() {
        let issued = json!({"annotations": {"controlplane.cluster.x-k8s.io/quorate-issued": "{}"}});
        let mut live_objects = live_objects(&[
            ("Deployment", "demo-apiserver", json!({})),
            ("Secret", "demo-apiserver", issued),
            ("Secret", "demo-ca", json!({})),
            ("Secret", "demo-etcd-record", json!({})),
            ("Service", "demo-apiserver", json!({})),
            ("Service", "demo-etcd", json!({})),
            (
                "Service",
                "demo-etcd-1",
                json!({"labels": {etcd::MEMBER_LABEL: "demo-etcd-1"}}),
            ),
            ("PersistentVolumeClaim", "demo-etcd-1", json!({})),
            ("NetworkPolicy", "demo-egress", json!({})),
            ("Pod", "demo-apiserver-1", owned_by("ReplicaSet")),
        ]);
        let remove = |live_objects: &LiveObjects| {
            let ownership = ownership();
            let mut desired = DesiredObjects::new(live_objects, &ownership, Timestamp::UNIX_EPOCH);
            let waits = want_removal(&Names::new("demo", "ns"), &mut desired).is_some();
            (
                waits,
                desired
                    .writes
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(", "),
            )
        };
        let parts = "Delete Deployment demo-apiserver, Delete Secret demo-apiserver, Delete Service demo-etcd";
        assert_eq!(remove(&live_objects), (true, parts.into()));
        live_objects.pods.clear();
        assert_eq!(
            remove(&live_objects),
            (false, format!("{parts}, Delete NetworkPolicy demo-egress"))
        );
    }

    #[test]
    fn what_the_control_plane_owned_goes_to_the_cluster() {
        let live_objects = live_objects(&[
            (
                "StatefulSet",
                "demo-etcd-1",
                owned_by("QuorateHostedControlPlane"),
            ),
            (
                "ConfigMap",
                "demo-owned",
                owned_by("QuorateHostedControlPlane"),
            ),
            ("Secret", "demo-ca", owned_by("Cluster")),
        ]);
        let ownership = ownership();
        let desired = DesiredObjects::new(&live_objects, &ownership, Timestamp::UNIX_EPOCH);
        let cluster = objects::reference(&Cluster::new("demo", Default::default()), false);
        let actions = transfer_ownership(&desired, &Names::new("demo", "ns"), &cluster);
        let notes: Vec<_> = actions
            .iter()
            .map(|action| action.description.as_str())
            .collect();
        assert_eq!(notes, ["Tie StatefulSet demo-etcd-1 to its Cluster"]);
    }
}
