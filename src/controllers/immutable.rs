//! Settings that cannot change on a live cluster, such as its endpoint or its CA.
//!
//! Most of them are in objects that no rule of ours guards: the Cluster, or a Secret. So a control
//! plane stores the first value of each in its record. On every pass, [`Immutable`] puts those
//! values back into the controller's own copies of the objects, and reports each edit. The objects
//! themselves are left as the user wrote them. No I/O.

use crate::engine::{CaError, Secrets};
use std::collections::BTreeMap;

use ipnet::IpNet;
use k8s_openapi::ByteString;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::cluster_keys::rotation::Rotation;
use crate::api::capi::{ApiEndpoint, Cluster, NetworkRanges};
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::Document;
use crate::api::control_plane::kubeadm::NamedValue;
use crate::api::names::ClusterSecret;
use crate::api::non_blank;
use crate::api::reason::Reason;
use crate::kubeadm::Network;
use crate::pki::{self, Pair};

/// The annotation on a control plane that lists the new values that the user wants after all,
/// separated by white space.
pub const ACCEPT_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-accept";

/// The Secrets whose keys every kubelet, kubeconfig and token of a cluster depends on.
pub const KEYS: [ClusterSecret; 3] = [
    ClusterSecret::KubernetesCa,
    ClusterSecret::FrontProxyCa,
    ClusterSecret::ServiceAccountKeys,
];

const SERVICES: &str = "services";

/// The stored form: each setting's first value, by a name that never changes. An empty value is a
/// setting that was not given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FirstValues(BTreeMap<String, String>);

impl FirstValues {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget_key(&mut self, which: ClusterSecret) {
        self.0.remove(&which.name("secret"));
    }

    /// Returns the values for the Cluster's networks,
    /// which a host keeps from its first boot and no rollout changes.
    pub fn of_networks(&self) -> Self {
        let is_network = |key: &str| [SERVICES, "pods", "domain"].contains(&key);
        Self(
            self.0
                .iter()
                .filter(|(key, _)| is_network(key))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        )
    }
}

/// One setting, as an object has it now.
pub struct Setting<'a> {
    /// The setting's name among the stored values.
    pub key: &'a str,
    /// The setting's name in messages.
    pub field: &'a str,
    /// The value is empty if the setting is not given.
    pub value: &'a str,
    /// What an empty value stands for.
    pub default: &'a str,
}

/// The parts of a control plane's spec that can override the Cluster's networks, and their paths.
pub struct Overrides<'a> {
    pub components_field: &'a str,
    pub api_server: &'a mut Vec<NamedValue>,
    pub controller_manager: &'a mut Vec<NamedValue>,
    pub kubelet_field: &'a str,
    pub kubelet: &'a mut Document,
}

/// Compares settings with their first values, and collects the edits. A setting that has no first
/// value gets its present one.
#[derive(Default)]
pub struct Immutable {
    first: FirstValues,
    accepted: Vec<String>,
    edits: Vec<String>,
}

impl Immutable {
    pub fn new(control_plane: &impl ResourceExt, first: FirstValues) -> Self {
        let accepted = control_plane
            .annotations()
            .get(ACCEPT_ANNOTATION)
            .map_or("", String::as_str);
        Self {
            first,
            accepted: accepted.split_whitespace().map(String::from).collect(),
            edits: Vec::new(),
        }
    }

    /// The values to store in the record.
    pub fn first_values(&self) -> &FirstValues {
        &self.first
    }

    /// The cause for `SpecValid`, if any setting was edited.
    pub fn cause(&self) -> Option<Cause> {
        if self.edits.is_empty() {
            return None;
        }
        Some(cannot_be_changed(format!(
            "{}. Quorate does not apply this. Undo the edit, or put the new value in annotation {ACCEPT_ANNOTATION}.",
            self.edits.join("; ")
        )))
    }

    /// Returns the first value if the setting was edited, for the caller to use instead.
    pub fn keep(&mut self, setting: Setting) -> Option<String> {
        let effective = |value: &str| match (value, setting.default) {
            ("", "") => "none".to_string(),
            ("", default) => default.to_string(),
            (value, _) => value.to_string(),
        };
        let new = effective(setting.value);
        if let Some(first) = self.first.0.get(setting.key) {
            let old = effective(first);
            if old != new && !self.accepted.contains(&new) {
                self.edits.push(format!(
                    "{} cannot be changed from {old} to {new}",
                    setting.field
                ));
                return Some(first.clone());
            }
        }
        self.first
            .0
            .insert(setting.key.into(), setting.value.into());
        None
    }

    /// Keeps the Cluster's `controlPlaneEndpoint`. One that is unset or unusable does not become
    /// the first.
    pub fn keep_endpoint(&mut self, cluster: &mut Cluster) {
        const KEY: &str = "endpoint";
        let endpoint = &cluster.spec.control_plane_endpoint;
        let value = match Network::endpoint(endpoint) {
            Ok(checked) => checked.to_lowercase(),
            Err(_) if !self.first.0.contains_key(KEY) => return,
            Err(_) if endpoint.host.trim().is_empty() => String::new(),
            Err(_) => format!("{}:{}", endpoint.host, endpoint.port),
        };
        let field = "The Cluster's spec.controlPlaneEndpoint";
        if let Some(first) = self.keep(Setting {
            key: KEY,
            field,
            value: &value,
            default: "",
        }) {
            cluster.spec.control_plane_endpoint = parse_endpoint(&first);
        }
    }

    /// Keeps the ranges and the DNS domain of the Cluster's `clusterNetwork`.
    pub fn keep_network(&mut self, cluster: &mut Cluster) {
        let network = &mut cluster.spec.cluster_network;
        self.keep_ranges(
            SERVICES,
            &mut network.services,
            &Network::DEFAULT_SERVICES.to_string(),
        );
        self.keep_ranges("pods", &mut network.pods, "");
        let field = "The Cluster's spec.clusterNetwork.serviceDomain";
        let value = non_blank(&network.service_domain).unwrap_or_default();
        if let Some(first) = self.keep(Setting {
            key: "domain",
            field,
            value,
            default: Network::DEFAULT_DOMAIN,
        }) {
            network.service_domain = Some(first);
        }
    }

    fn keep_ranges(&mut self, key: &str, ranges: &mut NetworkRanges, default: &str) {
        let parsed: Result<Vec<IpNet>, _> = ranges
            .cidr_blocks
            .iter()
            .map(|text| text.trim().parse())
            .collect();
        let blocks = match parsed {
            Ok(parsed) => parsed
                .iter()
                .map(|range| range.trunc().to_string())
                .collect(),
            Err(_) if !self.first.0.contains_key(key) => return,
            Err(_) => ranges.cidr_blocks.clone(),
        };
        let field = format!("The Cluster's spec.clusterNetwork.{key}");
        if let Some(first) = self.keep(Setting {
            key,
            field: &field,
            value: &blocks.join(","),
            default,
        }) {
            *ranges = parse_ranges(&first);
        }
    }

    /// Keeps the settings that override the Cluster's, since an edit of them does the same harm.
    /// Another prefix in etcd would hide all the data.
    pub fn keep_overrides(&mut self, overrides: Overrides, cluster: &Cluster) {
        let Overrides {
            components_field: path,
            api_server,
            controller_manager,
            kubelet_field,
            kubelet,
        } = overrides;
        // Any endpoint will do, since only the ranges and the domain are read.
        let Ok(network) = Network::at(
            cluster,
            &ApiEndpoint {
                host: "localhost".into(),
                port: 1,
            },
        ) else {
            return;
        };
        let services = network.service_subnets();
        let list = &format!("{path}.apiServer.extraArgs");
        self.keep_flag("apiServer", list, api_server, "etcd-prefix", "/registry");
        self.keep_flag(
            "apiServer",
            list,
            api_server,
            "service-cluster-ip-range",
            &services,
        );
        let list = &format!("{path}.controllerManager.extraArgs");
        self.keep_flag(
            "controllerManager",
            list,
            controller_manager,
            "cluster-cidr",
            &network.pod_subnets(),
        );
        self.keep_flag(
            "controllerManager",
            list,
            controller_manager,
            "service-cluster-ip-range",
            &services,
        );

        let field = &format!("{kubelet_field}.clusterDomain");
        let value = kubelet
            .get("clusterDomain")
            .and_then(|domain| domain.as_str())
            .unwrap_or_default();
        match self.keep(Setting {
            key: "clusterDomain",
            field,
            value,
            default: &network.domain,
        }) {
            Some(first) if first.is_empty() => drop(kubelet.remove("clusterDomain")),
            Some(first) => drop(kubelet.insert("clusterDomain".into(), first.into())),
            None => {}
        }
    }

    /// Keeps one of a component's flags. `list` is the path of `flags` in the spec.
    pub fn keep_flag(
        &mut self,
        component: &str,
        list: &str,
        flags: &mut Vec<NamedValue>,
        name: &str,
        default: &str,
    ) {
        let is_named = |flag: &NamedValue| flag.name.trim().trim_start_matches('-') == name;
        let value = flags
            .iter()
            .rfind(|flag| is_named(flag))
            .map_or("", |flag| flag.value.trim());
        let key = format!("{component} --{name}");
        let field = format!("Flag {name} in {list}");
        let Some(first) = self.keep(Setting {
            key: &key,
            field: &field,
            value,
            default,
        }) else {
            return;
        };
        let position = flags.iter().position(is_named).unwrap_or(flags.len());
        flags.retain(|flag| !is_named(flag));
        if !first.is_empty() {
            flags.insert(
                position,
                NamedValue {
                    name: name.into(),
                    value: first,
                },
            );
        }
    }

    /// Keeps the private key of one of [`KEYS`], by its fingerprint. A new certificate for the same
    /// key is no edit, and neither is a rotation.
    ///
    /// If the Secret has another key, `copies` is asked for the pairs that are in use, and the
    /// first key is taken from those. If none has it, the Secret is noted among the replaced keys.
    /// A Secret that is missing or has no usable key is left for the caller to report.
    pub fn keep_key(
        &mut self,
        secrets: &mut Secrets,
        which: ClusterSecret,
        copies: impl FnOnce() -> Vec<Pair>,
    ) {
        let name = secrets.name(which);
        let Some(pair) = secrets.pair(which) else {
            return;
        };
        if which == ClusterSecret::KubernetesCa && Rotation::is_reverted(secrets) {
            return secrets.replaced_keys.push((which, CaError::Reverted(name)));
        }
        let stored = self.first.0.get(&which.name("secret"));
        if let Some((secret, first)) = secrets.get(which).zip(stored)
            && Rotation::has_replaced(secret, first)
        {
            self.forget_key(which);
        }
        let Some(first) = self.compare_key(which, &name, &pair) else {
            return;
        };

        let copy = copies()
            .into_iter()
            .find(|copy| pki::key_fingerprint(&copy.key).as_ref() == Some(&first));
        let Some(copy) = copy else {
            let present = pki::key_fingerprint(&pair.key).unwrap_or_default();
            secrets.replaced_keys.push((
                which,
                CaError::Replaced {
                    secret: name,
                    first,
                    present,
                },
            ));
            return;
        };
        for secret in secrets
            .ours
            .iter_mut()
            .chain(&mut secrets.others)
            .filter(|secret| secret.name_any() == name)
        {
            let data = secret.data.get_or_insert_default();
            data.insert(
                "tls.crt".into(),
                ByteString(copy.certificate.clone().into_bytes()),
            );
            data.insert("tls.key".into(), ByteString(copy.key.clone().into_bytes()));
        }
    }

    /// Forgets a Secret's first key, so that its present one becomes the first.
    pub fn forget_key(&mut self, which: ClusterSecret) {
        self.first.forget_key(which);
    }

    /// Returns the fingerprint of the first key, if the pair of Secret `name` has another.
    fn compare_key(&mut self, which: ClusterSecret, name: &str, pair: &Pair) -> Option<String> {
        let key = which.name("secret");
        let field = format!("The key in Secret {name}");
        self.keep(Setting {
            key: &key,
            field: &field,
            value: &pki::key_fingerprint(&pair.key)?,
            default: "",
        })
    }
}

fn cannot_be_changed(message: String) -> Cause {
    Cause::new(Severity::Error, Reason::CannotBeChanged, message)
}

/// Reads `HOST:PORT`.
pub fn parse_endpoint(text: &str) -> ApiEndpoint {
    let (host, port) = text.rsplit_once(':').unwrap_or_default();
    ApiEndpoint {
        host: host.into(),
        port: port.parse().unwrap_or_default(),
    }
}

/// Reads ranges that are joined by commas.
fn parse_ranges(text: &str) -> NetworkRanges {
    NetworkRanges {
        cidr_blocks: text.split_terminator(',').map(String::from).collect(),
    }
}
