//! Where an etcd pod keeps its data.

use std::path::{Path, PathBuf};

use k8s_openapi::api::apps::v1::StatefulSetSpec;
use k8s_openapi::api::core::v1::{Container, PodSpec, Volume, VolumeMount};

use super::flags;

#[derive(Debug, PartialEq)]
pub enum Storage {
    /// The data is lost when the container stops.
    Container,
    /// The data is lost with the pod, or stays behind on the pod's node.
    Pod,
    /// A PersistentVolumeClaim, and the folder in it.
    Claim(String, PathBuf),
}

impl Storage {
    pub fn of(pod: &PodSpec) -> Self {
        Self::find(pod, |_| None).unwrap_or(Self::Container)
    }

    /// Returns the storage that the pod of this name would have if it were created now.
    pub fn planned(set: &StatefulSetSpec, name: &str) -> Self {
        let templated = |volume: &str| {
            let mut templates = set.volume_claim_templates.iter().flatten();
            templates
                .any(|template| template.metadata.name.as_deref() == Some(volume))
                .then(|| format!("{volume}-{name}"))
        };
        set.template
            .spec
            .as_ref()
            .and_then(|pod| Self::find(pod, templated))
            .unwrap_or(Self::Container)
    }

    /// Returns the volume that holds the data, if that is one which goes with the pod.
    pub fn scratch_volume(pod: &PodSpec) -> Option<&str> {
        let etcd = pod.containers.first()?;
        let mount = mount_of(etcd, &data_dir(etcd)?)?;
        let volume = pod
            .volumes
            .iter()
            .flatten()
            .find(|volume| volume.name == mount.name)?;
        if !is_scratch(volume) {
            return None;
        }
        Some(&volume.name)
    }

    /// Whether any of a pod's volumes could keep data beyond the pod.
    pub fn may_last(pod: &PodSpec) -> bool {
        let is_from_the_api = |volume: &Volume| {
            volume.secret.is_some()
                || volume.config_map.is_some()
                || volume.projected.is_some()
                || volume.downward_api.is_some()
        };
        pod.volumes
            .iter()
            .flatten()
            .any(|volume| !is_scratch(volume) && !is_from_the_api(volume))
    }

    fn find(pod: &PodSpec, templated: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let etcd = pod.containers.first()?;
        // A script or a file may name a folder on any volume.
        let Some(folder) = data_dir(etcd) else {
            return Some(Self::Pod);
        };
        let Some(mount) = mount_of(etcd, &folder) else {
            // A variable, or a volume further down, may still put it on one.
            let below = etcd
                .volume_mounts
                .iter()
                .flatten()
                .any(|mount| Path::new(&mount.mount_path).starts_with(&folder));
            if below || folder.to_string_lossy().contains("$(") {
                return Some(Self::Pod);
            }
            return None;
        };
        let named = || {
            let volume = pod
                .volumes
                .iter()
                .flatten()
                .find(|volume| volume.name == mount.name)?;
            Some(volume.persistent_volume_claim.as_ref()?.claim_name.clone())
        };
        let base = mount
            .sub_path
            .as_deref()
            .or(mount.sub_path_expr.as_deref())
            .unwrap_or_default();
        let within = Path::new(base).join(folder.strip_prefix(&mount.mount_path).ok()?);
        Some(
            templated(&mount.name)
                .or_else(named)
                .map_or(Self::Pod, |claim| Self::Claim(claim, within)),
        )
    }
}

fn data_dir(etcd: &Container) -> Option<PathBuf> {
    let folder = match flags::get(etcd, "data-dir") {
        Some(folder) => folder,
        None => {
            let mut variables = etcd.env.iter().flatten();
            variables
                .find(|variable| variable.name == "ETCD_DATA_DIR")?
                .value
                .as_deref()?
        }
    };
    Some(Path::new(etcd.working_dir.as_deref().unwrap_or("/")).join(folder))
}

/// The innermost mount that a folder lies in.
fn mount_of<'a>(etcd: &'a Container, folder: &Path) -> Option<&'a VolumeMount> {
    let mounts = etcd
        .volume_mounts
        .iter()
        .flatten()
        .filter(|mount| folder.starts_with(&mount.mount_path));
    mounts.max_by_key(|mount| mount.mount_path.len())
}

/// A volume that names no source is an `emptyDir`.
fn is_scratch(volume: &Volume) -> bool {
    let unspecified = *volume
        == Volume {
            name: volume.name.clone(),
            ..Volume::default()
        };
    unspecified || volume.empty_dir.is_some() || volume.ephemeral.is_some()
}
