//! The validated, normalized bootstrap configuration of an etcd host. Only this form reaches a host
//! or is compared for drift.

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::etcdadm_config::{CloudInitConfig, EtcdadmConfigSpec, Quota};
use super::extras::Extras;
use super::flags::{self, Flags};
use super::host::{CertBundle, Proxy, RegistryMirror};
use super::network::CertSans;
use super::non_blank;
use super::version::{self, EtcdVersion, KubernetesVersion};

const DEFAULT_RELEASE_URL: &str = "https://github.com/etcd-io/etcd/releases/download";
const DEFAULT_IMAGE_REPOSITORY: &str = "registry.k8s.io";
const DEFAULT_INSTALL_DIR: &str = "/opt/bin";
pub const DATA_DIR: &str = "/var/lib/etcd";
const MIN_QUOTA: f64 = 1024.0 * 1024.0;
const DEFAULT_QUOTA: u64 = 2 << 30;
const QUOTA_FLAG: &str = "quota-backend-bytes";

/// An invalid field of a spec. The problem never quotes a value that might be a password.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct SpecError {
    pub field: String,
    pub problem: String,
}

impl SpecError {
    pub fn new(field: impl Into<String>, problem: impl ToString) -> Self {
        Self {
            field: field.into(),
            problem: problem.to_string(),
        }
    }

    /// Prefixes the field's path with `parent`.
    pub fn under(self, parent: &str) -> Self {
        Self {
            field: format!("{parent}.{}", self.field),
            ..self
        }
    }
}

/// Returns an error for `field` unless `holds` is true.
pub fn require(holds: bool, field: impl Into<String>, problem: &str) -> Result<(), SpecError> {
    if holds {
        Ok(())
    } else {
        Err(SpecError::new(field, problem))
    }
}

fn is_one_line(text: &str) -> bool {
    !text.contains(char::is_control)
}

/// Validates a path that needs no quoting in a script or a unit file.
pub fn plain_path(field: &str, text: &str) -> Result<String, SpecError> {
    let path = text.trim().trim_end_matches('/');
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    require(
        path.starts_with('/') && path.chars().all(is_plain),
        field,
        "must be a full path of letters, digits, full stops, hyphens and underscores",
    )?;
    Ok(path.into())
}

// No `Debug`: proxies, commands and files can hold passwords.
#[derive(Clone, PartialEq)]
pub struct Settings {
    pub version: EtcdVersion,
    pub release_url: String,
    pub release_sha256: Option<String>,
    pub install_dir: String,
    pub data_dir: String,
    pub cert_sans: CertSans,
    /// The variables of etcd's process that are not flags.
    pub environment: BTreeMap<String, String>,
    /// etcd's settings by flag name: the extra ones, the quota and the cipher suites.
    pub flags: Flags,
    pub advertise_networks: Vec<IpNet>,
    pub extras: Extras,
    /// The proxy, as the upper-case environment variables that name it.
    pub proxy: Vec<(&'static str, String)>,
    pub registry_mirror: Option<Mirror>,
    pub cert_bundles: Vec<CertBundle>,
    pub hints: InstallHints,
}

/// How a new host may come by its etcd. That changes nothing about a host that has it, so all hints
/// compare as equal and make no Machine outdated.
#[derive(Clone)]
pub struct InstallHints {
    /// Whether the spec names no version.
    is_default_version: bool,
    pub image_repository: Option<String>,
    pub image_tag: Option<String>,
}

impl PartialEq for InstallHints {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, PartialEq)]
pub struct Mirror {
    /// The mirror's host, port and path, without a scheme.
    pub endpoint: String,
    pub ca: Option<String>,
    pub skip_verify: bool,
}

impl Settings {
    /// Validates `spec`. `fallback` is the etcd version to use if the spec names none.
    pub fn new(spec: &EtcdadmConfigSpec, fallback: &str) -> Result<Self, SpecError> {
        let supported = non_blank(&spec.format).is_none_or(|format| format == "cloud-config");
        require(supported, "format", "only cloud-config is supported")?;

        let install = spec.cloud_init_config.clone().unwrap_or_default();
        let (field, version) = match non_blank(&install.version) {
            Some(version) => ("cloudInitConfig.version", version),
            None => ("version", non_blank(&spec.version).unwrap_or(fallback)),
        };
        let hints = InstallHints {
            is_default_version: !names_version(spec),
            image_repository: validate_image_repository(&install)?,
            image_tag: None,
        };
        let release_url = validate_release_url(&install)?;
        let release_sha256 = validate_release_sha256(&install)?;
        let install_dir = validate_install_dir(&install)?;
        let version = version
            .parse()
            .map_err(|error| SpecError::new(field, error))?;
        let flags = etcd_flags(spec, &version)?;
        let mut advertise_networks = Vec::new();
        for text in spec.advertise_networks.iter().flatten() {
            advertise_networks.push(parse_network(text)?);
        }
        let extras = Extras {
            pre_commands: spec.pre_etcdadm_commands.clone().unwrap_or_default(),
            post_commands: spec.post_etcdadm_commands.clone().unwrap_or_default(),
            files: spec.files.clone().unwrap_or_default(),
            users: spec.users.clone().unwrap_or_default(),
            ntp: spec.ntp.clone(),
        };
        let settings = Self {
            version,
            release_url,
            release_sha256,
            install_dir,
            data_dir: DATA_DIR.into(),
            cert_sans: CertSans::default(),
            environment: BTreeMap::new(),
            flags,
            advertise_networks,
            extras: extras.checked()?,
            proxy: spec
                .proxy
                .as_ref()
                .map_or(Ok(Vec::new()), proxy_variables)?,
            registry_mirror: spec
                .registry_mirror
                .as_ref()
                .map_or(Ok(None), validate_mirror)?,
            cert_bundles: spec.cert_bundles.clone().unwrap_or_default(),
            hints,
        };
        for (index, file) in settings.extras.files.iter().enumerate() {
            let field = format!("files[{index}].contentFormat");
            require(
                file.content_format.is_none(),
                field,
                "Template is only for a control plane's files",
            )?;
        }
        for (index, bundle) in settings.cert_bundles.iter().enumerate() {
            let is_pem = bundle.data.contains("-----BEGIN CERTIFICATE-----");
            require(
                is_pem,
                format!("certBundles[{index}].data"),
                "must hold certificates in PEM",
            )?;
        }
        Ok(settings)
    }

    /// Whether the spec says which archive to install, by its URL or its checksum.
    pub fn names_archive(&self) -> bool {
        self.release_url != DEFAULT_RELEASE_URL || self.release_sha256.is_some()
    }

    /// Whether a later patch release will do, since the version was chosen for being in kubeadm's images.
    pub fn takes_later_patch(&self) -> bool {
        self.hints.is_default_version && self.version.is_default_from_kubeadm()
    }

    pub fn image_repository(&self) -> &str {
        let given = self.hints.image_repository.as_deref();
        given.unwrap_or(DEFAULT_IMAGE_REPOSITORY)
    }

    /// Returns the container image to take etcd from, with the tag that kubeadm would ask for.
    pub fn image(&self, repository: &str) -> Option<String> {
        if self.names_archive() {
            return None;
        }
        if let Some(tag) = &self.hints.image_tag {
            return Some(format!("{repository}/etcd:{tag}"));
        }
        let number = self.version.number();
        // A distributor's images are tagged as its releases are.
        let tag = match self.version.to_string() {
            release if release == number => format!("{number}-0"),
            release => format!("v{release}"),
        };
        Some(format!("{repository}/etcd:{tag}"))
    }

    /// Returns the database size at which etcd raises a NOSPACE alarm.
    pub fn quota_bytes(&self) -> u64 {
        self.flags
            .get(QUOTA_FLAG)
            .and_then(|bytes| bytes.parse().ok())
            .unwrap_or(DEFAULT_QUOTA)
    }
}

pub fn names_version(spec: &EtcdadmConfigSpec) -> bool {
    let install = spec.cloud_init_config.as_ref();
    let version = install.and_then(|install| non_blank(&install.version));
    version.or(non_blank(&spec.version)).is_some()
}

/// Returns the version for a new cluster whose spec names none, on hosts for this Kubernetes. That is
/// kubeadm's, which such hosts have. But an archive that the spec names is that of Quorate's default.
pub fn default_version(spec: &EtcdadmConfigSpec, kubernetes: Option<&str>) -> String {
    let names_archive = Settings::new(spec, version::DEFAULT).is_ok_and(|it| it.names_archive());
    let kubernetes = kubernetes.and_then(KubernetesVersion::parse);
    match kubernetes.and_then(|kubernetes| kubernetes.safe_etcd()) {
        Some(etcd) if !names_archive => etcd.to_string(),
        _ => version::DEFAULT.into(),
    }
}

/// Returns the quota of an etcd that runs with these arguments, each in the form `--name=value`.
pub fn quota_bytes_in(arguments: &[String]) -> u64 {
    let prefix = format!("--{QUOTA_FLAG}=");
    arguments
        .iter()
        .find_map(|argument| argument.strip_prefix(&prefix)?.parse().ok())
        .unwrap_or(DEFAULT_QUOTA)
}

fn validate_release_url(install: &CloudInitConfig) -> Result<String, SpecError> {
    let url = non_blank(&install.release_url)
        .unwrap_or(DEFAULT_RELEASE_URL)
        .trim_end_matches('/');
    let is_http = url.starts_with("https://") || url.starts_with("http://");
    let is_one_word = !url.contains(|c: char| c.is_whitespace() || c.is_control() || c == '"');
    require(
        is_http && is_one_word,
        "cloudInitConfig.etcdReleaseURL",
        "must be an http or https URL",
    )?;
    Ok(url.into())
}

fn validate_image_repository(install: &CloudInitConfig) -> Result<Option<String>, SpecError> {
    let Some(text) = non_blank(&install.image_repository) else {
        return Ok(None);
    };
    let repository = text.trim_end_matches('/');
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:/[]".contains(c);
    require(
        repository.chars().all(is_plain) && !repository.starts_with('-') && !text.contains("//"),
        "cloudInitConfig.imageRepository",
        "must be a registry and a path, such as registry.example/kubernetes",
    )?;
    Ok(Some(repository.into()))
}

fn validate_release_sha256(install: &CloudInitConfig) -> Result<Option<String>, SpecError> {
    let Some(text) = non_blank(&install.release_sha256) else {
        return Ok(None);
    };
    let digits = text.trim_start_matches("sha256:").to_lowercase();
    let is_sha256 = hex::decode(&digits).is_ok_and(|bytes| bytes.len() == 32);
    require(
        is_sha256,
        "cloudInitConfig.etcdReleaseSHA256",
        "must be 64 hexadecimal digits",
    )?;
    Ok(Some(digits))
}

fn validate_install_dir(install: &CloudInitConfig) -> Result<String, SpecError> {
    let path = non_blank(&install.install_dir)
        .unwrap_or(DEFAULT_INSTALL_DIR)
        .trim_end_matches('/');
    require(
        path.starts_with('/') && is_one_line(path),
        "cloudInitConfig.installDir",
        "must be a full path",
    )?;
    Ok(path.into())
}

fn parse_network(text: &str) -> Result<IpNet, SpecError> {
    match text.trim().parse::<IpNet>() {
        Ok(network) => Ok(network.trunc()),
        Err(_) => Err(SpecError::new(
            "advertiseNetworks",
            format!("{text:?} is not in CIDR notation"),
        )),
    }
}

/// Returns the names of the fields that are set and have no effect.
pub fn unused_fields(spec: &EtcdadmConfigSpec) -> Vec<&'static str> {
    let mut unused = Vec::new();
    if spec.etcdadm_builtin.is_some() {
        unused.push("etcdadmBuiltin");
    }
    if spec.etcdadm_install_commands.is_some() {
        unused.push("etcdadmInstallCommands");
    }
    if spec.bottlerocket_config.is_some() {
        unused.push("bottlerocketConfig");
    }
    let version_is_overridden = spec
        .cloud_init_config
        .as_ref()
        .is_some_and(|install| non_blank(&install.version).is_some());
    if version_is_overridden && non_blank(&spec.version).is_some() {
        unused.push("version");
    }
    unused
}

/// Returns the flags for `extraArgs`, `quota` and `cipherSuites`.
fn etcd_flags(spec: &EtcdadmConfigSpec, version: &EtcdVersion) -> Result<Flags, SpecError> {
    let mut flags = flags::translate(spec.extra_args.as_ref().unwrap_or(&Flags::new()), version)?;
    if let Some(quota) = &spec.quota {
        let Some(bytes) = bytes(quota) else {
            return Err(SpecError::new(
                "quota",
                "must be at least 1Mi, in bytes or as a quantity such as 8Gi",
            ));
        };
        flags.insert(QUOTA_FLAG.into(), bytes.to_string());
    }
    if let Some(suites) = non_blank(&spec.cipher_suites) {
        let suites: Vec<_> = suites
            .split(|c: char| c == ',' || c.is_whitespace())
            .filter(|suite| !suite.is_empty())
            .collect();
        require(
            suites.iter().copied().all(is_cipher_suite),
            "cipherSuites",
            "must be names such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        )?;
        flags.insert("cipher-suites".into(), suites.join(","));
    }
    Ok(flags)
}

fn is_cipher_suite(name: &str) -> bool {
    name.starts_with("TLS_") && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Converts a quantity to bytes. Returns `None` if the quantity is malformed or below 1Mi.
pub fn bytes(quota: &Quota) -> Option<i64> {
    let bytes = match quota {
        Quota::Bytes(bytes) => *bytes as f64,
        Quota::Quantity(text) => {
            let text = text.trim();
            let (number, unit) =
                text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
            let unit = unit.strip_suffix('B').unwrap_or(unit);
            let (prefix, base) = unit
                .strip_suffix('i')
                .map_or((unit, 1000_f64), |prefix| (prefix, 1024.0));
            let power = ["", "K", "M", "G", "T"]
                .iter()
                .position(|known| *known == prefix.replace('k', "K"))?;
            number.trim().parse::<f64>().ok()? * base.powi(power as i32)
        }
    };
    if !(MIN_QUOTA..i64::MAX as f64).contains(&bytes) {
        return None;
    }
    Some(bytes as i64)
}

/// Returns the environment variables that configure the proxy.
fn proxy_variables(proxy: &Proxy) -> Result<Vec<(&'static str, String)>, SpecError> {
    let exceptions: Vec<_> = proxy
        .no_proxy
        .iter()
        .flatten()
        .map(|host| host.trim())
        .collect();
    let exceptions = Some(exceptions.join(","));
    let fields = [
        ("HTTP_PROXY", "proxy.httpProxy", &proxy.http_proxy),
        ("HTTPS_PROXY", "proxy.httpsProxy", &proxy.https_proxy),
        ("NO_PROXY", "proxy.noProxy", &exceptions),
    ];
    let mut variables = Vec::new();
    for (name, field, value) in fields {
        if let Some(value) = non_blank(value) {
            require(is_one_line(value), field, "must be one line")?;
            variables.push((name, value.into()));
        }
    }
    Ok(variables)
}

fn validate_mirror(mirror: &RegistryMirror) -> Result<Option<Mirror>, SpecError> {
    let Some(endpoint) = non_blank(&mirror.endpoint) else {
        require(
            non_blank(&mirror.ca_cert).is_none(),
            "registryMirror.endpoint",
            "is needed with caCert",
        )?;
        return Ok(None);
    };
    let endpoint = endpoint
        .trim_start_matches("https://")
        .trim_end_matches('/');
    let has_safe_characters = endpoint
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || ".-_:/[]".contains(c));
    let has_safe_segments = endpoint
        .split('/')
        .all(|part| !["", ".", ".."].contains(&part));
    require(
        has_safe_characters && has_safe_segments,
        "registryMirror.endpoint",
        "must be a host, with a port and path if needed",
    )?;
    let ca = non_blank(&mirror.ca_cert).map(String::from);
    let skip_verify = mirror.insecure_skip_verify == Some(true);
    require(
        ca.is_none() || !skip_verify,
        "registryMirror.insecureSkipVerify",
        "excludes caCert",
    )?;
    Ok(Some(Mirror {
        endpoint: endpoint.into(),
        ca,
        skip_verify,
    }))
}

#[cfg(test)]
pub mod tests;
