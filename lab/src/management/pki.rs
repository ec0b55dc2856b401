//! The management cluster's keys. The CA's own key is never stored, as nothing is signed later.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::control_plane::api_url;
use crate::error::Result;
use crate::lab::Lab;
use crate::system::files;

pub const CA: &str = "pki/ca.crt";
/// One certificate serves the API server and the webhooks, under the file names that the latter insist on.
pub const SERVING_CERT: &str = "pki/tls.crt";
pub const SERVING_KEY: &str = "pki/tls.key";
pub const TOKEN_KEY: &str = "pki/token.key";
pub const TOKEN_PUBLIC_KEY: &str = "pki/token.pub";

pub fn create(lab: &Lab) -> Result<()> {
    let mut authority = subject("quorate-lab", &[])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    files::write(&lab.path(CA), authority.pem())?;

    let key = KeyPair::generate()?;
    let serving = subject("management", &["127.0.0.1", "localhost"])?.signed_by(&key, &authority)?;
    files::write(&lab.path(SERVING_CERT), serving.pem())?;
    files::write_secret(&lab.path(SERVING_KEY), key.serialize_pem())?;

    let key = KeyPair::generate()?;
    files::write(&lab.path(TOKEN_PUBLIC_KEY), key.public_key_pem())?;
    files::write_secret(&lab.path(TOKEN_KEY), key.serialize_pem())?;

    let key = KeyPair::generate()?;
    let mut admin = subject("admin", &[])?;
    admin.distinguished_name.push(DnType::OrganizationName, "system:masters");
    let credentials = json!({
        "client-certificate-data": BASE64_STANDARD.encode(admin.signed_by(&key, &authority)?.pem()),
        "client-key-data": BASE64_STANDARD.encode(key.serialize_pem()),
    });
    write_kubeconfig(lab, "admin", "default", credentials)
}

fn subject(common_name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}

/// The CA certificate as Kubernetes objects carry it.
pub fn ca_bundle(lab: &Lab) -> Result<String> {
    Ok(BASE64_STANDARD.encode(files::read(&lab.path(CA))?))
}

pub fn write_kubeconfig(lab: &Lab, user: &str, namespace: &str, credentials: Value) -> Result<()> {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": {"server": api_url(), "certificate-authority-data": ca_bundle(lab)?}}],
        "users": [{"name": user, "user": credentials}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user, "namespace": namespace}}],
        "current-context": "lab",
    });
    files::write_secret(&lab.kubeconfig(user), serde_json::to_vec_pretty(&config)?)
}
