//! Deliberately broken planners. A checker that lets one of them pass proves nothing about the real one.

use k8s_openapi::jiff::Timestamp;
use quorate::engine::membership::{
    self, Contact, ControlPlaneHealth, Formation, Host, Lifecycle, Observed, Plan, Platform,
    ReplaceReason, Step, Wait,
};

use crate::{history, model, runner};

/// Each sabotage must be caught within so many histories.
const HISTORIES: u64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    RemoveWithoutQuorum,
    PromoteEarly,
    FormAgain,
    RemoveTheLeader,
    ReleaseAMember,
    DeleteWithoutQuorum,
    ForgetFollowers,
    ReplaceUnasked,
    HealTheCutOff,
    SurgeTooFar,
    IgnoreComponents,
    SkipEvacuation,
    PromoteUnproven,
    IgnoreNodeReadiness,
    IgnoreMarks,
    /// Every deletion seems to be forced. `fakes::api_server` does this one, and the next.
    ForceDeletion,
    /// The control plane's Machines are hidden from an EtcdadmCluster that was made again.
    ForgetTheControlPlane,
    /// A host that cannot be reached seems to say that it has no leader. `fakes::etcd` does this one.
    TakeSilenceForDeath,
    /// The old cluster only seems to have a fence. `fakes::etcd` does this one.
    ForgeAFence,
    /// While a CA is missing, so seem the Machines that it has signed for. `fakes::api_server` does this one.
    StartOver,
    /// Hosts of an earlier spec seem to be up to date.
    NeverRollOut,
    /// Certificates never seem to be due for renewal.
    NeverRenew,
    /// A cluster that is settled gets a request all the same.
    Fidget,
    /// Every requeue takes as long as the resync. `manager` does this one.
    Oversleep,
    /// The old cluster seems to stand still while a recovery from a survivor is asked for. `fakes::etcd` does this one.
    HideTheQuorum,
    /// A Cluster seems to have no workers. `fakes::api_server` does this one, and the next.
    IgnoreWorkers,
    /// Once the Cluster has been deleted, the controller's deletions have no effect.
    NeverFinishDeleting,
    /// A member that is down is replaced without a wait.
    HealAtOnce,
    /// Pods are restarted without a wait for the one before.
    RestartAtOnce,
    /// A member is stopped without its having left etcd.
    ReleaseAPod,
    /// The model of etcd drops its last writes when leadership moves. `fakes::etcd` does this one,
    /// and the next two.
    DropAWrite,
    /// All members seem to have the same hash.
    HideWrongData,
    /// A fenced cluster seems to have no alarm, and much to win back.
    HideAFence,
    /// The old cluster is asked to remove a member while a restore is under way.
    MeddleInARestore,
    /// No host seems to be older than the present phase of a rotation. `fakes::api_server` does
    /// this one, and the next.
    HurryARotation,
    /// Machines seem to run the Kubernetes version that the spec asks for.
    MisreadVersions,
}

const EXPECTED: &[(Sabotage, &str)] = &[
    (Sabotage::HideTheQuorum, "durability"),
    (Sabotage::IgnoreWorkers, "rule 10"),
    (Sabotage::NeverFinishDeleting, "deletion"),
    (Sabotage::RestartAtOnce, "rule 1"),
    (Sabotage::ReleaseAPod, "rule 4"),
    (Sabotage::HealAtOnce, "healing"),
    (Sabotage::RemoveWithoutQuorum, "rule 1"),
    (Sabotage::PromoteEarly, "rule 2"),
    (Sabotage::FormAgain, "rule 3"),
    (Sabotage::RemoveTheLeader, "rule 4"),
    (Sabotage::ReleaseAMember, "rule 4"),
    (Sabotage::DeleteWithoutQuorum, "rule 5"),
    (Sabotage::ForgetFollowers, "rule 6"),
    (Sabotage::StartOver, "rule 7"),
    (Sabotage::ReplaceUnasked, "rule 8"),
    (Sabotage::ForceDeletion, "rule 10"),
    (Sabotage::ForgetTheControlPlane, "rule 10"),
    (Sabotage::HealTheCutOff, "rule 11"),
    (Sabotage::TakeSilenceForDeath, "rule 11"),
    (Sabotage::IgnoreMarks, "rule 12"),
    (Sabotage::SurgeTooFar, "limits"),
    (Sabotage::IgnoreComponents, "availability"),
    (Sabotage::SkipEvacuation, "rule 4"),
    (Sabotage::PromoteUnproven, "rule 12"),
    (Sabotage::IgnoreNodeReadiness, "rule 12"),
    (Sabotage::ForgeAFence, "rule 9"),
    (Sabotage::DropAWrite, "durability"),
    (Sabotage::HideWrongData, "wrong data"),
    (Sabotage::MeddleInARestore, "restore"),
    (Sabotage::HideAFence, "fence"),
    (Sabotage::HurryARotation, "trust"),
    (Sabotage::MisreadVersions, "skew"),
    (Sabotage::NeverRenew, "renewal"),
    (Sabotage::NeverRollOut, "convergence"),
    (Sabotage::NeverRollOut, "upkeep"),
    (Sabotage::Oversleep, "waking"),
    (Sabotage::Fidget, "quiet"),
];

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

/// Tries the sabotages whose names contain `filter`.
pub fn run(filter: &str) -> Result<(), String> {
    let mut selected = EXPECTED.to_vec();
    selected.retain(|(sabotage, _)| format!("{sabotage:?}").contains(filter));
    if selected.is_empty() {
        return Err(format!("no sabotage has {filter} in its name"));
    }
    let mut failures = Vec::new();
    for result in runner::parallel_map(&selected, |&(sabotage, rule)| catch(sabotage, rule)) {
        match result {
            Ok(line) => println!("{line}"),
            Err(failure) => failures.push(failure),
        }
    }
    if failures.is_empty() {
        return Ok(());
    }
    Err(failures.join("; "))
}

/// Describes the first history in which the checker catches a sabotage under `rule`.
fn catch(sabotage: Sabotage, rule: &str) -> Result<String, String> {
    for seed in 0..HISTORIES {
        let mut world = history::draw(seed, false);
        world.sabotage = Some(sabotage);
        let violation = runner::finish(world).checker.violation;
        // One broken rule can lead to the breaking of another, so this looks for the very one.
        let Some(violation) = violation.filter(|violation| violation.rule == rule) else {
            continue;
        };
        let unsabotaged = runner::finish(history::draw(seed, false));
        if unsabotaged.checker.violation.is_some() {
            return Err(format!("seed {seed} fails without sabotage too"));
        }
        return Ok(format!(
            "{sabotage:?}: caught at seed {seed}: {rule}: {}",
            violation.text
        ));
    }
    Err(format!(
        "{sabotage:?} broke {rule} unnoticed in {HISTORIES} histories"
    ))
}
