//! The validated, normalized configuration of a control-plane host. Only this form reaches a host
//! or is compared for drift.

use std::mem::take;

use super::Document;
use super::kubeadm::{
    ClusterConfiguration, InitConfiguration, KubeadmConfigSpec, NamedValue, Phase,
};
use crate::api::extras::Extras;
use crate::api::host::DiskSetup;
use crate::api::non_blank;
use crate::api::settings::{SpecError, require};

/// Flags that would point an API server away from the etcd that Quorate manages.
const MANAGED_FLAGS: [&str; 4] = [
    "etcd-servers",
    "etcd-cafile",
    "etcd-certfile",
    "etcd-keyfile",
];

// No `Debug`: flags, commands and files can hold passwords.
#[derive(Clone, PartialEq)]
pub struct NodeSettings {
    pub cluster: ClusterConfiguration,
    /// The InitConfiguration, with `skip_phases` emptied.
    pub init: InitConfiguration,
    /// Whether kubeadm's preflight checks run.
    pub preflight: bool,
    pub kubelet: Document,
    pub extras: Extras,
    pub disks: DiskSetup,
    pub mounts: Vec<Vec<String>>,
    pub boot_commands: Vec<String>,
}

impl NodeSettings {
    pub fn new(spec: &KubeadmConfigSpec) -> Result<Self, SpecError> {
        let mut cluster = spec.cluster_configuration.clone();
        let mut init = spec.init_configuration.clone();
        let lists = [
            (
                "clusterConfiguration.apiServer.extraArgs",
                &mut cluster.api_server.component.extra_args,
            ),
            (
                "clusterConfiguration.controllerManager.extraArgs",
                &mut cluster.controller_manager.extra_args,
            ),
            (
                "clusterConfiguration.scheduler.extraArgs",
                &mut cluster.scheduler.extra_args,
            ),
            (
                "initConfiguration.nodeRegistration.kubeletExtraArgs",
                &mut init.node_registration.kubelet_extra_args,
            ),
        ];
        for (field, flags) in lists {
            for (index, flag) in flags.iter_mut().enumerate() {
                normalize_flag(flag)
                    .map_err(|problem| SpecError::new(format!("{field}[{index}].name"), problem))?;
            }
        }
        for name in &mut cluster.api_server.cert_sans {
            *name = name.trim().into();
        }
        cluster.image_repository =
            non_blank(&cluster.image_repository).map(|name| name.trim_end_matches('/').into());
        init.patches.directory = non_blank(&init.patches.directory).map(String::from);
        let is_absolute = init
            .patches
            .directory
            .as_ref()
            .is_none_or(|path| path.starts_with('/'));
        require(
            is_absolute,
            "initConfiguration.patches.directory",
            "must be a full path",
        )?;
        for (index, mount) in spec.mounts.iter().enumerate() {
            require(
                (1..=6).contains(&mount.len()),
                format!("mounts[{index}]"),
                "must have one to six fields",
            )?;
        }

        let extras = Extras {
            pre_commands: spec.pre_kubeadm_commands.clone(),
            post_commands: spec.post_kubeadm_commands.clone(),
            files: spec.files.clone(),
            users: spec.users.clone(),
            ntp: spec.ntp.clone(),
        };
        Ok(Self {
            preflight: !take(&mut init.skip_phases).contains(&Phase::Preflight),
            cluster,
            init,
            kubelet: spec.kubelet_configuration.clone(),
            extras: extras.checked()?,
            disks: spec.disk_setup.clone(),
            mounts: spec.mounts.clone(),
            boot_commands: spec
                .boot_commands
                .iter()
                .map(|command| command.replace("\r\n", "\n"))
                .collect(),
        })
    }
}

/// Trims a flag's name and value, and checks that a user may set the flag.
fn normalize_flag(flag: &mut NamedValue) -> Result<(), &'static str> {
    flag.name = flag.name.trim().trim_start_matches('-').into();
    flag.value = flag.value.trim().into();
    let name = flag.name.as_str();
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c == '=') {
        return Err("must be a flag's name, without its value");
    }
    if MANAGED_FLAGS.contains(&name) {
        return Err("is managed by Quorate; use spec.etcd");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn settings(spec: Value) -> Result<NodeSettings, SpecError> {
        NodeSettings::new(&serde_json::from_value(spec).unwrap())
    }

    fn flag(name: &str, value: &str) -> Value {
        json!({"clusterConfiguration": {"apiServer": {"extraArgs": [{"name": name, "value": value}]}}})
    }

    #[test]
    fn fields_that_change_no_host_cause_no_drift() {
        let without_effect = json!({
            "format": "cloud-config",
            "files": [],
            "joinConfiguration": {"nodeRegistration": {}},
            "initConfiguration": {"skipPhases": ["addon/kube-proxy"], "patches": {"directory": " "}},
        });
        assert!(settings(without_effect) == settings(json!({})));
        assert!(settings(flag(" --v", "2\r\n")) == settings(flag("v", "2")));
        assert!(
            settings(json!({"initConfiguration": {"nodeRegistration": {"taints": []}}}))
                != settings(json!({}))
        );
    }

    #[test]
    fn a_flag_that_cannot_work_is_named_and_its_value_is_not() {
        for name in ["--etcd-servers", "token=hunter2"] {
            let error = settings(flag(name, "hunter2")).err().unwrap().to_string();
            assert!(
                error.starts_with("clusterConfiguration.apiServer.extraArgs[0].name: ")
                    && !error.contains("hunter2")
            );
        }
    }
}
