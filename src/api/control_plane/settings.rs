//! The validated, normalized configuration of a control-plane host. Only this form reaches a host
//! or is compared for drift.

use std::mem::take;
use std::net::IpAddr;

use super::Document;
use super::kubeadm::{
    ClusterConfiguration, InitConfiguration, KubeadmConfigSpec, NamedValue, Phase,
};
use super::kubeadm_etcd::ExternalEtcd;
use crate::api::capi::ApiEndpoint;
use crate::api::extras::Extras;
use crate::api::host::DiskSetup;
use crate::api::network::is_host_name;
use crate::api::non_blank;
use crate::api::settings::{SpecError, plain_path, require};
use crate::kubeadm::{PKI, is_kubeadms_etcd_file};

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
    /// The ClusterConfiguration, without the fields that are not for kubeadm on a host.
    pub cluster: ClusterConfiguration,
    /// The endpoint that hosts use, if that is not the Cluster's. A port of 0 is the API server's own.
    pub endpoint: Option<ApiEndpoint>,
    /// Where hosts get copies of an external etcd's CA, of its client certificate and of that one's key.
    pub etcd_file_copies: [Option<String>; 3],
    pub verbosity: Option<i32>,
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
        cluster.ca_certificate_validity_period_days = None;
        cluster.dns = Default::default();
        // Older releases of Cluster API store this default in every KubeadmControlPlane.
        let policy = &mut init.node_registration.image_pull_policy;
        policy.take_if(|policy| policy == "IfNotPresent");
        let endpoint = non_blank(&cluster.control_plane_endpoint.take())
            .map(parse_endpoint)
            .transpose()?;
        let etcd_file_copies =
            etcd_file_copies(take(&mut cluster.etcd).external.unwrap_or_default())?;
        cluster.certificates_dir = path_unless(
            "clusterConfiguration.certificatesDir",
            &cluster.certificates_dir,
            PKI,
        )?;
        // These name kubeadm's own files, and Quorate's files do the same job.
        cluster.api_server.component.extra_args.retain(|flag| {
            let is_file = MANAGED_FLAGS[1..].contains(&flag.name.trim().trim_start_matches('-'));
            !(is_file && is_kubeadms_etcd_file(flag.value.trim()))
        });
        for (index, token) in init.bootstrap_tokens.iter_mut().enumerate() {
            token.token = token.token.trim().into();
            require(
                is_bootstrap_token(&token.token),
                format!("initConfiguration.bootstrapTokens[{index}].token"),
                "must be six and sixteen lower-case letters or digits, joined by a full stop",
            )?;
        }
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

        for (index, disk) in spec.disk_setup.partitions.iter().enumerate() {
            let total: i64 = disk
                .disk_layout
                .iter()
                .map(|part| i64::from(part.percentage))
                .sum();
            let field = format!("diskSetup.partitions[{index}].diskLayout");
            require(total <= 100, field, "must not take more than 100 percent")?;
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
            endpoint,
            etcd_file_copies,
            verbosity: spec.verbosity.filter(|level| *level > 0),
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

/// Parses a host with or without a port.
fn parse_endpoint(text: &str) -> Result<ApiEndpoint, SpecError> {
    let is_host =
        |host: &str| is_host_name(host) || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let with_port = || {
        let (host, port) = text.rsplit_once(':')?;
        Some((host, port.parse().ok()?)).filter(|(host, _)| is_host(host))
    };
    let found = if is_host(text) {
        Some((text, 0))
    } else {
        with_port()
    };
    let (host, port) = found.ok_or_else(|| {
        SpecError::new(
            "clusterConfiguration.controlPlaneEndpoint",
            "must be a DNS name or an IP address, with a port if needed",
        )
    })?;
    Ok(ApiEndpoint {
        host: host.into(),
        port,
    })
}

fn etcd_file_copies(etcd: ExternalEtcd) -> Result<[Option<String>; 3], SpecError> {
    let copy = |field, given, usual| {
        path_unless(
            &format!("clusterConfiguration.etcd.external.{field}"),
            given,
            &format!("{PKI}/{usual}"),
        )
    };
    Ok([
        copy("caFile", &etcd.ca_file, "etcd/ca.crt")?,
        copy("certFile", &etcd.cert_file, "apiserver-etcd-client.crt")?,
        copy("keyFile", &etcd.key_file, "apiserver-etcd-client.key")?,
    ])
}

/// Validates a path, and returns it unless it is the `usual` one.
fn path_unless(
    field: &str,
    given: &Option<String>,
    usual: &str,
) -> Result<Option<String>, SpecError> {
    let path = non_blank(given)
        .map(|text| plain_path(field, text))
        .transpose()?;
    Ok(path.filter(|path| path != usual))
}

fn is_bootstrap_token(text: &str) -> bool {
    let is_part = |part: &str, length| {
        part.len() == length
            && part
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    text.split_once('.')
        .is_some_and(|(id, secret)| is_part(id, 6) && is_part(secret, 16))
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
            "verbosity": 0,
            "clusterConfiguration": {
                "certificatesDir": "/etc/kubernetes/pki/",
                "caCertificateValidityPeriodDays": 1,
                "dns": {"imageTag": "a"},
                "etcd": {"external": {"caFile": "/etc/kubernetes/pki/etcd/ca.crt"}},
                "apiServer": {"extraArgs": [{"name": "etcd-certfile", "value": "/etc/kubernetes/pki/etcd/server.crt"}]},
            },
            "joinConfiguration": {"nodeRegistration": {}},
            "initConfiguration": {"skipPhases": ["addon/kube-proxy"], "patches": {"directory": " "}, "nodeRegistration": {"imagePullPolicy": "IfNotPresent"}},
        });
        assert!(settings(without_effect) == settings(json!({})));
        assert!(settings(flag(" --v", "2\r\n")) == settings(flag("v", "2")));
        assert!(
            settings(json!({"initConfiguration": {"nodeRegistration": {"taints": []}}}))
                != settings(json!({}))
        );
    }

    #[test]
    fn an_endpoint_needs_no_port() {
        let parse = |text| {
            parse_endpoint(text)
                .ok()
                .map(|found| (found.host, found.port))
        };
        assert_eq!(parse("api.example"), Some(("api.example".into(), 0)));
        assert_eq!(parse("2001:db8::1"), Some(("2001:db8::1".into(), 0)));
        assert_eq!(
            parse("[2001:db8::1]:443"),
            Some(("[2001:db8::1]".into(), 443))
        );
        assert_eq!(parse("https://api.example:443"), None);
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
