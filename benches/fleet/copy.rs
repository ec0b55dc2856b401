//! Copies of the original cluster, under other names, UIDs and addresses.

use std::net::Ipv4Addr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::original::Original;

/// The number of namespaces that the copies are put in, in turn.
pub const NAMESPACES: usize = 10;
/// The address range that is set aside for benchmarks.
pub const NETWORK: &str = "198.18.0.0/15";

const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
/// The name of the sample's Cluster. Every object's name starts with it.
const NAME: &str = "demo";

pub fn namespace(number: usize) -> String {
    format!("fleet-{}", number % NAMESPACES)
}

/// One copy of the original cluster.
pub struct ClusterCopy<'a> {
    original: &'a Original,
    name: String,
    pub addresses: Vec<Ipv4Addr>,
    replacements: Vec<(String, String)>,
}

impl<'a> ClusterCopy<'a> {
    pub fn new(original: &'a Original, number: usize) -> Self {
        // Lists of URLs are sorted as text, so the last byte always has three digits.
        let first = u32::from(Ipv4Addr::new(198, 18, 0, 100))
            + u32::try_from(number / 50 * 256 + number % 50 * 3).unwrap();
        let addresses = (first..first + 3).map(Ipv4Addr::from);
        let names = (namespace(number), format!("c{number:05}"));
        Self::at(original, number, names, addresses.collect())
    }

    /// Returns a copy that has the original's names and addresses, and so its real members.
    #[allow(dead_code, reason = "the benchmark of continuous backups uses it")]
    pub fn on_the_same_hosts(original: &'a Original, number: usize, namespace: String) -> Self {
        let addresses = original.hosts.iter().map(|host| host.address);
        Self::at(
            original,
            number,
            (namespace, NAME.into()),
            addresses.collect(),
        )
    }

    fn at(
        original: &'a Original,
        number: usize,
        (namespace, name): (String, String),
        addresses: Vec<Ipv4Addr>,
    ) -> Self {
        let mut replacements = vec![
            (original.namespace.clone(), namespace),
            (NAME.into(), name.clone()),
        ];
        let uids = original
            .objects
            .iter()
            .map(|object| object["metadata"]["uid"].as_str().unwrap());
        replacements.extend(uids.map(|uid| (uid.into(), format!("{number:08x}{}", &uid[8..]))));
        let mut moves: Vec<_> = original
            .hosts
            .iter()
            .zip(&addresses)
            .map(|(host, new)| (host.address.to_string(), new.to_string()))
            .collect();
        // One address may begin with another.
        moves.sort_by_key(|(old, _)| std::cmp::Reverse(old.len()));
        replacements.extend(moves);
        Self {
            original,
            name,
            addresses,
            replacements,
        }
    }

    /// Returns a text of the original with this copy's names, UIDs and addresses.
    pub fn text(&self, text: &str) -> String {
        let mut text = text.to_string();
        for (old, new) in &self.replacements {
            if text.contains(old) {
                text = text.replace(old, new);
            }
        }
        text
    }

    pub fn objects(&self) -> Vec<Value> {
        self.original
            .objects
            .iter()
            .map(|object| self.object(object))
            .collect()
    }

    fn object(&self, original: &Value) -> Value {
        let mut rest = original.clone();
        let data = rest.as_object_mut().unwrap().remove("data");
        let mut object: Value = serde_json::from_str(&self.text(&rest.to_string())).unwrap();
        for (key, value) in data.iter().filter_map(Value::as_object).flatten() {
            let plain = String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap());
            object["data"][key] = match plain {
                Ok(text) if !text.starts_with("-----BEGIN") => {
                    json!(BASE64_STANDARD.encode(self.text(&text)))
                }
                _ => value.clone(),
            };
        }
        object
    }

    /// Returns three Machines and three Secrets of a Cluster that Quorate has no part in. The first
    /// Machine is of its control plane.
    pub fn unrelated_objects(&self) -> Vec<Value> {
        let machines = self.original.all("Machine");
        let secrets = [
            "demo-managed-etcd",
            "demo-apiserver-etcd-client",
            "demo-etcd-follower",
        ]
        .map(|name| {
            self.original
                .all("Secret")
                .find(|secret| secret["metadata"]["name"] == name)
                .unwrap()
        });
        let mut objects: Vec<_> = machines
            .chain(secrets)
            .map(|object| self.object(object))
            .collect();
        for object in &mut objects {
            object["metadata"]["labels"] = json!({CLUSTER_NAME: self.name});
        }
        objects[0]["metadata"]["labels"]["cluster.x-k8s.io/control-plane"] = json!("");
        objects
    }
}
