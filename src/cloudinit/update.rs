//! The files that the tasks of an update in place bring to a host. `bootstrap/update/stage.sh` reads them.
//!
//! | File | Holds |
//! |---|---|
//! | `target` | The update's id, which `apply` must name too |
//! | `fetch-commands`, `fetches-etcd`, `fetches-kubernetes` | The user's commands, and which versions change |
//! | `user-files`, `file-N` | A line for each of the user's files that changes, and its content |
//! | `settings`, `etcd.env` | etcd's settings, if they change |
//! | `member-NAME` | The member's certificates and CAs, if they are renewed |
//! | `kubernetes`, `kubeadm.yaml` | On a control-plane host, its version and kubeadm's configuration |
//! | `pki-NAME` | Files of kubeadm's PKI directory, with `_` for `/` |
//! | `signer.crt` | If its certificates are renewed, the CA that signs for kubelets |

use super::changes::FileChanges;
use super::control_plane::{Etcd, Host};
use super::{RenderError, SecretValues, embed, host, jinja, script_settings};
use crate::api::extras::Extras;
use crate::api::host::Encoding;
use crate::api::non_blank;
use crate::api::policy::Fetching;
use crate::api::settings::Settings;
use crate::api::version::KubernetesVersion;
use crate::cloudinit::archive::Embedded;
use crate::etcd::link::Files;
use crate::kubeadm::node::COMPONENTS;

const TASK: Embedded = embed!("", "update/task.sh", 0);
const STAGE: Embedded = embed!("", "update/stage.sh", 0);
const SWAP: Embedded = embed!("", "update/swap.sh", 0);
const INSTALL: Embedded = embed!("", "install.sh", 0);
pub(super) const PROGRAMS: Embedded = embed!("/opt/quorate", "programs.sh", 0o755);

/// The files of one task.
pub struct Payload {
    files: Files,
    user_files: String,
}

impl Payload {
    fn with_scripts(target: &str, scripts: &[Embedded]) -> Self {
        let mut payload = Self {
            files: Vec::new(),
            user_files: String::new(),
        };
        for script in scripts {
            let name = script.path.rsplit('/').next().unwrap_or_default();
            payload.add(name, script.code());
        }
        payload.add("target", target);
        payload
    }

    pub fn to_prepare(target: &str, fetching: &Fetching) -> Self {
        let mut payload = Self::with_scripts(target, &[TASK, STAGE, PROGRAMS, INSTALL]);
        payload.add("fetch-commands", fetching.script());
        payload
    }

    pub fn to_apply(target: &str) -> Files {
        Self::with_scripts(target, &[TASK, SWAP, PROGRAMS]).files
    }

    pub fn finish(mut self) -> Files {
        self.files
            .push(("user-files".into(), self.user_files.into()));
        self.files
    }

    fn add(&mut self, name: &str, content: impl Into<Vec<u8>>) {
        self.files.push((name.into(), content.into()));
    }

    fn add_user_file(&mut self, [mode, owner, kind, path]: [&str; 4], content: impl Into<Vec<u8>>) {
        let index = self.files.len();
        self.user_files += &format!("{index} {mode} {owner} {kind} {path}\n");
        self.add(&format!("file-{index}"), content);
    }

    /// Adds the user's files that differ. `upgrade` is whether the host's Kubernetes `version` is new to it.
    pub fn add_files(
        &mut self,
        [old, new]: [&Extras; 2],
        values: &SecretValues,
        version: &str,
        is_upgrade: bool,
    ) -> Result<(), RenderError> {
        let changes = FileChanges::between(old, new, is_upgrade);
        for file in changes.removed {
            self.add_user_file(["0", "root", "removed", file.path.trim()], "");
        }
        let written = Extras {
            files: changes.written.into_iter().cloned().collect(),
            ..new.clone()
        };
        let (written, values) = host::render_templates(&written, values, version)?;
        for file in &written.files {
            let mut content = host::content(file, &values)?;
            let text = file.content.as_ref().filter(|_| file.encoding.is_none());
            let used = text.and_then(|text| jinja::expressions(text));
            let kind = match (text, used, file.encoding) {
                (Some(text), Some(used), _) if !used.is_empty() => {
                    content = jinja::with_names(&text.replace("\r\n", "\n"), &used).into();
                    "template"
                }
                (.., Some(Encoding::Gzip | Encoding::GzipBase64)) => "gzip",
                _ => "plain",
            };
            let mode = non_blank(&file.permissions).unwrap_or("0644");
            let owner: String = non_blank(&file.owner)
                .unwrap_or("root:root")
                .split_whitespace()
                .collect();
            self.add_user_file([mode, &owner, kind, file.path.trim()], content);
        }
        Ok(())
    }

    /// Adds etcd's settings. `repository` has its image, and `environment` is `etcd.env`.
    pub fn add_etcd(
        &mut self,
        [old, new]: [&Settings; 2],
        repository: &str,
        environment: String,
    ) -> Result<(), RenderError> {
        if old.version != new.version {
            self.add("fetches-etcd", "");
        }
        self.add("settings", script_settings(new, repository)?);
        self.add("etcd.env", environment);
        Ok(())
    }

    /// Has the host get the programs of the version in kubeadm's configuration.
    pub fn add_kubernetes_upgrade(&mut self) {
        self.add("fetches-kubernetes", "");
    }

    pub fn add_member_certificate(&mut self, name: &str, pem: String) {
        self.add(&format!("member-{name}"), pem);
    }

    /// Adds kubeadm's configuration and, if the host `renews` its certificates, the CAs and keys.
    pub fn add_control_plane(
        &mut self,
        host: &Host,
        fetching: &Fetching,
        renews: bool,
    ) -> Result<(), RenderError> {
        let (config, signer_files) = host.config_with_signer();
        let patches = host.patches_directory();
        let variables = kubernetes_variables(&config.version, fetching)?;
        let quoted = shlex::try_quote(patches.trim_end_matches('/'))?;
        self.add("kubernetes", format!("{variables}patches={quoted}\n"));

        let settings = host.settings;
        let mut init = settings.init.clone();
        init.bootstrap_tokens.clear();
        let address = &mut init.local_api_endpoint.advertise_address;
        *address = Some(jinja::ADDRESS.into());
        init.node_registration.name = Some(jinja::NODE_NAME.into());
        let text = super::control_plane::kubeadm_text(&config, &init, settings, &patches)?;
        let known = jinja::known(&settings.extras, Some(settings));
        self.add("kubeadm.yaml", jinja::with_names(&text, &known));
        for component in COMPONENTS {
            let (path, patch) = host.startup_probe_patch(component);
            self.add_user_file(["0600", "root:root", "plain", &path], patch);
        }

        // The controller manager's flags name these.
        let ca = ("ca.crt", host.ca.certificate.clone());
        for (name, pem) in signer_files.into_iter().chain([ca]) {
            self.add(&format!("pki-{name}"), host::pem(&pem));
        }
        if !renews {
            return Ok(());
        }
        let signer = host.signer.as_ref().unwrap_or(&host.ca);
        self.add("signer.crt", host::first_certificate(&signer.certificate));
        for (name, pem) in host.keys() {
            self.add(&format!("pki-{name}"), host::pem(&pem));
        }
        if let Etcd::Elsewhere { ca, client, .. } = &host.etcd {
            let files = [
                ("etcd_ca.crt", ca, "0644"),
                ("apiserver-etcd-client.crt", &client.certificate, "0644"),
                ("apiserver-etcd-client.key", &client.key, "0600"),
            ];
            for ((name, pem, mode), copy) in files.into_iter().zip(&settings.etcd_file_copies) {
                self.add(&format!("pki-{name}"), host::pem(pem));
                if let Some(path) = copy {
                    self.add_user_file([mode, "root:root", "plain", path], host::pem(pem));
                }
            }
        }
        Ok(())
    }
}

/// Returns the shell variables with which `bootstrap/programs.sh` is called.
pub(super) fn kubernetes_variables(
    version: &KubernetesVersion,
    fetching: &Fetching,
) -> Result<String, RenderError> {
    Ok(format!(
        "kubernetes_version={}\nkubernetes_url={}\n",
        shlex::try_quote(&version.to_string())?,
        shlex::try_quote(&fetching.kubernetes_url)?
    ))
}

#[cfg(test)]
mod tests;
