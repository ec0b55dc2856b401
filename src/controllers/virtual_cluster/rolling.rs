//! Replaces a StatefulSet's outdated pods one at a time, and never one whose data would go with it. No I/O.
//!
//! Kubernetes' own rolling update knows nothing of data, and does not get past a pod that never becomes ready.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::ResourceExt;

use super::blueprint::{Component, Release, Role, Storage};
use super::claim;
use super::report::{Failure, State};
use crate::hosted::pod::{is_ready, problem};
use crate::hosted::{DesiredObjects, LiveObjects};

const REVISION_LABEL: &str = "controller-revision-hash";

/// Adds the next pod deletion to `desired`, if one is due. `set` must be up to date already.
pub fn advance(desired: &mut DesiredObjects, component: &Component, set: &StatefulSet) -> State {
    let name = component.role.name();
    let live_objects = desired.live_objects;
    let Some(status) = set
        .status
        .as_ref()
        .filter(|status| status.observed_generation == set.metadata.generation)
    else {
        return State::Busy(format!(
            "Waiting for Kubernetes to take up StatefulSet {name}"
        ));
    };
    let names = component.pods();
    let pods: Vec<&Pod> = names
        .iter()
        .filter_map(|name| live_objects.get(name))
        .collect();
    let serving = pods.len() == names.len() && pods.iter().all(|pod| is_ready(pod));
    let mut outdated_state = None;
    for pod in pods
        .iter()
        .rev()
        .filter(|pod| pod.labels().get(REVISION_LABEL) != status.update_revision.as_ref())
    {
        if component.role == Role::Etcd
            && let Some(why) = reason_to_keep(component, pod)
        {
            outdated_state = Some(State::EtcdOutdated(pod.name_any(), why));
        } else if serving || !is_ready(pod) {
            desired.delete(*pod);
            return State::Busy(format!("Replacing pod {}", pod.name_any()));
        }
    }
    if serving {
        return outdated_state.unwrap_or(State::Running);
    }
    waiting_state(name, &pods, outdated_state, live_objects)
}

/// Says why the pods of StatefulSet `name` do not all serve. `outdated_state` is about a pod that is left outdated.
fn waiting_state(
    name: &str,
    pods: &[&Pod],
    outdated_state: Option<State>,
    live_objects: &LiveObjects,
) -> State {
    if let Some((pod, wait)) = pods
        .iter()
        .find_map(|pod| Some((pod, claim::wait(pod, live_objects)?)))
    {
        // Some classes make a volume only once the pod has a node, so the pod's problem may be the cause.
        return State::Busy(match problem(pod) {
            Some(why) => format!("{wait}; {why}"),
            None => wait,
        });
    }
    if let Some((pod, why)) = pods.iter().find_map(|pod| Some((pod, problem(pod)?))) {
        // A volume or a node may be on its way.
        let placed = pod
            .spec
            .as_ref()
            .is_some_and(|spec| spec.node_name.is_some());
        return if placed {
            State::Failed(Failure::Pod(why))
        } else {
            State::Busy(why)
        };
    }
    match (pods.iter().find(|pod| !is_ready(pod)), outdated_state) {
        (Some(pod), Some(State::EtcdOutdated(left, why))) if left == pod.name_any() => State::Busy(
            format!("Pod {left} is neither ready nor up to date, and is left as it is: {why}"),
        ),
        (Some(pod), _) => State::Busy(format!("Waiting for pod {} to be ready", pod.name_any())),
        (None, _) => State::Busy(format!("Waiting for StatefulSet {name} to make its pods")),
    }
}

/// Returns why a pod of etcd must not be replaced, if there is a reason.
fn reason_to_keep(etcd: &Component, pod: &Pod) -> Option<&'static str> {
    let live = pod.spec.as_ref()?;
    let wanted = etcd.spec();
    let mut statuses = pod
        .status
        .iter()
        .flat_map(|status| status.container_statuses.iter().flatten());
    let status = statuses.find(|container| {
        live.containers
            .first()
            .is_some_and(|etcd| etcd.name == container.name)
    })?;
    let state = status.state.clone().unwrap_or_default();
    let has_run =
        state.waiting.is_none() || status.restart_count > 0 || status.container_id.is_some();
    if !has_run {
        return None;
    }
    match Storage::of(live) {
        Storage::Container if state.running.is_none() => None,
        Storage::Container | Storage::Pod => Some("deleting it would lose its data"),
        claim if claim != Storage::planned(&wanted, &pod.name_any()) => {
            Some("its successor would not find its data")
        }
        Storage::Claim(..) => {
            let old = etcd_minor(live)?;
            let new = etcd_minor(wanted.template.spec.as_ref()?)?;
            if is_ready(pod) && !matches!(new.checked_sub(old), Some(0 | 1)) {
                return Some("etcd goes up one minor at a time, and never back");
            }
            None
        }
    }
}

fn etcd_minor(pod: &PodSpec) -> Option<u32> {
    let image = pod.containers.first()?.image.as_ref()?;
    Some(Release::of(Role::Etcd, image)?.0)
}
