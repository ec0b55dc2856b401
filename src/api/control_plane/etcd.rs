//! `spec.etcd`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::capi::ContractRef;
use crate::api::etcdadm_config::{CloudInitConfig, EtcdadmConfigSpec, Quota, integer_or_string};
use crate::api::host::Proxy;
use crate::api::policy::{Authorities, Certificates, MachineTemplate, Remediation, Rollout};

/// The etcd topology. At most one field may be set.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("maxProperties" = 1))]
pub struct Etcd {
    /// Stacked etcd: a member runs on each control-plane host.
    pub stacked: Option<Stacked>,
    /// A reference to an EtcdadmCluster that you create for the same Cluster.
    pub cluster_ref: Option<ClusterRef>,
    /// Dedicated etcd: the control plane creates, updates and deletes an EtcdadmCluster of its own.
    pub dedicated: Option<Dedicated>,
    /// An external etcd that you run. Its CA must be in the Secret CLUSTER-etcd, and a client
    /// certificate and key in the Secret CLUSTER-apiserver-etcd-client.
    pub external: Option<External>,
}

/// Settings for stacked etcd. A change replaces the Machines.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Stacked {
    /// The etcd release to install, its download source and its install directory.
    #[serde(flatten)]
    pub install: CloudInitConfig,
    /// The database size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such as
    /// 8Gi. The default is etcd's own, 2Gi.
    #[schemars(schema_with = "integer_or_string")]
    pub quota: Option<Quota>,
    /// Additional etcd flags, by name. Flags that Quorate manages are rejected.
    #[schemars(extend("maxProperties" = 100))]
    pub extra_args: BTreeMap<String, String>,
    /// Networks in CIDR notation, in order of preference. A member advertises its first address in
    /// one of these networks. By default it advertises the address of its default route.
    #[schemars(length(max = 16))]
    pub advertise_networks: Vec<String>,
    /// The TLS 1.2 cipher suites that etcd accepts, as a comma-separated list of their Go names.
    pub cipher_suites: Option<String>,
    /// A proxy for downloading etcd. Nothing else on the host uses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// Settings for rotating etcd's CAs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates: Option<Authorities>,
}

impl Stacked {
    /// Returns these settings as the EtcdadmConfig spec that a dedicated host would have.
    pub fn config(&self) -> EtcdadmConfigSpec {
        EtcdadmConfigSpec {
            cloud_init_config: Some(self.install.clone()),
            quota: self.quota.clone(),
            extra_args: Some(self.extra_args.clone()),
            advertise_networks: Some(self.advertise_networks.clone()),
            cipher_suites: self.cipher_suites.clone(),
            proxy: self.proxy.clone(),
            ..EtcdadmConfigSpec::default()
        }
    }
}

/// A reference to an EtcdadmCluster in this namespace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClusterRef {
    /// The name of the EtcdadmCluster, in this namespace.
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
}

/// The fields of an EtcdadmCluster, with defaults from the control plane.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Dedicated {
    /// The number of members: 1, 3, 5, 7 or 9. The default is 3.
    #[schemars(extend("enum" = [1, 3, 5, 7, 9]))]
    pub replicas: Option<i32>,
    /// The infrastructure machine template for the etcd Machines. The default is the control
    /// plane's template.
    pub infrastructure_ref: Option<ContractRef>,
    /// The Kubernetes version of the etcd Machines, which some providers use to pick an image. By
    /// default each new Machine gets the control plane's current version, and a Kubernetes upgrade
    /// alone replaces no etcd Machine.
    pub version: Option<String>,
    /// The bootstrap configuration of each etcd host. A change replaces the etcd Machines.
    pub etcdadm_config_spec: Option<EtcdadmConfigSpec>,
    /// Labels, annotations and deletion timeouts for the etcd Machines. Changes are applied in
    /// place.
    pub machine_template: Option<MachineTemplate>,
    /// Settings for rolling out new etcd Machines.
    pub rollout: Option<Rollout>,
    /// The timeouts after which a failed etcd Machine is replaced. If the etcd Machines use the
    /// control plane's template, each timeout defaults to the control plane's where that is longer.
    pub remediation: Option<Remediation>,
    /// Settings for the lifetime of new certificates and for rotating the CAs.
    pub certificates: Option<Certificates>,
}

impl Dedicated {
    pub fn replicas(&self) -> i32 {
        self.replicas.unwrap_or(3)
    }
}

/// An etcd that the user runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct External {
    /// The client URLs of the members, such as https://etcd-1.example:2379. A change replaces the
    /// Machines.
    #[schemars(length(min = 1, max = 9))]
    pub endpoints: Vec<String>,
}
