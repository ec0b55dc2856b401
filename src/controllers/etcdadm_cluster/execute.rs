//! Carries out an EtcdadmCluster's operations.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::observe::Observed;
use crate::api::etcdadm_config::EtcdadmConfig;
use crate::api::names::{self, ClusterSecret};
use crate::api::policy::Metadata;
use crate::controllers::Error;
use crate::engine::{self, action::required};
use crate::machines::{self, BootstrapData, Machines, NewMachine};
use crate::members::Executor;
use crate::members::machines::update::Draft;
use crate::members::machines::{MachineFactory, MachineHosts, MachineState};
use crate::pki::{KeyKind, Leaf, spawn_signing};

pub enum Operation {
    Engine(Box<engine::Operation>),
    /// Issue a client certificate for API servers, and put it in their Secret.
    PublishClientCertificate,
}

impl From<engine::Operation> for Operation {
    fn from(operation: engine::Operation) -> Self {
        Self::Engine(Box::new(operation))
    }
}

pub(super) async fn execute(
    observed: &Observed,
    operation: &Operation,
    machines: &Machines<'_>,
    executor: Executor<'_>,
) -> Result<(), Error> {
    let hosts = MachineHosts {
        group: &observed.group,
        machines,
        factory: observed,
    };
    match operation {
        Operation::Engine(operation) => executor.execute(operation, &hosts).await,
        Operation::PublishClientCertificate => {
            let write = issue_client_certificate(observed, executor.now).await?;
            executor.execute(&write, &hosts).await
        }
    }
}

/// Returns the operation that stores a new client certificate.
async fn issue_client_certificate(
    observed: &Observed,
    now: Timestamp,
) -> Result<engine::Operation, Error> {
    let ca = required(observed.etcd().cas.client.as_ref().ok(), "the CA")?.clone();
    let name = format!(
        "{}-kube-apiserver-etcd-client",
        observed.etcd().cluster_name
    );
    let leaf = Leaf::client(name).lasting(observed.client_validity);
    let pair = spawn_signing(move || ca.issue(&leaf, KeyKind::Rsa, now)).await??;
    let data = [
        ("tls.crt", pair.certificate.as_str()),
        ("tls.key", &pair.key),
    ];
    Ok(observed
        .group
        .write_secret(ClusterSecret::ApiServerClient, &data))
}

impl MachineFactory for Observed {
    fn draft_update(&self, machine: &MachineState, now: Timestamp) -> Result<Draft, Error> {
        super::in_place::draft(self, machine, now)
    }

    async fn create_machine(
        &self,
        failure_domain: Option<String>,
        machines: &Machines<'_>,
        _now: Timestamp,
    ) -> Result<(), Error> {
        let spec = required(self.validated.as_ref().ok(), "a valid spec")?;
        let name = machines::new_name(&self.object.name_any());
        let config_spec = self
            .object
            .spec
            .etcdadm_config_spec
            .clone()
            .unwrap_or_default();
        let mut config = EtcdadmConfig::new(&name, config_spec);
        let version = spec.settings.version.to_string();
        config
            .annotations_mut()
            .insert(names::ETCD_VERSION_ANNOTATION.into(), version);
        let machine = NewMachine {
            name,
            owner: &self.etcd().owner,
            cluster: self.etcd().cluster_name.clone(),
            propagated: &spec.propagated,
            template: required(self.group.template.as_ref().ok(), "the template")?,
            bootstrap: BootstrapData::Config(Box::new(config)),
            mailbox: None,
            marks: Metadata::default(),
            kubernetes_version: spec.kubernetes_version.clone(),
            failure_domain,
        };
        Ok(machines.create(machine).await?)
    }
}
