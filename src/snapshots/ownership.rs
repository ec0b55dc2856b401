//! A namespace's folder belongs to that one namespace, and not to a later one of the same name.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace as NamespaceObject;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tempfile::NamedTempFile;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::SnapshotError;
use super::archive::{MANIFEST_SUFFIX, MAX_MANIFEST_BYTES};
use crate::api::backup::Manifest;
use crate::api::capi;
use crate::objects::Namespace;

/// The file in a namespace's folder that holds the owner's UID. No snapshot's key can have this
/// name.
const OWNER_FILE: &str = ".namespace-uid";
const VOLUME_TIMEOUT: Duration = Duration::from_secs(20);

/// Limits the threads that touch the volume, because a volume that hangs never gives them back.
static THREADS: Semaphore = Semaphore::const_new(8);

/// A namespace, and the folder of its name under `--snapshot-root`.
#[derive(Clone)]
pub struct NamespaceFolder {
    pub(super) path: PathBuf,
    pub(super) uid: String,
    pub(super) created: Timestamp,
}

impl NamespaceFolder {
    pub async fn of(namespace: &Namespace, root: &Path) -> Result<Self, SnapshotError> {
        let object = namespace
            .global::<NamespaceObject>()
            .get(&namespace.name)
            .await?;
        let object = object
            .ok_or_else(|| SnapshotError::Missing(format!("namespace {}", namespace.name)))?;
        let uid = object.uid().unwrap_or_default();
        Ok(Self {
            path: root.join(&namespace.name),
            uid,
            created: capi::created(&object),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes this namespace the folder's owner, whoever owned it before. That takes access to the
    /// volume, which no tenant has.
    pub fn take_ownership(&self) -> io::Result<()> {
        let mut draft = NamedTempFile::new_in(&self.path)?;
        writeln!(draft, "{}", self.uid)?;
        // An administrator may write the file as a user other than the manager's.
        draft
            .as_file()
            .set_permissions(Permissions::from_mode(0o644))?;
        draft.as_file().sync_all()?;
        draft.persist(self.path.join(OWNER_FILE))?;
        Ok(())
    }

    /// Fails unless the folder belongs to this namespace or does not exist.
    pub(super) async fn check(&self) -> Result<(), SnapshotError> {
        let name = format!("folder {}", self.path.display());
        let folder = self.clone();
        let check = async {
            let thread = THREADS.acquire().await;
            spawn_blocking(move || {
                let _thread = thread;
                folder.is_owned()
            })
            .await
        };
        let Ok(answer) = timeout(VOLUME_TIMEOUT, check).await else {
            return Err(SnapshotError::Unreachable(
                name,
                "its volume does not answer".into(),
            ));
        };
        match answer? {
            Ok(true) => Ok(()),
            Ok(false) => Err(SnapshotError::NotOurFolder(name)),
            Err(error) => Err(SnapshotError::Refused(name, error.to_string())),
        }
    }

    /// Returns whether the folder belongs to this namespace. The namespace adopts a folder that
    /// names no owner, unless the folder has a file that is older than the namespace.
    fn is_owned(&self) -> io::Result<bool> {
        if let Some(owner) = unless_missing(fs::read(self.path.join(OWNER_FILE)))? {
            return Ok(owner.trim_ascii() == self.uid.as_bytes());
        }
        if has_file_from_before(&self.path, self.created)? {
            return Ok(false);
        }
        // The folder may be missing or read-only. The files' times then keep deciding the owner.
        self.take_ownership().ok();
        Ok(true)
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn has_file_from_before(folder: &Path, time: Timestamp) -> io::Result<bool> {
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries,
        // The manager has not written anything that it cannot list, such as a volume's lost+found.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::PermissionDenied
            ) =>
        {
            return Ok(false);
        }
        Err(error) => return Err(error),
    };
    for entry in entries {
        let entry = entry?;
        let is_older = if entry.file_type()?.is_dir() {
            has_file_from_before(&entry.path(), time)?
        } else {
            unless_missing(written_at(&entry.path()))?.is_some_and(|written| written < time)
        };
        if is_older {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns when a file was written. A manifest's own time is preferred, because it survives a copy
/// of the volume.
fn written_at(file: &Path) -> io::Result<Timestamp> {
    let metadata = fs::metadata(file)?;
    let may_be_manifest =
        file.to_string_lossy().ends_with(MANIFEST_SUFFIX) && metadata.len() <= MAX_MANIFEST_BYTES;
    if may_be_manifest && let Some(manifest) = Manifest::from_json(&fs::read(file)?) {
        return Ok(manifest.taken_at);
    }
    Timestamp::try_from(metadata.modified()?).map_err(io::Error::other)
}
