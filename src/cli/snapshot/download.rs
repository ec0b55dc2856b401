//! `quorate snapshot download`: fetches a snapshot as a plain file, and verifies it.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::source::{self, Source};
use super::{Error, Progress, size};
use crate::api::backup::EtcdSnapshot;
use crate::cli::connection::Target;
use crate::cli::{CommandError, terminal};
use crate::objects::Namespace;
use crate::snapshots::{Archive, Keys, SnapshotError, StoreClient};

/// How often progress is shown for a snapshot of unknown size.
const PROGRESS_STEP_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// The snapshot's name or, with --from, also a file's key
    name: String,

    /// Where to write it. Only its owner can read it, and it appears only once it is verified
    file: PathBuf,

    /// A file of age-keygen [default: the store's Secret]
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,

    /// Write the cluster's CAs and service-account keys instead, as Secrets for kubectl. Encrypted snapshots have them
    #[arg(long)]
    secrets: bool,

    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,

    /// Where the folder that the manager has as --snapshot-root is mounted here
    #[arg(long, value_name = "FOLDER")]
    snapshot_root: Option<PathBuf>,

    #[command(flatten)]
    source: Source,
}

pub async fn run(options: Options, target: &Target) -> Result<(), CommandError> {
    let name = options.name.trim();
    let file = options.file;
    if let Ok(existing) = fs::symlink_metadata(&file)
        && !(options.force && existing.is_file())
    {
        return Err(Error::Exists(file).into());
    }
    let identity = options.identity.as_deref().map(read_identity).transpose()?;
    let (archive, key) = match options.source.open()? {
        Some(client) => {
            let archive = Archive {
                client,
                keys: identity.unwrap_or_default(),
            };
            let key = find_key(&archive, name).await?;
            (archive, key)
        }
        None => locate_object(&target.open().await?, name, options.snapshot_root, identity).await?,
    };

    let path = file.display().to_string();
    if options.secrets {
        write_file(&archive.read_secrets(&key).await?[..], None, &file)?;
        terminal::print_line(format!("{path} has the Secrets of that snapshot's cluster"))?;
        return Ok(());
    }
    let reader = archive.read(&key).await?;
    let total = archive.manifest(&key).await?.map(|manifest| manifest.bytes);
    let writing = tokio::task::spawn_blocking(move || write_file(reader, total, &file));
    let bytes = writing.await.map_err(SnapshotError::from)??;
    terminal::print_line(format!("{path} is a verified snapshot of {}", size(bytes)))?;
    Ok(())
}

fn read_identity(file: &Path) -> Result<Keys, CommandError> {
    let mut keys = Keys::default();
    keys.add(&source::read_text(file)?, "the file of --identity")?;
    Ok(keys)
}

/// Returns the key of the snapshot with this name. Any other text is taken for a key itself.
async fn find_key(archive: &Archive, name: &str) -> Result<String, CommandError> {
    if name.contains('/') {
        return Ok(name.into());
    }
    let mut manifests = archive.list(None).await?;
    manifests.retain(|manifest| manifest.name == name);
    match &manifests[..] {
        [] => Ok(name.into()),
        [only] => Ok(only.key.clone()),
        [first, second, ..] => {
            let problem = format!(
                "both {} and {} have that name; give a key",
                first.key, second.key
            );
            Err(SnapshotError::Invalid(problem).into())
        }
    }
}

/// Returns the archive that holds an EtcdSnapshot's file, and the file's key. Without an
/// `identity`, the archive decrypts with the keys in the store's Secret.
async fn locate_object(
    namespace: &Namespace,
    name: &str,
    snapshot_root: Option<PathBuf>,
    identity: Option<Keys>,
) -> Result<(Archive, String), CommandError> {
    let snapshot = namespace.objects::<EtcdSnapshot>().get(name).await?;
    let snapshot = snapshot.ok_or_else(|| Error::NoObject(name.into(), namespace.name.clone()))?;
    let (store, key) = snapshot
        .location()
        .ok_or_else(|| Error::NotTaken(name.into()))?;
    let client = match &store.folder {
        Some(folder) => {
            let root = StoreClient::folder(snapshot_root.ok_or(Error::NoRoot)?)?;
            root.subfolder(&namespace.name, folder)?
        }
        None => StoreClient::of(namespace, &store).await?,
    };
    let keys = match identity {
        Some(keys) => keys,
        None => Keys::of_store(namespace, &store).await?,
    };
    Ok((Archive { client, keys }, key))
}

/// Writes to a temporary file, which becomes `file` only after the reader has ended without an
/// error. Returns the number of bytes.
fn write_file(reader: impl Read, total: Option<u64>, file: &Path) -> Result<u64, CommandError> {
    let temporary = file.with_added_extension(format!("{}.part", std::process::id()));
    let file_error = |error| Error::File(file.into(), error);
    let output = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&temporary)
        .map_err(file_error)?;
    let result = copy_with_progress(reader, total, output, file).and_then(|bytes| {
        fs::rename(&temporary, file).map_err(file_error)?;
        Ok(bytes)
    });
    if result.is_err() {
        fs::remove_file(&temporary).ok();
    }
    result
}

/// Copies everything to `output` and syncs it. Errors in writing are reported under `file`.
fn copy_with_progress(
    mut reader: impl Read,
    total: Option<u64>,
    mut output: File,
    file: &Path,
) -> Result<u64, CommandError> {
    let file_error = |error| Error::File(file.into(), error);
    let mut buffer = vec![0; 1 << 20];
    let mut progress = Progress::default();
    let mut bytes = 0;
    loop {
        let length = reader.read(&mut buffer).map_err(SnapshotError::from)?;
        if length == 0 {
            break;
        }
        output.write_all(&buffer[..length]).map_err(file_error)?;
        bytes += length as u64;
        progress.show(progress_text(bytes, total));
    }
    output.sync_all().map_err(file_error)?;
    Ok(bytes)
}

/// Rounds the progress down to a coarse step, so that a log gets few lines.
fn progress_text(bytes: u64, total: Option<u64>) -> String {
    match total.and_then(|total| (bytes * 20).checked_div(total)) {
        Some(twentieths) => format!("{}%", twentieths * 5),
        None => size(bytes - bytes % PROGRESS_STEP_BYTES),
    }
}
