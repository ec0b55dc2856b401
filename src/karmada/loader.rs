//! Gets the archive from wherever the spec says.

use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::archive::{self, ArchiveError};
use super::download::{Download, Progress};
use super::wait::Wait;
use crate::api::hosted::karmada::{Release, Source};
use crate::controllers::Error;
use crate::fingerprint::fingerprint;
use crate::objects::{self, Namespace};

const KEY: &str = "crds.tar.gz";
/// The annotation on the copy with the fingerprint of its URL, the spec's digest and its content.
const ORIGIN: &str = "controlplane.cluster.x-k8s.io/quorate-origin";

/// An archive that has passed validation.
#[derive(Clone)]
pub struct Archive {
    pub bytes: Arc<[u8]>,
    pub sha256: String,
    pub names: Vec<String>,
}

/// A download is kept in a Secret, so that a running Karmada never depends on the server again.
pub fn copy_name(control_plane: &str) -> String {
    format!("{control_plane}-crds-karmada")
}

fn origin(release: &Release, sha256: &str) -> Option<String> {
    let Source::Url(url) = &release.source else {
        return None;
    };
    // The version counts even if the URL does not name it.
    Some(fingerprint(&json!([
        url,
        release.version,
        release.sha256,
        sha256
    ])))
}

/// Returns the archive in a cached copy, if the copy is intact and was made for this release.
fn cached_bytes(copy: &Secret, release: &Release) -> Option<Vec<u8>> {
    let bytes = objects::bytes(copy, KEY)?;
    if *copy.annotations().get(ORIGIN)? != origin(release, &archive::sha256(bytes))? {
        return None;
    }
    Some(bytes.to_vec())
}

/// Returns the value of a key in a ConfigMap's `binaryData` or, failing that, in its `data`.
fn config_map_value(config_map: ConfigMap, key: &str) -> Option<Vec<u8>> {
    if let Some(bytes) = config_map.binary_data.unwrap_or_default().remove(key) {
        return Some(bytes.0);
    }
    Some(config_map.data?.remove(key)?.into())
}

impl Archive {
    /// Returns the Secret that caches the archive. Only a downloaded archive has one.
    pub fn copy(&self, control_plane: &str, release: &Release) -> Option<Secret> {
        let annotations = Some([(ORIGIN.into(), origin(release, &self.sha256)?)].into());
        Some(Secret {
            metadata: ObjectMeta {
                name: Some(copy_name(control_plane)),
                annotations,
                ..ObjectMeta::default()
            },
            data: Some([(KEY.into(), ByteString(self.bytes.to_vec()))].into()),
            ..Secret::default()
        })
    }
}

#[derive(Default)]
pub struct ArchiveLoader {
    download: Download,
    /// The version that `download` is for. Another version is downloaded again.
    version: String,
    /// What the archive with this digest was found to hold.
    opened: Option<(String, Result<Vec<String>, ArchiveError>)>,
}

impl ArchiveLoader {
    pub async fn get(
        &mut self,
        namespace: &Namespace,
        release: &Release,
        copy: Option<&Secret>,
    ) -> Result<Result<Archive, Wait>, Error> {
        let source = release.source.to_string();
        let pinned = release.sha256.as_deref();
        let copy = copy.and_then(|copy| cached_bytes(copy, release));
        if copy.is_some()
            || self.version != release.version
            || !matches!(release.source, Source::Url(_))
        {
            self.download = Download::default();
            self.version = release.version.clone();
        }
        let bytes = match &release.source {
            Source::Url(_) if copy.is_some() => copy,
            Source::Url(url) => match self.download.advance(url, pinned, Timestamp::now()) {
                Progress::Running => return Ok(Err(Wait::Downloading(source))),
                Progress::Failed(error) => return Ok(Err(Wait::Download(source, error))),
                Progress::Done(bytes) => Some(bytes),
            },
            Source::ConfigMap { name, key } => {
                let config_map = namespace.objects::<ConfigMap>().get(name).await?;
                config_map.and_then(|config_map| config_map_value(config_map, key))
            }
            Source::Secret { name, key } => {
                let secret = namespace.objects::<Secret>().get(name).await?;
                secret.and_then(|secret| Some(secret.data?.remove(key)?.0))
            }
        };
        let Some(bytes) = bytes else {
            return Ok(Err(Wait::Missing(source)));
        };
        let archive = self.open(bytes.into(), pinned).await?;
        Ok(archive.map_err(|error| Wait::Archive(source, error)))
    }

    async fn open(
        &mut self,
        bytes: Arc<[u8]>,
        pinned: Option<&str>,
    ) -> Result<Result<Archive, ArchiveError>, Error> {
        let sha256 = archive::sha256(&bytes);
        if pinned.is_some_and(|pinned| pinned != sha256) {
            return Ok(Err(ArchiveError::Digest(sha256)));
        }
        let names = match self.opened.clone().filter(|(known, _)| *known == sha256) {
            Some((_, names)) => names,
            None => {
                let bytes = bytes.clone();
                let crds = spawn_blocking(move || archive::crds(&bytes, None)).await?;
                crds.map(|crds| crds.into_iter().map(|(name, _)| name).collect())
            }
        };
        self.opened = Some((sha256.clone(), names.clone()));
        Ok(names.map(|names| Archive {
            bytes,
            sha256,
            names,
        }))
    }

    /// When a download that failed is due again.
    pub fn retry(&self) -> Option<Timestamp> {
        self.download.retry()
    }
}
