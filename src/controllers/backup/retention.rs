//! Decides which snapshots have expired, and deletes them.

use std::collections::BTreeSet;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use crate::api::backup::{
    Backup, EtcdSnapshot, Lineage, Manifest, Retention, Trigger, UPGRADE_LABEL,
};
use crate::api::restore::EtcdRestore;
use crate::api::{capi, non_blank};
use crate::members::lineage;
use crate::objects::Namespace;
use crate::snapshots::{Archive, DeleteResult, SnapshotError};

const DEFAULT_COUNT: i32 = 10;
/// The kinds of snapshot that expire.
const EXPIRING: [Trigger; 2] = [Trigger::Schedule, Trigger::Upgrade];
/// Locks end in the order in which files were stored, so after this many the younger ones are not
/// tried.
pub(super) const MAX_LOCKED: usize = 10;

/// Deletes the expired snapshots. Only files that the store holds are counted, so one that is
/// missing or truncated does not push out a good one.
pub async fn apply(
    namespace: &Namespace,
    backup: &Backup,
    cluster: &str,
    formation: &str,
    objects: &[EtcdSnapshot],
) -> Result<(), SnapshotError> {
    let archive = Archive::open(namespace, &backup.store).await?;
    let mut stored = archive.list(Some(cluster)).await?;
    let restores = namespace.objects::<EtcdRestore>().list(&[]).await?;
    let wanted: Vec<_> = restores
        .iter()
        .flat_map(|restore| sources_of(restore, &stored))
        .cloned()
        .collect();
    for orphan in objects
        .iter()
        .filter(|snapshot| has_outlived_its_file(snapshot, backup, &stored))
    {
        namespace.objects().delete(orphan).await?;
    }
    stored.retain(|manifest| !is_kept_by_user(manifest, objects));

    let retention = backup.retention.clone().unwrap_or_default();
    let mut to_delete = expired(&stored, formation, &retention);
    if let Lineage::Formed { ancestors, .. } = lineage::read(namespace, cluster).await? {
        // An ancestor may live on elsewhere, so only what this namespace has taken of it goes.
        let inherited = expired_of_ancestors(&stored, formation, &ancestors, &retention);
        to_delete.extend(
            inherited
                .into_iter()
                .filter(|manifest| object_of(manifest, objects).is_some()),
        );
    }
    to_delete.retain(|manifest| !wanted.contains(manifest));
    to_delete.sort_by_key(|manifest| manifest.taken_at);
    delete_snapshots(namespace, &archive, &to_delete, objects).await
}

/// A user keeps a snapshot by removing its trigger label.
pub(super) fn is_kept_by_user(manifest: &Manifest, objects: &[EtcdSnapshot]) -> bool {
    object_of(manifest, objects).is_some_and(|object| object.trigger() == Trigger::Request)
}

/// Returns the EtcdSnapshot that stands for a stored snapshot.
fn object_of<'a>(manifest: &Manifest, objects: &'a [EtcdSnapshot]) -> Option<&'a EtcdSnapshot> {
    objects.iter().find(|object| {
        object
            .location()
            .is_some_and(|(_, key)| key == manifest.key)
    })
}

/// Deletes these snapshots from the store in order, each before its EtcdSnapshot.
pub(super) async fn delete_snapshots(
    namespace: &Namespace,
    archive: &Archive,
    to_delete: &[&Manifest],
    objects: &[EtcdSnapshot],
) -> Result<(), SnapshotError> {
    let mut locked = 0;
    for manifest in to_delete {
        let object = object_of(manifest, objects);
        // An upgrade that is under way would only ask for another.
        if object.is_some_and(|snapshot| snapshot.labels().contains_key(UPGRADE_LABEL)) {
            continue;
        }
        if archive.delete(&manifest.key).await? == DeleteResult::Locked {
            locked += 1;
            if locked == MAX_LOCKED {
                break;
            }
            continue;
        }
        if let Some(object) = object {
            namespace.objects().delete(object).await?;
        }
        tracing::info!(
            namespace = namespace.name,
            cluster = manifest.cluster,
            key = manifest.key,
            "deleted an expired snapshot"
        );
    }
    Ok(())
}

/// Whether an EtcdSnapshot's file has expired without it, after a crash or by a rule of the bucket.
/// It is then older than all of its kind that are left.
fn has_outlived_its_file(object: &EtcdSnapshot, backup: &Backup, stored: &[Manifest]) -> bool {
    let Some(record) = object.record() else {
        return false;
    };
    let expires =
        EXPIRING.contains(&object.trigger()) && !object.labels().contains_key(UPGRADE_LABEL);
    let gone = &record.manifest;
    let oldest_left = stored
        .iter()
        .find(|other| other.formation == gone.formation && other.trigger == gone.trigger);
    expires
        && record.store.is_same_place(&backup.store)
        && oldest_left.is_some_and(|other| other.taken_at > gone.taken_at)
}

/// Returns the snapshots that a restore may have yet to read. The restore may be another Cluster's, and
/// `latestOf` may choose any formation's newest, or with `at` any at all.
pub(super) fn sources_of<'a>(restore: &EtcdRestore, stored: &'a [Manifest]) -> Vec<&'a Manifest> {
    let (Some(source), None) = (&restore.spec.source.snapshot, restore.outcome()) else {
        return Vec::new();
    };
    let mut sources = Vec::new();
    for manifest in stored {
        let is_named = non_blank(&source.name) == Some(&manifest.name)
            || non_blank(&source.key) == Some(&manifest.key);
        let is_latest = non_blank(&source.latest_of) == Some(&manifest.cluster)
            && (source.at.is_some()
                || was_newest_of_its_formation(manifest, stored, capi::created(restore)));
        if is_named || is_latest {
            sources.push(manifest);
        }
    }
    sources
}

fn was_newest_of_its_formation(manifest: &Manifest, stored: &[Manifest], at: Timestamp) -> bool {
    let of_formation = stored
        .iter()
        .filter(|other| other.formation == manifest.formation);
    Manifest::newest(of_formation, at) == Some(manifest)
}

/// Returns the snapshots of one formation and kind, newest first. `stored` is oldest first.
fn newest_first<'a>(
    stored: &'a [Manifest],
    formation: &str,
    trigger: Trigger,
) -> Vec<&'a Manifest> {
    stored
        .iter()
        .rev()
        .filter(|manifest| manifest.formation == formation && manifest.trigger == trigger)
        .collect()
}

fn is_too_old(manifest: &Manifest, newest: &Manifest, retention: &Retention) -> bool {
    let age = newest.taken_at.duration_since(manifest.taken_at);
    retention
        .max_age_days
        .is_some_and(|days| age > SignedDuration::from_hours(24 * i64::from(days)))
}

/// Returns the expired snapshots of the present formation.
/// A cluster that was made anew, and is empty, must not push out the snapshots that it is to be
/// restored from.
fn expired<'a>(
    stored: &'a [Manifest],
    formation: &str,
    retention: &Retention,
) -> Vec<&'a Manifest> {
    let count = retention.count.unwrap_or(DEFAULT_COUNT);
    let mut expired = Vec::new();
    for trigger in EXPIRING {
        let newest_first = newest_first(stored, formation, trigger);
        let Some((newest, older)) = newest_first.split_first() else {
            continue;
        };
        for (manifest, rank) in older.iter().zip(2..) {
            if rank > count || is_too_old(manifest, newest, retention) {
                expired.push(*manifest);
            }
        }
    }
    expired
}

/// Returns the expired snapshots of the formations that restores have replaced.
/// A restore may have been a mistake, so they expire by age alone, and
/// the last of each kind stays.
fn expired_of_ancestors<'a>(
    stored: &'a [Manifest],
    formation: &str,
    ancestors: &BTreeSet<String>,
    retention: &Retention,
) -> Vec<&'a Manifest> {
    let Some(newest) = stored
        .iter()
        .rfind(|manifest| manifest.formation == formation)
    else {
        return Vec::new();
    };
    let mut expired = Vec::new();
    for ancestor in ancestors {
        for trigger in EXPIRING {
            let older = newest_first(stored, ancestor, trigger).into_iter().skip(1);
            expired.extend(older.filter(|manifest| is_too_old(manifest, newest, retention)));
        }
    }
    expired
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::backup::{
        EtcdSnapshotSpec, SNAPSHOT_RECORD_ANNOTATION, SnapshotRecord, Store, TRIGGER_LABEL,
    };
    use crate::extremes::annotation_texts;

    pub fn manifest(day: u8, trigger: &str, formation: &str) -> Manifest {
        let manifest = json!({
            "format": 1, "key": day.to_string(), "name": day.to_string(), "namespace": "n", "cluster": "demo",
            "formation": formation, "trigger": trigger, "takenAt": format!("2026-12-{day:02}T00:00:01Z"),
            "machine": "m", "etcdVersion": "3.6.17", "revision": 1, "bytes": 1, "storedBytes": 1, "sha256": "",
        });
        serde_json::from_value(manifest).unwrap()
    }

    /// Snapshots with an extreme value in each field of their annotation.
    pub fn snapshots_with_extreme_records() -> Vec<EtcdSnapshot> {
        let usual = SnapshotRecord {
            store: Store::default(),
            manifest: manifest(2, "schedule", "ours"),
        };
        let snapshot = |text| {
            let mut snapshot = EtcdSnapshot::new("a", EtcdSnapshotSpec::default());
            snapshot
                .annotations_mut()
                .insert(SNAPSHOT_RECORD_ANNOTATION.into(), text);
            snapshot
        };
        annotation_texts(&json!(usual).to_string())
            .into_iter()
            .map(snapshot)
            .collect()
    }

    #[test]
    fn no_extreme_manifest_or_retention_expires_the_newest() {
        let records: Vec<_> = snapshots_with_extreme_records()
            .iter()
            .filter_map(EtcdSnapshot::record)
            .collect();
        assert!(records.len() > 100, "{}", records.len());
        for record in records {
            let mut stored = [manifest(1, "schedule", "ours"), record.manifest];
            stored.sort_by_key(|manifest| manifest.taken_at);
            for limit in [i32::MIN, 0, 1, i32::MAX] {
                let retention = Retention {
                    count: Some(limit),
                    max_age_days: Some(limit),
                };
                assert!(
                    !expired(&stored, "ours", &retention).contains(&&stored[1]),
                    "{stored:?}"
                );
            }
        }
    }

    #[test]
    fn a_restore_wants_what_it_names_or_what_was_newest_when_it_was_made() {
        let stored = [
            (1, "schedule"),
            (2, "schedule"),
            (3, "restore"),
            (4, "schedule"),
        ];
        let stored = stored.map(|(day, trigger)| manifest(day, trigger, "ours"));
        let wanted = |snapshot| {
            let restore = json!({
                "metadata": {"creationTimestamp": "2026-12-03T12:00:00Z"},
                "spec": {"clusterName": "copy", "source": {"snapshot": snapshot}},
            });
            sources_of(&serde_json::from_value(restore).unwrap(), &stored)
                .pop()
                .map(|manifest| manifest.key.as_str())
        };
        assert_eq!(wanted(json!({"name": "1"})), Some("1"));
        assert_eq!(wanted(json!({"key": "4\n"})), Some("4"));
        assert_eq!(wanted(json!({"latestOf": "demo"})), Some("2"));
        assert_eq!(wanted(json!({"latestOf": "other"})), None);
    }

    #[test]
    fn a_namesakes_newer_snapshot_does_not_expose_the_one_that_a_restore_wants() {
        let stored = [
            manifest(1, "schedule", "ours"),
            manifest(2, "schedule", "namesake"),
        ];
        let restore = json!({
            "metadata": {"creationTimestamp": "2026-12-03T00:00:00Z"},
            "spec": {"clusterName": "demo", "source": {"snapshot": {"latestOf": "demo"}}},
        });
        assert!(
            sources_of(&serde_json::from_value(restore).unwrap(), &stored).contains(&&stored[0])
        );
    }

    #[test]
    fn an_ancestors_snapshots_expire_by_age_alone_and_its_last_stays() {
        let stored = [
            manifest(1, "schedule", "namesake"),
            manifest(2, "schedule", "namesake"),
            manifest(3, "request", "ancestor"),
            manifest(4, "schedule", "ancestor"),
            manifest(5, "schedule", "ancestor"),
            manifest(6, "schedule", "ancestor"),
            manifest(7, "restore", "ancestor"),
            manifest(20, "schedule", "ours"),
        ];
        let gone = |formation, max_age_days| {
            let retention = Retention {
                count: Some(1),
                max_age_days,
            };
            let expired =
                expired_of_ancestors(&stored, formation, &["ancestor".into()].into(), &retention);
            expired
                .iter()
                .map(|manifest| manifest.key.as_str())
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(gone("ours", None), "");
        assert_eq!(gone("ours", Some(15)), "4");
        assert_eq!(gone("ours", Some(1)), "5 4");
        assert_eq!(gone("one without a snapshot", Some(1)), "");
    }

    #[test]
    fn an_object_goes_after_its_file_only_if_that_was_the_oldest_in_this_store() {
        let backup: Backup = serde_json::from_value(json!({"store": {"folder": {}}})).unwrap();
        let stored = [
            manifest(2, "schedule", "ours"),
            manifest(4, "schedule", "ours"),
        ];
        let goes = |day, label: &str, folder| {
            let mut record = json!(manifest(day, "schedule", "ours"));
            record["store"] = json!({"folder": folder});
            let annotations = json!({SNAPSHOT_RECORD_ANNOTATION: record.to_string()});
            let metadata = json!({"labels": {TRIGGER_LABEL: label}, "annotations": annotations});
            let object = serde_json::from_value(
                json!({"metadata": metadata, "spec": {"clusterName": "demo"}}),
            );
            has_outlived_its_file(&object.unwrap(), &backup, &stored)
        };
        assert!(goes(1, "schedule", json!({})));
        assert!(!goes(2, "schedule", json!({})) && !goes(3, "schedule", json!({})));
        assert!(!goes(1, "kept", json!({})) && !goes(1, "schedule", json!({"path": "other"})));
    }

    #[test]
    fn only_our_own_go_and_never_the_newest_of_a_kind() {
        let stored = [
            manifest(1, "schedule", "earlier"),
            manifest(2, "schedule", "earlier"),
            manifest(2, "restore", "ours"),
            manifest(3, "restore", "ours"),
            manifest(3, "request", "ours"),
            manifest(4, "upgrade", "ours"),
            manifest(5, "upgrade", "ours"),
            manifest(6, "schedule", "ours"),
            manifest(20, "schedule", "ours"),
            manifest(21, "schedule", "ours"),
            manifest(22, "request", "ours"),
        ];
        let gone = |count, max_age_days| {
            let expired = expired(
                &stored,
                "ours",
                &Retention {
                    count,
                    max_age_days,
                },
            );
            expired
                .iter()
                .map(|manifest| manifest.key.as_str())
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(gone(None, None), "");
        assert_eq!(gone(Some(2), None), "6");
        assert_eq!(gone(None, Some(1)), "6");
        assert_eq!(gone(Some(1), None), "20 6 4");
        assert_eq!(gone(Some(0), Some(0)), "20 6 4");
    }
}
