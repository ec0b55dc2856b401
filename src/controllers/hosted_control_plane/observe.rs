//! Reads a hosted control plane's objects, and probes its etcd.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Secret, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::Pass;
use super::components::API_SERVER;
use super::exposure::{self, Exposure, Unexposed};
use super::immutable::{self, Inputs};
use super::keys::Keys;
use super::stored::HostedRecord;
use super::validation::ValidatedSpec;
use super::versions::{Running, Versions};
use super::workers::Workers;
use crate::api::capi::Cluster;
use crate::api::condition::{Cause, Severity};
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::names::{ClusterSecret, HOSTED_LABEL};
use crate::api::network::is_host_name;
use crate::api::reason::Reason;
use crate::controllers::control_plane::external_etcd::ExternalEtcd;
use crate::controllers::control_plane::lineage;
use crate::controllers::{Error, route};
use crate::engine::upgrade::Versions as UpgradeVersions;
use crate::engine::{CaError, Secrets};
use crate::etcd::client::Dialler;
use crate::hosted::names::Names;
use crate::hosted::{LiveObjects, ManagementCluster, Ownership};
use crate::karmada::{self, Inside};
use crate::members::observe::{StoredEtcd, read_other_secrets, read_restores, read_upgrade};
use crate::members::pods::{PodContext, PodGroup, PodInputs};
use crate::objects;
use crate::objects::Owner;
use crate::workload::node_list::Access;
use ClusterSecret::*;

pub struct Observed {
    pub object: QuorateHostedControlPlane,
    pub cluster: Cluster,
    pub time: Timestamp,
    pub record: HostedRecord,
    pub versions: Versions,
    pub validated: ValidatedSpec,
    pub ownership: Ownership,
    pub context: HostedContext,
    pub live_objects: Arc<LiveObjects>,
    pub keys: Result<Keys, CaError>,
    pub exposure: Result<Exposure, Unexposed>,
    /// Where the public endpoint is, as far as it resolves.
    pub addresses: Vec<SocketAddr>,
    /// The user's own Secrets that the components read, as far as they exist.
    pub mounted: Vec<Secret>,
    pub etcd: HostedEtcd,
    pub karmada: Option<karmada::Sight>,
    pub workers: Workers,
    pub management: Arc<ManagementCluster>,
    /// The edits of settings that cannot change. `object`, `cluster` and the Secrets have the first values.
    pub edits: Option<Cause>,
    /// What its deletion waits for, if it has been deleted.
    pub deletion: Option<Cause>,
}

/// Where the data is.
pub enum HostedEtcd {
    Pods(Box<PodGroup>),
    External(Box<ExternalEtcd>),
}

/// What a control plane's components have in common.
pub struct HostedContext {
    pub names: Names,
    pub owner: Owner,
    /// The Cluster. It owns the data and the keys, so these outlive the control plane.
    pub cluster_owner: OwnerReference,
    pub secrets: Secrets,
}

impl HostedEtcd {
    pub fn pods(&self) -> Option<&PodGroup> {
        match self {
            Self::Pods(pods) => Some(pods),
            Self::External(_) => None,
        }
    }

    /// Returns the id of etcd's history, if etcd runs as pods and has formed.
    pub fn formation(&self) -> Option<&str> {
        self.pods()?.etcd.formation_id()
    }
}

impl Observed {
    pub fn service(&self) -> Option<&Service> {
        self.live_objects.get(&self.context.names.of(API_SERVER))
    }

    pub fn access(&self) -> Option<Access> {
        access(&self.exposure, &self.keys)
    }

    pub fn depends_on_the_unwatched(&self) -> bool {
        let named = |exposure: &Exposure| exposure.public_host.parse::<IpAddr>().is_err();
        self.validated.secret_names().next().is_some()
            || self.exposure.as_ref().map_or(true, named)
            || !self
                .keys
                .as_ref()
                .is_ok_and(|keys| keys.front_proxy_ca.is_ok())
            || !self.context.secrets.others.is_empty()
            || self.object.spec.etcd.external.is_some()
    }
}

/// Marks the control plane's objects, and makes `cluster` their owner.
pub fn ownership(object: &QuorateHostedControlPlane, cluster: Option<&Cluster>) -> Ownership {
    Ownership {
        mark: (HOSTED_LABEL, object.name_any()),
        labels: Owner::new(object, HOSTED_LABEL, &[]).labels,
        owner: cluster.map(|cluster| objects::reference(cluster, false)),
    }
}

/// A reason to leave a control plane entirely alone.
pub enum Halt {
    /// An edit that cannot be undone, and the objects that run on.
    Edit(Cause, Arc<LiveObjects>),
    Other(Cause),
}

/// Looks at the control plane. The inner error is a reason to leave it entirely alone.
pub async fn observe(
    object: &QuorateHostedControlPlane,
    mut cluster: Cluster,
    pass: &Pass<'_>,
) -> Result<Result<Observed, Halt>, Error> {
    let namespace = pass.namespace;
    let memory = &*pass.memory;
    let now = pass.now;
    let owner = Owner::new(object, HOSTED_LABEL, &[]);
    let ownership = ownership(object, Some(&cluster));
    let live_objects = Arc::new(LiveObjects::read(namespace, &ownership).await?);
    if let Some(cause) = leftover(&live_objects, &cluster) {
        return Ok(Err(Halt::Other(cause)));
    }
    let of_etcd = if object.spec.etcd.is_pods() {
        [PeerCa, Record].as_slice()
    } else {
        &[ApiServerClient]
    };
    let named = [
        &[
            KubernetesCa,
            FrontProxyCa,
            ServiceAccountKeys,
            Kubeconfig,
            CaCertificate,
        ],
        of_etcd,
    ]
    .concat();
    let ours = Secrets::new(&cluster.name_any(), live_objects.secrets.clone());
    let mut secrets = read_other_secrets(namespace, ours, &named).await?;
    let names = Names::new(&object.name_any(), &namespace.name);
    let mut record =
        match HostedRecord::of_or_inherited(object, live_objects.get(&names.of(API_SERVER))) {
            Ok(record) => record,
            Err(cause) => return Ok(Err(Halt::Other(cause))),
        };
    let mut object = object.clone();
    let inputs = Inputs {
        object: &mut object,
        cluster: &mut cluster,
        secrets: &mut secrets,
    };
    let edits = match immutable::keep(inputs, &mut record, &names) {
        Ok(edits) => edits,
        Err(edit) => return Ok(Err(Halt::Edit(edit, live_objects))),
    };
    let object = &object;
    let spec = &object.spec;
    let versions = Running {
        live_objects: &live_objects,
        names: &names,
        now,
    }
    .versions(&record);
    let validated = ValidatedSpec::new(object, &versions);
    let context = HostedContext {
        names,
        owner,
        cluster_owner: objects::reference(&cluster, false),
        secrets,
    };

    let needs_node_address =
        spec.expose.kind() == "NodePort" && exposure::given_host(spec, &cluster).is_none();
    let node = if needs_node_address {
        exposure::node_address(&namespace.global().first(50).await?)
    } else {
        None
    };
    let exposure = Exposure::new(
        spec,
        &cluster,
        live_objects.get(&context.names.of(API_SERVER)),
        node,
    );
    let addresses = match &exposure {
        Ok(exposure) => resolve_endpoint(exposure, &memory.dialler).await,
        Err(_) => Vec::new(),
    };
    let mut mounted = Vec::new();
    for name in validated
        .secret_names()
        .filter(|name| is_host_name(name))
        .collect::<BTreeSet<_>>()
    {
        mounted.extend(namespace.objects::<Secret>().get(&name).await?);
    }

    let keys = Keys::of(&context.secrets, now);
    let mut karmada = None;
    if let Some(validated) = validated.karmada() {
        let ready = live_objects
            .get::<Deployment>(&context.names.of(API_SERVER))
            .and_then(|deployment| deployment.status.as_ref()?.ready_replicas);
        let access = if ready > Some(0) {
            access(&exposure, &keys)
        } else {
            None
        };
        let inside = access.as_ref().map(|access| Inside {
            workload: &memory.workload,
            access,
        });
        karmada = Some(
            memory
                .karmada
                .observe(
                    namespace,
                    context.names.stem(),
                    validated,
                    &live_objects,
                    inside.as_ref(),
                )
                .await?,
        );
    }

    let workers = Workers::read(namespace, &cluster).await?;
    let management = pass.management.read(namespace, now).await?;

    // etcd is looked at last, since what it says ages fastest.
    let mut etcd = match &spec.etcd.cluster_ref {
        Some(reference) => {
            let found = namespace.objects().get(&reference.name).await?;
            HostedEtcd::External(
                ExternalEtcd::of_cluster(
                    object,
                    false,
                    &reference.name,
                    found,
                    &context.secrets,
                    &[],
                )
                .into(),
            )
        }
        None if spec.etcd.external.is_some() => {
            match route::set(&memory.dialler, &cluster, namespace).await? {
                Some(cause) => return Ok(Err(Halt::Other(cause))),
                None => HostedEtcd::External(
                    ExternalEtcd::of_external(
                        spec.etcd.external.as_ref(),
                        &context.secrets,
                        &memory.dialler,
                    )
                    .await
                    .into(),
                ),
            }
        }
        None => {
            let cluster_name = cluster.name_any();
            let stored =
                StoredEtcd::open(context.secrets.clone(), &context.owner, CaCertificate, now);
            let stored = match stored {
                Ok(stored) => stored,
                Err(cause) => return Ok(Err(Halt::Other(cause))),
            };
            let reported = object
                .status
                .as_ref()
                .map_or(&[][..], |status| &status.etcd.members);
            let mut restores = read_restores(
                namespace,
                &cluster_name,
                &stored,
                spec.backup.as_ref(),
                reported,
            )
            .await?;
            restores.transfer = memory.transfer_task.status();
            let inputs = PodInputs {
                owner: context.owner.clone(),
                cluster_name,
                context: PodContext {
                    names: context.names.clone(),
                    ownership: ownership.clone(),
                    cluster_owner: context.cluster_owner.clone(),
                    validity: validated.validity,
                    own_image: pass.own_image.map(String::from),
                    live: live_objects.clone(),
                },
                stored,
                restores,
                spec: spec.etcd.pods.clone().unwrap_or_default(),
                placement: validated.placement.as_ref().map_err(Clone::clone),
                image_repository: &validated.repository,
                initialized: record.initialized,
            };
            HostedEtcd::Pods(Box::new(inputs.probe(&memory.dialler, now).await))
        }
    };
    if let HostedEtcd::External(external) = &mut etcd
        && record.initialized
    {
        record.etcd = lineage::check(external, object, record.etcd.as_ref(), namespace).await?;
    }
    if let (HostedEtcd::Pods(pods), Some(version)) = (&mut etcd, &validated.version)
        && spec.backup.is_some()
        && pods.etcd.is_committed()
    {
        let versions = UpgradeVersions {
            wanted_etcd: pods.etcd.wanted_version.as_ref(),
            running_etcd: &pods.etcd.versions,
            wanted_kubernetes: Some(version),
            runs_other_kubernetes: record
                .version
                .as_ref()
                .is_some_and(|running| *running != version.to_string()),
        };
        let upgrade = read_upgrade(namespace, &context.owner, &versions).await?;
        pods.etcd.set_upgrade(upgrade);
    }
    let object = object.clone();
    let mut observed = Observed {
        object,
        cluster,
        time: now,
        record,
        versions,
        validated,
        ownership,
        context,
        live_objects,
        keys,
        exposure,
        addresses,
        mounted,
        etcd,
        karmada,
        workers,
        management,
        edits,
        deletion: None,
    };
    let clients = observed.etcd_client_state();
    if let HostedEtcd::Pods(pods) = &mut observed.etcd {
        pods.etcd.clients = clients;
    }
    Ok(Ok(observed))
}

/// Returns the addresses of the public endpoint that pods of the hosted cluster can use.
async fn resolve_endpoint(exposure: &Exposure, dialler: &Dialler) -> Vec<SocketAddr> {
    let ips = dialler.resolve(&exposure.public_host).await;
    ips.into_iter()
        .filter(|ip| ip.is_ipv4() == exposure.public.dns.is_ipv4() && !ip.is_loopback())
        .map(|ip| SocketAddr::new(ip, exposure.public_port))
        .collect()
}

/// Returns the manager's access to the API. It uses the Service's own address, so it depends on no balancer and no name.
fn access(exposure: &Result<Exposure, Unexposed>, keys: &Result<Keys, CaError>) -> Option<Access> {
    Some(Access {
        network: exposure.as_ref().ok()?.private.clone(),
        ca: keys.as_ref().ok()?.ca.clone(),
    })
}

/// The garbage collector is about to take what an earlier Cluster of this name has left, so none of that can be built on.
fn leftover(live_objects: &LiveObjects, cluster: &Cluster) -> Option<Cause> {
    let secrets = live_objects.secrets.iter().map(|secret| &secret.metadata);
    let claims = live_objects.claims.iter().map(|claim| &claim.metadata);
    let services = live_objects
        .services
        .iter()
        .map(|service| &service.metadata);
    let is_other_cluster = |owner: &OwnerReference| {
        owner.kind == "Cluster" && Some(&owner.uid) != cluster.metadata.uid.as_ref()
    };
    let left = secrets.chain(claims).chain(services).find(|metadata| {
        metadata
            .owner_references
            .iter()
            .flatten()
            .any(is_other_cluster)
    })?;
    let message = format!(
        "Waiting for the deletion of {}, which belongs to another Cluster.",
        left.name.as_ref()?
    );
    Some(Cause::new(
        Severity::Info,
        Reason::WaitingForDeletion,
        message,
    ))
}
