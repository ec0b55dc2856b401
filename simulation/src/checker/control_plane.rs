//! Judges what only a QuorateControlPlane does.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate::api::capi::Machine;
use quorate::api::control_plane::QuorateControlPlane;
use quorate::workload::addons::AddonObject;

use super::{Verdict, judge, require};
use crate::model::World;
use crate::model::capi::{CONTROL_PLANE, ETCD, is_deleted};
use crate::model::desired::Subject;
use crate::model::hosts::Host;

/// Returns the lowest minor among these hosts, of those that have a Machine which no restore has left behind.
fn lowest_of(world: &World, counts: impl Fn(&Host) -> bool) -> Option<u32> {
    let managed = |name: &String| {
        world.api.get::<Machine>(name).is_some() && !world.checker.restores.retired.contains(name)
    };
    world
        .hosts
        .iter()
        .filter(|host| counts(host) && managed(&host.name))
        .map(|host| host.host_spec.minor)
        .min()
}

/// Returns the lowest minor among the API servers that run, or that their Nodes report.
pub(super) fn oldest_server(world: &World) -> Option<u32> {
    lowest_of(world, |host| {
        host.kube.node_ready.is_some() || world.has_api(host)
    })
}

pub fn record_versions(world: &mut World) {
    let nodes = world
        .hosts
        .iter()
        .filter(|host| host.kube.node_ready.is_some());
    world
        .checker
        .minors_run
        .extend(nodes.map(|host| host.host_spec.minor));
    world.checker.add_on_limit = world.checker.add_on_limit.max(oldest_server(world));
    if world.api_server().is_none() {
        return;
    }
    let lowest = lowest_of(world, |host| host.kube.node_ready.is_some());
    if lowest.is_some() && world.checker.lowest.last() != lowest.as_ref() {
        world.checker.lowest.extend(lowest);
    }
}

pub fn creation(world: &World, machine: &Machine) -> Verdict {
    let Some(version) = &machine.spec.version else {
        return Ok(());
    };
    let fits = |lowest: &u32| {
        [*lowest, lowest + 1]
            .iter()
            .any(|minor| version.starts_with(&format!("v1.{minor}.")))
    };
    // Nodes that came up while the controller could not look are unknown to it.
    let lowest = &world.checker.lowest;
    require!(
        lowest.is_empty() || lowest.iter().any(fits) || !world.checker.has_settled,
        "skew",
        "{version} joins {lowest:?}"
    );
    Ok(())
}

pub fn addon(world: &mut World, object: &AddonObject) {
    judge(world, |world| {
        let image = object.kept["spec"]["template"]["spec"]["containers"][0]["image"]
            .as_str()
            .unwrap_or_default();
        let minor = image
            .split_once("kube-proxy:v1.")
            .and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
        let fits = |minor: u32| {
            world
                .checker
                .add_on_limit
                .is_none_or(|limit| minor <= limit)
        };
        require!(
            minor.is_none_or(fits),
            "skew",
            "{image} is newer than an API server"
        );
        Ok(())
    });
}

pub fn outcome(world: &World, object: &QuorateControlPlane, subject: Subject) -> Verdict {
    let desired = world.desired.of(subject);
    let status = object.status.clone().unwrap_or_default();
    let is_bootstrap_data = |name: &String| {
        name.starts_with(&format!("{CONTROL_PLANE}-"))
            && !name.starts_with(&format!("{ETCD}-"))
            && !name.ends_with("-link")
    };
    let adopted = world
        .machines_of(subject)
        .filter(|machine| machine.is_kubeadms())
        .count();
    let counts = [
        world
            .machines_of(subject)
            .filter(|machine| !is_deleted(*machine))
            .count(),
        world
            .secrets()
            .map(ResourceExt::name_any)
            .filter(is_bootstrap_data)
            .count()
            + adopted,
    ];
    require!(
        counts == [desired.replicas; 2],
        "convergence",
        "Machines and their Secrets number {counts:?}"
    );
    for machine in world.machines_of(subject) {
        let name = machine.name_any();
        require!(
            world.host(&name).is_some_and(|host| world.serves(host)),
            "convergence",
            "{name} does not serve"
        );
        let has_conditions = ["UpToDate", "APIServerPodHealthy"]
            .iter()
            .all(|kind| machine.condition(kind, "True").is_some());
        require!(has_conditions, "convergence", "{name} lacks its conditions");
        let is_cordoned = world
            .host(&name)
            .is_some_and(|host| host.kube.drained.is_some());
        require!(!is_cordoned, "convergence", "{name} is cordoned");
    }
    super::updates::outcome(world, subject)?;
    let version = format!("v1.{}.0", desired.host_spec.minor);
    let object_contains = |key, text: &str| {
        world
            .kubernetes
            .objects
            .get(key)
            .is_some_and(|object| object.to_string().contains(text))
    };
    let has_addons = object_contains("DaemonSet kube-proxy", &version)
        && object_contains("ConfigMap kubeadm-config", &version);
    // kubeadm's own add-ons stay for as long as its hosts do.
    let is_saved = world.api.get::<Secret>("c-kubeadm-control-plane").is_some();
    require!(
        is_saved == (adopted > 0),
        "convergence",
        "the saved KubeadmControlPlane is missing, or is left"
    );
    require!(
        (has_addons || adopted > 0) && status.version == Some(version),
        "convergence",
        "add-ons or status have another version"
    );
    let initialized = status.initialization.control_plane_initialized == Some(true);
    require!(
        initialized && world.api.get::<Secret>("c-kubeconfig").is_some(),
        "convergence",
        "it is not initialized"
    );
    Ok(())
}
