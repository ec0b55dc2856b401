//! The cluster's CAs and its service accounts' keys.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::observe::{HostedContext, Observed};
use crate::api::names::{self, ClusterSecret};
use crate::controllers::cluster_keys;
use crate::controllers::cluster_keys::rotation::ClientSigner;
use crate::controllers::immutable::KEYS;
use crate::engine::action::BackoffScope;
use crate::engine::{self, Action, CaError, Secrets};
use crate::objects::Handle;
use crate::pki::{Authority, Pair};
use ClusterSecret::{CaCertificate, CaCopy, FrontProxyCa, KubernetesCa, PeerCa, Record};

pub struct Keys {
    pub ca: Arc<Authority>,
    /// The CA that signs for kubelets and administrators. Only the controller manager gets its key.
    pub client_signer: ClientSigner,
    /// The front proxy's CA, which only the API servers need.
    pub front_proxy_ca: Result<Arc<Authority>, CaError>,
    pub service_account: Pair,
}

impl Keys {
    pub fn of(secrets: &Secrets, now: Timestamp) -> Result<Self, CaError> {
        let ca = secrets.authority(KubernetesCa, now)?;
        let own = ClientSigner {
            authority: ca.clone(),
            key: secrets.trusted_pair(KubernetesCa)?.key,
        };
        Ok(Self {
            ca,
            client_signer: ClientSigner::of(secrets, now).unwrap_or(own),
            front_proxy_ca: secrets.authority(FrontProxyCa, now),
            service_account: secrets.service_account_keys()?,
        })
    }
}

/// Returns the keys that are missing and may be made.
fn to_create(observed: &Observed) -> Vec<ClusterSecret> {
    let may_be_in_use =
        observed.record.initialized || !observed.live_objects.deployments.is_empty();
    let has_lost_etcd = observed
        .etcd
        .pods()
        .is_some_and(|pods| pods.etcd.is_record_lost());
    cluster_keys::to_create(&observed.context.secrets, may_be_in_use || has_lost_etcd)
}

/// Whether a missing key, of Kubernetes or of etcd, is about to be created.
pub fn are_being_created(observed: &Observed) -> bool {
    let etcd_lacks_new_ca = observed.etcd.pods().is_some_and(|pods| {
        let mut cas = pods.etcd.cas.secrets().into_iter();
        engine::may_create_cas(&pods.etcd)
            && cas.any(|which| pods.etcd.secrets.get(which).is_none())
    });
    etcd_lacks_new_ca || !to_create(observed).is_empty()
}

/// Returns the actions that create the keys, and tie all lasting Secrets to the Cluster.
pub fn actions(observed: &Observed) -> Vec<Action> {
    let HostedContext {
        secrets,
        owner,
        cluster_owner,
        ..
    } = &observed.context;
    let mut actions = Vec::new();
    for which in to_create(observed) {
        let owners = std::slice::from_ref(cluster_owner);
        actions.push(cluster_keys::create(secrets, which, owner, owners));
    }
    for which in KEYS
        .into_iter()
        .chain([CaCertificate, PeerCa, CaCopy, Record])
    {
        actions.extend(tie_to_cluster(observed, which));
    }
    actions
        .into_iter()
        .map(|action| action.with_backoff(BackoffScope::Description))
        .collect()
}

/// Gives a Secret the Cluster's label, without which Cluster API and its bootstrap provider do not see
/// it, and the owner that a restore from a backup has dropped.
fn tie_to_cluster(observed: &Observed, which: ClusterSecret) -> Option<Action> {
    let context = &observed.context;
    let secret = context.secrets.get(which)?;
    let lacks_owner = context.secrets.is_ours(which) && secret.owner_references().is_empty();
    if !lacks_owner && secret.labels().contains_key(names::CLUSTER_NAME_LABEL) {
        return None;
    }
    let mut metadata = json!({"labels": {names::CLUSTER_NAME_LABEL: observed.cluster.name_any()}});
    if lacks_owner {
        metadata["ownerReferences"] = json!([context.cluster_owner]);
    }
    let description = format!("Tie Secret {} to its Cluster", secret.name_any());
    Some(Action::patch(
        "Own",
        Handle::of(secret),
        json!({"metadata": metadata}),
        description,
    ))
}
