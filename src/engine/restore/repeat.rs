//! An EtcdRestore that has been carried out, and is applied again.
//!
//! A finished EtcdRestore that is deleted while it is still in Git comes back as a new object. Running that would roll the
//! live cluster back, so the record remembers each restore by its name and its source.

use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::api::condition::{Cause, Severity};
use crate::api::non_blank;
use crate::api::reason::Reason;
use crate::api::restore::{EtcdRestore, Outcome, Source};
use crate::engine::record::Record;

/// How many restores the record remembers.
pub const REMEMBERED: usize = 100;

/// One run of an EtcdRestore.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub name: String,
    pub source: Source,
}

impl Run {
    pub fn of(object: &EtcdRestore) -> Self {
        Self {
            id: object.id(),
            name: object.name_any(),
            source: object.spec.source.clone(),
        }
    }

    /// Whether both come from the same manifest. A store's Secrets and options may have been edited meanwhile.
    fn is_same_request(&self, other: &Self) -> bool {
        self.name == other.name && self.source.without_store() == other.source.without_store()
    }
}

/// Adds a run, in the place of an earlier one of the same manifest.
pub fn remember(runs: &mut Vec<Run>, run: Run) {
    runs.retain(|earlier| !earlier.is_same_request(&run));
    runs.push(run);
    runs.drain(..runs.len().saturating_sub(REMEMBERED));
}

/// Why this EtcdRestore must not run, if it repeats an earlier one and the user has not confirmed that.
///
/// The confirmation names the earlier run, so one that is left in Git allows a single repeat.
pub fn refusal(record: Option<&Record>, object: &EtcdRestore) -> Option<Cause> {
    let record = record?;
    let run = Run::of(object);
    let is_under_way = record
        .restore
        .as_ref()
        .is_some_and(|restore| restore.id == run.id);
    let is_the_last = record
        .restored
        .as_ref()
        .is_some_and(|restored| restored.id == run.id);
    if is_under_way || is_the_last || object.outcome().is_some() {
        return None;
    }
    let earlier = record
        .restores
        .iter()
        .find(|earlier| earlier.is_same_request(&run))?;
    if non_blank(&object.spec.repeat) == Some(&earlier.id) {
        return None;
    }
    let message = format!(
        "An EtcdRestore of this name and source has been carried out before, so nothing is changed. If it has only been \
         applied again, delete it. To overwrite the cluster's data once more, set spec.repeat to \"{}\".",
        earlier.id
    );
    Some(Cause::new(
        Severity::Warning,
        Reason::AlreadyRestored,
        message,
    ))
}

/// The record with a finished restore that it lacks, as it does if it was rebuilt or an earlier release wrote it.
pub fn complete<'a>(
    record: &Record,
    objects: impl Iterator<Item = &'a EtcdRestore>,
) -> Option<Record> {
    if record.cluster_id.is_none() || record.restores.len() >= REMEMBERED {
        return None;
    }
    let mut finished = objects
        .filter(|object| object.outcome() == Some(Outcome::Restored))
        .map(Run::of);
    let unknown = finished.find(|run| {
        record
            .restores
            .iter()
            .all(|known| !known.is_same_request(run))
    })?;
    let mut record = record.clone();
    remember(&mut record.restores, unknown);
    Some(record)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::restore::STAMP_ANNOTATION;

    fn restore(name: &str, uid: &str, snapshot: Value, repeat: Option<&str>) -> EtcdRestore {
        let spec =
            json!({"clusterName": "demo", "source": {"snapshot": snapshot}, "repeat": repeat});
        serde_json::from_value(json!({"metadata": {"name": name, "uid": uid}, "spec": spec}))
            .unwrap()
    }

    fn after(runs: &[&EtcdRestore]) -> Record {
        let mut record = Record::new("3.6.17".into());
        record.cluster_id = Some(7);
        runs.iter()
            .for_each(|object| remember(&mut record.restores, Run::of(object)));
        record
    }

    #[test]
    fn only_the_same_name_and_source_is_a_repeat() {
        let record = after(&[&restore("a", "1", json!({"name": "monday"}), None)]);
        let is_refused =
            |name, snapshot| refusal(Some(&record), &restore(name, "2", snapshot, None)).is_some();
        assert!(is_refused("a", json!({"name": "monday"})));
        assert!(is_refused(
            "a",
            json!({"name": "monday", "store": {"folder": {}}})
        ));
        assert!(!is_refused("a", json!({"name": "tuesday"})));
        assert!(!is_refused("b", json!({"name": "monday"})));
    }

    #[test]
    fn a_confirmation_allows_one_repeat() {
        let applied = |uid, repeat| restore("a", uid, json!({"latestOf": "demo"}), repeat);
        let first = applied("1", None);
        let second = applied("2", Some("1\n"));
        assert!(refusal(Some(&after(&[&first])), &second).is_none());
        let cause = refusal(Some(&after(&[&first, &second])), &applied("3", Some("1"))).unwrap();
        assert!(
            cause.message.ends_with(r#"set spec.repeat to "2"."#),
            "{}",
            cause.message
        );
    }

    #[test]
    fn a_restore_that_an_earlier_release_finished_is_remembered_once() {
        let mut object = restore("a", "1", json!({"name": "monday"}), None);
        object.annotations_mut().insert(
            STAMP_ANNOTATION.into(),
            r#"{"format":1,"id":"0f","outcome":"restored"}"#.into(),
        );
        let record = complete(&after(&[]), [&object].into_iter()).unwrap();
        assert_eq!(record.restores[0].id, "0f");
        assert_eq!(complete(&record, [&object].into_iter()), None);
    }
}
