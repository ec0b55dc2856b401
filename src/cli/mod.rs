//! The command line.

use std::io::{self, Write};

use clap::Parser;

use crate::api::crds;
use crate::manager::{self, ManagerError};

/// A Cluster API provider for etcd and Kubernetes control planes.
#[derive(Parser)]
#[command(name = "quorate", version)]
pub enum Command {
    /// Run the controllers, against the cluster in KUBECONFIG or the one that this pod runs in
    Manager(manager::Options),
    /// Print the CustomResourceDefinitions
    Crds,
}

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error(transparent)]
    Manager(#[from] ManagerError),
    #[error(transparent)]
    Yaml(#[from] serde_saphyr::ser::Error),
    #[error(transparent)]
    Output(#[from] io::Error),
}

impl Command {
    pub async fn run(self) -> Result<(), CommandError> {
        match self {
            Self::Manager(options) => Ok(manager::run(options).await?),
            Self::Crds => match io::stdout().write_all(crds::yaml()?.as_bytes()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                result => Ok(result?),
            },
        }
    }
}
