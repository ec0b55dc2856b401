//! Reads a MachineDeployment, the pool, the load and the pods.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::load::{self, LoadError};
use super::plan::{Observed, ReservedHosts};
use super::workloads::Workloads;
use crate::api::capi::{self, Cluster, Machine, MachineDeployment};
use crate::api::condition::{Cause, Severity};
use crate::api::names::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, ClusterSecret};
use crate::api::pool::{PoolAutoscaler, PoolHost, PoolMachine, PoolMachineTemplate};
use crate::api::reason::Reason;
use crate::controllers::pool::machine::is_control_plane_or_etcd;
use crate::objects::{ApiError, Namespace};

const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";

/// Reads all that a plan needs. The inner error is a reason to leave the MachineDeployment alone.
pub async fn observe(
    namespace: &Namespace,
    object: &PoolAutoscaler,
    target: &MachineDeployment,
) -> Result<Result<Observed, Cause>, ApiError> {
    let name = target.name_any();
    let template = &target.spec.template.spec;
    if let Some(other) = older_autoscaler(namespace, object, &name).await? {
        let message = format!("PoolAutoscaler {other} scales MachineDeployment {name} already.");
        return Ok(Err(invalid_spec(message)));
    }
    let reference = &template.infrastructure_ref;
    let model: Option<PoolMachineTemplate> = if reference.is::<PoolMachineTemplate>() {
        namespace.objects().get(&reference.name).await?
    } else {
        None
    };
    let Some(model) = model else {
        let message = format!("MachineDeployment {name} has no PoolMachineTemplate that exists.");
        return Ok(Err(invalid_spec(message)));
    };

    let kubeconfig = namespace
        .objects::<Secret>()
        .get(&ClusterSecret::Kubeconfig.name(&target.spec.cluster_name))
        .await?;
    let (loads, workloads) = match load::connect(kubeconfig.as_ref()).await {
        Some(client) => tokio::join!(load::read(&client), Workloads::read(&client)),
        None => (Err(LoadError::Kubeconfig), Err(LoadError::Kubeconfig)),
    };
    let hosts = namespace.objects().list(&[]).await?;
    let mut machines = namespace.objects::<Machine>().list(&[]).await?;
    let needs = needs(
        &namespace.objects().list(&[]).await?,
        &machines,
        &namespace.objects().list(&[]).await?,
        &hosts,
    );
    machines.retain(|machine| machine.spec.cluster_name == target.spec.cluster_name);
    let (machines, other_machines) = machines
        .into_iter()
        .partition(|machine| machine.labels().get(DEPLOYMENT_LABEL) == Some(&name));
    Ok(Ok(Observed {
        spec: object.spec.clone(),
        replicas: target.spec.replicas.unwrap_or_default(),
        machines,
        other_machines,
        model: model.spec.template.spec,
        failure_domain: template.failure_domain.clone(),
        loads,
        workloads,
        hosts,
        needs,
    }))
}

fn invalid_spec(message: String) -> Cause {
    Cause::new(Severity::Error, Reason::InvalidSpec, message)
}

/// Returns the name of the oldest PoolAutoscaler of the MachineDeployment, if that is not `object`.
async fn older_autoscaler(
    namespace: &Namespace,
    object: &PoolAutoscaler,
    deployment: &str,
) -> Result<Option<String>, ApiError> {
    let all = namespace.objects::<PoolAutoscaler>().list(&[]).await?;
    let oldest = all
        .iter()
        .filter(|autoscaler| autoscaler.spec.machine_deployment.trim() == deployment)
        .min_by_key(|autoscaler| capi::created(*autoscaler));
    Ok(oldest
        .map(ResourceExt::name_any)
        .filter(|name| *name != object.name_any()))
}

/// Returns the hosts that must be left for control planes and etcd.
/// A control-plane Machine whose host does not answer is as good as missing.
pub fn needs(
    clusters: &[Cluster],
    owners: &[Machine],
    machines: &[PoolMachine],
    hosts: &[PoolHost],
) -> ReservedHosts {
    let mut reserved = ReservedHosts::default();
    let mut control_plane = Vec::new();
    for machine in machines {
        if !is_control_plane_or_etcd(machine) {
            continue;
        }
        let domain = failure_domain(machine, owners);
        reserved.models.push((machine.spec.clone(), domain));
        if machine.labels().contains_key(CONTROL_PLANE_LABEL) {
            control_plane.push(machine);
        } else if !is_serving(machine, hosts) {
            reserved.missing += 1;
        }
    }
    for cluster in clusters {
        reserved.missing += missing_hosts(cluster, &control_plane, hosts).unwrap_or_default();
    }
    reserved
}

fn is_serving(machine: &PoolMachine, hosts: &[PoolHost]) -> bool {
    !capi::is_deleting(machine)
        && hosts
            .iter()
            .any(|host| machine.holds(host) && host.not_ready_condition().is_none())
}

/// Returns how many hosts a Cluster's control plane is short of, if it runs on the pool.
fn missing_hosts(
    cluster: &Cluster,
    control_plane: &[&PoolMachine],
    hosts: &[PoolHost],
) -> Option<usize> {
    let name = cluster.metadata.name.as_ref();
    let own: Vec<_> = control_plane
        .iter()
        .filter(|machine| machine.labels().get(CLUSTER_NAME_LABEL) == name)
        .collect();
    if own.is_empty() {
        return None;
    }
    let wanted = cluster.status.as_ref()?.control_plane.desired_replicas?;
    let serving = own
        .iter()
        .filter(|machine| is_serving(machine, hosts))
        .count();
    usize::try_from(wanted).ok()?.checked_sub(serving)
}

/// Returns the failure domain of the PoolMachine's Machine.
fn failure_domain(machine: &PoolMachine, owners: &[Machine]) -> Option<String> {
    let name = capi::owner(machine, "Machine");
    let owner = owners
        .iter()
        .find(|owner| owner.metadata.name.as_deref() == name)?;
    owner.spec.failure_domain.clone()
}
