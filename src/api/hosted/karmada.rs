//! `spec.karmada`, and its validation.

use std::fmt;

use hyper::Uri;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::component::Component;
use crate::api::network::is_host_name;
use crate::api::non_blank;
use crate::api::settings::{SpecError, require};
use crate::api::version::KubernetesVersion;

/// The first release whose webhook serves every hook that we register.
const OLDEST_MINOR: u32 = 14;
const ARCHIVE: &str = "crds.tar.gz";

/// Settings for a Karmada control plane, which has member clusters instead of workers.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Karmada {
    /// The Karmada release, v1.14 or later, such as v1.18.2.
    #[schemars(length(max = 256))]
    pub version: String,
    /// The repository that Karmada's images are pulled from. The default is docker.io/karmada.
    pub image_repository: Option<String>,
    /// The source of the release's crds.tar.gz, which may be at most 1000 KiB. Set at most one of
    /// url, configMapName and secretName. The default is the release's page on GitHub.
    pub crds: Option<Crds>,
    /// Settings for karmada-aggregated-apiserver, which serves member clusters and their proxy.
    #[serde(default, rename = "aggregatedAPIServer")]
    pub aggregated_api_server: Component,
    /// Settings for karmada-controller-manager.
    #[serde(default)]
    pub controller_manager: Component,
    /// Settings for karmada-scheduler.
    #[serde(default)]
    pub scheduler: Component,
    /// Settings for karmada-webhook.
    #[serde(default)]
    pub webhook: Component,
    /// Settings for karmada-descheduler, which runs only if this field is set. An empty object
    /// enables it with the defaults.
    pub descheduler: Option<Component>,
}

/// The source of Karmada's CRD archive.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Crds {
    /// The URL of the archive. An http URL also requires sha256. The text {version} is replaced
    /// with the release.
    pub url: Option<String>,
    /// The name of a ConfigMap in this namespace that holds the archive.
    pub config_map_name: Option<String>,
    /// The name of a Secret in this namespace that holds the archive.
    pub secret_name: Option<String>,
    /// The archive's key in the ConfigMap or the Secret. The default is crds.tar.gz.
    pub key: Option<String>,
    /// The expected SHA-256 of the archive, in hexadecimal. An archive with another checksum is
    /// rejected.
    pub sha256: Option<String>,
}

/// The validated source of the archive. `Display` omits a URL's query, which may hold a token.
#[derive(Clone, PartialEq)]
pub enum Source {
    Url(String),
    ConfigMap { name: String, key: String },
    Secret { name: String, key: String },
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => f.write_str(url.split('?').next().unwrap_or_default()),
            Self::ConfigMap { name, key } => write!(f, "key {key} of ConfigMap {name}"),
            Self::Secret { name, key } => write!(f, "key {key} of Secret {name}"),
        }
    }
}

/// The Karmada release that a valid `spec.karmada` selects.
#[derive(Clone, PartialEq)]
pub struct Release {
    /// The version, with a leading `v`.
    pub version: String,
    pub repository: String,
    pub source: Source,
    /// The archive's SHA-256, in lower case.
    pub sha256: Option<String>,
}

impl Karmada {
    /// Validates the fields that select the release.
    pub fn release(&self) -> Result<Release, SpecError> {
        // Karmada numbers its releases as Kubernetes does.
        let version =
            KubernetesVersion::parse(&self.version).filter(|version| version.minor >= OLDEST_MINOR);
        let problem =
            format!("must be a release of Karmada from v1.{OLDEST_MINOR} on, such as v1.18.2");
        let version = version
            .ok_or_else(|| SpecError::new("version", problem))?
            .to_string();
        let crds = self.crds.clone().unwrap_or_default();
        let sha256 = non_blank(&crds.sha256).map(parse_sha256).transpose()?;
        let key = non_blank(&crds.key).unwrap_or(ARCHIVE).to_string();
        let source = match (
            non_blank(&crds.url),
            non_blank(&crds.config_map_name),
            non_blank(&crds.secret_name),
        ) {
            (None, None, None) => Source::Url(format!(
                "https://github.com/karmada-io/karmada/releases/download/{version}/{ARCHIVE}"
            )),
            (Some(text), None, None) => Source::Url(validate_url(
                text.replace("{version}", &version),
                sha256.is_some(),
            )?),
            (None, Some(text), None) => Source::ConfigMap {
                name: validate_object_name(text, "crds.configMapName")?,
                key,
            },
            (None, None, Some(text)) => Source::Secret {
                name: validate_object_name(text, "crds.secretName")?,
                key,
            },
            _ => {
                return Err(SpecError::new(
                    "crds",
                    "may have only one of url, configMapName and secretName",
                ));
            }
        };
        let repository = non_blank(&self.image_repository)
            .unwrap_or("docker.io/karmada")
            .trim_end_matches('/')
            .into();
        Ok(Release {
            version,
            repository,
            source,
            sha256,
        })
    }
}

fn validate_object_name(name: &str, field: &str) -> Result<String, SpecError> {
    require(
        is_host_name(name),
        field,
        "must be the name of an object in this namespace",
    )?;
    Ok(name.into())
}

/// Parses a SHA-256. It also accepts a whole line of `sha256sum`, and the `sha256:…` of a release's
/// page.
fn parse_sha256(text: &str) -> Result<String, SpecError> {
    let word = text
        .split_whitespace()
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    let digits = word.strip_prefix("sha256:").unwrap_or(&word);
    let is_valid = digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    require(is_valid, "crds.sha256", "must be 64 hexadecimal digits")?;
    Ok(digits.into())
}

fn validate_url(text: String, has_checksum: bool) -> Result<String, SpecError> {
    let uri: Uri = text.parse().unwrap_or_default();
    let is_http = uri.scheme_str() == Some("http");
    let is_https = uri.scheme_str() == Some("https");
    let has_bare_host = uri
        .authority()
        .is_some_and(|authority| !authority.as_str().contains('@'));
    require(
        (is_http || is_https) && has_bare_host,
        "crds.url",
        "must be an http or https URL with no user or password",
    )?;
    require(
        is_https || has_checksum,
        "crds.sha256",
        "must be set, since the URL is plain http",
    )?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn release(version: &str, crds: Value) -> Result<Release, SpecError> {
        serde_json::from_value::<Karmada>(json!({"version": version, "crds": crds}))
            .unwrap()
            .release()
    }

    #[test]
    fn the_archive_follows_the_version_as_people_write_it() {
        let source = |version, crds| release(version, crds).unwrap().source.to_string();
        assert!(
            source(" 1.18.2\n", json!(null)).ends_with("/releases/download/v1.18.2/crds.tar.gz")
        );
        let mirror = json!({"url": " https://mirror.example/{version}/crds.tgz?token=hunter2"});
        assert_eq!(
            source("v1.19.0-rc.1", mirror),
            "https://mirror.example/v1.19.0-rc.1/crds.tgz"
        );
        assert_eq!(
            source("v1.14.0", json!({"url": "", "secretName": "crds "})),
            "key crds.tar.gz of Secret crds"
        );
        for version in ["", "latest", "v1.18", "v1.13.9", "v1.18.2/../x"] {
            assert_eq!(
                release(version, json!(null)).err().unwrap().field,
                "version"
            );
        }
    }

    #[test]
    fn a_digest_is_taken_in_its_usual_forms() {
        let digits = "ab".repeat(32);
        for text in [
            digits.to_uppercase(),
            format!("sha256:{digits}"),
            format!("{digits}  crds.tar.gz\n"),
        ] {
            let crds = json!({"url": "http://mirror.example/crds.tar.gz", "sha256": text});
            assert_eq!(
                release("v1.18.2", crds).unwrap().sha256,
                Some(digits.clone())
            );
        }
    }

    #[test]
    fn a_bad_source_is_refused() {
        for (crds, field) in [
            (
                json!({"url": "https://a.example/x", "configMapName": "a"}),
                "crds",
            ),
            (json!({"url": "HTTP://a.example/x"}), "crds.sha256"),
            (json!({"url": "https://me:hunter2@a.example/x"}), "crds.url"),
            (json!({"url": "file:///crds.tar.gz"}), "crds.url"),
            (json!({"url": "a.example/x"}), "crds.url"),
            (json!({"sha256": "abc"}), "crds.sha256"),
            (json!({"secretName": "other/crds"}), "crds.secretName"),
        ] {
            let error = release("v1.18.2", crds).err().unwrap();
            assert!(
                error.field == field && !error.problem.contains("hunter2"),
                "{error}"
            );
        }
    }
}
