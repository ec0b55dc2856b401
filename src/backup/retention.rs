//! Which snapshots go.

use k8s_openapi::jiff::SignedDuration;
use kube::ResourceExt;

use crate::api::backup::{Backup, EtcdSnapshot, Manifest, Retention, Trigger, UPGRADE_LABEL};
use crate::api::restore::EtcdRestore;
use crate::api::{capi, given};
use crate::objects::Namespace;
use crate::snapshots::{Archive, SnapshotError};

const DEFAULT_COUNT: i32 = 10;

/// It goes by what the store holds, so a file that has gone or been cut short takes no other's place.
pub async fn apply(
    namespace: &Namespace,
    backup: &Backup,
    [cluster, formation]: [&str; 2],
    objects: &[EtcdSnapshot],
) -> Result<(), SnapshotError> {
    let archive = Archive::open(namespace, &backup.store).await?;
    let object = |key: &str| objects.iter().find(|it| it.location().is_some_and(|location| location.1 == key));
    let mut stored = archive.list(Some(cluster)).await?;
    let restores = namespace.objects::<EtcdRestore>().list(&[]).await?;
    let wanted: Vec<_> = restores.iter().filter_map(|restore| source_of(restore, &stored)).cloned().collect();
    // Its label was taken off to keep it.
    stored.retain(|it| object(&it.key).is_none_or(|object| object.trigger() != Trigger::Request));
    for manifest in expired(&stored, formation, &backup.retention.clone().unwrap_or_default()) {
        if wanted.contains(manifest) {
            continue;
        }
        if let Some(object) = object(&manifest.key) {
            // Its upgrade is under way, and would only ask for another.
            if object.labels().contains_key(UPGRADE_LABEL) {
                continue;
            }
            namespace.objects().delete(object).await?;
        }
        archive.delete(&manifest.key).await?;
        tracing::info!(namespace = namespace.name, cluster, key = manifest.key, "deleted an expired snapshot");
    }
    Ok(())
}

/// The snapshot that a restore has yet to read. The restore may be another Cluster's.
fn source_of<'a>(restore: &EtcdRestore, stored: &'a [Manifest]) -> Option<&'a Manifest> {
    let source = restore.spec.source.snapshot.as_ref().filter(|_| restore.outcome().is_none())?;
    let named = |it: &&Manifest| given(&source.name) == Some(&it.name) || given(&source.key) == Some(&it.key);
    let latest = Manifest::newest(stored, capi::created(restore));
    stored.iter().find(named).or(latest.filter(|it| given(&source.latest_of) == Some(&it.cluster)))
}

/// `stored` is oldest first. Another formation's are never touched: a cluster that was made anew, and is empty, must not push
/// out the snapshots that it is to be restored from.
fn expired<'a>(stored: &'a [Manifest], formation: &str, retention: &Retention) -> Vec<&'a Manifest> {
    let count = retention.count.unwrap_or(DEFAULT_COUNT);
    let max_age = retention.max_age_days.map(|days| SignedDuration::from_hours(24 * i64::from(days)));
    let of = |trigger| {
        let mut older = stored.iter().rev().filter(move |it| it.formation == formation && it.trigger == trigger);
        let newest = older.next().map(|it| it.taken_at).unwrap_or_default();
        let stale = move |it: &Manifest| max_age.is_some_and(|age| newest.duration_since(it.taken_at) > age);
        older.zip(2..).filter(move |(it, place)| *place > count || stale(it)).map(|(it, _)| it)
    };
    of(Trigger::Schedule).chain(of(Trigger::Upgrade)).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;

    pub fn manifest(day: u8, trigger: &str, formation: &str) -> Manifest {
        let it = json!({
            "format": 1, "key": day.to_string(), "name": day.to_string(), "namespace": "n", "cluster": "demo",
            "formation": formation, "trigger": trigger, "takenAt": format!("2026-12-{day:02}T00:00:01Z"),
            "machine": "m", "etcdVersion": "3.6.17", "revision": 1, "bytes": 1, "storedBytes": 1, "sha256": "",
        });
        serde_json::from_value(it).unwrap()
    }

    #[test]
    fn a_restore_wants_what_it_names_or_what_was_newest_when_it_was_made() {
        let stored = [(1, "schedule"), (2, "schedule"), (3, "restore"), (4, "schedule")];
        let stored = stored.map(|(day, trigger)| manifest(day, trigger, "ours"));
        let wanted = |snapshot| {
            let restore = json!({
                "metadata": {"creationTimestamp": "2026-12-03T12:00:00Z"},
                "spec": {"clusterName": "copy", "source": {"snapshot": snapshot}},
            });
            source_of(&serde_json::from_value(restore).unwrap(), &stored).map(|it| it.key.as_str())
        };
        assert_eq!(wanted(json!({"name": "1"})), Some("1"));
        assert_eq!(wanted(json!({"key": "4\n"})), Some("4"));
        assert_eq!(wanted(json!({"latestOf": "demo"})), Some("2"));
        assert_eq!(wanted(json!({"latestOf": "other"})), None);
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
            let expired = expired(&stored, "ours", &Retention { count, max_age_days });
            expired.iter().map(|it| it.key.as_str()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(gone(None, None), "");
        assert_eq!(gone(Some(2), None), "6");
        assert_eq!(gone(None, Some(1)), "6");
        assert_eq!(gone(Some(1), None), "20 6 4");
        assert_eq!(gone(Some(0), Some(0)), "20 6 4");
    }
}
