//! Judges the record, the CAs, and what is published.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate::api::network::host_of;
use quorate::engine::record::PodEntry;
use quorate::objects::text;
use serde::Deserialize;
use serde_json::Value;

use super::{committed_cluster, fail, judge, maintenance, pods, require, restore};
use crate::model::World;
use crate::model::certificates::Trust;
use crate::model::desired::Subject;
use crate::model::etcd::Etcd;

pub fn secret(world: &mut World, secret: &Secret) {
    let name = secret.name_any();
    judge(world, super::deletion::creation);
    match name.as_str() {
        "c-etcd-record" => record(
            world,
            &serde_json::from_str(&text(secret, "record")).unwrap_or_default(),
        ),
        "c-ca" | "c-proxy" | "c-sa" => judge(world, |world| {
            require!(!has_given_keys_out(world), "rule 7", "{name} was made anew");
            Ok(())
        }),
        "c-kubeconfig" => {
            let formed =
                world.checker.committed.is_some() || world.desired.subject == Subject::External;
            judge(world, |_| {
                require!(formed, "rule 3", "the kubeconfig came before the commit");
                Ok(())
            });
            world.checker.published = true;
            world.checker.has_kubeconfig = true;
        }
        _ if name.starts_with("p-") || name == "c-etcd-ca-copy" => {}
        _ if name.starts_with("c-managed-etcd")
            || (name == "c-etcd" && world.desired.subject != Subject::Etcd) =>
        {
            let trust = Trust::new(&text(secret, "tls.key"), &text(secret, "tls.crt"));
            let peer = name.ends_with("peer");
            let rotated = world.api.get::<Secret>(&name).is_some();
            judge(world, |world| {
                let fits = if peer {
                    maintenance::peer(world, &name, &trust)
                } else {
                    maintenance::client(world, &name, &trust)
                };
                fits.map_err(|other| {
                    if rotated {
                        other
                    } else {
                        ("rule 7", format!("{name} was made anew"))
                    }
                })
            });
            if !peer {
                world.checker.trust = Some(trust);
            }
        }
        _ => {
            judge(world, |world| {
                let etcd = committed_cluster(world)
                    .ok_or(("rule 3", format!("{name} was published before the commit")))?;
                for url in text(secret, "clientUrls").split_terminator(',') {
                    let votes = etcd
                        .voters()
                        .any(|member| host_of(url).parse() == Ok(member.address));
                    require!(
                        votes,
                        "rule 9",
                        "{url} was published, and is no voter of our history"
                    );
                }
                Ok(())
            });
            world.checker.published = true;
        }
    }
}

/// Returns whether a host, a pod or the user may have the cluster's CA and the service accounts' keys.
fn has_given_keys_out(world: &World) -> bool {
    let Some(subject) = world.desired.control_plane_subject() else {
        // A hosted control plane issues its kubeconfig again.
        return world.api.all::<Deployment>().next().is_some();
    };
    world.checker.has_kubeconfig
        || world
            .checker
            .staying(subject)
            .any(|name| world.is_managed(name))
}

fn record(world: &mut World, record: &Value) {
    let switches = world.checker.restores.open && record["restore"].is_null();
    let token = record["proposal"]["id"].as_str();
    world
        .checker
        .recorded_tokens
        .extend(token.map(String::from));
    let entries = Vec::<PodEntry>::deserialize(&record["pods"]).unwrap_or_default();
    if world.api.get::<Secret>("c-etcd-record").is_some() {
        judge(world, |world| pods::entries(world, &entries));
    }
    world.pods.entries = entries;
    restore::record(world, &record["restore"]);
    let checker = &mut world.checker;
    // A restore needs a record to keep its state in, and cannot know what the lost one said.
    if checker.record_lost
        && world.script.restores > 0
        && record["clusterID"].is_null()
        && checker.published
    {
        return;
    }
    // Stacked etcd holds nothing of the user's until there is a kubeconfig.
    let forgotten = (std::mem::take(&mut checker.record_lost)
        || world.desired.subject == Subject::Stacked)
        && !checker.published;
    let Some(id) = record["clusterID"].as_str() else {
        // A commit that was lost before anyone heard of it is only a proposal again.
        match checker.committed.take() {
            Some(at) if forgotten => {
                checker.reopened = Some(at);
                world.count("etcd: formation reopened");
            }
            Some(_) => fail(
                world,
                "rule 3",
                "the record no longer says that the cluster has formed".into(),
            ),
            None => {}
        }
        return;
    };
    let named = |etcd: &Etcd| {
        format!("{:x}", etcd.id) == id
            && etcd.keys.get("/quorate/formation").map(String::as_str) == token
    };
    match (world.clusters.iter().position(named), checker.committed) {
        (None, _) => fail(
            world,
            "rule 3",
            "the record names a formation that no quorum has stored".into(),
        ),
        (Some(at), ours) if switches && Some(at) != ours => restore::switch(world, at),
        (Some(at), Some(ours)) if at != ours => {
            fail(world, "rule 9", "the record names another history".into())
        }
        (at, _) => checker.committed = at,
    }
}
