//! The Secrets of one etcd cluster, and the CAs in them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::api::names::{self, ClusterSecret};
use crate::etcd::endpoint::Credentials;
use crate::objects::{self, ApiError, Namespace};
use crate::pki::{Authority, Pair, PkiError};

use ClusterSecret::{ApiServerClient, Ca, CaCertificate, Follower, Init, PeerCa, Record};

#[derive(Debug, thiserror::Error)]
pub enum CaError {
    #[error("Secret {0} is missing, and a new CA could not sign for this cluster; restore it from a backup")]
    Missing(String),
    #[error("Secret {0} cannot be used: {1}")]
    Unusable(String, PkiError),
}

pub struct Secrets {
    cluster: String,
    /// Those with our label. We made them, and delete them with the cluster.
    pub ours: Vec<Secret>,
    /// Those that someone else made under one of our names. We use them as they are.
    pub others: Vec<Secret>,
}

impl Secrets {
    pub async fn read(namespace: &Namespace, cluster: &str, etcd_cluster: &str) -> Result<Self, ApiError> {
        let api = namespace.objects::<Secret>();
        let mut secrets = Self {
            cluster: cluster.into(),
            ours: api.list(&objects::of_etcd_cluster(etcd_cluster)).await?,
            others: Vec::new(),
        };
        for which in [Record, Ca, PeerCa, CaCertificate, ApiServerClient, Init, Follower] {
            if secrets.get(which).is_none() {
                secrets.others.extend(api.get(&which.name(cluster)).await?);
            }
        }
        Ok(secrets)
    }

    pub fn name(&self, which: ClusterSecret) -> String {
        which.name(&self.cluster)
    }

    pub fn get(&self, which: ClusterSecret) -> Option<&Secret> {
        self.named(&self.name(which))
    }

    pub fn named(&self, name: &str) -> Option<&Secret> {
        self.ours.iter().chain(&self.others).find(|secret| secret.metadata.name.as_deref() == Some(name))
    }

    pub fn mailbox(&self, config: &str) -> Option<&Secret> {
        let name = names::mailbox_secret(config);
        self.ours.iter().find(|secret| secret.name_any() == name)
    }

    pub fn pair(&self, which: ClusterSecret) -> Option<Pair> {
        self.get(which)
            .map(|secret| Pair { certificate: objects::text(secret, "tls.crt"), key: objects::text(secret, "tls.key") })
    }

    pub fn authority(&self, which: ClusterSecret, now: Timestamp) -> Result<Arc<Authority>, CaError> {
        let pair = self.pair(which).ok_or_else(|| CaError::Missing(self.name(which)))?;
        Authority::load(pair.certificate.as_bytes(), pair.key.as_bytes(), now)
            .map(Arc::new)
            .map_err(|error| CaError::Unusable(self.name(which), error))
    }

    /// How we reach members. Without the CA, the API server's certificate still lets us report health and remove members.
    pub fn credentials(&self, ca: Option<&Arc<Authority>>) -> Option<Credentials> {
        Some(match ca {
            Some(ca) => Credentials::Authority(ca.clone()),
            None => {
                Credentials::Client { ca: self.pair(CaCertificate)?.certificate, client: self.pair(ApiServerClient)? }
            }
        })
    }

    pub fn client_expiry(&self, ca: &Authority) -> Option<Timestamp> {
        ca.leaf_expiry(&objects::text(self.get(ApiServerClient)?, "tls.crt"))
    }

    /// A Secret that a control plane would read and that would not let it in, such as one left by another etcd.
    pub fn misleading(&self, ca: &Authority) -> Option<String> {
        let wrong =
            |which: &ClusterSecret| self.pair(*which).is_some_and(|pair| !ca.vouches_for(pair.certificate.as_bytes()));
        [CaCertificate, ApiServerClient].into_iter().find(wrong).map(|which| self.name(which))
    }

    /// The client URLs as last published.
    pub fn endpoints(&self) -> Option<String> {
        self.get(Init).map(|secret| objects::text(secret, "clientUrls"))
    }
}
