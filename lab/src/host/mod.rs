//! Hosts. Each is a folder in the lab's state, so the provider and the command line share them
//! without talking to each other, and a restarted provider finds them as they were.

mod network;
mod node;
mod power;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::builder::Part;
use crate::cache::Distribution;
use crate::error::{Error, Result, WithPath};
use crate::lab::Lab;
use crate::network::{HOSTS, Slot};
use crate::system::files;
pub use network::{HostNetwork, IpFamily, Zone};
pub use node::EXTRA_IMAGE;

const RECORD_FILE: &str = "host.json";
const NOCLOUD: &str = "disk/var/lib/cloud/seed/nocloud";
const LEFT_ENDPOINT: &str = "left-endpoint";

/// The settings of a host, fixed when the host is created. Only `readdress` changes them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostRecord {
    /// The UID of the LabMachine, or after a move the UID of the original LabMachine.
    pub uid: String,
    pub namespace: String,
    pub machine: String,
    pub failure_domain: Option<String>,
    /// The name of the Cluster, if this is one of its control-plane hosts.
    pub control_plane_of: Option<String>,
    /// The Kubernetes version of the host's image. A host without one has the plain image.
    pub kubernetes: Option<String>,
    #[serde(default)]
    pub distribution: Distribution,
    #[serde(rename = "wiring")]
    pub network: HostNetwork,
    pub boot_at: SystemTime,
}

impl HostRecord {
    pub fn qualified_name(&self) -> String {
        format!("{}/{}", self.namespace, self.machine)
    }

    pub fn provider_id(&self) -> String {
        format!("lab://{}", self.qualified_name())
    }

    /// Returns the host name. A Machine's name can be too long for one, and its end is what makes it unique.
    pub fn hostname(&self) -> &str {
        self.machine[self.machine.len().saturating_sub(63)..].trim_start_matches(['-', '.'])
    }

    fn has_name(&self, name: &str) -> bool {
        name == self.machine || name == self.qualified_name()
    }
}

#[derive(Clone, Debug)]
pub struct Host {
    lab: Lab,
    pub record: HostRecord,
}

impl Host {
    pub fn all(lab: &Lab) -> Result<Vec<Self>> {
        let mut hosts = Vec::new();
        for folder in files::list(&lab.path("hosts"))? {
            if let Some(json) = files::if_present(fs::read(folder.join(RECORD_FILE))).at(&folder)? {
                hosts.push(Self {
                    lab: lab.clone(),
                    record: serde_json::from_slice(&json)?,
                });
            }
        }
        Ok(hosts)
    }

    pub fn with_uid(lab: &Lab, uid: &str) -> Result<Option<Self>> {
        Ok(Self::all(lab)?
            .into_iter()
            .find(|host| host.record.uid == uid))
    }

    /// Returns the booted host of the Machine called `NAME` or `NAMESPACE/NAME`.
    pub fn of_machine(lab: &Lab, name: &str) -> Result<Self> {
        let mut hosts = Self::all(lab)?;
        hosts.retain(|host| host.record.has_name(name) && host.has_booted());
        if hosts.len() > 1 {
            return Err(Error::AmbiguousMachine(
                hosts
                    .iter()
                    .map(|host| host.record.qualified_name())
                    .collect(),
            ));
        }
        hosts
            .pop()
            .ok_or_else(|| Error::NoSuchHost(name.to_owned()))
    }

    /// Allocates an address slot that no host has.
    pub fn free_slot(lab: &Lab) -> Result<Slot> {
        let mut taken = Vec::new();
        for host in Self::all(lab)? {
            taken.extend(host.record.network.reserved_slots());
        }
        HOSTS.allocate(lab, &taken)
    }

    /// Reserves the record's address and prepares a disk with cloud-init's NoCloud data on it.
    pub fn create(lab: &Lab, record: HostRecord, user_data: &[u8]) -> Result<Self> {
        let _lock = files::lock(&lab.path("hosts.lock"))?;
        let slot = record.network.slot;
        if let Some(holder) = Self::all(lab)?
            .iter()
            .find(|host| host.record.network.reserved_slots().contains(&slot))
        {
            return Err(Error::AddressTaken {
                address: slot.primary(),
                holder: holder.record.qualified_name(),
            });
        }
        let host = Self {
            lab: lab.clone(),
            record,
        };
        files::remove(&host.folder())?;
        // A later `up` may bring a new image, but a disk only makes sense on the one it was written over.
        for layer in ["image/base", "image/layer"] {
            files::link(
                &fs::read_link(lab.path(layer)).at(lab.path(layer))?,
                &host.path(layer),
            )?;
        }
        if let Some(version) = &host.record.kubernetes {
            host.prepare_node_disk(version)?;
        }
        if host.record.distribution != Distribution::default() {
            let layers = Part::Distribution(host.record.distribution).folder(lab);
            for name in ["base", "packages"] {
                let layer = fs::canonicalize(layers.join(name)).at(&layers)?;
                files::link(&layer, &host.path("image").join(name))?;
            }
        }
        let meta_data = json!({
            "instance-id": host.record.uid,
            "hostname": host.record.hostname(),
            "local-hostname": host.record.hostname(),
            "provider_id": host.record.provider_id(),
            "failure_domain": host.record.failure_domain.as_deref().unwrap_or_default(),
        });
        host.write_meta_data(&meta_data.to_string())?;
        files::write_secret(&host.path(NOCLOUD).join("user-data"), user_data)?;
        host.save()?;
        Ok(host)
    }

    /// Sets the meta-data that cloud-init reads at the host's first boot.
    pub fn write_meta_data(&self, meta_data: &str) -> Result<()> {
        files::write(&self.path(NOCLOUD).join("meta-data"), meta_data)
    }

    /// Keeps the control-plane endpoint from sending new connections to the host.
    pub fn leave_endpoint(&self) -> Result<()> {
        let _lock = self.lock()?;
        files::write(&self.path(LEFT_ENDPOINT), "")
    }

    pub fn has_left_endpoint(&self) -> bool {
        self.path(LEFT_ENDPOINT).exists()
    }

    /// Removes the host. Its record goes last, so that an interrupted removal is found and repeated.
    pub fn destroy(&self) -> Result<()> {
        let Some((_lock, host)) = self.lock_if_present()? else {
            return Ok(());
        };
        self.daemon()?.stop()?;
        host.record.network.remove(&self.lab)?;
        files::remove(&self.path("disk"))?;
        files::remove(&self.path("containerd"))?;
        let _hosts_lock = files::lock(&self.lab.path("hosts.lock"))?;
        files::remove(&self.folder())
    }

    pub fn set_isolated(&self, isolated: bool) -> Result<()> {
        let _lock = self.lock()?;
        self.record.network.set_isolated(&self.lab, isolated)
    }

    fn save(&self) -> Result<()> {
        files::write(
            &self.path(RECORD_FILE),
            serde_json::to_vec_pretty(&self.record)?,
        )
    }

    fn folder(&self) -> PathBuf {
        self.lab.path("hosts").join(self.record.network.id())
    }

    fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder().join(relative)
    }

    /// Locks the host, which keeps a `reboot` from reviving a host that the provider is removing, and the like.
    /// Also returns the host as it is now, since its address may have changed.
    fn lock(&self) -> Result<(File, Self)> {
        self.lock_if_present()?
            .ok_or_else(|| Error::NoSuchHost(self.record.qualified_name()))
    }

    fn lock_if_present(&self) -> Result<Option<(File, Self)>> {
        let path = self.folder();
        let Some(file) = files::if_present(File::open(&path)).at(&path)? else {
            return Ok(None);
        };
        file.lock().at(&path)?;
        // During the wait for the lock, the host may have gone, and another may have taken its fixed address.
        Ok(Self::with_uid(&self.lab, &self.record.uid)?.map(|host| (file, host)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::GATEWAY;

    fn record(machine: &str) -> HostRecord {
        HostRecord {
            uid: "1".into(),
            namespace: "team".into(),
            machine: machine.into(),
            failure_domain: None,
            control_plane_of: None,
            kubernetes: None,
            distribution: Distribution::default(),
            network: HostNetwork {
                slot: Slot::of(GATEWAY),
                lease: None,
                family: IpFamily::IPv4,
                second_network: false,
                translated: false,
                zone: Zone::Public,
            },
            boot_at: SystemTime::UNIX_EPOCH,
        }
    }

    #[test]
    fn a_long_name_keeps_its_end_and_stays_a_valid_host_name() {
        assert_eq!(record("etcd-1").hostname(), "etcd-1");
        let end = format!("{}-x7k2p", "b".repeat(56));
        assert_eq!(record(&format!("aaaa-{end}")).hostname(), end);
    }

    #[test]
    fn a_machine_is_named_with_or_without_its_namespace() {
        let record = record("etcd-1");
        assert!(record.has_name("etcd-1") && record.has_name("team/etcd-1"));
        assert!(!record.has_name("other/etcd-1") && !record.has_name("etcd"));
    }
}
