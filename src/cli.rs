//! The command line.

use std::io::{self, IsTerminal, Write};

use clap::Parser;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::{LevelFilter, filter_fn};
use tracing_subscriber::prelude::*;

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
            Self::Manager(options) => {
                start_logging();
                Ok(manager::run(options).await?)
            }
            Self::Crds => match io::stdout().write_all(crds::yaml()?.as_bytes()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                result => Ok(result?),
            },
        }
    }
}

/// Only our own messages are logged, at any level: libraries quote the bodies that they cannot parse, Secrets included.
fn start_logging() {
    let level = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    let ours = filter_fn(|metadata| metadata.target().starts_with(env!("CARGO_CRATE_NAME")));
    let format = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_ansi(io::stderr().is_terminal())
        .with_writer(io::stderr);
    tracing_subscriber::registry().with(level).with(format.with_filter(ours)).init();
}
