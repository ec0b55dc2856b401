//! `quorate snapshot`: takes, lists and downloads snapshots of etcd.

mod access;
mod changes;
mod download;
mod folder_owner;
mod list;
mod save;
mod source;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use super::CommandError;
use super::connection::Target;
use super::terminal::escape_line;
pub(super) use access::read_identity;
pub(super) use changes::parse_moment;
pub(super) use source::{Source, read_text};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Have the manager take a snapshot, and wait until it is verified
    Save(save::Options),
    /// List the EtcdSnapshots or, with --from, the good snapshots in a store
    List(list::Options),
    /// Fetch a snapshot as a plain file for etcdutl, and verify it
    Download(download::Options),
    /// List the keys that a continuous backup has seen written and deleted, and when
    Changes(changes::Options),
    /// Give a namespace the folder of snapshots that an earlier namespace of its name has left
    HandOver(folder_owner::Options),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("name one of these Clusters: {}", .0.join(", "))]
    WhichCluster(Vec<String>),
    #[error("no snapshot was taken. {0}")]
    Failed(String),
    #[error("EtcdSnapshot {0} is not verified yet, and the manager goes on trying")]
    Unfinished(String),
    #[error("there is no EtcdSnapshot {0} in namespace {1}")]
    NoObject(String, String),
    #[error(
        "no EtcdSnapshot in namespace {1} is of a Cluster {0}: check the Cluster's name, or pass --from"
    )]
    NoSnapshots(String, String),
    #[error("EtcdSnapshot {0} has not been taken yet")]
    NotTaken(String),
    #[error(
        "the snapshot is in a folder: give the path where the manager's volume is mounted here as --snapshot-root"
    )]
    NoRoot,
    #[error("{} exists: remove it, or pass --force if it is a plain file", .0.display())]
    Exists(PathBuf),
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
}

pub async fn run(Options { action, target }: Options) -> Result<(), CommandError> {
    match action {
        Action::Save(options) => save::run(options, &target.open().await?).await,
        Action::List(options) => list::run(options, &target).await,
        Action::Download(options) => download::run(options, &target).await,
        Action::Changes(options) => changes::run(options, &target).await,
        Action::HandOver(options) => folder_owner::run(options, &target.open().await?).await,
    }
}

/// Formats a number of bytes in Ki or Mi.
fn size(bytes: u64) -> String {
    let kibibytes = bytes as f64 / 1024.0;
    if kibibytes < 1024.0 {
        return format!("{kibibytes:.1}Ki");
    }
    format!("{:.1}Mi", kibibytes / 1024.0)
}

/// Shows progress on standard error: as one line that is rewritten on a terminal, and as a line for
/// each change in a log.
#[derive(Default)]
struct Progress {
    shown: String,
}

impl Progress {
    fn show(&mut self, text: String) {
        if self.shown == text {
            return;
        }
        let line = escape_line(&text);
        let mut stderr = io::stderr();
        if stderr.is_terminal() {
            write!(stderr, "\r\x1b[K{line}").ok();
        } else {
            writeln!(stderr, "{line}").ok();
        }
        self.shown = text;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if io::stderr().is_terminal() && !self.shown.is_empty() {
            writeln!(io::stderr()).ok();
        }
    }
}
