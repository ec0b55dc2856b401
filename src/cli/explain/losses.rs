//! What a restore would do to the keys that have been written since its moment, as far as a continuous backup has them.

use std::collections::BTreeMap;

use bytes::Bytes;
use tokio::task::spawn_blocking;

use crate::api::backup::Store;
use crate::etcd::history::Event;
use crate::objects::Namespace;
use crate::snapshots::changes::{History, Point};
use crate::snapshots::{Archive, SnapshotError};
use crate::transfer::job::SnapshotSelector;

/// How many groups of keys are named for each fate.
const MAX_GROUPS: usize = 8;

/// Returns the lines of the report.
pub async fn describe(
    namespace: &Namespace,
    store: &Store,
    selector: SnapshotSelector,
) -> Result<Vec<String>, SnapshotError> {
    let archive = Archive::open(namespace, store).await?;
    let (history, point) = match selector {
        SnapshotSelector::Moment(history, at) => {
            let located = archive.locate_selected(&history, at).await?;
            (located.history, located.point)
        }
        SnapshotSelector::Key(key) => {
            let Some(manifest) = archive.manifest(&key).await? else {
                return Ok(vec![
                    "Every write since that snapshot would be lost.".into(),
                ]);
            };
            let id = (manifest.cluster.as_str(), manifest.formation.as_str());
            let history = archive.history(id, &[]).await?;
            (history, Point::of_snapshot(&manifest))
        }
    };
    spawn_blocking(move || losses(&archive, &history, point)).await?
}

fn losses(
    archive: &Archive,
    history: &History,
    point: Point,
) -> Result<Vec<String>, SnapshotError> {
    let mut lines = vec![format!(
        "The data would be that of {point}. Every later write would be lost."
    )];
    let Some(end) = history
        .chain_after(point.revision)
        .last()
        .map(Point::end_of)
    else {
        return Ok(lines);
    };
    let mut keys = Keys::default();
    archive.read_revisions(history, point, end.revision, |revision| {
        revision.events.iter().for_each(|event| keys.add(event));
        Ok::<_, SnapshotError>(())
    })?;
    let count = end.revision - point.revision;
    lines.push(format!(
        "The store has {count} later revisions without a gap or a restore, up to {end}."
    ));
    lines.extend(keys.lines());
    Ok(lines)
}

/// For each key, whether it existed at the restore's moment, and whether it exists now.
#[derive(Default)]
struct Keys(BTreeMap<Bytes, (bool, bool)>);

impl Keys {
    fn add(&mut self, event: &Event) {
        // A copy, since the event's key holds its whole segment in memory.
        let key = Bytes::copy_from_slice(&event.kv.key);
        let (_, exists) = self.0.entry(key).or_insert((!event.is_creation(), true));
        *exists = !event.is_deletion;
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        let fates = [
            ((false, true), "Keys that would be gone"),
            ((true, true), "Keys that would get their earlier values"),
            ((true, false), "Keys that would be back"),
        ];
        fates.into_iter().filter_map(|(fate, lead)| {
            let mut groups = BTreeMap::<_, usize>::new();
            for (key, _) in self.0.iter().filter(|(_, own)| **own == fate) {
                *groups.entry(group_of(key)).or_default() += 1;
            }
            let total: usize = groups.values().sum();
            let mut groups = Vec::from_iter(groups);
            groups.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
            let named = groups.iter().take(MAX_GROUPS);
            let mut named: Vec<_> = named
                .map(|(name, count)| format!("{count} in {name}"))
                .collect();
            named.extend((groups.len() > MAX_GROUPS).then(|| "and others".into()));
            (total > 0).then(|| format!("{lead}: {total} ({}).", named.join(", ")))
        })
    }
}

/// Returns a key's first two folders, which in Kubernetes name the resource.
fn group_of(key: &[u8]) -> String {
    let slashes = key.iter().enumerate().filter(|(_, byte)| **byte == b'/');
    let end = slashes.take(3).last().map_or(key.len(), |(at, _)| at + 1);
    String::from_utf8_lossy(&key[..end]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_counts_once_by_its_first_change_and_its_last() {
        let mut keys = Keys::default();
        // A deletion has version 0, and a creation version 1.
        for (key, versions) in [
            ("/registry/pods/a/new", &[1, 2][..]),
            ("/registry/pods/a/brief", &[1, 0]),
            ("/registry/secrets/a/deleted", &[5, 0]),
            ("/registry/secrets/b/deleted", &[0]),
            ("/registry/leases/a/anew", &[0, 1]),
        ] {
            for version in versions {
                let mut event = Event::default();
                (event.kv.key, event.kv.version) = (key.into(), *version);
                event.is_deletion = *version == 0;
                keys.add(&event);
            }
        }
        let expected = [
            "Keys that would be gone: 1 (1 in /registry/pods/).",
            "Keys that would get their earlier values: 1 (1 in /registry/leases/).",
            "Keys that would be back: 2 (2 in /registry/secrets/).",
        ];
        assert_eq!(Vec::from_iter(keys.lines()), expected);
    }
}
