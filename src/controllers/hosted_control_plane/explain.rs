//! What a pass would find of a QuorateHostedControlPlane.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::Deployment;

use super::observe::{self, Halt, HostedEtcd, Observed};
use super::plan::{self, Operation, Plan};
use super::{Memory, Pass, caveats, status};
use crate::api::capi::Cluster;
use crate::api::etcdadm_cluster::MemberStatus;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::reason::Reason;

use crate::controllers::Error;
use crate::controllers::control_plane::owning_cluster;
use crate::controllers::explain::{
    self, Assessment, Explanation, Finding, Limitation, Observer, Start,
};
use crate::engine::membership;
use crate::hosted::ManagementReader;

/// Looks at a control plane, which may differ from the stored one.
pub async fn explain(
    object: QuorateHostedControlPlane,
    observer: &Observer<'_>,
) -> Result<Explanation, Error> {
    observer
        .explain(&object, owning_cluster::select, |cluster| {
            assess(&object, cluster, observer)
        })
        .await
}

async fn assess(
    object: &QuorateHostedControlPlane,
    cluster: Cluster,
    observer: &Observer<'_>,
) -> Result<Finding, Error> {
    if observer.secrets_forbidden {
        return Ok(Finding::Active(Box::new(without_secrets())));
    }
    let namespace = observer.machines.namespace;
    let pass = Pass {
        namespace,
        memory: &mut Memory::default(),
        management: &ManagementReader::new(&namespace.client()),
        own_image: None,
        planner: membership::plan,
        now: observer.now,
    };
    let mut observed = match observe::observe(object, cluster, &pass).await? {
        Ok(observed) => observed,
        Err(Halt::Edit(cause, _) | Halt::Other(cause)) => return Ok(Finding::Idle(cause)),
    };
    let reported = object.status.clone().unwrap_or_default();
    let members = &reported.etcd.members;
    let plan = plan::plan(&observed, &pass.memory.addon_checks, pass.planner, pass.now);
    let conditions = match limitation(&observed, &plan, members, observer) {
        Some(limitation) => Err(limitation),
        None => Ok(status::status(&observed, &plan, None, true, pass.now).conditions),
    };
    let mut assessment = Assessment {
        conditions,
        refusal: observed.spec_error().cloned(),
        remarks: remarks(&observed, &plan),
        start: Ok(None),
        etcd: None,
        etcd_move: Vec::new(),
        restores: BTreeMap::new(),
    };
    if let HostedEtcd::Pods(pods) = &mut observed.etcd {
        assessment.restores =
            observer.preview_restores(pods.as_ref(), members, object.spec.backup.is_some());
        let is_from_status = assessment.conditions.is_err();
        if is_from_status {
            explain::use_reported_members(&mut pods.etcd, members);
        }
        let input = explain::planner_input(&pods.etcd, is_from_status, &reported.conditions);
        assessment.start = input.map(Start::of).map(Some);
    }
    Ok(Finding::Active(Box::new(assessment)))
}

/// The list of members is in a Secret, and so is all that the components are rendered from.
fn without_secrets() -> Assessment {
    let limitation = Limitation::SecretsForbidden;
    Assessment {
        start: Err(format!("They follow from Secrets, and {limitation}.")),
        conditions: Err(limitation),
        refusal: None,
        remarks: Vec::new(),
        etcd: None,
        etcd_move: Vec::new(),
        restores: BTreeMap::new(),
    }
}

fn limitation(
    observed: &Observed,
    plan: &Plan,
    reported: &[MemberStatus],
    observer: &Observer<'_>,
) -> Option<Limitation> {
    let restore = plan.etcd.as_ref().and_then(|etcd| etcd.restore.as_ref());
    if restore.is_some_and(|cause| cause.reason == Reason::ImageUnknown) {
        return Some(Limitation::ImageUnknown);
    }
    match &observed.etcd {
        HostedEtcd::Pods(pods) => observer.limitation(&pods.etcd, reported),
        HostedEtcd::External(external) => explain::unreached_endpoints(external, reported),
    }
}

/// Returns what happens beside the steps of etcd's members.
fn remarks(observed: &Observed, plan: &Plan) -> Vec<String> {
    let mut remarks = Vec::new();
    remarks.extend(observed.edits.iter().map(|cause| cause.message.clone()));
    remarks.extend(caveats::caveats(observed).map(|cause| cause.message));
    if let Some(pods) = observed.etcd.pods() {
        remarks.extend(pods.etcd.upgrade.wait().map(|cause| cause.message));
    }
    for action in &plan.independent {
        if let Ok([Operation::Write(write)]) = action.operations.as_deref()
            && write.is_of::<Deployment>()
        {
            remarks.push(format!("Beside etcd: {}.", action.description));
        }
    }
    remarks
}
