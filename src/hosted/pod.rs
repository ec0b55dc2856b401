//! The parts that all our pods have, and what a pod's status says. No I/O.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, HTTPGetAction, LocalObjectReference, Pod,
    PodAffinityTerm, PodAntiAffinity, PodCondition, PodSecurityContext, PodSpec, Probe,
    ResourceRequirements, SeccompProfile, SecretVolumeSource, SecurityContext, ServicePort, Volume,
    VolumeMount, WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString::Int;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::Ownership;
use crate::api::hosted::component::{PodPlacement, non_empty};
use crate::api::names::COMPONENT_LABEL;

/// Distroless images' user "nonroot".
const USER: i64 = 65532;

/// Returns metadata with the labels of an owner's component.
pub fn named(name: Option<String>, ownership: &Ownership, role: &str) -> ObjectMeta {
    let labels = ownership
        .all_labels()
        .into_iter()
        .chain([(COMPONENT_LABEL.into(), role.into())])
        .collect();
    ObjectMeta {
        name,
        labels: Some(labels),
        ..ObjectMeta::default()
    }
}

/// Selects the pods of one owner's component, and no other's.
pub fn selector(ownership: &Ownership, role: &str) -> LabelSelector {
    let labels = [
        (ownership.mark.0.into(), ownership.mark.1.clone()),
        (COMPONENT_LABEL.into(), role.into()),
    ];
    LabelSelector {
        match_labels: Some(labels.into()),
        match_expressions: None,
    }
}

/// An image's name, with this tag unless it has a tag or a digest.
pub fn image(name: &str, tag: &str) -> String {
    let complete = name
        .rsplit('/')
        .next()
        .is_some_and(|last| last.contains([':', '@']));
    if complete {
        name.into()
    } else {
        format!("{name}:{}", tag.replace('+', "_"))
    }
}

/// A pod that meets the restricted Pod Security Standard, has no token for the management cluster, and keeps away from its `peers`.
pub fn spec(
    mut containers: Vec<Container>,
    volumes: Vec<Volume>,
    placement: &PodPlacement,
    peers: LabelSelector,
) -> PodSpec {
    containers.iter_mut().for_each(restrict);
    let apart = [
        (100, "kubernetes.io/hostname"),
        (50, "topology.kubernetes.io/zone"),
    ]
    .map(|(weight, key)| {
        let pod_affinity_term = PodAffinityTerm {
            label_selector: Some(peers.clone()),
            topology_key: key.into(),
            ..Default::default()
        };
        WeightedPodAffinityTerm {
            weight,
            pod_affinity_term,
        }
    });
    let mut affinity = placement.affinity.clone().unwrap_or_default();
    affinity.pod_anti_affinity.get_or_insert(PodAntiAffinity {
        preferred_during_scheduling_ignored_during_execution: Some(apart.into()),
        ..PodAntiAffinity::default()
    });
    let mut spread = placement.spread.clone();
    for constraint in spread.iter_mut().flatten() {
        constraint
            .label_selector
            .get_or_insert_with(|| peers.clone());
    }
    PodSpec {
        containers,
        volumes: Some(volumes),
        affinity: Some(affinity),
        node_selector: placement.node_selector.clone(),
        tolerations: placement.tolerations.clone(),
        topology_spread_constraints: spread,
        priority_class_name: placement.priority_class_name.clone(),
        image_pull_secrets: non_empty(
            placement
                .pull_secrets
                .iter()
                .map(|name| LocalObjectReference { name: name.clone() })
                .collect(),
        ),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        security_context: Some(PodSecurityContext {
            run_as_non_root: Some(true),
            run_as_user: Some(USER),
            run_as_group: Some(USER),
            fs_group: Some(USER),
            fs_group_change_policy: Some("OnRootMismatch".into()),
            seccomp_profile: Some(SeccompProfile {
                type_: "RuntimeDefault".into(),
                localhost_profile: None,
            }),
            ..PodSecurityContext::default()
        }),
        ..PodSpec::default()
    }
}

pub fn restrict(container: &mut Container) {
    // The published kube-apiserver has this one as a file capability, and cannot be started without it.
    let binds = container.name == "apiserver";
    container.termination_message_policy = Some("FallbackToLogsOnError".into());
    container.security_context = Some(SecurityContext {
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities {
            drop: Some(vec!["ALL".into()]),
            add: binds.then(|| vec!["NET_BIND_SERVICE".into()]),
        }),
        ..SecurityContext::default()
    });
}

/// A container that listens on `port`, asks for some CPU and memory, and is probed at the paths for liveness and readiness.
pub fn server(
    command: &str,
    (scheme, port): (&str, i32),
    [live, ready]: [&str; 2],
    requests: [&str; 2],
) -> Container {
    Container {
        command: Some(vec![command.into()]),
        ports: Some(vec![ContainerPort {
            container_port: port,
            ..ContainerPort::default()
        }]),
        resources: Some(requesting(requests)),
        // Readiness is first probed when this succeeds, so it sets how soon a new pod serves. It allows five minutes.
        startup_probe: Some(probe(scheme, port, ready, (1, 300))),
        liveness_probe: Some(probe(scheme, port, live, (10, 8))),
        readiness_probe: Some(probe(scheme, port, ready, (2, 3))),
        ..Container::default()
    }
}

pub fn probe(scheme: &str, port: i32, path: &str, (period, failures): (i32, i32)) -> Probe {
    let get = HTTPGetAction {
        scheme: Some(scheme.into()),
        port: Int(port),
        path: Some(path.into()),
        ..Default::default()
    };
    Probe {
        http_get: Some(get),
        period_seconds: Some(period),
        failure_threshold: Some(failures),
        timeout_seconds: Some(10),
        ..Probe::default()
    }
}

pub fn requesting([cpu, memory]: [&str; 2]) -> ResourceRequirements {
    let requests = [("cpu", cpu), ("memory", memory)]
        .map(|(name, amount)| (name.into(), Quantity(amount.into())));
    ResourceRequirements {
        requests: Some(requests.into()),
        ..ResourceRequirements::default()
    }
}

/// A Secret's volume, and its mount at `path`.
pub fn secret_volume(name: &str, secret: &str, path: &str) -> (Volume, VolumeMount) {
    let source = SecretVolumeSource {
        secret_name: Some(secret.into()),
        default_mode: Some(0o440),
        ..Default::default()
    };
    let volume = Volume {
        name: name.into(),
        secret: Some(source),
        ..Volume::default()
    };
    (
        volume,
        VolumeMount {
            read_only: Some(true),
            ..mount(name, path)
        },
    )
}

pub fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount {
        name: name.into(),
        mount_path: path.into(),
        ..VolumeMount::default()
    }
}

pub fn service_port(name: &str, port: i32, target: i32) -> ServicePort {
    ServicePort {
        name: Some(name.into()),
        port,
        target_port: Some(Int(target)),
        ..ServicePort::default()
    }
}

/// Whether a pod is ready, and has not been told to stop.
pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Whether a pod lacks a Node, an image or the like.
pub fn cannot_start(pod: &Pod) -> bool {
    pod.status
        .as_ref()
        .is_some_and(|status| status.phase.as_deref() == Some("Pending"))
        && problem(pod).is_some()
}

/// Returns the condition of a pod for which the scheduler finds no Node.
pub fn unschedulable(pod: &Pod) -> Option<&PodCondition> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|condition| condition.reason.as_deref() == Some("Unschedulable"))
}

/// Returns what keeps a pod from running, other than time. The text is stable while the cause is, and quotes no log.
pub fn problem(pod: &Pod) -> Option<String> {
    if pod.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let name = pod.name_any();
    let status = pod.status.as_ref()?;
    if let Some(condition) = unschedulable(pod) {
        return Some(format!(
            "pod {name} cannot be scheduled: {}",
            condition
                .message
                .as_deref()
                .unwrap_or_default()
                .trim_end_matches('.')
        ));
    }
    status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten()
        .find_map(|container| {
            let waiting = container
                .state
                .as_ref()?
                .waiting
                .as_ref()
                .and_then(|waiting| waiting.reason.as_deref());
            match waiting {
                Some(
                    "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull",
                ) => Some(format!("pod {name} cannot get image {}", container.image)),
                Some("CreateContainerConfigError") => Some(format!(
                    "pod {name} lacks a Secret or a key: see kubectl describe"
                )),
                _ if container.restart_count > 0 && !container.ready => Some(format!(
                    "container {} of pod {name} has failed: see kubectl logs --previous",
                    container.name
                )),
                _ => None,
            }
        })
}
