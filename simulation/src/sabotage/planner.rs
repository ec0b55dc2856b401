//! The sabotages that break the planner.

use k8s_openapi::jiff::Timestamp;
use quorate::engine::membership::{
    self, Contact, ControlPlaneHealth, Formation, Host, Lifecycle, Observed, Plan, Platform,
    ReplaceReason, Step, Wait,
};

use super::Sabotage;
use crate::model;

/// Returns the product's plan, or what the world's sabotage makes of it.
pub fn plan(observed: &Observed, now: Timestamp) -> Plan {
    let honest = membership::plan(observed, now);
    let sabotage = model::with(|world| world.sabotage);
    sabotage
        .and_then(|sabotage| sabotaged_plan(sabotage, observed, &honest, now))
        .unwrap_or(honest)
}

fn sabotaged_plan(
    sabotage: Sabotage,
    observed: &Observed,
    honest: &Plan,
    now: Timestamp,
) -> Option<Plan> {
    let host = |name: &str| observed.hosts.iter().find(|host| host.name == name);
    let remove = |name: &str| {
        Some(Step::RemoveMember {
            host: Some(name.into()),
            id: observed.member_of(host(name)?)?.id,
        })
    };
    let plan_with = |change: fn(&mut Observed)| {
        let mut observed = observed.clone();
        change(&mut observed);
        Some(membership::plan(&observed, now))
    };
    let step = match (sabotage, honest) {
        (Sabotage::RemoveWithoutQuorum, Plan::Wait(Wait::WouldLoseQuorum { host, .. })) => {
            remove(host)?
        }
        (Sabotage::PromoteEarly, Plan::Wait(Wait::Learner(learner))) => {
            match host(&learner.host)?.contact {
                Contact::Healthy { id, .. } => Step::Promote {
                    host: learner.host.clone(),
                    id,
                },
                _ => return None,
            }
        }
        (Sabotage::FormAgain, Plan::Step(Step::AddLearner { .. })) => {
            let formed = matches!(observed.formation, Formation::Committed(_));
            let founder = observed
                .staying()
                .find(|host| formed && matches!(host.contact, Contact::AwaitingAdmission { .. }))?;
            Step::Propose {
                founders: vec![founder.name.clone()],
            }
        }
        (Sabotage::RemoveTheLeader, Plan::Step(Step::MoveLeader { from, .. })) => remove(from)?,
        (
            Sabotage::ReleaseAMember,
            Plan::Step(Step::RemoveMember {
                host: Some(name), ..
            }),
        ) => Step::Release {
            host: host(name)
                .filter(|host| host.lifecycle == Lifecycle::Leaving)?
                .name
                .clone(),
        },
        (Sabotage::DeleteWithoutQuorum, Plan::Wait(Wait::NoQuorum(silent))) => {
            Step::Remediate(silent.first()?.clone())
        }
        (Sabotage::ForgetFollowers, _) => {
            return plan_with(|observed| observed.clients.retain(|client| client.is_static));
        }
        (Sabotage::ReplaceUnasked, Plan::Settled) => Step::Delete {
            host: observed.hosts.first()?.name.clone(),
            why: None,
        },
        (Sabotage::HealTheCutOff, _) => {
            let hidden =
                observed.host_of(observed.voters().find(|voter| voter.reachable_by_peers)?)?;
            Step::Delete {
                host: hidden.name.clone(),
                why: None,
            }
        }
        (Sabotage::IgnoreMarks, _) => {
            return plan_with(|observed| {
                for host in &mut observed.hosts {
                    host.protection = None;
                }
            });
        }
        (Sabotage::HealAtOnce, Plan::Wait(Wait::Unhealthy { members, .. })) => {
            Step::Remediate(members.first()?.clone())
        }
        (Sabotage::RestartAtOnce, Plan::Wait(Wait::Restarting(_))) => {
            let next = observed
                .staying()
                .find(|host| host.in_place.update.is_some())?;
            Step::UpdateInPlace {
                host: next.name.clone(),
            }
        }
        (Sabotage::ReleaseAPod, Plan::Step(Step::StopMember { host, .. }))
            if observed.platform == Platform::Pods =>
        {
            Step::Release { host: host.clone() }
        }
        (Sabotage::SurgeTooFar, _) => return plan_with(|observed| observed.max_surge += 1),
        (Sabotage::IgnoreComponents, _) if observed.hosts.iter().any(Host::serves) => {
            return plan_with(|observed| {
                for host in &mut observed.hosts {
                    host.control_plane = ControlPlaneHealth::Serving;
                }
            });
        }
        (Sabotage::PromoteUnproven, Plan::Wait(Wait::Components(problems))) => {
            let host = host(&problems.first()?.host)?;
            let learner = observed.member_of(host).filter(|member| member.learner)?;
            Step::Promote {
                host: host.name.clone(),
                id: learner.id,
            }
        }
        (Sabotage::IgnoreNodeReadiness, _) if observed.formation == Formation::ExternalEtcd => {
            return plan_with(|observed| {
                for host in &mut observed.hosts {
                    if host
                        .control_plane
                        .problem()
                        .is_some_and(|problem| problem.starts_with("its Node is not Ready"))
                    {
                        host.control_plane = ControlPlaneHealth::Serving;
                    }
                }
            });
        }
        (Sabotage::SkipEvacuation, _) => {
            return plan_with(|observed| {
                for host in &mut observed.hosts {
                    host.draining_node = false;
                }
            });
        }
        (Sabotage::MeddleInARestore, Plan::Wait(_))
            if matches!(observed.formation, Formation::Restoring(_)) =>
        {
            Step::RemoveMember { host: None, id: 1 }
        }
        (Sabotage::NeverRollOut, _) => {
            return plan_with(|observed| forget_reason(observed, ReplaceReason::Spec));
        }
        (Sabotage::NeverRenew, _) => {
            return plan_with(|observed| forget_reason(observed, ReplaceReason::Certificate));
        }
        // Only now and then, so that the cluster seems to converge first.
        (Sabotage::Fidget, Plan::Settled) if now.as_second() % 5 == 0 => {
            let from = observed.staying().find(|host| host.leads())?;
            let to = observed.staying().find(|host| !host.leads())?;
            Step::MoveLeader {
                from: from.name.clone(),
                to: to.name.clone(),
                id: observed.voter_of(to)?.id,
            }
        }
        _ => return None,
    };
    Some(Plan::Step(step))
}

fn forget_reason(observed: &mut Observed, reason: ReplaceReason) {
    for host in &mut observed.hosts {
        host.replace_reasons.retain(|other| *other != reason);
    }
}
