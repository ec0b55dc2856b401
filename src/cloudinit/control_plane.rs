//! The user data of a control-plane host. It is the same for every host, except for the mailbox's
//! credentials.

use serde_json::{Value, json};

use super::archive::{Archive, Embedded};
use super::document::WriteFile;
use super::{OwnFiles, RenderError, STATE, SecretValues, assemble, embed, host};
use crate::api::control_plane::kubeadm::{InitConfiguration, NamedValue, Timeouts};
use crate::api::control_plane::settings::NodeSettings;
use crate::api::network::host_of;
use crate::api::settings::Settings;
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

/// The inputs for a control-plane host's user data.
pub struct Host<'a> {
    pub config: &'a Config,
    pub settings: &'a NodeSettings,
    pub ca: Pair,
    pub front_proxy_ca: Pair,
    /// The service-account key pair. Its `certificate` field holds the public key.
    pub service_account: Pair,
    pub etcd: Etcd<'a>,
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

impl Host<'_> {
    /// Returns the files that are left out of the user data, for want of room, and go with the
    /// host's etcd certificates instead. The user's commands run before that and may need them, so
    /// they stay in if there are any. On AWS, where the room is needed, they stay in only if named.
    pub fn late_keys(&self) -> Vec<(&'static str, String)> {
        let extras = &self.settings.extras;
        let files = extras.files.iter();
        let files = files.flat_map(|file| [Some(&file.path), file.content.as_ref()]);
        let commands = extras
            .pre_commands
            .iter()
            .chain(&self.settings.boot_commands);
        let may_be_needed =
            commands.clone().next().is_some() && !self.infrastructure.starts_with("AWSMachine");
        let is_named = commands.chain(files.flatten()).any(|text| {
            // A key such as id_rsa.pub is not meant.
            let mut words = text.split(|c: char| !c.is_alphanumeric() && !"-._".contains(c));
            text.contains("kubeadm ") || words.any(|word| LATE_KEYS.contains(&word))
        });
        if may_be_needed || is_named || !matches!(self.etcd, Etcd::Stacked(_)) {
            return Vec::new();
        }
        self.keys().into()
    }

    fn keys(&self) -> [(&'static str, String); LATE_KEYS.len()] {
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
}

/// Renders the user data of a control-plane host.
pub fn render(host: &Host, secrets: &SecretValues) -> Result<String, RenderError> {
    super::renderer::current().control_plane(host, secrets)
}

pub(super) fn cloud_config(host: &Host, secrets: &SecretValues) -> Result<String, RenderError> {
    let settings = host.settings;
    let mut config = host.config.clone();

    let mut own = OwnFiles::new(host.mailbox);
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
    if host.joins {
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
    add_etcd(&mut own, host)?;

    let files = &mut own.entries;
    files.push(pki_file("ca.crt", &host.ca.certificate));
    files.extend(configure_signer(&mut config, &host.ca.certificate));
    if host.late_keys().is_empty() {
        files.extend(host.keys().map(|(name, pem)| pki_file(name, &pem)));
    }
    let default_patches = format!("{STATE}/patches");
    let given_patches = settings.init.patches.directory.as_deref();
    let patches = given_patches.unwrap_or(&default_patches);
    for component in COMPONENTS {
        let path = format!("{patches}/{component}#quorate.json");
        let patch = startup_probe_patch(component, &init.timeouts);
        match given_patches {
            Some(_) => files.push(WriteFile::exact(path, "0600", patch.as_bytes())),
            None => own.archive.add(&path, 0o600, &patch),
        }
    }
    files.push(kubeadm_config_file(&config, &init, settings, patches)?);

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
        host.infrastructure,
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

/// Points the controller manager at the first certificate of a CA bundle, since it refuses to sign
/// with a bundle. Returns the file for that certificate, unless `ca` is a single certificate or the
/// user has set the flag.
fn configure_signer(config: &mut Config, ca: &str) -> Option<WriteFile> {
    const FLAG: &str = "cluster-signing-cert-file";
    let directory = config.cluster.certificates_dir.as_deref().unwrap_or(PKI);
    let flags = &mut config.cluster.controller_manager.extra_args;
    let first = ca
        .split_inclusive("-----END CERTIFICATE-----")
        .next()
        .unwrap_or_default();
    let is_bundle = first.trim() != ca.trim();
    if !is_bundle || flags.iter().any(|flag| flag.name == FLAG) {
        return None;
    }
    flags.push(NamedValue {
        name: FLAG.into(),
        value: format!("{directory}/ca-signer.crt"),
    });
    Some(pki_file("ca-signer.crt", first))
}

/// Adds the files that enrol a stacked member, or that connect the API server to another etcd.
fn add_etcd(own: &mut OwnFiles, host: &Host) -> Result<(), RenderError> {
    match &host.etcd {
        Etcd::Stacked(settings) => {
            let given = settings.hints.image_repository.as_deref();
            // Jinja is not expanded in the archive.
            let shared = Some(host.config.image_repository()).filter(|name| !has_jinja(name));
            own.add_etcd(
                settings,
                given.or(shared).unwrap_or(settings.image_repository()),
            )?;
            own.archive.embed([API_SERVER_UNIT]);
        }
        Etcd::Elsewhere {
            ca,
            client,
            follower,
        } => {
            own.archive.embed([KUBEADM]);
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
            }
        }
    }
    Ok(())
}

fn kubeadm_config_file(
    config: &Config,
    init: &InitConfiguration,
    settings: &NodeSettings,
    patches: &str,
) -> Result<WriteFile, RenderError> {
    let documents = [
        config.init_configuration(init, patches),
        config.cluster_configuration(),
        register_tainted(config.kubelet_configuration(), settings),
    ];
    let mut texts = Vec::new();
    for document in &documents {
        texts.push(yaml::to_text(&Templated(document))?);
    }
    Ok(WriteFile::text(
        format!("{STATE}/kubeadm.yaml"),
        "0600",
        &texts.join("---\n"),
    ))
}

/// Makes the kubelet register its Node with the taints, also when the Node returns after a
/// deletion. kubeadm alone taints a Node once, some time after it has registered. The workers'
/// configuration must not have this setting.
fn register_tainted(mut kubelet: Value, settings: &NodeSettings) -> Value {
    let taints = node::taints(&settings.init.node_registration);
    kubelet["registerWithTaints"] = node::with_taints(&kubelet["registerWithTaints"], &taints);
    kubelet
}

/// Returns a patch that runs a component's startup probe every second. kubeadm first probes after
/// 10 s and then every 10 s, which is longer than a component takes to start. The patch keeps
/// kubeadm's limit, of four minutes by default. Patches apply in the order of their names, so the user's
/// patches come later.
fn startup_probe_patch(component: &str, timeouts: &Timeouts) -> String {
    let limit = timeouts.control_plane_component_health_check_seconds;
    let seconds = limit.filter(|seconds| *seconds > 0).unwrap_or(240);
    let probe = json!({"initialDelaySeconds": 1, "periodSeconds": 1, "failureThreshold": seconds});
    json!({"spec": {"containers": [{"name": component, "startupProbe": probe}]}}).to_string()
}
