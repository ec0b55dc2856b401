//! Reads an Ansible inventory, such as Kubespray's, in YAML or INI. Each group becomes a label.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddrV6;

use serde_json::Value;

use super::entries::{Entry, cell};
use super::{InventoryError, MAX_HOSTS};

type Variables = BTreeMap<String, String>;

/// The variables that tell how to reach a host, each with its field. The first that is set counts, as in Ansible.
/// Kubespray has `access_ip` and `ip` for hosts whose name does not resolve.
const FIELDS: [(&str, &[&str]); 3] = [
    (
        "address",
        &["ansible_ssh_host", "ansible_host", "access_ip", "ip"],
    ),
    ("port", &["ansible_ssh_port", "ansible_port"]),
    ("user", &["ansible_ssh_user", "ansible_user"]),
];

/// The groups that say nothing of a host.
const IMPLICIT_GROUPS: [&str; 2] = ["all", "ungrouped"];

#[derive(Default)]
struct Group {
    hosts: BTreeSet<String>,
    children: BTreeSet<String>,
    variables: Variables,
}

#[derive(Default)]
struct Inventory {
    hosts: BTreeMap<String, Variables>,
    groups: BTreeMap<String, Group>,
}

/// Whether a YAML document is a map of groups.
pub fn is_yaml(document: &Value) -> bool {
    let mut groups = document.as_object().into_iter().flatten();
    groups.any(|(_, group)| {
        ["hosts", "children"]
            .iter()
            .any(|key| group.get(key).is_some_and(|map| !map.is_array()))
    })
}

/// Whether a text has a section's header, or a host with one of Ansible's variables.
pub fn is_ini(text: &str) -> bool {
    let has_variable = |line: &str| {
        line.split_whitespace()
            .skip(1)
            .any(|word| word.starts_with("ansible_") && word.contains('='))
    };
    let is_list = text.trim().lines().count() == 1 && !has_variable(text);
    !is_list
        && text
            .lines()
            .any(|line| section(line).is_some() || has_variable(line))
}

pub fn read_yaml(document: &Value) -> Result<Vec<Entry>, InventoryError> {
    let mut inventory = Inventory::default();
    for (name, group) in document.as_object().into_iter().flatten() {
        inventory.add_yaml_group(name, group)?;
    }
    Ok(inventory.entries())
}

pub fn read_ini(text: &str) -> Result<Vec<Entry>, InventoryError> {
    let mut inventory = Inventory::default();
    let (mut group, mut kind) = ("ungrouped", "");
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        let invalid =
            |problem: &str| InventoryError::Entry(format!("line {number}"), problem.into());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(header) = section(line) {
            (group, kind) = header;
        } else if kind == "vars" {
            let (name, value) = line
                .split_once('=')
                .ok_or_else(|| invalid("a variable needs the form name=value"))?;
            inventory.group(group).variables.insert(
                name.trim().into(),
                value.trim().trim_matches(['"', '\'']).into(),
            );
        } else {
            let words = shlex::split(line).ok_or_else(|| invalid("a quote is not closed"))?;
            let Some((name, settings)) = words.split_first() else {
                continue;
            };
            if kind == "children" {
                inventory.group(group).children.insert(name.clone());
                continue;
            }
            let pairs = settings.iter().map(|word| {
                word.split_once('=')
                    .map(|(name, value)| (name.into(), value.into()))
            });
            let variables = pairs
                .collect::<Option<_>>()
                .ok_or_else(|| invalid("a variable needs the form name=value"))?;
            inventory.add_hosts(name, group, variables)?;
        }
    }
    Ok(inventory.entries())
}

/// Parses `[GROUP]`, `[GROUP:vars]` or `[GROUP:children]`.
fn section(line: &str) -> Option<(&str, &str)> {
    let header = line
        .split(['#', ';'])
        .next()?
        .trim()
        .strip_prefix('[')?
        .strip_suffix(']')?;
    let (group, kind) = header.split_once(':').unwrap_or((header, ""));
    let is_name = !group.is_empty()
        && group
            .chars()
            .all(|c| c.is_alphanumeric() || "_-.".contains(c));
    (is_name && ["", "vars", "children"].contains(&kind)).then_some((group, kind))
}

impl Inventory {
    fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(name.into()).or_default()
    }

    fn add_yaml_group(&mut self, name: &str, group: &Value) -> Result<(), InventoryError> {
        let pairs = |value: &Value| value.as_object().cloned().unwrap_or_default();
        let variables = |value: &Value| {
            pairs(value)
                .iter()
                .map(|(name, value)| (name.clone(), cell(value)))
                .collect::<Variables>()
        };
        self.group(name).variables.extend(variables(&group["vars"]));
        for (pattern, settings) in pairs(&group["hosts"]) {
            self.add_hosts(&pattern, name, variables(&settings))?;
        }
        for (child, settings) in pairs(&group["children"]) {
            self.add_yaml_group(&child, &settings)?;
            self.group(name).children.insert(child);
        }
        Ok(())
    }

    /// Adds the hosts of a pattern, which may end in a port.
    fn add_hosts(
        &mut self,
        pattern: &str,
        group: &str,
        mut variables: Variables,
    ) -> Result<(), InventoryError> {
        // The brackets around an IPv6 address are no range.
        let names = match pattern.parse::<SocketAddrV6>() {
            Ok(socket) => {
                variables.insert("ansible_port".into(), socket.port().to_string());
                vec![socket.ip().to_string()]
            }
            Err(_) => expand(pattern)?,
        };
        for mut name in names {
            if let Some((host, port)) = name.split_once(':').filter(|(_, port)| !port.contains(':'))
            {
                variables.insert("ansible_port".into(), port.into());
                name = host.into();
            }
            self.hosts
                .entry(name.clone())
                .or_default()
                .extend(variables.clone());
            self.group(group).hosts.insert(name);
        }
        if self.hosts.len() > MAX_HOSTS {
            return Err(InventoryError::TooLarge);
        }
        Ok(())
    }

    /// Returns a host's groups in the order in which Ansible applies their variables: parents first.
    fn groups_of(&self, host: &str) -> Vec<&str> {
        let mut found: Vec<&str> = Vec::new();
        let all = || self.groups.iter().rev();
        let mut next: Vec<_> = all()
            .filter(|(_, group)| group.hosts.contains(host))
            .collect();
        let mut seen = BTreeSet::new();
        while !next.is_empty() {
            let names: Vec<_> = next.iter().map(|(name, _)| name.as_str()).collect();
            found.retain(|name| !names.contains(name));
            found.extend(&names);
            // A group is followed upwards once, since groups may contain each other.
            let new: BTreeSet<_> = names
                .into_iter()
                .filter(|name| seen.insert(*name))
                .collect();
            next = all()
                .filter(|(_, group)| {
                    group
                        .children
                        .iter()
                        .any(|child| new.contains(child.as_str()))
                })
                .collect();
        }
        found.retain(|name| *name != "all");
        found.push("all");
        found.reverse();
        found
    }

    fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (name, own) in &self.hosts {
            let groups = self.groups_of(name);
            let inherited = groups.iter().filter_map(|group| self.groups.get(*group));
            let variables: Variables = inherited
                .flat_map(|group| group.variables.clone())
                .chain(own.clone())
                .collect();
            let mut entry = Entry::new(format!("host {name}"), vec![("host".into(), name.clone())]);
            // Kubespray logs in to the others through this one.
            if name == "bastion"
                || variables.get("ansible_connection").is_some_and(|how| {
                    !how.ends_with("ssh") && !["smart", "paramiko"].contains(&how.as_str())
                })
            {
                entry.is_skipped = true;
            }
            for (field, names) in FIELDS {
                let value = names.iter().find_map(|name| variables.get(*name));
                entry
                    .cells
                    .extend(value.map(|value| (field.into(), value.clone())));
            }
            entry.flags = groups
                .into_iter()
                .filter(|group| !IMPLICIT_GROUPS.contains(group))
                .map(String::from)
                .collect();
            let is_used = |name: &String| {
                FIELDS
                    .iter()
                    .any(|(_, names)| names.contains(&name.as_str()))
            };
            entry.unused = variables
                .into_keys()
                .filter(|name| !is_used(name))
                .collect();
            entries.push(entry);
        }
        entries
    }
}

/// Expands the ranges in a pattern such as `node[01:03]`, `node[1:9:2]` or `db-[a:c]`.
fn expand(pattern: &str) -> Result<Vec<String>, InventoryError> {
    let Some((before, (range, after))) = pattern
        .split_once('[')
        .and_then(|(before, rest)| Some((before, rest.split_once(']')?)))
    else {
        return Ok(vec![pattern.into()]);
    };
    let values = range_values(range).ok_or_else(|| {
        InventoryError::Entry(
            format!("host {pattern}"),
            "its range is not one such as [01:03]".into(),
        )
    })?;
    if pattern.matches('[').count() > 4 {
        return Err(InventoryError::TooLarge);
    }
    let endings = expand(after)?;
    if values.len() * endings.len() > MAX_HOSTS {
        return Err(InventoryError::TooLarge);
    }
    let names = values.iter().flat_map(|value| {
        endings
            .iter()
            .map(move |ending| format!("{before}{value}{ending}"))
    });
    Ok(names.collect())
}

/// Returns the values of a range, up to one more than the limit.
fn range_values(range: &str) -> Option<Vec<String>> {
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok().filter(|step| *step > 0)?),
        _ => return None,
    };
    let values: Box<dyn Iterator<Item = String>> = match (first.parse::<u32>(), last.parse::<u32>())
    {
        (Ok(from), Ok(to)) => {
            let width = first.len().min(10);
            Box::new(
                (from..=to)
                    .step_by(step)
                    .map(move |number| format!("{number:0width$}")),
            )
        }
        _ => Box::new(
            (first.parse::<char>().ok()?..=last.parse().ok()?)
                .step_by(step)
                .map(String::from),
        ),
    };
    Some(values.take(MAX_HOSTS + 1).collect())
}
