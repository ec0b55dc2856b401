//! Keeps add-ons and kubeadm's objects in a workload cluster, for both kinds of control plane.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use kube::runtime::events::EventType;

use super::{Error, RESYNC, publish_event};
use crate::cloudinit::RenderError;
use crate::engine::Action;
use crate::kubeadm::Config;
use crate::members::Executor;
use crate::workload::Workload;
use crate::workload::addons::Addon;
use crate::workload::node_list::Access;

/// The operation that checks an add-on's objects, and writes those that are not as wanted.
#[derive(Clone, PartialEq)]
pub struct ApplyAddon {
    pub addon: Addon,
    pub config: Config,
}

impl ApplyAddon {
    /// A check of an add-on nearly always finds nothing to do, so Ready does not wait for it.
    pub fn action(self) -> Action<Box<Self>> {
        Action::new(self.addon.name(), self.addon.to_string(), Box::new(self)).in_background()
    }

    /// Whether workers need this add-on in order to join.
    pub fn is_for_joining(&self) -> bool {
        matches!(self.addon, Addon::Joining(_) | Addon::JoiningRights)
    }
}

/// What each add-on was last found to be as, and when.
#[derive(Default)]
pub struct AddonChecks {
    applied: Mutex<BTreeMap<&'static str, (ApplyAddon, Timestamp)>>,
    /// The history of etcd that this is true of, and the oldest Machine that may have answered.
    source: (Option<String>, Option<String>),
}

impl AddonChecks {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<&'static str, (ApplyAddon, Timestamp)>> {
        self.applied.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forgets all checks after a restore, since restored data may lack what has been applied since its snapshot. Old
    /// Machines answer from their caches until they have gone, so that is done again whenever the `oldest` changes.
    pub fn follow(&mut self, formation: Option<&str>, oldest: Option<String>) {
        let source = (formation.map(String::from), oldest);
        if self.source != source {
            self.source = source;
            self.lock().clear();
        }
    }

    /// Whether the add-on has changed or has not been checked for long.
    pub fn is_due(&self, wanted: &ApplyAddon, now: Timestamp) -> bool {
        self.lock()
            .get(wanted.addon.name())
            .is_none_or(|(applied, at)| {
                applied != wanted || now.duration_since(*at).unsigned_abs() >= RESYNC
            })
    }

    /// Whether the workload cluster is known to have what workers need in order to join.
    pub fn lets_workers_join(&self) -> bool {
        self.lock()
            .values()
            .any(|(applied, _)| applied.is_for_joining())
    }

    /// Applies an add-on, and publishes an event on the control plane if that wrote anything.
    pub async fn apply(
        &self,
        wanted: &ApplyAddon,
        control_plane: &impl Resource<DynamicType = ()>,
        workload: &Workload,
        access: &Access,
        executor: Executor<'_>,
    ) -> Result<(), Error> {
        let name = wanted.addon.name();
        // A write that fails may have been applied, so the last check no longer counts.
        self.lock().remove(name);
        let objects = wanted
            .addon
            .objects(&wanted.config)
            .map_err(RenderError::Yaml)?;
        let written = workload.apply_addon(access, &objects).await?;
        self.lock().insert(name, (wanted.clone(), executor.now));
        if !written.is_empty() {
            let note = format!("Write {}", written.join(", "));
            publish_event(
                executor.namespace,
                control_plane,
                EventType::Normal,
                name,
                note,
            )
            .await;
        }
        Ok(())
    }
}
