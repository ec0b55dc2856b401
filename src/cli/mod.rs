//! The command line.

mod adopt;
mod arguments;
mod clusterctl_move;
mod connection;
mod convert;
mod dry_run;
mod explain;
mod lookup;
mod manifests;
mod pool;
mod receive;
mod recover;
mod reference;
mod repair;
mod snapshot;
mod status;
mod terminal;
mod ui;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::connection::Target;
use crate::api::crds::Provider;
use crate::manager::{self, ManagerError};
use crate::objects::ApiError;
use crate::snapshots::SnapshotError;

/// A Cluster API provider for etcd and Kubernetes control planes.
#[derive(Parser)]
#[command(name = "quorate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    // These flags are global, so they may stand before the subcommand, as with kubectl. clap copies
    // their values to a subcommand's flags of the same names, which must have the same types.
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show etcd clusters and control planes, with their members
    Status(status::Options),
    /// Print the next step or the reason for waiting; with -f, the steps that a change would cause
    Explain(explain::Options),
    /// Rewrite a file of manifests from KubeadmControlPlane to Quorate
    Convert(convert::Options),
    /// Take a running cluster over from KubeadmControlPlane, or hand it back
    Adopt(adopt::Options),
    /// Take, list and download snapshots of etcd, and list its changes
    Snapshot(snapshot::Options),
    /// Print the manifests that bring a Cluster back on a new management cluster, from its store alone
    Recover(recover::Options),
    /// Import, list and release the hosts of a pool
    Pool(pool::Options),
    /// Show why a Machine's host has failed, and fetch its logs if SSH is set up
    Logs(repair::LogsOptions),
    /// Renew etcd's certificates on the hosts, by SSH, even if they have expired
    Renew(repair::RenewOptions),
    /// Serve a page that shows the clusters and the pool
    Ui(ui::Options),
    /// Run `clusterctl move`, and get it past etcd's Machines, which have no Node
    Move(clusterctl_move::Options),
    /// Run the controllers, against the cluster in KUBECONFIG or the one that this pod runs in
    Manager(Box<manager::Options>),
    /// Receive a snapshot, in the pod that restores a hosted etcd
    #[command(hide = true)]
    Receive(receive::Options),
    /// Print the CustomResourceDefinitions
    Crds {
        /// The provider whose CRDs to print
        #[arg(long, value_name = "TYPE", default_value = "control-plane")]
        provider: Provider,
        /// Print a reference of both providers' fields instead
        #[arg(long)]
        markdown: bool,
    },
    /// Print a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, thiserror::Error)]
enum CommandError {
    #[error(transparent)]
    Manager(#[from] ManagerError),
    #[error(transparent)]
    Receive(#[from] receive::ReceiveError),
    #[error(transparent)]
    Move(#[from] clusterctl_move::MoveError),
    #[error(transparent)]
    Connection(#[from] connection::ConnectionError),
    #[error(transparent)]
    Lookup(#[from] lookup::LookupError),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Snapshot(#[from] snapshot::Error),
    #[error(transparent)]
    Store(#[from] SnapshotError),
    #[error("could not read {0}: {1}")]
    Manifest(String, manifests::ManifestError),
    #[error("could not convert {0}: {1}")]
    Convert(String, crate::convert::ConvertError),
    #[error("could not {0} Cluster {1}: {2}")]
    Adopt(&'static str, String, Box<crate::adopt::AdoptError>),
    #[error("the file puts {0} in namespace {1}, and --namespace says {2}")]
    OtherNamespace(String, String, String),
    #[error("the file has no {0}. For a KubeadmControlPlane, run quorate convert first")]
    NotInFile(lookup::Name),
    #[error(transparent)]
    Pool(#[from] pool::Error),
    #[error(transparent)]
    Repair(#[from] crate::repair::RepairError),
    #[error(transparent)]
    Page(#[from] crate::page::PageError),
    #[error(transparent)]
    Yaml(#[from] serde_saphyr::ser::Error),
    #[error("could not write the output: {0}")]
    Output(#[from] io::Error),
}

/// Parses the process's arguments, runs the command and returns its exit status.
pub async fn run() -> ExitCode {
    let arguments = arguments::with_implied_subcommand(std::env::args_os().collect());
    match Cli::parse_from(arguments).run().await {
        Ok(code) => code,
        // A reader such as `head` closes the pipe when it has read enough.
        Err(CommandError::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            terminal::print_error(without_excerpt(&error.to_string()));
            ExitCode::FAILURE
        }
    }
}

/// Removes the lines that the YAML parser quotes around a mistake. In a kubeconfig or a Secret,
/// those lines may hold a key.
fn without_excerpt(error: &str) -> String {
    error
        .lines()
        .take_while(|line| !line.trim_start().starts_with("--> "))
        .collect::<Vec<_>>()
        .join(" ")
}

impl Cli {
    async fn run(self) -> Result<ExitCode, CommandError> {
        match self.command {
            Command::Status(options) => return status::run(options).await,
            Command::Receive(options) => receive::run(options)?,
            Command::Explain(options) => return explain::run(options).await,
            Command::Move(options) => return Ok(clusterctl_move::run(options, &self.target).await?),
            Command::Convert(options) => convert::run(options)?,
            Command::Adopt(options) => adopt::run(options).await?,
            Command::Snapshot(options) => snapshot::run(options).await?,
            Command::Recover(options) => recover::run(options).await?,
            Command::Manager(options) => manager::run(*options).await?,
            Command::Pool(options) => pool::run(options).await?,
            Command::Logs(options) => repair::logs(options).await?,
            Command::Renew(options) => return repair::renew(options).await,
            Command::Ui(options) => ui::run(options).await?,
            Command::Crds { markdown: true, .. } => print_reference()?,
            Command::Crds { provider, .. } => print_crds(provider)?,
            Command::Completions { shell } => print_completions(shell)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_crds(provider: Provider) -> Result<(), CommandError> {
    let yaml = serde_saphyr::to_string_multiple(&provider.crds())?;
    Ok(terminal::print(&yaml)?)
}

fn print_reference() -> io::Result<()> {
    let crds = [
        Provider::ControlPlane.crds(),
        Provider::Infrastructure.crds(),
    ]
    .concat();
    terminal::print(&reference::markdown(&crds))
}

fn print_completions(shell: clap_complete::Shell) -> io::Result<()> {
    // The generator would panic on a closed pipe, so it writes to a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "quorate", &mut script);
    terminal::print(&String::from_utf8_lossy(&script))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_broken_kubeconfig_is_not_quoted() {
        let error =
            kube::config::Kubeconfig::from_yaml("users:\n- user:\n    token: hunter2\n   x: [\n")
                .unwrap_err();
        let message = super::without_excerpt(&error.to_string());
        assert!(
            message.contains("line 4") && !message.contains("hunter2"),
            "{message}"
        );
    }
}
