//! The pool's hosts, which are already running and are reached only over SSH. `config/samples/pool.yaml` registers
//! them.

use std::net::Ipv4Addr;
use std::time::SystemTime;

use serde_json::json;

use super::{image, kubectl};
use crate::cache::{Distribution, NODE_VERSIONS};
use crate::error::{Error, Result};
use crate::host::{Host, HostNetwork, HostRecord, IpFamily, Zone};
use crate::lab::Lab;
use crate::network::Slot;
use crate::system::command::Run;

/// A host's name is this prefix and a number. The name also stands in for the UID of a LabMachine.
const PREFIX: &str = "pool-";
const COUNT: u8 = 6;

pub fn is_member(record: &HostRecord) -> bool {
    record.uid.starts_with(PREFIX)
}

/// Boots the hosts that do not run. They finish booting by themselves, within seconds.
pub(super) fn boot(lab: &Lab) -> Result<()> {
    let archive = image::metrics_server(lab)?;
    let user = json!({"name": "ops", "plain_text_passwd": "lab-password", "lock_passwd": false, "sudo": "ALL=(ALL) ALL"});
    // An image that came after a claim would count as that cluster's.
    let commands = [
        "ctr --namespace=k8s.io images import /var/lib/containerd/metrics.tar",
        "systemctl enable --now ssh",
    ];
    let user_data = format!(
        "#cloud-config\n{}",
        json!({"users": [user], "runcmd": commands})
    );
    for record in (1..=COUNT).map(record) {
        let host = match Host::with_uid(lab, &record.uid)? {
            Some(host) => host,
            None => Host::create(lab, record, user_data.as_bytes())?,
        };
        if !host.is_running()? {
            eprintln!("lab: booting {}", host.record.machine);
            host.link_into_containerd(&archive, "metrics.tar")?;
            host.reboot()?;
        }
    }
    Ok(())
}

fn record(number: u8) -> HostRecord {
    let slot = Slot::of(Ipv4Addr::new(10, 77, 201, number));
    HostRecord {
        uid: format!("{PREFIX}{number}"),
        namespace: "pool".into(),
        machine: format!("{PREFIX}{number}"),
        failure_domain: None,
        control_plane_of: None,
        kubernetes: Some(NODE_VERSIONS[0].into()),
        distribution: Distribution::default(),
        network: HostNetwork {
            slot,
            lease: None,
            family: IpFamily::IPv4,
            second_network: false,
            translated: false,
            zone: Zone::Public,
        },
        boot_at: SystemTime::now(),
    }
}

/// Returns the pool's host that the Machine called `NAME` or `NAMESPACE/NAME` reports as its host.
pub fn host_of(lab: &Lab, name: &str) -> Result<Host> {
    let path = r#"--output=jsonpath={range .items[*]}/{.metadata.namespace}/{.metadata.name} {.status.addresses[0].address}{"\n"}{end}"#;
    let machines = kubectl(lab)
        .args(["get", "machines", "--all-namespaces", path])
        .capture()
        .unwrap_or_default();
    let suffix = format!("/{name}");
    for line in machines.lines() {
        if let Some((machine, host_name)) = line.split_once(' ')
            && machine.ends_with(&suffix)
            && host_name.starts_with(PREFIX)
            && let Some(host) = Host::with_uid(lab, host_name)?
        {
            return Ok(host);
        }
    }
    Err(Error::NoSuchHost(name.into()))
}
