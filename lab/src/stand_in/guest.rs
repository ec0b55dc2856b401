//! A host that boots from the user data and meta-data that a real provider has delivered to its platform.

use std::net::Ipv4Addr;
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::Value;

use crate::cache::Distribution;
use crate::error::{Error, Result};
use crate::host::{Host, HostNetwork, HostRecord, IpFamily, Zone};
use crate::lab::Lab;
use crate::management::kubectl;
use crate::network::Slot;
use crate::provider::CONTROL_PLANE_LABEL;
use crate::system::command::Run;

/// This prefix and a guest's id stand in for the UID of a LabMachine.
const PREFIX: &str = "guest-";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Guest {
    /// The platform's id for the server or virtual machine.
    pub id: String,
    /// The name of the Machine, which must be unique across namespaces.
    pub machine: String,
    /// The host's address. Without one the lab picks one, as DHCP would.
    pub address: Option<Ipv4Addr>,
    pub user_data: String,
    pub meta_data: String,
}

pub fn is_guest(record: &HostRecord) -> bool {
    record.uid.starts_with(PREFIX)
}

impl Guest {
    /// Boots the host unless it has booted before, and returns its address.
    pub fn boot(&self, lab: &Lab) -> Result<Ipv4Addr> {
        let host = match find(lab, &self.id)? {
            Some(host) => host,
            None => Host::create(lab, self.record(lab)?, self.user_data.as_bytes())?,
        };
        if !host.has_booted() {
            host.write_meta_data(&self.meta_data)?;
            host.reboot()?;
        }
        Ok(host.record.network.slot.primary())
    }

    /// Describes the host. Its Machine picks the image, and lets `exec` and a LabCluster's endpoint find it.
    fn record(&self, lab: &Lab) -> Result<HostRecord> {
        let listed = kubectl(lab)
            .args(["get", "machines", "--all-namespaces", "--output=json"])
            .arg(format!("--field-selector=metadata.name={}", self.machine))
            .capture()?;
        let machine = serde_json::from_str::<Value>(&listed)?["items"][0].take();
        let text = |value: &Value| value.as_str().map(String::from);
        let namespace = text(&machine["metadata"]["namespace"])
            .ok_or_else(|| Error::NoSuchMachine(self.machine.clone()))?;
        let is_control_plane = machine["metadata"]["labels"][CONTROL_PLANE_LABEL].is_string();
        Ok(HostRecord {
            uid: format!("{PREFIX}{}", self.id),
            namespace,
            machine: self.machine.clone(),
            failure_domain: None,
            control_plane_of: text(&machine["spec"]["clusterName"]).filter(|_| is_control_plane),
            kubernetes: text(&machine["spec"]["version"]),
            distribution: Distribution::default(),
            network: HostNetwork {
                slot: match self.address {
                    Some(address) => Slot::of(address),
                    None => Host::free_slot(lab)?,
                },
                lease: None,
                family: IpFamily::IPv4,
                second_network: false,
                translated: false,
                zone: Zone::Public,
            },
            boot_at: SystemTime::now(),
        })
    }
}

/// Removes a guest's host, if it has one.
pub fn remove(lab: &Lab, id: &str) -> Result<()> {
    match find(lab, id)? {
        Some(host) => host.destroy(),
        None => Ok(()),
    }
}

fn find(lab: &Lab, id: &str) -> Result<Option<Host>> {
    Host::with_uid(lab, &format!("{PREFIX}{id}"))
}
