//! The commands that act on a whole lab: `up`, `upgrade`, `down` and `run`, and those for its second management
//! cluster.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::cache::{self, Artifacts};
use crate::error::{Error, Result, WithPath};
use crate::lab::Lab;
use crate::management::{self, clusterctl, pki, quorate};
use crate::settings::Settings;
use crate::system::command::{Run, without_cargo_run_variables};
use crate::system::files;
use crate::{builder, network};

/// The place of this checkout's build while the lab runs the previous release.
const NEXT_BINARY: &str = "next/quorate";

/// Brings the lab to the wanted state from any other, leaving alone whatever already runs as it should.
/// `kubernetes` are the versions to add to the image for nodes.
pub fn up(lab: &Lab, release: bool, kubernetes: &[String], wanted: Settings) -> Result<()> {
    let artifacts = Artifacts::ensure(wanted.capi)?;
    let manager = quorate::build(release)?;
    let previous_release = if wanted.previous_release {
        Some(cache::previous_release()?)
    } else {
        None
    };
    let _lock = lab.lock()?;
    if !lab.is_up() {
        create(lab, wanted)?;
    }
    let settings = Settings::of(lab)?.changed_to(wanted)?;
    settings.save(lab)?;
    for (name, program) in artifacts.programs() {
        files::link(&program, &lab.bin(name))?;
    }
    files::link(&artifacts.releases, &lab.path("releases"))?;
    files::link(&artifacts.image.base, &lab.path("image/base"))?;
    files::link(&artifacts.image.layer, &lab.path("image/layer"))?;
    clusterctl::configure(lab, &artifacts)?;
    for version in kubernetes {
        builder::Part::Kubernetes(version).want(lab)?;
    }
    builder::reset(lab)?;
    if settings.has_pool() || !kubernetes.is_empty() {
        builder::build(lab)?;
    }
    // The binaries are copied, so that the lab outlives a rebuild or the removal of the checkout.
    files::install(Path::new("/proc/self/exe"), &lab.bin("quorate-lab"))?;
    match previous_release {
        Some(folder) => {
            files::link(&folder, &lab.previous_release())?;
            files::install(&folder.join("quorate"), &lab.bin("quorate"))?;
            files::install(&manager, &lab.path(NEXT_BINARY))?;
        }
        None => files::install(&manager, &lab.bin("quorate"))?,
    }
    management::start(lab, &artifacts, settings)?;
    eprintln!("lab: up; logs are in {}", lab.path("logs").display());
    Ok(())
}

/// Upgrades as a user does: the CRDs and the roles change under the old managers, and then those are replaced.
/// It builds nothing, so it also works under `run`.
pub fn upgrade(lab: &Lab) -> Result<()> {
    let _lock = lab.lock()?;
    let old = Settings::of(lab)?;
    if !old.previous_release {
        return Err(Error::NothingToUpgrade);
    }
    let new = Settings {
        previous_release: false,
        ..old
    };
    files::install(&lab.path(NEXT_BINARY), &lab.bin("quorate"))?;
    management::upgrade(lab, new)?;
    new.save(lab)
}

/// Starts the second management cluster. It is made like the first one, from the programs that `up` installed, so
/// this also works under `run`.
pub fn up_second(second: &Lab) -> Result<()> {
    let _lock = second.lock()?;
    let settings = Settings::of(second)?;
    let artifacts = Artifacts::ensure(settings.capi)?;
    pki::write_admin_kubeconfig(second)?;
    clusterctl::configure(second, &artifacts)?;
    management::start(second, &artifacts, settings)?;
    println!("{}", second.kubeconfig(pki::ADMIN).display());
    Ok(())
}

/// Removes the second management cluster. The first cluster's provider then removes its hosts as orphans.
pub fn down_second(second: &Lab) -> Result<()> {
    let _lock = second.lock()?;
    files::remove(&second.presence_marker())?;
    second.management_cgroup()?.destroy()?;
    files::remove(&second.path(second.scoped_name("etcd")))
}

/// Makes the parts that last as long as the lab does, after clearing what an earlier one left.
fn create(lab: &Lab, settings: Settings) -> Result<()> {
    tear_down(lab)?;
    files::remove(&lab.state())?;
    files::make_dir(&lab.state())?;
    fs::set_permissions(lab.state(), Permissions::from_mode(0o700)).at(lab.state())?;
    network::create(lab)?;
    pki::create(lab)?;
    settings.save(lab)?;
    files::write(&lab.created_marker(), "")
}

pub fn down(lab: &Lab) -> Result<()> {
    let _lock = lab.lock()?;
    tear_down(lab)?;
    eprintln!("lab: down");
    Ok(())
}

/// Removes everything of the lab but its logs.
///
/// Hosts' mounts are private to their processes and so go with them. Logs stay, to explain a failed run.
fn tear_down(lab: &Lab) -> Result<()> {
    files::remove(&lab.created_marker())?;
    // The providers go first, or they could start a host while the rest is being removed.
    management::provider_daemon(lab)?.stop()?;
    management::provider_daemon(&lab.other())?.stop()?;
    lab.cgroup()?.destroy()?;
    for netns in lab.netns().children()? {
        netns.delete()?;
    }
    lab.netns().delete()?;
    for path in files::list(&lab.state())? {
        if !path.ends_with("logs") {
            files::remove(&path)?;
        }
    }
    Ok(())
}

/// Replaces this process with the command, so that stdin, signals and the exit status are the command's own.
/// Returns only on failure.
pub fn run(lab: &Lab, argv: &[OsString]) -> Error {
    let mut path = lab.path("bin").into_os_string();
    path.push(":");
    path.push(std::env::var_os("PATH").unwrap_or_default());
    without_cargo_run_variables(&mut lab.netns().enter())
        .args(argv)
        .env("PATH", path)
        .env("KUBECONFIG", lab.kubeconfig("admin"))
        .env("QUORATE_LAB_NAME", lab.name())
        .env("QUORATE_LAB_STATE", lab.state())
        .env("QUORATE_LAB_RELEASES", lab.path("releases"))
        .replace_process()
}
