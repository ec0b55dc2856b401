//! `quorate snapshot download`: fetches a snapshot as a plain file, and verifies it.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use k8s_openapi::jiff::Timestamp;

use super::access::Access;
use super::{Error, Progress, parse_moment, size};
use crate::api::backup::{EtcdSnapshot, Moment};
use crate::cli::connection::Target;
use crate::cli::{CommandError, terminal};
use crate::objects::Namespace;
use crate::snapshots::{Archive, SnapshotError};

/// How often progress is shown for a snapshot of unknown size.
const PROGRESS_STEP_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// The snapshot's name or, with --from, also a file's key. With --at, a Cluster's name
    name: String,

    /// Where to write it. Only its owner can read it, and it appears only once it is verified
    file: PathBuf,

    /// Write the data of the Cluster NAME as it was at this moment: a time such as 2027-01-02T15:04:05Z, a revision, an age such as 30m, or latest
    #[arg(long, value_name = "MOMENT", value_parser = parse_moment, conflicts_with = "secrets")]
    at: Option<Moment>,

    /// Write the cluster's CAs and service-account keys instead, as Secrets for kubectl. Encrypted snapshots have them
    #[arg(long)]
    secrets: bool,

    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    access: Access,
}

pub async fn run(options: Options, target: &Target) -> Result<(), CommandError> {
    let name = options.name.trim();
    let file = options.file;
    if let Ok(existing) = fs::symlink_metadata(&file)
        && !(options.force && existing.is_file())
    {
        return Err(Error::Exists(file).into());
    }
    let path = file.display().to_string();
    if let Some(at) = options.at {
        let (archive, lineage) = options.access.open_for(name, target).await?;
        let located = archive
            .locate(name, (&lineage, Timestamp::now()), at)
            .await?;
        let write = |reader| async {
            match download(reader, None, file.clone()).await {
                Err(CommandError::Store(error)) => Err(error),
                written => Ok(written),
            }
        };
        let (_, written) = archive.read_located(&located, write).await?;
        let size = size(written?);
        let point = located.point;
        return Ok(terminal::print_line(format!(
            "{path} is a verified snapshot of {size}, at {point}"
        ))?);
    }
    let (archive, key) = match options.access.open_directly()? {
        Some(archive) => {
            let key = find_key(&archive, name).await?;
            (archive, key)
        }
        None => locate_object(&target.open().await?, name, &options.access).await?,
    };

    if options.secrets {
        write_file(&archive.read_secrets(&key).await?[..], None, &file)?;
        terminal::print_line(format!("{path} has the Secrets of that snapshot's cluster"))?;
        return Ok(());
    }
    let reader = archive.read(&key).await?;
    let total = archive.manifest(&key).await?.map(|manifest| manifest.bytes);
    let bytes = download(reader, total, file).await?;
    terminal::print_line(format!("{path} is a verified snapshot of {}", size(bytes)))?;
    Ok(())
}

async fn download(
    reader: impl Read + Send + 'static,
    total: Option<u64>,
    file: PathBuf,
) -> Result<u64, CommandError> {
    let writing = tokio::task::spawn_blocking(move || write_file(reader, total, &file));
    writing.await.map_err(SnapshotError::from)?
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

/// Returns the archive that holds an EtcdSnapshot's file, and the file's key.
async fn locate_object(
    namespace: &Namespace,
    name: &str,
    access: &Access,
) -> Result<(Archive, String), CommandError> {
    let snapshot = namespace.objects::<EtcdSnapshot>().get(name).await?;
    let snapshot = snapshot.ok_or_else(|| Error::NoObject(name.into(), namespace.name.clone()))?;
    let (store, key) = snapshot
        .location()
        .ok_or_else(|| Error::NotTaken(name.into()))?;
    Ok((access.open(namespace, &store).await?, key))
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
        None if bytes < PROGRESS_STEP_BYTES => String::new(),
        None => size(bytes - bytes % PROGRESS_STEP_BYTES),
    }
}
