//! Reads what the controllers have told the user.

use quorate::api::condition::Condition;
use quorate::api::control_plane::QuorateControlPlane;
use quorate::api::etcdadm_cluster::EtcdadmCluster;
use quorate::api::hosted::QuorateHostedControlPlane;
use quorate::api::reason::Reason;
use strum::IntoEnumIterator;

use crate::model::World;
use crate::model::capi::{CONTROL_PLANE, ETCD};
use crate::model::desired::Subject;

/// Returns a condition of the object that owns a group of hosts.
pub fn condition<'a>(world: &'a World, subject: Subject, kind: &str) -> Option<&'a Condition> {
    let api = &world.api;
    let conditions = match subject {
        Subject::Etcd => &api.get::<EtcdadmCluster>(ETCD)?.status.as_ref()?.conditions,
        Subject::Stacked | Subject::External => {
            &api.get::<QuorateControlPlane>(CONTROL_PLANE)?
                .status
                .as_ref()?
                .conditions
        }
        Subject::Pods => {
            &api.get::<QuorateHostedControlPlane>(CONTROL_PLANE)?
                .status
                .as_ref()?
                .conditions
        }
    };
    conditions.iter().find(|condition| condition.kind == kind)
}

/// Returns the message of a condition, or an empty text.
pub fn message<'a>(world: &'a World, subject: Subject, kind: &str) -> &'a str {
    condition(world, subject, kind)
        .and_then(|condition| condition.message.as_deref())
        .unwrap_or_default()
}

pub fn reason(condition: &Condition) -> Option<Reason> {
    Reason::iter().find(|reason| condition.reason.as_deref() == Some(reason.as_str()))
}

/// Returns whether the condition Ready has this reason.
pub fn is_unready_for(world: &World, subject: Subject, wanted: Reason) -> bool {
    condition(world, subject, "Ready")
        .is_some_and(|ready| ready.reason.as_deref() == Some(wanted.as_str()))
}
