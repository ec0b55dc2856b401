//! The user data of a control-plane host. It is the same for every host, except for its Machine's name and
//! the mailbox's credentials.

use serde_json::{Value, json};

use super::archive::{self, Archive, Embedded};
use super::document::WriteFile;
use super::{OwnFiles, RenderError, STATE, SecretValues, assemble, embed, host, jinja, update};
use crate::api::control_plane::kubeadm::{InitConfiguration, NamedValue};
use crate::api::control_plane::settings::NodeSettings;
use crate::api::network::host_of;
use crate::api::policy::Fetching;
use crate::api::settings::Settings;
use crate::etcd::link;
use crate::etcd::routes::stand_in_key;
use crate::kubeadm::node::{self, COMPONENTS};
use crate::kubeadm::yaml::{self, Templated, has_jinja};
use crate::kubeadm::{Config, PKI, without_nulls};
use crate::pki::{MailboxCredentials, Pair};

const UNITS: &str = "/etc/systemd/system";
const KUBEADM: Embedded = embed!("/opt/quorate", "kubeadm.sh", 0o755);
const API_SERVER_UNIT: Embedded =
    embed!("/etc/systemd/system", "quorate-api-server.service", 0o644);
const RELAY: Embedded = embed!("/opt/quorate", "relay.sh", 0o755);
const RELAY_SOCKET: Embedded = embed!("/etc/systemd/system", "quorate-relay.socket", 0o644);
const RELAY_UNIT: Embedded = embed!("/etc/systemd/system", "quorate-relay@.service", 0o644);
const STAND_IN: [Embedded; 2] = [
    embed!("/opt/quorate", "stand-in.sh", 0o755),
    embed!("/etc/systemd/system", "quorate-stand-in.service", 0o644),
];

/// The files in kubeadm's PKI directory that a stacked host can get when it enrols.
pub const LATE_KEYS: [&str; 5] = [
    "ca.key",
    "front-proxy-ca.crt",
    "front-proxy-ca.key",
    "sa.pub",
    "sa.key",
];

/// What a control-plane host is given, at its first boot or in an update.
pub struct Host<'a> {
    pub config: &'a Config,
    pub settings: &'a NodeSettings,
    pub ca: Pair,
    /// The CA that signs for kubelets, while a rotation makes that another than `ca`.
    pub signer: Option<Pair>,
    pub front_proxy_ca: Pair,
    /// The service-account key pair. Its `certificate` field holds the public key.
    pub service_account: Pair,
    pub etcd: Etcd<'a>,
}

/// The inputs for a control-plane host's user data.
pub struct NewHost<'a> {
    pub host: Host<'a>,
    pub machine: &'a str,
    /// How the host gets programs that its image lacks, under the strategy InPlace.
    pub fetching: Option<&'a Fetching>,
    /// The credentials for the host's report and, with stacked etcd, its mailbox.
    pub mailbox: &'a MailboxCredentials,
    /// The kind of the host's machine template.
    pub infrastructure: &'a str,
    /// Whether the cluster's API has answered before, so that the host has a cluster to check
    /// itself against. If not, the host's relay stands in for the API server.
    pub joins: bool,
}

/// The etcd that a host's API server uses.
pub enum Etcd<'a> {
    Stacked(&'a Settings),
    /// An etcd on other hosts. `follower` is the script that tracks an EtcdadmCluster's members.
    Elsewhere {
        ca: String,
        client: Pair,
        follower: Option<String>,
    },
}

impl NewHost<'_> {
    /// Returns the files that are left out of the user data, for want of room, and go with the
    /// host's etcd certificates instead. The user's commands run before that and may need them, so
    /// they stay in if there are any. On AWS, where the room is needed, they stay in only if named.
    pub fn late_keys(&self) -> Vec<(&'static str, String)> {
        let extras = &self.host.settings.extras;
        let files = extras.files.iter();
        let files = files.flat_map(|file| [Some(&file.path), file.content.as_ref()]);
        let commands = extras
            .pre_commands
            .iter()
            .chain(&self.host.settings.boot_commands);
        let may_be_needed =
            commands.clone().next().is_some() && !self.infrastructure.starts_with("AWSMachine");
        let is_named = commands.chain(files.flatten()).any(|text| {
            // A key such as id_rsa.pub is not meant.
            let mut words = text.split(|c: char| !c.is_alphanumeric() && !"-._".contains(c));
            text.contains("kubeadm ") || words.any(|word| LATE_KEYS.contains(&word))
        });
        if may_be_needed || is_named || !matches!(self.host.etcd, Etcd::Stacked(_)) {
            return Vec::new();
        }
        self.host.keys().into()
    }
}

impl Host<'_> {
    /// Returns the files of `LATE_KEYS`.
    pub fn keys(&self) -> [(&'static str, String); LATE_KEYS.len()] {
        let [proxy, accounts] = [&self.front_proxy_ca, &self.service_account];
        let texts = [
            &self.ca.key,
            &proxy.certificate,
            &proxy.key,
            &accounts.certificate,
            &accounts.key,
        ];
        std::array::from_fn(|index| (LATE_KEYS[index], host::pem(texts[index])))
    }

    fn api_port(&self) -> i32 {
        let given = self.settings.init.local_api_endpoint.bind_port;
        given.unwrap_or(self.config.network.port.into())
    }

    /// Returns the repository of a stacked member's image.
    pub fn etcd_repository<'a>(&'a self, settings: &'a Settings) -> &'a str {
        let given = settings.hints.image_repository.as_deref();
        // Jinja is not expanded in etcd's settings.
        let shared = Some(self.config.image_repository()).filter(|name| !has_jinja(name));
        given.or(shared).unwrap_or(settings.image_repository())
    }

    pub(super) fn patches_directory(&self) -> String {
        let given = self.settings.init.patches.directory.clone();
        given.unwrap_or_else(|| format!("{STATE}/patches"))
    }

    /// Returns the path and the content of a patch that runs a component's startup probe every second. kubeadm first
    /// probes after 10 s and then every 10 s, which is longer than a component takes to start. The patch keeps
    /// kubeadm's limit, of four minutes by default. Patches apply in the order of their names, so the user's
    /// patches come later.
    pub(super) fn startup_probe_patch(&self, component: &str) -> (String, String) {
        let timeouts = &self.settings.init.timeouts;
        let limit = timeouts.control_plane_component_health_check_seconds;
        let seconds = limit.filter(|seconds| *seconds > 0).unwrap_or(240);
        let probe =
            json!({"initialDelaySeconds": 1, "periodSeconds": 1, "failureThreshold": seconds});
        let patch = json!({"spec": {"containers": [{"name": component, "startupProbe": probe}]}});
        let path = format!("{}/{component}#quorate.json", self.patches_directory());
        (path, patch.to_string())
    }

    /// Returns kubeadm's configuration, and the files for the PKI directory with which it has the controller manager
    /// sign. That refuses a bundle, so it gets the signer's certificate alone, unless the user has set the flag.
    pub(super) fn config_with_signer(&self) -> (Config, Vec<(&'static str, String)>) {
        const FLAGS: [&str; 2] = ["cluster-signing-cert-file", "cluster-signing-key-file"];
        let mut config = self.config.clone();
        let first = host::first_certificate(&self.ca.certificate);
        let mut files = match &self.signer {
            Some(signer) => vec![
                ("ca-signer.crt", signer.certificate.clone()),
                ("ca-signer.key", signer.key.clone()),
            ],
            None if first.trim() != host::pem(&self.ca.certificate).trim() => {
                vec![("ca-signer.crt", first)]
            }
            None => Vec::new(),
        };
        let directory = config.cluster.certificates_dir.as_deref().unwrap_or(PKI);
        let flags = &mut config.cluster.controller_manager.extra_args;
        if flags.iter().any(|flag| flag.name == FLAGS[0]) {
            files.clear();
        }
        flags.extend(
            FLAGS
                .iter()
                .zip(&files)
                .map(|(flag, (name, _))| NamedValue {
                    name: flag.to_string(),
                    value: format!("{directory}/{name}"),
                }),
        );
        (config, files)
    }
}

/// Renders the user data of a control-plane host.
pub fn render(host: &NewHost, secrets: &SecretValues) -> Result<String, RenderError> {
    super::renderer::current().control_plane(host, secrets)
}

pub(super) fn cloud_config(new: &NewHost, secrets: &SecretValues) -> Result<String, RenderError> {
    let host = &new.host;
    let settings = host.settings;
    let (config, signer_files) = host.config_with_signer();

    let mut own = OwnFiles::new(new.mailbox);
    own.expressions = jinja::known(&settings.extras, Some(settings));
    if let Some(fetching) = new.fetching {
        let variables = update::kubernetes_variables(&config.version, fetching)?;
        own.archive.add_state("kubernetes", &variables);
        own.archive.add_state("fetch-commands", &fetching.script());
    }
    own.archive.embed([RELAY, RELAY_SOCKET, RELAY_UNIT]);
    own.archive
        .add_state("cluster-addresses", &cluster_addresses(&config));
    if !settings.preflight {
        own.archive.add_state("preflight.done", "");
    }
    if let Some(level) = settings.verbosity {
        own.archive.add_state("verbosity", &level.to_string());
    }
    if let Some(path) = &config.cluster.certificates_dir {
        own.archive.add_state("certificates-dir", path);
    }
    let mut init = settings.init.clone();
    if new.joins {
        init.bootstrap_tokens.clear();
    } else {
        own.archive.add_state("join-checks.done", "");
        add_stand_in(&mut own.archive, host);
        let ignored = &mut init.node_registration.ignore_preflight_errors;
        if !ignored
            .iter()
            .any(|check| check.eq_ignore_ascii_case("all"))
        {
            ignored.push(format!("Port-{}", host.api_port()));
        }
    }
    add_etcd(&mut own, new)?;

    let files = &mut own.entries;
    files.push(pki_file("ca.crt", &host.ca.certificate));
    files.extend(signer_files.iter().map(|(name, pem)| pki_file(name, pem)));
    if new.late_keys().is_empty() {
        files.extend(host.keys().map(|(name, pem)| pki_file(name, &pem)));
    }
    for component in COMPONENTS {
        let (path, patch) = host.startup_probe_patch(component);
        match settings.init.patches.directory {
            Some(_) => files.push(WriteFile::exact(path, "0600", patch.as_bytes())),
            None => own.archive.add(&path, 0o600, &patch),
        }
    }
    let text = kubeadm_text(&config, &init, settings, &host.patches_directory())?;
    files.push(WriteFile::text(
        format!("{STATE}/kubeadm.yaml"),
        "0600",
        &text,
    ));

    let mut modules = host::disks(&settings.disks);
    if !settings.mounts.is_empty() {
        modules["mounts"] = json!(settings.mounts);
    }
    if !settings.boot_commands.is_empty() {
        modules["bootcmd"] = json!(settings.boot_commands);
    }
    let (extras, secrets) =
        host::render_templates(&settings.extras, secrets, &config.version.to_string())?;
    assemble(
        own,
        &extras,
        &secrets,
        &without_nulls(modules),
        new.infrastructure,
    )
}

/// Returns a file in kubeadm's PKI directory. Only certificates are readable by other users.
fn pki_file(name: &str, pem: &str) -> WriteFile {
    let mode = if name.ends_with(".crt") {
        "0644"
    } else {
        "0600"
    };
    WriteFile::exact(format!("{PKI}/{name}"), mode, host::pem(pem).as_bytes())
}

fn key_pair_files(name: &str, pair: &Pair) -> [WriteFile; 2] {
    [
        pki_file(&format!("{name}.crt"), &pair.certificate),
        pki_file(&format!("{name}.key"), &pair.key),
    ]
}

/// Returns the names and ranges that no proxy is for, as a value of `NO_PROXY`. The host adds its own.
fn cluster_addresses(config: &Config) -> String {
    let network = &config.network;
    let mut addresses = vec![
        "localhost,127.0.0.1,::1,.svc".into(),
        format!(".{}", network.domain),
        host_of(&network.endpoint).into(),
        network.service_subnets(),
        network.pod_subnets(),
    ];
    addresses.extend(config.etcd_endpoints.iter().map(|url| host_of(url).into()));
    addresses.join(",")
}

/// Adds a second socket for the relay, on the API server's port, and what opens and closes that.
fn add_stand_in(archive: &mut Archive, host: &Host) {
    archive.embed(STAND_IN);
    let socket = RELAY_SOCKET
        .code()
        .replace("127.0.0.1:2377", &host.api_port().to_string());
    archive.add(
        &format!("{UNITS}/quorate-relay-public.socket"),
        0o644,
        &socket,
    );
    let unit = format!(
        "{}EnvironmentFile={STATE}/stand-in.env\n",
        RELAY_UNIT.code()
    );
    archive.add(
        &format!("{UNITS}/quorate-relay-public@.service"),
        0o644,
        &unit,
    );
    let endpoint = &host.config.network.endpoint;
    let key = stand_in_key(&host.ca.key);
    archive.add_state(
        "stand-in.env",
        &format!("endpoint={endpoint}\nrelay_key={key}\n"),
    );
}

/// Adds the files that enrol a stacked member, or that connect the API server to another etcd.
fn add_etcd(own: &mut OwnFiles, new: &NewHost) -> Result<(), RenderError> {
    let host = &new.host;
    match &host.etcd {
        Etcd::Stacked(settings) => {
            own.add_etcd(settings, host.etcd_repository(settings))?;
            own.archive.embed([API_SERVER_UNIT]);
        }
        Etcd::Elsewhere {
            ca,
            client,
            follower,
        } => {
            own.archive.embed([KUBEADM]);
            own.archive.embed(new.fetching.map(|_| update::PROGRAMS));
            own.entries.push(pki_file("etcd/ca.crt", ca));
            own.entries
                .extend(key_pair_files("apiserver-etcd-client", client));
            let contents = [
                (ca, "0644"),
                (&client.certificate, "0644"),
                (&client.key, "0600"),
            ];
            for (path, (pem, mode)) in host.settings.etcd_file_copies.iter().zip(contents) {
                let copy = |path| WriteFile::exact(path, mode, host::pem(pem).as_bytes());
                own.entries.extend(path.as_ref().map(copy));
            }
            if let Some(script) = follower {
                own.archive.add("/opt/quorate/follow.sh", 0o755, script);
                let link = archive::without_comments(&link::script(new.machine));
                own.archive.add("/opt/quorate/link.sh", 0o755, &link);
            }
        }
    }
    Ok(())
}

pub(super) fn kubeadm_text(
    config: &Config,
    init: &InitConfiguration,
    settings: &NodeSettings,
    patches: &str,
) -> Result<String, RenderError> {
    let documents = [
        config.init_configuration(init, patches),
        config.cluster_configuration(),
        register_tainted(config.kubelet_configuration(), settings),
    ];
    let mut texts = Vec::new();
    for document in &documents {
        texts.push(yaml::to_text(&Templated(document))?);
    }
    Ok(texts.join("---\n"))
}

/// Makes the kubelet register its Node with the taints, also when the Node returns after a
/// deletion. kubeadm alone taints a Node once, some time after it has registered. The workers'
/// configuration must not have this setting.
fn register_tainted(mut kubelet: Value, settings: &NodeSettings) -> Value {
    let taints = node::taints(&settings.init.node_registration);
    kubelet["registerWithTaints"] = node::with_taints(&kubelet["registerWithTaints"], &taints);
    kubelet
}
