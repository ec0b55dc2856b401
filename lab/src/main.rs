//! Real hosts and real Cluster API on one Linux machine. `docs/lab.md` is the manual.

mod builder;
mod cache;
mod error;
mod host;
mod lab;
mod lifecycle;
mod management;
mod network;
mod provider;
mod settings;
mod stand_in;
mod system;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use rustix::fs::Mode;

use crate::error::{Error, Result};
use crate::host::Host;
use crate::lab::Lab;
use crate::management::image::Image;
use crate::management::quorate;
use crate::settings::Settings;
use crate::stand_in::guest::{self, Guest};

/// Real hosts and real Cluster API on one Linux machine.
#[derive(Parser)]
#[command(name = "quorate-lab", version)]
struct Cli {
    /// Which lab to act on. Labs share nothing but the cache.
    #[arg(
        long,
        env = "QUORATE_LAB_NAME",
        default_value = "default",
        global = true
    )]
    name: String,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Build what is missing, then start the management cluster, Cluster API and Quorate.
    Up {
        /// Use the release build of Quorate.
        #[arg(long)]
        release: bool,
        #[command(flatten)]
        kubernetes: BuiltVersions,
        #[command(flatten)]
        settings: Settings,
    },
    /// Build the image for Kubernetes nodes now, rather than when the first Machine needs it.
    Prepare {
        /// Also build Quorate's previous release.
        #[arg(long)]
        previous_release: bool,
        #[command(flatten)]
        kubernetes: BuiltVersions,
    },
    /// Replace the previous release's CRDs, RBAC and managers with those of the checkout that `up` built.
    Upgrade,
    /// Make a container image of the lab's Quorate or another program, and load it on the management cluster's node.
    Image {
        /// NAME:TAG, as a pod would ask for it.
        #[arg(value_name = "NAME:TAG")]
        image: String,
        /// The program to put in the image, in place of Quorate.
        #[arg(long, value_name = "FILE", requires = "at")]
        program: Option<PathBuf>,
        /// The program's absolute path in the image.
        #[arg(long, value_name = "PATH", requires = "program")]
        at: Option<PathBuf>,
    },
    /// Remove every process, mount, namespace and cgroup of the lab. Keeps the cache and the logs.
    Down,
    /// Start a second management cluster over the same hosts, and print the path of its kubeconfig.
    UpSecond,
    /// Remove the second management cluster. Its hosts are removed soon after.
    DownSecond,
    /// Run a command on the lab's network, with KUBECONFIG set and the lab's programs on PATH.
    Run(Argv),
    /// Run a command on a Machine's host.
    Exec {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        argv: Argv,
    },
    /// Kill every process of a host. It stays dead until `reboot`.
    Kill(Target),
    /// Kill a host and boot it again on the same disk.
    Reboot(Target),
    /// Reboot a host with a new primary address, as after a lost DHCP lease, and print that address.
    Readdress(Target),
    /// Silently drop all packets to and from a host.
    Isolate(Target),
    /// Undo `isolate`.
    Rejoin(Target),
    /// Kill Quorate with SIGKILL and leave it down.
    StopManager,
    /// Kill Quorate with SIGKILL, if it runs, and start it again.
    RestartManager {
        /// Extra flags for `quorate manager`, for this run only.
        #[arg(last = true)]
        flags: Vec<String>,
    },
    /// Run the infrastructure provider. `up` starts it.
    #[command(hide = true)]
    Provider {
        /// Serve the second management cluster.
        #[arg(long)]
        second: bool,
        /// Also serve the volumes and load balancers of the management cluster's node.
        #[arg(long)]
        node: bool,
    },
    /// Build the hosts' images when the provider asks. `up` starts it.
    #[command(hide = true)]
    Builder,
    /// Play Metal3's bare-metal operator. `up --provider metal3` starts it.
    #[command(hide = true)]
    BareMetalOperator,
    /// Boot the host that stdin describes, and print its address. The simulated vCenter runs this.
    #[command(hide = true)]
    BootGuest,
    /// Remove a host that `boot-guest` made.
    #[command(hide = true)]
    RemoveGuest { id: String },
}

#[derive(Args)]
struct BuiltVersions {
    /// Build these versions of Kubernetes, and give every node their images.
    #[arg(long = "kubernetes", value_delimiter = ',', value_parser = cache::BUILT_VERSIONS)]
    versions: Vec<String>,
}

#[derive(Args)]
struct Target {
    /// A Machine's name, or NAMESPACE/NAME.
    machine: String,
}

impl Target {
    /// Returns the Machine's own host, or else the pool's host that the Machine has claimed.
    fn host(&self, lab: &Lab) -> Result<Host> {
        match Host::of_machine(lab, &self.machine) {
            Err(Error::NoSuchHost(name)) => management::pool::host_of(lab, &name),
            result => result,
        }
    }
}

#[derive(Args)]
struct Argv {
    /// The command and its arguments.
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    match dispatch(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("quorate-lab: {error}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(cli: Cli) -> Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Err(Error::NotRoot);
    }
    // Folders made here become `/` and `/etc` of hosts, so the caller's umask must not shape them.
    rustix::process::umask(Mode::from_raw_mode(0o022));
    let lab = Lab::named(&cli.name)?;
    let needs_running_lab = !matches!(
        cli.action,
        Action::Up { .. } | Action::Prepare { .. } | Action::Down
    );
    if needs_running_lab && !lab.is_up() {
        return Err(Error::LabDown(cli.name));
    }

    match cli.action {
        Action::Up {
            release,
            kubernetes,
            settings,
        } => lifecycle::up(&lab, release, &kubernetes.versions, settings),
        Action::Image { image, program, at } => {
            let _lock = lab.lock()?;
            match program.zip(at) {
                Some((program, at)) => Image::of_program(&image, &program, &at)?.load(&lab),
                None => Image::of_quorate(&lab, &image)?.load(&lab),
            }
        }
        Action::Prepare {
            previous_release,
            kubernetes,
        } => {
            if previous_release {
                cache::previous_release()?;
            }
            cache::node_image(&kubernetes.versions).map(drop)
        }
        Action::Upgrade => lifecycle::upgrade(&lab),
        Action::Down => lifecycle::down(&lab),
        Action::UpSecond => lifecycle::up_second(&lab.other()),
        Action::DownSecond => lifecycle::down_second(&lab.other()),
        Action::Run(argv) => Err(lifecycle::run(&lab, &argv.command)),
        Action::Exec { target, argv } => Err(target.host(&lab)?.exec(&argv.command)),
        Action::Kill(target) => target.host(&lab)?.kill(),
        Action::Reboot(target) => target.host(&lab)?.reboot(),
        Action::Readdress(target) => readdress(&lab, &target.host(&lab)?),
        Action::Isolate(target) => target.host(&lab)?.set_isolated(true),
        Action::Rejoin(target) => target.host(&lab)?.set_isolated(false),
        Action::StopManager => quorate::stop(&lab),
        Action::RestartManager { flags } => quorate::restart(&lab, &flags),
        Action::Provider { second, node } => {
            let lab = if second { lab.other() } else { lab };
            provider::run(lab, node)
        }
        Action::Builder => builder::run(&lab),
        Action::BareMetalOperator => provider::run_daemon(stand_in::bare_metal::serve(lab)),
        Action::BootGuest => {
            let guest: Guest = serde_json::from_reader(std::io::stdin())?;
            println!("{}", guest.boot(&lab)?);
            Ok(())
        }
        Action::RemoveGuest { id } => guest::remove(&lab, &id),
    }
}

fn readdress(lab: &Lab, host: &Host) -> Result<()> {
    let record = host.readdress()?;
    management::report_new_address(lab, &record)?;
    if let Some(address) = record.network.reported_addresses().first() {
        println!("{address}");
    }
    Ok(())
}
