//! Where a history must end once its faults have stopped.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::DynamicObject;
use quorate::api::capi::created;
use quorate::api::control_plane::QuorateControlPlane;
use quorate::api::etcdadm_cluster::EtcdadmCluster;
use quorate::api::etcdadm_config::EtcdadmConfig;
use quorate::api::reason::Reason;
use quorate::api::restore::EtcdRestore;

use super::{
    Verdict, committed_cluster, control_plane, deletion, is_quorum, maintenance, pods, require,
    status,
};
use crate::model::World;
use crate::model::capi::{CONTROL_PLANE, ETCD, has_hook, is_deleted};
use crate::model::clients::Client;
use crate::model::desired::{Subject, TEMPLATES};
use crate::model::etcd::Etcd;
use crate::model::hosts::Host;

/// Returns whether faults have taken half the voters or their objects for good. Only a restore could help then.
pub fn is_beyond_repair(world: &World) -> bool {
    let cluster = match (world.checker.committed, world.checker.reopened) {
        (Some(cluster), _) => cluster,
        // A formation that was reopened is abandoned by itself, unless its record is lost or its last founders are healthy.
        (None, Some(cluster))
            if world.checker.record_lost || managed_voters(world, cluster) > 0 =>
        {
            cluster
        }
        _ => return false,
    };
    !is_quorum(
        managed_voters(world, cluster),
        world.clusters[cluster].voters().count(),
    )
}

/// Counts the voters that are in touch with a leader, and that the controller knows of.
fn managed_voters(world: &World, cluster: usize) -> usize {
    let etcd = &world.clusters[cluster];
    etcd.voters()
        .filter(|member| etcd.in_touch(member))
        .filter_map(|member| world.host_of(cluster, member.id))
        .filter(|host| world.is_managed(&host.name))
        .count()
}

/// Returns whether a restore may stay open. The restored cluster can be lost too, before it is whole.
fn is_excused(world: &World, restore: &EtcdRestore) -> bool {
    let conditions = restore.status.iter().flat_map(|status| &status.conditions);
    let mut messages = conditions.flat_map(|condition| &condition.message);
    is_beyond_repair(world) && messages.any(|message| message.contains("shows no quorum"))
}

pub fn check(world: &World) -> Verdict {
    if world.is_cluster_deleted() {
        return deletion::outcome_without_cluster(world);
    }
    if world.checker.owner == deletion::Owner::MadeAgain {
        return deletion::outcome_when_made_again(world);
    }
    let open = world
        .api
        .all::<EtcdRestore>()
        .find(|restore| restore.outcome().is_none() && !is_excused(world, restore));
    require!(
        open.is_none(),
        "convergence",
        "a restore has not ended: {:?}",
        open.map(|restore| &restore.status)
    );
    if is_beyond_repair(world) {
        return lost_quorum(world);
    }
    let desired = world.desired;
    is_ready(world, desired.subject)?;
    maintenance::outcome(world)?;
    if desired.subject != Subject::External {
        members(world)?;
    }
    match desired.subject {
        Subject::Etcd => etcdadm_cluster(world)?,
        Subject::Pods => return pods::outcome(world),
        Subject::Stacked | Subject::External => {}
    }
    if let Some(subject) = desired.control_plane_subject() {
        is_ready(world, subject)?;
        let object = world
            .api
            .get::<QuorateControlPlane>(CONTROL_PLANE)
            .expect("it has a status");
        control_plane::outcome(world, object, subject)?;
        machines(world, object, subject)?;
    }
    let hosts = world.api.all::<DynamicObject>().count() - usize::from(TEMPLATES);
    require!(
        hosts == world.machines().count(),
        "convergence",
        "there are {hosts} infrastructure machines"
    );
    Ok(())
}

fn is_ready(world: &World, subject: Subject) -> Verdict {
    let is_ready = status::condition(world, subject, "Ready").is_some_and(|ready| ready.is_true());
    // A hosted control plane that runs on for its workers says so in this condition.
    let is_held = world.checker.owner == deletion::Owner::Deleted
        && status::is_unready_for(world, Subject::Pods, Reason::Deleting);
    require!(
        is_ready || is_held,
        "convergence",
        "{subject:?} is not ready: {}",
        status::message(world, subject, "Ready")
    );
    Ok(())
}

/// Checks that status gives a reason for the lost quorum which is true. The manual says what to do about each reason.
fn lost_quorum(world: &World) -> Verdict {
    let checker = &world.checker;
    let subject = world.desired.subject;
    let any_host = |holds: &dyn Fn(&Host) -> bool| {
        world
            .hosts
            .iter()
            .any(|host| world.is_managed(&host.name) && holds(host))
    };
    let is_unmarked = |host: &Host| {
        host.member_ref
            .is_some_and(|(at, _)| !world.clusters[at].keys.contains_key("/quorate/formation"))
    };
    let has_wrong_data = committed_cluster(world).is_some_and(maintenance::has_wrong_data);
    // An address that another host has taken answers with that host's certificate.
    let has_reused_address = |host: &Host| {
        let enrolled_at = host
            .join_config()
            .map(|join_config| join_config.address)
            .or(host.address);
        world
            .hosts
            .iter()
            .any(|other| other.name != host.name && other.address == enrolled_at)
    };
    let truths = [
        (Reason::QuorumLost, checker.committed.is_some()),
        (Reason::EtcdUnreachable, true),
        (
            Reason::QuorumUnconfirmed,
            committed_cluster(world).is_some_and(|etcd| etcd.leader != 0),
        ),
        (Reason::RecordMissing, checker.record_lost),
        (
            Reason::CannotAdopt,
            checker.record_lost && world.script.was_run_by_etcdadm,
        ),
        (Reason::FormationKeyMissing, any_host(&is_unmarked)),
        (Reason::DataDiffers, has_wrong_data),
        (Reason::MembersRefuseManager, any_host(&has_reused_address)),
        (Reason::CallingOff, checker.restores.open),
        (Reason::WaitingForFirstQuorum, checker.committed.is_none()),
    ];
    let is_true = |(reason, holds): &(Reason, bool)| {
        *holds && status::is_unready_for(world, subject, *reason)
    };
    require!(
        truths.iter().any(is_true),
        "rule 5",
        "the quorum is lost, and status says: {}",
        status::message(world, subject, "Ready")
    );
    Ok(())
}

fn members(world: &World) -> Verdict {
    let etcd = committed_cluster(world).ok_or((
        "rule 3",
        "it is ready, and has not been committed".to_string(),
    ))?;
    let count = etcd.members.len();
    require!(
        count == world.desired.replicas,
        "convergence",
        "there are {count} members"
    );
    require!(etcd.alarms.is_empty(), "convergence", "an alarm is left");
    Ok(())
}

fn etcdadm_cluster(world: &World) -> Verdict {
    let object = world
        .api
        .get::<EtcdadmCluster>(ETCD)
        .expect("it has a status");
    let says_ready = object
        .status
        .as_ref()
        .is_some_and(|status| status.ready == Some(true));
    require!(says_ready, "convergence", "status.ready is false");
    let counts = [
        world.machines_of(Subject::Etcd).count(),
        world.api.all::<EtcdadmConfig>().count(),
    ];
    require!(
        counts == [world.desired.replicas; 2],
        "convergence",
        "Machines and configs number {counts:?}"
    );
    machines(world, object, Subject::Etcd)?;
    committed_cluster(world).map_or(Ok(()), |etcd| clients(world, etcd))
}

fn machines(world: &World, object: &impl ResourceExt, subject: Subject) -> Verdict {
    let desired = world.desired.of(subject);
    for machine in world.machines_of(subject) {
        let name = machine.name_any();
        let is_as_wanted = |host: &Host| {
            host.record.healthy_since.is_some() && host.host_spec == desired.host_spec
        };
        require!(
            world.host(&name).is_some_and(is_as_wanted),
            "convergence",
            "{name} is unhealthy or outdated"
        );
        let old = desired
            .after
            .is_some_and(|after| created(machine).as_second() < after / 1000);
        let marked = machine
            .annotations()
            .contains_key("cluster.x-k8s.io/remediate-machine");
        require!(
            !(old || marked || is_deleted(machine)),
            "convergence",
            "{name} should have gone"
        );
        let owned = machine
            .owner_references()
            .iter()
            .any(|owner| Some(&owner.uid) == object.meta().uid.as_ref());
        let hooked = has_hook(machine) == (subject != Subject::External);
        require!(
            owned && hooked,
            "convergence",
            "{name} lacks its owner or its hook"
        );
        require!(
            machine.labels().contains_key("team") == desired.respelled,
            "convergence",
            "{name} has the wrong labels"
        );
    }
    let mailbox = world
        .secrets()
        .find(|secret| secret.name_any().ends_with("-mailbox"));
    require!(
        mailbox.is_none(),
        "convergence",
        "one-time credentials are left"
    );
    Ok(())
}

fn clients(world: &World, etcd: &Etcd) -> Verdict {
    let mut urls: Vec<_> = etcd
        .members
        .iter()
        .map(|member| format!("https://{}:2379", member.address))
        .collect();
    urls.sort();
    let published = world.secret_text("c-etcd-init", "clientUrls");
    require!(
        published == Some(&urls.join(",")),
        "convergence",
        "the endpoints are {published:?}"
    );
    for name in [
        "c-etcd",
        "c-apiserver-etcd-client",
        "c-etcd-follower",
        "c-etcd-record",
    ] {
        require!(
            world.api.get::<Secret>(name).is_some(),
            "convergence",
            "Secret {name} is missing"
        );
    }
    if !world.follows() && !world.listed_endpoints().is_empty() {
        let mut listed = world.listed_endpoints().to_vec();
        listed.sort();
        require!(
            listed == urls,
            "convergence",
            "the control plane lists {listed:?}"
        );
    }
    // A Machine that knows no member is replaced through one that does, so the last ones are left to a person.
    let clients = &world.clients;
    let knows_no_address = |client: &&Client| {
        etcd.members
            .iter()
            .all(|member| !client.knows_address(member.address))
    };
    let stranded = clients.iter().filter(knows_no_address).count();
    require!(
        stranded == 0 || stranded == clients.len(),
        "convergence",
        "a control-plane Machine knows no member"
    );
    Ok(())
}
