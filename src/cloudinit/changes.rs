//! Which differences between two hosts' settings an update in place can make up. Each error is a clause that says why the
//! host has to be replaced instead.

use std::collections::BTreeSet;
use std::path::Path;

use super::{SecretValues, jinja, key_options};
use crate::api::control_plane::kubeadm::NamedValue;
use crate::api::control_plane::settings::NodeSettings;
use crate::api::extras::Extras;
use crate::api::host::File;
use crate::api::settings::Settings;

/// The most that the changed files of one update may hold.
const MAX_FILE_BYTES: usize = 64 << 10;
const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp", "/run", "/var/run"];
/// The kubelet's flags that shape its Node when that registers, or that running pods depend on.
const FIRST_START_FLAGS: [&str; 9] = [
    "cgroup-driver",
    "cloud-provider",
    "container-runtime-endpoint",
    "hostname-override",
    "node-ip",
    "node-labels",
    "provider-id",
    "register-with-taints",
    "root-dir",
];
const FIRST_START_FIELDS: [&str; 5] = [
    "cgroupDriver",
    "containerRuntimeEndpoint",
    "providerID",
    "registerWithTaints",
    "staticPodPath",
];

/// The files that differ between two specs.
pub struct FileChanges<'a> {
    pub written: Vec<&'a File>,
    pub removed: Vec<&'a File>,
}

impl<'a> FileChanges<'a> {
    /// `is_upgrade` is whether the Kubernetes version changes, which Go templates may name.
    pub fn between(old: &'a Extras, new: &'a Extras, is_upgrade: bool) -> Self {
        let at = |extras: &'a Extras, file: &File| -> Vec<&'a File> {
            let all = extras.files.iter();
            all.filter(|other| other.path.trim() == file.path.trim())
                .collect()
        };
        let has_changed = |file: &&File| {
            at(old, file) != at(new, file) || (is_upgrade && file.content_format.is_some())
        };
        let removed = old.files.iter().filter(|file| at(new, file).is_empty());
        Self {
            written: new.files.iter().filter(has_changed).collect(),
            removed: removed.collect(),
        }
    }
}

fn require_same<T: PartialEq>(what: &str, old: T, new: T) -> Result<(), String> {
    if old == new {
        Ok(())
    } else {
        Err(format!("{what} cannot change in place"))
    }
}

/// Checks the settings of a dedicated host, or of a stacked host's member.
pub fn check_etcd(old: &Settings, new: &Settings, values: &SecretValues) -> Result<(), String> {
    require_same(
        "the kind of etcd's keys",
        key_options(old),
        key_options(new),
    )?;
    let known = jinja::known(&old.extras, None);
    let files = FileChanges::between(&old.extras, &new.extras, false);
    check_extras(&old.extras, &new.extras, &files, &known, values)?;
    check_removals(&files, None)?;
    let mut paths = files.written.iter().map(|file| file.path.trim());
    if old.registry_mirror.is_some() && paths.any(|path| path == "/etc/containerd/config.toml") {
        return Err("containerd's configuration also holds the registry mirror".into());
    }
    let updated = Settings {
        version: new.version.clone(),
        release_url: new.release_url.clone(),
        release_sha256: new.release_sha256.clone(),
        flags: new.flags.clone(),
        environment: new.environment.clone(),
        extras: new.extras.clone(),
        ..old.clone()
    };
    let what = "etcd's folders, addresses, proxy, mirror and trusted CAs";
    require_same(what, &updated, new)
}

/// Checks the settings of a control-plane host.
pub fn check_node(
    old: &NodeSettings,
    new: &NodeSettings,
    is_upgrade: bool,
    values: &SecretValues,
) -> Result<(), String> {
    let known = jinja::known(&old.extras, Some(old));
    let files = FileChanges::between(&old.extras, &new.extras, is_upgrade);
    check_extras(&old.extras, &new.extras, &files, &known, values)?;
    check_removals(&files, old.init.patches.directory.as_deref())?;
    // kubeadm runs again, and would take a patch that a reboot has wiped for one that was removed.
    let patches = Path::new(new.init.patches.directory.as_deref().unwrap_or_default());
    if let Some(folder) = (TEMPORARY_FOLDERS.iter()).find(|folder| patches.starts_with(folder)) {
        return Err(format!("its patches lie in {folder}, which does not last"));
    }
    for text in jinja::kubeadm_texts(new) {
        check_jinja(&text, &known, "kubeadm's configuration")?;
    }
    for name in FIRST_START_FLAGS {
        let what = format!("the kubelet's flag {name}");
        require_same(&what, kubelet_flag(old, name), kubelet_flag(new, name))?;
    }
    for name in FIRST_START_FIELDS {
        let what = format!("the kubelet's {name}");
        require_same(&what, old.kubelet.get(name), new.kubelet.get(name))?;
    }

    let mut updated = old.clone();
    updated.cluster.api_server = new.cluster.api_server.clone();
    updated.cluster.controller_manager = new.cluster.controller_manager.clone();
    updated.cluster.scheduler = new.cluster.scheduler.clone();
    require_same(
        "clusterConfiguration, apart from its three components,",
        &updated.cluster,
        &new.cluster,
    )?;
    updated.init.patches = new.init.patches.clone();
    updated.init.node_registration.kubelet_extra_args =
        new.init.node_registration.kubelet_extra_args.clone();
    require_same(
        "initConfiguration, apart from patches and kubeletExtraArgs,",
        &updated.init,
        &new.init,
    )?;
    updated.kubelet = new.kubelet.clone();
    updated.extras = new.extras.clone();
    require_same("disks, mounts, boot commands and verbosity", &updated, new)
}

fn kubelet_flag<'a>(settings: &'a NodeSettings, name: &str) -> Vec<&'a NamedValue> {
    let flags = settings.init.node_registration.kubelet_extra_args.iter();
    flags.filter(|flag| flag.name == name).collect()
}

fn check_extras(
    old: &Extras,
    new: &Extras,
    files: &FileChanges,
    known: &BTreeSet<String>,
    values: &SecretValues,
) -> Result<(), String> {
    let [old_commands, commands] = [old, new].map(|one| [&one.pre_commands, &one.post_commands]);
    require_same("commands", old_commands, commands)?;
    require_same("users", &old.users, &new.users)?;
    require_same("ntp", &old.ntp, &new.ntp)?;

    for file in files.written.iter().chain(&files.removed) {
        let path = file.path.trim();
        let is_plain = path.starts_with('/') && !path.contains(char::is_control);
        if !is_plain || path.contains("//") || path.contains("/./") || path.contains("/../") {
            return Err(format!("{path:?} is not a plain, full path"));
        }
        let mut entries = old.files.iter().chain(&new.files);
        if entries.any(|other| other.path.trim() == path && other.append == Some(true)) {
            return Err(format!("{path} is appended to"));
        }
        // The command may edit the file or run it, and is not run again.
        let name = path.rsplit('/').next().unwrap_or(path);
        let mut commands = commands.into_iter().flatten();
        if commands.any(|command| command.contains(name)) {
            return Err(format!("a command uses {path}"));
        }
    }
    let mut bytes = 0;
    for file in &files.written {
        if let Some(text) = jinja::template_of(file) {
            check_jinja(&text, known, file.path.trim())?;
        }
        let source = file.content_from.as_ref();
        let value = source.and_then(|source| values.get(&source.secret));
        bytes += value.map_or(0, Vec::len) + file.content.as_ref().map_or(0, String::len);
    }
    if bytes > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 10;
        return Err(format!("the changed files hold more than {limit} KiB"));
    }
    Ok(())
}

/// Elsewhere a file may have taken the place of the image's, which only a new host has again.
fn check_removals(files: &FileChanges, patches: Option<&str>) -> Result<(), String> {
    for path in files.removed.iter().map(|file| file.path.trim()) {
        let mut folders = patches.into_iter().chain(["/etc/kubernetes"]);
        if !folders.any(|folder| Path::new(path).starts_with(folder)) {
            return Err(format!(
                "{path} is removed, and lies outside /etc/kubernetes"
            ));
        }
    }
    Ok(())
}

fn check_jinja(text: &str, known: &BTreeSet<String>, place: &str) -> Result<(), String> {
    match jinja::expressions(text) {
        Some(used) if used.is_subset(known) => Ok(()),
        _ => Err(format!("{place} has Jinja that only a new host can render")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::kubeadm::overlay;

    const HOST_NAME: &str = "{{ ds.meta_data.hostname }}";

    fn node(edit: Value) -> NodeSettings {
        let spec = json!({
            "initConfiguration": {"nodeRegistration": {"name": HOST_NAME}},
            "preKubeadmCommands": ["sh /opt/setup.sh"],
            "files": [{"path": "/etc/kubernetes/audit.yaml", "content": "a"}, {"path": "/etc/hosts", "content": "b"}],
        });
        NodeSettings::new(&from_value(overlay(spec, edit)).unwrap()).unwrap()
    }

    fn check(edit: Value) -> Result<(), String> {
        check_node(&node(json!({})), &node(edit), false, &SecretValues::new())
    }

    fn with_file(file: Value) -> Value {
        json!({"files": [{"path": "/etc/hosts", "content": "b"}, file]})
    }

    fn kubelet_flag(name: &str) -> Value {
        json!({"initConfiguration": {"nodeRegistration": {"kubeletExtraArgs": [{"name": name, "value": "1"}]}}})
    }

    #[test]
    fn components_the_kubelet_and_files_change_in_place() {
        let volume = json!({"name": "a", "hostPath": "/a", "mountPath": "/a"});
        for edit in [
            json!({"clusterConfiguration": {"apiServer": {"certSANs": [HOST_NAME]}, "scheduler": {"extraVolumes": [volume]}}}),
            json!({"initConfiguration": {"patches": {"directory": "/patches"}}}),
            json!({"kubeletConfiguration": {"maxPods": 50}}),
            kubelet_flag("v"),
            with_file(json!({"path": "/etc/new", "content": HOST_NAME})),
        ] {
            assert_eq!(check(edit.clone()), Ok(()), "{edit}");
        }
    }

    #[test]
    fn all_else_needs_a_new_host_and_says_why() {
        let file = |path: &str, content: &str| with_file(json!({"path": path, "content": content}));
        for (edit, why) in [
            (json!({"preKubeadmCommands": []}), "commands"),
            (json!({"mounts": [["a"]]}), "mounts"),
            (json!({"files": []}), "/etc/hosts is removed"),
            (
                json!({"clusterConfiguration": {"imageRepository": "a"}}),
                "clusterConfiguration",
            ),
            (
                json!({"kubeletConfiguration": {"cgroupDriver": "cgroupfs"}}),
                "cgroupDriver",
            ),
            (kubelet_flag("node-labels"), "node-labels"),
            (
                json!({"initConfiguration": {"patches": {"directory": "/tmp/a"}}}),
                "/tmp",
            ),
            (file("/opt/setup.sh", ""), "a command uses"),
            (file("/a", "{{ v1.region }}"), "Jinja"),
            (file("/a/../b", ""), "plain"),
            (file("/a", &"a".repeat(65 << 10)), "64 KiB"),
            (with_file(json!({"path": "/a", "append": true})), "appended"),
        ] {
            assert!(check(edit).unwrap_err().contains(why), "{why}");
        }
    }

    #[test]
    fn etcds_version_quota_and_flags_change_in_place() {
        let settings = |spec| Settings::new(&from_value(spec).unwrap(), "3.5.37").unwrap();
        let check = |spec| check_etcd(&settings(json!({})), &settings(spec), &[].into());
        let spec = json!({"version": "3.6.17", "quota": "4Gi", "extraArgs": {"log-level": "warn"}});
        assert_eq!(check(spec), Ok(()));
        assert!(check(json!({"advertiseNetworks": ["192.0.2.0/24"]})).is_err());
        assert!(check(json!({"cipherSuites": "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"})).is_err());
    }
}
