//! `quorate snapshot hand-over`: gives a namespace the folder of an earlier namespace of its name.

use std::path::PathBuf;

use super::Error;
use crate::cli::{CommandError, terminal};
use crate::objects::Namespace;
use crate::snapshots::NamespaceFolder;

#[derive(clap::Args)]
pub struct Options {
    /// Where the folder that the manager has as --snapshot-root is mounted here
    #[arg(long, value_name = "FOLDER")]
    snapshot_root: PathBuf,
}

pub async fn run(options: Options, namespace: &Namespace) -> Result<(), CommandError> {
    let folder = NamespaceFolder::of(namespace, &options.snapshot_root).await?;
    folder
        .take_ownership()
        .map_err(|error| Error::File(folder.path().into(), error))?;
    let line = format!(
        "{} and its snapshots now belong to namespace {}",
        folder.path().display(),
        namespace.name
    );
    Ok(terminal::print_line(line)?)
}
