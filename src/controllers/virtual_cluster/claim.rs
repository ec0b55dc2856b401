//! Decides which claim template etcd gets if its ClusterVersion has none, and explains its claims. No I/O.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PersistentVolumeClaimSpec, Pod, VolumeResourceRequirements,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::blueprint::{CLAIM_TEMPLATE, Role};
use super::report::{Note, Topic};
use crate::api::etcdadm_config::Quota;
use crate::api::tenancy::EtcdStorage;
use crate::api::{non_blank, settings};
use crate::hosted::LiveObjects;

/// This size holds a database at etcd's default quota, and the copy that defragmenting makes.
const DEFAULT_SIZE: &str = "5Gi";

/// `storage` counts only for a new etcd. A StatefulSet's templates cannot change, and a pod without a volume would lose its
/// data in getting one.
pub fn template(
    storage: &EtcdStorage,
    live_objects: &LiveObjects,
) -> Option<PersistentVolumeClaim> {
    if let Some(set) = live_objects.get::<StatefulSet>(Role::Etcd.name()) {
        return Request::of(set).map(claim);
    }
    let has_claims = live_objects
        .claims
        .iter()
        .any(|claim| claim.name_any().starts_with(CLAIM_TEMPLATE));
    let has_pods = live_objects.pods.iter().any(|pod| Role::Etcd.has_pod(pod));
    if !has_claims && (has_pods || storage.enabled == Some(false)) {
        return None;
    }
    Some(claim(Request::requested(storage)))
}

/// Says that `storage` is not what the live StatefulSet has, and what to do.
pub fn unused(storage: &EtcdStorage, live_objects: &LiveObjects, has_served: bool) -> Option<Note> {
    let live = Request::of(live_objects.get(Role::Etcd.name())?);
    let requested = if storage.enabled == Some(false) {
        None
    } else {
        Some(Request::requested(storage))
    };
    if requested.as_ref().map(Request::comparable) == live.as_ref().map(Request::comparable) {
        return None;
    }
    let advice = if has_served {
        "Undo the edit, or copy the objects to a new VirtualCluster"
    } else {
        "Delete the namespace in status.clusterNamespace, which is then made anew and empty"
    };
    let describe = |request: Option<Request>| {
        request.map_or("no claim from Quorate".into(), Request::describe)
    };
    let requested = describe(requested);
    let live = describe(live);
    let text = format!(
        "spec.etcdStorage asks for {requested}, but etcd was made with {live}, which cannot change. {advice}"
    );
    Some(Note {
        topic: Topic::Unused,
        text,
    })
}

/// Returns what a claim of this pod waits for, if one has no volume yet.
pub fn wait(pod: &Pod, live_objects: &LiveObjects) -> Option<String> {
    let volumes = pod.spec.as_ref()?.volumes.iter().flatten();
    let claim = volumes
        .filter_map(|volume| {
            live_objects
                .get::<PersistentVolumeClaim>(&volume.persistent_volume_claim.as_ref()?.claim_name)
        })
        .find(|claim| {
            claim
                .status
                .as_ref()
                .is_some_and(|status| status.phase.as_deref() == Some("Pending"))
        })?;
    let name = claim.name_any();
    Some(match claim.spec.as_ref()?.storage_class_name.as_deref() {
        Some("") => format!("Claim {name} waits for a PersistentVolume without a class"),
        Some(class) => format!("Claim {name} waits for a volume of StorageClass {class}"),
        None if name.starts_with(CLAIM_TEMPLATE) => format!(
            "Claim {name} waits for a default StorageClass. Make one the default, or set spec.etcdStorage and follow \
             the advice in status.notes"
        ),
        None => format!("Claim {name} waits for a default StorageClass"),
    })
}

/// What our claim template asks for.
struct Request {
    size: Quantity,
    class: Option<String>,
}

impl Request {
    fn of(set: &StatefulSet) -> Option<Self> {
        let templates = set.spec.as_ref()?.volume_claim_templates.as_ref()?;
        let live = templates
            .iter()
            .find(|template| template.name_any() == CLAIM_TEMPLATE)?
            .spec
            .clone()?;
        Some(Self {
            size: live.resources?.requests?.remove("storage")?,
            class: live.storage_class_name,
        })
    }

    fn requested(storage: &EtcdStorage) -> Self {
        let size = storage
            .size
            .as_ref()
            .map_or(Quantity(DEFAULT_SIZE.into()), |size| size.quantity());
        Self {
            size,
            class: non_blank(&storage.storage_class_name).map(String::from),
        }
    }

    /// The API server rewrites a size such as 1024Mi.
    fn comparable(&self) -> (Option<i64>, Option<&str>) {
        (
            settings::bytes(&Quota::Quantity(self.size.0.clone())),
            self.class.as_deref(),
        )
    }

    fn describe(self) -> String {
        match self.class {
            Some(class) => format!("{} of StorageClass {class}", self.size.0),
            None => format!("{} of the default StorageClass", self.size.0),
        }
    }
}

fn claim(Request { size, class }: Request) -> PersistentVolumeClaim {
    let requests = Some([("storage".into(), size)].into());
    let spec = PersistentVolumeClaimSpec {
        access_modes: Some(vec!["ReadWriteOnce".into()]),
        resources: Some(VolumeResourceRequirements {
            requests,
            limits: None,
        }),
        storage_class_name: class,
        ..PersistentVolumeClaimSpec::default()
    };
    let metadata = ObjectMeta {
        name: Some(CLAIM_TEMPLATE.into()),
        ..ObjectMeta::default()
    };
    PersistentVolumeClaim {
        metadata,
        spec: Some(spec),
        status: None,
    }
}
