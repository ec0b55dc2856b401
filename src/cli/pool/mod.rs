//! `quorate pool`: imports, lists and releases PoolHosts.

mod inventory;

use std::io::{self, Read};

use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::CommandError;
use super::connection::Target;
use super::terminal::{self, optional_cell, print_error, table_row};
use crate::api::pool::{Claim, PoolHost, PoolMachine};
use crate::objects::{ApiError, Namespace};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make or update a PoolHost for each host of a CSV or YAML list, an Ansible inventory or a k0sctl.yaml
    Import {
        /// The list, or - for standard input
        #[arg(value_hint = clap::ValueHint::FilePath)]
        file: String,
        /// The Secret with the login, for entries that name none
        #[arg(long, value_name = "NAME")]
        secret: Option<String>,
        /// Who logs in, for entries that do not say [default: root]
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// Print the PoolHosts, and connect to nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Show the hosts, and who holds them
    List,
    /// Wipe a host whose PoolMachine no longer exists
    Release {
        /// The PoolHost
        host: String,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not read {0}: {1}")]
    File(String, io::Error),
    #[error("nothing was imported from {0}: {1}")]
    Inventory(String, inventory::InventoryError),
    #[error("there is no PoolHost {0} in namespace {1}")]
    NoHost(String, String),
    #[error("PoolHost {0} is not claimed, and has nothing of Quorate's on it")]
    NotHeld(String),
    #[error("PoolMachine {0} holds it; delete that PoolMachine's Machine instead")]
    Held(String),
}

pub async fn run(Options { action, target }: Options) -> Result<(), CommandError> {
    match action {
        Action::List => list(&target.open().await?).await,
        Action::Release { host } => release(&target.open().await?, host.trim()).await,
        Action::Import {
            file,
            secret,
            user,
            dry_run,
        } => {
            let bytes = read_input(&file).map_err(|error| Error::File(file.clone(), error))?;
            let defaults = inventory::Defaults { secret, user };
            let inventory = inventory::read(&bytes, &defaults)
                .map_err(|error| Error::Inventory(file, error))?;
            for warning in &inventory.warnings {
                print_error(warning);
            }
            if dry_run {
                let yaml = serde_saphyr::to_string_multiple(&inventory.hosts)?;
                return Ok(terminal::print(&yaml)?);
            }
            import(&target.open().await?, &inventory.hosts).await
        }
    }
}

/// Reads a file or standard input, up to one byte past the limit so that an excess shows.
fn read_input(file: &str) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if file == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(std::fs::File::open(file)?)
    };
    let mut bytes = Vec::new();
    source
        .take(inventory::MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map(|_| bytes)
}

/// Applies the hosts, after the API server has checked all of them in a dry run. Claims and pinned
/// keys belong to another field manager, so they stay.
async fn import(namespace: &Namespace, hosts: &[PoolHost]) -> Result<(), CommandError> {
    let api = Api::<PoolHost>::namespaced(namespace.client(), &namespace.name);
    for dry_run in [true, false] {
        for host in hosts {
            let name = host.name_any();
            let params = PatchParams {
                dry_run,
                ..PatchParams::apply("quorate-import").force()
            };
            let applied = api.patch(&name, &params, &Patch::Apply(host)).await;
            applied.map_err(|cause| ApiError::new(format!("apply PoolHost {name}"), cause))?;
            if !dry_run {
                terminal::print(&format!("poolhost/{name} applied\n"))?;
            }
        }
    }
    Ok(())
}

async fn list(namespace: &Namespace) -> Result<(), CommandError> {
    let hosts = namespace.objects::<PoolHost>().list(&[]).await?;
    if hosts.is_empty() {
        print_error(format_args!(
            "there are no PoolHosts in namespace {}",
            namespace.name
        ));
        return Ok(());
    }
    let mut rows = table_row([
        "NAME", "ADDRESS", "PHASE", "HOLDER", "DOMAIN", "CPUS", "MEMORY", "SYSTEM",
    ]);
    let mut problems = String::new();
    for host in &hosts {
        rows += &host_row(host);
        if let Some(condition) = host.not_ready_condition() {
            problems += &table_row([
                host.name_any(),
                optional_cell(condition.reason.as_ref()),
                optional_cell(condition.message.as_ref()),
            ]);
        }
    }
    if !problems.is_empty() {
        rows += "\n";
        rows += &table_row(["NAME", "REASON", "MESSAGE"]);
        rows += &problems;
    }
    Ok(terminal::print(&terminal::align(&rows)?)?)
}

fn host_row(host: &PoolHost) -> String {
    let facts = host.facts();
    table_row([
        host.name_any(),
        host.spec.address.clone(),
        optional_cell(json!(host.phase()).as_str()),
        optional_cell(host.spec.claim.as_ref().map(|claim| &claim.machine)),
        optional_cell(host.failure_domain()),
        optional_cell(facts.map(|facts| facts.cpus)),
        optional_cell(facts.map(|facts| &facts.memory)),
        optional_cell(facts.map(|facts| &facts.system)),
    ])
}

/// Marks a host's claim as released, which has the manager wipe the host. Fails while a PoolMachine
/// holds the claim.
async fn release(namespace: &Namespace, name: &str) -> Result<(), CommandError> {
    let host = namespace.objects::<PoolHost>().get(name).await?;
    let host = host.ok_or_else(|| Error::NoHost(name.into(), namespace.name.clone()))?;
    let claim = host
        .spec
        .claim
        .clone()
        .or_else(|| host.current()?.occupant.clone())
        .ok_or(Error::NotHeld(name.into()))?;
    // A PoolMachine may hold the same host through a PoolHost of another namespace.
    let machines = Api::<PoolMachine>::all(namespace.client())
        .list(&Default::default())
        .await;
    let machines = machines
        .map_err(|cause| ApiError::new("list the PoolMachines of all namespaces".into(), cause))?;
    if let Some(holder) = machines
        .iter()
        .find(|machine| machine.claim_id() == Some(&claim.id) && !claim.released)
    {
        return Err(Error::Held(format!(
            "{}/{}",
            holder.namespace().unwrap_or_default(),
            holder.name_any()
        ))
        .into());
    }
    namespace
        .objects()
        .patch(
            &host,
            json!({"spec": {"claim": Claim { released: true, ..claim }}}),
        )
        .await?;
    Ok(terminal::print(&format!(
        "poolhost/{name} is being wiped\n"
    ))?)
}
