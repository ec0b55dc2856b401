//! The management cluster: plain processes in the lab's network namespace, listening on its loopback.
//! Their ports are unusual ones, which leaves the defaults to commands under `run`.

mod capi;
pub mod clusterctl;
mod control_plane;
pub mod image;
pub mod node;
pub mod pki;
pub mod quorate;

use std::process::Command;

use serde_json::{Value, json};

use crate::cache::Artifacts;
use crate::error::Result;
use crate::host::Record;
use crate::lab::Lab;
use crate::provider;
use crate::settings::Settings;
use crate::system::command::Run;
use crate::system::daemon::Daemon;
use crate::system::files;

const APPLY: [&str; 3] = ["apply", "--server-side", "--force-conflicts"];

pub fn start(lab: &Lab, artifacts: &Artifacts, settings: Settings) -> Result<()> {
    control_plane::start_etcd(lab, artifacts)?;
    control_plane::start_api_server(lab, artifacts, settings)?;
    capi::install(lab, artifacts)?;
    apply(lab, provider::crds()?)?;
    if !settings.without_quorate {
        quorate::install(lab)?;
    }
    if settings.full {
        apply(lab, clusterctl::cert_manager_crds())?;
        node::boot(lab)?;
    }
    // The garbage collector looks for new kinds only twice a minute, so it starts after all of them exist.
    kubectl(lab).args(["wait", "--for=condition=Established", "--timeout=120s", "crd", "--all"]).capture()?;
    if settings.full {
        clusterctl::init(lab, artifacts)?;
        control_plane::start_scheduler(lab)?;
    }
    control_plane::start_controller_manager(lab, artifacts, settings)?;
    capi::start(lab, artifacts)?;
    start_builder(lab)?;
    start_provider(lab)?;
    if settings.full {
        node::finish(lab)?;
        clusterctl::wait_until_usable(lab)?;
    }
    if settings.without_quorate { Ok(()) } else { quorate::start(lab) }
}

pub fn provider_daemon(lab: &Lab) -> Result<Daemon> {
    daemon(lab, "provider")
}

fn start_provider(lab: &Lab) -> Result<()> {
    let (daemon, binary) = (provider_daemon(lab)?, lab.bin("quorate-lab"));
    let mut command = lab.netns().enter();
    command.arg(&binary).args([&format!("--name={}", lab.name()), "provider"]);
    command.env("KUBECONFIG", lab.kubeconfig("admin"));
    let version = files::sha256_of(&binary)?;
    if !daemon.is_current(&command, &version) {
        eprintln!("lab: starting the infrastructure provider");
        daemon.restart_until_logged(&command, &version, provider::STARTED)?;
    }
    Ok(())
}

/// Unlike all other daemons it keeps the caller's network and environment, which downloads need.
fn start_builder(lab: &Lab) -> Result<()> {
    let (daemon, binary) = (daemon(lab, "builder")?, lab.bin("quorate-lab"));
    let mut command = Command::new(&binary);
    command.args([&format!("--name={}", lab.name()), "builder"]).envs(std::env::vars_os());
    let version = files::sha256_of(&binary)?;
    if !daemon.is_current(&command, &version) {
        daemon.restart(&command, &version)?;
    }
    Ok(())
}

/// Has the provider look at a host again, and waits until its LabMachine lists the host's addresses.
pub fn announce(lab: &Lab, record: &Record) -> Result<()> {
    let Some(address) = record.wiring.reported().into_iter().next() else { return Ok(()) };
    let in_namespace = || {
        let mut kubectl = kubectl(lab);
        kubectl.args(["--namespace", &record.namespace]);
        kubectl
    };
    let by_uid = format!(r#"--output=jsonpath={{.items[?(@.metadata.uid=="{}")].metadata.name}}"#, record.uid);
    let object = format!("labmachine/{}", in_namespace().args(["get", "labmachines", &by_uid]).capture()?);
    let note = format!("infrastructure.cluster.x-k8s.io/readdressed={address}");
    in_namespace().args(["annotate", "--overwrite", &object, &note]).capture()?;
    let listed = format!("--for=jsonpath={{.status.addresses[1].address}}={address}");
    in_namespace().args(["wait", "--timeout=120s", &listed, &object]).capture().map(drop)
}

fn daemon(lab: &Lab, name: &str) -> Result<Daemon> {
    Ok(Daemon {
        name: name.to_owned(),
        cgroup: lab.cgroup()?.child(name),
        log: lab.path(format!("logs/{name}.log")),
        pid_file: lab.path(format!("pids/{name}.pid")),
    })
}

/// Starts a daemon unless it already runs this command.
fn keep_running(lab: &Lab, name: &str, command: &Command) -> Result<Daemon> {
    let daemon = daemon(lab, name)?;
    if !daemon.is_current(command, "") {
        eprintln!("lab: starting {name}");
        daemon.restart(command, "")?;
    }
    Ok(daemon)
}

fn wait_until_healthy(lab: &Lab, daemon: &Daemon, url: &str) -> Result<()> {
    let mut curl = lab.netns().enter();
    curl.args(["curl", "--fail", "--silent", "--noproxy", "*", "--max-time", "5", url, "--cacert"]);
    curl.arg(lab.path(pki::CA));
    daemon.wait_until(|| curl.capture().ok().map(drop))
}

fn kubectl(lab: &Lab) -> Command {
    let mut kubectl = lab.netns().enter();
    kubectl.arg(lab.bin("kubectl")).env("KUBECONFIG", lab.kubeconfig("admin"));
    kubectl.env("KUBECACHEDIR", lab.path("kubectl-cache"));
    kubectl
}

fn apply(lab: &Lab, objects: Vec<Value>) -> Result<()> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    kubectl(lab).args(APPLY).arg("--filename=-").feed(&list.to_string()).map(drop)
}

/// Writes the kubeconfig of `user` with a fresh token, since the ServiceAccount may have been made anew.
fn log_in(lab: &Lab, user: &str, namespace: &str, account: &str) -> Result<()> {
    let token = kubectl(lab).args(["create", "token", account, "--duration=8760h", "-n", namespace]).capture()?;
    pki::write_kubeconfig(lab, user, namespace, json!({"token": token}))
}
