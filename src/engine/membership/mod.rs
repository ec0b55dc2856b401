//! The membership planner. It decides, one step at a time, which hosts exist and which of them
//! run members of an etcd cluster.
//!
//! A *host* is the place where one member runs: a Machine's server, or a pod with its volume. The
//! planner knows hosts and members, and no Kubernetes object, client or clock, so it serves every
//! etcd that Quorate runs and is tested without one. The comments cite the safety rules of
//! `docs/architecture.md` by number.

mod control_plane;
mod departure;
mod exclusion;
mod external_etcd;
mod formation;
mod host;
mod in_place;
mod observed;
mod placement;
mod promotion;
mod protection;
mod quorum;
mod remediation;
mod resize;
mod step;
mod surplus;
#[cfg(test)]
mod tests;
mod wait;

use k8s_openapi::jiff::Timestamp;

pub use control_plane::ControlPlaneHealth;
pub use host::{Contact, Host, HostData, HostProblem, Lifecycle, ReplaceReason};
pub use in_place::{InPlace, Restart, Update};
pub use observed::{
    DataState, EtcdClient, Formation, Member, Observed, Obstacle, Platform, Repair, Rollout,
    StopRequest,
};
pub use protection::Protection;
pub use remediation::{Failure, Timeouts};
pub use step::Step;
pub use wait::Wait;

/// The planner's answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    Step(Step),
    Wait(Wait),
    /// The members are the wanted ones and all healthy, and there is no other host.
    Settled,
}

/// The signature of [`plan`]. The simulation substitutes broken planners, to test its checks.
pub type Planner = fn(&Observed, Timestamp) -> Plan;

/// Returns the next step, or why there is none.
pub fn plan(observed: &Observed, now: Timestamp) -> Plan {
    let plan = match &observed.formation {
        Formation::None => formation::propose(observed, now),
        Formation::Proposed(founders) => formation::form(observed, founders, now),
        Formation::Committed(founders) => resize::plan(observed, founders, now),
        Formation::Restoring(target) => formation::await_restore(observed, target.as_ref(), now),
        Formation::ExternalEtcd => external_etcd::plan(observed, now),
    };
    if matches!(plan, Plan::Step(_)) {
        return plan;
    }
    // A corrected spec may be all that a member which is down needs, with a quorum or without.
    if let Some(step) = in_place::update_idle_member(observed) {
        return Plan::Step(step);
    }
    // Rule 5.
    if matches!(plan, Plan::Wait(Wait::NoQuorum(_) | Wait::Unconfirmed)) {
        return plan;
    }
    // Hosts are created last, so that a provider that refuses them holds up nothing else. They
    // still boot together, because no creation waits for the one before it.
    if needs_another_host(observed, now) {
        if let Some(obstacle) = observed.creation_obstacle() {
            return Plan::Wait(Wait::CannotCreate(obstacle));
        }
        if has_room_for_a_host(observed) {
            let failure_domain = placement::failure_domain_for_new_host(observed);
            return Plan::Step(Step::Create { failure_domain });
        }
    }
    let plan = in_place::roll(observed, plan);
    let plan = remediation::name_unreached_hosts(observed, plan, now);
    protection::name_protected_hosts(observed, plan)
}

/// Returns the next moment at which time alone may change the plan.
pub fn deadline(observed: &Observed, now: Timestamp) -> Option<Timestamp> {
    let mut deadlines = departure::deadlines(observed);
    deadlines.extend(formation::deadline(observed));
    for host in observed.staying() {
        deadlines.extend(remediation::timeout_end(observed, host));
    }
    deadlines.into_iter().filter(|time| *time > now).min()
}

/// Whether fewer hosts than the replicas are going to last.
fn needs_another_host(observed: &Observed, now: Timestamp) -> bool {
    let lasts = |host: &&Host| match observed.formation {
        Formation::None | Formation::Proposed(_) | Formation::Restoring(_) => true,
        Formation::Committed(_) => !observed.is_replaceable(host),
        Formation::ExternalEtcd => {
            external_etcd::lasts(observed, host, now) || observed.is_protected(host)
        }
    };
    observed.staying().filter(lasts).count() < observed.replicas
}

/// Whether the surge allows one more host. Hosts that are being deleted count, except those that
/// API servers still list, since these wait for the new hosts.
fn has_room_for_a_host(observed: &Observed) -> bool {
    let counted = observed
        .hosts
        .iter()
        .filter(|host| !observed.is_kept_for_clients(host));
    counted.count() < observed.replicas + observed.max_surge
}

fn names<'a>(hosts: impl IntoIterator<Item = &'a Host>) -> Vec<String> {
    hosts.into_iter().map(|host| host.name.clone()).collect()
}
