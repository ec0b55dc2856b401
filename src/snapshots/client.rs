//! The client for a store: a bucket or a folder.

mod bucket;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use k8s_openapi::api::core::v1::Secret;
use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;

use super::error::is_bad_request;
use super::{NamespaceFolder, SnapshotError};
use crate::api::backup::{Folder, Store};
use crate::api::network::is_host_name;
use crate::api::non_blank;
use crate::objects::Namespace;
pub use bucket::S3Credentials;

/// The folder of `--snapshot-root`, in which each namespace has a folder of its name. It is opened
/// only once, since opening blocks on a volume that hangs.
pub static ROOT: OnceLock<StoreClient> = OnceLock::new();

/// A client for one store: a bucket with a prefix, or a folder.
#[derive(Clone)]
pub struct StoreClient {
    pub(super) objects: Arc<dyn ObjectStore>,
    pub(super) prefix: Path,
    /// The store's name in messages.
    pub(super) name: String,
    /// The root directory of a folder store, which its objects' paths are relative to.
    folder: Option<PathBuf>,
    /// The namespace on whose behalf a folder is used.
    pub(super) owner: Option<NamespaceFolder>,
    /// The builder of a client that sends checksums, if `objects` sends none and the spec leaves
    /// the choice to Quorate.
    with_checksums: Option<AmazonS3Builder>,
}

fn invalid(problem: impl Into<String>) -> SnapshotError {
    SnapshotError::Invalid(problem.into())
}

/// Gets a Secret that a store's spec names.
pub(super) async fn secret(
    namespace: &Namespace,
    name: &str,
) -> Result<Option<Secret>, SnapshotError> {
    if !is_host_name(name) {
        return Err(invalid(
            "a secretName of the store must be the name of a Secret in this namespace",
        ));
    }
    Ok(namespace.objects().get(name).await?)
}

fn path(text: &str, field: &str) -> Result<Path, SnapshotError> {
    Path::parse(text).map_err(|_| {
        invalid(format!(
            "{field} must be a path with no empty, . or .. part"
        ))
    })
}

impl StoreClient {
    /// Returns a client for the store that a spec in this namespace names.
    pub async fn of(namespace: &Namespace, store: &Store) -> Result<Self, SnapshotError> {
        match (&store.s3, &store.folder) {
            (Some(s3), None) => Self::open_bucket(namespace, s3).await,
            (None, Some(folder)) => Self::open_folder(namespace, folder).await,
            _ => Err(invalid("a store has exactly one of s3 and folder")),
        }
    }

    async fn open_folder(namespace: &Namespace, folder: &Folder) -> Result<Self, SnapshotError> {
        let no_root = || invalid("a folder as the store needs the flag --snapshot-root");
        let root = ROOT.get().ok_or_else(no_root)?;
        let root_path = root.folder.as_ref().ok_or_else(no_root)?;
        let mut client = root.subfolder(&namespace.name, folder)?;
        let owner = NamespaceFolder::of(namespace, root_path).await?;
        owner.check().await?;
        client.owner = Some(owner);
        Ok(client)
    }

    /// Returns a client for a local directory.
    pub fn folder(root: PathBuf) -> Result<Self, SnapshotError> {
        let name = format!("folder {}", root.display())
            .trim_end_matches('/')
            .to_string();
        let objects = LocalFileSystem::new_with_prefix(&root)
            .map_err(|error| SnapshotError::of_store(&name, &error))?;
        let objects = Arc::new(objects.with_fsync(true));
        Ok(Self {
            objects,
            prefix: Path::default(),
            name,
            folder: Some(root),
            owner: None,
            with_checksums: None,
        })
    }

    /// Returns a namespace's store under this root. It does not check who owns the folder, so it is
    /// only for callers with access to the volume.
    pub fn subfolder(&self, namespace: &str, folder: &Folder) -> Result<Self, SnapshotError> {
        let path = path(non_blank(&folder.path).unwrap_or_default(), "folder.path")?;
        let prefix: Path = Path::from(namespace).parts().chain(path.parts()).collect();
        Ok(Self {
            name: format!("{}/{prefix}", self.name),
            prefix,
            ..self.clone()
        })
    }

    /// Runs an upload, and runs it again with checksums if the server may have refused it for their
    /// lack.
    pub(super) async fn upload<T, F>(
        &self,
        attempt: impl Fn(Arc<dyn ObjectStore>) -> F,
    ) -> Result<T, SnapshotError>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let refusal = match attempt(self.objects.clone()).await {
            Ok(done) => return Ok(done),
            Err(error) => error,
        };
        let Some(builder) = &self.with_checksums else {
            return Err(self.failed(refusal));
        };
        if !is_bad_request(&refusal) {
            return Err(self.failed(refusal));
        }
        let objects = builder
            .clone()
            .build()
            .map_err(|error| self.failed(error))?;
        match attempt(Arc::new(objects)).await {
            Ok(done) => Ok(done),
            // The upload did not fail for lack of a checksum, and the server may now be complaining
            // about the checksum instead. So the first error is the useful one.
            Err(error) if is_bad_request(&error) => Err(self.failed(refusal)),
            Err(error) => Err(self.failed(error)),
        }
    }

    /// Returns the object path of a key.
    pub(super) fn path(&self, key: &str) -> Result<Path, SnapshotError> {
        Ok(self
            .prefix
            .parts()
            .chain(path(key.trim(), "a snapshot's key")?.parts())
            .collect())
    }

    pub(super) fn failed(&self, error: object_store::Error) -> SnapshotError {
        SnapshotError::of_store(&self.name, &error)
    }

    /// Prepares a folder store for writing `file`. A failure to prepare the directory is ignored,
    /// since it happens again, with a better message, when the file is written.
    pub(super) async fn prepare(&self, file: &Path) -> Result<(), SnapshotError> {
        let Some(file) = self.folder.as_ref().map(|root| root.join(file.as_ref())) else {
            return Ok(());
        };
        tokio::task::spawn_blocking(move || prepare_directory(&file))
            .await
            .ok();
        // A folder that has only just been created gets its owner now, before it has any data.
        match &self.owner {
            Some(owner) => owner.check().await,
            None => Ok(()),
        }
    }
}

/// Creates a file's directory, closed to other users, and removes the partial uploads of that file
/// that a killed manager left. The object store library hides those files.
fn prepare_directory(file: &std::path::Path) -> Option<()> {
    let directory = file.parent()?;
    let partial_prefix = format!("{}#", file.file_name()?.to_str()?);
    DirBuilder::new()
        .recursive(true)
        .mode(0o750)
        .create(directory)
        .ok()?;
    for entry in fs::read_dir(directory).ok()?.flatten() {
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(&partial_prefix)
        {
            fs::remove_file(entry.path()).ok()?;
        }
    }
    Some(())
}
