//! Finds out which formations are those of a Cluster in this namespace, as opposed to a namesake's.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;

use crate::api::backup::{EtcdSnapshot, Lineage};
use crate::api::names::{self, ClusterSecret};
use crate::api::network::is_host_name;
use crate::engine::record::Record;
use crate::objects::{ApiError, Namespace};

pub async fn read(namespace: &Namespace, cluster: &str) -> Result<Lineage, ApiError> {
    // A user's text that cannot be a Cluster's name would make the requests fail.
    if !is_host_name(cluster) {
        return Ok(lineage(None, BTreeSet::new()));
    }
    let secret = namespace
        .objects::<Secret>()
        .get(&ClusterSecret::Record.name(cluster))
        .await?;
    let record = secret.and_then(|secret| Record::from_secret(&secret).ok());
    let snapshots = namespace
        .objects::<EtcdSnapshot>()
        .list(&[(names::CLUSTER_NAME_LABEL, Some(cluster))])
        .await?;
    let snapshot_records = snapshots.iter().filter_map(EtcdSnapshot::record);
    Ok(lineage(
        record.as_ref(),
        snapshot_records
            .map(|snapshot| snapshot.manifest.formation)
            .collect(),
    ))
}

/// `recorded` has the formations that the Cluster's EtcdSnapshots name.
fn lineage(record: Option<&Record>, recorded: BTreeSet<String>) -> Lineage {
    let (Some(record), Some(identity)) = (record, record.and_then(Record::identity)) else {
        return Lineage::Unformed { recorded };
    };
    let restored_at = record.restored.as_ref().map(|restored| restored.at);
    let ancestors = record.ancestors.iter().cloned().collect();
    Lineage::Formed {
        formation: identity.formation_id,
        ancestors,
        restored_at,
    }
}
