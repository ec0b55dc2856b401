//! What one control-plane Machine knows of etcd. No I/O.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::api::capi::{self, Machine};
use crate::api::names;
use crate::api::network::host_of;
use crate::api::reading;
use crate::cloudinit::follower;
use crate::etcd::keys::FollowerReport;
use crate::etcd::member::MemberList;
use crate::pki::Authority;

const FORMAT: u32 = 1;

/// What a control-plane Machine knows of etcd. This is stored on the Machine, so that it outlives
/// the host, its reports and its bootstrap data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KnownEndpoints {
    /// The version of this stored form.
    format: u32,
    /// The endpoints that the Machine's API server was given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub endpoints: Vec<String>,
    /// The ids of the members that are on the host's disk, in hexadecimal, if the host runs the
    /// follower. The host may know later ones too.
    #[serde(skip_serializing_if = "Option::is_none")]
    members: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expiry: Option<Timestamp>,
}

impl KnownEndpoints {
    pub fn stored(machine: &Machine) -> Option<Self> {
        let annotations = machine.annotations();
        let mut stored: Self =
            reading::from_str(annotations.get(names::CLIENT_ANNOTATION)?).ok()?;
        // The certificate has been renewed in place, and lasts at least as long as the Machine's others.
        if annotations.contains_key(names::ETCD_CAS_ANNOTATION) {
            let expiry = annotations.get(names::CERTIFICATES_EXPIRY_ANNOTATION);
            stored.certificate_expiry = expiry.and_then(|text| reading::time(text));
        }
        (stored.format == FORMAT).then_some(stored)
    }

    /// Reads a Machine's bootstrap data. `endpoints` are unknown unless kubeadm's provider made the data.
    pub fn from_bootstrap_data(
        data: &str,
        endpoints: Option<&[String]>,
        ca: Option<&Authority>,
    ) -> Self {
        Self::new(data, endpoints, ca.and_then(|ca| ca.leaf_expiry(data)))
    }

    /// `text` holds the follower's script, if the Machine has one.
    pub fn new(
        text: &str,
        endpoints: Option<&[String]>,
        certificate_expiry: Option<Timestamp>,
    ) -> Self {
        let members = if endpoints.is_none_or(are_local) {
            follower::members(text)
        } else {
            None
        };
        Self {
            format: FORMAT,
            endpoints: endpoints.unwrap_or_default().into(),
            members: members.map(|members| members.iter().map(|id| format!("{id:x}")).collect()),
            certificate_expiry,
        }
    }

    pub fn followed(&self) -> Option<Vec<u64>> {
        Some(
            self.members
                .as_ref()?
                .iter()
                .filter_map(|id| u64::from_str_radix(id, 16).ok())
                .collect(),
        )
    }
}

pub fn are_local(endpoints: &[String]) -> bool {
    let local = |url: &String| {
        host_of(url) == "localhost"
            || host_of(url)
                .parse()
                .is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    !endpoints.is_empty() && endpoints.iter().all(local)
}

pub struct Client {
    pub machine: Machine,
    pub knowledge: KnownEndpoints,
    /// Whether the Machine's annotation says all that there is to store.
    pub stored: bool,
}

impl Client {
    pub fn new(machine: Machine, knowledge: KnownEndpoints, stored: bool) -> Self {
        Self {
            machine,
            knowledge,
            stored,
        }
    }

    pub fn is_deleting(&self) -> bool {
        capi::is_deleting(&self.machine)
    }

    pub fn has_joined(&self) -> bool {
        self.machine
            .status
            .as_ref()
            .is_some_and(|status| status.node_ref.is_some())
    }

    /// A follower takes whole lists of voters, so it knows a voter from any list that it ever had.
    pub fn learn(&mut self, reported: &[u64], member_list: &MemberList) {
        let Some(known) = &mut self.knowledge.members else {
            return;
        };
        let present = || member_list.members.iter().map(|member| member.id);
        let added: Vec<_> = present()
            .filter(|id| reported.contains(id) && !known.contains(&format!("{id:x}")))
            .collect();
        if !added.is_empty() {
            known.retain(|old| present().any(|id| format!("{id:x}") == *old));
            known.extend(added.iter().map(|id| format!("{id:x}")));
            self.stored = false;
        }
    }

    fn is_called(&self, host_name: &str) -> bool {
        let mut addresses = self.machine.addresses();
        addresses
            .names
            .extend(self.machine.node_name().map(String::from));
        addresses.name(&self.machine.name_any(), host_name)
    }
}

/// The Machine that a report is from. A host does not know its Machine's name, and a virtual address moves between hosts,
/// so a report that could be from two counts for neither.
pub fn author(clients: &[Client], report: &FollowerReport) -> Option<usize> {
    let matching = |matches: &dyn Fn(&Client) -> bool| {
        (0..clients.len())
            .filter(|index| matches(&clients[*index]))
            .collect::<Vec<_>>()
    };
    let mut found = matching(&|client| client.is_called(&report.host_name));
    if found.len() != 1 {
        found = matching(&|client| {
            let ips = client.machine.addresses().ips;
            !ips.is_empty() && ips.iter().any(|ip| report.addresses.contains(ip))
        });
    }
    match found[..] {
        [index] => Some(index),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn client(name: &str, addresses: &[&str], annotation: &str) -> Client {
        let addresses: Vec<_> = addresses
            .iter()
            .map(|address| json!({"type": "InternalIP", "address": address}))
            .collect();
        let metadata = json!({"name": name, "annotations": {names::CLIENT_ANNOTATION: annotation}});
        let machine = serde_json::from_value(
            json!({"metadata": metadata, "spec": {}, "status": {"addresses": addresses}}),
        )
        .unwrap();
        let knowledge = KnownEndpoints::stored(&machine).unwrap_or_default();
        Client::new(machine, knowledge, true)
    }

    #[test]
    fn format_1_opens_whole() {
        let stored = r#"{"format":1,"endpoints":["https://127.0.0.1:23791"],"members":["a0","ff"],"certificateExpiry":"2027-12-25T10:00:00Z"}"#;
        let knowledge = client("a", &[], stored).knowledge;
        assert_eq!(
            (
                knowledge.followed(),
                serde_json::to_string(&knowledge).unwrap().as_str()
            ),
            (Some(vec![0xa0, 0xff]), stored)
        );
    }

    #[test]
    fn a_report_counts_for_the_one_machine_that_it_can_be_from() {
        let clients = [
            client("a", &["192.0.2.1", "192.0.2.100", "vm-1.example"], ""),
            client("b", &["192.0.2.2"], ""),
        ];
        let from = |host_name: &str, addresses: &[&str]| {
            let addresses = addresses
                .iter()
                .map(|address| address.parse().unwrap())
                .collect();
            author(
                &clients,
                &FollowerReport {
                    host_name: host_name.into(),
                    members: Vec::new(),
                    addresses,
                },
            )
        };
        assert_eq!(
            [
                from("vm-1", &[]),
                from("b", &["192.0.2.100"]),
                from("other", &["192.0.2.2"])
            ],
            [Some(0), Some(1), Some(1)]
        );
        assert_eq!(
            [
                from("other", &["192.0.2.2", "192.0.2.100"]),
                from("other", &[])
            ],
            [None, None]
        );
    }
}
