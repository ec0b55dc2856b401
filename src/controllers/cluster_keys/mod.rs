//! The CAs and the service accounts' keys of either kind of control plane: creating them, and rotating them.

pub mod followers;
pub mod rotation;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::immutable::KEYS;
use crate::api::names::ClusterSecret;
use crate::engine::{self, Action, Secrets};
use crate::objects::Owner;

/// Returns the keys that are missing and may be made. Rule 7 forbids that once a host or a pod may
/// have been given others, which is what `may_be_in_use` says.
pub fn to_create(secrets: &Secrets, may_be_in_use: bool) -> Vec<ClusterSecret> {
    if may_be_in_use {
        return Vec::new();
    }
    KEYS.into_iter()
        .filter(|which| secrets.get(*which).is_none())
        .collect()
}

/// Returns the action that creates a key, in a Secret with the control plane's labels.
pub fn create(
    secrets: &Secrets,
    which: ClusterSecret,
    control_plane: &Owner,
    owners: &[OwnerReference],
) -> Action {
    let secret = secrets.new_secret(which, &control_plane.labels, owners, &[]);
    engine::create_keys(which, secret)
}
