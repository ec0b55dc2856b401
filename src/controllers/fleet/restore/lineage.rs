//! Finds out which formations are those of a Cluster in this namespace, as opposed to a namesake's.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;

use crate::api::backup::{EtcdSnapshot, Lineage};
use crate::api::names::{self, ClusterSecret};
use crate::api::network::is_host_name;
use crate::controllers::fleet::record::Record;
use crate::objects::{ApiError, Namespace};

pub async fn read(namespace: &Namespace, cluster: &str) -> Result<Lineage, ApiError> {
    // A user's text that cannot be a Cluster's name would make the requests fail.
    if !is_host_name(cluster) {
        return Ok(lineage(None, BTreeSet::new()));
    }
    let secret = namespace.objects::<Secret>().get(&ClusterSecret::Record.name(cluster)).await?;
    let record = secret.and_then(|secret| Record::from_secret(&secret).ok());
    let snapshots = namespace.objects::<EtcdSnapshot>().list(&[(names::CLUSTER_NAME_LABEL, Some(cluster))]).await?;
    let receipts = snapshots.iter().filter_map(EtcdSnapshot::receipt);
    Ok(lineage(record.as_ref(), receipts.map(|receipt| receipt.manifest.formation).collect()))
}

/// `recorded` has the formations that the Cluster's EtcdSnapshots name.
fn lineage(record: Option<&Record>, mut recorded: BTreeSet<String>) -> Lineage {
    let (Some(record), Some(identity)) = (record, record.and_then(Record::identity)) else {
        return Lineage::Unformed { recorded };
    };
    let restored_at = record.restored.as_ref().map(|restored| restored.at);
    // The first release recorded no ancestors, and a restore into a new Cluster has none. The EtcdSnapshots tell instead.
    let ancestors = if restored_at.is_some() && record.ancestors.is_empty() {
        recorded.remove(&identity.formation_id);
        recorded
    } else {
        record.ancestors.iter().cloned().collect()
    };
    Lineage::Formed { formation: identity.formation_id, ancestors, restored_at }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ancestors(more: Value) -> Vec<String> {
        let mut record =
            json!({"format": 1, "etcdVersion": "3.6.17", "clusterID": "1", "proposal": {"id": "new", "founders": []}});
        json_patch::merge(&mut record, &more);
        let record = serde_json::from_value(record).unwrap();
        let Lineage::Formed { ancestors, .. } = lineage(Some(&record), ["seen".into(), "new".into()].into()) else {
            panic!("the record has a formation");
        };
        ancestors.into_iter().collect()
    }

    #[test]
    fn only_a_restored_cluster_has_ancestors_even_if_its_record_names_none() {
        let restored = json!({"id": "0e", "at": "2026-12-25T10:00:00Z"});
        assert_eq!(ancestors(json!({})), [""; 0]);
        assert_eq!(ancestors(json!({"restored": restored})), ["seen"]);
        assert_eq!(ancestors(json!({"restored": restored, "ancestors": ["old"]})), ["old"]);
    }
}
