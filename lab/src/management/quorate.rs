//! Quorate's managers, run with exactly the rights that `config` gives them.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::{APPLY, daemon, image, kubectl, write_token_kubeconfig};
use crate::error::{Error, Result};
use crate::lab::{Lab, checkout};
use crate::settings::Settings;
use crate::system::command::{Run, without_cargo_run_variables};
use crate::system::files;

const NAME: &str = "quorate";
const POOL: &str = "quorate-pool";
const STARTED: &str = "manager started";
const SNAPSHOTS: &str = "snapshots";
const HEALTH_PORT: u16 = 16450;
const DIAGNOSTICS_PORT: u16 = 16451;
const PAGE_PORT: u16 = 16452;

/// Returns the path of an up-to-date binary.
pub fn build(release: bool) -> Result<PathBuf> {
    if let Some(binary) = env::var_os("QUORATE_BIN").filter(|path| !path.is_empty()) {
        return Ok(binary.into());
    }
    let mut cargo = Command::new("cargo");
    without_cargo_run_variables(&mut cargo).current_dir(checkout());
    // `--workspace` selects the same features as the build of the lab itself, so dependencies are shared.
    cargo.args([
        "build",
        "--workspace",
        "--bin",
        NAME,
        "--message-format=json-render-diagnostics",
    ]);
    if release {
        cargo.arg("--release");
    }
    executable(&cargo.capture_showing_stderr()?).ok_or(Error::NoBinary)
}

/// Finds the binary's path in cargo's messages. Only cargo knows every setting that moves the target folder.
fn executable(messages: &str) -> Option<PathBuf> {
    messages.lines().rev().find_map(|line| {
        serde_json::from_str::<Value>(line).ok()?["executable"]
            .as_str()
            .map(Into::into)
    })
}

pub(super) fn install(lab: &Lab, settings: Settings) -> Result<()> {
    let root = if settings.previous_release {
        lab.previous_release()
    } else {
        checkout().to_owned()
    };
    for folder in ["config/crd", "config/rbac"] {
        kubectl(lab)
            .args(APPLY)
            .arg("--kustomize")
            .arg(root.join(folder))
            .capture()?;
    }
    if settings.has_pool() {
        for file in ["crds.yaml", "access.yaml"] {
            kubectl(lab)
                .args(APPLY)
                .arg("--filename")
                .arg(root.join("config/infrastructure").join(file))
                .capture()?;
        }
    }
    Ok(())
}

/// Returns the names of the managers' daemons. The names of their ServiceAccounts and namespaces begin with these.
fn managers(lab: &Lab) -> Result<Vec<&'static str>> {
    let mut names = vec![NAME];
    if Settings::of(lab)?.has_pool() {
        names.push(POOL);
    }
    Ok(names)
}

/// Starts the managers. A manager is left alone if it runs the installed binary with no extra flags.
pub(super) fn start(lab: &Lab) -> Result<()> {
    files::make_dir(&lab.path(SNAPSHOTS))?;
    for name in managers(lab)? {
        if !daemon(lab, name)?.is_current(&command(lab, name, &[])?, &version(lab)?) {
            eprintln!("lab: starting {name}");
            write_token_kubeconfig(
                lab,
                name,
                &format!("{name}-system"),
                &format!("{name}-manager"),
            )?;
            launch(lab, name, &[])?;
        }
    }
    Ok(())
}

pub fn restart(lab: &Lab, flags: &[String]) -> Result<()> {
    let _lock = lab.lock()?;
    if Settings::of(lab)?.without_quorate {
        return Err(Error::NoManager);
    }
    // The kill comes before anything slow, because callers time it to hit a certain moment.
    kill(lab)?;
    for name in managers(lab)? {
        launch(lab, name, flags)?;
    }
    Ok(())
}

pub fn stop(lab: &Lab) -> Result<()> {
    let _lock = lab.lock()?;
    kill(lab)
}

fn kill(lab: &Lab) -> Result<()> {
    for name in managers(lab)? {
        daemon(lab, name)?.stop()?;
    }
    Ok(())
}

fn launch(lab: &Lab, name: &str, flags: &[String]) -> Result<()> {
    daemon(lab, name)?.restart_until_logged(&command(lab, name, flags)?, &version(lab)?, STARTED)
}

fn version(lab: &Lab) -> Result<String> {
    Ok(format!(
        "{} {:?}",
        files::sha256_of(&lab.bin(NAME))?,
        quorate_image(lab)?
    ))
}

/// Returns the name of Quorate's image, which only a full lab has.
fn quorate_image(lab: &Lab) -> Result<Option<&'static str>> {
    if Settings::of(lab)?.full {
        return Ok(Some(image::QUORATE));
    }
    Ok(None)
}

fn command(lab: &Lab, name: &str, flags: &[String]) -> Result<Command> {
    let mut manager = lab.netns().enter();
    manager
        .arg(lab.bin(NAME))
        .arg("manager")
        .env("KUBECONFIG", lab.kubeconfig(name));
    if let Some(filter) = env::var_os("RUST_LOG") {
        manager.env("RUST_LOG", filter);
    }
    // The shell's own proxy is for downloads, and could not reach the lab.
    for variable in ["HTTPS_PROXY", "NO_PROXY"] {
        if let Some(value) = env::var_os(format!("QUORATE_LAB_{variable}")) {
            manager.env(variable, value);
        }
    }
    // A manager that was killed would keep its successor waiting for the Lease.
    manager.arg("--leader-elect=false");
    if name == POOL {
        manager.args([
            "--provider=infrastructure",
            "--health-addr=0",
            "--diagnostics-address=0",
            "--ui-address=0",
        ]);
        return Ok(manager);
    }
    manager.arg(format!("--health-addr=127.0.0.1:{}", lab.port(HEALTH_PORT)));
    manager.arg(format!("--ui-address=127.0.0.1:{}", lab.port(PAGE_PORT)));
    manager.arg("--snapshot-root").arg(lab.path(SNAPSHOTS));
    // The last of a repeated flag counts.
    manager
        .arg(format!(
            "--diagnostics-address=127.0.0.1:{}",
            lab.port(DIAGNOSTICS_PORT)
        ))
        .args(flags);
    if let Some(image) = quorate_image(lab)? {
        manager.env("QUORATE_IMAGE", image);
    }
    Ok(manager)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_binary_is_picked_out_of_cargos_messages() {
        let messages = [
            r#"{"executable":null}"#,
            r#"{"executable":"/t/quorate"}"#,
            r#"{"reason":"build-finished"}"#,
        ];
        assert_eq!(executable(&messages.join("\n")), Some("/t/quorate".into()));
        assert_eq!(executable(messages[0]), None);
    }
}
