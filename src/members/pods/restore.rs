//! The pods' part in a restore: delivering the data, and the fence.
//!
//! The fence is that no old pod is left. The old volumes stay, so the old members start again if the
//! restore is called off.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::host::IF_NODE_IS_GONE;
use super::objects::MEMBER_LABEL;
use super::{PodGroup, ROLE, restorer};
use crate::api::capi;
use crate::api::condition::Cause;
use crate::api::names::COMPONENT_LABEL;
use crate::api::reason::Reason;
use crate::engine::action::required;
use crate::engine::record::{Fence, OldData, RestoreSource, RestoreState};
use crate::engine::restore::{Progress, RETRY, RestoreRequest, admit_target, snapshot};
use crate::engine::{Action, EtcdState, HostState, NotObserved, Operation};
use crate::etcd::endpoint::{Credentials, Endpoint};
use crate::hosted::pod;
use crate::transfer::job::{TransferJob, TransferSource};

const CHOOSE_ANOTHER_SOURCE: &str = "delete the EtcdRestore and choose another source";

/// Returns why a restore cannot begin.
pub(super) fn obstacle(group: &PodGroup, request: &RestoreRequest) -> Option<Progress> {
    if let Err(error) = &group.spec {
        return Some(Progress::warning(
            Reason::InvalidSpec,
            format!("{error}. Nothing is changed."),
        ));
    }
    wait_for_route(group, Some(request)).or_else(|| missing_image(group))
}

/// Rule 11: members that serve out of the manager's sight are stopped only on the user's word.
fn wait_for_route(group: &PodGroup, request: Option<&RestoreRequest>) -> Option<Progress> {
    let has_unseen_quorum = group.majority_is_ready && group.etcd.probe.member_list.is_none();
    if !has_unseen_quorum || request.is_some_and(RestoreRequest::says_old_hosts_are_off) {
        return None;
    }
    let message = "A majority of etcd's pods is ready, so it has a quorum that the manager cannot \
                   reach. No pod is stopped. Mend the route to the members' Services. If their \
                   Nodes are dead, make sure that they stay off, and set spec.oldHostsAreOff.";
    Some(Progress::warning(Reason::EtcdUnreachable, message))
}

fn missing_image(group: &PodGroup) -> Option<Progress> {
    if group.context.own_image.is_some() {
        return None;
    }
    let message = "A restore runs Quorate's image in a pod, and the manager does not know which that \
                   is. Give it --own-image.";
    Some(Progress::warning(Reason::ImageUnknown, message))
}

/// Returns the next step towards no old member being able to take a write (rule 9).
pub(super) fn fence(
    group: &PodGroup,
    restore: &RestoreState,
    request: Option<&RestoreRequest>,
    now: Timestamp,
) -> Progress {
    let etcd = &group.etcd;
    if restore.fence == Fence::Open {
        return wait_for_route(group, request)
            .or_else(|| snapshot::save_old_data(etcd, restore, request, now))
            .unwrap_or_else(|| stop_old_members(etcd, restore));
    }
    let running = old_members_left(group, restore, request);
    if running.is_empty() {
        let progress = Progress::info(Reason::Fencing, "The old members have stopped.");
        return progress.then(etcd.amend_restore(|restore| restore.fence = Fence::Closed));
    }
    let message = format!(
        "Waiting for the old members to stop: {}. If a pod's Node is dead, make sure that it stays \
         off, and set spec.oldHostsAreOff on the EtcdRestore.",
        running.join(", ")
    );
    Progress::info(Reason::Fencing, message)
}

/// Records that the fence is closing, from when on the old members get no StatefulSets.
fn stop_old_members(etcd: &EtcdState, restore: &RestoreState) -> Progress {
    let progress = Progress::info(Reason::Fencing, "Stopping the old members.");
    if let Some(action) = etcd.restores.snapshots.drop_untaken() {
        return progress.then(action);
    }
    let saved = etcd.restores.snapshots.taken_for(restore);
    let mut action = etcd.amend_restore(|restore| {
        restore.fence = Fence::Closing;
        restore.old_data = saved.map(|manifest| OldData::Snapshot(manifest.name));
    });
    action.reason = "FenceCluster";
    action.description = "Stop the old members".into();
    progress.then(action.notable())
}

/// Returns the pods and StatefulSets of all members that are not the restore's own, on record or not.
fn old_members_left(
    group: &PodGroup,
    restore: &RestoreState,
    request: Option<&RestoreRequest>,
) -> Vec<String> {
    let live = &group.context.live;
    let is_new = |name: &String| group.entry(name).is_some() && !restore.is_old(name);
    let mut left = Vec::new();
    if !request.is_some_and(RestoreRequest::says_old_hosts_are_off) {
        let pods = live.pods_with(COMPONENT_LABEL, ROLE);
        let old = pods.filter(|pod| !pod.labels().get(MEMBER_LABEL).is_some_and(is_new));
        left.extend(old.map(ResourceExt::name_any));
    }
    left.extend(
        live.stateful_sets
            .iter()
            .map(ResourceExt::name_any)
            .filter(|name| !is_new(name)),
    );
    left
}

/// Returns the next step towards the target running on the restored data.
pub(super) fn deliver(
    group: &PodGroup,
    restore: &RestoreState,
    target: HostState,
    now: Timestamp,
) -> Progress {
    let name = target.name();
    if group
        .entry(name)
        .is_some_and(|entry| entry.initial_cluster.is_some())
    {
        return wait_for_member(&group.etcd, restore, target);
    }
    if let Some(obstacle) = &group.etcd.membership.obstacle {
        let message = format!("Waiting for a new member: {}.", obstacle.text());
        return Progress::info(Reason::Restoring, message);
    }
    if let Some(progress) = missing_image(group) {
        return progress;
    }

    let pod_name = restorer::name(name);
    let waiting = Progress::info(Reason::Restoring, format!("Waiting for pod {pod_name}."));
    let pod = group.context.live.get::<Pod>(&pod_name);
    let Some(pod) = pod else {
        return waiting;
    };
    if capi::is_deleting(pod) {
        let message = format!(
            "Waiting for pod {pod_name} to stop. It is for member {name}: {IF_NODE_IS_GONE}."
        );
        return Progress::info(Reason::Restoring, message);
    }
    match pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
    {
        Some("Succeeded") => {
            let description = format!("Start {name} on the restored data");
            let admit = Action::attempt("StartRestored", description, admit_target(restore));
            Progress::info(Reason::Restoring, "The data is on a new volume.").then(admit.notable())
        }
        Some("Failed") => {
            let message = format!(
                "Pod {pod_name} has failed: see its logs. Delete the pod to try again, or {CHOOSE_ANOTHER_SOURCE}."
            );
            Progress::warning(Reason::RestoreFailed, message)
        }
        _ => match (&restore.source, pod::problem(pod)) {
            (RestoreSource::Snapshot { store, key, replay }, _) if is_receiving(pod) => {
                // A pod that is made again needs the data again.
                let id = format!("{} {:?}", restore.id, pod.uid());
                let source = TransferSource::Store(store.clone(), key.clone(), *replay);
                send(&group.etcd, id, source, target, now)
            }
            (_, Some(problem)) => {
                let mut message = format!("Waiting, since {problem}.");
                if pod::unschedulable(pod).is_some() {
                    message += &advice_for_unschedulable_pod(restore, name);
                }
                Progress::warning(Reason::Restoring, message).until(Some(now + RETRY))
            }
            (_, None) => waiting,
        },
    }
}

fn advice_for_unschedulable_pod(restore: &RestoreState, target: &str) -> String {
    let mut advice = format!(" The pod is for member {target}: {IF_NODE_IS_GONE}.");
    if let Some(survivor) = restore.survivor() {
        advice += &format!(
            " The pod also reads the volume of {survivor}: if that or its Node is gone, {CHOOSE_ANOTHER_SOURCE}."
        );
    }
    advice
}

fn is_receiving(pod: &Pod) -> bool {
    let containers = pod
        .status
        .as_ref()
        .and_then(|status| status.init_container_statuses.as_ref());
    let receiver = containers.and_then(|containers| containers.first()?.state.as_ref());
    receiver.is_some_and(|state| state.running.is_some())
}

fn send(
    etcd: &EtcdState,
    id: String,
    source: TransferSource,
    target: HostState,
    now: Timestamp,
) -> Progress {
    let progress = match etcd.restores.result_of(&id) {
        Some(Err(cause)) => {
            let message = format!("{} Trying again.", cause.message);
            Progress::new(Cause {
                message,
                ..cause.clone()
            })
        }
        _ => Progress::info(
            Reason::Restoring,
            format!("Sending the snapshot to {}.", target.name()),
        ),
    };
    let operation = receiver_endpoint(etcd, target)
        .map(|receiver| Operation::Transfer(id.clone(), TransferJob::Deliver(source, receiver)));
    let start = Action::attempt(
        "SendSnapshot",
        "Send the snapshot to the new member",
        operation,
    );
    progress.transfer(etcd, &id, start, now)
}

/// Returns the target's Service, which leads to the restorer's pod until the member has its own.
fn receiver_endpoint(etcd: &EtcdState, target: HostState) -> Result<Endpoint, NotObserved> {
    let address = required(target.details.address, "the address of a member")?;
    let ca = required(etcd.cas.client.as_ref().ok(), "etcd's CA")?;
    Ok(Endpoint::new(
        address,
        Arc::new(Credentials::Authority(ca.clone())),
    ))
}

fn wait_for_member(etcd: &EtcdState, restore: &RestoreState, target: HostState) -> Progress {
    let name = target.name();
    if let Some(report) = target.report()
        && report.leader == report.member_id
        && report.revision < restore.revision_floor
    {
        let message = format!("{name} lacks the restored data. Delete this, and make another.");
        return Progress::warning(Reason::RestoreFailed, message);
    }
    let problem = etcd.membership.problem_of(target.host);
    Progress::info(
        Reason::Restoring,
        format!("Waiting for {problem} to start."),
    )
}
