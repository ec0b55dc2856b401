//! The pod that fills the volume of a restore's target.
//!
//! etcd's image has no shell, so a container of Quorate's own image first clears the volume and
//! takes the snapshot in. `etcdutl` then restores it.

use k8s_openapi::api::core::v1::{Container, EmptyDirVolumeSource, Pod, Secret, Volume};
use kube::ResourceExt;

use super::objects::{self, DATA, MemberObjects, PKI, VOLUME};
use super::{PodGroup, RESTORER, ValidatedSpec};
use crate::api::names::COMPONENT_LABEL;
use crate::engine::Backend;
use crate::engine::record::{Founder, RestoreState};
use crate::engine::restore::{REVISION_MARGIN, is_going_ahead};
use crate::hosted::{DesiredObjects, pod};

/// Where the pod has the snapshot, or the survivor's volume.
const SOURCE: &str = "/var/lib/source";

pub(super) fn name(target: &str) -> String {
    format!("{target}-restore")
}

pub(super) fn is_restorer(pod: &Pod) -> bool {
    pod.labels()
        .get(COMPONENT_LABEL)
        .is_some_and(|role| role == RESTORER)
}

/// Whether the live pod cannot start, and was made from another spec, such as one with a mistyped image.
/// It is then deleted, and made again.
pub(super) fn is_outdated(desired: &DesiredObjects, wanted: &Pod) -> bool {
    let live = desired.live_objects.get::<Pod>(&wanted.name_any());
    live.is_some_and(pod::cannot_start) && !desired.was_asked_for(wanted)
}

/// Returns the pod, from when it may start until the target is admitted.
pub(super) fn wanted_pod(group: &PodGroup) -> Option<Pod> {
    let restore = group.etcd.restore()?;
    let target = restore.target_host()?;
    let entry = group.entry(&target.host)?;
    let awaits_fence = group.fences_before_delivery(restore) && !group.fence_holds(restore);
    let has_certificates = group.context.live.get::<Secret>(&entry.name).is_some();
    let is_wanted =
        is_going_ahead(&group.etcd) && entry.initial_cluster.is_none() && !entry.leaving;
    if !is_wanted || awaits_fence || !has_certificates {
        return None;
    }

    let spec = group.spec.as_ref().ok()?;
    let own_image = group.context.own_image.as_ref()?;
    let (secret, secret_mount) = pod::secret_volume("pki", &entry.name, PKI);
    let mut receiver = container("/quorate", own_image, receive_arguments(restore), spec);
    receiver
        .volume_mounts
        .get_or_insert_default()
        .push(secret_mount);
    pod::restrict(&mut receiver);
    let etcdutl = container(
        "etcdutl",
        &spec.image,
        etcdutl_arguments(restore, target)?,
        spec,
    );

    let source = match restore.survivor() {
        Some(survivor) => objects::volume("source", survivor),
        None => Volume {
            name: "source".into(),
            empty_dir: Some(EmptyDirVolumeSource::default()),
            ..Volume::default()
        },
    };
    let mut pod_spec = pod::spec(
        vec![etcdutl],
        vec![secret, source, objects::volume("data", &entry.name)],
        &spec.placement,
        pod::selector(&group.context.ownership, RESTORER),
    );
    pod_spec.init_containers = Some(vec![receiver]);
    pod_spec.restart_policy = Some("Never".into());
    let mut metadata = MemberObjects {
        entry,
        context: &group.context,
    }
    .metadata(RESTORER);
    metadata.name = Some(name(&entry.name));
    Some(Pod {
        metadata,
        spec: Some(pod_spec),
        status: None,
    })
}

fn container(program: &str, image: &str, args: Vec<String>, spec: &ValidatedSpec) -> Container {
    Container {
        name: program.trim_start_matches('/').into(),
        image: Some(image.into()),
        command: Some(vec![program.into()]),
        args: Some(args),
        resources: Some(spec.resources.clone()),
        volume_mounts: Some(vec![
            pod::mount("data", VOLUME),
            pod::mount("source", SOURCE),
        ]),
        ..Container::default()
    }
}

fn receive_arguments(restore: &RestoreState) -> Vec<String> {
    let mut arguments = vec!["receive".into(), format!("--clear={DATA}")];
    if restore.survivor().is_none() {
        arguments.push(format!("--pki={PKI}"));
        arguments.push(format!("--into={SOURCE}/snapshot.db"));
    }
    arguments
}

fn etcdutl_arguments(restore: &RestoreState, target: &Founder) -> Option<Vec<String>> {
    let mut arguments = vec!["snapshot".to_string(), "restore".into()];
    if restore.survivor().is_some() {
        let data = DATA.strip_prefix(VOLUME)?;
        arguments.push(format!("{SOURCE}{data}/member/snap/db"));
        // A copy of a database has no checksum at its end.
        arguments.push("--skip-hash-check".into());
    } else {
        arguments.push(format!("{SOURCE}/snapshot.db"));
    }
    // A revision that went backwards would have watchers miss events.
    let to_floor = restore
        .revision_floor
        .saturating_sub(restore.revision.unwrap_or_default());
    let bump = REVISION_MARGIN.saturating_add(to_floor.max(0));
    let Founder { host, peer_url } = target;
    arguments.extend([
        format!("--data-dir={DATA}"),
        format!("--name={host}"),
        format!("--initial-cluster={host}={peer_url}"),
        format!("--initial-cluster-token={}", restore.new_formation_id()?),
        format!("--initial-advertise-peer-urls={peer_url}"),
        format!("--bump-revision={bump}"),
        "--mark-compacted".into(),
    ]);
    Some(arguments)
}
