//! The LabMachine controller. Status is derived from the host's folder on every pass, never the other way round.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use serde_json::json;

use super::api::{
    Address, Condition, Initialization, LabCluster, LabClusterSpec, LabMachine, LabMachineSpec,
    LabMachineStatus,
};
use super::capi::{self, CONTROL_PLANE_LABEL, Cluster, Machine};
use super::{Context, blocking, moves, objects};
use crate::builder::Part;
use crate::cache::{BUILT_VERSIONS, Distribution, NODE_VERSIONS};
use crate::error::{Error, Result};
use crate::host::{Host, HostNetwork, HostRecord, Zone};
use crate::network::Slot;
use crate::system::command::Run;

const POLL: Duration = Duration::from_secs(1);
/// This command succeeds on a host once cloud-init has finished and left Cluster API's success file.
const BOOTSTRAPPED: &str =
    "test -e /run/cloud-init/result.json -a -e /run/cluster-api/bootstrap-success.complete";

enum Progress {
    /// The host waits for another object to change, for this reason.
    Blocked(&'static str),
    /// The host waits for this reason, and is reconciled again after this delay.
    Delayed(&'static str, Duration),
    Booted(Host),
}

pub async fn reconcile(cached: Arc<LabMachine>, context: Arc<Context>) -> Result<Action> {
    let client = &context.client;
    let Some(object) = objects::get_uncached(client, cached.as_ref()).await? else {
        return Ok(Action::await_change());
    };
    let host = Host::with_uid(&context.lab, &moves::identity(&object))?;
    if object.metadata.deletion_timestamp.is_some() {
        if let Some(host) = host
            && !moves::exists_in_other_cluster(&object, &context).await?
        {
            destroy(host).await?;
        }
        objects::set_finalizer(client, &object, false).await?;
        return Ok(Action::await_change());
    }

    let progress = match create_and_boot(&object, host, &context).await {
        Ok(Progress::Booted(host)) => await_bootstrap(&object, host).await,
        other => other,
    };
    let status = match &progress {
        Ok(Progress::Blocked(reason) | Progress::Delayed(reason, _)) => {
            not_ready_status(reason, String::new())
        }
        Ok(Progress::Booted(host)) => {
            leave_endpoint_if_deleted(&object, host, &context).await?;
            let provisioned = object.spec.never_provisioned != Some(true);
            if provisioned && object.spec.provider_id.is_none() {
                objects::patch(
                    client,
                    &object,
                    json!({"spec": {"providerID": host.record.provider_id()}}),
                )
                .await?;
            }
            booted_status(&host.record, &object.spec, provisioned)
        }
        // This is mostly a lost race with Cluster API's own writes, which says nothing about the host.
        Err(Error::Kube(_)) => return progress.map(|_| Action::await_change()),
        Err(error) => not_ready_status("BootFailed", error.to_string()),
    };
    if object.status.as_ref() != Some(&status) {
        objects::set_status(client, &object, &status).await?;
    }
    match progress? {
        Progress::Delayed(_, delay) => Ok(Action::requeue(delay)),
        _ => Ok(Action::await_change()),
    }
}

pub async fn destroy(host: Host) -> Result<()> {
    tracing::info!(machine = host.record.qualified_name(), "removing host");
    blocking(move || host.destroy()).await
}

/// Takes the host as far towards booted as the objects around it allow.
async fn create_and_boot(
    object: &LabMachine,
    host: Option<Host>,
    context: &Context,
) -> Result<Progress> {
    if let Some(host) = &host
        && host.has_booted()
    {
        return Ok(Progress::Booted(host.clone()));
    }
    let client = &context.client;
    let Some(owner) = capi::owner::<Machine>(object) else {
        return Ok(Progress::Blocked("WaitingForMachine"));
    };
    let machine = objects::api_in_namespace_of::<Machine>(client, object)
        .get_opt(owner)
        .await?;
    let Some(machine) = machine else {
        return Ok(Progress::Blocked("WaitingForMachine"));
    };
    let cluster = match admission(object, &machine, context).await? {
        Admission::Blocked(reason) => return Ok(Progress::Blocked(reason)),
        Admission::Admitted(cluster) => cluster,
    };
    let Some(secret) = &machine.spec.bootstrap.data_secret_name else {
        return Ok(Progress::Blocked("WaitingForBootstrapData"));
    };
    let host = match host {
        Some(host) => host,
        None if !request_image(object, &machine, context)? => {
            return Ok(Progress::Delayed("BuildingImage", POLL));
        }
        None => create_host(object, &machine, &cluster, secret, context).await?,
    };
    if let Ok(delay) = host.record.boot_at.duration_since(SystemTime::now()) {
        return Ok(Progress::Delayed("BootDelayed", delay));
    }
    tracing::info!(
        machine = host.record.qualified_name(),
        host = host.record.network.id(),
        "booting host"
    );
    blocking(move || host.reboot().map(|()| Progress::Booted(host))).await
}

/// Takes a host out of the endpoint once its Machine is being deleted, if `leaveEndpointWhenDeleted` asks for that.
async fn leave_endpoint_if_deleted(
    object: &LabMachine,
    host: &Host,
    context: &Context,
) -> Result<()> {
    if object.spec.leave_endpoint_when_deleted != Some(true) {
        return Ok(());
    }
    let machine = objects::api_in_namespace_of::<Machine>(&context.client, object)
        .get_opt(&host.record.machine)
        .await?;
    if machine.is_some_and(|machine| machine.metadata.deletion_timestamp.is_some()) {
        host.leave_endpoint()?;
    }
    Ok(())
}

/// Holds back the report of a booted host, if `addressesAfterBootstrap` asks for that.
async fn await_bootstrap(object: &LabMachine, host: Host) -> Result<Progress> {
    let reported = object
        .status
        .as_ref()
        .is_some_and(|status| status.addresses.is_some());
    if reported || object.spec.addresses_after_bootstrap != Some(true) {
        return Ok(Progress::Booted(host));
    }
    blocking(move || {
        let checked = host
            .enter()
            .and_then(|mut command| command.args(BOOTSTRAPPED.split(' ')).capture());
        match checked {
            Ok(_) => Ok(Progress::Booted(host)),
            Err(_) => Ok(Progress::Delayed("Bootstrapping", POLL)),
        }
    })
    .await
}

/// Returns the Machine's Kubernetes version, if the lab has an image for it.
fn image_version(machine: &Machine) -> Option<String> {
    machine.spec.version.clone().filter(|version| {
        NODE_VERSIONS
            .iter()
            .chain(&BUILT_VERSIONS)
            .any(|known| known == version)
    })
}

/// Returns whether the host's image is ready, and asks for the parts that are not.
fn request_image(object: &LabMachine, machine: &Machine, context: &Context) -> Result<bool> {
    let mut is_ready = true;
    if let Some(version) = image_version(machine) {
        is_ready &= Part::Kubernetes(&version).request(&context.lab)?;
    }
    let distribution = object.spec.distribution;
    if distribution != Distribution::default() {
        is_ready &= Part::Distribution(distribution).request(&context.lab)?;
    }
    Ok(is_ready)
}

enum Admission {
    Blocked(&'static str),
    /// The host may boot, with these settings of its cluster.
    Admitted(LabClusterSpec),
}

/// Returns whether the Cluster and its LabCluster let this host boot.
async fn admission(object: &LabMachine, machine: &Machine, context: &Context) -> Result<Admission> {
    let client = &context.client;
    let cluster = objects::api_in_namespace_of::<Cluster>(client, object)
        .get_opt(&machine.spec.cluster_name)
        .await?;
    let Some(cluster) = cluster else {
        return Ok(Admission::Blocked("WaitingForCluster"));
    };
    if cluster.pauses(object) {
        return Ok(Admission::Blocked("Paused"));
    }
    let Some(name) = cluster
        .spec
        .infrastructure_ref
        .as_ref()
        .and_then(|reference| reference.name_if_kind::<LabCluster>())
    else {
        return Ok(Admission::Admitted(LabClusterSpec::default()));
    };
    let infrastructure = objects::api_in_namespace_of::<LabCluster>(client, object)
        .get_opt(name)
        .await?;
    let Some(infrastructure) = infrastructure.filter(is_provisioned) else {
        return Ok(Admission::Blocked("WaitingForCluster"));
    };
    if let Some(domain) = &machine.spec.failure_domain
        && let Some(down) = &infrastructure.spec.down_failure_domains
        && down.contains(domain)
    {
        return Ok(Admission::Blocked("FailureDomainDown"));
    }
    Ok(Admission::Admitted(infrastructure.spec))
}

fn is_provisioned(cluster: &LabCluster) -> bool {
    let Some(status) = &cluster.status else {
        return false;
    };
    status
        .initialization
        .as_ref()
        .is_some_and(|initialization| initialization.provisioned == Some(true))
}

async fn create_host(
    object: &LabMachine,
    machine: &Machine,
    cluster: &LabClusterSpec,
    secret: &str,
    context: &Context,
) -> Result<Host> {
    let data = objects::api_in_namespace_of::<Secret>(&context.client, object)
        .get(secret)
        .await?
        .data;
    let user_data = data
        .and_then(|mut data| data.remove("value"))
        .ok_or_else(|| Error::NoUserData(secret.to_owned()))?;
    objects::set_finalizer(&context.client, object, true).await?;

    let lab = context.lab.clone();
    let spec = &object.spec;
    let slot = match spec.address {
        Some(address) => Slot::of(address),
        None => Host::free_slot(&lab)?,
    };
    let control_plane_of = if machine.labels().contains_key(CONTROL_PLANE_LABEL) {
        Some(machine.spec.cluster_name.clone())
    } else {
        None
    };
    let record = HostRecord {
        uid: moves::identity(object),
        namespace: object.namespace().unwrap_or_default(),
        machine: machine.name_any(),
        failure_domain: machine.spec.failure_domain.clone(),
        control_plane_of,
        kubernetes: image_version(machine),
        distribution: spec.distribution,
        network: HostNetwork {
            slot,
            lease: None,
            family: spec.ip_family,
            second_network: spec.second_network.unwrap_or_default(),
            translated: spec.report_translated_address.unwrap_or_default(),
            zone: match cluster.private_hosts {
                Some(true) => Zone::Private,
                _ => Zone::Public,
            },
        },
        boot_at: SystemTime::now()
            + Duration::from_secs(spec.boot_delay_seconds.unwrap_or_default().into()),
    };
    if let Some(version) = &machine.spec.version
        && record.kubernetes.is_none()
    {
        tracing::warn!(
            machine = record.qualified_name(),
            version,
            "no image has this version; using the plain one"
        );
    }
    blocking(move || Host::create(&lab, record, &user_data.0)).await
}

fn ready_condition(status: &str, reason: &str, message: String) -> Condition {
    Condition {
        r#type: "Ready".into(),
        status: status.into(),
        reason: reason.into(),
        message,
    }
}

fn not_ready_status(reason: &str, message: String) -> LabMachineStatus {
    LabMachineStatus {
        conditions: Some(vec![ready_condition("False", reason, message)]),
        ..LabMachineStatus::default()
    }
}

fn booted_status(
    record: &HostRecord,
    spec: &LabMachineSpec,
    provisioned: bool,
) -> LabMachineStatus {
    let mut status = LabMachineStatus {
        addresses: Some(addresses(record, spec)),
        failure_domain: record.failure_domain.clone(),
        ..LabMachineStatus::default()
    };
    let ready = if provisioned {
        status.initialization = Some(Initialization {
            provisioned: Some(true),
        });
        ready_condition("True", "Booted", String::new())
    } else {
        ready_condition("False", "NeverProvisioned", String::new())
    };
    status.conditions = Some(vec![ready]);
    status
}

/// Returns the host's name, followed by its IP addresses.
fn addresses(record: &HostRecord, spec: &LabMachineSpec) -> Vec<Address> {
    let unresolvable = spec.report_unresolvable_name == Some(true);
    let name = if unresolvable {
        Address {
            r#type: "InternalDNS".into(),
            address: format!("{}.invalid", record.hostname()),
        }
    } else {
        Address {
            r#type: "Hostname".into(),
            address: record.hostname().into(),
        }
    };
    let ip_type = if unresolvable {
        "ExternalIP"
    } else {
        "InternalIP"
    };

    let mut addresses = vec![name];
    for ip in record.network.reported_addresses() {
        addresses.push(Address {
            r#type: ip_type.into(),
            address: ip.to_string(),
        });
    }
    addresses
}
