//! What an upgrade waits for: its snapshot, or the version from the Cluster's topology. Meanwhile
//! no host is replaced or restarted for its spec.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::membership::ReplaceReason;
use super::{Action, EtcdState, Operation};
use crate::api::backup::{EtcdSnapshot, Trigger, UPGRADE_LABEL};
use crate::api::capi::Cluster;
use crate::api::condition::{Cause, Severity};
use crate::api::reason::Reason;
use crate::api::version::{EtcdVersion, KubernetesVersion};
use crate::objects::Handle;

/// The default is that of a cluster which has no store, or whose spec cannot be used.
#[derive(Default)]
pub struct Upgrade {
    /// The wanted versions as a label's value, while anything runs another version.
    goal: Option<String>,
    /// The snapshots that upgrades have asked for, and that still have an upgrade's label.
    snapshots: Vec<EtcdSnapshot>,
    /// The version that the Cluster's topology has yet to give the control plane.
    pub announced: Option<KubernetesVersion>,
}

/// The versions that a spec asks for, and those that run.
pub struct Versions<'a> {
    pub wanted_etcd: Option<&'a EtcdVersion>,
    pub running_etcd: &'a [EtcdVersion],
    pub wanted_kubernetes: Option<&'a KubernetesVersion>,
    pub runs_other_kubernetes: bool,
}

/// Returns the topology's version, if that is not `present`.
///
/// A new machine template arrives at once, and the version only when hooks and workers allow it.
/// Hosts made in between would have the new image and the old version.
pub fn announced_version(
    cluster: &Cluster,
    present: &KubernetesVersion,
) -> Option<KubernetesVersion> {
    let text = cluster.spec.topology.as_ref()?["version"].as_str()?;
    KubernetesVersion::parse(text).filter(|version| version != present)
}

impl Upgrade {
    /// Returns the state of a cluster that has a store. `snapshots` have an upgrade's label.
    pub fn new(versions: &Versions, snapshots: Vec<EtcdSnapshot>) -> Self {
        let runs_other_etcd = versions.wanted_etcd.is_some_and(|wanted| {
            versions
                .running_etcd
                .iter()
                .any(|running| running.number() != wanted.number())
        });
        let is_pending = runs_other_etcd || versions.runs_other_kubernetes;
        Self {
            goal: is_pending.then(|| label_value(versions)),
            snapshots,
            announced: None,
        }
    }

    fn is_for_goal(&self, snapshot: &EtcdSnapshot) -> bool {
        snapshot.labels().get(UPGRADE_LABEL) == self.goal.as_ref()
    }

    /// Returns why the upgrade waits for its snapshot, if it does.
    pub fn wait(&self) -> Option<Cause> {
        self.goal.as_ref()?;
        let requested: Vec<_> = self
            .snapshots
            .iter()
            .filter(|snapshot| self.is_for_goal(snapshot))
            .collect();
        if requested.iter().any(|snapshot| snapshot.record().is_some()) {
            return None;
        }
        let mut message = match requested.first() {
            Some(snapshot) => format!(
                "The upgrade waits for EtcdSnapshot {}.",
                snapshot.name_any()
            ),
            None => "The upgrade waits for a snapshot.".into(),
        };
        let mut severity = Severity::Info;
        if let Some((_, problem)) = requested.iter().find_map(|snapshot| snapshot.failure()) {
            severity = Severity::Warning;
            message += &format!(" {problem} Take spec.backup out to go on without it.");
        }
        Some(Cause::new(severity, Reason::WaitingForSnapshot, message))
    }
}

fn label_value(versions: &Versions) -> String {
    let mut parts = Vec::new();
    parts.extend(versions.wanted_etcd.map(EtcdVersion::number));
    parts.extend(versions.wanted_kubernetes.map(ToString::to_string));
    let value = format!("{:.63}", parts.join("_").replace('+', "-"));
    value.trim_end_matches(['.', '-']).into()
}

/// Asks for the upgrade's snapshot. Afterwards it takes the label off, so that a later upgrade to
/// the same versions gets a snapshot of its own.
pub(super) fn next(etcd: &EtcdState, now: Timestamp) -> Option<Action> {
    // Without a quorum, the versions that run are not all known.
    if etcd.has_members() && etcd.membership.members.is_none() {
        return None;
    }
    let upgrade = &etcd.upgrade;
    if let Some(spent) = upgrade
        .snapshots
        .iter()
        .find(|snapshot| !upgrade.is_for_goal(snapshot))
    {
        return Some(release(spent));
    }
    if !upgrade.snapshots.is_empty() {
        return None;
    }
    let mut labels = etcd.owner.labels.clone();
    labels.insert(UPGRADE_LABEL.into(), upgrade.goal.clone()?);
    let snapshot = EtcdSnapshot::triggered(Trigger::Upgrade, labels, &etcd.owner.reference, now);
    let operation = Operation::CreateSnapshot(Box::new(snapshot));
    Some(
        Action::new(
            "RequestSnapshot",
            "Ask for a snapshot before the upgrade",
            operation,
        )
        .notable(),
    )
}

/// Keeps the snapshot of an upgrade that is over if it was taken, and deletes it if not.
fn release(snapshot: &EtcdSnapshot) -> Action {
    let what = format!(
        "EtcdSnapshot {}, whose upgrade is over",
        snapshot.name_any()
    );
    if snapshot.record().is_none() {
        return Action::delete(
            "DropSnapshot",
            Handle::of(snapshot),
            format!("Delete {what}"),
        );
    }
    let patch = json!({"metadata": {"labels": {UPGRADE_LABEL: null}}});
    Action::patch(
        "KeepSnapshot",
        Handle::of(snapshot),
        patch,
        format!("Keep {what}"),
    )
}

/// Returns why no host is replaced or restarted for its spec at present.
pub(super) fn hold(etcd: &EtcdState) -> Option<Cause> {
    let membership = &etcd.membership;
    let any_is_outdated = membership
        .staying()
        .any(|host| membership.outdated_reason(host) == Some(ReplaceReason::Spec));
    if let Some(version) = &etcd.upgrade.announced
        && any_is_outdated
    {
        let message = format!(
            "The rollout waits for the Cluster's topology to pass on its upgrade to {version}."
        );
        return Some(Cause::new(
            Severity::Info,
            Reason::WaitingForTopologyUpgrade,
            message,
        ));
    }
    etcd.upgrade.wait()
}
