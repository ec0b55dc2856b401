//! Where an etcd pod keeps its data.

use std::path::{Path, PathBuf};

use k8s_openapi::api::apps::v1::StatefulSetSpec;
use k8s_openapi::api::core::v1::PodSpec;

use super::flags;

#[derive(Debug, PartialEq)]
pub enum Storage {
    /// It goes when the container stops.
    Container,
    /// It goes with the pod, or stays behind on its node.
    Pod,
    /// A PersistentVolumeClaim, and the folder in it.
    Claim(String, PathBuf),
}

impl Storage {
    pub fn of(pod: &PodSpec) -> Self {
        Self::find(pod, |_| None).unwrap_or(Self::Container)
    }

    /// That of the pod of this name, if it were made now.
    pub fn planned(set: &StatefulSetSpec, name: &str) -> Self {
        let templated = |volume: &str| {
            let mut templates = set.volume_claim_templates.iter().flatten();
            templates.any(|it| it.metadata.name.as_deref() == Some(volume)).then(|| format!("{volume}-{name}"))
        };
        set.template.spec.as_ref().and_then(|pod| Self::find(pod, templated)).unwrap_or(Self::Container)
    }

    fn find(pod: &PodSpec, templated: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let etcd = pod.containers.first()?;
        let variable = || etcd.env.iter().flatten().find(|it| it.name == "ETCD_DATA_DIR")?.value.as_deref();
        // A script or a file may name a folder on any volume.
        let Some(folder) = flags::get(etcd, "data-dir").or_else(variable) else { return Some(Self::Pod) };
        let folder = Path::new(etcd.working_dir.as_deref().unwrap_or("/")).join(folder);
        let mounts = etcd.volume_mounts.iter().flatten().filter(|mount| folder.starts_with(&mount.mount_path));
        let Some(mount) = mounts.max_by_key(|mount| mount.mount_path.len()) else {
            // A variable, or a volume further down, may still put it on one.
            let below = etcd.volume_mounts.iter().flatten().any(|it| Path::new(&it.mount_path).starts_with(&folder));
            return (below || folder.to_string_lossy().contains("$(")).then_some(Self::Pod);
        };
        let named = || {
            let volume = pod.volumes.iter().flatten().find(|volume| volume.name == mount.name)?;
            Some(volume.persistent_volume_claim.as_ref()?.claim_name.clone())
        };
        let base = mount.sub_path.as_deref().or(mount.sub_path_expr.as_deref()).unwrap_or_default();
        let within = Path::new(base).join(folder.strip_prefix(&mount.mount_path).ok()?);
        Some(templated(&mount.name).or_else(named).map_or(Self::Pod, |claim| Self::Claim(claim, within)))
    }
}
