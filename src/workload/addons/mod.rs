//! The objects that `kubeadm init` would leave in a cluster, under the names that its tools know. No I/O.

mod coredns;
mod editable;
mod gateway;
mod hosting;
mod joining;
mod kube_proxy;

use std::fmt;
use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::api::control_plane::Document;
use crate::api::control_plane::addons::CoreDns;
use crate::kubeadm::{Config, overlay, yaml};

use editable::EditableDocument;
pub use gateway::Gateway;
pub use hosting::{KONNECTIVITY_AGENT, KONNECTIVITY_SERVER};

const SYSTEM: Option<&str> = Some("kube-system");
const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Objects that are put in place together. One set that fails holds up no other.
#[derive(Clone, PartialEq)]
pub enum Addon {
    /// What a host needs to join, given the CAs.
    Joining(String),
    /// The same without the ConfigMaps, for a cluster that has kubeadm's.
    JoiningRights,
    /// The CAs whose clients aggregated API servers and the scheduler accept.
    Authentication {
        client_ca: String,
        front_proxy_ca: String,
    },
    /// The gateway to a new host, or none.
    Gateway(Option<Gateway>),
    CoreDns(CoreDns),
    KubeProxy(Document),
    /// Where the Service `kubernetes` leads, for API servers whose own addresses are of no use to workers.
    Endpoints(Vec<SocketAddr>),
    /// The agents' image, and the host and port of their servers.
    Konnectivity(String, String, i32),
}

impl Addon {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Joining(_) | Self::JoiningRights => "Joining",
            Self::Authentication { .. } => "Authentication",
            Self::Gateway(_) => "Gateway",
            Self::CoreDns(_) => "CoreDNS",
            Self::KubeProxy(_) => "KubeProxy",
            Self::Endpoints(_) => "Endpoints",
            Self::Konnectivity(..) => "Konnectivity",
        }
    }

    /// Whether the add-on publishes the cluster's CAs.
    pub fn has_cas(&self) -> bool {
        matches!(self, Self::Joining(_) | Self::Authentication { .. })
    }

    pub fn objects(&self, config: &Config) -> Result<Vec<AddonObject>, yaml::Error> {
        match self {
            Self::Joining(ca) => joining::objects(config, ca),
            Self::JoiningRights => {
                let mut objects = joining::objects(config, "")?;
                objects.retain(|object| object.api_version == RBAC);
                Ok(objects)
            }
            Self::Authentication {
                client_ca,
                front_proxy_ca,
            } => {
                let data = json!({"client-ca-file": client_ca, "requestheader-client-ca-file": front_proxy_ca});
                let object = config_map(SYSTEM, "extension-apiserver-authentication");
                Ok(vec![object.kept(json!({"data": data}))])
            }
            Self::Gateway(wanted) => Ok(gateway::objects(wanted.as_ref())),
            Self::CoreDns(settings) => Ok(coredns::objects(config, settings)),
            Self::KubeProxy(configuration) => kube_proxy::objects(config, configuration),
            Self::Endpoints(addresses) => Ok(hosting::endpoints(addresses)),
            Self::Konnectivity(image, host, port) => Ok(hosting::konnectivity(image, host, *port)),
        }
    }
}

impl fmt::Display for Addon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Joining(_) | Self::JoiningRights => "Keep what workers need to join",
            Self::Authentication { .. } => "Keep dropped CAs from being trusted",
            Self::Gateway(Some(_)) => "Keep a gateway to the new host",
            Self::Gateway(None) => "Keep no gateway",
            Self::CoreDns(_) => "Keep CoreDNS",
            Self::KubeProxy(_) => "Keep kube-proxy",
            Self::Endpoints(_) => "Keep the endpoints of the Service kubernetes",
            Self::Konnectivity(..) => "Keep Konnectivity's agents",
        })
    }
}

pub struct AddonObject {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub namespace: Option<&'static str>,
    pub name: &'static str,
    /// Whether the object is to exist.
    pub is_wanted: bool,
    /// The content of a new object, which the user may change.
    initial: Value,
    /// The fields that Quorate enforces, as a strategic merge patch.
    pub kept: Value,
    /// The document in a ConfigMap that others may edit too. `kept` has it as it is without their edits.
    editable: Option<EditableDocument>,
}

impl AddonObject {
    fn new(
        api_version: &'static str,
        kind: &'static str,
        namespace: Option<&'static str>,
        name: &'static str,
    ) -> Self {
        Self {
            api_version,
            kind,
            namespace,
            name,
            is_wanted: true,
            initial: json!({}),
            kept: json!({}),
            editable: None,
        }
    }

    fn kept(self, kept: Value) -> Self {
        Self {
            initial: kept.clone(),
            kept,
            ..self
        }
    }

    fn unwanted(self) -> Self {
        Self {
            is_wanted: false,
            ..self
        }
    }

    fn initially(self, initial: Value) -> Self {
        Self { initial, ..self }
    }

    fn with_editable(self, document: EditableDocument) -> Result<Self, yaml::Error> {
        let kept = overlay(self.kept.clone(), document.initial()?);
        Ok(Self {
            editable: Some(document),
            ..self.kept(kept)
        })
    }

    pub fn object(&self) -> Value {
        let identity = json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": {"name": self.name}});
        overlay(self.initial.clone(), identity)
    }

    pub fn is_met_by(&self, live: &Value) -> bool {
        contains(live, &self.patch_for(live))
    }

    /// Returns the strategic merge patch that makes the live object as it should be.
    pub fn patch_for(&self, live: &Value) -> Value {
        // The same values have been read from YAML or written as YAML before, so they can be written again.
        let Some(Ok(merged)) = self
            .editable
            .as_ref()
            .map(|document| document.merged_into(live))
        else {
            return self.kept.clone();
        };
        // Without the version, the patch would undo an edit that was made since the read.
        let version = json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"]}});
        overlay(overlay(self.kept.clone(), merged), version)
    }
}

/// Returns whether `live` has everything in `wanted`. Whatever the API server or a user has added does not count.
fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => fields
            .iter()
            .all(|(key, value)| contains(&live[key], value)),
        (Value::Array(live), Value::Array(items)) => items
            .iter()
            .all(|item| live.iter().any(|present| contains(present, item))),
        _ => live == wanted,
    }
}

fn config_map(namespace: Option<&'static str>, name: &'static str) -> AddonObject {
    AddonObject::new("v1", "ConfigMap", namespace, name)
}

/// Returns a Role, or without a namespace a ClusterRole.
fn role(namespace: Option<&'static str>, name: &'static str, rules: Value) -> AddonObject {
    AddonObject::new(RBAC, role_kind(namespace), namespace, name).kept(json!({"rules": rules}))
}

fn role_kind(namespace: Option<&str>) -> &'static str {
    if namespace.is_some() {
        "Role"
    } else {
        "ClusterRole"
    }
}

fn binding(
    namespace: Option<&'static str>,
    name: &'static str,
    role: &str,
    subjects: &[Value],
) -> AddonObject {
    let kind = if namespace.is_some() {
        "RoleBinding"
    } else {
        "ClusterRoleBinding"
    };
    let initial =
        json!({"subjects": subjects, "roleRef": {"kind": role_kind(namespace), "name": role}});
    AddonObject::new(RBAC, kind, namespace, name)
        .kept(json!({"subjects": subjects}))
        .initially(initial)
}

/// Returns an add-on's ServiceAccount, and the binding that gives it a ClusterRole.
fn account(name: &'static str, binding_name: &'static str, role: &str) -> [AddonObject; 2] {
    let subject = json!({"kind": "ServiceAccount", "name": name, "namespace": SYSTEM});
    [
        AddonObject::new("v1", "ServiceAccount", SYSTEM, name),
        binding(None, binding_name, role, &[subject]),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_we_keep_is_compared() {
        let wanted = json!({"containers": [{"name": "a", "image": "a:2"}]});
        let live = |image| json!({"replicas": 5, "containers": [{"name": "sidecar"}, {"name": "a", "image": image, "args": []}]});
        assert_eq!(
            [live("a:2"), live("a:1"), json!({})].map(|live| contains(&live, &wanted)),
            [true, false, false]
        );
    }
}
