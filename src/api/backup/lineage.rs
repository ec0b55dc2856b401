//! Decides which snapshot `latestOf` means. Clusters of the same name share a folder in a store, so
//! the name alone is not enough.

use std::collections::BTreeSet;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::Manifest;

/// How long after a restore has fixed its revision the old cluster may still store snapshots.
const RESTORE_TIME: SignedDuration = SignedDuration::from_hours(24);

/// What the management cluster knows about the etcd formations of one Cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Lineage {
    /// The Cluster has an etcd.
    Formed {
        formation: String,
        /// The formations that restores have replaced.
        ancestors: BTreeSet<String>,
        /// The time of the last restore's switch. Anything that an ancestor has stored since then
        /// is another cluster's data.
        restored_at: Option<Timestamp>,
    },
    /// The Cluster is gone, is new, or has lost its record.
    Unformed {
        /// The formations that the Cluster's EtcdSnapshots name.
        recorded: BTreeSet<String>,
    },
    /// The user has chosen this formation, by naming one of its snapshots.
    Chosen(String),
}

/// Why `latestOf` cannot tell which snapshot is meant.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum AmbiguousSnapshot {
    #[error(
        "the store has no snapshot of the etcd that this Cluster has now. The newest, {0}, is of another Cluster of the \
         same name. Name it as the key if it is the one that you want"
    )]
    OtherCluster(String),
    #[error(
        "the store has snapshots of Clusters of this name in namespace {0} and in {1}, so name a key"
    )]
    Namespaces(String, String),
    #[error(
        "two Clusters of this name have stored snapshots by turns, such as {0} and {1}, so name a key"
    )]
    Alternating(String, String),
    #[error(
        "the newest snapshot, {0}, is not of the etcd that took {1} in this namespace, so name a key"
    )]
    Unrecorded(String, String),
    #[error(
        "the newest snapshot, {0}, is of another Cluster than {1}, or of one that was made anew, so name one of these as the key"
    )]
    Recreated(String, String),
}

impl Lineage {
    /// Returns the lineage of a Cluster that is known only from its store.
    pub fn unknown() -> Self {
        Self::Unformed {
            recorded: BTreeSet::new(),
        }
    }

    /// Whether a formation may be one of the Cluster's own.
    pub fn includes(&self, other: &str) -> bool {
        match self {
            Self::Formed {
                formation,
                ancestors,
                ..
            } => formation == other || ancestors.contains(other),
            Self::Unformed { .. } => true,
            Self::Chosen(formation) => formation == other,
        }
    }

    /// Returns the newest snapshot that the Cluster had taken by the time `by`. `stored` holds the
    /// snapshots of all Clusters of that name, oldest first.
    pub fn latest<'a>(
        &self,
        stored: &'a [Manifest],
        by: Timestamp,
    ) -> Result<Option<&'a Manifest>, AmbiguousSnapshot> {
        let Some(newest_of_any) = Manifest::newest(stored.iter(), by) else {
            return Ok(None);
        };
        let newest = match self {
            Self::Formed {
                formation,
                ancestors,
                restored_at,
            } => {
                let own = Manifest::newest(
                    stored
                        .iter()
                        .filter(|manifest| manifest.formation == *formation),
                    by,
                );
                let of_ancestors = stored
                    .iter()
                    .filter(|manifest| ancestors.contains(&manifest.formation));
                let inherited = Manifest::newest(of_ancestors, by.min(restored_at.unwrap_or(by)));
                own.or(inherited)
                    .ok_or_else(|| AmbiguousSnapshot::OtherCluster(newest_of_any.key.clone()))?
            }
            Self::Chosen(formation) => {
                let own = stored.iter().filter(|one| one.formation == *formation);
                return Ok(Manifest::newest(own, by));
            }
            Self::Unformed { recorded } => {
                check_for_other_clusters(stored, newest_of_any, recorded)?;
                newest_of_any
            }
        };
        match predecessor_with_more_data(stored, newest) {
            Some(earlier) => Err(AmbiguousSnapshot::Recreated(
                newest.key.clone(),
                earlier.key.clone(),
            )),
            None => Ok(Some(newest)),
        }
    }
}

/// Looks for signs that the snapshots are those of several Clusters, when there is no formation to
/// tell them apart by.
fn check_for_other_clusters(
    stored: &[Manifest],
    newest: &Manifest,
    recorded: &BTreeSet<String>,
) -> Result<(), AmbiguousSnapshot> {
    if let Some(other) = stored
        .iter()
        .find(|manifest| manifest.namespace != newest.namespace)
    {
        return Err(AmbiguousSnapshot::Namespaces(
            newest.namespace.clone(),
            other.namespace.clone(),
        ));
    }
    // A single Cluster never returns to a formation that it has left.
    let mut ended = BTreeSet::new();
    for (earlier, later) in stored.iter().zip(stored.iter().skip(1)) {
        if ended.contains(&later.formation) {
            return Err(AmbiguousSnapshot::Alternating(
                earlier.key.clone(),
                later.key.clone(),
            ));
        }
        if earlier.formation != later.formation {
            ended.insert(&earlier.formation);
        }
    }
    if recorded.contains(&newest.formation) {
        return Ok(());
    }
    if let Some(ours) = stored
        .iter()
        .rfind(|manifest| recorded.contains(&manifest.formation))
    {
        return Err(AmbiguousSnapshot::Unrecorded(
            newest.key.clone(),
            ours.key.clone(),
        ));
    }
    // A restore raises the revision past its time in microseconds. Any other successor may be a
    // namesake that has gone on after our Cluster was lost, and whose retention has since removed
    // the snapshots that took turns with ours.
    let predecessor = stored.iter().rfind(|manifest| {
        manifest.formation != newest.formation && manifest.taken_at <= newest.taken_at
    });
    if let Some(predecessor) = predecessor {
        let lowest_restored_revision =
            predecessor.taken_at.as_microsecond() - RESTORE_TIME.as_micros() as i64;
        if newest.revision < lowest_restored_revision {
            return Err(AmbiguousSnapshot::Recreated(
                newest.key.clone(),
                predecessor.key.clone(),
            ));
        }
    }
    Ok(())
}

/// Returns a snapshot of an earlier formation that has a higher revision than `newest`. A restore
/// raises the revision, so only a cluster that was recreated empty falls behind its predecessor. A
/// formation that went on storing snapshots alongside that of `newest` is not a predecessor.
fn predecessor_with_more_data<'a>(
    stored: &'a [Manifest],
    newest: &Manifest,
) -> Option<&'a Manifest> {
    let first = stored
        .iter()
        .position(|manifest| manifest.formation == newest.formation)?;
    let (before, since) = stored.split_at(first);
    let has_ended = |formation: &str| since.iter().all(|manifest| manifest.formation != formation);
    before
        .iter()
        .rfind(|manifest| manifest.revision > newest.revision && has_ended(&manifest.formation))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn time(second: usize) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second as i64).unwrap()
    }

    fn formations(letters: &str) -> BTreeSet<String> {
        letters.chars().map(String::from).collect()
    }

    fn formed(formation: &str, ancestors: &str, restored_at: Option<usize>) -> Lineage {
        let ancestors = formations(ancestors);
        Lineage::Formed {
            formation: formation.into(),
            ancestors,
            restored_at: restored_at.map(time),
        }
    }

    fn unformed(recorded: &str) -> Lineage {
        Lineage::Unformed {
            recorded: formations(recorded),
        }
    }

    /// Runs `Lineage::latest` on a store. Each word of `store` is a snapshot's key: a letter for
    /// its formation, and then its revision. The snapshots are a second apart.
    fn latest(lineage: &Lineage, store: &str) -> Result<String, AmbiguousSnapshot> {
        let manifest = |(second, key): (usize, &str)| {
            let revision: i64 = key[1..].parse().unwrap();
            let manifest = json!({
                "format": 1, "key": key, "name": key, "namespace": "n", "cluster": "demo", "formation": key[..1],
                "trigger": "schedule", "takenAt": time(second), "machine": "m", "etcdVersion": "3.6.17",
                "revision": revision, "bytes": 1, "storedBytes": 1, "sha256": "",
            });
            serde_json::from_value(manifest).unwrap()
        };
        let stored: Vec<Manifest> = store.split(' ').enumerate().map(manifest).collect();
        Ok(lineage
            .latest(&stored, Timestamp::MAX)?
            .unwrap()
            .key
            .clone())
    }

    #[test]
    fn a_cluster_with_an_etcd_gets_its_own_snapshot_however_busy_a_namesake_is() {
        let ours = formed("a", "", None);
        assert_eq!(latest(&ours, "a1 a2 x900"), Ok("a2".into()));
        assert_eq!(latest(&ours, "x800 a1 x900 a2"), Ok("a2".into()));
        assert_eq!(
            latest(&ours, "x800 x900"),
            Err(AmbiguousSnapshot::OtherCluster("x900".into()))
        );
    }

    #[test]
    fn a_restored_cluster_falls_back_on_what_its_ancestors_stored_before_the_restore() {
        let restored = formed("b", "a", Some(1));
        assert_eq!(latest(&restored, "a1 a2 x900"), Ok("a2".into()));
        assert_eq!(latest(&restored, "a1 a2 a3"), Ok("a2".into()));
        assert_eq!(latest(&restored, "a1 a2 b500 a3"), Ok("b500".into()));
    }

    #[test]
    fn a_cluster_that_was_made_anew_is_not_restored_to_its_own_emptiness() {
        for lineage in [
            formed("b", "", None),
            formed("c", "b", Some(9)),
            unformed(""),
        ] {
            assert_eq!(
                latest(&lineage, "a500 b2"),
                Err(AmbiguousSnapshot::Recreated("b2".into(), "a500".into()))
            );
        }
    }

    #[test]
    fn without_an_etcd_any_sign_of_two_clusters_is_refused() {
        let restored = "b1800000001000000";
        assert_eq!(
            latest(&unformed(""), &format!("a1 a2 {restored}")),
            Ok(restored.into())
        );
        assert_eq!(
            latest(&unformed(""), "a1 a2 x500 x501"),
            Err(AmbiguousSnapshot::Recreated("x501".into(), "a2".into()))
        );
        assert_eq!(latest(&unformed("x"), "a1 a2 x500 x501"), Ok("x501".into()));
        assert_eq!(latest(&unformed("z"), "a1 a2"), Ok("a2".into()));
        assert_eq!(
            latest(&unformed(""), "a1 x800 a2 x900"),
            Err(AmbiguousSnapshot::Alternating("x800".into(), "a2".into()))
        );
        assert_eq!(
            latest(&unformed("a"), "a1 a2 x900"),
            Err(AmbiguousSnapshot::Unrecorded("x900".into(), "a2".into()))
        );
    }
}
