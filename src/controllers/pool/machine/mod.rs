//! Gives a PoolMachine a host, and takes that back.

mod choice;
mod plan;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

pub use choice::is_control_plane_or_etcd;
pub use plan::{Observed, Step, is_paused, plan};

use super::finalizer_patch;
use crate::api::capi::{self, Cluster, Machine};
use crate::api::condition::Condition;
use crate::api::pool::{CLAIM_ANNOTATION, Claim, PoolHost, PoolMachine};
use crate::controllers::driver::{self, Conclusion, Context, Controller, Reconciled};
use crate::controllers::{Error, Next, RESYNC, UNWATCHED};
use crate::objects::{ApiError, Namespace};
use crate::pki;

/// Returns a PoolMachine's Machine and the Machine's Cluster, as far as they exist.
pub async fn owners(
    namespace: &Namespace,
    object: &PoolMachine,
) -> Result<(Option<Machine>, Option<Cluster>), ApiError> {
    let machine = match capi::owner(object, "Machine") {
        Some(name) => namespace.objects::<Machine>().get(name).await?,
        None => None,
    };
    let cluster = match machine
        .as_ref()
        .map(|machine| machine.spec.cluster_name.as_str())
        .or(capi::cluster_name(object))
    {
        Some(name) => namespace.objects::<Cluster>().get(name).await?,
        None => None,
    };
    Ok((machine, cluster))
}

pub async fn reconcile(namespace: &Namespace, name: &str) -> Result<Next, Error> {
    driver::reconcile(Pass::default(), namespace, name, Timestamp::now()).await
}

impl Reconciled for PoolMachine {
    const WARNINGS_AS_EVENTS: &'static [&'static str] = &["Ready"];

    fn conditions(status: &Self::Status) -> &[Condition] {
        &status.conditions
    }

    fn conditions_mut(status: &mut Self::Status) -> &mut Vec<Condition> {
        &mut status.conditions
    }
}

#[derive(Default)]
struct Pass {
    /// The Machine, which is read on the way to the Cluster.
    machine: Option<Machine>,
}

impl Controller for Pass {
    type Object = PoolMachine;

    async fn get_cluster(
        &mut self,
        namespace: &Namespace,
        object: &PoolMachine,
    ) -> Result<Option<Cluster>, ApiError> {
        let (machine, cluster) = owners(namespace, object).await?;
        self.machine = machine;
        Ok(cluster)
    }

    fn is_paused(&self, object: &PoolMachine, cluster: Option<&Cluster>) -> bool {
        is_paused(object, cluster)
    }

    async fn reconcile_paused(
        &mut self,
        context: Context<'_, PoolMachine>,
    ) -> Result<Conclusion<PoolMachine>, Error> {
        let status = context.object.paused_status(context.now);
        Ok(Conclusion::new(status, Some(RESYNC)))
    }

    async fn reconcile(
        &mut self,
        context: Context<'_, PoolMachine>,
    ) -> Result<Conclusion<PoolMachine>, Error> {
        let observed = observe(&context, self.machine.take()).await?;
        let not_ready = match plan(&observed) {
            Ok(Some(step)) => {
                driver::delay_shutdown(take_step(&context, step)).await?;
                return Ok(Conclusion::requeue_now());
            }
            Ok(None) => None,
            Err(cause) => Some(cause),
        };
        // No watch tells of the other PoolMachines that a free host may be kept for.
        let requeue_after = if observed.needs_host() && observed.hosts.iter().any(PoolHost::is_free)
        {
            UNWATCHED
        } else {
            RESYNC
        };
        let status = observed.status(not_ready, context.now);
        Ok(Conclusion::new(status, Some(requeue_after)))
    }
}

async fn observe(
    context: &Context<'_, PoolMachine>,
    machine: Option<Machine>,
) -> Result<Observed, ApiError> {
    let Context {
        namespace, object, ..
    } = *context;
    let mut observed = Observed {
        object: object.clone(),
        machine,
        cluster: context.cluster.clone(),
        hosts: Vec::new(),
        machines: Vec::new(),
        pool_machines: Vec::new(),
    };
    let hosts = namespace.objects::<PoolHost>();
    if let Some(name) = object.host_name()
        && !capi::is_deleting(object)
    {
        observed.hosts.extend(hosts.get(name).await?);
    } else {
        observed.hosts = hosts.list(&[]).await?;
    }
    if observed.needs_host() {
        observed.machines = namespace.objects().list(&[]).await?;
        observed.pool_machines = namespace.objects().list(&[]).await?;
    }
    Ok(observed)
}

async fn take_step(context: &Context<'_, PoolMachine>, step: Step<'_>) -> Result<(), ApiError> {
    let object = context.object;
    match step {
        Step::Initialize => {
            let id = match object.claim_id() {
                Some(id) => id.clone(),
                None => hex::encode(pki::random::<8>()),
            };
            let mut patch = finalizer_patch(object, true).unwrap_or_default();
            patch["metadata"]["annotations"] = json!({CLAIM_ANNOTATION: id});
            context.patch(patch).await
        }
        Step::SetProviderId(host) => {
            let patch = json!({"spec": {"providerID": host.provider_id()}});
            context.patch(patch).await
        }
        Step::RemoveFinalizer(patch) => context.patch(patch).await,
        Step::Claim(host, id) => {
            let claim = Claim {
                machine: object.name_any(),
                id,
                released: false,
            };
            patch_claim(context, host, json!(claim), "Claim").await
        }
        Step::Release(host) => {
            patch_claim(context, host, json!({"released": true}), "Release").await
        }
    }
}

/// Patches a host's claim, and publishes an event whose reason is `verb`. The patch applies only if
/// the host is unchanged since it was read, so no two PoolMachines claim one host.
async fn patch_claim(
    context: &Context<'_, PoolMachine>,
    host: &PoolHost,
    claim: Value,
    verb: &str,
) -> Result<(), ApiError> {
    let mut patch = finalizer_patch(host, true).unwrap_or_default();
    patch["spec"] = json!({"claim": claim});
    context.namespace.objects().patch(host, patch).await?;
    let note = format!("{verb} PoolHost {}", host.name_any());
    context.publish(verb, note).await;
    Ok(())
}
