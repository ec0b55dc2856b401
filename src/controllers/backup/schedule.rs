//! Reconciles `spec.backup`: asks for snapshots when they are due, applies retention, and writes
//! `status.backup`.

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::{legacy, retention, sentence};
use crate::api::backup::schedule::Schedule;
use crate::api::backup::{Backup, BackupStatus, EtcdSnapshot, Manifest, Trigger};
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::reason::Reason;
use crate::api::{capi, names, non_blank};
use crate::controllers::Error;
use crate::controllers::backup::target::BackupTarget;
use crate::objects::Namespace;
use crate::snapshots::{Archive, SnapshotError};

/// How long retention may take in one pass, and how long it rests after a failure.
const RETENTION_TIMEOUT: Duration = Duration::from_secs(40);
/// How soon to look again for a Secret, or for an etcd that is not ready to be copied.
const POLL_PERIOD: Duration = Duration::from_secs(10);

/// A kind that can run an etcd.
pub trait BackupOwner:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// Returns `spec.backup` if this object runs the etcd itself.
    fn backup(&self) -> Option<&Backup> {
        self.backup_in_spec()
    }

    fn backup_in_spec(&self) -> Option<&Backup>;
    fn reported(&self) -> Option<&BackupStatus>;
}

impl BackupOwner for EtcdadmCluster {
    fn backup_in_spec(&self) -> Option<&Backup> {
        self.spec.backup.as_ref()
    }

    fn reported(&self) -> Option<&BackupStatus> {
        self.status.as_ref()?.backup.as_ref()
    }
}

impl BackupOwner for QuorateControlPlane {
    fn backup(&self) -> Option<&Backup> {
        let etcd = &self.spec.etcd;
        if etcd.dedicated.is_some() || etcd.cluster_ref.is_some() {
            return None;
        }
        self.spec.backup.as_ref()
    }

    fn backup_in_spec(&self) -> Option<&Backup> {
        self.spec.backup.as_ref()
    }

    fn reported(&self) -> Option<&BackupStatus> {
        self.status.as_ref()?.backup.as_ref()
    }
}

impl BackupOwner for QuorateHostedControlPlane {
    fn backup_in_spec(&self) -> Option<&Backup> {
        self.spec.backup.as_ref()
    }

    fn reported(&self) -> Option<&BackupStatus> {
        self.status.as_ref()?.backup.as_ref()
    }
}

#[derive(Default)]
pub struct Memory {
    /// The newest snapshot and the spec for which retention was last tried.
    pruned: Option<(String, Backup)>,
    last_failure: Option<(Cause, Instant)>,
}

/// What a pass leaves for the metrics.
pub struct BackupState {
    pub cluster: String,
    pub last: Option<Manifest>,
    pub due: Option<Timestamp>,
    pub failing: bool,
}

struct Plan<'a> {
    last: Option<Manifest>,
    due: Option<Timestamp>,
    /// The scheduled snapshot that has yet to succeed.
    outstanding: Option<&'a EtcdSnapshot>,
}

/// Works out when the next snapshot is due.
///
/// Times that were missed come to one snapshot, and there is never more than one outstanding.
/// Without a formation, as during a pause or a restore, the newest snapshot's is taken for it.
fn plan<'a>(
    snapshots: &'a [EtcdSnapshot],
    formation: Option<&str>,
    schedule: Option<&Schedule>,
    since: Timestamp,
) -> Plan<'a> {
    let mut manifests: Vec<_> = snapshots
        .iter()
        .filter_map(|snapshot| Some(snapshot.record()?.manifest))
        .collect();
    manifests.sort_by_key(|manifest| (manifest.taken_at, manifest.revision));
    let formation = formation
        .or(manifests.last().map(|manifest| manifest.formation.as_str()))
        .map(String::from);
    manifests.retain(|manifest| Some(&manifest.formation) == formation.as_ref());
    let since = manifests
        .iter()
        .rfind(|manifest| manifest.trigger == Trigger::Schedule)
        .map_or(since, |manifest| manifest.taken_at);
    Plan {
        due: schedule.and_then(|schedule| schedule.after(since)),
        outstanding: snapshots.iter().find(|snapshot| {
            snapshot.trigger() == Trigger::Schedule && snapshot.record().is_none()
        }),
        last: manifests.pop(),
    }
}

/// Returns when the next pass is needed.
pub async fn reconcile<K: BackupOwner>(
    namespace: &Namespace,
    memory: &mut Memory,
    name: &str,
) -> Result<(Option<Duration>, Option<BackupState>), Error> {
    let owners = namespace.objects::<K>();
    let api = namespace.objects::<EtcdSnapshot>();
    let now = Timestamp::now();
    let object = owners.get(name).await?;
    if let Some(object) = &object
        && let Some(backup) = object.backup_in_spec()
        && !capi::is_paused(object, None)
        && legacy::mark(
            namespace,
            object,
            &backup.store,
            |store| json!({"backup": {"store": store}}),
        )
        .await
    {
        return Ok((Some(Duration::ZERO), None));
    }
    let object = object.filter(|owner| owner.backup().is_some() || owner.reported().is_some());
    let Some((object, cluster)) = object
        .as_ref()
        .and_then(|owner| Some((owner, capi::cluster_name(owner)?)))
    else {
        return Ok((None, None));
    };
    let backup_target = BackupTarget::find(namespace, cluster).await?;
    let paused = capi::is_paused(object, None)
        || backup_target
            .as_ref()
            .is_err_and(|cause| cause.reason == Reason::Paused);
    let backup_target = backup_target
        .ok()
        .filter(|target| Some(&target.owner.reference.uid) == object.meta().uid.as_ref());
    let snapshots = api
        .list(&[(names::CLUSTER_NAME_LABEL, Some(cluster))])
        .await?;
    let schedule_text = object
        .backup()
        .and_then(|backup| non_blank(&backup.schedule));
    let schedule = schedule_text
        .map(|schedule_text| Schedule::parse(schedule_text, now))
        .transpose();
    let formation = backup_target
        .as_ref()
        .map(|target| target.identity.formation_id.as_str());
    let usable = schedule.as_ref().ok().and_then(Option::as_ref);
    let Plan {
        last,
        due,
        outstanding,
    } = plan(&snapshots, formation, usable, capi::created(object));

    match (&backup_target, outstanding) {
        (Some(_), Some(stuck)) if schedule_text.is_none() && failure(stuck).is_some() => {
            api.delete(stuck).await?
        }
        (Some(backup_target), None) if due.is_some_and(|due| due <= now) => {
            let labels = backup_target.owner.labels.clone();
            let owner = &backup_target.owner.reference;
            api.create(&EtcdSnapshot::triggered(
                Trigger::Schedule,
                labels,
                owner,
                now,
            ))
            .await?;
        }
        _ => {}
    }
    let Some(backup) = object.backup() else {
        for untaken in snapshots.iter().filter(|snapshot| {
            snapshot.trigger() != Trigger::Request && snapshot.record().is_none()
        }) {
            api.delete(untaken).await?;
        }
        owners
            .patch_status(object, &json!({"backup": null}))
            .await?;
        return Ok((None, None));
    };
    if let (Some(formation), Some(last)) = (formation, &last) {
        memory
            .prune(namespace, backup, cluster, formation, &last.key, &snapshots)
            .await;
    }

    let spec_problem = match (schedule, Archive::open(namespace, &backup.store).await) {
        (Err(error), _) => Some(Cause::new(
            Severity::Error,
            Reason::InvalidSchedule,
            sentence(error),
        )),
        (_, Err(SnapshotError::Api(error))) => return Err(error.into()),
        (_, Err(error)) => Some(error.into()),
        _ => None,
    };
    let (reason, message) = first_problem(spec_problem.as_ref(), &snapshots, memory).unzip();
    let status = BackupStatus {
        last_snapshot: last.as_ref().map(|manifest| manifest.name.clone()),
        last_snapshot_time: last.as_ref().map(|manifest| Time(manifest.taken_at)),
        next_snapshot_time: due.map(Time),
        reason,
        message,
        warning: backup
            .store
            .lacks_choice_of_encryption()
            .then(|| legacy::WARNING.into()),
    };
    if object.reported() != Some(&status) && !paused {
        owners
            .patch_status(object, &json!({"backup": status}))
            .await?;
    }

    let until_due = due.and_then(|due| Duration::try_from(due.duration_since(now)).ok());
    let must_poll = !paused && (spec_problem.is_some() || backup_target.is_none());
    let after = [
        until_due,
        must_poll.then_some(POLL_PERIOD),
        memory.last_failure.is_some().then_some(RETENTION_TIMEOUT),
    ];
    let state = BackupState {
        cluster: cluster.into(),
        last,
        due,
        failing: status.reason.is_some(),
    };
    Ok((
        Some(after.into_iter().flatten().min().unwrap_or(Duration::MAX)),
        Some(state),
    ))
}

/// Returns the reason and message for `status.backup`. A problem with the spec comes before a
/// failed snapshot, and that before a failure of retention.
fn first_problem(
    spec_problem: Option<&Cause>,
    snapshots: &[EtcdSnapshot],
    memory: &Memory,
) -> Option<(String, String)> {
    if let Some(cause) = spec_problem {
        return Some((cause.reason.to_string(), cause.message.clone()));
    }
    for snapshot in snapshots {
        if snapshot.trigger() != Trigger::Request
            && let Some(problem) = failure(snapshot)
        {
            return Some(problem);
        }
    }
    let (cause, _) = memory.last_failure.as_ref()?;
    Some((cause.reason.to_string(), cause.message.clone()))
}

fn failure(snapshot: &EtcdSnapshot) -> Option<(String, String)> {
    let (reason, message) = snapshot.failure()?;
    Some((
        reason.into(),
        format!("EtcdSnapshot {}: {message}", snapshot.name_any()),
    ))
}

impl Memory {
    /// Applies retention. The store is asked only when there is a new snapshot or a new spec.
    async fn prune(
        &mut self,
        namespace: &Namespace,
        backup: &Backup,
        cluster: &str,
        formation: &str,
        newest: &str,
        snapshots: &[EtcdSnapshot],
    ) {
        let subject = Some((newest.to_string(), backup.clone()));
        if self.pruned == subject
            && self
                .last_failure
                .as_ref()
                .is_none_or(|(_, retry)| Instant::now() < *retry)
        {
            return;
        }
        let result = timeout(
            RETENTION_TIMEOUT,
            retention::apply(namespace, backup, cluster, formation, snapshots),
        )
        .await;
        let problem = match result {
            Ok(Ok(())) => None,
            Ok(Err(error)) => Some(error.to_string()),
            Err(_) => Some("it takes long".to_string()),
        };
        self.pruned = subject;
        self.last_failure = problem.map(|problem| {
            let message = format!("Old snapshots remain: {problem}.");
            let cause = Cause::new(Severity::Warning, Reason::RetentionFailed, message);
            (cause, Instant::now() + RETENTION_TIMEOUT)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::backup::{EtcdSnapshotSpec, RECEIPT_ANNOTATION, SnapshotRecord, Store};
    use crate::controllers::backup::retention::tests::{manifest, snapshots_with_extreme_records};

    #[test]
    fn the_next_is_due_after_the_last_scheduled_one_of_this_formation() {
        let taken = |day, trigger, formation| {
            let mut snapshot = EtcdSnapshot::new("a", EtcdSnapshotSpec::default());
            let record = SnapshotRecord {
                store: Store::default(),
                manifest: manifest(day, trigger, formation),
            };
            snapshot
                .annotations_mut()
                .insert(RECEIPT_ANNOTATION.into(), json!(record).to_string());
            snapshot
        };
        let snapshots = [
            taken(9, "request", "ours"),
            taken(7, "schedule", "ours"),
            taken(8, "schedule", "other"),
        ];
        let created = "2026-12-01T12:00:00Z".parse().unwrap();
        let planned = |formation| {
            let plan = plan(
                &snapshots,
                formation,
                Schedule::parse("@daily", created).ok().as_ref(),
                created,
            );
            (
                plan.last.map(|manifest| manifest.key),
                plan.due.unwrap().to_string(),
            )
        };
        assert_eq!(
            planned(Some("ours")),
            (Some("9".into()), "2026-12-08T00:00:00Z".into())
        );
        assert_eq!(planned(None), planned(Some("ours")));
        assert_eq!(planned(Some("new")), (None, "2026-12-02T00:00:00Z".into()));
    }

    #[test]
    fn any_record_is_planned_for() {
        let daily = Schedule::parse("@daily", Timestamp::UNIX_EPOCH).unwrap();
        for snapshot in snapshots_with_extreme_records() {
            let plan = plan(
                std::slice::from_ref(&snapshot),
                None,
                Some(&daily),
                Timestamp::UNIX_EPOCH,
            );
            let scheduled = plan.last.filter(|last| last.trigger == Trigger::Schedule);
            if let (Some(last), Some(due)) = (scheduled, plan.due) {
                assert!(due > last.taken_at, "{due} after {last:?}");
            }
        }
    }
}
