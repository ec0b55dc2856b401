//! The hosts' root file system, in two layers so that a new setting or etcd release does not reinstall Debian.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Cache;
use crate::error::{Result, WithPath};
use crate::system::command::Run;
use crate::system::files;

/// The operating system of a host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Distribution {
    #[default]
    Debian13,
    Debian12,
}

impl Distribution {
    pub fn suite(self) -> &'static str {
        match self {
            Self::Debian13 => "trixie",
            Self::Debian12 => "bookworm",
        }
    }
}

const DEFAULT_MIRROR: &str = "http://deb.debian.org/debian";

/// timesyncd gives cloud-init's `ntp` module something to configure. It declines to start in a
/// container, and hosts lack the capability to set the clock anyway.
const PACKAGES: &str = "systemd systemd-sysv systemd-timesyncd dbus cloud-init openssh-server sudo iproute2 \
                        ca-certificates curl procps util-linux mount openssl tar gzip";

/// This script runs inside the new system. It also drops what mmdebstrap copies from the building machine.
const FINISH: &str = "systemctl --quiet disable ssh.service && python3 -m compileall -q /usr/lib/python3/dist-packages \
                      && rm -f /etc/hostname /etc/resolv.conf /var/lib/dbus/machine-id \
                      && : >/etc/resolv.conf && : >/etc/machine-id";

const FILES: [(&str, &str); 2] = [
    (
        "etc/cloud/cloud.cfg.d/90-lab.cfg",
        include_str!("../../assets/cloud.cfg"),
    ),
    ("etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"),
];

/// Units that cost CPU at boot or later, and that nothing on a lab host needs.
const MASKED: &str = "apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer \
                      systemd-tmpfiles-clean.timer console-getty.service getty.target ldconfig.service \
                      sshd-keygen.service systemd-binfmt.service systemd-firstboot.service \
                      systemd-journal-catalog-update.service systemd-logind.service systemd-sysusers.service \
                      systemd-update-done.service cloud-init-hotplugd.socket";

pub struct Image {
    pub base: PathBuf,
    pub layer: PathBuf,
}

/// Returns the lower layer: Debian and its packages.
pub fn base(cache: &Cache, distribution: Distribution) -> Result<PathBuf> {
    cache.entry(
        "debian",
        &[distribution.suite(), PACKAGES, FINISH],
        |draft| {
            mmdebstrap(
                distribution,
                "minbase",
                PACKAGES,
                &[format!(r#"--customize-hook=chroot "$1" sh -c '{FINISH}'"#)],
                draft,
            )
        },
    )
}

pub fn mmdebstrap(
    distribution: Distribution,
    variant: &str,
    packages: &str,
    flags: &[String],
    into: &Path,
) -> Result<()> {
    // With mounts of its own, an interrupted run cannot leave /dev or /proc mounted in the cache.
    let mut build = Command::new("unshare");
    build.args([
        "--mount",
        "mmdebstrap",
        "--mode=root",
        "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
    ]);
    build
        .args([
            format!("--variant={variant}"),
            format!("--include={packages}"),
        ])
        .args(flags);
    build
        .arg(distribution.suite())
        .arg(into)
        .arg(mirror()?)
        .capture_showing_stderr()
        .map(drop)
}

/// Returns the Debian mirror that this machine's apt uses. Ubuntu has none.
fn mirror() -> Result<String> {
    let known = Command::new("apt-get")
        .args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian"])
        .capture()?;
    Ok(known
        .lines()
        .find(|uri| uri.starts_with("http"))
        .unwrap_or(DEFAULT_MIRROR)
        .to_owned())
}

/// Returns the upper layer: the lab's settings, and etcdadm's archive cache as a prepared node image would have it.
pub fn layer(cache: &Cache, releases: &Path) -> Result<PathBuf> {
    let recipe = [&format!("{FILES:?}"), MASKED, &releases.to_string_lossy()];
    cache.entry("host-layer", &recipe, |draft| {
        for (path, contents) in FILES {
            files::write(&draft.join(path), contents)?;
        }
        for unit in MASKED.split_whitespace() {
            files::link(
                Path::new("/dev/null"),
                &draft.join("etc/systemd/system").join(unit),
            )?;
        }
        link_etcd_archives(releases, &draft.join("var/cache/etcdadm/etcd"))
    })
}

fn link_etcd_archives(releases: &Path, destination: &Path) -> Result<()> {
    for release in files::list(releases)? {
        let folder = destination.join(release.file_name().unwrap_or_default());
        files::make_dir(&folder)?;
        for file in files::list(&release)? {
            if !file.ends_with("SHA256SUMS") {
                let link = folder.join(file.file_name().unwrap_or_default());
                fs::hard_link(&file, &link).at(&link)?;
            }
        }
    }
    Ok(())
}
