//! The Secrets of one Cluster, and the CAs in them.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::Operation;
use crate::api::names::ClusterSecret;
use crate::etcd::endpoint::Credentials;
use crate::objects::{self, Handle};
use crate::pki::{self, Authority, Pair, PkiError};

/// Why a CA, or the service accounts' keys, cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CaError {
    #[error(
        "Secret {0} is missing, and a new CA could not sign for this cluster; restore it from a \
         backup"
    )]
    Missing(String),
    #[error("Secret {0} cannot be used: {1}")]
    Unusable(String, Arc<PkiError>),
    #[error(
        "The key in Secret {secret} cannot be changed from {first} to {present}; restore it from a \
         backup"
    )]
    Replaced {
        secret: String,
        first: String,
        present: String,
    },
    #[error(
        "Secret {0} has been put back from before the rotation that is under way; put back its newest version"
    )]
    Reverted(String),
}

#[derive(Clone)]
pub struct Secrets {
    cluster: String,
    /// The Secrets with the owner's label. Quorate made them, and deletes them with the cluster.
    pub ours: Vec<Secret>,
    /// The Secrets that someone else made under one of Quorate's names. They are used as they are.
    pub others: Vec<Secret>,
    /// The Secrets that no longer have the key on which the cluster depends. Nothing is signed with
    /// the key that has taken its place.
    pub replaced_keys: Vec<(ClusterSecret, CaError)>,
}

impl Secrets {
    pub fn new(cluster: &str, ours: Vec<Secret>) -> Self {
        Self {
            cluster: cluster.into(),
            ours,
            others: Vec::new(),
            replaced_keys: Vec::new(),
        }
    }

    pub fn name(&self, which: ClusterSecret) -> String {
        which.name(&self.cluster)
    }

    pub fn get(&self, which: ClusterSecret) -> Option<&Secret> {
        let name = Some(self.name(which));
        self.ours
            .iter()
            .chain(&self.others)
            .find(|secret| secret.metadata.name == name)
    }

    pub fn is_ours(&self, which: ClusterSecret) -> bool {
        self.ours_named(&self.name(which)).is_some()
    }

    pub fn ours_named(&self, name: &str) -> Option<&Secret> {
        self.ours
            .iter()
            .find(|secret| secret.metadata.name.as_deref() == Some(name))
    }

    /// Returns the certificate and the key of a Secret.
    pub fn pair(&self, which: ClusterSecret) -> Option<Pair> {
        let secret = self.get(which)?;
        Some(Pair {
            certificate: objects::text(secret, "tls.crt"),
            key: objects::text(secret, "tls.key"),
        })
    }

    /// Returns the pair of a Secret that exists and still has its first key.
    pub fn trusted_pair(&self, which: ClusterSecret) -> Result<Pair, CaError> {
        if let Some((_, error)) = self.replaced_keys.iter().find(|(other, _)| *other == which) {
            return Err(error.clone());
        }
        self.pair(which)
            .ok_or_else(|| CaError::Missing(self.name(which)))
    }

    pub fn authority(
        &self,
        which: ClusterSecret,
        now: Timestamp,
    ) -> Result<Arc<Authority>, CaError> {
        let pair = self.trusted_pair(which)?;
        match Authority::load(pair.certificate.as_bytes(), pair.key.as_bytes(), now) {
            Ok(authority) => Ok(Arc::new(authority)),
            Err(error) => Err(CaError::Unusable(self.name(which), Arc::new(error))),
        }
    }

    /// Returns the service accounts' keys, if they can be used.
    pub fn service_account_keys(&self) -> Result<Pair, CaError> {
        let which = ClusterSecret::ServiceAccountKeys;
        let pair = self.trusted_pair(which)?;
        match pki::check_service_account_keys(&pair) {
            Ok(()) => Ok(pair),
            Err(error) => Err(CaError::Unusable(self.name(which), Arc::new(error))),
        }
    }

    /// Returns what the manager shows to members. Without the CA, the API server's certificate
    /// still lets it report health and remove members.
    pub fn credentials(&self, ca: Option<&Arc<Authority>>) -> Option<Credentials> {
        if let Some(ca) = ca {
            return Some(Credentials::Authority(ca.clone()));
        }
        Some(Credentials::Client {
            ca: self.pair(ClusterSecret::CaCertificate)?.certificate,
            client: self.pair(ClusterSecret::ApiServerClient)?,
        })
    }

    /// Builds a Secret that is yet to be created.
    pub fn new_secret(
        &self,
        which: ClusterSecret,
        labels: &BTreeMap<String, String>,
        owners: &[OwnerReference],
        data: &[(&str, &str)],
    ) -> Secret {
        let mut secret = objects::secret(
            self.name(which),
            labels.clone(),
            OwnerReference::default(),
            data,
        );
        secret.metadata.owner_references = Some(owners.to_vec());
        secret
    }

    /// Returns the operation that puts data into a Secret. It fails if the Secret is no longer as
    /// it was observed, present or absent.
    pub fn write(
        &self,
        which: ClusterSecret,
        labels: &BTreeMap<String, String>,
        owners: &[OwnerReference],
        data: &[(&str, &str)],
    ) -> Operation {
        let new = self.new_secret(which, labels, owners, data);
        match self.get(which) {
            Some(old) => Operation::Patch(Handle::of(old), json!({"data": new.data})),
            None => Operation::CreateSecret(Box::new(new)),
        }
    }
}

/// etcd's two CAs.
pub struct EtcdCas {
    /// The Secret of the CA for clients and servers.
    pub client_secret: ClusterSecret,
    pub client: Result<Arc<Authority>, CaError>,
    pub peer: Result<Arc<Authority>, CaError>,
}

impl EtcdCas {
    pub fn load(secrets: &Secrets, client_secret: ClusterSecret, now: Timestamp) -> Self {
        Self {
            client_secret,
            client: secrets.authority(client_secret, now),
            peer: secrets.authority(ClusterSecret::PeerCa, now),
        }
    }

    /// Returns the Secrets of the client CA and of the peer CA.
    pub fn secrets(&self) -> [ClusterSecret; 2] {
        [self.client_secret, ClusterSecret::PeerCa]
    }

    /// Returns the client CA and the peer CA, or why one of them cannot sign.
    pub fn both(&self) -> Result<[&Arc<Authority>; 2], &CaError> {
        Ok([self.client.as_ref()?, self.peer.as_ref()?])
    }

    /// Returns when the first of the two expires, if both can sign.
    pub fn expiry(&self) -> Option<Timestamp> {
        let [client, peer] = self.both().ok()?;
        Some(client.expiry().min(peer.expiry()))
    }
}
