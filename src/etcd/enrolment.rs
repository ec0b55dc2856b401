//! The enrolment protocol, without its I/O: what a host asks, whether we agree, and what we answer.
//! `bootstrap/enrol.sh` is the other side.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ipnet::IpNet;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::api::network::{Addresses, CertSans, client_url, is_routable, peer_url};
use crate::api::reading;
use crate::pki::{Authority, Leaf, PkiError, RequestedKey, Usage};

const PROTOCOL: &str = "1";
const MAX_REQUEST_BYTES: usize = 16 * 1024;
const METRICS_FLAG: &str = "listen-metrics-urls";
/// Where the members of a kubeadm cluster serve their metrics.
const KUBEADM_METRICS_URL: &str = "http://127.0.0.1:2381";
const PKI: &str = "/etc/etcd/pki";

/// What is in a mailbox.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    Empty,
    Request(String),
    /// The host has not picked up our reply yet.
    Answered,
    /// The host waits for a snapshot. The text says what went wrong with the last one.
    Receiving(Option<&'static str>),
    Restoring,
}

impl Contents {
    pub fn has_reply(&self) -> bool {
        !matches!(self, Self::Empty | Self::Request(_))
    }

    /// Parses what `bootstrap/restore.sh` has last said, if it runs.
    pub fn after_reply(words: &[u8]) -> Self {
        Self::Receiving(match words {
            b"" => return Self::Answered,
            b"restoring" => return Self::Restoring,
            b"receiving" => None,
            b"receiving no-etcdutl" => Some("it has no etcdutl beside etcd"),
            b"receiving transfer" => {
                Some("the last snapshot was cut short, or etcd's disk is full")
            }
            _ => Some("etcdutl has failed on the last snapshot"),
        })
    }
}

/// What a host asks for. None of it is believed until `validate` has checked it against the Machine.
#[derive(Clone, Debug)]
pub struct Request {
    key: RequestedKey,
    /// The host's addresses, those of its default route first.
    addresses: Vec<IpAddr>,
    unknown_flags: String,
}

/// Why a request is not signed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("its request is not in version {PROTOCOL} of the enrolment protocol")]
    Protocol,
    #[error(
        "its request is larger than {MAX_REQUEST_BYTES} bytes or holds no valid signing request"
    )]
    Malformed,
    #[error("its etcd does not know these extraArgs: {0}")]
    UnknownFlags(String),
    #[error("the host has no address")]
    NoAddress,
    #[error(
        "the host holds none of its Machine's addresses, and its own, {0}, is another Machine's"
    )]
    AddressTaken(IpAddr),
    #[error("none of its addresses, {}, is in advertiseNetworks", join_addresses(.0))]
    NoNetwork(Vec<IpAddr>),
    #[error("it asks for a second key, and only one is signed for a Machine")]
    SecondKey,
    #[error("it no longer has the address that it enrolled with, {0}")]
    AddressChanged(IpAddr),
    #[error("its Machine's enrolment annotation cannot be read")]
    Unreadable,
    #[error("its EtcdadmConfig is missing or invalid")]
    NoConfig,
}

fn join_addresses(addresses: &[IpAddr]) -> String {
    addresses
        .iter()
        .map(IpAddr::to_string)
        .collect::<Vec<_>>()
        .join(" ")
}

/// The key and the address that were accepted for a host. It is stored on the Machine before anything is signed, and never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Enrolment {
    /// The version of this stored form.
    format: u32,
    #[serde(rename = "keySHA256")]
    pub key_sha256: String,
    /// The address that the member listens on and advertises.
    pub address: IpAddr,
    /// Whether the provider reported only addresses that NAT translates, and not this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub translated: bool,
    pub accepted: Timestamp,
    #[serde(
        rename = "certSANs",
        default,
        skip_serializing_if = "CertSans::is_empty"
    )]
    pub cert_sans: CertSans,
    /// Set for a host that another controller set up. That host has no key of ours, so none is ever signed for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted: Option<Adopted>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Adopted {
    /// The member id in hexadecimal. The member is named after the host, and not after the Machine.
    #[serde(rename = "memberID")]
    pub member_id: String,
    /// The etcd version that the host ran, in case its spec names no version.
    pub etcd_version: String,
}

impl Enrolment {
    const FORMAT: u32 = 1;

    pub fn adopt(address: IpAddr, member_id: u64, etcd_version: String, now: Timestamp) -> Self {
        let adopted = Some(Adopted {
            member_id: format!("{member_id:x}"),
            etcd_version,
        });
        Self {
            format: Self::FORMAT,
            key_sha256: String::new(),
            address,
            translated: false,
            accepted: now,
            cert_sans: CertSans::default(),
            adopted,
        }
    }

    pub fn adopted_member(&self) -> Option<u64> {
        u64::from_str_radix(&self.adopted.as_ref()?.member_id, 16).ok()
    }

    /// Parses a stored enrolment. One that cannot be read must not pass for an absent one: a key may have been signed.
    pub fn from_json(text: &str) -> Result<Self, Refusal> {
        reading::from_str(text)
            .ok()
            .filter(|stored: &Self| stored.format == Self::FORMAT)
            .ok_or(Refusal::Unreadable)
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

impl Request {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        if text.len() > MAX_REQUEST_BYTES {
            return Err(Refusal::Malformed);
        }
        if request_values(text, "protocol").next() != Some(PROTOCOL) {
            return Err(Refusal::Protocol);
        }
        let der = request_values(text, "csr")
            .next()
            .and_then(|csr| BASE64_STANDARD.decode(csr).ok());
        Ok(Self {
            key: der
                .and_then(|der| RequestedKey::from_request(&der).ok())
                .ok_or(Refusal::Malformed)?,
            addresses: request_values(text, "address")
                .filter_map(|address| address.parse().ok())
                .collect(),
            // This reaches status, so only what a flag's name can hold is kept.
            unknown_flags: request_values(text, "unknown-flags")
                .flat_map(str::chars)
                .filter(|c| c.is_ascii_alphanumeric() || " -".contains(*c))
                .take(200)
                .collect(),
        })
    }

    /// Checks the request against the Machine. Returns the enrolment to store, which is `earlier` if there is one.
    ///
    /// The mailbox has answered at one of the Machine's addresses. If the host holds none of those, NAT is in between, and
    /// the host's word for its address is taken unless that is among the addresses of the `other_machines`.
    pub fn validate(
        &self,
        machine: &Addresses,
        other_machines: &[IpAddr],
        networks: &[IpNet],
        earlier: Option<&Enrolment>,
        now: Timestamp,
    ) -> Result<Enrolment, Refusal> {
        let translated = !self.addresses.iter().any(|ip| machine.ips.contains(ip));
        let mut shared = Vec::new();
        for address in &self.addresses {
            let is_candidate = machine.ips.contains(address)
                || (translated && is_routable(*address) && !address.is_loopback());
            if is_candidate && !shared.contains(address) {
                shared.push(*address);
            }
        }
        // A reported address comes first, since the members that the first release made advertise no other.
        let first = shared
            .iter()
            .min_by_key(|ip| machine.unreported.contains(ip));
        let first = *first.ok_or(Refusal::NoAddress)?;
        if !self.unknown_flags.is_empty() {
            return Err(Refusal::UnknownFlags(self.unknown_flags.clone()));
        }
        match earlier {
            Some(earlier) if earlier.key_sha256 != self.key.fingerprint() => {
                Err(Refusal::SecondKey)
            }
            Some(earlier) if !shared.contains(&earlier.address) => {
                Err(Refusal::AddressChanged(earlier.address))
            }
            Some(earlier) => Ok(earlier.clone()),
            None => {
                let address = if networks.is_empty() {
                    first
                } else {
                    networks
                        .iter()
                        .find_map(|network| shared.iter().find(|ip| network.contains(*ip)).copied())
                        .ok_or(Refusal::NoNetwork(shared))?
                };
                if translated && other_machines.contains(&address) {
                    return Err(Refusal::AddressTaken(address));
                }
                let key_sha256 = self.key.fingerprint();
                Ok(Enrolment {
                    format: Enrolment::FORMAT,
                    key_sha256,
                    address,
                    translated,
                    accepted: now,
                    cert_sans: CertSans::default(),
                    adopted: None,
                })
            }
        }
    }
}

/// Returns the values of a request's lines that begin with the word `name`.
fn request_values<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines()
        .filter_map(move |line| line.strip_prefix(name)?.strip_prefix(' '))
}

/// The settings that a member runs with.
pub struct MemberConfig<'a> {
    pub name: &'a str,
    pub address: IpAddr,
    pub flags: &'a BTreeMap<String, String>,
    /// The variables of etcd's process that are not flags.
    pub environment: &'a BTreeMap<String, String>,
    pub data_dir: &'a str,
}

/// The settings with which a host joins or founds a cluster.
pub struct JoinConfig<'a> {
    pub member: MemberConfig<'a>,
    /// The addresses that the provider vouches for. A certificate names these and `address`.
    pub addresses: &'a Addresses,
    /// The members' names and peer URLs, this host's included.
    pub members: &'a [(String, String)],
    /// The proposal's token, for a founder.
    pub token: Option<&'a str>,
    pub cert_sans: &'a CertSans,
    /// The lifetime of the host's certificates.
    pub lifetime: SignedDuration,
    /// Set for a founder that starts from a snapshot.
    pub restoration: Option<Restoration>,
    /// For a host with a control plane, the keys that its user data lacks, each with its file's name.
    pub control_plane_keys: Option<Vec<(&'static str, String)>>,
}

#[derive(Clone, Copy)]
pub struct Restoration {
    /// The least revision that the restored data may have.
    pub floor: i64,
    /// The snapshot's revision. Knowing it saves the host a pass over the file.
    pub revision: Option<i64>,
}

/// Returns the certificates and `etcd.env` for a vetted request, as one line of `name:base64` words.
pub fn reply(
    request: &Request,
    config: &JoinConfig,
    ca: &Authority,
    peer_ca: &Authority,
    now: Timestamp,
) -> Result<String, PkiError> {
    let addresses = config.addresses.clone().with(config.member.address);
    let signed = certificates(
        (config.member.name, &addresses, config.cert_sans),
        &request.key,
        [ca, peer_ca],
        config.lifetime,
        now,
    )?;
    let trusted = [("ca.crt", ca.bundle()), ("peer-ca.crt", peer_ca.bundle())];
    let files = trusted
        .into_iter()
        .chain(signed)
        .chain([("etcd.env", environment(config))])
        .chain(config.control_plane_keys.clone().unwrap_or_default())
        .chain(scripts(config));
    let word = |(name, content)| format!(" {name}:{}", BASE64_STANDARD.encode(content));
    Ok(format!(
        "protocol:{PROTOCOL}{}",
        files.map(word).collect::<String>()
    ))
}

/// Signs a member's four certificates, and returns each with the name of its file.
pub fn certificates(
    (name, addresses, more): (&str, &Addresses, &CertSans),
    key: &RequestedKey,
    [ca, peer_ca]: [&Authority; 2],
    lifetime: SignedDuration,
    now: Timestamp,
) -> Result<[(&'static str, String); 4], PkiError> {
    let Addresses { ips, names, .. } = addresses.clone();
    let mut peer = Leaf {
        names,
        addresses: ips,
        ..Leaf::new(name.into(), Usage::Both).lasting(lifetime)
    };
    let mut server = peer.clone();
    server.names.push("localhost".into());
    server.addresses.extend([
        IpAddr::from(Ipv4Addr::LOCALHOST),
        IpAddr::from(Ipv6Addr::LOCALHOST),
    ]);
    for (leaf, names) in [(&mut server, &more.server), (&mut peer, &more.peer)] {
        for name in names {
            match name.parse() {
                Ok(address) => leaf.addresses.push(address),
                Err(_) => leaf.names.push(name.clone()),
            }
        }
    }
    let client = |suffix| {
        ca.sign(
            &Leaf::client(format!("{name}-{suffix}")).lasting(lifetime),
            key,
            now,
        )
    };
    Ok([
        ("server.crt", ca.sign(&server, key, now)?),
        ("peer.crt", peer_ca.sign(&peer, key, now)?),
        ("etcdctl-etcd-client.crt", client("etcdctl")?),
        (
            "apiserver-etcd-client.crt",
            client("kube-apiserver-etcd-client")?,
        ),
    ])
}

/// Returns the scripts that go with the reply. They need the certificates anyway, and user data has little room.
fn scripts(config: &JoinConfig) -> Vec<(&'static str, String)> {
    macro_rules! script {
        ($name:literal) => {
            (
                $name,
                include_str!(concat!("../../bootstrap/", $name)).into(),
            )
        };
    }
    let mut scripts = vec![
        script!("guard.sh"),
        script!("drain.sh"),
        script!("rescue.sh"),
        script!("tidy.sh"),
        ("link.sh", super::link::script(config.member.name)),
    ];
    if config.control_plane_keys.is_some() {
        scripts.extend([
            script!("kubeadm.sh"),
            script!("api-server.sh"),
            script!("programs.sh"),
        ]);
    }
    if let Some(Restoration { floor, revision }) = config.restoration
        && let Some(token) = config.token
    {
        let formation = quoted(token);
        let revision = revision
            .map(|revision| revision.to_string())
            .unwrap_or_default();
        let script = include_str!("../../bootstrap/restore.sh");
        let text = format!("formation={formation}\nfloor={floor}\nrevision={revision}\n{script}");
        scripts.push(("restore.sh", text));
    }
    scripts
}

fn environment(config: &JoinConfig) -> String {
    let members: Vec<_> = config
        .members
        .iter()
        .map(|(name, url)| format!("{name}={url}"))
        .collect();
    let state = if config.token.is_some() {
        "new"
    } else {
        "existing"
    };
    let mut first_start = vec![
        ("initial-cluster", members.join(",")),
        ("initial-cluster-state", state.into()),
    ];
    first_start.extend(
        config
            .token
            .map(|token| ("initial-cluster-token", token.into())),
    );
    config.member.environment(first_start)
}

impl MemberConfig<'_> {
    /// Returns `etcd.env`. `first_start` are the flags with which the member finds its cluster.
    pub fn environment(&self, first_start: Vec<(&str, String)>) -> String {
        let client = client_url(self.address);
        let peer = peer_url(self.address);
        let mut flags = vec![
            ("name", self.name.into()),
            ("data-dir", self.data_dir.into()),
            ("initial-advertise-peer-urls", peer.clone()),
            ("listen-peer-urls", peer),
            (
                "listen-client-urls",
                format!("{client},{}", client_url(Ipv4Addr::LOCALHOST.into())),
            ),
            ("advertise-client-urls", client),
            ("cert-file", format!("{PKI}/server.crt")),
            ("key-file", format!("{PKI}/server.key")),
            ("trusted-ca-file", format!("{PKI}/ca.crt")),
            ("client-cert-auth", "true".into()),
            ("peer-cert-file", format!("{PKI}/peer.crt")),
            ("peer-key-file", format!("{PKI}/peer.key")),
            ("peer-trusted-ca-file", format!("{PKI}/peer-ca.crt")),
            ("peer-client-cert-auth", "true".into()),
            ("strict-reconfig-check", "true".into()),
        ];
        if !self.flags.contains_key(METRICS_FLAG) {
            flags.push((METRICS_FLAG, KUBEADM_METRICS_URL.into()));
        }
        flags.extend(first_start);
        flags.extend(
            self.flags
                .iter()
                .map(|(name, value)| (name.as_str(), value.clone())),
        );
        let variable = |flag: &str| format!("ETCD_{}", flag.to_uppercase().replace('-', "_"));
        let variables = flags
            .into_iter()
            .map(|(name, value)| (variable(name), value));
        variables
            .chain(self.environment.clone())
            .map(|(name, value)| format!("{name}={}\n", quoted(&value)))
            .collect()
    }
}

/// Quotes a value for `etcd.env`. Restore guides split `etcd.env` at `=`, so a value is quoted only if systemd or a shell would misread it.
fn quoted(value: &str) -> String {
    if value
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "=:/,._-+@%[]".contains(c))
    {
        return value.into();
    }
    let escape = |c: char| {
        if "\"\\$`".contains(c) {
            format!("\\{c}")
        } else {
            c.into()
        }
    };
    format!("\"{}\"", value.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests;
