//! The actions that a QuorateControlPlane adds to the engine's.

use k8s_openapi::jiff::Timestamp;

use super::execute::Operation;
use super::observe::Observed;
use super::{dedicated, drain, etcd_move, keys, kubeadm_hosts, machines, nodes, retries};
use crate::api::names::{self, ClusterSecret};
use crate::controllers::addons::{AddonChecks, ApplyAddon};
use crate::controllers::cluster_keys::rotation;
use crate::engine::membership::{self, Planner, Step, Wait};
use crate::engine::record::{Founder, Remediation};
use crate::engine::{self, Action, EtcdState, PlanBuilder, Stage};
use crate::members::machines::{adoption, link, metadata, ownership, shutdown};
use crate::workload::addons::Addon;

pub type Plan = engine::Plan<Operation>;

pub fn plan(observed: &Observed, checks: &AddonChecks, planner: Planner, now: Timestamp) -> Plan {
    let group = &observed.group;
    let claim = ownership::claim(
        &observed.object,
        &group.cluster,
        names::CONTROL_PLANE_FINALIZER,
    );
    let is_kubeadms = group.etcd.has_members() && adoption::has_only_foreign_members(group);
    let share_ca = || adoption::share_ca(group).filter(|_| is_kubeadms);
    let mut plan = PlanBuilder::new(group, planner, claim.or_else(share_ca), now);
    if group.etcd.is_record_lost() && is_kubeadms {
        let (action, cause) = adoption::take_over(group, now);
        plan.take_over(action, cause);
    }
    let membership = plan.membership().clone();
    plan.add(Stage::Prerequisites, keys::create(observed));

    plan.add(Stage::Initialization, update_record(observed));
    let kubeconfig_due = keys::kubeconfig_due(observed);
    if kubeconfig_due.is_some_and(|due| due <= now) {
        let write = Action::new(
            "WriteKubeconfig",
            "Write the kubeconfig",
            Operation::WriteKubeconfig,
        );
        plan.add(Stage::Initialization, [write.notable()]);
    }
    for addon in addons(observed)
        .into_iter()
        .filter(|addon| checks.is_due(addon, now))
    {
        let stage = if addon.is_for_joining() || matches!(addon.addon, Addon::Gateway(Some(_))) {
            Stage::Initialization
        } else {
            Stage::Addons
        };
        plan.add(stage, [addon.action()]);
    }

    plan.add(Stage::Observations, machines::note_node(observed));
    plan.add(
        Stage::Observations,
        machines::note_missing_node(observed, now),
    );
    plan.add(Stage::Observations, machines::mark_node(observed));
    plan.add(
        Stage::Observations,
        note_remediation(observed, &membership, now),
    );
    plan.add(Stage::Clients, dedicated::keep(observed));
    for (stage, action) in etcd_move::actions(observed) {
        plan.add(stage, [action]);
    }
    prepare_membership_step(observed, &mut plan, &membership, now);
    shutdown::stop_api_server_first(group, &mut plan, now);
    drain::drain_first(observed, &mut plan, now);
    let rotation = rotation(observed, checks, now);
    if let Some((stage, action)) = rotation.action {
        plan.add(stage, [action]);
    }
    plan.wake_at(rotation.deadline);
    if let Some(followers) = &observed.followers {
        plan.add(Stage::Addons, followers.roll_workers());
        plan.add(Stage::Addons, followers.renew(now));
    }
    plan.add(Stage::Housekeeping, link::clear_stale(group, &[]));

    plan.add(Stage::Housekeeping, machines::skip_drain(observed, now));
    plan.add(
        Stage::Housekeeping,
        machines::transfer_secret_ownership(observed),
    );
    plan.add(Stage::Housekeeping, machines::delete_stale_node(observed));
    plan.add(Stage::Housekeeping, keys::label(observed));
    plan.add(Stage::Housekeeping, kubeadm_hosts::forget(observed));
    // While etcd moves, the readiness gates differ between Machines.
    if let Ok(spec) = &observed.validated
        && !observed.shares_hosts()
    {
        plan.add(
            Stage::Housekeeping,
            metadata::propagate(group, &spec.propagated),
        );
    }
    plan.add(
        Stage::Housekeeping,
        machines::report_machines(observed, &membership, now),
    );

    plan.wake_at(kubeconfig_due);
    plan.wake_at(observed.brief_outage_end());
    plan.wake_at(observed.deadlines.iter().copied());
    plan.wake_at(machines::drain_limits(observed).map(|(_, limit)| limit));
    plan.finish()
}

/// Plans the rotation of the Kubernetes CAs.
pub(super) fn rotation(
    observed: &Observed,
    checks: &AddonChecks,
    now: Timestamp,
) -> rotation::Plan {
    let group = &observed.group;
    let behind = group
        .machines
        .iter()
        .filter(|state| state.has_old_kubernetes_cas);
    let membership = &group.etcd.membership;
    let cluster = &observed
        .object
        .spec
        .kubeadm_config_spec
        .cluster_configuration;
    let control_plane = rotation::ControlPlane {
        secrets: &group.etcd.secrets,
        spec: &observed.object.spec.certificates,
        labels: &group.etcd.owner.labels,
        obstacle: None,
        flags: [
            &cluster.api_server.component.extra_args,
            &cluster.controller_manager.extra_args,
        ],
        behind: behind.map(|state| state.name()).collect(),
        followers: observed.followers.as_ref(),
        now,
    };
    control_plane.plan(|| {
        let has_kubeconfig = keys::kubeconfig_due(observed).is_none_or(|due| now < due);
        let addons = addons(observed);
        let mut with_cas = addons.iter().filter(|addon| addon.addon.has_cas());
        rotation::Readiness {
            is_serving: observed.answers()
                && observed.validated.is_ok()
                && observed.record.initialized
                && update_record(observed).is_none()
                && membership.control_plane_problems().is_empty(),
            has_published: has_kubeconfig && with_cas.all(|addon| !checks.is_due(addon, now)),
        }
    })
}

fn update_record(observed: &Observed) -> Option<Action> {
    let mut record = observed.record.clone();
    record.initialized = observed.initialized;
    record.version = observed.floor.as_ref().map(ToString::to_string);
    record.etcd = observed.etcd_id.clone();
    let first_values = observed.immutable.first_values();
    record.first_values = if observed.initialized {
        first_values.clone()
    } else if observed.group.machines.is_empty() {
        Default::default()
    } else {
        first_values.of_networks()
    };
    if record == observed.record {
        return None;
    }
    Some(record.store(&observed.object, "Update the control plane's record"))
}

fn note_remediation(
    observed: &Observed,
    plan: &membership::Plan,
    now: Timestamp,
) -> Option<Action> {
    let limits = retries::Limits::of(&observed.object.spec.remediation)?;
    let mut record = observed.record.clone();
    let machine = limits.note(
        &observed.etcd().membership,
        plan,
        &mut record.remediations,
        now,
    )?;
    Some(record.store(
        &observed.object,
        format!("Record the remediation of {machine}"),
    ))
}

/// Returns the add-ons as they should be, once they can be applied.
fn addons(observed: &Observed) -> Vec<ApplyAddon> {
    let (Ok(spec), Some(access)) = (&observed.validated, &observed.access) else {
        return Vec::new();
    };
    if !observed.answers() || !observed.record.initialized {
        return Vec::new();
    }
    // No add-on may be newer than an API server, so all follow the lowest version.
    let lowest = observed
        .floor
        .clone()
        .into_iter()
        .chain(nodes::lowest_version(&observed.group))
        .min();
    let Some(config) = observed.config(lowest.unwrap_or_else(|| spec.version.clone())) else {
        return Vec::new();
    };
    let mut addons = vec![Addon::Joining(access.ca.bundle())];
    addons.extend(rotation::addon(
        &observed.etcd().secrets,
        observed.etcd().observed_at,
    ));
    addons.extend(spec.addons.iter().cloned());
    kubeadm_hosts::restrict_addons(observed, &mut addons);
    addons
        .into_iter()
        .map(|addon| ApplyAddon {
            addon,
            config: config.clone(),
        })
        .collect()
}

/// Puts what a control plane has to do first in the place of the planner's step.
fn prepare_membership_step(
    observed: &Observed,
    plan: &mut PlanBuilder<Operation>,
    membership: &membership::Plan,
    now: Timestamp,
) {
    let etcd = observed.etcd();
    let instead = match membership {
        membership::Plan::Wait(Wait::NoQuorum(_)) if !observed.initialized => {
            reopen_formation(etcd)
        }
        membership::Plan::Step(Step::Remediate(failed)) if !etcd.has_members() => {
            let mut record = observed.record.clone();
            let host = etcd.membership.host(&failed.host);
            if !host.is_some_and(|host| Remediation::note(&mut record.healed, host, now)) {
                return;
            }
            Some(record.store(
                &observed.object,
                format!("Record that {} has failed", failed.host),
            ))
        }
        _ => return,
    };
    plan.clear(Stage::Membership);
    plan.add(Stage::Membership, instead);
}

/// Makes a stacked etcd that has lost its quorum a proposal again, which is committed anew if the
/// hosts return and abandoned if they do not. Until an API server has answered, nobody has a
/// kubeconfig and that etcd holds nothing of the user's, unless it was restored.
fn reopen_formation(etcd: &EtcdState) -> Option<Action> {
    if etcd.restored_at().is_some() || etcd.secrets.get(ClusterSecret::Kubeconfig).is_some() {
        return None;
    }
    let mut record = etcd.record.clone()?;
    let proposal = record.proposal.as_mut()?;
    let mut founders = Vec::new();
    for host in etcd.hosts() {
        let is_founder = proposal
            .founders
            .iter()
            .any(|founder| founder.host == host.name());
        if (is_founder || host.details.has_served)
            && let Some(peer_url) = host.host.peer_url.clone()
        {
            founders.push(Founder {
                host: host.name().into(),
                peer_url,
            });
        }
    }
    proposal.founders = founders;
    record.cluster_id = None;
    Some(Action::new(
        "Record",
        "Make the formation a proposal again",
        etcd.write_record(&record),
    ))
}
