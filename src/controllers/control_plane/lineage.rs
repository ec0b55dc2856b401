//! Rule 10: a control plane moves to another etcd's data only if a restore made that, or the user vouches for it.
//!
//! The control plane's record names the etcd that it has served from: an EtcdadmCluster by its formation id, and the user's
//! own by its cluster id. Stacked etcd and etcd as pods have their own record to go by.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::external_etcd::ExternalEtcd;
use crate::api::capi;
use crate::api::condition::{Cause, Severity};
use crate::api::names::{self, ClusterSecret};
use crate::api::reason::Reason;
use crate::engine::record::Record;
use crate::etcd::probe::ProbeResult;
use crate::objects::{ApiError, Namespace};

pub const REPLACED: Reason = Reason::EtcdReplaced;

/// An etcd that new API servers would use.
struct Etcd {
    id: String,
    is_restored: bool,
}

/// Returns the id that the record of an initialized control plane should have. If the etcd is not the recorded one,
/// `external` gets an obstacle, so that no API server is made for it and none is given up.
pub async fn check(
    external: &mut ExternalEtcd,
    object: &impl ResourceExt,
    recorded: Option<&String>,
    namespace: &Namespace,
) -> Result<Option<String>, ApiError> {
    let found = find(external, namespace).await?;
    let accepted = object
        .annotations()
        .get(names::ACCEPT_ETCD_ANNOTATION)
        .map(|id| id.trim());
    match id_to_record(&found, recorded, accepted) {
        Ok(id) => Ok(id),
        Err(problem) => {
            let advice = format!(
                "No API server is started on it. Point the control plane at its own etcd, or restore a snapshot. If this one \
                 does have the cluster's data, put its id in annotation {}.",
                names::ACCEPT_ETCD_ANNOTATION
            );
            external.problem = Some(Cause::new(
                Severity::Error,
                REPLACED,
                format!("{problem}. {advice}"),
            ));
            external.obstacle = Some(problem);
            Ok(recorded.cloned())
        }
    }
}

async fn find(external: &ExternalEtcd, namespace: &Namespace) -> Result<Vec<Etcd>, ApiError> {
    if let Some(cluster) = external.cluster.as_ref().and_then(capi::cluster_name) {
        let secret = namespace
            .objects::<Secret>()
            .get(&ClusterSecret::Record.name(cluster))
            .await?;
        let Some(record) = secret.and_then(|secret| Record::from_secret(&secret).ok()) else {
            return Ok(Vec::new());
        };
        let etcd = record.identity().map(|identity| Etcd {
            id: identity.formation_id,
            is_restored: record.restored.is_some(),
        });
        return Ok(Vec::from_iter(etcd));
    }
    let results = external.probe.iter().flat_map(|probe| &probe.results);
    let members = results.filter_map(|probed| match probed {
        ProbeResult::Member(report, _) => Some(Etcd {
            id: format!("{:x}", report.cluster_id),
            is_restored: false,
        }),
        _ => None,
    });
    Ok(members.collect())
}

/// Returns the id to record, or else what is wrong.
fn id_to_record(
    found: &[Etcd],
    recorded: Option<&String>,
    accepted: Option<&str>,
) -> Result<Option<String>, String> {
    let Some(first) = found.first() else {
        return Ok(recorded.cloned());
    };
    if let Some(other) = found.iter().find(|etcd| etcd.id != first.id) {
        return Err(format!(
            "The endpoints are of more than one etcd cluster: {} and {}",
            first.id, other.id
        ));
    }
    match recorded {
        Some(recorded)
            if *recorded != first.id && !first.is_restored && accepted != Some(&first.id) =>
        {
            Err(format!(
                "The cluster's data is in the etcd with id {recorded}, and this one has id {}",
                first.id
            ))
        }
        _ => Ok(Some(first.id.clone())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_etcd_is_taken_only_if_it_was_restored_or_the_user_names_it() {
        let etcd = |id: &str, is_restored| Etcd {
            id: id.into(),
            is_restored,
        };
        let recorded = "aa".to_string();
        let recorded_id = |found: &[Etcd], accepted| {
            id_to_record(found, Some(&recorded), accepted)
                .ok()
                .flatten()
        };
        assert_eq!(recorded_id(&[], None).as_deref(), Some("aa"));
        assert_eq!(
            recorded_id(&[etcd("aa", false)], None).as_deref(),
            Some("aa")
        );
        assert_eq!(recorded_id(&[etcd("bb", false)], None), None);
        assert_eq!(recorded_id(&[etcd("bb", false)], Some("cc")), None);
        assert_eq!(
            recorded_id(&[etcd("bb", false)], Some("bb")).as_deref(),
            Some("bb")
        );
        assert_eq!(
            recorded_id(&[etcd("bb", true)], None).as_deref(),
            Some("bb")
        );
        assert_eq!(
            recorded_id(&[etcd("aa", false), etcd("bb", false)], Some("bb")),
            None
        );
        assert_eq!(
            id_to_record(&[etcd("bb", false)], None, None),
            Ok(Some("bb".into()))
        );
    }
}
