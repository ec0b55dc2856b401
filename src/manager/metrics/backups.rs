//! The metrics of each cluster that has `spec.backup`.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use k8s_openapi::jiff::Timestamp;
use prometheus::core::Collector;
use prometheus::{IntGaugeVec, Opts, TextEncoder};

use crate::controllers::backup::schedule::BackupState;

/// Appended to a kind, this names the controller of that kind's backups.
pub const SUFFIX: &str = "Backup";

/// The backup state of each object, by kind, namespace and name.
type Cache = BTreeMap<[String; 3], BackupState>;

static CACHE: Mutex<Cache> = Mutex::new(BTreeMap::new());

fn cache() -> MutexGuard<'static, Cache> {
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stores an object's backup state for later scrapes, or removes it for `None`.
pub fn note(id: [String; 3], state: Option<BackupState>) {
    match state {
        Some(state) => cache().insert(id, state),
        None => cache().remove(&id),
    };
}

/// Removes an object's metrics, if `controller` is a controller of backups.
pub(super) fn forget([controller, namespace, name]: &[String; 3]) {
    if let Some(kind) = controller.strip_suffix(SUFFIX) {
        note([kind.into(), namespace.clone(), name.clone()], None);
    }
}

pub(super) fn forget_all() {
    cache().clear();
}

struct Family {
    name: &'static str,
    help: &'static str,
    value: fn(&BackupState) -> Option<i64>,
}

const FAMILIES: [Family; 7] = [
    Family {
        name: "quorate_snapshot_last_success_timestamp_seconds",
        help: "When the newest good snapshot was taken.",
        value: |state| Some(state.last.as_ref()?.taken_at.as_second()),
    },
    Family {
        name: "quorate_snapshot_last_size_bytes",
        help: "The size of the newest good snapshot in the store.",
        value: |state| state.last.as_ref()?.stored_bytes.try_into().ok(),
    },
    Family {
        name: "quorate_snapshot_due_timestamp_seconds",
        help: "When the next scheduled snapshot is or was due.",
        value: |state| Some(state.due?.as_second()),
    },
    Family {
        name: "quorate_backup_failing",
        help: "1 while status.backup gives a reason.",
        value: |state| Some(state.failing.into()),
    },
    Family {
        name: "quorate_backup_restorable_from_timestamp_seconds",
        help: "From when on a continuous backup can restore every moment.",
        value: |state| Some(last_range(state)?[0].as_second()),
    },
    Family {
        name: "quorate_backup_restorable_until_timestamp_seconds",
        help: "Until when a continuous backup can restore every moment. It is 0 if it can restore none.",
        value: |state| {
            state.max_lag?;
            Some(last_range(state).map_or(0, |[_, until]| until.as_second()))
        },
    },
    Family {
        name: "quorate_backup_max_lag_seconds",
        help: "How far a continuous backup may be behind.",
        value: |state| state.max_lag?.as_secs().try_into().ok(),
    },
];

fn last_range(state: &BackupState) -> Option<[Timestamp; 2]> {
    state.continuous.as_ref()?.borrow().restorable()?.pop()
}

pub(super) fn render(text: &mut String) -> prometheus::Result<()> {
    for family in FAMILIES {
        let gauges = IntGaugeVec::new(
            Opts::new(family.name, family.help),
            &["kind", "namespace", "name", "cluster_name"],
        )?;
        for ([kind, namespace, name], state) in cache().iter() {
            if let Some(value) = (family.value)(state) {
                gauges
                    .get_metric_with_label_values(&[kind, namespace, name, &state.cluster])?
                    .set(value);
            }
        }
        let mut collected = gauges.collect();
        collected.retain(|family| !family.get_metric().is_empty());
        TextEncoder.encode_utf8(&collected, text)?;
    }
    Ok(())
}
