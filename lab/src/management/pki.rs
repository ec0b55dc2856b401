//! The management cluster's keys. The CA's own key is never stored, as nothing is signed later.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::control_plane::{API_SERVICE_ADDRESS, api_url};
use super::node;
use crate::error::Result;
use crate::lab::Lab;
use crate::network::GATEWAY;
use crate::system::files;

pub const CA: &str = "pki/ca.crt";
/// One certificate serves the API server and the webhooks, under the file names that the webhooks insist on.
pub const SERVING_CERT: &str = "pki/tls.crt";
pub const SERVING_KEY: &str = "pki/tls.key";
pub const TOKEN_KEY: &str = "pki/token.key";
pub const TOKEN_PUBLIC_KEY: &str = "pki/token.pub";
pub const ADMIN: &str = "admin";
pub const KUBELET: &str = "kubelet";

pub fn create(lab: &Lab) -> Result<()> {
    let mut authority = subject("quorate-lab", &[])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    files::write(&lab.path(CA), authority.pem())?;

    let key = KeyPair::generate()?;
    let gateway = GATEWAY.to_string();
    let names = [
        "127.0.0.1",
        "localhost",
        &gateway,
        crate::provider::releases::HOST,
        API_SERVICE_ADDRESS,
        "kubernetes",
        "kubernetes.default",
        "kubernetes.default.svc",
        "kubernetes.default.svc.cluster.local",
    ];
    let serving = subject("management", &names)?.signed_by(&key, &authority)?;
    files::write(&lab.path(SERVING_CERT), serving.pem())?;
    files::write_secret(&lab.path(SERVING_KEY), key.serialize_pem())?;

    let key = KeyPair::generate()?;
    files::write(&lab.path(TOKEN_PUBLIC_KEY), key.public_key_pem())?;
    files::write_secret(&lab.path(TOKEN_KEY), key.serialize_pem())?;

    let kubelet = format!("system:node:{}", node::NAME);
    for (user, name, group) in [
        (ADMIN, ADMIN, "system:masters"),
        (KUBELET, &kubelet, "system:nodes"),
    ] {
        let key = KeyPair::generate()?;
        let mut client = subject(name, &[])?;
        client
            .distinguished_name
            .push(DnType::OrganizationName, group);
        let certificate = client.signed_by(&key, &authority)?;
        files::write(&certificate_file(lab, user), certificate.pem())?;
        files::write_secret(&key_file(lab, user), key.serialize_pem())?;
    }
    write_admin_kubeconfig(lab)
}

pub fn write_admin_kubeconfig(lab: &Lab) -> Result<()> {
    write_kubeconfig(lab, ADMIN, "default", credentials(lab, ADMIN)?)
}

/// Returns the path of the client certificate of `ADMIN` or `KUBELET`.
pub fn certificate_file(lab: &Lab, user: &str) -> PathBuf {
    lab.path(format!("pki/{user}.crt"))
}

/// Returns the path of the private key of `ADMIN` or `KUBELET`.
pub fn key_file(lab: &Lab, user: &str) -> PathBuf {
    lab.path(format!("pki/{user}.key"))
}

/// Returns the user's certificate and key as a kubeconfig carries them.
pub fn credentials(lab: &Lab, user: &str) -> Result<Value> {
    let certificate = BASE64_STANDARD.encode(files::read(&certificate_file(lab, user))?);
    let key = BASE64_STANDARD.encode(files::read(&key_file(lab, user))?);
    Ok(json!({"client-certificate-data": certificate, "client-key-data": key}))
}

fn subject(common_name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params =
        CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    Ok(params)
}

/// Returns the CA certificate as Kubernetes objects carry it.
pub fn ca_bundle(lab: &Lab) -> Result<String> {
    Ok(BASE64_STANDARD.encode(files::read(&lab.path(CA))?))
}

pub fn write_kubeconfig(lab: &Lab, user: &str, namespace: &str, credentials: Value) -> Result<()> {
    files::write_secret(
        &lab.kubeconfig(user),
        kubeconfig(lab, &api_url(lab), user, namespace, credentials)?,
    )
}

pub fn kubeconfig(
    lab: &Lab,
    server: &str,
    user: &str,
    namespace: &str,
    credentials: Value,
) -> Result<String> {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": {"server": server, "certificate-authority-data": ca_bundle(lab)?}}],
        "users": [{"name": user, "user": credentials}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user, "namespace": namespace}}],
        "current-context": "lab",
    });
    Ok(serde_json::to_string_pretty(&config)?)
}
