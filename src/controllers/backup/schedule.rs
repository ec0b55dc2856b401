//! Reconciles `spec.backup`: asks for snapshots when they are due, applies retention, runs the continuous
//! backup, keeps the objects for a recovery current, and writes `status.backup`.
//!
//! The driver does not run this loop. The object, its conditions and its pause belong to the kind's
//! main controller, and this loop writes a single field of that controller's status.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::events::EventType;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::continuous::{self, Subject, Task, Wake};
use super::snapshot::Job;
use super::{BackupOwner, legacy, recovery, retention, sentence};
use crate::api::backup::schedule::Schedule;
use crate::api::backup::{Backup, BackupStatus, EtcdSnapshot, Manifest, STATUS_PERIOD, Trigger};
use crate::api::condition::{Cause, Severity};
use crate::api::reason::Reason;
use crate::api::{capi, names, non_blank};
use crate::controllers::backup::target::BackupTarget;
use crate::controllers::{Error, publish_event};
use crate::machines::provider::Providers;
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
    continuous: Option<Task>,
    recovery: recovery::Memory,
}

/// What a pass needs of the manager.
pub struct Services<'a> {
    /// Runs a task in the background.
    pub spawn: &'a (dyn Fn(Job) + Sync),
    pub wake: Wake,
    pub providers: &'a Providers,
}

/// What a pass leaves for the metrics.
pub struct BackupState {
    pub cluster: String,
    pub last: Option<Manifest>,
    pub due: Option<Timestamp>,
    pub failing: bool,
    /// The lag that the spec allows a continuous backup, if it asks for one.
    pub max_lag: Option<Duration>,
    pub continuous: Option<watch::Receiver<continuous::State>>,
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
    services: Services<'_>,
) -> Result<ScheduleOutcome, Error> {
    let now = Timestamp::now();
    let Some(object) = namespace.objects::<K>().get(name).await? else {
        *memory = Memory::default();
        return Ok(ScheduleOutcome::default());
    };
    if mark_legacy_store(namespace, &object).await {
        return Ok(ScheduleOutcome {
            requeue_after: Some(Duration::ZERO),
            state: None,
        });
    }
    let Some(observed) = observe(namespace, &object, now).await? else {
        *memory = Memory::default();
        return Ok(ScheduleOutcome::default());
    };
    memory.run_continuous(namespace, object.backup(), &observed, &services);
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
    let mut recovery_due = None;
    if let Some(formation) = observed.formation().filter(|_| spec_problem.is_none()) {
        let id = (observed.cluster.as_str(), formation);
        let update = (memory.recovery).update(namespace, id, &backup.store, services.providers);
        recovery_due = update.await;
    }
    let problem = first_problem(spec_problem.as_ref(), &observed.snapshots, memory);
    let status = status(backup, &plan, problem, memory, object.reported());
    if object.reported() != Some(&status) && !observed.is_paused {
        let patch = json!({"backup": status});
        namespace.objects().patch_status(&object, &patch).await?;
        if let Some(gap) = new_gap(object.reported(), &status) {
            publish_event(namespace, &object, EventType::Warning, "BackupGap", gap).await;
        }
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
    let status_due = memory.continuous.as_ref().map(|_| STATUS_PERIOD);
    let others = recovery_due.into_iter().chain(status_due);
    Ok(ScheduleOutcome {
        requeue_after: Some(others.fold(requeue_after, Ord::min)),
        state: Some(BackupState {
            cluster: observed.cluster.clone(),
            last: plan.last,
            due: plan.due,
            failing: status.reason.is_some(),
            max_lag: backup
                .continuous
                .as_ref()
                .map(|settings| settings.max_lag()),
            continuous: memory.continuous.as_ref().map(|task| task.state.clone()),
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
    is_restoring: bool,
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
    let waits_for = |reason| target.as_ref().is_err_and(|cause| cause.reason == reason);
    let is_paused = capi::is_paused(object, None) || waits_for(Reason::Paused);
    let is_restoring = waits_for(Reason::Restoring);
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
        is_restoring,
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

fn status(
    backup: &Backup,
    plan: &Plan,
    problem: Option<(String, String)>,
    memory: &Memory,
    reported: Option<&BackupStatus>,
) -> BackupStatus {
    let last = plan.last.as_ref();
    let (reason, message) = problem.unzip();
    let is_unencrypted = backup.store.lacks_choice_of_encryption();
    let reported = reported.and_then(|status| status.restorable.as_ref());
    let listed = (memory.continuous.as_ref()).and_then(|task| task.state.borrow().restorable());
    let restorable = match listed {
        Some(ranges) => Some(continuous::restorable(&ranges, reported)),
        None => reported.filter(|_| backup.continuous.is_some()).cloned(),
    };
    let gap = restorable.as_deref().and_then(continuous::gap_warning);
    BackupStatus {
        last_snapshot: last.map(|manifest| manifest.name.clone()),
        last_snapshot_time: last.map(|manifest| Time(manifest.taken_at)),
        next_snapshot_time: plan.due.map(Time),
        reason,
        message,
        warning: gap.or(is_unencrypted.then(|| legacy::WARNING.into())),
        restorable,
    }
}

fn new_gap(old: Option<&BackupStatus>, new: &BackupStatus) -> Option<String> {
    let gap = |status: &BackupStatus| continuous::gap_warning(status.restorable.as_ref()?);
    gap(new).filter(|new| old.and_then(gap).as_ref() != Some(new))
}

/// Returns the reason and message for `status.backup`. A problem with the spec comes before a
/// failed snapshot, and that before all else.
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
    let continuous = memory.continuous.as_ref();
    let cause = (continuous.and_then(|task| task.state.borrow().problem().cloned()))
        .or(memory.recovery.problem.clone())
        .or(memory.last_failure.clone().map(|(cause, _)| cause))?;
    Some((cause.reason.to_string(), cause.message))
}

fn failure(snapshot: &EtcdSnapshot) -> Option<(String, String)> {
    let (reason, message) = snapshot.failure()?;
    Some((
        reason.into(),
        format!("EtcdSnapshot {}: {message}", snapshot.name_any()),
    ))
}

impl Memory {
    /// Starts, replaces or ends the continuous backup's task. It runs on while a restore fences its etcd, to get the last writes.
    fn run_continuous(
        &mut self,
        namespace: &Namespace,
        backup: Option<&Backup>,
        observed: &Observed,
        services: &Services,
    ) {
        let running = self.continuous.as_ref().map(|task| &task.subject);
        let formation = observed.formation().or_else(|| {
            let running = running.filter(|_| observed.is_restoring)?;
            Some(running.formation.as_str())
        });
        let wanted = backup.zip(formation).and_then(|(backup, formation)| {
            Some(Subject {
                cluster: observed.cluster.clone(),
                formation: formation.into(),
                store: backup.store.clone(),
                settings: backup.continuous.clone()?,
            })
        });
        if wanted.as_ref() != running {
            let is_replaced = |task: &mut Task| {
                (wanted.as_ref()).is_some_and(|new| new.formation != task.subject.formation)
            };
            if let Some(task) = self.continuous.take_if(is_replaced) {
                (services.spawn)(task.wind_down());
            }
            self.continuous = wanted.map(|subject| {
                let (task, job) = Task::new(namespace, subject, services.wake.clone());
                (services.spawn)(job);
                task
            });
        }
        if let Some(task) = &mut self.continuous {
            task.note_snapshots(&observed.snapshots);
        }
    }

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
