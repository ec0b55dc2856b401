//! Carries out the engine's operations.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::api::names::ClusterSecret;
use crate::controllers::Error;
use crate::engine::action::NewCa;
use crate::engine::maintenance::space::Attempt;
use crate::engine::rotation::{self, NEXT_KEY, secret_value};
use crate::engine::{HostNote, HostOperation, Operation};
use crate::etcd::client::Dialler;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::error::EtcdError;
use crate::etcd::member::Change;
use crate::objects::{Handle, Namespace};
use crate::pki::{self, Authority, KeyKind, Pair, PkiError, spawn_signing};
use crate::transfer::TransferTask;

/// The clients with which operations are carried out.
#[derive(Clone, Copy)]
pub struct Executor<'a> {
    pub namespace: &'a Namespace,
    pub dialler: &'a Dialler,
    pub transfer_task: &'a TransferTask,
    /// The lifetime of the CAs that are created.
    pub ca_lifetime: SignedDuration,
    pub now: Timestamp,
}

/// The half of a back end that does I/O.
pub trait Hosts {
    /// Carries out an operation, or fails. A note must hold even if the host's objects have changed
    /// since they were observed.
    async fn execute(&self, operation: &HostOperation, executor: Executor<'_>)
    -> Result<(), Error>;
}

/// Generates a CA, or the service accounts' keys. Names and kinds of key are as the controllers
/// that Quorate replaces make them, for whoever reads these Secrets.
pub fn generate_keys(
    which: ClusterSecret,
    lifetime: SignedDuration,
    now: Timestamp,
) -> Result<Pair, PkiError> {
    let (name, kind) = match which {
        ClusterSecret::ServiceAccountKeys => return pki::service_account_keys(),
        ClusterSecret::PeerCa => ("etcd-peer", KeyKind::Ecdsa),
        ClusterSecret::FrontProxyCa => ("front-proxy-ca", KeyKind::Rsa),
        ClusterSecret::CaCertificate => ("etcd-ca", KeyKind::Rsa),
        _ => ("kubernetes", KeyKind::Rsa),
    };
    Authority::generate_lasting(name, kind, lifetime, now)
}

impl Executor<'_> {
    pub async fn execute(self, operation: &Operation, hosts: &impl Hosts) -> Result<(), Error> {
        let namespace = self.namespace;
        match operation {
            Operation::Patch(Handle { resource, object }, patch) => {
                namespace
                    .dynamic(resource)
                    .patch(object, patch.clone())
                    .await?;
            }
            Operation::PatchStatus(Handle { resource, object }, status) => {
                namespace
                    .dynamic(resource)
                    .patch_shared_status(object, status.clone())
                    .await?;
            }
            Operation::Delete(Handle { resource, object }) => {
                namespace.dynamic(resource).delete(object).await?;
            }
            Operation::CreateSecret(secret) => namespace.objects().create(secret.as_ref()).await?,
            Operation::CreateSnapshot(snapshot) => {
                namespace.objects().create(snapshot.as_ref()).await?;
            }
            Operation::CreateKeys(which, secret) => self.create_keys(*which, secret).await?,
            Operation::AddCa(new) => self.add_ca(new).await?,
            Operation::Etcd(member, change) => self.change(member, change.clone()).await?,
            Operation::Defragment {
                host,
                member,
                attempt,
            } => {
                self.defragment(host, member, *attempt, hosts).await?;
            }
            Operation::Transfer(id, job) => {
                self.transfer_task
                    .start(id.clone(), job.clone(), namespace, self.dialler)
                    .await;
            }
            Operation::Host(operation) => hosts.execute(operation, self).await?,
        }
        Ok(())
    }

    /// Asks a member for a change.
    pub async fn change(self, member: &Endpoint, change: Change) -> Result<(), EtcdError> {
        // etcd goes on with either of these after the manager has stopped waiting.
        let outlasts_request = matches!(change, Change::Compact(_) | Change::Defragment);
        match self.dialler.change(member, change).await {
            Err(EtcdError::Silent(_) | EtcdError::Stalled(_)) if outlasts_request => Ok(()),
            result => result,
        }
    }

    /// Notes the attempt first, so that neither a failure nor a crash stalls the member repeatedly.
    async fn defragment(
        self,
        host: &str,
        member: &Endpoint,
        attempt: Attempt,
        hosts: &impl Hosts,
    ) -> Result<(), Error> {
        let note = |attempt| HostOperation::Note(host.into(), HostNote::Defragmentation(attempt));
        hosts.execute(&note(attempt), self).await?;
        let result = self.change(member, Change::Defragment).await;
        if matches!(result, Err(EtcdError::Refused { .. })) {
            hosts.execute(&note(attempt.refused()), self).await?;
        }
        Ok(result?)
    }

    async fn generate(self, which: ClusterSecret) -> Result<Pair, Error> {
        let Self {
            ca_lifetime, now, ..
        } = self;
        Ok(spawn_signing(move || generate_keys(which, ca_lifetime, now)).await??)
    }

    async fn create_keys(self, which: ClusterSecret, empty: &Secret) -> Result<(), Error> {
        let pair = self.generate(which).await?;
        let mut secret = empty.clone();
        let data = secret.data.get_or_insert_default();
        data.insert("tls.crt".into(), ByteString(pair.certificate.into()));
        data.insert("tls.key".into(), ByteString(pair.key.into()));
        Ok(self.namespace.objects().create(&secret).await?)
    }

    async fn add_ca(self, new: &NewCa) -> Result<(), Error> {
        let pair = self.generate(new.like).await?;
        let data = json!({
            "tls.crt": secret_value(new.bundle.clone() + &pair.certificate),
            NEXT_KEY: secret_value(pair.key),
            rotation::KEY: new.rotation,
        });
        let Handle { resource, object } = &new.secret;
        Ok(self
            .namespace
            .dynamic(resource)
            .patch(object, json!({"data": data}))
            .await?)
    }
}
