//! A host's user data: the files of `bootstrap/`, the mailbox's credentials and what the user asked
//! for.
//!
//! Quorate's own part uses only `write_files` and `runcmd`, and holds nothing that Jinja would
//! touch, because some providers imitate only that much of cloud-init.

mod archive;
pub mod changes;
pub mod control_plane;
mod document;
pub mod follower;
mod host;
mod jinja;
pub mod renderer;
#[cfg(test)]
mod tests;
pub mod update;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::api::extras::Extras;
use crate::api::host::SecretKey;
use crate::api::settings::{DATA_DIR, Settings};
use crate::go_template::TemplateError;
use crate::kubeadm::yaml::Templated;
use crate::pki::MailboxCredentials;
use archive::{Archive, Embedded};
pub use document::written_file;
use document::{CloudConfig, WriteFile};

/// The largest user data, which is well within what a Secret holds.
const MAX_BYTES: usize = 512 * 1024;

/// The lower limits of some providers, by the prefix of their kinds. Nova takes 65,535 bytes of base64.
const PROVIDER_LIMITS: [(&str, usize); 3] = [
    ("HCloudMachine", 32 * 1024),
    ("OpenStackMachine", 65_535 / 4 * 3),
    ("AzureMachine", 65_535),
];

/// If user data is too large otherwise, the user's files from this size on are compressed.
const WORTH_PACKING: usize = 1024;

/// The prefixes of the kinds of Cluster API's Docker provider. It writes a gzipped file without
/// unpacking it, and runs nothing at all if it meets a section that it does not imitate.
const DOCKER: [&str; 2] = ["DockerMachine", "DevMachine"];

/// The directory in which a host keeps Quorate's state.
const STATE: &str = "/var/lib/quorate";

macro_rules! embed {
    ($folder:literal, $name:literal, $mode:literal) => {
        Embedded {
            path: concat!($folder, "/", $name),
            mode: $mode,
            content: include_str!(concat!("../../bootstrap/", $name)),
        }
    };
}
use embed;

const COMMON: [Embedded; 4] = [
    embed!("/opt/quorate", "bootstrap.sh", 0o755),
    embed!("/opt/quorate", "report.sh", 0o755),
    embed!("/etc/systemd/system", "quorate-enrol.service", 0o644),
    embed!("/etc/systemd/system", "quorate-report.service", 0o644),
];
/// The scripts that a member needs only once it has enrolled come with its certificates.
const ETCD: [Embedded; 6] = [
    embed!("/opt/quorate", "host.sh", 0o755),
    embed!("/opt/quorate", "install.sh", 0o755),
    embed!("/opt/quorate", "enrol.sh", 0o755),
    embed!("/opt/quorate", "etcdctl.sh", 0o755),
    embed!("/etc/etcd", "etcdctl.env", 0o600),
    embed!("/etc/systemd/system", "quorate-drain.service", 0o644),
];
/// The host may have a unit of this name already. A pool puts that back only if `write_files` names it.
const ETCD_UNIT: Embedded = embed!("/etc/systemd/system", "etcd.service", 0o644);

/// The most bytes that a host may take from Secrets, before compression.
const MAX_SECRET_BYTES: usize = 8 << 20;

/// The values of the Secret keys that the settings refer to.
pub type SecretValues = BTreeMap<SecretKey, Vec<u8>>;

#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error("Secret {} does not exist or has no key {}", .0.name, .0.key)]
    MissingSecret(SecretKey),
    #[error("key {} of Secret {} is not a password hash", .0.key, .0.name)]
    NotAHash(SecretKey),
    #[error("the content of {0} is not in the encoding given for it")]
    Encoding(String),
    #[error("the content of {0} cannot be rendered: {1}")]
    Template(String, TemplateError),
    #[error("the bootstrap data would be {bytes} bytes, and the limit is {limit}")]
    TooLarge { bytes: usize, limit: usize },
    #[error("the files and users take more than {MAX_SECRET_BYTES} bytes from Secrets")]
    TooMuchFromSecrets,
    #[error("{0}")]
    Quote(#[from] shlex::QuoteError),
    #[error("{0}")]
    Yaml(#[from] serde_saphyr::ser::Error),
}

/// Renders the user data of a dedicated etcd host. `infrastructure` is the kind of its
/// infrastructure machine or machine template.
pub fn render(
    settings: &Settings,
    secrets: &SecretValues,
    mailbox: &MailboxCredentials,
    infrastructure: &str,
) -> Result<String, RenderError> {
    let mut own = OwnFiles::new(mailbox);
    own.add_etcd(settings, settings.image_repository())?;
    own.entries.extend(host::proxy(&settings.proxy));
    own.expressions = jinja::known(&settings.extras, None);
    assemble(own, &settings.extras, secrets, &json!({}), infrastructure)
}

/// Checks that `extras` can be rendered for a host.
pub fn check(extras: &Extras, secrets: &SecretValues) -> Result<(), RenderError> {
    let (extras, secrets) = host::render_templates(extras, secrets, "")?;
    renderer::current().check(&extras, &secrets)
}

/// Fails if a host would take too much from Secrets. A value counts each time that it is used.
pub fn check_secret_bytes(extras: &Extras, secrets: &SecretValues) -> Result<(), RenderError> {
    let bytes: usize = extras
        .secret_keys()
        .filter_map(|key| secrets.get(key))
        .map(Vec::len)
        .sum();
    if bytes > MAX_SECRET_BYTES {
        Err(RenderError::TooMuchFromSecrets)
    } else {
        Ok(())
    }
}

/// Quorate's own files for one host.
struct OwnFiles {
    archive: Archive,
    /// The files that lie outside Quorate's folders, or that a user's file may append to.
    entries: Vec<WriteFile>,
    /// The Jinja expressions whose values the host keeps for updates in place.
    expressions: BTreeSet<String>,
}

impl OwnFiles {
    fn none() -> Self {
        Self {
            archive: Archive::new(),
            entries: Vec::new(),
            expressions: BTreeSet::new(),
        }
    }

    /// Returns the files that every host gets.
    fn new(mailbox: &MailboxCredentials) -> Self {
        let mut files = Self::none();
        let archive = &mut files.archive;
        archive.embed(COMMON);
        archive.add_state("mailbox/ca.crt", &mailbox.ca);
        archive.add_state("mailbox/tls.crt", &mailbox.server.certificate);
        archive.add_state("mailbox/tls.key", &mailbox.server.key);
        files
    }

    /// Adds the files that install and enrol an etcd member. `repository` has etcd's image.
    fn add_etcd(&mut self, settings: &Settings, repository: &str) -> Result<(), RenderError> {
        self.archive.embed(ETCD);
        let variables = script_settings(settings, repository)?;
        self.archive.add_state("settings", &variables);
        let unit = ETCD_UNIT.code().replace(DATA_DIR, &settings.data_dir);
        let unit = WriteFile::exact(ETCD_UNIT.path, "0644", unit.as_bytes());
        self.entries.push(unit);
        self.entries
            .extend(host::trust(STATE, &settings.cert_bundles));
        self.entries
            .extend(settings.registry_mirror.iter().flat_map(host::mirror));
        Ok(())
    }
}

/// Assembles the user data from Quorate's files, the user's extras and the keys of other cloud-init
/// modules.
fn assemble(
    own: OwnFiles,
    extras: &Extras,
    secrets: &SecretValues,
    more: &Value,
    infrastructure: &str,
) -> Result<String, RenderError> {
    check_secret_bytes(extras, secrets)?;
    // cloud-init stops at the first file that it cannot write, so ours come first.
    let (archive, unpack) = own.archive.finish();
    let mut files = vec![archive];
    files.extend(own.entries);
    files.extend(host::script(
        format!("{STATE}/pre-commands"),
        &extras.pre_commands,
    ));
    files.extend(host::script(
        format!("{STATE}/post-commands"),
        &extras.post_commands,
    ));
    for file in &extras.files {
        files.push(host::file(file, secrets)?);
    }
    // This comes last, since one of the user's files may set a variable that another uses.
    files.extend(jinja::values_file(&own.expressions));
    let no_modules = json!({});
    let mut document = CloudConfig {
        write_files: files,
        users: extras
            .users
            .iter()
            .map(|user| host::user(user, secrets))
            .collect::<Result<_, _>>()?,
        ntp: extras.ntp.as_ref().map(host::ntp),
        more: Templated(more),
        runcmd: vec![unpack, "bash /opt/quorate/bootstrap.sh start".into()],
    };
    let is_docker = DOCKER.iter().any(|kind| infrastructure.starts_with(kind));
    if is_docker {
        let files = document.write_files.into_iter();
        document.write_files = files.map(|file| file.unpacked(MAX_BYTES)).collect();
        document.users.clear();
        document.ntp = None;
        document.more = Templated(&no_modules);
    }

    let limit = size_limit(infrastructure);
    let mut text = document.to_text()?;
    if text.len() > limit && !is_docker {
        for file in &mut document.write_files {
            file.pack_from(WORTH_PACKING);
        }
        text = document.to_text()?;
    }
    match text.len() {
        bytes if bytes > limit => Err(RenderError::TooLarge { bytes, limit }),
        _ => Ok(text),
    }
}

fn size_limit(infrastructure: &str) -> usize {
    let mut limits = PROVIDER_LIMITS.into_iter();
    let known = limits.find(|(kind, _)| infrastructure.starts_with(kind));
    known.map_or(MAX_BYTES, |(_, limit)| limit)
}

/// Returns the options with which openssl makes a member's key. A TLS 1.2 suite names the kind of key
/// that it works with. RSA is what etcdadm's hosts have.
fn key_options(settings: &Settings) -> &'static str {
    let suites = settings.flags.get("cipher-suites");
    if suites.is_some_and(|suites| suites.contains("_ECDSA_") && !suites.contains("_RSA_")) {
        "-algorithm EC -pkeyopt ec_paramgen_curve:P-256 -pkeyopt ec_param_enc:named_curve"
    } else {
        "-algorithm RSA -pkeyopt rsa_keygen_bits:2048"
    }
}

/// Returns the shell variables that the bootstrap scripts read.
fn script_settings(settings: &Settings, repository: &str) -> Result<String, RenderError> {
    let flag_names: Vec<_> = settings.flags.keys().map(String::as_str).collect();
    let variables = [
        ("version", settings.version.number()),
        ("release", settings.version.to_string()),
        ("release_url", settings.release_url.clone()),
        (
            "release_sha256",
            settings.release_sha256.clone().unwrap_or_default(),
        ),
        ("image", settings.image(repository).unwrap_or_default()),
        (
            "takes_later_patch",
            if settings.takes_later_patch() {
                "yes"
            } else {
                ""
            }
            .into(),
        ),
        ("install_dir", settings.install_dir.clone()),
        ("data_dir", settings.data_dir.clone()),
        ("key_options", key_options(settings).into()),
        ("flags", flag_names.join(" ")),
    ];
    let mut script = String::new();
    for (name, value) in variables {
        script += &format!("{name}={}\n", shlex::try_quote(&value)?);
    }
    for (name, value) in &settings.proxy {
        script += &format!("{}={}\n", name.to_lowercase(), shlex::try_quote(value)?);
    }
    Ok(script)
}
