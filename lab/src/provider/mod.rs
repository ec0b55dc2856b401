//! The lab's Cluster API infrastructure provider. It knows nothing of Quorate.

mod api;
mod balancer;
mod capi;
mod cluster;
mod legacy;
mod machine;
mod moves;
mod objects;
pub mod releases;
mod services;
mod volumes;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::controller::Action;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, Resource, ResourceExt};

use crate::error::{Error, Result};
use crate::host::Host;
use crate::lab::Lab;
use crate::management::{node, pool};
use crate::stand_in::guest;
pub use api::crds;
use api::{LabCluster, LabMachine};
use balancer::Balancers;
pub use capi::CONTROL_PLANE_LABEL;
use capi::{Cluster, Machine, Reference};
pub use moves::IDENTITY_ANNOTATION;
pub use volumes::storage_class;

/// The log line that `up` waits for.
pub const STARTED: &str = "provider started";
const RETRY: Duration = Duration::from_secs(2);
const ORPHAN_CHECK_INTERVAL: Duration = Duration::from_secs(10);

struct Context {
    lab: Lab,
    client: Client,
    balancers: Balancers,
}

pub fn run(lab: Lab, node: bool) -> Result<()> {
    run_daemon(serve(lab, node))
}

/// Runs a daemon that logs, and that talks to the management cluster.
pub fn run_daemon(daemon: impl Future<Output = Result<()>>) -> Result<()> {
    tracing_subscriber::fmt().with_ansi(false).init();
    // An error only means that a crypto provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    tokio::runtime::Runtime::new()
        .map_err(Error::Runtime)?
        .block_on(daemon)
}

async fn serve(lab: Lab, node: bool) -> Result<()> {
    let client = Client::try_default().await?;
    let for_releases = lab.clone();
    std::thread::spawn(move || {
        if let Err(error) = releases::serve(&for_releases) {
            tracing::warn!(%error, "not serving Kubernetes' releases");
        }
    });
    let context = Arc::new(Context {
        balancers: Balancers::new(lab.clone()),
        lab,
        client: client.clone(),
    });
    let all = watcher::Config::default;

    let clusters = Controller::new(Api::<LabCluster>::all(client.clone()), all()).watches(
        Api::<Cluster>::all(client.clone()),
        all(),
        |cluster| referenced_object(&cluster, cluster.spec.infrastructure_ref.as_ref()?),
    );
    let machines = Controller::new(Api::<LabMachine>::all(client.clone()), all());
    let store_for_clusters = machines.store();
    let store_for_lab_clusters = machines.store();
    let machines = machines
        .watches(Api::<Machine>::all(client.clone()), all(), |machine| {
            referenced_object(&machine, &machine.spec.infrastructure_ref)
        })
        .watches(Api::<Cluster>::all(client.clone()), all(), move |cluster| {
            machines_waiting_for(&cluster, &store_for_clusters)
        })
        .watches(Api::<LabCluster>::all(client), all(), move |cluster| {
            machines_waiting_for(&cluster, &store_for_lab_clusters)
        });

    tracing::info!("{STARTED}");
    tokio::join!(
        clusters
            .run(cluster::reconcile, retry, context.clone())
            .for_each(|_| async {}),
        machines
            .run(machine::reconcile, retry, context.clone())
            .for_each(|_| async {}),
        legacy::serve(context.clone()),
        serve_node(context.clone(), node),
        remove_orphans_forever(&context),
    );
    Ok(())
}

/// Provides load balancers and volumes to the management cluster's pods, as a cloud would, if it has a node.
async fn serve_node(context: Arc<Context>, has_node: bool) {
    if has_node {
        tokio::join!(services::serve(context.clone()), volumes::serve(context));
    }
}

fn referenced_object<K: Resource<DynamicType = ()>>(
    from: &impl ResourceExt,
    reference: &Reference,
) -> Option<ObjectRef<K>> {
    Some(ObjectRef::new(reference.name_if_kind::<K>()?).within(&from.namespace()?))
}

/// Returns the LabMachines that a change to a cluster could let boot.
fn machines_waiting_for(
    cluster: &impl ResourceExt,
    machines: &Store<LabMachine>,
) -> Vec<ObjectRef<LabMachine>> {
    let waits = |machine: &LabMachine| {
        machine
            .status
            .as_ref()
            .is_none_or(|status| status.addresses.is_none())
    };
    let mut machines = machines.state();
    machines.retain(|machine| machine.namespace() == cluster.namespace() && waits(machine));
    machines
        .iter()
        .map(|machine| ObjectRef::from_obj(machine.as_ref()))
        .collect()
}

fn retry<K: ResourceExt>(object: Arc<K>, error: &Error, _: Arc<Context>) -> Action {
    tracing::warn!(namespace = object.namespace(), name = object.name_any(), %error, "will retry");
    Action::requeue(RETRY)
}

async fn remove_orphans_forever(context: &Context) {
    loop {
        tokio::time::sleep(ORPHAN_CHECK_INTERVAL).await;
        if let Err(error) = remove_orphans(context).await {
            tracing::warn!(%error, "cannot look for orphans");
        }
    }
}

/// Removes what belonged to objects whose finalizers were stripped by hand. Looking at the lab
/// before asking the API server ensures that nothing new is taken for an orphan.
async fn remove_orphans(context: &Context) -> Result<()> {
    let mut hosts = Host::all(&context.lab)?;
    hosts.retain(|Host { record, .. }| {
        record.uid != node::NAME && !pool::is_member(record) && !guest::is_guest(record)
    });
    if !hosts.is_empty() {
        let existing = moves::all_identities::<LabMachine>(context).await?;
        for host in hosts {
            if !existing.contains(&host.record.uid) {
                machine::destroy(host).await?;
            }
        }
    }
    let balancer_uids = context.balancers.uids().await;
    if !balancer_uids.is_empty() {
        let existing = moves::all_identities::<LabCluster>(context).await?;
        for uid in balancer_uids {
            if !existing.contains(&uid) {
                context.balancers.close(&uid).await?;
            }
        }
    }
    Ok(())
}

/// Runs work that waits for other programs, so that hosts boot and die side by side.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
