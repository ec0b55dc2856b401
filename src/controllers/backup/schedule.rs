//! Reconciles `spec.backup`: asks for snapshots when they are due, applies retention, and writes
//! `status.backup`.
//!
//! The driver does not run this loop. The object, its conditions and its pause belong to the kind's
//! main controller, and this loop writes a single field of that controller's status.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::{BackupOwner, legacy, retention, sentence};
use crate::api::backup::schedule::Schedule;
use crate::api::backup::{Backup, BackupStatus, EtcdSnapshot, Manifest, Trigger};
use crate::api::condition::{Cause, Severity};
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

/// What a pass leaves for the manager.
#[derive(Default)]
pub struct ScheduleOutcome {
    /// When the next pass is needed, if no watch asks for one sooner.
    pub requeue_after: Option<Duration>,
    /// The state for the metrics. It is absent if the object has no backups.
    pub state: Option<BackupState>,
}

pub async fn reconcile<K: BackupOwner>(
    namespace: &Namespace,
    memory: &mut Memory,
    name: &str,
) -> Result<ScheduleOutcome, Error> {
    let now = Timestamp::now();
    let Some(object) = namespace.objects::<K>().get(name).await? else {
        return Ok(ScheduleOutcome::default());
    };
    if mark_legacy_store(namespace, &object).await {
        return Ok(ScheduleOutcome {
            requeue_after: Some(Duration::ZERO),
            state: None,
        });
    }
    let Some(observed) = observe(namespace, &object, now).await? else {
        return Ok(ScheduleOutcome::default());
    };
    let plan = plan(
        &observed.snapshots,
        observed.formation(),
        observed
            .schedule
            .as_ref()
            .and_then(|parsed| parsed.as_ref().ok()),
        capi::created(&object),
    );
    apply_schedule(namespace, &observed, &plan, now).await?;
    let Some(backup) = object.backup() else {
        clean_up(namespace, &object, &observed.snapshots).await?;
        return Ok(ScheduleOutcome::default());
    };
    if let Some(formation) = observed.formation()
        && let Some(last) = &plan.last
    {
        memory
            .prune(namespace, backup, &observed, formation, &last.key)
            .await;
    }

    let spec_problem = check_spec(namespace, backup, &observed).await?;
    let problem = first_problem(spec_problem.as_ref(), &observed.snapshots, memory);
    let status = status(backup, &plan, problem);
    if object.reported() != Some(&status) && !observed.is_paused {
        let patch = json!({"backup": status});
        namespace.objects().patch_status(&object, &patch).await?;
    }

    let until_due = plan
        .due
        .and_then(|due| Duration::try_from(due.duration_since(now)).ok());
    let mut requeue_after = until_due.unwrap_or(Duration::MAX);
    if !observed.is_paused && (spec_problem.is_some() || observed.target.is_none()) {
        requeue_after = requeue_after.min(POLL_PERIOD);
    }
    if memory.last_failure.is_some() {
        requeue_after = requeue_after.min(RETENTION_TIMEOUT);
    }
    Ok(ScheduleOutcome {
        requeue_after: Some(requeue_after),
        state: Some(BackupState {
            cluster: observed.cluster.clone(),
            last: plan.last,
            due: plan.due,
            failing: status.reason.is_some(),
        }),
    })
}

/// Marks the store if it has no choice of encryption, and returns whether that changed the object.
async fn mark_legacy_store<K: BackupOwner>(namespace: &Namespace, object: &K) -> bool {
    let Some(backup) = object.backup_in_spec() else {
        return false;
    };
    if capi::is_paused(object, None) {
        return false;
    }
    legacy::mark(
        namespace,
        object,
        &backup.store,
        |store| json!({"backup": {"store": store}}),
    )
    .await
}

struct Observed {
    /// The name of the Cluster.
    cluster: String,
    /// The Cluster's etcd, if this object runs it and it is ready to be copied.
    target: Option<BackupTarget>,
    is_paused: bool,
    snapshots: Vec<EtcdSnapshot>,
    /// The spec's schedule if it has one, or why that cannot be parsed.
    schedule: Option<Result<Schedule, String>>,
}

impl Observed {
    fn formation(&self) -> Option<&str> {
        Some(&self.target.as_ref()?.identity.formation_id)
    }
}

/// Reads what the plan needs. Returns `None` for an object that has no Cluster, or that neither has
/// nor had backups.
async fn observe<K: BackupOwner>(
    namespace: &Namespace,
    object: &K,
    now: Timestamp,
) -> Result<Option<Observed>, Error> {
    if object.backup().is_none() && object.reported().is_none() {
        return Ok(None);
    }
    let Some(cluster) = capi::cluster_name(object) else {
        return Ok(None);
    };
    let target = BackupTarget::find(namespace, cluster).await?;
    let is_paused = capi::is_paused(object, None)
        || target
            .as_ref()
            .is_err_and(|cause| cause.reason == Reason::Paused);
    let target = target
        .ok()
        .filter(|target| Some(&target.owner.reference.uid) == object.meta().uid.as_ref());
    let snapshots = namespace
        .objects()
        .list(&[(names::CLUSTER_NAME_LABEL, Some(cluster))])
        .await?;
    let schedule = object
        .backup()
        .and_then(|backup| non_blank(&backup.schedule));
    Ok(Some(Observed {
        cluster: cluster.into(),
        target,
        is_paused,
        snapshots,
        schedule: schedule.map(|text| Schedule::parse(text, now).map_err(sentence)),
    }))
}

/// Creates the snapshot that is due, or deletes a failing one whose schedule has been removed.
async fn apply_schedule(
    namespace: &Namespace,
    observed: &Observed,
    plan: &Plan<'_>,
    now: Timestamp,
) -> Result<(), Error> {
    let Some(target) = &observed.target else {
        return Ok(());
    };
    let api = namespace.objects::<EtcdSnapshot>();
    if let Some(outstanding) = plan.outstanding {
        if observed.schedule.is_none() && outstanding.failure().is_some() {
            api.delete(outstanding).await?;
        }
    } else if plan.due.is_some_and(|due| due <= now) {
        let labels = target.owner.labels.clone();
        let owner = &target.owner.reference;
        let snapshot = EtcdSnapshot::triggered(Trigger::Schedule, labels, owner, now);
        api.create(&snapshot).await?;
    }
    Ok(())
}

/// Follows the removal of `spec.backup`. It deletes the snapshots that Quorate has asked for and not
/// taken, and removes `status.backup`.
async fn clean_up<K: BackupOwner>(
    namespace: &Namespace,
    object: &K,
    snapshots: &[EtcdSnapshot],
) -> Result<(), Error> {
    for snapshot in snapshots {
        if snapshot.trigger() != Trigger::Request && snapshot.record().is_none() {
            namespace.objects().delete(snapshot).await?;
        }
    }
    let patch = json!({"backup": null});
    Ok(namespace.objects().patch_status(object, &patch).await?)
}

/// Returns why the schedule or the store cannot be used.
async fn check_spec(
    namespace: &Namespace,
    backup: &Backup,
    observed: &Observed,
) -> Result<Option<Cause>, Error> {
    if let Some(Err(message)) = &observed.schedule {
        let cause = Cause::new(Severity::Error, Reason::InvalidSchedule, message);
        return Ok(Some(cause));
    }
    match Archive::open(namespace, &backup.store).await {
        Ok(_) => Ok(None),
        Err(SnapshotError::Api(error)) => Err(error.into()),
        Err(error) => Ok(Some(error.into())),
    }
}

fn status(backup: &Backup, plan: &Plan, problem: Option<(String, String)>) -> BackupStatus {
    let last = plan.last.as_ref();
    let (reason, message) = problem.unzip();
    let is_unencrypted = backup.store.lacks_choice_of_encryption();
    BackupStatus {
        last_snapshot: last.map(|manifest| manifest.name.clone()),
        last_snapshot_time: last.map(|manifest| Time(manifest.taken_at)),
        next_snapshot_time: plan.due.map(Time),
        reason,
        message,
        warning: is_unencrypted.then(|| legacy::WARNING.into()),
    }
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
        observed: &Observed,
        formation: &str,
        newest: &str,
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
        let Observed {
            cluster, snapshots, ..
        } = observed;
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
    use crate::api::backup::{EtcdSnapshotSpec, SNAPSHOT_RECORD_ANNOTATION, SnapshotRecord, Store};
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
                .insert(SNAPSHOT_RECORD_ANNOTATION.into(), json!(record).to_string());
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
