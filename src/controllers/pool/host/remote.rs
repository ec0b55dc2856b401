//! Requests to a host, and what it answers. The scripts in `bootstrap/pool` are the other side.

use std::net::IpAddr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::api::pool::{Claim, HostFacts};
use crate::scrub::Scrubber;
use crate::ssh::{self, Connection, SshError};

pub const SCRIPT: &str = concat!(
    include_str!("../../../../bootstrap/pool/host.sh"),
    include_str!("../../../../bootstrap/pool/files.sh"),
    include_str!("../../../../bootstrap/pool/leftovers.sh"),
);
/// The time limit of a request. The script itself waits for up to 10 s.
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ADDRESSES: usize = 8;
/// The most characters of one value in an answer, and the most values of one key.
const MAX_VALUE_CHARS: usize = 300;
const MAX_VALUES: usize = 64;
/// The number of log lines that fit into a condition with the rest of its message.
const LOG_LINES: usize = 12;

/// What a host is bootstrapped with. No `Debug`, so that it cannot reach a log.
pub struct BootstrapData {
    pub user_data: Vec<u8>,
    /// cloud-init's metadata, without the host's name.
    pub meta_data: Value,
    /// The host of the Cluster's endpoint, which a wipe takes off the host's interfaces.
    pub endpoint: String,
    pub cleanup: String,
    /// The certificate of the Cluster's CA, if it has one. The host keeps what that cluster has
    /// left there, and no other's.
    pub ca: String,
    /// Whether the Cluster has never had a control plane. If it has no CA either, no pod's data on
    /// the host can be its own.
    pub is_new_cluster: bool,
}

pub enum Request<'a> {
    Probe,
    /// Starts the bootstrap. The string is the host's name.
    Start(&'a Claim, &'a BootstrapData, String),
    Wipe(&'a Claim),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// The data is there, and has not been run.
    Staged,
    Running,
    Succeeded,
    Failed,
    Wiping,
    /// A wipe has failed.
    Dirty,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostProbe {
    pub facts: HostFacts,
    /// The required programs that the host does not have.
    pub lacks: Vec<String>,
    /// What shows that someone else has put Kubernetes or etcd there.
    pub foreign: Vec<String>,
    pub occupant: Option<(Claim, State)>,
    /// Why the occupant is `Failed` or `Dirty`, with the end of the log.
    pub failure: String,
}

pub async fn ask(
    connection: &Connection,
    request: &Request<'_>,
    scrubber: &Scrubber,
) -> Result<HostProbe, SshError> {
    let (verb, variables) = match request {
        Request::Probe => ("look", String::new()),
        Request::Wipe(claim) => ("release", ssh::variables(&[("id", &claim.id)])),
        Request::Start(claim, bootstrap_data, hostname) => {
            let mut meta_data = bootstrap_data.meta_data.clone();
            for key in ["hostname", "local-hostname", "local_hostname"] {
                meta_data[key] = hostname.as_str().into();
            }
            meta_data["local_ipv4"] = connection
                .address
                .clone()
                .filter(|address| address.contains('.'))
                .into();
            let variables = [
                ("id", claim.id.as_str()),
                ("machine", &claim.machine),
                (
                    "provider_id",
                    bootstrap_data.meta_data["provider_id"]
                        .as_str()
                        .unwrap_or_default(),
                ),
                ("endpoint", &bootstrap_data.endpoint),
                ("cleanup", &bootstrap_data.cleanup),
                ("ca", &bootstrap_data.ca),
                ("is_new_cluster", &bootstrap_data.is_new_cluster.to_string()),
                ("meta_data", &meta_data.to_string()),
                (
                    "user_data",
                    &BASE64_STANDARD.encode(&bootstrap_data.user_data),
                ),
            ];
            ("start", ssh::variables(&variables))
        }
    };
    let answer = connection
        .run(&format!("{SCRIPT}{variables}{verb} </dev/null"), TIMEOUT)
        .await?;
    HostProbe::parse(&answer, connection.address.as_deref(), scrubber).ok_or_else(|| {
        SshError::Script("its answer cannot be read, so a later release may have set it up".into())
    })
}

impl HostProbe {
    pub fn parse(answer: &str, reached_at: Option<&str>, scrubber: &Scrubber) -> Option<Self> {
        let (_, answer) = answer.split_once("quorate 1\n")?;
        let (head, log) = answer.split_once("\nlog\n").unwrap_or((answer, ""));
        let fields = Fields(head);
        let facts = fields.facts(reached_at)?;
        let occupant = match fields.one("id") {
            Some(id) => Some((
                Claim {
                    machine: fields.one("machine")?,
                    id,
                    released: false,
                },
                State::parse(&fields.one("state")?)?,
            )),
            None => None,
        };
        let why = fields
            .one("why")
            .unwrap_or("it was cut short, as by a reboot".into());
        let failure = match scrubber.tail(log, LOG_LINES) {
            tail if tail.is_empty() => format!("{why}."),
            tail => format!("{why}. The log ends:\n{tail}"),
        };
        Some(Self {
            facts,
            lacks: fields.all("lacks").collect(),
            foreign: fields.all("foreign").collect(),
            occupant,
            failure,
        })
    }

    /// Returns the state of the host's occupant, if that is this claim.
    pub fn state(&self, claim: &Claim) -> Option<State> {
        self.occupant
            .as_ref()
            .filter(|(found, _)| found.id == claim.id)
            .map(|(_, state)| *state)
    }
}

/// The lines of an answer before its log. Each has a key, a space and a value.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a str);

impl Fields<'_> {
    /// Returns a key's values, cut to a bounded size, since the host is not trusted.
    fn all(self, key: &str) -> impl Iterator<Item = String> {
        self.0
            .lines()
            .filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
            .map(|value| {
                value
                    .chars()
                    .filter(|c| !c.is_control())
                    .take(MAX_VALUE_CHARS)
                    .collect()
            })
            .take(MAX_VALUES)
    }

    fn one(self, key: &str) -> Option<String> {
        self.all(key).next()
    }

    fn facts(self, reached_at: Option<&str>) -> Option<HostFacts> {
        let mut addresses = Vec::new();
        let first = reached_at.map(String::from);
        for address in first.into_iter().chain(self.all("address")) {
            if address.parse::<IpAddr>().is_ok()
                && !addresses.contains(&address)
                && addresses.len() < MAX_ADDRESSES
            {
                addresses.push(address);
            }
        }
        let gibibytes = self.one("memory")?.parse::<f64>().ok()? / f64::from(1 << 20);
        Some(HostFacts {
            hostname: self.one("hostname")?.to_lowercase(),
            cpus: self.one("cpus")?.parse().ok()?,
            memory: format!("{gibibytes:.1}Gi"),
            system: self.one("system")?,
            addresses,
        })
    }
}

impl State {
    fn parse(text: &str) -> Option<Self> {
        let all = [
            Self::Staged,
            Self::Running,
            Self::Succeeded,
            Self::Failed,
            Self::Wiping,
            Self::Dirty,
        ];
        all.into_iter()
            .find(|state| format!("{state:?}").eq_ignore_ascii_case(text))
    }
}
