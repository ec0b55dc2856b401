//! Which Node is which Machine's, and how its control plane is doing. No I/O.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::wish::{COMPONENTS, MEMBER_CONDITION};
use crate::api::capi::{self, Machine};
use crate::api::names;
use crate::api::version::KubernetesVersion;
use crate::controllers::fleet::{Fleet, Site};
use crate::membership::{Duty, Patience};
use crate::workload::sight::{Node, Sight, WorkloadError};

/// The Node that a Machine is known to have had.
pub fn known_name(machine: &Machine) -> Option<&str> {
    machine.node_name().or_else(|| machine.annotations().get(names::NODE_ANNOTATION).map(String::as_str))
}

/// The lowest version of any Machine. Its API server may answer before it is a Node, and after a restore has left it behind.
pub fn lowest_version(fleet: &Fleet) -> Option<KubernetesVersion> {
    let all = fleet.sites.iter().map(|site| &site.parts).chain(&fleet.desk.retired);
    all.filter_map(|parts| KubernetesVersion::parse(parts.machine.spec.version.as_ref()?)).min()
}

/// Each site's Node. Cluster API matches them only once a cloud controller runs, and that needs a control plane first.
pub fn assign(sites: &[Site], sight: &[Node]) -> Vec<Option<Node>> {
    let agrees = |machine: &Machine, node: &Node| {
        machine.spec.provider_id.as_ref().zip(node.provider_id.as_ref()).map(|(ours, theirs)| ours == theirs)
    };
    let named = |site: &Site, node: &Node| known_name(&site.parts.machine) == Some(&node.name);
    // An address can pass to a new host while the old one's Node is still there. And until a cloud controller has seen it, a
    // Node may have nothing but a name.
    let addressed = |site: &Site, node: &Node| {
        let shared = site.addresses.ips.iter().any(|ip| node.addresses.contains(&ip.to_string()));
        (shared || site.addresses.name(&site.name(), &node.name))
            && node.silent.is_none()
            && known_name(&site.parts.machine).is_none()
    };
    let identified = |site: &Site, node: &Node| agrees(&site.parts.machine, node) == Some(true);

    let (mut found, mut free) = (vec![None; sites.len()], sight.to_vec());
    for matches in [&identified as &dyn Fn(&Site, &Node) -> bool, &named, &addressed] {
        for (site, slot) in sites.iter().zip(&mut found).filter(|(_, slot)| slot.is_none()) {
            let fits = |node: &mut Node| matches(site, node) && agrees(&site.parts.machine, node) != Some(false);
            *slot = free.extract_if(.., fits).next();
        }
    }
    found
}

/// What is wrong with a component of a Node that reports.
pub fn problem<'a>(node: &'a Node, component: &str) -> Option<&'a str> {
    node.pods.get(component).map_or(Some("no pod"), Option::as_deref)
}

/// `sight` is absent while there is no use in looking.
pub fn duty(site: &Site, node: Option<&Node>, sight: Option<&Result<Sight, WorkloadError>>) -> Duty {
    let known = known_name(&site.parts.machine).is_some();
    match (node, sight) {
        (Some(node), _) if node.silent.is_some() => Duty::Dead("its Node has stopped reporting".into()),
        (Some(node), _) if node.lapsed => Duty::Unknown("its Node has not reported for a while".into()),
        (Some(node), _) => {
            let amiss = COMPONENTS.iter().filter_map(|(name, _)| Some(format!("{name}: {}", problem(node, name)?)));
            let amiss = amiss.collect::<Vec<_>>().join("; ");
            if amiss.is_empty() { Duty::Serving } else { Duty::Failing(amiss) }
        }
        (None, Some(Ok(_))) if known => Duty::Dead("its Node is gone".into()),
        (None, Some(Err(error))) if known => Duty::Unknown(error.to_string()),
        (None, None) if known => Duty::Unknown("the API cannot be asked".into()),
        _ if site.addresses.ips.is_empty() => Duty::Absent(site.unprovisioned()),
        (None, Some(Err(error))) => Duty::Absent(error.to_string()),
        (None, _) => Duty::Absent("it is not a Node yet; see journalctl -u quorate-enrol on it".into()),
    }
}

/// When a stacked host is replaced for its Node alone, though its member may be well. The API must answer for that.
pub fn deadline(site: &Site, node: Option<&Node>, patience: Patience) -> Option<Timestamp> {
    // Its control plane could not start before its member voted.
    let voted = site.parts.machine.condition(MEMBER_CONDITION, "True")?.last_transition_time.as_ref()?.0;
    match (&site.duty, node) {
        (Duty::Absent(_), _) => voted.checked_add(patience.startup?).ok(),
        (_, node) => node?.silent?.max(voted).checked_add(patience.unhealthy?).ok(),
    }
}

/// A stacked member outlasts its Node's drain and every other hook, since the kubelet talks to the API server beside it.
pub fn is_evacuating(machine: &Machine) -> bool {
    let waits = machine.condition("Deleting", "True").is_some_and(|it| it.reason == "WaitingForPreTerminateHook");
    let other =
        |key: &String| key.starts_with(names::PRE_TERMINATE_HOOK_PREFIX) && key != names::MEMBER_HOOK_ANNOTATION;
    capi::is_deleting(machine) && (!waits || machine.annotations().keys().any(other))
}

/// A MachineHealthCheck has found it broken, and its own limits allow a remedy.
pub fn is_condemned(machine: &Machine) -> bool {
    ["HealthCheckSucceeded", "OwnerRemediated"].iter().all(|kind| machine.condition(kind, "False").is_some())
}
