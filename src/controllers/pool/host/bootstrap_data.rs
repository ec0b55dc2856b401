//! The bootstrap data of the PoolMachine that holds a host.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use super::remote::BootstrapData;
use crate::api::capi;
use crate::api::condition::{Cause, Severity};
use crate::api::names::ClusterSecret;
use crate::api::pool::{PoolHost, PoolMachine};
use crate::api::reason::Reason;
use crate::controllers::pool::machine;
use crate::objects::{self, ApiError, Namespace};

/// Reads the holder's bootstrap data. The inner error says why it must not be run now.
pub async fn read(
    namespace: &Namespace,
    host: &PoolHost,
    holder: Option<&PoolMachine>,
) -> Result<Result<BootstrapData, Cause>, ApiError> {
    let Some(holder) = holder.filter(|holder| !capi::is_deleting(*holder)) else {
        return Ok(Err(waiting("Its PoolMachine is gone, or going.")));
    };
    // Old bootstrap data would bring back a member without its data.
    if holder.spec.provider_id.is_some() {
        return Ok(Err(failed(
            "The host has lost what it was bootstrapped with, as by a new installation. Delete the Machine.",
        )));
    }
    let (Some(machine), Some(cluster)) = machine::owners(namespace, holder).await? else {
        return Ok(Err(waiting("The Machine or its Cluster is missing.")));
    };
    if capi::is_paused(holder, Some(&cluster)) {
        return Ok(Err(waiting("The PoolMachine or its Cluster is paused.")));
    }
    let secret = match &machine.spec.bootstrap.data_secret_name {
        Some(name) => namespace.objects::<Secret>().get(name).await?,
        None => None,
    };
    let Some((secret, user_data)) = secret
        .as_ref()
        .and_then(|secret| Some((secret, objects::bytes(secret, "value")?)))
    else {
        return Ok(Err(waiting(
            "The Secret with the Machine's bootstrap data is missing, or has no value.",
        )));
    };
    if !["", "cloud-config"].contains(&objects::text(secret, "format").trim()) {
        return Ok(Err(failed(
            "The bootstrap data is not in the format cloud-config.",
        )));
    }
    let meta_data = json!({
        "instance-id": holder.claim_id(),
        "provider_id": host.provider_id(),
        "name": machine.name_any(),
        "failure_domain": host.failure_domain().unwrap_or_default(),
        "kubernetes_version": machine.spec.version.unwrap_or_default(),
    });
    let endpoint = cluster.spec.control_plane_endpoint.host.trim().into();
    let ca = namespace
        .objects::<Secret>()
        .get(&ClusterSecret::KubernetesCa.name(&cluster.name_any()))
        .await?;
    let ca = ca
        .map(|secret| objects::text(&secret, "tls.crt"))
        .unwrap_or_default();
    let is_new_cluster = !cluster
        .status
        .is_some_and(|status| status.initialization.control_plane_initialized);
    Ok(Ok(BootstrapData {
        user_data: user_data.into(),
        meta_data,
        endpoint,
        cleanup: cleanup_script(holder),
        ca,
        is_new_cluster,
    }))
}

fn waiting(message: &str) -> Cause {
    Cause::new(Severity::Info, Reason::WaitingForBootstrapData, message)
}

fn failed(message: &str) -> Cause {
    Cause::new(Severity::Error, Reason::BootstrapFailed, message)
}

/// Returns the PoolMachine's clean-up commands as lines that each end in a line feed.
fn cleanup_script(holder: &PoolMachine) -> String {
    let commands = holder.spec.cleanup_commands.iter().flatten();
    commands
        .flat_map(|command| command.lines())
        .flat_map(|line| [line, "\n"])
        .collect()
}
