//! Repairs and diagnostics on a Machine's host, by SSH. They work on a pool's hosts, and on hosts
//! whose Machine or Cluster has opted in.

pub mod renewal;

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::api::capi::{Cluster, Machine};
use crate::api::non_blank;
use crate::api::pool::{PoolHost, PoolMachine};
use crate::machines::provider::Providers;
use crate::machines::{MachineObjects, Machines};
use crate::objects::{self, ApiError, Namespace};
use crate::pki::PkiError;
use crate::ssh::{self, Connection, Login, SshDestination, SshError};

/// The annotation on a Machine or its Cluster that names the Secret with the SSH credentials.
const SECRET_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/ssh-secret";
/// The annotation on a Machine that holds its host's key, given or pinned at first contact.
const HOST_KEY_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/ssh-host-key";

#[derive(Debug, thiserror::Error)]
pub enum RepairError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Ssh(#[from] SshError),
    #[error("there is no Machine {0} in namespace {1}")]
    NoMachine(String, String),
    #[error(
        "the Machine is not on a PoolHost, and neither it nor its Cluster has the annotation {SECRET_ANNOTATION}"
    )]
    NotOptedIn,
    #[error("the Machine has no host or no address yet")]
    NoHost,
    #[error("port in Secret {0} is not a number from 1 to 65535")]
    Port(String),
    #[error("namespace {1} has no etcd member whose Machine or Cluster is named {0}")]
    NoMembers(String, String),
    #[error(
        "another controller set up the Machine's host, so the host's key is not on record; replace the Machine"
    )]
    Adopted,
    #[error("the host does not have the key that the Machine enrolled with")]
    OtherKey,
    #[error("the EtcdadmCluster or QuorateControlPlane that owns the Machine does not exist")]
    NoOwner,
    #[error(transparent)]
    Ca(#[from] crate::engine::CaError),
    #[error("could not make a certificate: {0}")]
    Pki(#[from] PkiError),
}

/// Returns the login for a Machine's host, and the host's pinned keys.
async fn login_for(
    namespace: &Namespace,
    machine: &Machine,
) -> Result<(Login, Vec<String>), RepairError> {
    let infrastructure = &machine.spec.infrastructure_ref;
    if infrastructure.is::<PoolMachine>() {
        pool_login(namespace, &infrastructure.name).await
    } else {
        annotated_login(namespace, machine).await
    }
}

/// Returns the login and the host keys of the PoolHost that a PoolMachine has claimed.
async fn pool_login(
    namespace: &Namespace,
    pool_machine: &str,
) -> Result<(Login, Vec<String>), RepairError> {
    let pool_machine = namespace
        .objects::<PoolMachine>()
        .get(pool_machine)
        .await?
        .ok_or(RepairError::NoHost)?;
    let hosts = namespace.objects::<PoolHost>().list(&[]).await?;
    let host = hosts
        .iter()
        .find(|host| pool_machine.holds(host))
        .ok_or(RepairError::NoHost)?;
    let destination = SshDestination::of(&host.spec)?;
    let secret_name = host.spec.secret_name.trim();
    let secret = namespace.objects::<Secret>().get(secret_name).await?;
    let login = Login::new(destination, secret_name, secret.as_ref())?;
    let keys = non_blank(&host.spec.host_key).ok_or(RepairError::NoHost)?;
    Ok((login, ssh::host_keys(keys)?))
}

/// Returns the login that the Machine's or the Cluster's annotation names, and the host keys. At
/// first contact it pins the host's key on the Machine.
async fn annotated_login(
    namespace: &Namespace,
    machine: &Machine,
) -> Result<(Login, Vec<String>), RepairError> {
    let cluster = namespace
        .objects::<Cluster>()
        .get(&machine.spec.cluster_name)
        .await?;
    let on_machine = machine.annotations().get(SECRET_ANNOTATION);
    let on_cluster = cluster
        .as_ref()
        .and_then(|cluster| cluster.annotations().get(SECRET_ANNOTATION));
    let name = on_machine.or(on_cluster).map_or("", |name| name.trim());
    if name.is_empty() {
        return Err(RepairError::NotOptedIn);
    }
    let secret = namespace
        .objects::<Secret>()
        .get(name)
        .await?
        .ok_or_else(|| SshError::NoSecret(name.into()))?;
    let port = match objects::text(&secret, "port").trim() {
        "" => None,
        text => Some(text.parse().map_err(|_| RepairError::Port(name.into()))?),
    };
    let objects = with_provider(namespace, machine).await;
    let addresses = objects.map_or_else(|| machine.addresses(), |found| found.addresses());
    let address = addresses
        .ips
        .first()
        .ok_or(RepairError::NoHost)?
        .to_string();
    let destination =
        SshDestination::new(&address, port, Some(&objects::text(&secret, "username")))?;
    let login = Login::new(destination, name, Some(&secret))?;
    let keys = match machine.annotations().get(HOST_KEY_ANNOTATION) {
        Some(keys) => keys.clone(),
        None => {
            let key = ssh::scan(&login.destination).await?;
            annotate(namespace, machine, HOST_KEY_ANNOTATION, &key).await?;
            key
        }
    };
    Ok((login, ssh::host_keys(&keys)?))
}

/// Sets an annotation on a Machine. The precondition is the UID and not the resourceVersion,
/// because controllers write to a Machine all the time.
async fn annotate(
    namespace: &Namespace,
    machine: &Machine,
    key: &str,
    value: &str,
) -> Result<(), ApiError> {
    let api = Api::<Machine>::namespaced(namespace.client(), &namespace.name);
    let name = machine.name_any();
    let patch =
        Patch::Merge(json!({"metadata": {"uid": machine.uid(), "annotations": {key: value}}}));
    let patched = api
        .patch_metadata(&name, &PatchParams::default(), &patch)
        .await;
    patched
        .map(drop)
        .map_err(|cause| ApiError::new(format!("annotate Machine {name}"), cause))
}

pub async fn find_machine(namespace: &Namespace, name: &str) -> Result<Machine, RepairError> {
    let machine = namespace.objects::<Machine>().get(name).await?;
    machine.ok_or_else(|| RepairError::NoMachine(name.into(), namespace.name.clone()))
}

/// Returns a Machine with its infrastructure machine, if the user may read that.
pub async fn with_provider(namespace: &Namespace, machine: &Machine) -> Option<MachineObjects> {
    let machines = Machines {
        namespace,
        providers: &Providers::unwatched(),
    };
    machines.complete(machine.clone(), None).await.ok()
}

/// Returns the last lines of each log on a Machine's host, with secrets removed.
pub async fn logs(
    namespace: &Namespace,
    machine: &Machine,
    lines: u16,
) -> Result<String, RepairError> {
    let (login, keys) = login_for(namespace, machine).await?;
    let data = match &machine.spec.bootstrap.data_secret_name {
        Some(name) => namespace
            .objects::<Secret>()
            .get(name)
            .await?
            .map(|secret| objects::text(&secret, "value")),
        None => None,
    };
    let script = format!(
        "lines={lines}\n{{\n{}}} </dev/null",
        include_str!("../../bootstrap/repair/logs.sh")
    );
    let text = Connection::open(&login, &keys)
        .await?
        .run(&script, Duration::from_secs(30))
        .await?;
    Ok(login.scrubber(&data.unwrap_or_default()).scrub(&text))
}
