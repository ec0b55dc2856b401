//! Reads a control plane's objects, and probes its workload cluster and its etcd.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::etcd_move::{self, OwnEtcd};
use super::external_etcd::{self, EtcdTopology, ExternalEtcd};
use super::keys::Keys;
use super::record::ControlPlaneRecord;
use super::validation::{self, ValidatedSpec};
use super::{
    Memory, effective, hosts, immutable, in_place, kubeadm_hosts, lineage, obstacle, origin,
    retries,
};
use crate::api::capi::{self, Cluster, Machine};
use crate::api::condition::Cause;
use crate::api::control_plane::QuorateControlPlane;
use crate::api::drain_rule::MachineDrainRule;
use crate::api::etcdadm_config::EtcdadmConfigSpec;
use crate::api::names::{self, ClusterSecret};
use crate::api::network::CLIENT_PORT;
use crate::api::settings::{SpecError, names_version};
use crate::api::version::KubernetesVersion;
use crate::cloudinit::{SecretValues, follower};
use crate::controllers::cluster_keys::followers::Followers;
use crate::controllers::cluster_keys::rotation::Rotation;
use crate::controllers::immutable::Immutable;
use crate::controllers::{Error, etcdadm_cluster, route, secret_values};
use crate::engine::record::Remediation;
use crate::engine::restore::Restores;
use crate::engine::upgrade::{self, Upgrade, Versions};
use crate::engine::{CaError, EtcdState, Secrets};
use crate::etcd::client::Dialler;
use crate::kubeadm::Config;
use crate::machines::{Inventory, Machines};
use crate::members::machines::link::LinkKeys;
use crate::members::machines::restore::Retired;
use crate::members::machines::{GroupObjects, MachineGroup, MachineState, Policy, update};
use crate::members::observe::{
    StoredEtcd, read_other_secrets, read_restores, read_secrets, read_upgrade,
};
use crate::objects::{ApiError, Namespace, Owner};
use crate::workload::NodeProbe;
use crate::workload::node_list::{Access, Node};

/// An API that has been silent for less than this may only be moving to another host.
const BRIEF_OUTAGE: SignedDuration = SignedDuration::from_secs(15);

pub struct Observed {
    pub group: MachineGroup,
    /// The control plane. Here and in the group's Cluster, the settings that cannot change have their
    /// first values.
    pub object: QuorateControlPlane,
    pub immutable: Immutable,
    pub record: ControlPlaneRecord,
    /// Where etcd is as far as its members are concerned. During a move, new hosts follow the spec instead.
    pub topology: EtcdTopology,
    pub own_etcd: Option<OwnEtcd>,
    pub validated: Result<ValidatedSpec, SpecError>,
    pub keys: Result<Keys, CaError>,
    pub values: SecretValues,
    pub access: Option<Access>,
    /// The probe of the Nodes, unless no API server can be running or there is no way to one.
    pub node_probe: Option<NodeProbe>,
    /// Since when the API has not answered.
    pub outage: Option<Timestamp>,
    /// Each Machine's Node, in the order of the group's Machines.
    pub nodes: Vec<Option<Node>>,
    /// When hosts are replaced unless their Nodes report, and when an API server that was asked to
    /// stop is no longer waited for.
    pub deadlines: Vec<Timestamp>,
    /// The etcd that is not on the control plane's hosts. It is empty for stacked etcd.
    pub external_etcd: ExternalEtcd,
    /// The id of that etcd, for the record.
    pub etcd_id: Option<String>,
    /// Whether the API has ever answered.
    pub initialized: bool,
    /// The lowest Kubernetes version that runs, or last ran.
    pub floor: Option<KubernetesVersion>,
    /// Whether hosts may be dialled.
    has_route: bool,
    /// What has yet to follow a rotation of the Kubernetes CAs, while that matters and can be seen.
    pub followers: Option<Followers>,
    /// The namespace's rules, while a Node that is being drained has pods. An error holds up only the drain.
    pub drain_rules: Result<Vec<MachineDrainRule>, ApiError>,
}

/// Returns the control plane as the owner of its Machines.
pub fn owner(object: &QuorateControlPlane) -> Owner {
    owner_with(object, &EtcdTopology::of(object))
}

fn owner_with(object: &QuorateControlPlane, topology: &EtcdTopology) -> Owner {
    let guards: &[_] = match topology {
        EtcdTopology::Stacked => &[names::MEMBER_HOOK_ANNOTATION],
        _ => &[],
    };
    Owner::new(object, names::QUORATE_LABEL, guards)
}

/// The objects that everything else is judged by. The settings that cannot change have their first
/// values here.
struct Objects {
    object: QuorateControlPlane,
    topology: EtcdTopology,
    own_etcd: Option<OwnEtcd>,
    cluster: Cluster,
    immutable: Immutable,
    record: ControlPlaneRecord,
    stored: StoredEtcd,
    inventory: Inventory,
    access: Option<Access>,
    /// Whether hosts may be dialled.
    has_route: bool,
}

/// What `quorate adopt` is about to store.
pub struct Proposed {
    pub machines: Vec<Machine>,
    pub secret: Secret,
}

/// Looks at the control plane. The inner error is a reason to leave it entirely alone.
pub async fn observe(
    object: &QuorateControlPlane,
    cluster: Cluster,
    proposed: Option<Proposed>,
    machines: &Machines<'_>,
    memory: &mut Memory,
    now: Timestamp,
) -> Result<Result<Observed, Cause>, Error> {
    let objects =
        match read_objects(object, cluster, proposed, machines, &memory.dialler, now).await? {
            Ok(objects) => objects,
            Err(cause) => return Ok(Err(cause)),
        };
    let mut observed = observe_hosts(objects, machines, memory, now).await?;
    observed.complete_planner_input(now);
    observed.read_links(&memory.dialler).await;
    observed.read_followers(memory, machines.namespace).await?;
    observed.read_drain_rules(machines.namespace).await;
    let upgrade = observed.upgrade(machines.namespace).await?;
    let wanted = in_place::wanted(&observed);
    update::assess(&mut observed.group, wanted, upgrade.wait().is_some(), now);
    observed.group.etcd.set_upgrade(upgrade);
    etcd_move::restrain_planner(&mut observed);
    Ok(Ok(observed))
}

/// Reads the Secrets and the Machines. The inner error is a reason to leave the control plane alone.
async fn read_objects(
    object: &QuorateControlPlane,
    mut cluster: Cluster,
    proposed: Option<Proposed>,
    machines: &Machines<'_>,
    dialler: &Dialler,
    now: Timestamp,
) -> Result<Result<Objects, Cause>, Error> {
    let namespace = machines.namespace;
    let cluster_name = cluster.name_any();
    let mut object = effective::read(object, &cluster_name, namespace).await?;
    let owner = owner(&object);
    let named = named_secrets(&EtcdTopology::of(&object));
    let (mut secrets, mut inventory) = futures::try_join!(
        read_secrets(namespace, &cluster_name, &owner, &named),
        machines.list(&owner)
    )?;
    if let Some(proposed) = proposed {
        secrets.ours.insert(0, proposed.secret);
        for machine in proposed.machines {
            inventory
                .machines
                .push(machines.complete(machine, None).await?);
        }
    }
    let own_etcd = OwnEtcd::read(&object, &secrets, &inventory.machines, namespace).await?;
    if let Some(cause) = obstacle::changed_etcd(&object, own_etcd.as_ref(), &inventory.machines) {
        return Ok(Err(cause));
    }
    let topology = own_etcd
        .as_ref()
        .map_or(EtcdTopology::of(&object), OwnEtcd::topology);
    if let Some(own) = own_etcd.as_ref().filter(|own| own.stage.is_some()) {
        let newest = inventory
            .machines
            .iter()
            .max_by_key(|parts| capi::created(&parts.machine));
        own.keep_stacked(
            &mut object,
            newest.and_then(|parts| kubeadm_hosts::origin_of(parts, &secrets)),
        );
        secrets = read_secrets_for_move(secrets, own, namespace).await?;
    }
    if inventory.machines.is_empty()
        && let Some(machine) = any_control_plane_machine(namespace, &cluster_name).await?
    {
        return Ok(Err(obstacle::foreign_machine(&machine)));
    }
    let stored = StoredEtcd::open(secrets, &owner, ClusterSecret::CaCertificate, now);
    let (mut stored, record) = match (stored, ControlPlaneRecord::of(&object)) {
        (Ok(stored), Ok(record)) => (stored, record),
        (Err(cause), _) | (_, Err(cause)) => return Ok(Err(cause)),
    };
    let mut immutable = Immutable::new(&object, record.first_values.clone());
    immutable::keep_settings(
        &mut immutable,
        &mut object.spec.kubeadm_config_spec,
        &mut cluster,
    );
    immutable::keep_keys(&mut immutable, &mut stored.secrets, &inventory.machines);

    // No host is dialled by a proxy that cannot be used. An EtcdadmCluster says so itself, and its
    // control plane then goes without its hosts' reports.
    let relay = route::relay(&cluster, &stored.secrets, record.initialized, now);
    let access = relay.as_ref().map(|relay| relay.access.clone());
    let bad_proxy = route::set(dialler, relay, &cluster, namespace).await?;
    let has_route = bad_proxy.is_none();
    if let Some(cause) = bad_proxy
        && !matches!(topology, EtcdTopology::Cluster(_))
    {
        return Ok(Err(cause));
    }
    Ok(Ok(Objects {
        access,
        has_route,
        topology,
        own_etcd,
        object,
        cluster,
        immutable,
        record,
        stored,
        inventory,
    }))
}

/// Adds the Secrets that the side which manages the members needs, whatever the spec says.
async fn read_secrets_for_move(
    secrets: Secrets,
    own: &OwnEtcd,
    namespace: &Namespace,
) -> Result<Secrets, ApiError> {
    let mut named = named_secrets(&own.topology());
    if !own.is_delegated {
        named.extend([ClusterSecret::Ca, ClusterSecret::CaCopy]);
    }
    let mut secrets = read_other_secrets(namespace, secrets, &named).await?;
    let record = secrets.name(ClusterSecret::Record);
    secrets
        .others
        .retain(|secret| !own.is_delegated || secret.name_any() != record);
    Ok(secrets)
}

async fn any_control_plane_machine(
    namespace: &Namespace,
    cluster_name: &str,
) -> Result<Option<Machine>, ApiError> {
    let selector = [
        (names::CLUSTER_NAME_LABEL, Some(cluster_name)),
        (names::CONTROL_PLANE_LABEL, None),
    ];
    let machines = namespace.objects::<Machine>().list(&selector).await?;
    Ok(machines.into_iter().next())
}

/// Reads what the spec refers to, and then probes the workload cluster and etcd.
async fn observe_hosts(
    objects: Objects,
    machines: &Machines<'_>,
    memory: &mut Memory,
    now: Timestamp,
) -> Result<Observed, Error> {
    let namespace = machines.namespace;
    let is_stacked = objects.topology == EtcdTopology::Stacked;
    let given = &objects.object.spec;
    let config = given.etcd.stacked.clone().unwrap_or_default().config();
    let fallback = objects.etcd_version(&config);
    let running = objects.record.version.as_deref();
    let fallback = validation::etcd_version_for_upgrade(&objects.object, fallback, running);
    let mut validated = ValidatedSpec::new(&objects.object, &fallback);
    if let Some(own) = &objects.own_etcd {
        validated = validated.map_err(|error| own.in_users_terms(error));
    }
    let spec = validated.as_ref().ok();
    let reference = validated.as_ref().map(|spec| &spec.template);
    let mut template = machines
        .providers
        .template(namespace, validation::TEMPLATE_FIELD, reference)
        .await?;
    let values = match spec {
        Some(spec) => secret_values(namespace, &spec.build.node.extras).await?,
        None => SecretValues::new(),
    };
    let (external_etcd, etcd_id) = objects
        .observe_external_etcd(namespace, &memory.dialler)
        .await?;
    let restores = objects.read_restores(namespace).await?;

    let Objects {
        object,
        topology,
        own_etcd,
        cluster,
        immutable,
        record,
        stored,
        mut inventory,
        access,
        has_route,
    } = objects;
    let mut retired = Retired::default();
    if is_stacked {
        retired = Retired::extract(&mut inventory.machines, stored.record.as_ref());
    } else if let Some(own) = &own_etcd {
        // The EtcdadmCluster that was restored sees to these.
        Retired::extract(&mut inventory.machines, own.record.as_ref());
    }
    let mut states: Vec<_> = inventory
        .machines
        .into_iter()
        .map(|parts| hosts::machine_state(parts, &stored.secrets, spec, &values))
        .collect();
    let policy = policy(&object, &topology, &stored, &external_etcd);

    let ca = match &access {
        Some(access) => Ok(access.ca.clone()),
        None => stored.secrets.authority(ClusterSecret::KubernetesCa, now),
    };
    let has_answered = record.initialized
        || hosts::has_signs_of_initialization(&object, &cluster, &stored.secrets, &states);
    let mut node_probe = None;
    let mut outage = None;
    // Asking an endpoint that nothing is behind can take seconds, which would slow every step down.
    if let Some(access) = access.clone()
        && (has_answered || hosts::may_have_started(&topology, &stored, &states))
    {
        let query = hosts::node_query(&states, &policy);
        node_probe = Some(memory.probe_nodes(access, query, now).await);
        outage = memory.outage.as_ref().map(|outage| outage.since);
    }
    let (nodes, deadlines) = hosts::assess_nodes(&mut states, node_probe.as_ref(), &policy, now);
    let initialized = has_answered || node_probe.as_ref().is_some_and(|probe| probe.seen.is_ok());

    let recorded_version = record.version.as_deref().and_then(KubernetesVersion::parse);
    let floor = hosts::running_versions(&states, &nodes)
        .min()
        .or(recorded_version);
    if let (Some(spec), Some(floor)) = (spec, &floor)
        && let Err(problem) = spec.version.may_follow(floor)
    {
        template = Err(SpecError::new("spec.version", problem));
    }

    let had_unrecorded_members =
        stored.record.is_none() && states.iter().any(MachineState::has_been_ready);
    let group_objects = GroupObjects {
        has_held_data: initialized || had_unrecorded_members,
        replicas: validation::replicas(&object).ok(),
        runs_etcd: is_stacked,
        has_links: topology != EtcdTopology::External,
        wanted_settings: spec
            .filter(|_| is_stacked)
            .and_then(|spec| spec.build.etcd.as_ref()),
        default_version: fallback
            .parse()
            .ok()
            .filter(|_| is_stacked && !names_version(&config)),
        settings_field: origin::STACKED_FIELD,
        quota_field: "spec.etcd.stacked.quota",
        machines: states,
        owner: owner_with(&object, &topology),
        leftovers: inventory.leftovers,
        cluster,
        stored,
        policy,
        template,
        retired,
        restores,
    };
    let group = group_objects
        .probe(namespace, has_route.then_some(&memory.dialler), now)
        .await?;
    Ok(Observed {
        keys: Keys::of(&group.etcd.secrets, ca, now),
        deadlines,
        object,
        immutable,
        outage,
        group,
        record,
        topology,
        own_etcd,
        validated,
        values,
        access,
        node_probe,
        nodes,
        external_etcd,
        etcd_id,
        initialized,
        floor,
        has_route,
        followers: None,
        drain_rules: Ok(Vec::new()),
    })
}

/// Returns the Secrets that count whoever made them.
fn named_secrets(topology: &EtcdTopology) -> Vec<ClusterSecret> {
    use ClusterSecret::*;
    let mut named = vec![
        KubernetesCa,
        FrontProxyCa,
        ServiceAccountKeys,
        Kubeconfig,
        CaCertificate,
    ];
    match topology {
        EtcdTopology::Stacked => named.extend([Record, PeerCa]),
        EtcdTopology::Cluster(_) => named.extend([ApiServerClient, Follower]),
        EtcdTopology::External => named.push(ApiServerClient),
    }
    named
}

impl Objects {
    /// Returns the version for stacked members, if the spec names none.
    fn etcd_version(&self, config: &EtcdadmConfigSpec) -> String {
        let delegated = self.own_etcd.as_ref().and_then(|own| own.record.as_ref());
        let record = delegated.or(self.stored.record.as_ref());
        match (record, kubeadm_hosts::adopted_origin(&self.stored.secrets)) {
            (Some(record), _) => record.etcd_version.clone(),
            (None, Some(adopted)) => adopted.etcd_version,
            (None, None) => self
                .stored
                .etcd_version_for(config, Some(&self.object.spec.version)),
        }
    }

    /// Returns the etcd that is not on the control plane's hosts, and its id once the API has answered.
    async fn observe_external_etcd(
        &self,
        namespace: &Namespace,
        dialler: &Dialler,
    ) -> Result<(ExternalEtcd, Option<String>), Error> {
        let object = &self.object;
        let spec = &object.spec.etcd;
        let secrets = &self.stored.secrets;
        let mut etcd = match &self.topology {
            EtcdTopology::Stacked => return Ok((ExternalEtcd::default(), None)),
            EtcdTopology::Cluster(name) => {
                let found = match &self.own_etcd {
                    Some(own) => own.found.clone(),
                    None => namespace.objects().get(name).await?,
                };
                let needed = [ClusterSecret::Follower];
                ExternalEtcd::of_cluster(
                    object,
                    self.own_etcd.is_some(),
                    name,
                    found,
                    secrets,
                    &needed,
                )
            }
            EtcdTopology::External => {
                ExternalEtcd::of_external(spec.external.as_ref(), secrets, dialler).await
            }
        };
        let mut id = None;
        if self.record.initialized {
            id = lineage::check(&mut etcd, object, self.record.etcd.as_ref(), namespace).await?;
        }
        Ok((etcd, id))
    }

    /// Reads the restores of a stacked etcd. Any other etcd is not the control plane's to restore.
    async fn read_restores(&self, namespace: &Namespace) -> Result<Restores, ApiError> {
        if self.topology != EtcdTopology::Stacked {
            return Ok(Restores::default());
        }
        let status = self.object.status.as_ref();
        let reported = status.map_or(&[][..], |status| &status.etcd.members);
        let backup = self.object.spec.backup.as_ref();
        read_restores(
            namespace,
            &self.cluster.name_any(),
            &self.stored,
            backup,
            reported,
        )
        .await
    }
}

fn policy(
    object: &QuorateControlPlane,
    topology: &EtcdTopology,
    stored: &StoredEtcd,
    external: &ExternalEtcd,
) -> Policy {
    let latest_expiry = match topology {
        EtcdTopology::Stacked => stored.cas.expiry(),
        _ => external_etcd::client_expiry(&stored.secrets),
    };
    let client_validity = external
        .cluster
        .as_ref()
        .map(etcdadm_cluster::client_validity);
    validation::policy(object, latest_expiry, client_validity)
}

impl Observed {
    pub fn etcd(&self) -> &EtcdState {
        &self.group.etcd
    }

    /// Adds to the group of Machines what only a control plane knows of its hosts.
    fn complete_planner_input(&mut self, now: Timestamp) {
        self.group.api_answers = self.topology == EtcdTopology::Stacked && self.answers();
        let rotation = Rotation::of(&self.etcd().secrets);
        self.group.etcd.defers_dropping_cas_until =
            rotation.and_then(|rotation| rotation.worth_waiting_until());
        let remediations = self.record.healed.iter().map(Remediation::failure);
        self.group.etcd.membership.remediations.extend(remediations);
        if let Some(limits) = retries::Limits::of(&self.object.spec.remediation) {
            let hosts = &mut self.group.etcd.membership.hosts;
            self.deadlines
                .extend(limits.protect(hosts, &self.record.remediations, now));
        }
        if self.etcd().membership.obstacle.is_none() {
            self.group.etcd.membership.obstacle = self.obstacle();
        }
    }

    /// Reads the links' keys from an EtcdadmCluster's etcd, for as long as any host is to be heard or updated.
    async fn read_links(&mut self, dialler: &Dialler) {
        let is_in_place = self.group.policy.in_place.is_some();
        let is_needed = self.group.hosts().any(|(state, host)| {
            state.link.as_ref().is_some_and(|link| {
                link.awaits_report() || (is_in_place && !host.replace_reasons.is_empty())
            })
        });
        if is_needed && self.has_route && self.external_etcd.cluster.is_some() {
            let secrets = &self.group.etcd.secrets;
            self.external_etcd.probe_members(secrets, dialler).await;
            self.group.link_keys = self.external_etcd.probe.as_ref().and_then(LinkKeys::of);
        }
    }

    async fn read_followers(
        &mut self,
        memory: &Memory,
        namespace: &Namespace,
    ) -> Result<(), ApiError> {
        let is_behind = self
            .group
            .machines
            .iter()
            .any(|state| state.has_old_kubernetes_cas);
        let Some(access) = self
            .access
            .as_ref()
            .filter(|_| self.answers() && !is_behind)
        else {
            return Ok(());
        };
        let own_nodes = self
            .nodes
            .iter()
            .flatten()
            .map(|node| node.name.clone())
            .collect();
        let cluster = (&self.etcd().secrets, self.etcd().cluster_name.as_str());
        self.followers =
            Followers::read(cluster, own_nodes, (&memory.workload, access), namespace).await?;
        Ok(())
    }

    async fn read_drain_rules(&mut self, namespace: &Namespace) {
        let mut drains = self.nodes.iter().flatten().flat_map(|node| &node.drain);
        if drains.any(|drain| !drain.pods.is_empty()) {
            self.drain_rules = namespace.objects().list(&[]).await;
        }
    }

    /// Returns what a host is marked with that gets the keys as they are, while they are being rotated.
    pub fn rotation_stamp(&self) -> Option<String> {
        Rotation::of(&self.etcd().secrets).map(|rotation| rotation.stamp())
    }

    /// Reads what an upgrade waits for.
    async fn upgrade(&self, namespace: &Namespace) -> Result<Upgrade, ApiError> {
        let mut upgrade = Upgrade::default();
        let Ok(spec) = &self.validated else {
            return Ok(upgrade);
        };
        let runs_other_kubernetes = hosts::running_versions(&self.group.machines, &self.nodes)
            .any(|version| version != spec.version);
        let etcd_cluster = self.external_etcd.cluster.as_ref();
        let has_store = self.object.spec.backup.is_some()
            || etcd_cluster.is_some_and(|etcd| etcd.spec.backup.is_some());
        if has_store && self.group.template.is_ok() {
            let versions = Versions {
                wanted_etcd: self.etcd().wanted_version.as_ref(),
                running_etcd: self.etcd().versions_to_compare(),
                wanted_kubernetes: Some(&spec.version),
                runs_other_kubernetes,
            };
            upgrade = read_upgrade(namespace, &self.etcd().owner, &versions).await?;
        }
        // An upgrade that has begun is finished first, since the topology waits for that.
        if self.initialized && !runs_other_kubernetes {
            upgrade.announced = upgrade::announced_version(&self.group.cluster, &spec.version);
        }
        Ok(upgrade)
    }

    /// Whether the workload cluster's API has just answered.
    pub fn answers(&self) -> bool {
        self.node_probe
            .as_ref()
            .is_some_and(|probe| probe.seen.is_ok())
    }

    /// Returns until when a silent API leaves conditions as they are.
    pub fn brief_outage_end(&self) -> Option<Timestamp> {
        let error = self.node_probe.as_ref()?.seen.as_ref().err()?;
        if !error.may_pass() || !self.initialized {
            return None;
        }
        Some(self.outage? + BRIEF_OUTAGE)
    }

    /// Returns what the hosts of a version have in common.
    pub fn config(&self, version: KubernetesVersion) -> Option<Config> {
        let build = &self.validated.as_ref().ok()?.build;
        let local = |port: &u16| format!("https://127.0.0.1:{port}");
        let mut config = Config {
            network: self.access.as_ref()?.network.clone(),
            version,
            cluster: build.node.cluster.clone(),
            kubelet: build.node.kubelet.clone(),
            etcd_endpoints: match EtcdTopology::of(&self.object) {
                EtcdTopology::Stacked => vec![local(&CLIENT_PORT)],
                EtcdTopology::Cluster(_) => follower::PORTS.iter().map(local).collect(),
                EtcdTopology::External => build.external.clone(),
            },
        };
        if let Some(endpoint) = &build.node.endpoint {
            let given = build.node.init.local_api_endpoint.bind_port;
            let port = given.map_or(Ok(config.network.port), u16::try_from).ok()?;
            config.use_endpoint(endpoint, port).ok()?;
        }
        Some(config)
    }
}
