//! A fresh look at the management cluster, the workload cluster and etcd.

use std::ops::Deref;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::keys::Keys;
use super::origin::{self, Origin};
use super::record::Record;
use super::store::{self, Store, Way};
use super::wish::{self, Wish};
use super::{Memory, immutable, lineage, nodes, shutdown};
use crate::api::capi::{Cluster, Machine};
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::names::{self, ClusterSecret};
use crate::api::settings::SpecError;
use crate::api::version::KubernetesVersion;
use crate::cloudinit::{self, SecretValues, follower};
use crate::controllers::fleet::{CaError, Desk, Draft, Fleet, Secrets, Site, Upgrade, Vault, upgrade};
use crate::controllers::immutable::Immutable;
use crate::controllers::{Error, etcdadm_cluster, route, secret_values};
use crate::kubeadm::{Config, Network};
use crate::machines::{Inventory, Machines, Owner, Parts};
use crate::workload::Lookout;
use crate::workload::sight::{Access, Focus, Node};

/// An API that has been silent for less than this may only be changing hands.
const BLIP: SignedDuration = SignedDuration::from_secs(15);
const LAPSE: SignedDuration = SignedDuration::from_secs(60);

pub struct Observed {
    pub fleet: Fleet,
    /// Here and in the fleet's Cluster, settings that cannot change have their first values.
    pub object: QuorateControlPlane,
    pub immutable: Immutable,
    pub ledger: Record,
    pub way: Way,
    pub wish: Result<Wish, SpecError>,
    pub keys: Result<Keys, CaError>,
    pub values: SecretValues,
    pub access: Option<Access>,
    /// Absent while no API server can be running, or we have no way to it.
    pub lookout: Option<Lookout>,
    /// Since when the API has not answered.
    pub outage: Option<Timestamp>,
    /// In the order of the sites.
    pub nodes: Vec<Option<Node>>,
    /// When hosts are replaced unless their Nodes report, and when an API server is no longer waited for.
    pub deadlines: Vec<Timestamp>,
    /// Empty for stacked etcd, which is the fleet's.
    pub store: Store,
    /// Which etcd that is, for the record.
    pub etcd_id: Option<String>,
    /// Whether the API has ever answered.
    pub initialized: bool,
    /// The lowest version that runs, or last ran.
    pub floor: Option<KubernetesVersion>,
}

impl Deref for Observed {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

pub fn owner(object: &QuorateControlPlane) -> Owner {
    let guards: &[_] = if Way::of(object) == Way::Stacked { &[names::MEMBER_HOOK_ANNOTATION] } else { &[] };
    Owner::new(object, names::QUORATE_LABEL, guards)
}

/// The inner error is a reason to leave the control plane entirely alone.
pub async fn observe(
    object: &QuorateControlPlane,
    mut cluster: Cluster,
    machines: &Machines<'_>,
    memory: &mut Memory,
    now: Timestamp,
) -> Result<Result<Observed, Cause>, Error> {
    let (namespace, owner, way) = (machines.namespace, owner(object), Way::of(object));
    let (name, named) = (cluster.name_any(), named_secrets(&way));
    let (secrets, Inventory { machines: mut parts, leftovers }) =
        futures::try_join!(Secrets::read(namespace, &name, &owner, &named), machines.list(&owner))?;
    let refusal = match conflict(&way, &name, &parts, machines).await? {
        None if !matches!(way, Way::Cluster(_)) => route::set(&memory.dialler, &cluster, namespace).await?,
        refusal => refusal,
    };
    let opened = refusal.map_or_else(|| Vault::open(secrets, &owner, ClusterSecret::CaCertificate, now), Err);
    let (mut vault, ledger) = match opened.and_then(|vault| Ok((vault, Record::of(object)?))) {
        Ok(both) => both,
        Err(cause) => return Ok(Err(cause)),
    };

    let mut kept = object.clone();
    let mut immutable = Immutable::new(object, ledger.first_values.clone());
    immutable::keep_settings(&mut immutable, &mut kept.spec.kubeadm_config_spec, &mut cluster);
    let (replaced_ca, replaced_key) = immutable::keep_keys(&mut immutable, &mut vault.secrets, &parts);
    let object = &kept;

    let wish = Wish::new(object, vault.etcd_version());
    let reference = wish.as_ref().map(|wish| &wish.template);
    let mut template = machines.providers.template(namespace, wish::TEMPLATE_FIELD, reference).await?;
    let values = match &wish {
        Ok(wish) => secret_values(namespace, &wish.build.node.extras).await?,
        Err(_) => SecretValues::new(),
    };
    let mut store = match &way {
        Way::Stacked => Store::default(),
        Way::Cluster(name) => Store::of_cluster(
            (object, object.spec.etcd.dedicated.is_some()),
            name,
            namespace.objects().get(name).await?,
            &vault.secrets,
            &[ClusterSecret::Follower],
        ),
        Way::External => Store::of_external(object.spec.etcd.external.as_ref(), &vault.secrets, &memory.dialler).await,
    };
    let mut etcd_id = None;
    if ledger.initialized {
        etcd_id = lineage::check(&mut store, object, ledger.etcd.as_ref(), namespace).await?;
    }
    let reported = object.status.as_ref().map_or(&[][..], |status| &status.etcd.members);
    let desk = match way {
        Way::Stacked => {
            Desk::read(namespace, &cluster, &vault, object.spec.backup.as_ref(), reported, &mut parts).await?
        }
        _ => Desk::default(),
    };
    let mut sites: Vec<_> = parts.into_iter().map(|parts| site(parts, wish.as_ref().ok())).collect();

    let ceiling = if way == Way::Stacked { vault.ca_expiry() } else { store::client_expiry(&vault.secrets) };
    let policy = wish::policy(object, ceiling, store.cluster.as_ref().map(etcdadm_cluster::client_validity));

    let network = Network::of(&cluster);
    let ca = replaced_ca.map_or_else(|| vault.secrets.authority(ClusterSecret::KubernetesCa, now), Err);
    let access = network.clone().ok().zip(ca.as_ref().ok().cloned()).map(|(network, ca)| Access { network, ca });
    let known = ledger.initialized || has_traces(object, &cluster, &vault.secrets, &sites);
    // Asking an endpoint that nothing is behind can take seconds, which would slow every step down.
    let started = match way {
        Way::Stacked => vault.record.as_ref().is_some_and(|record| record.cluster_id.is_some()),
        _ => sites.iter().any(|site| !site.addresses.ips.is_empty() || site.parts.machine.spec.provider_id.is_some()),
    };
    let lookout = match access.clone().filter(|_| known || started) {
        Some(access) => {
            // When the API comes back, the Nodes of dead hosts still say that all is well. Kubelets renew every 10 s.
            let ailing = sites.iter().any(|site| site.time(names::UNHEALTHY_SINCE_ANNOTATION).is_some());
            let lapse = ailing.then(|| policy.patience.unhealthy.unwrap_or(LAPSE).clamp(LAPSE / 3, LAPSE));
            let names = sites.iter().filter_map(|site| nodes::known_name(&site.parts.machine)).map(String::from);
            Some(memory.look(access, Focus { names: names.collect(), lapse }, now).await)
        }
        None => None,
    };
    let seen = lookout.as_ref().map(|lookout| &lookout.seen);
    let nodes = nodes::assign(&sites, seen.and_then(|seen| seen.as_deref().ok()).unwrap_or_default());
    sites.iter_mut().zip(&nodes).for_each(|(site, node)| site.duty = nodes::duty(site, node.as_ref(), seen));
    let initialized = known || seen.is_some_and(Result::is_ok);

    let floor = running(&sites, &nodes).min().or_else(|| KubernetesVersion::parse(ledger.version.as_ref()?));
    if let Some(Err(problem)) =
        wish.as_ref().ok().zip(floor.as_ref()).map(|(wish, floor)| wish.version.may_follow(floor))
    {
        template = Err(SpecError::new("spec.version", problem));
    }

    let mut deadlines = Vec::new();
    for (site, node) in sites.iter_mut().zip(&nodes).filter(|_| seen.is_some_and(Result::is_ok)) {
        let deadline = nodes::deadline(site, node.as_ref(), policy.patience);
        site.condemned |= deadline.is_some_and(|time| time <= now);
        deadlines.extend(deadline);
    }
    let etcd = wish.as_ref().ok().and_then(|wish| wish.build.etcd.as_ref());
    let draft = Draft {
        history: initialized || (vault.record.is_none() && sites.iter().any(Site::has_been_ready)),
        replicas: wish::replicas(object).ok(),
        runs_etcd: way == Way::Stacked,
        wanted: etcd.map(|settings| (&settings.version, origin::STACKED_FIELD)),
        owner,
        cluster,
        vault,
        policy,
        template,
        leftovers,
        sites,
        desk,
    };
    let mut fleet = draft.survey(&memory.dialler, now).await;
    fleet.api_answers = way == Way::Stacked && seen.is_some_and(Result::is_ok);
    shutdown::note_request(&mut fleet, now);
    deadlines.extend(shutdown::deadlines(&fleet, now));
    fleet.membership.healed.extend(ledger.healed.iter().map(|healed| healed.at));
    let backup = object.spec.backup.as_ref().or(store.cluster.as_ref().and_then(|it| it.spec.backup.as_ref()));
    if let (Ok(wish), Ok(_), Some(_)) = (&wish, &fleet.template, backup) {
        let kubernetes = (&wish.version, running(&fleet.sites, &nodes).any(|version| version != wish.version));
        fleet.upgrade =
            Upgrade::observe((&fleet.owner, &fleet.versions), etcd.map(|it| &it.version), Some(kubernetes), namespace)
                .await?;
    }
    // An upgrade that has begun is finished first, since the topology waits for that.
    if let Ok(wish) = &wish
        && initialized
        && running(&fleet.sites, &nodes).all(|version| version == wish.version)
    {
        fleet.upgrade.announced = upgrade::announced_version(&fleet.cluster, &wish.version);
    }
    let mut observed = Observed {
        keys: replaced_key.map_or_else(|| Keys::of(&fleet.secrets, ca, now), Err),
        object: object.clone(),
        immutable,
        outage: memory.outage.as_ref().map(|outage| outage.since).filter(|_| lookout.is_some()),
        fleet,
        ledger,
        way,
        wish,
        values,
        access,
        lookout,
        nodes,
        deadlines,
        store,
        etcd_id,
        initialized,
        floor,
    };
    let obstacle = observed.fleet.membership.obstacle.take().or_else(|| Some(network.err()?.to_string()));
    observed.fleet.membership.obstacle = obstacle.or_else(|| observed.obstacle());
    Ok(Ok(observed))
}

fn named_secrets(way: &Way) -> Vec<ClusterSecret> {
    use ClusterSecret::*;
    let etcd: &[_] = match way {
        Way::Stacked => &[Record, PeerCa],
        Way::Cluster(_) => &[ApiServerClient, Follower],
        Way::External => &[ApiServerClient],
    };
    [&[KubernetesCa, FrontProxyCa, ServiceAccountKeys, Kubeconfig, CaCertificate], etcd].concat()
}

/// Rule 9: our hosts must not start beside others that keep the cluster's data somewhere else.
async fn conflict(way: &Way, cluster: &str, parts: &[Parts], machines: &Machines<'_>) -> Result<Option<Cause>, Error> {
    let mut marks = parts.iter().filter_map(|parts| parts.machine.annotations().get(names::STORE_ANNOTATION));
    if let Some(other) = marks.find(|mark| **mark != way.mark()) {
        let message =
            format!("spec.etcd says {}, and the Machines keep the cluster's data in {other} etcd.", way.mark());
        return Ok(Some(Cause::new(Severity::Error, "EtcdChanged", message)));
    }
    let selector = [(names::CLUSTER_NAME_LABEL, Some(cluster)), (names::CONTROL_PLANE_LABEL, None)];
    let others =
        if parts.is_empty() { machines.namespace.objects::<Machine>().list(&selector).await? } else { Vec::new() };
    Ok(others.first().map(|machine| {
        let message =
            format!("Machine {} is of another control plane, which Quorate cannot take over.", machine.name_any());
        Cause::new(Severity::Error, "ForeignMachines", message)
    }))
}

/// Whether anything but the record says that the API has answered.
fn has_traces(object: &QuorateControlPlane, cluster: &Cluster, secrets: &Secrets, sites: &[Site]) -> bool {
    object.status.as_ref().is_some_and(|status| status.initialization.control_plane_initialized == Some(true))
        || cluster.status.as_ref().is_some_and(|status| status.initialization.control_plane_initialized)
        || secrets.is_ours(ClusterSecret::Kubeconfig)
        || sites.iter().any(|site| nodes::known_name(&site.parts.machine).is_some())
}

fn site(parts: Parts, wish: Option<&Wish>) -> Site {
    let mut site = Site::new(parts);
    let (machine, build) = (&site.parts.machine, site.parts.data().and_then(|data| Origin::stored(data)?.build().ok()));
    site.outdated = wish.is_some_and(|wish| {
        build.as_ref().is_some_and(|build| *build != wish.build)
            || machine.spec.version != Some(wish.version.to_string())
            || site.parts.differs_from(&wish.template)
    });
    site.condemned |= nodes::is_condemned(machine);
    site.evacuating = nodes::is_evacuating(machine);
    site.settings = build.and_then(|build| build.etcd);
    site
}

/// The versions of the Machines that are Nodes, or have been.
pub fn running(sites: &[Site], nodes: &[Option<Node>]) -> impl Iterator<Item = KubernetesVersion> {
    let machines = sites.iter().map(|site| &site.parts.machine).zip(nodes);
    let started = machines.filter(|(machine, node)| node.is_some() || nodes::known_name(machine).is_some());
    started.filter_map(|(machine, _)| KubernetesVersion::parse(machine.spec.version.as_ref()?))
}

impl Observed {
    /// What keeps a host from being made, beyond what would for any fleet.
    fn obstacle(&self) -> Option<String> {
        let unrendered = || cloudinit::check(&self.wish.as_ref().ok()?.build.node.extras, &self.values).err();
        // New hosts would fail as the present ones do.
        let stalled = self.initialized && !self.answers() && !self.store.status.members.iter().any(|it| it.healthy);
        (self.keys.as_ref().err().map(ToString::to_string))
            .or_else(|| self.store.obstacle.clone())
            .or_else(|| Some(unrendered()?.to_string()))
            .or_else(|| (stalled && self.way == Way::External).then(|| "neither the API nor etcd answers".into()))
    }

    pub fn answers(&self) -> bool {
        self.lookout.as_ref().is_some_and(|lookout| lookout.seen.is_ok())
    }

    /// Until when a silent API leaves conditions as they are.
    pub fn blip_until(&self) -> Option<Timestamp> {
        let passing = self.lookout.as_ref()?.seen.as_ref().is_err_and(|error| error.may_pass());
        self.outage.filter(|_| passing && self.initialized).map(|since| since + BLIP)
    }

    /// What hosts of a version have in common.
    pub fn config(&self, version: KubernetesVersion) -> Option<Config> {
        let build = &self.wish.as_ref().ok()?.build;
        let local = |port: &u16| format!("https://127.0.0.1:{port}");
        Some(Config {
            network: self.access.as_ref()?.network.clone(),
            version,
            cluster: build.node.cluster.clone(),
            kubelet: build.node.kubelet.clone(),
            etcd_endpoints: match self.way {
                Way::Stacked => vec![local(&crate::api::network::CLIENT_PORT)],
                Way::Cluster(_) => follower::PORTS.iter().map(local).collect(),
                Way::External => build.external.clone(),
            },
        })
    }
}
