//! Judges the CAs, and what is published.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate::api::capi::Machine;
use quorate::api::network::host_of;
use quorate::objects::text;

use super::{committed_cluster, judge, maintenance, record, require};
use crate::model::World;
use crate::model::capi::is_deleted;
use crate::model::certificates::Trust;
use crate::model::desired::Subject;
use crate::model::hosts::{Host, Phase};

pub fn secret(world: &mut World, secret: &Secret) {
    let name = secret.name_any();
    judge(world, super::deletion::creation);
    match name.as_str() {
        "c-etcd-record" => record::written(world, &text(secret, "record")),
        "c-ca" | "c-proxy" | "c-sa" => judge(world, |world| {
            let is_rotated =
                world.checker.rotates_cluster_keys && world.api.get::<Secret>(&name).is_some();
            require!(
                is_rotated || !has_given_keys_out(world),
                "rule 7",
                "{name} was made anew"
            );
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
        // A move of etcd takes the key out of this Secret.
        "c-etcd" if text(secret, "tls.key").is_empty() && world.desired.moves => {}
        _ if name.ends_with("-link") => {
            let is_applying = |text: &str| {
                text.contains(r#""verb":"apply""#) && text.contains(r#""outcome":null"#)
            };
            let was_applying = world.secret_text(&name, "link").is_some_and(is_applying);
            if is_applying(&text(secret, "link")) && !was_applying {
                judge(world, |world| {
                    super::updates::decision(world, name.trim_end_matches("-link"))
                });
            }
        }
        _ if name.starts_with("p-") || name == "c-etcd-ca-copy" => {}
        _ if name.starts_with("c-managed-etcd")
            || (name == "c-etcd" && !text(secret, "tls.key").is_empty()) =>
        {
            let trust = Trust::new(&text(secret, "tls.key"), &text(secret, "tls.crt"));
            let peer = name.ends_with("peer");
            let rotated = world.api.get::<Secret>(&name).is_some();
            judge(world, |world| {
                require!(
                    rotated || !has_enrolled_for_a_restore(world),
                    "rule 7",
                    "{name} was made anew in a restore"
                );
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
            world.checker.ca_writes += 1;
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

/// Returns whether a restore is under way and a Machine has been sent certificates. No member list need name its host yet.
fn has_enrolled_for_a_restore(world: &World) -> bool {
    let is_enrolled = |host: &Host| {
        let stays = world
            .api
            .get::<Machine>(&host.name)
            .is_some_and(|machine| !is_deleted(machine));
        let has_certificates = matches!(host.phase, Phase::Mailbox(Some(_)) | Phase::Enrolled(_));
        stays && has_certificates
    };
    world.checker.restores.open && world.hosts.iter().any(is_enrolled)
}
