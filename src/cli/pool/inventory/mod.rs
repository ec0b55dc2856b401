//! Turns a list of hosts, as people keep it in CSV or YAML, or for Ansible or k0sctl, into PoolHosts. No I/O.

mod ansible;
mod entries;
mod k0sctl;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;

use self::entries::Entry;
use crate::api::network::is_host_name;
use crate::api::pool::{PoolHost, PoolHostSpec};
use crate::ssh::{self, SshDestination};

pub const MAX_BYTES: usize = 1 << 20;
const MAX_HOSTS: usize = 250;
const SSH_PORT: u16 = 22;

/// A mistake in the list. No message quotes a value that could be a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InventoryError {
    #[error("it has more than 1 MiB or {MAX_HOSTS} hosts")]
    TooLarge,
    #[error("it is not text in UTF-8 or UTF-16; save it as CSV UTF-8")]
    Encoding,
    #[error("it is not YAML: {0}")]
    Yaml(String),
    #[error(
        "it has no hosts: CSV needs a header with the column address, and YAML a list, alone or under the key hosts. An Ansible inventory and a k0sctl.yaml work too"
    )]
    Empty,
    #[error("{0}: {1}")]
    Entry(String, String),
}

/// The values for entries that leave a field out.
pub struct Defaults {
    pub secret: Option<String>,
    pub user: Option<String>,
}

pub struct Inventory {
    pub hosts: Vec<PoolHost>,
    /// A message for each column, variable or host that was ignored.
    pub warnings: Vec<String>,
}

/// A column of the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Field {
    Name,
    Address,
    /// The host's name if the entry also has an address, and otherwise its address.
    Host,
    Port,
    User,
    Secret,
    HostKey,
    FailureDomain,
    Labels,
    Password,
}

impl Field {
    /// Returns the field that a column's title names, whatever its case and punctuation.
    fn of(title: &str) -> Option<Self> {
        let word: String = title
            .chars()
            .filter(|c| c.is_alphanumeric())
            .flat_map(char::to_lowercase)
            .collect();
        Some(match word.trim_start_matches("ssh") {
            "ansiblehost" | "ansiblesshhost" => Self::Address,
            "ansibleport" | "ansiblesshport" => Self::Port,
            "ansibleuser" | "ansiblesshuser" => Self::User,
            "name" => Self::Name,
            "address" | "ip" | "ipaddress" => Self::Address,
            "host" | "hostname" => Self::Host,
            "port" => Self::Port,
            "user" | "username" => Self::User,
            "secret" | "secretname" => Self::Secret,
            "hostkey" => Self::HostKey,
            "failuredomain" | "zone" => Self::FailureDomain,
            "labels" | "label" => Self::Labels,
            "password" | "pass" | "privatekey" => Self::Password,
            _ => return None,
        })
    }
}

/// Reads and validates a list of hosts.
pub fn read(bytes: &[u8], defaults: &Defaults) -> Result<Inventory, InventoryError> {
    if bytes.len() > MAX_BYTES {
        return Err(InventoryError::TooLarge);
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        return Err(InventoryError::Encoding);
    }
    let mut entries = entries::read(&text.replace("\r\n", "\n").replace('\r', "\n"))?;
    let skipped = entries.extract_if(.., |entry| entry.is_skipped);
    let mut warnings: Vec<_> = skipped
        .map(|entry| {
            format!(
                "{} is a bastion or is not reached by SSH, and is left out",
                entry.location
            )
        })
        .collect();
    if entries.len() > MAX_HOSTS {
        return Err(InventoryError::TooLarge);
    }
    let mut hosts = Vec::new();
    let mut unknown_titles = BTreeSet::new();
    for entry in &entries {
        let invalid = |problem| InventoryError::Entry(entry.location.clone(), problem);
        let fields = Fields::read(entry, &mut unknown_titles).map_err(invalid)?;
        let mut host = pool_host(&fields, defaults).map_err(invalid)?;
        for flag in &entry.flags {
            let (key, value) = parse_label(&format!("{flag}=true")).map_err(invalid)?;
            host.labels_mut().insert(key, value);
        }
        unknown_titles.extend(entry.unused.iter().cloned());
        if let Some(index) = hosts.iter().position(|other| is_duplicate(&host, other)) {
            let earlier = &entries[index].location;
            return Err(invalid(format!("{earlier} has the same name or address")));
        }
        hosts.push(host);
    }
    if hosts.is_empty() {
        return Err(InventoryError::Empty);
    }
    let left_out = |title| format!("{title:?} is not a field of a host, and is ignored");
    warnings.extend(unknown_titles.into_iter().map(left_out));
    Ok(Inventory { hosts, warnings })
}

fn is_duplicate(host: &PoolHost, other: &PoolHost) -> bool {
    let port = |host: &PoolHost| host.spec.port.unwrap_or(SSH_PORT.into());
    host.name_any() == other.name_any()
        || (host.spec.address == other.spec.address && port(host) == port(other))
}

/// The values of one entry that are not empty.
struct Fields<'a>(BTreeMap<Field, &'a str>);

impl<'a> Fields<'a> {
    /// Reads an entry's cells, and adds the titles that name no field to `unknown_titles`.
    fn read(entry: &'a Entry, unknown_titles: &mut BTreeSet<String>) -> Result<Self, String> {
        let mut fields = BTreeMap::new();
        for (title, value) in &entry.cells {
            let title = title.trim();
            let value = value.trim();
            if value.is_empty() {
                continue;
            }
            let Some(field) = Field::of(title) else {
                unknown_titles.insert(title.into());
                continue;
            };
            if field == Field::Password {
                return Err(format!(
                    "{title} belongs in a Secret: take it out, and pass --secret"
                ));
            }
            if fields.insert(field, value).is_some() {
                return Err(format!("{title} is given twice"));
            }
        }
        Ok(Self(fields))
    }

    fn get(&self, field: Field) -> Option<&'a str> {
        self.0.get(&field).copied()
    }

    /// Returns a value that may be given in the address, in its own column, or alike in both.
    fn merged(&self, field: Field, in_address: Option<&'a str>) -> Result<Option<&'a str>, String> {
        let in_column = self.get(field);
        if let Some(first) = in_address
            && let Some(second) = in_column
            && first != second
        {
            return Err(format!(
                "its address says {first}, and its {field:?} {second}"
            ));
        }
        Ok(in_address.or(in_column))
    }

    /// Returns the name that the entry gives its host, if any.
    fn name(&self) -> Option<&'a str> {
        if self.get(Field::Address).is_none() {
            // The column `host` is the address then.
            return self.get(Field::Name);
        }
        self.get(Field::Name).or(self.get(Field::Host))
    }
}

/// The parts of `[USER@]HOST[:PORT]`.
struct Address<'a> {
    user: Option<&'a str>,
    host: &'a str,
    port: Option<&'a str>,
}

impl<'a> Address<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        let mut address = Self {
            user: None,
            host: text,
            port: None,
        };
        if let Some((user, rest)) = text.rsplit_once('@') {
            if user.contains(':') {
                let problem =
                    "a password belongs in a Secret: take it out of the address, and pass --secret";
                return Err(problem.into());
            }
            address.user = Some(user);
            address.host = rest;
        }
        // An IPv6 address has a port only after a closing bracket.
        if let Some((host, port)) = address.host.rsplit_once(':')
            && (!host.contains(':') || host.ends_with(']'))
        {
            address.host = host;
            address.port = Some(port);
        }
        Ok(address)
    }
}

fn pool_host(fields: &Fields, defaults: &Defaults) -> Result<PoolHost, String> {
    let address = fields.get(Field::Address).or(fields.get(Field::Host));
    let address = Address::parse(address.ok_or("it has no address")?)?;
    let port = fields
        .merged(Field::Port, address.port)?
        .map(parse_port)
        .transpose()?;
    let user = fields
        .merged(Field::User, address.user)?
        .or(defaults.user.as_deref());
    let destination =
        SshDestination::new(address.host, port, user).map_err(|error| error.to_string())?;
    let name = match fields.name() {
        Some(name) => object_name(name)?,
        None => object_name(&name_from_address(&destination.address, port))?,
    };

    let secret = fields.get(Field::Secret).or(defaults.secret.as_deref());
    let secret = secret.ok_or("it names no secret; pass --secret")?.trim();
    if !is_host_name(secret) || secret.contains(char::is_uppercase) {
        return Err("its secret is not the name of a Secret".into());
    }
    let keys = fields
        .get(Field::HostKey)
        .map(ssh::host_keys)
        .transpose()
        .map_err(|error| error.to_string())?;

    let spec = PoolHostSpec {
        address: destination.address.clone(),
        port: port.map(i32::from),
        user: user.map(|_| destination.user.clone()),
        secret_name: secret.into(),
        host_key: keys.map(|keys| keys.join("\n")),
        failure_domain: fields.get(Field::FailureDomain).map(String::from),
        claim: None,
    };
    let mut host = PoolHost::new(&name, spec);
    host.metadata.labels = fields.get(Field::Labels).map(parse_labels).transpose()?;
    Ok(host)
}

fn name_from_address(address: &str, port: Option<u16>) -> String {
    let name = address.replace('.', "-");
    match port {
        None | Some(SSH_PORT) => name,
        Some(port) => format!("{name}-{port}"),
    }
}

/// Parses a port. A spreadsheet may write a whole number with decimals.
fn parse_port(text: &str) -> Result<u16, String> {
    let whole = [".0", ",0", ".00", ",00"]
        .iter()
        .find_map(|zeros| text.strip_suffix(zeros))
        .unwrap_or(text);
    whole.parse().ok().filter(|port| *port > 0).ok_or(format!(
        "the port {text:?} is not a plain number from 1 to 65535"
    ))
}

/// Turns a host's name into a valid name for a Kubernetes object.
fn object_name(text: &str) -> Result<String, String> {
    let parts = text
        .split(|c: char| c.is_whitespace() || "_:".contains(c))
        .filter(|part| !part.is_empty());
    let name = parts.collect::<Vec<_>>().join("-").to_lowercase();
    let fits = is_host_name(&name)
        && name
            .split('.')
            .all(|label| !label.starts_with('-') && !label.ends_with('-'));
    if !fits {
        return Err(format!(
            "the name {text:?} may have only a to z, digits, dashes and dots"
        ));
    }
    Ok(name)
}

/// Parses labels such as `a=b`, separated by commas, semicolons or spaces.
fn parse_labels(text: &str) -> Result<BTreeMap<String, String>, String> {
    let without_padding = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    without_padding
        .split(|c: char| c.is_whitespace() || ",;".contains(c))
        .filter(|word| !word.is_empty())
        .map(parse_label)
        .collect()
}

fn parse_label(word: &str) -> Result<(String, String), String> {
    let is_valid = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
    };
    match word.split_once('=') {
        Some((key, value)) if !key.is_empty() && is_valid(key) && is_valid(value) => {
            Ok((key.into(), value.into()))
        }
        _ => Err(format!("{word:?} is no label such as role=worker")),
    }
}
