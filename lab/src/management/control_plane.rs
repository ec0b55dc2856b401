//! etcd, the API server and the few built-in controllers that Cluster API relies on.

use super::pki::{CA, SERVING_CERT, SERVING_KEY, TOKEN_KEY, TOKEN_PUBLIC_KEY};
use super::{keep_running, wait_until_healthy};
use crate::cache::Artifacts;
use crate::error::Result;
use crate::lab::Lab;
use crate::network::GATEWAY;
use crate::system::files;

const ETCD_URL: &str = "http://127.0.0.1:16379";
const ETCD_PEER_URL: &str = "http://127.0.0.1:16380";
const API_PORT: u16 = 16443;

pub fn api_url() -> String {
    format!("https://127.0.0.1:{API_PORT}")
}

pub fn start_etcd(lab: &Lab, artifacts: &Artifacts) -> Result<()> {
    let mut etcd = lab.netns().enter();
    etcd.arg(artifacts.etcd.join("etcd")).arg("--data-dir").arg(lab.path("etcd"));
    etcd.args(["--listen-client-urls", ETCD_URL, "--advertise-client-urls", ETCD_URL]);
    // A lab does not survive the machine, so there is no point in waiting for its disk.
    etcd.args(["--listen-peer-urls", ETCD_PEER_URL, "--unsafe-no-fsync", "--log-level=warn"]);
    wait_until_healthy(lab, &keep_running(lab, "etcd", &etcd)?, &format!("{ETCD_URL}/health"))
}

pub fn start_api_server(lab: &Lab, artifacts: &Artifacts) -> Result<()> {
    let policy = include_str!("../../assets/audit-policy.yaml");
    // The name carries the contents, so a new policy changes the command line and restarts the server.
    let policy_file = format!("audit-policy-{}.yaml", &files::sha256(policy)[..8]);
    files::write(&lab.path(&policy_file), policy)?;

    let mut server = lab.netns().enter();
    server.arg(artifacts.kubernetes.join("kube-apiserver")).args([
        &format!("--etcd-servers={ETCD_URL}"),
        &format!("--secure-port={API_PORT}"),
        &format!("--advertise-address={GATEWAY}"),
        "--bind-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--authorization-mode=RBAC",
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        // Never rotated, because readers keep an offset into it.
        "--audit-log-maxsize=100000",
    ]);
    for (flag, file) in [
        ("--client-ca-file", CA),
        ("--tls-cert-file", SERVING_CERT),
        ("--tls-private-key-file", SERVING_KEY),
        ("--service-account-key-file", TOKEN_PUBLIC_KEY),
        ("--service-account-signing-key-file", TOKEN_KEY),
        ("--audit-policy-file", &policy_file),
        ("--audit-log-path", "logs/audit.log"),
    ] {
        server.arg(flag).arg(lab.path(file));
    }
    wait_until_healthy(lab, &keep_running(lab, "kube-apiserver", &server)?, &format!("{}/readyz", api_url()))
}

/// It needs no check of its own: Cluster API has no rights, and so cannot start, until it has aggregated them.
pub fn start_controller_manager(lab: &Lab, artifacts: &Artifacts) -> Result<()> {
    let mut manager = lab.netns().enter();
    manager.arg(artifacts.kubernetes.join("kube-controller-manager")).arg("--kubeconfig").arg(lab.kubeconfig("admin"));
    manager.args([
        "--controllers=garbagecollector,namespace,clusterrole-aggregation,serviceaccount",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ]);
    keep_running(lab, "kube-controller-manager", &manager).map(drop)
}
