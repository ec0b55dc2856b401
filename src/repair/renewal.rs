//! Issues new certificates for a member's existing key. Renewal does not use etcd, so it also works
//! after the certificates have expired.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{RepairError, annotate, login_for};
use crate::api::capi::{self, Machine};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::names::{self, ClusterSecret};
use crate::engine::Secrets;
use crate::etcd::enrolment::{self, Enrolment};
use crate::members::observe::read_other_secrets;
use crate::objects::Namespace;
use crate::pki::{self, RequestedKey, YEAR};
use crate::ssh::Connection;

const SCRIPT: &str = include_str!("../../bootstrap/repair/renew.sh");
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(90);
const RESTART_TIMEOUT: Duration = Duration::from_secs(480);

/// Returns the etcd member Machines for `name`, which names either one Machine or a Cluster.
pub async fn members(namespace: &Namespace, name: &str) -> Result<Vec<Machine>, RepairError> {
    let mut machines = namespace.objects::<Machine>().list(&[]).await?;
    machines.retain(|machine| {
        let named = machine.name_any() == name || machine.spec.cluster_name == name;
        named
            && machine
                .annotations()
                .contains_key(names::ENROLMENT_ANNOTATION)
            && !capi::is_deleting(machine)
    });
    if machines.is_empty() {
        Err(RepairError::NoMembers(name.into(), namespace.name.clone()))
    } else {
        Ok(machines)
    }
}

/// A host that has its new certificates.
pub struct Renewed {
    connection: Connection,
    stacked: bool,
    expiry: Timestamp,
}

/// Issues new certificates for a Machine's member, and installs them on its host.
pub async fn renew(namespace: &Namespace, machine: &Machine) -> Result<Renewed, RepairError> {
    let annotation = machine
        .annotations()
        .get(names::ENROLMENT_ANNOTATION)
        .ok_or(RepairError::Adopted)?;
    let enrolment = Enrolment::from_json(annotation).map_err(|_| RepairError::Adopted)?;
    if enrolment.adopted.is_some() {
        return Err(RepairError::Adopted);
    }
    let (signer, lifetime) = signer_and_lifetime(namespace, machine).await?;
    let secrets = read_other_secrets(
        namespace,
        Secrets::new(&machine.spec.cluster_name, Vec::new()),
        &[signer, ClusterSecret::PeerCa],
    )
    .await?;
    let now = Timestamp::now();
    let ca = secrets.authority(signer, now)?;
    let peer_ca = secrets.authority(ClusterSecret::PeerCa, now)?;

    let (login, keys) = login_for(namespace, machine).await?;
    let connection = Connection::open(&login, &keys).await?;
    let answer = connection
        .run(&format!("{SCRIPT}request </dev/null"), SCRIPT_TIMEOUT)
        .await?;
    let key = requested_key(&answer).ok_or(RepairError::OtherKey)?;
    if key.fingerprint() != enrolment.key_sha256 {
        return Err(RepairError::OtherKey);
    }
    // A Machine that has just been moved may not list its addresses yet.
    let addresses = machine.addresses().with(enrolment.address);
    let files = enrolment::certificates(
        (&machine.name_any(), &addresses, &enrolment.cert_sans),
        &key,
        [&ca, &peer_ca],
        lifetime,
        now,
    )?;
    let arguments: String = files
        .iter()
        .map(|(name, text)| format!(" {name}:{}", BASE64_STANDARD.encode(text)))
        .collect();
    connection
        .run(
            &format!("{SCRIPT}store{arguments} </dev/null"),
            SCRIPT_TIMEOUT,
        )
        .await?;
    let expiry = files
        .iter()
        .filter_map(|(_, text)| pki::first_expiry(text))
        .min()
        .unwrap_or(now);
    let renewed = Renewed {
        connection,
        stacked: signer == ClusterSecret::CaCertificate,
        expiry,
    };
    // Record the new expiry at once, or the Machine would be replaced for its old date as soon as
    // there is a quorum.
    annotate(
        namespace,
        machine,
        names::CERTIFICATES_EXPIRY_ANNOTATION,
        &expiry.to_string(),
    )
    .await?;
    Ok(renewed)
}

/// Reads the key of the certificate request that the host's script has printed.
fn requested_key(output: &str) -> Option<RequestedKey> {
    let (_, base64) = output.rsplit_once("csr ")?;
    let der = BASE64_STANDARD.decode(base64.trim()).ok()?;
    RequestedKey::from_request(&der).ok()
}

impl Renewed {
    /// Restarts a control-plane host's components, and waits for its API server. Returns the time
    /// at which the certificates expire.
    pub async fn finish(self) -> Result<Timestamp, RepairError> {
        if self.stacked {
            self.connection
                .run(&format!("{SCRIPT}restart </dev/null"), RESTART_TIMEOUT)
                .await?;
        }
        Ok(self.expiry)
    }
}

/// Returns the Secret of the signing CA, and the lifetime that the Machine's owner gives a new
/// member's certificates.
async fn signer_and_lifetime(
    namespace: &Namespace,
    machine: &Machine,
) -> Result<(ClusterSecret, SignedDuration), RepairError> {
    if let Some(name) = machine.labels().get(names::ETCD_CLUSTER_LABEL) {
        let spec = namespace
            .objects::<EtcdadmCluster>()
            .get(name)
            .await?
            .ok_or(RepairError::NoOwner)?
            .spec;
        let seconds = spec
            .certificates
            .and_then(|certificates| certificates.member_validity_seconds);
        return Ok((
            ClusterSecret::Ca,
            seconds.map_or(YEAR, |seconds| SignedDuration::from_secs(seconds.into())),
        ));
    }
    let name = machine
        .labels()
        .get(names::QUORATE_LABEL)
        .ok_or(RepairError::NoOwner)?;
    let spec = namespace
        .objects::<QuorateControlPlane>()
        .get(name)
        .await?
        .ok_or(RepairError::NoOwner)?
        .spec;
    let days = spec
        .kubeadm_config_spec
        .cluster_configuration
        .certificate_validity_period_days;
    // While etcd moves, the control plane's EtcdadmCluster has the CA's key.
    let record = ClusterSecret::Record.name(&machine.spec.cluster_name);
    let record = namespace
        .objects::<k8s_openapi::api::core::v1::Secret>()
        .get(&record)
        .await?;
    let is_moving =
        record.is_some_and(|secret| secret.labels().contains_key(names::ETCD_CLUSTER_LABEL));
    Ok((
        if is_moving {
            ClusterSecret::Ca
        } else {
            ClusterSecret::CaCertificate
        },
        days.map_or(YEAR, |days| {
            SignedDuration::from_hours(i64::from(days) * 24)
        }),
    ))
}
