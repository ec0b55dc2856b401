//! The cluster's CAs, its service accounts' keys and its kubeconfig. No I/O.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::observe::Observed;
use crate::api::names::{self, ClusterSecret};
use crate::controllers::cluster_keys;
use crate::controllers::cluster_keys::rotation::{ClientSigner, Rotation};
use crate::engine::{Action, CaError, EtcdState, Secrets};
use crate::kubeadm;
use crate::members::machines::{ownership, renewal as renewal_time};
use crate::objects::{self, Handle};
use crate::pki::{Authority, Pair, YEAR};
use crate::workload::node_list::Access;
use ClusterSecret::{FrontProxyCa, Kubeconfig, KubernetesCa, ServiceAccountKeys};

/// What every host is given.
pub struct Keys {
    pub ca: Pair,
    pub client_signer: Option<ClientSigner>,
    pub front_proxy_ca: Pair,
    pub service_account: Pair,
    /// When the first of the two CAs expires.
    pub expiry: Timestamp,
}

impl Keys {
    /// Reads the keys from their Secrets. `ca` is the cluster's CA.
    pub fn of(
        secrets: &Secrets,
        ca: Result<Arc<Authority>, CaError>,
        now: Timestamp,
    ) -> Result<Self, CaError> {
        let ca = ca?;
        let front_proxy_ca = secrets.authority(FrontProxyCa, now)?;
        let service_account = secrets.service_account_keys()?;
        Ok(Self {
            ca: Pair {
                certificate: ca.signer_first(),
                ..secrets.trusted_pair(KubernetesCa)?
            },
            front_proxy_ca: Pair {
                certificate: front_proxy_ca.signer_first(),
                ..secrets.trusted_pair(FrontProxyCa)?
            },
            service_account,
            client_signer: ClientSigner::of(secrets, now),
            expiry: ca.expiry().min(front_proxy_ca.expiry()),
        })
    }
}

/// Creates the first missing key. None is made once a host may have been given another (rule 7).
pub fn create(observed: &Observed) -> Option<Action> {
    let group = &observed.group;
    let may_be_in_use =
        observed.initialized || !group.machines.is_empty() || !group.leftovers.is_empty();
    let EtcdState { secrets, owner, .. } = &group.etcd;
    let which = *cluster_keys::to_create(secrets, may_be_in_use).first()?;
    let owners = ownership::owners_of(owner, which);
    Some(cluster_keys::create(secrets, which, owner, &owners))
}

/// Cluster API and its bootstrap provider see only Secrets with the Cluster's label.
pub fn label(observed: &Observed) -> Option<Action> {
    let shared = [KubernetesCa, FrontProxyCa, ServiceAccountKeys, Kubeconfig].into_iter();
    let mut shared = shared.filter_map(|which| observed.etcd().secrets.get(which));
    let secret = shared.find(|secret| !secret.labels().contains_key(names::CLUSTER_NAME_LABEL))?;
    let patch = json!({"metadata": {"labels": {names::CLUSTER_NAME_LABEL: observed.group.cluster.name_any()}}});
    Some(Action::patch(
        "LabelSecret",
        Handle::of(secret),
        patch,
        format!("Label Secret {}", secret.name_any()),
    ))
}

/// When the kubeconfig is to be written. Nobody gets one before it is on record that the cluster may hold data.
pub fn kubeconfig_due(observed: &Observed) -> Option<Timestamp> {
    if !observed.record.initialized {
        return None;
    }
    let access = observed.access.as_ref()?;
    let Some(secret) = observed.etcd().secrets.get(Kubeconfig) else {
        return Some(Timestamp::MIN);
    };
    if !observed.etcd().secrets.is_ours(Kubeconfig) {
        return None;
    }
    // Outside a rotation, any of the user's CAs will do.
    let signer = Rotation::of(&observed.etcd().secrets).and_then(|_| client_ca(observed));
    match kubeconfig_expiry(secret, access, signer) {
        Some(expiry) => renewal_time(expiry, YEAR / 2, access.ca.expiry()),
        None => Some(Timestamp::MIN),
    }
}

/// Returns the CA that signs the kubeconfig's certificate.
pub fn client_ca(observed: &Observed) -> Option<&Arc<Authority>> {
    let signer = observed
        .keys
        .as_ref()
        .ok()
        .and_then(|keys| keys.client_signer.as_ref());
    signer
        .map(|signer| &signer.authority)
        .or(Some(&observed.access.as_ref()?.ca))
}

/// Returns when a kubeconfig's certificate expires, if it is for the present endpoint and CA.
fn kubeconfig_expiry(
    secret: &Secret,
    access: &Access,
    signer: Option<&Arc<Authority>>,
) -> Option<Timestamp> {
    let stored = kubeadm::read_kubeconfig(&objects::text(secret, "value"))?;
    let encoded = stored["users"][0]["user"]["client-certificate-data"].as_str()?;
    let certificate = BASE64_STANDARD.decode(encoded).ok()?;
    if stored["clusters"][0]["cluster"] != kubeadm::server(&access.network, &access.ca.bundle()) {
        return None;
    }
    let certificate = str::from_utf8(&certificate).ok()?;
    let is_signers = signer.is_none_or(|signer| signer.has_issued(certificate));
    access.ca.leaf_expiry(certificate).filter(|_| is_signers)
}
