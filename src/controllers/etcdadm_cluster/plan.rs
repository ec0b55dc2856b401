//! The actions that an EtcdadmCluster adds to the engine's.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::adoption::{label_secret, was_made_by_etcdadm};
use super::execute::Operation;
use super::observe::Observed;
use super::{control_plane, guests, publication};
use crate::api::names;
use crate::engine::membership::Planner;
use crate::engine::{self, Action, PlanBuilder, Stage};
use crate::members::machines::{adoption, link, metadata, ownership, shutdown};
use crate::objects::Handle;

pub type Plan = engine::Plan<Operation>;

pub fn plan(observed: &Observed, planner: Planner, now: Timestamp) -> Plan {
    let group = &observed.group;
    // A cluster that lost its quorum before it was taken over can be restored all the same, and
    // needs its peer CA for that.
    let is_foreign = was_made_by_etcdadm(observed);
    let prerequisite = adoption::share_ca(group)
        .filter(|_| is_foreign)
        .or_else(|| ownership::claim(&observed.object, &group.cluster, names::FINALIZER))
        .or_else(|| guests::claim_secret(observed));
    let mut plan = PlanBuilder::new(group, planner, prerequisite, now);

    // Only members that Quorate never enrolled may lack a formation id with good reason. Its own
    // would have been wiped.
    if group.etcd.is_record_lost() && is_foreign {
        let (action, cause) = adoption::take_over(group, now);
        plan.take_over(action, cause);
    }
    plan.add(Stage::Observations, label_secret(observed));
    plan.add(Stage::Observations, control_plane::note_clients(observed));
    plan.add(Stage::Clients, control_plane::set_endpoints(observed));
    plan.add(Stage::Clients, guests::hand_back(observed));
    plan.add(Stage::Clients, publication::action(observed, now));
    shutdown::stop_api_server_first(group, &mut plan, now);
    plan.add(Stage::Housekeeping, guests::mark_old_cas(observed));
    plan.add(
        Stage::Maintenance,
        control_plane::delete_stranded(observed, now),
    );
    plan.add(Stage::Housekeeping, control_plane::repair(observed, now));
    plan.add(
        Stage::Housekeeping,
        link::clear_stale(group, &observed.control_plane.machines),
    );
    plan.add(Stage::Housekeeping, end_upgrade(observed, now));
    if let Ok(spec) = &observed.validated {
        plan.add(
            Stage::Housekeeping,
            metadata::propagate(group, &spec.propagated),
        );
    }
    plan.add(Stage::Housekeeping, report_machines(observed, now));
    plan.add(Stage::Notes, control_plane::note_list(observed));

    let clients = observed.control_plane.clients.iter();
    plan.wake_at(clients.filter_map(|client| observed.renewal_due(client)));
    plan.wake_at(publication::renewal(observed));
    plan.finish()
}

fn report_machines(observed: &Observed, now: Timestamp) -> Option<Action> {
    // Until a host has enrolled, Cluster API is still writing the Machine's conditions, and would
    // only have to try again.
    observed
        .group
        .hosts()
        .filter(|(machine, host)| host.stays() && machine.enrolled().is_some())
        .find_map(|(machine, host)| {
            let membership = &observed.etcd().membership;
            let mut wanted = Vec::new();
            if !machine.is_guest {
                wanted.push(metadata::up_to_date(membership, host));
            }
            // Cluster API judges a Machine by its Node, so nothing else on it says that etcd works.
            // The steps of a host that is joining would each cost a write.
            if machine.has_been_ready() {
                wanted.push(metadata::member_condition(
                    &machine.parts.machine,
                    membership,
                    host,
                ));
            }
            metadata::set_conditions(&machine.parts.machine, wanted, &[], now)
        })
}

/// Removes the annotations with which EKS Anywhere brackets an upgrade. Its control plane copies
/// `status.endpoints` as soon as `upgrading` is gone, so status must be final by then.
fn end_upgrade(observed: &Observed, now: Timestamp) -> Option<Action> {
    let object = &observed.object;
    let key = [
        names::UPGRADING_ANNOTATION,
        names::UPGRADE_COMPLETE_ANNOTATION,
    ]
    .into_iter()
    .find(|key| object.annotations().contains_key(*key))?;
    let status = object.status.as_ref()?;
    let status_is_final = status.observed_generation == object.metadata.generation
        && status.ready == Some(true)
        && status.endpoints == observed.client_urls()
        && observed.is_ready(now);
    let membership = &observed.etcd().membership;
    let is_over =
        key == names::UPGRADING_ANNOTATION || membership.hosts.len() == membership.replicas;
    if !status_is_final || !is_over {
        return None;
    }
    let patch = json!({"metadata": {"annotations": {key: null}}});
    Some(Action::patch(
        "EndUpgrade",
        Handle::of(object),
        patch,
        format!("Remove annotation {key}"),
    ))
}
