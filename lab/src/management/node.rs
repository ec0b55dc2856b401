//! The management cluster's one node, in a full lab: a host like any other, but with no Machine.

use std::time::SystemTime;

use serde_json::json;

use super::control_plane::{self, DNS_ADDRESS, SERVICES};
use super::{kubectl, pki};
use crate::cache::{Distribution, MANAGEMENT_VERSION};
use crate::error::{Error, Result};
use crate::host::{Host, HostNetwork, HostRecord, IpFamily, Zone};
use crate::lab::Lab;
use crate::network;
use crate::system::command::Run;
use crate::system::files;

/// The name of the Node and of its host. It also stands in for the UID of a LabMachine.
pub const NAME: &str = "management";

// Under kubeadm's own names, these files would make kubeadm look for the rest of a control plane.
const CA: &str = "/etc/kubernetes/lab.crt";
const ADMIN: &str = "/etc/kubernetes/lab.conf";

pub fn host(lab: &Lab) -> Result<Host> {
    Host::with_uid(lab, NAME)?.ok_or(Error::NoNode)
}

/// Boots the host unless it runs. The rest of the lab can start meanwhile.
pub(super) fn boot(lab: &Lab) -> Result<()> {
    let host = match Host::with_uid(lab, NAME)? {
        Some(host) => host,
        None => Host::create(lab, record(lab)?, user_data(lab)?.as_bytes())?,
    };
    if !host.is_running()? {
        eprintln!("lab: booting the node");
        host.reboot()?;
    }
    network::route_services(lab, SERVICES, host.record.network.slot.primary())
}

/// Adds kube-proxy and CoreDNS, and waits until both work.
pub(super) fn finish(lab: &Lab) -> Result<()> {
    eprintln!("lab: waiting for the node");
    for state in ["--for=create", "--for=condition=Ready"] {
        kubectl(lab)
            .args(["wait", "--timeout=300s", state, "node", NAME])
            .capture()?;
    }
    let mut kubeadm = host(lab)?.enter()?;
    kubeadm.args([
        "kubeadm",
        "init",
        "phase",
        "addon",
        "all",
        "--kubeconfig",
        ADMIN,
        "--service-cidr",
        SERVICES,
    ]);
    kubeadm.args([
        "--kubernetes-version",
        MANAGEMENT_VERSION,
        "--control-plane-endpoint",
    ]);
    kubeadm
        .arg(control_plane::address_for_hosts().to_string())
        .capture()?;
    let coredns = ["--namespace=kube-system", "deployment/coredns"];
    kubectl(lab)
        .args(["scale", "--replicas=1"])
        .args(coredns)
        .capture()?;
    // CoreDNS is ready only once it has reached the API server through its Service.
    kubectl(lab)
        .args(["rollout", "status", "--timeout=300s"])
        .args(coredns)
        .capture()?;
    Ok(())
}

fn record(lab: &Lab) -> Result<HostRecord> {
    let slot = Host::free_slot(lab)?;
    Ok(HostRecord {
        uid: NAME.into(),
        namespace: "kube-system".into(),
        machine: NAME.into(),
        failure_domain: None,
        control_plane_of: None,
        kubernetes: Some(MANAGEMENT_VERSION.into()),
        distribution: Distribution::default(),
        network: HostNetwork {
            slot,
            lease: None,
            family: IpFamily::IPv4,
            second_network: false,
            translated: false,
            zone: Zone::Management,
        },
        boot_at: SystemTime::now(),
    })
}

fn user_data(lab: &Lab) -> Result<String> {
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": CA}},
        "clusterDNS": [DNS_ADDRESS],
        "clusterDomain": "cluster.local",
    });
    let server = format!("https://{}", control_plane::address_for_hosts());
    let kubeconfig =
        |user| pki::kubeconfig(lab, &server, user, "default", pki::credentials(lab, user)?);
    let contents = [
        (CA, files::read(&lab.path(pki::CA))?),
        (ADMIN, kubeconfig(pki::ADMIN)?),
        ("/etc/kubernetes/kubelet.conf", kubeconfig(pki::KUBELET)?),
        ("/var/lib/kubelet/config.yaml", kubelet.to_string()),
    ];
    let written = contents
        .map(|(path, content)| json!({"path": path, "content": content, "permissions": "0600"}));
    Ok(format!(
        "#cloud-config\n{}",
        json!({"write_files": written, "runcmd": ["systemctl start kubelet"]})
    ))
}
