//! Judges etcd's record: which cluster it names, and what it says of a restore and of pods.

use k8s_openapi::api::core::v1::Secret;
use quorate::engine::record::Record;

use super::{fail, judge, marks, pods, restore};
use crate::model::World;
use crate::model::desired::Subject;
use crate::model::etcd::Etcd;

pub(super) fn written(world: &mut World, text: &str) {
    let record: Record =
        serde_json::from_str(text).expect("the controller writes a record that can be read");
    let switches = world.checker.restores.open && record.restore.is_none();
    let proposals = record
        .proposal
        .iter()
        .chain(record.restore.iter().flat_map(|restore| &restore.target));
    world
        .checker
        .recorded_tokens
        .extend(proposals.map(|proposal| proposal.id.clone()));
    if world.api.get::<Secret>("c-etcd-record").is_some() {
        judge(world, |world| pods::entries(world, &record.pods, switches));
    }
    for entry in record
        .pods
        .iter()
        .filter(|entry| entry.data_differs.is_some())
    {
        if world
            .pods
            .entry(&entry.name)
            .is_some_and(|old| old.data_differs.is_none())
        {
            marks::wrong_data(world, &entry.name);
        }
    }
    world.pods.entries.clone_from(&record.pods);
    restore::record(world, record.restore.as_ref());

    let checker = &mut world.checker;
    // A restore needs a record to keep its state in, and cannot know what the lost one said.
    if checker.record_lost
        && world.script.restores > 0
        && record.cluster_id.is_none()
        && checker.published
    {
        return;
    }
    let was_lost = std::mem::take(&mut checker.record_lost);
    checker.has_replaced_a_record |= was_lost;
    match record.cluster_id {
        Some(id) => names_cluster(
            world,
            id,
            record.proposal.map(|proposal| proposal.id),
            switches,
        ),
        None => names_no_cluster(world, was_lost),
    }
}

/// Checks that a commit is taken back only if nobody has heard of it. It is only a proposal again then.
fn names_no_cluster(world: &mut World, was_lost: bool) {
    let is_stacked = world.etcd_subject() == Subject::Stacked;
    let checker = &mut world.checker;
    let Some(cluster) = checker.committed.take() else {
        return;
    };
    // Stacked etcd holds nothing of the user's until there is a kubeconfig.
    if (was_lost || is_stacked) && !checker.published {
        checker.reopened = Some(cluster);
        world.count("etcd: formation reopened");
    } else {
        fail(
            world,
            "rule 3",
            "the record no longer says that the cluster has formed".into(),
        );
    }
}

fn names_cluster(world: &mut World, id: u64, formation: Option<String>, switches: bool) {
    let is_named =
        |etcd: &Etcd| etcd.id == id && etcd.keys.get("/quorate/formation") == formation.as_ref();
    match (
        world.clusters.iter().position(is_named),
        world.checker.committed,
    ) {
        (None, _) => fail(
            world,
            "rule 3",
            "the record names a formation that no quorum has stored".into(),
        ),
        (Some(at), ours) if switches && Some(at) != ours => restore::switch(world, at),
        (Some(at), Some(ours)) if at != ours => {
            fail(world, "rule 9", "the record names another history".into())
        }
        (at, _) => world.checker.committed = at,
    }
}
