//! What is particular to taking over a cluster from aws/etcdadm-controller. No I/O.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use super::observe::Observed;
use crate::api::names::{self, ClusterSecret};
use crate::engine::Action;
use crate::members::machines::adoption;
use crate::objects::{self, Handle};

/// Whether the other controller set up some hosts or published the endpoints, and none of ours has been a member.
pub fn was_made_by_etcdadm(observed: &Observed) -> bool {
    let secrets = &observed.etcd().secrets;
    let published =
        secrets.get(ClusterSecret::Init).is_some() && !secrets.is_ours(ClusterSecret::Init);
    adoption::has_only_foreign_members(&observed.group)
        || (published && !adoption::has_had_own_members(&observed.group))
}

pub fn label_secret(observed: &Observed) -> Option<Action> {
    let secret = observed
        .etcd()
        .secrets
        .others
        .iter()
        .find(|secret| comes_with_adoption(observed, secret))?;
    let patch =
        json!({"metadata": {"labels": {names::ETCD_CLUSTER_LABEL: observed.object.name_any()}}});
    Some(Action::patch(
        "Own",
        Handle::of(secret),
        patch,
        format!("Own Secret {}", secret.name_any()),
    ))
}

/// The other controller's Secrets lack our label. A CA that it did not own is the user's.
fn comes_with_adoption(observed: &Observed, secret: &Secret) -> bool {
    let is_ca = [ClusterSecret::Ca, ClusterSecret::PeerCa]
        .iter()
        .any(|which| observed.etcd().secrets.name(*which) == secret.name_any());
    objects::is_owned_by(secret, &observed.object)
        || (!is_ca
            && observed.foreign_secret.is_none()
            && observed
                .group
                .machines
                .iter()
                .any(|state| state.is_adopted() && !state.is_guest))
}
