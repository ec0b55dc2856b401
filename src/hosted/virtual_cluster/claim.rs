//! Decides which claim template etcd gets if its ClusterVersion has none. No I/O.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec, VolumeResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::blueprint::{CLAIM_TEMPLATE, Role};
use crate::api::given;
use crate::api::tenancy::EtcdStorage;
use crate::hosted::engine::Stock;

/// It holds a database at etcd's default quota, and the copy that defragmenting makes.
const DEFAULT_SIZE: &str = "5Gi";

/// `storage` counts only for a new etcd. A StatefulSet's templates cannot change, and a pod without a volume would lose its
/// data in getting one.
pub fn template(storage: &EtcdStorage, stock: &Stock) -> Option<PersistentVolumeClaim> {
    if let Some(set) = stock.get::<StatefulSet>(Role::Etcd.name()) {
        let templates = set.spec.as_ref()?.volume_claim_templates.as_ref()?;
        let live = templates.iter().find(|it| it.name_any() == CLAIM_TEMPLATE)?.spec.clone()?;
        return Some(claim(live.resources?.requests?.remove("storage")?, live.storage_class_name));
    }
    let has_claims = stock.claims.iter().any(|claim| claim.name_any().starts_with(CLAIM_TEMPLATE));
    let has_pods = stock.pods.iter().any(|pod| Role::Etcd.has_pod(pod));
    if !has_claims && (has_pods || storage.enabled == Some(false)) {
        return None;
    }
    let size = storage.size.as_ref().map_or(Quantity(DEFAULT_SIZE.into()), |size| size.quantity());
    Some(claim(size, given(&storage.storage_class_name).map(String::from)))
}

fn claim(size: Quantity, storage_class_name: Option<String>) -> PersistentVolumeClaim {
    let requests = Some([("storage".into(), size)].into());
    let spec = PersistentVolumeClaimSpec {
        access_modes: Some(vec!["ReadWriteOnce".into()]),
        resources: Some(VolumeResourceRequirements { requests, limits: None }),
        storage_class_name,
        ..PersistentVolumeClaimSpec::default()
    };
    let metadata = ObjectMeta { name: Some(CLAIM_TEMPLATE.into()), ..ObjectMeta::default() };
    PersistentVolumeClaim { metadata, spec: Some(spec), status: None }
}
