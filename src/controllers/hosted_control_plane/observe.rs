//! Reads a hosted control plane's objects, and probes its etcd.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Namespace as NamespaceObject, Secret, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::components::API_SERVER;
use super::exposure::{self, Exposure, Unexposed};
use super::immutable::{self, Inputs};
use super::keys::Keys;
use super::stored::HostedRecord;
use super::validation::ValidatedSpec;
use super::versions::{Running, Versions};
use super::workers::Workers;
use super::{Pass, deletion};
use crate::api::capi::{self, Cluster};
use crate::api::condition::Cause;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::names::{ClusterSecret, HOSTED_LABEL};
use crate::api::network::is_host_name;

use crate::api::settings::SpecError;
use crate::controllers::cluster_keys::followers::Followers;
use crate::controllers::control_plane::external_etcd::ExternalEtcd;
use crate::controllers::control_plane::lineage;
use crate::controllers::{Error, route};
use crate::engine::upgrade::Versions as UpgradeVersions;
use crate::engine::{CaError, EtcdState, Secrets};
use crate::etcd::client::Dialler;
use crate::hosted::names::Names;
use crate::hosted::{LiveObjects, ManagementCluster, Ownership};
use crate::karmada::{self, ApiClient};
use crate::members::observe::{StoredEtcd, read_other_secrets, read_restores, read_upgrade};
use crate::members::pods::{PodContext, PodGroup, PodInputs};
use crate::objects::{self, Namespace, Owner};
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
    pub karmada: Option<karmada::Observed>,
    pub workers: Workers,
    /// What has yet to follow a rotation of the Kubernetes CAs, while that matters and can be seen.
    pub followers: Option<Followers>,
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

    /// Whether etcd runs as pods, has formed, and shows no quorum.
    pub fn has_lost_quorum(&self) -> bool {
        self.pods().is_some_and(|pods| {
            let etcd = &pods.etcd;
            (etcd.is_committed() || etcd.has_held_data) && etcd.membership.members.is_none()
        })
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

    /// Returns the first mistake in the spec of the control plane or of its etcd.
    pub fn spec_error(&self) -> Option<&SpecError> {
        let of_etcd = self.etcd.pods().and_then(|pods| pods.spec.as_ref().err());
        self.validated.mistake().or(of_etcd)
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

/// The objects that everything else is judged by. The settings that cannot change have their first
/// values here.
struct Objects {
    object: QuorateHostedControlPlane,
    cluster: Cluster,
    record: HostedRecord,
    versions: Versions,
    validated: ValidatedSpec,
    ownership: Ownership,
    context: HostedContext,
    live_objects: Arc<LiveObjects>,
    edits: Option<Cause>,
}

/// Looks at the control plane. The inner error is a reason to leave it entirely alone.
pub async fn observe(
    object: &QuorateHostedControlPlane,
    cluster: Cluster,
    pass: &Pass<'_>,
) -> Result<Result<Observed, Halt>, Error> {
    let namespace = pass.namespace;
    let mut objects = match Objects::read(object.clone(), cluster, pass).await? {
        Ok(objects) => objects,
        Err(halt) => return Ok(Err(halt)),
    };
    let exposure = objects.read_exposure(namespace).await?;
    let addresses = match &exposure {
        Ok(exposure) => resolve_endpoint(exposure, &pass.memory.dialler).await,
        Err(_) => Vec::new(),
    };
    let mounted = objects.read_mounted_secrets(namespace).await?;
    let keys = Keys::of(&objects.context.secrets, pass.now);
    let karmada = objects
        .observe_karmada(access(&exposure, &keys), pass)
        .await?;
    let workers = Workers::read(namespace, &objects.cluster).await?;
    let management = pass.management.read(namespace, pass.now).await?;
    // etcd is looked at last, since what it says ages fastest.
    let etcd = match objects.observe_etcd(pass).await? {
        Ok(etcd) => etcd,
        Err(cause) => return Ok(Err(Halt::Other(cause))),
    };

    let mut observed = Observed {
        object: objects.object,
        cluster: objects.cluster,
        record: objects.record,
        versions: objects.versions,
        validated: objects.validated,
        ownership: objects.ownership,
        context: objects.context,
        live_objects: objects.live_objects,
        edits: objects.edits,
        time: pass.now,
        deletion: None,
        keys,
        exposure,
        addresses,
        mounted,
        etcd,
        karmada,
        workers,
        management,
        followers: None,
    };
    if let Some(access) = observed.access() {
        let cluster = (&observed.context.secrets, &*observed.cluster.name_any());
        let workload = (&pass.memory.workload, &access);
        observed.followers = Followers::read(cluster, Vec::new(), workload, pass.namespace).await?;
    }
    let clients = observed.etcd_client_state();
    if let HostedEtcd::Pods(pods) = &mut observed.etcd {
        pods.etcd.clients = clients;
    }
    Ok(Ok(observed))
}

impl Objects {
    async fn read(
        mut object: QuorateHostedControlPlane,
        mut cluster: Cluster,
        pass: &Pass<'_>,
    ) -> Result<Result<Self, Halt>, Error> {
        let namespace = pass.namespace;
        let owner = Owner::new(&object, HOSTED_LABEL, &[]);
        let ownership = ownership(&object, Some(&cluster));
        let live_objects = Arc::new(LiveObjects::read(namespace, &ownership).await?);
        if let Some(cause) = deletion::leftover_of_earlier_cluster(&live_objects, &cluster) {
            return Ok(Err(Halt::Other(cause)));
        }
        let own_secrets = Secrets::new(&cluster.name_any(), live_objects.secrets.clone());
        let mut secrets =
            read_other_secrets(namespace, own_secrets, &named_secrets(&object)).await?;

        let names = Names::new(&object.name_any(), &namespace.name);
        let service = live_objects.get(&names.of(API_SERVER));
        let mut record = match HostedRecord::of_or_inherited(&object, service) {
            Ok(record) => record,
            Err(cause) => return Ok(Err(Halt::Other(cause))),
        };
        let inputs = Inputs {
            object: &mut object,
            cluster: &mut cluster,
            secrets: &mut secrets,
        };
        let edits = match immutable::keep(inputs, &mut record, &names) {
            Ok(edits) => edits,
            Err(edit) => return Ok(Err(Halt::Edit(edit, live_objects))),
        };

        let running = Running {
            live_objects: &live_objects,
            names: &names,
            now: pass.now,
        };
        let versions = running.versions(&record);
        let context = HostedContext {
            names,
            owner,
            cluster_owner: objects::reference(&cluster, false),
            secrets,
        };
        Ok(Ok(Self {
            validated: ValidatedSpec::new(&object, &versions),
            object,
            cluster,
            record,
            versions,
            ownership,
            context,
            live_objects,
            edits,
        }))
    }

    /// Returns how the API is reached. A NodePort without a host of the user's takes a Node's address.
    async fn read_exposure(
        &self,
        namespace: &Namespace,
    ) -> Result<Result<Exposure, Unexposed>, Error> {
        let spec = &self.object.spec;
        let mut node_address = None;
        if spec.expose.kind() == "NodePort" && exposure::given_host(spec, &self.cluster).is_none() {
            node_address = exposure::node_address(&namespace.global().first(50).await?);
        }
        let service = self.live_objects.get(&self.context.names.of(API_SERVER));
        Ok(Exposure::new(spec, &self.cluster, service, node_address))
    }

    /// Reads the user's own Secrets that the components mount, as far as they exist.
    async fn read_mounted_secrets(&self, namespace: &Namespace) -> Result<Vec<Secret>, Error> {
        let names: BTreeSet<_> = self
            .validated
            .secret_names()
            .filter(|name| is_host_name(name))
            .collect();
        let mut secrets = Vec::new();
        for name in names {
            secrets.extend(namespace.objects::<Secret>().get(&name).await?);
        }
        Ok(secrets)
    }

    /// Looks at the Karmada, if the spec has one. Its API is asked only while an API server is ready.
    async fn observe_karmada(
        &self,
        access: Option<Access>,
        pass: &Pass<'_>,
    ) -> Result<Option<karmada::Observed>, Error> {
        let Some(validated) = self.validated.karmada() else {
            return Ok(None);
        };
        let names = &self.context.names;
        let ready_replicas = self
            .live_objects
            .get::<Deployment>(&names.of(API_SERVER))
            .and_then(|deployment| deployment.status.as_ref()?.ready_replicas);
        let mut client = None;
        if let Some(access) = &access
            && ready_replicas > Some(0)
        {
            client = Some(ApiClient {
                workload: &pass.memory.workload,
                access,
            });
        }
        let cache = &pass.memory.karmada;
        let observed = cache
            .observe(
                pass.namespace,
                names.stem(),
                validated,
                &self.live_objects,
                client.as_ref(),
            )
            .await?;
        Ok(Some(observed))
    }

    /// Looks at etcd, and notes the id of an external one in the record. The inner error is a reason
    /// to leave the control plane alone.
    async fn observe_etcd(&mut self, pass: &Pass<'_>) -> Result<Result<HostedEtcd, Cause>, Error> {
        let namespace = pass.namespace;
        let dialler = &pass.memory.dialler;
        let spec = &self.object.spec.etcd;
        let secrets = &self.context.secrets;
        let mut external = if let Some(reference) = &spec.cluster_ref {
            let found = namespace.objects().get(&reference.name).await?;
            ExternalEtcd::of_cluster(&self.object, false, &reference.name, found, secrets, &[])
        } else if spec.external.is_some() {
            if let Some(cause) = route::set(dialler, None, &self.cluster, namespace).await? {
                return Ok(Err(cause));
            }
            ExternalEtcd::of_external(spec.external.as_ref(), secrets, dialler).await
        } else {
            return self.observe_pods(pass).await;
        };
        if self.record.initialized {
            self.record.etcd = lineage::check(
                &mut external,
                &self.object,
                self.record.etcd.as_ref(),
                namespace,
            )
            .await?;
        }
        Ok(Ok(HostedEtcd::External(Box::new(external))))
    }

    async fn observe_pods(&self, pass: &Pass<'_>) -> Result<Result<HostedEtcd, Cause>, Error> {
        let context = &self.context;
        let spec = &self.object.spec;
        let stored = match StoredEtcd::open(
            context.secrets.clone(),
            &context.owner,
            CaCertificate,
            pass.now,
        ) {
            Ok(stored) => stored,
            Err(cause) => return Ok(Err(cause)),
        };
        let cluster_name = self.cluster.name_any();
        let status = self.object.status.as_ref();
        let reported = status.map_or(&[][..], |status| &status.etcd.members);
        let backup = spec.backup.as_ref();
        let mut restores =
            read_restores(pass.namespace, &cluster_name, &stored, backup, reported).await?;
        restores.transfer = pass.memory.transfer_task.status();
        let inputs = PodInputs {
            owner: context.owner.clone(),
            cluster_name,
            context: PodContext {
                names: context.names.clone(),
                ownership: self.ownership.clone(),
                cluster_owner: context.cluster_owner.clone(),
                validity: self.validated.validity,
                own_image: pass.own_image.map(String::from),
                live: self.live_objects.clone(),
            },
            stored,
            restores,
            spec: spec.etcd.pods.clone().unwrap_or_default(),
            placement: self.validated.placement.as_ref().map_err(Clone::clone),
            image_repository: &self.validated.repository,
            initialized: self.record.initialized,
        };
        let mut pods = inputs.probe(&pass.memory.dialler, pass.now).await;
        self.observe_upgrade(&mut pods.etcd, pass.namespace).await?;
        Ok(Ok(HostedEtcd::Pods(Box::new(pods))))
    }

    /// Reads whether an upgrade waits for its snapshot, and tells `etcd`.
    async fn observe_upgrade(
        &self,
        etcd: &mut EtcdState,
        namespace: &Namespace,
    ) -> Result<(), Error> {
        let Some(version) = &self.validated.version else {
            return Ok(());
        };
        if self.object.spec.backup.is_none() || !etcd.is_committed() {
            return Ok(());
        }
        let running = self.record.version.as_ref();
        let versions = UpgradeVersions {
            wanted_etcd: etcd.wanted_version.as_ref(),
            running_etcd: &etcd.versions,
            wanted_kubernetes: Some(version),
            runs_other_kubernetes: running.is_some_and(|running| *running != version.to_string()),
        };
        let upgrade = read_upgrade(namespace, &self.context.owner, &versions).await?;
        etcd.set_upgrade(upgrade);
        Ok(())
    }
}

/// Returns the Secrets that count whoever made them.
fn named_secrets(object: &QuorateHostedControlPlane) -> Vec<ClusterSecret> {
    let mut named = vec![
        KubernetesCa,
        FrontProxyCa,
        ServiceAccountKeys,
        Kubeconfig,
        CaCertificate,
    ];
    if object.spec.etcd.is_pods() {
        named.extend([PeerCa, Record]);
    } else {
        named.push(ApiServerClient);
    }
    named
}

/// Returns whether the namespace is being deleted. A manager that may not read it assumes not.
pub async fn is_terminating(namespace: &Namespace) -> Result<bool, Error> {
    match namespace
        .global::<NamespaceObject>()
        .get(&namespace.name)
        .await
    {
        Ok(object) => Ok(object.is_some_and(|object| capi::is_deleting(&object))),
        Err(error) if error.is_forbidden() => Ok(false),
        Err(error) => Err(error.into()),
    }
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
        is_local: true,
    })
}
