//! The command line.

mod arguments;
mod connection;
mod moving;
mod terminal;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::api::crds;
use crate::manager::{self, ManagerError};

/// A Cluster API provider for etcd and Kubernetes control planes.
#[derive(Parser)]
#[command(name = "quorate", version)]
enum Command {
    /// Run `clusterctl move`, and get it past etcd's Machines, which have no Node
    Move(moving::Options),
    /// Run the controllers, against the cluster in KUBECONFIG or the one that this pod runs in
    Manager(Box<manager::Options>),
    /// Print the CustomResourceDefinitions
    Crds,
}

#[derive(Debug, thiserror::Error)]
enum CommandError {
    #[error(transparent)]
    Manager(#[from] ManagerError),
    #[error(transparent)]
    Move(#[from] moving::MoveError),
    #[error(transparent)]
    Yaml(#[from] serde_saphyr::ser::Error),
    #[error("could not write the output: {0}")]
    Output(#[from] io::Error),
}

pub async fn run() -> ExitCode {
    let arguments = arguments::arrange(std::env::args_os().collect(), &Command::command());
    match Command::parse_from(arguments).run().await {
        Ok(code) => code,
        // The reader has seen enough, as `head` has.
        Err(CommandError::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            terminal::complain(error);
            ExitCode::FAILURE
        }
    }
}

impl Command {
    async fn run(self) -> Result<ExitCode, CommandError> {
        match self {
            Self::Move(options) => return Ok(moving::run(options).await?),
            Self::Manager(options) => manager::run(*options).await?,
            Self::Crds => terminal::print(&crds::yaml()?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
