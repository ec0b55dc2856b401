//! All that one pass does. No I/O.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::jiff::Timestamp;

use super::components::{
    API_SERVER, CONTROLLER_MANAGER, ETCD_ANNOTATION, FORMATION_ANNOTATION, Plane, SCHEDULER, VERSION_ANNOTATION,
};
use super::furnishing::{self, Job};
use super::memo::Memo;
use super::network::Traffic;
use super::observe::{Backing, Observed};
use super::versions::{Running, Versions, written_off};
use super::{deletion, exposure, karmada, keys, konnectivity};
use crate::api::names::ClusterSecret;
use crate::api::version::KubernetesVersion;
use crate::controllers::control_plane::Furnished;
use crate::controllers::fleet::{Step, upgrade};
use crate::hosted::deed::{Action, Deed};
use crate::hosted::engine::Order;
use crate::hosted::engine::component::Standing;
use crate::hosted::etcd::{self, Scene};
use crate::hosted::karmada::Part;

pub struct Plan {
    pub deeds: Vec<Deed>,
    pub jobs: Vec<Job>,
    /// Without its deeds.
    pub etcd: etcd::Plan,
    /// The API server's is first.
    pub components: Vec<Standing>,
    pub karmada: Option<crate::hosted::karmada::Plan>,
    /// When the first certificate expires.
    pub expiry: Option<Timestamp>,
    /// The next moment at which time alone may bring a deed.
    pub deadline: Option<Timestamp>,
}

impl Observed {
    fn running(&self) -> Running<'_> {
        Running { stock: &self.stock, names: &self.estate.names, now: self.time }
    }

    /// What a component's pods have under an annotation, and what the next will have.
    pub fn annotated(&self, role: &str, key: &str) -> BTreeSet<&str> {
        self.running().annotated(role, key)
    }

    /// The same for all that talk to etcd.
    pub fn of_etcd_clients(&self, key: &str) -> BTreeSet<&str> {
        let aggregated = self.annotated(Part::Aggregated.program(), key);
        self.annotated(API_SERVER, key).into_iter().chain(aggregated).collect()
    }

    /// The URLs that any client of etcd has, or is to get.
    pub fn etcd_urls_in_use(&self) -> BTreeSet<String> {
        let running = self.of_etcd_clients(ETCD_ANNOTATION).into_iter().flat_map(|urls| urls.split(','));
        running.map(String::from).chain(self.etcd_endpoints().unwrap_or_default()).collect()
    }

    pub fn traffic(&self) -> Traffic<'_> {
        Traffic {
            object: &self.object,
            cluster: &self.cluster,
            workers: &self.workers,
            etcd_urls: self.etcd_urls_in_use(),
            management: &self.management,
            stock: &self.stock,
        }
    }

    /// The lowest that any API server runs.
    pub fn api_version(&self) -> Option<KubernetesVersion> {
        self.running().lowest(&[API_SERVER])
    }
}

pub fn plan(observed: &Observed, furnished: &Furnished, own_image: Option<&str>, now: Timestamp) -> Plan {
    let Observed { object, estate, holder, stock, memo, .. } = observed;
    let (mut order, mut deeds) = (Order::new(stock, holder, now), keys::deeds(observed));
    observed.traffic().policies().order(&object.spec.network_policy, |name| estate.names.of(name), &mut order);
    deletion::order_orphan_marker(object, &estate.names, &mut order);
    order.want(exposure::service(&object.spec, estate, holder, memo, observed.service()));
    let held = observed.upgrade.wait().is_some();
    let mut etcd = match &observed.backing {
        Backing::Pods(pods) => {
            let followed =
                observed.of_etcd_clients(FORMATION_ANNOTATION).into_iter().all(|id| Some(id) == pods.formation());
            deeds.extend(snapshot(observed, now).filter(|_| pods.membership.members.is_some()));
            pods.plan(&Scene { estate, held, followed, own_image }, &mut order)
        }
        Backing::Elsewhere(_) => etcd::Plan::default(),
    };

    let plane = match (&observed.keys, &observed.exposure) {
        (Ok(keys), Ok(exposure)) => Ok(Plane { observed, keys, exposure }),
        (Err(_), _) => Err("waiting for the CAs".to_string()),
        (_, Err(unexposed)) => Err(unexposed.to_string()),
    };
    let Versions { recorded, present, .. } = &observed.versions;
    // An upgrade that has begun is not taken back for a snapshot that has gone missing since.
    let begun =
        |it: &KubernetesVersion| observed.annotated(API_SERVER, VERSION_ANNOTATION).contains(it.to_string().as_str());
    let version =
        observed.wish.version.clone().filter(|it| !held || begun(it) || recorded.is_none()).or(present.clone());
    let components = run(observed, &plane, version.as_ref(), &mut order);
    let mut jobs = Vec::new();
    if let Ok(plane) = &plane {
        // Nobody gets one before there is an etcd to keep what they write. One that the user has made stays.
        let ours = estate.secrets.get(ClusterSecret::Kubeconfig).is_none()
            || estate.secrets.is_ours(ClusterSecret::Kubeconfig);
        if ours && (memo.initialized || observed.etcd_endpoints().is_ok()) {
            order.issue(plane.admin_kubeconfig());
        }
        let lowest = observed.api_version().filter(|_| components[0].serves && object.spec.karmada.is_none());
        jobs.extend(lowest.iter().flat_map(|it| furnishing::jobs(plane, it)).filter(|job| furnished.is_due(job, now)));
    }
    let karmada = plane.as_ref().ok().and_then(|plane| karmada::plan(plane, &mut order));
    // Pods that are yet to be replaced may start again, and need these.
    if object.spec.konnectivity.is_none() && components[0].pending.is_none() {
        let name = Some(estate.names.of(konnectivity::ROLE));
        order.prune::<Secret>(|it| it.metadata.name == name);
        order.prune::<ConfigMap>(|it| it.metadata.name == name);
    }

    deeds.extend(
        remember(observed, &components, version.as_ref())
            .store(object, observed.exposure.as_ref().ok().map(|it| &it.endpoint)),
    );
    deeds.extend(deletion::transfer_ownership(&order, &estate.names, &estate.heir));
    deeds.extend(etcd.deeds.drain(..).chain(order.writes.drain(..).map(Deed::from)));
    let deadlines =
        etcd.deadlines.iter().copied().chain(order.renewal).chain(stock.pods.iter().filter_map(written_off));
    let deadline = deadlines.filter(|time| *time > now).min();
    Plan { deeds, jobs, etcd, components, karmada, expiry: order.expiry, deadline }
}

/// The other components start once an API server is ready, and are never newer than one.
fn run(
    observed: &Observed,
    plane: &Result<Plane, String>,
    version: Option<&KubernetesVersion>,
    order: &mut Order,
) -> Vec<Standing> {
    let ready =
        || Ok::<_, String>((plane.as_ref().map_err(Clone::clone)?, version.ok_or("spec.version cannot be used")?));
    let names = &observed.estate.names;
    let wanted = ready().and_then(|(plane, version)| plane.api_server(version, order));
    let api = order.run(&names.of(API_SERVER), API_SERVER, wanted);
    let started = api.serves || observed.memo.initialized;
    let lowest = observed.api_version();
    let scheduler = observed.object.spec.karmada.is_none().then_some((SCHEDULER, Plane::scheduler as Render));
    let others = [(CONTROLLER_MANAGER, Plane::controller_manager as Render)].into_iter().chain(scheduler).map(
        |(role, render)| {
            let wanted = ready().and_then(|(plane, version)| {
                render(plane, lowest.as_ref().map_or(version, |it| it.min(version)), order)
            });
            order.run(
                &names.of(role),
                role,
                wanted.and_then(|it| started.then_some(it).ok_or("waiting for the API".into())),
            )
        },
    );
    [api].into_iter().chain(others).collect()
}

type Render<'a> = fn(&Plane<'a>, &KubernetesVersion, &mut Order) -> Result<Deployment, String>;

fn remember(observed: &Observed, components: &[Standing], version: Option<&KubernetesVersion>) -> Memo {
    let mut memo = observed.memo.clone();
    memo.initialized |= components[0].serves;
    // Once every API server has run a minor, there is no way back from it, however the other components fare.
    let version = version.map(ToString::to_string).filter(|_| components[0].serves);
    let only = |version: &String| observed.annotated(API_SERVER, VERSION_ANNOTATION).into_iter().eq([version.as_str()]);
    memo.version = version.filter(only).or(memo.version);
    if let Ok(exposure) = &observed.exposure {
        memo.cluster_ip = Some(exposure.cluster_ip).filter(|address| address.to_string() == exposure.public_host);
        let node_port = observed.service().and_then(exposure::api_node_port);
        memo.node_port = node_port.filter(|_| observed.object.spec.expose.kind() == "NodePort");
        let host = exposure.public_host.parse().ok();
        if host.is_some_and(|host| observed.management.node_addresses.contains(&host)) {
            memo.node_address = host;
        }
    }
    memo
}

fn snapshot(observed: &Observed, now: Timestamp) -> Option<Deed> {
    match observed.upgrade.step()? {
        Step::Snapshot(goal) => {
            let snapshot = Box::new(upgrade::request(&observed.estate.owner, &goal, now));
            Some(Deed::new("RequestSnapshot", "Ask for a snapshot before the upgrade", Action::Snapshot(snapshot)))
        }
        step => Deed::edit(step),
    }
}
