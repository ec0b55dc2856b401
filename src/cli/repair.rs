//! `quorate logs` and `quorate renew`, which are about one Machine's host.

use std::process::ExitCode;

use futures::future::join_all;
use kube::ResourceExt;

use super::CommandError;
use super::connection::Target;
use super::terminal::{self, escape_line, print_error};
use crate::members::machines::bootstrap::Trouble;
use crate::repair::{self, RepairError, renewal};

#[derive(clap::Args)]
pub struct LogsOptions {
    /// The Machine
    machine: String,

    /// How many lines of each log, up to 1000
    #[arg(long, value_name = "N", default_value = "100", value_parser = clap::value_parser!(u16).range(1..=1000))]
    tail: u16,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct RenewOptions {
    /// A Cluster, for all its members, or one Machine
    name: String,

    #[command(flatten)]
    target: Target,
}

/// Returns the name in `NAME` or in `KIND/NAME`, which is how kubectl prints a name.
fn without_kind(name: &str) -> &str {
    name.trim().rsplit('/').next().unwrap_or_default()
}

/// Prints what the provider and the host have reported, and then the host's logs if SSH is set up.
pub async fn logs(options: LogsOptions) -> Result<(), CommandError> {
    let namespace = options.target.open().await?;
    let machine = repair::find_machine(&namespace, without_kind(&options.machine)).await?;
    let objects = repair::with_provider(&namespace, &machine).await;
    let problem = objects.and_then(|found| found.provider_problem());
    if let Some(problem) = &problem {
        print_lines(&format!("==> The Machine is not ready: {problem}"))?;
    }
    let trouble = Trouble::stored_on(&machine);
    let is_explained = problem.is_some() || trouble.is_some();
    if let Some(trouble) = &trouble {
        let lines: Vec<_> = trouble.log.lines().collect();
        let tail = lines[lines.len().saturating_sub(options.tail.into())..].join("\n");
        print_lines(&format!("==> As of {:.0}, {trouble}\n{tail}", trouble.at))?;
    }
    match repair::logs(&namespace, &machine, options.tail).await {
        Ok(text) => print_lines(&text),
        Err(RepairError::NotOptedIn) if is_explained => Ok(()),
        Err(error) if is_explained => {
            print_error(format_args!("the host's own logs cannot be read: {error}"));
            Ok(())
        }
        Err(error @ RepairError::NotOptedIn) => {
            print_lines("The host has reported no trouble with its bootstrap. Its logs need SSH.")?;
            Err(error.into())
        }
        Err(error) => Err(error.into()),
    }
}

fn print_lines(text: &str) -> Result<(), CommandError> {
    let escaped: String = text.lines().map(|line| escape_line(line) + "\n").collect();
    Ok(terminal::print(&escaped)?)
}

/// Renews etcd's certificates on all hosts at once, so that no member is still down when the quorum
/// returns. The API servers then restart one at a time.
pub async fn renew(options: RenewOptions) -> Result<ExitCode, CommandError> {
    let namespace = options.target.open().await?;
    let machines = renewal::members(&namespace, without_kind(&options.name)).await?;
    let renewals = machines
        .iter()
        .map(|machine| renewal::renew(&namespace, machine));
    let results = join_all(renewals).await;

    let mut code = ExitCode::SUCCESS;
    let mut restart_failed = false;
    for (machine, result) in machines.iter().map(ResourceExt::name_any).zip(results) {
        let problem = match result {
            Err(error) => error.to_string(),
            Ok(_) if restart_failed => {
                "renewed, but its components are not restarted after that failure; run this again"
                    .into()
            }
            Ok(renewed) => match renewed.finish().await {
                Ok(expiry) => {
                    terminal::print(&format!("{machine}: renewed until {expiry}\n"))?;
                    continue;
                }
                Err(error) => {
                    restart_failed = true;
                    error.to_string()
                }
            },
        };
        print_error(format_args!("{machine}: {problem}"));
        code = ExitCode::FAILURE;
    }
    Ok(code)
}
