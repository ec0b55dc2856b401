//! Carries out a QuorateControlPlane's operations.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::external_etcd::EtcdTopology;
use super::observe::Observed;
use super::{Pass, in_place, keys, origin, validation};
use crate::api::control_plane::kubeadm::Taint;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::names::{self, ClusterSecret};
use crate::api::policy::Metadata;
use crate::cloudinit::control_plane::{self, Etcd, Host, NewHost};
use crate::cloudinit::{RenderError, follower};
use crate::controllers::Error;
use crate::controllers::addons::ApplyAddon;
use crate::controllers::etcdadm_cluster::KnownEndpoints;
use crate::engine::action::required;
use crate::engine::{self, NotObserved, status};
use crate::kubeadm::{self, Config, yaml};
use crate::machines::{BootstrapData, Machines, NewMachine};
use crate::members::Executor;
use crate::members::machines::update::Draft;
use crate::members::machines::{MachineFactory, MachineHosts, MachineState, mailbox};
use crate::objects;
use crate::pki::{Authority, KeyKind, Leaf, MailboxCredentials, spawn_signing};
use crate::workload::node_list::Access;
use crate::workload::survey::{ObjectId, Renewal};

pub enum Operation {
    Engine(Box<engine::Operation>),
    CreateEtcd(Box<EtcdadmCluster>),
    WriteKubeconfig,
    DeleteNode(String),
    /// Label and taint a Node as a control-plane Node.
    MarkNode {
        name: String,
        taints: Vec<Taint>,
    },
    ApplyAddon(Box<ApplyAddon>),
    /// Cordon a Node, and evict these of its pods.
    Drain(String, Vec<ObjectId>),
    Uncordon(String),
    Renew(Renewal),
}

impl From<Renewal> for Operation {
    fn from(renewal: Renewal) -> Self {
        Self::Renew(renewal)
    }
}

impl From<engine::Operation> for Operation {
    fn from(operation: engine::Operation) -> Self {
        Self::Engine(Box::new(operation))
    }
}

impl From<Box<ApplyAddon>> for Operation {
    fn from(operation: Box<ApplyAddon>) -> Self {
        Self::ApplyAddon(operation)
    }
}

pub(super) async fn execute(
    pass: &Pass<'_>,
    observed: &Observed,
    operation: &Operation,
) -> Result<(), Error> {
    let executor = Executor {
        ca_lifetime: validation::ca_lifetime(&observed.object),
        ..pass.executor()
    };
    let hosts = MachineHosts {
        group: &observed.group,
        machines: &pass.machines,
        factory: observed,
    };
    let workload = &pass.memory.workload;
    let access = required(observed.access.as_ref(), "the cluster's CA");
    match operation {
        Operation::Engine(operation) => executor.execute(operation, &hosts).await?,
        Operation::CreateEtcd(etcd) => executor.namespace.objects().create(etcd.as_ref()).await?,
        Operation::WriteKubeconfig => {
            let ca = required(keys::client_ca(observed), "the cluster's CA")?;
            let text = admin_kubeconfig(access?, ca.clone(), pass.now).await?;
            let write = observed
                .group
                .write_secret(ClusterSecret::Kubeconfig, &[("value", &text)]);
            executor.execute(&write, &hosts).await?;
        }
        Operation::DeleteNode(name) => workload.delete_node(access?, name).await?,
        Operation::MarkNode { name, taints } => workload.mark_node(access?, name, taints).await?,
        Operation::Drain(name, pods) => workload.drain_node(access?, name, pods).await?,
        Operation::Uncordon(name) => workload.uncordon_node(access?, name).await?,
        Operation::Renew(renewal) => workload.renew(access?, renewal).await?,
        Operation::ApplyAddon(addon) => {
            let checks = &pass.memory.addon_checks;
            checks
                .apply(addon, &observed.object, workload, access?, executor)
                .await?;
        }
    }
    Ok(())
}

async fn admin_kubeconfig(
    access: &Access,
    ca: Arc<Authority>,
    now: Timestamp,
) -> Result<String, Error> {
    let leaf = Leaf::client("kubernetes-admin".into());
    let admin = spawn_signing(move || ca.issue(&leaf, KeyKind::Rsa, now)).await??;
    let document = kubeadm::kubeconfig(&access.network, &access.ca.bundle(), &admin);
    Ok(yaml::to_text(&document).map_err(RenderError::Yaml)?)
}

impl MachineFactory for Observed {
    fn draft_update(&self, machine: &MachineState, now: Timestamp) -> Result<Draft, Error> {
        in_place::draft(self, machine, now)
    }

    async fn create_machine(
        &self,
        failure_domain: Option<String>,
        machines: &Machines<'_>,
        now: Timestamp,
    ) -> Result<(), Error> {
        let spec = required(self.validated.as_ref().ok(), "a valid spec")?;
        let config = required(self.config(spec.version.clone()), "the Cluster's endpoint")?;
        let owner = &self.etcd().owner;
        let name = required(validation::machine_name(&self.object).ok(), "a valid spec")?;

        let credentials = MailboxCredentials::generate(now)?;
        let host = NewHost {
            host: self.host(&config)?,
            machine: &name,
            fetching: self.group.policy.in_place.as_ref(),
            mailbox: &credentials,
            infrastructure: &spec.template.kind,
            joins: self.initialized,
        };
        let user_data = control_plane::render(&host, &self.values)?;
        let origin = json!(spec.origin).to_string();
        let late_keys = host.late_keys();
        let mut data = vec![
            ("value", user_data.as_str()),
            ("format", "cloud-config"),
            (origin::KEY, &origin),
        ];
        data.extend(late_keys.iter().map(|(name, pem)| (*name, pem.as_str())));
        let secret = objects::secret(
            name.clone(),
            owner.labels.clone(),
            owner.reference.clone(),
            &data,
        );
        let mailbox = mailbox::to_secret(
            &credentials,
            &name,
            owner.labels.clone(),
            owner.reference.clone(),
        );

        let machine = NewMachine {
            name,
            owner,
            cluster: self.etcd().cluster_name.clone(),
            propagated: &spec.propagated,
            template: required(self.group.template.as_ref().ok(), "the template")?,
            bootstrap: BootstrapData::Data(Box::new(secret)),
            mailbox: Some(mailbox),
            marks: self.new_machine_metadata(&config, now),
            kubernetes_version: Some(spec.version.to_string()),
            failure_domain,
        };
        Ok(machines.create(machine).await?)
    }
}

impl Observed {
    /// Returns what a host of the present spec is given.
    pub(super) fn host<'a>(&'a self, config: &'a Config) -> Result<Host<'a>, NotObserved> {
        let spec = required(self.validated.as_ref().ok(), "a valid spec")?;
        let keys = required(self.keys.as_ref().ok(), "the CAs")?;
        Ok(Host {
            config,
            settings: &spec.build.node,
            ca: keys.ca.clone(),
            signer: keys.client_signer.as_ref().map(|signer| signer.pair()),
            front_proxy_ca: keys.front_proxy_ca.clone(),
            service_account: keys.service_account.clone(),
            etcd: match &spec.build.etcd {
                Some(settings) => Etcd::Stacked(settings),
                None => self.etcd_for_clients()?,
            },
        })
    }

    /// Returns when the first of the certificates expires that a host gets now.
    pub(super) fn new_expiry(&self, now: Timestamp) -> Timestamp {
        let policy = &self.group.policy;
        policy
            .latest_expiry
            .into_iter()
            .fold(now + policy.validity, Ord::min)
    }

    /// Returns the script with which a new host follows an EtcdadmCluster's members.
    fn follower_script(&self) -> Option<String> {
        if !matches!(EtcdTopology::of(&self.object), EtcdTopology::Cluster(_)) {
            return None;
        }
        let secret = self.etcd().secrets.get(ClusterSecret::Follower)?;
        Some(objects::text(secret, follower::KEY))
    }

    /// Returns what a new host needs in order to use an etcd that is not stacked.
    fn etcd_for_clients(&self) -> Result<Etcd<'_>, NotObserved> {
        let secrets = &self.etcd().secrets;
        let client = secrets.pair(ClusterSecret::ApiServerClient);
        Ok(Etcd::Elsewhere {
            ca: required(secrets.pair(ClusterSecret::CaCertificate), "etcd's CA")?.certificate,
            client: required(client, "etcd's client certificate")?,
            follower: self.follower_script(),
        })
    }

    fn new_machine_metadata(&self, config: &Config, now: Timestamp) -> Metadata {
        let policy = &self.group.policy;
        let topology = EtcdTopology::of(&self.object);
        let labels = BTreeMap::from([
            (names::CONTROL_PLANE_LABEL.into(), String::new()),
            (
                names::CONTROL_PLANE_NAME_LABEL.into(),
                self.etcd().owner.reference.name.clone(),
            ),
        ]);
        let expiry = self.new_expiry(now);
        let mut annotations = BTreeMap::from([
            (names::STORE_ANNOTATION.into(), topology.mark()),
            (
                names::CERTIFICATES_EXPIRY_ANNOTATION.into(),
                status::time(expiry).0.to_string(),
            ),
        ]);
        annotations.extend(
            self.rotation_stamp()
                .map(|stamp| (names::CA_PHASE_ANNOTATION.into(), stamp)),
        );
        if topology == EtcdTopology::Stacked {
            annotations.insert(names::API_SERVER_UNIT_ANNOTATION.into(), String::new());
            annotations.insert(names::MEMBER_HOOK_ANNOTATION.into(), String::new());
        }
        if let Some(script) = self.follower_script() {
            let known =
                KnownEndpoints::new(&script, Some(&config.etcd_endpoints), policy.latest_expiry);
            annotations.insert(names::CLIENT_ANNOTATION.into(), json!(known).to_string());
        }
        Metadata {
            labels,
            annotations,
        }
    }
}
