//! What makes a host a Kubernetes node: more layers for its root file system, and container images.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{panic, thread};

use super::{Cache, Distribution, architecture, go, image, kubernetes};
use crate::error::{Result, WithPath};
use crate::system::command::{Run, SYSTEM_PATH};
use crate::system::files;

/// The Kubernetes versions that every node image has, as `Machine.spec.version` spells them. They are downloaded.
pub const VERSIONS: [&str; 2] = ["v1.33.4", "v1.34.3"];
/// The versions that are built from source, and that an image has only if they are asked for.
pub const BUILT_VERSIONS: [&str; 3] = ["v1.35.12", "v1.36.8", "v1.37.3"];

const PACKAGES: &str =
    "containerd runc containernetworking-plugins nftables iptables busybox-static keepalived";
const HOST_PROGRAMS: [&str; 3] = ["kubeadm", "kubelet", "kubectl"];

const SETTINGS: [(&str, &str); 7] = [
    (
        "etc/containerd/config.toml",
        include_str!("../../assets/node/containerd.toml"),
    ),
    // CoreDNS will not start without a server to forward to. Nothing listens there, so it is refused at once.
    ("etc/lab/resolv.conf", "nameserver 10.77.0.1\n"),
    ("etc/sysctl.d/90-lab.conf", "net.ipv4.ip_forward = 1\n"),
    (
        "usr/lib/systemd/system/kubelet.service",
        include_str!("../../assets/node/kubelet.service"),
    ),
    (
        "usr/local/bin/kubeadm",
        include_str!("../../assets/node/kubeadm.sh"),
    ),
    (
        "usr/local/sbin/lab-kernel-settings",
        include_str!("../../assets/node/kernel-settings.sh"),
    ),
    (
        "usr/local/sbin/runc",
        include_str!("../../assets/node/runc.sh"),
    ),
];
const ENABLED: [&str; 2] = ["containerd.service", "kubelet.service"];

const IMAGE_SCRIPTS: [(&str, &str); 2] = [
    ("images.sh", include_str!("../../assets/node/images.sh")),
    (
        "kube-proxy.sh",
        include_str!("../../assets/node/kube-proxy.sh"),
    ),
];

/// This script runs in namespaces of its own, so its mounts and its containerd go with it however it ends.
const MOUNT_THEN_IMPORT: &str = r#"set -e
mount -t tmpfs tmpfs memory
mkdir memory/upper memory/work memory/root
root=memory/root
mount -t overlay -o lowerdir=base:packages,upperdir=memory/upper,workdir=memory/work overlay $root
mount -t proc -o ro proc $root/proc
mount -t tmpfs tmpfs $root/run
mount --bind /dev/null $root/dev/null
mkdir -p $root/var/lib/containerd
mount --bind .. $root/var/lib/containerd
for folder in mnt/*; do
    mkdir $root/$folder
    mount --bind -o ro $folder $root/$folder
done
exec chroot $root bash /mnt/scripts/images.sh "$1""#;

/// Returns a folder with the layers `packages` and one named after each version, and with `containerd`, the image
/// store. `built` are the versions to add to `VERSIONS`.
pub fn image(cache: &Cache, built: &[String]) -> Result<PathBuf> {
    thread::scope(|scope| {
        // Downloading mostly waits for the network, while Go keeps the cores busy.
        let downloading = scope.spawn(|| download(cache));
        let coredns = go::coredns(cache)?;
        let mut programs = Vec::new();
        for version in BUILT_VERSIONS {
            if built.iter().any(|wanted| wanted == version) {
                programs.push((version, go::kubernetes(cache, version)?));
            }
        }
        let mut downloads = downloading
            .join()
            .unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        downloads.programs.extend(programs);
        assemble(cache, &downloads, coredns)
    })
}

struct Downloads {
    packages: PathBuf,
    /// Each Kubernetes version, and the folder of its programs.
    programs: Vec<(&'static str, PathBuf)>,
}

fn download(cache: &Cache) -> Result<Downloads> {
    let packages = packages(cache, Distribution::default())?;
    let mut programs = Vec::new();
    for version in VERSIONS {
        programs.push((version, kubernetes::node_programs(cache, version)?));
    }
    Ok(Downloads { packages, programs })
}

fn assemble(cache: &Cache, downloads: &Downloads, coredns: PathBuf) -> Result<PathBuf> {
    let mut contents = vec![("coredns", coredns)];
    contents.extend(downloads.programs.iter().cloned());
    for name in go::ETCD_TOOLS {
        contents.push((name, go::etcd(cache, name)?));
    }
    let store = store(cache, &downloads.packages, &contents)?;

    let recipe = format!("{store:?} {SETTINGS:?} {ENABLED:?} {HOST_PROGRAMS:?}");
    cache.entry("node-image", &[&recipe], |draft| {
        files::link(&downloads.packages, &draft.join("packages"))?;
        files::link(&store, &draft.join("containerd"))?;
        for (version, programs) in &downloads.programs {
            layer(programs, &draft.join(version))?;
        }
        Ok(())
    })
}

/// Returns a layer of Debian's packages, only unpacked. They lie under the base system, so its copy of a shared library
/// wins.
pub fn packages(cache: &Cache, distribution: Distribution) -> Result<PathBuf> {
    cache.entry(
        "node-packages",
        &[distribution.suite(), PACKAGES],
        |draft| {
            image::mmdebstrap(distribution, "extract", PACKAGES, &[], draft)?;
            merge_into_usr(draft)?;
            // mmdebstrap adds these files itself, some of them copied from the building machine.
            let additions = [
                "dev",
                "tmp",
                "var",
                "etc/apt",
                "etc/dpkg",
                "etc/fstab",
                "etc/hostname",
                "etc/resolv.conf",
            ];
            for path in additions {
                files::remove(&draft.join(path))?;
            }
            Ok(())
        },
    )
}

/// Moves what Debian 12's packages put beside /usr into it. The base system has links there, which would hide it.
fn merge_into_usr(root: &Path) -> Result<()> {
    for name in ["bin", "sbin", "lib", "lib64"] {
        let folder = root.join(name);
        if folder.is_dir() && !folder.is_symlink() {
            Command::new("cp")
                .args(["--archive", "--link", "--remove-destination"])
                .arg(&folder)
                .arg(root.join("usr"))
                .capture()?;
            files::remove(&folder)?;
        }
    }
    Ok(())
}

fn layer(programs: &Path, root: &Path) -> Result<()> {
    for (path, contents) in SETTINGS {
        let path = root.join(path);
        files::write(&path, contents)?;
        if contents.starts_with("#!") {
            fs::set_permissions(&path, Permissions::from_mode(0o755)).at(&path)?;
        }
    }
    for unit in ENABLED {
        let link = root
            .join("etc/systemd/system/multi-user.target.wants")
            .join(unit);
        files::link(&Path::new("/usr/lib/systemd/system").join(unit), &link)?;
    }
    files::make_dir(&root.join("etc/kubernetes/manifests"))?;
    files::make_dir(&root.join("usr/bin"))?;
    for name in HOST_PROGRAMS {
        let path = root.join("usr/bin").join(name);
        fs::hard_link(programs.join(name), &path).at(&path)?;
    }
    Ok(())
}

/// Returns containerd's image store.
///
/// One store holds the images of all versions, because during an upgrade a node runs the kube-proxy and
/// the CoreDNS of another version than its own. `contents` are the folders that `images.sh` finds in /mnt.
fn store(cache: &Cache, packages: &Path, contents: &[(&str, PathBuf)]) -> Result<PathBuf> {
    let base = image::base(cache, Distribution::default())?;
    cache.entry(
        "container-images",
        &[&format!(
            "{base:?} {packages:?} {contents:?} {IMAGE_SCRIPTS:?}"
        )],
        |draft| {
            let scratch = draft.join("setup");
            files::link(&base, &scratch.join("base"))?;
            files::link(packages, &scratch.join("packages"))?;
            files::make_dir(&scratch.join("memory"))?;
            for (name, folder) in contents {
                files::link(folder, &scratch.join("mnt").join(name))?;
            }
            for (name, script) in IMAGE_SCRIPTS {
                files::write(&scratch.join("mnt/scripts").join(name), script)?;
            }
            let mut import = Command::new("unshare");
            import.args([
                "--mount",
                "--net",
                "--pid",
                "--kill-child",
                "sh",
                "-c",
                MOUNT_THEN_IMPORT,
                "sh",
            ]);
            import
                .arg(architecture()?)
                .current_dir(&scratch)
                .env_clear()
                .env("PATH", SYSTEM_PATH)
                .capture()?;
            files::remove(&scratch)
        },
    )
}
