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
    restore, status,
};
use crate::model::World;
use crate::model::capi::{CONTROL_PLANE, ETCD, has_hook, is_deleted};
use crate::model::clients::Client;
use crate::model::desired::{Subject, TEMPLATES};
use crate::model::etcd::{Etcd, Member};
use crate::model::hosts::{Defect, Host};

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

/// Counts the voters that the controller knows of, and that still have their data and their address. It is up to the
/// controller to have those run.
fn managed_voters(world: &World, cluster: usize) -> usize {
    world.clusters[cluster]
        .voters()
        .filter_map(|member| Some((member, world.host_of(cluster, member.id)?)))
        .filter(|(member, host)| {
            world.is_managed(&host.name) && !host.destroyed && can_be_started(world, host, member)
        })
        .count()
}

fn can_be_started(world: &World, host: &Host, member: &Member) -> bool {
    if host.subject != Subject::Pods {
        return host.address == Some(member.address);
    }
    // Without the record, the controller cannot make a member's objects again.
    member.running
        || (!world.checker.record_lost
            && world.can_mount(host)
            && host.defect != Some(Defect::EtcdFails))
}

/// Returns whether a restore may stay open. The restored cluster can be lost too, before it is whole.
fn is_excused(world: &World, restore: &EtcdRestore) -> bool {
    // A restore tool drops the source along with the rest of the status.
    let has_begun = restore.status.as_ref().is_some_and(|status| {
        let mut reasons = status.conditions.iter().filter_map(status::reason);
        status.source.is_some() || reasons.any(|reason| reason == Reason::Completing)
    });
    has_begun && !world.checker.restores.open && is_beyond_repair(world)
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
        Subject::Stacked => tells_of_route(world)?,
        Subject::External => {}
    }
    require!(
        world.machines().all(|machine| !desired
            .of(world.subject_of(machine).unwrap_or_default())
            .is_unwanted)
            && (desired.subject != Subject::Stacked
                || world.api.get::<EtcdadmCluster>(ETCD).is_none()),
        "convergence",
        "etcd has not finished moving"
    );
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

/// Checks that status says beforehand whether a lost quorum could be recovered.
fn tells_of_route(world: &World) -> Verdict {
    let condition = status::condition(world, Subject::Stacked, "RecoveryRouteAvailable");
    require!(
        condition.is_some_and(|condition| condition.is_true() != world.network.is_private),
        "route",
        "status is wrong about the route: {condition:?}"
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
    let subject = world.etcd_subject();
    let reason = status::condition(world, subject, "Ready").and_then(status::reason);
    require!(
        reason.is_some_and(|reason| explains_lost_quorum(world, reason)),
        "rule 5",
        "the quorum is lost, and status says: {}",
        status::message(world, subject, "Ready")
    );
    Ok(())
}

fn explains_lost_quorum(world: &World, reason: Reason) -> bool {
    let checker = &world.checker;
    let etcd = committed_cluster(world);
    let has_leader = etcd.is_some_and(|etcd| etcd.leader != 0);
    let mut hosts = world
        .hosts
        .iter()
        .filter(|host| world.is_managed(&host.name));
    match reason {
        Reason::QuorumLost => etcd.is_some(),
        // Only a member can bear out that there is no quorum (rule 11).
        Reason::EtcdUnreachable => {
            has_leader || !hosts.any(|host| restore::is_reachable_survivor(world, host))
        }
        Reason::QuorumUnconfirmed => has_leader,
        Reason::RecordMissing => checker.record_lost,
        Reason::CannotAdopt => checker.record_lost && world.script.was_adopted,
        Reason::FormationKeyMissing => hosts.any(|host| lacks_formation_key(world, host)),
        Reason::DataDiffers => etcd.is_some_and(maintenance::has_wrong_data),
        Reason::MembersRefuseManager => hosts.any(|host| has_lost_address_to_another(world, host)),
        Reason::CallingOff => checker.restores.open,
        Reason::WaitingForFirstQuorum => etcd.is_none(),
        _ => false,
    }
}

fn lacks_formation_key(world: &World, host: &Host) -> bool {
    host.member_ref
        .is_some_and(|(at, _)| !world.clusters[at].keys.contains_key("/quorate/formation"))
}

/// Returns whether another host answers at a member's address, with a certificate of its own.
fn has_lost_address_to_another(world: &World, host: &Host) -> bool {
    let address = host
        .join_config()
        .map(|join_config| join_config.address)
        .or(host.address);
    world
        .hosts
        .iter()
        .any(|other| other.name != host.name && other.address == address)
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
    let is_cut_off = |client: &&Client| {
        // A new host may have been given a known address, but a follower asks it for the formation id.
        if client.follows() {
            return world.reachable_member(client).is_none();
        }
        client.is_stranded(etcd)
    };
    let stranded = clients.iter().filter(is_cut_off).count();
    require!(
        stranded == 0 || stranded == clients.len(),
        "convergence",
        "a control-plane Machine knows no member"
    );
    Ok(())
}
