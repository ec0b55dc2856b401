//! What a pass would find of a QuorateControlPlane.

use serde_json::json;

use super::execute::Operation;
use super::external_etcd::EtcdTopology;
use super::observe::{self, Observed};
use super::validation::{COMPONENTS, ValidatedSpec};
use super::{Memory, caveats, dedicated, etcd_move, nodes, origin, owning_cluster, plan, status};
use crate::api::capi::{Cluster, Machine};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::etcdadm_cluster::{EtcdadmCluster, MemberStatus};
use crate::api::version;
use crate::controllers::Error;
use crate::controllers::explain::{self, Assessment, Explanation, Finding, Limitation, Observer};

use crate::engine::membership::{ControlPlaneHealth, ReplaceReason};
use crate::engine::{self, membership};

/// Looks at a control plane, which may differ from the `stored` one.
pub async fn explain(
    object: QuorateControlPlane,
    stored: Option<&QuorateControlPlane>,
    observer: &Observer<'_>,
) -> Result<Explanation, Error> {
    observer
        .explain(&object, owning_cluster::select, |cluster| {
            assess(&object, stored, cluster, observer)
        })
        .await
}

async fn assess(
    object: &QuorateControlPlane,
    stored: Option<&QuorateControlPlane>,
    cluster: Cluster,
    observer: &Observer<'_>,
) -> Result<Finding, Error> {
    let now = observer.now;
    let mut memory = Memory::default();
    let mut observed = match observe::observe(
        object,
        cluster,
        None,
        &observer.machines,
        &mut memory,
        now,
    )
    .await?
    {
        Ok(observed) => observed,
        Err(cause) => return Ok(Finding::Idle(cause)),
    };
    let reported = object.status.clone().unwrap_or_default();
    let members = &reported.etcd.members;
    let restores =
        observer.preview_restores(&observed.group, members, object.spec.backup.is_some());
    let conditions = match limitation(&observed, members, observer) {
        None => {
            let plan = plan::plan(&observed, &memory.addon_checks, membership::plan, now);
            Ok(status::status(&observed, &plan, None, &memory.addon_checks, now).conditions)
        }
        Some(limitation) => {
            use_reported(&mut observed, stored, observer);
            Err(limitation)
        }
    };
    let mut assessment = Assessment::new(
        &observed.group,
        conditions,
        &reported.conditions,
        caveats::caveats(object),
        observer,
    );
    if let Ok(Some(start)) = &mut assessment.start {
        start.runs_control_plane = true;
    }
    assessment.etcd_move = etcd_move::steps(&observed);
    if assessment.etcd_move.is_empty() {
        assessment.etcd = own_etcd(&observed);
    } else if assessment.conditions.is_ok() {
        let obstacle = etcd_move::obstacle(&observed)
            .map(|why| format!("etcd cannot move: {why}. The steps below wait for that."));
        assessment.remarks.extend(obstacle);
        assessment
            .remarks
            .extend(etcd_move::quota_change(&observed));
    }
    assessment.restores = restores;
    Ok(Finding::Active(Box::new(assessment)))
}

fn limitation(
    observed: &Observed,
    reported: &[MemberStatus],
    observer: &Observer<'_>,
) -> Option<Limitation> {
    if let Some(limitation) = observer.limitation(observed.etcd(), reported) {
        return Some(limitation);
    }
    if let Some(limitation) = explain::unreached_endpoints(&observed.external_etcd, reported) {
        return Some(limitation);
    }
    if observed.node_probe.is_some() && !observed.answers() {
        return Some(Limitation::NoRoute("the cluster's API".into()));
    }
    None
}

fn use_reported(
    observed: &mut Observed,
    stored: Option<&QuorateControlPlane>,
    observer: &Observer<'_>,
) {
    let members = observed
        .object
        .status
        .as_ref()
        .map(|status| status.etcd.members.clone())
        .unwrap_or_default();
    // The etcd version for a spec that names none.
    let running = explain::versions(&members)
        .into_iter()
        .min()
        .map(|version| version.to_string());
    let recorded = observed
        .etcd()
        .record
        .as_ref()
        .map(|record| record.etcd_version.clone());
    let fallback = recorded.or(running).unwrap_or_else(|| {
        let default = observed.etcd().default_version.as_ref();
        default.map_or(version::DEFAULT.into(), ToString::to_string)
    });
    let [new, old] =
        [Some(&observed.object), stored].map(|object| ValidatedSpec::new(object?, &fallback).ok());

    let wanted = new.as_ref().and_then(|validated| {
        Some((
            &validated.build.etcd.as_ref()?.version,
            origin::STACKED_FIELD,
        ))
    });
    observer.use_reported(&mut observed.group, &members, wanted);
    let group = &mut observed.group;
    // An etcd of the user's that does not answer us is no obstacle to the manager.
    if observed.topology == EtcdTopology::External && observed.external_etcd.obstacle.is_none() {
        group.etcd.membership.obstacle = None;
    }
    for (entry, host) in group.machines.iter().zip(&mut group.etcd.membership.hosts) {
        let machine = &entry.parts.machine;
        host.control_plane = reported_health(machine);
        // What a host was made from is in a Secret. If the manager finds nothing against it, that was the stored spec.
        if observer.secrets_forbidden
            && let (Some(new), Some(old)) = (&new, &old)
        {
            let up_to_date = machine.condition("UpToDate", "False");
            let outdated = up_to_date.is_some_and(|condition| {
                condition.message.contains(&ReplaceReason::Spec.to_string())
            });
            let explained = machine.spec.version != Some(old.version.to_string())
                || entry.parts.differs_from(&old.template);
            if new.build != old.build || (outdated && !explained) {
                host.replace_reasons
                    .retain(|reason| *reason == ReplaceReason::Remediation);
                host.replace_reasons.push(ReplaceReason::Spec);
            }
        }
    }
}

/// Returns the health that the manager has reported on the Machine.
fn reported_health(machine: &Machine) -> ControlPlaneHealth {
    let unready = COMPONENTS
        .iter()
        .find(|(_, condition)| machine.condition(condition, "True").is_none());
    match unready {
        None => ControlPlaneHealth::Serving,
        Some(_) if nodes::known_name(machine).is_none() => {
            ControlPlaneHealth::Absent("it is not a Node yet".into())
        }
        Some((component, _)) => {
            ControlPlaneHealth::Failing(format!("{component} is not known to be ready"))
        }
    }
}

fn own_etcd(observed: &Observed) -> Option<EtcdadmCluster> {
    match dedicated::keep(observed)?.operations.ok()?.pop()? {
        Operation::CreateEtcd(new) => Some(*new),
        Operation::Engine(operation) => {
            let engine::Operation::Patch(_, patch) = *operation else {
                return None;
            };
            patch.get("spec")?;
            let mut etcd = json!(observed.external_etcd.cluster);
            json_patch::merge(&mut etcd, &patch);
            serde_json::from_value(etcd).ok()
        }
        _ => None,
    }
}
