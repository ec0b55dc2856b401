//! The stored form of a mailbox's one-time credentials.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::api::capi::Machine;
use crate::api::names;
use crate::engine::Secrets;
use crate::objects;
use crate::pki::{MailboxCredentials, Pair};

/// Returns the Secret of a Machine's mailbox, which exists until its bootstrap is over.
pub fn secret_of<'a>(secrets: &'a Secrets, machine: &Machine) -> Option<&'a Secret> {
    secrets.ours_named(&names::mailbox_secret(machine.bootstrap_name()?))
}

pub fn to_secret(
    mailbox: &MailboxCredentials,
    bootstrap_name: &str,
    labels: BTreeMap<String, String>,
    owner: OwnerReference,
) -> Secret {
    let data: [(&str, &str); 5] = [
        ("ca.crt", &mailbox.ca),
        ("server.crt", &mailbox.server.certificate),
        ("server.key", &mailbox.server.key),
        ("client.crt", &mailbox.client.certificate),
        ("client.key", &mailbox.client.key),
    ];
    objects::secret(names::mailbox_secret(bootstrap_name), labels, owner, &data)
}

pub fn from_secret(secret: &Secret) -> MailboxCredentials {
    let pair = |name| Pair {
        certificate: objects::text(secret, &format!("{name}.crt")),
        key: objects::text(secret, &format!("{name}.key")),
    };
    MailboxCredentials {
        ca: objects::text(secret, "ca.crt"),
        server: pair("server"),
        client: pair("client"),
    }
}
