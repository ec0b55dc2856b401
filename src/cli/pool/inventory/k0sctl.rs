//! Reads the hosts of a `k0sctl.yaml`. A host's role becomes a label.

use serde_json::Value;

use super::entries::{Entry, cell};

pub fn is_config(document: &Value) -> bool {
    document["apiVersion"]
        .as_str()
        .is_some_and(|text| text.starts_with("k0sctl."))
}

pub fn read(config: &Value) -> Vec<Entry> {
    let hosts = config["spec"]["hosts"].as_array().into_iter().flatten();
    hosts
        .zip(1..)
        .map(|(host, number)| entry(host, number))
        .collect()
}

fn entry(host: &Value, number: usize) -> Entry {
    let ssh = host.get("ssh").unwrap_or(&host["openSSH"]);
    let role = cell(&host["role"]);
    let mut cells = vec![("name".into(), cell(&host["hostname"]))];
    cells.extend(
        ["address", "port", "user", "hostKey"].map(|field| (field.into(), cell(&ssh[field]))),
    );
    // A label's value cannot have a plus.
    cells.extend(
        (!role.is_empty()).then(|| ("labels".into(), format!("role={}", role.replace('+', "-")))),
    );
    let mut entry = Entry::new(format!("host {number}"), cells);
    entry.is_skipped = ssh.is_null();
    entry.flags = role
        .split('+')
        .filter(|role| !role.is_empty())
        .map(String::from)
        .collect();
    let used = [
        "ssh", "openSSH", "role", "hostname", "address", "port", "user", "hostKey",
    ];
    let keys = [host, ssh]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|fields| fields.keys());
    entry.unused = keys
        .filter(|key| !used.contains(&key.as_str()))
        .cloned()
        .collect();
    entry
}
