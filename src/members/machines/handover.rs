//! Passes etcd between a control plane and its own EtcdadmCluster, for a move between stacked and
//! dedicated hosts. No I/O.
//!
//! Only one of them manages the members at any time: the one whose label is on the record's Secret.
//! So a single write passes etcd on, and the receiver then claims the other Secrets.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::api::names::{self, ClusterSecret};
use crate::engine::action::required;
use crate::engine::rotation::Rotation;
use crate::engine::{Action, EtcdState, NotObserved, Operation};
use crate::objects::{self, Handle};

/// The object that is to manage the members.
pub struct Receiver {
    pub reference: OwnerReference,
    /// The label under which its objects have its name.
    pub label: &'static str,
    /// The Secret in which it looks for the client CA and its key.
    pub ca: ClusterSecret,
}

/// Says why etcd cannot be passed on as things stand.
pub fn obstacle(etcd: &EtcdState, receiver_ca: ClusterSecret) -> Option<String> {
    if etcd.restore().is_some() {
        return Some("etcd is being restored".into());
    }
    if Rotation::of(etcd).is_some() {
        return Some("etcd's CAs are being rotated".into());
    }
    let is_formed = etcd.is_committed() && etcd.membership.members.is_some();
    if !is_formed && !etcd.membership.hosts.is_empty() {
        return Some("etcd has no quorum that the manager can see".into());
    }
    let present = etcd.secrets.get(receiver_ca)?;
    let key = objects::text(present, "tls.key");
    let is_the_users = !present.labels().contains_key(names::ETCD_CLUSTER_LABEL);
    let differs = etcd
        .secrets
        .pair(etcd.cas.client_secret)
        .is_some_and(|ca| !key.is_empty() && key != ca.key);
    (is_the_users && differs).then(|| format!("Secret {} has another CA", present.name_any()))
}

/// Returns the action that passes etcd on. The CA is in place before the record is.
pub fn give(etcd: &EtcdState, receiver: &Receiver) -> Action {
    let OwnerReference { kind, name, .. } = &receiver.reference;
    let description = format!("Let {kind} {name} manage etcd's members");
    Action::of_all("HandOverEtcd", description, writes(etcd, receiver)).notable()
}

fn writes(etcd: &EtcdState, receiver: &Receiver) -> Result<Vec<Operation>, NotObserved> {
    let record = required(etcd.secrets.get(ClusterSecret::Record), "the record")?;
    let labels = json!({etcd.owner.label: null, receiver.label: receiver.reference.name});
    let mut owners = vec![receiver.reference.clone()];
    owners.extend(etcd.owner.co_owner.clone());
    let patch = json!({"metadata": {"labels": labels, "ownerReferences": owners}});
    let mut operations = Vec::from_iter(copy_ca(etcd, receiver));
    operations.push(Operation::Patch(Handle::of(record), patch));
    Ok(operations)
}

/// A copy of the user's own CA stays the user's, so that it is never rotated.
fn copy_ca(etcd: &EtcdState, receiver: &Receiver) -> Option<Operation> {
    let ca = etcd.secrets.pair(etcd.cas.client_secret)?;
    let mut labels = etcd.owner.labels.clone();
    labels.remove(etcd.owner.label);
    let mut owners = Vec::from_iter(etcd.owner.co_owner.clone());
    if etcd.secrets.is_ours(etcd.cas.client_secret) {
        labels.insert(receiver.label.into(), receiver.reference.name.clone());
        owners = vec![receiver.reference.clone()];
    }
    let data = [("tls.crt", ca.certificate.as_str()), ("tls.key", &ca.key)];
    let mut operation = etcd.secrets.write(receiver.ca, &labels, &owners, &data);
    if let Operation::Patch(_, patch) = &mut operation
        && etcd.secrets.is_ours(receiver.ca)
        && !etcd.secrets.is_ours(etcd.cas.client_secret)
    {
        patch["metadata"] = json!({"labels": {etcd.owner.label: null}, "ownerReferences": owners});
    }
    Some(operation)
}

/// Takes over the first Secret that the last manager of the members still has under its `label` and `name`.
pub fn claim(etcd: &EtcdState, label: &str, name: &str) -> Option<Action> {
    let shared = [
        ClusterSecret::PeerCa,
        ClusterSecret::CaCopy,
        ClusterSecret::CaCertificate,
    ];
    let (which, secret) = shared.into_iter().find_map(|which| {
        let secret = etcd.secrets.get(which)?;
        (secret.labels().get(label)? == name).then_some((which, secret))
    })?;
    let labels = json!({label: null, etcd.owner.label: etcd.owner.reference.name});
    let mut patch = json!({"metadata": {"labels": labels, "ownerReferences": etcd.secret_owners}});
    // An EtcdadmCluster publishes only the certificate here.
    if which == ClusterSecret::CaCertificate && which != etcd.cas.client_secret {
        patch["data"] = json!({"tls.key": Value::Null});
    }
    let description = format!("Own Secret {}", secret.name_any());
    Some(Action::patch("Own", Handle::of(secret), patch, description))
}
