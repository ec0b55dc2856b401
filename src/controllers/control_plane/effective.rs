//! The spec that the controller works from, which differs from the stored one only in its spelling.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::external_etcd::EtcdTopology;
use crate::api::capi::Machine;
use crate::api::control_plane::QuorateControlPlane;
use crate::api::control_plane::etcd::ClusterRef;
use crate::api::names::{self, ClusterSecret};
use crate::objects::{ApiError, Namespace};

/// Returns the control plane in Quorate's own spelling. One whose spellings disagree stays as it is,
/// for its validation to report.
pub async fn read(
    object: &QuorateControlPlane,
    cluster: &str,
    namespace: &Namespace,
) -> Result<QuorateControlPlane, ApiError> {
    let mut object = object.clone();
    let etcd = &object.spec.etcd;
    if EtcdTopology::of(&object) == EtcdTopology::External && etcd.external.is_none() {
        let name = etcdadm_cluster(&object, cluster, namespace).await?;
        object.spec.etcd.cluster_ref = name.map(|name| ClusterRef { name });
    }
    if let Ok(spec) = object.spec.respelled() {
        object.spec = spec;
    }
    Ok(object)
}

/// Returns the name of the Cluster's EtcdadmCluster, which is what a KubeadmControlPlane's external etcd then means.
async fn etcdadm_cluster(
    object: &QuorateControlPlane,
    cluster: &str,
    namespace: &Namespace,
) -> Result<Option<String>, ApiError> {
    let name = object.name_any();
    let selector = [(names::QUORATE_LABEL, Some(name.as_str()))];
    let machines = namespace.objects::<Machine>().list(&selector).await?;
    match machines.iter().find_map(EtcdTopology::of_machine) {
        Some(EtcdTopology::Cluster(name)) => Ok(Some(name)),
        Some(_) => Ok(None),
        None => {
            let record = namespace
                .objects::<Secret>()
                .get(&ClusterSecret::Record.name(cluster))
                .await?;
            Ok(record.and_then(|secret| secret.labels().get(names::ETCD_CLUSTER_LABEL).cloned()))
        }
    }
}
