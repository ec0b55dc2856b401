//! The management cluster: plain processes in the lab's network namespace, listening on its loopback.
//! Their ports are unusual ones, which leaves the defaults to commands under `run`.

mod capi;
pub mod clusterctl;
mod control_plane;
pub mod image;
mod manager;
pub mod node;
pub mod pki;
pub mod pool;
pub mod quorate;
mod real_provider;
mod s3;

use std::process::Command;

use serde_json::{Value, json};

use crate::cache::Artifacts;
use crate::error::Result;
use crate::host::HostRecord;
use crate::lab::Lab;
use crate::provider;
use crate::settings::Settings;
use crate::system::command::Run;
use crate::system::daemon::Daemon;
use crate::system::files;

const APPLY: [&str; 3] = ["apply", "--server-side", "--force-conflicts"];

pub fn start(lab: &Lab, artifacts: &Artifacts, settings: Settings) -> Result<()> {
    let has_node = settings.full && !lab.is_second();
    control_plane::start_etcd(lab, artifacts)?;
    control_plane::start_api_server(lab, artifacts, has_node)?;
    manager::install(lab, &artifacts.capi, &capi::MANAGERS)?;
    let real_provider = settings.provider.filter(|_| !lab.is_second());
    if let Some(provider) = real_provider {
        real_provider::install(lab, provider, artifacts)?;
    }
    apply(lab, provider::crds()?)?;
    if !settings.without_quorate {
        quorate::install(lab, settings)?;
    }
    if settings.full {
        apply(lab, clusterctl::cert_manager_crds())?;
    }
    // The garbage collector looks for new kinds only twice a minute, so it starts after all of them exist.
    wait_for_crds(lab)?;
    files::write(&lab.presence_marker(), "")?;
    if has_node {
        node::boot(lab)?;
        control_plane::start_scheduler(lab)?;
    }
    // The second cluster needs this too: a move's target must have the source's inventory.
    if settings.full {
        clusterctl::init(lab, artifacts)?;
    }
    control_plane::start_controller_manager(lab, artifacts, has_node)?;
    manager::start(lab, &artifacts.capi, &capi::MANAGERS)?;
    if !lab.is_second() {
        start_builder(lab)?;
    }
    start_provider(lab, has_node)?;
    if let Some(provider) = real_provider {
        real_provider::start(lab, provider, artifacts)?;
    }
    if (settings.s3 || settings.full) && !lab.is_second() {
        s3::start(lab)?;
    }
    if has_node {
        node::finish(lab)?;
        apply(lab, vec![provider::storage_class()])?;
        image::load_for_hosted(lab)?;
        if !settings.without_quorate {
            image::Image::of_quorate(lab, image::QUORATE)?.load(lab)?;
        }
    }
    if settings.has_pool() && !lab.is_second() {
        pool::boot(lab)?;
    }
    if settings.full {
        clusterctl::wait_until_usable(lab)?;
    }
    if !settings.without_quorate {
        quorate::start(lab)?;
    }
    Ok(())
}

/// Installs the checkout's CRDs and roles, and restarts the managers on the binary that is installed now.
pub fn upgrade(lab: &Lab, settings: Settings) -> Result<()> {
    quorate::install(lab, settings)?;
    wait_for_crds(lab)?;
    if settings.full {
        image::Image::of_quorate(lab, image::QUORATE)?.load(lab)?;
    }
    quorate::start(lab)
}

fn wait_for_crds(lab: &Lab) -> Result<()> {
    kubectl(lab)
        .args([
            "wait",
            "--for=condition=Established",
            "--timeout=120s",
            "crd",
            "--all",
        ])
        .capture()
        .map(drop)
}

pub fn provider_daemon(lab: &Lab) -> Result<Daemon> {
    daemon(lab, "provider")
}

fn start_provider(lab: &Lab, has_node: bool) -> Result<()> {
    let daemon = provider_daemon(lab)?;
    let binary = lab.bin("quorate-lab");
    let mut command = lab.netns().enter();
    command
        .arg(&binary)
        .args([&format!("--name={}", lab.name()), "provider"]);
    if lab.is_second() {
        command.arg("--second");
    }
    if has_node {
        command.arg("--node");
    }
    command.env("KUBECONFIG", lab.kubeconfig("admin"));
    let version = files::sha256_of(&binary)?;
    if !daemon.is_current(&command, &version) {
        eprintln!("lab: starting the infrastructure provider");
        daemon.restart_until_logged(&command, &version, provider::STARTED)?;
    }
    Ok(())
}

/// Starts the image builder. Unlike all other daemons it keeps the caller's network and environment, which downloads
/// need.
fn start_builder(lab: &Lab) -> Result<()> {
    let daemon = daemon(lab, "builder")?;
    let binary = lab.bin("quorate-lab");
    let mut command = Command::new(&binary);
    command
        .args([&format!("--name={}", lab.name()), "builder"])
        .envs(std::env::vars_os());
    let version = files::sha256_of(&binary)?;
    if !daemon.is_current(&command, &version) {
        daemon.restart(&command, &version)?;
    }
    Ok(())
}

/// Makes the provider reconcile a host's LabMachine, and waits until the LabMachine lists the host's addresses.
pub fn report_new_address(lab: &Lab, record: &HostRecord) -> Result<()> {
    let Some(address) = record.network.reported_addresses().into_iter().next() else {
        return Ok(());
    };
    let identity = provider::IDENTITY_ANNOTATION.replace('.', r"\.");
    let output = format!(
        r#"--output=jsonpath={{.items[?(@.metadata.annotations.{identity}=="{}")].metadata.name}}"#,
        record.uid
    );
    let annotation = format!("infrastructure.cluster.x-k8s.io/readdressed={address}");
    let condition = format!("--for=jsonpath={{.status.addresses[1].address}}={address}");
    let namespace = format!("--namespace={}", record.namespace);
    for cluster in [lab, &lab.other()] {
        if !cluster.is_present() {
            continue;
        }
        let names = kubectl(cluster)
            .args([&namespace, "get", "labmachines", &output])
            .capture()?;
        for name in names.split_whitespace() {
            kubectl(cluster)
                .args([&namespace, "annotate", "--overwrite"])
                .args(["labmachine", name, &annotation])
                .capture()?;
            kubectl(cluster)
                .args([&namespace, "wait", "--timeout=120s", &condition])
                .args(["labmachine", name])
                .capture()?;
        }
    }
    Ok(())
}

fn daemon(lab: &Lab, name: &str) -> Result<Daemon> {
    let name = lab.scoped_name(name);
    Ok(Daemon {
        cgroup: lab.management_cgroup()?.child(&name),
        log: lab.path(format!("logs/{name}.log")),
        pid_file: lab.path(format!("pids/{name}.pid")),
        name,
    })
}

/// Starts a daemon unless it already runs this command.
fn keep_running(lab: &Lab, name: &str, command: &Command) -> Result<Daemon> {
    let daemon = daemon(lab, name)?;
    if !daemon.is_current(command, "") {
        eprintln!("lab: starting {}", daemon.name);
        daemon.restart(command, "")?;
    }
    Ok(daemon)
}

fn wait_until_healthy(lab: &Lab, daemon: &Daemon, url: &str) -> Result<()> {
    let mut curl = lab.netns().enter();
    curl.args([
        "curl",
        "--fail",
        "--silent",
        "--noproxy",
        "*",
        "--max-time",
        "5",
        url,
        "--cacert",
    ]);
    curl.arg(lab.path(pki::CA));
    daemon.wait_until(|| curl.capture().ok().map(drop))
}

pub fn kubectl(lab: &Lab) -> Command {
    let mut kubectl = lab.netns().enter();
    kubectl
        .arg(lab.bin("kubectl"))
        .env("KUBECONFIG", lab.kubeconfig("admin"));
    kubectl.env("KUBECACHEDIR", lab.path("kubectl-cache"));
    kubectl
}

fn apply(lab: &Lab, objects: Vec<Value>) -> Result<()> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    kubectl(lab)
        .args(APPLY)
        .arg("--filename=-")
        .capture_with_input(&list.to_string())
        .map(drop)
}

/// Writes the kubeconfig of `user` with a fresh token, since the ServiceAccount may have been made anew.
fn write_token_kubeconfig(lab: &Lab, user: &str, namespace: &str, account: &str) -> Result<()> {
    let token = kubectl(lab)
        .args([
            "create",
            "token",
            account,
            "--duration=8760h",
            "-n",
            namespace,
        ])
        .capture()?;
    pki::write_kubeconfig(lab, user, namespace, json!({"token": token}))
}
