//! `quorate manager`: runs the controllers while this process is the leader.

mod backups;
mod diagnostics;
mod election;
mod failure;
mod hosted;
mod index;
mod installed;
mod logging;
mod metrics;
mod options;
mod pool;
mod prober;
mod runner;
mod tenancy;
mod tls;
mod watch;
mod wiring;

use std::io;
use std::pin::pin;
use std::time::Duration;

use election::{Candidate, Term};
use futures::future;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::events::Recorder;
use kube::{Client, Config};
pub use options::Options;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use watch::Scope;
use wiring::Controllers;

use crate::api::crds::Provider;
use crate::controllers::WRITES_IN_FLIGHT;
use crate::pki::PkiError;
use crate::snapshots::{ROOT, SnapshotError, StoreClient};

/// How long the steps that are under way have to finish after a signal to stop.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum ManagerError {
    #[error("no way to reach the management cluster; set KUBECONFIG, or run in a pod: {0}")]
    Config(#[from] kube::config::InferConfigError),
    #[error("--kubeconfig: {0}")]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("could not make a client for the management cluster: {0}")]
    Client(#[from] kube::Error),
    #[error("--snapshot-root: {0}")]
    SnapshotRoot(#[from] SnapshotError),
    #[error(transparent)]
    Page(#[from] crate::page::PageError),
    #[error("could not listen for signals: {0}")]
    Signal(#[from] io::Error),
    #[error("could not serve {what} on {address}: {cause}")]
    Listen {
        what: &'static str,
        address: String,
        cause: io::Error,
    },
    #[error("could not make a certificate for the metrics: {0}")]
    Certificate(#[from] PkiError),
    #[error("could not set up TLS for the metrics: {0}")]
    Tls(#[from] rustls::Error),
    #[error(
        "--leader-elect-retry-period must be shorter than --leader-elect-renew-deadline, \
         and that shorter than --leader-elect-lease-duration"
    )]
    Election,
}

pub async fn run(options: Options) -> Result<(), ManagerError> {
    logging::start(&options.logging);
    logging::log_panics();
    for flag in &options.unused.0 {
        tracing::warn!("--{flag} is unused");
    }
    raise_open_file_limit();
    let client = management_client(&options).await?;
    if let Some(root) = non_empty(options.snapshot_root) {
        let root = StoreClient::folder(root.into())?;
        ROOT.get_or_init(|| root);
    }
    let mut own_image = non_empty(options.own_image);
    if own_image.is_none() && options.provider == Provider::ControlPlane {
        own_image = hosted::own_image(&client).await;
    }
    let controllers = Controllers {
        scope: Scope {
            client: client.clone(),
            namespace: non_empty(options.namespace),
            filter: non_empty(options.watch_filter),
        },
        recorder: Recorder::new(client.clone(), "quorate".into()),
        slots: options.max_concurrent_reconciles.get().into(),
        transfers: options.max_concurrent_snapshots.get().into(),
        probe_period: options.healthcheck_interval,
        sync_period: options.sync_period,
        own_image,
    };
    let mut candidate = None;
    if options.election.leader_elect {
        candidate = Some(Candidate::new(
            client.clone(),
            options.election,
            options.provider,
        )?);
    }
    let diagnostics = diagnostics::listen(&options.diagnostics, &controllers.scope).await?;

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let Scope {
        namespace, filter, ..
    } = &controllers.scope;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        namespace,
        filter,
        "manager started"
    );
    let run = async |term| match options.provider {
        Provider::ControlPlane => controllers.run(term).await,
        Provider::Infrastructure => controllers.run_pool(term).await,
    };
    let work = async {
        match &mut candidate {
            Some(candidate) => candidate.run_as_leader(run).await,
            None => run(Term::default()).await,
        }
    };
    let stop = async {
        future::select(pin!(terminate.recv()), pin!(interrupt.recv())).await;
        timeout(SHUTDOWN_GRACE, WRITES_IN_FLIGHT.write()).await.ok()
    };
    // Holding this lock proves that no step is under way, and keeps a new one from starting.
    let steps_lock = tokio::select! {
        () = work => None,
        () = diagnostics => None,
        steps_lock = stop => steps_lock,
    };
    // With a request still on its way, the successor has to wait for the Lease to expire.
    if let Some(candidate) = candidate
        && steps_lock.is_some()
    {
        candidate.release().await;
    }
    tracing::info!("manager stopped");
    Ok(())
}

/// Treats an empty value as absent, because manifests pass `--namespace=` when they mean all.
fn non_empty(value: Option<String>) -> Option<String> {
    value.filter(|value| !value.is_empty())
}

/// Raises the soft limit to the hard one. Each etcd member takes a connection, and a process often
/// starts with room for 1,024.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let raised = Rlimit {
        current: limit.maximum,
        ..limit
    };
    if let Err(error) = setrlimit(Resource::Nofile, raised) {
        tracing::warn!(limit = limit.current, %error, "could not raise the limit of open files");
    }
}

async fn management_client(options: &Options) -> Result<Client, ManagerError> {
    let selection = KubeConfigOptions {
        context: non_empty(options.context.clone()),
        ..KubeConfigOptions::default()
    };
    let mut config = match &options.kubeconfig {
        Some(path) => {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &selection).await?
        }
        None if selection.context.is_some() => Config::from_kubeconfig(&selection).await?,
        None => Config::infer().await?,
    };
    // The client would repeat a write long after the observation that the write was planned from.
    config.default_retry = false;
    Ok(Client::try_from(config)?)
}
