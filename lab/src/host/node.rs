//! The additions that make a host a Kubernetes node: its layers, its image store and its pod network.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::Host;
use crate::builder;
use crate::error::{Result, WithPath};
use crate::management::{pki, pool};
use crate::network::{GATEWAY, Slot};
use crate::provider::releases;
use crate::stand_in::guest;
use crate::system::command::Run;
use crate::system::files;

/// The lower folders of a node's overlay, the topmost first.
pub const LAYERS: &str = "image/node:image/layer:image/base:image/packages";

/// An archive in the state folder of a full lab. A new node imports it before its kubelet starts.
pub const EXTRA_IMAGE: &str = "image/extra.tar";
const IMPORT_EXTRA: &str =
    "[Service]\nExecStartPost=ctr --namespace=k8s.io images import /var/lib/containerd/extra.tar\n";

/// The files of an image store that containerd changes in place. It only adds and removes all other files.
const DATABASES: [&str; 2] = [
    "io.containerd.metadata.v1.bolt/meta.db",
    "io.containerd.snapshotter.v1.overlayfs/metadata.db",
];

impl Host {
    pub(super) fn is_node(&self) -> bool {
        self.record.kubernetes.is_some()
    }

    pub(super) fn prepare_node_disk(&self, version: &str) -> Result<()> {
        let image = self.lab.path(builder::IMAGE);
        let image = fs::read_link(&image).at(&image)?;
        files::link(&image.join(version), &self.path("image/node"))?;
        files::link(&image.join("packages"), &self.path("image/packages"))?;
        copy_store(&image.join("containerd"), &self.path("containerd"))?;
        let extra = self.lab.path(EXTRA_IMAGE);
        let linked = fs::hard_link(&extra, self.path("containerd/extra.tar"));
        if files::if_present(linked).at(&extra)?.is_some() {
            files::write(
                &self.path("disk/etc/systemd/system/containerd.service.d/lab.conf"),
                IMPORT_EXTRA,
            )?;
        }
        // These hosts get their provider IDs from another provider than the lab's.
        let flag = if pool::is_member(&self.record) || guest::is_guest(&self.record) {
            String::new()
        } else {
            format!("--provider-id={}", self.record.provider_id())
        };
        files::write(
            &self.path("disk/etc/lab/kubelet.env"),
            format!("PROVIDER_FLAG={flag}\n"),
        )?;
        let hosts = format!(
            "127.0.0.1 localhost\n::1 localhost\n{GATEWAY} {}\n",
            releases::HOST
        );
        files::write(&self.path("disk/etc/hosts"), hosts)?;
        let ca = files::read(&self.lab.path(pki::CA))?;
        for file in [
            "etc/ssl/certs/ca-certificates.crt",
            "usr/local/share/ca-certificates/lab.crt",
        ] {
            files::write(&self.path("disk").join(file), &ca)?;
        }
        let network = pod_network(self.record.network.slot);
        files::write(
            &self.path("disk/etc/cni/net.d/10-lab.conflist"),
            serde_json::to_vec_pretty(&network)?,
        )
    }

    /// Links a file of the state folder into the host's /var/lib/containerd.
    pub fn link_into_containerd(&self, file: &Path, name: &str) -> Result<()> {
        let shared = self.path("containerd").join(name);
        files::remove(&shared)?;
        fs::hard_link(file, &shared).at(file)
    }

    /// Imports an image archive into the host's containerd, and removes the archive. It must lie in the state folder.
    pub fn import_image(&self, archive: &Path) -> Result<()> {
        let shared = self.path("containerd/import.tar");
        fs::rename(archive, &shared).at(archive)?;
        let import = [
            "ctr",
            "--namespace=k8s.io",
            "images",
            "import",
            "/var/lib/containerd/import.tar",
        ];
        self.enter()?.args(import).capture()?;
        files::remove(&shared)
    }

    /// Returns a node's flags for systemd-nspawn.
    ///
    /// containerd's store is a plain folder, because an overlay cannot write to an overlay.
    pub(super) fn node_flags(&self) -> [String; 2] {
        [
            "--capability=all".to_owned(),
            format!(
                "--bind={}:/var/lib/containerd",
                self.path("containerd").display()
            ),
        ]
    }
}

/// Copies an image store. Hard links make that nearly free, unless the cache and the state are on different file
/// systems.
fn copy_store(store: &Path, copy: &Path) -> Result<()> {
    if copy_folder(store, copy, &["--link"]).is_err() {
        files::remove(copy)?;
        copy_folder(store, copy, &[])?;
    }
    for name in DATABASES {
        let original = store.join(name);
        files::write(&copy.join(name), fs::read(&original).at(&original)?)?;
    }
    Ok(())
}

fn copy_folder(folder: &Path, copy: &Path, flags: &[&str]) -> Result<()> {
    Command::new("cp")
        .arg("--archive")
        .args(flags)
        .arg(folder.join("."))
        .arg(copy)
        .capture()?;
    Ok(())
}

/// Returns the host's CNI configuration.
///
/// `ptp` routes even between the pods of one host. Across a bridge, Services would need the machine's `br_netfilter`.
fn pod_network(slot: Slot) -> Value {
    let addresses = json!({
        "type": "host-local",
        "ranges": [[{"subnet": slot.pods()}]],
        "routes": [{"dst": "0.0.0.0/0"}],
        // The leases of pods that died with the host must not outlive them.
        "dataDir": "/run/cni-ipam",
    });
    json!({"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": addresses}]})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_writes_to_its_databases_leaves_the_cache_alone() {
        let folder = tempfile::tempdir().unwrap();
        let store = folder.path().join("store");
        let copy = folder.path().join("copy");
        for name in DATABASES.iter().chain(&["blob"]) {
            files::write(&store.join(name), "cached").unwrap();
        }
        copy_store(&store, &copy).unwrap();
        assert_eq!(files::read(&copy.join("blob")).unwrap(), "cached");
        for name in DATABASES {
            fs::write(copy.join(name), "changed").unwrap();
            assert_eq!(files::read(&store.join(name)).unwrap(), "cached");
        }
    }
}
